//! The fixed conditions under which a part of a loop's body runs.
//!
//! An index's fixed values are evaluated before the loop. One that can panic, such as `n / d`, takes the tests
//! that protect it along.

use crate::syntax::bare;
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{BinOp, Expr, UnOp, parse_quote, visit::Visit};

/// Outermost first, in terms of the variables around the loop.
#[derive(Default)]
pub struct Guards(Vec<Expr>);

impl Guards {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn unwind(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    pub fn extend(&mut self, conditions: impl IntoIterator<Item = Expr>) {
        self.0.extend(conditions);
    }

    /// What must hold for `value` to be evaluated: the guards up to the last that has a name in common with it.
    pub fn of(&self, value: &Expr) -> Option<Expr> {
        let own = names(value.to_token_stream());
        let last = self
            .0
            .iter()
            .rposition(|guard| names(guard.to_token_stream()).iter().any(|name| own.contains(name)))?;
        let needed = &self.0[..=last];
        may_panic(value).then(|| parse_quote!(#((#needed))&&*))
    }
}

/// What is known, part by part, where `condition` has the value `holds`.
pub fn consequences(condition: &Expr, holds: bool) -> Vec<Expr> {
    match (bare(condition), holds) {
        (Expr::Binary(syn::ExprBinary { left, op: BinOp::And(_), right, .. }), true)
        | (Expr::Binary(syn::ExprBinary { left, op: BinOp::Or(_), right, .. }), false) => {
            [consequences(left, holds), consequences(right, holds)].concat()
        }
        (Expr::Unary(syn::ExprUnary { op: UnOp::Not(_), expr, .. }), _) => consequences(expr, !holds),
        (_, true) => vec![condition.clone()],
        (_, false) => vec![parse_quote!(!(#condition))],
    }
}

fn names(tokens: TokenStream) -> Vec<Ident> {
    let of = |token| match token {
        TokenTree::Ident(name) => vec![name],
        TokenTree::Group(group) => names(group.stream()),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(of).collect()
}

fn may_panic(value: &Expr) -> bool {
    struct Find(bool);
    impl Visit<'_> for Find {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= match expr {
                Expr::Binary(binary) => {
                    !matches!((binary.op, bare(&binary.right)), (BinOp::Div(_) | BinOp::Rem(_), Expr::Lit(_)))
                }
                Expr::MethodCall(call) => !["len", "min", "max"].iter().any(|name| call.method == name),
                _ => matches!(expr, Expr::Index(_) | Expr::Call(_)),
            };
            syn::visit::visit_expr(self, expr);
        }
    }
    let mut find = Find(false);
    find.visit_expr(value);
    find.0
}
