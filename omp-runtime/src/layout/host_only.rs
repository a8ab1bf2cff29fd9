//! A field that stays behind.

use omp_device::{cpu, primitives};
use std::{
    fmt,
    ops::{Deref, DerefMut},
    panic::Location,
};

/// A field that is not mapped, such as a file or a cache. It can hold any type. Using it in a kernel panics, on every
/// device.
// The compiler knows it by its name, and as one pointer.
pub struct HostOnly<T>(Box<(T, u8)>);

impl<T> HostOnly<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        // The byte gives each value an address of its own, by which a kernel's swap is noticed.
        HostOnly(Box::new((value, 0)))
    }

    /// Unwraps it.
    #[track_caller]
    pub fn into_inner(self) -> T {
        check();
        self.0.0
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
