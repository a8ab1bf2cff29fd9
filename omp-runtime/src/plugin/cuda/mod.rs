//! NVIDIA GPUs, through the driver API, which is loaded at run time.

mod driver;
pub(crate) mod foreign;
mod kernels;
mod outbox;
mod queue;
mod small;
mod staging;
mod tensor_map;
mod timeline;

pub use tensor_map::tensor_map;

use super::{Address, Fault, Plugin, Properties, Queue, gpu::allocator::Allocator};
use cudarc::driver::sys::{CUdevice_attribute::*, CUresult::*};
use driver::{Context, Function, Stream};
use std::{
    alloc::Layout,
    any::Any,
    collections::HashMap,
    sync::{Mutex, OnceLock},
};

/// How many GPUs there are, or why there is none.
pub fn count() -> Result<u32, String> {
    static COUNT: OnceLock<Result<u32, String>> = OnceLock::new();
    let count = || match driver::device_count()? {
        0 => Err("the CUDA driver sees no GPU".into()),
        count => Ok(count),
    };
    COUNT.get_or_init(count).clone()
}

/// One GPU.
pub struct Cuda {
    properties: Properties,
    allocator: Allocator<driver::DeviceMemory>,
    kernels: Mutex<HashMap<u128, kernels::Loaded>>,
    copier: OnceLock<Function>,
    /// Idle streams for staged copies.
    copy_streams: Mutex<Vec<Stream>>,
    /// Why the context is beyond use, once it is.
    lost: OnceLock<String>,
    context: Context,
}

impl Cuda {
    /// Opens GPU `number`, counted from 0, in its primary context, or says why it cannot.
    pub fn open(number: u32) -> Result<Cuda, String> {
        let count = count()?;
        if number >= count {
            return Err(format!("there is no GPU {number}: the last is {}", count - 1));
        }
        Cuda::describe(number).map_err(|error| error.to_string())
    }

    fn describe(number: u32) -> driver::Result<Cuda> {
        let context = Context::retain(number)?;
        let capability = 10 * context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let properties = Properties {
            model: context.name()?,
            arch: format!("sm_{capability}"),
            processors: context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_teams: context.attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            max_threads: context.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            warp_size: context.attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            team_memory: context.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            memory: context.total_memory()?,
        };
        // The rest stays open to other libraries and processes, which cannot ask for the cache back.
        let allocator = Allocator::new(properties.memory / 4);
        let (kernels, copier, copy_streams, lost) = Default::default();
        Ok(Cuda { properties, allocator, kernels, copier, copy_streams, lost, context })
    }

    fn check_alive(&self) -> Result<(), Fault> {
        self.lost.get().map_or(Ok(()), |reason| Err(Fault::Lost(reason.clone())))
    }

    /// Makes driver calls in this device's context.
    fn call<T>(&self, calls: impl FnOnce() -> driver::Result<T>) -> Result<T, Fault> {
        self.check_alive()?;
        self.context.enter().and_then(|()| calls()).map_err(|error| self.fault(error))
    }

    /// As `call`, for calls that take device memory: if it runs out, they are tried again with the cache empty.
    fn call_with_room<T>(&self, mut calls: impl FnMut() -> driver::Result<T>) -> Result<T, Fault> {
        self.call(|| match calls() {
            Err(error) if error.code == CUDA_ERROR_OUT_OF_MEMORY => {
                self.allocator.empty_cache();
                calls()
            }
            outcome => outcome,
        })
    }

    fn fault(&self, error: driver::Error) -> Fault {
        match error.code {
            CUDA_ERROR_OUT_OF_MEMORY if error.call != "cuMemHostAlloc" => {
                Fault::OutOfMemory { free: driver::free_memory().unwrap_or(0) }
            }
            // After these, says the driver's manual, the process can make no further use of CUDA.
            CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ECC_UNCORRECTABLE => self.lose(&error),
            // Work that cannot be waited for may still be running, so its memory can never be trusted again.
            _ if error.call == "cuStreamSynchronize" => self.lose(&error),
            _ => Fault::Refused(error.to_string()),
        }
    }

    fn lose(&self, error: &driver::Error) -> Fault {
        Fault::Lost(self.lost.get_or_init(|| error.description()).clone())
    }
}

impl Plugin for Cuda {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, layout: Layout) -> Result<Address, Fault> {
        self.call_with_room(|| self.allocator.allocate(layout))
    }

    unsafe fn free(&self, address: Address, layout: Layout) {
        // A lost device has no memory to free.
        _ = self.call(|| {
            // SAFETY: the caller's promise.
            unsafe { self.allocator.free(address, layout) };
            Ok(())
        });
    }

    fn connect(&self, peer: &'static dyn Plugin) -> bool {
        let peer = (peer as &dyn Any).downcast_ref::<Cuda>();
        peer.is_some_and(|peer| self.call(|| self.context.connect(&peer.context)) == Ok(true))
    }

    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault> {
        Ok(Box::new(queue::CudaQueue::new(self)?))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if self.context.enter().is_ok() {
            self.allocator.empty_cache();
        }
    }
}
