//! Copies from device memory to team memory that run while the thread goes on (`cp.async`, `sm_80`).
//!
//! A thread starts copies, closes them into a group with [`commit`], and later [`wait`]s for its older groups.
//! A barrier after that shows them to the team.

use crate::{exec::primitives::is_gpu, ptx, simt::ptx::shared_address};

/// Starts copying one `T` of 4, 8 or 16 bytes.
///
/// # Safety
/// `to` is in team memory and `from` in device memory, both aligned to the size of `T`. Nothing uses `to`, or
/// writes `from`, until the copy has been waited for.
#[inline(always)]
pub unsafe fn copy<T: Copy>(to: *mut T, from: *const T) {
    const { assert!(matches!(size_of::<T>(), 4 | 8 | 16), "cp.async moves 4, 8 or 16 bytes") };
    // SAFETY: the caller passes aligned addresses in the right memories, and leaves both alone until it has waited.
    unsafe {
        if !is_gpu() {
            to.write(from.read());
        } else if size_of::<T>() == 16 {
            // Only this size can leave the L1 cache alone.
            ptx!("cp.async.cg.shared.global [{0}], [{1}], 16;", in shared_address(to), in from);
        } else {
            ptx!("cp.async.ca.shared.global [{0}], [{1}], {2};", in shared_address(to), in from, const size_of::<T>());
        }
    }
}

/// As [`copy`] if `wanted`. Otherwise it fills `to` with zeros, and `from` may be any aligned address.
///
/// # Safety
/// As for [`copy`], and all zeros is a `T`.
#[inline(always)]
pub unsafe fn copy_or_zero<T: Copy>(to: *mut T, from: *const T, wanted: bool) {
    const { assert!(matches!(size_of::<T>(), 4 | 8 | 16), "cp.async moves 4, 8 or 16 bytes") };
    // SAFETY: the caller passes aligned addresses that it leaves alone until it has waited, and a `T` that may be
    // zeros.
    unsafe {
        if is_gpu() {
            ptx!(
                "{{ .reg .pred skip; setp.eq.u32 skip, {3}, 0; cp.async.ca.shared.global [{0}], [{1}], {2}, skip; }}",
                in shared_address(to), in from, const size_of::<T>(), in u32::from(wanted)
            );
        } else {
            to.write(if wanted { from.read() } else { std::mem::zeroed() });
        }
    }
}

/// Closes the thread's copies since the last call, if any, into a group.
#[inline(always)]
pub fn commit() {
    if is_gpu() {
        // SAFETY: the instruction only groups earlier copies, and touches no memory.
        unsafe { ptx!("cp.async.commit_group;") };
    }
}

/// Waits for all the thread's groups but the `newest`, which must fold to a constant.
#[inline(always)]
pub fn wait(newest: usize) {
    if is_gpu() {
        // SAFETY: the instruction only waits for copies whose memory their callers have set aside.
        unsafe { ptx!("cp.async.wait_group {0};", const newest) };
    }
}
