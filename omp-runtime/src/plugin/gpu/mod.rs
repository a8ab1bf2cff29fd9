//! What the plugins for real GPUs share.

pub(super) mod allocator;
pub(super) mod grid;
pub(super) mod images;

use omp_abi::Report;
use std::alloc::Layout;

/// The device memory that goes with a report.
pub(super) type Flags = [u32; Report::DEVICE_WORDS];

/// For the scratch memory of all a kernel's teams, aligned to more than any local needs.
pub(super) fn scratch_layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 256).expect("a product of two `u32`s")
}
