//! What a reference calls to find out whether its kernel must report a race.

use crate::panics::{current_iteration, note};
use std::{cell::RefCell, collections::HashMap};

struct Use {
    iteration: usize,
    is_write: bool,
    line: u32,
}

thread_local! {
    static USES: RefCell<HashMap<usize, Vec<Use>>> = RefCell::default();
}

/// Starts a run of a reference.
pub fn forget() {
    USES.take();
}

/// Records a use of an element under `disjoint`. Of two that conflict, the kernel may report either.
pub fn uses(element: usize, is_write: bool, line: u32) {
    let iteration = current_iteration();
    USES.with_borrow_mut(|all| {
        let earlier = all.entry(element).or_default();
        if let Some(other) = earlier.iter().find(|it| it.iteration != iteration && (it.is_write || is_write))
        {
            [line, other.line].into_iter().for_each(|line| _ = note(line, format!("{element}")));
        }
        earlier.push(Use { iteration, is_write, line });
    });
}

/// The kernel must report a row that ends before it starts.
pub fn rises<T: Copy + Ord + std::fmt::Display>(starts: &[T], row: usize, line: u32) {
    if starts[row + 1] < starts[row] {
        note(line, format!("{} {}", row + 1, starts[row + 1]));
    }
}
