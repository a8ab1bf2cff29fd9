//! The rules behind `disjoint`: each element has a *mark*, which records who has used it.
//!
//! An iteration changes the mark atomically before it touches the element. So of two that conflict, the later one
//! always sees the other's mark, and panics without touching it.

use super::{
    capture::Exclusive,
    owned::Rule,
    raw::{Access, AccessSite, Coordinates, Found, RawIndex},
};
use crate::exec::level::level;
use std::{
    alloc::Layout,
    marker::PhantomData,
    ops::Range,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

const WRITES_USED: &str = "this iteration writes `{name}{indices}`, which another iteration also uses, so the \
    loop's writes are not `disjoint`: give each iteration its own elements, or use `#[atomic]`";
const READS_WRITTEN: &str = "this iteration reads `{name}{indices}`, which another iteration writes, so the loop's \
    writes are not `disjoint`: read from a second array";

/// What one iteration puts in a mark: twice its tag, plus one if it writes.
///
/// A loop's tags are `first..first + trips`, and the next one means "read by several". Any other means "unused".
#[derive(Clone, Copy)]
struct Tags {
    first: u64,
    trips: u64,
    iteration: u64,
}

macro_rules! claim {
    ($name:ident: $atomic:ident, $word:ident) => {
        /// Records an access, and returns whether it is allowed. The marks order nothing, since no thread ever
        /// uses what another has written.
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn $name(self, mark: &$atomic, access: Access) -> bool {
            let (first, trips) = (self.first as $word, self.trips as $word);
            let read = first.wrapping_add(self.iteration as $word) << 1;
            let (written, several) = (read | 1, first.wrapping_add(trips) << 1);
            // Most writes are an element's first use, which this guess spares a load.
            let mut seen = if access == Access::Write { 0 } else { mark.load(Relaxed) };
            loop {
                let is_unused = (seen >> 1).wrapping_sub(first) > trips;
                let next = match access {
                    Access::Write if is_unused || seen == read => written,
                    Access::Write => return seen == written,
                    Access::Read if is_unused => read,
                    Access::Read if seen | 1 == written || seen == several => return true,
                    Access::Read if seen & 1 == 1 => return false,
                    Access::Read => several,
                };
                match mark.compare_exchange(seen, next, Relaxed, Relaxed) {
                    Ok(_) => return true,
                    Err(now) => seen = now,
                }
            }
        }
    };
}

impl Tags {
    claim!(claim_narrow: AtomicU32, u32);
    claim!(claim_wide: AtomicU64, u64);
}

/// Claims each of the elements that have been `found`, by their offsets from the first.
#[cfg_attr(not(debug_assertions), inline(always))]
fn claim_all<T: ?Sized, C: Coordinates>(found: &Found<T, C>, by: AccessSite, claim: impl Fn(usize) -> bool) {
    let mut n = 0;
    while n < found.count {
        if !claim(n) {
            let template = if by.access == Access::Write { WRITES_USED } else { READS_WRITTEN };
            by.fail_at(template, found.first.further(n));
        }
        n += 1;
    }
}

/// The marks of a variable with `N` axes, for a kernel's own loop.
#[derive(Clone, Copy)]
pub struct Marks<const N: usize> {
    /// In row-major order.
    words: *mut u8,
    /// The first index on the first axis that has marks.
    start: usize,
    extents: [usize; N],
    trips: usize,
}

// SAFETY: the marks are reached only with atomics.
unsafe impl<const N: usize> Sync for Marks<N> {}

impl<const N: usize> Marks<N> {
    /// Four bytes hold the tags of all but the longest loops.
    #[inline]
    fn are_narrow(trips: usize) -> bool {
        trips < (u32::MAX / 2) as usize
    }

    /// For a loop of `trips` iterations, over the part of the first axis that is `mapped`.
    ///
    /// # Safety
    /// `zeroed` gives memory of that layout which is the kernel's alone, and is all zeros when it starts.
    pub unsafe fn new(
        mapped: Range<usize>,
        mut extents: [usize; N],
        trips: usize,
        zeroed: impl FnOnce(Layout) -> *mut u8,
    ) -> Self {
        extents[0] = mapped.len();
        let count = extents.into_iter().fold(usize::from(trips != 0), usize::saturating_mul);
        let layout =
            if Self::are_narrow(trips) { Layout::array::<u32>(count) } else { Layout::array::<u64>(count) };
        assert!(trips < usize::MAX / 2, "a loop under `disjoint` must have fewer than 2^63 iterations");
        let layout = layout.expect("the variable has too many elements for `disjoint`");
        Marks { words: zeroed(layout), start: mapped.start, extents, trips }
    }

    /// The rule of the iteration with this number.
    ///
    /// # Safety
    /// The caller is the kernel that this was made for, and `iteration` is below its trip count.
    #[inline]
    pub unsafe fn rule(self, iteration: usize) -> Disjoint<N> {
        Disjoint {
            marks: self,
            tags: Tags { first: 1, trips: self.trips as u64, iteration: iteration as u64 },
        }
    }
}

/// The rule of an iteration of a kernel's own loop.
#[derive(Clone, Copy)]
pub struct Disjoint<const N: usize> {
    marks: Marks<N>,
    tags: Tags,
}

// SAFETY: each element has its own mark, and a claim to write succeeds only if no other iteration's ever does.
unsafe impl<B: RawIndex<I>, I, const N: usize> Rule<B, I> for Disjoint<N> {
    type Guess = ();
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check(&self, _: &B, (): (), found: &Found<B::Output, B::Coordinates>, by: AccessSite) {
        let Marks { words, start, extents, trips } = self.marks;
        let coordinates = found.first.axes();
        let (mut number, mut axis, mut has_marks) = (0_usize, 0, coordinates.len() == N);
        while has_marks && axis < N {
            let at = coordinates[axis].wrapping_sub(if axis == 0 { start } else { 0 });
            has_marks = at < extents[axis] && (axis + 1 < N || found.count <= extents[axis] - at);
            number = number.wrapping_mul(extents[axis]).wrapping_add(at);
            axis += 1;
        }
        // SAFETY: it is called only for elements within the extents, for which `new` has allocated marks.
        let claim = |n| unsafe {
            match Marks::<N>::are_narrow(trips) {
                true => self.tags.claim_narrow(&*words.cast::<AtomicU32>().add(number + n), by.access),
                false => self.tags.claim_wide(&*words.cast::<AtomicU64>().add(number + n), by.access),
            }
        };
        claim_all(found, by, |n| has_marks && claim(n));
    }
}

/// The marks of a slice, for the `parallel_for`s of a kernel, which find them by the elements' addresses.
///
/// Nothing clears them: each run of a loop takes tags that no other has had. Teams may overwrite one another's marks,
/// but only on elements that they share, and so cannot write.
pub struct TeamMarks<'a, T> {
    /// How many tags have been taken, and then a mark for each element.
    words: *const AtomicU64,
    first: *const T,
    len: usize,
    /// How many parallel regions are around the code that may use them.
    level: usize,
    borrow: PhantomData<&'a AtomicU64>,
}

