//! The host runtime: it maps data, launches kernels and explains failures.
//!
//! Its layers, from the bottom up:
//!
//! | Layer | Job |
//! |---|---|
//! | `error`, `settings`, `diagnostics` | Messages, environment variables, logs and profiles |
//! | [`plugin`] | Drives one kind of device |
//! | `device` | Chooses a device, and names its memory and copies |
//! | [`map`] | Says where a type's pointers are |
//! | `mapping` | Knows where each byte is current, and which `nowait` regions use it |
//! | [`mapped`] | Gives users that knowledge as a type |
//! | [`construct`] | What directives expand to |
//! | [`interop`] | Works beside other CUDA code |

pub mod construct;
mod device;
mod diagnostics;
mod error;
pub mod interop;
pub mod map;
pub mod mapped;
mod mapping;
pub mod plugin;
mod settings;

pub use device::{Device, DeviceBuffer, DeviceKind, IntoDevice, num_devices, set_default_device};
pub use diagnostics::counters::{Counters, count};
pub use error::{Error, ErrorKind, or_panic};
pub use mapping::{
    Mapping,
    task::{taskwait, try_taskwait},
};

use std::sync::{Mutex, MutexGuard, PoisonError};

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// Nothing here panics while its state is half changed, so a poisoned lock is as good as any.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
