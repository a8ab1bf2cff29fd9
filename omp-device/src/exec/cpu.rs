//! How a kernel's thread finds its team when it runs on the CPU. The `host` and `sim` plugins supply [`Team`].

use std::{alloc::Layout, cell::Cell, panic::Location, ptr, sync::atomic::AtomicBool};

/// Where a thread waits for the rest of its team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// The device runtime's own, at which main thread and workers meet from different instructions.
    Runtime,
    /// The user's `barrier()`, which all threads must reach at the same place.
    User(&'static Location<'static>),
}

/// What the threads of one team share. `thread` is the caller's number in the team.
///
/// A thread that has panicked or returned no longer holds up a barrier or its warp, as on an NVIDIA GPU.
pub trait Team {
    /// Waits for all the team's live threads, and returns how many came.
    fn barrier(&self, thread: u32, barrier: Barrier) -> u32;
    /// Waits for the live threads of the caller's warp, and returns the `value` that `lane` gave.
    fn shuffle(&self, thread: u32, value: u32, lane: u32, at: &'static Location<'static>) -> u32;
    /// Waits for the live threads of the caller's warp, and returns a bit for each lane that voted yes.
    fn ballot(&self, thread: u32, vote: bool, at: &'static Location<'static>) -> u64;
    /// The team's one uninitialised block with this key and layout.
    fn memory(&self, key: u64, layout: Layout) -> *mut u8;
    /// Lets other threads run while the caller spins on a lock.
    fn pause(&self, _thread: u32, _at: &'static Location<'static>) {
        std::thread::yield_now();
    }
    /// For a thread that is unwinding out of a parallel region. The main thread leaves the team and waits
    /// until the workers, which borrow its locals, have ended.
    fn retire(&self, thread: u32);
    /// Hears of each `scatter` to `name[index]`, which is at `address`. `writer` is the loop iteration that
    /// does it, or `None` outside a worksharing loop, where the writer is the thread between two barriers.
    fn scattered(&self, _thread: u32, _write: Scattered) {}
}

/// One `scatter`.
#[derive(Clone, Copy, Debug)]
pub struct Scattered {
    /// The variable.
    pub name: &'static str,
    /// The element.
    pub index: usize,
    /// The element's address.
    pub address: usize,
    /// The loop iteration that writes, if in a worksharing loop.
    pub writer: Option<usize>,
    /// The call.
    pub at: &'static Location<'static>,
}

/// One thread of a running kernel.
pub struct Thread<'a> {
    /// Its number among all the threads that were started for the team, those set aside included.
    pub thread: u32,
    /// How many threads go before the team's own: a warp for the main thread, or none.
    pub aside: u32,
    /// Whether it simulates a device whose warps run in lockstep.
    pub is_lockstep: bool,
    /// Threads in the team.
    pub threads: u32,
    /// The team's number.
    pub team: u32,
    /// Teams in the launch.
    pub teams: u32,
    /// Threads in a warp.
    pub warp_size: u32,
    /// The number of the device, or `None` on the host device.
    pub device: Option<u32>,
    /// How many parallel regions enclose it. Starts at 0.
    pub level: Cell<u8>,
    /// Whether any thread of the launch has panicked.
    pub failed: &'a AtomicBool,
    /// Its team.
    pub shared: &'a dyn Team,
}

thread_local! {
    static CURRENT: Cell<*const Thread<'static>> = const { Cell::new(ptr::null()) };
}

impl Thread<'_> {
    /// Runs `code` as this thread. For a fiber, `code` is each resumption.
    pub fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Restore(*const Thread<'static>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(ptr::from_ref(self).cast()));
        code()
    }
}

/// Calls `f` with the kernel thread that is running here, if there is one.
pub fn current<R>(f: impl FnOnce(&Thread<'_>) -> R) -> Option<R> {
    // SAFETY: the pointer is set only while `Thread::enter` borrows the thread.
    unsafe { CURRENT.get().as_ref() }.map(f)
}
