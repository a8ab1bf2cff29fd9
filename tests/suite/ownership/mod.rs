//! Which elements an iteration may write, and how that is checked.

mod arrays;
mod disjoint;
mod fields;
mod guesses;
mod helpers;
mod purity;
mod ragged;
mod writes;
