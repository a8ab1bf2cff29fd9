//! Index expressions as sums of loop counters, scaled by values that are the same in every iteration.

use crate::syntax::{bare, tree::Id};
use syn::{Expr, UnOp};

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Literal(i64),
    /// The [`Invariant`] with this number.
    Invariant(usize),
    /// The runtime's `ROW_PITCH`.
    RowPitch,
    /// An integer in the pattern of parallel loop `axis`, at these tuple indices.
    Counter {
        variable: Id,
        axis: usize,
        path: Vec<usize>,
    },
    /// The counter of the inner loop with this number.
    Inner(usize),
    Sum(Box<Term>, Box<Term>),
    /// The second factor is fixed.
    Product(Box<Term>, Box<Term>),
    /// Two to a fixed power.
    PowerOfTwo(Box<Term>),
}

impl Term {
    pub fn plus(self, other: Term) -> Term {
        Term::Sum(Box::new(self), Box::new(other))
    }

    /// `None` unless one of the two is fixed.
    pub fn times(self, other: Term) -> Option<Term> {
        match (self.is_fixed(), other.is_fixed()) {
            (_, true) => Some(Term::Product(Box::new(self), Box::new(other))),
            (true, _) => Some(Term::Product(Box::new(other), Box::new(self))),
            _ => None,
        }
    }

    /// The terms in it that have no parts.
    pub fn leaves(&self) -> Vec<&Term> {
        match self {
            Term::Sum(a, b) | Term::Product(a, b) => [a.leaves(), b.leaves()].concat(),
            Term::PowerOfTwo(exponent) => exponent.leaves(),
            leaf => vec![leaf],
        }
    }

    pub fn is_fixed(&self) -> bool {
        !self.leaves().iter().any(|leaf| matches!(leaf, Term::Counter { .. } | Term::Inner(_)))
    }

    /// The numbers of the invariants in it.
    pub fn invariants(&self) -> impl Iterator<Item = usize> {
        self.leaves()
            .into_iter()
            .filter_map(|leaf| if let Term::Invariant(n) = leaf { Some(*n) } else { None })
    }
}

/// An expression of the variables around a loop, which a footprint needs before the loop starts.
pub struct Invariant {
    pub expr: Expr,
    /// Whether every iteration evaluates it.
    pub is_always_reached: bool,
}

/// Whether `expr` only reads a variable or a constant, and so cannot panic.
pub fn is_plain_read(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Cast(syn::ExprCast { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => is_plain_read(inner),
        _ => false,
    }
}

/// The values `start`, `start + step`, … below `end` that the counter of a loop within one iteration may take.
#[derive(Clone)]
pub struct Bounds {
    pub start: Term,
    pub end: Term,
    pub step: Term,
    /// If the counter takes all of them: the range expression that gives `start` and `end`, and whether that is `..=`.
    pub exact_range: Option<(Id, bool)>,
}

impl Bounds {
    pub fn terms(&self) -> [&Term; 3] {
        [&self.start, &self.end, &self.step]
    }
}

/// The elements that an index names.
#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Element(Term),
    Range(Term, Term),
}

impl Subscript {
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Subscript::Element(index) => vec![index],
            Subscript::Range(start, end) => vec![start, end],
        }
    }

    /// `[row, column]`, as one number.
    pub fn of_pair(row: Term, column: Term) -> Subscript {
        Subscript::Element(Term::Product(Box::new(row), Box::new(Term::RowPitch)).plus(column))
    }
}
