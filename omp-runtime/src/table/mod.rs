//! The mapping table: for each device, the host ranges that have a copy there.
//!
//! It holds what outlives a kernel: `Mapped` data and scopes. A kernel's own temporaries can be shared with
//! nothing else, so its launch keeps them, and adds them whenever the table is shown.

mod coherence;
mod entry;
mod ranges;
pub(crate) mod task;

pub(crate) use coherence::Need;
pub(crate) use entry::{Birth, Entry, Hold, Nature, Registration};

use crate::{
    device::Device,
    diagnostics::log::{self, Info},
    plugin::Address,
};
use omp_abi::Site;
use std::{
    collections::BTreeMap,
    fmt::{self, Write},
    ops::Range,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
};

/// A variable's name, with its section, and where it was declared or mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) name: &'static str,
    pub(crate) site: Site,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.name, self.site)
    }
}

/// One row of a device's mapping table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Where the data is on the host.
    pub host_address: usize,
    /// Where it is on the device; `None` until a region first needs it there.
    pub device_address: Option<usize>,
    /// Its size.
    pub bytes: usize,
    /// One for its owner, and one for each construct that is using it.
    pub references: u32,
    /// The variable and its section, such as `c[0..m * n]`.
    pub name: &'static str,
    /// Where it was mapped.
    pub site: Site,
}

/// Logs that `label` has been given memory on `device`.
#[inline]
pub(crate) fn log_new(device: Device, label: Label, bytes: usize, host: usize, address: Address) {
    log::info!(
        Info::Entries,
        "new entry on {device}: {bytes} bytes for {label}, host {host:#x}, device {address:#x}"
    );
}

/// Logs that it has given the memory back.
#[inline]
pub(crate) fn log_removed(device: Device, label: Label, bytes: usize) {
    log::info!(Info::Entries, "removed entry on {device}: {bytes} bytes for {label}");
}

/// Logs the table of `device`, and a kernel's `temporaries`, as they are at `moment`.
pub(crate) fn log_rows(device: Device, temporaries: Vec<Mapping>, moment: fmt::Arguments<'_>) {
    let table = render(device.mappings().into_iter().chain(temporaries).collect());
    eprint!("omp info: the table of {device} as {moment}:\n{table}");
}

/// The table as text. Of a long one, the largest rows.
pub(crate) fn render(mut rows: Vec<Mapping>) -> String {
    const MAX_ROWS: usize = 100;
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    let omitted = rows.drain(rows.len().min(MAX_ROWS)..).count();
    rows.sort_by_key(|row| row.host_address);
    let mut text = String::from("Host                Device              Bytes       Refs  Declaration\n");
    for Mapping { host_address, device_address, bytes, references, name, site } in rows {
        let device = device_address.map_or("(not allocated)".into(), |address| format!("{address:#018x}"));
        _ = writeln!(
            text,
            "{host_address:#018x}  {device:<18}  {bytes:<10}  {references:<4}  {name} at {site}"
        );
    }
    if omitted != 0 {
        _ = writeln!(text, "and {omitted} smaller entries");
    }
    text
}

/// Entries may overlap, so no single neighbour by address settles a lookup. Among entries whose sizes round up to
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
        let range = entry.addresses();
        Key {
            size_class: size_class(range.len()),
            address: range.start,
            identity: std::ptr::from_ref(entry).addr(),
        }
    }

    fn insert(&self, entry: &Arc<Entry>) {
        let (key, mut entries) =
            (Table::key(entry), self.entries.write().unwrap_or_else(PoisonError::into_inner));
        entries.insert(key, entry.clone());
        self.classes.fetch_or(1 << key.size_class, Ordering::Release);
    }

    fn remove(&self, entry: &Entry) {
        let (key, mut entries) =
            (Table::key(entry), self.entries.write().unwrap_or_else(PoisonError::into_inner));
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

    /// All entries, in the order of their addresses.
    pub(crate) fn entries(&self) -> Vec<Arc<Entry>> {
        let mut entries =
            Vec::from_iter(self.entries.read().unwrap_or_else(PoisonError::into_inner).values().cloned());
        entries.sort_by_key(|entry| entry.addresses().start);
        entries
    }
}
