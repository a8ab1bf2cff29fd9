//! The walk that finds every use of the variables around a piece of code.

use super::{
    Declared, Effect, Form, Index, Loop, MEASURES, Output, Term, Use, Users, Uses,
    methods::{SCATTERS, effect_of},
    rank,
    uses::Bracket,
    values::Values,
    writes,
};
use crate::syntax::{
    Atomic, Axis, Construct, Id, Kind, Node, Place, Sort, Target, Tree, attributes, bare, bindings, id_of,
    is_among, is_compound_assignment, outermost, tag_of,
};
use syn::{
    Attribute, BinOp, Expr, ExprForLoop, ExprMethodCall, Item, Local, Pat, Stmt, UnOp,
    visit::{self, Visit},
};

/// The uses that `statements` make of the variables whose id is below `boundary`. `axes` are the parallel loops
/// that they are the body of.
pub fn uses(tree: &Tree, boundary: Id, axes: &[Axis], statements: &[Stmt]) -> Uses {
    let mut collector = UseCollector::new(tree, boundary);
    for (axis, Axis { counters, elements, .. }) in axes.iter().enumerate() {
        for (variable, path) in counters.iter().cloned() {
            collector.values.learn_counter(variable, Term::Counter { variable, axis, path });
        }
        collector.uses.outputs.extend(elements.iter().map(|(variable, _)| (*variable, Output::Unused)));
    }
    statements.iter().for_each(|stmt| collector.visit_stmt(stmt));
    let Values { invariants, samples, row_bounds, .. } = collector.values;
    Uses { invariants, samples, row_bounds, ..collector.uses }
}

/// How a `move` closure takes a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// It only reads it, so that a copy and a borrow are as good as each other.
    Read,
    /// It writes its own copy, or through a reference that it has moved.
    ByValue,
    /// It writes through `&mut self`.
    ThroughSelf,
}

/// What `expr` takes, if it is a `move` closure or block.
pub fn moved_by(tree: &Tree, expr: &Expr) -> Vec<(Place, Taken)> {
    if !is_move(expr) {
        return Vec::new();
    }
    let mut collector = UseCollector::new(tree, tag_of(expr));
    visit::visit_expr(&mut collector, expr);
    let found = collector.uses.found;
    let taken = |used: &Use| {
        let variable = tree.variable(&used.place);
        let all = Vec::from_iter(found.iter().filter(|other| other.place.variable == used.place.variable));
        // `scatter` and `gather` are `unsafe`, and of use only through a reference.
        let written = writes(&all, variable, Declared::Nothing, Users::One);
        match written.iter().any(|it| it.form != Form::Scattered) {
            false => Taken::Read,
            true if used.place.root == "self" && variable.sort == Sort::MutableReference => {
                Taken::ThroughSelf
            }
            true => Taken::ByValue,
        }
    };
    let places = Vec::from_iter(
        found.iter().map(|it| if taken(it) == Taken::ByValue { it.place.whole() } else { it.place.clone() }),
    );
    let with_manner = |place: Place| {
        let manner =
            taken(found.iter().find(|used| place.contains(&used.place)).expect("it comes from a use"));
        (place, manner)
    };
    outermost(places.iter()).into_iter().map(with_manner).collect()
}

pub fn is_move(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Closure(syn::ExprClosure { capture: Some(_), .. })
            | Expr::Async(syn::ExprAsync { capture: Some(_), .. })
    )
}

/// What is around the walk, within the code.
#[derive(Clone, Default)]
struct Surroundings {
    /// By their numbers.
    loops: Vec<usize>,
    /// Whether something other than a loop may keep it from running.
    is_conditional: bool,
    /// What the `critical` blocks name.
    guarded: Vec<Place>,
    is_in_parallel_construct: bool,
    kernel: Option<Id>,
}

struct UseCollector<'a> {
    tree: &'a Tree,
    uses: Uses,
    values: Values,
    around: Surroundings,
    /// Whether a `continue` that ends the iteration has been passed.
    may_have_ended: bool,
    /// Whether a macro has been passed whose name is not one of std's.
    may_have_jumped: bool,
}

