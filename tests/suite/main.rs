//! The suite. It runs on the device that the environment chooses, and compares with serial Rust.

mod constructs;
mod data;
mod design;
mod ownership;
mod runtime;
mod support;
