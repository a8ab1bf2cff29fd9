//! Compares addresses in the kernel's argument as integers.
//!
//! If a kernel otherwise only loads through such pointers, the back end moves them to the parameter space, and crashes
//! on a comparison. It leaves them alone once a phi, a select or a cast has one.

use crate::{
    analysis::memory::{base_object, origins},
    llvm::{Builder, Module, Opcode, Value},
};

pub fn run(module: &Module<'_>, kernel: Value) {
    let argument = kernel.parameter(0);
    for comparison in kernel.instructions() {
        let Some(predicate) = comparison.predicate() else { continue };
        let sides = [0, 1].map(|index| comparison.operand(index));
        let is_direct = |&side: &Value| base_object(side) == argument;
        let is_merged = |side: &Value| !is_direct(side) && origins(*side).contains(&argument);
        if sides.iter().any(is_direct) && !sides.iter().any(is_merged) {
            let builder = Builder::before(module, comparison);
            let [left, right] =
                sides.map(|side| builder.cast(Opcode::PtrToInt, side, module.context.int(64)));
            comparison.replace(builder.compare(predicate, left, right));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn the_back_end_takes_a_comparison_of_addresses_in_the_argument() {
        let module = testing::parse(
            r#"define ptx_kernel void @kernel(ptr readonly byval([64 x i8]) align 8 "nvvm.grid_constant" %argument, i64 %i) {
                 %end = getelementptr i64, ptr %argument, i64 %i
                 %is_empty = icmp eq ptr %argument, %end
                 %out = load ptr, ptr %argument  store i1 %is_empty, ptr %out  ret void
               }"#,
        );
        super::run(&module, module.function("kernel").unwrap());
        assert_holds!(testing::ptx(&module), "setp.eq", not "local_depot");
    }
}
