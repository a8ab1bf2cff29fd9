//! Atomics that a loop can pass to a function.

use super::atomic::{AtomicPlace, Update, Word};
use crate::{
    exec::parallel::Sharing,
    ownership::{
        raw::{AccessSite, RawSlice, Window},
        unowned::Unowned,
    },
};
use std::{
    cell::UnsafeCell,
    fmt,
    ops::{Add, BitAnd, BitOr, BitXor, Sub},
    sync::atomic::Ordering::Relaxed,
};

/// Lends a slice's elements as [`Atomic`]s, which is how a function that a parallel loop calls can update them.
pub trait AsAtomic<T> {
    /// The same elements. Every iteration of a parallel loop may call this on a variable from outside the loop.
    ///
    /// The loop's other uses of that variable must be atomic too. If only an array section of it is mapped, this
    /// panics.
    fn as_atomic(&mut self) -> &[Atomic<T>];
}

impl<T: Word> AsAtomic<T> for [T] {
    #[inline]
    fn as_atomic(&mut self) -> &[Atomic<T>] {
        // SAFETY: an `Atomic<T>` has the layout of a `T`, and the elements are borrowed exclusively.
        unsafe { &*(std::ptr::from_mut(self) as *const [Atomic<T>]) }
    }
}

impl<T: Word, W: Window> Unowned<'_, RawSlice<T, W>> {
    /// See [`AsAtomic::as_atomic`].
    #[inline]
    #[track_caller]
    pub fn as_atomic(&self) -> &[Atomic<T>] {
        // SAFETY: an `Atomic<T>` has the layout of a `T`, and safe code reaches these elements only with atomics.
        unsafe { &*(self.lent.0.whole(AccessSite::write(self.name)) as *const [Atomic<T>]) }
    }
}

/// An integer, a float or another plain value of up to 64 bits that threads share. [`AsAtomic`] makes them.
///
/// Each method is indivisible, has relaxed order, and returns the value from before it. Integers wrap.
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

// SAFETY: the value is reached only with atomics.
unsafe impl<T: Send> Sync for Atomic<T> {}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident: $operator:ident, $update:ident, $method:ident;)*) => {$(
        $(#[$doc])*
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn $name(&self, operand: T) -> T
        where
            T: $operator<Output = T>,
        {
            self.place().update(operand, (Update::$update, Relaxed), T::$method).0
        }
    )*};
}

impl<T: Word> Atomic<T> {
    #[inline]
    fn place(&self) -> AtomicPlace<'_, T> {
        // SAFETY: the cell is valid, and all threads reach it in this way.
        unsafe { AtomicPlace::new(self.0.get(), Sharing::Shared) }
    }

    /// Reads it.
    #[inline]
    pub fn load(&self) -> T {
        self.place().read(Relaxed)
    }

    /// Writes it, and returns nothing.
    #[inline]
    pub fn store(&self, value: T) {
        self.place().store(value, Relaxed)
    }

    /// Writes it.
    #[inline]
    pub fn swap(&self, value: T) -> T {
        self.place().write(value, Relaxed).0
    }

    /// Replaces it with what `change` makes of it. `change` runs again if another thread came first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn update(&self, change: impl Fn(T) -> T) -> T {
        self.place().modify(Relaxed, |old| Some(change(old))).0
    }

    operators! {
        /// `+=`
        fetch_add: Add, Add, add;
        /// `-=`
        fetch_sub: Sub, Sub, sub;
        /// `&=`
        fetch_and: BitAnd, And, bitand;
        /// `|=`
        fetch_or: BitOr, Or, bitor;
        /// `^=`
        fetch_xor: BitXor, Xor, bitxor;
    }

    /// Keeps the lesser. As in [`f64::min`], a NaN loses to any number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fetch_min(&self, operand: T) -> T
    where
        T: PartialOrd,
    {
        let lesser = |old, new| if new < old || is_nan(old) { new } else { old };
        self.place().update(operand, (Update::Min, Relaxed), lesser).0
    }

    /// Keeps the greater. As in [`f64::max`], a NaN loses to any number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fetch_max(&self, operand: T) -> T
    where
        T: PartialOrd,
    {
        let greater = |old, new| if new > old || is_nan(old) { new } else { old };
        self.place().update(operand, (Update::Max, Relaxed), greater).0
    }
}

#[inline]
fn is_nan<T: PartialOrd>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

impl<T: Word + fmt::Debug> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load().fmt(f)
    }
}
