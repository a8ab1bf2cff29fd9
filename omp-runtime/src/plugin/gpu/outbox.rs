//! Launches that a queue has accepted, and that the driver has yet to see.
//!
//! The driver's call is most of what a launch costs, and several threads can be in it at once. So in a burst of
//! deferred kernels each queue leaves its calls to a helper thread. Whoever needs the stream first empties the outbox.

use crate::plugin::{
    fan_out::{cores, pool},
    lock,
};
use rayon::ThreadPool;
use std::{
    mem,
    sync::{
        LazyLock, Mutex, RwLock,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Release},
        },
    },
};

/// More threads gain little, as the driver has locks of its own.
const MAX_HELPERS: usize = 4;

/// Read-locked while a helper works, and write-locked for good when the process exits.
static IS_OPEN: RwLock<()> = RwLock::new(());

/// The threads that empty outboxes.
pub(super) struct Helpers(ThreadPool);

impl Helpers {
    /// `None` if there is no core to spare.
    pub(super) fn get() -> Option<&'static Helpers> {
        static HELPERS: LazyLock<Option<Helpers>> = LazyLock::new(Helpers::start);
        HELPERS.as_ref()
    }

    fn start() -> Option<Helpers> {
        // No helper may be in the driver when that is torn down. Its own handlers are older, and so run later.
        extern "C" fn close() {
            mem::forget(IS_OPEN.write());
        }
        (cores() > 1 && crate::atexit(close) == 0).then_some(())?;
        pool("launch", MAX_HELPERS.min(cores() - 1)).ok().map(Helpers)
    }

    pub(super) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.0.spawn(|| {
            let _open = IS_OPEN.read();
            job();
        });
    }
}

pub(super) struct Outbox<T> {
    waiting: Mutex<Vec<T>>,
    /// What is being sent. Its lock keeps the order.
    sending: Mutex<Vec<T>>,
    /// Whether `waiting` or `sending` holds anything. It changes only while `waiting` is locked.
    is_busy: AtomicBool,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        let (waiting, sending, is_busy) = Default::default();
        Outbox { waiting, sending, is_busy }
    }
}

impl<T> Outbox<T> {
    pub(super) fn is_busy(&self) -> bool {
        self.is_busy.load(Acquire)
    }

    /// Returns whether it was idle, so that someone must be told to empty it.
    pub(super) fn post(&self, item: T) -> bool {
        let mut waiting = lock(&self.waiting);
        waiting.push(item);
        let was_idle = !self.is_busy();
        self.is_busy.store(true, Release);
        was_idle
    }

    /// Returns once all that was posted before has been sent, in order, by this thread or another.
    pub(super) fn empty(&self, mut send: impl FnMut(T)) {
        if !self.is_busy() {
            return;
        }
        let mut sending = lock(&self.sending);
        loop {
            let mut waiting = lock(&self.waiting);
            if waiting.is_empty() {
                return self.is_busy.store(false, Release);
            }
            mem::swap(&mut *waiting, &mut *sending);
            drop(waiting);
            sending.drain(..).for_each(&mut send);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_is_sent_once_and_in_order_whoever_empties_it() {
        let (outbox, sent) = (Outbox::default(), Mutex::new(Vec::new()));
        let empty = || outbox.empty(|number| lock(&sent).push(number));
        std::thread::scope(|scope| {
            for number in 0..3000 {
                if outbox.post(number) {
                    scope.spawn(empty);
                }
                if number % 100 == 0 {
                    empty();
                    assert_eq!(lock(&sent).len(), number + 1);
                }
            }
        });
        assert_eq!(*lock(&sent), Vec::from_iter(0..3000));
    }
}
