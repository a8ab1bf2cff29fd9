//! Raw buffers of host memory, and team memory made of them.

use super::CpuLaunch;
use crate::plugin::Fault;
use omp_device::primitives::abandon;
use std::{
    alloc::{self, Layout},
    ptr::NonNull,
};

/// Fills memory that nothing has written. It reads as NaN in every float type.
pub(in crate::plugin) const POISON: u8 = 0xff;

/// An owned, uninitialised allocation.
pub(in crate::plugin) struct RawBuffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns plain bytes.
unsafe impl Send for RawBuffer {}

impl RawBuffer {
    /// `None` if the system has no room.
    pub(in crate::plugin) fn new(layout: Layout) -> Option<RawBuffer> {
        let layout = Layout::from_size_align(layout.size().max(1), layout.align()).ok()?;
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { alloc::alloc(layout) }).map(|start| RawBuffer { start, layout })
    }

    pub(in crate::plugin) fn filled(layout: Layout, byte: u8) -> Option<RawBuffer> {
        let mut buffer = RawBuffer::new(layout)?;
        buffer.fill(byte);
        Some(buffer)
    }

    pub(in crate::plugin) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(in crate::plugin) fn len(&self) -> usize {
        self.layout.size()
    }

    pub(in crate::plugin) fn fill(&mut self, byte: u8) {
        // SAFETY: it owns that many bytes.
        unsafe { self.start.write_bytes(byte, self.len()) }
    }
}

impl Drop for RawBuffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start(), self.layout) }
    }
}

/// One team's blocks, made on first use.
#[derive(Default)]
pub(in crate::plugin) struct TeamMemory {
    blocks: Vec<((u64, Layout), RawBuffer)>,
}

impl TeamMemory {
    /// The block with this key and layout. Past the device's limit, it fails the launch and ends the thread.
    pub(in crate::plugin) fn block(&mut self, launch: &CpuLaunch, key: u64, layout: Layout) -> *mut u8 {
        if let Some((_, block)) = self.blocks.iter().find(|(name, _)| *name == (key, layout)) {
            return block.start();
        }
        let needed = self.blocks.iter().map(|((_, layout), _)| layout.size()).sum::<usize>() + layout.size();
        let limit = launch.team_memory;
        let Some(block) = (needed <= limit).then(|| RawBuffer::filled(layout, POISON)).flatten() else {
            launch.fail(Fault::Refused(format!(
                "the kernel needs at least {needed} bytes of team memory, and the device's limit is {limit}"
            )));
            abandon()
        };
        self.blocks.push_mut(((key, layout), block)).1.start()
    }
}
