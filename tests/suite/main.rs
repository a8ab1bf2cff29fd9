//! The suite. It runs on the device that the environment chooses, and compares with serial Rust.

mod amd_code;
mod arrays;
mod atomics;
mod blocks;
mod captures;
mod deep;
mod design;
mod devices;
mod disjoint;
mod environment;
mod failures;
mod fields;
mod generic_mode;
mod guesses;
mod helpers;
mod loops;
mod mapped;
mod model;
mod nests;
mod nowait;
mod phases;
mod ragged;
mod reductions;
mod scopes;
mod support;
mod writes;
