//! Exact integer reasoning on footprints: can two iterations reach one element?

use super::{Dimension, Footprint, Linear, Subscript};
use std::ops::Range;

/// The deepest loop nest that an index may depend on.
pub const MAX_DIMENSIONS: usize = 8;

/// No number in a lattice is larger, so sums of a few cannot overflow.
const LIMIT: i64 = 1 << 58;

/// How many candidates a search tries before it gives up, which counts as finding an overlap.
const BUDGET: u32 = 1 << 20;

/// The numbers `base + Σ strides[d] * t[d]` for all `0 <= t[d] < counts[d]`. They include every element that a
/// subscript names. The parallel loops come first, and the width of a range last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lattice {
    base: i64,
    strides: [i64; MAX_DIMENSIONS + 1],
    counts: [i64; MAX_DIMENSIONS + 1],
    /// It includes nothing else.
    is_exact: bool,
}

/// The least and greatest value of `linear` over a box, if no number on the way is too large.
fn bounds<const D: usize>(linear: &Linear<D>, counts: &[i64]) -> Option<(i64, i64)> {
    let (mut least, mut greatest) = (linear.base, linear.base);
    for (stride, count) in linear.strides.iter().zip(counts) {
        let reach = stride.checked_mul((count - 1).max(0))?;
        least = least.checked_add(reach.min(0))?;
        greatest = greatest.checked_add(reach.max(0))?;
    }
    (-LIMIT < least && greatest < LIMIT).then_some((least, greatest))
}

impl<const D: usize, const S: usize> Footprint<D, S> {
    /// `None` if the numbers are too large. Otherwise wrapping arithmetic gives their true values.
    pub(crate) fn lattice(&self, subscript: &Subscript<D>) -> Option<Lattice> {
        let uses = self.uses(subscript);
        let mut lattice =
            Lattice { base: 0, strides: [0; _], counts: [1; _], is_exact: subscript.width.uses == 0 };
        // Each loop's coordinate, in terms of the lattice's own, which start at zero.
        let mut coordinates = [Linear::constant(0); D];
        let rewrite = |linear: &Linear<D>, coordinates: &[Linear<D>; D]| {
            let terms = coordinates.iter().zip(linear.strides).map(|(x, stride)| x.times(stride));
            terms.fold(Linear::constant(linear.base), |sum, term| sum + term)
        };
        for (d, Dimension { start, end, step }) in self.dimensions.iter().enumerate() {
            if d >= self.axes && uses >> d & 1 == 0 {
                continue;
            }
            if (start.uses | end.uses) >> d != 0 {
                return None;
            }
            let (start, end) = (rewrite(start, &coordinates), rewrite(end, &coordinates));
            let (least, _) = bounds(&start, &lattice.counts)?;
            let (_, greatest) = bounds(&end, &lattice.counts)?;
            let (shortest, longest) = bounds(&(end - start), &lattice.counts)?;
            lattice.is_exact &= shortest == longest;
            // A loop of fixed length slides with its start. A triangular one is widened to its hull.
            let (start, length) = if shortest == longest || *step != 1 {
                (start, longest)
            } else {
                (Linear::constant(least), greatest - least)
            };
            if d < self.axes && length < 0 {
                return None;
            }
            lattice.counts[d] = (length.max(0) as u64).div_ceil(*step as u64) as i64;
            coordinates[d] = start + Linear::coordinate(d).times(*step);
        }
        let first = rewrite(&subscript.first, &coordinates);
        bounds(&first, &lattice.counts)?;
        let (_, width) = bounds(&rewrite(&subscript.width, &coordinates), &lattice.counts)?;
        lattice.base = first.base;
        for d in 0..D {
            lattice.strides[d] = if lattice.counts[d] > 1 { first.strides[d] } else { 0 };
        }
        (lattice.strides[MAX_DIMENSIONS], lattice.counts[MAX_DIMENSIONS]) =
            (1, if subscript.is_reached { width.max(0) } else { 0 });
        Some(lattice)
    }
}

impl Lattice {
    /// Adds the dimensions from `from` on to an equation, times `sign`.
    fn add_to(&self, equation: &mut Equation, from: usize, sign: i64) {
        for d in from..=MAX_DIMENSIONS {
            equation.add(sign * self.strides[d], 0..self.counts[d]);
        }
    }

    /// Whether one iteration may reach through `self` what another reaches through `other`.
    pub(crate) fn meets(&self, other: &Lattice, axes: usize) -> bool {
        let with_free_axes_from = |from: usize| {
            let mut equation = Equation::new(other.base - self.base);
            self.add_to(&mut equation, from, 1);
            other.add_to(&mut equation, from, -1);
            equation
        };
        // Two iterations agree in the axes before some axis, and differ there by a positive or negative amount.
        let differs_first_in = |axis: usize| {
            let count = self.counts[axis];
            [1..count, 1 - count..0].into_iter().any(|difference| {
                let mut equation = with_free_axes_from(axis + 1);
                for d in 0..=axis {
                    equation.add(self.strides[d] - other.strides[d], 0..self.counts[d]);
                }
                equation.add(other.strides[axis], difference);
                equation.solve() != Answer::No
            })
        };
        with_free_axes_from(0).solve() != Answer::No && (0..axes).any(differs_first_in)
    }

