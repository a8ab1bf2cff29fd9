//! The walk that finds every use of the variables around a piece of code.

use super::{
    affine::Term,
    env::{Env, Refutability, Sort},
    macros,
    methods::{MEASURES, SCATTERS, effect_of},
    uses::{Effect, Form, Index, Loop, Output, Use, Uses},
    values::{Values, unhinted},
    walk::{self, Walk},
};
use crate::syntax::{
    atomic::{ATOMIC_TARGET, atomic_parts},
    attributes, bare, bare_mut,
    directive::{Directive, Kind},
    is_compound_assignment,
    place::Place,
    plain_name,
};
use quote::ToTokens;
use syn::{Attribute, BinOp, Expr, ExprForLoop, ExprRange, Ident, Item, Local, Pat, RangeLimits, Stmt, UnOp};

/// Changes an indexed use, given its number.
pub type Rewrite<'a> = &'a dyn Fn(usize, &mut Expr);

pub struct Survey<'a> {
    pub uses: Uses,
    outer: &'a Env,
    env: Env,
    values: Values,
    /// The loops around the walk, by their numbers, each with the name and the id of its counter.
    enclosing: Vec<(usize, Option<(Ident, usize)>)>,
    /// How many things around the walk may not run, loops aside.
    conditions: usize,
    /// What the `critical` blocks around the walk name.
    critical: Vec<Place>,
    /// How many parallel constructs are around the walk.
    constructs: usize,
    /// See [`Use::kernel`].
    kernel: Option<(usize, bool)>,
    /// How many kernels and indexed uses have been numbered.
    kernels: usize,
    indices: usize,
    rewrite: Option<Rewrite<'a>>,
}

/// The uses that `statements` make of the variables in `outer`.
pub fn survey(outer: &Env, statements: &mut [Stmt]) -> Uses {
    Survey::new(outer, None).finish(statements)
}

fn borrows_mutably(pattern: &Pat) -> bool {
    struct Find(bool);
    impl syn::visit::Visit<'_> for Find {
        fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
            self.0 |= name.by_ref.is_some() && name.mutability.is_some();
        }
    }
    let mut find = Find(false);
    syn::visit::Visit::visit_pat(&mut find, pattern);
    find.0
}

impl<'a> Survey<'a> {
    /// `outer` holds the variables around the code.
    pub fn new(outer: &'a Env, rewrite: Option<Rewrite<'a>>) -> Self {
        Survey {
            uses: Uses::default(),
            outer,
            env: Env::default(),
            values: Values::default(),
            enclosing: Vec::new(),
            conditions: 0,
            critical: Vec::new(),
            constructs: 0,
            kernel: None,
            kernels: 0,
            indices: 0,
            rewrite,
        }
    }

    pub fn finish(mut self, statements: &mut [Stmt]) -> Uses {
        statements.iter_mut().for_each(|stmt| self.stmt(stmt));
        self.uses
    }

    /// Binds the pattern of a parallel loop. `counters` and `outputs` are among its variables.
    pub fn enter_loop(&mut self, pattern: &Pat, counters: &[(Ident, Term)], outputs: &[Ident]) {
        self.env.bind(pattern, Sort::Unknown, Refutability::Irrefutable);
        let id = |name| self.env.get(name).expect("the pattern binds it").id;
        self.values.terms.extend(counters.iter().map(|(name, term)| (id(name), term.clone())));
        self.uses.outputs.extend(outputs.iter().map(|name| (id(name), Output::Unused)));
    }

    fn free(&self, expr: &Expr) -> Option<Place> {
        Place::of(expr)
            .filter(|place| self.env.get(&place.root).is_none() && self.outer.get(&place.root).is_some())
    }

    fn record(&mut self, place: Place, form: Form, effect: Effect) {
        let (place, form) = match self.critical.iter().find(|named| named.contains(&place)) {
            Some(named) => (Place { root: place.root, fields: named.fields.clone() }, Form::Critical),
            None => (place, form),
        };
        self.uses.found.push(Use { place, form, effect, kernel: self.kernel });
    }

