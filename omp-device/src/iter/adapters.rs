//! Spaces that are made of other spaces.

use super::{Counter, Counters, Space};

/// See [`Space::zip`].
#[derive(Clone, Copy)]
pub struct Zip<A, B>(pub(super) A, pub(super) B);

// SAFETY: neither side's items alias one another, and the borrow checker keeps the two sides apart.
unsafe impl<A: Space, B: Space> Space for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type Counters = (A::Counters, B::Counters);
    #[inline]
    fn trips(&self) -> usize {
        self.0.trips().min(self.1.trips())
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> Self::Item {
        // SAFETY: `k` is below both trip counts.
        unsafe { (self.0.item(k), self.1.item(k)) }
    }
    #[inline]
    fn counters(&self) -> Self::Counters {
        (self.0.counters(), self.1.counters())
    }
}

/// See [`Space::enumerate`].
#[derive(Clone, Copy)]
pub struct Enumerate<S>(pub(super) S);

// SAFETY: the items are the inner space's.
unsafe impl<S: Space> Space for Enumerate<S> {
    type Item = (usize, S::Item);
    type Counters = (Counter, S::Counters);
    #[inline]
    fn trips(&self) -> usize {
        self.0.trips()
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> Self::Item {
        // SAFETY: the caller keeps `k` below the trip count, which is the inner space's too, runs on the
        // data's device, and asks only once for an item that is not `Copy`.
        (k, unsafe { self.0.item(k) })
    }
    #[inline]
    fn counters(&self) -> Self::Counters {
        (Counter { first: 0, step: 1 }, self.0.counters())
    }
}

/// Every `step`th iteration from `first`. The step wraps, so it may be negative.
#[derive(Clone, Copy)]
pub struct Resampled<S> {
    pub(super) inner: S,
    pub(super) first: usize,
    pub(super) step: usize,
    pub(super) trips: usize,
}

// SAFETY: the step is not zero, so each item is another of the inner space's.
unsafe impl<S: Space> Space for Resampled<S> {
    type Item = S::Item;
    type Counters = S::Counters;
    #[inline]
    fn trips(&self) -> usize {
        self.trips
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> S::Item {
        // SAFETY: every constructor picks `trips` so that this stays in the inner space.
        unsafe { self.inner.item(self.first.wrapping_add(k.wrapping_mul(self.step))) }
    }
    #[inline]
    fn counters(&self) -> S::Counters {
        self.inner.counters().resampled(self.first as i64, self.step as i64)
    }
}

/// See [`Space::copied`].
#[derive(Clone, Copy)]
pub struct Copied<S>(pub(super) S);

// SAFETY: the items are copies of what shared references point to.
unsafe impl<'a, T: Copy + 'a, S: Space<Item = &'a T>> Space for Copied<S> {
    type Item = T;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        self.0.trips()
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> T {
        // SAFETY: the caller keeps `k` below the trip count, which is the inner space's too, runs on the
        // data's device, and asks only once for an item that is not `Copy`.
        *unsafe { self.0.item(k) }
    }
    #[inline]
    fn counters(&self) {}
}

/// See [`Space::map`].
pub struct Map<S, F>(pub(super) S, pub(super) F);

// SAFETY: a `Fn` can make aliasing items of distinct ones only with `unsafe` code of its own.
unsafe impl<S: Space, R, F: Fn(S::Item) -> R> Space for Map<S, F> {
    type Item = R;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        self.0.trips()
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> R {
        // SAFETY: the caller keeps `k` below the trip count, which is the inner space's too, runs on the
        // data's device, and asks only once for each item.
        self.1(unsafe { self.0.item(k) })
    }
    #[inline]
    fn counters(&self) {}
}
