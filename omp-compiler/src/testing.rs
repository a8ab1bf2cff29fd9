//! What the tests of the passes share.

use crate::{
    diagnostic::Span,
    driver::Toolchain,
    llvm::{Context, Machine, Module, Output},
    passes::lower::describe::Description,
    target,
};
use omp_abi::Arch;
use std::{path::Path, sync::Once};

/// A module for the default GPU, from IR text.
pub fn parse(ir: &str) -> Module<'static> {
    let machine = machine();
    let module =
        Box::leak(Box::new(Context::new())).parse(ir.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
    module.retarget(&machine);
    module
}

/// Of an SPMD kernel called `kernel`, with one word for its argument.
pub fn description() -> Description {
    Description {
        id: 0,
        name: "kernel".into(),
        symbol: "kernel".into(),
        site: Span { file: "a.rs".into(), line: 1, column: 2 },
        mode: omp_abi::Mode::Spmd,
        argument_bytes: 8,
        argument_align: 8,
        max_threads: None,
        arch: None,
    }
}

pub fn machine() -> Machine {
    static LOAD: Once = Once::new();
    LOAD.call_once(|| _ = Toolchain::find("rustc".as_ref(), Path::new(".")).unwrap().load_llvm().unwrap());
    target::nvptx_machine(Arch::DEFAULT)
}

/// The module's text, once it is known to be valid.
pub fn text(module: &Module<'_>) -> String {
    module.verify().unwrap_or_else(|error| panic!("{error}\n{module}"));
    module.to_string()
}

/// The module's text after LLVM has folded what it can.
pub fn folded(module: &Module<'_>) -> String {
    text(module);
    module.run(&machine(), "default<O2>");
    text(module)
}

pub fn ptx(module: &Module<'_>) -> String {
    text(module);
    String::from_utf8(machine().emit(module, Output::Assembly).unwrap()).unwrap()
}

/// Asserts that the text holds each piece, and none of those marked `not`.
macro_rules! assert_holds {
    ($text:expr $(, $piece:literal)* $(, not $absent:literal)* $(,)?) => {{
        let text = $text;
        $(assert!(text.contains($piece), "no `{}` in\n{text}", $piece);)*
        $(assert!(!text.contains($absent), "`{}` in\n{text}", $absent);)*
    }};
}
pub(crate) use assert_holds;
