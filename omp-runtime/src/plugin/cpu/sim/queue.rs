//! Queues that put everything off until someone waits, so that a missing wait or dependence shows.

use super::{Operation, Sim, checker, compiled::Compiled};
use crate::plugin::{
    Address, Event, Fault, Grid, KernelLaunch, Queue, Request, Work,
    cpu::{CpuLaunch, memory::RawBuffer},
    lock, teams_for,
};
use omp_abi::MAX_THREADS;
use omp_device::kernel::Kernel;
use std::{
    alloc::Layout,
    any::Any,
    mem, ptr,
    sync::{Arc, Mutex, OnceLock},
};

enum Step {
    Upload { to: Address, data: RawBuffer },
    Download { to: usize, from: Address, bytes: usize },
    Copy { to: Address, from: Address, bytes: usize },
    Zero { to: Address, bytes: usize },
    Launch { kernel: Kernel, work: Work, grid: Grid, argument: RawBuffer },
}

impl Step {
    /// # Safety
    /// A download's host range is valid and unused, and what a launch's argument points to is valid on the device.
    unsafe fn run(self, sim: &Sim) -> Result<(), Fault> {
        let device = |address: Address, bytes| {
            let stray = || format!("{bytes} bytes at {address:#x} are not in one allocation of the device");
            lock(&sim.memory)
                .holds(address, bytes)
                .then_some(address as *mut u8)
                .ok_or_else(|| Fault::Refused(stray()))
        };
        // SAFETY: `device` and `holds` check each range on a device, and a step owns its upload and its argument.
        // `Batch::run` ensures that a download's range and a launch's data are still valid.
        unsafe {
            match self {
                Step::Upload { to, data } => ptr::copy(data.start(), device(to, data.len())?, data.len()),
                Step::Download { to, from, bytes } => ptr::copy(device(from, bytes)?, to as *mut u8, bytes),
                Step::Copy { to, from, bytes } => {
                    let peer =
                        lock(&sim.peers).iter().copied().find(|it| lock(&it.memory).holds(from, bytes));
                    match peer {
                        Some(peer) => peer.check_alive()?,
                        None => _ = device(from, bytes)?,
                    }
                    ptr::copy(from as *const u8, device(to, bytes)?, bytes);
                }
                Step::Zero { to, bytes } => device(to, bytes)?.write_bytes(0, bytes),
                Step::Launch { kernel, work, grid, argument } => {
                    let launch =
                        KernelLaunch { kernel: &kernel, work, grid, argument: argument.start().cast() };
                    let running = CpuLaunch::new(launch, Some(sim), sim.properties.team_memory);
                    if let Some(compiled) = Compiled::find(sim, launch)? {
                        return compiled.run(sim, running);
                    }
                    checker::run(sim, &running, || ());
                    running.finish()?;
                }
            }
        }
        Ok(())
    }
}

/// Steps, and the batches that must run before them.
#[derive(Default)]
struct Plan {
    after: Vec<Arc<Batch>>,
    steps: Vec<Step>,
}

struct Batch {
    sim: &'static Sim,
    plan: Mutex<Plan>,
    outcome: OnceLock<Result<(), Fault>>,
}

impl Batch {
    /// A batch that must run before this one and has not, if there is one.
    fn blocker(&self) -> Option<Arc<Batch>> {
        let after = &mut lock(&self.plan).after;
        while after.pop_if(|batch| batch.is_done()).is_some() {}
        after.last().cloned()
    }

    /// Runs the steps, unless they have run. As on a GPU, a fault does not stop later writes to the device.
    fn run(&self) -> &Result<(), Fault> {
        self.outcome.get_or_init(|| {
            self.sim.check_alive()?;
            let steps = mem::take(&mut lock(&self.plan).steps);
            let mut outcome = Ok(());
            for step in steps {
                if outcome.is_ok() || !matches!(step, Step::Download { .. } | Step::Launch { .. }) {
                    // SAFETY: `Queue::download` and `Queue::launch` require their memory to stay valid until a wait
                    // returns, and none that covers this batch has.
                    outcome = outcome.and(unsafe { step.run(self.sim) });
                }
            }
            outcome
        })
    }
}

impl Event for Batch {
    fn wait(&self) -> Result<(), Fault> {
        // A chain may be too long for recursion.
        let mut path: Vec<Arc<Batch>> = Vec::new();
        loop {
            let batch = path.last().map_or(self, |batch| batch);
            if let Some(blocker) = batch.blocker() {
                path.push(blocker);
            } else if let Some(batch) = path.pop() {
                batch.run();
            } else {
                return self.run().clone();
            }
        }
    }

