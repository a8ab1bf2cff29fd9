//! Keeps a choice between a square root and a constant.
//!
//! LLVM's code generator turns `if x < 0.0 { NAN } else { x.sqrt() }` into the root alone. That is a NaN too, but with
//! other bits than the program picked. So the choice is given the root through a fence, which costs no instruction.

use crate::llvm::{Builder, Module, Opcode};

pub fn run(module: &Module<'_>) {
    for select in module.instructions().into_iter().filter(|it| it.is(Opcode::Select)) {
        for arm in [1, 2] {
            let root = select.operand(arm);
            let callee = root.callee_name().unwrap_or_default();
            let has_constant = select.operand(3 - arm).is_constant();
            if let Some(ty) = callee.strip_prefix("llvm.sqrt.").filter(|_| has_constant) {
                let fence = format!("llvm.arithmetic.fence.{ty}");
                select.set_operand(arm, Builder::before(module, select).call(&fence, root.ty(), &[root]));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_nan_that_the_program_picks_stays() {
        for ty in ["float", "double", "<2 x float>"] {
            let (flag, nan) = match ty {
                "<2 x float>" => ("<2 x i1>", "splat (float 0x7FF8000000000000)"),
                _ => ("i1", "0x7FF8000000000000"),
            };
            let module = testing::parse(&format!(
                "define {ty} @f({ty} %x) {{
                   %negative = fcmp ult {ty} %x, zeroinitializer  %root = call {ty} @llvm.sqrt({ty} %x)
                   %result = select {flag} %negative, {ty} {nan}, {ty} %root  ret {ty} %result
                 }}"
            ));
            super::run(&module);
            assert_holds!(testing::ptx(&module), "sqrt.rn", "selp");
        }
    }
}
