//! Lets ndarray's dynamic shapes allocate, from a small pool on each thread's stack.
//!
//! An `IxDyn` of more than four axes is boxed, so every method that copies or drops a shape has code for the heap.
//! [`mark`] picks out those calls to the allocator, and leaves any other for validation to refuse. [`run`] then gives
//! them the pool.
//!
//! No thread can read another's stack. So a thread panics if its pool is in use when it synchronises or ends, which are
//! the only ways in which a value can pass to another thread or to the host. A generic kernel's main thread holds values
//! for its workers, so its pool is in team memory.

use super::{primitives, team_memory};
use crate::{
    analysis::calls::{callers, user_span},
    llvm::{Builder, Kind, Module, Opcode, Ordering, Space, Value},
    symbol::{self, Origin},
};

/// Takes a number of bytes, and returns their address.
const ALLOCATE: &str = "__omp_allocate_axes";
/// Takes the address and the number of bytes.
const FREE: &str = "__omp_free_axes";
/// Those two, in the code of a main thread whose pool is in team memory.
const FOR_TEAM: [&str; 2] = ["__omp_allocate_team_axes", "__omp_free_team_axes"];

/// As `dynamic_axes.ll` divides it.
const POOL_BYTES: u64 = 32 * 64;
/// More than the calls between ndarray and the allocator. It ends the search if those should recur.
const MAX_DEPTH: usize = 16;

/// For each message in `dynamic_axes.ll`, what a kernel cannot do.
const FAILURES: [(&str, &str); 3] = [
    ("$FULL", "a thread has no room for another shape of so many dynamic axes"),
    (
        "$SHARED",
        "a thread cannot hold a new shape of more than 4 dynamic axes where it meets other threads or ends",
    ),
    ("$APART", "a recursive or indirect call cannot copy a shape of more than 4 dynamic axes"),
];
const ADVICE: &str = "fix their number with `into_dimensionality` before the region, or index the array";

/// It must run before inlining, while the functions that a call comes from still have their names.
pub fn mark(module: &Module<'_>) {
    for _ in 0..MAX_DEPTH {
        let mut allocator = module.functions();
        allocator.retain(|function| allocator_entry(*function).is_some());
        let shapes_calls = |function: &Value| function.calls().into_iter().filter(|&call| is_for_shape(call));
        allocator.iter().flat_map(shapes_calls).for_each(|call| replace_with_marker(module, call));
        // The user's code may share std's functions with ndarray's, so ndarray gets copies of its own.
        let indirect = Vec::from_iter(callers(allocator).iter().flat_map(shapes_calls));
        if indirect.is_empty() {
            break;
        }
        indirect.into_iter().for_each(|call| call.add_flag("alwaysinline"));
        module.run_neutral("always-inline,globaldce");
    }
    // The pool is in the kernel's own frame.
    let users = callers([ALLOCATE, FREE].into_iter().filter_map(|name| module.function(name)));
    users.into_iter().filter(|function| function.is_local()).for_each(Value::force_inline);
}

/// What follows `__rust_` in the name of one of the global allocator's functions, or `sort` for std's long sort.
fn allocator_entry(function: Value) -> Option<String> {
    let name =
        Some(function.name()).filter(|name| name.contains("__rust_") || name.contains("driftsort_main"))?;
    let path = symbol::demangle(&name);
    if path.starts_with("core::slice::sort::stable::driftsort_main") {
        return Some("sort".into());
    }
    let (_, entry) = path.split_once("__rust_")?;
    (function.is_declaration() && entry.contains("alloc")).then(|| entry.to_owned())
}

/// Whether a call is in ndarray's module `dimension`, or in std's code on behalf of that.
fn is_for_shape(call: Value) -> bool {
    if let Some(frame) = call.frames().iter().find(|frame| Origin::of(frame) != Origin::Standard) {
        let path = frame.path();
        let folders = Vec::from_iter(path.iter().rev().skip(1).take(3).filter_map(|name| name.to_str()));
        return matches!(folders[..], ["dimension", "src", root] if root == "ndarray" || root.starts_with("ndarray-0."));
    }
    // Drop glue has only std's frames, and a library that was built without debug information has none.
    let path = symbol::demangle(&call.function().name());
    let dropped = path.strip_prefix("core::ptr::drop_").and_then(|rest| rest.split_once('<'));
    dropped.map_or(&*path, |(_, ty)| ty).trim_start_matches('<').starts_with("ndarray::dimension::")
}

