//! Anything that holds a slice, wherever its data is.

use super::{Mapped, Sequence, Storage, StorageMut, View, ViewMut};
use std::{
    borrow::Cow,
    cell::{Ref, RefMut},
    mem::ManuallyDrop,
    rc::Rc,
    sync::{Arc, LazyLock, MutexGuard, RwLockReadGuard, RwLockWriteGuard},
};

/// No other crate can name it, and so none can implement [`Buf`].
pub struct Seal;

/// A slice, array, `Vec` or [`Mapped`] of `T`, or one of std's pointers or guards to such. A `#[target] fn` takes any
/// of them for a `&[T]`, and so can your own helper, with no copy: `fn norm(x: &(impl Buf<f64> + ?Sized))`.
///
/// Your own types cannot implement it: a kernel would see one as a plain slice, and bypass its `Index`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a slice, array, `Vec` or `Mapped` of `{T}`",
    note = "if it dereferences to a slice, pass `&x[..]`"
)]
pub trait Buf<T> {
    #[doc(hidden)]
    fn __omp_seal(&self, _: Seal);
    /// All its elements. It fetches nothing.
    fn view(&self) -> View<'_, T>;
}

/// A [`Buf`] that can be written.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a slice, array, `Vec` or `Mapped` of `{T}` that can be written",
    note = "if it dereferences to a slice, pass `&mut x[..]`"
)]
pub trait BufMut<T>: Buf<T> {
    /// All its elements. It fetches nothing.
    fn view_mut(&mut self) -> ViewMut<'_, T>;
}

macro_rules! slices {
    ($([$($generics:tt)*] $t:ty),*) => {$(
        impl<T, $($generics)*> Buf<T> for $t {
            fn __omp_seal(&self, _: Seal) {}
            #[inline]
            fn view(&self) -> View<'_, T> {
                self[..].into()
            }
        }

        impl<T, $($generics)*> BufMut<T> for $t {
            #[inline]
            fn view_mut(&mut self) -> ViewMut<'_, T> {
                (&mut self[..]).into()
            }
        }
    )*};
}
slices!([] [T], [const N: usize] [T; N], [] Vec<T>);

macro_rules! pointers {
    ($($t:ty $(where [$($generics:tt)*] [$($bounds:tt)*])?),*; mut $($unique:ty),*) => {
        $(impl<T, B: Buf<T> + ?Sized, $($($generics)*)?> Buf<T> for $t where $($($bounds)*)? {
            fn __omp_seal(&self, _: Seal) {}
            #[inline]
            fn view(&self) -> View<'_, T> {
                B::view(self)
            }
        })*
        $(impl<T, B: BufMut<T> + ?Sized> BufMut<T> for $unique {
            #[inline]
            fn view_mut(&mut self) -> ViewMut<'_, T> {
                B::view_mut(self)
            }
        })*
    };
}
pointers! {
    &B, &mut B, Box<B>, Rc<B>, Arc<B>, ManuallyDrop<B>, Ref<'_, B>, RefMut<'_, B>, MutexGuard<'_, B>,
    RwLockReadGuard<'_, B>, RwLockWriteGuard<'_, B>, Cow<'_, B> where [] [B: ToOwned],
    LazyLock<B, F> where [F] [B: Sized, F: FnOnce() -> B];
    mut &mut B, Box<B>, ManuallyDrop<B>, RefMut<'_, B>, MutexGuard<'_, B>, RwLockWriteGuard<'_, B>
}

impl<T, V: Sequence<Element = T> + ?Sized, S: Storage> Buf<T> for Mapped<V, S> {
    fn __omp_seal(&self, _: Seal) {}
    #[inline]
    fn view(&self) -> View<'_, T> {
        self.slice(..)
    }
}

impl<T, V: Sequence<Element = T> + ?Sized, S: StorageMut> BufMut<T> for Mapped<V, S> {
    #[inline]
    fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.slice_mut(..)
    }
}

/// [`Buf::view`] for generated code, under a name that cannot collide with a user's methods.
pub trait Lend<T>: Buf<T> {
    /// See the trait.
    #[inline]
    fn __omp_view(&self) -> View<'_, T> {
        self.view()
    }
}

impl<T, B: Buf<T> + ?Sized> Lend<T> for B {}

/// [`BufMut::view_mut`] for generated code.
pub trait LendMut<T>: BufMut<T> {
    /// See the trait.
    #[inline]
    fn __omp_view_mut(&mut self) -> ViewMut<'_, T> {
        self.view_mut()
    }
}

impl<T, B: BufMut<T> + ?Sized> LendMut<T> for B {}

/// What `map(alloc: ..)` takes.
#[diagnostic::on_unimplemented(
    message = "`map(alloc: ..)` needs `Mapped` data, and this is a `{Self}`",
    label = "the host and the device would disagree on its contents",
    note = "`Mapped::zeroed(len)` makes a buffer that is never uploaded"
)]
pub trait Resident {}

#[diagnostic::do_not_recommend]
impl<V: ?Sized, S> Resident for Mapped<V, S> {}
#[diagnostic::do_not_recommend]
impl<R: Resident + ?Sized> Resident for &R {}
#[diagnostic::do_not_recommend]
impl<R: Resident + ?Sized> Resident for &mut R {}
