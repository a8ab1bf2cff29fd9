//! Stream compaction: gives each item that a filter keeps its place in the output, in order, in one pass.
//!
//! There may be several outputs, or *sides*, as a partition has. An item says which side it is for.

use super::{
    Held, MAX_HELD, THREADS, TeamBuffer, WARPS, ballot, earlier_lanes, fitting, lanes, look_back::Tiles,
    thread,
};
use crate::{
    exec::{level::is_initial_device, primitives, team::sync},
    iter::Space,
    simt::warp,
};
use std::{array, mem::MaybeUninit};

/// The iterations of each thread.
const fn each<T>() -> usize {
    fitting::<T>(128, MAX_HELD)
}

/// The teams that compact so many iterations.
pub fn tiles<T>(trips: usize) -> usize {
    trips.div_ceil(THREADS * each::<T>())
}

#[inline(always)]
fn add<const SIDES: usize>(a: [usize; SIDES], b: [usize; SIDES]) -> [usize; SIDES] {
    array::from_fn(|side| a[side].wrapping_add(b[side]))
}

/// Calls `put` with each item's side and place, and leaves the number of items on each side in `counts`.
///
/// # Safety
/// All the threads of [`tiles`] teams call it, once, with a space and `counts` on their device. Sides are below
/// `SIDES`.
#[inline(always)]
pub unsafe fn run<T, const SIDES: usize>(
    space: &impl Space<Item = Option<(usize, T)>>,
    (tiles, counts): (Tiles<[usize; SIDES]>, *mut [usize; SIDES]),
    put: impl Fn(usize, usize, T),
) {
    primitives::launch_bounds(THREADS as u32, 0);
    let number = tiles.take();
    let len = THREADS * const { each::<T>() };
    let (start, count) = (number * len, (space.trips() - number * len).min(len));
    let places_before = |total| {
        let before = tiles.before(number, [None, Some(total)], &add).unwrap_or([0; SIDES]);
        if thread() == 0 && start + count == space.trips() {
            // SAFETY: only the last tile writes it.
            unsafe { counts.write(add(before, total)) };
        }
        before
    };
    // SAFETY: the tile's iterations are this team's, and the caller ensures that all its threads are here.
    unsafe {
        if is_initial_device() {
            serially(space, [start, count], places_before, put)
        } else {
            in_warps(space, [start, count], places_before, put)
        }
    }
}

/// # Safety
/// The `count` iterations from `start` are the caller's alone, and are at most a tile.
#[inline(always)]
unsafe fn serially<T, const SIDES: usize>(
    space: &impl Space<Item = Option<(usize, T)>>,
    [start, count]: [usize; 2],
    places_before: impl FnOnce([usize; SIDES]) -> [usize; SIDES],
    put: impl Fn(usize, usize, T),
) {
    let len = THREADS * const { each::<T>() };
    let kept = TeamBuffer::Tile.of::<T>(SIDES * len);
    let mut total = [0; SIDES];
    // SAFETY: the caller gives these iterations. Each side has room for a whole tile, and each item is read once.
    unsafe {
        for (side, item) in (start..start + count).filter_map(|k| space.item(k)) {
            kept.add(side * len + total[side]).write(item);
            total[side] += 1;
        }
        for (side, before) in places_before(total).into_iter().enumerate() {
            (0..total[side]).for_each(|n| put(side, before + n, kept.add(side * len + n).read()));
        }
    }
}

/// Each warp takes a contiguous part of the tile, in rounds of one iteration a lane. The items wait in registers.
///
/// # Safety
/// As for [`serially`], but the whole team calls it.
#[inline(always)]
unsafe fn in_warps<T, const SIDES: usize>(
    space: &impl Space<Item = Option<(usize, T)>>,
    [start, count]: [usize; 2],
    places_before: impl FnOnce([usize; SIDES]) -> [usize; SIDES],
    put: impl Fn(usize, usize, T),
) {
    let rounds = const { each::<T>() };
    let own_warp = thread() / lanes();
    let first = own_warp * rounds * lanes() + warp::lane();
    let mut held: Held<T> = [const { MaybeUninit::uninit() }; MAX_HELD];
    // For each side, a bit for each round.
    let mut kept = [0_u32; SIDES];
    let mut make = |round: usize| {
        // SAFETY: the loops below give rounds whose iteration is in the tile, and each is one thread's.
        if let Some((side, item)) = unsafe { space.item(start + first + round * lanes()) } {
            held[round].write(item);
            (0..SIDES).for_each(|it| kept[it] |= u32::from(it == side) << round);
        }
    };
    // In a whole tile no branch comes between the loads.
    if count == THREADS * rounds {
        (0..rounds).for_each(&mut make);
    } else {
        (0..rounds).filter(|round| first + round * lanes() < count).for_each(&mut make);
    }

    let totals = TeamBuffer::Totals.of::<[u32; SIDES]>(WARPS);
    let mut sums = kept.map(u32::count_ones);
    let mut distance = 1;
    while distance < lanes() {
        // SAFETY: the whole warp is here, unless one has panicked, and then the barrier ends the rest.
        let other = unsafe { warp::shuffle(sums, warp::lane() ^ distance) };
        sums = array::from_fn(|side| sums[side].wrapping_add(other[side]));
        distance *= 2;
    }
    if warp::lane() == 0 {
        // SAFETY: the slot is this warp's until the barrier.
        unsafe { totals.add(own_warp).write(sums) };
    }
    sync();
    let (mut total, mut places) = ([0; SIDES], [0; SIDES]);
    for other in 0..THREADS / lanes() {
        places = if other == own_warp { total } else { places };
        // SAFETY: it was written before the barrier.
        total = add(total, unsafe { totals.add(other).read() }.map(|sum| sum as usize));
    }
    places = add(places, places_before(total));

    for (round, item) in held.iter().enumerate().take(rounds) {
        for (side, place) in places.iter_mut().enumerate() {
            let is_kept = kept[side] >> round & 1 != 0;
            let votes = ballot(is_kept);
            if is_kept {
                // SAFETY: the bit says that the item was made, and no other side has that bit.
                let item = unsafe { item.assume_init_read() };
                put(side, place.wrapping_add((votes & earlier_lanes()).count_ones() as usize), item);
            }
            *place = place.wrapping_add(votes.count_ones() as usize);
        }
    }
}
