//! Which parallel region a thread is in, and the query routines that follow from it.

use super::{cpu, primitives, team};

/// A thread's place among nested parallel regions, in one byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Level(u8);

impl Level {
    /// A generic kernel's main thread, between regions.
    pub(crate) const MAIN: Level = Level(0);
    /// In a region that the whole team runs.
    pub(crate) const TEAM: Level = Level(1);
    /// In a region that `num_threads` has cut down: [`team::narrowed`] knows to how many.
    pub(crate) const NARROWED: Level = Level(1 | Self::IS_NARROWED);

    const DEPTH: u8 = 0x3f;
    const IS_SERIAL: u8 = 0x40;
    const IS_NARROWED: u8 = 0x80;

    #[inline]
    pub(crate) fn get() -> Level {
        // SAFETY: the slot is this thread's own.
        Level(unsafe { primitives::level_slot().read() })
    }

    #[inline]
    pub(crate) fn set(self) {
        // SAFETY: the slot is this thread's own.
        unsafe { primitives::level_slot().write(self.0) }
    }

    /// In one more region, which the thread runs alone.
    #[inline]
    pub(crate) fn serial(self) -> Level {
        Level(((self.0 & Self::DEPTH) + 1).min(Self::DEPTH) | Self::IS_SERIAL)
    }

    #[inline]
    fn is_alone(self) -> bool {
        self.0 == 0 || self.0 & Self::IS_SERIAL != 0
    }
}

/// The thread's number in the innermost parallel region; 0 outside any.
#[inline]
pub fn thread_num() -> usize {
    if Level::get().is_alone() { 0 } else { primitives::thread_id() as usize }
}

/// The number of threads in the innermost parallel region; 1 outside any.
#[inline]
pub fn num_threads() -> usize {
    match Level::get() {
        level if level.is_alone() => 1,
        level if level.0 & Level::IS_NARROWED != 0 => team::narrowed() as usize,
        _ => primitives::team_size() as usize,
    }
}

/// The most threads that a parallel region of this team can have. It is 1 outside a kernel, and may be 1 in a
/// kernel that has no such region.
#[inline]
pub fn thread_limit() -> usize {
    primitives::team_size() as usize
}

/// The team's number; 0 outside a kernel.
#[inline]
pub fn team_num() -> usize {
    primitives::team_id() as usize
}

/// The number of teams; 1 outside a kernel.
#[inline]
pub fn num_teams() -> usize {
    primitives::team_count() as usize
}

/// How many parallel regions enclose the call, serial ones included.
#[inline]
pub fn level() -> usize {
    (Level::get().0 & Level::DEPTH) as usize
}

/// Whether the call runs on the host: outside any region, or in one on the `host` device.
#[inline(always)]
pub fn is_initial_device() -> bool {
    // With the test in the caller, a GPU's code loses the host's side before any time is spent on it.
    !primitives::is_gpu() && !is_simulated()
}

#[inline]
pub(super) fn is_simulated() -> bool {
    cpu::current(|thread| thread.device.is_some()).unwrap_or(false)
}
