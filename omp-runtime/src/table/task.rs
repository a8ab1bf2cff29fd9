//! `nowait` regions that may still be running.

use super::ranges::overlap;
use crate::{
    Error,
    device::Device,
    diagnostics::{
        names::KernelName,
        profile::{Span, Track},
    },
    error::{Attempt, Failure},
    lock, or_panic,
    plugin::{Event, Fault, Grid},
};
use omp_device::base::Access;
use std::{
    cell::RefCell,
    collections::VecDeque,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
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
    is_reported: AtomicBool,
    /// Lists keep a task long after its kernel, so this goes at the first wait.
    memory: Option<Mutex<Vec<Box<dyn Send + Sync>>>>,
}

thread_local! {
    static STARTED: RefCell<Backlog> = RefCell::default();
}

impl Task {
    /// `memory` is freed once the kernel is known to be over. `hand_over` tells the entries that it uses.
    pub(crate) fn start(
        (device, lane): (Device, usize),
        event: Arc<dyn Event>,
        (kernel, grid, span): (KernelName, Grid, Option<Span>),
        memory: Vec<Box<dyn Send + Sync>>,
        hand_over: impl FnOnce(&Arc<Task>),
    ) {
        if let Some(span) = span {
            span.deferred(device, Track::Lane(lane), (kernel, grid), event.clone());
        }
        if !memory.is_empty() {
            STARTED.with_borrow_mut(Backlog::forget_finished);
        }
        let task = Arc::new(Task {
            device,
            lane,
            event,
            kernel,
            is_reported: AtomicBool::new(false),
            memory: (!memory.is_empty()).then(|| Mutex::new(memory)),
        });
        hand_over(&task);
        STARTED.with_borrow_mut(|started| started.push(task));
    }

    fn wait(&self) -> Result<(), Fault> {
        let outcome = self.event.wait();
        self.memory.iter().for_each(|memory| lock(memory).clear());
        outcome
    }

    /// Waits, and leaves any failure for [`Task::settle`].
    pub(crate) fn finish(&self) {
        _ = self.wait();
    }

