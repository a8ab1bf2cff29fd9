//! Copies in, the kernel, and copies out.

use super::{
    Launch, Limits, Slots, Timing,
    binding::{Binding, Place, Role, Temporary},
};
use crate::{
    Error,
    device::{Failure, Stream},
    diagnostics::{Activity, Cause, Direction, Info, KernelName, Label, Timer, counters, log},
    mapping::{self, Dependences, EntryKind, Inputs, Task},
    plugin::{Fault, Grid, KernelLaunch, Work, gpu::region_marker::mark_region},
};
use omp_abi::{
    Header,
    image::{self, Workers},
};
use omp_device::{
    kernel::{Argument, Directive, Kernel},
    ownership::Access,
};
use std::{alloc::Layout, fmt, slice, time::Duration};

/// A kernel with no parallel construct that keeps the host waiting longer than this gets a warning.
const LONG_FOR_ONE_THREAD: Duration = Duration::from_millis(50);

/// The time to within a few milliseconds. It is several times as quick to read as an `Instant`.
fn coarse_clock() -> Duration {
    cfg_select! {
        target_os = "linux" => {
            let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: it writes one `timespec`.
            unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
            Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
        }
        // There is no GPU code to time.
        _ => Duration::ZERO,
    }
}

/// What a kernel's body is given: its captures, and the slots of its `R` reductions.
pub type Packet<C, const R: usize> = (C, [Slots; R]);

/// Tells a closure the type of its parameter.
#[inline]
pub fn body<C, const R: usize, F: Fn(&Packet<C, R>) + Copy>(_captures: &C, body: F) -> F {
    body
}

/// A kernel's argument, with its type erased.
struct ErasedArgument {
    header: *mut Header,
    slots: *mut [Slots],
    /// If the packet is too large to be the argument: its place, and the field that must point to it.
    indirect: Option<(*const u8, Layout, *mut usize)>,
}

