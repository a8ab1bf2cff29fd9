//! How a `Mapped` holds its value: it owns it, or borrows it.

use super::{Mapped, Residency};
use crate::{Error, or_panic};
use omp_abi::Site;
use omp_device::ownership::Access;
use std::{
    marker::PhantomData,
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

/// How a [`Mapped`] holds its value: as its owner, or as a view.
///
/// # Safety
/// Not for users to implement.
pub unsafe trait Storage {
    /// Whether it allows writing.
    #[doc(hidden)]
    const ACCESS: Access = Access::Write;
    /// Whether the value is all that its residency tracks.
    #[doc(hidden)]
    const IS_OWNER: bool = false;
    /// Whether it is an [`IsField`].
    #[doc(hidden)]
    const IS_FIELD: bool = false;
    /// Says that the value is a sequence, whose elements have a destructor or not.
    #[doc(hidden)]
    #[inline]
    fn note_elements(&self, _need_drop: bool) {}
}

/// Storage that allows writing.
///
/// # Safety
/// Not for users to implement.
pub unsafe trait StorageMut: Storage {}

/// Data that a view borrows with `&`. It has nothing to drop, so the borrow ends at its last use. The compiler knows it
/// by its name.
pub struct SharedBorrow<'a, T: ?Sized>(PhantomData<&'a T>);

/// Data that a view borrows with `&mut`.
pub struct UniqueBorrow<'a, T: ?Sized>(PhantomData<&'a mut T>);

/// Data that a scope has borrowed with `&mut`. Each such borrow of a function has its own `ID`, so two cannot be
/// swapped: the variables that they stand for would not be.
pub struct ScopeBorrow<'a, T: ?Sized, const ID: usize>(PhantomData<&'a mut T>);

/// A value, or a field of one, that a region has borrowed with `&`. Its kernels see the value's own type. The compiler
/// knows it by its name.
pub struct SharedField<'a, T: ?Sized>(PhantomData<&'a T>);

/// As [`SharedField`], with `&mut`.
pub struct UniqueField<'a, T: ?Sized>(PhantomData<&'a mut T>);

/// Either of those.
pub trait IsField: Storage {}

impl<T: ?Sized> IsField for SharedField<'_, T> {}
impl<T: ?Sized> IsField for UniqueField<'_, T> {}

/// Storage that is only a borrow.
pub trait ViewStorage: Storage {
    /// Its one value.
    const NEW: Self;
}

macro_rules! borrows {
    ($([$($generics:tt)*] $borrow:ty: $access:ident, $is_field:literal;)*) => {$(
        // SAFETY: the borrow keeps the data alive, and allows what `ACCESS` says.
        unsafe impl<T: ?Sized, $($generics)*> Storage for $borrow {
            const ACCESS: Access = Access::$access;
            const IS_FIELD: bool = $is_field;
        }
        impl<T: ?Sized, $($generics)*> ViewStorage for $borrow {
            const NEW: Self = Self(PhantomData);
        }
    )*};
}
borrows! {
    [] SharedBorrow<'_, T>: Read, false;
    [] UniqueBorrow<'_, T>: Write, false;
    [const ID: usize] ScopeBorrow<'_, T, ID>: Write, false;
    [] SharedField<'_, T>: Read, true;
    [] UniqueField<'_, T>: Write, true;
}

// SAFETY: the region's borrow is exclusive.
unsafe impl<T: ?Sized> StorageMut for UniqueField<'_, T> {}
// SAFETY: the borrow is exclusive.
unsafe impl<T: ?Sized> StorageMut for UniqueBorrow<'_, T> {}
// SAFETY: the scope's borrow is exclusive.
unsafe impl<T: ?Sized, const ID: usize> StorageMut for ScopeBorrow<'_, T, ID> {}

impl<T: ?Sized> Clone for SharedBorrow<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for SharedBorrow<'_, T> {}

/// The residency is dropped first, so that no entry outlives its data.
#[repr(C)]
struct Owned<V: ?Sized> {
    residency: Residency,
    /// Whether a destructor could read the data.
    is_read_on_drop: AtomicBool,
    value: V,
}

/// An owned value, at a fixed address, and its residency. The pointer is from a `Box`, which would claim to be the only
/// one.
pub struct Owner<V: ?Sized>(NonNull<Owned<V>>, PhantomData<V>);

// SAFETY: it owns a `V`, and a residency, which locks.
unsafe impl<V: ?Sized + Send> Send for Owner<V> {}
// SAFETY: it shares a `V`, and a residency, which locks.
unsafe impl<V: ?Sized + Sync> Sync for Owner<V> {}
impl<V: ?Sized + std::panic::UnwindSafe> std::panic::UnwindSafe for Owner<V> {}
impl<V: ?Sized + std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Owner<V> {}