    /// Waits. The first to ask hears of a failure.
    fn settle(&self) -> Result<(), Failure> {
        match self.wait() {
            Err(fault) if !self.is_reported.swap(true, Relaxed) => {
                Err(Failure::new(self.device, Attempt::Other(self.kernel.to_string()), fault))
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Err(failure) = self.settle() {
            // No one is left to hear of it. The table cannot be shown, as an entry may be locked.
            eprintln!("omp error: {}", failure.describe(&[]));
        }
    }
}

/// Tasks that are kept only so that their failures are heard, oldest first.
#[derive(Default)]
struct Backlog {
    failed: Vec<Arc<Task>>,
    tasks: VecDeque<Arc<Task>>,
}

impl Backlog {
    fn push(&mut self, task: Arc<Task>) {
        self.tasks.push_back(task);
        if self.tasks.len() > MAX_LISTED {
            self.forget_oldest();
        }
    }

    /// Waits for it, and keeps it only if it failed.
    fn forget_oldest(&mut self) {
        self.failed.extend(self.tasks.pop_front().filter(|oldest| oldest.wait().is_err()));
    }

    /// Frees the memory of tasks that ended with no one waiting for them.
    fn forget_finished(&mut self) {
        while self.tasks.front().is_some_and(|oldest| oldest.event.is_done()) {
            self.forget_oldest();
        }
    }

    fn is_empty(&self) -> bool {
        self.failed.is_empty() && self.tasks.is_empty()
    }

    fn take(&mut self) -> Vec<Arc<Task>> {
        self.failed.drain(..).chain(self.tasks.drain(..)).collect()
    }
}

/// Waits for all of `tasks`, and returns the first failure. The later ones are mostly its consequences, and are
/// only printed.
fn settle_all(tasks: Vec<Arc<Task>>) -> Result<(), Failure> {
    let mut failures = tasks.iter().filter_map(|task| task.settle().err());
    let first = failures.next();
    failures.for_each(|later| eprintln!("omp error: {}", later.describe(&[])));
    first.map_or(Ok(()), Err)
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
    Ok(settle_all(STARTED.with_borrow_mut(Backlog::take))?)
}

struct Use {
    range: Range<usize>,
    access: Access,
    task: Arc<Task>,
}

impl Use {
    fn conflicts(&self, range: &Range<usize>, access: Access) -> bool {
        (access == Access::Write || self.access == Access::Write) && !overlap(&self.range, range).is_empty()
    }
}

/// The tasks that use one entry.
#[derive(Default)]
pub(super) struct Pending {
    uses: Vec<Use>,
    /// Writers that a later task follows.
    overtaken: Backlog,
}

impl Pending {
    pub(super) fn is_empty(&self) -> bool {
        self.uses.is_empty() && self.overtaken.is_empty()
    }

    /// The tasks that a new use must follow, oldest first.
    pub(super) fn conflicts(&self, range: &Range<usize>, access: Access) -> impl Iterator<Item = &Arc<Task>> {
        self.uses.iter().filter(move |used| used.conflicts(range, access)).map(|used| &used.task)
    }

    /// `task` follows all its conflicts, and all that is listed for its lane. So what it covers of those needs no
    /// place in the list any more.
    pub(super) fn add(&mut self, range: Range<usize>, access: Access, task: &Arc<Task>) {
        let is_replaced = |used: &mut Use| {
            let is_next_reader =
                used.access == Access::Read && (used.task.device, used.task.lane) == (task.device, task.lane);
            (access == Access::Write || is_next_reader) && overlap(&used.range, &range) == used.range
        };
        for used in self.uses.extract_if(.., is_replaced) {
            if used.access == Access::Write {
                self.overtaken.push(used.task);
            }
        }
        if self.uses.len() == MAX_LISTED {
            let oldest = self.uses.remove(0).task;
            oldest.finish();
            self.overtaken.push(oldest);
        }
        self.uses.push(Use { range, access, task: task.clone() });
    }

    /// Waits for the conflicts of a use, except those on `spared`.
    pub(super) fn settle(
        &mut self,
        range: &Range<usize>,
        access: Access,
        spared: Option<Device>,
    ) -> Result<(), Failure> {
        let is_due = |used: &mut Use| used.conflicts(range, access) && Some(used.task.device) != spared;
        let due: Vec<_> = self.uses.extract_if(.., is_due).map(|used| used.task).collect();
        if due.is_empty() && !self.uses.is_empty() {
            return Ok(());
        }
        let mut tasks = self.overtaken.take();
        tasks.extend(due);
        settle_all(tasks)
    }

    pub(super) fn take_all(&mut self) -> Vec<Arc<Task>> {
        let mut tasks = self.overtaken.take();
        tasks.extend(self.uses.drain(..).map(|used| used.task));
        tasks
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use omp_abi::Site;

    struct Over(Result<(), Fault>);

    impl Event for Over {
        fn wait(&self) -> Result<(), Fault> {
            self.0.clone()
        }

        fn is_done(&self) -> bool {
            true
        }
    }

    #[test]
    fn a_task_that_no_one_waits_for_frees_its_memory_and_keeps_its_failure() {
        let (device, memory) = (Device::new_sim(), Arc::new(()));
        let kernel = (KernelName::foreign("k", Site::caller()), Grid { teams: 1, threads: 1 }, None);
        let start = |outcome| {
            let (mut listed, held) = (None, vec![Box::new(memory.clone()) as _]);
            Task::start((device, 0), Arc::new(Over(outcome)), kernel, held, |task| {
                listed = Some(task.clone())
            });
            listed
        };
        let _listed = [Ok(()), Err(Fault::Refused("no".into())), Ok(()), Ok(())].map(start);
        assert_eq!(Arc::strong_count(&memory), 2, "only the last task still has it");
        assert_eq!(try_taskwait().unwrap_err().kind(), crate::ErrorKind::Refused);
    }
}
