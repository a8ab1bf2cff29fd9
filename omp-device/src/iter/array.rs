//! The spaces of an ndarray: its elements, its lanes, and its subviews along an axis.

use super::{Reference, Space};
use crate::ownership::array::span;
use ndarray::{
    ArrayBase, ArrayView, ArrayViewMut, Axis, Dim, Dimension, Ix0, Ix1, IxDyn, RawArrayView, RawArrayViewMut,
    RawData, RawDataClone, RawViewRepr, RemoveAxis, ShapeBuilder, StrideShape,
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
    /// # Safety
    /// As for ndarray's `from_shape_ptr`.
    unsafe fn raw<D: Dimension>(shape: StrideShape<D>, lowest: *mut Self::Element) -> Raw<Self, D>;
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
    #[inline]
    unsafe fn raw<D: Dimension>(shape: StrideShape<D>, lowest: *mut T) -> Raw<Self, D> {
        // SAFETY: the caller passes the address and the strides of an array's elements.
        unsafe { RawArrayView::from_shape_ptr(shape, lowest) }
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
    #[inline]
    unsafe fn raw<D: Dimension>(shape: StrideShape<D>, lowest: *mut T) -> Raw<Self, D> {
        // SAFETY: the caller passes the address and the strides of an array's elements.
        unsafe { RawArrayViewMut::from_shape_ptr(shape, lowest) }
    }
}

/// A view whose strides may be negative. ndarray's constructors take none that are, so it is made from its lowest
/// element, and then turned.
///
/// # Safety
/// On some device, these are the strides of elements of one array, which are distinct if `R` is `&mut`.
#[inline]
pub unsafe fn strided<R: ArrayReference, D: Dimension>(
    lowest: *mut R::Element,
    shape: &[usize],
    strides: &[isize],
) -> Raw<R, D> {
    let (mut lengths, mut steps) = (D::zeros(shape.len()), D::zeros(shape.len()));
    for axis in 0..shape.len() {
        (lengths[axis], steps[axis]) = (shape[axis], strides[axis].unsigned_abs());
    }
    // An empty array's strides are zeros, which the constructors would take for an overlap.
    if shape.contains(&0) {
        // SAFETY: it has no elements.
        return unsafe { R::raw(lengths.into(), lowest) };
    }
    // SAFETY: from the lowest element, the strides without their signs lead to the same elements.
    let mut view = unsafe { R::raw(lengths.strides(steps), lowest) };
    (0..shape.len()).filter(|&axis| strides[axis] < 0).for_each(|axis| view.invert_axis(Axis(axis)));
    view
}

/// The dimension of an array that a header can iterate over.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over an array whose dimension is `{Self}`",
    note = "code that is generic over the dimension can call `into_dyn` on a view"
)]
pub trait Iterable: Dimension {
    /// How the loop holds the array.
    type Held<R: ArrayReference>: Held<R, Self>;
}

#[diagnostic::do_not_recommend]
impl<D: Fixed> Iterable for D {
    type Held<R: ArrayReference> = Raw<R, D>;
}

#[diagnostic::do_not_recommend]
impl Iterable for Ix0 {
    type Held<R: ArrayReference> = Unboxed<R::Element, 1>;
}

#[diagnostic::do_not_recommend]
impl Iterable for IxDyn {
    type Held<R: ArrayReference> = Unboxed<R::Element, 32>;
}

/// A raw view that has at least one axis, and keeps nothing on the heap.
pub trait Held<R: ArrayReference, D: Dimension>: Copy {
    /// A view of no axes gets one, of length 1.
    fn new(view: Raw<R, D>) -> Self;
    /// The address of the element with index zero, the lengths and the strides.
    fn parts(&self) -> (*const R::Element, &[usize], &[isize]);
    /// The `k`th element in row-major order.
    ///
    /// # Safety
    /// There are more than `k`.
    unsafe fn element(&self, k: usize) -> *const R::Element;
    /// The `k`th of the lanes along the last axis.
    ///
    /// # Safety
    /// There are more than `k`.
    unsafe fn lane(&self, k: usize) -> Raw<R, Ix1>;
    /// The `k`th of the subviews along the first axis.
    ///
    /// # Safety
    /// There are more than `k`.
    unsafe fn subview(&self, k: usize) -> Raw<R, D::Smaller>;
}

