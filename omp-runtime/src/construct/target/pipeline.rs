//! Several kernels that share one launch's variables, with scratch memory and no wait between them.
//!
//! The library's iterators, scans and sorts are built on it. All that it logs is under its caller's name and line.

use super::{Launch, binding::Temporary};
use crate::{
    Error,
    construct::{Clause, Item, Limits, Region, Timing},
    device::{Device, Failure, Stream},
    diagnostics::{Cause, Direction, KernelName, Label},
    invalid,
    mapped::{Mapped, Storage},
    plugin::{Fault, Grid, KernelLaunch, Work, gpu::region_marker::mark_region},
};
use omp_abi::{Header, Mode, Site};
use omp_device::{
    algorithm::THREADS,
    kernel::{Argument, Directive, Kernel},
};
use std::{alloc::Layout, mem::ManuallyDrop, ptr};

impl<'a> Launch<'a> {
    /// Stands for a variable that no directive names.
    pub(crate) fn item(&self, name: &str) -> &'static Item {
        Item::interned(name, self.site, Clause::Implicit)
    }

    /// Maps the elements that the library is called on.
    pub(crate) fn data<T, S: Storage + 'a>(&mut self, view: Mapped<[T], S>) -> *mut [T] {
        self.whole(self.item("the data"), view)
    }
}

/// The teams that a kernel needs.
#[derive(Clone, Copy)]
pub(crate) enum Teams {
    /// Any, for a loop of so many iterations over all threads.
    Loop(usize),
    /// Teams of [`THREADS`] for so many iterations, but no more than run at once, or than [`Pipeline::most_resident`].
    Resident(usize),
    /// So many teams of [`THREADS`].
    Exactly(usize),
}

/// A launch that runs several kernels in one queue. If it is dropped unfinished, it counts as a region that has failed.
pub struct Pipeline<'a> {
    launch: Launch<'a>,
    /// The library's method, and the user's line.
    pub(crate) label: Label,
    /// Until it has finished.
    stream: Option<Stream>,
    scratch: Vec<Temporary>,
    /// Whether a failure leaves the device's copies of the variables whole, and newer than the host's.
    pub(crate) keeps_writes: bool,
}

struct Library;

impl Directive for Library {
    const SITE: Site = Site::caller();
    const MODE: Mode = Mode::Spmd;
}

