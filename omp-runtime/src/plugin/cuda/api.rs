//! The CUDA driver API, as cuda.h declares it, loaded at run time.

use crate::plugin::{
    Address, Fault, Unavailable,
    gpu::driver::{Function, Result},
};
use libloading::Library;
use std::{
    ffi::{CStr, c_char, c_void},
    ptr::null,
    sync::LazyLock,
};

/// The driver's own name. `libcuda.so` may be the toolkit's stub, which is only for linking.
const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// CUDA 12.0, the first to take the PTX 8.0 of our kernels. A GPU that needs newer PTX needs such a driver anyway.
const OLDEST_VERSION: i32 = 12_000;

/// A `CUresult`. It is no enum, as each new driver adds codes.
pub(super) type Code = u32;
const OUT_OF_MEMORY: Code = 2;
const STUB_LIBRARY: Code = 34;
const NO_DEVICE: Code = 100;
pub(super) const NOT_READY: Code = 600;
pub(super) const PEER_ACCESS_ALREADY_ENABLED: Code = 704;
/// Uncorrectable ECC, a contained error, and a kernel's faults. After these, says cuda.h, CUDA is of no further use.
const FATAL: [Code; 12] = [214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721];

/// A context, module, stream or event.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub(super) usize);

macro_rules! functions {
    ($($name:ident($($type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "system" fn($($type),*) -> Code,)*
        }

        impl Api {
            /// Fails with the name of a function that the library lacks.
            fn find(library: &'static Library) -> std::result::Result<Api, &'static str> {
                // SAFETY: the types are those of cuda.h, and the library is never unloaded.
                unsafe { Ok(Api { $($name: *library.get(stringify!($name)).or(Err(stringify!($name)))?,)* }) }
            }
        }
    };
}

functions! {
    cuInit(u32);
    cuGetErrorString(Code, *mut *const c_char);
    cuDeviceGetCount(*mut u32);
    cuDeviceGet(*mut i32, u32);
    cuDeviceGetName(*mut u8, i32, i32);
    cuDeviceGetAttribute(*mut u32, u32, i32);
    cuDeviceTotalMem_v2(*mut usize, i32);
    cuDeviceCanAccessPeer(*mut i32, i32, i32);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuDevicePrimaryCtxRelease_v2(i32);
    cuCtxGetCurrent(*mut Handle);
    cuCtxSetCurrent(Handle);
    cuCtxGetLimit(*mut usize, u32);
    cuCtxSetLimit(u32, usize);
    cuCtxEnablePeerAccess(Handle, u32);
    cuCtxSynchronize();
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut Address, usize);
    cuMemFree_v2(Address);
    cuMemHostAlloc(*mut Address, usize, u32);
    cuMemFreeHost(Address);
    cuMemcpyAsync(Address, Address, usize, Handle);
    cuMemsetD8Async(Address, u8, usize, Handle);
    cuPointerGetAttribute(*mut c_void, u32, Address);
    cuModuleLoadDataEx(*mut Handle, *const c_char, u32, *mut u32, *mut usize);
    cuModuleGetFunction(*mut Function, Handle, *const c_char);
    cuFuncGetAttribute(*mut u32, u32, Function);
    cuFuncSetAttribute(Function, u32, u32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut u32, Function, u32, usize);
    cuLaunchKernel(Function, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void, *mut *mut c_void);
    cuStreamCreate(*mut Handle, u32);
    cuStreamDestroy_v2(Handle);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuStreamWriteValue32_v2(Handle, Address, u32, u32);
    cuEventCreate(*mut Handle, u32);
    cuEventRecord(Handle, Handle);
    cuTensorMapEncodeTiled(*mut c_void, u32, u32, Address, *const u64, *const u64, *const u32, *const u32, u32, u32, u32, u32);
}

static STARTED: LazyLock<std::result::Result<(Api, u32), Unavailable>> = LazyLock::new(start);

/// Loads and starts the driver, and counts its GPUs.
fn start() -> std::result::Result<(Api, u32), Unavailable> {
    let unusable = |reason: String| Unavailable::Unusable(format!("the CUDA driver {reason}"));
    let lacks = |name| unusable(format!("is too old: it lacks {name}"));
    // Device addresses are 64 bits wide.
    if size_of::<Address>() != 8 {
        return Err(Unavailable::Absent("CUDA needs a 64-bit program".into()));
    }
    // SAFETY: loading the driver runs only its own initialisers.
    let library = unsafe { Library::new(LIBRARY) }
        .map_err(|_| Unavailable::Absent(format!("no CUDA driver ({LIBRARY}) was found")))?;
    let library = &*Box::leak(Box::new(library));

    let mut version = 0;
    // SAFETY: that is its type in cuda.h, and it writes one integer.
    let code = unsafe {
        let name = "cuDriverGetVersion";
        library.get::<unsafe extern "system" fn(*mut i32) -> Code>(name).map_err(|_| lacks(name))?(
            &mut version,
        )
    };
    if code == STUB_LIBRARY {
        return Err(unusable(format!(
            "is hidden: {LIBRARY} is the toolkit's stub, so take its `stubs` folder off LD_LIBRARY_PATH"
        )));
    } else if code == 0 && version < OLDEST_VERSION {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(unusable(format!(
            "is too old: it is for CUDA {major}.{minor}, and 12.0 (driver 525) is needed"
        )));
    }

    let api = Api::find(library).map_err(lacks)?;
    let mut count = 0;
    // SAFETY: the flags must be 0, and the count is one integer.
    let code = unsafe {
        match (api.cuInit)(0) {
            0 => (api.cuDeviceGetCount)(&mut count),
            code => code,
        }
    };
    match (code, count) {
        (NO_DEVICE, _) | (0, 0) => Err(Unavailable::Absent("the CUDA driver sees no GPU".into())),
        (0, _) => Ok((api, count)),
        _ => Err(unusable(format!("did not start: {}", api.describe(code)))),
    }
}

pub(super) fn count() -> std::result::Result<u32, Unavailable> {
    STARTED.as_ref().map(|(_, count)| *count).map_err(Unavailable::clone)
}

#[inline]
pub(super) fn api() -> &'static Api {
    &STARTED.as_ref().expect("`count` has succeeded").0
}

impl Api {
    /// The driver's own words.
    pub(super) fn describe(&self, code: Code) -> String {
        let mut text = null();
        // SAFETY: on success the driver points `text` at a static C string.
        let known = unsafe { ((self.cuGetErrorString)(code, &mut text) == 0).then(|| CStr::from_ptr(text)) };
        format!("{} (CUDA error {code})", known.unwrap_or(c"unknown error").to_string_lossy())
    }
}

#[inline]
pub(super) fn check(code: Code, function: &str) -> Result {
    #[cold]
    fn fault(code: Code, function: &str) -> Fault {
        if code == OUT_OF_MEMORY {
            let mut free = 0;
            // SAFETY: it writes two sizes, or nothing if it fails.
            unsafe { (api().cuMemGetInfo_v2)(&mut free, &mut 0) };
            Fault::OutOfMemory { free }
        } else if FATAL.contains(&code) {
            Fault::Lost(api().describe(code))
        } else {
            Fault::Refused(format!("{function}: {}", api().describe(code)))
        }
    }
    if code == 0 { Ok(()) } else { Err(fault(code, function)) }
}

/// Calls a driver function. It stands in an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::plugin::cuda::api::check(($crate::plugin::cuda::api::api().$name)($($argument),*), stringify!($name))
    };
}

pub(super) use call;
