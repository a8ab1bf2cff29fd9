//! A field that stays behind.

use omp_device::{cpu, primitives};
use std::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    panic::Location,
};

/// A field that is not mapped, such as a file or a cache. It can hold any type. Using it in a kernel panics, on every
/// device. So does dropping it there, where that is not a build error:
///
/// ```
/// use omp::{HostOnly, prelude::*};
/// use std::{panic::{AssertUnwindSafe, catch_unwind}, rc::Rc};
///
/// #[target]
/// fn clear(caches: &mut [Option<HostOnly<Rc<u32>>>]) {
///     #[teams_distribute_parallel_for]
///     for cache in caches.iter_mut() {
///         *cache = None;
///     }
/// }
///
/// let shared = Rc::new(1);
/// let mut caches = [Some(HostOnly::new(shared.clone()))];
/// assert!(catch_unwind(AssertUnwindSafe(|| clear(&mut caches))).is_err());
/// assert_eq!(Rc::strong_count(&shared), 2);
/// ```
// The compiler knows it by its name, and as one pointer.
pub struct HostOnly<T>(ManuallyDrop<Box<(T, u8)>>);

impl<T> HostOnly<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        // The byte gives each value an address of its own, by which a kernel's swap is noticed.
        HostOnly(ManuallyDrop::new(Box::new((value, 0))))
    }

    /// Unwraps it.
    #[track_caller]
    pub fn into_inner(self) -> T {
        let mut this = ManuallyDrop::new(self);
        check();
        // SAFETY: `this` is not used or dropped afterwards.
        unsafe { ManuallyDrop::take(&mut this.0) }.0
    }
}

impl<T> Drop for HostOnly<T> {
    fn drop(&mut self) {
        // The value need not be `Send`, so a kernel's thread leaves it. For a GPU, the compiler refuses to free the
        // box.
        if primitives::is_gpu() || cpu::current(|_| ()).is_none() {
            // SAFETY: the box is not used afterwards.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        } else if !std::thread::panicking() {
            check();
        }
    }
}

#[inline]
#[track_caller]
fn check() {
    if primitives::is_gpu() || cpu::current(|_| ()).is_some() {
        primitives::fail("a kernel cannot use a `HostOnly` field", "", 0, 0, Location::caller());
    }
}

impl<T> Deref for HostOnly<T> {
    type Target = T;
    #[inline]
    #[track_caller]
    fn deref(&self) -> &T {
        check();
        &self.0.0
    }
}

impl<T> DerefMut for HostOnly<T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut T {
        check();
        &mut self.0.0
    }
}

impl<T: Default> Default for HostOnly<T> {
    fn default() -> Self {
        HostOnly::new(T::default())
    }
}

impl<T: Clone> Clone for HostOnly<T> {
    fn clone(&self) -> Self {
        HostOnly::new(T::clone(self))
    }
}

impl<T: PartialEq> PartialEq for HostOnly<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for HostOnly<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
