//! One pass a module, grouped by stage. [`pipeline`](crate::pipeline) says in which order they run.

pub mod finish;
pub mod generic;
pub mod import;
pub mod lower;
pub mod optimize;
