//! Gives the primitives their GPU bodies, and tells LLVM what it may assume of those that later passes lower.

use super::{level, read_only, team_memory};
use crate::{
    llvm::{Linkage, Memory, Module},
    passes::generic::state_machine,
};
use omp_abi::{Header, LIBRARY_PREFIX, PRIMITIVE_PREFIX, symbol};
use std::mem::offset_of;

/// Returns the address of the running kernel's [`Header`].
pub const HEADER: &str = symbol!(header);
/// Panics with a template and its values. It takes the place last.
pub const FAIL: &str = symbol!(fail);
/// The intrinsic that reads `threadIdx.x`.
pub const THREAD_ID: &str = "llvm.nvvm.read.ptx.sreg.tid.x";

/// Calls that only name a piece of memory, or ask for a constant.
const PURE: &[&str] = &[
    HEADER,
    symbol!(longest_run),
    symbol!(is_jammed),
    symbol!(block_size),
    level::SLOT,
    team_memory::MARKER,
];

/// `overrides` is IR for the primitives that differ on the target.
pub fn run(module: &Module<'_>, overrides: &str) {
    if !overrides.is_empty() {
        link_inlined(module, overrides);
    }
    link_inlined(
        module,
        &substitute(include_str!("primitives.ll"), &[("$HEADER_FLAGS", offset_of!(Header, flags))]),
    );
    // Two calls merged into one would no longer have constant arguments.
    module.function(state_machine::RUN_REGION).inspect(|run_region| run_region.add_flag("nomerge"));
    for function in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let name = function.name();
        if !name.starts_with(PRIMITIVE_PREFIX) || name.starts_with(LIBRARY_PREFIX) {
            continue;
        }
        function.add_flags(&["nomerge", "nounwind"]);
        if PURE.contains(&name.as_str()) {
            function.remove_attribute("convergent");
            function.limit_memory(Memory::None);
            function.add_flag("willreturn");
        } else if name == read_only::MARKER || name == symbol!(block_member) {
            // These must stay in place, but let loads and stores pass. Otherwise locals could not become registers.
            function.limit_memory(Memory::Inaccessible);
            function.add_flag("willreturn");
        } else if name == FAIL || name.starts_with("__omp_panic") {
            function.remove_attribute("convergent");
            function.add_flags(&["noreturn", "cold"]);
        }
    }
}

/// IR with numbers in place of names.
pub fn substitute(ir: &str, numbers: &[(&str, usize)]) -> String {
    numbers.iter().fold(ir.into(), |ir, (name, number)| ir.replace(name, &number.to_string()))
}

/// Links those of the functions in `ir` that `module` needs, to be inlined wherever they are called.
pub fn link_inlined(module: &Module<'_>, ir: &str) {
    let helpers = module.parse_alike(ir);
    let mut names = Vec::new();
    for function in helpers.definitions() {
        function.set_linkage(Linkage::LinkOnceOdr);
        function.add_flags(&["alwaysinline", "convergent", "nounwind"]);
        names.push(function.name());
    }
    module.link(helpers);
    for function in names.iter().filter_map(|name| module.function(name)) {
        function.set_linkage(Linkage::Internal);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn barriers_are_not_aligned() {
        let module = testing::parse(
            "declare void @__omp_barrier(ptr) declare i32 @__omp_rendezvous()
             define i32 @f() { call void @__omp_barrier(ptr null)  %n = call i32 @__omp_rendezvous()  ret i32 %n }",
        );
        super::run(&module, "");
        testing::folded(&module);
        assert_holds!(testing::ptx(&module), "barrier.sync", "barrier.red.popc", not "aligned", not "bar.sync", not "call");
    }

    #[test]
    fn memcmp_orders_bytes_as_unsigned() {
        let module = testing::parse(
            r#"@a = constant [2 x i8] c"a\FF"  @b = constant [2 x i8] c"a\01"
               declare i32 @bcmp(ptr, ptr, i64)
               define i32 @f() { %n = call i32 @bcmp(ptr @a, ptr @b, i64 2)  ret i32 %n }"#,
        );
        super::run(&module, "");
        assert_holds!(testing::folded(&module), "ret i32 254");
    }
}
