//! A slice of which only an array section is on the device.

use super::raw::{AccessSite, Part, Position, RawIndex, RawSlice, Writable};
use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut, Index, IndexMut},
};

/// What a kernel sees of a variable that is mapped as `a[lo..hi]`. Indices and length are the whole slice's.
/// Using an element outside the section panics.
pub struct Section<'a, T> {
    raw: RawSlice<T, Part>,
    name: &'static str,
    borrow: PhantomData<&'a mut T>,
}

impl<T> Section<'_, T> {
    /// # Safety
    /// The slice is valid on this device; and writable, unless the section is only ever borrowed with `&`.
    #[inline]
    pub(crate) unsafe fn new(raw: RawSlice<T, Part>, name: &'static str) -> Self {
        Section { raw, name, borrow: PhantomData }
    }

    /// The length of the whole slice.
    #[inline]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether the whole slice is empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.raw.len == 0
    }

    /// The elements that are mapped, and the index of the first.
    #[inline]
    pub(crate) fn mapped(&self) -> (&[T], usize) {
        let mapped = self.raw.mapped();
        let first = mapped.start;
        // SAFETY: these are just the section's elements.
        (unsafe { &*self.raw.find(mapped, AccessSite::read(self.name)).pointer }, first)
    }
}

impl<T, I: Position> Index<I> for Section<'_, T> {
    type Output = I::Output<T>;
    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &Self::Output {
        // SAFETY: the elements are in the section.
        unsafe { &*self.raw.find(index, AccessSite::read(self.name)).pointer }
    }
}

impl<T, I: Position> IndexMut<I> for Section<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        // SAFETY: the elements are in the section.
        unsafe { &mut *self.raw.find(index, AccessSite::write(self.name)).pointer }
    }
}

impl<T> Deref for Section<'_, T> {
    type Target = [T];
    #[inline]
    #[track_caller]
    fn deref(&self) -> &[T] {
        // SAFETY: the section is the whole slice.
        unsafe { &*self.raw.whole(AccessSite::read(self.name)) }
    }
}

impl<T> DerefMut for Section<'_, T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the section is the whole slice.
        unsafe { &mut *self.raw.whole(AccessSite::write(self.name)) }
    }
}

// SAFETY: the raw slice has the section's own elements and bounds.
unsafe impl<T> Writable for Section<'_, T> {
    type Raw = RawSlice<T, Part>;
    #[inline]
    unsafe fn raw(&mut self) -> Self::Raw {
        self.raw
    }
}
