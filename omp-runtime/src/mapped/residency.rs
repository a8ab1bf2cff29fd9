//! What a `Mapped` and its views share: the entries that track their data.

use crate::{
    device::{Device, Failure},
    lock,
    map::{HostSlice, Link, Shape},
    mapping::{Entry, EntryOrigin, EntryRef, Need, Registration},
    plugin::Fault,
};
use omp_device::ownership::Access;
use std::{
    borrow::Cow,
    collections::BTreeMap,
    iter,
    ops::Range,
    ptr::NonNull,
    slice,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

pub(crate) enum Residency {
    /// Data without pointers is one entry, which may cover only a section. Without bytes it has none.
    Flat(Option<Registration>),
    /// Of data with pointers, each pointer-free buffer is an entry. The rest is always current on the host.
    Deep(LeafEntries),
    /// Device memory that another library owns. The host has no copy.
    #[allow(dead_code, reason = "only optional features have such buffers")]
    Foreign,
}

pub(crate) struct LeafEntries {
    shape: &'static Shape,
    origin: EntryOrigin,
    entries: Mutex<BTreeMap<(usize, usize), Registration>>,
    is_empty: AtomicBool,
}

impl LeafEntries {
    /// The buffers that it looks after, under the whole elements at `pieces`.
    ///
    /// # Safety
    /// The caller keeps them borrowed while it iterates.
    unsafe fn under(&self, pieces: &[Range<usize>]) -> impl Iterator<Item = HostSlice> {
        pieces.iter().flat_map(|piece| {
            let count = piece.len().checked_div(self.shape.layout.size()).unwrap_or(0);
            // SAFETY: these are whole elements of its shape, which the caller keeps borrowed.
            unsafe { Leaves::Own.under(HostSlice { address: piece.start, count, shape: self.shape }) }
                .map(|(leaf, _)| leaf)
        })
    }
}

impl Link {
    /// That of the `Mapped` that holds the pointer, if one does.
    pub(crate) fn residency(&self) -> Option<NonNull<Residency>> {
        self.tracker.map(NonNull::cast)
    }
}

/// Which of a value's pointer-free buffers to find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaves {
    All,
    /// Those that no inner `Mapped` looks after.
    Own,
}

impl Leaves {
    /// Those under `root` that have bytes, each with the residency of the innermost `Mapped` on the way to it.
    ///
    /// # Safety
    /// The caller keeps `root` borrowed while it iterates.
    pub(crate) unsafe fn under(
        self,
        root: HostSlice,
    ) -> impl Iterator<Item = (HostSlice, Option<NonNull<Residency>>)> {
        let mut unvisited = vec![(root, None)];
        iter::from_fn(move || {
            loop {
                let (block, residency) = unvisited.pop()?;
                if !block.is_deep() && block.bytes() != 0 {
                    return Some((block, residency));
                }
                // SAFETY: it is reachable from `root`, and blocks with pointers are never stale.
                let links =
                    unsafe { block.links() }.filter(|link| self == Leaves::All || link.tracker.is_none());
                unvisited.extend(links.map(|link| (link.target, link.residency().or(residency))));
            }
        })
    }
}

impl Residency {
    pub(crate) fn new(root: HostSlice, origin: EntryOrigin) -> Residency {
        if root.is_deep() {
            let (entries, is_empty) = (Mutex::default(), AtomicBool::new(true));
            return Residency::Deep(LeafEntries { shape: root.shape, origin, entries, is_empty });
        }
        Residency::Flat((root.bytes() != 0).then(|| Registration::new(root.address, root.layout(), origin)))
    }

    /// The one entry of pointer-free data, if it has all of `addresses`.
    pub(crate) fn flat(&self, addresses: &Range<usize>) -> Option<&Arc<Entry>> {
        let Residency::Flat(Some(entry)) = self else { return None };
        (!addresses.is_empty() && entry.offsets(addresses).len() == addresses.len()).then_some(entry)
    }

