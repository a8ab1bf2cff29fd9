//! A slice of which only an array section is on the device.

use super::raw::{Base, Extent, Part, Position, Span, Use, Window, Writable};
use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut, Index, IndexMut},
};

/// What a kernel sees of a variable that is mapped as `a[lo..hi]`. Indices and length are the whole slice's.
/// Using an element outside the section panics.
pub struct Section<'a, T> {
    span: Span<T, Part>,
    name: &'static str,
    borrow: PhantomData<&'a mut T>,
}

impl<T> Section<'_, T> {
    /// # Safety
    /// The span is valid on this device; and writable, unless the section is only ever borrowed with `&`.
    #[inline]
    pub(crate) unsafe fn new(span: Span<T, Part>, name: &'static str) -> Self {
        Section { span, name, borrow: PhantomData }
    }

    /// The length of the whole slice.
    #[inline]
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether the whole slice is empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    #[inline]
    fn whole(&self, by: Use) -> *mut [T] {
        let mapped = self.span.window.range(self.span.len);
        if mapped.len() != self.span.len {
            by.fail("all of `{name}` is used here, but only {0}..{1} is mapped", mapped.start, mapped.end);
        }
        self.span.locate(.., by)
    }
}

impl<T, I: Position> Index<I> for Section<'_, T> {
    type Output = I::Output<T>;
    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &Self::Output {
        // SAFETY: the elements are in the section.
        unsafe { &*self.span.locate(index, Use::read(self.name)) }
    }
}

impl<T, I: Position> IndexMut<I> for Section<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        // SAFETY: the elements are in the section.
        unsafe { &mut *self.span.locate(index, Use::write(self.name)) }
    }
}

impl<T> Deref for Section<'_, T> {
    type Target = [T];
    #[inline]
    #[track_caller]
    fn deref(&self) -> &[T] {
        // SAFETY: the section is the whole slice.
        unsafe { &*self.whole(Use::read(self.name)) }
    }
}

impl<T> DerefMut for Section<'_, T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the section is the whole slice.
        unsafe { &mut *self.whole(Use::write(self.name)) }
    }
}

// SAFETY: it is this section.
unsafe impl<T> Writable for Section<'_, T> {
    type Base = Span<T, Part>;
    #[inline]
    unsafe fn base(&mut self) -> Self::Base {
        self.span
    }
}

impl<T> Extent for Section<'_, T> {
    #[inline]
    fn extent(&self) -> usize {
        self.span.len
    }
}
