//! Shares a loop's iterations among teams and threads. Each function calls `body` once for each iteration,
//! with its place in each of the collapsed loops, counting all the threads that run it.

use super::{
    level::{is_initial_device, is_simulated},
    nest::{for_each, product, split},
    parallel::ActiveThreads,
    primitives,
    team::{self, TeamSlot},
    tiling,
};
use std::{
    hint::cold_path,
    panic::Location,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// A `schedule` or `dist_schedule` clause. Chunks are not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// No clause: whatever is fastest on the device.
    Auto,
    /// `static`: one contiguous block each.
    Blocks,
    /// `static, chunk`: chunks dealt out in turn.
    Dealt(usize),
    /// `dynamic, chunk`: each takes the next chunk when it is free.
    Dynamic(usize),
    /// `guided, chunk`: as `Dynamic`, with chunks that shrink to this size.
    Guided(usize),
}

/// Checks the chunk size in a clause.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub fn chunk(size: i64) -> usize {
    if size < 1 {
        primitives::fail("a schedule's chunk size must be at least 1", "", 0, 0, Location::caller());
    }
    size as usize
}

/// What an iteration ends with. A `return` that a macro hides from the directives has another type.
pub struct EndOfIteration;

/// A loop's body.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn iteration<const N: usize>(
    _trips: [usize; N],
    mut body: impl FnMut([usize; N]) -> EndOfIteration,
) -> impl FnMut([usize; N]) {
    #[cfg_attr(not(debug_assertions), inline(always))]
    move |at| _ = body(at)
}

/// Runs a kernel's block, which its `return`s end.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn block<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The iterations that a static schedule gives to one of several: runs of `run`, every `pitch`, from `first`.
#[derive(Clone, Copy)]
struct StaticShare {
    first: usize,
    run: usize,
    pitch: usize,
    count: usize,
}

impl StaticShare {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn of(trips: usize, schedule: Schedule, rank: usize, among: usize) -> StaticShare {
        let Schedule::Dealt(run) = schedule else {
            let (each, extra) = (trips / among, trips % among);
            let first = rank * each + rank.min(extra);
            return StaticShare { first, run: usize::MAX, pitch: 0, count: each + usize::from(rank < extra) };
        };
        let (first, pitch) = (rank.saturating_mul(run), among.saturating_mul(run));
        let count = trips / pitch * run + (trips % pitch).saturating_sub(first).min(run);
        StaticShare { first, run, pitch, count }
    }

    /// Its `n`th iteration.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn nth(&self, n: usize) -> usize {
        if n < self.run { self.first + n } else { self.first + n / self.run * self.pitch + n % self.run }
    }
}

/// A host thread wants its own cache lines, and so a contiguous block of iterations.
#[cfg_attr(not(debug_assertions), inline(always))]
fn in_blocks<const N: usize>(nest: [usize; N], [rank, among]: [usize; 2], body: impl FnMut([usize; N])) {
    let StaticShare { first, count, .. } = StaticShare::of(product(nest), Schedule::Blocks, rank, among);
    for_each(first..first + count, nest, body);
}

/// Neighbouring GPU threads want neighbouring elements, so they take the iterations in turn.
#[cfg_attr(not(debug_assertions), inline(always))]
fn auto<const N: usize>(nest: [usize; N], [rank, among]: [usize; 2], mut body: impl FnMut([usize; N])) {
    if is_initial_device() {
        return in_blocks(nest, [rank, among], body);
    }
    let trips = product(nest);
    let mut k = rank;
    while k < trips {
        body(split(k, nest));
        // A loop that came near 2^64 would never have got here.
        k = k.wrapping_add(among);
    }
}

/// `teams_distribute_parallel_for` without schedule clauses.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn over_all_threads<const N: usize>(nest: [usize; N], body: impl FnMut([usize; N])) {
    let (threads, teams) = (primitives::team_size() as usize, primitives::team_count() as usize);
    let place =
        [primitives::team_id() as usize * threads + primitives::thread_id() as usize, teams * threads];
    if primitives::is_gpu() || is_simulated() {
        // In the host's code only the simulator comes here, so the other loop should have the registers.
        cold_path();
        tiling::for_each(nest, place, body)
    } else {
        in_blocks(nest, place, body)
    }
}

