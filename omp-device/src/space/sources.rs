//! The traits by which method lookup opens what a header names as a space.

use super::{Copied, Items, Steps};
use crate::{capture::Probe, number::Integer};
use std::ops::{Range, RangeInclusive};

/// What a loop on the device may iterate. The odd names cannot collide with a user's methods.
pub trait LocalSource {
    /// Its iterations.
    type Space;
    /// As [`IntoIterator::into_iter`].
    fn __omp_local(self) -> Self::Space;
}

impl<'a, T> LocalSource for &'a [T] {
    type Space = Items<&'a T>;
    #[inline]
    fn __omp_local(self) -> Self::Space {
        // SAFETY: it is this slice.
        unsafe { Items::new(self.as_ptr().cast_mut(), self.len()) }
    }
}

impl<'a, T> LocalSource for &'a mut [T] {
    type Space = Items<&'a mut T>;
    #[inline]
    fn __omp_local(self) -> Self::Space {
        // SAFETY: it is this slice.
        unsafe { Items::new(self.as_mut_ptr(), self.len()) }
    }
}

impl<I: Integer> LocalSource for Range<I> {
    type Space = Steps<I>;
    #[inline]
    fn __omp_local(self) -> Steps<I> {
        self.into()
    }
}

impl<I: Integer> LocalSource for RangeInclusive<I> {
    type Space = Steps<I>;
    #[inline]
    fn __omp_local(self) -> Steps<I> {
        self.into()
    }
}

/// Borrows the slice behind anything that dereferences to one, as `iter` and `iter_mut` would.
pub trait LocalSlice {
    /// For `iter`.
    #[inline]
    fn __omp_slice(&self) -> &Self {
        self
    }
    /// For `iter_mut`.
    #[inline]
    fn __omp_slice_mut(&mut self) -> &mut Self {
        self
    }
}

impl<T> LocalSlice for [T] {}

/// `for x in array` gives the elements themselves, though the loop only borrows them. Lookup tries this first.
pub trait ByValue {
    /// Adapts the space that the source was opened as.
    #[inline]
    fn __omp_items<S>(&self, space: S) -> Copied<S> {
        Copied(space)
    }
}

impl<T, const N: usize> ByValue for &Probe<[T; N]> {}
impl<T> ByValue for &Probe<Vec<T>> {}

/// Every other source.
pub trait AsOpened {
    /// See [`ByValue`].
    #[inline]
    fn __omp_items<S>(&self, space: S) -> S {
        space
    }
}

impl<T: ?Sized> AsOpened for Probe<T> {}
