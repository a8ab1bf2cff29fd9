//! The spaces of an ndarray: its elements, its lanes, and its subviews along an axis.

use super::{Reference, Space};
use crate::ownership::array::span;
use ndarray::{
    ArrayBase, ArrayView, ArrayViewMut, Axis, Dim, Dimension, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn, RawData,
    RawDataClone, RawViewRepr, RemoveAxis,
};
use std::{marker::PhantomData, mem::ManuallyDrop};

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

/// The most axes that an `IxDyn` holds without allocating, which a kernel cannot do.
pub const INLINE_AXES: usize = 4;

/// The dimension of an array that a header can iterate over.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over an array whose dimension is `{Self}`",
    note = "it needs one to six axes. Code that is generic over them can call `into_dyn` on a view"
)]
pub trait Iterable: Dimension {
    /// The dimension in which the loop holds the array: its own, or one with more axes of length 1 at the front.
    type Padded: Fixed;
    /// What it must remember to undo that.
    type Rank: Copy + Send + Sync;
    /// How an iteration gets the subview `V`.
    type Subview<V>;
    /// The array in that dimension.
    fn pad<R: ArrayReference>(view: Raw<R, Self>) -> (Raw<R, Self::Padded>, Self::Rank);
    /// A subview of the padded array, as one of the array itself.
    ///
    /// # Safety
    /// As for dereferencing.
    unsafe fn unpad<R: ArrayReference>(
        subview: Raw<R, <Self::Padded as Dimension>::Smaller>,
        rank: Self::Rank,
    ) -> Self::Subview<R::View<Self::Smaller>>;
}

#[diagnostic::do_not_recommend]
impl<D: Fixed> Iterable for D {
    type Padded = D;
    type Rank = ();
    type Subview<V> = V;
    #[inline]
    fn pad<R: ArrayReference>(view: Raw<R, D>) -> (Raw<R, D>, ()) {
        (view, ())
    }
    #[inline]
    unsafe fn unpad<R: ArrayReference>(subview: Raw<R, D::Smaller>, (): ()) -> R::View<D::Smaller> {
        // SAFETY: the caller passes elements that it may borrow as `R` says.
        unsafe { R::view(subview) }
    }
}

