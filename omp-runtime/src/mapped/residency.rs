//! What a `Mapped` and its views share: the entries that track their data.
//!
//! Each pointer-free buffer has an entry, which is made when it is first needed. The bytes that hold pointers have
//! none, and are always current on the host.

use crate::{
    device::{Device, Failure},
    diagnostics::Label,
    layout::{HostSlice, InnerMapped, Node, PointerKind, walk},
    lock,
    mapping::{Entry, EntryKind, EntryOrigin, Need, Registration},
    plugin::Fault,
};
use omp_abi::Site;
use omp_device::ownership::Access;
use smallvec::SmallVec;
use std::{
    collections::BTreeMap,
    mem::ManuallyDrop,
    ops::Range,
    ptr::{self, NonNull},
    slice,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
};

pub(crate) struct Residency {
    pub(super) origin: EntryOrigin,
    buffers: Buffers,
    entries: Mutex<Entries>,
    /// The entry of data that is one buffer, so that it is found with no lock; or null. Only a borrow of all of that
    /// buffer can remove it.
    whole: AtomicPtr<Entry>,
    /// Whether there is any entry but that one.
    has_others: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Buffers {
    /// One, which the host cannot move. Its entry may cover only a section.
    Fixed,
    /// Any number. The host may move or free those that it writes.
    Movable,
    /// Device memory that another library owns. The host has no copy.
    Foreign,
}

struct Entries {
    /// By their first address. They do not overlap.
    live: BTreeMap<usize, Registration>,
    /// What was `whole` when the host last wrote all of it. None of it is current on a device, so it is harmless even
    /// if its buffer is gone. If the buffer has not moved, it gets its device memory back.
    spare: Option<Registration>,
}

impl Entries {
    fn overlapping(&self, addresses: &Range<usize>) -> impl Iterator<Item = &Arc<Entry>> {
        let before = self.live.range(..addresses.end).rev().map(|(_, entry)| &**entry);
        before.take_while(|entry| addresses.start < entry.addresses().end)
    }
}

impl Node {
    pub(crate) fn residency<'a>(&self) -> Option<&'a Residency> {
        // SAFETY: it is a `Mapped`'s, and nodes are used only while their root, and so that `Mapped`, is borrowed.
        self.residency.map(|residency| unsafe { residency.cast().as_ref() })
    }
}

impl Residency {
    const fn new(origin: EntryOrigin, buffers: Buffers) -> Residency {
        let entries = Mutex::new(Entries { live: BTreeMap::new(), spare: None });
        let whole = AtomicPtr::new(ptr::null_mut());
        Residency { origin, buffers, entries, whole, has_others: AtomicBool::new(false) }
    }

    /// For all of another library's buffers.
    #[allow(dead_code, reason = "only optional features have such buffers")]
    pub(crate) const fn foreign() -> Residency {
        let label = Label { name: "another library's buffer", site: Site::caller() };
        Residency::new(EntryOrigin { kind: EntryKind::Borrowed, label, is_named: true }, Buffers::Foreign)
    }

    /// For a value that may hold pointers.
    pub(crate) fn movable(origin: EntryOrigin) -> Residency {
        Residency::new(origin, Buffers::Movable)
    }

    /// For elements that stay where they are. Of those that hold no pointers, no others may go to a device.
    pub(crate) fn of(root: HostSlice, origin: EntryOrigin) -> Residency {
        let mut residency = Residency::movable(origin);
        if !root.is_deep() {
            residency.cover(root);
            residency.buffers = Buffers::Fixed;
        }
        residency
    }

    pub(crate) fn erased(&self) -> Option<NonNull<()>> {
        Some(NonNull::from(self).cast())
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.buffers == Buffers::Foreign
    }

    /// The entry of data that is one buffer. The caller has borrowed some of that.
    #[inline]
    pub(crate) fn whole(&self) -> Option<ManuallyDrop<Arc<Entry>>> {
        let entry = NonNull::new(self.whole.load(Ordering::Acquire))?;
        // SAFETY: it is from an `Arc` in `entries`, which stays while any of its buffer is borrowed.
        Some(ManuallyDrop::new(unsafe { Arc::from_raw(entry.as_ptr()) }))
    }

