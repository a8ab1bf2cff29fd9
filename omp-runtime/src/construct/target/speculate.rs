//! Evaluates a part of an index on the host, before its loop.

use super::Launch;
use crate::{diagnostics::intercept_panics, plugin::Fault};
use omp_abi::Panic;
use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local! {
    /// While this thread is in `catch`: where its panic goes.
    static CAUGHT: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

/// `value()`, or its panic, which is not printed.
fn catch<R>(value: impl FnOnce() -> R) -> Result<R, Panic> {
    static HOOK: Once = Once::new();
    intercept_panics(&HOOK, |info| {
        let message = info.payload_as_str().unwrap_or_default();
        let panic = || Panic { message: message.into(), place: info.location().map(|at| at.to_string()) };
        CAUGHT.with_borrow_mut(|caught| caught.as_mut().map(|caught| *caught = panic()).is_some())
    });
    let outer = CAUGHT.replace(Some(Panic { message: String::new(), place: None }));
    let value = panic::catch_unwind(AssertUnwindSafe(value));
    let caught = CAUGHT.replace(outer).expect("it was set above");
    value.map_err(|_| caught)
}

/// `value()`, or `None` if that panics, for a value that the serial program might never evaluate. An iteration that
/// needs it then panics by itself.
pub fn speculate(value: impl FnOnce() -> i64) -> Option<i64> {
    catch(value).ok()
}

impl Launch<'_> {
    /// Evaluates something in the place of an iteration that is sure to need it. A panic counts as the kernel's.
    pub fn evaluate<R: Default>(&mut self, value: impl FnOnce() -> R) -> R {
        let value = self.attempt(|launch| {
            let kernel = format_args!("the kernel at {}", launch.site);
            catch(value).map_err(|panic| launch.region.device.failure(kernel, Fault::Panic(panic)))
        });
        value.unwrap_or_default()
    }
}
