//! ndarray's arrays in a parallel loop: as what it writes by index, and as what its header iterates over.

mod strided;

use super::{Extents, Indexable, IntoSource, Item, Launch, Source};
use crate::{
    construct::{
        checks::{
            PlainlyIndexed,
            question::{OnlyIndexed, Receiver},
        },
        dispatch::{
            As, Dispatch, Known, Probe,
            purpose::{Container, Read},
            table,
        },
        threads::{self, Capture},
    },
    mapped::{Strided, StridedMut},
};
use ndarray::{
    ArrayBase, ArrayRef, ArrayView, ArrayViewD, ArrayViewMutD, Axis, Dim, Dimension, IxDyn, RawData,
};
use omp_device::{
    iter::array::{ArrayReference, Cut, Elementwise, Fixed, Iterable, Lanes, Parts, Subviews},
    markers,
    ownership::{
        Lent,
        array::{Axes, RawArray},
        capture::{Behind, Form, Indirect},
    },
};
use std::{marker::PhantomData, mem::ManuallyDrop};

pub use omp_device::ownership::array::LendDynamic;

/// A reference to an array, which stands for its parts under the cut `C`. It fetches nothing.
pub struct ArraySource<R, C = Elementwise> {
    array: R,
    axis: Axis,
    cut: PhantomData<C>,
}

#[inline]
fn source<R, C>(array: R, axis: Axis) -> ArraySource<R, C> {
    ArraySource { array, axis, cut: PhantomData }
}

/// The strategy for an array.
pub enum Array {}

table! {
    [S: Strided + ?Sized] &&&&&Probe<Container, S> => Known;
    [R, C] &&&&&&Probe<Container, ArraySource<R, C>> => Known;
    [S: Strided + ?Sized] &Probe<Receiver, S> => Array;
    [S: Strided<Dim: Fixed>] &Probe<OnlyIndexed, S> => Array;
    [A, D] &&&&&&&Probe<Read, &ArrayRef<A, D>> => Array;
    [A, D] &&&&&&&Probe<Read, &mut ArrayRef<A, D>> => Array;
    [A] &&&&&&&Probe<Read, ArrayViewD<'_, A>> => Array;
    [A] &&&&&&&Probe<Read, &ArrayViewD<'_, A>> => Array;
    [A] &&&&&&&Probe<Read, ArrayViewMutD<'_, A>> => Array;
    [A] &&&&&&&Probe<Read, &mut ArrayViewMutD<'_, A>> => Array;
}

impl As<Array> {
    /// What stands for an array while a header calls a method on it.
    #[inline]
    pub fn receiver<R>(self, array: R) -> ArraySource<R> {
        source(array, Axis(0))
    }

    /// This strategy.
    #[inline(always)]
    pub fn or<S>(self, _other: S) -> Self {
        self
    }

    /// Captures an array as a view in the kernel's argument, from where its shape and strides are quickest to read.
    #[track_caller]
    pub fn read<'a, S: Strided>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        array: &'a S,
    ) -> CapturedView<'a, S::Elem, S::Dim> {
        CapturedView(launch.device_view(item, array))
    }
}

/// A field of a kernel's argument. A boxed shape in it is on the device, and is not its own.
pub struct CapturedView<'a, A, D>(ManuallyDrop<ArrayView<'a, A, D>>);

impl<A, D: Dimension> CapturedView<'_, A, D> {
    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self, _name: &'static str) -> Indirect<&ArrayRef<A, D>> {
        markers::read_only(self.0.as_ptr().cast(), self.0.as_ptr().cast());
        Behind::see(&**self.0)
    }
}

impl<A, D> Capture for CapturedView<'_, A, D> {
    type Sent = threads::Read<A>;
    type Checked<M> = ();
}

impl<T, A> Capture for Lent<'_, RawArray<T, A>> {
    type Sent = (threads::Read<T>, T);
    type Checked<M> = ();
}

impl<R: ArrayReference, D: Iterable, C> Capture for Parts<R, D, C> {
    type Sent = R;
    type Checked<M> = ();
}

impl<R: RawData<Elem = A>, D, A> PlainlyIndexed for ArrayBase<R, D, A> {
    type Index = D;
}

impl<A, D> PlainlyIndexed for ArrayRef<A, D> {
    type Index = D;
}

/// Has the methods that generated code calls on a slice. Their odd names cannot collide with a user's.
pub trait LendArray: Strided {
    /// For `iter`.
    #[inline]
    fn __omp_view(&self) -> ArraySource<&Self> {
        source(self, Axis(0))
    }
}

impl<S: Strided + ?Sized> LendArray for S {}