    /// Says that `buffer` is all of the data, so that views of its parts share one entry.
    #[cold]
    pub(crate) fn cover(&self, buffer: HostSlice) {
        if let Some(entry) = self.entry(buffer, false) {
            self.whole.store(Arc::as_ptr(&entry).cast_mut(), Ordering::Release);
            self.count(&lock(&self.entries));
        }
    }

    fn count(&self, entries: &Entries) {
        self.has_others.store(entries.live.len() > usize::from(self.whole().is_some()), Ordering::Release);
    }

    /// The entry for pointer-free elements, which `is_lent` if they lie behind a reference. It is `None` if they have
    /// no bytes, or reach outside a section or across entries.
    pub(crate) fn entry(&self, slice: HostSlice, is_lent: bool) -> Option<Arc<Entry>> {
        let (addresses, mut entries) = (slice.addresses(), lock(&self.entries));
        let fits = |entry: &Entry| entry.holds(&addresses, slice.shape.align);
        if let Some(entry) = entries.overlapping(&addresses).next() {
            return (fits(entry) && !addresses.is_empty()).then(|| Arc::clone(entry));
        }
        if self.buffers != Buffers::Movable || addresses.is_empty() {
            return None;
        }
        let mut origin = self.origin;
        if is_lent && origin.kind == EntryKind::Owned {
            origin.kind = EntryKind::Lent;
        }
        let spare =
            entries.spare.take().filter(|spare| spare.addresses().start == slice.address && fits(spare));
        let entry = spare.unwrap_or_else(|| Registration::new(slice.address, slice.layout(), origin));
        let entry = Arc::clone(entries.live.entry(slice.address).or_insert(entry));
        self.count(&entries);
        Some(entry)
    }

    /// Whether the host can use elements without [`Residency::use_on_host`].
    #[inline]
    pub(crate) fn is_ready(&self, access: Access) -> bool {
        !self.has_others.load(Ordering::Acquire)
            && self.whole().map_or(!self.is_foreign(), |entry| entry.is_ready(access))
    }

    /// Whether the host can use the whole value without [`Residency::use_all_on_host`].
    #[inline]
    pub(crate) fn is_all_ready(&self, access: Access) -> bool {
        let may_move = access == Access::Write && self.buffers == Buffers::Movable;
        self.is_ready(access) && !(may_move && self.whole().is_some())
    }

    /// Makes elements current on the host, and for a write nowhere else. They are some of one slice, in order.
    ///
    /// # Safety
    /// The caller has borrowed them, as `access` says.
    pub(crate) unsafe fn use_on_host(
        &self,
        pieces: &[HostSlice],
        access: Access,
        need: Need,
    ) -> Result<(), Failure> {
        let is_ready =
            if pieces.iter().any(HostSlice::is_deep) { Self::is_all_ready } else { Self::is_ready };
        if is_ready(self, access) {
            return Ok(());
        }
        if self.is_foreign() {
            let fault = Fault::Refused("its elements are only on its GPU".into());
            let subject = format_args!("using another library's buffer at {}", need.0);
            return Err(Device::host().failure(subject, fault));
        }
        // SAFETY: the caller has borrowed the pieces.
        unsafe {
            self.for_each_buffer(pieces, |span, pieces, owner| {
                let addresses = span.addresses();
                let entries: SmallVec<[Arc<Entry>; 1]> =
                    lock(&self.entries).overlapping(&addresses).cloned().collect();
                for entry in entries {
                    entry.use_on_host(pieces, access, need)?;
                    // With `&mut` of a pointer, the host may move or free its target.
                    let own = entry.addresses();
                    let is_its_own = |node: &Node| {
                        node.link.pointer.kind == PointerKind::Owning
                            || (addresses.start <= own.start && own.end <= addresses.end)
                    };
                    if access == Access::Write && owner.is_some_and(is_its_own) {
                        self.retire(&mut lock(&self.entries), own.start);
                    }
                }
                Ok(())
            })
        }
    }

