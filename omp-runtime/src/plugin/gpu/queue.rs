//! A queue: one stream, and what its launches and copies need at hand.

use super::{
    Allocation, Gpu, Loaded,
    driver::{self, Driver, KernelCall, Memory, Stream},
    grid::{self, Planner},
    images,
    small_copies::{self, Piece, SmallCopies},
    staging,
    timeline::{GpuEvent, ReportSlot, Timeline},
};
use crate::plugin::{Address, Event, Fault, Grid, KernelLaunch, Queue, Request};
use omp_abi::{Header, image};
use omp_device::kernel::Kernel;
use std::{
    any::Any,
    collections::{BTreeMap, btree_map::Entry},
    ptr,
    sync::Arc,
};

/// A kernel's variants that a queue has launched, the plain one first, and its planner.
type Known = (Vec<Loaded>, Planner);

pub(in crate::plugin) struct GpuQueue<D: Driver> {
    gpu: &'static Gpu<D>,
    timeline: Arc<Timeline<D>>,
    /// So that a launch takes no lock that other threads take.
    kernels: BTreeMap<u128, Known>,
    /// The report of the kernels since the last event.
    slot: Option<ReportSlot>,
    small_copies: Option<SmallCopies<D>>,
    scratch: Option<Allocation<D>>,
}

impl<D: Driver> GpuQueue<D> {
    pub(super) fn new(gpu: &'static Gpu<D>) -> Result<Self, Fault> {
        let timeline = Arc::new(Timeline::new(gpu)?);
        Ok(GpuQueue {
            gpu,
            timeline,
            kernels: BTreeMap::new(),
            slot: None,
            small_copies: None,
            scratch: None,
        })
    }

    /// Runs one operation. If it fails, empties the queue, and prefers the fault of an earlier one.
    fn attempt<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.gpu.check_alive().and_then(|()| operation(self)).or_else(|fault| self.wait().and(Err(fault)))
    }

    fn loaded(&mut self, kernel: &Kernel) -> Result<&mut Known, Fault> {
        Ok(match self.kernels.entry(kernel.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let image = images::choose(image::embedded(), kernel, &self.gpu.properties)
                    .map_err(Fault::Refused)?;
                let plain = self.gpu.load(image)?;
                new.insert((vec![plain], Planner::new(images::variants(image), plain.max_threads)))
            }
        })
    }

    /// Makes one copy to or from the host, with the first function if it is small and the second if not.
    ///
    /// # Safety
    /// `piece` is as those functions require, once the queue's earlier work is over.
    unsafe fn transfer(
        &mut self,
        piece: Piece,
        small: unsafe fn(&mut SmallCopies<D>, &D::Stream, Piece) -> driver::Result,
        large: unsafe fn(&'static Gpu<D>, &D::Stream, Piece) -> driver::Result,
    ) -> Result<(), Fault> {
        self.attempt(|queue| {
            if piece.bytes > small_copies::MAX_BYTES {
                queue.wait()?;
                // SAFETY: the caller ensures that both ranges are valid once earlier work is over, and the
                // queue is idle.
                return unsafe { large(queue.gpu, queue.timeline.stream(), piece) };
            }
            if queue.small_copies.as_ref().is_some_and(|copies| !copies.has_room(piece.bytes)) {
                queue.wait()?;
            }
            let copies = match &mut queue.small_copies {
                Some(copies) => copies,
                none => none.insert(SmallCopies::new(queue.gpu)?),
            };
            // SAFETY: the caller keeps the ranges valid until `wait`, which delivers or clears the copies.
            unsafe { small(copies, queue.timeline.stream(), piece) }
        })
    }

    /// Comes before anything else is put on the stream.
    fn flush(&mut self) -> Result<(), Fault> {
        let copies = self.small_copies.as_mut().filter(|copies| copies.needs_flush());
        copies.map_or(Ok(()), |copies| copies.flush(self.timeline.stream()))
    }

    /// At least `bytes`, which the queue's kernels use in turn.
    fn scratch(&mut self, bytes: usize) -> Result<Address, Fault> {
        if self.scratch.as_ref().map_or(0, |scratch| scratch.bytes) < bytes {
            self.wait()?;
            // The old memory goes first, to make room.
            self.scratch = None;
            self.scratch = Some(Allocation::new(self.gpu, Memory::Device, bytes)?);
        }
        Ok(self.scratch.as_ref().map_or(0, |scratch| scratch.address))
    }

    /// Makes driver calls on the stream, after all that has been queued.
    pub(in crate::plugin) fn call(
        &mut self,
        calls: impl FnOnce(&D, &D::Stream) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.attempt(|queue| {
            queue.flush()?;
            let stream = queue.timeline.stream();
            queue.gpu.call(|| calls(&queue.gpu.driver, stream))
        })
    }
}

