//! `bf16` on Hopper's tensor cores, which are so fast that no thread has time to move their operands.
//!
//! One producer thread has the copy engine fill a ring of stages. Two warpgroups multiply them straight from
//! team memory. Each stage has a barrier that says it is full, and one that says it is empty again. There is
//! one team for each multiprocessor, so the producer is into the next tile while this one is being stored.
//!
//! `TEAMS` is 1 or 2. A cluster of two computes tiles that lie one above the other and so need the same strips
//! of `B`. Each producer then fetches half of a strip for both, and waits for the consumers of both.

use super::{Matrix, Shape, view::Output};
use half::bf16;
use omp::{
    Device,
    nvidia::{
        cluster,
        mbarrier::{self, Mbarrier},
        tensor_map,
        tma::{self, TensorMap},
        wgmma::{self, Descriptor},
    },
    prelude::*,
    ptx,
};

pub const TILE: [usize; 2] = [128, 256];

/// The copy engine's rows are 128 bytes. That is a strip's depth, and the width of each part of `B`'s strip.
const LINE: usize = 64;

const STAGES: usize = 4;
const CONSUMERS: usize = 2 * 128;
const THREADS: usize = CONSUMERS + 32;

type Part = [[bf16; LINE]; LINE];

#[repr(C, align(1024))]
struct Stage {
    /// One part for each warpgroup.
    a: [Part; TILE[0] / LINE],
    b: [Part; TILE[1] / LINE],
}

#[repr(C)]
struct Ring {
    stages: [Stage; STAGES],
    full: [Mbarrier; STAGES],
    empty: [Mbarrier; STAGES],
}

/// How many strips a thread has dealt with, over all its tiles. It may wrap.
#[derive(Clone, Copy)]
struct Turn(*mut Ring, u32);

impl Turn {
    #[inline(always)]
    fn next(self) -> Turn {
        Turn(self.0, self.1.wrapping_add(1))
    }

    /// How often the ring has come round.
    #[inline(always)]
    fn lap(self) -> u32 {
        self.1 / STAGES as u32
    }

    /// Its stage, and that stage's `full` and `empty` barriers.
    ///
    /// # Safety
    /// The ring is valid.
    #[inline(always)]
    unsafe fn slot(self) -> (*mut Stage, *mut Mbarrier, *mut Mbarrier) {
        let (ring, at) = (self.0, self.1 as usize % STAGES);
        // SAFETY: the caller ensures that the ring is valid, and `at` is below `STAGES`.
        unsafe { (&raw mut (*ring).stages[at], &raw mut (*ring).full[at], &raw mut (*ring).empty[at]) }
    }
}

/// The first row and column of each of this team's tiles.
#[inline(always)]
fn corners<const TEAMS: usize>(shape: Shape) -> impl Iterator<Item = [usize; 2]> {
    let stack = [TEAMS * TILE[0], TILE[1]];
    let rank = team_num() % TEAMS;
    let stacks = (team_num() / TEAMS..shape.tiles(stack)).step_by(num_teams() / TEAMS);
    stacks.map(move |at| shape.corner(stack, at)).map(move |[top, left]| [top + rank * TILE[0], left])
}

/// Tells each producer that the calling warp has finished with a stage.
///
/// # Safety
/// The whole warp calls it, once for each turn.
#[inline(always)]
unsafe fn release<const TEAMS: usize>(turn: Turn) {
    let lane = thread_num() % 32;
    // SAFETY: the caller brings each warp here once a turn, so the `empty` barrier gets the arrivals that it
    // counts. The other team's is still there: in `launch` no team ends before all have come to the last
    // barrier.
    unsafe {
        match TEAMS {
            _ if lane >= TEAMS => {}
            1 => mbarrier::arrive(turn.slot().2),
            _ => mbarrier::arrive_at(turn.slot().2, lane as u32),
        }
    }
}

/// # Safety
/// One thread calls it, once the ring's barriers are ready.
#[offload]
#[inline(always)]
unsafe fn produce<const TEAMS: usize>(mut turn: Turn, shape: Shape, [a, b]: &[TensorMap; 2]) {
    for [top, left] in corners::<TEAMS>(shape) {
        #[unroll(1)]
        for strip in 0..shape.k.div_ceil(LINE) as u32 {
            let depth = strip * LINE as u32;
            // SAFETY: the consumers have let go of what the stage held a lap ago.
            unsafe {
                let (stage, full, empty) = turn.slot();
                mbarrier::wait(empty, turn.lap().wrapping_sub(1));
                mbarrier::arrive_expecting(full, size_of::<Stage>() as u32);
                tma::load(&raw mut (*stage).a, a, [top as u32, depth], full);
                #[unroll]
                for share in 0..TILE[1] / LINE / TEAMS {
                    let part = share * TEAMS + team_num() % TEAMS;
                    let to = &raw mut (*stage).b[part];
                    let from = [depth, (left + part * LINE) as u32];
                    if TEAMS == 1 {
                        tma::load(to, b, from, full)
                    } else {
                        tma::load_for(0b11, to, b, from, full)
                    }
                }
            }
            turn = turn.next();
        }
    }
}

