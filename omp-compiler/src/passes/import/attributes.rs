//! Swaps the attributes that rustc gives host functions for those that GPU functions need.

use crate::llvm::{Module, Value};

const HOST_ONLY: &[&str] = &[
    "target-cpu",
    "target-features",
    "tune-cpu",
    "probe-stack",
    "frame-pointer",
    "uwtable",
    "nonlazybind",
    "noredzone",
    "ssp",
    "sspreq",
    "sspstrong",
    "optnone",
    "optsize",
    "minsize",
];

/// The parts of core that format values, as they are mangled. They are long, and their speed does not matter.
const FORMATTING: &[&str] = &["4core3fmt", "7flt2dec", "6bignum", "4core7unicode"];

/// Whether a function is still as rustc made it, which names a processor for each.
pub fn is_host_code(function: Value) -> bool {
    function.has_text_attribute("target-cpu")
}

pub fn run(module: &Module<'_>) {
    for function in module.functions().into_iter().filter(|&function| is_host_code(function)) {
        HOST_ONLY.iter().for_each(|name| function.remove_attribute(name));
        function.add_flag("nounwind");
        let name = function.name();
        // The function's own path comes first, and its generic arguments later.
        let head = &name[..name.floor_char_boundary(48)];
        if head.contains("4core") && FORMATTING.iter().any(|module| head.contains(module)) {
            function.add_flags(&["optsize", "minsize"]);
        }
        // Any function may hold a barrier. LLVM takes this off those that turn out not to.
        function.add_flag("convergent");
        for instruction in function.instructions() {
            if instruction.is_indirect_call() {
                instruction.add_flag("convergent");
            } else if instruction.callee_name().is_some() {
                // rustc repeats the callee's `noinline`, and the callee may have been swapped since.
                instruction.remove_attribute("noinline");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn host_attributes_give_way_to_convergent() {
        let module = testing::parse(
            r#"declare void @g()
               define void @f() uwtable "target-cpu"="x86-64" "probe-stack"="inline-asm" {
                 call void @g() noinline
                 ret void
               }"#,
        );
        super::run(&module);
        assert_holds!(testing::text(&module), "{ convergent nounwind }", not "x86-64", not "uwtable", not "noinline");
    }
}
