//! A stream, the reports that its kernels write, and the events that stand on it.
//!
//! A report lies in pinned memory, so the host learns of a panic with no driver call. Each event takes the report of
//! the kernels before it, which is how a panic is traced to its region. An event is only that report and a sequence
//! number: a driver's event in the stream would add a driver call to every launch.

use super::{
    Allocation, Flags, Gpu,
    driver::{Driver, KernelCall, Memory, Stream},
    outbox::{Helpers, Outbox},
};
use crate::plugin::{Address, Event, Fault, lock};
use omp_abi::{Output, Report};
use smallvec::SmallVec;
use std::{
    collections::{BTreeMap, VecDeque},
    mem::MaybeUninit,
    ptr, slice,
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Release},
        },
    },
};

/// The most reports that a queue has, of about 3 KiB each. When unfinished events hold them all, it waits.
const MAX_SLOTS: usize = 1024;

/// So many events with no wait between them make a burst, whose launches go to a helper thread.
const BURST: usize = 8;

/// A report and its flags, both zero while no kernel has them.
pub(super) struct ReportSlot {
    pub(super) report: *mut Report,
    pub(super) flags: Address,
}

// SAFETY: it is the only host pointer to its report.
unsafe impl Send for ReportSlot {}

/// A launch that waits in the outbox.
struct Posted {
    call: KernelCall,
    argument: SmallVec<[MaybeUninit<u8>; 128]>,
    /// The number of the event that will follow it.
    event: usize,
}

struct State<D: Driver> {
    /// The report of each unfinished event, oldest first.
    events: VecDeque<Option<ReportSlot>>,
    /// The fault of each finished event that failed and is still held, by number.
    faults: BTreeMap<usize, Fault>,
    free: Vec<ReportSlot>,
    slots: usize,
    /// The allocations for the reports, their flags and their outputs.
    memory: Vec<Allocation<D>>,
}

pub(super) struct Timeline<D: Driver> {
    gpu: &'static Gpu<D>,
    stream: D::Stream,
    outbox: Outbox<Posted>,
    state: Mutex<State<D>>,
    /// These change only under the lock, and spare most callers from taking it.
    recorded: AtomicUsize,
    finished: AtomicUsize,
    has_faults: AtomicBool,
}

impl<D: Driver> Timeline<D> {
    pub(super) fn new(gpu: &'static Gpu<D>) -> Result<Self, Fault> {
        let stream = gpu.call_with_room(D::Stream::new)?;
        let (events, faults, free, slots, memory) = Default::default();
        let state = Mutex::new(State { events, faults, free, slots, memory });
        let (outbox, recorded, finished, has_faults) = Default::default();
        Ok(Timeline { gpu, stream, outbox, state, recorded, finished, has_faults })
    }

    /// The stream, with every launch so far on it.
    pub(super) fn stream(&self) -> &D::Stream {
        self.outbox.empty(|Posted { call, mut argument, event }| {
            let argument = ptr::slice_from_raw_parts_mut(argument.as_mut_ptr().cast(), argument.len());
            // SAFETY: this is a copy of the function's argument, and `launch`'s caller keeps the kernel sound
            // to run with it until it has run.
            if let Err(fault) = self.gpu.call_with_room(|| unsafe { self.stream.launch(call, argument) }) {
                self.record_fault(&mut lock(&self.state), event, fault);
            }
        });
        &self.stream
    }

    /// Starts a kernel. In a burst, a refusal comes only with the next event, or from [`Timeline::unrecorded_fault`].
    ///
    /// # Safety
    /// As for [`Stream::launch`], until the kernel has run.
    pub(super) unsafe fn launch(
        self: &Arc<Self>,
        call: KernelCall,
        argument: *mut [u8],
    ) -> Result<(), Fault> {
        let event = self.recorded.load(Acquire);
        let is_burst = event - self.finished.load(Acquire) >= BURST;
        let Some(helpers) = is_burst.then(Helpers::get).flatten() else {
            let stream = self.stream();
            // SAFETY: the caller gives the function's one argument, and ensures that the kernel is sound to
            // run with it.
            return self.gpu.call_with_room(|| unsafe { stream.launch(call, argument) });
        };
        // SAFETY: the caller lends the argument's bytes, of which some are padding.
        let argument =
            SmallVec::from_slice(unsafe { slice::from_raw_parts(argument.cast(), argument.len()) });
        if self.outbox.post(Posted { call, argument, event }) {
            let timeline = self.clone();
            helpers.spawn(move || _ = timeline.stream());
        }
        Ok(())
    }

    /// An event keeps its first fault.
    fn record_fault(&self, state: &mut State<D>, event: usize, fault: Fault) {
        state.faults.entry(event).or_insert(fault);
        self.has_faults.store(true, Release);
    }

    fn take_fault(&self, event: usize) -> Option<Fault> {
        self.has_faults.load(Acquire).then_some(())?;
        let faults = &mut lock(&self.state).faults;
        let fault = faults.remove(&event);
        self.has_faults.store(!faults.is_empty(), Release);
        fault
    }

    /// After a wait: the refusal of a launch that no event follows.
    pub(super) fn unrecorded_fault(&self) -> Result<(), Fault> {
        self.take_fault(self.recorded.load(Acquire)).map_or(Ok(()), Err)
    }

    /// An empty report, for the kernels up to the next event.
    pub(super) fn slot(&self) -> Result<ReportSlot, Fault> {
        loop {
            let mut state = lock(&self.state);
            if let Some(slot) = state.free.pop() {
                return Ok(slot);
            } else if state.slots < MAX_SLOTS {
                self.grow(&mut state)?;
            } else {
                drop(state);
                self.wait()?;
            }
        }
    }

