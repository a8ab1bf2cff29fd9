//! `f64` and `Complex<f64>` on the tensor cores, which keep full precision for them.
//!
//! A complex product is a real one in disguise. Read `A` and `C` as real matrices of twice the width, and let
//! each `x + iy` of `B` stand for the block `[[x, y], [-y, x]]`. Only the loading of `B`'s fragments differs.

use super::{
    Element, Shape,
    pipeline::{self, Core},
    view::{Copiers, Output, Row, View, cell, inputs},
};
use num_complex::Complex64;
use omp::{nvidia::mma, prelude::*};
use std::marker::PhantomData;

/// An element that is made of `f64`s.
pub trait Doubles: Element {
    const PARTS: usize = size_of::<Self>() / 8;

    /// Stores two neighbouring sums, the first of them in real column `column`.
    ///
    /// # Safety
    /// As for [`Output::put`].
    unsafe fn put<const PLAIN: bool>(c: Output<Self>, row: usize, column: usize, sums: [f64; 2]);

    /// Whether `put::<true>` may be used on these rows and columns.
    fn is_plain(c: Output<Self>, size: [usize; 2]) -> bool;
}

impl Doubles for f64 {
    #[inline(always)]
    unsafe fn put<const PLAIN: bool>(c: Output<f64>, row: usize, column: usize, sums: [f64; 2]) {
        // SAFETY: the caller gives a valid matrix and two elements that are this thread's alone. If `PLAIN`,
        // it has asked `is_plain`, and `column` is even.
        unsafe { c.put::<2, PLAIN>(row, column, sums) }
    }

    #[inline(always)]
    fn is_plain(c: Output<f64>, size: [usize; 2]) -> bool {
        c.is_plain::<2>(size)
    }
}

impl Doubles for Complex64 {
    #[inline(always)]
    unsafe fn put<const PLAIN: bool>(c: Output<Self>, row: usize, column: usize, [re, im]: [f64; 2]) {
        // SAFETY: the caller gives a valid matrix and an element that is this thread's alone. If `PLAIN`, it
        // has asked `is_plain`.
        unsafe { c.put::<1, PLAIN>(row, column / 2, [Complex64::new(re, im)]) }
    }

    #[inline(always)]
    fn is_plain(c: Output<Self>, size: [usize; 2]) -> bool {
        c.is_plain::<1>(size)
    }
}

/// A strip's depth, in `f64`s of a row of `A`.
const DEPTH: usize = 16;

/// A team computes `M x N` real sums, and each warp `ROWS x COLUMNS` blocks of 16 by 8.
pub struct Mma<T, const M: usize, const N: usize, const ROWS: usize, const COLUMNS: usize>(PhantomData<T>);

/// A complex `B` fills half its rows.
#[repr(C)]
pub struct Stage<const M: usize, const N: usize> {
    a: [Row<f64, DEPTH>; M],
    b: [Row<f64, N>; DEPTH],
}

impl<T, const M: usize, const N: usize, const ROWS: usize, const COLUMNS: usize> Mma<T, M, N, ROWS, COLUMNS> {
    /// The first row and real column of the thread's warp, and its lane's `row` and `slot` (see [`mma`]).
    #[inline(always)]
    fn place(thread: usize) -> [usize; 4] {
        let warp = thread / 32;
        let lane = thread % 32;
        let warps_across = N / (8 * COLUMNS);
        [warp / warps_across * 16 * ROWS, warp % warps_across * 8 * COLUMNS, lane / 4, lane % 4]
    }
}

