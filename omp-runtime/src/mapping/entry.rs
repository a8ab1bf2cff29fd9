//! One host range that has copies on devices: its life, and who is using it.

use super::{Mapping, log_new, log_removed, ranges::RangeSet, task::Pending};
use crate::{
    device::{Allocation, Device, Failure},
    diagnostics::{Info, Label, log, profile},
    lock,
    plugin::Address,
};
use smallvec::SmallVec;
use std::{
    alloc::Layout,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut, Range},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

/// Who else can reach an entry's host bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    /// A `Mapped` owns them, so work on them may outlive any borrow.
    Owned,
    /// A `Mapped` holds a reference to them, and could be forgotten. So only it may use the entry, and the host gets
    /// what a kernel writes at once.
    Lent,
    /// A scope has borrowed them with `&mut`, and lends them through a `Mapped`.
    Borrowed,
    /// A scope has borrowed them with `&`, so they cannot change and anyone may upload them.
    Frozen,
}

/// Every byte is current on the host or on at least one device.
pub(crate) struct Entry {
    pub(super) host: usize,
    layout: Layout,
    pub(crate) kind: EntryKind,
    state: Mutex<State>,
    /// Whether the host may read, and write, all of it with nothing to wait for, fetch or invalidate.
    pub(super) is_readable: AtomicBool,
    pub(super) is_writable: AtomicBool,
    /// Whether no `nowait` region is listed for it.
    pub(super) is_idle: AtomicBool,
    /// The first device that gave it memory, and the address there. It stands until the owner lets go.
    first: OnceLock<(Device, Address)>,
    /// Whether it has its name, and all of it is current on that device.
    is_on_first: AtomicBool,
    /// Whether, besides, none of it is current anywhere else.
    is_only_on_first: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) label: Label,
    is_named: bool,
    /// Its owner has let go, so the host bytes may be anything.
    pub(super) is_retired: bool,
    /// Offsets that nothing has written yet, and so need no upload; and what they hold.
    pub(super) unwritten: RangeSet,
    pub(super) blank: Blank,
    /// Offsets at which the host is not current.
    pub(super) stale: RangeSet,
    pub(super) copies: SmallVec<[DeviceCopy; 1]>,
    pub(super) pending: Pending,
}

/// What the bytes of a new buffer are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Blank {
    #[default]
    Zeros,
    Uninit,
}

/// An entry's copy on one device.
pub(super) struct DeviceCopy {
    pub(super) device: Device,
    pub(super) memory: Option<Allocation>,
    /// Offsets at which it is current.
    pub(super) valid: RangeSet,
    references: u32,
}

/// An entry's state, locked. Letting go updates the flags that spare most uses the lock. Counting references
/// changes none of those, and so takes the bare lock.
pub(super) struct Locked<'a>(&'a Entry, MutexGuard<'a, State>);

impl Deref for Locked<'_> {
    type Target = State;
    fn deref(&self) -> &State {
        &self.1
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.1
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let is_readable = self.stale.is_empty() && self.pending.is_empty();
        let is_alone = self.unwritten.is_empty() && self.copies.iter().all(|copy| copy.valid.is_empty());
        self.0.is_idle.store(self.pending.is_empty(), Ordering::Release);
        self.0.is_readable.store(is_readable, Ordering::Release);
        self.0.is_writable.store(is_readable && is_alone, Ordering::Release);

        let all = 0..self.0.layout.size();
        let first = self.0.first.get().and_then(|&(device, _)| self.on(device));
        let is_on_first = self.is_named && first.is_some_and(|copy| copy.valid.covers(&all));
        let is_only = self.copies.len() == 1 && self.unwritten.is_empty() && self.stale.covers(&all);
        self.0.is_on_first.store(is_on_first, Ordering::Release);
        self.0.is_only_on_first.store(is_on_first && is_only, Ordering::Release);
    }
}

impl State {
    pub(super) fn on(&self, device: Device) -> Option<&DeviceCopy> {
        self.copies.iter().find(|copy| copy.device == device)
    }

    /// The copy on a device for which the caller has an [`EntryRef`].
    pub(super) fn on_mut(&mut self, device: Device) -> &mut DeviceCopy {
        self.copies.iter_mut().find(|copy| copy.device == device).expect("a reference keeps its copy")
    }
}

