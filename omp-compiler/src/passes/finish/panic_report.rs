//! Links the code that reports a panic, with one copy in each function, and gives every function access to the kernel's
//! header.
//!
//! It runs after optimisation, so that LLVM cannot mix this cold code into the hot path.

use crate::{
    llvm::{Builder, Linkage, Machine, Module, Opcode, Value},
    passes::lower::primitives::{self, FAIL, HEADER},
};
use omp_abi::{Header, RawPanic, Report, Text};
use std::{collections::HashMap, mem::offset_of};

/// Panics if the stack has grown by more than its argument since the kernel began.
pub const CHECK_STACK: &str = "__omp_check_stack";
/// Marks a local's address that stands for the depth of the stack.
pub const STACK_ADDRESS: &str = "omp.stack";
const SHARE_CONTEXT: &str = "__omp_share_context";
const CONTEXT: &str = "__omp_context";

pub fn run(module: &Module<'_>, kernel: Value, machine: &Machine) {
    let mut by_function = HashMap::<_, Vec<_>>::new();
    for call in module.calls_to(FAIL) {
        by_function.entry(call.function()).or_default().push(call);
    }
    by_function.values().filter(|calls| calls.len() > 1).for_each(|calls| merge(module, calls));

    let mut needs_header = [FAIL, HEADER].into_iter().flat_map(|name| module.calls_to(name));
    if needs_header.any(|call| call.function() != kernel) || !module.calls_to(CHECK_STACK).is_empty() {
        let start = kernel.after_locals();
        Builder::before(module, start).call(SHARE_CONTEXT, module.context.void(), &[kernel.parameter(0)]);
    }
    primitives::link_inlined(module, &source());
    module.run(machine, "always-inline");
    for call in module.calls_to(HEADER) {
        let shared = || module.variable(CONTEXT).expect("the kernel has shared it").to_generic();
        call.replace(if call.function() == kernel { kernel.parameter(0) } else { shared() });
    }
    module.variable(CONTEXT).inspect(|context| context.set_linkage(Linkage::Internal));
    module.run(machine, "globaldce");
}

/// Sends all of a function's panics to one block.
fn merge(module: &Module<'_>, calls: &[Value]) {
    let block = calls[0].function().append_block();
    let builder = Builder::at_end(module, block);
    let phis: Vec<_> = calls[0].arguments().iter().map(|argument| builder.phi(argument.ty())).collect();
    builder.call(FAIL, module.context.void(), &phis);
    builder.unreachable();
    for &call in calls {
        let Some(end) = call.next().filter(|next| next.is(Opcode::Unreachable)) else { continue };
        phis.iter()
            .zip(call.arguments())
            .for_each(|(phi, argument)| phi.add_incoming(argument, call.block()));
        let builder = Builder::before(module, call);
        // LLVM would drop an empty block, and set the arguments up before each check instead.
        builder.asm("", "", module.context.void(), &[]);
        builder.jump(block);
        call.erase();
        end.erase();
    }
}

fn source() -> String {
    let panic = offset_of!(Report, panic);
    let numbers = [
        ("$HEADER_FLAGS", offset_of!(Header, flags)),
        ("$HEADER_REPORT", offset_of!(Header, report)),
        ("$HEADER_WORDS", size_of::<Header>() / 8),
        ("$CONTEXT_BYTES", size_of::<Header>() + 8),
        ("$PANIC_RAISED", panic + offset_of!(RawPanic, raised)),
        ("$PANIC_LINE", panic + offset_of!(RawPanic, line)),
        ("$PANIC_COLUMN", panic + offset_of!(RawPanic, column)),
        ("$PANIC_VALUES", panic + offset_of!(RawPanic, values)),
        ("$PANIC_FILE", panic + offset_of!(RawPanic, file)),
        ("$PANIC_TEMPLATE", panic + offset_of!(RawPanic, template)),
        ("$PANIC_NAME", panic + offset_of!(RawPanic, name)),
        ("$TEXT_LEN", offset_of!(Text, len)),
        ("$TEXT_BYTES", offset_of!(Text, bytes)),
        ("$TEXT_CAPACITY", Text::CAPACITY),
    ];
    primitives::substitute(include_str!("panic_report.ll"), &numbers)
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn lowered(ir: &str) -> String {
        let module =
            testing::parse(&format!("declare void @__omp_fail(ptr, i64, ptr, i64, i64, i64, ptr) {ir}"));
        super::run(&module, module.function("kernel").unwrap(), &testing::machine());
        testing::ptx(&module)
    }

    #[test]
    fn a_kernels_panics_share_one_body_that_exits() {
        let ptx = lowered(
            "define void @kernel(ptr %a, i1 %c) {
               br i1 %c, label %one, label %two
               one: call void @__omp_fail(ptr %a, i64 1, ptr null, i64 0, i64 1, i64 2, ptr null)  unreachable
               two: call void @__omp_fail(ptr %a, i64 2, ptr null, i64 0, i64 3, i64 4, ptr %a)  unreachable
             }",
        );
        assert_eq!(ptx.matches("atom.").count(), 1);
        assert_holds!(ptx, "exit;", not "call", not ".shared", not "barrier");
    }

    #[test]
    fn a_called_function_finds_the_header_in_team_memory() {
        let ptx = lowered(
            "define internal void @g() { call void @__omp_fail(ptr null, i64 0, ptr null, i64 0, i64 1, i64 2, ptr null)  unreachable }
             define void @kernel(ptr %a) { call void @g()  ret void }",
        );
        assert_holds!(ptx, "st.shared", "barrier.sync", "ld.shared");
    }
}
