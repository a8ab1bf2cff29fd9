//! Which elements of a variable each iteration of a loop touches.
//!
//! The macros write a [`Footprint`] as a guess. Nothing rests on the guess being right: the launch checks that
//! the footprint is disjoint, and [`Owned`](crate::ownership::owned::Owned) checks that each access lies in it.

mod lattice;
pub mod purity;
pub mod samples;

use crate::{exec::primitives, number::Integer};
use lattice::{Lattice, MAX_DIMENSIONS};
use std::{
    ops::{Add, Range, Sub},
    panic::Location,
};

/// An integer in a loop's pattern, which is `first + step * k` in iteration `k`.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub(crate) first: i64,
    pub(crate) step: i64,
}

/// `base + Σ strides[d] * x[d]`, in wrapping arithmetic, over a loop nest's `D` dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Linear<const D: usize> {
    pub(crate) base: i64,
    pub(crate) strides: [i64; D],
    /// A bit for each dimension whose stride is not zero by construction. It folds to a constant.
    pub(crate) uses: u32,
}

impl<const D: usize> Linear<D> {
    /// The same in every iteration.
    #[inline]
    pub fn constant(base: i64) -> Self {
        Linear { base, strides: [0; D], uses: 0 }
    }

    /// The coordinate in one dimension.
    #[inline]
    pub fn coordinate(dimension: usize) -> Self {
        let mut strides = [0; D];
        strides[dimension] = 1;
        Linear { base: 0, strides, uses: 1 << dimension }
    }

    /// A counter of the parallel loop in dimension `axis`.
    #[inline]
    pub fn counter(axis: usize, counter: Counter) -> Self {
        Self::coordinate(axis).times(counter.step) + Self::constant(counter.first)
    }

    /// Scaled by a value that is the same in every iteration.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn times(mut self, factor: i64) -> Self {
        self.base = self.base.wrapping_mul(factor);
        let mut d = 0;
        while d < D {
            self.strides[d] = self.strides[d].wrapping_mul(factor);
            d += 1;
        }
        self
    }

    #[inline]
    pub(crate) fn at(&self, point: &[i64; D]) -> i64 {
        let (mut sum, mut d) = (self.base, 0);
        while d < D {
            sum = sum.wrapping_add(self.strides[d].wrapping_mul(point[d]));
            d += 1;
        }
        sum
    }
}

impl<const D: usize> Add for Linear<D> {
    type Output = Self;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn add(mut self, other: Self) -> Self {
        self.base = self.base.wrapping_add(other.base);
        self.uses |= other.uses;
        let mut d = 0;
        while d < D {
            self.strides[d] = self.strides[d].wrapping_add(other.strides[d]);
            d += 1;
        }
        self
    }
}

impl<const D: usize> Sub for Linear<D> {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self + other.times(-1)
    }
}

/// The values `start`, `start + step`, … below `end` that one loop's coordinate takes.
#[derive(Clone, Copy, Debug)]
pub struct Dimension<const D: usize> {
    pub(crate) start: Linear<D>,
    pub(crate) end: Linear<D>,
    pub(crate) step: i64,
}

impl<const D: usize> Dimension<D> {
    /// A parallel loop, whose coordinate is the iteration's number.
    #[inline]
    pub fn axis(trips: usize) -> Self {
        Self::inner(Linear::constant(0), Linear::constant(trips as i64), 1)
    }

    /// A loop within one iteration. Its bounds may use earlier dimensions.
    #[inline]
    pub fn inner(start: Linear<D>, end: Linear<D>, step: i64) -> Self {
        Dimension { start, end, step: if step < 1 { 1 } else { step } }
    }
}

/// What the source does with an indexed element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Only reads it.
    Read,
    /// May write it.
    Write,
    /// Assigns it at every point of the loops, and nothing reads the variable.
    Overwrite,
}

/// One index expression: the elements `first..first + width`.
#[derive(Clone, Copy, Debug)]
pub struct Subscript<const D: usize> {
    pub(crate) first: Linear<D>,
    pub(crate) width: Linear<D>,
    pub(crate) intent: Intent,
    /// If not, it names no elements.
    pub(crate) is_reached: bool,
}

impl<const D: usize> Subscript<D> {
    /// `c[index]`
    #[inline]
    pub fn element(index: Linear<D>, intent: Intent) -> Self {
        Subscript { first: index, width: Linear::constant(1), intent, is_reached: true }
    }

