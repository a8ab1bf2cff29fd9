//! Device memory and copies, each with the name and line that logs and errors need.

use super::{Device, Failure};
use crate::{
    diagnostics::{
        counters::{self, Direction},
        log::{self, Info},
        names::{Cause, Label},
        profile::{Activity, Span},
    },
    lock,
    plugin::{Address, Fault, Queue},
};
use std::{alloc::Layout, fmt::Display, sync::MutexGuard};

/// Device memory, freed on drop. Whoever drops it has waited for the work that uses it.
pub(crate) struct Allocation {
    device: Device,
    pub(crate) address: Address,
    layout: Layout,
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

enum Source {
    Pool(Option<Box<dyn Queue>>),
    Lane(MutexGuard<'static, Option<Box<dyn Queue>>>),
}

/// A queue of one device, borrowed. Whoever drops it has waited, recorded an event, or had an error.
pub(crate) struct Stream {
    device: Device,
    source: Source,
}

impl Stream {
    /// An idle queue.
    pub(crate) fn new(device: Device) -> Result<Stream, Failure> {
        let idle = lock(&device.0.idle).pop();
        Stream { device, source: Source::Pool(idle) }.filled()
    }

    /// One of the queues that `nowait` regions run on.
    pub(crate) fn lane(device: Device, lane: usize) -> Result<Stream, Failure> {
        Stream { device, source: Source::Lane(lock(&device.0.lanes[lane])) }.filled()
    }

    fn slot(&mut self) -> &mut Option<Box<dyn Queue>> {
        match &mut self.source {
            Source::Pool(slot) => slot,
            Source::Lane(slot) => slot,
        }
    }

    fn filled(mut self) -> Result<Stream, Failure> {
        if self.slot().is_none() {
            let queue = self.device.0.plugin.queue();
            *self.slot() = Some(queue.map_err(|fault| self.failure("making a queue", fault))?);
        }
        Ok(self)
    }

    pub(crate) fn queue(&mut self) -> &mut dyn Queue {
        self.slot().as_deref_mut().expect("filled when it was made")
    }

    pub(crate) fn failure(&self, subject: impl Display, fault: Fault) -> Failure {
        self.device.failure(subject, fault)
    }

    /// Logs, counts and times one transfer.
    fn transfer(
        &mut self,
        (direction, bytes): (Direction, usize),
        cause: Cause,
        operation: impl FnOnce(&mut dyn Queue) -> Result<(), Fault>,
    ) -> Result<(), Failure> {
        let (device, Cause { label, at, implicit, bookkeeping }) = (self.device, cause);
        log::info!(
            Info::Copies,
            "copy {direction} {device}: {bytes} bytes of {label}, at {at}{}",
            implicit.map_or(String::new(), |reason| format!(" (implicit: {reason})"))
        );
        let span = Span::start(device.name(), Activity::Copy { direction, bytes, cause });
        let mut outcome = operation(self.queue());
        if let Some(span) = span {
            outcome = outcome.and_then(|()| self.queue().wait());
            span.end();
        }
        outcome.map_err(|fault| self.copy_failure(direction, cause, fault))?;
        counters::copied(direction, bytes - bookkeeping, bookkeeping);
        Ok(())
    }

    fn copy_failure(&self, direction: Direction, cause: Cause, fault: Fault) -> Failure {
        self.device
            .failure(format_args!("copying {} {direction} the device for {}", cause.label, cause.at), fault)
    }

    /// # Safety
    /// As for [`Queue::upload`].
    pub(crate) unsafe fn upload(
        &mut self,
        to: Address,
        from: *const u8,
        bytes: usize,
        cause: Cause,
    ) -> Result<(), Failure> {
        // SAFETY: the caller gives valid ranges, which is all that the queue asks.
        self.transfer((Direction::To, bytes), cause, |queue| unsafe { queue.upload(to, from, bytes) })
    }

    /// # Safety
    /// As for [`Queue::download`].
    pub(crate) unsafe fn download(
        &mut self,
        to: *mut u8,
        from: Address,
        bytes: usize,
        cause: Cause,
    ) -> Result<(), Failure> {
        // SAFETY: the caller keeps both ranges valid, and the host's unused, until it has waited.
        self.transfer((Direction::From, bytes), cause, |queue| unsafe { queue.download(to, from, bytes) })
    }

    /// Copies from the memory of `source`, which is this device or one that it [reaches](Device::reaches).
    ///
    /// # Safety
    /// As for [`Queue::copy`].
    pub(crate) unsafe fn copy(
        &mut self,
        to: Address,
        (source, from): (Device, Address),
        bytes: usize,
        cause: Cause,
    ) -> Result<(), Failure> {
        let direction = if source == self.device { Direction::Within } else { Direction::Across };
        // SAFETY: the caller gives valid ranges that do not overlap.
        self.transfer((direction, bytes), cause, |queue| unsafe { queue.copy(to, from, bytes) })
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

impl Drop for Stream {
    fn drop(&mut self) {
        if let Source::Pool(slot) = &mut self.source
            && let Some(queue) = slot.take()
        {
            lock(&self.device.0.idle).push(queue);
        }
    }
}
