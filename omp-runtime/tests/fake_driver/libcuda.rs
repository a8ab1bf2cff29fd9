//! A stand-in for the CUDA driver, with only the functions that the plugin calls. Its device memory is host
//! memory, everything happens at once, and the only kernel that it can run is the plugin's own copier.
#![allow(non_snake_case)]

use std::{
    alloc::{Layout, alloc, dealloc},
    collections::BTreeMap,
    ffi::c_char,
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

const MEMORY: usize = 256 << 20;
const OUT_OF_MEMORY: u32 = 2;
const ILLEGAL_ADDRESS: u32 = 700;

/// The size of each allocation, and whether it is on the device.
static BLOCKS: Mutex<BTreeMap<usize, (usize, bool)>> = Mutex::new(BTreeMap::new());
static STICKY: AtomicU32 = AtomicU32::new(0);

fn free_bytes() -> usize {
    MEMORY - BLOCKS.lock().unwrap().values().filter(|block| block.1).map(|block| block.0).sum::<usize>()
}

unsafe fn allocate(out: *mut usize, bytes: usize, on_device: bool) -> u32 {
    if on_device && bytes > free_bytes() {
        return OUT_OF_MEMORY;
    }
    *out = alloc(Layout::from_size_align(bytes, 256).unwrap()) as usize;
    BLOCKS.lock().unwrap().insert(*out, (bytes, on_device));
    0
}

unsafe fn free(address: usize) -> u32 {
    let (bytes, _) = BLOCKS.lock().unwrap().remove(&address).expect("a live allocation");
    dealloc(address as *mut u8, Layout::from_size_align(bytes, 256).unwrap());
    0
}

/// An access outside every allocation is reported by the next wait, as on a GPU.
fn is_mapped(address: usize, bytes: usize) -> bool {
    let blocks = BLOCKS.lock().unwrap();
    let inside = blocks.range(..=address).next_back().is_some_and(|(start, block)| address + bytes <= start + block.0);
    STICKY.fetch_max(if inside { 0 } else { ILLEGAL_ADDRESS }, Relaxed);
    inside
}

unsafe fn copy(to: usize, from: usize, bytes: usize) -> u32 {
    if is_mapped(to, bytes) && is_mapped(from, bytes) {
        ptr::copy(from as *const u8, to as *mut u8, bytes);
    }
    0
}

unsafe fn give<T>(out: *mut T, value: T) -> u32 {
    out.write(value);
    0
}

macro_rules! export {
    ($($(#[$cfg:meta])* $name:ident($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        $(#[$cfg])*
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 { $body }
    )*};
}

export! {
    cuInit() => if std::env::var_os("FAKE_NO_GPU").is_some() { 100 } else { 0 };
    cuGetErrorString(code: u32, out: *mut *const c_char) =>
        give(out, if code == ILLEGAL_ADDRESS { c"illegal address" } else { c"fake failure" }.as_ptr());
    cuDeviceGetCount(out: *mut i32) => give(out, 1);
    cuDeviceGet(out: *mut i32) => give(out, 0);
    cuDeviceGetName(out: *mut [u8; 5]) => give(out, *b"fake\0");
    cuDeviceGetAttribute(out: *mut i32) => give(out, 7);
    cuDeviceTotalMem_v2(out: *mut usize) => give(out, MEMORY);
    cuDevicePrimaryCtxRetain(out: *mut usize) => give(out, 1);
    cuDevicePrimaryCtxRelease_v2() => 0;
    cuCtxSetCurrent() => 0;
    cuCtxSynchronize() => STICKY.load(Relaxed);
    cuCtxEnablePeerAccess() => 0;
    cuDeviceCanAccessPeer(out: *mut i32) => give(out, 0);
    cuCtxGetLimit(out: *mut usize) => give(out, 1024);
    cuCtxSetLimit() => 0;
    cuMemGetInfo_v2(out: *mut usize) => give(out, free_bytes());
    cuMemAlloc_v2(out: *mut usize, bytes: usize) => allocate(out, bytes, true);
    cuMemHostAlloc(out: *mut usize, bytes: usize) => allocate(out, bytes, false);
    cuMemFree_v2(address: usize) => free(address);
    cuMemFreeHost(address: usize) => free(address);
    cuMemcpyAsync(to: usize, from: usize, bytes: usize) => copy(to, from, bytes);
    cuMemsetD8Async(to: *mut u8, byte: u8, bytes: usize) => {
        if is_mapped(to as usize, bytes) {
            to.write_bytes(byte, bytes);
        }
        0
    };
    cuModuleLoadDataEx(out: *mut usize) => give(out, 1);
    cuModuleGetFunction(out: *mut usize) => give(out, 1);
    cuFuncGetAttribute(out: *mut i32) => give(out, 1024);
    cuFuncSetAttribute() => 0;
    cuOccupancyMaxActiveBlocksPerMultiprocessor(out: *mut i32) => give(out, 1);
    #[cfg(not(too_old))]
    cuLaunchKernel(
        _function: usize, teams: u32, pieces: u32, _z: u32, threads: u32, _y: u32, _depth: u32, _shared: u32,
        _stream: usize, arguments: *const *const [usize; 3]
    ) => {
        // Two odd team sizes stand for a user's kernel: one that does nothing, and one that is out of resources.
        match threads {
            3 => return 0,
            5 => return 701,
            _ => {}
        }
        // Backwards, since a launch's pieces have no order.
        for &[to, from, bytes] in std::slice::from_raw_parts(*arguments, pieces as usize).iter().rev() {
            assert!(to % 16 == from % 16 && bytes <= (16 * teams * threads) as usize);
            copy(to, from, bytes);
        }
        0
    };
    cuPointerGetAttribute() => 1;
    cuTensorMapEncodeTiled() => 1;
    cuStreamCreate(out: *mut usize) => give(out, 1);
    cuStreamDestroy_v2() => 0;
    cuStreamQuery() => STICKY.load(Relaxed);
    cuStreamSynchronize() => STICKY.load(Relaxed);
    cuStreamWaitEvent() => 0;
    cuEventCreate(out: *mut usize) => give(out, 1);
    cuEventDestroy_v2() => 0;
    cuEventRecord() => 0;
}