fn replace_with_marker(module: &Module<'_>, call: Value) {
    let builder = Builder::before(module, call);
    let (void, word) = (module.context.void(), module.context.int(64));
    let allocate = |bytes| builder.call(ALLOCATE, call.ty(), &[bytes]);
    match call.callee().and_then(allocator_entry).as_deref() {
        Some("alloc") => call.replace_uses(allocate(call.operand(0))),
        Some("alloc_zeroed") => {
            let address = allocate(call.operand(0));
            let [zero, is_volatile] = [8, 1].map(|bits| module.context.int(bits).zero());
            builder.call("llvm.memset.p0.i64", void, &[address, zero, call.operand(0), is_volatile]);
            call.replace_uses(address);
        }
        // ndarray asks for just the room that it needs, so no shape grows or shrinks. One that did would panic.
        Some("realloc") => call.replace_uses(allocate(word.constant(POOL_BYTES))),
        // ndarray sorts a copy of the axes by stride. This is for more than 20, which the pool cannot hold. It would be
        // most of the kernel's code and of its stack.
        Some("sort") => _ = allocate(word.constant(POOL_BYTES)),
        Some("dealloc") => _ = builder.call(FREE, void, &[call.operand(0), call.operand(1)]),
        // The rest do nothing, or handle a null address, which the pool never gives.
        _ => {}
    }
    call.erase();
}

/// It must run while the regions are still functions of their own.
pub fn mark_main_thread(module: &Module<'_>, kernel: Value) {
    // Through a lock, a worker could pass one of these shapes to another team. Such a kernel keeps to the stack.
    if module.calls_from(kernel, ALLOCATE).is_empty() || module.instructions().into_iter().any(is_release) {
        return;
    }
    for (old, new) in [ALLOCATE, FREE].into_iter().zip(FOR_TEAM) {
        for call in module.calls_from(kernel, old) {
            call.replace(Builder::before(module, call).call(new, call.ty(), &call.arguments()));
        }
    }
}

/// It must run once the regions are in the kernel and the main thread's locals are shared, as each thread needs its own
/// pool.
pub fn run(module: &Module<'_>, kernel: Value) {
    let is_used = |markers: [&str; 2]| markers.iter().any(|name| !module.calls_to(name).is_empty());
    let (uses_stack, uses_team) = (is_used([ALLOCATE, FREE]), is_used(FOR_TEAM));
    if !uses_stack && !uses_team {
        return;
    }
    if uses_stack {
        let words = module.context.int(64).array(POOL_BYTES / 8);
        let pool = Builder::before(module, kernel.first_instruction()).alloca(words);
        let checks = [synchronisations(module, kernel), returns(kernel)].concat();
        use_pool(module, kernel, [ALLOCATE, FREE], pool, checks);
    }
    if uses_team {
        let pool = team_memory::allocate(module, "axes", POOL_BYTES, 8).to_generic();
        use_pool(module, kernel, FOR_TEAM, pool, returns(kernel));
    }
    for call in module.calls_to(ALLOCATE) {
        let at = location(module, call);
        call.replace(Builder::before(module, call).call("__omp_pool_out_of_reach", call.ty(), &[at]));
    }
    // A shape that another function drops stays in use, and the thread panics when it ends.
    module.erase_calls(FREE);
    link_pool(module);
}

/// Serves the markers in the kernel's own code from `pool`, which must be empty at each of `checks`.
fn use_pool(
    module: &Module<'_>,
    kernel: Value,
    [allocate, free]: [&str; 2],
    pool: Value,
    checks: Vec<Value>,
) {
    let (void, mask) = (module.context.void(), module.context.int(32));
    let used = Builder::before(module, kernel.first_instruction()).alloca(mask);
    for check in checks {
        Builder::before(module, check).call(
            "__omp_pool_expect_empty",
            void,
            &[used, location(module, check)],
        );
    }
    Builder::before(module, kernel.after_locals()).store(mask.zero(), used);
    for call in module.calls_from(kernel, allocate) {
        let arguments = [pool, used, call.operand(0), location(module, call)];
        call.replace(Builder::before(module, call).call("__omp_pool_take", call.ty(), &arguments));
    }
    for call in module.calls_from(kernel, free) {
        let arguments = [pool, used, call.operand(0), call.operand(1)];
        Builder::before(module, call).call("__omp_pool_give", void, &arguments);
        call.erase();
    }
}

fn link_pool(module: &Module<'_>) {
    let ir = FAILURES.iter().fold(include_str!("dynamic_axes.ll").to_owned(), |ir, (name, cause)| {
        let text = format!("{cause}: {ADVICE}");
        primitives::substitute(&ir, &[(&format!("{name}_LEN"), text.len())]).replace(name, &text)
    });
    primitives::link_inlined(module, &ir);
    module.run_neutral("always-inline,globaldce");
}

fn returns(kernel: Value) -> Vec<Value> {
    let ends = kernel.blocks().into_iter().filter(|block| block.successors().is_empty());
    ends.map(|block| block.terminator()).filter(|end| !end.is(Opcode::Unreachable)).collect()
}

fn is_release(instruction: Value) -> bool {
    matches!(instruction.ordering(), Some(Ordering::Release | Ordering::AcqRel | Ordering::SeqCst))
}

