//! Elements that many threads index at once, with no reference to the whole.

use crate::exec::primitives;
use omp_abi::{Indices, Notation};
use std::{
    marker::PhantomData,
    ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive},
    panic::Location,
    ptr,
};

/// Whether an element is borrowed with `&` or `&mut`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `&`
    Read,
    /// `&mut`
    Write,
}

/// One use of a variable in the user's source.
#[derive(Clone, Copy)]
pub struct AccessSite {
    pub(crate) name: &'static str,
    pub(crate) access: Access,
    pub(crate) at: &'static Location<'static>,
}

impl AccessSite {
    /// A read of `name`, at the caller.
    #[inline]
    #[track_caller]
    pub fn read(name: &'static str) -> AccessSite {
        AccessSite { name, access: Access::Read, at: Location::caller() }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn write(name: &'static str) -> AccessSite {
        AccessSite { name, access: Access::Write, at: Location::caller() }
    }

    #[inline]
    pub(crate) fn fail(self, template: &'static str, first: usize, second: usize) -> ! {
        primitives::fail(template, self.name, first as u64, second as u64, self.at)
    }

    /// Fails with `element` for the template's `{indices}`. A call would keep the index in memory, also where all is
    /// well.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn fail_at(self, template: &'static str, element: impl Coordinates) -> ! {
        let Indices([first, second]) = element.indices();
        primitives::fail(template, self.name, first, second, self.at)
    }
}

/// Which element of a variable is meant: one number for each of its axes.
pub trait Coordinates: Copy {
    /// The numbers.
    fn axes(&self) -> &[usize];
    /// `steps` further along the last axis.
    fn further(self, steps: usize) -> Self;
    /// For a message.
    fn indices(self) -> Indices;
}

impl<const N: usize> Coordinates for [usize; N] {
    #[inline]
    fn axes(&self) -> &[usize] {
        self
    }
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn further(mut self, steps: usize) -> Self {
        self[N - 1] = self[N - 1].wrapping_add(steps);
        self
    }
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn indices(self) -> Indices {
        Indices::new(self, Notation::Array)
    }
}

/// The indices of `x[i]`, `x[i][j]` or `x[i][j][k]`, as one.
///
/// Ownership numbers whole rows and their elements differently, so a loop must not reach one variable in both ways.
/// The macros see to that, which they could not if users might index rows with a plain `[i, j]`.
#[derive(Clone, Copy)]
pub struct Nested<const N: usize>(pub [usize; N]);

impl<const N: usize> Coordinates for Nested<N> {
    #[inline]
    fn axes(&self) -> &[usize] {
        &self.0
    }
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn further(self, steps: usize) -> Self {
        Nested(self.0.further(steps))
    }
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn indices(self) -> Indices {
        Indices::new(self.0, Notation::Nested)
    }
}

/// What an index names: `count` elements along the last axis, from `first` on.
pub struct Found<T: ?Sized, C> {
    pub(crate) pointer: *mut T,
    pub(crate) first: C,
    pub(crate) count: usize,
    /// Whether a loop has let it through as a field that nothing writes, and so with no claim on the element.
    pub(crate) is_unwritten: bool,
}

impl<T: ?Sized, C> Found<T, C> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(pointer: *mut T, first: C, count: usize) -> Self {
        Found { pointer, first, count, is_unwritten: false }
    }
}

/// Indexing that gives a raw pointer, and borrows nothing.
///
/// Threads that write one slice cannot each hold a `&mut [T]`: that would be undefined even if they never met. So
/// each holds a `Copy` value with this trait, and makes a reference only to the elements that it uses.
///
/// Implementations stack, and each adds a check. A [`RawSlice`] checks the length and the mapped section. A
/// [`Checked`](super::owned::Checked) wraps another, and checks that the element is this iteration's. Under a
/// `parallel_for` in a `teams_distribute` there are two of those, one for each loop. Only a proxy, such as
/// [`Owned`](super::owned::Owned), turns the pointer into a reference. `README.md` in this folder has the whole
/// argument.
///
/// # Safety
/// `find` returns a pointer into the variable or panics, and elements with different coordinates do not overlap.
#[diagnostic::on_unimplemented(
    message = "what this parallel loop writes cannot be indexed by `{I}`",
    label = "a slice takes a `usize` or a range, and a tile or an ndarray one `usize` for each axis"
)]
pub unsafe trait RawIndex<I>: Copy {
    /// An element, or a slice of them.
    type Output: ?Sized;
    /// How it numbers elements.
    type Coordinates: Coordinates;
    /// Checks the index.
    fn find(&self, index: I, by: AccessSite) -> Found<Self::Output, Self::Coordinates>;
}

/// What a [`RawIndex`] is, whatever its index.
pub trait Elements: Copy {
    /// What the variable holds.
    type Element;
    /// The bottom of the stack.
    type Storage: Extent;
    /// See `Storage`.
    fn storage(&self) -> &Self::Storage;

    /// A footprint puts all elements on one line. There, a step along the axis before `axis` is this many steps along
    /// `axis`. Any value is sound, as elements that get one number have one owner.
    #[inline]
    fn pitch(&self, axis: usize) -> i64 {
        if axis == 1 { 1 << 32 } else { 1 << 13 }
    }
}

