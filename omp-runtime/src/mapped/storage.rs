//! What a `Mapped` can hold.

use super::Residency;
use crate::{
    Error,
    map::{HostSlice, Pointee},
    or_panic,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{marker::PhantomData, ptr::NonNull, thread};

/// What a [`Mapped`](super::Mapped) holds: a `Vec`, boxed slice or array; a number; a type with
/// `#[derive(Map)]`; or, in a view, a reference to a slice.
///
/// # Safety
/// Not for users to implement.
#[diagnostic::on_unimplemented(
    message = "`Mapped` cannot hold a `{Self}`",
    note = "it takes a `Vec`, a boxed slice, an array, a number, or a type with `#[derive(omp::Map)]`"
)]
pub unsafe trait Storage: Sized {
    /// What the `Mapped` dereferences to. Never a `Vec`, which could move its buffer.
    type Target: ?Sized + Pointee;
    /// What keeps the data alive. A view has nothing to drop, so its borrow ends at its last use.
    #[doc(hidden)]
    type Owner;
    /// Whether it allows writing.
    #[doc(hidden)]
    const IS_UNIQUE: bool = true;
}

/// Storage that allows writing.
///
/// # Safety
/// Not for users to implement.
pub unsafe trait StorageMut: Storage {}

/// Storage that [`Mapped::new`](super::Mapped::new) takes.
///
/// # Safety
/// Not for users to implement.
#[diagnostic::on_unimplemented(
    message = "`Mapped::new` cannot take a `{Self}`",
    note = "it takes a `Vec`, a boxed slice, an array, a number, or a type with `#[derive(omp::Map)]`",
    note = "to keep borrowed data on the device, use `#[target_data]`"
)]
pub unsafe trait Owning: StorageMut<Owner = OwnedValue<Self>> {
    /// The data, which stays where it is while the value does.
    #[doc(hidden)]
    fn target(&mut self) -> *mut Self::Target;
}

/// Storage whose `chunks_mut` and `split_at_mut` give views. In a scope they give the slices that they give
/// without it.
pub trait Divisible {}

/// Implements the three traits for a type that is its own target. `#[derive(Map)]` uses it too.
#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ([$($generics:tt)*] $t:ty [$($bounds:tt)*]) => {
        $crate::storage!([$($generics)*] $t [$($bounds)*], Self, |this| this);
    };
    ([$($generics:tt)*] $t:ty [$($bounds:tt)*], $target:ty, |$this:ident| $pointer:expr) => {
        // SAFETY: the target is the value's own data.
        unsafe impl $($generics)* $crate::mapped::Storage for $t $($bounds)* {
            type Target = $target;
            type Owner = $crate::mapped::OwnedValue<Self>;
        }
        // SAFETY: the value is owned.
        unsafe impl $($generics)* $crate::mapped::StorageMut for $t $($bounds)* {}
        // SAFETY: the value is owned, and `target` points to its own data.
        unsafe impl $($generics)* $crate::mapped::Owning for $t $($bounds)* {
            fn target(&mut self) -> *mut $target {
                let $this = self;
                $pointer
            }
        }
    };
}

storage!([<T>] Vec<T> [], [T], |this| this.as_mut_slice());
storage!([<T>] Box<[T]> [], [T], |this| &raw mut **this);
storage!([<T, const N: usize>] [T; N] [], [T], |this| this.as_mut_slice());
storage!([<T>] TakenVec<T> [], [T], |this| this.0.as_mut_slice());

macro_rules! scalars {
    ($($t:ty)*) => {$( storage!([] $t []); )*};
}
scalars!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 bool char);

impl<T> Divisible for Vec<T> {}
impl<T> Divisible for Box<[T]> {}
impl<T, const N: usize> Divisible for [T; N] {}
impl<T> Divisible for &mut [T] {}

// SAFETY: the borrow keeps the slice alive, and `IS_UNIQUE` forbids writing it.
unsafe impl<T> Storage for &[T] {
    type Target = [T];
    type Owner = PhantomData<Self>;
    const IS_UNIQUE: bool = false;
}

// SAFETY: the borrow keeps the slice alive, and is exclusive, as `IS_UNIQUE` says.
unsafe impl<T> Storage for &mut [T] {
    type Target = [T];
    type Owner = PhantomData<Self>;
}
// SAFETY: the borrow is exclusive.
unsafe impl<T> StorageMut for &mut [T] {}

/// Data that a scope has borrowed with `&mut`. Each such borrow of a function has its own `ID`, so two cannot be
/// swapped: the variables that they stand for would not be.
pub struct ScopeBorrow<'a, T: ?Sized, const ID: usize>(PhantomData<&'a mut T>);

// SAFETY: it stands for an exclusive borrow, which keeps the data alive.
unsafe impl<T: ?Sized + Pointee, const ID: usize> Storage for ScopeBorrow<'_, T, ID> {
    type Target = T;
    type Owner = PhantomData<Self>;
}
// SAFETY: the borrow is exclusive.
unsafe impl<T: ?Sized + Pointee, const ID: usize> StorageMut for ScopeBorrow<'_, T, ID> {}

/// A `Vec` that a scope has taken from its variable, and will put back. Two can be swapped.
pub struct TakenVec<T>(pub(crate) Vec<T>);

/// An owned value, at a fixed address, and its residency.
pub struct OwnedValue<V> {
    /// From a `Box`, which would claim to be the only pointer to it. `None` once it has been given back.
    value: Option<NonNull<V>>,
    residency: Option<NonNull<Residency>>,
    root: HostSlice,
    site: Site,
    owned: PhantomData<V>,
}

impl<V: Owning> OwnedValue<V> {
    /// `describe` gives the value's elements and their residency.
    pub(super) fn new(
        value: V,
        site: Site,
        describe: impl FnOnce(*mut V::Target) -> (HostSlice, Residency),
    ) -> (OwnedValue<V>, *mut V::Target, NonNull<Residency>) {
        let mut value = NonNull::from(Box::leak(Box::new(value)));
        // SAFETY: it is the only pointer to the box that was just leaked.
        let target = unsafe { value.as_mut() }.target();
        let (root, residency) = describe(target);
        let residency = NonNull::from(Box::leak(Box::new(residency)));
        (
            OwnedValue { value: Some(value), residency: Some(residency), root, site, owned: PhantomData },
            target,
            residency,
        )
    }
}

impl<V> OwnedValue<V> {
    /// Ends the mapping, after fetching the data if it `is_wanted`, and gives the value back in any case.
    pub(crate) fn release(&mut self, is_wanted: bool, at: Site) -> Option<(V, Result<(), Error>)> {
        // SAFETY: both came from boxes, and no view is left, since views borrow the `Mapped`.
        let (value, residency) =
            unsafe { (self.value.take()?, Box::from_raw(self.residency.take()?.as_ptr())) };
        let mut outcome = residency.wait_for_tasks();
        if is_wanted {
            // SAFETY: `self` owns the value, and no view of it is left.
            outcome = outcome
                .and(unsafe { residency.use_on_host(&[self.root.addresses()], Access::Read, (at, None)) });
        }
        let outcome = outcome.map_err(Error::from);
        drop(residency);
        // SAFETY: `new` made it from a box, and the entries that pointed into it have just been dropped.
        Some((*unsafe { Box::from_raw(value.as_ptr()) }, outcome))
    }
}

impl<V> Drop for OwnedValue<V> {
    fn drop(&mut self) {
        // A destructor could read the data.
        if let Some((_value, outcome)) = self.release(self.root.shape.needs_drop, self.site)
            && !thread::panicking()
        {
            or_panic(outcome);
        }
    }
}