/// The kernel's instructions after which another thread may see what this thread has written.
fn synchronisations(module: &Module<'_>, kernel: Value) -> Vec<Value> {
    // `exit` ends a panic, which keeps its own message, or a worker that has just passed a barrier.
    let goes_on = |it: Value| !it.next().is_some_and(|next| next.is(Opcode::Unreachable));
    let is_primitive = |it: Value| {
        let is_convergent = |callee: Value| match callee.kind() {
            Kind::Function => callee.is_declaration() && callee.has_flag("convergent"),
            _ => callee.as_asm().is_some() && it.has_flag("convergent"),
        };
        // LLVM calls this one convergent only so that it is not copied.
        let is_query = it.callee_starts_with("llvm.is.constant");
        is_release(it) || (it.callee().is_some_and(is_convergent) && goes_on(it) && !is_query)
    };
    let mut functions = module.definitions();
    functions.retain(|&it| it != kernel && it.instructions().into_iter().any(is_primitive));
    functions.extend(callers(functions.clone()));
    let has_address_taken = functions.iter().any(|function| function.users().len() > function.calls().len());
    let synchronises = |&it: &Value| {
        is_primitive(it)
            || it.callee().is_some_and(|callee| functions.contains(&callee))
            || (it.is_indirect_call() && has_address_taken)
    };
    kernel.instructions().into_iter().filter(synchronises).collect()
}

/// The `Location` of the user's line that an instruction comes from. Null stands for the kernel's directive.
fn location(module: &Module<'_>, instruction: Value) -> Value {
    let context = module.context;
    let Some(span) = user_span(instruction) else { return context.pointer(Space::Generic).zero() };
    let fields = [
        module.add_bytes(span.file.as_bytes()),
        context.int(64).constant(span.file.len() as u64),
        context.int(32).constant(span.line.into()),
        context.int(32).constant(span.column.into()),
    ];
    module.add_constant("", context.constant_structure(&fields), Space::Generic)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    /// A kernel that runs `body`. A shape and the user's own code allocate through one function of std's.
    fn marked(body: &str) -> (Module<'static>, Value) {
        let module = testing::parse(&format!(
            "declare ptr @__rust_alloc(i64, i64)  declare void @__rust_dealloc(ptr, i64, i64)
             declare void @barrier() convergent
             define internal ptr @_ZN5alloc6to_vecE(i64 %n) noinline {{ %p = call ptr @__rust_alloc(i64 %n, i64 8)  ret ptr %p }}
             define internal ptr @_ZN7ndarray9dimension5cloneE(i64 %n) {{ %p = call ptr @_ZN5alloc6to_vecE(i64 %n)  ret ptr %p }}
             define internal void @_ZN7ndarray9dimension4dropE(ptr %p, i64 %n) {{ call void @__rust_dealloc(ptr %p, i64 %n, i64 8)  ret void }}
             define internal ptr @_ZN7ndarray8to_ownedE(i64 %n) {{ %p = call ptr @_ZN5alloc6to_vecE(i64 %n)  ret ptr %p }}
             define void @kernel(ptr %out) {{ {body}  ret void }}"
        ));
        mark(&module);
        module.run_neutral("always-inline,globaldce");
        let kernel = module.function("kernel").unwrap();
        (module, kernel)
    }

    fn lowered(body: &str) -> String {
        let (module, kernel) = marked(body);
        run(&module, kernel);
        testing::folded(&module)
    }

    const TAKE: &str = "%p = call ptr @_ZN7ndarray9dimension5cloneE(i64 72)";
    const GIVE: &str = "call void @_ZN7ndarray9dimension4dropE(ptr %p, i64 72)";
    const BARRIER: &str = "call void @barrier()";

    #[test]
    fn only_a_shapes_allocation_is_taken_over() {
        assert_holds!(lowered(&format!("{TAKE} {GIVE} {BARRIER}")), not "__rust_", not "__omp_fail");
        let own = "%q = call ptr @_ZN7ndarray8to_ownedE(i64 8)  store ptr %q, ptr %out";
        assert_holds!(lowered(&format!("{TAKE} {GIVE} {own}")), "@__rust_alloc(i64 8");
    }

    #[test]
    fn a_shape_on_the_stack_reaches_no_other_thread() {
        for point in [BARRIER, "fence release", "store atomic i32 0, ptr %out release, align 4"] {
            assert_holds!(lowered(&format!("{TAKE} {point} {GIVE}")), "meets other threads");
        }
        assert_holds!(lowered(&format!("{TAKE} store ptr %p, ptr %out")), "meets other threads");
    }

    #[test]
    fn a_main_threads_shape_is_in_team_memory_unless_a_lock_could_pass_it_on() {
        let for_main_thread = |point| {
            let (module, kernel) = marked(&format!("{TAKE} store ptr %p, ptr %out  {point} {GIVE}"));
            mark_main_thread(&module, kernel);
            run(&module, kernel);
            testing::folded(&module)
        };
        assert_holds!(for_main_thread(BARRIER), "addrspace(3)", "call void @barrier");
        assert_holds!(for_main_thread("fence release"), "meets other threads", not "addrspace(3)");
    }
}
