//! The host as a device: kernels run on its threads, at its own addresses.

mod os_team;
mod single_thread;

use crate::plugin::{
    Address, Event, Fault, Finished, Grid, KernelLaunch, Plugin, Properties, Queue, Request, Work,
    cpu::{CpuLaunch, WARP_SIZE, fibers},
    fan_out::{cores, fan_out, pool},
    teams_for,
};
use omp_abi::MAX_THREADS;
use omp_device::kernel::Kernel;
use rayon::ThreadPool;
use std::{
    alloc::{self, Layout},
    num::NonZeroU32,
    ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

/// Several teams for each thread, so that uneven iterations and busy cores even out. A long loop gets the most.
const TEAMS_PER_THREAD: [u32; 2] = [8, 128];

/// The iterations that make one more team worth its start, and worth its partial results as well.
const ITERATIONS_PER_TEAM: [usize; 2] = [128, 65536];

/// The most fibers that one launch has at once. Each takes two of Linux's 65,530 memory mappings.
const MAX_FIBERS: u32 = 8192;

/// The host device.
pub struct Host {
    properties: Properties,
    /// All its threads but one: the thread that launches works too.
    helpers: OnceLock<Result<ThreadPool, Fault>>,
}

impl Host {
    /// A device of so many threads, or of one for each core. They start when a kernel first needs them.
    pub fn new(threads: Option<NonZeroU32>) -> Host {
        let properties = Properties {
            model: "host threads".into(),
            arch: std::env::consts::ARCH.into(),
            processors: threads.map_or_else(|| cores() as u32, NonZeroU32::get),
            max_teams: i32::MAX as u32,
            max_threads: MAX_THREADS,
            warp_size: WARP_SIZE,
            team_memory: 64 << 20,
            memory: isize::MAX as usize,
        };
        Host { properties, helpers: OnceLock::new() }
    }

    /// Runs each team on one OS thread.
    fn run_teams(&self, launch: &CpuLaunch) -> Result<(), Fault> {
        let Grid { teams, threads } = launch.grid;
        let next = AtomicU32::new(0);
        let job = || {
            let take =
                || Some(next.fetch_add(1, Relaxed)).filter(|&team| team < teams && !launch.has_failed());
            let mine = std::iter::from_fn(take);
            match threads {
                1 => single_thread::run_teams(launch, mine),
                _ => mine.for_each(|team| fibers::run_team(launch, team, None)),
            }
        };
        let processors = self.properties.processors;
        match processors.min(teams).min(MAX_FIBERS / threads) - 1 {
            0 => job(),
            helpers => {
                let pool = self.helpers.get_or_init(|| pool("host", processors as usize - 1));
                fan_out(pool.as_ref().map_err(Fault::clone)?, helpers as usize, &job);
            }
        }
        Ok(())
    }
}

impl Plugin for Host {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, layout: Layout) -> Result<Address, Fault> {
        assert_ne!(layout.size(), 0, "an empty allocation");
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        if start.is_null() { Err(Fault::OutOfMemory { free: 0 }) } else { Ok(start as Address) }
    }

    unsafe fn free(&self, address: Address, layout: Layout) {
        // SAFETY: the caller gives what `allocate` returned for this layout.
        unsafe { alloc::dealloc(address as *mut u8, layout) }
    }

    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault> {
        Ok(Box::new(HostQueue { host: self, outcome: Ok(()), os_team: None }))
    }
}

/// Does everything at once, and keeps a kernel's fault for `wait`, as the other devices do.
struct HostQueue {
    host: &'static Host,
    outcome: Result<(), Fault>,
    /// A team's workers block at barriers, so two teams that shared a pool could starve each other.
    os_team: Option<Arc<ThreadPool>>,
}

impl HostQueue {
    fn run(&mut self, work: Work, launch: &CpuLaunch) -> Result<(), Fault> {
        let (Grid { teams, threads }, processors) = (launch.grid, self.host.properties.processors);
        if work != Work::Single || teams != 1 || !(2..=processors).contains(&threads) {
            return self.host.run_teams(launch);
        }
        let os_team = match &mut self.os_team {
            Some(os_team) => os_team,
            none => none.insert(Arc::new(pool("team", processors as usize - 1)?)),
        };
        os_team::run_team(launch, os_team);
        Ok(())
    }
}

impl Queue for HostQueue {
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller gives valid ranges, and this device's addresses are the host's.
        unsafe { ptr::copy(from, to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault> {
        self.wait()?;
        // SAFETY: the caller gives valid ranges, and nothing else uses the host's.
        unsafe { ptr::copy(from as *const u8, to, bytes) };
        Ok(())
    }

    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller gives valid ranges, and both are in the host's memory.
        unsafe { self.upload(to, from as *const u8, bytes) }
    }

    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller gives a valid range.
        unsafe { (to as *mut u8).write_bytes(0, bytes) };
        Ok(())
    }

    fn plan(&mut self, _: &Kernel, request: Request) -> Result<Grid, Fault> {
        let processors = self.host.properties.processors;
        let usual_threads = match request.work {
            Work::Loop(_) | Work::ResidentLoop(_) | Work::Distribute(_) => 1,
            Work::Single => processors,
            Work::Block => WARP_SIZE,
        };
        // A team's threads share one core, so more would only add a switch of fibers for each at every inner loop.
        // `teams_distribute` has only upper bounds on their number, which one thread meets.
        let asked = request.threads.filter(|_| !matches!(request.work, Work::Distribute(_)));
        let threads = asked.unwrap_or(usual_threads).min(MAX_THREADS);
        let [fewest, most] =
            TEAMS_PER_THREAD.map(|each| if processors == 1 { 1 } else { processors.saturating_mul(each) });
        let teams = |trips: usize, threads, each: usize| {
            teams_for(trips, threads, teams_for(trips / each, threads, most).max(fewest))
        };
        let [plain, reducing] = ITERATIONS_PER_TEAM;
        let usual_teams = match request.work {
            Work::Loop(trips) => teams(trips.total, threads, plain),
            Work::ResidentLoop(trips) => teams(trips.total, threads, reducing),
            Work::Distribute(trips) => teams(trips, 1, plain),
            Work::Single => 1,
            Work::Block => processors,
        };
        Ok(Grid { teams: request.teams.unwrap_or(usual_teams), threads })
    }

    unsafe fn launch(&mut self, launch: KernelLaunch) -> Result<(), Fault> {
        if self.outcome.is_ok() {
            // SAFETY: the caller gives this kernel's argument, which outlives the launch, as that ends here.
            let running = unsafe { CpuLaunch::new(launch, None, self.host.properties.team_memory) };
            self.run(launch.work, &running)?;
            self.outcome = running.finish();
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Fault> {
        std::mem::replace(&mut self.outcome, Ok(()))
    }

    fn record(&mut self) -> Result<Arc<dyn Event>, Fault> {
        Ok(Arc::new(Finished(self.wait())))
    }

    fn follow(&mut self, _: &Arc<dyn Event>) -> Result<(), Fault> {
        Ok(())
    }
}
