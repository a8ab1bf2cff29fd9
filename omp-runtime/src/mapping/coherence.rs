//! Where an entry's bytes are current, and the copies that make them current elsewhere.
//!
//! Callers give host addresses, and have borrowed them: with `&` to read, and with `&mut` to write. That is what
//! keeps one thread's copy from meeting another's access.

use super::{
    entry::{Blank, Entry, EntryRef, State},
    ranges::Runs,
    task::Task,
};
use crate::{
    device::{Device, Failure, Stream},
    diagnostics::{Cause, Direction},
};
use omp_abi::Site;
use omp_device::ownership::Access;
use smallvec::SmallVec;
use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering},
};

/// The line that needs the data, and the reason if it did not ask for a copy by name.
pub(crate) type Need = (Site, Option<&'static str>);

/// The tasks that a region must follow, each with what it does to the data that they share.
pub(crate) type Dependences = SmallVec<[(Arc<Task>, Access); 4]>;

impl Entry {
    /// Whether the host can go ahead without [`Entry::use_on_host`].
    #[inline]
    pub(crate) fn is_ready(&self, access: Access) -> bool {
        if access == Access::Read { &self.is_readable } else { &self.is_writable }.load(Ordering::Acquire)
    }

    /// Makes the host current, and for a write the only one that is.
    pub(crate) fn use_on_host(
        &self,
        pieces: &[Range<usize>],
        access: Access,
        need: Need,
    ) -> Result<(), Failure> {
        let mut state = self.lock();
        let pieces: Runs = pieces.iter().map(|piece| self.offsets(piece)).collect();
        pieces.iter().try_for_each(|piece| state.pending.wait(piece, access, None))?;
        self.fetch(&mut state, &pieces, need)?;
        if access == Access::Write {
            pieces.iter().for_each(|piece| state.invalidate(piece, None));
        }
        Ok(())
    }

    /// The host is about to assign all of `addresses`, so nothing is fetched.
    pub(crate) fn overwrite_on_host(&self, addresses: &Range<usize>) -> Result<(), Failure> {
        let (mut state, range) = (self.lock(), self.offsets(addresses));
        state.pending.wait(&range, Access::Write, None)?;
        state.invalidate(&range, None);
        state.stale.remove(&range);
        Ok(())
    }

    /// Waits for all `nowait` regions that use it.
    pub(crate) fn wait_for_tasks(&self) -> Result<(), Failure> {
        self.lock().pending.wait(&(0..usize::MAX), Access::Write, None)
    }

    fn fetch(&self, state: &mut State, pieces: &[Range<usize>], (at, implicit): Need) -> Result<(), Failure> {
        let cause = Cause::new(state.label, at, implicit);
        let mut outcome = Ok(());
        for copy in &state.copies {
            let stale = pieces.iter().flat_map(|piece| state.stale.within(piece));
            let runs: Runs = stale.flat_map(|run| copy.valid.within(&run)).collect();
            let (Some(memory), false) = (&copy.memory, runs.is_empty()) else { continue };
            // SAFETY: no reference to stale bytes exists, and the lock keeps other fetches out.
            match unsafe { copy.device.copy_runs(Direction::From, (self.host, memory.address), &runs, cause) }
            {
                Ok(()) => runs.iter().for_each(|run| state.stale.remove(run)),
                failed => outcome = outcome.and(failed),
            }
        }
        // Another device may have had what a lost one could not give.
        let is_complete = || pieces.iter().all(|piece| state.stale.within(piece).is_empty());
        outcome.or_else(|failure| if is_complete() { Ok(()) } else { Err(failure) })
    }

    /// Whether `device` is current at all of `addresses`.
    pub(crate) fn is_valid(&self, device: Device, addresses: &Range<usize>) -> bool {
        let (state, range) = (self.lock(), self.offsets(addresses));
        range.len() == addresses.len() && state.on(device).is_some_and(|copy| copy.valid.covers(&range))
    }

    /// The device that holds the most of it, if any has memory for it.
    pub(crate) fn likeliest_device(&self) -> Option<Device> {
        let (state, all) = (self.lock(), 0..usize::MAX);
        let copies = state.copies.iter().filter(|copy| copy.memory.is_some());
        copies
            .max_by_key(|copy| copy.valid.within(&all).iter().map(Range::len).sum::<usize>())
            .map(|copy| copy.device)
    }
}

impl State {
    pub(super) fn wrote(&mut self, device: Device, range: Range<usize>) {
        self.invalidate(&range, Some(device));
        self.on_mut(device).valid.insert(range.clone());
        self.stale.insert(range);
    }

    /// After a write on `writer`, or on the host.
    fn invalidate(&mut self, range: &Range<usize>, writer: Option<Device>) {
        self.unwritten.remove(range);
        for copy in self.copies.iter_mut().filter(|copy| Some(copy.device) != writer) {
            copy.valid.remove(range);
        }
    }
}

impl EntryRef {
    /// Waits for the `nowait` regions that a use must follow.
    #[inline]
    pub(crate) fn wait_for_tasks(&self, addresses: &Range<usize>, access: Access) -> Result<(), Failure> {
        if self.entry.is_idle.load(Ordering::Acquire) {
            return Ok(());
        }
        self.entry.lock().pending.wait(&self.entry.offsets(addresses), access, None)
    }

    /// As `wait_for_tasks`, but only lists those on this device, which can order them itself.
    pub(crate) fn dependences(
        &self,
        addresses: &Range<usize>,
        access: Access,
        list: &mut Dependences,
    ) -> Result<(), Failure> {
        let (mut state, range) = (self.entry.lock(), self.entry.offsets(addresses));
        state.pending.wait(&range, access, Some(self.device))?;
        list.extend(state.pending.conflicts(&range, access).map(|used| (used.task.clone(), used.access)));
        Ok(())
    }

    /// Makes the device current. Work on other devices has been waited for.
    pub(crate) fn make_current(&self, pieces: &[Range<usize>], need: Need) -> Result<(), Failure> {
        let (entry, mut state) = (&self.entry, self.entry.lock());
        let valid = &state.on_mut(self.device).valid;
        if pieces.iter().all(|piece| valid.covers(&entry.offsets(piece))) {
            return Ok(());
        }
        let cause = Cause::new(state.label, need.0, need.1);
        self.take_from_peers(&mut state, pieces, cause)?;
        let valid = &state.on_mut(self.device).valid;
        let missing: Runs = pieces.iter().flat_map(|piece| valid.gaps(&entry.offsets(piece))).collect();
        entry.fetch(&mut state, &missing, (need.0, Some("another device needs it")))?;
        let mut stream = Stream::new(self.device)?;
        // SAFETY: the caller has borrowed the host's bytes, which are now current, and no kernel uses the
        // device's, which are not.
        unsafe {
            if state.blank == Blank::Zeros {
                for run in missing.iter().flat_map(|run| state.unwritten.within(run)) {
                    stream.zero(self.address + run.start, run.len(), cause)?;
                }
            }
            for run in missing.iter().flat_map(|run| state.unwritten.gaps(run)) {
                stream.copy(
                    Direction::To,
                    self.address + run.start,
                    entry.host + run.start,
                    run.len(),
                    cause,
                )?;
            }
        }
        // Other threads take `valid` at its word, so the copy must be over first.
        stream.finish(Direction::To, cause)?;
        missing.into_iter().for_each(|run| state.on_mut(self.device).valid.insert(run));
        Ok(())
    }

    /// Copies what the host lacks too straight from the devices that have it, where the hardware can.
    fn take_from_peers(
        &self,
        state: &mut State,
        pieces: &[Range<usize>],
        cause: Cause,
    ) -> Result<(), Failure> {
        for n in 0..state.copies.len() {
            let (own, peer) = (&state.on(self.device).expect("it is held").valid, &state.copies[n]);
            let missing = pieces.iter().flat_map(|piece| own.gaps(&self.entry.offsets(piece)));
            let stale = missing.flat_map(|run| state.stale.within(&run));
            let runs: Runs = stale.flat_map(|run| peer.valid.within(&run)).collect();
            let is_useful = !runs.is_empty() && self.device.can_access_peer(peer.device);
            let (Some(memory), true) = (&peer.memory, is_useful) else { continue };
            // SAFETY: the peer's bytes are current, and the lock keeps them so; no kernel uses this device's.
            unsafe {
                self.device.copy_runs(Direction::Across, (self.address, memory.address), &runs, cause)
            }?;
            runs.into_iter().for_each(|run| state.on_mut(self.device).valid.insert(run));
        }
        Ok(())
    }

    /// For `always`: copies again what both sides have.
    pub(crate) fn refresh(&self, addresses: &Range<usize>, at: Site) -> Result<(), Failure> {
        let (entry, mut state) = (&self.entry, self.entry.lock());
        let current = state.stale.gaps(&entry.offsets(addresses));
        let runs: Runs = current.iter().flat_map(|run| state.on_mut(self.device).valid.within(run)).collect();
        let cause = Cause::new(state.label, at, None);
        // SAFETY: the caller has borrowed the host's bytes, and the device gets the values that it has.
        unsafe { self.device.copy_runs(Direction::To, (self.address, entry.host), &runs, cause) }
    }

    /// After the device has written `addresses`, or has failed and may have written part of them.
    pub(crate) fn end_write(&self, addresses: &Range<usize>, has_succeeded: bool) {
        if !has_succeeded {
            self.write_failed(addresses);
        } else if !self.is_only_copy() {
            self.entry.lock().wrote(self.device, self.entry.offsets(addresses));
        }
    }

    /// The host's values stand where it has them.
    fn write_failed(&self, addresses: &Range<usize>) {
        let (mut state, range) = (self.entry.lock(), self.entry.offsets(addresses));
        for run in state.stale.gaps(&range) {
            state.on_mut(self.device).valid.remove(&run);
        }
        for run in state.on_mut(self.device).valid.within(&range) {
            state.invalidate(&run, Some(self.device));
        }
    }

    /// Notes a `nowait` region that uses `addresses`. The caller still has the task's lane.
    pub(crate) fn defer(&self, addresses: &Range<usize>, access: Access, task: &Arc<Task>) {
        let (mut state, range) = (self.entry.lock(), self.entry.offsets(addresses));
        if access == Access::Write {
            state.wrote(self.device, range.clone());
        }
        state.pending.add(range, access, task);
    }
}
