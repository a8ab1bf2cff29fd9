//! NVIDIA GPUs, through the driver API. The constants are those of cuda.h.

mod api;
mod context;
pub(crate) mod foreign;
mod stream;
mod tensor_map;

pub use tensor_map::tensor_map;

use super::{
    Address, Fault, Properties, Unavailable,
    gpu::{
        Gpu,
        driver::{Driver, Function, KernelCall, Memory, Result, get, text},
        small_copies::{CopyBatch, UNIT},
    },
    lock,
};
use api::{Handle, api, call};
use context::Context;
use omp_abi::image;
use std::{ffi::CStr, sync::Mutex};
use stream::{CudaStream, KernelOrigin};

/// An NVIDIA GPU, opened in its primary context.
pub type Cuda = Gpu<CudaDriver>;

/// The CUDA driver, for one GPU.
pub struct CudaDriver {
    number: u32,
    /// Moves a batch of small copies.
    copy_kernel: Function,
    /// A stream that waits for an event takes it as it then stands, so one serves for all.
    event: Mutex<Handle>,
    context: Context,
}

const COPY_PTX: &CStr = match CStr::from_bytes_with_nul(concat!(include_str!("copy.ptx"), "\0").as_bytes()) {
    Ok(text) => text,
    Err(_) => panic!("PTX is text"),
};

impl CudaDriver {
    /// # Safety
    /// `earlier` is a live stream of this context, or null for its default stream.
    unsafe fn follow_handle(&self, stream: &CudaStream, earlier: Handle) -> Result {
        let event = lock(&self.event);
        // SAFETY: the caller ensures that `earlier` is a live stream of this context, or null. The lock keeps
        // the event ours between the two calls.
        unsafe {
            call!(cuEventRecord(*event, earlier))
                .and_then(|()| call!(cuStreamWaitEvent(stream.handle, *event, 0)))
        }
    }
}

impl Driver for CudaDriver {
    type Stream = CudaStream;
    const IS_LOCKSTEP: bool = false;

    fn count() -> std::result::Result<u32, Unavailable> {
        api::count()
    }

    fn describe(number: u32) -> Result<Properties> {
        const MAX_THREADS_PER_BLOCK: u32 = 1;
        const MAX_GRID_DIM_X: u32 = 5;
        const WARP_SIZE: u32 = 10;
        const MULTIPROCESSOR_COUNT: u32 = 16;
        const CAPABILITY_MAJOR: u32 = 75;
        const CAPABILITY_MINOR: u32 = 76;
        const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
        let mut name = [0; 256];
        // SAFETY: the buffer is longer than the length given, and each other call writes one value of its type.
        unsafe {
            let device = get!(cuDeviceGet(number))?;
            let attribute = |attribute| get!(cuDeviceGetAttribute(attribute, device));
            call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            Ok(Properties {
                model: text(&name),
                arch: format!("sm_{}", 10 * attribute(CAPABILITY_MAJOR)? + attribute(CAPABILITY_MINOR)?),
                processors: attribute(MULTIPROCESSOR_COUNT)?,
                max_teams: attribute(MAX_GRID_DIM_X)?,
                max_threads: attribute(MAX_THREADS_PER_BLOCK)?,
                warp_size: attribute(WARP_SIZE)?,
                team_memory: attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
                memory: get!(cuDeviceTotalMem_v2(device))?,
            })
        }
    }

    fn open(number: u32) -> Result<Self> {
        const DISABLE_TIMING: u32 = 2;
        let context = Context::retain(number)?;
        // This also shows that the driver can compile PTX, while the host can still stand in.
        let copy_kernel = context.with_current(|| compile(COPY_PTX, c"omp_copy"))?;
        // SAFETY: it writes one handle.
        let event = context.with_current(|| unsafe { get!(cuEventCreate(DISABLE_TIMING)) })?;
        Ok(CudaDriver { number, copy_kernel, event: Mutex::new(event), context })
    }

