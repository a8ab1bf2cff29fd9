//! What the runtime says of its work: logs, counters and profiles.

pub(crate) mod counters;
pub(crate) mod log;
mod names;
pub(crate) mod profile;

pub(crate) use counters::Direction;
pub(crate) use log::Info;
pub(crate) use names::{Cause, KernelName, Label};
pub(crate) use profile::{Activity, Timer};

use std::{
    panic::{self, PanicHookInfo},
    sync::Once,
    thread,
};

/// Installs a panic hook, `once`. A panic goes on to the hook that was there before unless `is_handled`.
pub(crate) fn intercept_panics(once: &Once, is_handled: fn(&PanicHookInfo<'_>) -> bool) {
    // `set_hook` would panic in a region that runs in a destructor during unwinding.
    if cfg!(panic = "unwind") && !thread::panicking() {
        once.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !is_handled(info) {
                    earlier(info)
                }
            }));
        });
    }
}