#[offload]
impl<T: Doubles, const M: usize, const N: usize, const ROWS: usize, const COLUMNS: usize> Core
    for Mma<T, M, N, ROWS, COLUMNS>
{
    type Element = T;
    type Stage = Stage<M, N>;
    type Fragment = ([[f64; 2]; ROWS], [f64; COLUMNS]);
    type Sums = [[[f64; 4]; COLUMNS]; ROWS];

    const TILE: [usize; 2] = [M, N / T::PARTS];
    const DEPTH: usize = DEPTH / T::PARTS;
    const STEPS: usize = DEPTH / 4;
    const THREADS: usize = M * N / (4 * ROWS * COLUMNS);
    const TEAMS: usize = 2;

    #[inline(always)]
    fn is_aligned(a: View<T>, b: View<T>) -> bool {
        a.split::<f64>().is_aligned::<2>() & b.split::<f64>().is_aligned::<2>()
    }

    #[inline(always)]
    unsafe fn fetch<const WHOLE: bool>(thread: usize, stage: *mut Self::Stage, a: View<T>, b: View<T>) {
        let a = a.split();
        let b = b.split();
        let copiers = Copiers { thread, threads: Self::THREADS, across: 32 };
        // SAFETY: the caller gives a stage that no thread is reading, and valid matrices that are aligned and
        // cover the strip if `WHOLE`. `cell` gives each run a place of its own in the stage.
        unsafe {
            let (to_a, to_b) = (&raw mut (*stage).a, &raw mut (*stage).b);
            let (to_a, to_b) = (|row, column| cell(to_a, row, column), |row, column| cell(to_b, row, column));
            if WHOLE {
                a.fetch::<2, true>([M, DEPTH], copiers, to_a);
                b.fetch::<2, true>([Self::DEPTH, N], copiers, to_b);
            } else {
                a.fetch::<1, false>([M, DEPTH], copiers, to_a);
                b.fetch::<1, false>([Self::DEPTH, N], copiers, to_b);
            }
        }
    }

    #[inline(always)]
    unsafe fn load(thread: usize, stage: *mut Self::Stage, step: usize) -> Self::Fragment {
        let [top, left, row, slot] = Self::place(thread);
        // In the second row of a complex element's block, its parts change places and the first is negated.
        let is_second = slot % T::PARTS;
        let sign = ((is_second & !row & 1) as u64) << 63;
        let (mut a, mut b) = ([[0.0; 2]; ROWS], [0.0; COLUMNS]);
        // SAFETY: the caller has waited for the stage, and `place` and a `step` below `STEPS` keep the
        // elements inside it.
        unsafe {
            let from_a = cell(&raw mut (*stage).a, top + row, slot);
            let from_b = cell(&raw mut (*stage).b, slot / T::PARTS, left + (row ^ is_second));
            #[unroll]
            for i in 0..2 * ROWS {
                a[i / 2][i % 2] = *from_a.cast::<Row<f64, DEPTH>>().add(8 * i).cast::<f64>().add(4 * step);
            }
            #[unroll]
            for (j, value) in b.iter_mut().enumerate() {
                let bits = *from_b.cast::<Row<f64, N>>().add(4 * step / T::PARTS).cast::<u64>().add(8 * j);
                *value = f64::from_bits(bits ^ sign);
            }
        }
        (a, b)
    }

    #[inline(always)]
    unsafe fn multiply(sums: &mut Self::Sums, (a, b): &Self::Fragment) {
        #[unroll]
        for i in 0..ROWS {
            #[unroll]
            for j in 0..COLUMNS {
                // SAFETY: the caller brings the whole team here, and so every lane of this warp.
                unsafe { mma::m16n8k4_f64(&mut sums[i][j], a[i], b[j]) };
            }
        }
    }

    #[inline(always)]
    fn is_plain(c: Output<T>) -> bool {
        T::is_plain(c, Self::TILE)
    }

    #[inline(always)]
    unsafe fn store<const PLAIN: bool>(thread: usize, sums: &Self::Sums, c: Output<T>) {
        let [top, left, row, slot] = Self::place(thread);
        let c = c.skip(top + row, (left + 2 * slot) / T::PARTS);
        #[unroll]
        for i in 0..2 * ROWS {
            #[unroll]
            for (j, block) in sums[i / 2].iter().enumerate() {
                // SAFETY: the caller gives a valid tile that is this team's alone, for which `is_plain` has
                // said yes if `PLAIN`. `place` gives each thread its own elements, in aligned runs.
                unsafe { T::put::<PLAIN>(c, 8 * i, 8 * j, [block[i % 2 * 2], block[i % 2 * 2 + 1]]) };
            }
        }
    }
}

/// # Safety
/// The slices pass [`Shape::check`], and `C` is not empty.
#[target(map(to: a, b), map(tofrom: c))]
pub unsafe fn gemm<T: Doubles, K: Core<Element = T>, const STAGES: usize>(
    shape: Shape,
    scale: [T::Sum; 2],
    a: &[T],
    b: &[T],
    c: &mut [T],
) {
    #[teams_parallel(
        arch(sm_90),
        num_teams(shape.tiles(K::TILE)),
        num_threads(K::THREADS),
        launch_bounds(K::THREADS, K::TEAMS)
    )]
    {
        #[team_shared]
        let ring: Shared<[K::Stage; STAGES]>;
        let c = Output::new(shape, scale, c.as_mut_ptr());
        // SAFETY: the caller has checked the slices against the shape. The clauses give each tile one team of
        // `K::THREADS` threads, which all come here with the same ring.
        unsafe { pipeline::run::<K, STAGES>(ring.as_mut_ptr(), shape, inputs(shape, a, b), c) };
    }
}
