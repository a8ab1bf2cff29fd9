//! Large copies of pageable memory, at close to the link's rate.
//!
//! The copy engine reads only pinned memory, and one thread cannot fill that as fast as the link drains it.
//! So several threads each take a double buffer of pinned memory, and fill one half while the other is on its way.
//!
//! Pinning a byte takes about three times as long as the driver's own copy of it, and holds up every other call.
//! So a program starts with the driver's copies, and gets its buffers one by one as its traffic pays for them.

use super::{
    Allocation, Gpu,
    driver::{Driver, Memory, Stream},
    small_copies::Piece,
};
use crate::plugin::{
    Address, Fault,
    fan_out::{cores, fan_out, pool},
    lock,
};
use rayon::ThreadPool;
use std::{
    ptr,
    sync::{
        Condvar, LazyLock, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

const MAX_CHUNK: usize = 2 << 20;
const MIN_CHUNK: usize = 256 << 10;

/// The traffic that pays for one buffer: the driver takes about four times as long to copy it as to pin the buffer.
const BYTES_PER_BUFFER: usize = 64 << 20;

/// The most buffers of a GPU, 64 MiB in all. Each needs a thread.
static MAX_BUFFERS: LazyLock<usize> = LazyLock::new(|| cores().min(16));
static THREADS: LazyLock<Result<ThreadPool, Fault>> = LazyLock::new(|| pool("copy", *MAX_BUFFERS - 1));

/// One GPU's staging buffers.
pub(super) struct Pool<D: Driver> {
    /// `None` is one that has not been needed yet.
    idle: Mutex<Vec<Option<Buffer<D>>>>,
    returned: Condvar,
    /// The bytes of all large copies so far.
    traffic: AtomicUsize,
}

impl<D: Driver> Pool<D> {
    pub(super) fn new() -> Self {
        let idle = Mutex::new((0..*MAX_BUFFERS).map(|_| None).collect());
        Pool { idle, returned: Condvar::new(), traffic: AtomicUsize::new(0) }
    }

    /// Waits for an idle buffer, and lends it to `work`.
    fn lend<T>(&self, work: impl FnOnce(&mut Option<Buffer<D>>) -> T) -> T {
        let idle = self.returned.wait_while(lock(&self.idle), |idle| idle.is_empty());
        let mut buffer = idle.unwrap_or_else(PoisonError::into_inner).pop().flatten();
        let result = work(&mut buffer);
        // Those that exist go first, so that no more are made than are used at once.
        let mut idle = lock(&self.idle);
        let at = if buffer.is_some() { idle.len() } else { 0 };
        idle.insert(at, buffer);
        self.returned.notify_one();
        result
    }
}

/// Two chunks. Each has its own stream, so that one's copy starts while the other's is ending.
struct Buffer<D: Driver> {
    memory: Allocation<D>,
    streams: [D::Stream; 2],
}

/// The part of a copy that passes through half a buffer at once.
struct Chunk<'a, S> {
    piece: Piece,
    staged: Address,
    stream: &'a S,
}

/// Shares `whole` out among threads, and returns when all their copies are over. Before any buffer has been paid
/// for, it leaves the copy to the driver, on `stream`.
///
/// # Safety
/// Both ranges are valid.
unsafe fn transfer<D: Driver>(
    gpu: &'static Gpu<D>,
    stream: &D::Stream,
    whole: Piece,
    copy: impl Fn(&mut dyn Iterator<Item = Chunk<D::Stream>>) -> Result<(), Fault> + Sync,
) -> Result<(), Fault> {
    let Piece { to, from, bytes } = whole;
    let paid_for = (gpu.staging.traffic.fetch_add(bytes, Relaxed) + bytes) / BYTES_PER_BUFFER;
    // One buffer is no faster than the driver's own.
    if paid_for < 2 {
        // SAFETY: the caller keeps both ranges valid until this returns, which is after the copy.
        return gpu.call(|| unsafe { stream.copy(to, from, bytes) }.and_then(|()| stream.synchronize()));
    }
    let threads = (bytes / (4 * MIN_CHUNK)).clamp(1, paid_for.min(*MAX_BUFFERS));
    // Nothing overlaps a thread's first and last chunk, so each should have many.
    let size = (bytes / threads / 16).next_power_of_two().clamp(MIN_CHUNK, MAX_CHUNK);
    let next = AtomicUsize::new(0);
    let work = |buffer: &mut Option<Buffer<D>>| {
        if next.load(Relaxed) >= bytes {
            return Ok(());
        }
        let Buffer { memory, streams } = match buffer {
            Some(buffer) => buffer,
            none => none.insert(Buffer {
                memory: Allocation::new(gpu, Memory::Pinned, 2 * MAX_CHUNK)?,
                streams: gpu.call_with_room(|| Ok([Stream::new()?, Stream::new()?]))?,
            }),
        };
        let mut chunks = (0..2).cycle().map_while(|half| {
            let offset = Some(next.fetch_add(size, Relaxed)).filter(|&offset| offset < bytes)?;
            let piece = Piece { to: to + offset, from: from + offset, bytes: size.min(bytes - offset) };
            Some(Chunk { piece, staged: memory.address + half * MAX_CHUNK, stream: &streams[half] })
        });
        gpu.call(|| {
            let copied = copy(&mut chunks);
            // Whatever happened, the buffer is not lent again while a copy may still use it.
            streams.iter().try_for_each(Stream::synchronize).and(copied)
        })
    };
    let outcome = Mutex::new(Ok(()));
    let job = || gpu.staging.lend(work).unwrap_or_else(|fault| *lock(&outcome) = Err(fault));
    match threads {
        1 => job(),
        _ => fan_out(THREADS.as_ref().map_err(Fault::clone)?, threads - 1, &job),
    }
    outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// Both ranges are valid, and no queue has unfinished work on the device's.
pub(super) unsafe fn upload<D: Driver>(
    gpu: &'static Gpu<D>,
    stream: &D::Stream,
    whole: Piece,
) -> Result<(), Fault> {
    let send = |Chunk { piece, staged, stream }: Chunk<D::Stream>| {
        stream.synchronize()?;
        // SAFETY: the piece is within the caller's ranges, and the last copy from this half of the buffer is over.
        unsafe {
            ptr::copy_nonoverlapping(piece.from as *const u8, staged as *mut u8, piece.bytes);
            stream.copy(piece.to, staged, piece.bytes)
        }
    };
    // SAFETY: the caller keeps both ranges valid.
    unsafe { transfer(gpu, stream, whole, |mut chunks| (&mut chunks).try_for_each(send)) }
}

/// # Safety
/// Both ranges are valid, the host's is unused, and no queue has unfinished work on the device's.
pub(super) unsafe fn download<D: Driver>(
    gpu: &'static Gpu<D>,
    stream: &D::Stream,
    whole: Piece,
) -> Result<(), Fault> {
    let deliver = |Chunk { piece, staged, stream }: Chunk<D::Stream>| {
        stream.synchronize()?;
        // SAFETY: the chunk has arrived, and only this thread writes that part of the caller's range.
        unsafe { ptr::copy_nonoverlapping(staged as *const u8, piece.to as *mut u8, piece.bytes) };
        Ok(())
    };
    let receive = |chunks: &mut dyn Iterator<Item = Chunk<D::Stream>>| {
        let mut arriving = None;
        for chunk in chunks {
            // SAFETY: the piece is within the caller's range, and this half's last chunk has been delivered.
            unsafe { chunk.stream.copy(chunk.staged, chunk.piece.from, chunk.piece.bytes)? };
            arriving.replace(chunk).map_or(Ok(()), deliver)?;
        }
        arriving.map_or(Ok(()), deliver)
    };
    // SAFETY: the caller keeps both ranges valid.
    unsafe { transfer(gpu, stream, whole, receive) }
}
