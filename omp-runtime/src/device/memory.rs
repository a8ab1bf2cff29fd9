//! Device memory and copies, each with the name and line that logs and errors need.

use super::{Device, Failure};
use crate::{
    diagnostics::{Activity, Cause, Direction, Info, Label, Timer, counters, log},
    lock,
    plugin::{Address, Fault, Queue},
};
use std::{alloc::Layout, fmt::Display, ops::Range, sync::MutexGuard};

/// Device memory, freed on drop. Whoever drops it has waited for the work that uses it.
pub(crate) struct Allocation {
    pub(crate) device: Device,
    pub(crate) address: Address,
    pub(crate) layout: Layout,
}

impl Allocation {
    /// The size is not zero.
    pub(crate) fn new(device: Device, layout: Layout, label: Label) -> Result<Allocation, Failure> {
        let failure =
            |fault| device.failure(format_args!("allocating {} bytes for {label}", layout.size()), fault);
        let address = device.0.plugin.allocate(layout).map_err(failure)?;
        counters::add(|counters| counters.allocations += 1);
        Ok(Allocation { device, address, layout })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout, and its owner has waited for the work that uses it.
        unsafe { self.device.0.plugin.free(self.address, self.layout) }
    }
}

/// Where a lane keeps its queue between uses, locked.
type Lane = MutexGuard<'static, Option<Box<dyn Queue>>>;

/// A queue of one device, borrowed. Whoever drops it has waited, recorded an event, or had an error.
pub(crate) struct Stream {
    device: Device,
    /// There until the stream is dropped. It then goes back to its lane, or else to the device's idle queues.
    queue: Option<Box<dyn Queue>>,
    lane: Option<Lane>,
}

impl Stream {
    /// An idle queue.
    pub(crate) fn new(device: Device) -> Result<Stream, Failure> {
        let idle = lock(&device.0.idle).pop();
        Stream::open(device, idle, None)
    }

    /// One of the queues that `nowait` regions run on.
    pub(crate) fn lane(device: Device, lane: usize) -> Result<Stream, Failure> {
        let mut lane = lock(&device.0.lanes[lane]);
        Stream::open(device, lane.take(), Some(lane))
    }

    fn open(device: Device, kept: Option<Box<dyn Queue>>, lane: Option<Lane>) -> Result<Stream, Failure> {
        let queue = kept.map_or_else(|| device.0.plugin.queue(), Ok);
        let queue = queue.map_err(|fault| device.failure("making a queue", fault))?;
        Ok(Stream { device, queue: Some(queue), lane })
    }

    pub(crate) fn queue(&mut self) -> &mut dyn Queue {
        self.queue.as_deref_mut().expect("the stream has not been dropped")
    }

    /// Waits for all that is queued. A fault is blamed on `subject`.
    pub(crate) fn wait(&mut self, subject: impl Display) -> Result<(), Failure> {
        self.queue().wait().map_err(|fault| self.device.failure(subject, fault))
    }

    /// If there is a timer, waits for the work that has been `queued`, and stops it.
    #[inline]
    pub(crate) fn time(&mut self, timer: Option<Timer>, queued: Result<(), Fault>) -> Result<(), Fault> {
        let Some(timer) = timer else { return queued };
        let outcome = queued.and_then(|()| self.queue().wait());
        timer.end();
        outcome
    }

    /// Queues one copy, and logs, counts and times it. [`Direction::Across`] is from a peer that the device
    /// [can access](Device::can_access_peer).
    ///
    /// # Safety
    /// As for [`Queue::upload`], [`Queue::download`] or [`Queue::copy`], whichever the direction means. A host address
    /// is that of a pointer whose provenance has been exposed.
    pub(crate) unsafe fn copy(
        &mut self,
        direction: Direction,
        to: Address,
        from: Address,
        bytes: usize,
        cause: Cause,
    ) -> Result<(), Failure> {
        let (device, Cause { label, at, implicit, bookkeeping }) = (self.device, cause);
        log::info!(
            Info::Copies,
            "copy {direction} {device}: {bytes} bytes of {label}, at {at}{}",
            implicit.map_or(String::new(), |reason| format!(" (implicit: {reason})"))
        );
        let timer = Timer::start(device.name(), Activity::Copy { direction, bytes, cause });
        // SAFETY: the caller gives the ranges that this operation asks for.
        let queued = unsafe {
            match direction {
                Direction::To => self.queue().upload(to, from as *const u8, bytes),
                Direction::From => self.queue().download(to as *mut u8, from, bytes),
                Direction::Within | Direction::Across => self.queue().copy(to, from, bytes),
            }
        };
        self.time(timer, queued).map_err(|fault| self.copy_failure(direction, cause, fault))?;
        counters::copied(direction, bytes - bookkeeping, bookkeeping);
        Ok(())
    }

    fn copy_failure(&self, direction: Direction, cause: Cause, fault: Fault) -> Failure {
        self.device
            .failure(format_args!("copying {} {direction} the device for {}", cause.label, cause.at), fault)
    }

    /// Queues the copy of what kernels have left in scratch memory. The host device counts no copies, so there it is
    /// neither logged nor counted, and a fault can only be that of `kernel`.
    ///
    /// # Safety
    /// As for [`Queue::download`], but `to` may be empty.
    pub(crate) unsafe fn download_results(
        &mut self,
        to: *mut [u8],
        from: Address,
        cause: Cause,
        kernel: impl Display,
    ) -> Result<(), Failure> {
        // SAFETY: the caller keeps both ranges valid, and the host's unused, until it has waited.
        unsafe {
            match to.len() {
                0 => Ok(()),
                bytes if self.device.is_host() => (self.queue().download(to.cast(), from, bytes))
                    .map_err(|fault| self.device.failure(kernel, fault)),
                bytes => self.copy(Direction::From, to.expose_provenance(), from, bytes, cause),
            }
        }
    }

    /// # Safety
    /// As for [`Queue::zero`].
    pub(crate) unsafe fn zero(&mut self, to: Address, bytes: usize, cause: Cause) -> Result<(), Failure> {
        // SAFETY: the caller gives a valid range.
        unsafe { self.queue().zero(to, bytes) }
            .map_err(|fault| self.copy_failure(Direction::Within, cause, fault))
    }

    /// Waits for transfers that all have one cause.
    pub(crate) fn finish(mut self, direction: Direction, cause: Cause) -> Result<(), Failure> {
        self.queue().wait().map_err(|fault| self.copy_failure(direction, cause, fault))
    }
}

impl Device {
    /// Copies some runs of one buffer to the same offsets of another, and waits.
    ///
    /// # Safety
    /// As for [`Stream::copy`], for each run.
    pub(crate) unsafe fn copy_runs(
        self,
        direction: Direction,
        (to, from): (Address, Address),
        runs: &[Range<usize>],
        cause: Cause,
    ) -> Result<(), Failure> {
        let mut stream = Stream::new(self)?;
        for run in runs {
            // SAFETY: the caller gives valid ranges, and they outlive the wait below.
            unsafe { stream.copy(direction, to + run.start, from + run.start, run.len(), cause) }?;
        }
        stream.finish(direction, cause)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        match &mut self.lane {
            Some(lane) => **lane = self.queue.take(),
            None => lock(&self.device.0.idle).extend(self.queue.take()),
        }
    }
}
