//! A stand-in for the CUDA driver, with only the functions that the plugin and its tests call. Its device memory is
//! host memory, and everything happens at once. `FAKE_*` variables make it old, busy or broken. With `--cfg stub` it
//! has next to no functions.
#![allow(non_snake_case)]

use std::{
    alloc::{Layout, alloc, dealloc},
    cell::Cell,
    collections::BTreeMap,
    env,
    ffi::{CStr, c_char},
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

const MEMORY: usize = 256 << 20;
const OUT_OF_MEMORY: u32 = 2;
const ILLEGAL_ADDRESS: u32 = 700;

const INVALID_CONTEXT: u32 = 201;
const PRIMARY_CONTEXT: usize = 1;

/// The size of each allocation, whether it is on the device, and its context.
static BLOCKS: Mutex<BTreeMap<usize, (usize, bool, usize)>> = Mutex::new(BTreeMap::new());
static STICKY: AtomicU32 = AtomicU32::new(0);
/// How long the next wait for a stream takes.
static NEXT_WAIT_MS: AtomicU32 = AtomicU32::new(0);

thread_local!(static CONTEXT: Cell<usize> = const { Cell::new(0) });

fn variable(name: &str, default: u32) -> u32 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The compute capability of each GPU.
fn gpus() -> Vec<u32> {
    env::var("FAKE_GPUS").unwrap_or("90".into()).split(',').map(|gpu| gpu.parse().unwrap()).collect()
}

/// For the calls that the plugin must make in the primary context.
fn in_context(call: impl FnOnce() -> u32) -> u32 {
    if CONTEXT.get() == PRIMARY_CONTEXT { call() } else { INVALID_CONTEXT }
}

#[no_mangle]
extern "C" fn fake_pinned_bytes() -> usize {
    BLOCKS.lock().unwrap().values().filter(|block| !block.1).map(|block| block.0).sum()
}

fn free_bytes() -> usize {
    MEMORY - BLOCKS.lock().unwrap().values().filter(|block| block.1).map(|block| block.0).sum::<usize>()
}

unsafe fn allocate(out: *mut usize, bytes: usize, on_device: bool, context: usize) -> u32 {
    if on_device && bytes > free_bytes() {
        return OUT_OF_MEMORY;
    }
    *out = alloc(Layout::from_size_align(bytes, 256).unwrap()) as usize;
    BLOCKS.lock().unwrap().insert(*out, (bytes, on_device, context));
    0
}

unsafe fn free(address: usize) -> u32 {
    let (bytes, ..) = BLOCKS.lock().unwrap().remove(&address).expect("a live allocation");
    dealloc(address as *mut u8, Layout::from_size_align(bytes, 256).unwrap());
    0
}

fn contains(address: usize, bytes: usize) -> bool {
    let blocks = BLOCKS.lock().unwrap();
    blocks.range(..=address).next_back().is_some_and(|(start, block)| address + bytes <= start + block.0)
}

/// An access outside every allocation is reported by the next wait, as on a GPU.
fn is_mapped(address: usize, bytes: usize) -> bool {
    let inside = contains(address, bytes);
    STICKY.fetch_max(if inside { 0 } else { ILLEGAL_ADDRESS }, Relaxed);
    inside
}

/// A kernel reaches only device and pinned memory, but one side of the driver's own copy may be pageable.
unsafe fn copy(to: usize, from: usize, bytes: usize, is_kernel: bool) -> u32 {
    let is_pageable = |address| !is_kernel && address > 4096 && !contains(address, 1);
    if !is_pageable(to) && is_pageable(from) && is_mapped(to, bytes)
        || (is_pageable(to) || is_mapped(to, bytes)) && is_mapped(from, bytes)
    {
        ptr::copy(from as *const u8, to as *mut u8, bytes);
    }
    0
}

unsafe fn give<T>(out: *mut T, value: T) -> u32 {
    out.write(value);
    0
}

macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 { $body }
    )*};
}

export! {
    cuDriverGetVersion(out: *mut u32) =>
        give(out, variable("FAKE_VERSION", 12000)) + variable("FAKE_STUB", if cfg!(stub) { 34 } else { 0 });
}

