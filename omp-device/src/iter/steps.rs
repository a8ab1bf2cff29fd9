//! The space of a range.

use super::{Counter, Space};
use crate::number::Integer;
use std::ops::{Range, RangeFrom, RangeInclusive};

/// The integers of a range.
#[derive(Clone, Copy, Debug)]
pub struct Steps<I> {
    first: I,
    trips: usize,
}

impl<I: Integer> From<Range<I>> for Steps<I> {
    #[inline]
    fn from(Range { start, end }: Range<I>) -> Self {
        let trips = if start < end { end.wide().wrapping_sub(start.wide()) as usize } else { 0 };
        Steps { first: start, trips }
    }
}

impl<I: Integer> From<RangeInclusive<I>> for Steps<I> {
    #[inline]
    fn from(range: RangeInclusive<I>) -> Self {
        let Steps { first, trips } = (*range.start()..*range.end()).into();
        Steps { first, trips: trips.saturating_add(!range.is_empty() as usize) }
    }
}

impl<I: Integer> From<RangeFrom<I>> for Steps<I> {
    #[inline]
    fn from(range: RangeFrom<I>) -> Self {
        // It never ends. Past its type's largest value it wraps, as std's does without overflow checks.
        Steps { first: range.start, trips: usize::MAX }
    }
}

// SAFETY: integers alias nothing.
unsafe impl<I: Integer> Space for Steps<I> {
    type Item = I;
    type Counters = Counter;
    #[inline]
    fn trips(&self) -> usize {
        self.trips
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> I {
        I::narrow(self.first.wide().wrapping_add(k as i64))
    }
    #[inline]
    fn counters(&self) -> Counter {
        Counter { first: self.first.wide(), step: 1 }
    }
}
