//! Makes all but the kernels private, so that LLVM may change and drop it.

use crate::{
    llvm::{Kind, Linkage, Module},
    passes::generic::state_machine,
};

pub fn run(module: &Module<'_>) {
    // Its calls and its signature must reach the pass for generic mode as they are.
    let run_region = module.function(state_machine::RUN_REGION);
    for global in module.globals().into_iter().filter(|global| !global.is_declaration()) {
        if global.kind() == Kind::Variable && !global.is_constant_variable() {
            // LLVM would see that the kernel never writes it and use its first value, whatever the host has
            // stored since. This way it stays, for validation to refuse.
            global.set_linkage(Linkage::LinkOnce);
        } else if !global.is_external() && Some(global) != run_region {
            global.set_linkage(Linkage::Internal);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_static_that_the_kernel_only_reads_is_not_folded() {
        let module = testing::parse(
            "@counter = internal global i32 7
             @table = linkonce_odr constant i32 5
             define i32 @f() { %a = load i32, ptr @counter  %b = load i32, ptr @table  %c = add i32 %a, %b  ret i32 %c }",
        );
        super::run(&module);
        assert_holds!(testing::folded(&module), "load i32, ptr @counter", not "@table");
    }
}
