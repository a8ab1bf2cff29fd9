//! ndarray's arrays, as a loop writes them by index.

use super::{
    measures::{self, Measure},
    raw::{AccessSite, Elements, Extent, Found, Lent, RawIndex, Writable},
};
use ndarray::{ArrayRef, Dim, Dimension, IntoDimension, IxDyn, RawArrayView};
use std::{marker::PhantomData, ops::Range, ptr};

/// An array's elements, without its borrow. `A` has a `usize` for each axis.
pub struct RawArray<T, A> {
    first: *mut T,
    shape: A,
    /// They wrap, and so may be negative.
    strides: A,
    /// See [`Elements::pitch`].
    pitches: A,
}

always_copy!([T, A: Copy] RawArray<T, A>);
// SAFETY: it stands for an `ArrayViewMut`, whose elements different threads may read or write.
unsafe impl<T: Send + Sync, A: Send> Send for RawArray<T, A> {}
// SAFETY: threads that share it get only what they would from an `ArrayViewMut` split among them.
unsafe impl<T: Send + Sync, A: Sync> Sync for RawArray<T, A> {}

/// One number for each axis of an array.
pub trait Axes: Copy {
    /// From a slice, which must be as long.
    fn of(numbers: impl ExactSizeIterator<Item = usize>) -> Self;
}

impl<const N: usize> Axes for [usize; N] {
    #[inline]
    #[track_caller]
    fn of(mut numbers: impl ExactSizeIterator<Item = usize>) -> Self {
        assert!(numbers.len() == N, "an array needs one index for each of its axes");
        std::array::from_fn(|_| numbers.next().unwrap_or(0))
    }
}

impl<T, A: Axes> RawArray<T, A> {
    #[inline]
    #[track_caller]
    fn of(first: *const T, shape: &[usize], strides: &[isize]) -> Self {
        let strides = A::of(strides.iter().map(|&stride| stride as usize));
        // The room to spare keeps a loop that overshoots an axis, under a condition, from seeming to reach the next
        // row.
        let pitches = A::of(shape.iter().map(|len| len.wrapping_add(32).wrapping_mul(2)));
        RawArray { first: first.cast_mut(), shape: A::of(shape.iter().copied()), strides, pitches }
    }
}

impl<T, A: Axes> Lent<'_, RawArray<T, A>> {
    /// # Safety
    /// On the device that runs the loop, the view's elements are valid, distinct, writable and the loop's alone.
    #[track_caller]
    pub unsafe fn of_array<D: Dimension>(view: &RawArrayView<T, D>) -> Self {
        Lent(RawArray::of(view.as_ptr(), view.shape(), view.strides()), PhantomData)
    }
}

/// All the memory from an array's lowest element to its highest.
#[inline]
pub(crate) fn span<T>(mut first: *const T, axes: impl Iterator<Item = (usize, isize)>) -> *const [T] {
    let (mut len, mut is_empty) = (1, false);
    for (count, stride) in axes {
        let reach = stride * count.saturating_sub(1) as isize;
        (first, len) = (first.wrapping_offset(reach.min(0)), len + reach.unsigned_abs());
        is_empty |= count == 0;
    }
    ptr::slice_from_raw_parts(first, if is_empty { 0 } else { len })
}

impl<T, const N: usize> Lent<'_, RawArray<T, [usize; N]>> {
    /// The indices of its first axis.
    pub fn mapped(&self) -> Range<usize> {
        0..self.0.shape[0]
    }

    /// None of its elements: a footprint does not number them densely, so its upload is never skipped.
    pub fn overwritable(&self) -> Range<usize> {
        0..0
    }

    /// Where its elements are.
    pub fn addresses(&self) -> *const [T] {
        span(self.0.first, self.0.shape.into_iter().zip(self.0.strides.map(usize::cast_signed)))
    }
}

impl<T, const N: usize> Extent for RawArray<T, [usize; N]> {
    #[inline]
    fn extent(&self) -> usize {
        self.shape.iter().product()
    }
}

impl<T, const N: usize> Elements for RawArray<T, [usize; N]> {
    type Element = T;
    type Storage = Self;
    #[inline]
    fn storage(&self) -> &Self {
        self
    }

    #[inline]
    fn pitch(&self, axis: usize) -> i64 {
        self.pitches[axis.min(N - 1)] as i64
    }
}

