//! Matrices in device memory, as a kernel sees them.

use super::{Element, Shape};
use num_traits::Zero;
use omp::{nvidia::cp_async, prelude::*, vector};

/// A matrix from some element on, down and to the right. It may be empty.
#[derive(Clone, Copy)]
pub struct View<T> {
    start: *const T,
    rows: usize,
    columns: usize,
    stride: usize,
}

#[offload]
impl<T: Pod> View<T> {
    /// The part from this row and column on.
    #[inline(always)]
    pub fn skip(self, row: usize, column: usize) -> Self {
        let (rows, columns) = (self.rows.saturating_sub(row), self.columns.saturating_sub(column));
        View { start: self.at(row, column), rows, columns, stride: self.stride }
    }

    /// The same matrix, with each element as several `U`s.
    #[inline(always)]
    pub fn split<U>(self) -> View<U> {
        let parts = size_of::<T>() / size_of::<U>();
        View {
            start: self.start.cast(),
            rows: self.rows,
            columns: self.columns * parts,
            stride: self.stride * parts,
        }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> *const T {
        self.start.wrapping_add(row.wrapping_mul(self.stride)).wrapping_add(column)
    }

    /// Whether it has at least this many rows and columns.
    #[inline(always)]
    pub fn covers(self, [rows, columns]: [usize; 2]) -> bool {
        (rows <= self.rows) & (columns <= self.columns)
    }

    /// Whether every row starts where a vector of `N` may.
    #[inline(always)]
    pub fn is_aligned<const N: usize>(self) -> bool {
        vector::is_aligned::<T, N>(self.start) & self.stride.is_multiple_of(N)
    }

    /// An element, or zero outside the matrix.
    ///
    /// # Safety
    /// The matrix is valid.
    #[inline(always)]
    pub unsafe fn get(self, row: usize, column: usize) -> T {
        // SAFETY: the caller ensures that the matrix is valid, and `covers` that the element is inside it.
        if self.covers([row + 1, column + 1]) { unsafe { self.at(row, column).read() } } else { T::zeroed() }
    }

    /// Starts this thread's share of the copies that bring the first `rows` and `columns` to team memory, in
    /// runs of `RUN` elements. `to` says where a run goes. The threads stand in rows of `copiers.across`.
    ///
    /// # Safety
    /// The matrix is valid. If `WHOLE`, it covers the tile and is aligned for `RUN`. If not, `RUN` is 1, and what
    /// lies outside it arrives as zeros. The places are as [`cp_async::copy`] needs them.
    #[inline(always)]
    pub unsafe fn fetch<const RUN: usize, const WHOLE: bool>(
        self,
        [rows, columns]: [usize; 2],
        copiers: Copiers,
        to: impl Fn(usize, usize) -> *mut T,
    ) {
        let across = copiers.across.min(columns / RUN).min(copiers.threads);
        let (down, right) = (copiers.threads / across, across * RUN);
        let row = copiers.thread / across;
        let column = copiers.thread % across * RUN;
        let mine = self.skip(row, column);
        // A bit for each of the thread's rows that is inside, because bits are quick to test.
        let inside = ((1_u64 << mine.rows.min(rows).div_ceil(down)) - 1) as u32;
        let mut from = mine.start;
        #[unroll]
        for i in 0..rows / down {
            #[unroll]
            for j in 0..columns / right {
                let to = to(row + i * down, column + j * right);
                let from = from.wrapping_add(j * right);
                let is_inside = (if j * right < mine.columns { inside } else { 0 }) >> i & 1 != 0;
                // SAFETY: the caller gives aligned places in team memory that nothing else uses, and a valid
                // matrix. If `WHOLE` it ensures that the run is inside that and aligned; if not, `is_inside`
                // guards the read.
                unsafe {
                    match WHOLE {
                        true => cp_async::copy::<[T; RUN]>(to.cast(), from.cast()),
                        false => cp_async::copy_or_zero(to, from, is_inside),
                    }
                }
            }
            from = from.wrapping_add(down.wrapping_mul(self.stride));
        }
    }
}

/// The threads that fetch a tile.
#[derive(Clone, Copy)]
pub struct Copiers {
    pub thread: usize,
    pub threads: usize,
    /// The most of them that share one row.
    pub across: usize,
}

/// The result, from some element on.
#[derive(Clone, Copy)]
pub struct Output<T: Element> {
    c: View<T>,
    alpha: T::Sum,
    beta: T::Sum,
}

#[offload]
impl<T: Element> Output<T> {
    /// All of `C`.
    #[inline(always)]
    pub fn new(shape: Shape, [alpha, beta]: [T::Sum; 2], c: *mut T) -> Self {
        Output { c: View { start: c, rows: shape.m, columns: shape.n, stride: shape.ldc }, alpha, beta }
    }

