//! The spaces of an ndarray: its elements, its lanes, and its subviews along an axis.

use super::{Reference, Space};
use crate::ownership::array::span;
use ndarray::{
    ArrayBase, ArrayView, ArrayViewMut, Axis, Dim, Dimension, Ix1, RawData, RawDataClone, RawViewRepr,
    RemoveAxis,
};
use std::marker::PhantomData;

/// `&T` or `&mut T`, and the views that go with it.
pub trait ArrayReference: Reference {
    /// That of a raw view.
    type Raw: RawDataClone<Elem = Self::Element> + Copy;
    /// `ArrayView` or `ArrayViewMut`.
    type View<D>;
    /// # Safety
    /// As for dereferencing.
    unsafe fn view<D: Dimension>(raw: Raw<Self, D>) -> Self::View<D>;
}

/// A raw view whose elements are borrowed as `R` says.
pub type Raw<R, D> = ArrayBase<<R as ArrayReference>::Raw, D, <R as Reference>::Element>;

impl<'a, T> ArrayReference for &'a T {
    type Raw = RawViewRepr<*const T>;
    type View<D> = ArrayView<'a, T, D>;
    #[inline]
    unsafe fn view<D: Dimension>(raw: Raw<Self, D>) -> ArrayView<'a, T, D> {
        // SAFETY: the caller passes valid elements that nothing writes for `'a`.
        unsafe { raw.deref_into_view() }
    }
}

impl<'a, T> ArrayReference for &'a mut T {
    type Raw = RawViewRepr<*mut T>;
    type View<D> = ArrayViewMut<'a, T, D>;
    #[inline]
    unsafe fn view<D: Dimension>(raw: Raw<Self, D>) -> ArrayViewMut<'a, T, D> {
        // SAFETY: the caller passes valid elements that nothing else uses for `'a`.
        unsafe { raw.deref_into_view_mut() }
    }
}

/// A fixed number of axes. A view of `IxDyn` may allocate, which a kernel cannot.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over an array whose dimension is `{Self}`",
    note = "it needs one to six axes that the type tells: use `into_dimensionality`, or index the array"
)]
pub trait Fixed: RemoveAxis + Copy {
    /// The `k`th of the lanes along the last axis.
    fn lane<S: RawData>(view: ArrayBase<S, Self>, k: usize) -> ArrayBase<S, Ix1>;
}

#[diagnostic::do_not_recommend]
impl Fixed for Ix1 {
    #[inline]
    fn lane<S: RawData>(view: ArrayBase<S, Ix1>, _: usize) -> ArrayBase<S, Ix1> {
        view
    }
}

macro_rules! fixed {
    ($($rank:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Fixed for Dim<[usize; $rank]> {
            #[inline]
            fn lane<S: RawData>(view: ArrayBase<S, Self>, k: usize) -> ArrayBase<S, Ix1> {
                let (rest, index) = divide(k, view.shape()[$rank - 2], $rank == 2);
                Fixed::lane(view.index_axis_move(Axis($rank - 2), index), rest)
            }
        }
    )*};
}
fixed!(2 3 4 5 6);

/// Takes the index on an axis of `len` from a number in row-major order. On the outermost, all that is left is that.
#[inline]
fn divide(k: usize, len: usize, is_outermost: bool) -> (usize, usize) {
    if is_outermost { (0, k) } else { (k / len.max(1), k % len.max(1)) }
}

/// A way to cut an array into parts that do not overlap.
pub trait Cut<R: ArrayReference, D: Fixed> {
    /// One part.
    type Item;
    /// Orders the axes as `part` needs them, given the one that the user has named.
    #[inline]
    fn arrange(_view: &mut Raw<R, D>, _axis: usize) {}
    /// How many parts there are.
    fn count(shape: &[usize]) -> usize;
    /// # Safety
    /// As for [`Space::item`].
    unsafe fn part(view: Raw<R, D>, k: usize) -> Self::Item;
}

/// `iter`
pub enum Elementwise {}

