//! The spaces of a slice: its elements, and runs of them.

use super::{Space, tiles::Tiles};
use std::{marker::PhantomData, slice};

/// `&T` or `&mut T`, as the item of a loop over a slice.
pub trait Reference {
    /// `T`.
    type Element;
    /// `&[T]` or `&mut [T]`.
    type Slice;
    /// Whether it is `&`.
    const IS_SHARED: bool;
    /// # Safety
    /// As for dereferencing.
    unsafe fn one(at: *mut Self::Element) -> Self;
    /// # Safety
    /// As for [`slice::from_raw_parts`].
    unsafe fn many(at: *mut Self::Element, len: usize) -> Self::Slice;
}

impl<'a, T> Reference for &'a T {
    type Element = T;
    type Slice = &'a [T];
    const IS_SHARED: bool = true;
    #[inline]
    unsafe fn one(at: *mut T) -> Self {
        // SAFETY: the caller passes a valid element that nothing writes for `'a`.
        unsafe { &*at }
    }
    #[inline]
    unsafe fn many(at: *mut T, len: usize) -> &'a [T] {
        // SAFETY: the caller passes valid elements that nothing writes for `'a`.
        unsafe { slice::from_raw_parts(at, len) }
    }
}

impl<'a, T> Reference for &'a mut T {
    type Element = T;
    type Slice = &'a mut [T];
    const IS_SHARED: bool = false;
    #[inline]
    unsafe fn one(at: *mut T) -> Self {
        // SAFETY: the caller passes a valid element that nothing else uses for `'a`.
        unsafe { &mut *at }
    }
    #[inline]
    unsafe fn many(at: *mut T, len: usize) -> &'a mut [T] {
        // SAFETY: the caller passes valid elements that nothing else uses for `'a`.
        unsafe { slice::from_raw_parts_mut(at, len) }
    }
}

/// The elements of a slice, each as an `R`.
pub struct Items<R: Reference> {
    pub(crate) first: *mut R::Element,
    pub(crate) len: usize,
    /// Null. A kernel has to load it just if the host made these items, and then shared ones never change.
    witness: *const (),
    borrow: PhantomData<R>,
}

always_copy!([R: Reference] Items<R>);
// SAFETY: other threads get only `R`s from it.
unsafe impl<R: Reference + Send> Send for Items<R> {}
// SAFETY: each `R` that a thread makes of it is its own, and may be sent.
unsafe impl<R: Reference + Send> Sync for Items<R> {}

impl<R: Reference> Items<R> {
    /// # Safety
    /// On the device that runs the loop, `first` starts `len` elements that are borrowed as `R` says.
    #[inline]
    pub unsafe fn new(first: *mut R::Element, len: usize) -> Self {
        Items { first, len, witness: std::ptr::null(), borrow: PhantomData }
    }

    /// Where the elements are.
    #[inline]
    pub fn addresses(&self) -> *const [R::Element] {
        std::ptr::slice_from_raw_parts(self.first, self.len)
    }

    #[inline(always)]
    fn first(&self) -> *mut R::Element {
        // SAFETY: `new` was given a slice's start. Without this, an `Option` of an item would have to be tested.
        unsafe { std::hint::assert_unchecked(!self.first.is_null()) };
        if R::IS_SHARED {
            crate::markers::read_only(self.first.cast(), self.witness);
        }
        self.first
    }

    /// As [`slice::chunks`] and [`slice::chunks_mut`].
    #[inline]
    #[track_caller]
    pub fn chunks(self, size: usize) -> Chunks<R> {
        assert!(size != 0, "chunk size must be non-zero");
        Chunks { items: self, size, step: size, trips: self.len.div_ceil(size) }
    }

    /// As [`slice::chunks_exact`] and [`slice::chunks_exact_mut`].
    #[inline]
    #[track_caller]
    pub fn chunks_exact(self, size: usize) -> Chunks<R> {
        Chunks { trips: self.len / size.max(1), ..self.chunks(size) }
    }
}

impl<'a, T> Items<&'a T> {
    /// As [`slice::windows`].
    #[inline]
    #[track_caller]
    pub fn windows(self, size: usize) -> Chunks<&'a T> {
        assert!(size != 0, "window size must be non-zero");
        Chunks { items: self, size, step: 1, trips: self.len.saturating_sub(size - 1) }
    }
}

impl<'a, T> Items<&'a mut T> {
    /// As [`TilesMut::tiles_mut`](crate::iter::tiles::TilesMut::tiles_mut).
    #[inline]
    #[track_caller]
    pub fn tiles(self, width: usize, shape: [usize; 2]) -> Tiles<'a, T> {
        Tiles::new(self, width, shape)
    }
}

// SAFETY: each item is another element.
unsafe impl<R: Reference> Space for Items<R> {
    type Item = R;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        self.len
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> R {
        // SAFETY: the caller passes a `k` below the length, and makes each `&mut` only once.
        unsafe { R::one(self.first().add(k)) }
    }
    #[inline]
    fn counters(&self) {}
}

/// Runs of a slice's elements.
pub struct Chunks<R: Reference> {
    items: Items<R>,
    size: usize,
    step: usize,
    trips: usize,
}

always_copy!([R: Reference] Chunks<R>);

// SAFETY: the step is the size, except in `windows`, whose items are shared.
unsafe impl<R: Reference> Space for Chunks<R> {
    type Item = R::Slice;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        self.trips
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> R::Slice {
        let start = k.wrapping_mul(self.step);
        // SAFETY: the caller passes a `k` below the trip count, so the run starts in the slice. It is cut off at its
        // end.
        unsafe { R::many(self.items.first().add(start), self.size.min(self.items.len.wrapping_sub(start))) }
    }
    #[inline]
    fn counters(&self) {}
}
