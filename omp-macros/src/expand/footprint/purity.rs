//! Has rustc tell whether an expression that calls no helper, as far as its tokens show, really runs no code of the
//! user's. `a.len() / 2` could: its method and its operator depend on the types.

use crate::{
    analysis::{ARITHMETIC, calls_helper, is_sampled_counter},
    expand::{Expander, emit, rewrite::Edit},
    model::Body,
    syntax::{Place, Sort, attributes, bare, id_of, is_among, last_name, root_of, subexpressions},
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Expr, ExprUnary, UnOp};

/// The parts of an operand or an index that must be primitive numbers. Operators and casts on those give others.
fn numbers(expr: &Expr) -> Vec<(&'static str, &Expr)> {
    match bare(expr) {
        Expr::Lit(_) | Expr::Cast(_) | Expr::Binary(_) => Vec::new(),
        Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => Vec::new(),
        Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => {
            elems.iter().flat_map(numbers).collect()
        }
        Expr::Range(range) => range.start.iter().chain(&range.end).flat_map(|end| numbers(end)).collect(),
        counter if is_sampled_counter(counter) => Vec::new(),
        other => vec![("Arithmetic", other)],
    }
}

impl Expander<'_> {
    /// The runtime's `Pure` or `Impure`, for all of `exprs`, which it does not evaluate. It is `None` if their tokens
    /// prove them pure.
    pub(super) fn purity<'e>(
        &mut self,
        body: &Body,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Option<TokenStream> {
        let mut answers = Vec::new();
        for expr in exprs {
            let parts = subexpressions(expr).into_iter();
            let own = parts.map(|part| self.questions(body, part)).collect::<Option<Vec<_>>>();
            match own {
                Some(own) if !calls_helper(expr) => answers.extend(own.into_iter().flatten()),
                _ => return Some(quote!(::omp::__private::Impure(()))),
            }
        }
        let (first, rest) = answers.split_first()?;
        Some(emit::unevaluated(quote!(#first.purity() #(.and(#rest.purity()))*)))
    }

    /// The strategies that tell whether the outermost operation of `part` is pure, or `None` if no type makes it so.
    fn questions(&mut self, body: &Body, part: &Expr) -> Option<Vec<TokenStream>> {
        let edits = id_of(attributes(part)).map_or(Vec::new(), |id| self.edits_of(id));
        // A field that is captured by itself is taken before the construct starts, and its owner cannot be borrowed.
        let is_captured = |owner: Place| body.variables.iter().any(|it| it.place.contains(&owner));
        let asked = match part {
            // The index of a proxy may mark an element.
            _ if edits.iter().any(|edit| matches!(edit, Edit::Index(_))) => return None,
            // A proxy gives the measure.
            _ if !edits.is_empty() => Vec::new(),
            Expr::Binary(binary) => [numbers(&binary.left), numbers(&binary.right)].concat(),
            Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => vec![("Pointee", &**expr)],
            Expr::Unary(unary) => numbers(&unary.expr),
            Expr::Field(field) if Place::of(&field.base).is_none_or(is_captured) => {
                vec![("Member", &*field.base)]
            }
            Expr::Index(index) => [vec![("Length", &*index.expr)], numbers(&index.index)].concat(),
            Expr::Struct(_) => vec![("Dropping", part)],
            Expr::MethodCall(call) if is_among(&call.method, ARITHMETIC) => numbers(&call.receiver),
            Expr::MethodCall(call) if is_among(&call.method, "len is_empty") => {
                vec![("Length", &*call.receiver)]
            }
            Expr::MethodCall(call) => vec![("Shape", &*call.receiver)],
            Expr::Call(call) => {
                let function = self.expr(&call.func);
                let name = last_name(&call.func)?;
                return Some(vec![emit::dispatch(
                    quote!(operation::Routine),
                    &quote!((&#function, &::omp::#name)),
                )]);
            }
            _ => Vec::new(),
        };
        Some(asked.into_iter().map(|(operation, operand)| self.ask(operation, operand)).collect())
    }

    fn ask(&mut self, operation: &str, operand: &Expr) -> TokenStream {
        let operation = format_ident!("{operation}");
        let is_local = |root: Place| self.model.tree.variable(&root).sort != Sort::Item;
        let may_be_packed =
            !matches!(bare(operand), Expr::Path(_)) && Place::of(root_of(operand)).is_some_and(is_local);
        let operand = self.expr(operand);
        let operand = match may_be_packed {
            true => quote!(*::omp::__private::operation::pointee(&raw const #operand)),
            false => quote!((#operand)),
        };
        emit::dispatch(quote!(operation::#operation), &operand)
    }
}
