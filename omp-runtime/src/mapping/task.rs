//! `nowait` regions that may still be running, and who hears of their failures.
//!
//! A task inherits the failure of the tasks whose output it uses. So the failure reaches whoever reads any data
//! that was made from that output, however many regions later. It is reported once: by the first wait that comes
//! upon it, or else when the process exits.

use super::ranges::overlap;
use crate::{
    Error,
    device::{Device, Failure},
    diagnostics::KernelName,
    lock, or_panic,
    plugin::{Event, Fault},
};
use omp_device::ownership::Access;
use smallvec::SmallVec;
use std::{
    collections::VecDeque,
    mem,
    ops::Range,
    sync::{
        Arc, Mutex, Once, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

/// Lists of tasks wait for their oldest beyond this length, which by then is long over. Longer ones fall out of the
/// cache, and slow every launch.
const MAX_LISTED: usize = 1024;

/// One deferred kernel.
pub(crate) struct Task {
    pub(crate) device: Device,
    pub(crate) lane: usize,
    pub(crate) event: Arc<dyn Event>,
    kernel: KernelName,
    /// Lists keep a task long after its kernel, so these go at the first wait.
    inputs: Mutex<Inputs>,
    outcome: OnceLock<Option<Arc<TaskFailure>>>,
}

/// What a task keeps until it is known to be over.
#[derive(Default)]
pub(crate) struct Inputs {
    /// The unfinished tasks that wrote its data.
    pub(crate) producers: SmallVec<[Arc<Task>; 2]>,
    pub(crate) memory: Vec<Box<dyn Send + Sync>>,
}

/// Shared by the task that failed and those that inherit its failure.
struct TaskFailure {
    device: Device,
    kernel: KernelName,
    fault: Fault,
    is_reported: AtomicBool,
}

impl TaskFailure {
    /// Only the first caller gets it.
    fn take(&self) -> Option<Failure> {
        (!self.is_reported.swap(true, Relaxed)).then(|| self.device.failure(self.kernel, self.fault.clone()))
    }
}

impl Task {
    /// `hand_over` tells the entries that the task uses.
    pub(crate) fn start(
        (device, lane): (Device, usize),
        event: Arc<dyn Event>,
        kernel: KernelName,
        inputs: Inputs,
        hand_over: impl FnOnce(&Arc<Task>),
    ) {
        // Exit handlers run newest first, and a driver's own must come after ours: hence one for each kind of device.
        static AT_EXIT: [Once; 4] = [const { Once::new() }; _];
        AT_EXIT[device.kind() as usize].call_once(|| _ = crate::atexit(print_unreported));

        let has_memory = !inputs.memory.is_empty();
        let inputs = Mutex::new(inputs);
        let task = Arc::new(Task { device, lane, event, kernel, inputs, outcome: OnceLock::new() });
        hand_over(&task);
        STARTED.with(|started| {
            let mut started = lock(started);
            if has_memory {
                started.forget_finished();
            }
            started.push(task);
        });
    }

    /// Waits, and leaves any failure to be reported.
    pub(crate) fn wait(&self) {
        // Producers come first. Their chain may be too long for recursion.
        let mut path = Vec::<Arc<Task>>::new();
        while self.outcome.get().is_none() {
            let task = path.last().map_or(self, Arc::as_ref);
            let producer = lock(&task.inputs).producers.iter().find(|it| it.outcome.get().is_none()).cloned();
            if let Some(producer) = producer {
                path.push(producer);
            } else {
                task.outcome.get_or_init(|| task.find_outcome());
                path.pop();
            }
        }
    }

    /// A producer's failure hides the task's own: the serial program would have stopped there.
    fn find_outcome(&self) -> Option<Arc<TaskFailure>> {
        let Task { device, kernel, .. } = *self;
        let own =
            |fault| Arc::new(TaskFailure { device, kernel, fault, is_reported: AtomicBool::new(false) });
        let fault = self.event.wait().err();
        let inputs = mem::take(&mut *lock(&self.inputs));
        inputs.producers.iter().find_map(|producer| producer.unreported_failure()).or_else(|| fault.map(own))
    }

    fn unreported_failure(&self) -> Option<Arc<TaskFailure>> {
        self.wait();
        self.outcome.get()?.as_ref().filter(|failure| !failure.is_reported.load(Relaxed)).cloned()
    }
}

/// The tasks that one thread has started since its last `taskwait`, oldest first.
#[derive(Default)]
struct Backlog {
    /// Of the tasks that have left the list.
    failures: Vec<Arc<TaskFailure>>,
    tasks: VecDeque<Arc<Task>>,
}

/// Every thread's backlog. One outlives its thread until it has nothing left to report.
static BACKLOGS: Mutex<Vec<Arc<Mutex<Backlog>>>> = Mutex::new(Vec::new());

thread_local! {
    static STARTED: Arc<Mutex<Backlog>> = {
        let mut backlogs = lock(&BACKLOGS);
        backlogs.retain(|backlog| Arc::strong_count(backlog) > 1 || !lock(backlog).is_over());
        backlogs.push_mut(Arc::default()).clone()
    };
}

impl Backlog {
    fn push(&mut self, task: Arc<Task>) {
        self.tasks.push_back(task);
        if self.tasks.len() > MAX_LISTED {
            self.forget_oldest();
        }
    }

    /// Waits for it, and keeps only its failure.
    fn forget_oldest(&mut self) {
        if let Some(failure) = self.tasks.pop_front().and_then(|oldest| oldest.unreported_failure())
            && !self.failures.last().is_some_and(|last| Arc::ptr_eq(last, &failure))
        {
            self.failures.push(failure);
        }
    }

    /// Frees the memory of tasks that ended with no one waiting for them.
    fn forget_finished(&mut self) {
        while self.tasks.front().is_some_and(|oldest| oldest.event.is_done()) {
            self.forget_oldest();
        }
    }

    fn is_over(&mut self) -> bool {
        self.forget_finished();
        self.tasks.is_empty() && self.failures.iter().all(|failure| failure.is_reported.load(Relaxed))
    }

    /// Waits for all its tasks.
    fn take_failures(&mut self) -> Vec<Arc<TaskFailure>> {
        while !self.tasks.is_empty() {
            self.forget_oldest();
        }
        mem::take(&mut self.failures)
    }
}

/// Without the table, as an entry may be locked.
fn print(failure: Failure) {
    eprintln!("omp error: {}", failure.describe(&[]));
}

/// Returns the first of `failures`, and prints the others.
fn report(failures: Vec<Arc<TaskFailure>>) -> Result<(), Failure> {
    let mut failures = failures.iter().filter_map(|failure| failure.take());
    let first = failures.next();
    failures.for_each(print);
    first.map_or(Ok(()), Err)
}

extern "C" fn print_unreported() {
    let wait_and_print = || {
        let backlogs = lock(&BACKLOGS).clone();
        backlogs.iter().for_each(|backlog| report(lock(backlog).take_failures()).unwrap_or_else(print));
    };
    // This thread's thread-locals are gone by now, and a device may need them to run its kernels.
    _ = thread::Builder::new().stack_size(8 << 20).spawn(wait_and_print).map(thread::JoinHandle::join);
}

/// Waits for every `nowait` region that this thread has started.
///
/// # Panics
/// If one of them failed, unless an access to its data has reported that already.
#[track_caller]
pub fn taskwait() {
    or_panic(try_taskwait());
}

/// As [`taskwait`], but returns the first failure.
pub fn try_taskwait() -> Result<(), Error> {
    Ok(report(STARTED.with(|started| lock(started).take_failures()))?)
}

/// A task's use of part of an entry.
pub(super) struct TaskUse {
    range: Range<usize>,
    pub(super) access: Access,
    pub(super) task: Arc<Task>,
}

impl TaskUse {
    fn conflicts(&self, range: &Range<usize>, access: Access) -> bool {
        (access == Access::Write || self.access == Access::Write) && !overlap(&self.range, range).is_empty()
    }
}

/// The tasks that use one entry, oldest first.
#[derive(Default)]
pub(super) struct Pending(Vec<TaskUse>);

impl Pending {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The uses that a new one must follow.
    pub(super) fn conflicts(&self, range: &Range<usize>, access: Access) -> impl Iterator<Item = &TaskUse> {
        self.0.iter().filter(move |used| used.conflicts(range, access))
    }

    /// `task` follows all its conflicts, and all that is listed for its lane, and it inherits the writers' failures.
    /// So what it covers of those needs no place in the list any more.
    pub(super) fn add(&mut self, range: Range<usize>, access: Access, task: &Arc<Task>) {
        self.0.retain(|used| {
            let is_next_reader =
                used.access == Access::Read && (used.task.device, used.task.lane) == (task.device, task.lane);
            !(access == Access::Write || is_next_reader) || overlap(&used.range, &range) != used.range
        });
        self.0.push(TaskUse { range, access, task: task.clone() });
    }

    /// Waits for the conflicts of a use, except those on `spared`, and for the oldest uses if the list is full.
    pub(super) fn wait(
        &mut self,
        range: &Range<usize>,
        access: Access,
        spared: Option<Device>,
    ) -> Result<(), Failure> {
        let mut excess = 0..self.0.len().saturating_sub(MAX_LISTED);
        let is_due = |used: &mut TaskUse| {
            excess.next().is_some() || used.conflicts(range, access) && Some(used.task.device) != spared
        };
        report(self.0.extract_if(.., is_due).filter_map(|used| used.task.unreported_failure()).collect())
    }

    /// Waits for all, and leaves their failures for `taskwait`.
    pub(super) fn clear(&mut self) {
        self.0.drain(..).for_each(|used| used.task.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::Finished;
    use omp_abi::Site;

    fn start(device: Device, outcome: Result<(), Fault>, inputs: Inputs) -> Arc<Task> {
        let (kernel, mut started) = (KernelName::foreign("k", Site::caller()), None);
        Task::start((device, 0), Arc::new(Finished(outcome)), kernel, inputs, |task| {
            started = Some(task.clone())
        });
        started.unwrap()
    }

    #[test]
    fn a_task_that_no_one_waits_for_frees_its_memory_and_keeps_its_failure() {
        let (device, memory) = (Device::new_sim(), Arc::new(()));
        let _listed = [Ok(()), Err(Fault::Refused("no".into())), Ok(()), Ok(())].map(|outcome| {
            start(device, outcome, Inputs { memory: vec![Box::new(memory.clone())], ..Inputs::default() })
        });
        assert_eq!(Arc::strong_count(&memory), 2, "only the last task still has it");
        assert_eq!(try_taskwait().unwrap_err().kind(), crate::ErrorKind::Refused);
    }

    #[test]
    fn a_chain_of_any_length_reports_its_first_failure_once() {
        let (device, refusal) = (Device::new_sim(), |step| Err(Fault::Refused(format!("step {step}"))));
        let mut last = start(device, refusal(0), Inputs::default());
        for step in 1..3 * MAX_LISTED {
            let inputs = Inputs { producers: [last].into_iter().collect(), ..Inputs::default() };
            last = start(device, if step % 100 == 0 { refusal(step) } else { Ok(()) }, inputs);
        }
        let failure = last.unreported_failure().unwrap().take().unwrap();
        assert!(failure.describe(&[]).to_string().ends_with("step 0"));
        assert_eq!(try_taskwait(), Ok(()));
    }
}
