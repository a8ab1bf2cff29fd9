//! Launches the kernels of omp-device's module of the same name: what iterators, scans and sorts do on a device.

pub(crate) mod collect;
pub(crate) mod fold;
mod output;
pub mod scan;
pub(crate) mod sort;

pub use output::FromTargetIterator;

use crate::{
    Device, Error,
    construct::target::{Launch, pipeline::Pipeline},
    layout,
    mapped::Holds,
};
use omp_device::{iter::Space, ownership::capture::ValueOrOriginal};

/// Iterations that a launch can take to a device.
///
/// # Safety
/// The space that `bind` gives is valid on the launch's device, and its threads may share it. If `IS_DENSE`, no item is
/// `None`.
pub unsafe trait Chain {
    /// What it gives.
    type Item: Send;
    /// Whether every iteration gives an item.
    #[doc(hidden)]
    const IS_DENSE: bool;

    /// Maps its data and its closures.
    #[doc(hidden)]
    fn __omp_bind<'a>(
        &'a mut self,
        launch: &mut Launch<'a>,
    ) -> impl Space<Item = Option<Self::Item>> + use<'a, Self>;
}

/// The default device. A build without the compiler cannot tell where a value's pointers are, and so uses the host.
fn device() -> Result<Device, Error> {
    Device::try_current()
        .and_then(|device| if layout::is_described() { Ok(device) } else { Device::try_host() })
}

/// [`Pipeline::start`], on the default device.
#[track_caller]
pub(crate) fn start<'a, B>(
    name: &'static str,
    bind: impl FnOnce(&mut Launch<'a>) -> B,
) -> Result<(Pipeline<'a>, B), Error> {
    Pipeline::start(name, device(), bind)
}

/// A closure as a kernel has it, with all that it captures mapped.
pub(crate) struct Closure<'a, F>(ValueOrOriginal<'a, F>);

impl<'a, F: Sync> Closure<'a, F> {
    pub(crate) fn bind(launch: &mut Launch<'a>, closure: &'a F) -> Self {
        Closure(launch.firstprivate(launch.item("the closure"), closure.__omp_held()))
    }

    /// # Safety
    /// The caller is a kernel of the launch.
    #[inline(always)]
    pub(crate) unsafe fn get(&self) -> &F {
        // SAFETY: the caller ensures that it runs where the closure was mapped to.
        unsafe { self.0.open("the closure") }
    }
}
