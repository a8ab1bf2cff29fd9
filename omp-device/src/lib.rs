//! What runs inside a kernel. The same code runs on a GPU, on host threads and on the simulator: only the
//! functions in `exec::primitives` differ.
//!
//! This crate is a part of `omp-offload`, which re-exports and documents what users need of it. The rest is public
//! only for generated code and the runtime, and changes with every release.
//!
//! Each module names only those above it here.
//!
//! | Module | Job |
//! |---|---|
//! | `number`, `markers` | What generic code may learn of a type, and what it may tell the compiler |
//! | `exec` | How a kernel's threads start, form parallel regions and share a loop |
//! | `math` | The functions that a GPU has no C library for |
//! | `simt` | Team memory, warps and PTX, for `teams_parallel` |
//! | `ownership` | Which iteration may use which element; its README explains it |
//! | `iter` | Iteration spaces: what a loop's header becomes |
//! | `sync` | `atomic`, `critical` and `reduction` |
//! | `algorithm` | The kernels of iterators, scans and sorts |
//! | `generated` | What the code of a parallel loop names |
//!
//! Long functions that must fold into their callers are `inline(always)` only without debug assertions: in
//! unoptimised code nothing folds, and the copies would triple the user's build time.

/// Makes a generic type `Copy`. Deriving that would ask it of every parameter, also of those that it only points to.
macro_rules! always_copy {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Clone for $type {
            fn clone(&self) -> Self {
                *self
            }
        }
        impl<$($generics)*> Copy for $type {}
    };
}

#[doc(hidden)]
pub mod algorithm;
#[doc(hidden)]
pub mod exec;
#[doc(hidden)]
pub mod generated;
#[doc(hidden)]
pub mod iter;
#[doc(hidden)]
pub mod markers;
#[doc(hidden)]
pub mod math;
#[doc(hidden)]
pub mod number;
#[doc(hidden)]
pub mod ownership;
#[doc(hidden)]
pub mod simt;
#[doc(hidden)]
pub mod sync;

#[doc(hidden)]
pub use exec::{cpu, kernel, primitives};
#[doc(hidden)]
pub use omp_abi::{Mode, Site};
