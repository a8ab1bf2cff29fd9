//! What a kind of device must do. Mapping knows nothing of vendors, and plugins know nothing of mapping.

mod cpu;
pub mod cuda;
mod fan_out;
pub(crate) mod gpu;
#[cfg(feature = "hip")]
pub mod hip;

pub use cpu::{host, sim};

use crate::lock;
use omp_abi::{Header, Panic, Trips};
use omp_device::kernel::Kernel;
use std::{alloc::Layout, any::Any, fmt, sync::Arc};

/// An address in a device's memory.
pub type Address = usize;

/// A device's name and limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The product's name, such as `NVIDIA H100 80GB HBM3`.
    pub model: String,
    /// Such as `sm_90`.
    pub arch: String,
    /// Multiprocessors, or host threads.
    pub processors: u32,
    /// The most teams in a launch.
    pub max_teams: u32,
    /// The most threads in a team.
    pub max_threads: u32,
    /// Threads in a warp.
    pub warp_size: u32,
    /// The most team memory that a kernel may use, in bytes.
    pub team_memory: usize,
    /// All of its memory, in bytes.
    pub memory: usize,
}

impl Properties {
    /// Whether it is a GPU that runs code built for `arch`, such as a kernel with the clause `arch(sm_90a)`.
    pub fn can_run(&self, arch: &str) -> bool {
        self.fit(&arch.trim().to_lowercase()).is_some()
    }

    /// How well code for `arch` suits it, if it runs at all: more is better.
    fn fit(&self, arch: &str) -> Option<(u32, bool)> {
        // AMD's code runs only on the architecture that it was built for.
        if self.arch.starts_with("gfx") {
            return (self.arch == arch).then_some((0, true));
        }
        let capability: u32 = self.arch.strip_prefix("sm_")?.parse().ok()?;
        let name = arch.strip_prefix("sm_")?;
        let (number, suffix) = name.split_at(name.find(char::is_alphabetic).unwrap_or(name.len()));
        let number: u32 = number.parse().ok()?;
        let runs = match suffix {
            "" => number <= capability,
            "a" => number == capability,
            "f" => number <= capability && number / 10 == capability / 10,
            _ => false,
        };
        runs.then_some((number, !suffix.is_empty()))
    }
}

/// Why a device could not do something. The caller adds the variable, the kernel and the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An allocation did not fit, even after the plugin gave back what it had cached.
    OutOfMemory {
        /// Bytes that the device has left.
        free: usize,
    },
    /// The stacks that the driver reserves for a kernel did not fit.
    OutOfMemoryForStacks {
        /// Bytes that the device has left.
        free: usize,
        /// The size of each.
        stack_bytes: u32,
    },
    /// A kernel's thread panicked, or `sim` caught it in a mistake. The device still works.
    Panic(Panic),
    /// The operation was not started, for this reason. The device still works.
    Refused(String),
    /// The device and all its memory are gone, for this reason. Every later operation fails in the same way.
    Lost(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::OutOfMemory { free } => write!(f, "out of memory: {free} bytes are free"),
            Fault::OutOfMemoryForStacks { free, stack_bytes } => write!(
                f,
                "out of memory for a stack of {stack_bytes} bytes in each thread that the GPU can hold: {free} bytes \
                 are free"
            ),
            Fault::Panic(Panic { message, place: Some(place) }) => {
                write!(f, "panicked at {place}: {message}")
            }
            Fault::Panic(Panic { message, .. }) => write!(f, "panicked: {message}"),
            Fault::Refused(reason) => f.write_str(reason),
            Fault::Lost(reason) => write!(f, "{reason}; the device and its data are lost"),
        }
    }
}

/// Why a vendor offers no GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// The machine has none, or no driver.
    Absent(String),
    /// Something is there, but does not work.
    Unusable(String),
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Unavailable::Absent(reason) | Unavailable::Unusable(reason)) = self;
        f.write_str(reason)
    }
}

/// The work in a kernel, from which a plugin picks a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// So many iterations, shared among all threads of all teams.
    Loop(Trips),
    /// As `Loop`, but each team has a fixed cost, as in a reduction: no more teams than run at once.
    ResidentLoop(Trips),
    /// So many iterations, shared among teams, in generic mode.
    Distribute(usize),
    /// One team in generic mode.
    Single,
    /// Every thread runs a block, which may hold barriers and shuffles.
    Block,
}

impl Work {
    /// A loop over all threads, of `total` iterations. `nest` has the trip count of each collapsed loop.
    pub fn of_loop(total: usize, nest: &[usize]) -> Work {
        let mut inner = nest.iter().rev().copied();
        Work::Loop(Trips { total, columns: inner.next().unwrap_or(total), rows: inner.next() })
    }
}

