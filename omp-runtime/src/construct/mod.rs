//! What directives expand to: a kernel's launch, a `target_data` scope, and how either takes each variable.

pub mod checks;
mod clauses;
pub mod dispatch;
pub mod fields;
pub mod purity;
pub mod target;
pub mod target_data;
pub mod threads;

pub use clauses::{Clause, Item, Limits, Region, Timing};
