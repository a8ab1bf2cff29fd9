//! The simulated device's memory: poisoned when allocated and when freed.

use crate::plugin::{
    Address, Fault,
    cpu::memory::{POISON, RawBuffer},
};
use std::{
    alloc::Layout,
    collections::{BTreeMap, VecDeque},
};

/// Freed buffers, and their bytes, that are kept poisoned so that a late use reads no plausible data.
const QUARANTINE: (usize, usize) = (256, 16 << 20);

/// What a GPU's allocations are aligned to.
const ALIGNMENT: usize = 256;

pub(super) struct SimMemory {
    pub(super) capacity: usize,
    used: usize,
    buffers: BTreeMap<Address, RawBuffer>,
    freed: VecDeque<RawBuffer>,
    freed_bytes: usize,
}

impl SimMemory {
    pub(super) fn new(capacity: usize) -> SimMemory {
        SimMemory { capacity, used: 0, buffers: BTreeMap::new(), freed: VecDeque::new(), freed_bytes: 0 }
    }

    pub(super) fn live(&self) -> usize {
        self.buffers.len()
    }

    pub(super) fn allocate(&mut self, layout: Layout) -> Result<Address, Fault> {
        let free = self.capacity.saturating_sub(self.used);
        let fitting = layout.align_to(ALIGNMENT).ok().filter(|layout| layout.size() <= free);
        let buffer =
            fitting.and_then(|it| RawBuffer::filled(it, POISON)).ok_or(Fault::OutOfMemory { free })?;
        let address = buffer.start() as Address;
        self.used += buffer.len();
        self.buffers.insert(address, buffer);
        Ok(address)
    }

    pub(super) fn free(&mut self, address: Address) {
        let Some(mut buffer) = self.buffers.remove(&address) else { return };
        self.used -= buffer.len();
        if buffer.len() > QUARANTINE.1 {
            return;
        }
        buffer.fill(POISON);
        self.freed_bytes += buffer.len();
        self.freed.push_back(buffer);
        while self.freed.len() > QUARANTINE.0 || self.freed_bytes > QUARANTINE.1 {
            self.freed_bytes -= self.freed.pop_front().map_or(0, |buffer| buffer.len());
        }
    }

    /// Whether one live allocation holds all these bytes.
    pub(super) fn holds(&self, address: Address, bytes: usize) -> bool {
        let buffer = self.buffers.range(..=address).next_back();
        buffer.is_some_and(|(start, buffer)| (address - start).saturating_add(bytes) <= buffer.len())
    }
}
