//! Sizes the stack where the GPU's driver cannot, for indirect calls and recursion, and makes recursion that outgrows
//! it a panic.

use super::panic_report::CHECK_STACK;
use crate::{
    analysis::calls::user_span,
    diagnostic::{Diagnostic, Span},
    llvm::{Builder, Module, Opcode, Value},
};
use std::collections::{HashMap, HashSet};

/// Allows for the registers that a function saves and spills, which only ptxas knows.
const FRAME_OVERHEAD: u64 = 384;
/// The local memory that CUDA gives a thread.
const MAX_FRAME_BYTES: u64 = 512 << 10;

/// Returns the bytes that a thread needs, or 0 if all calls are direct and none recurs.
pub fn run(module: &Module<'_>, kernel: Value, recursion_bytes: u64) -> Result<u64, Diagnostic> {
    module.definitions().into_iter().try_for_each(|function| refuse_huge_frame(module, function))?;
    let address_taken =
        module.definitions().into_iter().filter(|f| f.users().len() > f.calls().len()).collect();
    let mut search = CallGraphSearch {
        module,
        address_taken,
        on_path: HashSet::new(),
        depth: HashMap::new(),
        recursive: Vec::new(),
        has_indirect_calls: false,
    };
    let deepest = search.visit(kernel);
    if search.recursive.is_empty() {
        return Ok(if search.has_indirect_calls { deepest } else { 0 });
    }
    // Every cycle holds one of these functions. Between two checks the stack grows by no more than `deepest`.
    for function in search.recursive {
        let start = function.after_locals();
        let limit = module.context.int(64).constant(recursion_bytes.max(deepest));
        Builder::before(module, start).call(CHECK_STACK, module.context.void(), &[limit]);
    }
    Ok(recursion_bytes.max(deepest) + deepest)
}

fn refuse_huge_frame(module: &Module<'_>, function: Value) -> Result<(), Diagnostic> {
    let size = |local: &Value| module.size_of(local.allocated_type());
    let mut locals = function.first_instruction().block().instructions();
    locals.retain(|it| it.is(Opcode::Alloca));
    // Locals with lifetime markers may share their memory, so only the largest of those is sure to count.
    let (scoped, lasting): (Vec<_>, Vec<_>) =
        locals.iter().partition(|local| local.users().iter().any(|user| user.is_lifetime_marker()));
    let frame = lasting.iter().map(size).sum::<u64>() + scoped.iter().map(size).max().unwrap_or(0);
    let Some(largest) = locals.into_iter().max_by_key(size).filter(|_| frame > MAX_FRAME_BYTES) else {
        return Ok(());
    };
    // Line tables name no variables. But a local's first use is on the line of its `let`.
    let spans = largest.users().into_iter().filter(|user| !user.is_lifetime_marker()).filter_map(user_span);
    let span = spans.min_by_key(|span| (span.line, span.column));
    let name = span
        .as_ref()
        .and_then(Span::declared_name)
        .map_or("a local".into(), |name| format!("the local `{name}`"));
    Err(Diagnostic::error(format!("{name} is too large for a GPU thread's stack"))
        .at(span)
        .note(format!(
            "it takes {} bytes, of {frame} in all, and a thread has {MAX_FRAME_BYTES}",
            size(&largest)
        ))
        .help("allocate a buffer on the host, and give each iteration a part of it with `chunks_mut`"))
}

struct CallGraphSearch<'a> {
    module: &'a Module<'a>,
    address_taken: Vec<Value>,
    /// The functions on the path from the kernel.
    on_path: HashSet<Value>,
    /// The stack that each finished function needs, with its callees but without recursion.
    depth: HashMap<Value, u64>,
    recursive: Vec<Value>,
    has_indirect_calls: bool,
}

impl CallGraphSearch<'_> {
    fn visit(&mut self, function: Value) -> u64 {
        if let Some(&depth) = self.depth.get(&function) {
            return depth;
        }
        if !self.on_path.insert(function) {
            if !self.recursive.contains(&function) {
                self.recursive.push(function);
            }
            return 0;
        }
        let mut frame = FRAME_OVERHEAD;
        let mut below = 0;
        for instruction in function.instructions() {
            let mut callees = Vec::new();
            if instruction.is(Opcode::Alloca) {
                frame += self.module.size_of(instruction.allocated_type()) + instruction.alignment();
            } else if instruction.is_indirect_call() {
                self.has_indirect_calls = true;
                callees.extend(
                    self.address_taken.iter().filter(|it| it.value_type() == instruction.called_type()),
                );
            } else if instruction.callee_name().is_some() {
                callees.extend(instruction.callee().filter(|callee| !callee.is_declaration()));
            }
            below = callees.into_iter().map(|callee| self.visit(callee)).fold(below, u64::max);
        }
        self.on_path.remove(&function);
        self.depth.insert(function, frame + below);
        frame + below
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn sized(kernel: &str, callee: &str) -> (u64, String) {
        let module = testing::parse(&format!(
            "@table = constant ptr @g
             define void @g(ptr %p) {{ %frame = alloca [5000 x i8]  {callee}  ret void }}
             define void @kernel(ptr %p) {{ {kernel}  ret void }}"
        ));
        (super::run(&module, module.function("kernel").unwrap(), 20_000).unwrap(), testing::text(&module))
    }

    #[test]
    fn direct_calls_are_left_to_the_driver() {
        assert_eq!(sized("call void @g(ptr %p)", "").0, 0);
    }

    #[test]
    fn an_indirect_call_counts_its_possible_callees() {
        let (bytes, text) = sized("call void %p(ptr %p)", "");
        assert!((5000..7000).contains(&bytes), "{bytes}");
        assert_holds!(text, not "check_stack");
    }

    #[test]
    fn recursion_gets_its_allowance_and_a_check() {
        for callee in ["call void @g(ptr %p)", "call void %p(ptr %p)"] {
            let (bytes, text) = sized("call void @g(ptr %p)", callee);
            assert!(bytes > 25_000, "{bytes}");
            assert_holds!(text, "call void @__omp_check_stack(i64 20000)");
        }
    }
}