impl<'a> UseCollector<'a> {
    fn new(tree: &'a Tree, boundary: Id) -> Self {
        let (uses, around) = Default::default();
        let values = Values::new(boundary);
        UseCollector { tree, uses, values, around, may_have_ended: false, may_have_jumped: false }
    }

    fn is_free(&self, place: &Place) -> bool {
        place.variable < self.values.boundary && self.tree.variable(place).sort != Sort::Item
    }

    fn free(&self, expr: &Expr) -> Option<Place> {
        Place::of(expr).filter(|place| self.is_free(place))
    }

    fn is_unconditional(&self) -> bool {
        !self.around.is_conditional && self.around.loops.is_empty()
    }

    fn values(&mut self) -> &mut Values {
        self.values.is_always_reached = self.is_unconditional() && !self.may_have_ended;
        self.values.is_everywhere =
            !(self.around.is_conditional || self.may_have_ended || self.may_have_jumped);
        self.values.loops.clone_from(&self.around.loops);
        &mut self.values
    }

    /// Walks with other surroundings.
    fn inside(&mut self, enter: impl FnOnce(&mut Surroundings), walk: impl FnOnce(&mut Self)) {
        let outer = self.around.clone();
        enter(&mut self.around);
        walk(self);
        self.around = outer;
    }

    fn conditionally(&mut self, walk: impl FnOnce(&mut Self)) {
        self.inside(|around| around.is_conditional = true, walk);
    }

    /// Walks something that `cfg` may remove.
    fn under(&mut self, attributes: &[Attribute], walk: impl FnOnce(&mut Self)) {
        if has_cfg(attributes) { self.conditionally(walk) } else { walk(self) }
    }

    fn record(&mut self, mut place: Place, mut form: Form, effect: Effect) {
        if !self.is_free(&place) {
            self.uses.outputs.entry(place.variable).and_modify(|output| *output = Output::Read);
            return;
        }
        if let Some(named) = self.around.guarded.iter().find(|named| named.contains(&place)) {
            (place.fields, form) = (named.fields.clone(), Form::Critical);
        }
        self.uses.found.push(Use { place, form, effect, method: None, kernel: self.around.kernel });
    }

    fn record_bare(&mut self, place: Place) {
        let is_reference = place.fields.is_empty() && self.tree.variable(&place).sort.may_lend_mutably();
        self.record(place, Form::Bare, if is_reference { Effect::Unknown } else { Effect::Read });
    }