impl<'a> Pipeline<'a> {
    /// Starts the library's method `name` for the caller's line. `bind` maps its variables, which are then sent.
    #[track_caller]
    pub(crate) fn start<B>(
        name: &'static str,
        device: Result<Device, Error>,
        bind: impl FnOnce(&mut Launch<'a>) -> B,
    ) -> Result<(Self, B), Error> {
        let label = Label { name, site: Site::caller() };
        let mut launch = Launch::new(Region::enter(label.site, Some(device), Timing::Wait)?, label.site);
        let bound = bind(&mut launch);
        Ok((Self::send(label, launch)?, bound))
    }

    /// The part of `start` that is not generic.
    fn send(label: Label, mut launch: Launch<'a>) -> Result<Self, Error> {
        let stream = launch.attempt(|launch| launch.send_variables());
        match launch.error.take() {
            Some(error) => Err(error),
            None => Ok(Pipeline { launch, label, stream, scratch: Vec::new(), keeps_writes: false }),
        }
    }

    pub(crate) fn device(&self) -> Device {
        self.launch.region.device
    }

    fn name(&self) -> KernelName {
        KernelName::foreign(self.label.name, self.label.site)
    }

    pub(crate) fn most_resident(&self) -> usize {
        self.device().properties().processors as usize * if self.device().is_host() { 32 } else { 8 }
    }

    pub(crate) fn explain(&self, failure: Failure) -> Error {
        self.launch.explain(failure.blaming(self.name()))
    }

    /// Queues something. Once the pipeline has finished, it also waits for that.
    fn queue<R>(&mut self, work: impl FnOnce(&mut Stream) -> Result<R, Failure>) -> Result<R, Error> {
        let (device, name) = (self.device(), self.name());
        let outcome = match &mut self.stream {
            Some(stream) => work(stream),
            None => Stream::new(device).and_then(|mut stream| {
                work(&mut stream).and_then(|result| stream.wait(name).map(|()| result))
            }),
        };
        outcome.map_err(|failure| self.explain(failure))
    }

    /// The layout of `len` values, or an error that names the operation.
    pub(crate) fn layout<T>(&self, len: usize) -> Result<Layout, Error> {
        Layout::array::<T>(len)
            .and_then(|it| Layout::from_size_align(it.size().max(1), it.align()))
            .map_err(|_| invalid!("{} needs more memory than there can be", self.label))
    }

    /// Uninitialised device memory, which lasts as long as the pipeline.
    pub(crate) fn scratch<T>(&mut self, len: usize) -> Result<*mut T, Error> {
        let memory = Temporary::new(self.device(), self.label, 0, self.layout::<T>(len)?);
        let memory = memory.map_err(|failure| self.explain(failure))?;
        Ok(self.scratch.push_mut(memory).memory.address as *mut T)
    }

    /// As `scratch`, but filled with zeros.
    pub(crate) fn zeros<T>(&mut self, len: usize) -> Result<*mut T, Error> {
        let start = self.scratch(len)?;
        // SAFETY: the memory is that large, and lasts as long as the pipeline.
        unsafe { self.zero(start, len) }.map(|()| start)
    }

    /// # Safety
    /// The range is on the device until the pipeline has waited.
    pub(crate) unsafe fn zero<T>(&mut self, to: *mut T, len: usize) -> Result<(), Error> {
        let (bytes, cause) = (len * size_of::<T>(), self.cause(0));
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller keeps the range on the device until the pipeline has waited.
        self.queue(|stream| unsafe { stream.zero(to as usize, bytes, cause) })
    }

    fn cause(&self, bookkeeping: usize) -> Cause {
        Cause { bookkeeping, ..Cause::new(self.label, self.label.site, None) }
    }

    /// # Safety
    /// Both ranges are on the device until the pipeline has waited, and do not overlap.
    pub(crate) unsafe fn copy<T>(&mut self, to: *mut T, from: *const T, len: usize) -> Result<(), Error> {
        let (to, from, bytes, cause) = (to as usize, from as usize, len * size_of::<T>(), self.cause(0));
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller keeps both ranges on the device, and apart, until the pipeline has waited.
        self.queue(|stream| unsafe { stream.copy(Direction::Within, to, from, bytes, cause) })
    }

    /// Queues a copy of some results, or of something that is only the runtime's own.
    ///
    /// # Safety
    /// Both ranges are valid, and the host's unused, until the pipeline has waited or has had an error.
    unsafe fn download<T>(&mut self, to: *mut [T], from: *const T, is_own: bool) -> Result<(), Error> {
        let to = ptr::slice_from_raw_parts_mut(to.cast(), to.len() * size_of::<T>());
        let (cause, name) = (self.cause(if is_own { to.len() } else { 0 }), self.name());
        // SAFETY: the caller keeps both ranges valid, and the host's unused, until a wait or an error.
        self.queue(|stream| unsafe { stream.download_results(to, from as usize, cause, name) })
    }

    /// Waits for the kernels so far.
    pub(crate) fn wait(&mut self) -> Result<(), Error> {
        let name = self.name();
        self.queue(|stream| stream.wait(name))
    }

    /// Waits for the kernels so far, and reads what they have left.
    ///
    /// # Safety
    /// If they succeed, `from` is a `T` on the device.
    pub(crate) unsafe fn read<T: bytemuck::Pod>(&mut self, from: *const T) -> Result<T, Error> {
        let mut value = [T::zeroed()];
        // SAFETY: the caller ensures that `from` is a `T` on the device, and `value` lasts until the wait.
        unsafe { self.download(&raw mut value, from, true) }?;
        self.wait().map(|()| value[0])
    }

    /// Waits for the kernels, and brings the variables back.
    pub(crate) fn finish(&mut self) -> Result<(), Error> {
        let (name, grid) = (self.name(), Grid { teams: 1, threads: 1 });
        let mut stream = self.stream.take();
        self.launch.finish(&mut |launch| {
            stream
                .take()
                .map_or(Ok(()), |stream| launch.wait_and_download(stream, Ok(()), (name, grid, None)))
        })
    }

    /// Finishes, and moves results to the host. Their references then lead to the host's data.
    ///
    /// # Safety
    /// If the kernels succeed, `from` has as many values as `to` has room for, which nothing else will use.
    pub(crate) unsafe fn finish_with<T>(&mut self, to: *mut [T], from: *const T) -> Result<(), Error> {
        // SAFETY: the caller gives as many values at `from` as `to` has room for, and `finish` waits for the copy.
        unsafe { self.download(to, from, false) }?;
        self.finish()?;
        let item = self.launch.item(self.label.name);
        // SAFETY: they are values that this launch's kernels made.
        unsafe { self.launch.translate_results(item, to) }.map_err(|error| self.launch.explain(error))
    }

    /// Queues a kernel, whose every thread calls `body` with the device's copies of `shared` and `own`. It captures
    /// nothing.
    ///
    /// # Safety
    /// Their pointers are the device's, and `body` is sound to run with them on such teams. A copy of `shared` may be
    /// used in its place.
    #[inline]
    pub(crate) unsafe fn run<S, O: Copy>(
        &mut self,
        teams: Teams,
        (shared, own): (&S, O),
        body: impl Fn(&(ManuallyDrop<S>, O)) + Copy,
    ) -> Result<(), Error> {
        mark_region::<S>();
        let kernel = Kernel::of::<Library, (ManuallyDrop<S>, O), _>(body);
        // SAFETY: the copy is never dropped, and the caller allows it.
        let captures = (ManuallyDrop::new(unsafe { ptr::read(shared) }), own);
        // SAFETY: each argument is in the form that `IS_INDIRECT` calls for, and the caller ensures that the captures'
        // pointers are the device's, and that `body` is sound on these teams.
        unsafe {
            if !Argument::<(ManuallyDrop<S>, O)>::IS_INDIRECT {
                let mut argument = Argument { header: Header::default(), captures };
                return self.run_erased(kernel, teams, (&raw mut argument).cast());
            }
            let (copy, bytes) = (self.scratch::<(ManuallyDrop<S>, O)>(1)?, size_of_val(&captures));
            let (from, cause) = ((&raw const captures).expose_provenance(), self.cause(bytes));
            self.queue(|stream| stream.copy(Direction::To, copy as usize, from, bytes, cause))?;
            let mut argument = Argument { header: Header::default(), captures: copy };
            self.run_erased(kernel, teams, (&raw mut argument).cast())
        }
    }

    /// # Safety
    /// `argument` is the kernel's, which is sound to run with it on such teams.
    unsafe fn run_erased(
        &mut self,
        kernel: Kernel,
        teams: Teams,
        argument: *mut Header,
    ) -> Result<(), Error> {
        let (device, name, Label { name: type_name, site }) = (self.device(), self.name(), self.label);
        let kernel = Kernel { type_name, site, ..kernel };
        let threads = Some(if device.is_host() { 1 } else { THREADS as i64 });
        let fixed = Limits { num_threads: threads, bound: threads, ..Limits::default() };
        let (work, limits) = match teams {
            Teams::Loop(total) => (Work::Loop(total.into()), Limits::default()),
            Teams::Resident(total) => (Work::ResidentLoop(total.into()), fixed),
            Teams::Exactly(teams) => (Work::Block, Limits { num_teams: Some(teams as i64), ..fixed }),
        };
        let request = limits.request(work, 0, device, site)?;
        let failure = |fault: Fault| device.failure(name, fault);
        let mut grid = self.queue(|stream| limits.plan(stream.queue(), &kernel, request).map_err(failure))?;
        if let Teams::Resident(_) = teams {
            grid.teams = grid.teams.min(self.most_resident() as u32);
        }
        let timer = self.launch.note_launch(name, grid, format_args!("{} mode", kernel.mode));
        let launch = KernelLaunch { kernel: &kernel, work, grid, argument };
        self.queue(|stream| {
            // SAFETY: the caller ensures that the argument is this kernel's and suits these teams, and the pipeline
            // keeps its memory until it has waited.
            unsafe { stream.queue().launch(launch) }.map_err(failure)?;
            stream.time(timer, Ok(())).map_err(failure)
        })
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        let Some(mut stream) = self.stream.take() else { return };
        _ = stream.queue().wait();
        self.launch.end_writes(self.keeps_writes);
    }
}
