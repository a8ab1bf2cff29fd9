//! Keeps freed device memory for reuse: the driver's own calls cost from microseconds to milliseconds.

use super::driver::{Driver, Memory, Result};
use crate::plugin::{Address, lock};
use std::{
    alloc::Layout,
    collections::{BTreeMap, HashMap},
    marker::PhantomData,
    sync::Mutex,
};

/// What the driver aligns to.
const ALIGNMENT: usize = 256;

/// The driver's page, to which it rounds large allocations anyway.
const PAGE: usize = 2 << 20;

#[derive(Default)]
struct Cache {
    /// Free blocks, by their size.
    blocks: BTreeMap<usize, Vec<Address>>,
    bytes: usize,
    /// Where the block starts, for each live allocation that is aligned beyond the driver's promise.
    starts: HashMap<Address, Address>,
}

pub(super) struct Allocator<D> {
    cache: Mutex<Cache>,
    /// The most bytes that the cache holds.
    limit: usize,
    driver: PhantomData<D>,
}

/// The size of the block that serves `layout`. Close sizes share one, and waste at most an eighth.
fn block_size(layout: Layout) -> usize {
    let bytes = layout.size() + layout.align().saturating_sub(ALIGNMENT);
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(ALIGNMENT, PAGE))
}

impl<D: Driver> Allocator<D> {
    pub(super) fn new(limit: usize) -> Self {
        Allocator { cache: Mutex::default(), limit, driver: PhantomData }
    }

    pub(super) fn allocate(&self, layout: Layout) -> Result<Address> {
        let size = block_size(layout);
        let cached = {
            let cache = &mut *lock(&self.cache);
            cache.blocks.get_mut(&size).and_then(Vec::pop).inspect(|_| cache.bytes -= size)
        };
        let start = cached.map_or_else(|| D::allocate(Memory::Device, size), Ok)?;
        if layout.align() <= ALIGNMENT {
            return Ok(start);
        }
        let address = start.next_multiple_of(layout.align());
        lock(&self.cache).starts.insert(address, start);
        Ok(address)
    }

    /// # Safety
    /// `address` came from `allocate` with this layout, and no work on it is unfinished.
    pub(super) unsafe fn free(&self, address: Address, layout: Layout) -> Result {
        let size = block_size(layout);
        let mut cache = lock(&self.cache);
        let start = if layout.align() > ALIGNMENT { cache.starts.remove(&address) } else { None };
        let start = start.unwrap_or(address);
        if cache.bytes + size <= self.limit {
            cache.bytes += size;
            cache.blocks.entry(size).or_default().push(start);
            return Ok(());
        }
        drop(cache);
        // What fills the cache is older than this block, and may be of sizes that the program has left behind.
        if size <= self.limit {
            self.empty_cache();
        }
        // SAFETY: the driver gave `start` for this allocation, with which the caller has finished.
        unsafe { D::free(Memory::Device, start) }
    }

    pub(super) fn empty_cache(&self) {
        // The lock is held throughout, so that another thread that has run out does not retry too soon.
        let mut cache = lock(&self.cache);
        cache.bytes = 0;
        for start in std::mem::take(&mut cache.blocks).into_values().flatten() {
            // SAFETY: the driver gave it, and only the cache knew of it.
            _ = unsafe { D::free(Memory::Device, start) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_fits_its_allocation_and_wastes_little() {
        for size in (0..40).flat_map(|bit| [1 << bit, (1 << bit) + 1, (3 << bit) - 1]) {
            let block = block_size(Layout::from_size_align(size, 8).unwrap());
            assert!(size <= block && block < size + (size / 8).clamp(ALIGNMENT, PAGE), "{size} in {block}");
        }
        assert!(block_size(Layout::from_size_align(100, 4096).unwrap()) >= 100 + 4096 - ALIGNMENT);
    }
}
