//! The GPU's hardware, as compiled code in a fiber sees it.

use super::{fibers::Running, scheduler::Wait};
use omp_abi::sim::Intrinsics;
use omp_device::cpu::Barrier;
use std::{
    panic::Location,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

pub(in crate::plugin) static INTRINSICS: Intrinsics = Intrinsics {
    thread_id,
    team_size,
    team_id,
    team_count,
    barrier,
    rendezvous,
    shuffle,
    ballot,
    pause,
    exit,
    stack_offset,
};

/// Compiled code does not say where it waits, so every wait is at this one place.
const SOMEWHERE: &Location<'_> = Location::caller();

fn running() -> Running {
    Running::get().expect("compiled code runs only in fibers")
}

extern "C" fn thread_id() -> u32 {
    running().thread
}

extern "C" fn team_size() -> u32 {
    running().fibers().launch.grid.threads
}

extern "C" fn team_id() -> u32 {
    running().fibers().team
}

extern "C" fn team_count() -> u32 {
    running().fibers().launch.grid.teams
}

extern "C" fn barrier() {
    running().wait(Wait::Barrier(Barrier::User(SOMEWHERE)));
}

extern "C" fn rendezvous() -> u32 {
    running().wait(Wait::Barrier(Barrier::Runtime)) as u32
}

extern "C" fn shuffle(value: u32, lane: u32) -> u32 {
    running().wait(Wait::Warp { value, lane: Some(lane), at: SOMEWHERE }) as u32
}

extern "C" fn ballot(vote: bool) -> u32 {
    running().wait(Wait::Warp { value: vote.into(), lane: None, at: SOMEWHERE }) as u32
}

extern "C" fn pause() {
    running().wait(Wait::Pause(SOMEWHERE));
}

extern "C" fn exit() -> ! {
    let running = running();
    // SAFETY: a launch of compiled code has a header whose flags outlive it. A panic raises the first.
    if unsafe { AtomicU32::from_ptr((*running.fibers().launch.argument).flags) }.load(Relaxed) != 0 {
        running.fibers().launch.mark_failed();
    }
    running.exit()
}

extern "C" fn stack_offset(local: *const u8) -> usize {
    running().depth(local.addr())
}
