//! Has rustc tell whether an expression that calls no helper, as far as its tokens show, really runs no code of the
//! user's. `a.len() / 2` could: its method and its operator depend on the types.

use crate::{
    analysis::{ARITHMETIC, calls_helper, is_sampled_counter},
    expand::{Expander, emit, rewrite::Edit},
    model::Body,
    syntax::{Place, attributes, bare, id_of, is_among, last_name, subexpressions},
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Expr, ExprUnary, UnOp};

/// The parts of an operand or an index that need not be primitive, even if all the operators in it are built in.
fn operands(expr: &Expr) -> Vec<&Expr> {
    match bare(expr) {
        Expr::Lit(_) | Expr::Cast(_) | Expr::Binary(_) => Vec::new(),
        Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => Vec::new(),
        Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => {
            elems.iter().flat_map(operands).collect()
        }
        Expr::Range(range) => range.start.iter().chain(&range.end).flat_map(|end| operands(end)).collect(),
        counter if is_sampled_counter(counter) => Vec::new(),
        other => vec![other],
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
        Some(quote! {
            (if false { #first.purity() #(.and(#rest.purity()))* } else { ::core::default::Default::default() })
        })
    }

    /// The strategies that tell whether the outermost operation of `part` is pure, or `None` if no type makes it so.
    fn questions(&mut self, body: &Body, part: &Expr) -> Option<Vec<TokenStream>> {
        let edits = id_of(attributes(part)).map_or(Vec::new(), |id| self.edits_of(id));
        // A field that is captured by itself is taken before the construct starts, and its owner cannot be borrowed.
        let is_captured = |owner: Place| body.variables.iter().any(|it| it.place.contains(&owner));
        let (operation, numbers) = match part {
            // The index of a proxy may mark an element.
            _ if edits.iter().any(|edit| matches!(edit, Edit::Index(_))) => return None,
            // It may have a `Drop`.
            Expr::Struct(_) => return None,
            // A proxy gives the measure.
            _ if !edits.is_empty() => (None, Vec::new()),
            Expr::Binary(binary) => (None, vec![&*binary.left, &*binary.right]),
            Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                (Some((quote!(Pointee), expr)), Vec::new())
            }
            Expr::Unary(unary) => (None, vec![&*unary.expr]),
            Expr::Field(field) if Place::of(&field.base).is_none_or(is_captured) => {
                (Some((quote!(Member), &field.base)), Vec::new())
            }
            Expr::Index(index) => (Some((quote!(Length), &index.expr)), vec![&*index.index]),
            Expr::MethodCall(call) if is_among(&call.method, ARITHMETIC) => (None, vec![&*call.receiver]),
            Expr::MethodCall(call) => {
                let is_length = is_among(&call.method, "len is_empty");
                (Some((if is_length { quote!(Length) } else { quote!(Shape) }, &call.receiver)), Vec::new())
            }
            Expr::Call(call) => {
                let (function, name) = (self.expr(&call.func), last_name(&call.func)?);
                return Some(vec![ask(quote!(Routine), &quote!(&#function, &::omp::#name))]);
            }
            _ => (None, Vec::new()),
        };
        let numbers = numbers.into_iter().flat_map(operands).map(|number| (quote!(Arithmetic), number));
        let asked = operation.map(|(operation, operand)| (operation, &**operand)).into_iter().chain(numbers);
        Some(asked.map(|(operation, operand)| ask(operation, &self.expr(operand))).collect())
    }
}

fn ask(operation: TokenStream, operand: &dyn ToTokens) -> TokenStream {
    emit::dispatch(quote!(operation::#operation), &quote!((#operand)))
}
