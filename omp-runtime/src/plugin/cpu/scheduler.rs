//! Decides which fiber of a team runs next, and notices when none can.

use super::{Checker, CpuLaunch, MAX_WARP_SIZE, Style, memory::POISON};
use crate::plugin::Fault;
use omp_abi::Panic;
use omp_device::cpu::Barrier;
use std::{
    collections::VecDeque,
    fmt,
    ops::Range,
    panic::Location,
    time::{Duration, Instant},
};

/// With a checker, a team that has done nothing but spin for this many turns and this long is deadlocked.
const SPIN_LIMIT: (u64, Duration) = (100_000, Duration::from_secs(1));

/// Why a thread has stopped.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Barrier(Barrier),
    /// A shuffle from `lane`, or without one a ballot.
    Warp {
        value: u32,
        lane: Option<u32>,
        at: &'static Location<'static>,
    },
    /// It can go on at once, but has nothing to do.
    Pause(&'static Location<'static>),
    /// It has left the team, and goes on when all others have ended.
    Retire,
}

impl Wait {
    fn place(self) -> Option<&'static Location<'static>> {
        match self {
            Wait::Barrier(Barrier::User(at)) | Wait::Warp { at, .. } | Wait::Pause(at) => Some(at),
            Wait::Barrier(Barrier::Runtime) | Wait::Retire => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wait::Barrier(Barrier::User(at)) => write!(f, "waits at the barrier at {at}"),
            Wait::Barrier(Barrier::Runtime) => f.write_str("waits at the start or end of a parallel region"),
            Wait::Warp { lane: Some(_), at, .. } => write!(f, "waits at the shuffle at {at}"),
            Wait::Warp { lane: None, at, .. } => write!(f, "waits at the vote at {at}"),
            Wait::Pause(at) => write!(f, "spins at {at}"),
            Wait::Retire => f.write_str("has panicked"),
        }
    }
}

/// Threads that meet: the team, or a warp.
#[derive(Clone, Copy)]
struct Group {
    live: u32,
    arrived: u32,
}

impl Group {
    fn is_complete(self) -> bool {
        self.arrived != 0 && self.arrived == self.live
    }
}

/// Whether any two are unequal.
fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|value| value != first))
}