#[cfg(not(stub))]
export! {
    cuInit() => variable("FAKE_INIT", 0);
    cuGetErrorString(code: u32, out: *mut *const c_char) => match code {
        ILLEGAL_ADDRESS => give(out, c"illegal address".as_ptr()),
        803 => give(out, c"driver mismatch".as_ptr()),
        ..1000 => give(out, c"fake failure".as_ptr()),
        _ => 1,
    };
    cuDeviceGetCount(out: *mut u32) => give(out, gpus().len() as u32);
    cuDeviceGet(out: *mut u32, number: u32) => if number < gpus().len() as u32 { give(out, number) } else { 101 };
    cuDeviceGetName(out: *mut [u8; 5]) => give(out, *b"fake\0");
    cuDeviceGetAttribute(out: *mut u32, attribute: u32, device: u32) => give(out, match attribute {
        10 => 32,
        20 => variable("FAKE_MODE", 0),
        75 => gpus()[device as usize] / 10,
        76 => gpus()[device as usize] % 10,
        _ => 1024,
    });
    cuDeviceTotalMem_v2(out: *mut usize) => give(out, MEMORY);
    cuDevicePrimaryCtxRetain(out: *mut usize) => give(out, PRIMARY_CONTEXT) + variable("FAKE_RETAIN", 0);
    cuDevicePrimaryCtxRelease_v2() => 0;
    cuCtxCreate_v2(out: *mut usize) => { CONTEXT.set(2); give(out, 2) };
    cuCtxGetCurrent(out: *mut usize) => give(out, CONTEXT.get());
    cuCtxSetCurrent(context: usize) => { CONTEXT.set(context); 0 };
    cuCtxSynchronize() => in_context(|| STICKY.load(Relaxed));
    cuCtxEnablePeerAccess() => in_context(|| 0);
    cuDeviceCanAccessPeer(out: *mut i32) => give(out, 0);
    cuCtxGetLimit(out: *mut usize) => in_context(|| give(out, 1024));
    cuCtxSetLimit() => in_context(|| 0);
    cuMemGetInfo_v2(out: *mut usize) => in_context(|| give(out, free_bytes()));
    cuMemAlloc_v2(out: *mut usize, bytes: usize) => allocate(out, bytes, true, CONTEXT.get());
    cuMemAllocAsync(out: *mut usize, bytes: usize) => allocate(out, bytes, true, 0);
    cuMemHostAlloc(out: *mut usize, bytes: usize) => in_context(|| allocate(out, bytes, false, PRIMARY_CONTEXT));
    cuMemFree_v2(address: usize) => in_context(|| free(address));
    cuMemFreeHost(address: usize) => in_context(|| free(address));
    cuMemcpyAsync(to: usize, from: usize, bytes: usize) => in_context(|| copy(to, from, bytes, false));
    cuMemsetD8Async(to: *mut u8, byte: u8, bytes: usize) => in_context(|| {
        if is_mapped(to as usize, bytes) {
            to.write_bytes(byte, bytes);
        }
        0
    });
    cuModuleLoadDataEx(out: *mut usize) => in_context(|| give(out, 1) + variable("FAKE_LOAD", 0));
    cuModuleGetFunction(out: *mut u8, _module: usize, name: *const c_char) =>
        give(out.cast(), [c"omp_copy", c"store_seven"].iter().position(|known| *known == CStr::from_ptr(name)).unwrap_or(2));
    cuFuncGetAttribute(out: *mut i32) => give(out, 1024);
    cuFuncSetAttribute() => 0;
    cuOccupancyMaxActiveBlocksPerMultiprocessor(out: *mut i32) => give(out, 1);
    cuLaunchKernel(
        function: usize, teams: u32, pieces: u32, _z: u32, threads: u32, _y: u32, _depth: u32, _shared: u32,
        _stream: usize, arguments: *const *const [usize; 3]
    ) => in_context(|| match function {
        0 => {
            // Backwards, since a launch's pieces have no order.
            for &[to, from, bytes] in std::slice::from_raw_parts(*arguments, pieces as usize).iter().rev() {
                assert!(to % 16 == from % 16 && bytes <= (16 * teams * threads) as usize);
                copy(to, from, bytes, true);
            }
            0
        }
        1 => give((*arguments).cast::<*mut u32>().read_unaligned(), 7),
        // Any other kernel does nothing, or with teams of five threads is out of resources.
        _ => if threads == 5 { 701 } else { 0 },
    });
    cuPointerGetAttribute(out: *mut usize, attribute: u32, address: usize) =>
        match (BLOCKS.lock().unwrap().get(&address), attribute) {
            (Some(block), 1) => give(out, block.2),
            (Some(_), 9) => give(out.cast(), 0_i32),
            _ => 1,
        };
    cuTensorMapEncodeTiled(map: usize) => in_context(|| u32::from(map % 64 != 0));
    cuStreamCreate(out: *mut usize) => in_context(|| give(out, 1));
    cuStreamDestroy_v2() => 0;
    cuStreamQuery() => in_context(|| STICKY.load(Relaxed));
    cuStreamSynchronize() => in_context(|| {
        std::thread::sleep(std::time::Duration::from_millis(NEXT_WAIT_MS.swap(0, Relaxed).into()));
        STICKY.load(Relaxed)
    });
    cuStreamWriteValue32_v2(_stream: usize, to: *mut u32, value: u32) => in_context(|| {
        // After a fault, or while a kernel runs, the write is accepted and does not happen.
        if STICKY.load(Relaxed) == 0 && NEXT_WAIT_MS.load(Relaxed) == 0 {
            *to = value;
        }
        0
    });
    fake_delay_next_wait(milliseconds: u32) => NEXT_WAIT_MS.swap(milliseconds, Relaxed);
    cuStreamWaitEvent() => in_context(|| 0);
    cuEventCreate(out: *mut usize) => in_context(|| give(out, 1));
    cuEventRecord() => in_context(|| 0);
}
