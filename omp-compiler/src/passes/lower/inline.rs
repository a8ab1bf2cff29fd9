//! Inlines and folds, at any opt-level, until the arguments of markers are constants.

use super::{level, ptx, team_memory, unroll};
use crate::{
    analysis::{calls, reachable},
    llvm::{Kind, Machine, Module, Value},
    passes::generic::state_machine,
    symbol::demangle,
};
use omp_abi::symbol;
use std::collections::HashSet;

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

const FOOTPRINT: &str = "omp_device::ownership::footprint::";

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
    // Most kernels turn out not to need these, so they are left alone until that is known.
    searches(module).into_iter().for_each(|function| function.add_flag("optnone"));
    let inline = format!("{TIDY},cgscc(devirt<4>(inline,{TIDY},function-attrs)),globaldce");
    module.run_neutral(&inline);
    let needed = Vec::from_iter(module.definitions().into_iter().filter(|it| it.has_flag("optnone")));
    if !needed.is_empty() {
        needed.into_iter().for_each(|function| function.remove_attribute("optnone"));
        module.run_neutral(&inline);
    }
    // For a GPU, LLVM inlines far longer functions.
    module.run(machine, "cgscc(inline),globaldce");
    module.run_neutral(TIDY);
}

/// The functions by which omp-device searches a footprint for an element's owner, and those that only they call.
fn searches(module: &Module<'_>) -> HashSet<Value> {
    let is_search = |function: &Value| {
        function.has_flag("noinline")
            && demangle(&function.name()).trim_start_matches('<').starts_with(FOOTPRINT)
    };
    let callees = |function: Value| {
        let callees = function.instructions().into_iter().filter_map(Value::callee);
        callees.filter(|it| it.kind() == Kind::Function && !it.is_declaration())
    };
    let theirs = reachable(module.definitions().into_iter().filter(is_search), callees);
    let others = module.definitions().into_iter().filter(|function| !theirs.contains(function));
    &theirs - &reachable(others, |function| callees(function).filter(|it| !is_search(it)))
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_search_is_left_alone_unless_it_is_needed() {
        let module = testing::parse(
            "declare void @work()
             define internal void @shared() { call void @work()  ret void }
             define internal void @own() { call void @shared()  ret void }
             define internal void @_ZN10omp_device9ownership9footprint4findE() noinline { call void @own()  ret void }
             define void @kernel() { call void @shared()  call void @_ZN10omp_device9ownership9footprint4findE()  ret void }",
        );
        let searches = super::searches(&module);
        assert!(searches.len() == 2 && searches.contains(&module.function("own").unwrap()));
        super::run(&module, &testing::machine());
        assert_holds!(testing::text(&module), "footprint4find", not "@own", not "optnone");
    }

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
