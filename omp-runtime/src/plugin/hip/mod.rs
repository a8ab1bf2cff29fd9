//! AMD GPUs, through the HIP runtime.

mod driver;
mod queue;

use super::{
    Address, Fault, Plugin, Properties, Queue,
    gpu::{allocator::Allocator, images::choose},
    lock,
};
use driver::Function;
use hip_sys::hiprt::hipError_t::*;
use omp_abi::{MAX_THREADS, Mode, image};
use omp_device::kernel::Kernel;
use std::{
    alloc::Layout,
    any::Any,
    collections::HashMap,
    sync::{Mutex, OnceLock},
};

/// How many GPUs there are, or why there is none.
pub fn count() -> Result<u32, String> {
    match driver::device_count() {
        Ok(0) | Err(driver::Error { code: hipErrorNoDevice, .. }) => {
            Err("the HIP runtime sees no GPU".into())
        }
        Ok(count) => Ok(count),
        Err(error) => Err(format!("the HIP runtime did not start: {error}")),
    }
}

/// One GPU.
pub struct Hip {
    number: u32,
    properties: Properties,
    allocator: Allocator<driver::DeviceMemory>,
    kernels: Mutex<HashMap<u128, Loaded>>,
    /// Why the device is beyond use, once it is.
    lost: OnceLock<String>,
}

/// A kernel that is ready to launch.
#[derive(Clone, Copy)]
struct Loaded {
    function: Function,
    image: &'static image::Kernel<'static>,
    /// The threads that go before the team's own: in generic mode, a wave for the main thread.
    aside: u32,
    /// Not counting those.
    max_threads: u32,
}

impl Hip {
    /// Opens GPU `number`, counted from 0, or says why it cannot.
    pub fn open(number: u32) -> Result<Hip, String> {
        let device = driver::properties(number).map_err(|error| error.to_string())?;
        let properties = Properties {
            model: driver::text(&device.name),
            // Such as `gfx90a:sramecc+:xnack-`. Our code objects run with either setting of those.
            arch: driver::text(&device.gcnArchName).split(':').next().unwrap_or_default().into(),
            processors: device.multiProcessorCount as u32,
            // A launch has fewer than 2^32 threads.
            max_teams: u32::MAX / MAX_THREADS,
            max_threads: device.maxThreadsPerBlock as u32,
            warp_size: device.warpSize as u32,
            team_memory: device.sharedMemPerBlock,
            memory: device.totalGlobalMem,
        };
        let (allocator, (kernels, lost)) = (Allocator::new(properties.memory / 4), Default::default());
        Ok(Hip { number, properties, allocator, kernels, lost })
    }

    /// Makes calls on this device.
    fn call<T>(&self, calls: impl FnOnce() -> driver::Result<T>) -> Result<T, Fault> {
        if let Some(reason) = self.lost.get() {
            return Err(Fault::Lost(reason.clone()));
        }
        driver::enter(self.number).and_then(|()| calls()).map_err(|error| {
            let is_fatal = matches!(
                error.code,
                hipErrorIllegalAddress
                    | hipErrorLaunchFailure
                    | hipErrorLaunchTimeOut
                    | hipErrorAssert
                    | hipErrorECCNotCorrectable
            );
            match error.code {
                // Work that cannot be waited for may still be running, so its memory can never be trusted again.
                _ if is_fatal || error.call == "hipStreamSynchronize" => {
                    Fault::Lost(self.lost.get_or_init(|| error.to_string()).clone())
                }
                hipErrorOutOfMemory if error.call == "hipMalloc" => {
                    Fault::OutOfMemory { free: driver::free_memory().unwrap_or(0) }
                }
                _ => Fault::Refused(error.to_string()),
            }
        })
    }

    fn load(&self, kernel: &Kernel) -> Result<Loaded, Fault> {
        let mut kernels = lock(&self.kernels);
        if let Some(loaded) = kernels.get(&kernel.id) {
            return Ok(*loaded);
        }
        let image = choose(image::embedded(), kernel, &self.properties).map_err(Fault::Refused)?;
        let (function, max_threads) = self.call(|| {
            driver::reserve_stack(image.stack_bytes as usize)?;
            Function::load(image.code, image.symbol)
                .and_then(|function| Ok((function, function.max_threads()?)))
        })?;
        let aside = if image.mode == Mode::Generic { self.properties.warp_size } else { 0 };
        Ok(*kernels.entry(kernel.id).or_insert(Loaded {
            function,
            image,
            aside,
            max_threads: max_threads - aside,
        }))
    }
}

impl Plugin for Hip {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, layout: Layout) -> Result<Address, Fault> {
        self.call(|| {
            self.allocator.allocate(layout).or_else(|_| {
                self.allocator.empty_cache();
                self.allocator.allocate(layout)
            })
        })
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
        let peer = (peer as &dyn Any).downcast_ref::<Hip>();
        peer.is_some_and(|peer| self.call(|| driver::connect(self.number, peer.number)) == Ok(true))
    }

    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault> {
        Ok(Box::new(queue::HipQueue::new(self)?))
    }
}
