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
/// Stands for [`Stack::limit`], which depends on the target.
pub const LIMIT: &str = "__omp_stack_limit";

pub fn run(module: &Module<'_>, kernel: Value) -> Result<(), Diagnostic> {
    module.definitions().into_iter().try_for_each(|function| refuse_huge_frame(module, function))?;
    // Every cycle holds one of these functions.
    for function in CallGraphSearch::from(module, kernel).recursive {
        let builder = Builder::before(module, function.after_locals());
        let limit = builder.call(LIMIT, module.context.int(64), &[]);
        builder.call(CHECK_STACK, module.context.void(), &[limit]);
    }
    Ok(())
}

/// A kernel's stack frames, and what they add up to.
pub struct Stack {
    /// Each stands after its callees, so the kernel's is the last.
    pub frames: Vec<Frame>,
    calls: Calls,
}

pub struct Frame {
    pub function: String,
    /// The bytes of its locals, as if no two shared their memory. A target that knows better lowers it.
    pub locals: u64,
    /// Indices of frames. A call that closes a cycle is left out.
    callees: Vec<usize>,
}

/// The kind of call that makes a stack hardest to size.
enum Calls {
    Direct,
    Indirect,
    Recursive { allowance: u64 },
}

impl Stack {
    pub fn of(module: &Module<'_>, kernel: Value, recursion_bytes: u64) -> Stack {
        let search = CallGraphSearch::from(module, kernel);
        let calls = match (search.recursive.is_empty(), search.has_indirect_calls) {
            (false, _) => Calls::Recursive { allowance: recursion_bytes },
            (true, true) => Calls::Indirect,
            (true, false) => Calls::Direct,
        };
        Stack { frames: search.frames, calls }
    }

    /// The bytes that a thread needs, or 0 if the driver works them out.
    pub fn bytes(&self) -> u64 {
        match self.calls {
            Calls::Direct => 0,
            Calls::Indirect => self.deepest(),
            // Between two checks the stack grows by no more than `deepest`.
            Calls::Recursive { .. } => self.limit() + self.deepest(),
        }
    }

    /// How deep the stack may be when a recursive function is entered.
    pub fn limit(&self) -> u64 {
        match self.calls {
            Calls::Recursive { allowance } => allowance.max(self.deepest()),
            _ => self.deepest(),
        }
    }

    /// What the kernel needs without recursion.
    fn deepest(&self) -> u64 {
        let mut depths = Vec::<u64>::new();
        for frame in &self.frames {
            let below = frame.callees.iter().map(|&callee| depths[callee]).max().unwrap_or(0);
            depths.push(frame.locals + FRAME_OVERHEAD + below);
        }
        depths.pop().expect("the kernel has a frame")
    }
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
    /// The index of each finished function's frame.
    finished: HashMap<Value, usize>,
    frames: Vec<Frame>,
    recursive: Vec<Value>,
    has_indirect_calls: bool,
}

impl<'a> CallGraphSearch<'a> {
    fn from(module: &'a Module<'a>, kernel: Value) -> Self {
        let address_taken =
            module.definitions().into_iter().filter(|f| f.users().len() > f.calls().len()).collect();
        let mut search = CallGraphSearch {
            module,
            address_taken,
            on_path: HashSet::new(),
            finished: HashMap::new(),
            frames: Vec::new(),
            recursive: Vec::new(),
            has_indirect_calls: false,
        };
        search.visit(kernel);
        search
    }

    /// The index of the function's frame, unless the call to it closes a cycle.
    fn visit(&mut self, function: Value) -> Option<usize> {
        if let Some(&index) = self.finished.get(&function) {
            return Some(index);
        }
        if !self.on_path.insert(function) {
            if !self.recursive.contains(&function) {
                self.recursive.push(function);
            }
            return None;
        }
        let mut locals = 0;
        let mut callees = Vec::new();
        for instruction in function.instructions() {
            if instruction.is(Opcode::Alloca) {
                locals += self.module.size_of(instruction.allocated_type()) + instruction.alignment();
            } else if instruction.is_indirect_call() {
                self.has_indirect_calls = true;
                callees.extend(
                    self.address_taken.iter().filter(|it| it.value_type() == instruction.called_type()),
                );
            } else if instruction.callee_name().is_some() {
                callees.extend(instruction.callee().filter(|callee| !callee.is_declaration()));
            }
        }
        let callees = callees.into_iter().filter_map(|callee| self.visit(callee)).collect();
        self.on_path.remove(&function);
        let index = self.frames.len();
        self.finished.insert(function, index);
        self.frames.push(Frame { function: function.name(), locals, callees });
        Some(index)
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
        let kernel = module.function("kernel").unwrap();
        super::run(&module, kernel).unwrap();
        let stack = super::Stack::of(&module, kernel, 20_000);
        module.fold_calls(super::LIMIT, stack.limit());
        (stack.bytes(), testing::text(&module))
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
