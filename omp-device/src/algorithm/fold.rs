//! Folds a space's items into one. Each thread folds its own, each team its threads', and the last team to end the
//! teams'.

use super::{THREADS, TeamBuffer, WARPS, all_lanes, ballot, lanes, own_iterations, thread, threads};
use crate::{
    exec::{level::is_initial_device, primitives, team::sync},
    iter::Space,
    markers,
    simt::warp,
};
use std::{
    mem::MaybeUninit,
    sync::atomic::{
        AtomicUsize,
        Ordering::{AcqRel, Relaxed},
    },
};

/// The consecutive items that a lane folds before its warp does, where order matters.
const RUN: usize = 4;

/// Which items an operator may be given together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Any two: it is commutative.
    Any,
    /// Only neighbours, the earlier on the left.
    Kept,
    /// Any two, and the result is the earlier of them. So the search may stop at the first item.
    First,
}

/// What the teams share. It starts as zeros.
#[derive(Default)]
pub struct Progress {
    ended_teams: AtomicUsize,
    /// The complement of a bound on where the first item is.
    found: AtomicUsize,
}

#[inline(always)]
fn merge<T>(a: Option<T>, b: Option<T>, operator: &impl Fn(T, T) -> T) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(operator(a, b)),
        (a, None) => a,
        (None, b) => b,
    }
}

/// # Safety
/// The iterations are below the trip count, and are the caller's alone.
#[inline(always)]
unsafe fn fold_iterations<T>(
    space: &impl Space<Item = Option<T>>,
    [mut k, end, step]: [usize; 3],
    operator: &impl Fn(T, T) -> T,
) -> Option<T> {
    // With the first item found, the long loop need not ask whether there is one.
    let mut total = loop {
        (k < end).then_some(())?;
        // SAFETY: the caller gives iterations of its own, and each is made once.
        let first = unsafe { space.item(k) };
        // A loop that came near 2^64 would never have got here.
        k = k.wrapping_add(step);
        if let Some(first) = first {
            break first;
        }
    };
    while k < end {
        // SAFETY: it is the next of the caller's iterations.
        if let Some(item) = unsafe { space.item(k) } {
            total = operator(total, item);
        }
        k = k.wrapping_add(step);
    }
    Some(total)
}

/// Folds the lanes' values in order. Lane 0 gets the result, and the others `None`.
#[inline(always)]
fn across_warp<T>(mut value: Option<T>, operator: &impl Fn(T, T) -> T) -> Option<T> {
    let mut distance = 1;
    while distance < lanes() {
        markers::unroll::<1>();
        if ballot(true) != all_lanes() {
            primitives::abandon();
        }
        let (place, partner) = (warp::lane() % (2 * distance), warp::lane() ^ distance);
        let given = value.take_if(|_| place == distance);
        let is_given = ballot(given.is_some()) >> partner & 1 != 0;
        let bits = warp::shuffle_any(given.map_or(MaybeUninit::zeroed(), MaybeUninit::new), partner);
        if is_given {
            // SAFETY: the partner had a value, and has given it up.
            value = merge(value, Some(unsafe { bits.assume_init() }), operator);
        }
        distance *= 2;
    }
    value
}

/// Folds the threads' values in order. Thread 0 gets the result, and the others `None`.
#[inline(always)]
fn across_team<T>(value: Option<T>, operator: &impl Fn(T, T) -> T) -> Option<T> {
    let value = across_warp(value, operator);
    let slots = TeamBuffer::Totals.of::<Option<T>>(WARPS);
    if warp::lane() == 0 {
        // SAFETY: the slot is this warp's until the barrier.
        unsafe { slots.add(thread() / lanes()).write(value) };
    }
    sync();
    let warps = if thread() == 0 { threads() / lanes() } else { 0 };
    (0..warps).fold(None, |total, warp| {
        markers::unroll::<1>();
        // SAFETY: it was written before the barrier, and only this takes it.
        merge(total, unsafe { slots.add(warp).read() }, operator)
    })
}

