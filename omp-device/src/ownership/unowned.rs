//! What a thread sees of a variable whose elements no iteration owns: atomics and scatters reach it.

use super::{
    fields::Projected,
    raw::{AccessSite, Elements, Lent, RawIndex, RawSlice},
};
use crate::exec::{
    cpu::{self, Scattered},
    parallel::Sharing,
    primitives,
};
use std::ops::Index;

/// Writes at indices that the launch cannot check. In serial code these are plain indexing.
pub trait Scatter<T> {
    /// `self[index] = value`, with the range checked.
    ///
    /// # Safety
    /// No other iteration of the parallel loop writes or gathers that element. In `teams_parallel`, no other
    /// thread does, except a thread of the same team across a barrier. The `sim` device reports two writes.
    unsafe fn scatter(&mut self, index: usize, value: T);

    /// `self[index]`, for a variable that the loop scatters to.
    ///
    /// # Safety
    /// No other iteration, or thread, writes that element, as for [`Scatter::scatter`].
    unsafe fn gather(&self, index: usize) -> T
    where
        T: Copy;
}

impl<T> Scatter<T> for [T] {
    #[inline]
    #[track_caller]
    unsafe fn scatter(&mut self, index: usize, value: T) {
        self[index] = value;
    }

    #[inline]
    #[track_caller]
    unsafe fn gather(&self, index: usize) -> T
    where
        T: Copy,
    {
        self[index]
    }
}

/// A variable that any thread of the construct may reach. A nested loop uses this same proxy: there is no way to
/// borrow elements from it, as other teams may be writing them.
#[derive(Clone, Copy)]
pub struct Unowned<'a, B> {
    pub(crate) lent: Lent<'a, B>,
    pub(crate) name: &'static str,
    pub(crate) sharing: Sharing,
    iteration: Option<usize>,
}

impl<'a, B: Copy> Unowned<'a, B> {
    /// `iteration` is the writer that `sim` is told of.
    ///
    /// # Safety
    /// The caller runs on the device that `lent` was made for, and `sharing` is true of it.
    #[inline]
    pub unsafe fn new(
        lent: &Lent<'a, B>,
        name: &'static str,
        sharing: Sharing,
        iteration: Option<usize>,
    ) -> Self {
        Unowned { lent: *lent, name, sharing, iteration }
    }

    /// # Safety
    /// See [`Scatter::scatter`].
    #[inline]
    #[track_caller]
    pub unsafe fn scatter<T>(&self, index: usize, value: T)
    where
        B: RawIndex<usize, Output = T>,
    {
        let by = AccessSite::write(self.name);
        let element = self.lent.0.find(index, by).pointer;
        if !primitives::is_gpu() && size_of::<T>() != 0 {
            let (name, address, writer) = (self.name, element.addr(), self.iteration);
            cpu::current(|t| {
                t.shared.scattered(t.thread, Scattered { name, index, address, writer, at: by.at })
            });
        }
        // SAFETY: `find` has checked the range, and the caller ensures that no other iteration uses the element.
        unsafe { *element = value }
    }

    /// # Safety
    /// See [`Scatter::gather`].
    #[inline]
    #[track_caller]
    pub unsafe fn gather<T: Copy>(&self, index: usize) -> T
    where
        B: RawIndex<usize, Output = T>,
    {
        // SAFETY: `find` has checked the range, and the caller ensures that no other iteration writes the element.
        unsafe { *self.lent.0.find(index, AccessSite::read(self.name)).pointer }
    }
}

impl<B: Elements> Unowned<'_, B> {
    /// See [`Elements::storage`].
    #[inline]
    pub fn __omp_storage(&self) -> &B::Storage {
        self.lent.0.storage()
    }
}

/// A plain read of a field that no `atomic` of the loop writes.
impl<B: RawIndex<I, Output: Sized>, I, T, R, W> Index<Projected<I, R, W>> for Unowned<'_, B>
where
    R: FnOnce(*mut B::Output) -> *const T,
{
    type Output = T;
    #[inline]
    #[track_caller]
    fn index(&self, Projected { index, read, .. }: Projected<I, R, W>) -> &T {
        // SAFETY: the element is in range, and whoever made the `Field` ensures that no thread writes this part of it.
        unsafe { &*read(self.lent.0.find(index, AccessSite::read(self.name)).pointer) }
    }
}

impl<T, W: crate::ownership::raw::Window> Unowned<'_, RawSlice<T, W>> {
    /// The address of element 0 on the device. Of an array section, only the mapped elements may be used.
    #[inline]
    pub fn as_mut_ptr(&self) -> *mut T {
        self.lent.0.first.wrapping_sub(self.lent.0.mapped().start)
    }

    /// As `as_mut_ptr`.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.as_mut_ptr()
    }
}
