//! Jumps out of a construct's body, which may become a closure.

use crate::syntax::{Id, Node, Tree, tag_of};
use proc_macro2::Span;
use syn::{
    Expr, Lifetime, Stmt,
    visit::{self, Visit},
};

/// A way out.
pub enum Way {
    Return(Id),
    Await,
    Continue(Id, Option<Lifetime>),
    /// `break` or `?`
    Other,
}

pub struct Jump {
    pub way: Way,
    /// As it is written.
    pub word: &'static str,
    pub span: Span,
}

/// The jumps that would leave `statements`. Those in a nested parallel construct are that construct's.
pub fn jumps(tree: &Tree, statements: &[Stmt]) -> Vec<Jump> {
    let mut finder = JumpFinder { tree, labels: Vec::new(), is_in_loop: false, found: Vec::new() };
    statements.iter().for_each(|stmt| finder.visit_stmt(stmt));
    finder.found
}

struct JumpFinder<'a> {
    tree: &'a Tree,
    labels: Vec<&'a Lifetime>,
    is_in_loop: bool,
    found: Vec<Jump>,
}

impl<'a> Visit<'a> for JumpFinder<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        let outer = (self.labels.len(), self.is_in_loop);
        match expr {
            Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) => return,
            Expr::ForLoop(syn::ExprForLoop { label, .. })
            | Expr::While(syn::ExprWhile { label, .. })
            | Expr::Loop(syn::ExprLoop { label, .. })
            | Expr::Block(syn::ExprBlock { label, .. }) => {
                self.labels.extend(label.iter().map(|label| &label.name));
                self.is_in_loop |= !matches!(expr, Expr::Block(_));
            }
            _ => {}
        }
        match self.tree.node(expr) {
            Some(Node::Construct(nested)) if nested.kind.is_parallel() => {}
            Some(node) => node.visit(self),
            None => visit::visit_expr(self, expr),
        }
        self.labels.truncate(outer.0);
        self.is_in_loop = outer.1;

        let leaves = |label: &Option<Lifetime>| {
            label.as_ref().map_or(!self.is_in_loop, |it| !self.labels.contains(&it))
        };
        let (way, word, span) = match expr {
            Expr::Return(it) => (Way::Return(tag_of(expr)), "return", it.return_token.span),
            Expr::Try(it) => (Way::Other, "?", it.question_token.span),
            Expr::Await(it) => (Way::Await, ".await", it.await_token.span),
            Expr::Break(it) if leaves(&it.label) => (Way::Other, "break", it.break_token.span),
            Expr::Continue(it) if leaves(&it.label) => {
                (Way::Continue(tag_of(expr), it.label.clone()), "continue", it.continue_token.span)
            }
            _ => return,
        };
        self.found.push(Jump { way, word, span });
    }

    fn visit_item(&mut self, _: &'a syn::Item) {}
}
