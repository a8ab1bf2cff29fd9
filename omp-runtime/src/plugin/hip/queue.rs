//! A queue: one stream, and its kernels' report. Copies and events wait, so `nowait` regions do not overlap.

use super::{
    Hip, Loaded,
    driver::{self, Pinned, Stream},
};
use crate::plugin::{
    Address, Event, Fault, Finished, Grid, Plugin, Queue, Request, Work,
    gpu::{Flags, grid::Planner, scratch_layout},
};
use omp_abi::{Header, Output, Report};
use omp_device::kernel::Kernel;
use std::{
    alloc::Layout,
    collections::{BTreeMap, btree_map::Entry},
    ptr,
    sync::Arc,
};

const FLAGS: Layout = Layout::new::<Flags>();

pub(super) struct HipQueue {
    hip: &'static Hip,
    stream: Stream,
    kernels: BTreeMap<u128, (Loaded, Planner)>,
    report: Pinned,
    output: Option<Pinned>,
    flags: Address,
    /// The scratch memory of the kernels since the last wait.
    scratch: Vec<(Address, Layout)>,
}

impl HipQueue {
    pub(super) fn new(hip: &'static Hip) -> Result<HipQueue, Fault> {
        let (stream, report) = hip.call(|| Ok((Stream::new()?, Pinned::new(size_of::<Report>())?)))?;
        let (kernels, output, scratch) = Default::default();
        let mut queue =
            HipQueue { hip, stream, kernels, report, output, flags: hip.allocate(FLAGS)?, scratch };
        // SAFETY: just allocated.
        unsafe { queue.zero(queue.flags, FLAGS.size()) }.map(|()| queue)
    }

    /// If the operation fails, empties the queue, and prefers the fault of an earlier one.
    fn attempt<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        operation(self).or_else(|fault| self.wait().and(Err(fault)))
    }

    fn call(&mut self, calls: impl FnOnce(&Stream) -> driver::Result) -> Result<(), Fault> {
        self.attempt(|queue| queue.hip.call(|| calls(&queue.stream)))
    }

    fn known(&mut self, kernel: &Kernel) -> Result<&mut (Loaded, Planner), Fault> {
        Ok(match self.kernels.entry(kernel.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                self.hip
                    .load(kernel)
                    .map(|loaded| (loaded, Planner::new(loaded.image, loaded.max_threads)))?,
            ),
        })
    }

    /// Gives a kernel somewhere to print, and its teams their scratch memory.
    fn header(&mut self, kernel: Loaded, grid: Grid) -> Result<Header, Fault> {
        let report = self.report.start::<Report>();
        if kernel.image.prints && self.output.is_none() {
            let output = self.output.insert(self.hip.call(|| Pinned::new(size_of::<Output>()))?);
            // SAFETY: the output is new and zeroed, and lasts as long as the report.
            unsafe { Report::attach_output(report, output.start()) };
        }
        let bytes = kernel.image.team_scratch_bytes as usize * grid.teams as usize;
        let layout = scratch_layout(bytes);
        let scratch =
            if bytes == 0 { 0 } else { self.scratch.push_mut((self.hip.allocate(layout)?, layout)).0 };
        Ok(Header { report, flags: self.flags as *mut u32, scratch: scratch as *mut u8 })
    }
}

impl Queue for HipQueue {
    unsafe fn upload(&mut self, to: Address, from: *const u8, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(to, from as usize, bytes) }
    }

    unsafe fn download(&mut self, to: *mut u8, from: Address, bytes: usize) -> Result<(), Fault> {
        self.wait()?;
        // SAFETY: the caller's promise.
        unsafe { self.copy(to as usize, from, bytes) }
    }

    unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.copy(to, from, bytes) })
    }

    unsafe fn zero(&mut self, to: Address, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.zero(to, bytes) })
    }

    fn plan(&mut self, kernel: &Kernel, request: Request) -> Result<Grid, Fault> {
        let hip = self.hip;
        self.attempt(|queue| {
            let (Loaded { function, image, aside, .. }, planner) = queue.known(kernel)?;
            planner.plan(&hip.properties, request, |threads| {
                hip.call(|| function.occupancy(threads + *aside, image.dynamic_team_bytes))
            })
        })
    }

    unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        _: Work,
        grid: Grid,
        argument: *mut Header,
    ) -> Result<(), Fault> {
        let (loaded, header) = self.attempt(|queue| {
            let loaded = queue.known(kernel)?.0;
            Ok((loaded, queue.header(loaded, grid)?))
        })?;
        let (shape, bytes) = (
            [grid.teams, grid.threads + loaded.aside],
            ptr::slice_from_raw_parts_mut(argument.cast(), kernel.argument.size()),
        );
        // SAFETY: the argument is this kernel's, and the image was checked against it when it was loaded.
        self.call(|stream| unsafe {
            argument.write(header);
            stream.launch(loaded.function, shape, loaded.image.dynamic_team_bytes, bytes)
        })
    }

    fn wait(&mut self) -> Result<(), Fault> {
        self.hip.call(|| self.stream.wait())?;
        // SAFETY: the kernels that had the scratch memory and the report are over.
        let report = unsafe {
            self.scratch.drain(..).for_each(|(address, layout)| self.hip.free(address, layout));
            &mut *self.report.start::<Report>()
        };
        if !report.is_written() {
            return Ok(());
        }
        let panic = report.take();
        // SAFETY: the flags are this queue's, and their next kernel comes later on its stream.
        self.hip.call(|| unsafe { self.stream.zero(self.flags, FLAGS.size()) })?;
        panic.map_or(Ok(()), |panic| Err(Fault::Panic(panic)))
    }

    fn record(&mut self) -> Result<Arc<dyn Event>, Fault> {
        Ok(Arc::new(Finished(self.wait())))
    }

    fn follow(&mut self, _: &Arc<dyn Event>) -> Result<(), Fault> {
        Ok(())
    }
}

impl Drop for HipQueue {
    fn drop(&mut self) {
        // The first wait may queue a fill of the flags.
        _ = (self.wait(), self.wait());
        // SAFETY: `new` allocated it, and the stream is idle.
        unsafe { self.hip.free(self.flags, FLAGS) }
    }
}
