//! Loads pointers as pointers. Copying a struct turns them into integers, which hides where they point.

use super::team_memory;
use crate::{
    analysis::memory::base_object,
    llvm::{Builder, Kind, Module, Opcode, Value},
};

/// For the loads from the kernel's argument and from team memory.
pub fn run(module: &Module<'_>, kernel: Value) {
    for cast in kernel.instructions().into_iter().filter(|instruction| instruction.is(Opcode::IntToPtr)) {
        let load = cast.operand(0);
        if !load.is(Opcode::Load) || !load.is_simple() || load.ty() != module.context.int(64) {
            continue;
        }
        let source = base_object(load.operand(0));
        if source == kernel.parameter(0)
            || (source.kind() == Kind::Variable && team_memory::holds(module, source))
        {
            let pointer = Builder::before(module, load).load(cast.ty(), load.operand(0));
            pointer.set_alignment(load.alignment());
            cast.replace(pointer);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn an_address_copied_as_an_integer_is_known_to_be_global() {
        let module = testing::parse(
            "define ptx_kernel void @kernel(ptr byval([8 x i8]) %argument) {
               %bits = load i64, ptr %argument  %p = inttoptr i64 %bits to ptr  store i32 1, ptr %p  ret void
             }",
        );
        super::run(&module, module.function("kernel").unwrap());
        assert_holds!(testing::ptx(&module), "st.global");
    }
}
