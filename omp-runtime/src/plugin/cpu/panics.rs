//! Turns a CPU thread's panic into a value, as a GPU's report does.

use crate::diagnostics::intercept_panics;
use omp_abi::Panic;
use omp_device::{cpu, primitives::Abandoned};
use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe, PanicHookInfo},
    sync::Once,
};

/// How a thread of a kernel ended.
pub(super) enum End {
    Returned,
    /// It gave up because another had failed.
    Abandoned,
    Panicked(Panic),
}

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
        let found = identity().zip(info.location()).filter(|_| unwinds(info));
        found
            .map(|(thread, place)| PLACES.with_borrow_mut(|places| places.push((thread, place.to_string()))))
            .is_some()
    });
}

/// A failed check of an unsafe precondition aborts, so its message must be printed now.
/// `PanicHookInfo::can_unwind` is unstable, and shows only in the `Debug` form.
fn unwinds(info: &PanicHookInfo<'_>) -> bool {
    !format!("{info:?}").contains("can_unwind: false")
}

/// Runs the entered thread's `code`.
pub(super) fn catch(code: impl FnOnce()) -> End {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(code)) else { return End::Returned };
    let thread = identity();
    let place = PLACES.with_borrow_mut(|places| {
        places.extract_if(.., |(owner, _)| Some(*owner) == thread).last().map(|(_, place)| place)
    });
    let message = if payload.is::<Abandoned>() {
        return End::Abandoned;
    } else if let Some(panic) = payload.downcast_ref::<Panic>() {
        return End::Panicked(panic.clone());
    } else if let Some(text) = payload.downcast_ref::<&str>() {
        text
    } else {
        payload.downcast_ref::<String>().map_or("a panic whose payload is not text", String::as_str)
    };
    End::Panicked(Panic { message: message.to_owned(), place })
}
