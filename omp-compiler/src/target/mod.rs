//! The processors that kernels are compiled for.

pub mod amdgpu;
