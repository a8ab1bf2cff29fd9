//! The ways in which a piece of code can use the variables around it.

use super::{
    Bounds, Invariant, Sample, Subscript,
    offsets::{self, Origin},
};
use crate::syntax::{Id, Place, Sort, Variable, bare, same};
use proc_macro2::Span;
use std::collections::BTreeMap;
use syn::{Expr, Ident, Member};

/// What a use's tokens say of whether it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    /// A method that may take `&mut self`, or a reference that may be passed on.
    Unknown,
    /// As `Unknown`, but its result is thrown away, so it is there for its effect.
    Likely,
    Write,
}

/// Who has a variable while the code runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Users {
    /// One thread. Taking a read for a write costs only a copy.
    One,
    /// Many threads. Taking a read for a write refuses the loop.
    Many,
}

/// What a `map` clause says of whether a variable is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Nothing,
    Input,
    Output,
}

/// Those of a variable's `uses` that count as writes. Every stage takes its answer from here.
///
/// A write that is taken for a read does not compile, as what is read is lent with `&`.
pub fn writes<'a>(uses: &[&'a Use], variable: &Variable, declared: Declared, users: Users) -> Vec<&'a Use> {
    let is_mutable = variable.sort.may_lend_mutably() || (variable.is_mut && variable.sort == Sort::Unknown);
    let may_write = is_mutable && declared != Declared::Input;
    let least = match users {
        Users::One if may_write => Effect::Unknown,
        Users::Many if uses.iter().any(|used| used.effect == Effect::Write) => Effect::Likely,
        Users::Many if declared == Declared::Output => Effect::Unknown,
        Users::Many if may_write => Effect::Likely,
        _ => Effect::Write,
    };
    let is_write =
        |used: &&Use| used.effect >= least || (users == Users::Many && used.form == Form::Scattered);
    uses.iter().copied().filter(is_write).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// The variable itself, as a value.
    Bare,
    /// `x = ..`
    Assigned,
    /// `&x` or `&mut x`
    Borrowed,
    /// `*x`, `x += ..`, a comparison and the like.
    Other,
    /// `x(..)`
    Called,
    /// `x.len()` and its like, with the call.
    Measured(Ident, Id),
    Method(Ident),
    /// `scatter`, `gather` or a raw pointer.
    Scattered,
    /// `x.as_atomic()`
    Atomics(Ident),
    Indexed(Box<Index>),
    /// The target of this `atomic`, with how many indices and which fields follow the variable.
    Atomic {
        statement: Id,
        indices: usize,
        /// Of the first index.
        rank: usize,
        fields: Vec<Member>,
    },
    /// Within a `critical` block that names it.
    Critical,
    /// In a nested construct's `reduction` clause.
    Reduced,
}

impl Form {
    /// Whether a write to the variable's elements could change what it gives.
    pub fn may_change(&self) -> bool {
        !matches!(self, Form::Measured(..))
    }

    /// Whether threads that make such a use share the variable's elements, and own none.
    pub fn is_unowned(&self) -> bool {
        matches!(self, Form::Atomic { .. } | Form::Atomics(_) | Form::Scattered)
    }
}

/// One pair of brackets; or the two of `x[start..][..]`, which are one index.
#[derive(Clone, Debug, PartialEq)]
pub struct Bracket {
    /// Of the expression that ends with it.
    pub id: Id,
    /// What is in it, or in the two.
    pub written: Vec<Expr>,
    pub subscript: Option<Subscript>,
}

impl Bracket {
    /// Whether it holds a plain number, as far as its tokens tell.
    pub fn is_number(&self) -> bool {
        !matches!(bare(&self.written[0]), Expr::Range(_) | Expr::Array(_) | Expr::Tuple(_))
    }
}

/// How many coordinates an index holds.
pub fn rank(index: &Expr) -> usize {
    match bare(index) {
        Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => elems.len(),
        _ => 1,
    }
}

/// A variable with one or more indices, as in `x[..][..].a.b`.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub brackets: Vec<Bracket>,
    /// Those that follow the last bracket.
    pub fields: Vec<Member>,
    /// Of the first bracket.
    pub origin: Origin,
    /// The numbers of the loops around it.
    pub loops: Vec<usize>,
    /// It is the whole left side of `=`, under no condition but those loops.
    pub is_assignment: bool,
    pub is_in_nested_construct: bool,
}

impl Index {
    pub fn id(&self) -> Id {
        self.brackets[0].id
    }

    /// How many of its brackets could be the coordinates of one element. The runtime takes up to three.
    pub fn depth(&self) -> usize {
        self.brackets.iter().take_while(|bracket| bracket.is_number()).count().clamp(1, 3)
    }

    /// What its first `depth` brackets name.
    pub fn subscript(&self, depth: usize) -> Option<Subscript> {
        let coordinate = |bracket: &Bracket| match bracket.subscript.clone()? {
            Subscript::Element(term) => Some(term),
            Subscript::Range(..) => None,
        };
        match &self.brackets[..depth] {
            [only] => only.subscript.clone(),
            all => Subscript::of_coordinates(all.iter().map(coordinate)),
        }
    }

    /// Whether the two seem to name one element.
    pub fn is_like(&self, other: &Index) -> bool {
        self.brackets.iter().zip(&other.brackets).all(|(a, b)| match (&a.subscript, &b.subscript) {
            (Some(a), Some(b)) => a == b,
            _ => a.written.iter().zip(&b.written).all(|(a, b)| same(a, b)),
        })
    }
}

#[derive(Clone)]
pub struct Use {
    pub place: Place,
    pub form: Form,
    pub effect: Effect,
    /// The method that is called on it, or on the part of it that is used.
    pub method: Option<Ident>,
    /// The teams construct that it is in, if that is within the code.
    pub kernel: Option<Id>,
}

impl Use {
    pub fn span(&self) -> Span {
        self.place.span()
    }

    pub fn index(&self) -> Option<&Index> {
        if let Form::Indexed(index) = &self.form { Some(index) } else { None }
    }

    /// Whether it may give `place` itself another value, as `swap(&mut u, &mut next)` does.
    pub fn may_rebind(&self, place: &Place) -> bool {
        self.place == *place
            && self.effect == Effect::Write
            && matches!(self.form, Form::Assigned | Form::Borrowed)
    }
}

/// A loop within the code.
pub struct Loop {
    /// `None` if it has no counter, or nothing is known of that.
    pub counter: Option<(Id, Bounds)>,
    /// A `break` or `continue` may cut it short.
    pub is_jumped: bool,
}

/// How the body treats an item that the loop's header lends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Output {
    Unused,
    Assigned,
    Read,
}

/// All that is found in a piece of code.
#[derive(Default)]
pub struct Uses {
    pub found: Vec<Use>,
    pub loops: Vec<Loop>,
    pub invariants: Vec<Invariant>,
    pub samples: Vec<Sample>,
    pub row_bounds: Vec<offsets::RowBounds>,
    /// For the variables of the parallel loops' patterns.
    pub outputs: BTreeMap<Id, Output>,
    /// The `critical` blocks, each with whether it is in a parallel construct within the code.
    pub criticals: Vec<(Id, bool)>,
    /// An iteration may end early, or a macro may hide a jump.
    pub may_skip: bool,
}

/// Those of `uses` that are of `place` or its parts.
pub fn within<'a>(uses: impl IntoIterator<Item = &'a Use>, place: &Place) -> Vec<&'a Use> {
    uses.into_iter().filter(|used| place.contains(&used.place)).collect()
}
