//! A queue: one stream, and what its launches and copies need at hand.

use super::{
    Cuda,
    driver::{self, Marker, Stream},
    kernels::{Known, Loaded},
    outbox::Order,
    small::{self, Packer},
    staging,
    timeline::{Slot, Ticket, Timeline},
};
use crate::plugin::{Address, Event, Fault, Grid, Plugin, Queue, Request, Work, gpu::scratch_layout};
use omp_abi::Header;
use omp_device::kernel::Kernel;
use smallvec::SmallVec;
use std::{
    alloc::Layout,
    any::Any,
    collections::{BTreeMap, btree_map::Entry},
    slice,
    sync::Arc,
};

pub(super) struct CudaQueue {
    cuda: &'static Cuda,
    timeline: Arc<Timeline>,
    /// So that a launch takes no lock that other threads take.
    kernels: BTreeMap<u128, Known>,
    /// The report of the kernels since the last event.
    slot: Option<Slot>,
    packer: Option<Packer>,
    scratch: Option<(Address, Layout)>,
    /// For following other queues.
    marker: Marker,
}

impl CudaQueue {
    pub(super) fn new(cuda: &'static Cuda) -> Result<CudaQueue, Fault> {
        let (timeline, marker) = (Arc::new(Timeline::new(cuda)?), cuda.call(Marker::new)?);
        Ok(CudaQueue {
            cuda,
            timeline,
            kernels: BTreeMap::new(),
            slot: None,
            packer: None,
            scratch: None,
            marker,
        })
    }

    fn stream(&self) -> &Stream {
        self.timeline.stream()
    }

    /// Runs one operation. If it fails, empties the queue, and prefers the fault of an earlier one.
    fn attempt<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.cuda.check_alive().and_then(|()| operation(self)).or_else(|fault| self.wait().and(Err(fault)))
    }

    fn known(&mut self, kernel: &Kernel) -> Result<&mut Known, Fault> {
        Ok(match self.kernels.entry(kernel.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Known::new(self.cuda.load(kernel)?)),
        })
    }

    /// The packer, with room for `bytes`, and its stream.
    fn packer(&mut self, bytes: usize) -> Result<(&mut Packer, &Stream), Fault> {
        if self.packer.as_ref().is_some_and(|packer| !packer.has_room(bytes)) {
            self.wait()?;
        }
        let packer = match &mut self.packer {
            Some(packer) => packer,
            none => none.insert(Packer::new(self.cuda)?),
        };
        Ok((packer, self.timeline.stream()))
    }

    /// Comes before anything else is put on the stream.
    fn flush(&mut self) -> Result<(), Fault> {
        let packer = self.packer.as_mut().filter(|packer| packer.has_pieces());
        packer.map_or(Ok(()), |packer| packer.flush(self.cuda, self.timeline.stream()))
    }

    /// At least `bytes`, which the queue's kernels use in turn.
    fn scratch(&mut self, bytes: usize) -> Result<Address, Fault> {
        if self.scratch.map_or(0, |(_, layout)| layout.size()) < bytes {
            self.wait()?;
            self.free_scratch();
            let layout = scratch_layout(bytes);
            self.scratch = Some((self.cuda.allocate(layout)?, layout));
        }
        Ok(self.scratch.map_or(0, |(address, _)| address))
    }

    fn free_scratch(&mut self) {
        if let Some((address, layout)) = self.scratch.take() {
            // SAFETY: both callers have just waited.
            unsafe { self.cuda.free(address, layout) };
        }
    }

    /// Makes driver calls on the stream, after all that has been queued.
    pub(super) fn call(
        &mut self,
        calls: impl FnOnce(&Stream, &Marker) -> driver::Result,
    ) -> Result<(), Fault> {
        self.attempt(|queue| {
            queue.flush()?;
            let stream = queue.stream();
            queue.cuda.call(|| calls(stream, &queue.marker))
        })
    }
}

