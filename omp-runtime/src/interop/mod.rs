//! Working beside other CUDA code, which shares each GPU's primary context with us.
//!
//! With the `cust` feature, a `cust::memory::DeviceBuffer` is also a [`Buf`](crate::mapped::Buf), so a region takes
//! it with no copy. Such a region first waits for all work in the context.

#[cfg(feature = "cust")]
mod buffers;
mod kernel;
mod parameters;
mod stream;

#[cfg(feature = "cust")]
pub use cust;
pub use kernel::{Call, PtxKernel};

use crate::{Device, Error, invalid, plugin::cuda::Cuda};

/// The default device, which `what` needs to be an NVIDIA GPU.
fn current_gpu(what: impl std::fmt::Display) -> Result<(Device, &'static Cuda), Error> {
    let device = Device::try_current()?;
    let cuda = Cuda::of(device.plugin())
        .ok_or_else(|| invalid!("{what} needs an NVIDIA GPU, but the default device is {device}"))?;
    Ok((device, cuda))
}
