//! What each directive and clause does in a kernel.

mod atomics;
mod blocks;
mod generic_mode;
mod loops;
mod nests;
mod phases;
mod reductions;
