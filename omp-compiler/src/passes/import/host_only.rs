//! Drops what `is_gpu()` guards for the host, before it is linked.
//!
//! Behind such a test `Mapped` calls the whole host runtime. Every kernel that names one would be slow to compile, and
//! would seem to print.

use crate::llvm::Module;
use omp_abi::symbol;
use std::collections::HashSet;

pub fn run(module: &Module<'_>) {
    let calls = module.calls_to(symbol!(is_gpu));
    let callers = HashSet::<_>::from_iter(calls.iter().map(|call| call.function()));
    calls.into_iter().for_each(|call| call.replace(call.ty().constant(1)));
    for function in callers {
        module.run_as_host(function, "sroa,instsimplify,simplifycfg<no-speculate-blocks>");
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn only_the_devices_side_is_left() {
        let module = testing::parse(
            "declare i1 @__omp_is_gpu()  declare void @runtime()  declare void @work()
             define void @f() {
               %gpu = call i1 @__omp_is_gpu()  %host = xor i1 %gpu, true  br i1 %host, label %fetch, label %use
               fetch: call void @runtime()  br label %use
               use: call void @work()  ret void
             }",
        );
        super::run(&module);
        assert_holds!(testing::text(&module), "call void @work", not "call void @runtime");
    }
}
