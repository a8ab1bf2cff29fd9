//! Index expressions as sums of loop counters, scaled by values that are the same in every iteration.

use syn::{Expr, parse_quote};

#[derive(Clone, PartialEq)]
pub enum Term {
    Literal(i64),
    /// An expression of the variables around the loop, which can be evaluated once, before it.
    Invariant(Box<Expr>),
    /// An integer in the pattern of parallel loop `axis`, at these tuple indices.
    Counter {
        axis: usize,
        path: Vec<usize>,
    },
    /// The variable of an inner loop.
    Inner(usize),
    Sum(Box<Term>, Box<Term>),
    /// The second factor is fixed.
    Product(Box<Term>, Box<Term>),
}

impl Term {
    /// `value`, which is evaluated only if `guard` holds.
    pub fn invariant(value: Expr, guard: Option<Expr>) -> Term {
        Term::Invariant(match guard {
            Some(guard) => parse_quote!(if #guard { ::omp::__private::Integer::wide(#value) } else { 0 }),
            None => Box::new(value),
        })
    }

    /// The condition that [`Term::invariant`] was given. No other invariant is an `if`.
    pub fn guard(&self) -> Option<&Expr> {
        match self {
            Term::Invariant(value) => {
                if let Expr::If(choice) = &**value {
                    Some(&choice.cond)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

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

    /// Its terms that are neither sums nor products.
    pub fn leaves(&self) -> Vec<&Term> {
        match self {
            Term::Sum(a, b) | Term::Product(a, b) => [a.leaves(), b.leaves()].concat(),
            leaf => vec![leaf],
        }
    }

    pub fn is_fixed(&self) -> bool {
        self.leaves().iter().all(|leaf| matches!(leaf, Term::Literal(_) | Term::Invariant(_)))
    }
}

/// A loop within one iteration, whose variable takes `start`, `start + step`, … below `end`.
#[derive(Clone)]
pub struct InnerLoop {
    pub start: Term,
    pub end: Term,
    pub step: Term,
    /// Whether it takes all of those values, and not only some.
    pub is_exact: bool,
}

/// The elements that an index names.
#[derive(Clone, PartialEq)]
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

    /// `[row, column]`, numbered as the runtime's `ROW_PITCH` has it.
    pub fn of_pair(row: Term, column: Term) -> Subscript {
        let pitch = Term::Invariant(parse_quote!(::omp::__private::ROW_PITCH));
        Subscript::Element(Term::Product(Box::new(row), Box::new(pitch)).plus(column))
    }
}