impl<R: ArrayReference, D: Fixed> Cut<R, D> for Elementwise {
    type Item = R;
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape.iter().product()
    }
    #[inline]
    unsafe fn part(view: Raw<R, D>, k: usize) -> R {
        let (lane, index) = divide(k, view.shape()[view.ndim() - 1], view.ndim() == 1);
        let lane = D::lane(view, lane);
        // SAFETY: the caller passes a `k` below the number of elements, and makes each `&mut` only once.
        unsafe { R::one(lane.as_ptr().cast_mut().offset(index as isize * lane.strides()[0])) }
    }
}

/// `axis_iter` and `outer_iter`
pub enum Subviews {}

impl<R: ArrayReference, D: Fixed> Cut<R, D> for Subviews {
    type Item = R::View<D::Smaller>;
    #[inline]
    fn arrange(view: &mut Raw<R, D>, axis: usize) {
        (0..axis).rev().for_each(|before| view.swap_axes(before, before + 1));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[0]
    }
    #[inline]
    unsafe fn part(view: Raw<R, D>, k: usize) -> Self::Item {
        // SAFETY: the caller runs where the elements are, and makes each mutable view only once.
        unsafe { R::view(view.index_axis_move(Axis(0), k)) }
    }
}

/// `lanes`, `rows` and `columns`
pub enum Lanes {}

impl<R: ArrayReference, D: Fixed> Cut<R, D> for Lanes {
    type Item = R::View<Ix1>;
    #[inline]
    fn arrange(view: &mut Raw<R, D>, axis: usize) {
        (axis + 1..view.ndim()).for_each(|after| view.swap_axes(after - 1, after));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[..shape.len() - 1].iter().product()
    }
    #[inline]
    unsafe fn part(view: Raw<R, D>, k: usize) -> Self::Item {
        // SAFETY: the caller runs where the elements are, and makes each mutable view only once.
        unsafe { R::view(D::lane(view, k)) }
    }
}

/// The parts into which `C` cuts an array.
pub struct Parts<R: ArrayReference, D, C> {
    view: Raw<R, D>,
    /// As in [`Items`](super::Items).
    witness: *const (),
    borrow: PhantomData<(R, C)>,
}

impl<R: ArrayReference, D: Fixed, C> Clone for Parts<R, D, C> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<R: ArrayReference, D: Fixed, C> Copy for Parts<R, D, C> {}
// SAFETY: other threads get only what they would from `R`s.
unsafe impl<R: ArrayReference + Send, D, C> Send for Parts<R, D, C> {}
// SAFETY: each part that a thread makes of it is its own, and may be sent.
unsafe impl<R: ArrayReference + Send, D, C> Sync for Parts<R, D, C> {}

impl<R: ArrayReference, D: Fixed, C: Cut<R, D>> Parts<R, D, C> {
    /// # Safety
    /// On the device that runs the loop, the view's elements are borrowed as `R` says.
    #[inline]
    #[track_caller]
    pub unsafe fn new(mut view: Raw<R, D>, Axis(axis): Axis) -> Self {
        assert!(axis < view.ndim(), "the array has no such axis");
        C::arrange(&mut view, axis);
        Parts { view, witness: std::ptr::null(), borrow: PhantomData }
    }

    /// Where the elements are.
    pub fn addresses(&self) -> *const [R::Element] {
        span(self.view.as_ptr(), self.view.shape().iter().copied().zip(self.view.strides().iter().copied()))
    }
}

// SAFETY: the parts do not overlap, unless they are shared.
unsafe impl<R: ArrayReference, D: Fixed, C: Cut<R, D>> Space for Parts<R, D, C> {
    type Item = C::Item;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        C::count(self.view.shape())
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> C::Item {
        if R::IS_SHARED {
            crate::markers::read_only(self.view.as_ptr().cast(), self.witness);
        }
        // SAFETY: the caller keeps `k` below the count, runs on the data's device, and makes a mutable part only once.
        unsafe { C::part(self.view, k) }
    }
    #[inline]
    fn counters(&self) {}
}
