//! Counts how often each bin's number occurs. If the bins are few, each team counts in its own memory first.

use super::{THREADS, TeamBuffer, in_turn, own_iterations};
use crate::{
    exec::{level::is_initial_device, primitives, team::sync},
    iter::Space,
};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// The most bins that a team has counts of its own for.
const TEAM_BINS: usize = 4096;
/// The iterations after which those counts are added up, so that none overflows.
const ROUND: usize = 1 << 31;

/// Adds one to each bin that an item names.
///
/// # Safety
/// All the kernel's threads call it, once, with a space on their device. No item names a bin twice, or one beyond
/// `bins`.
#[inline(always)]
pub unsafe fn run(space: &impl Space<Item: IntoIterator<Item = usize>>, bins: &[AtomicUsize]) {
    primitives::launch_bounds(THREADS as u32, 0);
    let own = TeamBuffer::Totals.of::<AtomicU32>(TEAM_BINS);
    let mut start = 0;
    let own_bins = if bins.len() <= TEAM_BINS { bins.len() } else { 0 };
    // SAFETY: the caller ensures that items name only bins that exist, and that each iteration is one thread's. A
    // team's own counts are zeroed and read by the same threads, with barriers round the counting.
    unsafe {
        while start < space.trips() {
            in_turn(own_bins, |bin| own.add(bin).write(AtomicU32::new(0)));
            sync();
            let share = own_iterations((space.trips() - start).min(ROUND));
            if own_bins == 0 {
                for_each_bin(space, start, share, |bin| _ = bins.get_unchecked(bin).fetch_add(1, Relaxed));
            } else if is_initial_device() {
                for_each_bin(space, start, share, |bin| *(*own.add(bin)).get_mut() += 1);
            } else {
                for_each_bin(space, start, share, |bin| _ = (*own.add(bin)).fetch_add(1, Relaxed));
            }
            sync();
            in_turn(own_bins, |bin| match (*own.add(bin)).load(Relaxed) {
                0 => {}
                count => _ = bins[bin].fetch_add(count as usize, Relaxed),
            });
            start = start.saturating_add(ROUND);
        }
    }
}

/// # Safety
/// The iterations, counted from `start`, are below the trip count, and are the caller's alone.
#[inline(always)]
unsafe fn for_each_bin(
    space: &impl Space<Item: IntoIterator<Item = usize>>,
    start: usize,
    [mut k, end, step]: [usize; 3],
    count: impl Fn(usize),
) {
    while k < end {
        // SAFETY: the caller gives iterations of its own.
        unsafe { space.item(start + k) }.into_iter().for_each(&count);
        k += step;
    }
}
