//! What a piece of code does with the variables around it, as far as its tokens tell.

pub mod affine;
pub mod collect;
pub mod helpers;
pub mod jumps;
pub mod methods;
pub mod offsets;
pub mod reduction;
#[cfg(test)]
mod tests;
pub mod uses;
mod values;
