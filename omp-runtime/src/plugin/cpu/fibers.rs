//! Runs a whole team on one OS thread, with a fiber for each of its threads.

use super::{
    Checker, CpuLaunch,
    memory::TeamMemory,
    scheduler::{Scheduler, Wait},
};
use crate::plugin::{Fault, lock};
use corosensei::{Coroutine, CoroutineResult, Yielder, stack::DefaultStack};
use omp_abi::Panic;
use omp_device::{
    cpu::{Barrier, Scattered, Team},
    primitives::abandon,
};
use std::{
    alloc::Layout,
    cell::{Cell, RefCell},
    panic::Location,
    ptr,
    sync::Mutex,
};

/// Address space only: a page costs memory once it is touched.
pub(super) const STACK_BYTES: usize = 2 << 20;

/// Mapping a stack takes two system calls, so finished fibers leave theirs here.
static STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

/// What a waiting thread is resumed with: the result of its wait, or `None` if the team is being ended.
type Answer = Option<u64>;
type Fiber = Coroutine<Answer, Suspension, (), DefaultStack>;

/// Why a fiber hands control back.
enum Suspension {
    /// With how deep it is in its stack.
    Waits(Wait, usize),
    /// It has ended in compiled code, which cannot unwind.
    Exits,
}

/// The fiber that an OS thread is running.
#[derive(Clone, Copy)]
pub(super) struct Running {
    team: *const Fibers<'static>,
    pub(super) thread: u32,
}

thread_local! {
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

impl Running {
    pub(super) fn get() -> Option<Running> {
        RUNNING.get()
    }

    pub(super) fn fibers(&self) -> &Fibers<'_> {
        // SAFETY: `run_team` sets `RUNNING` only while it resumes a fiber of this team, and only that fiber asks.
        unsafe { &*self.team }
    }

    /// How far from the base of the fiber's stack an address lies.
    pub(super) fn depth(&self, address: usize) -> usize {
        self.fibers().depth(self.thread, address)
    }

    /// Returns the result of the wait, unless the team is being ended.
    pub(super) fn wait(&self, wait: Wait) -> u64 {
        self.fibers().suspend(self.thread, wait).unwrap_or_else(|| self.exit())
    }

    /// Ends the fiber without unwinding. Its frames must own nothing.
    pub(super) fn exit(&self) -> ! {
        self.fibers().stop(self.thread, Suspension::Exits);
        unreachable!("a fiber that exits is not resumed")
    }
}

/// The team, as its threads see it.
pub(super) struct Fibers<'a> {
    pub(super) launch: &'a CpuLaunch,
    pub(super) team: u32,
    checker: Option<&'a Checker<'a>>,
    yielders: Vec<Cell<*const Yielder<Answer, Suspension>>>,
    memory: RefCell<TeamMemory>,
    /// How many barriers the team has passed.
    phase: Cell<u64>,
}

impl Fibers<'_> {
    fn depth(&self, thread: u32, address: usize) -> usize {
        // The yielder lies at the base of its fiber's stack.
        self.yielders[thread as usize].get().addr().wrapping_sub(address)
    }

    fn stop(&self, thread: u32, stop: Suspension) -> Answer {
        // SAFETY: the caller runs on this thread's fiber, which stored its yielder when it began.
        unsafe { &*self.yielders[thread as usize].get() }.suspend(stop)
    }

    #[inline(never)]
    fn suspend(&self, thread: u32, wait: Wait) -> Answer {
        self.stop(thread, Suspension::Waits(wait, self.depth(thread, (&raw const thread).addr())))
    }

    fn wait(&self, thread: u32, wait: Wait) -> u64 {
        self.suspend(thread, wait).unwrap_or_else(|| abandon())
    }

    fn start(&self, thread: u32, spare: Option<DefaultStack>) -> std::io::Result<Fiber> {
        let stack =
            spare.or_else(|| lock(&STACKS).pop()).map_or_else(|| DefaultStack::new(STACK_BYTES), Ok)?;
        let body = move |yielder: &Yielder<Answer, Suspension>, _| {
            self.yielders[thread as usize].set(yielder);
            self.launch.run_thread();
        };
        // SAFETY: `run_team` runs every fiber to its end before `self` goes.
        Ok(unsafe { Coroutine::with_stack_unchecked(stack, body) })
    }
}

impl Team for Fibers<'_> {
    fn barrier(&self, thread: u32, barrier: Barrier) -> u32 {
        self.wait(thread, Wait::Barrier(barrier)) as u32
    }

    fn shuffle(&self, thread: u32, value: u32, lane: u32, at: &'static Location<'static>) -> u32 {
        self.wait(thread, Wait::Warp { value, lane: Some(lane), at }) as u32
    }

    fn ballot(&self, thread: u32, vote: bool, at: &'static Location<'static>) -> u64 {
        self.wait(thread, Wait::Warp { value: vote.into(), lane: None, at })
    }

    fn memory(&self, key: u64, layout: Layout) -> *mut u8 {
        self.memory.borrow_mut().block(self.launch, key, layout)
    }

    fn pause(&self, thread: u32, at: &'static Location<'static>) {
        self.wait(thread, Wait::Pause(at));
    }

    fn retire(&self, thread: u32) {
        self.launch.mark_failed();
        if thread == 0 {
            self.suspend(thread, Wait::Retire);
        }
    }

    fn scattered(&self, thread: u32, write: Scattered) {
        let collision = self.checker.and_then(|it| it.collision(self.team, self.phase.get(), thread, write));
        if let Some(message) = collision {
            self.launch.fail(Fault::Panic(Panic { message, place: Some(write.at.to_string()) }));
            abandon();
        }
    }
}

/// Runs one team to its end. Without `checker` its threads take turns, and only a deadlock is reported.
pub(in crate::plugin) fn run_team(launch: &CpuLaunch, team: u32, checker: Option<&Checker>) {
    #[cfg(target_os = "linux")]
    super::overflow::install_handler();
    let size = launch.size();
    let yielders = vec![Cell::new(ptr::null()); size as usize];
    let shared = Fibers { launch, team, checker, yielders, memory: RefCell::default(), phase: Cell::new(0) };
    let mut threads: Vec<_> = (0..size).map(|thread| (launch.thread(team, thread, &shared), None)).collect();
    let mut scheduler = Scheduler::new(launch, team, checker);
    let mut spare = Vec::new();

    while let Some((number, answer)) = scheduler.next() {
        shared.phase.set(scheduler.phase());
        let (thread, slot) = &mut threads[number as usize];
        let mut fiber = match slot.take().map_or_else(|| shared.start(number, spare.pop()), Ok) {
            Ok(fiber) => fiber,
            Err(error) => {
                launch.fail(Fault::Refused(format!("no room for the stacks of {size} threads: {error}")));
                scheduler.ended(number);
                continue;
            }
        };
        let outer = RUNNING.replace(Some(Running { team: ptr::from_ref(&shared).cast(), thread: number }));
        let result = thread.enter(|| fiber.resume(answer));
        RUNNING.set(outer);
        match result {
            CoroutineResult::Yield(Suspension::Waits(wait, depth)) => {
                *slot = Some(fiber);
                scheduler.waits(number, wait, depth);
                continue;
            }
            // SAFETY: only compiled code exits, and neither its frames nor those round it own anything.
            CoroutineResult::Yield(Suspension::Exits) => unsafe { fiber.force_reset() },
            CoroutineResult::Return(()) => {}
        }
        spare.push(fiber.into_stack());
        scheduler.ended(number);
    }
    lock(&STACKS).append(&mut spare);
}
