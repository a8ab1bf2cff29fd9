//! Hides a generic kernel's worksharing counters from the code generator's strength reduction.
//!
//! Strength reduction gives every address in a loop, and in the loops inside it, a register pair that moves with the
//! counter. A worksharing loop runs a few times at most, so this saves nothing, and the registers halve the occupancy.

use crate::{
    analysis::loops::Flow,
    llvm::{Builder, Kind, Module, Opcode, Value},
};
use std::collections::HashMap;

/// It must come after the optimiser, which would see through the `freeze`.
pub fn run(module: &Module<'_>, kernel: Value) {
    for body in Flow::of(kernel).loops {
        for counter in body.header.phis() {
            // A block with two edges to the header must give the same value on both.
            let mut hidden = HashMap::new();
            for (index, (next, from)) in counter.incoming().into_iter().enumerate() {
                // A worksharing loop steps by the number of teams or threads.
                let is_step = |it: Value| body.is_invariant(it) && it.kind() != Kind::Int;
                if body.contains(from) && next.is(Opcode::Add) && next.operands().into_iter().any(is_step) {
                    let hide = || Builder::before(module, from.terminator()).freeze(next);
                    counter.set_operand(index, *hidden.entry(from).or_insert_with(hide));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing;

    fn ptx_of_loop(step: &str, is_hidden: bool) -> String {
        let module = testing::parse(&format!(
            "define void @kernel(ptr %a, i64 %n, i64 %step) {{
               entry: br label %body
               body: %i = phi i64 [0, %entry], [%next, %body]
               %p = getelementptr i32, ptr %a, i64 %i  store i32 0, ptr %p
               %next = add i64 %i, {step}  %more = icmp ult i64 %next, %n  br i1 %more, label %body, label %done
               done: ret void
             }}"
        ));
        if is_hidden {
            super::run(&module, module.function("kernel").unwrap());
        }
        testing::ptx(&module)
    }

    #[test]
    fn only_a_counter_with_a_run_time_step_keeps_its_multiplication() {
        let scales_in_loop = |ptx: String| ptx.split_once("$L__BB0_1:").unwrap().1.contains("shl.b64");
        let cases = [("%step", false), ("%step", true), ("3", true)];
        assert_eq!(
            cases.map(|(step, is_hidden)| scales_in_loop(ptx_of_loop(step, is_hidden))),
            [false, true, false]
        );
    }
}