// SAFETY: it keeps the value alive, and no one else has it.
unsafe impl<V> Storage for Owner<V> {
    const IS_OWNER: bool = true;
    fn note_elements(&self, need_drop: bool) {
        // SAFETY: the box lives as long as `self`.
        unsafe { &(*self.0.as_ptr()).is_read_on_drop }.store(need_drop, Ordering::Relaxed);
    }
}
// SAFETY: the value is owned.
unsafe impl<V> StorageMut for Owner<V> {}

impl<V> Owner<V> {
    /// A `Mapped` that owns `value`. `track` is given the value's final address, and makes its residency.
    pub(super) fn mapped(value: V, track: impl FnOnce(*mut V) -> Residency) -> Mapped<V, Self> {
        let owned = Box::into_raw(Box::<Owned<V>>::new_uninit()).cast::<Owned<V>>();
        // SAFETY: the box has room for each field, and all are written here. Nothing else points to it.
        unsafe {
            let (data, residency) = (&raw mut (*owned).value, &raw mut (*owned).residency);
            data.write(value);
            residency.write(track(data));
            (&raw mut (*owned).is_read_on_drop).write(AtomicBool::new(std::mem::needs_drop::<V>()));
            let owner = Owner(NonNull::new_unchecked(owned), PhantomData);
            Mapped { data: NonNull::new_unchecked(data), residency: NonNull::new(residency), owner }
        }
    }

    /// # Safety
    /// The value is now a `W`, which has the size and alignment of a `V`.
    pub(super) unsafe fn cast<W>(self) -> Owner<W> {
        Owner(std::mem::ManuallyDrop::new(self).0.cast(), PhantomData)
    }

    /// Ends the mapping, after fetching the data, and gives the value back in any case.
    pub(crate) fn release(self, at: Site) -> (V, Result<(), Error>) {
        let outcome = self.finish(true, at);
        // SAFETY: `mapped` made it from a box, which `Drop` now does not free. No view is left, as views borrow the
        // `Mapped`.
        let owned = unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) };
        (owned.value, outcome)
    }
}

impl<V: ?Sized> Owner<V> {
    /// Waits for the regions that use the value, and fetches it if it `is_wanted`.
    fn finish(&self, is_wanted: bool, at: Site) -> Result<(), Error> {
        // SAFETY: the box lives as long as `self`, and its callers have all of the value to themselves.
        unsafe {
            let residency = &(*self.0.as_ptr()).residency;
            let waited = residency.wait_for_tasks();
            let fetched =
                if is_wanted { residency.use_all_on_host(Access::Read, (at, None)) } else { Ok(()) };
            Ok(waited.and(fetched)?)
        }
    }
}

impl<V: ?Sized> Drop for Owner<V> {
    fn drop(&mut self) {
        let owned = self.0.as_ptr();
        // SAFETY: `mapped` made it from a box, which is freed only here. No view is left, as views borrow the `Mapped`.
        let outcome = unsafe {
            let outcome =
                self.finish(*(*owned).is_read_on_drop.get_mut(), (*owned).residency.origin.label.site);
            drop(Box::from_raw(owned));
            outcome
        };
        if !thread::panicking() {
            or_panic(outcome);
        }
    }
}

/// A slice, array, `Vec` or boxed slice. A [`Mapped`] one can be indexed and divided without
/// being fetched.
///
/// # Safety
/// Not for users to implement.
pub unsafe trait Sequence {
    /// What it holds.
    type Element;
    /// Its elements. It reads none of them.
    ///
    /// # Safety
    /// `this` is valid, apart from its elements.
    #[doc(hidden)]
    unsafe fn elements(this: *mut Self) -> *mut [Self::Element];
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty: |$this:ident| $elements:expr;)*) => {$(
        // SAFETY: these are its own elements.
        unsafe impl<T, $($generics)*> Sequence for $sequence {
            type Element = T;
            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn elements($this: *mut Self) -> *mut [T] {
                // SAFETY: it reads only the pointer and the length, which the caller ensures are valid.
                unsafe { $elements }
            }
        }
    )*};
}
sequences! {
    [] [T]: |this| this;
    [const N: usize] [T; N]: |this| this;
    [] Vec<T>: |this| std::ptr::slice_from_raw_parts_mut((*this).as_ptr().cast_mut(), (*this).len());
    [] Box<[T]>: |this| &raw mut **this;
}
