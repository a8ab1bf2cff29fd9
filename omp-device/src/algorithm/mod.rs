//! The kernels behind iterators, scans and sorts. The runtime's module of the same name launches them.
//!
//! On a GPU or the simulator each runs in teams of [`THREADS`]. On the host a team is one thread, which takes a
//! contiguous block of the work.
//!
//! The user's closures may panic, which on a GPU ends only that thread. So the team checks that it is whole before it
//! relies on what another thread has made, and a team that waits for an earlier one gives up if any has failed.

pub mod compact;
pub mod fold;
pub mod histogram;
pub mod look_back;
pub mod merge_sort;
pub mod numbers;
pub mod radix_sort;
pub mod scan;

use crate::{
    exec::{level::is_initial_device, primitives},
    simt::warp,
};
use std::{
    mem::MaybeUninit,
    panic::Location,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The threads in a team, except on the host.
pub const THREADS: usize = 256;

/// The most warps in a team.
const WARPS: usize = THREADS / 32;

/// The most elements that a thread holds at once. It holds fewer of a large type, and the rest of the array is never
/// used.
const MAX_HELD: usize = 32;
type Held<T> = [MaybeUninit<T>; MAX_HELD];

/// Keys of blocks of team memory, apart from those of `exec::team`.
#[derive(Clone, Copy)]
enum TeamBuffer {
    Ticket = 16,
    Window,
    Tile,
    Digits,
    Totals,
    State,
}

impl TeamBuffer {
    /// The team's `len` uninitialised values. `len` must fold to a constant.
    #[inline(always)]
    fn of<T>(self, len: usize) -> *mut T {
        primitives::team_memory(self as u64, (len * size_of::<T>()).max(1), align_of::<T>().max(16)).cast()
    }
}

/// `bytes`, as a number of `T`s from 1 to `most`.
const fn fitting<T>(bytes: usize, most: usize) -> usize {
    match bytes.checked_div(size_of::<T>()) {
        Some(0) => 1,
        Some(count) if count < most => count,
        _ => most,
    }
}

#[inline(always)]
fn thread() -> usize {
    primitives::thread_id() as usize
}

/// A constant in GPU code.
#[inline(always)]
fn threads() -> usize {
    if is_initial_device() { 1 } else { THREADS }
}

/// The threads in a warp, all of which are full.
#[inline(always)]
fn lanes() -> usize {
    if is_initial_device() { 1 } else { warp::size() }
}

/// A bit for each lane of a warp.
#[inline(always)]
fn all_lanes() -> u64 {
    u64::MAX >> (64 - lanes())
}

/// A bit for each lane before the caller's.
#[inline(always)]
fn earlier_lanes() -> u64 {
    ((1 << warp::lane()) - 1) & all_lanes()
}

/// Every thread of the warp calls it.
#[inline(always)]
#[track_caller]
fn ballot(vote: bool) -> u64 {
    primitives::ballot(vote, Location::caller())
}

/// Shares the numbers below `count` among the team's threads.
#[inline(always)]
fn in_turn(count: usize, mut body: impl FnMut(usize)) {
    let mut at = thread();
    while at < count {
        body(at);
        at += threads();
    }
}

/// The caller's iterations among the kernel's `trips`: from, below and step.
#[inline(always)]
fn own_iterations(trips: usize) -> [usize; 3] {
    let (team, teams) = (primitives::team_id() as usize, primitives::team_count() as usize);
    if is_initial_device() {
        let each = trips.div_ceil(teams);
        [team.saturating_mul(each).min(trips), (team + 1).saturating_mul(each).min(trips), 1]
    } else {
        [team * THREADS + thread(), trips, teams * THREADS]
    }
}

/// The number of the team's tile. Tiles go out in the order that teams start, so one may wait for any earlier tile.
/// Every thread of the team calls it, and it is a barrier.
#[inline(always)]
fn take_tile(next: &AtomicUsize) -> usize {
    let ticket = TeamBuffer::Ticket.of::<usize>(1);
    if thread() == 0 {
        // SAFETY: the others read it only after the barrier.
        unsafe { ticket.write(next.fetch_add(1, Relaxed)) };
    }
    crate::exec::team::sync();
    // SAFETY: it was written before the barrier, and is not written again.
    unsafe { ticket.read() }
}

/// Fills `each * THREADS` elements of `tile` with the `count` that `address` finds, and then with repeats of the last.
/// All of a thread's loads start before it waits for any.
///
/// # Safety
/// `count` is not zero, `address` gives a readable element for each number below it, and no thread is using `tile`.
#[inline(always)]
unsafe fn load_tile<T>(tile: *mut T, [count, each]: [usize; 2], address: impl Fn(usize) -> *const T) {
    let mut held: Held<T> = [const { MaybeUninit::uninit() }; MAX_HELD];
    for (n, held) in held.iter_mut().enumerate().take(each) {
        let at = ((n * THREADS + thread()) as u32).min(count as u32 - 1);
        // SAFETY: the number is below `count`, so the caller's `address` gives a readable element.
        *held = unsafe { address(at as usize).cast::<MaybeUninit<T>>().read() };
    }
    for (n, held) in held.iter().enumerate().take(each) {
        // SAFETY: the caller's tile has room, and each element is one thread's.
        unsafe { tile.add(n * THREADS + thread()).cast::<MaybeUninit<T>>().write(std::ptr::read(held)) };
    }
}

/// Copies `count` elements of a tile of `each * THREADS`.
///
/// # Safety
/// A barrier has followed the last write to `tile`, and `to` has room that is this team's alone.
#[inline(always)]
unsafe fn store_tile<T>(tile: *const T, [count, each]: [usize; 2], to: *mut T) {
    for at in (0..each).map(|n| n * THREADS + thread()) {
        // SAFETY: `at` is in the tile, and the caller gives room for `count`.
        unsafe {
            let element = tile.add(at).cast::<MaybeUninit<T>>().read();
            if (at as u32) < count as u32 {
                to.add(at).cast::<MaybeUninit<T>>().write(element);
            }
        }
    }
}

/// One pass of a sort, which moves every element from one buffer to another.
pub struct Pass<T> {
    /// The pass does not change it, unless it is also `to`.
    pub from: *mut T,
    /// Where the elements go.
    pub to: *mut T,
    /// Not zero.
    pub len: usize,
    /// Counted from 1.
    pub number: usize,
    /// The number of the last pass that has begun. After a panic, that pass's source still holds every element.
    pub latest: *const AtomicUsize,
}

always_copy!([T] Pass<T>);

impl<T> Pass<T> {
    /// Ends the thread if an earlier pass has panicked, since a GPU runs later kernels all the same.
    ///
    /// # Safety
    /// `latest` is on the device.
    #[inline(always)]
    unsafe fn begin(&self) {
        if primitives::has_failed() {
            primitives::abandon();
        }
        if thread() == 0 {
            // SAFETY: the caller ensures that it is on the device.
            unsafe { &*self.latest }.store(self.number, Relaxed);
        }
    }
}