    fn note_output(&mut self, expr: &Expr, seen: Output) -> bool {
        let id = Place::of(expr).and_then(|place| Some(self.env.get(&place.root)?.id));
        let output = self.uses.outputs.iter_mut().find(|(output, _)| Some(*output) == id);
        output.map(|(_, output)| *output = seen.max(*output)).is_some()
    }

    /// Walks an expression that stands where a place is needed.
    fn place(&mut self, expr: &mut Expr, form: Form, effect: Effect) {
        if let Some(place) = self.free(expr) {
            return self.record(place, form, effect);
        }
        let is_assigned = form == Form::Assigned;
        match bare_mut(expr) {
            path @ Expr::Path(_) => _ = self.note_output(path, Output::Read),
            Expr::Field(field) => self.place(&mut field.base, Form::Other, effect),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let seen = if self.conditions == 0 && self.enclosing.is_empty() {
                    Output::Assigned
                } else {
                    Output::Unused
                };
                if !(is_assigned
                    && matches!(bare(&unary.expr), Expr::Path(_))
                    && self.note_output(&unary.expr, seen))
                {
                    self.place(&mut unary.expr, Form::Other, effect);
                }
            }
            indexed @ Expr::Index(_) => self.indexed(indexed, is_assigned, effect),
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })
                if is_assigned =>
            {
                elems.iter_mut().for_each(|part| self.place(part, Form::Assigned, effect));
            }
            other => self.expr(other),
        }
    }

    fn indexed(&mut self, expr: &mut Expr, is_assigned: bool, effect: Effect) {
        let Expr::Index(outer) = expr else { unreachable!("the caller has matched it") };
        let is_range = matches!(unhinted(&outer.index), Expr::Range(_));
        let (place, first, second) = match (self.free(&outer.expr), bare_mut(&mut outer.expr)) {
            (Some(place), _) => (place, &mut outer.index, None),
            // After a range or a `[row, column]`, a further index stays within what that names.
            (None, Expr::Index(inner))
                if !is_range
                    && !matches!(unhinted(&inner.index), Expr::Range(_) | Expr::Array(_))
                    && self.free(&inner.expr).is_some() =>
            {
                (self.free(&inner.expr).expect("just tested"), &mut inner.index, Some(&mut outer.index))
            }
            (None, base) => {
                self.place(base, Form::Other, effect);
                return self.expr(&mut outer.index);
            }
        };
        let visible = |(name, id): &(Ident, usize)| (self.env.get(name)?.id == *id).then(|| name.clone());
        let index = Index {
            number: self.indices,
            first: self.values.subscript(&self.env, first),
            second: second.as_ref().map(|second| self.values.term(&self.env, second)),
            loops: self
                .enclosing
                .iter()
                .map(|(number, variable)| (*number, variable.as_ref().and_then(visible)))
                .collect(),
            is_assignment: is_assigned && self.conditions == 0,
            is_in_nested_construct: self.constructs != 0,
        };
        let number = index.number;
        self.indices += 1;
        self.record(place, Form::Indexed(Box::new(index)), effect);
        self.expr(first);
        second.into_iter().for_each(|second| self.expr(second));
        self.rewrite.inspect(|rewrite| rewrite(number, expr));
    }

    fn method_call(&mut self, call: &mut syn::ExprMethodCall, is_statement: bool) {
        let is_among = |names: &[&str]| names.iter().any(|name| call.method == name);
        let form = match () {
            () if is_among(&MEASURES) => Form::Measured,
            () if is_among(&SCATTERS) => Form::Scattered,
            () => Form::Method(call.method.clone()),
        };
        self.place(&mut call.receiver, form, effect_of(&call.method, is_statement));
        call.args.iter_mut().for_each(|argument| self.expr(argument));
    }

    fn atomic_target(&mut self, call: &mut syn::Macro) {
        let mut target: Expr = call.parse_body().expect("an expression was put there");
        match atomic_parts(&target).filter(|(place, ..)| self.free(&syn::parse_quote!(#place)).is_some()) {
            Some((place, indices, _)) => {
                self.record(place, Form::Atomic(indices.len()), Effect::Write);
                let mut part = &mut target;
                loop {
                    part = match bare_mut(part) {
                        Expr::Field(field) => &mut field.base,
                        Expr::Index(index) => {
                            self.expr(&mut index.index);
                            &mut index.expr
                        }
                        _ => break,
                    };
                }
            }
            None => self.place(&mut target, Form::Other, Effect::Write),
        }
        call.tokens = target.into_token_stream();
    }

    fn for_loop(&mut self, each: &mut ExprForLoop) {
        let bounds = self.values.inner_loop(&self.env, &each.expr);
        self.expr(&mut each.expr);
        let name = match (&bounds, &*each.pat) {
            (Some((_, true)), Pat::Tuple(pair)) => pair.elems.first().and_then(plain_name),
            (Some((_, false)), pattern) => plain_name(pattern),
            _ => None,
        };
        let (name, number) = (name.cloned(), self.uses.loops.len());
        self.uses.loops.push(Loop { bounds: bounds.map(|(bounds, _)| bounds), is_jumped: false });
        if let Expr::Range(ExprRange {
            start: Some(start),
            limits: RangeLimits::HalfOpen(_),
            end: Some(end),
            ..
        }) = bare(&each.expr)
        {
            self.values.assume(&self.env, &syn::parse_quote!((#start) < (#end)), true);
        }
        self.scoped(|this| {
            this.bind(&each.pat, Some(&each.expr), Refutability::Irrefutable);
            let variable = name.map(|name| (this.env.get(&name).expect("just bound").id, name));
            this.values.terms.extend(variable.iter().map(|(id, _)| (*id, Term::Inner(number))));
            this.enclosing.push((number, variable.map(|(id, name)| (name, id))));
            this.block(&mut each.body);
            this.enclosing.pop();
        });
    }

    /// Notes that a `ref mut` pattern borrows `value`, which was walked when `found` had reached `start`.
    fn lend(&mut self, value: &Expr, start: usize) {
        match (self.free(value), bare(value)) {
            (Some(place), _) => {
                if let Some(used) = self.uses.found[start..].iter_mut().find(|used| used.place == place) {
                    used.effect = Effect::Write;
                    if used.form == Form::Bare {
                        used.form = Form::Other;
                    }
                }
            }
            (None, Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: base, .. }))
            | (
                None,
                Expr::Field(syn::ExprField { base, .. }) | Expr::Index(syn::ExprIndex { expr: base, .. }),
            ) => self.lend(base, start),
            _ => {}
        }
    }

    fn conditionally(&mut self, expr: &mut Expr) {
        self.conditions += 1;
        match expr {
            Expr::If(branch) => {
                let depth = self.values.guards.depth();
                self.scoped(|this| {
                    this.expr(&mut branch.cond);
                    this.values.assume(&this.env, &branch.cond, true);
                    this.block(&mut branch.then_branch);
                });
                self.values.guards.unwind(depth);
                self.values.assume(&self.env, &branch.cond, false);
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.expr(otherwise));
            }
            Expr::Binary(binary) => {
                self.expr(&mut binary.left);
                self.values.assume(&self.env, &binary.left, matches!(binary.op, BinOp::And(_)));
                self.expr(&mut binary.right);
            }
            _ => walk::descend(self, expr),
        }
        self.conditions -= 1;
    }

    /// Notes what the directives on an expression use, and what they mean for its body.
    fn directives(&mut self, expr: &mut Expr) {
        for directive in Directive::on(expr) {
            if directive.kind == Kind::Critical {
                for place in directive.critical_places().unwrap_or_default() {
                    if self.free(&syn::parse_quote!(#place)).is_some() {
                        self.critical.push(place.clone());
                        self.record(place, Form::Critical, Effect::Write);
                    }
                }
                continue;
            }
            let Ok(clauses) = directive.clauses() else { continue };
            let rewrite = self.rewrite.take();
            let indices = self.indices;
            clauses.expressions().iter_mut().for_each(|expr| self.expr(expr));
            // A clause is not rewritten, so its indices get numbers that no rewrite asks for.
            for used in &mut self.uses.found {
                if matches!(&used.form, Form::Indexed(index) if index.number >= indices) {
                    used.form = Form::Other;
                }
            }
            self.rewrite = rewrite;
            for reduction in &clauses.reductions {
                let place = &reduction.variable.place;
                self.place(&mut syn::parse_quote!(#place), Form::Reduced, Effect::Write);
            }
            for place in clauses.maps.iter().filter(|item| item.is_output()).map(|item| &item.variable.place)
            {
                self.place(&mut syn::parse_quote!(#place), Form::Other, Effect::Write);
            }
            if matches!(directive.kind, Kind::Teams(_)) {
                self.kernel = Some((self.kernels, !self.enclosing.is_empty()));
                self.kernels += 1;
            }
            self.constructs += usize::from(directive.kind.is_parallel());
        }
    }

    fn undirected(&mut self, expr: &mut Expr) {
        if let Some(place) = self.free(expr) {
            let is_reference = place.fields.is_empty()
                && self.outer.get(&place.root).is_some_and(|binding| binding.sort.may_lend_mutably());
            return self.record(place, Form::Bare, if is_reference { Effect::Unknown } else { Effect::Read });
        }
        match expr {
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.place(expr, Form::Other, Effect::Read),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                self.place(expr, Form::Other, Effect::Read)
            }
            Expr::Assign(assign) => {
                self.expr(&mut assign.right);
                self.place(&mut assign.left, Form::Assigned, Effect::Write);
            }
            Expr::Binary(binary) if is_compound_assignment(&binary.op) => {
                self.expr(&mut binary.right);
                self.place(&mut binary.left, Form::Other, Effect::Write);
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.conditionally(expr)
            }
            Expr::Reference(syn::ExprReference { mutability, expr, .. }) => {
                self.place(
                    expr,
                    Form::Borrowed,
                    if mutability.is_some() { Effect::Write } else { Effect::Read },
                );
            }
            Expr::RawAddr(raw) => {
                let effect = if matches!(raw.mutability, syn::PointerMutability::Mut(_)) {
                    Effect::Write
                } else {
                    Effect::Read
                };
                self.place(&mut raw.expr, Form::Other, effect);
            }
            Expr::MethodCall(call) => self.method_call(call, false),
            Expr::Call(call) => {
                self.place(&mut call.func, Form::Called, Effect::Read);
                call.args.iter_mut().for_each(|argument| self.expr(argument));
            }
            Expr::Macro(call) if macros::name(&call.mac) == ATOMIC_TARGET => {
                self.atomic_target(&mut call.mac)
            }
            Expr::Macro(call) => {
                self.uses.may_skip |= !macros::is_known(&call.mac);
                self.conditionally(expr);
            }
            Expr::Let(binding) if borrows_mutably(&binding.pat) => {
                let (value, start) = (binding.expr.clone(), self.uses.found.len());
                walk::descend(self, expr);
                self.lend(&value, start);
            }
            Expr::Match(choice) if choice.arms.iter().any(|arm| borrows_mutably(&arm.pat)) => {
                let (value, start) = (choice.expr.clone(), self.uses.found.len());
                self.conditionally(expr);
                self.lend(&value, start);
            }
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::While(_) | Expr::Loop(_) => {
                self.enclosing.push((self.uses.loops.len(), None));
                self.uses.loops.push(Loop { bounds: None, is_jumped: false });
                walk::descend(self, expr);
                self.enclosing.pop();
            }
            Expr::Break(syn::ExprBreak { label, .. }) | Expr::Continue(syn::ExprContinue { label, .. }) => {
                let left = if label.is_some() { self.enclosing.len() } else { 1 };
                self.enclosing
                    .iter()
                    .rev()
                    .take(left)
                    .for_each(|(number, _)| self.uses.loops[*number].is_jumped = true);
                walk::descend(self, expr);
            }
            Expr::Return(_) => {
                self.uses.may_skip = true;
                walk::descend(self, expr);
            }
            Expr::Block(block) if block.label.is_none() => walk::descend(self, expr),
            Expr::Block(_) | Expr::If(_) | Expr::Match(_) | Expr::Closure(_) | Expr::Async(_) => {
                self.conditionally(expr)
            }
            _ => walk::descend(self, expr),
        }
    }
}

impl Walk for Survey<'_> {
    fn env(&mut self) -> &mut Env {
        &mut self.env
    }

    fn expr(&mut self, expr: &mut Expr) {
        let outer = (self.critical.len(), self.constructs, self.kernel, self.conditions);
        self.conditions += usize::from(attributes(expr).is_some_and(|attributes| has_cfg(attributes)));
        let guards = self.values.guards.depth();
        self.directives(expr);
        self.undirected(expr);
        self.values.guards.unwind(guards);
        self.critical.truncate(outer.0);
        (self.constructs, self.kernel, self.conditions) = (outer.1, outer.2, outer.3);
    }

    fn stmt(&mut self, stmt: &mut Stmt) {
        let conditions = usize::from(matches!(stmt, Stmt::Local(local) if is_optional(local)));
        self.conditions += conditions;
        match stmt {
            Stmt::Expr(Expr::MethodCall(call), Some(_)) => self.method_call(call, true),
            Stmt::Local(Local { pat, init: Some(init), .. }) if borrows_mutably(pat) => {
                let (value, start, before) = (init.expr.clone(), self.uses.found.len(), self.env.clone());
                walk::statement(self, stmt);
                // The pattern may hide the variable that it borrows.
                let after = std::mem::replace(&mut self.env, before);
                self.lend(&value, start);
                self.env = after;
            }
            _ => walk::statement(self, stmt),
        }
        self.conditions -= conditions;
        if let Stmt::Expr(Expr::If(branch), _) = stmt
            && let Some(Stmt::Expr(Expr::Continue(_) | Expr::Break(_) | Expr::Return(_), _)) =
                branch.then_branch.stmts.last()
            && !has_cfg(&branch.attrs)
        {
            self.values.assume(&self.env, &branch.cond, false);
        }
    }

    fn local(&mut self, local: &Local) {
        let before = self.env.clone();
        walk::bind_local(self, local);
        if let Some(init) = &local.init {
            self.values.learn_let(&before, &self.env, &local.pat, &init.expr);
        }
    }

    fn item(&mut self, item: &mut Item) {
        if let Item::Const(constant) = item {
            let (before, value, ty) = (self.env.clone(), &constant.expr, &constant.ty);
            let id = self.env.declare(constant.ident.clone(), false, Sort::Unknown);
            self.values.learn(&before, id, &syn::parse_quote!((#value) as #ty));
        }
    }
}

/// Whether `cfg` may remove what has these attributes.
fn has_cfg(attributes: &[Attribute]) -> bool {
    attributes.iter().map(Attribute::path).any(|path| path.is_ident("cfg") || path.is_ident("cfg_attr"))
}

/// Whether a `let` may be removed, or has an `else`, which may not run.
fn is_optional(local: &Local) -> bool {
    has_cfg(&local.attrs) || local.init.as_ref().is_some_and(|init| init.diverge.is_some())
}
