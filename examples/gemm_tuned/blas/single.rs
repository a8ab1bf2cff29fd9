//! `f32` on the ordinary floating-point units: the tensor cores would round the operands to 10 bits.

use super::{
    Shape,
    pipeline::{self, Core},
    view::{Copiers, Output, Row, View, cell, inputs},
};
use omp::{prelude::*, vector};

/// A team computes `M x N` elements in strips of depth `K`, and each thread `ROWS x COLUMNS` runs of four by
/// four. A warp's lanes stand in 4 rows of 8, so each of its loads from team memory touches no bank twice.
pub struct Fma<const M: usize, const N: usize, const K: usize, const ROWS: usize, const COLUMNS: usize>;

/// `A`'s strip is transposed on its way in, so that both have a row for each step.
#[repr(C)]
pub struct Stage<const M: usize, const N: usize, const K: usize> {
    a: [Row<f32, M>; K],
    b: [Row<f32, N>; K],
}

impl<const M: usize, const N: usize, const K: usize, const ROWS: usize, const COLUMNS: usize>
    Fma<M, N, K, ROWS, COLUMNS>
{
    /// The thread's first row and column. Its further runs are 16 rows and 32 columns apart.
    #[inline(always)]
    fn place(thread: usize) -> [usize; 2] {
        let warp = thread / 32;
        let lane = thread % 32;
        let warps_across = N / (32 * COLUMNS);
        [warp / warps_across * 16 * ROWS + lane / 8 * 4, warp % warps_across * 32 * COLUMNS + lane % 8 * 4]
    }
}

#[offload]
impl<const M: usize, const N: usize, const K: usize, const ROWS: usize, const COLUMNS: usize> Core
    for Fma<M, N, K, ROWS, COLUMNS>
{
    type Element = f32;
    type Stage = Stage<M, N, K>;
    type Fragment = ([[f32; 4]; ROWS], [[f32; 4]; COLUMNS]);
    type Sums = [[[[f32; 4]; COLUMNS]; 4]; ROWS];

    const TILE: [usize; 2] = [M, N];
    const DEPTH: usize = K;
    const STEPS: usize = K;
    const THREADS: usize = M * N / (16 * ROWS * COLUMNS);
    const TEAMS: usize = if M * N > 128 * 128 { 1 } else { 2 };

    #[inline(always)]
    fn is_aligned(_: View<f32>, b: View<f32>) -> bool {
        b.is_aligned::<4>()
    }

    #[inline(always)]
    unsafe fn fetch<const WHOLE: bool>(thread: usize, stage: *mut Self::Stage, a: View<f32>, b: View<f32>) {
        // SAFETY: the caller gives a stage that no thread is reading, and valid matrices that are aligned and
        // cover the strip if `WHOLE`. `cell` gives each run a place of its own in the stage.
        unsafe {
            let (to_a, to_b) = (&raw mut (*stage).a, &raw mut (*stage).b);
            let copiers = |across| Copiers { thread, threads: Self::THREADS, across };
            // Eight across read whole sectors, and four rows of eight write to 32 different banks.
            a.fetch::<1, WHOLE>([M, K], copiers(8), |row, column| cell(to_a, column, row));
            match WHOLE {
                true => b.fetch::<4, true>([K, N], copiers(32), |row, column| cell(to_b, row, column)),
                false => b.fetch::<1, false>([K, N], copiers(32), |row, column| cell(to_b, row, column)),
            }
        }
    }

    #[inline(always)]
    unsafe fn load(thread: usize, stage: *mut Self::Stage, step: usize) -> Self::Fragment {
        let [row, column] = Self::place(thread);
        let (mut a, mut b) = ([[0.0; 4]; ROWS], [[0.0; 4]; COLUMNS]);
        // SAFETY: the runs lie in the stage, at multiples of four.
        unsafe {
            #[unroll]
            for (i, run) in a.iter_mut().enumerate() {
                *run = vector::load(cell(&raw mut (*stage).a, step, row + 16 * i));
            }
            #[unroll]
            for (j, run) in b.iter_mut().enumerate() {
                *run = vector::load(cell(&raw mut (*stage).b, step, column + 32 * j));
            }
        }
        (a, b)
    }

    #[inline(always)]
    unsafe fn multiply(sums: &mut Self::Sums, (a, b): &Self::Fragment) {
        #[unroll]
        for i in 0..4 * ROWS {
            #[unroll]
            for j in 0..4 * COLUMNS {
                // Back and forth, so that each multiply-add shares an operand with the one before it.
                let j = if i % 2 == 0 { j } else { 4 * COLUMNS - 1 - j };
                let sum = &mut sums[i / 4][i % 4][j / 4][j % 4];
                *sum = a[i / 4][i % 4].mul_add(b[j / 4][j % 4], *sum);
            }
        }
    }

    #[inline(always)]
    fn is_plain(c: Output<f32>) -> bool {
        c.is_plain::<4>([M, N])
    }

    #[inline(always)]
    unsafe fn store<const PLAIN: bool>(thread: usize, sums: &Self::Sums, c: Output<f32>) {
        let [row, column] = Self::place(thread);
        let c = c.skip(row, column);
        #[unroll]
        for i in 0..4 * ROWS {
            #[unroll]
            for (j, &run) in sums[i / 4][i % 4].iter().enumerate() {
                // SAFETY: the caller gives a valid tile that is this team's alone, for which `is_plain` has
                // said yes if `PLAIN`. `place` gives each thread its own elements, in aligned runs.
                unsafe { c.put::<4, PLAIN>(i / 4 * 16 + i % 4, 32 * j, run) };
            }
        }
    }
}

/// # Safety
/// The slices pass [`Shape::check`], and `C` is not empty.
#[target(map(to: a, b), map(tofrom: c))]
pub unsafe fn gemm<K: Core<Element = f32>, const STAGES: usize>(
    shape: Shape,
    scale: [f32; 2],
    a: &[f32],
    b: &[f32],
    c: &mut [f32],
) {
    #[teams_parallel(
        arch(sm_80),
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
