//! Cuts the program off from the host: drops the CPU's bodies of primitives, and sends std's ways of panicking
//! and printing to ours.

use super::attributes::is_host_code;
use crate::{
    llvm::{Module, Value},
    symbol,
};
use omp_abi::{LIBRARY_PREFIX, PRIMITIVE_PREFIX, symbol};

const PRINT: &str = symbol!(print);
const EPRINT: &str = symbol!(eprint);

/// Longer than any symbol that this pass looks for. Most are far longer, and searching them takes time.
const MAX_NAME_BYTES: usize = 120;

/// What replaces each function of std, and its parameters as IR spells them.
const REDIRECTS: &[(&str, &str, &str)] = &[
    ("core::panicking::panic_fmt", "__omp_panic_fmt", "ptr, ptr, ptr"),
    ("core::panicking::panic_nounwind_fmt", "__omp_panic_nounwind_fmt", "ptr, ptr, i1, ptr"),
    ("core::panicking::panic", "__omp_panic_str", "ptr, i64, ptr"),
    ("core::panicking::panic_bounds_check", "__omp_panic_bounds", "i64, i64, ptr"),
    ("std::panicking::begin_panic::<&str>", "__omp_panic_str", "ptr, i64, ptr"),
    ("std::panicking::begin_panic", "__omp_panic_str", "ptr, i64, ptr"),
    ("std::process::abort", "__omp_abort", ""),
    ("llvm.trap", "__omp_abort", ""),
    ("std::io::stdio::_print", PRINT, "ptr, ptr"),
    ("std::io::stdio::_eprint", EPRINT, "ptr, ptr"),
];

pub fn run(module: &Module<'_>) {
    for function in module.functions() {
        let name = function.name();
        if name.len() > MAX_NAME_BYTES {
            continue;
        }
        let is_primitive = name.starts_with(PRIMITIVE_PREFIX) && !name.starts_with(LIBRARY_PREFIX);
        // A program's own global allocator must show as allocation too.
        if (is_primitive || name.contains("__rust_")) && !function.is_declaration() && is_host_code(function)
        {
            function.set_name("");
            function.replace(module.declare(&name, function.value_type()));
        } else if let Some(target) = redirect(function, &name) {
            function.replace(module.declare(target, function.value_type()));
        }
    }
}

/// Whether a kernel may print. It must be asked before inlining.
pub fn prints(module: &Module<'_>) -> bool {
    [PRINT, EPRINT].into_iter().any(|name| module.function(name).is_some())
}

fn redirect(function: Value, name: &str) -> Option<&'static str> {
    // Demangling every name would be slow.
    if !["panic", "print", "abort", "trap"].iter().any(|word| name.contains(word)) {
        return None;
    }
    let path = symbol::demangle(name);
    let (_, target, parameters) = REDIRECTS.iter().find(|(source, ..)| *source == path)?;
    (function.value_type().to_string() == format!("void ({parameters})")).then_some(target)
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn primitives_lose_their_bodies_and_panics_are_redirected() {
        let module = testing::parse(
            r#"define i32 @__omp_thread_id() "target-cpu"="x86-64" { ret i32 77 }
               declare void @_ZN4core9panicking18panic_bounds_check17h0123456789abcdefE(i64, i64, ptr)
               define void @f() {
                 call i32 @__omp_thread_id()
                 call void @_ZN4core9panicking18panic_bounds_check17h0123456789abcdefE(i64 1, i64 1, ptr null)
                 ret void
               }"#,
        );
        super::run(&module);
        module.run(&testing::machine(), "globaldce");
        assert_holds!(module.to_string(), "call i32 @__omp_thread_id()", "call void @__omp_panic_bounds(", not "77");
    }
}
