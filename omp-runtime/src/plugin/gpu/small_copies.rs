//! Small copies, in batches.
//!
//! A driver's copy costs microseconds whatever its size, and more to hand over between the copy engine and a
//! kernel. So small ones pass through a pinned buffer, and the driver may move many of them with one kernel.

use super::{
    Allocation, Gpu,
    driver::{Driver, Memory},
};
use crate::plugin::{Address, Fault};
use std::ptr;

/// The largest copy that goes this way.
pub(super) const MAX_BYTES: usize = 64 << 10;

const BUFFER_BYTES: usize = 256 << 10;

/// The two addresses of a piece are equal modulo this, so that a kernel can move so many bytes at once.
pub(in crate::plugin) const UNIT: usize = 16;

/// One copy.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Piece {
    pub(in crate::plugin) to: Address,
    pub(in crate::plugin) from: Address,
    pub(in crate::plugin) bytes: usize,
}

impl Piece {
    /// Whether the order of the two matters.
    fn conflicts(&self, other: &Piece) -> bool {
        [(self.to, other.to), (self.to, other.from), (self.from, other.to)]
            .into_iter()
            .any(|(mine, its)| mine < its + other.bytes && its < mine + self.bytes)
    }
}

/// Copies that can run in any order.
#[derive(Default)]
pub struct CopyBatch {
    pub(in crate::plugin) table: [Piece; 32],
    count: usize,
}

impl CopyBatch {
    pub(in crate::plugin) fn pieces(&self) -> &[Piece] {
        &self.table[..self.count]
    }
}

/// One queue's small copies.
pub(super) struct SmallCopies<D: Driver> {
    buffer: Allocation<D>,
    used: usize,
    /// Not yet on the stream.
    batch: CopyBatch,
    /// From the buffer to the caller's memory, once the stream has been waited for.
    downloads: Vec<Piece>,
}

impl<D: Driver> SmallCopies<D> {
    pub(super) fn new(gpu: &'static Gpu<D>) -> Result<Self, Fault> {
        let buffer = Allocation::new(gpu, Memory::Pinned, BUFFER_BYTES)?;
        Ok(SmallCopies { buffer, used: 0, batch: CopyBatch::default(), downloads: Vec::new() })
    }

    pub(super) fn has_room(&self, bytes: usize) -> bool {
        self.used + UNIT + bytes <= BUFFER_BYTES
    }

    pub(super) fn has_downloads(&self) -> bool {
        !self.downloads.is_empty()
    }

    pub(super) fn needs_flush(&self) -> bool {
        self.batch.count != 0
    }

    /// Space in the buffer that is aligned as `device` is.
    fn reserve(&mut self, device: Address, bytes: usize) -> Address {
        assert!(self.has_room(bytes));
        let offset = self.used + device.wrapping_sub(self.used) % UNIT;
        self.used = offset + bytes;
        self.buffer.address + offset
    }

    fn add(&mut self, stream: &D::Stream, piece: Piece) -> Result<(), Fault> {
        let earlier = self.batch.pieces();
        if earlier.len() == self.batch.table.len() || earlier.iter().any(|earlier| earlier.conflicts(&piece))
        {
            self.flush(stream)?;
        }
        self.batch.table[self.batch.count] = piece;
        self.batch.count += 1;
        Ok(())
    }

    /// # Safety
    /// The host's range is readable now, and the device's stays valid until the stream has been waited for.
    pub(super) unsafe fn upload(&mut self, stream: &D::Stream, piece: Piece) -> Result<(), Fault> {
        let staged = self.reserve(piece.to, piece.bytes);
        // SAFETY: the caller lends the source, and nothing else uses the bytes that were just reserved.
        unsafe { ptr::copy_nonoverlapping(piece.from as *const u8, staged as *mut u8, piece.bytes) };
        self.add(stream, Piece { from: staged, ..piece })
    }

    /// # Safety
    /// Both ranges stay valid, and the host's unused, until `deliver` or `clear`.
    pub(super) unsafe fn download(&mut self, stream: &D::Stream, piece: Piece) -> Result<(), Fault> {
        let staged = self.reserve(piece.from, piece.bytes);
        self.add(stream, Piece { to: staged, ..piece })?;
        self.downloads.push(Piece { from: staged, ..piece });
        Ok(())
    }

    /// Puts the batch, which is not empty, on the stream.
    pub(super) fn flush(&mut self, stream: &D::Stream) -> Result<(), Fault> {
        let gpu = self.buffer.gpu;
        // SAFETY: each piece joins the buffer to a range that the caller of `upload` or `download` keeps valid.
        let outcome = gpu.call(|| unsafe { gpu.driver.copy_batch(stream, &self.batch) });
        self.batch.count = 0;
        outcome
    }

    /// Completes the downloads.
    ///
    /// # Safety
    /// They have been flushed, and the stream waited for.
    pub(super) unsafe fn deliver(&self) {
        for &Piece { to, from, bytes } in &self.downloads {
            // SAFETY: the bytes have arrived, and the caller of `download` still keeps the destination for them.
            unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        }
    }

    /// Forgets everything, once the stream has been waited for.
    pub(super) fn clear(&mut self) {
        self.downloads.clear();
        (self.used, self.batch.count) = (0, 0);
    }
}
