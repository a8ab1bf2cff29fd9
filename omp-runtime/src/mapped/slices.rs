//! Views of a `Mapped` slice. Making one touches no data.

use super::{Mapped, Owner, Sequence, Storage, StorageMut, View, ViewMut, ViewStorage};
use crate::layout::{HostSlice, demand};
use omp_device::{ownership::Position, primitives};
use std::ops::Range;

/// A `Mapped` whose `chunks_mut` and `split_at_mut` give views. In a scope they give the slices that they give
/// without it.
pub trait Divisible {}

impl<V> Divisible for Mapped<V, Owner<V>> {}
impl<T> Divisible for ViewMut<'_, T> {}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage> Mapped<V, S> {
    /// Its elements, which may be stale.
    #[inline]
    pub(crate) fn elements(&self) -> *mut [T] {
        // SAFETY: a sequence's own pointer and length are always current.
        unsafe { V::elements(self.data.as_ptr()) }
    }

    #[inline]
    pub(crate) fn addresses(&self) -> Range<usize> {
        HostSlice::buffer(self.elements()).addresses()
    }

    /// Gives a whole buffer its entry, before views of its parts could ask for entries of their own.
    #[inline]
    pub(super) fn cover(&self) {
        if (S::IS_OWNER || S::IS_FIELD)
            && !primitives::is_gpu()
            && let Some(residency) = self.residency()
            && residency.whole().is_none()
        {
            if S::IS_OWNER {
                self.note_elements();
                return residency.cover(HostSlice::buffer(self.elements()));
            }
            let buffer = HostSlice::of::<{ demand::NOTHING }, T>(self.elements());
            if !buffer.is_deep() {
                residency.entry(buffer, false);
            }
        }
    }

    /// # Safety
    /// For as long as the result lasts, these elements are borrowed as `B` says.
    #[inline]
    #[track_caller]
    unsafe fn borrow_part<B: ViewStorage>(&self, range: impl Position) -> Mapped<[T], B> {
        // SAFETY: the caller has borrowed the elements, and so the owner of the residency.
        unsafe { Mapped::borrowing(self.part(range), self.residency) }
    }

    pub(super) fn note_elements(&self) {
        self.owner.note_elements(std::mem::needs_drop::<T>());
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.elements().len()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A view of some elements.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let x = Mapped::new(vec![1, 2, 3, 4]);
    /// assert_eq!(x.slice(1..3), [2, 3]);
    /// ```
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl Position) -> View<'_, T> {
        self.cover();
        // SAFETY: they are part of `self`, which the view borrows.
        unsafe { self.borrow_part(range) }
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut> Mapped<V, S> {
    /// A view of some elements, for writing.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// x.slice_mut(2..).fill(0);
    /// assert_eq!(x, [1, 2, 0, 0]);
    /// ```
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl Position) -> ViewMut<'_, T> {
        self.cover();
        // SAFETY: they are part of `self`, which the view borrows.
        unsafe { self.borrow_part(range) }
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut> Mapped<V, S>
where
    Self: Divisible,
{
    /// Views of the elements before `middle`, and of the rest.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// let (front, mut back) = x.split_at_mut(2);
    /// back.copy_from(&front);
    /// assert_eq!(x, [1, 2, 1, 2]);
    /// ```
    ///
    /// # Panics
    /// If `middle` is beyond the length.
    #[inline]
    #[track_caller]
    pub fn split_at_mut(&mut self, middle: usize) -> (ViewMut<'_, T>, ViewMut<'_, T>) {
        self.cover();
        // SAFETY: they are disjoint parts of `self`, which the views borrow.
        unsafe { (self.borrow_part(..middle), self.borrow_part(middle..)) }
    }

    /// Views of `size` elements each; the last may have fewer.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let mut x = Mapped::new(vec![1, 2, 3, 4]);
    /// for (mut chunk, value) in x.chunks_mut(3).zip(7..) {
    ///     chunk.fill(value);
    /// }
    /// assert_eq!(x, [7, 7, 7, 8]);
    /// ```
    ///
    /// # Panics
    /// If `size` is zero.
    #[inline]
    #[track_caller]
    pub fn chunks_mut<'a>(
        &'a mut self,
        size: usize,
    ) -> impl ExactSizeIterator<Item = ViewMut<'a, T>> + DoubleEndedIterator
    where
        T: 'a,
    {
        assert!(size != 0, "chunk size must be non-zero");
        let (this, len) = (&*self, self.len());
        self.cover();
        // SAFETY: they are disjoint parts of `self`, which the views borrow.
        (0..len).step_by(size).map(move |at| unsafe { this.borrow_part(at..at + size.min(len - at)) })
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> From<&'a [T]> for View<'a, T> {
    #[inline]
    fn from(slice: &'a [T]) -> Self {
        // SAFETY: `slice` is borrowed with `&` for `'a`, as a `View` says, and plain data needs no residency.
        unsafe { Mapped::borrowing(std::ptr::from_ref(slice).cast_mut(), None) }
    }
}

impl<'a, T> From<&'a mut [T]> for ViewMut<'a, T> {
    #[inline]
    fn from(slice: &'a mut [T]) -> Self {
        // SAFETY: `slice` is borrowed with `&mut` for `'a`, as a `ViewMut` says, and plain data needs no
        // residency.
        unsafe { Mapped::borrowing(std::ptr::from_mut(slice), None) }
    }
}