    /// Walks an expression that stands where a place is needed.
    fn place(&mut self, expr: &'a Expr, form: Form, effect: Effect) {
        if let Some(place) = Place::of(expr) {
            return self.record(place, form, effect);
        }
        let is_assigned = form == Form::Assigned;
        match bare(expr) {
            Expr::Field(_) | Expr::Index(_) => self.projected(expr, is_assigned, effect),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let seen = if self.is_unconditional() { Output::Assigned } else { Output::Unused };
                let item = Place::of(&unary.expr).filter(|item| is_assigned && item.fields.is_empty());
                match item.and_then(|item| self.uses.outputs.get_mut(&item.variable)) {
                    Some(output) => *output = seen.max(*output),
                    None => self.place(&unary.expr, Form::Other, effect),
                }
            }
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })
                if is_assigned =>
            {
                elems.iter().for_each(|part| self.place(part, Form::Assigned, effect));
            }
            other => self.visit_expr(other),
        }
    }

    /// Walks something that has indices, and then perhaps fields.
    fn projected(&mut self, expr: &'a Expr, is_assigned: bool, effect: Effect) {
        let (mut base, mut fields, mut indices) = (bare(expr), Vec::new(), Vec::new());
        while let Expr::Field(field) = base {
            fields.insert(0, field.member.clone());
            base = bare(&field.base);
        }
        while let Expr::Index(index) = base {
            // The index that stands for a name in `let [a, b] = x` has no id.
            indices.insert(0, (id_of(&index.attrs).unwrap_or(0), &*index.index));
            base = bare(&index.expr);
        }
        match self.free(base) {
            Some(place) => {
                let brackets = self.brackets(&indices);
                let origins = brackets[0].written.iter().map(|written| self.values().origin(written));
                let origin = origins.reduce(|start, index| start.joined(index).shifted_if(true));
                let is_whole = indices.len() == 1 && fields.is_empty();
                let index = Index {
                    origin: origin.unwrap_or_default(),
                    is_assignment: is_assigned && is_whole && !self.around.is_conditional,
                    brackets,
                    fields,
                    loops: self.around.loops.clone(),
                    is_in_nested_construct: self.around.is_in_parallel_construct,
                };
                self.record(place, Form::Indexed(Box::new(index)), effect);
            }
            None => self.place(base, Form::Other, effect),
        }
        indices.iter().for_each(|(_, index)| self.visit_expr(index));
    }

    fn brackets(&mut self, indices: &[(Id, &Expr)]) -> Vec<Bracket> {
        let open_start = |index| match bare(index) {
            Expr::Range(syn::ExprRange { start, end: None, .. }) => Some(start.as_deref()),
            _ => None,
        };
        let mut brackets = Vec::from_iter(indices.iter().map(|&(id, index)| Bracket {
            id,
            written: vec![index.clone()],
            subscript: self.values().subscript(index),
        }));
        if let [(_, tail), (_, index), ..] = indices
            && let (Some(Some(start)), None) = (open_start(tail), open_start(index))
        {
            let tail = brackets.remove(0);
            let within = &mut brackets[0];
            within.written.splice(..0, tail.written);
            let start = self.values().sampled_term(start);
            within.subscript = within.subscript.take().zip(start).map(|(it, start)| it.after(start));
        }
        brackets
    }

    fn method_call(&mut self, id: Id, call: &'a ExprMethodCall, is_statement: bool) {
        let form = match &call.method {
            method if is_among(method, MEASURES) && call.args.is_empty() => {
                Form::Measured(method.clone(), id)
            }
            method if is_among(method, SCATTERS) => Form::Scattered,
            method if method == "as_atomic" => Form::Atomics(method.clone()),
            method => Form::Method(method.clone()),
        };
        let first = self.uses.found.len();
        self.place(&call.receiver, form, effect_of(&call.method, is_statement));
        self.uses.found.get_mut(first).map(|used| used.method.get_or_insert_with(|| call.method.clone()));
        call.args.iter().for_each(|argument| self.visit_expr(argument));
    }

    /// Walks what `patterns` are matched with. A `ref mut` in one borrows it.
    fn matched(&mut self, value: &'a Expr, mut patterns: impl Iterator<Item = &'a Pat>) {
        let is_ref_mut = |name: &&syn::PatIdent| name.by_ref.is_some() && name.mutability.is_some();
        match patterns.any(|pattern| bindings(pattern).iter().any(is_ref_mut)) {
            true => self.place(value, Form::Other, Effect::Write),
            false => self.visit_expr(value),
        }
    }

    fn inner_loop(&mut self, each: Option<&'a ExprForLoop>, body: impl FnOnce(&mut Self)) {
        let counter = each.and_then(|each| self.values().counter(&each.pat, &each.expr));
        each.inspect(|each| self.visit_expr(&each.expr));
        let number = self.uses.loops.len();
        counter.iter().for_each(|(variable, _)| self.values.learn_counter(*variable, Term::Inner(number)));
        each.inspect(|each| self.values().learn_origin(&each.pat, &each.expr));
        self.uses.loops.push(Loop { counter, is_jumped: false });
        self.inside(|around| around.loops.push(number), body);
    }

    /// A variable that a `move` closure writes is used once, as a value: see [`Taken`].
    fn closure(&mut self, expr: &'a Expr) {
        let start = self.uses.found.len();
        self.conditionally(|this| visit::visit_expr(this, expr));
        for (place, _) in moved_by(self.tree, expr).into_iter().filter(|(_, taken)| *taken == Taken::ByValue)
        {
            self.uses.found.extract_if(start.., |used| used.place.variable == place.variable).for_each(drop);
            self.record_bare(place);
        }
    }

    fn atomic(&mut self, statement: Id, atomic: &'a Atomic) {
        let Target { place, indices, fields, inner_indices, .. } = &atomic.target;
        let rank = indices.first().map_or(1, rank);
        let form = Form::Atomic { statement, indices: indices.len(), rank, fields: fields.clone() };
        self.record(place.clone(), form, Effect::Write);
        self.conditionally(|this| {
            indices.iter().chain(inner_indices).chain(atomic.operands()).for_each(|it| this.visit_expr(it));
            atomic.capture.iter().for_each(|(it, _)| this.place(it, Form::Assigned, Effect::Write));
        });
    }

    fn construct(&mut self, construct: &'a Construct) {
        let Construct { id, kind, clauses, .. } = construct;
        self.conditionally(|this| construct.evaluated.iter().for_each(|expr| this.visit_expr(expr)));
        for reduction in &clauses.reductions {
            self.record(reduction.item.place.clone(), Form::Reduced, Effect::Write);
        }
        for map in clauses.maps.iter().filter(|map| map.is_output()) {
            self.record(map.item.place.clone(), Form::Other, Effect::Write);
        }
        if *kind == Kind::Critical {
            self.uses.criticals.push((*id, self.around.is_in_parallel_construct));
        }
        let enter = |around: &mut Surroundings| {
            around.guarded.extend(clauses.guarded.iter().cloned());
            around.is_in_parallel_construct |= kind.is_parallel();
            around.kernel = if matches!(kind, Kind::Teams(_)) { Some(*id) } else { around.kernel };
        };
        self.inside(enter, |this| {
            clauses.guarded.iter().for_each(|it| this.record(it.clone(), Form::Critical, Effect::Write));
            construct.statements.iter().for_each(|stmt| this.visit_stmt(stmt));
        });
    }

    fn expression(&mut self, expr: &'a Expr) {
        let effect = |is_mut: bool| if is_mut { Effect::Write } else { Effect::Read };
        match expr {
            _ if let Some(place) = Place::of(expr) => self.record_bare(place),
            _ if let Some(node) = self.tree.node(expr) => match node {
                Node::Construct(construct) => self.construct(construct),
                Node::Atomic(atomic) => self.atomic(tag_of(expr), atomic),
                // Even a macro with a name that std has may be another, and may hide a jump.
                Node::Macro(call) => {
                    self.uses.may_skip = true;
                    self.may_have_jumped |= !call.is_standard();
                    self.conditionally(|this| node.visit(this));
                }
                Node::Unroll(_) | Node::TeamShared(_) => {}
            },
            Expr::Field(_) | Expr::Index(_) | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                self.place(expr, Form::Other, Effect::Read);
            }
            Expr::Assign(assign) => {
                self.visit_expr(&assign.right);
                self.place(&assign.left, Form::Assigned, Effect::Write);
            }
            Expr::Binary(binary) if is_compound_assignment(&binary.op) => {
                self.visit_expr(&binary.right);
                self.place(&binary.left, Form::Other, Effect::Write);
            }
            Expr::Binary(syn::ExprBinary { left, op: BinOp::And(_) | BinOp::Or(_), right, .. }) => {
                self.visit_expr(left);
                self.conditionally(|this| this.visit_expr(right));
            }
            Expr::Reference(it) => self.place(&it.expr, Form::Borrowed, effect(it.mutability.is_some())),
            Expr::RawAddr(it) => {
                let is_mut = matches!(it.mutability, syn::PointerMutability::Mut(_));
                self.place(&it.expr, Form::Other, effect(is_mut));
            }
            Expr::MethodCall(call) => self.method_call(tag_of(expr), call, false),
            Expr::Call(call) => {
                self.place(&call.func, Form::Called, Effect::Read);
                call.args.iter().for_each(|argument| self.visit_expr(argument));
            }
            Expr::Let(test) => self.matched(&test.expr, [&*test.pat].into_iter()),
            Expr::Match(choice) => {
                self.matched(&choice.expr, choice.arms.iter().map(|arm| &arm.pat));
                self.conditionally(|this| choice.arms.iter().for_each(|arm| this.visit_arm(arm)));
            }
            Expr::ForLoop(each) => self.inner_loop(Some(each), |this| this.visit_block(&each.body)),
            Expr::While(_) | Expr::Loop(_) => self.inner_loop(None, |this| visit::visit_expr(this, expr)),
            Expr::Break(syn::ExprBreak { label, .. }) | Expr::Continue(syn::ExprContinue { label, .. }) => {
                let loops = &self.around.loops;
                let left = if label.is_some() { loops.len() } else { 1 };
                loops.iter().rev().take(left).for_each(|number| self.uses.loops[*number].is_jumped = true);
                self.may_have_ended |=
                    matches!(expr, Expr::Continue(_)) && (label.is_some() || loops.is_empty());
                self.uses.may_skip |= self.may_have_ended;
                visit::visit_expr(self, expr);
            }
            Expr::Closure(_) | Expr::Async(_) => self.closure(expr),
            Expr::If(branch) => {
                self.visit_expr(&branch.cond);
                self.conditionally(|this| {
                    this.visit_block(&branch.then_branch);
                    branch.else_branch.iter().for_each(|(_, otherwise)| this.visit_expr(otherwise));
                });
            }
            Expr::Block(syn::ExprBlock { label: Some(_), .. }) | Expr::Repeat(_) => {
                self.conditionally(|this| visit::visit_expr(this, expr));
            }
            _ => visit::visit_expr(self, expr),
        }
    }
}

