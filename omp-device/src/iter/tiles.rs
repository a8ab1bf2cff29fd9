//! Disjoint two-dimensional views of a row-major matrix.

use super::{Items, Space};
use crate::ownership::{
    measures::{self, Measure},
    raw::{AccessSite, Elements, Extent, Found, RawIndex, Writable},
};
use std::{
    marker::PhantomData,
    ops::{Index, IndexMut},
};

/// Cuts a matrix into tiles.
pub trait TilesMut<T> {
    /// The tiles of a row-major matrix whose rows have `width` elements, row by row. Each has `shape` rows and
    /// columns, except where the matrix ends.
    ///
    /// # Panics
    /// If a side of `shape` is zero, or the slice is not made of whole rows.
    fn tiles_mut<'a>(&'a mut self, width: usize, shape: [usize; 2]) -> impl Iterator<Item = Tile<'a, T>>
    where
        T: 'a;
}

impl<T> TilesMut<T> for [T] {
    #[track_caller]
    fn tiles_mut<'a>(&'a mut self, width: usize, shape: [usize; 2]) -> impl Iterator<Item = Tile<'a, T>>
    where
        T: 'a,
    {
        // SAFETY: the items are this slice, which is borrowed with `&mut` for `'a`.
        let tiles = unsafe { Items::<&mut T>::new(self.as_mut_ptr(), self.len()) }.tiles(width, shape);
        // SAFETY: each tile is made once.
        (0..tiles.trips()).map(move |k| unsafe { tiles.item(k) })
    }
}

/// A rectangle of a matrix, indexed by `[row, column]` from its own corner.
pub struct Tile<'a, T> {
    elements: RawTile<T>,
    borrow: PhantomData<&'a mut T>,
}

impl<T> Tile<'_, T> {
    /// The matrix's row and column at which it starts.
    #[inline]
    pub fn origin(&self) -> [usize; 2] {
        self.elements.origin
    }

    /// Its numbers of rows and columns.
    #[inline]
    pub fn shape(&self) -> [usize; 2] {
        self.elements.shape
    }
}

impl<T> Index<[usize; 2]> for Tile<'_, T> {
    type Output = T;
    #[inline]
    #[track_caller]
    fn index(&self, at: [usize; 2]) -> &T {
        // SAFETY: the element is the tile's.
        unsafe { &*self.elements.find(at, AccessSite::read("tile")).pointer }
    }
}

impl<T> IndexMut<[usize; 2]> for Tile<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: [usize; 2]) -> &mut T {
        // SAFETY: the element is the tile's.
        unsafe { &mut *self.elements.find(at, AccessSite::write("tile")).pointer }
    }
}

// SAFETY: the rectangle is the tile's own.
unsafe impl<T> Writable for Tile<'_, T> {
    type Raw = RawTile<T>;
    #[inline]
    unsafe fn raw(&mut self) -> RawTile<T> {
        self.elements
    }
}

/// A tile's elements, without its borrow.
pub struct RawTile<T> {
    first: *mut T,
    stride: usize,
    pub(crate) origin: [usize; 2],
    pub(crate) shape: [usize; 2],
}

always_copy!([T] RawTile<T>);
// SAFETY: it stands for a `&mut [T]`, whose elements different threads may read or write.
unsafe impl<T: Send + Sync> Send for RawTile<T> {}
// SAFETY: threads that share it get only what they would from a `&mut [T]` split among them.
unsafe impl<T: Send + Sync> Sync for RawTile<T> {}

// SAFETY: both coordinates are checked, and a row is no longer than the stride.
unsafe impl<T> RawIndex<[usize; 2]> for RawTile<T> {
    type Output = T;
    type Coordinates = [usize; 2];
    #[inline]
    fn find(&self, first @ [row, column]: [usize; 2], by: AccessSite) -> Found<T, [usize; 2]> {
        if row >= self.shape[0] {
            by.fail("index out of bounds: `{name}` has {0} rows but the row is {1}", self.shape[0], row);
        }
        if column >= self.shape[1] {
            by.fail(
                "index out of bounds: `{name}` has {0} columns but the column is {1}",
                self.shape[1],
                column,
            );
        }
        // SAFETY: the row and the column were just checked, so the element is in the matrix.
        Found::new(unsafe { self.first.add(row * self.stride + column) }, first, 1)
    }
}

impl<T> Elements for RawTile<T> {
    type Element = T;
    type Storage = Self;
    #[inline]
    fn storage(&self) -> &Self {
        self
    }
}

/// The iteration space of [`TilesMut::tiles_mut`].
pub struct Tiles<'a, T> {
    items: Items<&'a mut T>,
    matrix: [usize; 2],
    shape: [usize; 2],
    across: usize,
}

always_copy!([T] Tiles<'_, T>);

impl<'a, T> Tiles<'a, T> {
    #[track_caller]
    pub(crate) fn new(items: Items<&'a mut T>, width: usize, shape: [usize; 2]) -> Self {
        assert!(shape[0] != 0 && shape[1] != 0, "a tile's sides must be non-zero");
        assert!(items.len.is_multiple_of(width), "the slice must hold whole rows of the given width");
        let height = items.len.checked_div(width).unwrap_or(0);
        Tiles { items, matrix: [height, width], shape, across: width.div_ceil(shape[1]) }
    }
}

// SAFETY: the tiles partition the matrix.
unsafe impl<'a, T> Space for Tiles<'a, T> {
    type Item = Tile<'a, T>;
    type Counters = ();
    #[inline]
    fn trips(&self) -> usize {
        self.matrix[0].div_ceil(self.shape[0]) * self.across
    }
    #[inline]
    unsafe fn item(&self, k: usize) -> Tile<'a, T> {
        let [height, width] = self.matrix;
        let [row, column] = [k / self.across * self.shape[0], k % self.across * self.shape[1]];
        let elements = RawTile {
            // SAFETY: the caller passes a `k` below the trip count, so the corner is in the matrix.
            first: unsafe { self.items.first.add(row * width + column) },
            stride: width,
            origin: [row, column],
            shape: [self.shape[0].min(height - row), self.shape[1].min(width - column)],
        };
        Tile { elements, borrow: PhantomData }
    }
    #[inline]
    fn counters(&self) {}
}

impl<T> Extent for RawTile<T> {
    #[inline]
    fn extent(&self) -> usize {
        self.shape[0]
    }
}

macro_rules! measures {
    ($($name:ident)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T> Measure<measures::$name> for RawTile<T> {
            type Output<'a> = [usize; 2] where T: 'a;
            #[inline]
            fn measure(&self) -> [usize; 2] {
                self.$name
            }
        }
    )*};
}
measures!(shape origin);
