//! The simulated device's memory: poisoned when allocated and when freed.

use crate::plugin::{
    Address, Fault,
    cpu::memory::{POISON, RawBuffer},
};
use std::{
    alloc::Layout,
    collections::{BTreeMap, VecDeque},
};

/// Freed blocks, and their bytes, that are kept poisoned so that a late use reads no plausible data.
const QUARANTINE: (usize, usize) = (256, 16 << 20);

/// What a GPU's allocations are aligned to.
const ALIGNMENT: usize = 256;

pub(super) struct Memory {
    pub(super) capacity: usize,
    used: usize,
    blocks: BTreeMap<Address, RawBuffer>,
    freed: VecDeque<RawBuffer>,
    freed_bytes: usize,
}

impl Memory {
    pub(super) fn new(capacity: usize) -> Memory {
        Memory { capacity, used: 0, blocks: BTreeMap::new(), freed: VecDeque::new(), freed_bytes: 0 }
    }

    pub(super) fn live(&self) -> usize {
        self.blocks.len()
    }

    pub(super) fn allocate(&mut self, layout: Layout) -> Result<Address, Fault> {
        let free = self.capacity.saturating_sub(self.used);
        let fitting = layout.align_to(ALIGNMENT).ok().filter(|layout| layout.size() <= free);
        let block =
            fitting.and_then(|it| RawBuffer::filled(it, POISON)).ok_or(Fault::OutOfMemory { free })?;
        let address = block.start() as Address;
        self.used += block.len();
        self.blocks.insert(address, block);
        Ok(address)
    }

    pub(super) fn free(&mut self, address: Address) {
        let Some(mut block) = self.blocks.remove(&address) else { return };
        self.used -= block.len();
        if block.len() > QUARANTINE.1 {
            return;
        }
        block.fill(POISON);
        self.freed_bytes += block.len();
        self.freed.push_back(block);
        while self.freed.len() > QUARANTINE.0 || self.freed_bytes > QUARANTINE.1 {
            self.freed_bytes -= self.freed.pop_front().map_or(0, |block| block.len());
        }
    }

    /// Whether one live allocation holds all these bytes.
    pub(super) fn holds(&self, address: Address, bytes: usize) -> bool {
        let block = self.blocks.range(..=address).next_back();
        block.is_some_and(|(start, block)| (address - start).saturating_add(bytes) <= block.len())
    }
}
