//! Turns `#[unroll]`'s marker into an option on the loop around it.

use crate::{
    analysis::loops::Flow,
    llvm::{Builder, Module},
    symbol,
};
use std::collections::HashMap;

/// Its argument is the count, or 0 for all.
pub const MARKER: &str = "__omp_unroll";

/// Leaves the markers that are in no loop, because inlining may yet put them in one.
pub fn attach(module: &Module<'_>) {
    // In a dev build the marker is still in `markers::unroll`, whose callers have the loops.
    for call in module.calls_to(MARKER) {
        let wrapper = call.function();
        if symbol::demangle(&wrapper.name()).starts_with("omp_device::markers::") {
            wrapper.calls().into_iter().for_each(|site| {
                _ = Builder::before(module, site).call(MARKER, call.ty(), &call.arguments())
            });
            call.erase();
        }
    }
    let mut flows = HashMap::new();
    for call in module.calls_to(MARKER) {
        let flow = flows.entry(call.function()).or_insert_with(|| Flow::of(call.function()));
        let Some(around) = flow.innermost_around(call.block()) else { continue };
        match call.operand(0).as_u64().expect("the count is a constant") as u32 {
            0 => module.set_loop_option(&around.latches, "llvm.loop.unroll.full", None),
            1 => module.disable_unrolling(&around.latches),
            count => module.set_loop_option(&around.latches, "llvm.loop.unroll.count", Some(count)),
        }
        call.erase();
    }
}

pub fn discard(module: &Module<'_>) {
    module.erase_calls(MARKER);
}

#[cfg(test)]
mod tests {
    use crate::testing;

    fn calls_after_unrolling(count: u32) -> usize {
        let module = testing::parse(&format!(
            "declare void @__omp_unroll(i32) declare void @work(i32)
             define void @f() {{
               entry: br label %body
               body: %i = phi i32 [0, %entry], [%next, %body]
               call void @__omp_unroll(i32 {count})
               call void @work(i32 %i)
               %next = add i32 %i, 1
               %more = icmp ult i32 %next, 600
               br i1 %more, label %body, label %exit
               exit: ret void
             }}"
        ));
        super::attach(&module);
        testing::folded(&module).matches("call void @").count()
    }

    #[test]
    fn loops_unroll_as_asked() {
        assert_eq!([0, 1, 3].map(calls_after_unrolling), [600, 1, 3]);
    }
}
