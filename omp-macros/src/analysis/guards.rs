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

    /// What must hold for `value` to be evaluated, if it may panic: the guards that have a name in common with it,
    /// and that add no risk of their own.
    pub fn of(&self, value: &Expr) -> Option<Expr> {
        let (own_names, own_risks) = (names(value.to_token_stream()), risks(value));
        let is_needed = |guard: &&Expr| {
            names(guard.to_token_stream()).iter().any(|name| own_names.contains(name))
                && risks(guard).iter().all(|risk| own_risks.contains(risk))
        };
        let needed: Vec<_> = self.0.iter().filter(is_needed).collect();
        (!own_risks.is_empty() && !needed.is_empty()).then(|| parse_quote!(#((#needed))&&*))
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

/// The parts of an expression that may panic, or may give something else before the loop than in it.
fn risks(expr: &Expr) -> Vec<&Expr> {
    const PLAIN: [&str; 8] = ["len", "is_empty", "min", "max", "is_some", "is_none", "is_ok", "is_err"];
    struct Find<'a>(Vec<&'a Expr>);
    impl<'a> Visit<'a> for Find<'a> {
        fn visit_expr(&mut self, expr: &'a Expr) {
            let is_risky = match expr {
                Expr::Binary(binary) => match binary.op {
                    BinOp::Div(_) | BinOp::Rem(_) | BinOp::Shl(_) | BinOp::Shr(_) => {
                        !matches!(bare(&binary.right), Expr::Lit(_))
                    }
                    op => matches!(op, BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_)),
                },
                Expr::MethodCall(call) => !PLAIN.iter().any(|name| call.method == name),
                _ => matches!(expr, Expr::Index(_) | Expr::Call(_)),
            };
            self.0.extend(is_risky.then_some(expr));
            syn::visit::visit_expr(self, expr);
        }
    }
    let mut find = Find(Vec::new());
    find.visit_expr(expr);
    find.0
}