    /// As `use_on_host`, for the whole value. It needs no shape.
    ///
    /// # Safety
    /// The caller has borrowed all of the value, as `access` says.
    pub(crate) unsafe fn use_all_on_host(&self, access: Access, need: Need) -> Result<(), Failure> {
        let mut entries = lock(&self.entries);
        for entry in entries.live.values() {
            entry.use_on_host(&[entry.addresses()], access, need)?;
        }
        while let Some(&start) = entries.live.keys().next()
            && access == Access::Write
            && self.buffers == Buffers::Movable
        {
            self.retire(&mut entries, start);
        }
        Ok(())
    }

    /// Removes the entry at `start`, of which only the host's bytes matter now.
    fn retire(&self, entries: &mut Entries, start: usize) {
        let Some(entry) = entries.live.remove(&start) else { return };
        if self.whole().is_some_and(|whole| Arc::ptr_eq(&whole, &entry)) {
            self.whole.store(ptr::null_mut(), Ordering::Release);
            entries.spare = entry.is_ready(Access::Write).then_some(entry);
        }
        self.count(entries);
    }

    /// Calls `visit` for each pointer-free buffer that it tracks in or under `pieces`: with a span of the buffer,
    /// the addresses in that which are meant, and the node that leads to it if the buffer is under them.
    ///
    /// # Safety
    /// The caller has borrowed the pieces, which are some of one slice, in order.
    unsafe fn for_each_buffer(
        &self,
        pieces: &[HostSlice],
        mut visit: impl FnMut(HostSlice, &[Range<usize>], Option<&Node>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (Some(first), Some(last)) = (pieces.first(), pieces.last()) else { return Ok(()) };
        if !first.is_deep() {
            let count = (last.addresses().end - first.address).checked_div(first.shape.size).unwrap_or(0);
            let addresses = SmallVec::<[_; 1]>::from_iter(pieces.iter().map(HostSlice::addresses));
            return visit(HostSlice { count, ..*first }, &addresses, None);
        }
        let mut nodes = Vec::new();
        for &piece in pieces {
            nodes.clear();
            // SAFETY: the caller has borrowed the piece.
            unsafe { walk((piece, self.erased()), Access::Write, InnerMapped::Skip, &mut nodes) };
            for node in nodes.iter().filter(|node| node.is_buffer() && !node.has_gaps) {
                visit(node.slice(), slice::from_ref(&node.slice().addresses()), Some(node))?;
            }
        }
        Ok(())
    }

    /// Makes elements current on `device`.
    ///
    /// # Safety
    /// The caller has borrowed the pieces, which are some of one slice, in order.
    pub(crate) unsafe fn make_current(
        &self,
        pieces: &[HostSlice],
        device: Device,
        need: Need,
    ) -> Result<(), Failure> {
        // SAFETY: the caller has borrowed the pieces, and both calls only read them.
        unsafe {
            if device.is_host() {
                return self.use_on_host(pieces, Access::Read, need);
            }
            if pieces.iter().any(|piece| piece.is_opaque) {
                return Ok(());
            }
            self.for_each_buffer(pieces, |span, pieces, node| {
                let whole = self.whole().filter(|_| node.is_none()).map(|entry| Arc::clone(&entry));
                let is_lent = node.is_some_and(|node| node.is_lent);
                let Some(entry) = whole.or_else(|| self.entry(span, is_lent)) else { return Ok(()) };
                let reference = entry.acquire(device, None)?;
                pieces.iter().try_for_each(|piece| reference.wait_for_tasks(piece, Access::Read))?;
                reference.make_current(pieces, need)
            })
        }
    }

    /// Waits for all `nowait` regions that use it.
    pub(crate) fn wait_for_tasks(&self) -> Result<(), Failure> {
        lock(&self.entries).live.values().try_for_each(|entry| entry.wait_for_tasks())
    }
}