    /// `c[start..end]`
    #[inline]
    pub fn range(start: Linear<D>, end: Linear<D>, intent: Intent) -> Self {
        Subscript { first: start, width: end - start, intent, is_reached: true }
    }

    /// For an index that no iteration reaches unless `is_reached`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn only_if(self, is_reached: bool) -> Self {
        Subscript { is_reached, ..self }
    }
}

/// The `S` subscripts of one variable in a nest of `D` loops, of which the first `axes` are parallel.
#[derive(Clone, Copy, Debug)]
pub struct Footprint<const D: usize, const S: usize> {
    pub(crate) axes: usize,
    pub(crate) dimensions: [Dimension<D>; D],
    pub(crate) subscripts: [Subscript<D>; S],
    pub(crate) is_serial: bool,
}

/// That a footprint's writes are disjoint; with a bit for each subscript that meets no other iteration's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proof(pub(crate) u64);

/// Why a loop may not run in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap;

impl Overlap {
    /// The message, with `{name}` for the variable.
    pub const TEMPLATE: &str = "different iterations would write the same element of `{name}`: give each its \
        own elements (is a stride shorter than its row?). If conditions keep them apart, add the clause \
        `disjoint({name})`; if they do meet, use `#[atomic]`, `reduction` or `#[critical]`";
}

impl<const D: usize, const S: usize> Footprint<D, S> {
    /// The first `axes` dimensions come from [`Dimension::axis`].
    #[inline]
    pub fn new(axes: usize, dimensions: [Dimension<D>; D], subscripts: [Subscript<D>; S]) -> Self {
        const { assert!(D <= MAX_DIMENSIONS, "an index that is written may depend on at most 8 loops") };
        Footprint { axes, dimensions, subscripts, is_serial: false }
    }

