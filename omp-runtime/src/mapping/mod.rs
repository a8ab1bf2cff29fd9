//! The mapping table: for each device, the host ranges that have a copy there.
//!
//! It holds what outlives a kernel: `Mapped` data and scopes. A kernel's own temporaries can be shared with
//! nothing else, so its launch keeps them, and adds them whenever the table is shown.

mod coherence;
mod entry;
mod ranges;
mod report;
pub(crate) mod task;

pub(crate) use coherence::{Dependences, Need};
pub(crate) use entry::{Blank, Entry, EntryKind, EntryOrigin, EntryRef, Registration};
pub use report::Mapping;
pub(crate) use report::{log_new, log_removed, log_rows};
pub(crate) use task::{Inputs, Task};

use crate::device::Device;
use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
};

impl Device {
    /// Its mapping table, in the order of host addresses.
    pub fn mappings(self) -> Vec<Mapping> {
        let table = &self.table().entries;
        // An entry's lock comes before the table's, so that is released first.
        let mut entries =
            Vec::from_iter(table.read().unwrap_or_else(PoisonError::into_inner).values().cloned());
        entries.sort_by_key(|entry| entry.host);
        entries.iter().filter_map(|entry| entry.mapping(self)).collect()
    }

    pub(crate) fn table(self) -> &'static Table {
        self.attachment()
    }
}

/// Entries may overlap, so no single neighbour by address decides a lookup. Among entries whose sizes round up to
/// one power of two, though, only those that start within that distance can hold an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    size_class: u32,
    address: usize,
    /// Tells apart entries of one range.
    identity: usize,
}

fn size_class(bytes: usize) -> u32 {
    bytes.next_power_of_two().ilog2()
}

#[derive(Default)]
pub(crate) struct Table {
    entries: RwLock<BTreeMap<Key, Arc<Entry>>>,
    /// A bit for each size class that has entries. Written under the lock.
    classes: AtomicU64,
}

impl Table {
    fn key(entry: &Entry) -> Key {
        let size_class = size_class(entry.addresses().len());
        Key { size_class, address: entry.host, identity: std::ptr::from_ref(entry).addr() }
    }

    fn insert(&self, entry: &Arc<Entry>) {
        let key = Table::key(entry);
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        entries.insert(key, entry.clone());
        self.classes.fetch_or(1 << key.size_class, Ordering::Release);
    }

    fn remove(&self, entry: &Entry) {
        let key = Table::key(entry);
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        entries.remove(&key);
        let next = entries.range(Key { address: 0, identity: 0, ..key }..).next();
        if next.is_none_or(|(next, _)| next.size_class != key.size_class) {
            self.classes.fetch_and(!(1 << key.size_class), Ordering::Release);
        }
    }

    /// The entries that contain all of `addresses`, which is not empty.
    pub(crate) fn containing(&self, addresses: &Range<usize>) -> Vec<Arc<Entry>> {
        let mut classes = self.classes.load(Ordering::Acquire) & (u64::MAX << size_class(addresses.len()));
        let mut found = Vec::new();
        if classes == 0 {
            return found;
        }
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        while classes != 0 {
            let size_class = classes.trailing_zeros();
            classes &= classes - 1;
            let first =
                Key { size_class, address: addresses.end.saturating_sub(1 << size_class), identity: 0 };
            let last = Key { size_class, address: addresses.start, identity: usize::MAX };
            let near = entries.range(first..=last).map(|(_, entry)| entry);
            found.extend(near.filter(|entry| addresses.end <= entry.addresses().end).cloned());
        }
        found
    }
}
