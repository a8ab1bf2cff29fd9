//! Ragged rows: row `r` of a variable is its elements `starts[r]..starts[r + 1]`.
//!
//! If the offsets never fall, no two rows share an element. So a footprint can count rows in place of elements.

use super::{affine::Units, section::Section};
use crate::{
    exec::{
        parallel::parallel,
        primitives,
        workshare::{Schedule, over_all_threads, over_threads},
    },
    number::Integer,
};
use std::{ops::Range, panic::Location, sync::Arc};

/// Holds integers, and gives the same ones every time: only std's containers and ours are trusted to.
///
/// # Safety
/// `available` depends on nothing but `self`.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot take the offsets of its rows from a `{Self}`",
    label = "this must be a slice, array, `Vec` or `Mapped` of integers",
    note = "take a slice of it before the loop, or add the clause `disjoint(..)` for the variable that is written"
)]
pub unsafe trait Table {
    /// An offset.
    type Item: Integer;
    /// The integers that are on the device, and the index of the first.
    fn available(&self) -> (&[Self::Item], usize);

    /// The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_table(&self) -> &Self {
        self
    }
}

macro_rules! tables {
    ($([$($generics:tt)*] $table:ty => $item:ty: |$this:ident| $available:expr;)*) => {$(
        // SAFETY: none of these types runs the user's code to find its elements.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> Table for $table {
            type Item = $item;
            #[inline]
            fn available(&self) -> (&[$item], usize) {
                let $this = self;
                $available
            }
        }
    )*};
}
tables! {
    [I: Integer] [I] => I: |this| (this, 0);
    [I: Integer, const N: usize] [I; N] => I: |this| (this, 0);
    [I: Integer] Vec<I> => I: |this| (this, 0);
    [I: Integer] Section<'_, I> => I: |this| this.mapped();
    [T: Table + ?Sized] &T => T::Item: |this| T::available(this);
    [T: Table + ?Sized] &mut T => T::Item: |this| T::available(this);
    [T: Table + ?Sized] Box<T> => T::Item: |this| T::available(this);
    [T: Table + ?Sized] Arc<T> => T::Item: |this| T::available(this);
}

/// The offsets around the rows that a loop may write.
#[derive(Clone, Copy)]
pub struct Offsets<'a, I> {
    /// From row `first` on.
    starts: &'a [I],
    first: i64,
    /// The rows whose offsets are checked, all of which `starts` has.
    rows: [i64; 2],
}

impl<'a, I: Integer> Offsets<'a, I> {
    /// `rows` is the footprint's hull. A row whose offsets the table lacks has no elements.
    #[inline]
    pub fn new(table: &'a (impl Table<Item = I> + ?Sized), rows: [i64; 2]) -> Self {
        let (starts, first) = table.available();
        let first = first as i64;
        Offsets { starts, first, rows: [rows[0].max(first), rows[1].min(first + starts.len() as i64 - 1)] }
    }

    /// # Safety
    /// `row` is from `rows[0]` up to and including `rows[1]`.
    #[inline]
    unsafe fn start(&self, row: i64) -> i64 {
        // SAFETY: `new` has cut `rows` down to the offsets that there are, and the caller keeps `row` among them.
        unsafe { self.starts.get_unchecked(row.wrapping_sub(self.first) as usize) }.wide()
    }

    #[inline]
    fn count(&self) -> usize {
        self.rows[1].saturating_sub(self.rows[0]).max(0) as usize
    }

    /// Panics if the `n`th of the rows ends before it starts.
    #[inline]
    fn check(&self, n: usize, (template, name): FailureMessage, at: &'static Location<'static>) {
        let row = self.rows[0].wrapping_add(n as i64);
        // SAFETY: both callers keep `n` below `count`.
        let [start, end] = unsafe { [self.start(row), self.start(row.wrapping_add(1))] };
        if end < start {
            primitives::fail(template, name, row.wrapping_add(1) as u64, end as u64, at);
        }
    }

    /// Checks that they never fall. Every thread of a kernel calls it, and that kernel does nothing else.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn check_in_kernel(self, message: FailureMessage) {
        let at = Location::caller();
        over_all_threads([self.count()], |[n]| self.check(n, message, at));
    }

    /// Checks that they never fall, with the threads that a `parallel_for` here would have.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn check_in_team(self, message: FailureMessage) -> Self {
        let at = Location::caller();
        // SAFETY: every thread of the region runs this closure once.
        parallel(true, None, |active| unsafe {
            over_threads([self.count()], Schedule::Auto, active, |[n]| self.check(n, message, at))
        });
        self
    }

    /// The first of the rows' offsets that is greater than `element`, or one past the last.
    #[inline(never)]
    fn first_after(self, element: i64) -> i64 {
        let [mut low, mut high] = [self.rows[0], self.rows[1] + 1];
        while low < high {
            let middle = low + (high - low) / 2;
            // SAFETY: `middle` is at least `rows[0]`, and below `rows[1] + 1`.
            if unsafe { self.start(middle) } > element { high = middle } else { low = middle + 1 }
        }
        low
    }
}

/// The template of the message for an offset that falls, with its index and its value; and the table's name.
pub type FailureMessage = (&'static str, &'static str);

/// Ends the thread if the kernel that checked the offsets has failed. Only the first panic is reported.
#[inline]
#[track_caller]
pub fn require_checked_offsets() {
    if primitives::follows_failure() {
        primitives::fail("the offsets of the loop's rows fall", "", 0, 0, Location::caller());
    }
}

impl<I: Integer> Units for Offsets<'_, I> {
    const FOREIGN_WRITE: &'static str = "this iteration may not write `{name}{indices}`, which is outside its rows. If no \
        two iterations use one element, add the clause `disjoint({name})`; if they do, use `#[atomic]`";

    const IS_LOADED: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn extent(&self, first: i64, count: i64) -> [i64; 2] {
        let end = first.wrapping_add(count);
        match self.rows[0] <= first && first <= end && end <= self.rows[1] {
            // SAFETY: both have just been found to be among the rows.
            true => unsafe { [self.start(first), self.start(end)] },
            false => [i64::MAX, i64::MIN],
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn holds([start, end]: [i64; 2], elements: &Range<i64>) -> bool {
        start <= elements.start && elements.end <= end
    }

    #[inline]
    fn of(&self, elements: Range<i64>) -> (Range<i64>, bool) {
        if elements.is_empty() {
            return (0..0, true);
        }
        let rows = self.first_after(elements.start) - 1..self.first_after(elements.end - 1);
        let checked = rows.start.max(self.rows[0])..rows.end.min(self.rows[1]);
        (checked.clone(), checked == rows)
    }
}