impl<'a> Visit<'a> for UseCollector<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        self.under(attributes(expr), |this| this.expression(expr));
    }

    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::Expr(expr @ Expr::MethodCall(call), Some(_)) if !has_cfg(&call.attrs) => {
                self.method_call(tag_of(expr), call, true);
            }
            // syn gives a statement's attributes to its leftmost operand.
            Stmt::Expr(expr, _) if has_leading_cfg(expr) => self.conditionally(|this| this.expression(expr)),
            _ => visit::visit_stmt(self, stmt),
        }
    }

    fn visit_local(&mut self, Local { attrs, pat, init, .. }: &'a Local) {
        let Some(init) = init else { return };
        self.under(attrs, |this| {
            this.matched(&init.expr, [pat].into_iter());
            this.conditionally(|this| init.diverge.iter().for_each(|(_, it)| this.visit_expr(it)));
            this.values().learn_let(pat, &init.expr);
        });
    }

    fn visit_field_value(&mut self, field: &'a syn::FieldValue) {
        self.under(&field.attrs, |this| this.visit_expr(&field.expr));
    }

    fn visit_item(&mut self, item: &'a Item) {
        if let Item::Const(constant) = item {
            self.values().learn_constant(constant);
        }
    }

    fn visit_attribute(&mut self, _: &'a Attribute) {}
}

/// Whether `cfg` may remove what has these attributes.
fn has_cfg(attributes: &[Attribute]) -> bool {
    attributes.iter().map(Attribute::path).any(|path| path.is_ident("cfg") || path.is_ident("cfg_attr"))
}

fn has_leading_cfg(expr: &Expr) -> bool {
    match expr {
        Expr::Assign(syn::ExprAssign { left, .. })
        | Expr::Binary(syn::ExprBinary { left, .. })
        | Expr::Cast(syn::ExprCast { expr: left, .. }) => has_leading_cfg(left) || has_cfg(attributes(expr)),
        _ => has_cfg(attributes(expr)),
    }
}