/// As [`LendArray`].
pub trait LendArrayMut: StridedMut {
    /// For `iter_mut`, and for writing by index.
    #[inline]
    fn __omp_view_mut(&mut self) -> ArraySource<&mut Self> {
        source(self, Axis(0))
    }
}

impl<S: StridedMut + ?Sized> LendArrayMut for S {}

/// As [`IntoSource`], for `for x in array`.
pub trait IntoArraySource: Sized {
    /// The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_source(self) -> ArraySource<Self> {
        source(self, Axis(0))
    }
}

impl<S: Strided + ?Sized> IntoArraySource for &S {}
impl<S: StridedMut + ?Sized> IntoArraySource for &mut S {}

impl<R, C> IntoSource<()> for ArraySource<R, C> {
    type Source = Self;
    #[inline]
    fn __omp_source(self) -> Self {
        self
    }
}

macro_rules! sources {
    ($(
        $bound:ident &$($mutable:ident)?: $map:ident, $current:ident;
        $outer_iter:ident $axis_iter:ident $rows:ident $columns:ident $lanes:ident
    )*) => {$(
        /// These are ndarray's methods.
        #[allow(missing_docs, reason = "ndarray documents them")]
        impl<'a, S: $bound + ?Sized> ArraySource<&'a $($mutable)? S> {
            #[inline]
            pub fn $outer_iter(self) -> ArraySource<&'a $($mutable)? S, Subviews> {
                self.$axis_iter(Axis(0))
            }
            #[inline]
            pub fn $axis_iter(self, axis: Axis) -> ArraySource<&'a $($mutable)? S, Subviews> {
                source(self.array, axis)
            }
            #[inline]
            pub fn $rows(self) -> ArraySource<&'a $($mutable)? S, Lanes> {
                let ndim = S::Dim::NDIM.unwrap_or_else(|| self.array.__omp_strided().0.ndim());
                self.$lanes(Axis(ndim.saturating_sub(1)))
            }
            #[inline]
            pub fn $columns(self) -> ArraySource<&'a $($mutable)? S, Lanes> {
                self.$lanes(Axis(0))
            }
            #[inline]
            pub fn $lanes(self, axis: Axis) -> ArraySource<&'a $($mutable)? S, Lanes> {
                source(self.array, axis)
            }
        }

        impl<'a, S, T: 'a, D: Iterable, C: Cut<&'a $($mutable)? T, D>> Source<'a> for ArraySource<&'a $($mutable)? S, C>
        where
            S: $bound<Elem = T, Dim = D> + ?Sized,
        {
            type Space = Parts<&'a $($mutable)? T, D, C>;

            #[track_caller]
            fn map(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space {
                // SAFETY: the launch has placed the elements and borrows them for `'a`, or else has an error and
                // will not run.
                unsafe { Parts::new(launch.$map(item, self.array), self.axis) }
            }

            #[inline]
            #[track_caller]
            fn in_place(self) -> Self::Space {
                // SAFETY: the elements have just been made current here, and are borrowed for `'a`.
                unsafe { Parts::new(self.array.$current(), self.axis) }
            }
        }
    )*};
}
sources! {
    Strided &: strided, __omp_current;
    outer_iter axis_iter rows columns lanes
    StridedMut &mut: strided_mut, __omp_current_mut;
    outer_iter_mut axis_iter_mut rows_mut columns_mut lanes_mut
}

/// The dimension of an array that the source indexes with `N` coordinates, as far as its tokens tell.
pub trait Ranked<const N: usize> {
    /// A number for each axis.
    type Axes: Axes;
}

impl<const RANK: usize, const N: usize> Ranked<N> for Dim<[usize; RANK]> {
    type Axes = [usize; RANK];
}

impl<const N: usize> Ranked<N> for IxDyn {
    type Axes = [usize; N];
}

impl<'a, S: StridedMut<Dim: Ranked<N>> + ?Sized, const N: usize> Indexable<'a, N> for ArraySource<&'a mut S> {
    type Raw = RawArray<S::Elem, <S::Dim as Ranked<N>>::Axes>;
    #[track_caller]
    fn __omp_map(self, _: [(); N], launch: &mut Launch<'a>, item: &'static Item) -> Lent<'a, Self::Raw> {
        // SAFETY: the launch has placed the elements and borrows them for `'a`, or else has an error and will not run.
        unsafe { Lent::of_array(&launch.strided_mut(item, self.array).raw_view()) }
    }
}

#[diagnostic::do_not_recommend]
impl<S: StridedMut<Dim: Ranked<N>> + ?Sized, const N: usize> Extents<N> for ArraySource<&mut S> {
    type Extents = <S::Dim as Ranked<N>>::Axes;
    #[track_caller]
    fn extents(&self) -> Self::Extents {
        Axes::of(self.array.__omp_strided().0.shape().iter().copied())
    }
}