    /// Whether any iteration but `own` may reach one of `elements`.
    pub(crate) fn is_reached_by_other(&self, own: &[i64], elements: &Range<i64>) -> bool {
        if elements.start < -LIMIT || elements.end > LIMIT {
            return true;
        }
        let mut target = elements.start - self.base;
        own.iter().enumerate().any(|(axis, &at)| {
            let is_reached = [0..at, at + 1..self.counts[axis]].into_iter().any(|others| {
                let mut equation = Equation::new(target);
                equation.add(-1, 0..elements.end - elements.start);
                equation.add(self.strides[axis], others);
                self.add_to(&mut equation, axis + 1, 1);
                equation.solve() != Answer::No
            });
            target -= self.strides[axis] * at;
            is_reached
        })
    }

    /// Whether iteration `own` reaches `element`.
    pub(crate) fn is_reached_by(&self, own: &[i64], element: i64) -> bool {
        let offset: i64 = own.iter().zip(self.strides).map(|(at, stride)| at * stride).sum();
        let mut equation = Equation::new(element.clamp(-2 * LIMIT, 2 * LIMIT) - self.base - offset);
        self.add_to(&mut equation, own.len(), 1);
        equation.solve() == Answer::Yes
    }

    /// Its least number and one past its greatest, if it has any.
    pub(crate) fn hull(&self) -> Option<[i64; 2]> {
        let spans = self.strides.iter().zip(self.counts).map(|(stride, count)| stride * (count - 1));
        let widen = |[least, end]: [i64; 2], span: i64| [least + span.min(0), end + span.max(0)];
        (!self.counts.contains(&0)).then(|| spans.fold([self.base, self.base + 1], widen))
    }

    /// Whether the subscript names all of `elements` and no more.
    pub(crate) fn is_exactly(&self, elements: &Range<usize>) -> bool {
        let mut sums = Equation::new(elements.start as i64 - self.base);
        self.add_to(&mut sums, 0, 1);
        sums.simplify();
        let (stride, last) = if sums.len == 0 { (1, 0) } else { sums.terms[0] };
        let is_dense = !sums.is_impossible && sums.len <= 1 && stride == 1;
        self.is_exact && is_dense && sums.target == 0 && last + 1 == elements.len() as i64
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Yes,
    No,
    Unknown,
}

const MAX_TERMS: usize = 2 * MAX_DIMENSIONS + 2;

/// `Σ stride * x = target`, where each term is a positive `stride` and the `last` of `x = 0, 1, …`.
struct Equation {
    terms: [(i64, i64); MAX_TERMS],
    len: usize,
    target: i64,
    is_impossible: bool,
}

impl Equation {
    fn new(target: i64) -> Equation {
        Equation { terms: [(0, 0); _], len: 0, target, is_impossible: false }
    }

    /// Adds the term `stride * x` for `x` in `values`, and keeps the terms in ascending order of stride.
    fn add(&mut self, stride: i64, values: Range<i64>) {
        if values.is_empty() {
            self.is_impossible = true;
            return;
        }
        self.target -= stride * if stride > 0 { values.start } else { values.end - 1 };
        let term = (stride.abs(), values.end - 1 - values.start);
        if term.0 != 0 && term.1 != 0 {
            let mut at = self.len;
            while at > 0 && self.terms[at - 1].0 > term.0 {
                self.terms[at] = self.terms[at - 1];
                at -= 1;
            }
            self.terms[at] = term;
            self.len += 1;
        }
    }

    /// Joins terms whose sums leave no gap, such as a row and its columns.
    fn simplify(&mut self) {
        let mut kept = 0;
        for next in 0..self.len {
            let (stride, last) = self.terms[next];
            match self.terms[..kept].last_mut() {
                Some((small, count)) if stride % *small == 0 && stride / *small <= *count + 1 => {
                    *count += stride / *small * last;
                }
                _ => {
                    self.terms[kept] = (stride, last);
                    kept += 1;
                }
            }
        }
        self.len = kept;
    }

    /// A depth-first search from the largest stride down. It has no recursion, as GPUs run it too.
    fn solve(mut self) -> Answer {
        if self.is_impossible {
            return Answer::No;
        }
        self.simplify();
        let terms = &self.terms[..self.len];
        // For the first `n` terms: their greatest sum, and what divides every sum.
        let mut below = [(0, 0); MAX_TERMS + 1];
        for (n, (stride, last)) in terms.iter().enumerate() {
            below[n + 1] = (below[n].0 + stride * last, gcd(below[n].1, *stride));
        }
        // For each term on the path: the target that it and the smaller ones must meet, and its untried values.
        let mut path = [(0, 0, 0); MAX_TERMS];
        let (mut n, mut target) = (terms.len(), self.target);
        for _ in 0..BUDGET {
            let (greatest, divisor) = below[n];
            if target == 0 {
                return Answer::Yes;
            }
            if 0 < target && target <= greatest && target % divisor == 0 {
                n -= 1;
                let (stride, last) = terms[n];
                let least = ((target - below[n].0).max(0) + stride - 1) / stride;
                path[n] = (target, least, last.min(target / stride));
            }
            while n < terms.len() && path[n].1 > path[n].2 {
                n += 1;
            }
            if n == terms.len() {
                return Answer::No;
            }
            target = path[n].0 - terms[n].0 * path[n].1;
            path[n].1 += 1;
        }
        Answer::Unknown
    }
}

fn gcd(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
