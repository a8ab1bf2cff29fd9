//! Runs a launch in a seeded order, and watches its scatters.

use super::Sim;
use crate::plugin::{
    Address,
    cpu::{CpuLaunch, fibers},
    lock,
};
use omp_device::cpu::Scattered;
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt,
    panic::Location,
    sync::atomic::Ordering::Relaxed,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Iteration(usize),
    Thread(u32),
}

#[derive(Clone, Copy)]
struct Write {
    team: u32,
    phase: u64,
    writer: Writer,
    at: &'static Location<'static>,
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.writer {
            Writer::Iteration(iteration) => write!(f, "iteration {iteration}")?,
            Writer::Thread(thread) => write!(f, "thread {thread}")?,
        }
        write!(f, " (team {}, at {})", self.team, self.at)
    }
}

/// What `sim` adds to a plain run. It also makes the scheduler refuse divergent barriers and endless spinning.
pub struct Checker<'a> {
    sim: &'a Sim,
    random: Cell<u64>,
    writes: RefCell<HashMap<Address, Write>>,
}

impl Checker<'_> {
    /// Which of so many runnable threads goes next.
    pub fn pick(&self, count: usize) -> usize {
        // Knuth's MMIX generator, whose high bits are the good ones.
        self.random.update(|state| state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
        (((self.random.get() >> 32) * count as u64) >> 32) as usize
    }

    /// What is wrong with this write, made after `phase` barriers, if it collides with an earlier one.
    pub fn collision(&self, team: u32, phase: u64, thread: u32, write: Scattered) -> Option<String> {
        let Scattered { name, index, address, writer, at } = write;
        let new = Write { team, phase, writer: writer.map_or(Writer::Thread(thread), Writer::Iteration), at };
        let old = self.writes.borrow_mut().insert(address, new)?;
        let collides = if old.team == team {
            old.phase == phase && old.writer != new.writer
        } else {
            // Teams take turns in the same stacks and team memory.
            lock(&self.sim.memory).holds(address, 1)
        };
        collides.then(|| format!("colliding scatters: `{name}[{index}]` is written by {old} and by {new}"))
    }
}

/// Runs the teams one at a time, until one fails. `prepare` comes before each.
pub(super) fn run(sim: &Sim, launch: &CpuLaunch, prepare: impl Fn()) {
    let checker = Checker { sim, random: Cell::new(sim.seed.load(Relaxed)), writes: RefCell::default() };
    // Teams are drawn from a window, as a GPU has only so many resident at once.
    let mut later = 0..launch.grid.teams;
    let mut window: Vec<u32> = later.by_ref().take(1024).collect();
    while !window.is_empty() && !launch.has_failed() {
        let team = window.swap_remove(checker.pick(window.len()));
        window.extend(later.next());
        prepare();
        fibers::run_team(launch, team, Some(&checker));
    }
}
