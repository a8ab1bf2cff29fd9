//! The plugin for real GPUs, generic over a vendor's [`Driver`].

mod allocator;
pub(crate) mod driver;
pub(super) mod grid;
pub(crate) mod images;
mod outbox;
pub(super) mod queue;
pub(crate) mod region_marker;
pub(super) mod small_copies;
mod staging;
#[cfg(test)]
mod testing;
mod timeline;

use super::{Address, Fault, Plugin, Properties, Queue, Unavailable, lock};
use allocator::Allocator;
use driver::{Driver, Function, Memory};
use omp_abi::{Mode, Report, image};
use std::{
    alloc::Layout,
    any::Any,
    collections::HashMap,
    sync::{Mutex, OnceLock},
};

/// The device memory that goes with a report.
pub(super) type Flags = [u32; Report::DEVICE_WORDS];

/// A kernel's id, and one of its variants.
type VariantId = (u128, image::Variant);

/// One GPU.
pub struct Gpu<D: Driver> {
    properties: Properties,
    allocator: Allocator<D>,
    kernels: Mutex<HashMap<VariantId, Loaded>>,
    staging: staging::Pool<D>,
    /// Why the device is beyond use, once it is.
    lost: OnceLock<String>,
    pub(super) driver: D,
}

/// A kernel that is ready to launch.
#[derive(Clone, Copy)]
struct Loaded {
    function: Function,
    image: &'static image::Kernel<'static>,
    /// The threads that go before the team's own: the main thread's warp, where it needs one.
    extra_threads: u32,
    /// The largest team, not counting `extra_threads`.
    max_threads: u32,
}

impl<D: Driver> Gpu<D> {
    /// Describes each of the vendor's GPUs without opening it, or says why there is none.
    pub fn list() -> Result<Vec<Result<Properties, String>>, Unavailable> {
        Ok((0..D::count()?).map(|number| D::describe(number).map_err(|fault| fault.to_string())).collect())
    }

    /// Opens GPU `number`, counted from 0, or says why it cannot.
    pub fn open(number: u32) -> Result<Self, String> {
        D::count().map_err(|reason| reason.to_string())?;
        let opened = D::describe(number).and_then(|properties| Ok((properties, D::open(number)?)));
        let (properties, driver) = opened.map_err(|fault| fault.to_string())?;
        Ok(Gpu {
            // The rest stays open to other libraries and processes, which cannot ask for the cache back.
            allocator: Allocator::new(properties.memory / 4),
            properties,
            kernels: Mutex::default(),
            staging: staging::Pool::new(),
            lost: OnceLock::new(),
            driver,
        })
    }

    fn check_alive(&self) -> Result<(), Fault> {
        self.lost.get().map_or(Ok(()), |reason| Err(Fault::Lost(reason.clone())))
    }

    /// Makes driver calls on this device.
    pub(super) fn call<T>(&self, calls: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.check_alive()?;
        self.driver.with_current(calls).map_err(|fault| match fault {
            Fault::Lost(reason) => Fault::Lost(self.lost.get_or_init(|| reason).clone()),
            fault => fault,
        })
    }

    /// As `call`, for calls that take device memory: if it runs out, they are tried again with the cache empty.
    pub(super) fn call_with_room<T>(&self, mut calls: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        self.call(|| match calls() {
            Err(Fault::OutOfMemory { .. }) => {
                self.allocator.empty_cache();
                calls()
            }
            outcome => outcome,
        })
    }

    /// Loads one variant of a kernel at its first use on this device.
    fn load(&self, image: &'static image::Kernel<'static>) -> Result<Loaded, Fault> {
        let mut kernels = lock(&self.kernels);
        if let Some(loaded) = kernels.get(&(image.id, image.variant)) {
            return Ok(*loaded);
        }
        let (function, max_threads) =
            self.call_with_room(|| D::load(image)).map_err(|fault| match fault {
                Fault::OutOfMemory { free } if image.stack_bytes > 0 => {
                    Fault::OutOfMemoryForStacks { free, stack_bytes: image.stack_bytes }
                }
                fault => fault,
            })?;
        let extra_threads =
            if D::IS_LOCKSTEP && image.mode == Mode::Generic { self.properties.warp_size } else { 0 };
        let loaded = Loaded { function, image, extra_threads, max_threads: max_threads - extra_threads };
        Ok(*kernels.entry((image.id, image.variant)).or_insert(loaded))
    }
}

impl<D: Driver> Plugin for Gpu<D> {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, layout: Layout) -> Result<Address, Fault> {
        self.call_with_room(|| self.allocator.allocate(layout))
    }

    unsafe fn free(&self, address: Address, layout: Layout) {
        // A lost device has no memory to free.
        // SAFETY: the caller gives what `allocate` returned for this layout, with no unfinished work on it.
        _ = self.call(|| unsafe { self.allocator.free(address, layout) });
    }

    fn connect(&self, peer: &'static dyn Plugin) -> bool {
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        peer.is_some_and(|peer| self.call(|| self.driver.connect(&peer.driver)) == Ok(true))
    }

    fn acquire_foreign(&self, address: Address) -> Result<bool, Fault> {
        self.call(|| self.driver.acquire_foreign(address))
    }

    fn queue(&'static self) -> Result<Box<dyn Queue>, Fault> {
        Ok(Box::new(queue::GpuQueue::new(self)?))
    }
}

/// The plugin's own memory, straight from the driver. Whoever drops it has waited for the work that uses it.
struct Allocation<D: Driver> {
    gpu: &'static Gpu<D>,
    memory: Memory,
    address: Address,
    bytes: usize,
}

impl<D: Driver> Allocation<D> {
    fn new(gpu: &'static Gpu<D>, memory: Memory, bytes: usize) -> Result<Self, Fault> {
        match gpu.call_with_room(|| D::allocate(memory, bytes)) {
            Err(Fault::OutOfMemory { .. }) if memory == Memory::Pinned => {
                Err(Fault::Refused(format!("the host cannot pin {bytes} more bytes of its memory")))
            }
            address => Ok(Allocation { gpu, memory, address: address?, bytes }),
        }
    }
}

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it, and its owner has waited for the work that uses it.
        _ = self.gpu.call(|| unsafe { D::free(self.memory, self.address) });
    }
}
