//! Owning wrappers over the CUDA driver API: the only file that calls it.
//!
//! Everything but [`device_count`] and [`Context::retain`] needs a context to be current.

use crate::plugin::gpu::allocator::Memory;
use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUresult};
use std::{
    ffi::{CStr, c_void},
    fmt,
    mem::MaybeUninit,
    ptr::null_mut,
};

/// cudarc looks a function up at its first call, and panics if it is missing. So those that we call are
/// looked for at the start, and no others are.
const NEEDED: &str = "cuCtxEnablePeerAccess cuCtxGetLimit cuCtxSetCurrent cuCtxSetLimit cuCtxSynchronize \
    cuDeviceCanAccessPeer cuDeviceGet cuDeviceGetAttribute \
    cuDeviceGetCount cuDeviceGetName cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain \
    cuDeviceTotalMem_v2 cuEventCreate cuEventDestroy_v2 cuEventRecord cuFuncGetAttribute \
    cuFuncSetAttribute cuGetErrorString cuInit cuLaunchKernel cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 \
    cuMemGetInfo_v2 cuMemHostAlloc cuMemcpyAsync cuMemsetD8Async cuModuleGetFunction cuModuleLoadDataEx \
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuPointerGetAttribute cuStreamCreate cuStreamDestroy_v2 \
    cuStreamQuery cuStreamSynchronize cuStreamWaitEvent cuTensorMapEncodeTiled";

/// A driver call that failed.
#[derive(Debug)]
pub(super) struct Error {
    pub(super) code: CUresult,
    pub(super) call: &'static str,
    /// What the PTX compiler had to say.
    log: String,
}

pub(super) type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// The driver's own words.
    pub(super) fn description(&self) -> String {
        let mut text = std::ptr::null();
        // SAFETY: on success the driver points `text` at a static C string.
        match unsafe { sys::cuGetErrorString(self.code, &mut text) } {
            // SAFETY: as above.
            CUresult::CUDA_SUCCESS => unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned(),
            _ => format!("error {}", self.code as u32),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.call, self.description())?;
        if self.log.is_empty() { Ok(()) } else { write!(f, "\n{}", self.log) }
    }
}

/// Calls a driver function. It stands in an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        match sys::$name($($argument),*) {
            CUresult::CUDA_SUCCESS => Ok(()),
            code => Err(Error { code, call: stringify!($name), log: String::new() }),
        }
    };
}

/// Calls a driver function that writes its result through its first argument.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = MaybeUninit::uninit();
        call!($name(result.as_mut_ptr() $(, $argument)*)).map(|()| result.assume_init())
    }};
}

/// Loads and starts the driver, and counts its devices.
pub(super) fn device_count() -> std::result::Result<u32, String> {
    // SAFETY: loading the driver runs only its own initialisers, and the symbols are not called here.
    unsafe {
        if !sys::is_culib_present() {
            return Err("no CUDA driver (libcuda.so.1) was found".into());
        }
        if let Some(name) = NEEDED.split(' ').find(|&name| sys::culib().get::<*const c_void>(name).is_err()) {
            return Err(format!("the CUDA driver is too old: it lacks {name}"));
        }
    }
    // SAFETY: plain calls.
    let count = unsafe { call!(cuInit(0)).and_then(|()| get!(cuDeviceGetCount())) };
    count.map(|count| count as u32).map_err(|error| format!("the CUDA driver did not start: {error}"))
}

/// A device's primary context, which the CUDA runtime and its libraries use too.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

impl Context {
    pub(super) fn retain(number: u32) -> Result<Context> {
        // SAFETY: plain calls.
        unsafe {
            let device = get!(cuDeviceGet(number as i32))?;
            Ok(Context { device, handle: get!(cuDevicePrimaryCtxRetain(device))? })
        }
    }

