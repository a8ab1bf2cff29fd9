//! What a `#[target] fn` takes for a reference to a struct.

use super::{Mapped, SharedField, Storage, StorageMut, UniqueField};
use std::{
    borrow::Cow,
    cell::{Ref, RefMut},
    ptr,
    rc::Rc,
    sync::{Arc, LazyLock, MutexGuard, RwLockReadGuard, RwLockWriteGuard},
};

/// A `T`, a [`Mapped`] one, or one of std's pointers or guards to either. A `#[target] fn` takes any of them for a
/// `&T`, with no copy of what is on the device.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a `Mapped` one",
    note = "if it dereferences to one, pass `&*x`"
)]
pub trait Holds<T> {
    /// Its value. It fetches nothing.
    #[doc(hidden)]
    fn __omp_held(&self) -> Mapped<T, SharedField<'_, T>>;
}

/// As [`Holds`], for a `&mut T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a `Mapped` one that can be written",
    note = "if it dereferences to one, pass `&mut *x`"
)]
pub trait HoldsMut<T>: Holds<T> {
    /// Its value. It fetches nothing.
    #[doc(hidden)]
    fn __omp_held_mut(&mut self) -> Mapped<T, UniqueField<'_, T>>;
}

impl<T> Holds<T> for T {
    #[inline]
    fn __omp_held(&self) -> Mapped<T, SharedField<'_, T>> {
        // SAFETY: the result borrows `self` with `&`, and plain data needs no residency.
        unsafe { Mapped::borrowing(ptr::from_ref(self).cast_mut(), None) }
    }
}

impl<T> HoldsMut<T> for T {
    #[inline]
    fn __omp_held_mut(&mut self) -> Mapped<T, UniqueField<'_, T>> {
        // SAFETY: the result borrows `self` with `&mut`, and plain data needs no residency.
        unsafe { Mapped::borrowing(self, None) }
    }
}

impl<T, S: Storage> Holds<T> for Mapped<T, S> {
    #[inline]
    fn __omp_held(&self) -> Mapped<T, SharedField<'_, T>> {
        // SAFETY: the result borrows `self` with `&`, and has its data and residency.
        unsafe { Mapped::borrowing(self.data.as_ptr(), self.residency) }
    }
}

impl<T, S: StorageMut> HoldsMut<T> for Mapped<T, S> {
    #[inline]
    fn __omp_held_mut(&mut self) -> Mapped<T, UniqueField<'_, T>> {
        // SAFETY: the result borrows `self` with `&mut`, and has its data and residency.
        unsafe { Mapped::borrowing(self.data.as_ptr(), self.residency) }
    }
}

/// Implements a trait for pointers to a `T` and to a `Mapped` one. A bound on `Deref` would overlap with `T` itself.
macro_rules! pointers {
    ($trait:ident::$method:ident(&$($mutable:ident)?) -> $field:ident, $storage:ident; ) => {};
    ($trait:ident::$method:ident(&$($mutable:ident)?) -> $field:ident, $storage:ident; [$($before:tt)*] [$($after:tt)*] $($rest:tt)*) => {
        impl<T> $trait<T> for $($before)* T $($after)* {
            #[inline]
            fn $method(&$($mutable)? self) -> Mapped<T, $field<'_, T>> {
                <T as $trait<T>>::$method(self)
            }
        }
        impl<T, S: $storage> $trait<T> for $($before)* Mapped<T, S> $($after)* {
            #[inline]
            fn $method(&$($mutable)? self) -> Mapped<T, $field<'_, T>> {
                <Mapped<T, S> as $trait<T>>::$method(self)
            }
        }
        pointers!($trait::$method(&$($mutable)?) -> $field, $storage; $($rest)*);
    };
}
pointers! {
    Holds::__omp_held(&) -> SharedField, Storage;
    [&] [] [&mut] [] [Box<] [>] [Rc<] [>] [Arc<] [>] [LazyLock<] [>] [Ref<'_,] [>] [RefMut<'_,] [>]
    [MutexGuard<'_,] [>] [RwLockReadGuard<'_,] [>] [RwLockWriteGuard<'_,] [>]
}
pointers! {
    HoldsMut::__omp_held_mut(&mut) -> UniqueField, StorageMut;
    [&mut] [] [Box<] [>] [RefMut<'_,] [>] [MutexGuard<'_,] [>] [RwLockWriteGuard<'_,] [>]
}

impl<T: Clone> Holds<T> for Cow<'_, T> {
    #[inline]
    fn __omp_held(&self) -> Mapped<T, SharedField<'_, T>> {
        <T as Holds<T>>::__omp_held(self)
    }
}
