//! Slices of rows, whose elements a loop reaches as `x[i][j]` or `x[i][j][k]`.

use super::raw::{AccessSite, Found, Nested, RawIndex, RawSlice, Whole, Window};
use std::ptr;

/// An element that is itself indexed, as in `matrix[i][j]`.
///
/// # Safety
/// `elements` gives memory that no other row has.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row whose elements different iterations can write",
    note = "arrays, `Vec`s, boxed slices and `&mut [T]` are; if one iteration has the whole row, borrow it first: `let row = &mut x[i];`"
)]
pub unsafe trait Row {
    /// What it holds.
    type Element;
    /// The length, if the type has it.
    const LEN: Option<usize> = None;
    /// Its elements, found without borrowing them.
    ///
    /// # Safety
    /// `row` is valid, and writable by the caller's loop.
    unsafe fn elements(row: *mut Self) -> *mut [Self::Element];
}

// SAFETY: an array holds its elements.
unsafe impl<T, const N: usize> Row for [T; N] {
    type Element = T;
    const LEN: Option<usize> = Some(N);
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        row
    }
}

// SAFETY: a `Vec` owns its buffer.
unsafe impl<T> Row for Vec<T> {
    type Element = T;
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        // SAFETY: no iteration changes the `Vec` itself, and `as_ptr` does not borrow its buffer.
        let row = unsafe { &*row };
        ptr::slice_from_raw_parts_mut(row.as_ptr().cast_mut(), row.len())
    }
}

// SAFETY: a box owns its slice.
unsafe impl<T> Row for Box<[T]> {
    type Element = T;
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        // SAFETY: the caller passes a valid row. Only its pointer is read, and no element is borrowed.
        unsafe { &raw mut **row }
    }
}

// SAFETY: the reference is exclusive.
unsafe impl<T> Row for &mut [T] {
    type Element = T;
    #[inline]
    unsafe fn elements(row: *mut Self) -> *mut [T] {
        // SAFETY: the caller passes a valid row. Only its pointer is read, and no element is borrowed.
        unsafe { &raw mut **row }
    }
}

/// Element `index` of `row`.
///
/// # Safety
/// `row` is valid, and writable by the caller's loop.
#[inline]
unsafe fn in_row<R: Row>(row: *mut R, index: usize, by: AccessSite) -> *mut R::Element {
    // SAFETY: the caller passes such a row.
    let row = unsafe { R::elements(row) };
    RawSlice::new(row.cast::<R::Element>(), row.len(), Whole).find(index, by).pointer
}

// SAFETY: both coordinates are checked, and rows are disjoint.
unsafe impl<R: Row, W: Window> RawIndex<Nested<2>> for RawSlice<R, W> {
    type Output = R::Element;
    type Coordinates = Nested<2>;
    #[inline]
    fn find(&self, first @ Nested([i, j]): Nested<2>, by: AccessSite) -> Found<R::Element, Nested<2>> {
        // SAFETY: the row is in the slice, which the loop may write.
        Found::new(unsafe { in_row(self.find(i, by).pointer, j, by) }, first, 1)
    }
}

// SAFETY: all three coordinates are checked, and rows are disjoint.
unsafe impl<P: Row<Element = R>, R: Row, W: Window> RawIndex<Nested<3>> for RawSlice<P, W> {
    type Output = R::Element;
    type Coordinates = Nested<3>;
    #[inline]
    fn find(&self, first @ Nested([i, j, k]): Nested<3>, by: AccessSite) -> Found<R::Element, Nested<3>> {
        // SAFETY: the row is in one of the slice's planes, which the loop may write.
        Found::new(unsafe { in_row(self.find(Nested([i, j]), by).pointer, k, by) }, first, 1)
    }
}

/// An element of a slice that is indexed `N` times in a row.
pub trait Nesting<const N: usize>: Sized {
    /// The greatest length at each depth of a slice of `len`. It calls `slice` only if the types do not tell.
    fn extents<'a>(len: usize, slice: impl Fn() -> &'a [Self]) -> [usize; N]
    where
        Self: 'a;
}

fn longest<'a, R: Row + AsRef<[R::Element]> + 'a, I: Iterator<Item = &'a R>>(
    rows: impl FnOnce() -> I,
) -> usize {
    R::LEN.unwrap_or_else(|| rows().map(|row| row.as_ref().len()).max().unwrap_or(0))
}

impl<T> Nesting<1> for T {
    fn extents<'a>(len: usize, _: impl Fn() -> &'a [T]) -> [usize; 1]
    where
        T: 'a,
    {
        [len]
    }
}

impl<R: Row + AsRef<[R::Element]>> Nesting<2> for R {
    fn extents<'a>(len: usize, slice: impl Fn() -> &'a [R]) -> [usize; 2]
    where
        R: 'a,
    {
        [len, longest(|| slice().iter())]
    }
}

impl<P: Row<Element = R> + AsRef<[R]>, R: Row + AsRef<[R::Element]>> Nesting<3> for P {
    fn extents<'a>(len: usize, slice: impl Fn() -> &'a [P]) -> [usize; 3]
    where
        P: 'a,
    {
        [len, longest(|| slice().iter()), longest(|| slice().iter().flat_map(P::as_ref))]
    }
}
