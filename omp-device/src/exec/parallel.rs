//! Parallel regions on the device.

use super::{level::Level, primitives, team};
use omp_abi::MAX_THREADS;
use std::panic::Location;

/// The threads that run a region, as one of them sees it.
#[derive(Clone, Copy)]
pub enum ActiveThreads {
    /// This thread only: the region is nested, or outside a generic kernel.
    Alone,
    /// The whole team, of which the first `threads` take iterations.
    Team {
        /// At least 1.
        threads: u32,
    },
}

impl ActiveThreads {
    /// The active threads of an SPMD kernel.
    #[inline]
    pub fn whole_team() -> ActiveThreads {
        ActiveThreads::Team { threads: primitives::team_size() }
    }

    /// The caller's number among them, and how many take iterations.
    #[inline]
    pub(crate) fn rank_and_size(self) -> (usize, usize) {
        match self {
            ActiveThreads::Alone => (0, 1),
            ActiveThreads::Team { threads } => (primitives::thread_id() as usize, threads as usize),
        }
    }

    /// Whether this is the thread that ends up with a reduction's result.
    #[inline]
    pub(crate) fn leads(self) -> bool {
        matches!(self, ActiveThreads::Alone) || primitives::thread_id() == 0
    }
}

/// Whether other threads can reach a construct's variables. If not, they may be on the thread's own stack, where
/// a GPU has no atomics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// They cannot.
    Private,
    /// They can.
    Shared,
}

impl From<ActiveThreads> for Sharing {
    #[inline]
    fn from(active: ActiveThreads) -> Sharing {
        if matches!(active, ActiveThreads::Alone) { Sharing::Private } else { Sharing::Shared }
    }
}

/// Runs `region` on the team if `condition` holds and the caller is the main thread, and else on the caller alone.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub fn parallel(condition: bool, num_threads: Option<i64>, region: impl Fn(ActiveThreads) + Sync) {
    if let Some(threads) = num_threads
        && !(1..=i64::from(MAX_THREADS)).contains(&threads)
    {
        let template = "`num_threads` is {0}, but it must be from 1 to {1}";
        primitives::fail(template, "", threads.max(0) as u64, MAX_THREADS.into(), Location::caller());
    }
    if !(condition && Level::get() == Level::MAIN && primitives::can_fork()) {
        let _restore = Restore(Level::get());
        Level::get().serial().set();
        return region(ActiveThreads::Alone);
    }
    match num_threads {
        // SAFETY: `can_fork` has just told this thread that it may fork.
        None => unsafe { team::fork(move || region(ActiveThreads::whole_team())) },
        Some(threads) => {
            team::narrow(primitives::team_size().min(threads as u32));
            let narrowed = move || {
                let _restore = Restore(Level::TEAM);
                Level::NARROWED.set();
                region(ActiveThreads::Team { threads: team::narrowed() });
            };
            // SAFETY: `can_fork` has told this thread that it may fork, before the `match`.
            unsafe { team::fork(narrowed) }
        }
    }
}

/// A host thread outlives a panic in its region, and must not stay in it.
struct Restore(Level);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        self.0.set();
    }
}
