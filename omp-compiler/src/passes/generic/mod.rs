//! Generic mode, in which a team's main thread starts parallel regions: the state machine, and SPMD-ization, which
//! avoids it.

mod converge;
pub mod forward;
mod locals;
mod main_thread_writes;
pub mod spmd;
pub mod state_machine;