impl<R: ArrayReference, D: Fixed> Held<R, D> for Raw<R, D> {
    #[inline]
    fn new(view: Self) -> Self {
        view
    }
    #[inline]
    fn parts(&self) -> (*const R::Element, &[usize], &[isize]) {
        (self.as_ptr(), self.shape(), self.strides())
    }
    #[inline]
    unsafe fn element(&self, k: usize) -> *const R::Element {
        let (lane, index) = divide(k, self.shape()[self.ndim() - 1], self.ndim() == 1);
        let lane = Fixed::lane(*self, lane);
        // SAFETY: the caller passes a `k` below the number of elements.
        unsafe { lane.as_ptr().offset(index as isize * lane.strides()[0]) }
    }
    #[inline]
    unsafe fn lane(&self, k: usize) -> Raw<R, Ix1> {
        Fixed::lane(*self, k)
    }
    #[inline]
    unsafe fn subview(&self, k: usize) -> Raw<R, D::Smaller> {
        self.index_axis_move(Axis(0), k)
    }
}

/// A raw view of one to `N` axes.
pub struct Unboxed<T, const N: usize> {
    first: *const T,
    ndim: usize,
    shape: [usize; N],
    strides: [isize; N],
}

always_copy!([T, const N: usize] Unboxed<T, N>);

impl<T, const N: usize> Unboxed<T, N> {
    /// The address at the `k`th index of the first `outer` axes, and at zero on the rest.
    #[inline]
    fn start(&self, outer: usize, mut k: usize) -> *const T {
        (0..outer).rev().fold(self.first, |address, axis| {
            let index;
            (k, index) = divide(k, self.shape[axis], axis == 0);
            address.wrapping_offset(index as isize * self.strides[axis])
        })
    }

    /// The view of the other axes that starts there.
    ///
    /// # Safety
    /// `k` is below the product of those lengths, and `R` is that of the view that this was made from.
    #[inline]
    unsafe fn inner<R: ArrayReference<Element = T>, D: Dimension>(
        &self,
        outer: usize,
        k: usize,
    ) -> Raw<R, D> {
        let (shape, strides) = (&self.shape[outer..self.ndim], &self.strides[outer..self.ndim]);
        let span = span(self.start(outer, k), shape.iter().copied().zip(strides.iter().copied()));
        // SAFETY: as `k` is in range, these are some of the array's own elements.
        unsafe { strided::<R, D>(span.cast_mut().cast(), shape, strides) }
    }
}

impl<R: ArrayReference, D: Dimension, const N: usize> Held<R, D> for Unboxed<R::Element, N> {
    #[inline]
    #[track_caller]
    fn new(view: Raw<R, D>) -> Self {
        let ndim = view.ndim();
        assert!(ndim <= N, "a parallel loop cannot iterate over an array of more than {N} axes: index it");
        let mut held = Unboxed { first: view.as_ptr(), ndim: ndim.max(1), shape: [1; N], strides: [1; N] };
        held.shape[..ndim].copy_from_slice(view.shape());
        held.strides[..ndim].copy_from_slice(view.strides());
        held
    }
    #[inline]
    fn parts(&self) -> (*const R::Element, &[usize], &[isize]) {
        (self.first, &self.shape[..self.ndim], &self.strides[..self.ndim])
    }
    #[inline]
    unsafe fn element(&self, k: usize) -> *const R::Element {
        self.start(self.ndim, k)
    }
    #[inline]
    unsafe fn lane(&self, k: usize) -> Raw<R, Ix1> {
        // SAFETY: the caller passes a `k` below the number of lanes.
        unsafe { self.inner::<R, _>(self.ndim - 1, k) }
    }
    #[inline]
    unsafe fn subview(&self, k: usize) -> Raw<R, D::Smaller> {
        // SAFETY: the caller passes a `k` below the first axis's length.
        unsafe { self.inner::<R, _>(1, k) }
    }
}

/// A number of axes that the type tells.
pub trait Fixed: RemoveAxis + Copy {
    /// The `k`th of the lanes along the last axis.
    fn lane<S: RawData>(view: ArrayBase<S, Self>, k: usize) -> ArrayBase<S, Ix1>;
}

impl Fixed for Ix1 {
    #[inline]
    fn lane<S: RawData>(view: ArrayBase<S, Ix1>, _: usize) -> ArrayBase<S, Ix1> {
        view
    }
}

