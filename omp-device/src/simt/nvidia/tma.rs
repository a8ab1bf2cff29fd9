//! Copies of whole tiles by the copy engine (`cp.async.bulk.tensor`, `sm_90`).

use super::mbarrier::Mbarrier;
use crate::{ptx, simt::ptx::shared_address};

/// Describes a row-major matrix in device memory, and the size of its tiles. The host makes one, and the
/// kernel captures it by value.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

// SAFETY: it is 128 bytes of integers, with no padding.
unsafe impl bytemuck::Zeroable for TensorMap {}
// SAFETY: any 128 bytes are sixteen integers.
unsafe impl bytemuck::Pod for TensorMap {}

/// Starts copying the tile whose first element is at `row` and `column`. What lies outside the matrix arrives
/// as zeros. All the tile's bytes count towards `barrier`.
///
/// The tile's rows are 128 bytes each, in the swizzled order that [`wgmma`](super::wgmma) reads.
///
/// # Safety
/// `map` refers to the kernel's capture itself, not to a copy, and its matrix is on the device. `to` is team
/// memory for one tile, aligned to 1024 bytes, that nothing uses until the barrier's phase is over.
#[inline(always)]
pub unsafe fn load<T>(to: *mut T, map: &TensorMap, [row, column]: [u32; 2], barrier: *mut Mbarrier) {
    // SAFETY: the caller passes a map that is in the argument, and an aligned tile that is unused until the phase ends.
    unsafe {
        ptx!(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [{0}], [{1}, {2}], [{3}];",
            in shared_address(to), in std::ptr::from_ref(map), in [column, row], in shared_address(barrier)
        );
    }
}

/// As [`load`], but to the same place and barrier in each team of the [`cluster`](super::cluster) whose rank has
/// its bit in `ranks`. The tile is read from memory only once.
///
/// # Safety
/// As for [`load`], in each of those teams.
#[inline(always)]
pub unsafe fn load_for<T>(
    ranks: u16,
    to: *mut T,
    map: &TensorMap,
    [row, column]: [u32; 2],
    barrier: *mut Mbarrier,
) {
    // SAFETY: the caller ensures that the map is in the argument, and that each of those teams has the tile free.
    unsafe {
        ptx!(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster \
             [{0}], [{1}, {2}], [{3}], {4};",
            in shared_address(to), in std::ptr::from_ref(map), in [column, row], in shared_address(barrier), in ranks
        );
    }
}