always_copy!([T] TeamMarks<'_, T>);
// SAFETY: the marks are reached only with atomics, and `first` is only compared.
unsafe impl<T> Sync for TeamMarks<'_, T> {}

impl<'a, T> TeamMarks<'a, T> {
    /// For `elements` on the device, in a kernel whose own code runs at `level`.
    ///
    /// # Safety
    /// As for [`Marks::new`].
    pub unsafe fn new(elements: *const [T], level: usize, zeroed: impl FnOnce(Layout) -> *mut u8) -> Self {
        let len = if size_of::<T>() == 0 { 0 } else { elements.len() };
        let layout =
            Layout::array::<u64>(len + 1).expect("the variable has too many elements for `disjoint`");
        TeamMarks { words: zeroed(layout).cast(), first: elements.cast(), len, level, borrow: PhantomData }
    }

    /// Starts a loop of `trips` iterations.
    ///
    /// # Safety
    /// The caller runs on the device that this was made for.
    #[inline]
    pub unsafe fn start(self, trips: usize) -> TeamLoop<'a, T> {
        // A loop within another must leave that one's marks alone. It runs on one thread, and so needs none.
        let first = (level() == self.level).then(|| {
            // SAFETY: the first word is the count, and the caller ensures that it is on this device.
            unsafe { &*self.words }.fetch_add(trips as u64 + 1, Relaxed) + 1
        });
        TeamLoop { marks: self, tags: Tags { first: first.unwrap_or(0), trips: trips as u64, iteration: 0 } }
    }
}

impl<T, F> Exclusive<'_, [T], F> {
    /// Where the elements are, for [`TeamMarks::new`].
    pub fn addresses(&self) -> *const [T] {
        self.0
    }
}

impl<T, F, const N: usize> Exclusive<'_, [T; N], F> {
    /// Where the elements are, for [`TeamMarks::new`].
    pub fn addresses(&self) -> *const [T] {
        self.0
    }
}

