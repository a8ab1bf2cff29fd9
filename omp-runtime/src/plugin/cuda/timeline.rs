//! A stream, the reports that its kernels write, and the events that stand on it.
//!
//! A report lies in pinned memory, so the host learns of a panic with no driver call. Each event takes the
//! report of its kernels along, which is how a panic finds its region. An event is no more than that and a
//! place in line: a marker in the stream would add a driver call to every launch.

use super::{
    Cuda,
    driver::{Pinned, Stream},
};
use crate::plugin::{Address, Event, Fault, Plugin, gpu::Flags, lock};
use omp_abi::{Output, Report};
use std::{
    alloc::Layout,
    collections::VecDeque,
    sync::{Arc, Mutex, OnceLock, Weak},
};

/// The most reports that a queue has. When unfinished events hold them all, it waits.
const MAX_SLOTS: usize = match (8 << 20) / size_of::<Report>() {
    ..4 => 4,
    1024.. => 1024,
    slots => slots,
};

/// A report and its flags, both zero while no kernel has them.
pub(super) struct Slot {
    pub(super) report: *mut Report,
    pub(super) flags: Address,
}

// SAFETY: it is the only host pointer to its report.
unsafe impl Send for Slot {}

#[derive(Default)]
struct State {
    /// Unfinished events, oldest first, and the reports of those that hold kernels.
    events: VecDeque<(Weak<Ticket>, Option<Slot>)>,
    /// How many events came before the first of those.
    finished: usize,
    free: Vec<Slot>,
    slots: usize,
    slabs: Vec<(Pinned, Address, Layout)>,
    outputs: Vec<Pinned>,
}

pub(super) struct Timeline {
    cuda: &'static Cuda,
    pub(super) stream: Stream,
    state: Mutex<State>,
}

impl Timeline {
    pub(super) fn new(cuda: &'static Cuda) -> Result<Timeline, Fault> {
        Ok(Timeline { cuda, stream: cuda.call_with_room(Stream::new)?, state: Mutex::default() })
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

    /// Makes an event of all that is on the stream.
    pub(super) fn record(self: &Arc<Self>, slot: Option<Slot>) -> Arc<Ticket> {
        let ticket = Arc::new(Ticket { timeline: self.clone(), outcome: OnceLock::new() });
        lock(&self.state).events.push_back((Arc::downgrade(&ticket), slot));
        ticket
    }

    /// Waits for the stream, and gives each event on it its outcome. It fails only if the device is lost.
    pub(super) fn wait(&self) -> Result<(), Fault> {
        let recorded = {
            let state = lock(&self.state);
            state.finished + state.events.len()
        };
        let waited = self.cuda.call(|| self.stream.wait());
        let state = &mut *lock(&self.state);
        let count = recorded.saturating_sub(state.finished);
        state.finished += count;
        for (ticket, slot) in state.events.drain(..count) {
            // SAFETY: the event was on the stream before the wait.
            let read = |()| slot.as_ref().map_or(Ok(()), |slot| unsafe { self.read(slot) });
            let outcome = waited.clone().and_then(read);
            if let Some(ticket) = ticket.upgrade() {
                ticket.outcome.get_or_init(|| outcome);
            }
            state.free.extend(slot);
        }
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
    outcome: OnceLock<Result<(), Fault>>,
}

impl Ticket {
    /// Whether it is already known to be over.
    pub(super) fn is_settled(&self) -> bool {
        self.outcome.get().is_some()
    }
}

impl Event for Ticket {
    fn wait(&self) -> Result<(), Fault> {
        if !self.is_settled() {
            self.timeline.wait()?;
        }
        self.outcome.wait().clone()
    }

    fn is_done(&self) -> bool {
        let Timeline { cuda, stream, .. } = &*self.timeline;
        if !self.is_settled() && cuda.call(|| Ok(stream.is_idle())) != Ok(false) {
            _ = self.timeline.wait();
        }
        self.is_settled()
    }
}
