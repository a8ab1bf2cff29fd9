//! Gives each thread the byte that holds its nesting level.

use super::{primitives::THREAD_ID, team_memory};
use crate::llvm::{Builder, Module, Opcode, Value};
use omp_abi::symbol;

pub const SLOT: &str = symbol!(level_slot);

/// Has the kernel read a private copy of its level, which LLVM can fold to a constant. The copy stays right across
/// calls, since any callee restores the level before it returns.
pub fn shadow(module: &Module<'_>, kernel: Value) {
    let slots = module.calls_from(kernel, SLOT).into_iter();
    let accesses: Vec<_> = slots.flat_map(Value::users).collect();
    if !accesses.iter().all(|access| access.is(Opcode::Load) || access.is(Opcode::Store)) {
        return;
    }
    let copy = Builder::before(module, kernel.first_instruction()).alloca(module.context.int(8));
    for access in accesses {
        if access.is(Opcode::Load) {
            access.set_operand(0, copy);
        } else {
            Builder::before(module, access).store(access.operand(0), copy);
        }
    }
}

pub fn run(module: &Module<'_>, kernel: Value) {
    let calls = module.calls_to(SLOT);
    if calls.iter().all(|call| call.function() == kernel) {
        // It becomes a register, and usually a constant.
        let slot = Builder::before(module, kernel.first_instruction()).alloca(module.context.int(8));
        calls.into_iter().for_each(|call| call.replace(slot));
        return;
    }
    let slots = team_memory::allocate(module, "levels", omp_abi::MAX_THREADS.into(), 1).to_generic();
    for call in calls {
        let builder = Builder::before(module, call);
        call.replace(builder.index(slots, builder.call(THREAD_ID, module.context.int(32), &[])));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn lowered(body: &str) -> String {
        let module = testing::parse(&format!(
            "declare ptr @__omp_level_slot()
             define i8 @kernel() {{ %p = call ptr @__omp_level_slot()  store i8 1, ptr %p  {body}"
        ));
        super::run(&module, module.function("kernel").unwrap());
        testing::folded(&module)
    }

    #[test]
    fn the_shadow_folds_across_calls_that_still_see_the_level() {
        let module = testing::parse(
            "declare ptr @__omp_level_slot() declare void @work()
             define i8 @kernel() { %p = call ptr @__omp_level_slot()  store i8 1, ptr %p  call void @work()  %l = load i8, ptr %p  ret i8 %l }",
        );
        super::shadow(&module, module.function("kernel").unwrap());
        assert_holds!(testing::folded(&module), "store i8 1", "ret i8 1");
    }

    #[test]
    fn within_the_kernel_it_costs_nothing() {
        assert_holds!(lowered("%l = load i8, ptr %p  ret i8 %l }"), "ret i8 1", not "store");
    }

    #[test]
    fn a_called_function_reads_it_from_team_memory() {
        let text = lowered(
            "ret i8 0 } define i8 @g() { %p = call ptr @__omp_level_slot()  %l = load i8, ptr %p  ret i8 %l }",
        );
        assert_holds!(text, "addrspace(3) global [1024 x i8]", "store i8 1");
    }
}
