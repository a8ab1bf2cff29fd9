//! A CUDA stream, and the quickest way to wait for it.
//!
//! `cuStreamSynchronize` returns nearly a microsecond later than a word that the stream writes to pinned memory can be
//! seen, which is a tenth of a short region. So a wait first polls such a word. A kernel that faults never lets it be
//! written, and the driver's own wait then gives the error.

use super::{
    CudaDriver,
    api::{self, Handle, api, call},
};
use crate::plugin::{
    Address, Fault,
    gpu::driver::{Driver, KernelCall, Memory, Result, Stream, get},
};
use std::{
    ffi::c_void,
    hint::spin_loop,
    ptr::null_mut,
    sync::{
        OnceLock,
        atomic::{
            AtomicU8, AtomicU32,
            Ordering::{Acquire, Relaxed},
        },
    },
    time::{Duration, Instant},
};

/// A wait that takes longer gains too little by polling.
const LONGEST_POLL: Duration = Duration::from_millis(1);

/// Whose kernel a launch starts. Each is a bit.
#[derive(Clone, Copy)]
pub(super) enum KernelOrigin {
    Ours = 1,
    /// It may call `printf`, whose text comes out only in the driver's own wait.
    Foreign = 2,
}

/// A `CUstream`.
pub struct CudaStream {
    pub(super) handle: Handle,
    /// The [`KernelOrigin`]s of the kernels since the last wait. With none, the stream may be idle, and the driver's
    /// wait is quicker than polling.
    origins: AtomicU8,
    /// The pinned word that waits poll, and the last value that one has asked for.
    signal: OnceLock<Option<Address>>,
    tickets: AtomicU32,
}

impl CudaStream {
    /// # Safety
    /// `arguments` point to the function's arguments, and the kernel is sound to run with them.
    pub(super) unsafe fn launch_with(
        &self,
        origin: KernelOrigin,
        call: KernelCall,
        arguments: &mut [*mut c_void],
    ) -> Result {
        let KernelCall { function, blocks: [x, y, z], threads: [tx, ty, tz], dynamic_team_bytes: shared } =
            call;
        let list = arguments.as_mut_ptr();
        // SAFETY: the caller gives the function's own arguments, and ensures that it is sound to run with
        // them. `self` owns the stream.
        unsafe {
            call!(cuLaunchKernel(function, x, y, z, tx, ty, tz, shared, self.handle, list, null_mut()))
        }?;
        self.origins.fetch_or(origin as u8, Relaxed);
        Ok(())
    }

    /// `Some` if all the work so far was seen to end. Otherwise nothing is known of it.
    fn poll(&self) -> Option<()> {
        let signal = self.signal.get_or_init(|| {
            let signal = CudaDriver::allocate(Memory::Pinned, size_of::<u32>()).ok()?;
            // SAFETY: it was just allocated for one word.
            unsafe { (signal as *mut u32).write(0) };
            Some(signal)
        });
        let signal = (*signal)?;
        let ticket = self.tickets.fetch_add(1, Relaxed).wrapping_add(1);
        // SAFETY: the word lasts as long as the stream, and the host only loads it. With no flags, the driver puts a
        // system-wide fence before the write, so whoever sees the ticket sees all that the kernels wrote.
        let signal = unsafe {
            call!(cuStreamWriteValue32_v2(self.handle, signal, ticket, 0)).ok()?;
            AtomicU32::from_ptr(signal as *mut u32)
        };
        let start = Instant::now();
        while signal.load(Acquire) != ticket {
            (start.elapsed() < LONGEST_POLL).then(spin_loop)?;
        }
        Some(())
    }
}

impl Stream for CudaStream {
    fn new() -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        // SAFETY: it writes one handle.
        let handle = unsafe { get!(cuStreamCreate(NON_BLOCKING)) }?;
        Ok(CudaStream { handle, origins: 0.into(), signal: OnceLock::new(), tickets: 0.into() })
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result {
        // SAFETY: the caller keeps both ranges valid. With unified addressing the driver knows where each is.
        unsafe { call!(cuMemcpyAsync(to, from, bytes, self.handle)) }
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result {
        // SAFETY: the caller keeps the range valid.
        unsafe { call!(cuMemsetD8Async(to, 0, bytes, self.handle)) }
    }

    unsafe fn launch(&self, call: KernelCall, argument: *mut [u8]) -> Result {
        // SAFETY: the caller gives the function's one argument, and ensures that the kernel is sound to run
        // with it.
        unsafe { self.launch_with(KernelOrigin::Ours, call, &mut [argument.cast()]) }
    }

    fn synchronize(&self) -> Result {
        if self.origins.swap(0, Relaxed) == KernelOrigin::Ours as u8 && self.poll().is_some() {
            return Ok(());
        }
        // SAFETY: `self` owns the stream.
        match unsafe { (api().cuStreamSynchronize)(self.handle) } {
            0 => Ok(()),
            code => Err(Fault::Lost(api().describe(code))),
        }
    }

    fn is_idle(&self) -> bool {
        // SAFETY: `self` owns the stream.
        unsafe { (api().cuStreamQuery)(self.handle) != api::NOT_READY }
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        if let Some(&Some(signal)) = self.signal.get() {
            // SAFETY: `poll` allocated it, and each wait that asked for a write has ended.
            _ = unsafe { CudaDriver::free(Memory::Pinned, signal) };
        }
        // SAFETY: `self` owns the stream. The driver lets its work finish.
        _ = unsafe { call!(cuStreamDestroy_v2(self.handle)) };
    }
}
