//! This crate is only its build script, which says what to install when a feature's library is missing.
//!
//! The bindings' own build scripts name no package, and cargo starts nothing once one has failed. So the check must
//! come first. Cargo starts with the work that the most other work waits for: hence a crate with no dependencies, on
//! which omp-runtime's build script depends.
