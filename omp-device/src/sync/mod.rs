//! What `atomic`, `critical` and `reduction` become.

pub mod array_reduction;
pub mod atomic;
pub mod atomic_slice;
pub mod critical;
pub mod reduction;