macro_rules! fixed {
    ($($rank:literal)*) => {$(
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
pub trait Cut<R: ArrayReference, D: Iterable> {
    /// One part.
    type Item;
    /// Orders the axes as `part` needs them, given the one that the user has named.
    #[inline]
    fn arrange(_view: &mut Raw<R, D>, _axis: usize) {}
    /// How many parts there are.
    fn count(shape: &[usize]) -> usize;
    /// # Safety
    /// As for [`Space::item`].
    unsafe fn part(view: &D::Held<R>, k: usize) -> Self::Item;
}

/// `iter`
pub enum Elementwise {}

impl<R: ArrayReference, D: Iterable> Cut<R, D> for Elementwise {
    type Item = R;
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape.iter().product()
    }
    #[inline]
    unsafe fn part(view: &D::Held<R>, k: usize) -> R {
        // SAFETY: the caller passes a `k` below the number of elements, and makes each `&mut` only once.
        unsafe { R::one(view.element(k).cast_mut()) }
    }
}

/// `axis_iter` and `outer_iter`
pub enum Subviews {}

impl<R: ArrayReference, D: Iterable + RemoveAxis> Cut<R, D> for Subviews {
    type Item = R::View<D::Smaller>;
    #[inline]
    #[track_caller]
    fn arrange(view: &mut Raw<R, D>, axis: usize) {
        assert!(axis < view.ndim(), "the array has no such axis");
        (0..axis).rev().for_each(|before| view.swap_axes(before, before + 1));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[0]
    }
    #[inline]
    unsafe fn part(view: &D::Held<R>, k: usize) -> Self::Item {
        // SAFETY: the caller keeps `k` in range, runs where the elements are, and makes each mutable view only once.
        unsafe { R::view(view.subview(k)) }
    }
}

/// `lanes`, `rows` and `columns`
pub enum Lanes {}

impl<R: ArrayReference, D: Iterable> Cut<R, D> for Lanes {
    type Item = R::View<Ix1>;
    #[inline]
    #[track_caller]
    fn arrange(view: &mut Raw<R, D>, axis: usize) {
        // As in ndarray, an array of no axes has one lane along any.
        assert!(axis < view.ndim() || view.ndim() == 0, "the array has no such axis");
        (axis.saturating_add(1)..view.ndim()).for_each(|after| view.swap_axes(after - 1, after));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[..shape.len() - 1].iter().product()
    }
    #[inline]
    unsafe fn part(view: &D::Held<R>, k: usize) -> Self::Item {
        // SAFETY: the caller keeps `k` in range, runs where the elements are, and makes each mutable view only once.
        unsafe { R::view(view.lane(k)) }
    }
}

/// The parts into which `C` cuts an array.
pub struct Parts<R: ArrayReference, D: Iterable, C> {
    view: D::Held<R>,
    /// As in [`Items`](super::Items).
    witness: *const (),
    borrow: PhantomData<(R, C)>,
}

always_copy!([R: ArrayReference, D: Iterable, C] Parts<R, D, C>);
// SAFETY: other threads get only what they would from `R`s.
unsafe impl<R: ArrayReference + Send, D: Iterable, C> Send for Parts<R, D, C> {}
// SAFETY: each part that a thread makes of it is its own, and may be sent.
unsafe impl<R: ArrayReference + Send, D: Iterable, C> Sync for Parts<R, D, C> {}

impl<R: ArrayReference, D: Iterable, C: Cut<R, D>> Parts<R, D, C> {
    /// # Safety
    /// On the device that runs the loop, the view's elements are borrowed as `R` says.
    #[inline]
    #[track_caller]
    pub unsafe fn new(mut view: Raw<R, D>, Axis(axis): Axis) -> Self {
        C::arrange(&mut view, axis);
        Parts { view: Held::new(view), witness: std::ptr::null(), borrow: PhantomData }
    }

    /// Where the elements are.
    pub fn addresses(&self) -> *const [R::Element] {
        let (first, shape, strides) = self.view.parts();
        span(first, shape.iter().copied().zip(strides.iter().copied()))
    }
}

// SAFETY: the parts do not overlap, unless they are shared.
unsafe impl<R: ArrayReference, D: Iterable, C: Cut<R, D>> Space for Parts<R, D, C> {
    type Item = C::Item;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        C::count(self.view.parts().1)
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> C::Item {
        if R::IS_SHARED {
            crate::markers::read_only(self.view.parts().0.cast(), self.witness);
        }
        // SAFETY: the caller keeps `k` below the count, runs on the data's device, and makes a mutable part only once.
        unsafe { C::part(&self.view, k) }
    }
    #[inline]
    fn counters(&self) {}
}
