//! Moves values to vector registers where LLVM's AMDGPU back end would crash on a scalar one.

use crate::llvm::{Builder, Memory, Module, Opcode, Value};

pub fn run(module: &Module<'_>, kernel: Value) {
    for instruction in module.instructions() {
        if instruction.callee_name().is_some_and(|name| name.starts_with("llvm.arithmetic.fence.")) {
            // A fence of a uniform value gets a scalar register, and cannot be given a vector register later: "illegal
            // VGPR to SGPR copy". The assembly hides the value as well as the fence did.
            instruction
                .replace(in_vector_register(&Builder::before(module, instruction), instruction.operand(0)));
        } else if instruction.is_lifetime_marker() && instruction.function() != kernel {
            // It must name a local itself.
            instruction.erase();
        } else if instruction.is(Opcode::Alloca) && instruction.function() != kernel {
            // Outside a kernel, LLVM 23 needs a spare scalar register at each use of a local's address: "Cannot scavenge
            // register in FI elimination". So the only use is at the start, where there are many.
            let builder = Builder::before(module, instruction.next().expect("a terminator follows"));
            let address = in_vector_register(&builder, instruction);
            instruction.replace_uses(address);
            address.set_operand(0, instruction);
        }
    }
}

fn in_vector_register(builder: &Builder<'_>, value: Value) -> Value {
    let copy = builder.asm("", "=v,0", value.ty(), &[value]);
    copy.limit_memory(Memory::None);
    copy
}

#[cfg(test)]
mod tests {
    use crate::{
        llvm::{Machine, Output},
        testing::{self, assert_holds},
    };

    /// The IR after the pass, and its assembly.
    fn compiled(ir: &str) -> (String, String) {
        let module = testing::parse(ir);
        let machine = Machine::new("amdgcn-amd-amdhsa", "gfx942", "").unwrap();
        module.retarget(&machine);
        super::run(&module, module.function("kernel").unwrap());
        (testing::text(&module), String::from_utf8(machine.emit(&module, Output::Assembly).unwrap()).unwrap())
    }

    #[test]
    fn a_fence_of_any_type_becomes_assembly() {
        for (ty, name) in [("half", "f16"), ("float", "f32"), ("double", "f64"), ("<4 x float>", "v4f32")] {
            let (_, assembly) = compiled(&format!(
                "define amdgpu_kernel void @kernel(ptr %at, {ty} %x) {{
                   %fenced = call {ty} @llvm.arithmetic.fence.{name}({ty} %x)  store {ty} %fenced, ptr %at
                   ret void
                 }}"
            ));
            assert_holds!(assembly, "ASMSTART", not "ARITH_FENCE");
        }
    }

    #[test]
    fn only_a_kernel_names_its_locals_at_each_use() {
        let (ir, assembly) = compiled(
            "define void @callee() {
               %first = alloca i32, addrspace(5)  %second = alloca i32, addrspace(5)
               call void @llvm.lifetime.start.p5(ptr addrspace(5) %first)
               store volatile i32 1, ptr addrspace(5) %first  store volatile i32 2, ptr addrspace(5) %second
               ret void
             }
             define amdgpu_kernel void @kernel() {
               %own = alloca i32, addrspace(5)  store volatile i32 3, ptr addrspace(5) %own
               ret void
             }",
        );
        assert_holds!(ir, "i32 3, ptr addrspace(5) %own", not "i32 1, ptr addrspace(5) %first", not "i32 2, ptr addrspace(5) %second");
        assert_eq!(assembly.matches("ASMSTART").count(), 2);
    }
}