    /// Makes it current. Other code on this thread may have chosen another, so the answer is never kept.
    pub(super) fn enter(&self) -> Result {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.handle)) }
    }

    /// Lets the current context, which is this one, reach `peer`'s memory, if the hardware can.
    pub(super) fn connect(&self, peer: &Context) -> Result<bool> {
        // SAFETY: plain calls, and both contexts are retained.
        unsafe {
            if get!(cuDeviceCanAccessPeer(self.device, peer.device))? == 0 {
                return Ok(false);
            }
            match call!(cuCtxEnablePeerAccess(peer.handle, 0)) {
                Err(error) if error.code != CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Err(error),
                _ => Ok(true),
            }
        }
    }

    /// Whether `address` is in memory that was allocated in this context.
    pub(super) fn owns(&self, address: usize) -> bool {
        let (mut owner, attribute): (sys::CUcontext, _) =
            (null_mut(), sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT);
        // SAFETY: that attribute is a context.
        let found =
            unsafe { call!(cuPointerGetAttribute((&raw mut owner).cast(), attribute, address as u64)) };
        found.is_ok() && owner == self.handle
    }

    pub(super) fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32> {
        // SAFETY: a plain call.
        unsafe { get!(cuDeviceGetAttribute(attribute, self.device)) }.map(|value| value as u32)
    }

    pub(super) fn name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        // SAFETY: the buffer is longer than the length given.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device)) }.map(|()| text(&name))
    }

    pub(super) fn total_memory(&self) -> Result<usize> {
        // SAFETY: a plain call.
        unsafe { get!(cuDeviceTotalMem_v2(self.device)) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: `retain` retained it.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().trim().to_owned()
}

/// Gives every thread a stack of at least `bytes`.
pub(super) fn reserve_stack(bytes: usize) -> Result {
    let limit = sys::CUlimit::CU_LIMIT_STACK_SIZE;
    // SAFETY: plain calls.
    unsafe { if get!(cuCtxGetLimit(limit))? < bytes { call!(cuCtxSetLimit(limit, bytes)) } else { Ok(()) } }
}

/// Waits for every stream of the context.
pub(super) fn wait_for_all() -> Result {
    // SAFETY: a plain call.
    unsafe { call!(cuCtxSynchronize()) }
}

pub(super) fn free_memory() -> Result<usize> {
    // SAFETY: a plain call.
    unsafe { get!(cuMemGetInfo_v2(&mut 0)) }
}

pub(super) struct DeviceMemory;

impl Memory for DeviceMemory {
    type Error = Error;

    fn allocate(bytes: usize) -> Result<usize> {
        // SAFETY: a plain call.
        unsafe { get!(cuMemAlloc_v2(bytes)) }.map(|address| address as usize)
    }

    unsafe fn free(address: usize) {
        // SAFETY: the caller's promise. It fails only if the context, and the memory with it, is gone.
        unsafe { sys::cuMemFree_v2(address as u64) };
    }
}

/// A descriptor of a matrix, with 128-byte swizzling. Lengths have the columns first. It makes the context that
/// owns `start` current.
pub(super) fn tensor_map(
    start: usize,
    element_bytes: usize,
    size: [u64; 2],
    stride_bytes: u64,
    tile: [u32; 2],
) -> Result<[u64; 16]> {
    use sys::CUtensorMapDataType::*;
    let element = match element_bytes {
        1 => CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let (mut context, owner): (sys::CUcontext, _) =
        (null_mut(), sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT);
    // SAFETY: that attribute is a context, and the arrays have the lengths that a rank of 2 calls for.
    unsafe {
        call!(cuPointerGetAttribute((&raw mut context).cast(), owner, start as u64))?;
        call!(cuCtxSetCurrent(context))?;
        get!(cuTensorMapEncodeTiled(
            element,
            2,
            start as *mut c_void,
            size.as_ptr(),
            &stride_bytes,
            tile.as_ptr(),
            [1, 1].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
        ))
        .map(|map| map.opaque)
    }
}

/// Page-locked host memory, which every device reaches at the host's address.
pub(super) struct Pinned(*mut u8);

impl Pinned {
    pub(super) fn new(bytes: usize) -> Result<Pinned> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: a plain call.
        unsafe { get!(cuMemHostAlloc(bytes, flags)) }.map(|start| Pinned(start.cast()))
    }

    /// Aligned to at least 256 bytes.
    pub(super) fn start(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it, and its owner has waited for the work that uses it.
        unsafe { sys::cuMemFreeHost(self.0.cast()) };
    }
}

/// A kernel. Its module stays loaded as long as the context.
#[derive(Clone, Copy)]
pub(super) struct Function(sys::CUfunction);

impl Function {
    pub(super) fn compile(ptx: &CStr, symbol: &CStr) -> Result<Function> {
        let mut log = [0_u8; 4096];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            CUjit_option::CU_JIT_GENERATE_LINE_INFO,
        ];
        let mut values =
            [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void, std::ptr::without_provenance_mut(1)];
        // SAFETY: both texts end in NUL, two options describe `log`, and the third is a flag.
        unsafe {
            let module =
                get!(cuModuleLoadDataEx(ptx.as_ptr().cast(), 3, options.as_mut_ptr(), values.as_mut_ptr()))
                    .map_err(|error| Error { log: text(&log), ..error })?;
            get!(cuModuleGetFunction(module, symbol.as_ptr())).map(Function)
        }
    }

    /// The largest team that its registers and launch bounds allow.
    pub(super) fn max_threads(self) -> Result<u32> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: a plain call.
        unsafe { get!(cuFuncGetAttribute(attribute, self.0)) }.map(|value| value as u32)
    }

    pub(super) fn allow_dynamic_team_memory(self, bytes: u32) -> Result {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: a plain call.
        unsafe { call!(cuFuncSetAttribute(self.0, attribute, bytes as i32)) }
    }

    /// How many teams one multiprocessor runs at once.
    pub(super) fn occupancy(self, threads: u32, dynamic_bytes: u32) -> Result<u32> {
        // SAFETY: a plain call.
        unsafe {
            get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(self.0, threads as i32, dynamic_bytes as usize))
        }
        .map(|teams| teams as u32)
    }
}

