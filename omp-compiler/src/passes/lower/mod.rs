//! Gives omp-device's markers and primitives, and std's panics and math, their meaning on a GPU.

pub mod describe;
pub mod dynamic_axes;
pub mod float_flags;
pub mod inline;
pub mod level;
pub mod math;
pub mod panics;
pub mod pointers;
pub mod primitives;
pub mod ptx;
pub mod read_only;
pub mod team_memory;
pub mod unroll;