/// # Safety
/// Both warpgroups call it, once the ring's barriers are ready. `c` is valid, and `k` is not zero.
#[offload]
#[inline(always)]
unsafe fn consume<const TEAMS: usize>(mut turn: Turn, shape: Shape, c: Output<bf16>) {
    let group = thread_num() / 128 % 2;
    let thread = thread_num() % 128;
    for [top, left] in corners::<TEAMS>(shape) {
        let (mut sums, mut previous) = ([0.0; 128], turn);
        // SAFETY: a stage is read between its `full` barrier and the wait for the products that use it.
        unsafe {
            // ptxas runs the products one at a time unless it sees that there is at least one strip.
            #[unroll(1)]
            for strip in 0..(shape.k.div_ceil(LINE) as u32).max(1) {
                let (stage, full, _) = turn.slot();
                let a = Descriptor::new(&raw const (*stage).a[group], size_of::<Part>() as u32);
                let b = Descriptor::new(&raw const (*stage).b, size_of::<Part>() as u32);
                mbarrier::wait(full, turn.lap());
                wgmma::fence(&mut sums);
                #[unroll]
                for step in 0..LINE as u32 / 16 {
                    // Sixteen elements along a row of `A`, and sixteen rows down `B`.
                    wgmma::m64n256k16_bf16(&mut sums, a.advance(32 * step), b.advance(16 * 128 * step));
                }
                wgmma::commit();
                // These products keep the tensor cores busy while the stage before them is handed back.
                wgmma::wait(1, &mut sums);
                if strip != 0 {
                    release::<TEAMS>(previous);
                }
                (previous, turn) = (turn, turn.next());
            }
            wgmma::wait(0, &mut sums);
            release::<TEAMS>(previous);

            let c = c.skip(top, left);
            let mine = c.skip(64 * group + thread / 32 * 16 + thread % 32 / 4, thread % 4 * 2);
            if c.is_plain::<2>(TILE) { store::<true>(mine, &sums) } else { store::<false>(mine, &sums) }
        }
    }
}

/// Rounds two sums in one instruction.
#[inline(always)]
fn narrow([first, second]: [f32; 2]) -> [bf16; 2] {
    let mut pair = 0_u32;
    // SAFETY: it writes only its output.
    unsafe { ptx!(nomem, "cvt.rn.bf16x2.f32 {0}, {1}, {2};", out pair, in second, in first) };
    bytemuck::cast(pair)
}

/// # Safety
/// As for [`Output::put`].
#[offload]
#[inline(always)]
unsafe fn store<const PLAIN: bool>(c: Output<bf16>, sums: &[f32; 128]) {
    #[unroll]
    for pair in 0..64 {
        let row = pair % 2 * 8;
        let column = pair / 2 * 8;
        let sums = [sums[2 * pair], sums[2 * pair + 1]];
        // SAFETY: the caller gives a valid matrix from this thread's first element on, and has asked
        // `is_plain` if `PLAIN`. These pairs are the thread's own in `wgmma`'s layout, and start at even
        // columns.
        unsafe {
            if PLAIN { c.put_plain(row, column, sums, narrow) } else { c.put::<2, false>(row, column, sums) }
        };
    }
}

/// The copy engine needs rows that start at multiples of 16 bytes, and coordinates of 32 bits.
pub fn takes(Shape { m, n, k, lda, ldb, .. }: Shape) -> bool {
    k != 0
        && m.max(n).max(k) < 1 << 30
        && [lda, ldb].iter().all(|stride| stride % 8 == 0 && *stride < 1 << 39)
}

/// # Safety
/// The matrices pass [`Shape::check`], `C` is not empty, and [`takes`] accepts the shape.
pub unsafe fn gemm<const TEAMS: usize>(
    shape: Shape,
    scale: [f32; 2],
    a: &Matrix<bf16>,
    b: &Matrix<bf16>,
    c: &mut Matrix<bf16>,
) {
    let Shape { m, n, k, lda, ldb, .. } = shape;
    let maps = [
        tensor_map(a.as_device_ptr(), [m, k], lda, TILE[0]),
        tensor_map(b.as_device_ptr(), [k, n], ldb, LINE),
    ];
    let maps =
        maps.map(|map| map.unwrap_or_else(|problem| panic!("this kernel needs an sm_90 GPU: {problem}")));
    // SAFETY: the caller has checked the shape against the matrices and `takes`, and that `C` is not empty.
    // The maps are of `a` and `b`, which their borrows keep where they are.
    unsafe { launch::<TEAMS>(shape, scale, maps, c, Device::current().properties().processors as usize) }
}

/// # Safety
/// As for [`gemm`], whose maps these are.
#[target(map(tofrom: c))]
unsafe fn launch<const TEAMS: usize>(
    shape: Shape,
    scale: [f32; 2],
    maps: [TensorMap; 2],
    c: &mut [bf16],
    processors: usize,
) {
    #[teams_parallel(
        arch(sm_90a),
        num_teams(TEAMS * shape.tiles([TEAMS * TILE[0], TILE[1]]).min(processors / TEAMS)),
        num_threads(THREADS),
        launch_bounds(THREADS, 1)
    )]
    {
        cluster::declare(TEAMS as u32);
        #[team_shared]
        let ring: Shared<Ring>;
        let ring = ring.as_mut_ptr();
        // SAFETY: the caller has checked `c` against the shape, and that `k` is not zero. The clauses give a
        // team two warpgroups and a producer, and the first barrier holds them until the ring's barriers are
        // ready.
        unsafe {
            if thread_num() < STAGES {
                let (_, full, empty) = Turn(ring, thread_num() as u32).slot();
                mbarrier::init(full, 1);
                mbarrier::init(empty, (TEAMS * CONSUMERS / 32) as u32);
            }
            cluster::barrier();
            if thread_num() < CONSUMERS {
                consume::<TEAMS>(Turn(ring, 0), shape, Output::new(shape, scale, c.as_mut_ptr()));
            } else if thread_num() == CONSUMERS {
                produce::<TEAMS>(Turn(ring, 0), shape, &maps);
            }
            cluster::barrier();
        }
    }
}
