//! Team memory and the barrier, for `teams_parallel` blocks.

use crate::exec::primitives;
use std::panic::Location;

/// Waits until every thread of the team has come here, and makes their writes visible to each other.
///
/// # Safety
/// Every thread of the team must reach this same call, the same number of times. It must not be in a closure
/// that a crate which does not use omp-offload calls: rustc may copy such a call into two branches.
#[inline(always)]
#[track_caller]
pub unsafe fn barrier() {
    primitives::barrier(Location::caller());
}

/// One `T` for each team, in its fast memory: `#[team_shared] let tile: Shared<[f32; 1024]>;`.
///
/// It starts uninitialised and all the team's threads reach it, so access is `unsafe`.
pub struct Shared<T>(*mut T);

always_copy!([T] Shared<T>);

impl<T> Shared<T> {
    /// The block of the declaration that `KEY` stands for.
    #[doc(hidden)]
    #[inline(always)]
    pub fn declare<const KEY: u64>() -> Self {
        // Sixteen bytes let vector loads reach any array.
        let align = const { if align_of::<T>() < 16 { 16 } else { align_of::<T>() } };
        Shared(primitives::team_memory(KEY, size_of::<T>(), align).cast())
    }

    /// Its address. That of a whole declaration is aligned to at least 16 bytes.
    #[inline(always)]
    pub fn as_mut_ptr(self) -> *mut T {
        self.0
    }

    /// # Safety
    /// It has been written, and a [`barrier`] lies between this and any other thread's write.
    #[inline(always)]
    pub unsafe fn read(self) -> T
    where
        T: Copy,
    {
        // SAFETY: the caller ensures that it is initialised, and that a barrier parts this from other writes.
        unsafe { self.0.read() }
    }

    /// # Safety
    /// A [`barrier`] lies between this and any other thread's access.
    #[inline(always)]
    pub unsafe fn write(self, value: T) {
        // SAFETY: the caller ensures that a barrier parts this from every other access.
        unsafe { self.0.write(value) }
    }
}

impl<T, const N: usize> Shared<[T; N]> {
    /// One element, with the range checked.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, index: usize) -> Shared<T> {
        if index >= N {
            let template = "index out of bounds: the len is {0} but the index is {1}";
            primitives::fail(template, "", N as u64, index as u64, Location::caller());
        }
        Shared(self.0.cast::<T>().wrapping_add(index))
    }
}
