//! Reductions into the elements of an array section, as in `reduction(+: bins[..256])`.

use super::reduction::{Operator, Reducer, TypeOf};
use crate::{
    exec::{parallel::ActiveThreads, primitives, team},
    ownership::raw::{AccessSite, Lent, Part, Position, RawIndex, RawSlice},
};
use std::{mem::MaybeUninit, ops::Range};

/// Where a thread folds its operands.
enum Accumulators<T> {
    /// Its own partial results, `pitch` apart.
    Private { first: *mut Option<T>, pitch: usize },
    /// The section itself, when the thread is alone.
    Direct(*mut T),
}

/// What one thread has folded so far into each element.
pub struct Partials<T, O, F> {
    reducer: Reducer<T, O, F>,
    /// Checks an index, and gives its offset in the section as an address.
    shape: RawSlice<u8, Part>,
    slots: Accumulators<T>,
    name: &'static str,
}

impl<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy> Partials<T, O, F> {
    /// # Safety
    /// `slots` has one for each element of `shape`'s section, and they are this thread's.
    #[inline]
    unsafe fn new(
        reducer: Reducer<T, O, F>,
        name: &'static str,
        shape: ArraySection,
        slots: Accumulators<T>,
    ) -> Self {
        if let Accumulators::Private { first, pitch } = slots {
            // SAFETY: the caller gives this thread a slot for each element, `pitch` apart.
            (0..shape.count()).for_each(|n| unsafe { first.add(n * pitch).write(reducer.start().value) });
        }
        Partials {
            reducer,
            shape: RawSlice::new(std::ptr::null_mut(), shape.len, shape.section),
            slots,
            name,
        }
    }

    /// The length of the whole array.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "the macros allow only `len` on a reduction variable")]
    pub fn len(&self) -> usize {
        self.shape.len
    }

    /// Folds one operand into one element.
    #[inline]
    #[track_caller]
    pub fn push(&mut self, operand: T, index: usize) {
        let n = self.shape.find(index, AccessSite::write(self.name)).pointer.addr();
        // SAFETY: `find` has checked that the element is in the section.
        unsafe {
            match self.slots {
                Accumulators::Private { first, pitch } => {
                    let slot = first.add(n * pitch);
                    *slot = self.reducer.merge(*slot, Some(operand));
                }
                Accumulators::Direct(first) => *first.add(n) = self.reducer.combine(*first.add(n), operand),
            }
        }
    }

    /// Ends a `parallel_for`: the leader folds the active threads' results into the array.
    ///
    /// # Safety
    /// Every thread of the team calls it, unless it is `Alone`, with the `array` that it started from.
    #[inline]
    pub unsafe fn finish_region(self, active: ActiveThreads, array: &ReducedArray<'_, T>) {
        let Accumulators::Private { first, .. } = self.slots else { return };
        for n in 0..array.shape.count() {
            // SAFETY: `new` has written the slot. The array is lent to the region, and only the leader touches it.
            unsafe {
                if let (Some(total), true) =
                    (self.reducer.across(active, first.add(n).read()), active.leads())
                {
                    let element = array.first().add(n);
                    *element = self.reducer.combine(*element, total);
                }
            }
        }
    }

    /// Ends a kernel: the team leaves its result for each element in `totals`, for the host to fold.
    ///
    /// # Safety
    /// Every thread of the team calls it, unless it is `Alone`, and `totals` has a section's worth for each team.
    #[inline]
    pub unsafe fn finish_team(self, active: ActiveThreads, totals: *mut Option<T>) {
        let Accumulators::Private { first, pitch: threads } = self.slots else { return };
        let count = self.shape.mapped().len();
        let (rank, _) = active.rank_and_size();
        if threads > 1 {
            team::sync();
        }
        for n in (rank..count).step_by(threads) {
            // SAFETY: the team's slots are interleaved, and the barrier ended its writes. Element `n` of the
            // team's totals is this thread's.
            unsafe {
                let column = first.sub(rank).add(n * threads);
                let total = (0..threads).fold(None, |sum, t| self.reducer.merge(sum, column.add(t).read()));
                totals.add(primitives::team_id() as usize * count + n).write(total);
            }
        }
    }
}

/// An array's length, and the elements of it that are reduced.
#[derive(Clone, Copy)]
pub struct ArraySection {
    /// Of the whole array.
    pub len: usize,
    /// Within it.
    pub section: Part,
}

impl ArraySection {
    #[inline]
    fn count(&self) -> usize {
        self.section.end - self.section.start
    }

    /// Starts a kernel's reduction.
    ///
    /// # Safety
    /// Each thread of `active` calls it once, and `scratch` has a section's worth for each of them in each team.
    #[inline]
    pub unsafe fn start<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy>(
        self,
        reducer: Reducer<T, O, F>,
        name: &'static str,
        (active, scratch): (ActiveThreads, *mut Option<T>),
    ) -> Partials<T, O, F> {
        let (rank, threads) = active.rank_and_size();
        let team = primitives::team_id() as usize * threads * self.count();
        // SAFETY: the threads of a team interleave their slots.
        unsafe {
            Partials::new(
                reducer,
                name,
                self,
                Accumulators::Private { first: scratch.add(team + rank), pitch: threads },
            )
        }
    }
}

/// Room on a thread's stack for its partial results in a `parallel_for`.
#[repr(align(16))]
pub struct StackPartials(MaybeUninit<[u8; 2048]>);

impl Default for StackPartials {
    #[inline]
    fn default() -> Self {
        StackPartials(MaybeUninit::uninit())
    }
}

/// The array that a `parallel_for` reduces into.
pub struct ReducedArray<'a, T> {
    array: Lent<'a, RawSlice<T>>,
    shape: ArraySection,
    name: &'static str,
}

impl<'a, T: Copy> ReducedArray<'a, T> {
    /// Checks the section.
    #[inline]
    #[track_caller]
    pub fn new(array: Lent<'a, RawSlice<T>>, name: &'static str, section: impl Position) -> Self {
        let len = array.0.len;
        let Range { start, end } = section.checked(len, AccessSite::write(name));
        ReducedArray { array, shape: ArraySection { len, section: Part { start, end } }, name }
    }

    /// The type of its elements.
    #[inline]
    pub fn type_of(&self) -> TypeOf<T> {
        TypeOf::default()
    }

    /// Whether a thread's partial results fit its [`StackPartials`]. If not, the loop must run on one thread.
    #[inline]
    pub fn fits(&self) -> bool {
        align_of::<T>() <= align_of::<StackPartials>()
            && self.shape.count() <= size_of::<StackPartials>() / size_of::<Option<T>>()
    }

    #[inline]
    fn first(&self) -> *mut T {
        self.array.0.first.wrapping_add(self.shape.section.start)
    }

    /// # Safety
    /// `active` is `Alone` unless the array [`fits`](Self::fits), and `stack` is kept for the result alone.
    #[inline]
    pub unsafe fn start<O: Operator, F: Fn(T, T) -> T + Copy>(
        &self,
        reducer: Reducer<T, O, F>,
        active: ActiveThreads,
        stack: &mut StackPartials,
    ) -> Partials<T, O, F> {
        let slots = match active {
            ActiveThreads::Alone => Accumulators::Direct(self.first()),
            ActiveThreads::Team { .. } => {
                Accumulators::Private { first: stack.0.as_mut_ptr().cast(), pitch: 1 }
            }
        };
        // SAFETY: the caller ensures that a thread with company has a stack that fits, and one alone has the array.
        unsafe { Partials::new(reducer, self.name, self.shape, slots) }
    }
}
