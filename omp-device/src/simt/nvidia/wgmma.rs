//! Matrix products by four warps, on the tensor cores, straight from team memory (`wgmma`, `sm_90a`).
//!
//! A warpgroup is 128 threads from a multiple of 128, which make every call here together. The order is
//! [`fence`], products, [`commit`], and later [`wait`]; in between, the sums must be left alone.

use crate::{ptx, simt::ptx::shared_address};

/// Where an operand lies in team memory, in tiles as [`tma`](super::tma) writes them: rows of 128 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor(u64);

impl Descriptor {
    /// The operand that starts at `start`. Where it is wider than a tile, the next tile starts `tile_bytes`
    /// further on. `start` is in the first row of a group of eight, and a multiple of 16 bytes into it.
    ///
    /// # Safety
    /// `start` is in team memory.
    #[inline(always)]
    pub unsafe fn new<T>(start: *const T, tile_bytes: u32) -> Descriptor {
        const EIGHT_ROWS: u32 = 8 * 128;
        const SWIZZLE_128: u64 = 1 << 62;
        let field = |bytes: u32| u64::from((bytes & 0x3ffff) >> 4);
        // SAFETY: the caller passes an address in team memory.
        let address = unsafe { shared_address(start) };
        Descriptor(field(address) | field(tile_bytes) << 16 | field(EIGHT_ROWS) << 32 | SWIZZLE_128)
    }

    /// The operand that starts `bytes` further on.
    #[inline(always)]
    pub fn advance(self, bytes: u32) -> Descriptor {
        // The address field is in the low word and never carries out of it.
        Descriptor(self.0 & !0xffff_ffff | u64::from((self.0 as u32).wrapping_add(bytes >> 4)))
    }
}

/// Orders the thread's own use of `sums` before the products that follow.
///
/// # Safety
/// The whole warpgroup calls it.
#[inline(always)]
pub unsafe fn fence<const N: usize>(sums: &mut [f32; N]) {
    // SAFETY: the caller ensures that the whole warpgroup is here.
    // Naming the sums keeps the compiler from moving their writes past it.
    unsafe { ptx!("wgmma.fence.sync.aligned; /* {0} */", inout * sums) };
}

/// Starts adding a 64 x 16 `A` times a 16 x 256 `B`, both `bf16` and row-major, to a 64 x 256 `C`.
///
/// Thread `t` of the warpgroup has `row = t / 32 * 16 + t % 32 / 4`. Its `sums[4 * j..][..4]` are columns
/// `8 * j + t % 4 * 2` and the next of `C[row]`, then of `C[row + 8]`.
///
/// # Safety
/// The whole warpgroup calls it, after [`fence`]. Nothing writes the operands until [`wait`] has covered it.
#[inline(always)]
pub unsafe fn m64n256k16_bf16(sums: &mut [f32; 128], a: Descriptor, b: Descriptor) {
    // SAFETY: the caller ensures that the whole warpgroup is here, and that the operands stay unchanged.
    // The constants: add to C, negate neither, A along k, B along n.
    unsafe {
        ptx!(
            "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {0}, {1}, {2}, 1, 1, 1, 0, 1;",
            inout *sums, in a.0, in b.0
        );
    }
}

/// Closes the products since the last call into a group.
///
/// # Safety
/// The whole warpgroup calls it.
#[inline(always)]
pub unsafe fn commit() {
    // SAFETY: the caller ensures that the whole warpgroup is here.
    unsafe { ptx!("wgmma.commit_group.sync.aligned;") };
}

/// Waits for all groups but the `newest`, which must fold to a constant. With 0, `sums` may be read again.
///
/// # Safety
/// The whole warpgroup calls it.
#[inline(always)]
pub unsafe fn wait<const N: usize>(newest: usize, sums: &mut [f32; N]) {
    // SAFETY: the caller ensures that the whole warpgroup is here.
    // Naming the sums keeps the compiler from reading them earlier.
    unsafe { ptx!("wgmma.wait_group.sync.aligned {0}; /* {1} */", const newest, inout *sums) };
}
