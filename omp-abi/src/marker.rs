//! The names by which the compiler finds omp-device's functions and hints. Each macro gives a literal.

/// Starts the name of each function that the compiler gives a meaning or a body.
pub const PRIMITIVE_PREFIX: &str = crate::prefixed!("");
/// Starts the name of each function that omp-device defines for the compiler to call.
pub const LIBRARY_PREFIX: &str = crate::prefixed!(library "");

/// The symbol of a primitive or, after `library`, of a function in the device library.
#[macro_export]
macro_rules! prefixed {
    (library $name:expr) => {
        concat!("__omp_lib_", $name)
    };
    ($name:expr) => {
        concat!("__omp_", $name)
    };
}

macro_rules! symbols {
    ($($primitive:ident)*; $($library:ident)*; $($hint:ident)*) => {
        /// The symbol of a function that both omp-device and the compiler name. A misspelt one does not compile.
        #[macro_export]
        macro_rules! symbol {
            $(($primitive) => { omp_abi::prefixed!(stringify!($primitive)) };)*
            $(($library) => { omp_abi::prefixed!(library stringify!($library)) };)*
        }

        /// The comment in inline assembly that stands for a hint.
        #[macro_export]
        macro_rules! marker {
            $(($hint) => { concat!("omp.", stringify!($hint)) };)*
        }
    };
}

symbols! {
    kernel shape launch_bounds arch cluster header longest_run is_jammed block_size block_member
    is_gpu is_lockstep role thread_id team_size team_id team_count warp_size level_slot
    can_fork run_work rendezvous barrier shuffle ballot team_memory pause
    has_failed follows_failure may_print abandon fail atomic_add_f32 atomic_add_f64
    shared_address ptx_begin ptx_operand ptx_constant ptx_end;
    run_region print eprint panic_formatted;
    unroll read_only fp_contract fp_fast
}