impl<D: Driver> Queue for GpuQueue<D> {
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault> {
        let piece = Piece { to, from: from as Address, bytes };
        // SAFETY: the caller gives valid ranges, and orders other queues' work on the device's.
        unsafe { self.transfer(piece, SmallCopies::upload, staging::upload) }
    }

    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault> {
        let piece = Piece { to: to as Address, from, bytes };
        // SAFETY: the caller keeps both ranges valid, and the host's unused, until `wait` or an error.
        unsafe { self.transfer(piece, SmallCopies::download, staging::download) }
    }

    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller gives valid ranges, and frees neither before it has waited.
        self.call(|_, stream| unsafe { stream.copy(to, from, bytes) })
    }

    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller gives a valid range, and does not free it before it has waited.
        self.call(|_, stream| unsafe { stream.zero(to, bytes) })
    }

    fn plan(&mut self, kernel: &Kernel, request: Request) -> Result<Grid, Fault> {
        let gpu = self.gpu;
        self.attempt(|queue| {
            let (variants, planner) = queue.loaded(kernel)?;
            let Loaded { function, image, extra_threads, .. } = variants[0];
            let shared = image.dynamic_team_bytes as usize;
            let occupancy = |threads| gpu.call(|| D::occupancy(function, threads + extra_threads, shared));
            planner.plan(&gpu.properties, request, occupancy)
        })
    }

    unsafe fn launch(&mut self, launch: KernelLaunch) -> Result<(), Fault> {
        let KernelLaunch { kernel, work, grid, argument } = launch;
        self.attempt(|queue| {
            let gpu = queue.gpu;
            let (variants, planner) = queue.loaded(kernel)?;
            let image = planner.image_for(&gpu.properties, work, grid);
            let Loaded { function, extra_threads, .. } =
                match variants.iter().find(|it| ptr::eq(it.image, image)) {
                    Some(&known) => known,
                    None => *variants.push_mut(gpu.load(image)?),
                };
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
            let teams_a_block = grid::teams_a_block(image.variant, grid);
            let call = KernelCall {
                function,
                blocks: [grid.teams / teams_a_block, 1, 1],
                threads: [grid.threads + extra_threads, teams_a_block, 1],
                dynamic_team_bytes: image.dynamic_team_bytes,
            };
            queue.flush()?;
            let bytes = ptr::slice_from_raw_parts_mut(argument.cast(), kernel.argument.size());
            // SAFETY: the caller gives this kernel's argument, and `load` checked the image against its layout.
            unsafe {
                argument.write(header);
                queue.timeline.launch(call, bytes)
            }
        })
    }

    fn wait(&mut self) -> Result<(), Fault> {
        let flushed = self.flush();
        // SAFETY: it runs only after the stream has been waited for.
        let read = |()| self.slot.as_ref().map_or(Ok(()), |slot| unsafe { self.timeline.read(slot) });
        let outcome = self.timeline.wait().and_then(read).and(self.timeline.unrecorded_fault()).and(flushed);
        if let Some(copies) = &mut self.small_copies {
            if outcome.is_ok() {
                // SAFETY: the flush and the wait above both succeeded.
                unsafe { copies.deliver() };
            }
            copies.clear();
        }
        outcome
    }

    fn record(&mut self) -> Result<Arc<dyn Event>, Fault> {
        self.attempt(|queue| {
            if queue.small_copies.as_ref().is_some_and(SmallCopies::has_downloads) {
                queue.wait()?;
            }
            queue.flush()?;
            Ok(Arc::new(queue.timeline.record(&mut queue.slot)) as Arc<dyn Event>)
        })
    }

    fn follow(&mut self, event: &Arc<dyn Event>) -> Result<(), Fault> {
        let event: &GpuEvent<D> = (&**event as &dyn Any).downcast_ref().expect("an event of this device");
        if event.is_finished() || Arc::ptr_eq(&event.timeline, &self.timeline) {
            return Ok(());
        }
        let earlier = event.timeline.stream();
        self.call(|driver, stream| driver.follow(stream, earlier))
    }
}

impl<D: Driver> Drop for GpuQueue<D> {
    fn drop(&mut self) {
        // Nobody is waiting for the downloads, so their destinations may be gone.
        if let Some(copies) = &mut self.small_copies {
            copies.clear();
        }
        _ = self.wait();
    }
}
