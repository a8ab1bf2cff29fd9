//! The optimisations that LLVM lacks. None changes a result.

pub mod argument;
pub mod bounds;
pub mod copies;
pub mod counters;
pub mod divisions;
pub mod jam;
pub mod loads_first;
pub mod pointer_loops;
pub mod simplify;
