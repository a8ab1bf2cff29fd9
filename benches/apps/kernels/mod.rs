//! The timed code: safe, plain loops with no tuning clause.
//!
//! A kernel has `fp(contract)` where its peer is compiled with nvcc's default, which fuses too.

// Indices, as in the C that such programs are ported from.
#![allow(clippy::needless_range_loop)]

pub mod dense;
pub mod grids;
pub mod indirect;
pub mod sparse;
