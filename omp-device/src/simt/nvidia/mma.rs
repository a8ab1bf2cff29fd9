//! A small matrix product by one warp, on the tensor cores (`mma.sync`).
//!
//! The matrices are spread over the warp's registers. Below, lane `l` has `row = l / 4` and `slot = l % 4`.

use crate::{exec::primitives, ptx};
use std::panic::Location;

/// Adds a 16 x 4 `A` times a 4 x 8 `B` to a 16 x 8 `C`, in `f64` (`sm_90`).
///
/// A lane holds `a = [A[row][slot], A[row + 8][slot]]` and `b = B[slot][row]`. Its `c` holds columns
/// `2 * slot` and `2 * slot + 1` of `C[row]`, then of `C[row + 8]`.
///
/// # Safety
/// All 32 threads of the warp make this call together.
#[inline(always)]
#[track_caller]
pub unsafe fn m16n8k4_f64(c: &mut [f64; 4], a: [f64; 2], b: f64) {
    if primitives::is_gpu() {
        // SAFETY: the caller ensures that all 32 lanes are here, as `.aligned` requires.
        unsafe {
            ptx!(nomem, "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {0}, {1}, {2}, {0};", inout *c, in a, in [b]);
        }
    } else {
        emulate(c, a, b, Location::caller());
    }
}

/// On the CPU a lane can read another's stack, so the warp pools its operands on lane 0's.
fn emulate(c: &mut [f64; 4], a: [f64; 2], b: f64, at: &'static Location<'static>) {
    let lane = primitives::thread_id() as usize % 32;
    let mut mine = [([0.0; 2], 0.0); 32];
    let address = mine.as_mut_ptr().expose_provenance() as u64;
    let [low, high] =
        [address as u32, (address >> 32) as u32].map(|half| u64::from(primitives::shuffle(half, 0, at)));
    let pool = std::ptr::with_exposed_provenance_mut::<([f64; 2], f64)>((high << 32 | low) as usize);
    // SAFETY: each lane writes its own entry; all read after the first vote; lane 0 leaves after the second.
    unsafe {
        pool.add(lane).write((a, b));
        primitives::ballot(true, at);
        for (index, sum) in c.iter_mut().enumerate() {
            let (row, column) = (lane / 4, 2 * (lane % 4) + index % 2);
            for k in 0..4 {
                *sum = (*pool.add(4 * row + k)).0[index / 2].mul_add((*pool.add(4 * column + k)).1, *sum);
            }
        }
        primitives::ballot(true, at);
    }
}
