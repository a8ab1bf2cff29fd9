//! Which elements an iteration may write, and how that is checked.

mod arrays;
mod disjoint;
// With a dev build's checks, LLVM takes many minutes to compile these kernels for AMD's GPUs.
#[cfg(not(all(feature = "hip", debug_assertions)))]
mod dynamic_axes;
mod fields;
mod guesses;
mod helpers;
mod purity;
mod ragged;
mod writes;
