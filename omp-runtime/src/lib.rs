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
//! | `table` | Knows where each byte is current, and which `nowait` regions use it |
//! | [`mapped`] | Gives users that table as a type |
//! | [`launch`], [`scope`] | What directives expand to |
//! | [`cuda`] | Works beside other CUDA code |

pub mod cuda;
mod device;
mod diagnostics;
mod error;
pub mod launch;
pub mod map;
pub mod mapped;
pub mod plugin;
pub mod scope;
mod settings;
mod table;

pub use device::{Device, DeviceBuffer, DeviceKind, IntoDevice, num_devices, set_default_device};
pub use diagnostics::counters::{Counters, count};
pub use error::{Error, ErrorKind, or_panic};
pub use table::{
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
