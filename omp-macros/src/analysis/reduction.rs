//! Finds the statements of a reduction, and any other use of its variable.

use super::collect::is_move;
use crate::syntax::{
    Combine, Construct, Id, Kind, Node, Operator, Place, Reduction, Tree, attributes, bare, id_of, same,
    span_of,
};
use proc_macro2::Span;
use quote::ToTokens;
use syn::{
    BinOp, Expr, Ident, Stmt,
    visit::{self, Visit},
};

/// `s = f(s, e)`, `s += e` or the like.
pub struct Statement {
    pub id: Id,
    pub span: Span,
    /// If it is of an element.
    pub index: Option<Expr>,
    /// More than one in `s = s + a + b`.
    pub steps: Vec<Step>,
    /// Whether it is in a `parallel_for` within the construct.
    pub is_nested: bool,
}

pub struct Step {
    pub operand: Expr,
    pub combine: Combine,
    /// Whether the operand comes first, as in `s = f(e, s)`.
    pub is_reversed: bool,
}

#[derive(Default)]
pub struct Found {
    pub statements: Vec<Statement>,
    /// The calls `s.len()`.
    pub lengths: Vec<Id>,
    pub misuses: Vec<Span>,
}

pub fn find(tree: &Tree, clause: &Reduction, body: &[Stmt]) -> Found {
    let mut finder = Finder { tree, clause, found: Found::default(), nested: None, is_moved: false };
    body.iter().for_each(|stmt| finder.visit_stmt(stmt));
    finder.found
}

struct Finder<'a> {
    tree: &'a Tree,
    clause: &'a Reduction,
    found: Found,
    /// The outermost `parallel_for` around the walk.
    nested: Option<&'a Construct>,
    /// Whether the walk is in a `move` closure, which would update its own copy.
    is_moved: bool,
}

impl Finder<'_> {
    /// If `target` is the variable or an element of it, the index.
    fn index_of(&self, target: &Expr) -> Option<Option<Expr>> {
        match bare(target) {
            _ if same(target, &self.clause.expr) => Some(None),
            Expr::Index(index) if same(&index.expr, &self.clause.expr) => Some(Some((*index.index).clone())),
            _ => None,
        }
    }

    fn is_named(&self, name: &Ident) -> bool {
        match &self.clause.operator {
            Operator::Symbol("+") => name == "add" || name == "wrapping_add",
            Operator::Symbol("*") => name == "mul" || name == "wrapping_mul",
            Operator::Symbol(_) => false,
            Operator::Extreme(extreme) => name == extreme,
            with => with.function().is_some_and(|function| function.name() == Some(name)),
        }
    }

    /// On `bool`, `|` does for `||`, and `&` for `&&`.
    fn is_symbol(&self, written: &BinOp, suffix: &str) -> bool {
        let Some(symbol) = self.clause.operator.symbol() else { return false };
        [&symbol, symbol.strip_suffix(['&', '|']).filter(|it| !it.is_empty()).unwrap_or(&symbol)]
            .iter()
            .any(|symbol| written.to_token_stream().to_string() == format!("{symbol}{suffix}"))
    }

    /// How `value` combines `target` with operands.
    fn steps(&self, value: &Expr, target: &Expr) -> Option<Vec<Step>> {
        let (left, combine, right) = Combine::split(value).filter(|(_, combine, _)| match combine {
            Combine::Operator(operator) => self.is_symbol(operator, ""),
            call => call.name().is_some_and(|name| self.is_named(name)),
        })?;
        let is_reversed = !same(left, target) && same(right, target);
        let mut step = Step { operand: if is_reversed { left } else { right }.clone(), combine, is_reversed };
        let mut earlier =
            if is_reversed || same(left, target) { Vec::new() } else { self.steps(left, target)? };
        // In `s && a && b`, `a` decides whether `b` is evaluated, so the two are one operand.
        if let Combine::Operator(op @ (BinOp::And(_) | BinOp::Or(_))) = step.combine
            && let Some(guard) = earlier.pop()
        {
            let left = Box::new(guard.operand);
            let right = Box::new(step.operand);
            step.operand = Expr::Binary(syn::ExprBinary { attrs: Vec::new(), left, op, right });
        }
        earlier.push(step);
        Some(earlier)
    }

    fn statement(&self, expr: &Expr) -> Option<Statement> {
        let (index, steps) = match expr {
            Expr::Binary(it) if self.is_symbol(&it.op, "=") => {
                let combine = Combine::Operator(it.op);
                let step = Step { operand: (*it.right).clone(), combine, is_reversed: false };
                (self.index_of(&it.left)?, vec![step])
            }
            Expr::Assign(it) => (self.index_of(&it.left)?, self.steps(&it.right, &it.left)?),
            _ => return None,
        };
        let id = id_of(attributes(expr)).filter(|_| !self.is_moved)?;
        Some(Statement { id, span: span_of(expr), index, steps, is_nested: self.nested.is_some() })
    }
}

impl<'a> Visit<'a> for Finder<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        let outer = (self.nested, self.is_moved);
        let misuses = self.found.misuses.len();
        let place = &self.clause.item.place;
        self.is_moved |= is_move(expr);
        if let Some(statement) = self.statement(expr) {
            let mut parts = Finder { found: Found::default(), ..*self };
            let operands = statement.steps.iter().map(|step| &step.operand);
            operands.chain(&statement.index).for_each(|it| parts.visit_expr(it));
            self.found.lengths.extend(parts.found.lengths);
            self.found.misuses.extend(parts.found.misuses);
            self.found.statements.extend(parts.found.statements.into_iter().chain([statement]));
        } else if let Expr::MethodCall(call) = expr
            && call.method == "len"
            && same(&call.receiver, &self.clause.expr)
        {
            self.found.lengths.extend(id_of(&call.attrs));
        } else if let Some(used) = Place::of(expr) {
            // A nested reduction of the variable reports its own.
            let is_taken =
                |nested: &Construct| nested.clauses.reductions.iter().any(|it| it.item.place == *place);
            if used.overlaps(place) && !self.nested.is_some_and(is_taken) {
                self.found.misuses.push(used.span());
            }
        } else if let Some(node) = self.tree.node(expr) {
            if let Node::Construct(nested) = node
                && nested.kind == Kind::ParallelFor
            {
                self.nested.get_or_insert(nested);
            }
            node.visit(self);
        } else {
            visit::visit_expr(self, expr);
        }
        // One statement gets one error, however often it names the variable.
        if matches!(expr, Expr::Assign(_) | Expr::Binary(_)) {
            self.found.misuses.truncate(misuses + 1);
        }
        (self.nested, self.is_moved) = outer;
    }

    fn visit_item(&mut self, _: &'a syn::Item) {}
}
