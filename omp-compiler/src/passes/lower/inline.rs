//! Inlines and folds, at any opt-level, until the arguments of markers are constants.

use super::{level, ptx, team_memory, unroll};
use crate::{
    analysis::calls,
    llvm::{Machine, Module},
    passes::generic::state_machine,
};
use omp_abi::symbol;

/// What works better, or only, in the kernel's own frame.
const NEEDS_KERNEL_FRAME: &[&str] = &[
    state_machine::CAN_FORK,
    state_machine::RUN_REGION,
    level::SLOT,
    team_memory::MARKER,
    ptx::END,
    unroll::MARKER,
    symbol!(barrier),
    symbol!(rendezvous),
    symbol!(shuffle),
    symbol!(ballot),
];

/// The longest function that only panics and is still copied to each caller.
const MAX_PANIC_INSTRUCTIONS: usize = 150;

/// Tidies a function, and leaves its loops as they are.
///
/// An iterator's `next` builds an `Option` that the loop takes apart at once. Only jump threading turns that into
/// a plain counted loop, and only if no branch has become a `select` first. LLVM skips the pass for GPUs, so this
/// must run as for no target. It never copies a barrier.
pub const TIDY: &str = "function(sroa,early-cse,jump-threading,instcombine<no-verify-fixpoint>,simplifycfg<no-speculate-blocks>)";

pub fn run(module: &Module<'_>, machine: &Machine) {
    let mut forced = calls::callers(NEEDS_KERNEL_FRAME.iter().filter_map(|name| module.function(name)));
    // A real call would give the kernel a stack frame, and hide the message from the pass that lowers panics.
    forced.extend(module.definitions().into_iter().filter(|function| {
        function.has_flag("noreturn") && function.instructions().len() <= MAX_PANIC_INSTRUCTIONS
    }));
    for function in forced.into_iter().filter(|function| function.is_local()) {
        function.force_inline();
    }
    module.run_neutral(&format!("{TIDY},cgscc(devirt<4>(inline,{TIDY},function-attrs)),globaldce"));
    // For a GPU, LLVM inlines far longer functions.
    module.run(machine, "cgscc(inline),globaldce");
    module.run_neutral(TIDY);
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn only_paths_to_a_fork_override_inline_never() {
        let module = testing::parse(
            "declare i1 @__omp_can_fork() declare void @work()
             define internal void @forks() noinline { call i1 @__omp_can_fork()  ret void }
             define internal void @between() noinline { call void @forks()  ret void }
             define internal void @plain() noinline { call void @work()  ret void }
             define void @kernel() { call void @between()  call void @plain()  ret void }",
        );
        super::run(&module, &testing::machine());
        assert_holds!(testing::text(&module), "call void @plain()", not "@forks", not "@between");
    }
}