/// Each warp takes a contiguous block, so that its loads are close together. Its first lane gets the result.
///
/// # Safety
/// All the kernel's threads call it, once.
#[inline(always)]
unsafe fn fold_in_order<T>(space: &impl Space<Item = Option<T>>, operator: &impl Fn(T, T) -> T) -> Option<T> {
    let [rank, trips, among] = own_iterations(space.trips());
    let at_once = RUN * lanes();
    let each = trips.div_ceil(among / lanes()).next_multiple_of(at_once);
    let mut start = (rank / lanes()).saturating_mul(each);
    let mut total = None;
    let end = start.saturating_add(each).min(trips);
    while start < end {
        let first = start + warp::lane() * RUN;
        // SAFETY: the run is this lane's part of this warp's block.
        let run = unsafe { fold_iterations(space, [first, end.min(first + RUN), 1], operator) };
        total = merge(total, across_warp(run, operator), operator);
        start += at_once;
    }
    total
}

/// The caller's first item, unless another thread finds an earlier one meanwhile.
///
/// # Safety
/// As for [`fold_in_order`].
#[inline(always)]
unsafe fn search<T>(space: &impl Space<Item = Option<T>>, found: &AtomicUsize) -> Option<T> {
    let [mut k, end, step] = own_iterations(space.trips());
    // Every thread reads the one word, so each does that only now and then.
    let stride = if is_initial_device() { 256 } else { 16 * step };
    while k < end && k <= !found.load(Relaxed) {
        let next = k.saturating_add(stride).min(end);
        // SAFETY: they are the next of this thread's iterations.
        if let Some(item) = unsafe { fold_iterations(space, [k, next, step], &|first, _| first) } {
            found.fetch_max(!next, Relaxed);
            return Some(item);
        }
        k = next;
    }
    None
}

/// Leaves the result in the first of `slots`. `operator` is told the order of the two that it is given: one thread's
/// own items come in order even if any would do.
///
/// # Safety
/// All the kernel's threads call it, once, with a space on their device. There is a slot for each team.
#[inline(always)]
pub unsafe fn run<T>(
    space: &impl Space<Item = Option<T>>,
    (order, operator): (Order, &impl Fn(Order, T, T) -> T),
    progress: &Progress,
    slots: *mut Option<T>,
) {
    primitives::launch_bounds(THREADS as u32, 0);
    let (in_order, operator) = (&|a, b| operator(Order::Kept, a, b), &|a, b| operator(order, a, b));
    // SAFETY: the caller ensures that every thread is here once, so each iteration is taken once.
    let mut value = unsafe {
        match order {
            Order::First => search(space, &progress.found),
            Order::Kept if !is_initial_device() => fold_in_order(space, operator),
            _ => fold_iterations(space, own_iterations(space.trips()), in_order),
        }
    };
    let teams = primitives::team_count() as usize;
    let is_last = TeamBuffer::State.of::<bool>(1);
    for slot in [primitives::team_id() as usize, 0] {
        markers::unroll::<1>();
        let total = across_team(value, operator);
        if thread() == 0 {
            // SAFETY: the slot is this team's, or else every team has ended. Others read the flag after the barrier.
            unsafe {
                slots.add(slot).write(total);
                is_last.write(progress.ended_teams.fetch_add(1, AcqRel) + 1 == teams && teams > 1);
            }
        }
        sync();
        // SAFETY: it was written before this barrier, and is written again only after that in `across_team`.
        if !unsafe { is_last.read() } {
            return;
        }
        let each = teams.div_ceil(threads());
        value = (thread() * each..teams.min((thread() + 1) * each)).fold(None, |total, team| {
            markers::unroll::<1>();
            // SAFETY: every team has written its slot, which thread 0 has acquired for us, and only this takes it.
            merge(total, unsafe { slots.add(team).read() }, operator)
        });
    }
}