/// What has a length.
pub trait Extent {
    /// The length of the variable, as the serial program sees it.
    fn extent(&self) -> usize;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for usize {}
}

/// An index or a range of indices into a slice. It is sealed, as unsafe code trusts its checks.
#[diagnostic::on_unimplemented(
    message = "a slice that a parallel loop writes cannot be indexed by `{Self}`",
    label = "it takes a `usize` or a range"
)]
pub trait Position: Clone + sealed::Sealed {
    /// `T` or `[T]`.
    type Output<T>: ?Sized;
    /// The elements that it names in a slice of length `len`, after the checks that a slice makes.
    fn checked(self, len: usize, by: AccessSite) -> Range<usize>;
    /// The pointer to those elements, given the first.
    fn pointer<T>(first: *mut T, count: usize) -> *mut Self::Output<T>;
}

impl Position for usize {
    type Output<T> = T;
    #[inline]
    fn checked(self, len: usize, by: AccessSite) -> Range<usize> {
        if self >= len {
            by.fail("index out of bounds: the len is {0} but the index is {1}, in `{name}`", len, self);
        }
        self..self.wrapping_add(1)
    }
    #[inline]
    fn pointer<T>(first: *mut T, _: usize) -> *mut T {
        first
    }
}

macro_rules! ranges {
    ($($t:ty: |$range:pat_param, $len:pat_param| $bounds:expr;)*) => {$(
        impl sealed::Sealed for $t {}

        impl Position for $t {
            type Output<T> = [T];
            #[inline]
            fn checked(self, len: usize, by: AccessSite) -> Range<usize> {
                let ($range, $len) = (self, len);
                let Range { start, end } = $bounds;
                // As with a slice, a start that is out of range is what the panic names.
                let check_start = || {
                    if start > len {
                        by.fail("range start index {0} out of range for `{name}`, of length {1}", start, len);
                    }
                };
                if end > len {
                    check_start();
                    by.fail("range end index {0} out of range for `{name}`, of length {1}", end, len);
                }
                if start > end {
                    check_start();
                    by.fail("a range of `{name}` starts at {0} but ends at {1}", start, end);
                }
                start..end
            }
            #[inline]
            fn pointer<T>(first: *mut T, count: usize) -> *mut [T] {
                ptr::slice_from_raw_parts_mut(first, count)
            }
        }
    )*};
}
ranges! {
    Range<usize>: |range, _| range;
    RangeInclusive<usize>: |range, _| *range.start()..range.end().saturating_add(1);
    RangeFrom<usize>: |range, len| range.start..len;
    RangeTo<usize>: |range, _| 0..range.end;
    RangeToInclusive<usize>: |range, _| 0..range.end.saturating_add(1);
    RangeFull: |_, len| 0..len;
}

/// The two indices of `x[start..][index]`, as one. The first alone would name elements that are not used.
#[derive(Clone)]
pub struct Within<I>(pub RangeFrom<usize>, pub I);

impl<I> sealed::Sealed for Within<I> {}

impl<I: Position> Position for Within<I> {
    type Output<T> = I::Output<T>;
    #[inline]
    fn checked(self, len: usize, by: AccessSite) -> Range<usize> {
        let start = self.0.checked(len, by).start;
        let within = self.1.checked(len.wrapping_sub(start), by);
        start.wrapping_add(within.start)..start.wrapping_add(within.end)
    }
    #[inline]
    fn pointer<T>(first: *mut T, count: usize) -> *mut I::Output<T> {
        I::pointer(first, count)
    }
}

/// Which of a slice's elements are on the device.
pub trait Window: Copy + Send + Sync {
    /// The offset of `range` from the first of them.
    fn offset(&self, range: &Range<usize>, by: AccessSite) -> usize;
    /// Which they are.
    fn range(&self, len: usize) -> Range<usize>;
}

/// All of them.
#[derive(Clone, Copy)]
pub struct Whole;

impl Window for Whole {
    #[inline]
    fn offset(&self, range: &Range<usize>, _: AccessSite) -> usize {
        range.start
    }
    #[inline]
    fn range(&self, len: usize) -> Range<usize> {
        0..len
    }
}

/// Those of an array section.
#[derive(Clone, Copy)]
pub struct Part {
    /// The first.
    pub start: usize,
    /// One past the last.
    pub end: usize,
}

impl Window for Part {
    #[inline]
    fn offset(&self, range: &Range<usize>, by: AccessSite) -> usize {
        if range.start == range.end {
            return 0;
        }
        if range.start < self.start {
            by.fail(
                "`{name}[{0}]` is outside the mapped section, which starts at {1}",
                range.start,
                self.start,
            );
        }
        if range.end > self.end {
            by.fail(
                "`{name}[{0}]` is outside the mapped section, which ends before {1}",
                range.end - 1,
                self.end,
            );
        }
        range.start - self.start
    }
    #[inline]
    fn range(&self, _: usize) -> Range<usize> {
        self.start..self.end
    }
}