/// `teams_distribute_parallel_for` with a `dist_schedule` or a `schedule`.
///
/// # Safety
/// All the threads of the team call it, once.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn over_teams_then_threads<const N: usize>(
    nest: [usize; N],
    schedules: [Schedule; 2],
    mut body: impl FnMut([usize; N]),
) {
    let (team, teams) = (primitives::team_id() as usize, primitives::team_count() as usize);
    let share = StaticShare::of(product(nest), schedules[0], team, teams);
    // SAFETY: the caller ensures that the whole team is here.
    unsafe {
        over_threads([share.count], schedules[1], ActiveThreads::whole_team(), |[n]| {
            body(split(share.nth(n), nest))
        })
    };
}

/// `teams_distribute`, on each team's main thread.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn over_teams<const N: usize>(nest: [usize; N], schedule: Schedule, mut body: impl FnMut([usize; N])) {
    let (team, teams) = (primitives::team_id() as usize, primitives::team_count() as usize);
    if schedule == Schedule::Auto {
        return auto(nest, [team, teams], body);
    }
    let share = StaticShare::of(product(nest), schedule, team, teams);
    (0..share.count).for_each(|n| body(split(share.nth(n), nest)));
}

/// `parallel_for`.
///
/// # Safety
/// Every thread of the team calls it, once in a region: also the threads that take no iterations.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn over_threads<const N: usize>(
    nest: [usize; N],
    schedule: Schedule,
    active: ActiveThreads,
    mut body: impl FnMut([usize; N]),
) {
    let trips = product(nest);
    let ActiveThreads::Team { threads } = active else { return for_each(0..trips, nest, body) };
    let (rank, among) = (primitives::thread_id() as usize, threads as usize);
    match schedule {
        Schedule::Dynamic(least) | Schedule::Guided(least) => {
            let next = next_chunk();
            let size = |start: usize| {
                let share =
                    if schedule == Schedule::Guided(least) { (trips - start) / (2 * among) } else { 0 };
                share.max(least).min(trips - start)
            };
            let claim = |start| (rank < among && start < trips).then(|| start + size(start));
            while let Ok(start) = next.fetch_update(Relaxed, Relaxed, claim) {
                for_each(start..start + size(start), nest, &mut body);
                if !primitives::is_gpu() {
                    // Lets simulated threads take turns, as real ones would.
                    primitives::pause(0, Location::caller());
                }
            }
            // Lanes leave the loop at different times, and a warp must come to the region's barrier together.
            primitives::ballot(true, Location::caller());
        }
        _ if rank >= among => {}
        // A thread then stays in one column. That is the same share, but with no division in the loop, and with
        // indices that move evenly, whose bounds the compiler checks once.
        Schedule::Auto if N == 2 && !is_initial_device() && divides(nest[N - 1], among) => {
            let shift = (nest[N - 1] as u32).trailing_zeros();
            let mut at = [0; N];
            (at[0], at[N - 1]) = (rank >> shift, rank & (nest[N - 1] - 1));
            let rows_at_once = among >> shift;
            while at[0] < nest[0] {
                body(at);
                at[0] = at[0].wrapping_add(rows_at_once);
            }
        }
        Schedule::Auto => auto(nest, [rank, among], body),
        Schedule::Blocks | Schedule::Dealt(_) => {
            let share = StaticShare::of(trips, schedule, rank, among);
            (0..share.count).for_each(|n| body(split(share.nth(n), nest)));
        }
    }
}

/// Whether `columns` is a power of two that divides `threads`. Any other divisor would cost too much to find.
#[inline]
fn divides(columns: usize, threads: usize) -> bool {
    (columns | threads) & columns.wrapping_sub(1) == 0
}

/// The team's count of iterations handed out, set to zero.
#[cfg_attr(not(debug_assertions), inline(always))]
fn next_chunk<'a>() -> &'a AtomicUsize {
    let next = team::memory::<AtomicUsize>(TeamSlot::NextChunk);
    if primitives::thread_id() == 0 {
        // SAFETY: a barrier ended the last region that used it, and the others wait for the one below.
        unsafe { next.write(AtomicUsize::new(0)) };
    }
    team::sync();
    // SAFETY: just initialised, and team memory lasts as long as the team.
    unsafe { &*next }
}