#[diagnostic::do_not_recommend]
impl Iterable for IxDyn {
    type Padded = Ix6;
    type Rank = usize;
    /// It owns nothing, but its `drop` has code that frees memory, which no kernel may reach.
    type Subview<V> = ManuallyDrop<V>;
    #[inline(always)]
    #[track_caller]
    fn pad<R: ArrayReference>(view: Raw<R, IxDyn>) -> (Raw<R, Ix6>, usize) {
        fn fixed<D: Dimension, S: RawData>(view: ArrayBase<S, IxDyn>) -> ArrayBase<S, D> {
            view.into_dimensionality().expect("it has so many axes")
        }
        fn up<S: RawData, D: Dimension>(view: ArrayBase<S, D>) -> ArrayBase<S, D::Larger> {
            view.insert_axis(Axis(0))
        }
        let rank = view.ndim();
        let padded = match rank {
            1 => up(up(up(up(up(fixed::<Ix1, _>(view)))))),
            2 => up(up(up(up(fixed::<Ix2, _>(view))))),
            3 => up(up(up(fixed::<Ix3, _>(view)))),
            4 => up(up(fixed::<Ix4, _>(view))),
            5 => up(fixed::<Ix5, _>(view)),
            6 => fixed(view),
            _ => panic!(
                "a parallel loop cannot iterate over an array of more than 6 axes: merge some, or index it"
            ),
        };
        (padded, rank)
    }
    #[inline(always)]
    unsafe fn unpad<R: ArrayReference>(subview: Raw<R, Ix5>, rank: usize) -> ManuallyDrop<R::View<IxDyn>> {
        fn down<S: RawData, D: RemoveAxis>(view: ArrayBase<S, D>) -> ArrayBase<S, D::Smaller> {
            view.index_axis_move(Axis(0), 0)
        }
        // `Subviews` takes no more than 5 axes, so none of these allocates.
        let subview = match rank {
            1 => down(down(down(down(down(subview))))).into_dyn(),
            2 => down(down(down(down(subview)))).into_dyn(),
            3 => down(down(down(subview))).into_dyn(),
            4 => down(down(subview)).into_dyn(),
            _ => down(subview).into_dyn(),
        };
        // SAFETY: the caller passes elements that it may borrow as `R` says.
        ManuallyDrop::new(unsafe { R::view(subview) })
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
    /// The most axes that an array of `IxDyn` may have, if its parts have that dimension too.
    const MAX_DYNAMIC_AXES: usize = usize::MAX;
    /// Orders the axes as `part` needs them, given the one that the user has named.
    #[inline]
    fn arrange(_view: &mut Raw<R, D::Padded>, _axis: usize) {}
    /// How many parts there are.
    fn count(shape: &[usize]) -> usize;
    /// # Safety
    /// As for [`Space::item`].
    unsafe fn part(view: Raw<R, D::Padded>, rank: D::Rank, k: usize) -> Self::Item;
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
    unsafe fn part(view: Raw<R, D::Padded>, _: D::Rank, k: usize) -> R {
        let (lane, index) = divide(k, view.shape()[view.ndim() - 1], view.ndim() == 1);
        let lane = Fixed::lane(view, lane);
        // SAFETY: the caller passes a `k` below the number of elements, and makes each `&mut` only once.
        unsafe { R::one(lane.as_ptr().cast_mut().offset(index as isize * lane.strides()[0])) }
    }
}

/// `axis_iter` and `outer_iter`
pub enum Subviews {}

impl<R: ArrayReference, D: Iterable> Cut<R, D> for Subviews {
    type Item = D::Subview<R::View<D::Smaller>>;
    const MAX_DYNAMIC_AXES: usize = INLINE_AXES + 1;
    #[inline]
    fn arrange(view: &mut Raw<R, D::Padded>, axis: usize) {
        (0..axis).rev().for_each(|before| view.swap_axes(before, before + 1));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[0]
    }
    #[inline]
    unsafe fn part(view: Raw<R, D::Padded>, rank: D::Rank, k: usize) -> Self::Item {
        // SAFETY: the caller runs where the elements are, and makes each mutable view only once.
        unsafe { D::unpad::<R>(view.index_axis_move(Axis(0), k), rank) }
    }
}

/// `lanes`, `rows` and `columns`
pub enum Lanes {}

impl<R: ArrayReference, D: Iterable> Cut<R, D> for Lanes {
    type Item = R::View<Ix1>;
    #[inline]
    fn arrange(view: &mut Raw<R, D::Padded>, axis: usize) {
        (axis + 1..view.ndim()).for_each(|after| view.swap_axes(after - 1, after));
    }
    #[inline]
    fn count(shape: &[usize]) -> usize {
        shape[..shape.len() - 1].iter().product()
    }
    #[inline]
    unsafe fn part(view: Raw<R, D::Padded>, _: D::Rank, k: usize) -> Self::Item {
        // SAFETY: the caller runs where the elements are, and makes each mutable view only once.
        unsafe { R::view(Fixed::lane(view, k)) }
    }
}

/// The parts into which `C` cuts an array.
pub struct Parts<R: ArrayReference, D: Iterable, C> {
    view: Raw<R, D::Padded>,
    rank: D::Rank,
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
    pub unsafe fn new(view: Raw<R, D>, Axis(axis): Axis) -> Self {
        assert!(axis < view.ndim(), "the array has no such axis");
        assert!(
            D::NDIM.is_some() || view.ndim() <= C::MAX_DYNAMIC_AXES,
            "a subview of more than 4 dynamic axes allocates, which a kernel cannot: fix their number with `into_dimensionality`"
        );
        let from_end = view.ndim() - axis;
        let (mut view, rank) = D::pad::<R>(view);
        let axis = view.ndim() - from_end;
        C::arrange(&mut view, axis);
        Parts { view, rank, witness: std::ptr::null(), borrow: PhantomData }
    }

    /// Where the elements are.
    pub fn addresses(&self) -> *const [R::Element] {
        span(self.view.as_ptr(), self.view.shape().iter().copied().zip(self.view.strides().iter().copied()))
    }
}

// SAFETY: the parts do not overlap, unless they are shared.
unsafe impl<R: ArrayReference, D: Iterable, C: Cut<R, D>> Space for Parts<R, D, C> {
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
        unsafe { C::part(self.view, self.rank, k) }
    }
    #[inline]
    fn counters(&self) {}
}
