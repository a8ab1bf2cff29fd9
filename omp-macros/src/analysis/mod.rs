//! What a piece of code does with the variables around it, as far as its tokens tell.

pub mod affine;
pub mod env;
mod guards;
pub mod jumps;
pub mod macros;
mod methods;
pub mod substitute;
pub mod survey;
pub mod uses;
mod values;
pub mod walk;
