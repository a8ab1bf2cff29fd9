//! Finds the footprint of an index that a helper computes, such as `shape.at(i, j)`.
//!
//! Before the loop, the helper is called at the first point of the loops around the call, and one step along each.
//! If it is affine, that gives its value everywhere; if not, the proxy's check fails.
//!
//! The macros do this only for a call that every point reaches. The iterations at those points then [recall] the
//! results, so the helper runs just as often, and with the same arguments, as in the serial program.
//!
//! [recall]: Samples::recall

use super::{Counter, Intent, Linear, Subscript};
use crate::{exec::primitives, number::Integer};
use std::{marker::PhantomData, ops::Range};

/// What a helper may return.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot tell which elements it writes from a `{Self}`",
    label = "a function in an index must give an integer, or a range `start..end`",
    note = "if no two iterations use one element, add the clause `disjoint(..)` for the variable that is written"
)]
pub trait Sample {
    /// Whether its length may vary.
    const IS_RANGE: bool;
    /// Its first number, and one past its last.
    fn ends(&self) -> [i64; 2];
    /// The reverse of `ends`.
    fn from_ends(ends: [i64; 2]) -> Self;
}

#[diagnostic::do_not_recommend]
impl<I: Integer> Sample for I {
    const IS_RANGE: bool = false;
    #[inline]
    fn ends(&self) -> [i64; 2] {
        [self.wide(), self.wide().wrapping_add(1)]
    }
    #[inline]
    fn from_ends([first, _]: [i64; 2]) -> I {
        I::narrow(first)
    }
}

#[diagnostic::do_not_recommend]
impl Sample for Range<usize> {
    const IS_RANGE: bool = true;
    #[inline]
    fn ends(&self) -> [i64; 2] {
        [self.start as i64, self.end as i64]
    }
    #[inline]
    fn from_ends([start, end]: [i64; 2]) -> Self {
        start as usize..end as usize
    }
}

/// A helper's results in a nest of `N` loops, of which the parallel ones count their iterations from zero.
pub struct Samples<T, const N: usize> {
    origin: [i64; N],
    /// How many points have been sampled along each loop: at most 2.
    counts: [i64; N],
    /// The ends of the result, as functions of the distance from the origin.
    ends: [Linear<N>; 2],
    result: PhantomData<fn() -> T>,
}

always_copy!([T, const N: usize] Samples<T, N>);

/// No samples.
impl<T, const N: usize> Default for Samples<T, N> {
    #[inline]
    fn default() -> Self {
        Samples { origin: [0; N], counts: [0; N], ends: [Linear::constant(0); 2], result: PhantomData }
    }
}

impl<T: Sample, const N: usize> Samples<T, N> {
    /// Calls `helper`, unless one of the `loops` is empty.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(loops: [Range<i64>; N], helper: impl Fn([i64; N]) -> T) -> Self {
        let mut samples = Self::default();
        if loops.iter().any(Range::is_empty) {
            return samples;
        }
        samples.origin = loops.each_ref().map(|each| each.start);
        samples.counts = loops.map(|each| each.end.saturating_sub(each.start).min(2));
        let base = helper(samples.origin).ends();
        samples.ends = base.map(Linear::constant);
        for d in 0..N {
            if samples.counts[d] == 2 {
                let mut point = samples.origin;
                point[d] += 1;
                let next = helper(point).ends();
                samples.ends[0].strides[d] = next[0].wrapping_sub(base[0]);
                samples.ends[1].strides[d] = next[1].wrapping_sub(base[1]);
            }
        }
        samples
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn distance(&self, mut point: [i64; N]) -> [i64; N] {
        let mut d = 0;
        while d < N {
            point[d] = point[d].wrapping_sub(self.origin[d]);
            d += 1;
        }
        point
    }

    /// The helper's result at `point`, if it is affine. A loop within this one samples that, and not the helper.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn predict(&self, point: [i64; N]) -> T {
        let distance = self.distance(point);
        T::from_ends([self.ends[0].at(&distance), self.ends[1].at(&distance)])
    }

    /// The helper's result at `point`, if it has been called there.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn recall(&self, point: [i64; N]) -> Option<T> {
        let distance = self.distance(point);
        let is_sampled =
            (0..N).all(|d| (distance[d] as u64) < self.counts[d] as u64) && distance.iter().sum::<i64>() <= 1;
        is_sampled.then(|| self.predict(point))
    }

    /// As `recall`, for a helper that is given only what a kernel takes from the host. Printing is then the only effect
    /// that it can have, so a GPU's kernel that never prints just calls it again, which keeps its loops simple.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn recall_if_printing(&self, point: [i64; N]) -> Option<T> {
        if primitives::may_print() { self.recall(point) } else { None }
    }

    /// As `recall_if_printing`, for fixed arguments. On the CPU that question is a call, which would keep the loop from
    /// being vectorised, so this asks it only at a sampled point.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn recall_fixed(&self, point: [i64; N]) -> Option<T> {
        self.recall(point).filter(|_| primitives::may_print())
    }

    /// The result at the first point, which for fixed arguments is that at all.
    #[inline]
    pub fn first(&self) -> i64 {
        self.ends[0].base
    }

    /// Whether any iteration reaches the call.
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.counts[0] != 0
    }

    /// One end of the result, in a footprint where the loops are these `dimensions`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end<const D: usize>(&self, which: usize, dimensions: [usize; N]) -> Linear<D> {
        let (mut sum, mut d) = (Linear::constant(self.ends[which].base), 0);
        while d < N {
            let distance = Linear::coordinate(dimensions[d]) - Linear::constant(self.origin[d]);
            sum = sum + distance.times(self.ends[which].strides[d]);
            d += 1;
        }
        sum
    }

    /// The result, as a part of an index.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn linear<const D: usize>(&self, dimensions: [usize; N]) -> Linear<D> {
        self.end(0, dimensions)
    }

    /// The result, as a whole index.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn subscript<const D: usize>(&self, dimensions: [usize; N], intent: Intent) -> Subscript<D> {
        match T::IS_RANGE {
            true => Subscript::range(self.end(0, dimensions), self.end(1, dimensions), intent),
            false => Subscript::element(self.end(0, dimensions), intent),
        }
    }
}

impl Counter {
    /// Its value in iteration `k`.
    #[inline]
    pub fn at(self, k: i64) -> i64 {
        self.first.wrapping_add(self.step.wrapping_mul(k))
    }
}

/// `value`, in the type of a loop's counter. The closure is never called.
#[inline]
pub fn as_counter<I: Integer, R: IntoIterator<Item = I>>(_counters: impl FnOnce() -> R, value: i64) -> I {
    I::narrow(value)
}
