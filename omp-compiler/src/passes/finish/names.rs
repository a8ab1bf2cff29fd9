//! Gives functions and constants names that a person can read in a profiler, and that PTX accepts.

use crate::{llvm::Module, symbol};

pub fn run(module: &Module<'_>) {
    for (number, global) in module.globals().into_iter().filter(|global| global.is_local()).enumerate() {
        // The number keeps names apart from each other and from PTX's own.
        global.set_name(&format!("{}_{number}", symbol::identifier(&symbol::demangle(&global.name()))));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn mangled_and_missing_names_become_identifiers() {
        let module = testing::parse(
            "@0 = private constant i8 1
             define internal void @_ZN3app4sort17h0123456789abcdefE() { ret void }
             define void @kernel() { ret void }",
        );
        super::run(&module);
        assert_holds!(testing::text(&module), "@app_sort_0(", "@f__1 =", "@kernel(");
    }
}