/// Room for the marks of a local array.
#[repr(C)]
pub struct LocalMarks<const N: usize>(AtomicU64, [AtomicU64; N]);

/// Unused marks.
impl<const N: usize> Default for LocalMarks<N> {
    #[inline]
    fn default() -> Self {
        LocalMarks(AtomicU64::new(0), [const { AtomicU64::new(0) }; N])
    }
}

impl<const N: usize> LocalMarks<N> {
    /// These marks, as those of `array`.
    #[inline]
    pub fn of<T>(&mut self, array: &[T; N]) -> TeamMarks<'_, T> {
        let words = std::ptr::from_mut(self).cast();
        TeamMarks { words, first: array.as_ptr(), len: N, level: level(), borrow: PhantomData }
    }
}

/// One run of a `parallel_for` under `disjoint`, or the rule of one of its iterations.
pub struct TeamLoop<'a, T> {
    marks: TeamMarks<'a, T>,
    /// The first is zero if the loop is not checked.
    tags: Tags,
}

always_copy!([T] TeamLoop<'_, T>);

impl<T> TeamLoop<'_, T> {
    /// Whether the loop may run on more than one thread.
    #[inline]
    pub fn is_checked(&self) -> bool {
        self.tags.first != 0
    }

    /// The rule of the iteration with this number.
    ///
    /// # Safety
    /// `iteration` is below the trip count. Unless the loop `is_checked`, one thread runs it.
    #[inline]
    pub unsafe fn rule(self, iteration: usize) -> Self {
        TeamLoop { tags: Tags { iteration: iteration as u64, ..self.tags }, ..self }
    }
}

/// An element of type `T`, or a slice of them.
#[diagnostic::on_unimplemented(
    message = "this `parallel_for` can check `disjoint` only for whole `{T}`s, and this is a `{Self}`",
    note = "keep the elements in one flat slice, or remove the loop's directive, so that one thread runs it"
)]
pub trait ElementOrSlice<T> {}
#[diagnostic::do_not_recommend]
impl<T> ElementOrSlice<T> for T {}
#[diagnostic::do_not_recommend]
impl<T> ElementOrSlice<T> for [T] {}

// SAFETY: each element has its own mark, found by its address, and a claim to write succeeds only if no other
// iteration's does. A loop that is not checked has one thread, as `rule`'s caller ensures.
unsafe impl<B: RawIndex<I, Output: ElementOrSlice<T>>, I, T> Rule<B, I> for TeamLoop<'_, T> {
    type Guess = ();
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check(&self, _: &B, (): (), found: &Found<B::Output, B::Coordinates>, by: AccessSite) {
        if !self.is_checked() || size_of::<T>() == 0 || found.count == 0 {
            return;
        }
        let TeamMarks { words, first, len, .. } = self.marks;
        let number = found.pointer.addr().wrapping_sub(first.addr()) / size_of::<T>();
        if number >= len || found.count > len - number {
            let template = "`disjoint({name})` cannot check `{name}{indices}`, which is not in the variable that \
                `{name}` seemed to be a part of: remove the loop's directive, so that one thread runs it";
            by.fail_at(template, found.first);
        }
        // SAFETY: the elements have just been found to be among the `len` that have marks.
        claim_all(found, by, |n| self.tags.claim_wide(unsafe { &*words.add(1 + number + n) }, by.access));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every order of every four uses of one element by three iterations, in marks of both widths, one with stale tags.
    #[test]
    fn a_claim_fails_just_when_two_iterations_conflict() {
        for case in 0..6_u64.pow(4) {
            let uses = [0, 1, 2, 3].map(|n| case / 6_u64.pow(n) % 6).map(|it| (it / 2, it % 2 == 1));
            let conflicts = uses.iter().any(|a| uses.iter().any(|b| a.0 != b.0 && a.1));
            let (narrow, wide) = (AtomicU32::new(0), AtomicU64::new(case % 9 + (2 << 40) - 9));
            let is_allowed = |claim: &dyn Fn(u64, Access) -> bool| {
                uses.iter().all(|&(iteration, writes)| {
                    claim(iteration, if writes { Access::Write } else { Access::Read })
                })
            };
            let tags = |first, iteration| Tags { first, trips: 3, iteration };
            assert_eq!(
                is_allowed(&|k, access| tags(1, k).claim_narrow(&narrow, access)),
                !conflicts,
                "{uses:?}"
            );
            assert_eq!(
                is_allowed(&|k, access| tags(1 << 40, k).claim_wide(&wide, access)),
                !conflicts,
                "{uses:?}"
            );
        }
    }
}
