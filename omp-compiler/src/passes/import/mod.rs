//! Makes the host's IR portable: what only a CPU or an operating system has is replaced, or marked for validation to
//! refuse.

pub mod attributes;
pub mod cpu_features;
pub mod entry_points;
pub mod host_asm;
pub mod host_only;
pub mod instrumentation;
pub mod linkage;
pub mod unwinding;
pub mod x86;