impl Entry {
    pub(super) fn lock(&self) -> Locked<'_> {
        Locked(self, lock(&self.state))
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.host..self.host + self.layout.size()
    }

    /// The offsets of those of `addresses` that it has.
    pub(crate) fn offsets(&self, addresses: &Range<usize>) -> Range<usize> {
        let clamp = |address: usize| address.saturating_sub(self.host).min(self.layout.size());
        clamp(addresses.start)..clamp(addresses.end)
    }

    /// Whether it has all of `addresses`, and its copies are aligned as elements there need.
    #[inline]
    pub(crate) fn holds(&self, addresses: &Range<usize>, align: usize) -> bool {
        self.host <= addresses.start && addresses.end <= self.addresses().end && align <= self.layout.align()
    }

    /// Says what all the bytes of a new entry are.
    pub(crate) fn assume(&self, blank: Blank) {
        let mut state = self.lock();
        state.unwritten.insert(0..self.layout.size());
        state.blank = blank;
    }

    pub(crate) fn label(&self) -> Label {
        self.lock().label
    }

    pub(crate) fn mapping(&self, device: Device) -> Option<Mapping> {
        let state = self.lock();
        state.on(device).map(|copy| Mapping {
            host_address: self.host,
            device_address: copy.memory.as_ref().map(|memory| memory.address),
            bytes: self.layout.size(),
            references: copy.references,
            name: state.label.name,
            site: state.label.site,
        })
    }

    /// Its copy on `device`. A new one goes in that device's table, with no memory yet.
    fn copy_on<'a>(self: &Arc<Entry>, state: &'a mut State, device: Device) -> &'a mut DeviceCopy {
        let at = state.copies.iter().position(|copy| copy.device == device).unwrap_or_else(|| {
            state.copies.push(DeviceCopy { device, memory: None, valid: RangeSet::default(), references: 1 });
            device.table().insert(self);
            state.copies.len() - 1
        });
        &mut state.copies[at]
    }

    /// Gives a new entry its copy on `device`, which alone is current. `memory` is at least as large and as aligned.
    pub(crate) fn adopt(self: &Arc<Entry>, device: Device, memory: Allocation) {
        let (mut state, all) = (self.lock(), 0..self.layout.size());
        log_new(device, state.label, all.len(), self.host, memory.address);
        self.first.get_or_init(|| (device, memory.address));
        self.copy_on(&mut state, device).memory = Some(memory);
        state.wrote(device, all);
    }

    /// Lets plain slices find it on `device`.
    pub(crate) fn register_on(self: &Arc<Entry>, device: Device) {
        self.copy_on(&mut lock(&self.state), device);
    }

    /// Counts a use by the entry's owner, and allocates if need be. `name` is the variable's, at this use.
    pub(crate) fn acquire(
        self: &Arc<Self>,
        device: Device,
        name: Option<&'static str>,
    ) -> Result<EntryRef, Failure> {
        let mut state = self.lock();
        if let (false, Some(name)) = (state.is_named, name) {
            (state.label.name, state.is_named) = (name, true);
            profile::name(state.label);
        }
        self.count(&mut state, device)
    }

    /// The common case of [`Entry::acquire`], with no lock and no count: all of the entry is current on `device`.
    ///
    /// # Safety
    /// The entry's owner, whose own count keeps the copy, stays borrowed for as long as the result lasts.
    #[inline]
    pub(crate) unsafe fn borrow_current(self: &Arc<Entry>, device: Device) -> Option<EntryRef> {
        let &(first, address) = self.first.get()?;
        (first == device && self.is_on_first.load(Ordering::Acquire)).then(|| {
            // SAFETY: this copy of the `Arc` is never dropped, and the caller keeps the owner's alive meanwhile.
            let entry = ManuallyDrop::new(unsafe { std::ptr::read(self) });
            EntryRef { entry, device, address, was_current: true, is_counted: false }
        })
    }

    /// Counts a use of `addresses` through a plain `&[T]`, if the device's copy can be trusted for them.
    pub(crate) fn acquire_plain(
        self: &Arc<Entry>,
        device: Device,
        addresses: &Range<usize>,
    ) -> Option<Result<EntryRef, Failure>> {
        let mut state = lock(&self.state);
        let is_valid = state.on(device).is_some_and(|copy| copy.valid.covers(&self.offsets(addresses)));
        (!state.is_retired && self.kind != EntryKind::Lent && (is_valid || self.kind == EntryKind::Frozen))
            .then(|| self.count(&mut state, device))
    }

    fn count(self: &Arc<Entry>, state: &mut State, device: Device) -> Result<EntryRef, Failure> {
        let (label, bytes, host) = (state.label, self.layout.size(), self.host);
        let is_allocated = state.on(device).is_some_and(|copy| copy.memory.is_some());
        let new = if is_allocated { None } else { Some(Allocation::new(device, self.layout, label)?) };
        let copy = self.copy_on(state, device);
        copy.references += 1;
        let address = copy.memory.get_or_insert_with(|| new.expect("allocated above")).address;
        if is_allocated {
            log::info!(Info::Hits, "{label} is present on {device}: references {}", copy.references);
        } else {
            self.first.get_or_init(|| (device, address));
            log_new(device, label, bytes, host, address);
        }
        let entry = ManuallyDrop::new(self.clone());
        Ok(EntryRef { entry, device, address, was_current: copy.valid.covers(&(0..bytes)), is_counted: true })
    }

    fn release(&self, state: &mut State, device: Device) {
        let Some(at) = state.copies.iter().position(|copy| copy.device == device) else { return };
        state.copies[at].references -= 1;
        if state.copies[at].references == 0 && state.copies.remove(at).memory.is_some() {
            log_removed(device, state.label, self.layout.size());
        }
    }
}