impl Queue for CudaQueue {
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault> {
        let cuda = self.cuda;
        // SAFETY: the caller's promise.
        self.attempt(|queue| unsafe {
            if bytes <= small::MAX_BYTES {
                let (packer, stream) = queue.packer(bytes)?;
                return packer.upload(cuda, stream, to, from, bytes);
            }
            queue.wait()?;
            staging::upload(cuda, to, from, bytes)
        })
    }

    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault> {
        let cuda = self.cuda;
        // SAFETY: the caller's promise.
        self.attempt(|queue| unsafe {
            if bytes <= small::MAX_BYTES {
                let (packer, stream) = queue.packer(bytes)?;
                return packer.download(cuda, stream, to, from, bytes);
            }
            queue.wait()?;
            staging::download(cuda, to, from, bytes)
        })
    }

    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        self.call(|stream, _| unsafe { stream.copy(to, from, bytes) })
    }

    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        self.call(|stream, _| unsafe { stream.zero(to, bytes) })
    }

    fn plan(&mut self, kernel: &Kernel, request: Request) -> Result<Grid, Fault> {
        let cuda = self.cuda;
        self.attempt(|queue| queue.known(kernel)?.plan(cuda, request))
    }

    unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        _: Work,
        grid: Grid,
        argument: *mut Header,
    ) -> Result<(), Fault> {
        self.attempt(|queue| {
            let Loaded { function, image, .. } = queue.known(kernel)?.kernel;
            let scratch = queue.scratch(image.team_scratch_bytes as usize * grid.teams as usize)?;
            let slot = match &mut queue.slot {
                Some(slot) => slot,
                none => none.insert(queue.timeline.slot()?),
            };
            if image.prints {
                queue.timeline.allow_printing(slot)?;
            }
            let header =
                Header { report: slot.report, flags: slot.flags as *mut u32, scratch: scratch as *mut u8 };
            queue.flush()?;
            // SAFETY: the argument is this kernel's, and the image was checked against it when it was loaded.
            unsafe {
                argument.write(header);
                let argument =
                    SmallVec::from_slice(slice::from_raw_parts(argument.cast(), kernel.argument.size()));
                queue.timeline.launch(Order {
                    function,
                    grid,
                    dynamic_team_bytes: image.dynamic_team_bytes,
                    argument,
                })
            }
        })
    }

    fn wait(&mut self) -> Result<(), Fault> {
        let flushed = self.flush();
        // SAFETY: the stream has been waited for.
        let read = |()| self.slot.as_ref().map_or(Ok(()), |slot| unsafe { self.timeline.read(slot) });
        let outcome = self.timeline.wait().and_then(read).and(self.timeline.unrecorded_fault()).and(flushed);
        if let Some(packer) = &mut self.packer {
            if outcome.is_ok() {
                // SAFETY: flushed and waited for.
                unsafe { packer.deliver() };
            }
            packer.clear();
        }
        outcome
    }

    fn record(&mut self) -> Result<Arc<dyn Event>, Fault> {
        self.attempt(|queue| {
            if queue.packer.as_ref().is_some_and(Packer::has_deliveries) {
                queue.wait()?;
            }
            queue.flush()?;
            Ok(Arc::new(queue.timeline.record(&mut queue.slot)) as Arc<dyn Event>)
        })
    }

    fn follow(&mut self, event: &Arc<dyn Event>) -> Result<(), Fault> {
        let ticket: &Ticket = (&**event as &dyn Any).downcast_ref().expect("an event of this device");
        if ticket.is_settled() || Arc::ptr_eq(&ticket.timeline, &self.timeline) {
            return Ok(());
        }
        self.attempt(|queue| {
            let (earlier, own) = (ticket.timeline.stream(), queue.stream());
            queue.cuda.call(|| earlier.mark(&queue.marker).and_then(|()| own.follow(&queue.marker)))
        })
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        // Nobody is waiting for the downloads, so their destinations may be gone.
        if let Some(packer) = &mut self.packer {
            packer.clear();
        }
        _ = self.wait();
        self.free_scratch();
    }
}
