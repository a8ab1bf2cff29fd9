//! Gathers what kernels reach, from whichever crate defines it.

use crate::{
    diagnostic::Diagnostic,
    llvm::{Builder, Kind, Linkage, Machine, Module, Space, Value},
    passes,
    program::library::{Libraries, Unit},
    symbol,
};
use omp_abi::{LIBRARY_PREFIX, PRIMITIVE_PREFIX};
use std::collections::{BTreeMap, HashSet};

/// When a link happens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Once for all kernels. It leaves out omp-device's library and core's formatting, which few kernels still
    /// need once their panics are lowered.
    Program,
    Kernel,
}

/// Moves into `module` the definitions that `source` has of `wanted`, and all that they use in `source`.
pub fn take<'c>(module: &Module<'c>, source: Module<'c>, wanted: &[String], machine: &Machine) {
    source.retarget(machine);
    // Lists of what to keep and what to run at start-up.
    source.variables().into_iter().filter(|it| it.name().starts_with("llvm.")).for_each(Value::erase);
    for global in source.globals().into_iter().filter(|global| !global.is_declaration()) {
        global.set_section("");
        if !global.is_local() {
            global.set_linkage(Linkage::LinkOnceOdr);
        }
    }
    source.aliases().into_iter().for_each(|alias| alias.set_linkage(Linkage::LinkOnceOdr));
    for name in wanted {
        if let Some(global) = source.function(name).or_else(|| source.variable(name))
            && !global.is_declaration()
        {
            global.set_linkage(Linkage::LinkOnceOdr);
        }
    }
    module.link(source);
}

/// Links libraries until `module` needs no more of them, and returns whether it needed any. `prune` sees new code
/// before its own needs are looked for.
pub fn complete(
    module: &Module<'_>,
    libraries: &Libraries,
    machine: &Machine,
    stage: Stage,
    prune: impl Fn(&Module<'_>),
) -> Result<bool, Diagnostic> {
    prune(module);
    let mut tried = HashSet::new();
    let roots = missing(module, stage, &mut tried);
    // Each link walks all of its destination. So the libraries meet in a small module, which is then linked once.
    let gathered = module.context.empty();
    gathered.retarget(machine);
    let anchor = keep_alive(&gathered, &roots);
    let mut wanted: Vec<_> = roots.iter().map(|root| root.name()).collect();
    let mut has_grown = false;
    while !wanted.is_empty() {
        let mut units = BTreeMap::<Unit, Vec<String>>::new();
        for name in wanted {
            if let Some(unit) = libraries.find(&name)? {
                units.entry(unit).or_default().push(name);
            }
        }
        for (unit, names) in units {
            if let Some(bitcode) = libraries.bitcode(unit)? {
                take(&gathered, module.context.parse_lazily(&bitcode), &names, machine);
                has_grown = true;
            }
        }
        prune(&gathered);
        wanted = missing(&gathered, stage, &mut tried).iter().map(|global| global.name()).collect();
    }
    anchor.erase();
    if has_grown {
        module.link(gathered);
    }
    // Optimised libraries have merged equal functions. PTX has no use for aliases.
    module.aliases().into_iter().for_each(|alias| alias.replace_uses(alias.operand(0)));
    Ok(has_grown)
}

/// The declarations that a library may define, and that have not been asked for before.
fn missing(module: &Module<'_>, stage: Stage, tried: &mut HashSet<String>) -> Vec<Value> {
    let declarations = module.globals().into_iter().filter(|global| global.is_declaration());
    declarations.filter(|global| tried.insert(global.name()) && is_wanted(&global.name(), stage)).collect()
}

/// Declares another module's `globals` in `module`, and returns a function that uses them all.
fn keep_alive(module: &Module<'_>, globals: &[Value]) -> Value {
    let declare = |global: &Value| match global.kind() {
        Kind::Function => module.declare(&global.name(), global.value_type()),
        _ => module.add_variable(&global.name(), global.value_type(), Space::Generic),
    };
    let void = module.context.void();
    let anchor = module.declare("__omp_anchor", void.function(&[]));
    let builder = Builder::at_end(module, anchor.append_block());
    builder.call("__omp_use", void, &globals.iter().map(declare).collect::<Vec<_>>());
    builder.ret_void();
    anchor
}

fn is_wanted(name: &str, stage: Stage) -> bool {
    if name.starts_with(PRIMITIVE_PREFIX) {
        return stage == Stage::Kernel && name.starts_with(LIBRARY_PREFIX);
    }
    if name.starts_with("llvm.") || passes::lower::math::is_c_function(name) || name.contains("__rust_") {
        return false;
    }
    let path = symbol::demangle(name);
    let is_formatting = path.contains("core::fmt::") && ["core", "alloc"].contains(&symbol::crate_of(&path));
    // Code of the user's must come in before the cache looks at a kernel, and a path can name both.
    let is_all_standard = || {
        path.split(['<', '>', ' ', ',']).all(|part| {
            !part.contains("::") || part.starts_with("::") || symbol::is_standard(symbol::crate_of(part))
        })
    };
    stage == Stage::Kernel || !(is_formatting && is_all_standard())
}
