//! Reductions into the elements of an array section, as in `reduction(+: bins[..256])`.

use super::reduction::{Like, Operator, Reducer};
use crate::{
    exec::{parallel::Crew, primitives, team},
    ownership::raw::{Base, Lent, Part, Position, Span, Use},
};
use std::{mem::MaybeUninit, ops::Range};

/// Where a thread folds its operands.
enum Slots<T> {
    /// Its own partial results, `pitch` apart.
    Private { first: *mut Option<T>, pitch: usize },
    /// The section itself, when the thread is alone.
    Direct(*mut T),
}

/// What one thread has folded so far into each element.
pub struct Partials<T, O, F> {
    reducer: Reducer<T, O, F>,
    /// Checks an index, and gives its offset in the section as an address.
    shape: Span<u8, Part>,
    slots: Slots<T>,
    name: &'static str,
}

impl<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy> Partials<T, O, F> {
    /// # Safety
    /// `slots` has one for each element of `shape`'s section, and they are this thread's.
    #[inline]
    unsafe fn new(reducer: Reducer<T, O, F>, name: &'static str, shape: Shape, slots: Slots<T>) -> Self {
        if let Slots::Private { first, pitch } = slots {
            // SAFETY: the caller's promise.
            (0..shape.count()).for_each(|n| unsafe { first.add(n * pitch).write(reducer.start().value) });
        }
        Partials { reducer, shape: Span::new(std::ptr::null_mut(), shape.len, shape.section), slots, name }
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
        let n = self.shape.locate(index, Use::write(self.name)).addr();
        // SAFETY: `locate` has checked that the element is in the section.
        unsafe {
            match self.slots {
                Slots::Private { first, pitch } => {
                    let slot = first.add(n * pitch);
                    *slot = self.reducer.merge(*slot, Some(operand));
                }
                Slots::Direct(first) => *first.add(n) = self.reducer.combine(*first.add(n), operand),
            }
        }
    }

    /// Ends a `parallel_for`: the leader folds the crew's results into the array.
    ///
    /// # Safety
    /// All the crew calls it, with the `array` that it started from.
    #[inline]
    pub unsafe fn finish_region(self, crew: Crew, array: &LocalArray<'_, T>) {
        let Slots::Private { first, .. } = self.slots else { return };
        for n in 0..array.shape.count() {
            // SAFETY: `new` has written the slot. The array is lent to the region, and only the leader touches it.
            unsafe {
                if let (Some(total), true) = (self.reducer.across(crew, first.add(n).read()), crew.leads()) {
                    let element = array.first().add(n);
                    *element = self.reducer.combine(*element, total);
                }
            }
        }
    }

    /// Ends a kernel: the team leaves its result for each element in `totals`, for the host to fold.
    ///
    /// # Safety
    /// All the crew calls it, and `totals` has a section's worth for each team.
    #[inline]
    pub unsafe fn finish_team(self, crew: Crew, totals: *mut Option<T>) {
        let Slots::Private { first, pitch: threads } = self.slots else { return };
        let (count, (rank, _)) = (self.shape.mapped().len(), crew.rank_and_size());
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
pub struct Shape {
    /// Of the whole array.
    pub len: usize,
    /// Within it.
    pub section: Part,
}

impl Shape {
    #[inline]
    fn count(&self) -> usize {
        self.section.end - self.section.start
    }

    /// Starts a kernel's reduction.
    ///
    /// # Safety
    /// Each thread of `crew` calls it once, and `scratch` has a section's worth for each of them in each team.
    #[inline]
    pub unsafe fn start<T: Copy, O: Operator, F: Fn(T, T) -> T + Copy>(
        self,
        reducer: Reducer<T, O, F>,
        name: &'static str,
        (crew, scratch): (Crew, *mut Option<T>),
    ) -> Partials<T, O, F> {
        let (rank, threads) = crew.rank_and_size();
        let team = primitives::team_id() as usize * threads * self.count();
        // SAFETY: the threads of a team interleave their slots.
        unsafe {
            Partials::new(
                reducer,
                name,
                self,
                Slots::Private { first: scratch.add(team + rank), pitch: threads },
            )
        }
    }
}

/// Room on a thread's stack for its partial results in a `parallel_for`.
#[repr(align(16))]
pub struct Stack(MaybeUninit<[u8; 2048]>);

impl Default for Stack {
    #[inline]
    fn default() -> Self {
        Stack(MaybeUninit::uninit())
    }
}

/// The array that a `parallel_for` reduces into.
pub struct LocalArray<'a, T> {
    array: Lent<'a, Span<T>>,
    shape: Shape,
    name: &'static str,
}

impl<'a, T: Copy> LocalArray<'a, T> {
    /// Checks the section.
    #[inline]
    #[track_caller]
    pub fn new(array: Lent<'a, Span<T>>, name: &'static str, section: impl Position) -> Self {
        let len = array.0.len;
        let Range { start, end } = section.checked(len, Use::write(name));
        LocalArray { array, shape: Shape { len, section: Part { start, end } }, name }
    }

    /// The type of its elements.
    #[inline]
    pub fn like(&self) -> Like<T> {
        Like::default()
    }

    /// Whether a thread's partial results fit its [`Stack`]. If not, the loop must run on one thread.
    #[inline]
    pub fn fits(&self) -> bool {
        align_of::<T>() <= align_of::<Stack>()
            && self.shape.count() <= size_of::<Stack>() / size_of::<Option<T>>()
    }

    #[inline]
    fn first(&self) -> *mut T {
        self.array.0.first.wrapping_add(self.shape.section.start)
    }

    /// # Safety
    /// `crew` is `Alone` unless the array [`fits`](Self::fits), and `stack` is kept for the result alone.
    #[inline]
    pub unsafe fn start<O: Operator, F: Fn(T, T) -> T + Copy>(
        &self,
        reducer: Reducer<T, O, F>,
        crew: Crew,
        stack: &mut Stack,
    ) -> Partials<T, O, F> {
        let slots = match crew {
            Crew::Alone => Slots::Direct(self.first()),
            Crew::Team { .. } => Slots::Private { first: stack.0.as_mut_ptr().cast(), pitch: 1 },
        };
        // SAFETY: the caller's promise.
        unsafe { Partials::new(reducer, self.name, self.shape, slots) }
    }
}
