//! The optimisations that LLVM lacks. None changes a result.

pub mod bounds;
pub mod copies;
pub mod counters;
pub mod loads_first;
pub mod simplify;
