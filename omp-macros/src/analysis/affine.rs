//! Index expressions as sums of loop counters, scaled by values that are the same in every iteration.

use super::{
    MEASURES,
    methods::{ARITHMETIC, TEAM_QUERIES, THREAD_QUERIES},
};
use crate::syntax::{Id, bare, is_among, last_name, subexpressions};
use syn::{Expr, UnOp};

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Literal(i64),
    /// The [`Invariant`] with this number.
    Invariant(usize),
    /// The variable's `pitch` for this axis.
    Pitch(usize),
    /// An integer in the pattern of parallel loop `axis`, at these tuple indices.
    Counter {
        variable: Id,
        axis: usize,
        path: Vec<usize>,
    },
    /// The counter of the inner loop with this number.
    Inner(usize),
    /// The result of the [`Sample`](super::helpers::Sample) with this number, and the counters that it may depend on.
    Sampled(usize, Vec<Term>),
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
    pub fn leaves(&self) -> std::vec::IntoIter<&Term> {
        let leaves: Vec<&Term> = match self {
            Term::Sum(a, b) | Term::Product(a, b) => a.leaves().chain(b.leaves()).collect(),
            Term::PowerOfTwo(exponent) => exponent.leaves().collect(),
            Term::Sampled(_, counters) => counters.iter().chain([self]).collect(),
            leaf => vec![leaf],
        };
        leaves.into_iter()
    }

    /// The counters in it, of parallel and inner loops.
    pub fn counters(&self) -> impl Iterator<Item = &Term> {
        self.leaves().filter(|leaf| matches!(leaf, Term::Counter { .. } | Term::Inner(_)))
    }

    pub fn is_fixed(&self) -> bool {
        self.counters().next().is_none()
    }

    /// The numbers of the samples in it.
    pub fn samples(&self) -> impl Iterator<Item = usize> {
        self.leaves().filter_map(|leaf| if let Term::Sampled(n, _) = leaf { Some(*n) } else { None })
    }

    /// The numbers of the invariants in it.
    pub fn invariants(&self) -> impl Iterator<Item = usize> {
        self.leaves().filter_map(|leaf| if let Term::Invariant(n) = leaf { Some(*n) } else { None })
    }
}

/// An expression of the variables around a loop, which a footprint needs before the loop starts.
pub struct Invariant {
    pub expr: Expr,
    /// Whether every iteration evaluates it.
    pub is_always_reached: bool,
    /// The number of the [`Sample`](super::helpers::Sample) that evaluates it if it is impure. One that
    /// [calls a helper](calls_helper) always has it. Another gets it from the model, if its `fallback` can be taken.
    pub sample: Option<usize>,
    /// If it calls no helper, the sample that it needs should its types make it impure.
    pub fallback: Option<usize>,
}

/// Whether `expr` only reads or measures a variable or a constant, and so cannot panic if it is pure.
pub fn is_plain_read(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Cast(syn::ExprCast { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => is_plain_read(inner),
        Expr::MethodCall(call) => is_measure(call) && is_plain_read(&call.receiver),
        _ => false,
    }
}

/// Whether `call` looks like `x.len()` or `x.nrows()`.
pub fn is_measure(call: &syn::ExprMethodCall) -> bool {
    call.args.is_empty() && is_among(&call.method, MEASURES)
}

/// Whether `expr` calls a function, which may give another value in the kernel than on the host.
pub fn may_vary(expr: &Expr) -> bool {
    calls_helper(expr) || subexpressions(expr).into_iter().any(|part| matches!(part, Expr::Call(_)))
}

/// Whether `expr` asks which thread runs it, so that no iteration can take the answer from before the loop.
pub fn queries_thread(expr: &Expr) -> bool {
    let is_query = |function| last_name(function).is_some_and(|name| is_among(name, THREAD_QUERIES));
    subexpressions(expr).into_iter().any(|part| matches!(part, Expr::Call(call) if is_query(&call.func)))
}

/// Whether `expr` calls anything but what looks like a measure, arithmetic or a query routine. If not, its types
/// decide whether it is pure.
pub fn calls_helper(expr: &Expr) -> bool {
    let is_query = |name| is_among(name, THREAD_QUERIES) || is_among(name, TEAM_QUERIES);
    subexpressions(expr).into_iter().any(|part| match part {
        Expr::MethodCall(call) => !is_measure(call) && !is_among(&call.method, ARITHMETIC),
        Expr::Call(call) => !call.args.is_empty() || !last_name(&call.func).is_some_and(is_query),
        _ => false,
    })
}

/// The values `start`, `start + step`, … below `end` that the counter of a loop within one iteration may take.
#[derive(Clone)]
pub struct Bounds {
    pub start: Term,
    pub end: Term,
    pub step: Term,
    /// If the counter takes all of them: the range expression that gives `start` and `end`, and whether that is `..=`.
    pub exact_range: Option<(Id, bool)>,
    /// If the range is fixed: it, in terms of the variables around the parallel loop.
    pub fixed_range: Option<Expr>,
}

impl Bounds {
    /// For a counter that may take only some of the values.
    pub fn within(start: Term, end: Term) -> Bounds {
        Bounds { start, end, step: Term::Literal(1), exact_range: None, fixed_range: None }
    }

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

    /// An element's coordinates, as one number.
    pub fn of_coordinates(coordinates: impl IntoIterator<Item = Option<Term>>) -> Option<Subscript> {
        let mut coordinates = coordinates.into_iter();
        let mut number = coordinates.next()??;
        for (n, coordinate) in coordinates.enumerate() {
            number = number.times(Term::Pitch(n + 1))?.plus(coordinate?);
        }
        Some(Subscript::Element(number))
    }

    /// The same elements, in a slice that starts at `start`.
    pub fn after(self, start: Term) -> Subscript {
        match self {
            Subscript::Element(index) => Subscript::Element(start.plus(index)),
            Subscript::Range(first, end) => Subscript::Range(start.clone().plus(first), start.plus(end)),
        }
    }
}