/// One of ndarray's indices for `N` axes. Its own conversions leave loops that hide the numbers from our passes.
#[diagnostic::on_unimplemented(
    message = "an array that this parallel loop writes cannot be indexed by `{Self}`",
    label = "it takes one `usize` for each axis",
    note = "for an `ArrayD`, write the coordinates out, as in `b[[i, j]]`, or iterate over it in the loop's header"
)]
pub trait ArrayIndex<const N: usize> {
    /// A number for each axis.
    fn coordinates(self) -> [usize; N];
}

impl<const N: usize> ArrayIndex<N> for [usize; N] {
    #[inline]
    fn coordinates(self) -> [usize; N] {
        self
    }
}

impl ArrayIndex<1> for usize {
    #[inline]
    fn coordinates(self) -> [usize; 1] {
        [self]
    }
}

impl<const N: usize> ArrayIndex<N> for Dim<[usize; N]>
where
    Self: Dimension,
{
    #[inline]
    fn coordinates(self) -> [usize; N] {
        std::array::from_fn(|axis| self[axis])
    }
}

macro_rules! tuples {
    ($($rank:literal: $tuple:ty;)*) => {$(
        impl ArrayIndex<$rank> for $tuple {
            #[inline]
            fn coordinates(self) -> [usize; $rank] {
                self.into()
            }
        }
    )*};
}
tuples! {
    2: (usize, usize);
    3: (usize, usize, usize);
    4: (usize, usize, usize, usize);
    5: (usize, usize, usize, usize, usize);
    6: (usize, usize, usize, usize, usize, usize);
}

// SAFETY: every coordinate is checked, and ndarray ensures that a writable array's elements are distinct.
unsafe impl<T, I: ArrayIndex<N>, const N: usize> RawIndex<I> for RawArray<T, [usize; N]> {
    type Output = T;
    type Coordinates = [usize; N];
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find(&self, index: I, by: AccessSite) -> Found<T, [usize; N]> {
        let first = index.coordinates();
        let (mut offset, mut is_inside, mut axis) = (0_usize, true, 0);
        while axis < N {
            offset = offset.wrapping_add(first[axis].wrapping_mul(self.strides[axis]));
            is_inside &= first[axis] < self.shape[axis];
            axis += 1;
        }
        if !is_inside {
            by.fail_at("index out of bounds: there is no `{name}{indices}`", first);
        }
        // SAFETY: the coordinates are in the array.
        Found::new(unsafe { self.first.offset(offset.cast_signed()) }, first, 1)
    }
}

// SAFETY: it has the array's own pointer, shape and strides.
unsafe impl<T, const N: usize> Writable for ArrayRef<T, Dim<[usize; N]>>
where
    Dim<[usize; N]>: Dimension,
{
    type Raw = RawArray<T, [usize; N]>;
    #[inline]
    unsafe fn raw(&mut self) -> Self::Raw {
        RawArray::of(self.as_mut_ptr(), self.shape(), self.strides())
    }
}

/// As [`Writable`], for an array whose type does not tell its number of axes.
pub trait LendDynamic<T> {
    /// rustc infers `N` from the loop's indices. It panics unless the array has so many axes.
    fn __omp_lend<const N: usize>(&mut self) -> Lent<'_, RawArray<T, [usize; N]>>;
}

impl<T> LendDynamic<T> for ArrayRef<T, IxDyn> {
    #[inline]
    #[track_caller]
    fn __omp_lend<const N: usize>(&mut self) -> Lent<'_, RawArray<T, [usize; N]>> {
        Lent(RawArray::of(self.as_mut_ptr(), self.shape(), self.strides()), PhantomData)
    }
}

macro_rules! measures {
    ($($name:ident [$($generics:tt)*] $rank:tt: |$shape:pat_param| -> $output:ty $value:block)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, $($generics)*> Measure<measures::$name> for RawArray<T, [usize; $rank]>
        where
            [usize; $rank]: IntoDimension,
        {
            type Output<'a> = $output where T: 'a;
            #[inline]
            fn measure(&self) -> Self::Output<'_> {
                let $shape = &self.shape;
                $value
            }
        }
    )*};
}
measures! {
    shape [const N: usize] N: |shape| -> &'a [usize] { shape }
    ndim [const N: usize] N: |_| -> usize { N }
    raw_dim [const N: usize] N: |shape| -> <[usize; N] as IntoDimension>::Dim { shape.into_dimension() }
    dim [const N: usize] N: |shape| -> <<[usize; N] as IntoDimension>::Dim as Dimension>::Pattern {
        shape.into_dimension().into_pattern()
    }
    nrows [] 2: |shape| -> usize { shape[0] }
    ncols [] 2: |shape| -> usize { shape[1] }
}
