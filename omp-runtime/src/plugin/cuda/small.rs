//! Small copies, packed together.
//!
//! A driver copy costs microseconds whatever its size, and more to hand over between the copy engine and a
//! kernel. So small ones pass through a pinned buffer, and one kernel moves many of them.

use super::{
    Cuda,
    driver::{Function, Pinned, Stream},
};
use crate::plugin::{Address, Fault};
use std::{ffi::CStr, ptr};

/// The largest copy that goes this way.
pub(super) const MAX_BYTES: usize = 64 << 10;

const BUFFER_BYTES: usize = 256 << 10;

/// What one thread of the kernel moves.
const UNIT: usize = 16;
const THREADS: u32 = 128;

/// The length of the kernel's table.
const PIECES: usize = 32;

const KERNEL: &CStr = match CStr::from_bytes_with_nul(concat!(include_str!("copy.ptx"), "\0").as_bytes()) {
    Ok(text) => text,
    Err(_) => panic!("PTX is text"),
};

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Piece {
    to: usize,
    from: usize,
    bytes: usize,
}

fn overlap(a: usize, a_bytes: usize, b: usize, b_bytes: usize) -> bool {
    a < b + b_bytes && b < a + a_bytes
}

impl Piece {
    /// Whether the order of the two matters.
    fn conflicts(&self, other: &Piece) -> bool {
        [(self.to, other.to), (self.to, other.from), (self.from, other.to)]
            .into_iter()
            .any(|(mine, its)| overlap(mine, self.bytes, its, other.bytes))
    }
}

/// One queue's small copies.
pub(super) struct Packer {
    kernel: Function,
    buffer: Pinned,
    used: usize,
    /// The first `count` have not been launched.
    table: [Piece; PIECES],
    count: usize,
    /// From the buffer to the caller's memory, once the stream has been waited for.
    deliveries: Vec<Piece>,
}

impl Packer {
    pub(super) fn new(cuda: &Cuda) -> Result<Packer, Fault> {
        let kernel = match cuda.copier.get() {
            Some(kernel) => *kernel,
            None => {
                let kernel = cuda.call_with_room(|| Function::compile(KERNEL, c"omp_copy"))?;
                *cuda.copier.get_or_init(|| kernel)
            }
        };
        let buffer = cuda.call(|| Pinned::new(BUFFER_BYTES))?;
        Ok(Packer { kernel, buffer, used: 0, table: Default::default(), count: 0, deliveries: Vec::new() })
    }

    pub(super) fn has_room(&self, bytes: usize) -> bool {
        self.used + UNIT + bytes <= BUFFER_BYTES
    }

    pub(super) fn has_deliveries(&self) -> bool {
        !self.deliveries.is_empty()
    }

    pub(super) fn has_pieces(&self) -> bool {
        self.count != 0
    }

    /// Space in the buffer that is aligned as `device` is.
    fn reserve(&mut self, device: Address, bytes: usize) -> usize {
        assert!(self.has_room(bytes));
        let offset = self.used + device.wrapping_sub(self.used) % UNIT;
        self.used = offset + bytes;
        self.buffer.start() as usize + offset
    }

    fn add(&mut self, cuda: &Cuda, stream: &Stream, piece: Piece) -> Result<(), Fault> {
        if self.count == PIECES || self.table[..self.count].iter().any(|earlier| earlier.conflicts(&piece)) {
            self.flush(cuda, stream)?;
        }
        self.table[self.count] = piece;
        self.count += 1;
        Ok(())
    }

    /// # Safety
    /// As for `Queue::upload`.
    pub(super) unsafe fn upload(
        &mut self,
        cuda: &Cuda,
        stream: &Stream,
        to: Address,
        from: *const u8,
        bytes: usize,
    ) -> Result<(), Fault> {
        let staged = self.reserve(to, bytes);
        // SAFETY: the caller's promise, and nothing else uses the reserved bytes.
        unsafe { ptr::copy_nonoverlapping(from, staged as *mut u8, bytes) };
        self.add(cuda, stream, Piece { to, from: staged, bytes })
    }

    /// # Safety
    /// As for `Queue::download`.
    pub(super) unsafe fn download(
        &mut self,
        cuda: &Cuda,
        stream: &Stream,
        to: *mut u8,
        from: Address,
        bytes: usize,
    ) -> Result<(), Fault> {
        let staged = self.reserve(from, bytes);
        self.add(cuda, stream, Piece { to: staged, from, bytes })?;
        self.deliveries.push(Piece { to: to as usize, from: staged, bytes });
        Ok(())
    }

    /// Puts the copies made so far on the stream.
    pub(super) fn flush(&mut self, cuda: &Cuda, stream: &Stream) -> Result<(), Fault> {
        let count = std::mem::take(&mut self.count);
        let Some(longest) = self.table[..count].iter().map(|piece| piece.bytes).max() else { return Ok(()) };
        let teams = [longest.div_ceil(UNIT * THREADS as usize) as u32, count as u32];
        // SAFETY: the table is the kernel's argument, and holds ranges that `upload` and `download` were promised.
        cuda.call(|| unsafe { stream.launch(self.kernel, teams, THREADS, 0, self.table.as_mut_ptr().cast()) })
    }

    /// Completes the downloads.
    ///
    /// # Safety
    /// They have been flushed, and the stream waited for.
    pub(super) unsafe fn deliver(&self) {
        for &Piece { to, from, bytes } in &self.deliveries {
            // SAFETY: the promise made to `download`.
            unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        }
    }

    /// Forgets everything, once the stream has been waited for.
    pub(super) fn clear(&mut self) {
        self.deliveries.clear();
        (self.used, self.count) = (0, 0);
    }
}
