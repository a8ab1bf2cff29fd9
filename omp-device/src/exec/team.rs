//! Generic mode's state machine: the main thread posts a parallel region, and the workers run it.

use super::{
    level::Level,
    primitives::{self, Role, Work},
};
use omp_abi::symbol;

/// Keys of the runtime's own blocks of team memory. Users' keys are hashes.
#[derive(Clone, Copy)]
pub(crate) enum TeamSlot {
    ParallelRegion,
    IsOver,
    Narrowed,
    NextChunk,
    Partials,
}

/// The team's block for `key`, uninitialised at first.
#[inline(always)]
pub(crate) fn memory<T>(key: TeamSlot) -> *mut T {
    primitives::team_memory(key as u64, size_of::<T>(), align_of::<T>()).cast()
}

/// What the main thread has for the workers. Only it writes this, and only while they wait.
#[derive(Clone, Copy)]
struct ParallelRegion {
    /// `None` ends the kernel.
    work: Option<Work>,
    context: *const (),
}

/// Takes part in the team's next region, and returns false if there is none. The main thread says which it is.
///
/// For a GPU the compiler merges a kernel's calls into one. So the main thread runs the very instructions that
/// the workers in its warp do, at the same time.
///
/// # Safety
/// The main thread's `context` must be what its `work` expects.
#[unsafe(export_name = symbol!(run_region))]
#[inline(never)]
unsafe fn run_region(is_main: bool, work: Option<Work>, context: *const ()) -> bool {
    let posted = memory::<ParallelRegion>(TeamSlot::ParallelRegion);
    let role = primitives::role();
    if is_main {
        // SAFETY: the workers read the posted only between the two barriers below.
        unsafe { posted.write(ParallelRegion { work, context }) };
    }
    if role == Role::Main {
        set_over(false);
    }
    sync_or_exit();
    // SAFETY: the main thread wrote it before that barrier.
    let ParallelRegion { work: Some(work), context } = (unsafe { posted.read() }) else { return false };
    if role == Role::Main {
        main_wait();
        return true;
    }
    // SAFETY: the main thread posted a context that fits the work, and keeps it alive until the next barrier.
    unsafe { primitives::run_work(work, context) };
    if role == Role::Worker && primitives::thread_id() == 0 {
        set_over(true);
    }
    sync_or_exit();
    true
}

/// A device with no named barriers cannot leave the main thread out of a region's. So it comes to each, and learns
/// there whether that one ends the region.
#[inline(always)]
fn main_wait() {
    loop {
        sync_or_exit();
        // SAFETY: it was written before that barrier, and no worker passes the next before this has read it.
        if unsafe { memory::<bool>(TeamSlot::IsOver).read() } {
            return;
        }
        sync_or_exit();
    }
}

#[inline(always)]
fn set_over(is_over: bool) {
    // SAFETY: one thread writes it, while the main thread is not reading it.
    unsafe { memory::<bool>(TeamSlot::IsOver).write(is_over) }
}

/// If a thread has panicked, the rest end here rather than use half its work.
#[inline(always)]
fn sync_or_exit() {
    if primitives::rendezvous() != primitives::team_size() {
        primitives::abandon();
    }
}

/// Waits for all the threads of a region.
#[inline(always)]
pub(crate) fn sync() {
    sync_or_exit();
    if primitives::role() == Role::Worker {
        sync_or_exit();
    }
}

/// A worker's whole life.
#[inline(always)]
pub(crate) fn worker_loop() {
    // SAFETY: only the main thread's `work` and `context` must match, and a worker passes neither.
    while unsafe { run_region(false, None, std::ptr::null()) } {}
}

/// Lets the workers leave.
#[inline(always)]
pub(crate) fn terminate_workers() {
    // SAFETY: there is no `work`, so nothing reads the null `context`.
    unsafe { run_region(true, None, std::ptr::null()) };
}

/// Runs `region` on every thread of the team.
///
/// # Safety
/// [`primitives::can_fork`] must have said yes to the caller.
#[inline(always)]
pub unsafe fn fork<F: Fn() + Sync>(region: F) {
    unsafe fn call<F: Fn()>(context: *const ()) {
        // SAFETY: `fork` passes the address of an `F`.
        unsafe { (*context.cast::<F>())() }
    }
    Level::TEAM.set();
    // SAFETY: `call::<F>` expects the address of an `F`, and `region` lives until the team has run it.
    unsafe { run_region(true, Some(call::<F>), (&raw const region).cast()) };
    Level::MAIN.set();
}

/// Tells the next region's threads how many of them take part. Only the main thread calls it, before `fork`.
#[inline(always)]
pub(crate) fn narrow(threads: u32) {
    // SAFETY: only the main thread calls this, before `fork`, so the workers are waiting and do not read the
    // slot.
    unsafe { memory::<u32>(TeamSlot::Narrowed).write(threads) }
}

/// What the main thread gave to `narrow`.
#[inline(always)]
pub(crate) fn narrowed() -> u32 {
    // SAFETY: only a thread at `Level::NARROWED` asks, so `narrow` came before the region.
    unsafe { memory::<u32>(TeamSlot::Narrowed).read() }
}
