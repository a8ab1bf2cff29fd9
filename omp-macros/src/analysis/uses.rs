//! The ways in which a piece of code can use the variables around it.

use super::affine::{InnerLoop, Subscript, Term};
use crate::syntax::place::Place;
use proc_macro2::Span;
use syn::Ident;

/// Whether a use writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    /// A method that may take `&mut self`, or a reference that may be passed on.
    Unknown,
    /// As `Unknown`, but its result is thrown away, so it is there for its effect.
    Likely,
    Write,
}

#[derive(Clone, PartialEq)]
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
    /// `x.len()` and its like.
    Measured,
    Method(Ident),
    /// `scatter`, `gather` or a raw pointer.
    Scattered,
    Indexed(Box<Index>),
    /// The target of `atomic`, with so many indices.
    Atomic(usize),
    /// Within a `critical` block that names it.
    Critical,
    /// In a nested construct's `reduction` clause.
    Reduced,
}

/// One `x[..]` or `x[..][..]`.
#[derive(Clone, PartialEq)]
pub struct Index {
    /// Its place in the order of the walk.
    pub number: usize,
    pub first: Option<Subscript>,
    /// `Some` if a second index follows at once, and each of the two is a single number.
    pub second: Option<Option<Term>>,
    /// The loops around it, and their variables where no other binding hides them.
    pub loops: Vec<(usize, Option<Ident>)>,
    /// It is the whole left side of `=`, under no condition but those loops.
    pub is_assignment: bool,
    pub is_in_nested_construct: bool,
}

#[derive(Clone)]
pub struct Use {
    pub place: Place,
    pub form: Form,
    pub effect: Effect,
    /// The number of the kernel that it is in, if that is within the code; and whether a loop is around that.
    pub kernel: Option<(usize, bool)>,
}

impl Use {
    pub fn span(&self) -> Span {
        self.place.span()
    }

    /// Whether it may give the variable itself another value, as `swap(&mut u, &mut next)` does.
    pub fn may_rebind(&self) -> bool {
        self.effect == Effect::Write && matches!(self.form, Form::Assigned | Form::Borrowed)
    }
}

/// A loop within the code.
pub struct Loop {
    pub bounds: Option<InnerLoop>,
    /// A `break` or `continue` may cut it short.
    pub is_jumped: bool,
}

/// How the body treats an item that the loop's header lends it with `&mut`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Output {
    Unused,
    Assigned,
    Read,
}

/// All that a [`Survey`](super::survey::Survey) finds.
#[derive(Default)]
pub struct Uses {
    pub found: Vec<Use>,
    pub loops: Vec<Loop>,
    /// By the ids of the pattern's variables.
    pub outputs: Vec<(usize, Output)>,
    /// An iteration may end early, or a macro may hide a jump.
    pub may_skip: bool,
}