/// A slice, of which `window` is on the device, from `first` on.
pub struct RawSlice<T, W = Whole> {
    pub(crate) first: *mut T,
    pub(crate) len: usize,
    pub(crate) window: W,
}

always_copy!([T, W: Copy] RawSlice<T, W>);
// SAFETY: it stands for a `&mut [T]`, whose elements different threads may read or write.
unsafe impl<T: Send + Sync, W: Window> Send for RawSlice<T, W> {}
// SAFETY: threads that share it get only what they would from a `&mut [T]` split among them.
unsafe impl<T: Send + Sync, W: Window> Sync for RawSlice<T, W> {}

impl<T, W: Window> RawSlice<T, W> {
    #[inline]
    pub(crate) fn new(first: *mut T, len: usize, window: W) -> Self {
        RawSlice { first, len, window }
    }

    /// The elements that are on the device.
    #[inline]
    pub fn mapped(&self) -> Range<usize> {
        self.window.range(self.len)
    }

    /// All the elements, which must be on the device.
    #[inline]
    pub(crate) fn whole(&self, by: AccessSite) -> *mut [T] {
        let mapped = self.mapped();
        if mapped.len() != self.len {
            by.fail("all of `{name}` is used here, but only {0}..{1} is mapped", mapped.start, mapped.end);
        }
        ptr::slice_from_raw_parts_mut(self.first, self.len)
    }
}

impl<T, W> Extent for RawSlice<T, W> {
    #[inline]
    fn extent(&self) -> usize {
        self.len
    }
}

// SAFETY: the index is checked against the length and the window.
unsafe impl<T, W: Window, I: Position> RawIndex<I> for RawSlice<T, W> {
    type Output = I::Output<T>;
    type Coordinates = Nested<1>;
    #[inline]
    fn find(&self, index: I, by: AccessSite) -> Found<Self::Output, Nested<1>> {
        let range = index.checked(self.len, by);
        let first = self.first.wrapping_add(self.window.offset(&range, by));
        let count = range.end.wrapping_sub(range.start);
        Found::new(I::pointer(first, count), Nested([range.start]), count)
    }
}

impl<T, W: Window> Elements for RawSlice<T, W> {
    type Element = T;
    type Storage = Self;
    #[inline]
    fn storage(&self) -> &Self {
        self
    }
}

/// A variable that a `parallel_for` can write by index.
///
/// # Safety
/// `raw` gives just the elements that `&mut self` may use.
pub unsafe trait Writable {
    /// Its elements.
    type Raw: Copy;
    /// Its elements, with no lifetime.
    ///
    /// # Safety
    /// The result is used only while `self` stays borrowed.
    unsafe fn raw(&mut self) -> Self::Raw;

    /// Its elements, borrowed for a loop. The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_lend(&mut self) -> Lent<'_, Self::Raw> {
        // SAFETY: the result keeps `self` borrowed.
        Lent(unsafe { self.raw() }, PhantomData)
    }
}

// SAFETY: the raw slice has this slice's own pointer and length.
unsafe impl<T> Writable for [T] {
    type Raw = RawSlice<T>;
    #[inline]
    unsafe fn raw(&mut self) -> RawSlice<T> {
        RawSlice::new(self.as_mut_ptr(), self.len(), Whole)
    }
}

/// A [`RawIndex`], and the exclusive borrow that it stands for.
#[derive(Clone, Copy)]
pub struct Lent<'a, B>(pub(crate) B, pub(crate) PhantomData<&'a mut ()>);

impl<B: Elements> Lent<'_, B> {
    /// See [`Elements::pitch`].
    #[inline]
    pub fn pitch(&self, axis: usize) -> i64 {
        self.0.pitch(axis)
    }
}

impl<T, W: Window> Lent<'_, RawSlice<T, W>> {
    /// A slice of length `len`, of which `window` is on the device, from `first` on.
    ///
    /// # Safety
    /// On the device that runs the loop, those elements are valid and the loop's alone.
    #[inline]
    pub unsafe fn new(first: *mut T, len: usize, window: W) -> Self {
        Lent(RawSlice::new(first, len, window), PhantomData)
    }

    /// The elements that are on the device.
    #[inline]
    pub fn mapped(&self) -> Range<usize> {
        self.0.mapped()
    }

    /// The numbers that a footprint must assign for the upload to be skipped.
    #[inline]
    pub fn overwritable(&self) -> Range<usize> {
        self.mapped()
    }

    /// Where they are.
    #[inline]
    pub fn addresses(&self) -> *const [T] {
        ptr::slice_from_raw_parts(self.0.first, self.mapped().len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::catch_unwind;

    #[test]
    fn a_bad_range_is_reported_with_a_slices_numbers() {
        for (start, end, wanted) in [
            (5, 7, "start index 5 "),
            (5, 2, "start index 5 "),
            (4, 7, "end index 7 "),
            (3, 2, "at 3 but ends at 2"),
        ] {
            let panic = catch_unwind(|| (start..end).checked(4, AccessSite::write("x"))).unwrap_err();
            let message = panic.downcast_ref::<String>().unwrap();
            assert!(message.contains(wanted), "{message}");
        }
    }
}
