//! Catches panics in silence, with their lines.

use std::{
    cell::{Cell, RefCell},
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

#[derive(Clone, Debug)]
pub struct Panic {
    line: u32,
    message: String,
}

impl Panic {
    /// Whether this is a region's report of what the reference, `distance` lines above, panicked with.
    /// The words may differ, as a region names the variable; the numbers may not.
    pub fn reports(&self, expected: &Panic, distance: u32) -> bool {
        let numbers = |text: &str| {
            Vec::from_iter(text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u64>))
        };
        let report = self.message.split_once("panicked at ").and_then(|(_, report)| report.split_once(": "));
        report.is_some_and(|(place, text)| {
            place.contains(&format!("kernels.rs:{}:", expected.line + distance))
                && numbers(text) == numbers(&expected.message)
        })
    }
}

thread_local! {
    /// The panics so far, while they are being caught.
    static CAUGHT: RefCell<Option<Vec<Panic>>> = const { RefCell::new(None) };
    static GOES_ON: Cell<bool> = const { Cell::new(false) };
    static ITERATIONS: Cell<usize> = const { Cell::new(0) };
}

/// A number that no other iteration has.
pub fn current_iteration() -> usize {
    ITERATIONS.get()
}

/// Counts as a panic, though the code goes on. Returns whether panics are being caught.
pub fn note(line: u32, message: String) -> bool {
    CAUGHT
        .with_borrow_mut(|caught| caught.as_mut().map(|caught| caught.push(Panic { line, message })))
        .is_some()
}

/// One iteration of a reference's parallel loop.
pub fn iteration(body: impl FnOnce()) {
    ITERATIONS.set(ITERATIONS.get() + 1);
    if GOES_ON.get() {
        _ = panic::catch_unwind(AssertUnwindSafe(body));
    } else {
        body();
    }
}

/// The result, or the panic that ends the code.
pub fn first<T>(code: impl FnOnce() -> T) -> Result<T, Panic> {
    catch(code).map_err(|mut panics| panics.swap_remove(0))
}

/// The result, or the panic of each iteration that has one.
pub fn all<T>(code: impl FnOnce() -> T) -> Result<T, Vec<Panic>> {
    GOES_ON.set(true);
    let outcome = catch(code);
    GOES_ON.set(false);
    outcome
}

fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Vec<Panic>> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let line = info.location().map_or(0, |at| at.line());
            if !note(line, info.payload_as_str().unwrap_or_default().into()) {
                earlier(info);
            }
        }));
    });
    crate::races::forget();
    CAUGHT.set(Some(Vec::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(code));
    let panics = CAUGHT.take().unwrap_or_default();
    result.ok().filter(|_| panics.is_empty()).ok_or(panics)
}
