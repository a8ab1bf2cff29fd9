//! A stream, the reports that its kernels write, and the events that stand on it.
//!
//! A report lies in pinned memory, so the host learns of a panic with no driver call. Each event takes the
//! report of its kernels along, which is how a panic finds its region. An event is no more than that and a
//! place in line: a marker in the stream would add a driver call to every launch.

use super::{
    Cuda,
    driver::{Pinned, Stream},
    outbox::{Helpers, Order, Outbox},
};
use crate::plugin::{Address, Event, Fault, Plugin, gpu::Flags, lock};
use omp_abi::{Output, Report};
use std::{
    alloc::Layout,
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Release},
        },
    },
};

/// The most reports that a queue has. When unfinished events hold them all, it waits.
const MAX_SLOTS: usize = match (8 << 20) / size_of::<Report>() {
    ..4 => 4,
    1024.. => 1024,
    slots => slots,
};

/// So many events with no wait between them make a burst, whose launches go to a helper thread.
const BURST: usize = 8;

/// A report and its flags, both zero while no kernel has them.
pub(super) struct Slot {
    pub(super) report: *mut Report,
    pub(super) flags: Address,
}

// SAFETY: it is the only host pointer to its report.
unsafe impl Send for Slot {}

#[derive(Default)]
struct State {
    /// Of the unfinished events, oldest first, the reports.
    events: VecDeque<Option<Slot>>,
    /// Of the finished events that failed and are still held, by number.
    faults: BTreeMap<usize, Fault>,
    free: Vec<Slot>,
    slots: usize,
    slabs: Vec<(Pinned, Address, Layout)>,
    outputs: Vec<Pinned>,
}

pub(super) struct Timeline {
    cuda: &'static Cuda,
    stream: Stream,
    /// Each launch with the number of the event that will follow it.
    outbox: Outbox<(Order, usize)>,
    state: Mutex<State>,
    /// These change only under the lock, and spare most callers from taking it.
    recorded: AtomicUsize,
    finished: AtomicUsize,
    has_faults: AtomicBool,
}

impl Timeline {
    pub(super) fn new(cuda: &'static Cuda) -> Result<Timeline, Fault> {
        let stream = cuda.call_with_room(Stream::new)?;
        let (outbox, state, recorded, finished, has_faults) = Default::default();
        Ok(Timeline { cuda, stream, outbox, state, recorded, finished, has_faults })
    }

    /// The stream, with every launch so far on it.
    pub(super) fn stream(&self) -> &Stream {
        self.outbox.empty(|(mut order, event)| {
            // SAFETY: the promise of `launch`'s caller.
            if let Err(fault) = self.cuda.call_with_room(|| unsafe { order.place(&self.stream) }) {
                self.blame(&mut lock(&self.state), event, fault);
            }
        });
        &self.stream
    }

    /// Starts a kernel. In a burst, a refusal comes only with the next event, or from [`Timeline::unrecorded_fault`].
    ///
    /// # Safety
    /// As for [`Order::place`], until the kernel has run.
    pub(super) unsafe fn launch(self: &Arc<Self>, mut order: Order) -> Result<(), Fault> {
        let event = self.recorded.load(Acquire);
        let is_burst = event - self.finished.load(Acquire) >= BURST;
        let Some(helpers) = is_burst.then(Helpers::get).flatten() else {
            let stream = self.stream();
            // SAFETY: the caller's promise.
            return self.cuda.call_with_room(|| unsafe { order.place(stream) });
        };
        if self.outbox.post((order, event)) {
            let timeline = self.clone();
            helpers.spawn(move || _ = timeline.stream());
        }
        Ok(())
    }

