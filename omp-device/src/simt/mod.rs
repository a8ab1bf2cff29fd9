//! What a `teams_parallel` block uses to work as CUDA code does: team memory, warps, vector loads and PTX.

pub mod nvidia;
pub mod ptx;
pub mod shared;
pub mod vector;
pub mod warp;
