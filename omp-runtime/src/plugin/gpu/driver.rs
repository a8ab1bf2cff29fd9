//! What a vendor's library must do for the GPU plugin.
//!
//! A call reports [`Fault::Lost`] for an error that leaves the device beyond use, and [`Fault::OutOfMemory`] when
//! device memory runs out. All but `count`, `describe` and `open` are made inside [`Driver::with_current`].

use super::small_copies::CopyBatch;
use crate::plugin::{Address, Fault, Properties, Unavailable};
use omp_abi::image;
use std::ffi::CStr;

pub(in crate::plugin) type Result<T = ()> = std::result::Result<T, Fault>;

/// The two kinds of memory that a driver allocates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Device,
    /// Page-locked host memory, which the device reaches at the host's address, with no cache in between.
    Pinned,
}

/// The library's handle for a kernel, which stays loaded as long as its GPU is open.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(pub(in crate::plugin) usize);

/// One open GPU.
pub trait Driver: Sized + Send + Sync + 'static {
    type Stream: Stream;

    /// Whether the lanes of a warp run in lockstep, so that a generic kernel's main thread needs a warp of its own.
    const IS_LOCKSTEP: bool;

    /// Starts the library, and counts its GPUs: at least one.
    fn count() -> std::result::Result<u32, Unavailable>;

    /// It does not open the GPU, which takes time and memory.
    fn describe(number: u32) -> Result<Properties>;

    fn open(number: u32) -> Result<Self>;

    /// Makes this GPU the calling thread's while `calls` runs. Then the thread has what it had before.
    fn with_current<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T>;

    /// Lets this GPU reach `peer`'s memory, and returns whether the hardware can.
    fn connect(&self, peer: &Self) -> Result<bool>;

    /// Aligned to 256 bytes.
    fn allocate(memory: Memory, bytes: usize) -> Result<Address>;

    /// # Safety
    /// `allocate` gave `address` for this kind of memory, and nothing uses it any more.
    unsafe fn free(memory: Memory, address: Address) -> Result;

    /// Loads an image for this GPU, and reserves its stack and its team memory. It also gives the largest team that
    /// the kernel's registers and launch bounds allow.
    fn load(image: &'static image::Kernel<'static>) -> Result<(Function, u32)>;

    /// How many teams one multiprocessor runs at once.
    fn occupancy(function: Function, threads: u32, dynamic_team_bytes: usize) -> Result<u32>;

    /// Makes later work on `stream` wait for what `earlier` has been given so far.
    fn follow(&self, stream: &Self::Stream, earlier: &Self::Stream) -> Result;

    /// Queues all the copies of a batch, in any order.
    ///
    /// # Safety
    /// Each is as [`Stream::copy`] requires, and is between device and pinned memory.
    unsafe fn copy_batch(&self, stream: &Self::Stream, batch: &CopyBatch) -> Result {
        // SAFETY: the caller keeps both ranges of every piece valid until its copy has run.
        batch.pieces().iter().try_for_each(|piece| unsafe { stream.copy(piece.to, piece.from, piece.bytes) })
    }

    /// See [`Plugin::acquire_foreign`](crate::plugin::Plugin::acquire_foreign).
    fn acquire_foreign(&self, _address: Address) -> Result<bool> {
        Ok(false)
    }
}

/// A launch, but for its argument.
#[derive(Clone, Copy)]
pub struct KernelCall {
    pub(crate) function: Function,
    pub(crate) blocks: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) dynamic_team_bytes: u32,
}

/// Work that runs in order, and does not wait for the default stream.
pub trait Stream: Sized + Send + Sync {
    fn new() -> Result<Self>;

    /// # Safety
    /// Both ranges, on the host or a device, stay valid until the copy has run.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result;

    /// # Safety
    /// The range stays valid until the fill has run.
    unsafe fn zero(&self, to: Address, bytes: usize) -> Result;

    /// It has read `argument` when it returns.
    ///
    /// # Safety
    /// `argument` is the function's one argument, and the kernel is sound to run with it on this grid.
    unsafe fn launch(&self, call: KernelCall, argument: *mut [u8]) -> Result;

    /// Work that cannot be waited for may still be running, so any failure here is [`Fault::Lost`].
    fn synchronize(&self) -> Result;

    /// Whether `synchronize` would return at once.
    fn is_idle(&self) -> bool;
}

/// Calls a function that writes its result, for which all zeros is valid too, through its first argument. It goes
/// through the vendor's own `call!`, and stands in an `unsafe` block.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        call!($name(result.as_mut_ptr() $(, $argument)*)).map(|()| result.assume_init())
    }};
}
pub(in crate::plugin) use get;

/// The C string that a library has left in `buffer`.
pub(in crate::plugin) fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().trim().to_owned()
}