    fn is_done(&self) -> bool {
        self.outcome.get().is_some()
    }
}

pub(super) struct SimQueue {
    sim: &'static Sim,
    plan: Plan,
}

impl SimQueue {
    pub(super) fn new(sim: &'static Sim) -> SimQueue {
        SimQueue { sim, plan: Plan::default() }
    }

    fn batch(&mut self) -> Batch {
        Batch { sim: self.sim, plan: Mutex::new(mem::take(&mut self.plan)), outcome: OnceLock::new() }
    }

    fn push(&mut self, operation: Operation, step: Option<Step>) -> Result<(), Fault> {
        let reason = match step {
            _ if self.sim.check_alive().is_err() => return self.wait(),
            _ if self.sim.should_fail(operation) => "a failure was injected",
            None => "the host has no memory left to queue it in",
            Some(step) => {
                self.plan.steps.push(step);
                return Ok(());
            }
        };
        self.wait().and(Err(Fault::Refused(reason.into())))
    }
}

/// # Safety
/// `from` is valid for the layout's size.
unsafe fn snapshot(from: *const u8, layout: Layout) -> Option<RawBuffer> {
    let buffer = RawBuffer::new(layout)?;
    // SAFETY: `upload` and `launch` pass a `from` that is valid for the layout's size. The buffer is new and as large.
    unsafe { ptr::copy_nonoverlapping(from, buffer.start(), layout.size()) };
    Some(buffer)
}

impl Queue for SimQueue {
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault> {
        // SAFETY: `Queue::upload` requires that `from` is valid for `bytes`.
        let data = Layout::array::<u8>(bytes).ok().and_then(|layout| unsafe { snapshot(from, layout) });
        self.push(Operation::Copy, data.map(|data| Step::Upload { to, data }))
    }

    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault> {
        self.push(Operation::Copy, Some(Step::Download { to: to as usize, from, bytes }))
    }

    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault> {
        self.push(Operation::Copy, Some(Step::Copy { to, from, bytes }))
    }

    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault> {
        self.push(Operation::Copy, Some(Step::Zero { to, bytes }))
    }

    fn plan(&mut self, kernel: &Kernel, request: Request) -> Result<Grid, Fault> {
        let planner = Compiled::planner(self.sim, kernel).or_else(|fault| self.wait().and(Err(fault)))?;
        if let Some(mut planner) = planner {
            return planner.plan(&self.sim.properties, request, |_| Ok(2));
        }
        // A whole warp and part of another: small, so that tests are quick, and awkward, so that they find mistakes.
        let warp_size = self.sim.properties.warp_size;
        let usual_threads = if request.work == Work::Block { 2 * warp_size } else { warp_size + 5 };
        let threads =
            request.threads.unwrap_or(usual_threads).min(MAX_THREADS - self.sim.style.aside(kernel.mode));
        let processors = self.sim.properties.processors;
        let usual_teams = match request.work {
            Work::Loop(trips) | Work::ResidentLoop(trips) => teams_for(trips.total, threads, processors),
            Work::Distribute(trips) => teams_for(trips, 1, processors),
            Work::Single => 1,
            Work::Block => processors,
        };
        Ok(Grid { teams: request.teams.unwrap_or(usual_teams), threads })
    }

    unsafe fn launch(&mut self, launch: KernelLaunch) -> Result<(), Fault> {
        let KernelLaunch { kernel, work, grid, argument } = launch;
        // SAFETY: the argument is this kernel's.
        let argument = unsafe { snapshot(argument.cast(), kernel.argument) };
        let step = argument.map(|argument| Step::Launch { kernel: *kernel, work, grid, argument });
        self.push(Operation::Launch, step)
    }

    fn wait(&mut self) -> Result<(), Fault> {
        self.batch().wait()
    }

    fn record(&mut self) -> Result<Arc<dyn Event>, Fault> {
        let batch = Arc::new(self.batch());
        self.plan.after.push(batch.clone());
        Ok(batch)
    }

    fn follow(&mut self, event: &Arc<dyn Event>) -> Result<(), Fault> {
        let event: Arc<dyn Any + Send + Sync> = event.clone();
        self.plan.after.push(event.downcast().expect("an event of this device"));
        Ok(())
    }
}
