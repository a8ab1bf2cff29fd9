//! What must come after optimisation: validation, and code that LLVM must not move.

pub mod atomics;
pub mod lines;
pub mod names;
pub mod panic_report;
pub mod roots;
pub mod stack;
pub mod validate;
