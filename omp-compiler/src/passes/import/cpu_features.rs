//! Makes run-time CPU feature detection answer no, so that crates take their portable paths.
//!
//! Crates keep the answer in a static, which a kernel may not have. But such a cache only saves time: if it is
//! never filled, detection runs at each use, and here that folds to a constant.

use crate::{
    analysis::calls,
    llvm::{Builder, Linkage, Module, Opcode, Space, Value},
    symbol,
};
use std::collections::{HashSet, VecDeque};

/// Marks where the code had `cpuid` or the like, whose results are now zeros.
pub const PROBE: &str = "__omp_cpu_probe";
/// Ends the name of a static that may be a cache.
pub const CANDIDATE: &str = ".omp_cache";
/// How many of a crate's own functions may lie between its feature detection and its cache.
const MAX_DISTANCE: u32 = 6;
const MAX_CACHE_BYTES: u64 = 16;

/// Runs before inlining, while it still shows which function mentions which static.
pub fn answer_no(module: &Module<'_>) {
    for global in module.globals().into_iter().filter(|global| global.is_declaration()) {
        let name = global.name();
        match name.contains("std_detect").then(|| symbol::demangle(&name)).as_deref() {
            Some("std_detect::detect::cache::CACHE") => {
                global.make_constant(global.value_type().zero());
                global.set_linkage(Linkage::Internal);
            }
            Some("std_detect::detect::cache::detect_and_initialize") => {
                for call in global.calls() {
                    Builder::before(module, call).call(PROBE, module.context.void(), &[]);
                    call.replace(call.ty().zero());
                }
            }
            _ => {}
        }
    }
    let probes = module.calls_to(PROBE);
    let detectors = detectors(&probes);
    probes.into_iter().for_each(Value::erase);
    if detectors.is_empty() {
        return;
    }
    // The answer must fold, or the code that it guards would stay.
    for (function, _) in detectors.iter().filter(|(function, _)| !function.is_external()) {
        function.force_inline();
    }
    for variable in
        module.variables().into_iter().filter(|it| !it.is_constant_variable() && !it.is_declaration())
    {
        let owner = crate_of(variable);
        let is_near = |mention: &Value| detectors.contains(&(mention.function(), Some(owner.clone())));
        if module.size_of(variable.value_type()) <= MAX_CACHE_BYTES
            && calls::mentions(variable).iter().any(is_near)
        {
            variable.set_name(&(variable.name() + CANDIDATE));
        }
    }
}

fn crate_of(global: Value) -> String {
    symbol::crate_of(&symbol::demangle(&global.name())).to_owned()
}

/// The functions that lead to a probe within one crate, and that crate. std's own functions do not count.
fn detectors(probes: &[Value]) -> HashSet<(Value, Option<String>)> {
    let mut found = HashSet::new();
    let mut queue: VecDeque<_> = probes.iter().map(|probe| (probe.function(), None, 0)).collect();
    while let Some((function, mut owner, mut distance)) = queue.pop_front() {
        let name = crate_of(function);
        if !symbol::is_standard(&name) {
            distance += 1;
            if *owner.get_or_insert_with(|| name.clone()) != name || distance > MAX_DISTANCE {
                continue;
            }
        }
        if found.insert((function, owner.clone())) {
            queue.extend(function.calls().into_iter().map(|call| (call.function(), owner.clone(), distance)));
        }
    }
    found
}

/// Runs after inlining. A candidate is a cache if the kernel fills it, and only loads and stores it atomically.
pub fn forget_caches(module: &Module<'_>) {
    for variable in module.variables().into_iter().filter(|variable| variable.name().ends_with(CANDIDATE)) {
        let users = variable.users();
        let is_load = |user: &Value| user.is(Opcode::Load) && user.ordering().is_some();
        let is_store =
            |user: &Value| user.is(Opcode::Store) && user.ordering().is_some() && user.operand(0) != variable;
        if users.iter().any(is_store) && users.iter().all(|user| is_load(user) || is_store(user)) {
            users.into_iter().filter(is_store).for_each(Value::erase);
            let initial = variable.initializer().expect("candidates are defined");
            let empty = module.add_constant("empty_cache", initial, Space::Generic);
            empty.set_alignment(variable.alignment());
            variable.replace(empty);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn lowered(cache: &str) -> String {
        let module = testing::parse(&format!(
            "@{cache} = linkonce global i8 -1
             declare void @__omp_cpu_probe()
             define i8 @_ZN4sha24initE() {{
               %old = load atomic i8, ptr @{cache} monotonic, align 1
               call void @__omp_cpu_probe()
               store atomic i8 0, ptr @{cache} monotonic, align 1
               ret i8 %old
             }}"
        ));
        super::answer_no(&module);
        super::forget_caches(&module);
        testing::folded(&module)
    }

    #[test]
    fn a_crates_own_cache_stays_empty() {
        assert_holds!(lowered("_ZN4sha27STORAGEE"), "ret i8 -1", not "store");
    }

    #[test]
    fn another_crates_static_is_left_for_validation() {
        assert_holds!(lowered("_ZN3app4FLAGE"), "store atomic i8 0");
    }
}