/// What a region asks for. The counts are not zero, and `teams` is within [`Properties::max_teams`].
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What is to be shared out.
    pub work: Work,
    /// Exactly this many teams.
    pub teams: Option<u32>,
    /// This many threads a team, or as many as the kernel can have if that is fewer.
    pub threads: Option<u32>,
    /// How much data the kernel is given.
    pub bytes: usize,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// At least 1.
    pub teams: u32,
    /// In each team; at least 1.
    pub threads: u32,
}

/// One run of a kernel.
#[derive(Clone, Copy)]
pub struct KernelLaunch<'a> {
    /// What runs.
    pub kernel: &'a Kernel,
    /// What its threads share out.
    pub work: Work,
    /// What [`Queue::plan`] gave for that work, or fewer teams.
    pub grid: Grid,
    /// The start of its one argument.
    pub argument: *mut Header,
}

/// One device.
pub trait Plugin: Any + Send + Sync {
    /// Its name and limits.
    fn properties(&self) -> &Properties;

    /// Uninitialised memory. The size is not zero.
    fn allocate(&self, layout: Layout) -> Result<Address, Fault>;

    /// # Safety
    /// `address` came from `allocate` with this layout, and no queue has unfinished work on it.
    unsafe fn free(&self, address: Address, layout: Layout);

    /// Lets this device's queues [`copy`](Queue::copy) from `peer`'s memory too, and returns whether they now can.
    fn connect(&self, _peer: &'static dyn Plugin) -> bool {
        false
    }

    /// Returns whether this device's kernels can use another library's memory at `address`. If so, it has waited for
    /// all that library's work, which nothing here tracks.
    fn acquire_foreign(&self, _address: Address) -> Result<bool, Fault> {
        Ok(false)
    }

    /// A new queue. They are costly, so the caller keeps them.
    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault>;
}

/// Operations on one device that take effect in order, at the latest in [`Queue::wait`].
///
/// Any of them may report the fault of an earlier one. After an error the queue is empty and ready for more.
/// Sizes are not zero.
pub trait Queue: Any + Send {
    /// Copies to the device. The host's bytes have been read when it returns.
    ///
    /// # Safety
    /// Both ranges are valid.
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault>;

    /// Copies to the host. It writes nothing if an earlier operation in the queue fails.
    ///
    /// # Safety
    /// Both ranges stay valid, and the host's unused, until `wait` or an error.
    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault>;

    /// Copies within the device, or from one that it has been connected to.
    ///
    /// # Safety
    /// Both ranges are valid, and they do not overlap.
    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault>;

    /// Fills memory with zeros.
    ///
    /// # Safety
    /// The range is valid.
    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault>;

    /// Loads the kernel if need be, and picks its grid.
    fn plan(&mut self, kernel: &Kernel, request: Request) -> Result<Grid, Fault>;

    /// Starts a kernel. Fills in the argument's header, and has read the argument when it returns.
    ///
    /// # Safety
    /// The argument is this kernel's, and what it points to is valid on the device until `wait` or an error.
    unsafe fn launch(&mut self, launch: KernelLaunch) -> Result<(), Fault>;

    /// Waits for everything in the queue.
    fn wait(&mut self) -> Result<(), Fault>;

    /// Hands the operations since the last `wait` or `record` to an event, without waiting for them. From
    /// then on only that event reports their fault, unless the device is lost; later operations run anyway.
    /// It may block if one of them is a download, or if hundreds of the queue's events are unfinished.
    fn record(&mut self) -> Result<Arc<dyn Event>, Fault>;

    /// Makes later operations start only after `event`, of any queue of this device. It does not wait for
    /// the event, and does not pass the event's fault on.
    fn follow(&mut self, event: &Arc<dyn Event>) -> Result<(), Fault>;
}

/// Operations that [`Queue::record`] left running. Dropping it does not cancel them.
///
/// Waiting for it, or following it, may also wait for what its queue has been given since.
pub trait Event: Any + Send + Sync {
    /// Waits for the operations, and all that came before them. Every call gives the same answer.
    fn wait(&self) -> Result<(), Fault>;

    /// Whether `wait` would return at once. It may stay false until someone waits.
    fn is_done(&self) -> bool;
}

/// An event of work that was over when it was recorded.
pub(crate) struct Finished(pub(crate) Result<(), Fault>);

impl Event for Finished {
    fn wait(&self) -> Result<(), Fault> {
        self.0.clone()
    }

    fn is_done(&self) -> bool {
        true
    }
}

/// How many teams of `threads` give each of `iterations` a thread: at least 1, and at most `most`.
fn teams_for(iterations: usize, threads: u32, most: u32) -> u32 {
    iterations.div_ceil(threads as usize).clamp(1, most as usize) as u32
}
