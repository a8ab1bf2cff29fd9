//! Teams of one thread, which never wait and so need no fiber.

use crate::plugin::cpu::{CpuLaunch, memory::TeamMemory};
use omp_device::cpu::{Barrier, Team};
use std::{alloc::Layout, cell::RefCell, panic::Location};

struct SingleThread<'a> {
    launch: &'a CpuLaunch,
    memory: RefCell<TeamMemory>,
}

impl Team for SingleThread<'_> {
    fn barrier(&self, _: u32, _: Barrier) -> u32 {
        1
    }

    fn shuffle(&self, _: u32, value: u32, _: u32, _: &'static Location<'static>) -> u32 {
        value
    }

    fn ballot(&self, _: u32, vote: bool, _: &'static Location<'static>) -> u64 {
        vote.into()
    }

    fn memory(&self, key: u64, layout: Layout) -> *mut u8 {
        self.memory.borrow_mut().block(self.launch, key, layout)
    }

    fn retire(&self, _: u32) {}
}

/// Runs `teams` one after another, in the same team memory.
pub(super) fn run_teams(launch: &CpuLaunch, teams: impl Iterator<Item = u32>) {
    let single_thread = SingleThread { launch, memory: RefCell::default() };
    for team in teams {
        launch.thread(team, 0, &single_thread).enter(|| launch.run_thread());
    }
}