pub(super) struct Scheduler<'a> {
    launch: &'a CpuLaunch,
    number: u32,
    warp_size: u32,
    /// How deep in its stack each thread last waited.
    depths: Vec<usize>,
    checker: Option<&'a Checker<'a>>,
    runnable: VecDeque<(u32, Option<u64>)>,
    /// For each thread that is at a barrier or with its warp.
    waiting: Vec<Option<Wait>>,
    /// For each thread, whether it has ended or retired.
    gone: Vec<bool>,
    retired: Option<u32>,
    team: Group,
    warps: Vec<Group>,
    phase: u64,
    /// Pauses since anything else happened, and when they began.
    spinning: Option<(u64, Instant)>,
    /// Set once the team is being ended: every wait then ends its thread.
    is_aborting: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(launch: &'a CpuLaunch, number: u32, checker: Option<&'a Checker<'a>>) -> Self {
        let (size, warp_size) = (launch.size(), launch.style.warp_size());
        let warp = |first| Group { live: warp_size.min(size - first), arrived: 0 };
        Scheduler {
            launch,
            number,
            warp_size,
            depths: vec![0; size as usize],
            checker,
            runnable: (0..size).map(|thread| (thread, None)).collect(),
            waiting: vec![None; size as usize],
            gone: vec![false; size as usize],
            retired: None,
            team: Group { live: size, arrived: 0 },
            warps: (0..size).step_by(warp_size as usize).map(warp).collect(),
            phase: 0,
            spinning: None,
            is_aborting: false,
        }
    }

    /// How many barriers the team has passed.
    pub(super) fn phase(&self) -> u64 {
        self.phase
    }

    /// The thread to resume and the result of its wait, until all have ended.
    pub(super) fn next(&mut self) -> Option<(u32, Option<u64>)> {
        if self.runnable.is_empty() {
            if self.team.live == 0 {
                return self.retired.take().map(|thread| (thread, None));
            }
            self.abort("deadlock", 0..self.launch.size());
        }
        let index = self.checker.map_or(0, |checker| checker.pick(self.runnable.len()));
        let (thread, answer) = self.runnable.swap_remove_front(index)?;
        Some((thread, answer.filter(|_| !self.is_aborting)))
    }

    pub(super) fn waits(&mut self, thread: u32, wait: Wait, depth: usize) {
        self.depths[thread as usize] = depth;
        match wait {
            Wait::Retire => {
                self.retired = Some(thread);
                return self.ended(thread);
            }
            _ if self.is_aborting => return self.runnable.push_back((thread, None)),
            Wait::Pause(_) => return self.pauses(thread, wait),
            Wait::Barrier(_) => self.team.arrived += 1,
            Wait::Warp { .. } => self.warps[(thread / self.warp_size) as usize].arrived += 1,
        }
        self.waiting[thread as usize] = Some(wait);
        self.release(thread / self.warp_size);
    }

    pub(super) fn ended(&mut self, thread: u32) {
        if !std::mem::replace(&mut self.gone[thread as usize], true) {
            self.team.live -= 1;
            self.warps[(thread / self.warp_size) as usize].live -= 1;
            self.release(thread / self.warp_size);
        }
    }

    fn pauses(&mut self, thread: u32, wait: Wait) {
        let (turns, since) = self.spinning.get_or_insert_with(|| (0, Instant::now()));
        *turns += 1;
        if self.checker.is_some() && *turns > SPIN_LIMIT.0 && since.elapsed() > SPIN_LIMIT.1 {
            self.waiting[thread as usize] = Some(wait);
            return self.abort("deadlock", 0..self.launch.size());
        }
        // The lock may be held on another OS thread.
        if turns.is_multiple_of(256) {
            std::thread::yield_now();
        }
        self.runnable.push_back((thread, Some(0)));
    }

    /// Lets the team, or this warp, go on if all its live threads have come.
    fn release(&mut self, warp: u32) {
        self.spinning = None;
        if self.is_aborting {
            return;
        }
        if self.team.is_complete() {
            self.release_team();
        } else if self.warps[warp as usize].is_complete() {
            self.release_warp(warp);
        }
    }

    fn release_team(&mut self) {
        let all = 0..self.launch.size();
        let came = std::mem::take(&mut self.team.arrived);
        if self.is_strict() {
            let is_users = self.waiting.iter().flatten().any(|wait| wait.place().is_some());
            if self.diverges(all.clone()) || (is_users && came != all.end) {
                return self.abort("divergent barrier", all);
            }
            if let Some(wave) = self.split_wave() {
                return self.abort("lanes of one wave reach a barrier through different calls", wave);
            }
        }
        self.phase += 1;
        for thread in all {
            if self.waiting[thread as usize].take().is_some() {
                self.runnable.push_back((thread, Some(came.into())));
            }
        }
    }

    fn release_warp(&mut self, warp: u32) {
        let (first, lanes) = (warp * self.warp_size, self.lanes(warp));
        if self.is_strict() && self.diverges(lanes.clone()) {
            return self.abort("divergent warp", lanes);
        }
        self.warps[warp as usize].arrived = 0;
        // What a lane that is not there gives is undefined on a GPU.
        let mut values = [u32::from_ne_bytes([POISON; 4]); MAX_WARP_SIZE as usize];
        let mut votes = 0;
        for thread in lanes.clone() {
            if let Some(Wait::Warp { value, .. }) = self.waiting[thread as usize] {
                values[(thread - first) as usize] = value;
                votes |= u64::from(value != 0) << (thread - first);
            }
        }
        for thread in lanes {
            if let Some(Wait::Warp { lane, .. }) = self.waiting[thread as usize].take() {
                let answer = lane.map_or(votes, |lane| values[(lane % self.warp_size) as usize].into());
                self.runnable.push_back((thread, Some(answer)));
            }
        }
    }

    /// After a panic, threads are missing through no fault of the others.
    fn is_strict(&self) -> bool {
        self.checker.is_some() && !self.launch.has_failed()
    }

    /// In lockstep, the first of such lanes would pass the barrier for them all. Lanes that came through the same
    /// calls are equally deep in their stacks.
    fn split_wave(&self) -> Option<Range<u32>> {
        let size = if self.launch.style == Style::Amd { self.launch.size() } else { 0 };
        let mut waves = (0..size.div_ceil(self.warp_size)).map(|warp| self.lanes(warp));
        waves.find(|wave| {
            let waiting = wave.clone().filter(|&lane| self.waiting[lane as usize].is_some());
            differ(waiting.map(|lane| self.depths[lane as usize]))
        })
    }

    fn diverges(&self, threads: Range<u32>) -> bool {
        differ(threads.filter_map(|thread| self.waiting[thread as usize]).map(Wait::place))
    }

    fn lanes(&self, warp: u32) -> Range<u32> {
        warp * self.warp_size..self.launch.size().min((warp + 1) * self.warp_size)
    }

    /// Fails the launch, saying where each of `threads` is, and ends every thread of the team.
    fn abort(&mut self, problem: &str, threads: Range<u32>) {
        let mut states: Vec<(String, u32, u32)> = Vec::new();
        for thread in threads.clone() {
            let state = match self.waiting[thread as usize] {
                Some(wait) => wait.to_string(),
                None if self.gone[thread as usize] => "has left the kernel".to_owned(),
                None => continue,
            };
            match states.iter_mut().find(|(known, ..)| *known == state) {
                Some((_, _, others)) => *others += 1,
                None => states.push((state, thread, 0)),
            }
        }
        let states = Vec::from_iter(states.into_iter().map(|(state, thread, others)| match others {
            0 => format!("thread {thread} {state}"),
            _ => format!("thread {thread} (and {others} more) {state}"),
        }));
        let message = format!("{problem} in team {}: {}", self.number, states.join("; "));
        let place = threads.filter_map(|thread| self.waiting[thread as usize]?.place()).next();
        self.launch.fail(Fault::Panic(Panic { message, place: place.map(Location::to_string) }));

        self.is_aborting = true;
        for (thread, wait) in (0..).zip(&mut self.waiting) {
            if wait.take().is_some() {
                self.runnable.push_back((thread, None));
            }
        }
    }
}
