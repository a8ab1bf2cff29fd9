//! AMD GPUs, through the HIP runtime.
//!
//! hip-sys has ROCm 5.4's bindings. Each function, constant and error code here is the same in ROCm 6.4's headers,
//! with two notes. The header renames `hipGetDeviceProperties`, but the library still exports it with the old
//! struct, as `hipDeviceProp_tR0000`. And ROCm 6 adds the error codes 911 and 912, which only texture calls return.

use super::{
    Address, Fault, Properties, Unavailable,
    gpu::{
        Gpu,
        driver::{Driver, Function, KernelCall, Memory, Result, Stream, get, text},
    },
    lock,
};
use hip_sys::hiprt::{self as sys, hipError_t, hipError_t::*};
use omp_abi::{MAX_THREADS, image};
use std::{
    ffi::{CStr, c_void},
    ptr::{null_mut, without_provenance_mut},
    sync::Mutex,
};

/// An AMD GPU.
pub type Hip = Gpu<HipDriver>;

/// Before HIP 6.4, a launch gets at most this much dynamic stack, whatever `hipDeviceSetLimit` has accepted.
const CLAMPED_STACK_BYTES: u32 = 16 << 10;
const FIRST_UNCLAMPED_VERSION: i32 = 60_400_000;

fn check(code: hipError_t, function: &str) -> Result {
    // SAFETY: it returns a static C string for every code.
    let text = || unsafe { CStr::from_ptr(sys::hipGetErrorString(code)) };
    let reason = || format!("{function}: {}", text().to_string_lossy());
    match code {
        hipSuccess => Ok(()),
        _ if function == "hipStreamSynchronize" => Err(Fault::Lost(reason())),
        hipErrorIllegalAddress
        | hipErrorLaunchFailure
        | hipErrorLaunchTimeOut
        | hipErrorAssert
        | hipErrorECCNotCorrectable => Err(Fault::Lost(reason())),
        hipErrorOutOfMemory => {
            let mut free = 0;
            // SAFETY: it writes two sizes, or nothing if it fails.
            unsafe { sys::hipMemGetInfo(&mut free, &mut 0) };
            Err(Fault::OutOfMemory { free })
        }
        _ => Err(Fault::Refused(reason())),
    }
}

/// Calls a function. It stands in an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        check(sys::$name($($argument),*), stringify!($name))
    };
}

/// Makes `device` this thread's while `calls` runs.
fn with_device<T>(device: i32, calls: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: it writes one integer.
    let previous = unsafe { get!(hipGetDevice()) }?;
    // SAFETY: it takes no pointer.
    let set = |number| if previous == device { Ok(()) } else { unsafe { call!(hipSetDevice(number)) } };
    let outcome = set(device).and_then(|()| calls());
    _ = set(previous);
    outcome
}

/// The HIP runtime, for one GPU.
pub struct HipDriver {
    device: i32,
    /// A `hipEvent_t`. A stream that waits for an event takes it as it then stands, so one serves for all.
    event: Mutex<usize>,
}

impl Driver for HipDriver {
    type Stream = HipStream;
    const IS_LOCKSTEP: bool = true;

