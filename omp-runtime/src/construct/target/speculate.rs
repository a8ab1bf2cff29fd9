//! Evaluates a part of an index before its loop, where the serial program might never evaluate it.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
    thread,
};

thread_local! {
    static IS_SPECULATING: Cell<bool> = const { Cell::new(false) };
}

/// `value()`, or `None`, in silence, if that panics. An iteration that needs the value then panics by itself.
pub fn speculate(value: impl FnOnce() -> i64) -> Option<i64> {
    install_hook();
    let outer = IS_SPECULATING.replace(true);
    let value = panic::catch_unwind(AssertUnwindSafe(value)).ok();
    IS_SPECULATING.set(outer);
    value
}

fn install_hook() {
    static INSTALLED: Once = Once::new();
    // `set_hook` would panic in a region that runs in a destructor during unwinding.
    if cfg!(panic = "unwind") && !thread::panicking() {
        INSTALLED.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_SPECULATING.get() {
                    earlier(info);
                }
            }));
        });
    }
}