    /// The part from this row and column on.
    #[inline(always)]
    pub fn skip(self, row: usize, column: usize) -> Self {
        Output { c: self.c.skip(row, column), ..self }
    }

    /// Whether `put::<N, true>` may be used on these rows and columns.
    #[inline(always)]
    pub fn is_plain<const N: usize>(self, size: [usize; 2]) -> bool {
        self.c.covers(size) & self.c.is_aligned::<N>() & self.beta.is_zero()
    }

    /// Sets `N` neighbours to `alpha * sum + beta * old`, as far as they are inside the matrix. With a `beta`
    /// of zero the old values are not read, so a NaN among them does no harm.
    ///
    /// # Safety
    /// The matrix is valid, and these elements are this thread's alone. If `PLAIN`, `is_plain` has said yes
    /// for them, and `column` is a multiple of `N`.
    #[inline(always)]
    pub unsafe fn put<const N: usize, const PLAIN: bool>(self, row: usize, column: usize, sums: [T::Sum; N]) {
        if PLAIN {
            // SAFETY: with `PLAIN`, the caller ensures that the elements are this thread's, that `is_plain`
            // has said yes for them, and that `column` is a multiple of `N`.
            return unsafe { self.put_plain(row, column, sums, |sums| sums.map(T::narrow)) };
        }
        #[unroll]
        for (j, &sum) in sums.iter().enumerate() {
            // SAFETY: the caller ensures that the matrix is valid, and that these elements are this thread's
            // alone.
            unsafe { self.put_one(row, column + j, sum) };
        }
    }

    /// As `put::<N, true>`, for a kernel that has its own way to `narrow`.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn put_plain<const N: usize>(
        self,
        row: usize,
        column: usize,
        sums: [T::Sum; N],
        narrow: impl Fn([T::Sum; N]) -> [T; N],
    ) {
        // SAFETY: the caller ensures that the elements are this thread's alone and, by `is_plain` and a
        // `column` that is a multiple of `N`, that they are inside the matrix and aligned.
        unsafe { vector::store(self.c.at(row, column).cast_mut(), narrow(sums.map(|sum| self.alpha * sum))) }
    }

    /// As `put`, for one element.
    ///
    /// # Safety
    /// The matrix is valid, and the element is this thread's alone.
    #[inline(always)]
    pub unsafe fn put_one(self, row: usize, column: usize, sum: T::Sum) {
        if (row < self.c.rows) & (column < self.c.columns) {
            // SAFETY: the element is inside the matrix, as just tested, and the caller ensures that it is
            // this thread's.
            let element = unsafe { &mut *self.c.at(row, column).cast_mut() };
            let kept = if self.beta.is_zero() { T::Sum::zero() } else { self.beta * element.widen() };
            *element = T::narrow(self.alpha * sum + kept);
        }
    }
}

/// All of `A` and `B`.
#[inline(always)]
pub fn inputs<T>(shape: Shape, a: &[T], b: &[T]) -> [View<T>; 2] {
    let Shape { m, n, k, lda, ldb, .. } = shape;
    [
        View { start: a.as_ptr(), rows: m, columns: k, stride: lda },
        View { start: b.as_ptr(), rows: k, columns: n, stride: ldb },
    ]
}

/// A row of a tile in team memory. Its padding moves each row to other banks than its neighbours'.
#[repr(C)]
pub struct Row<T, const N: usize>([T; N], [T; 4]);

/// The address of an element in a tile of `Row`s.
#[inline(always)]
pub fn cell<T, const N: usize, const M: usize>(
    tile: *mut [Row<T, N>; M],
    row: usize,
    column: usize,
) -> *mut T {
    tile.cast::<Row<T, N>>().wrapping_add(row).cast::<T>().wrapping_add(column)
}