    fn grow(&self, state: &mut State<D>) -> Result<(), Fault> {
        let count = (3 * state.slots).clamp(1, MAX_SLOTS - state.slots);
        let bytes = count * size_of::<Flags>();
        let reports = state
            .memory
            .push_mut(Allocation::new(self.gpu, Memory::Pinned, count * size_of::<Report>())?)
            .address as *mut Report;
        let flags = state.memory.push_mut(Allocation::new(self.gpu, Memory::Device, bytes)?).address;
        // SAFETY: both were just allocated for `count`, and last as long as the timeline.
        unsafe {
            reports.write_bytes(0, count);
            self.gpu.call(|| self.stream.zero(flags, bytes))?;
        }
        let slot =
            |at| ReportSlot { report: reports.wrapping_add(at), flags: flags + at * size_of::<Flags>() };
        state.free.extend((0..count).map(slot));
        state.slots += count;
        Ok(())
    }

    /// Gives a report somewhere to print, which it keeps.
    pub(super) fn allow_printing(&self, slot: &ReportSlot) -> Result<(), Fault> {
        // SAFETY: kernels never write this part of a report, and those that run now do not print.
        if unsafe { !Report::has_output(slot.report) } {
            let memory = Allocation::new(self.gpu, Memory::Pinned, size_of::<Output>())?;
            let output = memory.address as *mut Output;
            lock(&self.state).memory.push(memory);
            // SAFETY: the report has no output, and this one is new, pinned, and lives as long as the timeline.
            unsafe {
                output.write_bytes(0, 1);
                Report::attach_output(slot.report, output);
            }
        }
        Ok(())
    }

    /// Empties a report.
    ///
    /// # Safety
    /// Its kernels have ended.
    pub(super) unsafe fn read(&self, slot: &ReportSlot) -> Result<(), Fault> {
        // SAFETY: the slot is the only host pointer to the report, and the caller has waited for its kernels.
        let report = unsafe { &mut *slot.report };
        if !report.is_written() {
            return Ok(());
        }
        let panic = report.take();
        // SAFETY: the flags live as long as the timeline, and their next kernel comes later on this stream.
        self.gpu.call(|| unsafe { self.stream.zero(slot.flags, size_of::<Flags>()) })?;
        panic.map_or(Ok(()), |panic| Err(Fault::Panic(panic)))
    }

    /// Makes an event of all that is on the stream. It takes the report in `slot`, and leaves a free one if there is
    /// one.
    pub(super) fn record(self: &Arc<Self>, slot: &mut Option<ReportSlot>) -> GpuEvent<D> {
        let mut state = lock(&self.state);
        let report = std::mem::replace(slot, state.free.pop());
        state.events.push_back(report);
        let number = self.recorded.load(Acquire);
        self.recorded.store(number + 1, Release);
        GpuEvent { timeline: self.clone(), number }
    }

    /// Waits for the stream, and gives each event on it its outcome. It fails only if the device is lost.
    pub(super) fn wait(&self) -> Result<(), Fault> {
        let recorded = self.recorded.load(Acquire);
        let stream = self.stream();
        let waited = self.gpu.call(|| stream.synchronize());
        if self.finished.load(Acquire) >= recorded {
            return waited;
        }
        let state = &mut *lock(&self.state);
        let numbers = self.finished.load(Acquire)..recorded;
        let finished = numbers.start.max(numbers.end);
        for number in numbers {
            let slot = state.events.pop_front().expect("it has been recorded");
            // SAFETY: the event was on the stream before the wait.
            let read = |()| slot.as_ref().map_or(Ok(()), |slot| unsafe { self.read(slot) });
            if let Err(fault) = waited.clone().and_then(read) {
                self.record_fault(state, number, fault);
            }
            state.free.extend(slot);
        }
        self.finished.store(finished, Release);
        waited
    }
}

impl<D: Driver> Drop for Timeline<D> {
    fn drop(&mut self) {
        _ = self.wait();
        // Reading the reports may have queued fills of their flags.
        _ = self.wait();
    }
}

/// A point in a timeline, which can be waited for.
pub(super) struct GpuEvent<D: Driver> {
    pub(super) timeline: Arc<Timeline<D>>,
    /// How many events came before it.
    number: usize,
}

impl<D: Driver> GpuEvent<D> {
    /// Whether it is already known to be over.
    pub(super) fn is_finished(&self) -> bool {
        self.number < self.timeline.finished.load(Acquire)
    }
}

impl<D: Driver> Drop for GpuEvent<D> {
    fn drop(&mut self) {
        self.timeline.take_fault(self.number);
    }
}

impl<D: Driver> Event for GpuEvent<D> {
    fn wait(&self) -> Result<(), Fault> {
        if !self.is_finished() {
            self.timeline.wait()?;
        }
        let fault = || lock(&self.timeline.state).faults.get(&self.number).cloned();
        self.timeline.has_faults.load(Acquire).then(fault).flatten().map_or(Ok(()), Err)
    }

    fn is_done(&self) -> bool {
        let is_idle = |stream: &D::Stream| self.timeline.gpu.call(|| Ok(stream.is_idle())) != Ok(false);
        if !self.is_finished() && !self.timeline.outbox.is_busy() && is_idle(&self.timeline.stream) {
            _ = self.timeline.wait();
        }
        self.is_finished()
    }
}
