//! Evaluates a part of an index before its loop, where the serial program might never evaluate it.

use crate::diagnostics::intercept_panics;
use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local! {
    static IS_SPECULATING: Cell<bool> = const { Cell::new(false) };
}

/// `value()`, or `None`, in silence, if that panics. An iteration that needs the value then panics by itself.
pub fn speculate(value: impl FnOnce() -> i64) -> Option<i64> {
    static HOOK: Once = Once::new();
    intercept_panics(&HOOK, |_| IS_SPECULATING.get());
    let outer = IS_SPECULATING.replace(true);
    let value = panic::catch_unwind(AssertUnwindSafe(value)).ok();
    IS_SPECULATING.set(outer);
    value
}
