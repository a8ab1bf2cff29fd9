//! Thin wrappers for the NVIDIA instructions that fast matrix kernels need, for use in `teams_parallel`.
//!
//! Each module names the architecture that its kernel must have, through the `arch` clause. [`cp_async`] and
//! [`mma`] also run on the `host` and `sim` devices, slowly, so that a kernel's indexing can be tested there.
//! The others panic on those devices. NVIDIA's PTX manual has the full meaning of each instruction.

pub mod cluster;
pub mod cp_async;
pub mod mbarrier;
pub mod mma;
pub mod tma;
pub mod wgmma;
