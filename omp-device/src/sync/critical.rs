//! The lock behind `#[critical]`.

use crate::{
    exec::{level::level, parallel::Sharing, primitives},
    simt::warp,
};
use std::{
    panic::Location,
    sync::atomic::{AtomicU32, AtomicU64, Ordering},
};

/// The low bits of a lock say which variables are in use. The rest say which thread has it.
const VARIABLE_BITS: u32 = 22;

/// One construct's lock. All zeros is unlocked.
///
/// Through a closure, a thread can enter a block while it is in another. That is allowed if the two name different
/// variables. If not it panics, as it would have two `&mut` to one.
#[derive(Default)]
pub struct Lock {
    state: AtomicU64,
    queue: Queue,
}

/// Lets a GPU's threads try for a lock one at a time, in the order of their tickets.
///
/// A GPU has some 100,000 threads at once. If they all tried, each release would wait behind all their tries, and the
/// time would grow with the square of their number. Here a thread sleeps for as long as those before it must take.
#[derive(Default)]
struct Queue {
    next_ticket: AtomicU32,
    serving: AtomicU32,
}

impl Queue {
    /// Less than half of what the shortest block takes, with its fences.
    const NANOSECONDS_A_TURN: u32 = 512;
    /// The longest sleep that a GPU offers, in turns.
    const MAX_TURNS: u32 = 2000;

    #[inline]
    #[track_caller]
    fn wait(&self) {
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        while let ahead @ 1.. = ticket.wrapping_sub(self.serving.load(Ordering::Relaxed)) {
            // A warp's lanes sleep together, so none of them sleeps once it is the warp's turn.
            back_off(
                ahead.saturating_sub(primitives::warp_size()).min(Self::MAX_TURNS) * Self::NANOSECONDS_A_TURN,
            );
        }
    }
}

/// A GPU thread that panics never gives the lock back, so waiters then give up.
#[inline]
#[track_caller]
fn back_off(nanoseconds: u32) {
    if primitives::has_failed() {
        primitives::abandon();
    }
    primitives::pause(nanoseconds, Location::caller());
}

/// A kernel's lock, in its argument.
pub struct KernelLock(pub *const Lock);

impl KernelLock {
    /// # Safety
    /// The caller is the kernel that this was made for.
    #[inline]
    pub unsafe fn open(&self) -> &Lock {
        // SAFETY: the launch keeps the lock on the device until that kernel ends.
        unsafe { &*self.0 }
    }
}

/// A block's variables, by their numbers in the construct, and their names.
#[derive(Clone, Copy)]
pub struct Variables(u64, &'static str);

impl Variables {
    /// The last bit stands for all the higher numbers too.
    pub const fn new(mut numbers: &[u32], names: &'static str) -> Variables {
        let mut bits = 0;
        while let [number, rest @ ..] = numbers {
            bits |= 1 << if *number < VARIABLE_BITS { *number } else { VARIABLE_BITS - 1 };
            numbers = rest;
        }
        Variables(bits, names)
    }
}

/// A thread's turn in a critical block.
pub struct LockGuard<'a> {
    lock: &'a Lock,
    sharing: Sharing,
    /// The lock's state before it.
    before: u64,
}

/// Tells a block's closure the type of its parameter.
#[inline]
pub fn with_guard<R, F: FnOnce(&LockGuard<'_>) -> R>(block: F) -> F {
    block
}

impl Lock {
    /// Runs `block` while no other thread is in one of the construct's, and none of `variables` is in use.
    ///
    /// # Safety
    /// If `sharing` is `Private`, no other thread has the lock.
    #[inline]
    #[track_caller]
    pub unsafe fn run<R>(
        &self,
        sharing: Sharing,
        variables: Variables,
        block: impl FnOnce(&LockGuard<'_>) -> R,
    ) -> R {
        if sharing == Sharing::Private {
            // SAFETY: the caller ensures that no other thread has it.
            return block(&self.extend(sharing, unsafe { self.state.as_ptr().read() }, variables));
        } else if !primitives::is_lockstep() {
            return block(&self.acquire(variables));
        }
        // A lane with the lock would wait for its warp, which is spinning on it. So the lanes go one by one.
        let (mut block, mut value) = (Some(block), None);
        for lane in 0..warp::size() {
            if let Some(block) = block.take_if(|_| lane == warp::lane()) {
                value = Some(block(&self.acquire(variables)));
            }
            // It keeps the optimiser from making one step of the loop.
            primitives::pause(0, Location::caller());
        }
        value.expect("every lane has its turn")
    }

    #[inline]
    #[track_caller]
    fn acquire(&self, variables: Variables) -> LockGuard<'_> {
        let thread = u64::from(primitives::team_id()) << 11 | u64::from(primitives::thread_id() + 1);
        let state = self.state.load(Ordering::Relaxed);
        if state >> VARIABLE_BITS == thread {
            return self.extend(Sharing::Shared, state, variables);
        }
        // On the CPU the thread whose turn it is may not be running.
        if primitives::is_gpu() {
            self.queue.wait();
        }
        let taken = thread << VARIABLE_BITS | variables.0;
        while self.state.compare_exchange_weak(0, taken, Ordering::Acquire, Ordering::Relaxed).is_err() {
            back_off(0);
        }
        LockGuard { lock: self, sharing: Sharing::Shared, before: 0 }
    }

    /// Adds `variables` to a lock that no other thread can take, and whose state is `before`.
    #[inline]
    #[track_caller]
    fn extend(&self, sharing: Sharing, before: u64, Variables(bits, names): Variables) -> LockGuard<'_> {
        if before & bits != 0 {
            let template =
                "`critical({name})` was entered from within a `critical` block that has the same variable";
            primitives::fail(template, names, 0, 0, Location::caller());
        }
        let guard = LockGuard { lock: self, sharing, before };
        guard.store(before | bits);
        guard
    }
}

impl LockGuard<'_> {
    #[inline]
    fn store(&self, state: u64) {
        match self.sharing {
            // SAFETY: `run`'s caller ensures that no other thread has a private lock.
            Sharing::Private => unsafe { self.lock.state.as_ptr().write(state) },
            Sharing::Shared => self.lock.state.store(state, Ordering::Release),
        }
    }
}

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.store(self.before);
        if primitives::is_gpu() && self.sharing == Sharing::Shared && self.before == 0 {
            self.lock.queue.serving.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Starts a block that has no parallel construct around it in its function, and so has no lock. It needs none for
/// what it has by `&mut`. If it `guards_shared_data`, the caller must not be one of a region's threads.
#[inline]
#[track_caller]
pub fn without_lock(guards_shared_data: bool) {
    if guards_shared_data && level() > 0 {
        let template = "this `critical` block cannot keep other threads out, as their parallel construct is in \
            another function: put `#[critical]` around the call there";
        primitives::fail(template, "", 0, 0, Location::caller());
    }
}