    /// For a loop that one thread runs if `is_serial`. Each iteration may then use every element.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn serial_if(self, is_serial: bool) -> Self {
        Footprint { is_serial, ..self }
    }

    /// Checks that no two iterations write one element.
    #[inline]
    pub fn prove(&self) -> Result<Proof, Overlap> {
        if self.is_serial {
            return Ok(Proof(0));
        } else if self.is_plain() {
            return if self.is_plainly_disjoint() { Ok(Proof(0)) } else { Err(Overlap) };
        }
        // The copy keeps the original out of memory, so that it folds where this is not reached.
        { *self }.search()
    }

    /// As `prove`, on a device.
    #[inline]
    #[track_caller]
    pub fn prove_or_panic(&self, name: &'static str) -> Proof {
        match self.prove() {
            Ok(proof) => proof,
            Err(Overlap) => primitives::fail(Overlap::TEMPLATE, name, 0, 0, Location::caller()),
        }
    }

    /// Whether it is the usual case: one element an iteration, in one or two loops. This folds to a constant,
    /// which keeps the search, and the registers that it takes, out of most kernels.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_plain(&self) -> bool {
        S == 1 && D <= 2 && D == self.axes && {
            let Subscript { width, intent, .. } = &self.subscripts[0];
            width.uses == 0 && width.base == 1 && *intent != Intent::Read
        }
    }

    /// The exact answer for a plain footprint.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_plainly_disjoint(&self) -> bool {
        let axis = |d: usize| {
            (self.subscripts[0].first.strides[d].unsigned_abs(), self.dimensions[d].end.base as u64)
        };
        let ((stride, trips), (other_stride, other_trips)) =
            (axis(0), if D == 2 { axis(D - 1) } else { (0, 1) });
        if trips == 0 || other_trips == 0 || !self.subscripts[0].is_reached {
            return true;
        }
        // Indices that wrap round could meet again.
        let span =
            stride.saturating_mul(trips - 1).saturating_add(other_stride.saturating_mul(other_trips - 1));
        // A stride of 1 is usual, and leaves no loop.
        let (mut divisor, mut rest) =
            if stride == 1 || other_stride == 1 { (1, 0) } else { (stride, other_stride) };
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        // The nearest two iterations with one index are this far apart in the two loops.
        let meet = match (other_stride.checked_div(divisor), stride.checked_div(divisor)) {
            (Some(apart), Some(other_apart)) => apart < trips && other_apart < other_trips,
            _ => trips > 1 || other_trips > 1,
        };
        span <= i64::MAX as u64 && !meet
    }

    #[inline(never)]
    fn search(&self) -> Result<Proof, Overlap> {
        if self.dimensions[..self.axes].iter().any(|axis| axis.end.base == 0) {
            return Ok(Proof(0));
        }
        let mut clear = 0;
        for (s, subscript) in self.subscripts.iter().enumerate() {
            let is_read = subscript.intent == Intent::Read;
            let is_clear = self.lattice(subscript).is_some_and(|own| {
                let others = if is_read { &self.subscripts[..] } else { &self.subscripts[s..] };
                self.writes(others).all(|other| other.is_some_and(|other| !own.meets(&other, self.axes)))
            });
            if !is_clear && !is_read {
                return Err(Overlap);
            }
            clear |= u64::from(is_clear).unbounded_shl(s as u32);
        }
        Ok(Proof(clear))
    }

    fn writes(&self, among: &[Subscript<D>]) -> impl Iterator<Item = Option<Lattice>> {
        among.iter().filter(|s| s.intent != Intent::Read).map(|s| self.lattice(s))
    }

    /// Whether the loop assigns every one of `elements` without reading any.
    pub fn overwrites(&self, elements: Range<usize>) -> bool {
        let assigned = self.subscripts.iter().filter(|s| s.intent == Intent::Overwrite);
        assigned.filter_map(|s| self.lattice(s)).any(|lattice| lattice.is_exactly(&elements))
    }

    /// The least number that the loop may write, and one past the greatest. The footprint must have been proved.
    pub fn hull(&self) -> [i64; 2] {
        if self.is_serial {
            return [0; 2];
        }
        let hulls = self.writes(&self.subscripts).flatten().filter_map(|lattice| lattice.hull());
        hulls.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default()
    }

    /// The dimensions that `subscript` depends on, also through the bounds of others.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn uses(&self, subscript: &Subscript<D>) -> u32 {
        let (mut uses, mut d) = (subscript.first.uses | subscript.width.uses, D);
        while d > self.axes {
            d -= 1;
            if uses >> d & 1 != 0 {
                uses |= self.dimensions[d].start.uses | self.dimensions[d].end.uses;
            }
        }
        uses
    }

    /// Whether `point` is in the loops, and `holds` of the first number and the width of subscript `s` there.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn names(&self, s: usize, point: &[i64; D], holds: impl FnOnce(i64, i64) -> bool) -> bool {
        let subscript = &self.subscripts[s];
        let (uses, mut d) = (self.uses(subscript), 0);
        while d < D {
            if d >= self.axes && uses >> d & 1 != 0 {
                let Dimension { start, end, step } = &self.dimensions[d];
                let start = start.at(point);
                if point[d] < start || point[d] >= end.at(point) || point[d].wrapping_sub(start) % step != 0 {
                    return false;
                }
            }
            d += 1;
        }
        subscript.is_reached && holds(subscript.first.at(point), subscript.width.at(point))
    }

    /// Whether an iteration other than the one at `point` may write any of `elements`.
    #[inline(never)]
    pub(crate) fn is_anothers(&self, point: &[i64; D], elements: Range<i64>) -> bool {
        let own = &point[..self.axes];
        self.writes(&self.subscripts).any(|w| w.is_none_or(|w| w.is_reached_by_other(own, &elements)))
    }

    /// Whether the iteration at `point` may write `element`.
    #[inline(never)]
    pub(crate) fn is_own(&self, point: &[i64; D], element: i64) -> bool {
        self.writes(&self.subscripts).flatten().any(|w| w.is_reached_by(&point[..self.axes], element))
    }
}

/// A bound of an inner loop, checked against the value that the footprint has for it. The launch may have skipped
/// an upload because the loop, with that bound, assigns every element. A footprint with no such value skips none.
#[inline]
#[track_caller]
pub fn checked_bound<I: Integer>(bound: I, expected: Option<i64>, name: &'static str) -> I {
    if let Some(expected) = expected
        && bound.wide() != expected
    {
        let template = "a bound of this loop is {0}, but before the parallel loop it was found to be {1}, so some \
            of `{name}` would have no value: make the bound fixed and free of overflow";
        primitives::fail(template, name, bound.wide() as u64, expected as u64, Location::caller());
    }
    bound
}