/// A stream that does not wait for the default one.
pub(super) struct Stream(sys::CUstream);

impl Stream {
    pub(super) fn new() -> Result<Stream> {
        // SAFETY: a plain call.
        unsafe { get!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }.map(Stream)
    }

    /// # Safety
    /// Both ranges are device or [`Pinned`] memory, valid until the copy has run.
    pub(super) unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyAsync(to as u64, from as u64, bytes, self.0)) }
    }

    /// # Safety
    /// The range is valid until the fill has run.
    pub(super) unsafe fn zero(&self, to: usize, bytes: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(to as u64, 0, bytes, self.0)) }
    }

    /// # Safety
    /// `argument` points to the function's one argument, and the kernel is sound to run with it.
    pub(super) unsafe fn launch(
        &self,
        function: Function,
        [x, y]: [u32; 2],
        threads: u32,
        dynamic_bytes: u32,
        argument: *mut c_void,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.launch_with(function, [[x, y, 1], [threads, 1, 1]], dynamic_bytes, &mut [argument]) }
    }

    /// # Safety
    /// `arguments` point to the function's arguments, and the kernel is sound to run with them.
    pub(super) unsafe fn launch_with(
        &self,
        function: Function,
        shape: [[u32; 3]; 2],
        dynamic_bytes: u32,
        arguments: &mut [*mut c_void],
    ) -> Result {
        let ([[x, y, z], [width, height, depth]], arguments) = (shape, arguments.as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe {
            call!(cuLaunchKernel(
                function.0,
                x,
                y,
                z,
                width,
                height,
                depth,
                dynamic_bytes,
                self.0,
                arguments,
                null_mut()
            ))
        }
    }

    pub(super) fn wait(&self) -> Result {
        // SAFETY: a plain call.
        unsafe { call!(cuStreamSynchronize(self.0)) }
    }

    /// Whether `wait` would return at once.
    pub(super) fn is_idle(&self) -> bool {
        // SAFETY: a plain call.
        unsafe { sys::cuStreamQuery(self.0) != CUresult::CUDA_ERROR_NOT_READY }
    }

    /// Moves `marker` behind the work queued so far.
    pub(super) fn mark(&self, marker: &Marker) -> Result {
        // SAFETY: a plain call.
        unsafe { call!(cuEventRecord(marker.0, self.0)) }
    }

    /// Makes later work wait for what `other` has been given so far.
    ///
    /// # Safety
    /// `other` is a live stream of this context.
    pub(super) unsafe fn follow_foreign(&self, other: *mut c_void, marker: &Marker) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(cuEventRecord(marker.0, other.cast())) }.and_then(|()| self.follow(marker))
    }

    /// Makes later work wait for where `marker` now stands.
    pub(super) fn follow(&self, marker: &Marker) -> Result {
        // SAFETY: a plain call.
        unsafe { call!(cuStreamWaitEvent(self.0, marker.0, 0)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: `new` made it. The driver lets its work finish.
        unsafe { sys::cuStreamDestroy_v2(self.0) };
    }
}

/// A point in a stream: what CUDA calls an event.
pub(super) struct Marker(sys::CUevent);

impl Marker {
    pub(super) fn new() -> Result<Marker> {
        // SAFETY: a plain call.
        unsafe { get!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }.map(Marker)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

macro_rules! thread_safe {
    ($($handle:ty),*) => {$(
        // SAFETY: the driver API is thread-safe, and these hold only its handles.
        unsafe impl Send for $handle {}
        // SAFETY: as above.
        unsafe impl Sync for $handle {}
    )*};
}
thread_safe!(Context, Function, Marker, Pinned, Stream);

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn needed_lists_just_the_functions_that_are_called() {
        let before_brackets = include_str!("driver.rs").split('(');
        let called: BTreeSet<_> = before_brackets
            .filter_map(|text| text.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next())
            .filter(|name| name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase)))
            .collect();
        assert_eq!(called, super::NEEDED.split(' ').collect());
    }
}
