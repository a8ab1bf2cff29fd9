//! A function's body, parsed.
//!
//! The user's code stays in syn's types, with two changes.
//!
//! - Variables, and the expressions that may be rewritten, carry a *tag*: an attribute with their [`Id`].
//! - Each directive and macro call moves to a table, as a [`Node`]. A tagged `_` stands in its place.
//!
//! So no later stage has to track scopes or to parse anything.

use super::{
    Atomic, Kind, MacroCall, Place, Variable, attributes, clauses::Clauses, header::Nest, subexpressions,
};
use proc_macro2::Span;
use std::collections::BTreeMap;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Stmt};

/// Numbers variables and expressions together, from 1, in the order in which they begin. So a variable is
/// declared outside an expression just if its id is the smaller.
pub type Id = usize;

const TAG: &str = "__omp";

pub(super) fn tag(id: Id) -> Attribute {
    let number = syn::LitInt::new(&id.to_string(), Span::call_site());
    let meta = Meta::NameValue(syn::MetaNameValue {
        path: syn::Ident::new(TAG, Span::call_site()).into(),
        eq_token: Default::default(),
        value: Expr::Lit(ExprLit { attrs: Vec::new(), lit: number.into() }),
    });
    Attribute {
        pound_token: Default::default(),
        style: syn::AttrStyle::Outer,
        bracket_token: Default::default(),
        meta,
    }
}

pub fn is_tag(attribute: &Attribute) -> bool {
    attribute.path().is_ident(TAG)
}

pub fn id_of(attributes: &[Attribute]) -> Option<Id> {
    let value = &attributes.iter().find(|attribute| is_tag(attribute))?.meta.require_name_value().ok()?.value;
    if let Expr::Lit(ExprLit { lit: Lit::Int(id), .. }) = value { id.base10_parse().ok() } else { None }
}

/// The id of an expression of a kind that the parser always tags.
pub fn tag_of(expr: &Expr) -> Id {
    id_of(attributes(expr)).expect("the parser has tagged it")
}

/// The ids of `expr`, and of the expressions and variables in it.
pub fn ids_in(expr: &Expr) -> impl Iterator<Item = Id> {
    subexpressions(expr).into_iter().filter_map(|part| id_of(attributes(part)))
}

#[derive(Default)]
pub struct Tree {
    pub variables: BTreeMap<Id, Variable>,
    pub nodes: BTreeMap<Id, Node>,
    /// For a variable that seems to be a `&mut` to a part of some place: that place.
    pub borrowed_from: BTreeMap<Id, Place>,
}

pub enum Node {
    Construct(Box<Construct>),
    Atomic(Box<Atomic>),
    Macro(Box<MacroCall>),
    /// The first statement of a loop under `unroll`, with the count.
    Unroll(Box<Expr>),
    /// The value of a `let` under `team_shared`.
    TeamShared(Span),
}

/// A directive and the code that it stands on.
pub struct Construct {
    pub id: Id,
    pub kind: Kind,
    /// Of the directive's name.
    pub span: Span,
    pub clauses: Clauses,
    /// The expressions in the clauses.
    pub evaluated: Vec<Expr>,
    /// The statements of a plain block, or else the one expression.
    pub statements: Vec<Stmt>,
    /// If it is parallel: its loops, and the code within them.
    pub nest: Nest,
    pub context: Context,
}

/// What is around an expression, in its function.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub construct: Option<Id>,
    pub loops: usize,
    pub closures: usize,
    /// Blocks, and whatever else ends a variable's scope.
    pub scopes: usize,
    pub is_async: bool,
}

impl Tree {
    /// The node that `expr` stands for.
    pub fn node(&self, expr: &Expr) -> Option<&Node> {
        let Expr::Infer(placeholder) = expr else { return None };
        self.nodes.get(&id_of(&placeholder.attrs)?)
    }

    pub fn variable(&self, place: &Place) -> &Variable {
        &self.variables[&place.variable]
    }

    /// Outer ones come before those within them.
    pub fn constructs(&self) -> impl Iterator<Item = &Construct> {
        self.nodes.values().filter_map(Node::construct)
    }

    pub fn construct(&self, id: Id) -> &Construct {
        self.nodes[&id].construct().expect("the id of a construct")
    }

    /// The constructs around `inner`, from the innermost.
    pub fn around<'a>(&'a self, inner: &'a Construct) -> impl Iterator<Item = &'a Construct> {
        let parent = |it: &&Construct| it.context.construct.map(|id| self.construct(id));
        std::iter::successors(parent(&inner), parent)
    }
}

impl Node {
    pub fn construct(&self) -> Option<&Construct> {
        if let Node::Construct(construct) = self { Some(construct) } else { None }
    }

    /// Visits the user's code in it.
    pub fn visit<'a>(&'a self, visitor: &mut impl syn::visit::Visit<'a>) {
        match self {
            Node::Construct(construct) => {
                construct.evaluated.iter().for_each(|expr| visitor.visit_expr(expr));
                construct.statements.iter().for_each(|stmt| visitor.visit_stmt(stmt));
            }
            Node::Atomic(atomic) => {
                visitor.visit_expr(&atomic.target.written);
                atomic.operands().into_iter().for_each(|expr| visitor.visit_expr(expr));
                atomic.capture.iter().for_each(|(variable, _)| visitor.visit_expr(variable));
            }
            Node::Macro(call) => call.expressions.iter().for_each(|expr| visitor.visit_expr(expr)),
            Node::Unroll(_) | Node::TeamShared(_) => {}
        }
    }
}
