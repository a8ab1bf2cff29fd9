//! Shares a job between the calling thread and a pool.
//!
//! rayon's own scopes would not do. A caller that belongs to another pool runs that pool's jobs while it waits,
//! and such a job may enter the runtime again under the caller's locks. They also wait for helpers that have
//! not started, which costs a short job more than the job itself.

use super::{Fault, lock};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::{
    num::NonZeroUsize,
    sync::{
        Arc, Condvar, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

/// How many threads this process can run at once.
pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// A pool of `threads`, with stacks as large as a main thread's.
pub(super) fn pool(name: &'static str, threads: usize) -> Result<ThreadPool, Fault> {
    ThreadPoolBuilder::new()
        .num_threads(threads.max(1))
        .stack_size(8 << 20)
        .thread_name(move |number| format!("omp-{name}-{number}"))
        .build()
        .map_err(|error| Fault::Refused(format!("cannot start {threads} host threads: {error}")))
}

/// Where threads wait for a condition that others bring about: they spin briefly, then sleep.
#[derive(Default)]
pub(super) struct Signal {
    sleepers: AtomicUsize,
    asleep: Mutex<()>,
    wake: Condvar,
}

impl Signal {
    /// Returns once `holds`, which reads with `SeqCst`, says yes.
    pub(super) fn wait(&self, holds: impl Fn() -> bool) {
        for turn in 0..400 {
            if holds() {
                return;
            }
            if turn < 200 { std::hint::spin_loop() } else { thread::yield_now() }
        }
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.wake.wait_while(lock(&self.asleep), |()| !holds()).unwrap_or_else(PoisonError::into_inner));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Follows each `SeqCst` write that may make a condition hold.
    pub(super) fn notify(&self) {
        if self.sleepers.load(SeqCst) != 0 {
            let _asleep = lock(&self.asleep);
            self.wake.notify_all();
        }
    }
}

/// Lets helpers use what an owner has borrowed them until the owner closes it.
#[derive(Default)]
pub(super) struct Latch {
    /// Twice the helpers inside, plus one once closed.
    state: AtomicUsize,
    emptied: Signal,
}

impl Latch {
    /// Runs `job` unless the latch has closed.
    pub(super) fn visit(&self, job: impl FnOnce()) {
        if self.state.try_update(SeqCst, SeqCst, |state| (state % 2 == 0).then_some(state + 2)).is_ok() {
            job();
            self.state.fetch_sub(2, SeqCst);
            self.emptied.notify();
        }
    }

    /// Turns later helpers away, and waits for those inside.
    pub(super) fn close(&self) {
        self.state.fetch_or(1, SeqCst);
        self.emptied.wait(|| self.state.load(SeqCst) == 1);
    }
}

/// Runs `job` here, and on as many of `helpers` threads of `pool` as start before it has returned here.
/// So each run must take work from a common list until none is left.
pub(super) fn fan_out(pool: &ThreadPool, helpers: usize, job: &(dyn Fn() + Sync)) {
    struct Close(Arc<Latch>);
    impl Drop for Close {
        fn drop(&mut self) {
            self.0.close();
        }
    }
    struct BorrowedJob(*const (dyn Fn() + Sync));
    // SAFETY: the job is `Sync`.
    unsafe impl Send for BorrowedJob {}

    let close = Close(Arc::default());
    for _ in 0..helpers {
        // SAFETY: only the lifetime changes, and the pointer is used only inside the latch.
        let borrowed = BorrowedJob(unsafe {
            std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(job)
        });
        let latch = close.0.clone();
        pool.spawn(move || {
            let borrowed = borrowed;
            // SAFETY: the caller closes the latch before its borrow of the job ends.
            latch.visit(|| unsafe { (*borrowed.0)() });
        });
    }
    job();
}
