//! ndarray's arrays and views, plain or `Mapped`.

use super::{Mapped, Residency, Storage, StorageMut};
use ndarray::{
    ArrayBase, ArrayRef, Data, DataMut, Dimension, Ix2, RawArrayView, RawArrayViewMut, RawData, RawRef,
};

/// The residency of an array's elements, if a `Mapped` has them.
#[derive(Default)]
pub struct ArrayResidency<'a> {
    pub(crate) residency: Option<&'a Residency>,
    /// Whether the array owns them, and so the gaps between them.
    pub(crate) is_owner: bool,
}

/// An array or view of ndarray's, or a [`Mapped`] one.
///
/// # Safety
/// Not for users to implement.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array or view of ndarray's, or a `Mapped` one")]
pub unsafe trait Strided {
    /// What it holds.
    type Elem;
    /// Its number of axes.
    type Dim: Dimension;
    /// Its elements, which may be stale.
    #[doc(hidden)]
    fn __omp_strided(&self) -> (&RawRef<Self::Elem, Self::Dim>, ArrayResidency<'_>);
    /// Its elements, once they are current where the caller runs.
    #[doc(hidden)]
    #[inline]
    fn __omp_current(&self) -> RawArrayView<Self::Elem, Self::Dim> {
        self.__omp_strided().0.raw_view()
    }
}

/// A [`Strided`] that can be written.
///
/// # Safety
/// Not for users to implement.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array or view of ndarray's that can be written")]
pub unsafe trait StridedMut: Strided {
    /// Its elements, which may be stale, and which it shares with no other array.
    #[doc(hidden)]
    fn __omp_strided_mut(&mut self) -> (RawArrayViewMut<Self::Elem, Self::Dim>, ArrayResidency<'_>);
    /// Its elements, once the caller may write them where it runs.
    #[doc(hidden)]
    #[inline]
    fn __omp_current_mut(&mut self) -> RawArrayViewMut<Self::Elem, Self::Dim> {
        self.__omp_strided_mut().0
    }
}

macro_rules! plain {
    ($([$($generics:tt)*] [$($writable:tt)*] $array:ty;)*) => {$(
        // SAFETY: the view is of its own elements.
        unsafe impl<A, D: Dimension, $($generics)*> Strided for $array {
            type Elem = A;
            type Dim = D;
            fn __omp_strided(&self) -> (&RawRef<A, D>, ArrayResidency<'_>) {
                (self.as_ref(), ArrayResidency::default())
            }
        }
        // SAFETY: `view_mut` gives an array that shares its elements a copy of its own.
        unsafe impl<A, D: Dimension, $($writable)*> StridedMut for $array {
            fn __omp_strided_mut(&mut self) -> (RawArrayViewMut<A, D>, ArrayResidency<'_>) {
                (self.view_mut().raw_view_mut(), ArrayResidency::default())
            }
        }
    )*};
}
plain! {
    [R: Data<Elem = A>] [R: DataMut<Elem = A>] ArrayBase<R, D, A>;
    [] [] ArrayRef<A, D>;
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        // SAFETY: it has the elements of what it refers to.
        unsafe impl<T: Strided + ?Sized> Strided for $reference {
            type Elem = T::Elem;
            type Dim = T::Dim;
            fn __omp_strided(&self) -> (&RawRef<T::Elem, T::Dim>, ArrayResidency<'_>) {
                T::__omp_strided(self)
            }
            fn __omp_current(&self) -> RawArrayView<T::Elem, T::Dim> {
                T::__omp_current(self)
            }
        }
    )*};
}
references!(&T, &mut T);

// SAFETY: the borrow is exclusive.
unsafe impl<T: StridedMut + ?Sized> StridedMut for &mut T {
    fn __omp_strided_mut(&mut self) -> (RawArrayViewMut<T::Elem, T::Dim>, ArrayResidency<'_>) {
        T::__omp_strided_mut(self)
    }
    fn __omp_current_mut(&mut self) -> RawArrayViewMut<T::Elem, T::Dim> {
        T::__omp_current_mut(self)
    }
}

// SAFETY: the view is of its value's elements, which its residency tracks.
unsafe impl<A, R: Data<Elem = A>, D: Dimension, S: Storage> Strided for Mapped<ArrayBase<R, D, A>, S> {
    type Elem = A;
    type Dim = D;
    fn __omp_strided(&self) -> (&RawRef<A, D>, ArrayResidency<'_>) {
        (self.header().as_ref(), self.array_residency())
    }
    fn __omp_current(&self) -> RawArrayView<A, D> {
        self.raw_view()
    }
}

// SAFETY: the storage allows writing, and of the arrays that can be written, those that map share nothing.
unsafe impl<A, R: DataMut<Elem = A>, D: Dimension, S: StorageMut> StridedMut
    for Mapped<ArrayBase<R, D, A>, S>
{
    fn __omp_strided_mut(&mut self) -> (RawArrayViewMut<A, D>, ArrayResidency<'_>) {
        // SAFETY: `&mut self` is exclusive. An array that copies its elements here does not map, so they are current.
        (unsafe { self.data.as_mut() }.raw_view_mut(), self.array_residency())
    }
    fn __omp_current_mut(&mut self) -> RawArrayViewMut<A, D> {
        self.raw_view_mut()
    }
}

macro_rules! from_header {
    ($($(#[$doc:meta])* $method:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self $(, $argument: $type)?) -> $result {
            self.header().$method($($argument)?)
        }
    )*};
}

/// These are ndarray's methods, but fetch nothing.
impl<A, R: RawData<Elem = A>, D: Dimension, S> Mapped<ArrayBase<R, D, A>, S> {
    /// The array, of which only the pointers, lengths and strides may be used.
    fn header(&self) -> &ArrayBase<R, D, A> {
        // SAFETY: bytes that hold pointers are always current on the host.
        unsafe { self.data.as_ref() }
    }

    fn array_residency(&self) -> ArrayResidency<'_> {
        ArrayResidency { residency: self.residency(), is_owner: std::mem::needs_drop::<R>() }
    }

    from_header! {
        /// The number of elements.
        len() -> usize;
        /// Whether it has no elements.
        is_empty() -> bool;
        /// The length of each axis, as a tuple.
        dim() -> D::Pattern;
        /// The length of each axis, as ndarray's constructors take them.
        raw_dim() -> D;
        /// The number of axes.
        ndim() -> usize;
        /// The length of one axis.
        len_of(axis: ndarray::Axis) -> usize;
        /// The length of each axis, as a slice.
        shape() -> &[usize];
    }
}

impl<A, R: RawData<Elem = A>, S> Mapped<ArrayBase<R, Ix2, A>, S> {
    from_header! {
        /// The length of the first axis. It fetches nothing.
        nrows() -> usize;
        /// The length of the second axis. It fetches nothing.
        ncols() -> usize;
    }
}