    fn count() -> std::result::Result<u32, Unavailable> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        match (unsafe { sys::hipGetDeviceCount(&mut count) }, count) {
            (hipErrorNoDevice, _) | (hipSuccess, 0) => {
                Err(Unavailable::Absent("the HIP runtime sees no GPU".into()))
            }
            (code, count) => check(code, "hipGetDeviceCount")
                .map(|()| count as u32)
                .map_err(|fault| Unavailable::Unusable(format!("the HIP runtime did not start: {fault}"))),
        }
    }

    fn describe(number: u32) -> Result<Properties> {
        // SAFETY: it writes the struct of hip-sys's release: see the module's notes.
        let device = unsafe { get!(hipGetDeviceProperties(number as i32)) }?;
        Ok(Properties {
            model: text(bytemuck::cast_slice(&device.name)),
            // Such as `gfx90a:sramecc+:xnack-`. Our code objects run with either setting of those.
            arch: text(bytemuck::cast_slice(&device.gcnArchName))
                .split(':')
                .next()
                .unwrap_or_default()
                .into(),
            processors: device.multiProcessorCount as u32,
            // A launch has fewer than 2^32 threads.
            max_teams: u32::MAX / MAX_THREADS,
            max_threads: device.maxThreadsPerBlock as u32,
            warp_size: device.warpSize as u32,
            team_memory: device.sharedMemPerBlock,
            memory: device.totalGlobalMem,
        })
    }

    fn open(number: u32) -> Result<Self> {
        let device = number as i32;
        // SAFETY: it writes one handle.
        let event =
            with_device(device, || unsafe { get!(hipEventCreateWithFlags(sys::hipEventDisableTiming)) })?;
        Ok(HipDriver { device, event: Mutex::new(event as usize) })
    }

    fn with_current<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        with_device(self.device, calls)
    }

    fn connect(&self, peer: &Self) -> Result<bool> {
        // SAFETY: the first call writes one integer, and the second takes no pointer.
        unsafe {
            Ok(get!(hipDeviceCanAccessPeer(self.device, peer.device))? != 0
                && matches!(
                    sys::hipDeviceEnablePeerAccess(peer.device, 0),
                    hipSuccess | hipErrorPeerAccessAlreadyEnabled
                ))
        }
    }

    fn allocate(memory: Memory, bytes: usize) -> Result<Address> {
        let flags = sys::hipHostMallocPortable | sys::hipHostMallocMapped | sys::hipHostMallocCoherent;
        // SAFETY: each writes one address.
        let start = unsafe {
            if memory == Memory::Device { get!(hipMalloc(bytes)) } else { get!(hipHostMalloc(bytes, flags)) }
        };
        Ok(start? as Address)
    }

    unsafe fn free(memory: Memory, address: Address) -> Result {
        let start = address as *mut c_void;
        // SAFETY: the caller gives an unused allocation of this kind.
        unsafe { if memory == Memory::Device { call!(hipFree(start)) } else { call!(hipHostFree(start)) } }
    }

    fn load(image: &'static image::Kernel<'static>) -> Result<(Function, u32)> {
        let limit = sys::hipLimit_t::hipLimitStackSize;
        let stack = image.stack_bytes;
        // The kernel checks its recursion against the stack that it asks for, so it must not run on less.
        // SAFETY: it writes one integer.
        if stack > CLAMPED_STACK_BYTES && unsafe { get!(hipRuntimeGetVersion()) }? < FIRST_UNCLAMPED_VERSION {
            return Err(Fault::Refused(format!(
                "it needs {stack} bytes of stack for each thread, and ROCm before 6.4 gives at most \
                 {CLAMPED_STACK_BYTES}: use a newer ROCm, or a release build with a smaller OMP_DEVICE_STACKSIZE"
            )));
        }
        // The loader reads the ELF's structures in place, and may keep the pointer.
        let code = vec![0_u64; image.code.len().div_ceil(8)].leak();
        bytemuck::cast_slice_mut(code)[..image.code.len()].copy_from_slice(image.code);
        // SAFETY: each `get!` writes one value of its type, the code lasts, and the name ends in NUL.
        unsafe {
            if get!(hipDeviceGetLimit(limit))? < stack as usize {
                call!(hipDeviceSetLimit(limit, stack as usize))?;
            }
            let module = get!(hipModuleLoadData(code.as_ptr().cast()))?;
            let function = get!(hipModuleGetFunction(module, image.symbol.as_ptr()))?;
            let max_threads = sys::hipFunction_attribute::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            Ok((Function(function as usize), get!(hipFuncGetAttribute(max_threads, function))? as u32))
        }
    }

    fn occupancy(function: Function, threads: u32, shared: usize) -> Result<u32> {
        // SAFETY: it writes one integer, and the function's module is never unloaded.
        unsafe {
            get!(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(function.0 as _, threads as _, shared))
        }
        .map(|teams| teams as u32)
    }

    fn follow(&self, stream: &HipStream, earlier: &HipStream) -> Result {
        let event = lock(&self.event);
        // SAFETY: both streams are borrowed, and the lock keeps the event ours between the two calls.
        unsafe {
            call!(hipEventRecord(*event as _, earlier.0 as _))?;
            call!(hipStreamWaitEvent(stream.0 as _, *event as _, 0))
        }
    }
}

/// A `hipStream_t`.
pub struct HipStream(usize);

impl Stream for HipStream {
    fn new() -> Result<Self> {
        // SAFETY: it writes one handle.
        unsafe { get!(hipStreamCreateWithFlags(sys::hipStreamNonBlocking)) }
            .map(|stream| HipStream(stream as usize))
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result {
        let kind = sys::hipMemcpyKind::hipMemcpyDefault;
        // SAFETY: the caller keeps both ranges valid. With unified addressing the runtime knows where each is.
        unsafe { call!(hipMemcpyAsync(to as _, from as _, bytes, kind, self.0 as _)) }
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result {
        // SAFETY: the caller keeps the range valid.
        unsafe { call!(hipMemsetAsync(to as _, 0, bytes, self.0 as _)) }
    }

    unsafe fn launch(&self, call: KernelCall, argument: *mut [u8]) -> Result {
        let KernelCall { function, blocks: [x, y, z], threads: [tx, ty, tz], dynamic_team_bytes: shared } =
            call;
        // `HIP_LAUNCH_PARAM_BUFFER_POINTER`, `_BUFFER_SIZE` and `_END`, which are macros and so not in the bindings.
        let [pointer, size, end] = [1, 2, 3].map(without_provenance_mut);
        let mut bytes = argument.len();
        let mut extra: [*mut c_void; 5] = [pointer, argument.cast(), size, (&raw mut bytes).cast(), end];
        let kernel = function.0 as _;
        let stream = self.0 as _;
        let list = null_mut();
        let extra = extra.as_mut_ptr();
        // SAFETY: the caller gives the function's one argument, and ensures that the kernel is sound to run
        // with it. `extra` describes that argument.
        unsafe { call!(hipModuleLaunchKernel(kernel, x, y, z, tx, ty, tz, shared, stream, list, extra)) }
    }

    fn synchronize(&self) -> Result {
        // SAFETY: `self` owns the stream.
        unsafe { call!(hipStreamSynchronize(self.0 as _)) }
    }

    fn is_idle(&self) -> bool {
        // SAFETY: `self` owns the stream.
        unsafe { sys::hipStreamQuery(self.0 as _) != hipErrorNotReady }
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        // SAFETY: `self` owns the stream.
        unsafe { sys::hipStreamDestroy(self.0 as _) };
    }
}
