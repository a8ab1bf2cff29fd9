//! The GPU's hardware, as compiled code in a fiber sees it.

use super::{fibers::Running, scheduler::Wait};
use omp_abi::sim::Intrinsic;
use omp_device::cpu::Barrier;
use std::{
    panic::Location,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// Compiled code does not say where it waits, so every wait is at this one place.
const SOMEWHERE: &Location<'_> = Location::caller();

/// The simulator's [`Handler`](omp_abi::sim::Handler).
pub(super) extern "C" fn handle(intrinsic: Intrinsic, first: u64, second: u64) -> u64 {
    let running = Running::get().expect("compiled code runs only in fibers");
    let launch = running.fibers().launch;
    let in_warp = |lane| running.wait(Wait::Warp { value: first as u32, lane, at: SOMEWHERE });
    match intrinsic {
        Intrinsic::ThreadId => running.thread.into(),
        Intrinsic::TeamSize => launch.grid.threads.into(),
        Intrinsic::TeamId => running.fibers().team.into(),
        Intrinsic::TeamCount => launch.grid.teams.into(),
        Intrinsic::Barrier => running.wait(Wait::Barrier(Barrier::User(SOMEWHERE))),
        Intrinsic::Rendezvous => running.wait(Wait::Barrier(Barrier::Runtime)),
        Intrinsic::Shuffle => in_warp(Some(second as u32)),
        Intrinsic::Ballot => in_warp(None),
        Intrinsic::Pause => running.wait(Wait::Pause(SOMEWHERE)),
        Intrinsic::StackOffset => running.depth(first as usize) as u64,
        Intrinsic::Exit => {
            // SAFETY: a launch of compiled code has a header whose flags outlive it. A panic raises the first.
            if unsafe { AtomicU32::from_ptr((*launch.argument).flags) }.load(Relaxed) != 0 {
                launch.mark_failed();
            }
            running.exit()
        }
    }
}