    /// An event keeps its first fault.
    fn blame(&self, state: &mut State, event: usize, fault: Fault) {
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
    pub(super) fn slot(&self) -> Result<Slot, Fault> {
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

    fn grow(&self, state: &mut State) -> Result<(), Fault> {
        let count = (3 * state.slots).clamp(1, MAX_SLOTS - state.slots);
        let layout = Layout::array::<Flags>(count).expect("a few kilobytes");
        let memory = self.cuda.call(|| Pinned::new(count * size_of::<Report>()))?;
        let (reports, flags) = (memory.start().cast::<Report>(), self.cuda.allocate(layout)?);
        state.slabs.push((memory, flags, layout));
        // SAFETY: both were just allocated for `count`.
        unsafe {
            reports.write_bytes(0, count);
            self.cuda.call(|| self.stream.zero(flags, layout.size()))?;
        }
        let slot = |at| Slot { report: reports.wrapping_add(at), flags: flags + at * size_of::<Flags>() };
        state.free.extend((0..count).map(slot));
        state.slots += count;
        Ok(())
    }

    /// Gives a report somewhere to print, which it keeps.
    pub(super) fn allow_printing(&self, slot: &Slot) -> Result<(), Fault> {
        // SAFETY: kernels never write this part of a report, and those that run now do not print.
        if unsafe { !Report::has_output(slot.report) } {
            let memory = self.cuda.call(|| Pinned::new(size_of::<Output>()))?;
            let output = memory.start().cast::<Output>();
            lock(&self.state).outputs.push(memory);
            // SAFETY: as above; and the memory lives as long as the timeline.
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
    pub(super) unsafe fn read(&self, slot: &Slot) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        let report = unsafe { &mut *slot.report };
        if !report.is_written() {
            return Ok(());
        }
        let panic = report.take();
        // SAFETY: the flags live as long as the timeline, and their next kernel comes later on this stream.
        self.cuda.call(|| unsafe { self.stream.zero(slot.flags, size_of::<Flags>()) })?;
        panic.map_or(Ok(()), |panic| Err(Fault::Panic(panic)))
    }

    /// Makes an event of all that is on the stream. It takes the report in `slot`, and leaves a free one if there is one.
    pub(super) fn record(self: &Arc<Self>, slot: &mut Option<Slot>) -> Ticket {
        let mut state = lock(&self.state);
        let report = std::mem::replace(slot, state.free.pop());
        state.events.push_back(report);
        let number = self.recorded.load(Acquire);
        self.recorded.store(number + 1, Release);
        Ticket { timeline: self.clone(), number }
    }

    /// Waits for the stream, and gives each event on it its outcome. It fails only if the device is lost.
    pub(super) fn wait(&self) -> Result<(), Fault> {
        let recorded = self.recorded.load(Acquire);
        let stream = self.stream();
        let waited = self.cuda.call(|| stream.wait());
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
                self.blame(state, number, fault);
            }
            state.free.extend(slot);
        }
        self.finished.store(finished, Release);
        waited
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        _ = self.wait();
        // Reading the reports may have queued fills of their flags.
        _ = self.wait();
        for (_, flags, layout) in lock(&self.state).slabs.drain(..) {
            // SAFETY: `grow` allocated it, and the stream is idle.
            unsafe { self.cuda.free(flags, layout) };
        }
    }
}

/// An event.
pub(super) struct Ticket {
    pub(super) timeline: Arc<Timeline>,
    /// How many events came before it.
    number: usize,
}

impl Ticket {
    /// Whether it is already known to be over.
    pub(super) fn is_settled(&self) -> bool {
        self.number < self.timeline.finished.load(Acquire)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.timeline.take_fault(self.number);
    }
}

impl Event for Ticket {
    fn wait(&self) -> Result<(), Fault> {
        if !self.is_settled() {
            self.timeline.wait()?;
        }
        let fault = || lock(&self.timeline.state).faults.get(&self.number).cloned();
        self.timeline.has_faults.load(Acquire).then(fault).flatten().map_or(Ok(()), Err)
    }

    fn is_done(&self) -> bool {
        let is_idle = |stream: &Stream| self.timeline.cuda.call(|| Ok(stream.is_idle())) != Ok(false);
        if !self.is_settled() && !self.timeline.outbox.is_busy() && is_idle(&self.timeline.stream) {
            _ = self.timeline.wait();
        }
        self.is_settled()
    }
}
