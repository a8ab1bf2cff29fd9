//! One generic team with an OS thread for each of its threads.
//!
//! Workers do nothing before their first barrier, so the main thread passes it without them and only then
//! calls one, which calls the rest. A kernel with no parallel region has ended before that one wakes.

use crate::plugin::{
    cpu::{CpuLaunch, WARP_SIZE, memory::TeamMemory},
    fan_out::{Latch, Signal},
    lock,
};
use omp_device::cpu::{Barrier, Team};
use rayon::ThreadPool;
use std::{
    alloc::Layout,
    cell::Cell,
    panic::Location,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    },
};

/// A barrier that threads can leave for good.
#[derive(Default)]
struct ThreadBarrier {
    /// Threads that have not left, and how many of them are waiting.
    counts: Mutex<(u32, u32)>,
    /// How often it has opened, and in the low half how many passed the last time.
    opened: AtomicU64,
    signal: Signal,
}

impl ThreadBarrier {
    fn new(threads: u32) -> ThreadBarrier {
        ThreadBarrier { counts: Mutex::new((threads, 0)), ..ThreadBarrier::default() }
    }

    /// Changes the counts, and opens if all have come. Returns `opened` as it was.
    fn update(&self, change: impl FnOnce(&mut u32, &mut u32)) -> u64 {
        let (live, waiting) = &mut *lock(&self.counts);
        let before = self.opened.load(SeqCst);
        change(live, waiting);
        if *waiting != 0 && waiting == live {
            self.opened.store((((before >> 32) + 1) << 32) | u64::from(std::mem::take(waiting)), SeqCst);
            self.signal.notify();
        }
        before
    }

    fn pass(&self) -> u32 {
        let before = self.update(|_, waiting| *waiting += 1);
        self.signal.wait(|| self.opened.load(SeqCst) != before);
        self.opened.load(SeqCst) as u32
    }

    fn leave(&self) {
        self.update(|live, _| *live -= 1);
    }
}

struct OsTeam {
    /// Valid on the main thread, and inside `latch`.
    launch: *const CpuLaunch,
    latch: Latch,
    pool: Arc<ThreadPool>,
    team: ThreadBarrier,
    warps: Vec<ThreadBarrier>,
    /// What each thread offers its warp.
    offers: Vec<AtomicU32>,
    memory: Mutex<TeamMemory>,
}

// SAFETY: `CpuLaunch` is `Sync`, and the pointer is followed only while it is valid.
unsafe impl Send for OsTeam {}
// SAFETY: threads only read the pointer, and the other fields are atomic or locked.
unsafe impl Sync for OsTeam {}

impl OsTeam {
    fn leave(&self, thread: u32) {
        self.warps[(thread / WARP_SIZE) as usize].leave();
        self.team.leave();
    }

    fn call(self: &Arc<Self>, thread: u32) {
        let os_team = self.clone();
        self.pool.spawn(move || {
            os_team.latch.visit(|| {
                // SAFETY: the main thread closes the latch before the launch ends.
                let launch = unsafe { &*os_team.launch };
                if thread == 1 {
                    (2..launch.grid.threads).for_each(|other| os_team.call(other));
                }
                TeamThread::new(&os_team, launch).run(thread);
            });
            os_team.leave(thread);
        });
    }
}

/// The team, as one of its threads sees it.
struct TeamThread<'a> {
    os_team: &'a Arc<OsTeam>,
    launch: &'a CpuLaunch,
    has_met: Cell<bool>,
    has_left: Cell<bool>,
}

impl<'a> TeamThread<'a> {
    fn new(os_team: &'a Arc<OsTeam>, launch: &'a CpuLaunch) -> Self {
        TeamThread { os_team, launch, has_met: Cell::new(false), has_left: Cell::new(false) }
    }

    fn run(&self, thread: u32) {
        self.launch.thread(0, thread, self).enter(|| self.launch.run_thread());
    }

    /// Ends the main thread's part, and waits for the workers that have started.
    fn join_workers(&self) {
        if !self.has_left.replace(true) {
            self.os_team.leave(0);
            self.os_team.latch.close();
        }
    }

    /// Offers `value` to the warp, and reads its offers.
    fn exchange<R>(&self, thread: u32, value: u32, read: impl FnOnce(&[AtomicU32]) -> R) -> R {
        let OsTeam { warps, offers, .. } = &**self.os_team;
        let warp = (thread / WARP_SIZE) as usize;
        offers[thread as usize].store(value, SeqCst);
        warps[warp].pass();
        let result = read(&offers[warp * WARP_SIZE as usize..][..WARP_SIZE as usize]);
        warps[warp].pass();
        offers[thread as usize].store(0, SeqCst);
        result
    }
}

impl Team for TeamThread<'_> {
    fn barrier(&self, thread: u32, _: Barrier) -> u32 {
        if self.has_met.replace(true) {
            return self.os_team.team.pass();
        }
        if thread == 0 {
            self.os_team.call(1);
        }
        self.launch.grid.threads
    }

    fn shuffle(&self, thread: u32, value: u32, lane: u32, _: &'static Location<'static>) -> u32 {
        self.exchange(thread, value, |offers| offers[(lane % WARP_SIZE) as usize].load(SeqCst))
    }

    fn ballot(&self, thread: u32, vote: bool, _: &'static Location<'static>) -> u64 {
        let votes =
            |offers: &[AtomicU32]| offers.iter().rfold(0, |all, v| all << 1 | u64::from(v.load(SeqCst)));
        self.exchange(thread, vote.into(), votes)
    }

    fn memory(&self, key: u64, layout: Layout) -> *mut u8 {
        lock(&self.os_team.memory).block(self.launch, key, layout)
    }

    fn retire(&self, thread: u32) {
        self.launch.mark_failed();
        if thread == 0 {
            self.join_workers();
        }
    }
}

/// Runs the launch's one team: its main thread here, and its workers on `pool`, which has a thread for each.
pub(super) fn run_team(launch: &CpuLaunch, pool: &Arc<ThreadPool>) {
    let size = launch.grid.threads;
    let os_team = Arc::new(OsTeam {
        launch,
        latch: Latch::default(),
        pool: pool.clone(),
        team: ThreadBarrier::new(size),
        warps: (0..size)
            .step_by(WARP_SIZE as usize)
            .map(|first| ThreadBarrier::new(WARP_SIZE.min(size - first)))
            .collect(),
        offers: (0..size.next_multiple_of(WARP_SIZE)).map(|_| AtomicU32::new(0)).collect(),
        memory: Mutex::default(),
    });
    let main = TeamThread::new(&os_team, launch);
    main.run(0);
    main.join_workers();
}
