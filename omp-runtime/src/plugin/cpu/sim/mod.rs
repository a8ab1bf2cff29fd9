//! A simulated GPU, to test and debug on.
//!
//! It has memory of its own, runs each thread of a kernel as a fiber in a seeded order, and does queued work
//! only when someone waits for it. It reports deadlocks, divergent barriers and colliding scatters, and it can
//! be told to fail.

pub(super) mod checker;
mod compiled;
mod memory;
mod queue;

pub use super::Style;
use crate::plugin::{Address, Fault, Plugin, Properties, Queue, lock};
use memory::SimMemory;
use omp_abi::MAX_THREADS;
use std::{
    alloc::Layout,
    any::Any,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

/// What [`Sim::fail`] can make fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It fails as if memory had run out.
    Allocate,
    /// An upload, a download, a copy within the device, or a fill.
    Copy,
    /// The start of a kernel.
    Launch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Injection {
    Idle,
    Armed { operation: Operation, after: u64 },
    Fired,
}

/// One simulated device.
pub struct Sim {
    pub(super) number: u32,
    pub(super) style: Style,
    properties: Properties,
    memory: Mutex<SimMemory>,
    injection: Mutex<Injection>,
    lost: AtomicBool,
    seed: AtomicU64,
    peers: Mutex<Vec<&'static Sim>>,
}

impl Sim {
    /// A device that tells its kernels that it has this number.
    pub fn new(number: u32, style: Style) -> Sim {
        let properties = Properties {
            model: "simulated GPU".into(),
            arch: "sim".into(),
            processors: 3,
            max_teams: i32::MAX as u32,
            max_threads: MAX_THREADS,
            warp_size: style.warp_size(),
            team_memory: if style == Style::Amd { 64 << 10 } else { 227 << 10 },
            memory: 8 << 30,
        };
        let memory = Mutex::new(SimMemory::new(properties.memory));
        let (lost, seed, peers) = Default::default();
        Sim { number, style, properties, memory, injection: Mutex::new(Injection::Idle), lost, seed, peers }
    }

    /// Lets `operation` succeed `after` times, then makes it fail once.
    pub fn fail(&self, operation: Operation, after: u64) {
        *lock(&self.injection) = Injection::Armed { operation, after };
    }

    /// Cancels [`Sim::fail`], and returns whether the failure had happened.
    pub fn disarm(&self) -> bool {
        std::mem::replace(&mut *lock(&self.injection), Injection::Idle) == Injection::Fired
    }

    /// Sets how many bytes may be allocated at once.
    pub fn set_memory(&self, bytes: usize) {
        lock(&self.memory).capacity = bytes;
    }

    /// Loses the device and its memory for good, as an illegal access does on a GPU.
    pub fn lose(&self) {
        self.lost.store(true, Relaxed);
    }

    /// Chooses the order in which later launches run their teams and threads. The same seed gives the same order.
    pub fn set_seed(&self, seed: u64) {
        self.seed.store(seed, Relaxed);
    }

    /// How many allocations have not been freed.
    pub fn live_allocations(&self) -> usize {
        lock(&self.memory).live()
    }

    fn check_alive(&self) -> Result<(), Fault> {
        if self.lost.load(Relaxed) {
            return Err(Fault::Lost("the device was lost on request".into()));
        }
        Ok(())
    }

    /// Counts one `operation`, and returns whether it is the one to fail.
    fn should_fail(&self, operation: Operation) -> bool {
        let injection = &mut *lock(&self.injection);
        match *injection {
            Injection::Armed { operation: armed, after } if armed == operation => {
                *injection = after
                    .checked_sub(1)
                    .map_or(Injection::Fired, |after| Injection::Armed { operation, after });
                after == 0
            }
            _ => false,
        }
    }
}

impl Plugin for Sim {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, layout: Layout) -> Result<Address, Fault> {
        self.check_alive()?;
        if self.should_fail(Operation::Allocate) {
            return Err(Fault::OutOfMemory { free: 0 });
        }
        lock(&self.memory).allocate(layout)
    }

    unsafe fn free(&self, address: Address, _: Layout) {
        lock(&self.memory).free(address);
    }

    fn connect(&self, peer: &'static dyn Plugin) -> bool {
        (peer as &dyn Any).downcast_ref().map(|peer| lock(&self.peers).push(peer)).is_some()
    }

    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault> {
        self.check_alive()?;
        Ok(Box::new(queue::SimQueue::new(self)))
    }
}
