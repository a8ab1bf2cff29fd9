//! The host runtime: it maps data, launches kernels and explains failures.
//!
//! Programs use it through omp-offload. Each of its layers names only those above it here:
//!
//! | Layer | Job |
//! |---|---|
//! | `error`, `settings`, `diagnostics` | Messages, environment variables, logs and profiles |
//! | `plugin` | Drives one kind of device |
//! | `device` | Chooses a device, and names its memory and copies |
//! | [`layout`] | Says where a value's pointers are, and walks them |
//! | `mapping` | Knows where each byte is current, and which `nowait` regions use it |
//! | [`mapped`] | Gives users that knowledge as a type |
//! | `construct` | What directives expand to |
//! | `algorithm` | Launches the kernels of iterators, scans and sorts |
//! | [`iter`] | Gives users those as rayon's methods |
//! | [`interop`] | Works beside other CUDA code |

mod algorithm;
#[doc(hidden)]
pub mod construct;
mod device;
mod diagnostics;
mod error;
pub mod interop;
pub mod iter;
pub mod layout;
pub mod mapped;
mod mapping;
#[doc(hidden)]
pub mod plugin;
mod settings;

pub use algorithm::scan;
pub use device::{Device, DeviceBuffer, DeviceKind, IntoDevice, num_devices, set_default_device};
pub use diagnostics::counters::{Counters, count};
#[doc(hidden)]
pub use error::or_panic;
pub use error::{Error, ErrorKind};
pub use mapping::{
    Mapping,
    task::{taskwait, try_taskwait},
};
pub use plugin::{
    Properties,
    cuda::tensor_map,
    sim::{Operation, Sim, Style},
};

use error::invalid;
use std::sync::{Mutex, MutexGuard, PoisonError};

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// Nothing here panics while its state is half changed, so a poisoned lock is as good as any.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
