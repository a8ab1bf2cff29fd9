//! Questions that several passes ask of the IR.

pub mod calls;
pub mod induction;
pub mod loops;
pub mod memory;

use std::{collections::HashSet, hash::Hash};

/// The nodes of a graph that can be reached from `starts`, which are among them.
pub fn reachable<T: Copy + Eq + Hash, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> I,
) -> HashSet<T> {
    let mut found = HashSet::new();
    let mut queue = Vec::from_iter(starts);
    while let Some(node) = queue.pop() {
        if found.insert(node) {
            queue.extend(next(node));
        }
    }
    found
}
