//! Finds a reduction's statements, and turns them into operands of a partial result.

use super::{Lowerer, emit};
use crate::{
    analysis::{
        env::Env,
        walk::{self, Walk},
    },
    syntax::{
        Errors, bare,
        clauses::{Operator, Reduction},
        directive::{Directive, Kind},
        last_name,
        place::Place,
        same, text,
    },
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{BinOp, Expr, Ident, Stmt, parse_quote, spanned::Spanned};

/// A reduction whose statements have been found.
pub struct Reducing {
    pub clause: Reduction,
    /// The local that holds the thread's partial result.
    pub partial: Ident,
    /// Combines `__omp_a` and `__omp_b`, as the user's first statement does.
    combine: TokenStream,
    pub is_array: bool,
}

/// A reduction, as the constructs within its own see it.
pub struct Enclosing {
    pub place: Place,
    pub binding: usize,
    pub partial: Ident,
}

impl Reducing {
    /// A `Reducer`, given a `Like` of the variable's type.
    pub fn reducer(&self, like: &TokenStream, identity: &TokenStream) -> TokenStream {
        let operator = match self.clause.operator {
            Operator::Symbol("+") => quote!(Sum),
            Operator::Symbol("*") => quote!(Product),
            _ => quote!(Plain),
        };
        let combine = &self.combine;
        quote!(::omp::__private::Reducer::new(#like, ::omp::__private::operators::#operator, #identity, move |__omp_a, __omp_b| #combine))
    }

    /// An `Option` of the clause's identity.
    pub fn identity(&self) -> TokenStream {
        emit::optional(if let Operator::With { identity, .. } = &self.clause.operator {
            Some(quote!(#identity))
        } else {
            None
        })
    }

    pub fn section(&self) -> TokenStream {
        self.clause.variable.section.as_ref().map_or(quote!(..), |section| quote!(#section))
    }
}

struct Finder<'a> {
    env: Env,
    clause: &'a Reduction,
    partial: &'a Ident,
    errors: &'a mut Errors,
    combine: Option<TokenStream>,
    is_array: bool,
    /// The outermost `parallel_for` around the walk.
    nested: Option<Nested>,
}

/// What a `parallel_for` within the construct does with the reduction's statements.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nested {
    /// It has a reduction of the variable too, which takes them.
    Reduces,
    /// It has none, and reports their race.
    Races,
}

impl Finder<'_> {
    fn is_variable(&self, expr: &Expr) -> bool {
        self.env.get(&self.clause.variable.place.root).is_none() && same(expr, &self.clause.expr)
    }

    /// If `target` is the variable or an element of it, the index.
    fn index_of(&self, target: &Expr) -> Option<Option<Expr>> {
        match bare(target) {
            _ if self.is_variable(target) => Some(None),
            Expr::Index(index) if self.is_variable(&index.expr) => Some(Some((*index.index).clone())),
            _ => None,
        }
    }

    fn is_named(&self, name: &Ident) -> bool {
        match &self.clause.operator {
            Operator::Symbol("+") => name == "add" || name == "wrapping_add",
            Operator::Symbol("*") => name == "mul" || name == "wrapping_mul",
            Operator::Symbol(_) => false,
            Operator::Extreme(extreme) => name == extreme,
            Operator::With { function, .. } => last_name(function) == Some(name),
        }
    }

    /// On `bool`, `|` does for `||`, and `&` for `&&`.
    fn is_symbol(&self, written: &impl ToTokens, suffix: &str) -> bool {
        matches!(self.clause.operator, Operator::Symbol(symbol) if [symbol, &symbol[..1]].iter().any(|symbol| written.to_token_stream().to_string() == format!("{symbol}{suffix}")))
    }

    /// The operands that `value` combines `target` with, and how.
    fn operands(&self, value: &Expr, target: &Expr) -> Option<(Vec<Expr>, TokenStream)> {
        let (sides, combine): ([&Expr; 2], _) = match bare(value) {
            Expr::Binary(binary) if self.is_symbol(&binary.op, "") => {
                let operator = &binary.op;
                ([&binary.left, &binary.right], quote!(__omp_a #operator __omp_b))
            }
            Expr::MethodCall(call) if call.args.len() == 1 && self.is_named(&call.method) => {
                let method = &call.method;
                ([&call.receiver, &call.args[0]], quote!(__omp_a.#method(__omp_b)))
            }
            Expr::Call(call)
                if call.args.len() == 2 && last_name(&call.func).is_some_and(|name| self.is_named(name)) =>
            {
                let function = &call.func;
                ([&call.args[0], &call.args[1]], quote!(#function(__omp_a, __omp_b)))
            }
            _ => return None,
        };
        let [left, right] = sides;
        let operands = if same(left, target) {
            vec![right.clone()]
        } else if same(right, target) {
            vec![left.clone()]
        } else if let Expr::Binary(binary) = bare(value)
            && let lazy @ (BinOp::And(_) | BinOp::Or(_)) = binary.op
        {
            // In `s && a && b`, `a` decides whether `b` is evaluated, so the two are one operand.
            let [guard] = &self.operands(left, target)?.0[..] else { return None };
            vec![parse_quote!((#guard) #lazy (#right))]
        } else {
            [self.operands(left, target)?.0, vec![right.clone()]].concat()
        };
        Some((operands, combine))
    }

    /// The index, the operands and the way to combine, if `expr` is one of the reduction's statements.
    fn statement(&self, expr: &Expr) -> Option<(Option<Expr>, Vec<Expr>, TokenStream)> {
        match expr {
            Expr::Binary(binary) if self.is_symbol(&binary.op, "=") => {
                let operator = &binary.op;
                Some((
                    self.index_of(&binary.left)?,
                    vec![(*binary.right).clone()],
                    quote!({ let mut __omp_a = __omp_a; __omp_a #operator __omp_b; __omp_a }),
                ))
            }
            Expr::Assign(assign) => {
                let (index, (operands, combine)) =
                    (self.index_of(&assign.left)?, self.operands(&assign.right, &assign.left)?);
                Some((index, operands, combine))
            }
            _ => None,
        }
    }

    /// What replaces one of the reduction's statements.
    fn pushes(&mut self, span: Span, mut index: Option<Expr>, mut operands: Vec<Expr>) -> Expr {
        operands.iter_mut().chain(&mut index).for_each(|part| self.expr(part));
        let (partial, push, index) =
            (self.partial, Ident::new("push", span), index.map(|index| quote!(, #index)));
        // Operators take references too. Functions take the type itself, from which `e.into()` may be inferred.
        let pushes = operands.iter().map(|operand| match self.clause.operator {
            Operator::Symbol(_) => quote!(#partial.#push(::omp::__private::operand(#operand) #index);),
            _ => quote!(#partial.#push(#operand #index);),
        });
        parse_quote!({ #(#pushes)* })
    }

    /// A nested reduction folds with this one's operator, so it may not name another.
    fn enter(&mut self, nested: &Directive) -> Nested {
        let place = &self.clause.variable.place;
        let reductions = nested.clauses().map(|clauses| clauses.reductions).unwrap_or_default();
        let Some(inner) = reductions.iter().find(|inner| inner.variable.place == *place) else {
            return Nested::Races;
        };
        if inner.operator != self.clause.operator && self.env.get(&place.root).is_none() {
            let message = format!(
                "the loop around this one reduces `{place}` with another operator: use the same in both, or \
                 reduce into a local variable here"
            );
            self.errors.at(inner.variable.place.span(), message);
        }
        Nested::Reduces
    }

    fn misuse(&self) -> String {
        let name = text(&self.clause.expr);
        let target = if self.is_array || self.clause.variable.section.is_some() {
            format!("{name}[k]")
        } else {
            name.clone()
        };
        let form = match &self.clause.operator {
            Operator::Symbol(symbol @ ("&&" | "||")) => format!("{target} = {target} {symbol} e"),
            Operator::Symbol(symbol) => format!("{target} {symbol}= e"),
            Operator::Extreme(extreme) => format!("{target} = {target}.{extreme}(e)"),
            Operator::With { function, .. } => format!("{target} = {}({target}, e)", text(function)),
        };
        format!(
            "`{name}` is a reduction variable, of which each thread has only a part: the loop may use it only as `{form}`"
        )
    }
}

impl Walk for Finder<'_> {
    fn env(&mut self) -> &mut Env {
        &mut self.env
    }

    fn expr(&mut self, expr: &mut Expr) {
        let (outer, place, partial) = (self.nested, &self.clause.variable.place, self.partial);
        for directive in Directive::on(expr).iter().filter(|directive| directive.kind == Kind::ParallelFor) {
            self.nested = self.nested.or_else(|| Some(self.enter(directive)));
        }
        if let Some((index, operands, combine)) = self.statement(expr) {
            self.is_array |= index.is_some();
            self.combine.get_or_insert(combine);
            if self.nested.is_none() {
                *expr = self.pushes(expr.span(), index, operands);
            } else if index.is_some() {
                let message = format!(
                    "the loop around this `parallel_for` reduces `{place}`, and only single values can be reduced \
                     by both: use a local array here, and fold that into `{place}` afterwards"
                );
                self.errors.at(expr.span(), message);
            }
        } else if let Expr::MethodCall(call) = expr
            && call.method == "len"
            && self.is_variable(&call.receiver)
        {
            *call.receiver = parse_quote!(#partial);
        } else if let Some(used) = Place::of(expr).filter(|used| self.env.get(&used.root).is_none()) {
            if (used.contains(place) || place.contains(&used)) && self.nested != Some(Nested::Reduces) {
                self.errors.at(expr.span(), self.misuse());
            }
        } else {
            let earlier = std::mem::take(self.errors);
            walk::descend(self, expr);
            let within = std::mem::replace(self.errors, earlier).or(()).err().into_iter().flatten();
            // One statement gets one error, however often it names the variable.
            let most = if matches!(expr, Expr::Assign(_) | Expr::Binary(_)) { 1 } else { usize::MAX };
            within.take(most).for_each(|error| self.errors.push(error));
        }
        self.nested = outer;
    }
}

impl Lowerer {
    /// `inner` has the variables of the loop's own pattern. A variable that no statement updates is left out.
    pub(super) fn find_reductions(
        &mut self,
        clauses: &[Reduction],
        inner: &Env,
        body: &mut [Stmt],
    ) -> Vec<Reducing> {
        let mut found = Vec::new();
        for clause in clauses {
            if self.resolve(&clause.variable.place).is_none() {
                continue;
            }
            let partial = self.fresh("partial");
            let mut finder = Finder {
                env: inner.clone(),
                clause,
                partial: &partial,
                errors: &mut self.errors,
                combine: None,
                is_array: false,
                nested: None,
            };
            body.iter_mut().for_each(|stmt| finder.stmt(stmt));
            if let Finder { combine: Some(combine), is_array, .. } = finder {
                found.push(Reducing { clause: clause.clone(), partial, combine, is_array });
            }
        }
        found
    }
}