impl Launch<'_> {
    /// Runs the kernel, and waits for it unless the region is `nowait` and borrows nothing.
    ///
    /// # Safety
    /// `captures` came from this launch, and `body` uses them, and the slots of its reductions, as they require.
    #[inline]
    pub unsafe fn run<D: Directive, C, const R: usize, F: Fn(&Packet<C, R>) + Copy>(
        mut self,
        (work, limits): (Work, Limits),
        captures: C,
        body: F,
    ) -> Result<(), Error> {
        mark_region::<D>();
        let kernel = Kernel::of::<D, Packet<C, R>, F>(body);
        let mut direct = Argument { header: Header::default(), captures: (captures, [Slots::default(); R]) };
        let mut indirect = Argument { header: Header::default(), captures: 0_usize };
        let (direct, indirect) = (&raw mut direct, &raw mut indirect);
        // SAFETY: both point to this frame's own locals.
        let (packet, slots, pointer) = unsafe {
            (&raw const (*direct).captures, &raw mut (*direct).captures.1, &raw mut (*indirect).captures)
        };
        let mut argument = ErasedArgument { header: direct.cast(), slots, indirect: None };
        if Argument::<Packet<C, R>>::IS_INDIRECT {
            argument.header = indirect.cast();
            argument.indirect = Some((packet.cast(), Layout::new::<Packet<C, R>>(), pointer));
        }
        // SAFETY: the argument is this kernel's, holds this launch's captures, and is borrowed by nothing else.
        self.finish(&mut |launch| unsafe { launch.run_erased(&kernel, work, &limits, &argument) })
    }

    /// Runs the launch's last step, and returns its first error.
    pub(super) fn finish(
        &mut self,
        step: &mut dyn FnMut(&mut Self) -> Result<(), Failure>,
    ) -> Result<(), Error> {
        self.attempt(step);
        if Info::Table.is_on() {
            let moment = format_args!("the kernel at {} ends", self.site);
            mapping::log_rows(self.region.device, self.temporaries(), moment);
        }
        self.error.take().map_or(Ok(()), Err)
    }

    /// Whether nothing that the kernel uses is given back when the region ends.
    fn can_defer(&self, argument: &ErasedArgument) -> bool {
        self.region.timing == Timing::Nowait
            && !self.region.device.is_host()
            && !self.is_foreign
            && self.reductions.is_empty()
            && argument.indirect.is_none()
            && self.bindings.iter().all(Binding::can_outlive)
            && self.graphs.iter().all(|graph| graph.can_outlive())
    }

    /// The part of `run` that is not generic.
    ///
    /// # Safety
    /// `argument` is `kernel`'s, holds this launch's captures, and is borrowed by nothing else.
    unsafe fn run_erased(
        &mut self,
        kernel: &Kernel,
        work: Work,
        limits: &Limits,
        argument: &ErasedArgument,
    ) -> Result<(), Failure> {
        let (device, name) = (self.region.device, KernelName::of(kernel));
        let work = match work {
            Work::Loop(trips) if !self.reductions.is_empty() => Work::ResidentLoop(trips),
            work => work,
        };
        let bytes = self.bindings.iter().map(|binding| binding.addresses.len()).sum();
        let request = limits.request(work, bytes, device, self.site)?;
        if let Some(absent) = self.bindings.iter().find(|it| it.item.present && it.needs_upload(device)) {
            return Err(absent.item.absent(device).into());
        }
        let (mut stream, deferral) = if self.can_defer(argument) {
            self.follow_dependences(name).map(|(stream, lane, inputs)| (stream, Some((lane, inputs))))?
        } else {
            (self.await_dependences()?, None)
        };
        let grid = limits.plan(stream.queue(), kernel, request);
        let mut grid = grid.map_err(|fault| device.failure(name, fault))?;
        if request.teams.is_none() {
            grid.teams = self.affordable_teams(work, grid);
        }
        // SAFETY: the slots are in the argument, which the caller lends to nothing else.
        self.allocate_slots(work, grid, unsafe { &mut *argument.slots })?;
        // SAFETY: the caller lends the argument to nothing else, and the borrow of its slots has ended.
        let _packet =
            unsafe { self.upload(&mut stream, argument) }.inspect_err(|_| _ = stream.queue().wait())?;

        let timer = self.note_launch(name, grid, format_args!("{} mode", kernel.mode));
        let launch = KernelLaunch { kernel, work, grid, argument: argument.header };
        // SAFETY: the argument is this kernel's, and the launch or its task keeps the memory until it is over.
        let mut started = unsafe {
            let prepared = self.prepare(stream.queue(), argument.header);
            prepared.and_then(|()| stream.queue().launch(launch))
        };
        if let (Some((lane, mut inputs)), Ok(())) = (deferral, &started) {
            match stream.queue().record() {
                Ok(event) => {
                    if let Some(timer) = timer {
                        let event = event.clone();
                        timer.end_after(lane, move || _ = event.wait());
                    }
                    let packs = self.graphs.iter_mut().filter_map(|graph| graph.pack.take());
                    let temporaries = packs.chain(self.zeroed.drain(..));
                    inputs.memory.extend(temporaries.map(|it| Box::new(it) as Box<_>));
                    // The lane stays locked, so that entries hear of its tasks in the order that they run.
                    Task::start((device, lane), event, name, inputs, |task| {
                        for (binding, reference) in self.entry_refs() {
                            reference.defer(&binding.addresses, binding.access(), task);
                        }
                    });
                    return Ok(());
                }
                Err(fault) => started = Err(fault),
            }
        }
        let began = (work == Work::Single && !device.is_host()).then(coarse_clock);
        self.wait_and_download(stream, started, (name, grid, timer))?;
        let time = began.map_or(Duration::ZERO, |began| coarse_clock() - began);
        if time > LONG_FOR_ONE_THREAD {
            self.warn_if_serial(kernel, time);
        }
        Ok(())
    }

    /// Warns of a kernel that a GPU ran on one thread, unless copying its results explains the `time` that it took.
    #[cold]
    fn warn_if_serial(&self, kernel: &Kernel, time: Duration) {
        let device = self.region.device;
        let is_serial = |image: &image::Kernel| {
            image.id == kernel.id
                && image.workers == Workers::Unused
                && device.properties().can_run(image.arch)
        };
        // At 1 GB/s, which is slower than any link, a byte takes a nanosecond.
        let copied: usize = self.temporaries().iter().map(|row| row.bytes).sum();
        if image::embedded().iter().any(is_serial)
            && time > LONG_FOR_ONE_THREAD + Duration::from_nanos(copied as u64)
        {
            log::warn(format!(
                "{} has no parallel construct, so one thread of {device} ran all of it, for more than {} ms: write its \
                 work as a `for` loop under `#[teams_distribute_parallel_for]`, with `reduction(+: sum)` for a sum",
                KernelName::of(kernel),
                LONG_FOR_ONE_THREAD.as_millis()
            ));
        }
    }

    /// Logs and counts a launch, and starts to time it.
    pub(super) fn note_launch(&self, name: KernelName, grid: Grid, how: fmt::Arguments) -> Option<Timer> {
        let (device, Grid { teams, threads }) = (self.region.device, grid);
        log::info!(Info::Launches, "launch of {name} on {device}: {teams} teams of {threads} threads, {how}");
        counters::add(|counters| counters.launches += 1);
        Timer::start(device.name(), Activity::Kernel { name, teams, threads })
    }

    /// Waits for a kernel that has been started, or has failed to, and brings its results back.
    pub(super) fn wait_and_download(
        &mut self,
        mut stream: Stream,
        started: Result<(), Fault>,
        (name, grid, timer): (KernelName, Grid, Option<Timer>),
    ) -> Result<(), Failure> {
        let outcome = match stream.time(timer, started) {
            Ok(()) => self.download(&mut stream, name, grid),
            Err(fault) => Err(self.region.device.failure(name, fault)),
        };
        drop(stream);
        self.end_writes(outcome.is_ok());
        outcome.and_then(|()| self.commit(grid))
    }

    fn entry_refs(&self) -> impl Iterator<Item = (&Binding, &mapping::EntryRef)> {
        self.bindings.iter().filter_map(|binding| Some((binding, binding.entry_ref()?)))
    }

    /// For work that the host waits for: a stream with the variables' uploads in it.
    pub(super) fn send_variables(&self) -> Result<Stream, Failure> {
        let mut stream = self.await_dependences()?;
        self.upload_variables(&mut stream).inspect_err(|_| _ = stream.queue().wait())?;
        Ok(stream)
    }

    fn await_dependences(&self) -> Result<Stream, Failure> {
        for (binding, reference) in self.entry_refs() {
            reference.wait_for_tasks(&binding.addresses, binding.access())?;
        }
        Stream::new(self.region.device)
    }

    /// A lane on which the kernel starts after the deferred ones whose data it shares. Those that wrote it are its
    /// inputs.
    fn follow_dependences(&self, name: KernelName) -> Result<(Stream, usize, Inputs), Failure> {
        let (device, mut after, mut inputs) = (self.region.device, Dependences::new(), Inputs::default());
        for (binding, reference) in self.entry_refs() {
            reference.dependences(&binding.addresses, binding.access(), &mut after)?;
        }
        // A chain stays on its lane, where order costs nothing.
        let lane = after.last().map_or_else(|| device.next_lane(), |(task, _)| task.lane);
        let mut stream = Stream::lane(device, lane)?;
        for (task, access) in after {
            if task.lane != lane {
                stream.queue().follow(&task.event).map_err(|fault| device.failure(name, fault))?;
            }
            if access == Access::Write {
                inputs.producers.push(task);
            }
        }
        Ok((stream, lane, inputs))
    }

    /// Returns the memory of an indirect argument.
    ///
    /// # Safety
    /// As for `run_erased`.
    unsafe fn upload(
        &self,
        stream: &mut Stream,
        argument: &ErasedArgument,
    ) -> Result<Option<Temporary>, Failure> {
        let (device, site) = (self.region.device, self.site);
        let label = Label { name: "the kernel's argument", site };
        let mut memory = None;
        if let Some((packet, layout, pointer)) = argument.indirect {
            let mut address = packet.expose_provenance();
            if !device.is_host() {
                address = memory.insert(Temporary::new(device, label, address, layout)?).memory.address;
                let cause = Cause { bookkeeping: layout.size(), ..Cause::new(label, site, None) };
                // SAFETY: the packet and the temporary both have this layout.
                unsafe { stream.copy(Direction::To, address, packet as usize, layout.size(), cause) }?;
                stream.wait(format_args!("copying {label}"))?;
            }
            // SAFETY: it is a field of the argument, which the caller lends to nothing else.
            unsafe { pointer.write(address) };
        }
        self.upload_variables(stream).map(|()| memory)
    }

    fn upload_variables(&self, stream: &mut Stream) -> Result<(), Failure> {
        self.bindings.iter().try_for_each(|binding| binding.upload(stream, self.site))?;
        self.graphs.iter().try_for_each(|graph| graph.upload(stream, self.site))
    }

    /// Waits for the kernel and its copies back, and checks the pointers.
    fn download(&mut self, stream: &mut Stream, name: KernelName, grid: Grid) -> Result<(), Failure> {
        let site = self.site;
        let mut queue_all = || {
            self.graphs.iter().try_for_each(|graph| graph.download(stream, site))?;
            self.reductions.iter_mut().try_for_each(|reduction| reduction.download(stream, grid, site))?;
            self.bindings.iter_mut().try_for_each(|binding| binding.download(stream, site))
        };
        queue_all().map_err(|failure| failure.blaming(name))?;
        stream.wait(name)?;
        Ok(self.graphs.iter().try_for_each(|graph| graph.verify(name))?)
    }

    /// Tells the entries that the kernel has written them, or has failed and may have.
    pub(super) fn end_writes(&self, has_succeeded: bool) {
        for (binding, reference) in self.entry_refs().filter(|(binding, _)| binding.role != Role::Read) {
            reference.end_write(&binding.addresses, has_succeeded);
        }
    }

    /// Gives the host what is its own. The kernel and the copies have succeeded.
    fn commit(&mut self, grid: Grid) -> Result<(), Failure> {
        self.graphs.iter().for_each(|graph| graph.deliver());
        // SAFETY: the kernel and the copies have succeeded.
        self.reductions.iter_mut().for_each(|reduction| unsafe { reduction.fold(grid) });
        for binding in self.bindings.iter().filter(|binding| binding.role != Role::Read) {
            binding.deliver();
            if let Place::Mapped(reference) = &binding.place
                && (binding.item.always || reference.entry.kind == EntryKind::Lent)
            {
                let written = slice::from_ref(&binding.addresses);
                reference.entry.use_on_host(written, Access::Read, (self.site, None))?;
            }
        }
        Ok(())
    }
}
