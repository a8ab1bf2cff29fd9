//! Turns a CPU thread's panic into a value, as a GPU's report does.

use crate::diagnostics::intercept_panics;
use omp_abi::Panic;
use omp_device::{cpu, primitives::Abandoned};
use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe, PanicHookInfo},
    sync::Once,
};

thread_local! {
    /// Where panics that are still unwinding on this OS thread began, with their team and thread.
    static PLACES: RefCell<Vec<((u32, u32), String)>> = const { RefCell::new(Vec::new()) };
}

fn identity() -> Option<(u32, u32)> {
    cpu::current(|thread| (thread.team, thread.thread))
}

/// Only a hook learns where a panic began. Ours keeps quiet about kernels' panics, which the region reports
/// once, and leaves every other panic to the hook that was there before.
pub(super) fn install_hook() {
    static INSTALLED: Once = Once::new();
    intercept_panics(&INSTALLED, |info| {
        let Some((thread, place)) = identity().zip(info.location()).filter(|_| unwinds(info)) else {
            return false;
        };
        PLACES.with_borrow_mut(|places| places.push((thread, place.to_string())));
        true
    });
}

/// A failed check of an unsafe precondition aborts, so its message must be printed now.
/// `PanicHookInfo::can_unwind` is unstable, and shows only in the `Debug` form.
fn unwinds(info: &PanicHookInfo<'_>) -> bool {
    !format!("{info:?}").contains("can_unwind: false")
}

/// Runs the entered thread's `code`. The error is its panic, or `None` if it gave up because another thread had failed.
pub(super) fn catch(code: impl FnOnce()) -> Result<(), Option<Panic>> {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(code)) else { return Ok(()) };
    let thread = identity();
    let place = PLACES.with_borrow_mut(|places| {
        places.extract_if(.., |(owner, _)| Some(*owner) == thread).last().map(|(_, place)| place)
    });
    if payload.is::<Abandoned>() || payload.is::<Panic>() {
        return Err(payload.downcast_ref().cloned());
    }
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref().map(String::as_str));
    Err(Some(Panic { message: text.unwrap_or("a panic whose payload is not text").to_owned(), place }))
}
