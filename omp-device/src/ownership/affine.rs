//! The rule of a loop that has a proved footprint.

use super::{
    footprint::{Footprint, Intent, Proof},
    owned::Rule,
    raw::{Access, AccessSite, Coordinates, Elements, Found, RawIndex},
};
use std::ops::Range;

/// What a footprint's numbers count.
pub trait Units: Copy {
    /// The message for a write that is not the iteration's.
    const FOREIGN_WRITE: &'static str;
    /// Whether `extent` reads memory, so that an iteration should ask only once where it can.
    const IS_LOADED: bool;
    /// What `holds` needs to know of the `count` units from `first` on.
    fn extent(&self, first: i64, count: i64) -> [i64; 2];
    /// Whether `elements` are surely among those units'.
    fn holds(extent: [i64; 2], elements: &Range<i64>) -> bool;
    /// The units that have any of `elements`, and whether they have them all.
    fn of(&self, elements: Range<i64>) -> (Range<i64>, bool);
}

/// Each unit is one element.
#[derive(Clone, Copy)]
pub struct Single;

impl Units for Single {
    const FOREIGN_WRITE: &'static str = "this iteration may not write `{name}{indices}`: the index is not the sum of counters \
        that the loop was checked for. If no two iterations use one element, add the clause `disjoint({name})`; if \
        they do, use `#[atomic]`";

    const IS_LOADED: bool = false;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn extent(&self, first: i64, count: i64) -> [i64; 2] {
        [first, count]
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn holds([first, count]: [i64; 2], elements: &Range<i64>) -> bool {
        elements.start == first && elements.end.wrapping_sub(elements.start) <= count
    }

    #[inline]
    fn of(&self, elements: Range<i64>) -> (Range<i64>, bool) {
        (elements, true)
    }
}

/// Which of a footprint's subscripts an index is, with the inner loops' counters.
#[derive(Clone, Copy)]
pub enum Guess<const D: usize> {
    /// The macros do not know.
    None,
    /// This one, which is written.
    Is(usize, [i64; D]),
    /// Most likely this one.
    Near(usize, [i64; D]),
}

/// Lets an iteration write its part of a footprint, and read that and what no iteration writes.
#[derive(Clone, Copy)]
pub struct Affine<'a, U, const D: usize, const S: usize> {
    footprint: &'a Footprint<D, S>,
    proof: Proof,
    units: U,
    /// The iteration's number in each parallel loop.
    point: [i64; D],
    /// The [extents](Units::extent) of the subscripts that depend on no inner loop, if those are loaded.
    extents: [Option<[i64; 2]>; S],
}

const FOREIGN_READ: &str = "this iteration reads `{name}{indices}`, which another iteration may write: read from \
    a second array. If conditions keep the two apart, add the clause `disjoint({name})`";

impl<'a, U: Units, const D: usize, const S: usize> Affine<'a, U, D, S> {
    /// # Safety
    /// `proof` is `footprint`'s, and no two of `units` share an element. If the footprint is
    /// [serial](Footprint::serial_if), no other iteration runs at the same time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new<const N: usize>(
        footprint: &'a Footprint<D, S>,
        proof: Proof,
        units: U,
        at: [usize; N],
    ) -> Self {
        let (mut point, mut axis) = ([0; D], 0);
        while axis < N {
            point[axis] = at[axis] as i64;
            axis += 1;
        }
        let (mut extents, mut s) = ([None; S], 0);
        while U::IS_LOADED && s < S {
            let subscript = &footprint.subscripts[s];
            if footprint.uses(subscript) >> N == 0 {
                extents[s] = Some(units.extent(subscript.first.at(&point), subscript.width.at(&point)));
            }
            s += 1;
        }
        Affine { footprint, proof, units, point, extents }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn permits(&self, guess: Guess<D>, elements: Range<i64>, by: Access) -> bool {
        let footprint = self.footprint;
        if footprint.is_serial {
            return true;
        }
        if let Guess::Is(s, mut point) | Guess::Near(s, mut point) = guess {
            let mut axis = 0;
            while axis < footprint.axes {
                point[axis] = self.point[axis];
                axis += 1;
            }
            let extent = |first, count| self.extents[s].unwrap_or_else(|| self.units.extent(first, count));
            let is_named =
                footprint.names(s, &point, |first, count| U::holds(extent(first, count), &elements));
            let is_written = footprint.subscripts[s].intent != Intent::Read;
            // A written subscript gets no second chance, so that most kernels hold no search at all.
            if matches!(guess, Guess::Is(..)) {
                return is_written && is_named;
            }
            let is_clear = self.proof.0.unbounded_shr(s as u32) & 1 != 0;
            if is_named && (is_written || (by == Access::Read && is_clear)) {
                return true;
            }
        }
        // The copies keep the originals out of memory.
        let (footprint, point) = ({ *footprint }, { self.point });
        let (mut units, is_covered) = { self.units }.of(elements);
        match by {
            Access::Read => !footprint.is_anothers(&point, units),
            Access::Write => is_covered && units.all(|unit| footprint.is_own(&point, unit)),
        }
    }
}

// SAFETY: the proof shows that no two iterations' written units meet, and `new`'s caller that units do not.
unsafe impl<B: RawIndex<I> + Elements, I, U: Units, const D: usize, const S: usize> Rule<B, I>
    for Affine<'_, U, D, S>
{
    type Guess = Guess<D>;
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check(&self, raw: &B, guess: Guess<D>, found: &Found<B::Output, B::Coordinates>, by: AccessSite) {
        let coordinates = found.first.axes();
        let (mut number, mut axis) = (coordinates[0] as i64, 1);
        while axis < coordinates.len() {
            number = number.wrapping_mul(raw.pitch(axis)).wrapping_add(coordinates[axis] as i64);
            axis += 1;
        }
        if !self.permits(guess, number..number.wrapping_add(found.count as i64), by.access) {
            by.fail_at(if by.access == Access::Read { FOREIGN_READ } else { U::FOREIGN_WRITE }, found.first);
        }
    }
}
