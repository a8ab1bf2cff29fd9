//! Reads a long part of the kernel's argument in place, and not from each thread's copy.
//!
//! LLVM turns a copy into registers unless it is indexed by a variable, as the lengths of dynamic axes are.

use crate::{
    analysis::{memory::split_offset, reachable},
    llvm::{Builder, Module, Opcode, Position, Value},
};

/// A shorter copy is left to LLVM.
const MIN_BYTES: u64 = 512;

pub fn run(module: &Module<'_>, kernel: Value) {
    let mut copies = Vec::new();
    for copy in kernel.instructions().into_iter().filter(|it| it.callee_starts_with("llvm.memcpy")) {
        let (local, source) = (copy.operand(0), copy.operand(1));
        let is_whole = |bytes| bytes >= MIN_BYTES && bytes == module.size_of(local.allocated_type());
        let (base, offset) = split_offset(module, source);
        if local.is(Opcode::Alloca)
            && base == kernel.parameter(0)
            && copy.operand(2).as_u64().is_some_and(is_whole)
            && copy.attribute(Position::Parameter(1), "align").unwrap_or(1) >= local.alignment()
            && is_only_read(local, copy)
        {
            copies.push((copy, local, offset));
        }
    }
    for (copy, local, offset) in copies {
        copy.erase();
        local.users().into_iter().filter(|user| user.is_lifetime_marker()).for_each(Value::erase);
        local.replace(Builder::before(module, kernel.after_locals()).offset(kernel.parameter(0), offset));
    }
}

/// Whether nothing but `copy` writes to a local, and its address is not kept.
fn is_only_read(local: Value, copy: Value) -> bool {
    let derives = |user: &Value| matches!(user.opcode(), Some(Opcode::Gep | Opcode::Phi | Opcode::Select));
    let pointers = reachable([local], |pointer| pointer.users().into_iter().filter(derives));
    pointers.iter().flat_map(|pointer| pointer.users()).all(|user| {
        user == copy
            || derives(&user)
            || matches!(user.opcode(), Some(Opcode::Load | Opcode::ICmp))
            || user.is_lifetime_marker()
            || (user.callee_starts_with("llvm.memcpy") && !pointers.contains(&user.operand(0)))
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn forwarded(other_use: &str) -> String {
        let module = testing::parse(&format!(
            "define i64 @kernel(ptr %argument, ptr %out, i64 %i) {{
               %local = alloca [512 x i8], align 8
               %field = getelementptr i8, ptr %argument, i64 24
               call void @llvm.memcpy.p0.p0.i64(ptr %local, ptr align 8 %field, i64 512, i1 false)
               %p = getelementptr i64, ptr %local, i64 %i  {other_use}
               %value = load i64, ptr %p  ret i64 %value
             }}"
        ));
        super::run(&module, module.function("kernel").unwrap());
        testing::text(&module)
    }

    #[test]
    fn a_copy_goes_unless_it_may_change() {
        assert_holds!(forwarded(""), not "alloca", not "call void @llvm.memcpy");
        for other_use in ["store i64 0, ptr %p", "store ptr %p, ptr %out"] {
            assert_holds!(forwarded(other_use), "alloca", "call void @llvm.memcpy");
        }
    }
}