/// Keeps an entry's copy on one device, by a count on it or by a borrow of its owner.
pub(crate) struct EntryRef {
    pub(crate) entry: ManuallyDrop<Arc<Entry>>,
    pub(crate) device: Device,
    pub(super) address: Address,
    /// Whether all of the copy was current when it was counted. What its maker had borrowed by then still is.
    pub(crate) was_current: bool,
    pub(crate) is_counted: bool,
}

impl EntryRef {
    /// Where the byte at host address `host` is on the device.
    pub(crate) fn translate(&self, host: usize) -> Address {
        self.address + (host - self.entry.host)
    }

    /// Whether no other device, nor the host, is current anywhere in the entry.
    pub(super) fn is_only_copy(&self) -> bool {
        self.entry.is_only_on_first.load(Ordering::Acquire)
            && self.entry.first.get().is_some_and(|first| first.0 == self.device)
    }
}

impl Drop for EntryRef {
    #[inline]
    fn drop(&mut self) {
        if self.is_counted {
            self.entry.release(&mut lock(&self.entry.state), self.device);
            // SAFETY: a counted reference owns its `Arc`, and nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.entry) }
        }
    }
}

/// The owner's count on an entry. It is dropped before the host bytes are freed, moved or given back, so no
/// entry outlives its data. It does not fetch.
pub(crate) struct Registration(Arc<Entry>);

/// What a new entry knows.
#[derive(Clone, Copy)]
pub(crate) struct EntryOrigin {
    pub(crate) kind: EntryKind,
    pub(crate) label: Label,
    /// Whether the label is a variable's, and not a stand-in until the first region.
    pub(crate) is_named: bool,
}

impl Registration {
    /// The size is not zero.
    pub(crate) fn new(host: usize, layout: Layout, origin: EntryOrigin) -> Registration {
        let state = Mutex::new(State { label: origin.label, is_named: origin.is_named, ..State::default() });
        let [is_readable, is_writable, is_idle] = [true; 3].map(AtomicBool::new);
        let (first, is_on_first, is_only_on_first) = Default::default();
        Registration(Arc::new(Entry {
            host,
            layout,
            kind: origin.kind,
            state,
            is_readable,
            is_writable,
            is_idle,
            first,
            is_on_first,
            is_only_on_first,
        }))
    }
}

impl Deref for Registration {
    type Target = Arc<Entry>;
    fn deref(&self) -> &Arc<Entry> {
        &self.0
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.lock();
        state.pending.clear();
        state.is_retired = true;
        for device in state.copies.iter().map(|copy| copy.device).collect::<SmallVec<[_; 2]>>() {
            device.table().remove(self);
            self.release(&mut state, device);
        }
    }
}