    #[inline]
    fn with_current<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        self.context.with_current(calls)
    }

    fn connect(&self, peer: &Self) -> Result<bool> {
        // SAFETY: the first call writes one integer, and both contexts are retained.
        unsafe {
            if get!(cuDeviceCanAccessPeer(self.context.device, peer.context.device))? == 0 {
                return Ok(false);
            }
            Ok(matches!(
                (api().cuCtxEnablePeerAccess)(peer.context.handle, 0),
                0 | api::PEER_ACCESS_ALREADY_ENABLED
            ))
        }
    }

    fn allocate(memory: Memory, bytes: usize) -> Result<Address> {
        const PORTABLE_AND_MAPPED: u32 = 1 | 2;
        // SAFETY: each writes one address.
        unsafe {
            match memory {
                Memory::Device => get!(cuMemAlloc_v2(bytes)),
                Memory::Pinned => get!(cuMemHostAlloc(bytes, PORTABLE_AND_MAPPED)),
            }
        }
    }

    unsafe fn free(memory: Memory, address: Address) -> Result {
        // SAFETY: the caller gives an unused allocation of this kind.
        unsafe {
            if memory == Memory::Device {
                call!(cuMemFree_v2(address))
            } else {
                call!(cuMemFreeHost(address))
            }
        }
    }

    fn load(image: &'static image::Kernel<'static>) -> Result<(Function, u32)> {
        const STACK_SIZE: u32 = 0;
        const MAX_THREADS_PER_BLOCK: u32 = 0;
        // SAFETY: the first call writes one size, and the second takes no pointer.
        unsafe {
            if get!(cuCtxGetLimit(STACK_SIZE))? < image.stack_bytes as usize {
                call!(cuCtxSetLimit(STACK_SIZE, image.stack_bytes as usize))?;
            }
        }
        let function = compile(image.ptx().expect("the image is for this GPU"), image.symbol)?;
        allow_dynamic_team_memory(function, image.dynamic_team_bytes)?;
        // SAFETY: it writes one integer, and the function's module is never unloaded.
        Ok((function, unsafe { get!(cuFuncGetAttribute(MAX_THREADS_PER_BLOCK, function)) }?))
    }

    fn occupancy(function: Function, threads: u32, shared: usize) -> Result<u32> {
        // SAFETY: it writes one integer, and the function's module is never unloaded.
        unsafe { get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared)) }
    }

    fn follow(&self, stream: &CudaStream, earlier: &CudaStream) -> Result {
        // SAFETY: `earlier` is borrowed, and a GPU's queues follow only one another.
        unsafe { self.follow_handle(stream, earlier.handle) }
    }

    unsafe fn copy_batch(&self, stream: &CudaStream, batch: &CopyBatch) -> Result {
        const THREADS: usize = 128;
        let longest = batch.pieces().iter().map(|piece| piece.bytes).max().unwrap_or(1);
        let blocks = [longest.div_ceil(UNIT * THREADS) as u32, batch.pieces().len() as u32, 1];
        let call = KernelCall {
            function: self.copy_kernel,
            blocks,
            threads: [THREADS as u32, 1, 1],
            dynamic_team_bytes: 0,
        };
        let table = batch.table.as_ptr().cast_mut().cast();
        // SAFETY: the table is the kernel's argument, which the driver only reads. The caller keeps the
        // ranges in it valid until the copies have run.
        unsafe { stream.launch_with(KernelOrigin::Ours, call, &mut [table]) }
    }

    fn acquire_foreign(&self, address: Address) -> Result<bool> {
        let is_here = |(number, context): (u32, Option<Handle>)| {
            number == self.number && context.is_none_or(|context| context == self.context.handle)
        };
        if !Context::owner_of(address).is_ok_and(is_here) {
            return Ok(false);
        }
        // SAFETY: it takes no argument.
        unsafe { call!(cuCtxSynchronize()) }.map(|()| true)
    }
}

fn compile(ptx: &CStr, symbol: &CStr) -> Result<Function> {
    const ERROR_LOG_BUFFER: u32 = 5;
    const ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
    const GENERATE_LINE_INFO: u32 = 13;
    let mut log = [0_u8; 4096];
    let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE_BYTES, GENERATE_LINE_INFO];
    let mut values = [log.as_mut_ptr() as usize, log.len() - 1, 1];
    // SAFETY: the text ends in NUL, two options describe `log`, and the third is a flag.
    let module =
        unsafe { get!(cuModuleLoadDataEx(ptx.as_ptr(), 3, options.as_mut_ptr(), values.as_mut_ptr())) };
    let module = module.map_err(|fault| match fault {
        Fault::Refused(reason) if log[0] != 0 => Fault::Refused(format!("{reason}\n{}", text(&log))),
        fault => fault,
    })?;
    // SAFETY: the name ends in NUL, and the module is never unloaded.
    unsafe { get!(cuModuleGetFunction(module, symbol.as_ptr())) }
}

fn allow_dynamic_team_memory(function: Function, bytes: u32) -> Result {
    const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
    // SAFETY: the function's module is never unloaded.
    unsafe { call!(cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)) }
}
