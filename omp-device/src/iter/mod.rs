//! Iteration spaces: what the header of a parallel loop is evaluated over.
//!
//! They have the method names of std's iterators, but they know their length and can make any item at once.
//! They hold only pointers and lengths, so the host can build one over device memory without touching it.

mod adapters;
#[cfg(feature = "ndarray")]
pub mod array;
mod slices;
mod steps;
pub mod tiles;

pub use adapters::{Copied, Enumerate, Map, Resampled, Zip};
pub use slices::{Chunks, Items, Reference};
pub use steps::Steps;

use crate::ownership::footprint::Counter;

/// The counters in an item, in the item's own shape.
pub trait Counters: Copy {
    /// As a loop sees them whose iteration `k` is this one's `first + step * k`.
    fn resampled(self, first: i64, step: i64) -> Self;
}

impl Counters for () {
    #[inline]
    fn resampled(self, _: i64, _: i64) {}
}

impl Counters for Counter {
    #[inline]
    fn resampled(self, first: i64, step: i64) -> Self {
        Counter {
            first: self.first.wrapping_add(self.step.wrapping_mul(first)),
            step: self.step.wrapping_mul(step),
        }
    }
}

impl<A: Counters, B: Counters> Counters for (A, B) {
    #[inline]
    fn resampled(self, first: i64, step: i64) -> Self {
        (self.0.resampled(first, step), self.1.resampled(first, step))
    }
}

/// The iterations of one loop.
///
/// # Safety
/// Items with different numbers must not alias, unless they are shared references.
pub unsafe trait Space: Sized {
    /// What the loop's pattern binds.
    type Item;
    /// See [`Counters`].
    type Counters: Counters;

    /// The trip count.
    fn trips(&self) -> usize;

    /// The item of iteration `k`.
    ///
    /// # Safety
    /// `k` is below the trip count, the data is on the caller's device, and an item that is not `Copy` is
    /// made only once.
    unsafe fn item(&self, k: usize) -> Self::Item;

    /// The integers in the item, as functions of `k`.
    fn counters(&self) -> Self::Counters;

    /// As [`Iterator::zip`].
    #[inline]
    fn zip<B: Space>(self, other: B) -> Zip<Self, B> {
        Zip(self, other)
    }

    /// As [`Iterator::enumerate`].
    #[inline]
    fn enumerate(self) -> Enumerate<Self> {
        Enumerate(self)
    }

    /// As [`Iterator::rev`].
    #[inline]
    fn rev(self) -> Resampled<Self> {
        let trips = self.trips();
        Resampled { inner: self, first: trips.wrapping_sub(1), step: usize::MAX, trips }
    }

    /// As [`Iterator::skip`].
    #[inline]
    fn skip(self, count: usize) -> Resampled<Self> {
        Resampled { trips: self.trips().saturating_sub(count), inner: self, first: count, step: 1 }
    }

    /// As [`Iterator::take`].
    #[inline]
    fn take(self, count: usize) -> Resampled<Self> {
        Resampled { trips: self.trips().min(count), inner: self, first: 0, step: 1 }
    }

    /// As [`Iterator::step_by`].
    #[inline]
    #[track_caller]
    fn step_by(self, step: usize) -> Resampled<Self> {
        assert!(step != 0, "the step of a loop must not be zero");
        Resampled { trips: self.trips().div_ceil(step), inner: self, first: 0, step }
    }

    /// As [`Iterator::map`]. A loop's header cannot have it, but a chain of iterators can.
    #[inline]
    fn map<R, F: Fn(Self::Item) -> R>(self, map: F) -> Map<Self, F> {
        Map(self, map)
    }

    /// As [`Iterator::copied`].
    #[inline]
    fn copied(self) -> Copied<Self> {
        Copied(self)
    }
}
