//! How a kernel's threads start, form parallel regions and share a loop.

pub mod cpu;
pub mod kernel;
pub mod level;
pub mod nest;
pub mod parallel;
pub mod primitives;
mod print;
pub mod team;
mod tiling;
pub mod workshare;
