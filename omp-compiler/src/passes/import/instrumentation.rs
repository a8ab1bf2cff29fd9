//! Removes the counters that `-Cinstrument-coverage` and `-Cprofile-generate` have put into a dependency's code.
//!
//! They are statics of the host, which a kernel cannot reach. So only what runs on the CPU is counted.

use crate::{
    analysis::memory::origins,
    llvm::{Kind, Module, Opcode, Value},
};

pub fn run(module: &Module<'_>) {
    if !module.variables().into_iter().any(is_counter) {
        return;
    }
    for instruction in module.instructions() {
        let counts = |operand| {
            let objects = origins(instruction.operand(operand));
            !objects.is_empty() && objects.into_iter().all(is_counter)
        };
        match instruction.opcode() {
            Some(Opcode::Load | Opcode::AtomicRmw) if counts(0) => {
                instruction.replace(instruction.ty().zero())
            }
            Some(Opcode::Store) if counts(1) => instruction.erase(),
            _ if instruction.callee_starts_with("__llvm_profile_instrument_") => {
                instruction.erase();
            }
            _ => {}
        }
    }
}

fn is_counter(global: Value) -> bool {
    global.kind() == Kind::Variable && global.name().starts_with("__profc_")
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn counters_go_and_other_statics_stay() {
        let module = testing::parse(
            "@__profc_f = private global [2 x i64] zeroinitializer  @own = global i64 0
             declare void @__llvm_profile_instrument_memop(i64)
             define void @f(i1 %c) {
               %p = select i1 %c, ptr @__profc_f, ptr getelementptr (i8, ptr @__profc_f, i64 8)
               atomicrmw add ptr %p, i64 1 monotonic
               %n = load i64, ptr @__profc_f  %m = add i64 %n, 1  store i64 %m, ptr @__profc_f
               call void @__llvm_profile_instrument_memop(i64 1)
               atomicrmw add ptr @own, i64 1 monotonic
               ret void
             }",
        );
        super::run(&module);
        assert_holds!(testing::folded(&module), "atomicrmw add ptr @own", not "prof");
    }
}
