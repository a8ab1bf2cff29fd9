//! What a piece of code does with the variables around it, as far as its tokens tell.

mod affine;
mod collect;
mod helpers;
mod jumps;
mod methods;
mod offsets;
pub mod reduction;
#[cfg(test)]
mod tests;
mod uses;
mod values;

pub use affine::{Bounds, Invariant, Subscript, Term, calls_helper, is_measure, is_plain_read, may_vary};
pub use collect::{Taken, moved_by, uses};
pub use helpers::{Sample, is_sampled_counter, sampled_counter};
pub use jumps::{Jump, Way, jumps};
pub use methods::{ARITHMETIC, ARRAY_METHODS, MEASURES, RESIZERS};
pub use uses::{Declared, Effect, Form, Index, Loop, Output, Use, Users, Uses, rank, within, writes};