    /// The entry for a pointer-free block that has bytes. `None` if it reaches outside the section.
    pub(crate) fn entry(&self, leaf: HostSlice) -> Option<Cow<'_, Arc<Entry>>> {
        let Residency::Deep(leaves) = self else { return self.flat(&leaf.addresses()).map(Cow::Borrowed) };
        let mut entries = lock(&leaves.entries);
        leaves.is_empty.store(false, Ordering::Release);
        let new = || Registration::new(leaf.address, leaf.layout(), leaves.origin);
        Some(Cow::Owned(Arc::clone(entries.entry((leaf.address, leaf.bytes())).or_insert_with(new))))
    }

    /// Whether the host can go ahead without [`Residency::use_on_host`].
    #[inline]
    pub(crate) fn is_ready(&self, access: Access) -> bool {
        match self {
            Residency::Flat(entry) => entry.as_ref().is_none_or(|entry| entry.is_ready(access)),
            Residency::Deep(leaves) => leaves.is_empty.load(Ordering::Acquire),
            Residency::Foreign => false,
        }
    }

    /// Makes whole elements current on the host, and for a write nowhere else.
    ///
    /// # Safety
    /// The caller has borrowed them, as `access` says.
    pub(crate) unsafe fn use_on_host(
        &self,
        pieces: &[Range<usize>],
        access: Access,
        need: Need,
    ) -> Result<(), Failure> {
        let leaves = match self {
            Residency::Flat(None) => return Ok(()),
            Residency::Flat(Some(entry)) => return entry.use_on_host(pieces, access, need),
            Residency::Deep(leaves) => leaves,
            Residency::Foreign => {
                let fault = Fault::Refused("its elements are only on its GPU".into());
                let subject = format_args!("using another library's buffer at {}", need.0);
                return Err(Device::host().failure(subject, fault));
            }
        };
        let mut entries = lock(&leaves.entries);
        // SAFETY: the caller has borrowed the pieces.
        for leaf in unsafe { leaves.under(pieces) } {
            let key = (leaf.address, leaf.bytes());
            let Some(entry) = entries.get(&key) else { continue };
            entry.use_on_host(&[leaf.addresses()], access, need)?;
            if access == Access::Write {
                // The host may now move or free the buffer.
                entries.remove(&key);
            }
        }
        leaves.is_empty.store(entries.is_empty(), Ordering::Release);
        Ok(())
    }

    /// Calls `visit` with each entry under whole elements, and the host addresses of it that they use.
    ///
    /// # Safety
    /// The caller has borrowed them.
    pub(crate) unsafe fn for_each_entry(
        &self,
        pieces: &[Range<usize>],
        mut visit: impl FnMut(&Arc<Entry>, &[Range<usize>]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match self {
            Residency::Flat(None) | Residency::Foreign => Ok(()),
            Residency::Flat(Some(entry)) => visit(entry, pieces),
            // SAFETY: the caller has borrowed the pieces.
            Residency::Deep(leaves) => unsafe { leaves.under(pieces) }.try_for_each(|leaf| {
                self.entry(leaf).map_or(Ok(()), |entry| visit(&entry, slice::from_ref(&leaf.addresses())))
            }),
        }
    }

    /// Makes whole elements current on `device`, and gives `keep` the references.
    ///
    /// # Safety
    /// The caller has borrowed them.
    pub(crate) unsafe fn make_current(
        &self,
        pieces: &[Range<usize>],
        device: Device,
        need: Need,
        mut keep: impl FnMut(EntryRef),
    ) -> Result<(), Failure> {
        // SAFETY: the caller has borrowed the pieces, and both calls only read them.
        unsafe {
            if device.is_host() {
                return self.use_on_host(pieces, Access::Read, need);
            }
            self.for_each_entry(pieces, |entry, pieces| {
                let reference = entry.acquire(device, None)?;
                pieces.iter().try_for_each(|piece| reference.wait_for_tasks(piece, Access::Read))?;
                reference.make_current(pieces, need)?;
                keep(reference);
                Ok(())
            })
        }
    }

    /// Waits for all `nowait` regions that use it.
    pub(crate) fn wait_for_tasks(&self) -> Result<(), Failure> {
        match self {
            Residency::Foreign => Ok(()),
            Residency::Flat(entry) => entry.iter().try_for_each(|entry| entry.wait_for_tasks()),
            Residency::Deep(leaves) => {
                lock(&leaves.entries).values().try_for_each(|entry| entry.wait_for_tasks())
            }
        }
    }
}
