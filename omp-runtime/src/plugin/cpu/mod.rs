//! The devices that run a kernel's threads on the CPU, `host` and `sim`, and what they share.

pub(super) mod fibers;
pub mod host;
pub(super) mod intrinsics;
pub(super) mod memory;
#[cfg(target_os = "linux")]
mod overflow;
mod panics;
mod scheduler;
pub mod sim;

use super::{Fault, Grid, KernelLaunch, lock};
pub use crate::settings::Style;
use omp_abi::{Header, Mode, Panic, Site};
use omp_device::cpu::{Team, Thread};
use sim::{Sim, checker::Checker};
use std::{
    cell::Cell,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// As on an NVIDIA GPU, so that kernels written for one run unchanged.
pub(super) const WARP_SIZE: u32 = 32;

impl Style {
    pub(super) fn warp_size(self) -> u32 {
        if self == Style::Amd { MAX_WARP_SIZE } else { WARP_SIZE }
    }

    /// The threads that go before a team's own.
    pub(super) fn aside(self, mode: Mode) -> u32 {
        if (self, mode) == (Style::Amd, Mode::Generic) { self.warp_size() } else { 0 }
    }
}

const MAX_WARP_SIZE: u32 = 64;

/// The code that each thread of a kernel runs.
#[derive(Clone, Copy)]
pub(super) enum EntryPoint {
    /// rustc's, which unwinds if it panics.
    Host(unsafe fn(*const Header)),
    /// The passes', which never unwinds. It runs only in fibers.
    Compiled(unsafe extern "C" fn(*const Header)),
}

/// One running kernel.
pub(super) struct CpuLaunch {
    pub(super) entry: EntryPoint,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only an overflow's report shows it"))]
    site: Site,
    argument: *mut Header,
    pub(super) grid: Grid,
    /// The device's number, or `None` for the host.
    device: Option<u32>,
    style: Style,
    aside: u32,
    /// The most team memory that a team may ask for.
    team_memory: usize,
    failed: AtomicBool,
    fault: Mutex<Option<Fault>>,
}

// SAFETY: a kernel's argument is made to be read by all its threads at once.
unsafe impl Sync for CpuLaunch {}

impl CpuLaunch {
    /// With no `sim`, it runs on the host device.
    ///
    /// # Safety
    /// The argument is this kernel's, and it and what it points to outlive the launch.
    pub(super) unsafe fn new(launch: KernelLaunch, sim: Option<&Sim>, team_memory: usize) -> CpuLaunch {
        let KernelLaunch { kernel, grid, argument, .. } = launch;
        let style = sim.map_or(Style::Nvidia, |sim| sim.style);
        panics::install_hook();
        CpuLaunch {
            entry: EntryPoint::Host(kernel.entry),
            site: kernel.site,
            argument,
            grid,
            device: sim.map(|sim| sim.number),
            style,
            aside: style.aside(kernel.mode),
            team_memory,
            failed: AtomicBool::new(false),
            fault: Mutex::new(None),
        }
    }

    /// How many threads are started for each team.
    pub(super) fn size(&self) -> u32 {
        self.aside + self.grid.threads
    }

    /// The identity of one of its threads.
    pub(super) fn thread<'a>(&'a self, team: u32, thread: u32, shared: &'a dyn Team) -> Thread<'a> {
        let Grid { teams, threads } = self.grid;
        let CpuLaunch { device, style, aside, ref failed, .. } = *self;
        let (is_lockstep, warp_size) = (style == Style::Amd, style.warp_size());
        let level = Cell::new(0);
        Thread { thread, aside, is_lockstep, threads, team, teams, warp_size, device, level, failed, shared }
    }

    /// Runs the kernel as the thread that has been entered. It never unwinds.
    pub(super) fn run_thread(&self) {
        // SAFETY: `new` was given this kernel's argument, which outlives the launch.
        let run = || unsafe {
            match self.entry {
                EntryPoint::Host(entry) => entry(self.argument),
                EntryPoint::Compiled(entry) => entry(self.argument),
            }
        };
        match panics::catch(run) {
            Ok(()) => {}
            Err(None) => self.mark_failed(),
            Err(Some(panic)) => self.fail(Fault::Panic(panic)),
        }
    }

    /// Keeps the first fault.
    pub(super) fn fail(&self, fault: Fault) {
        lock(&self.fault).get_or_insert(fault);
        self.mark_failed();
    }

    /// Tells the other threads of a failure whose cause is still to be recorded.
    pub(super) fn mark_failed(&self) {
        self.failed.store(true, Relaxed);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// The outcome, once every thread has ended.
    pub(super) fn finish(self) -> Result<(), Fault> {
        match lock(&self.fault).take() {
            Some(fault) => Err(fault),
            None if self.has_failed() => {
                let message = "a thread left the kernel while its team still needed it".into();
                Err(Fault::Panic(Panic { message, place: None }))
            }
            None => Ok(()),
        }
    }
}
