//! In an unrolled loop, starts all the loads before anything else, if nothing in the loop can change their data.
//!
//! Unrolling leaves each load next to its use. ptxas, which saves registers, then keeps only two or three in
//! flight, and the loop waits on memory. It follows the order that it is given, unless it unrolls the loop again.

use super::{bounds::RUN_BYTES, describe::limit_threads};
use crate::{
    analysis::loops::Flow,
    llvm::{Attribute, Builder, Kind, Module, Opcode, Position, Value},
};
use std::collections::HashSet;

/// How many loads make it worthwhile, and the most bytes of registers that they may take.
const MIN_LOADS: usize = 4;
pub const MAX_BYTES: u64 = 64;
/// A longer kernel may need more registers than a full team can have.
const MAX_KERNEL_INSTRUCTIONS: usize = 600;

pub fn run(module: &Module<'_>, kernel: Value) {
    for body in Flow::of(kernel).innermost() {
        // A batch of a worksharing loop has its test in a block of its own.
        let ([block] | [_, block]) = body.blocks[..] else { continue };
        let all = block.instructions();
        let inner = &all[block.phis().len()..all.len() - 1];
        let loads: Vec<_> = inner.iter().filter(|it| it.is(Opcode::Load)).collect();
        let bytes: u64 = loads.iter().map(|load| module.size_of(load.ty())).sum();
        let may_change = inner.iter().any(|it| it.is(Opcode::Store))
            && !loads.iter().all(|load| load.is_marked("invariant.load"));
        // The iterations that `bounds` has chained for vector loads, which alone are more aligned than their size.
        let is_chain = !may_change && loads.iter().any(|load| load.alignment() > module.size_of(load.ty()));
        let room = if is_chain { RUN_BYTES } else { MAX_BYTES };
        if loads.len() < MIN_LOADS || bytes > room || may_change || !inner.iter().copied().all(is_plain) {
            continue;
        }
        let mut first = HashSet::new();
        for &instruction in inner.iter().rev() {
            if instruction.is(Opcode::Load) || first.contains(&instruction) {
                first.insert(instruction);
                first.extend(instruction.operands());
            }
        }
        let builder = Builder::before(module, block.terminator());
        inner.iter().filter(|it| !first.contains(it)).for_each(|&instruction| builder.take(instruction));
        module.set_loop_option(&body.latches, "llvm.loop.unroll.disable", None);
        if bytes > MAX_BYTES {
            free_registers(kernel);
        }
    }
}

/// Tells ptxas that one full team on a multiprocessor will do, so that it takes the registers for the loads.
fn free_registers(kernel: Value) {
    if !kernel.has_text_attribute("nvvm.maxntid") && kernel.instructions().len() <= MAX_KERNEL_INSTRUCTIONS {
        limit_threads(kernel, omp_abi::MAX_THREADS.into());
        kernel.add_attribute(Position::Function, Attribute::Text("nvvm.minctasm", "1"));
    }
}

/// Whether it is arithmetic, or a load or store that no other thread is meant to see in any order.
fn is_plain(instruction: Value) -> bool {
    match instruction.opcode() {
        Some(Opcode::Load | Opcode::Store) => instruction.ordering().is_none() && !instruction.is_volatile(),
        Some(Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Fence) => false,
        Some(Opcode::Call) => {
            let function = instruction.callee().filter(|callee| callee.kind() == Kind::Function);
            let declared = function.unwrap_or(instruction);
            declared.attribute(Position::Function, "memory") == Some(0) && !declared.has_flag("convergent")
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use crate::testing;

    /// The order of loads (`L`) and additions (`+`) in a loop that gathers four numbers and does `more`.
    /// Each load ends in `mark`.
    fn order(mark: &str, more: &str) -> String {
        let gather = |n: usize| {
            format!(
                "%p{n} = getelementptr i32, ptr %p, i64 {n}  %i{n} = load i32, ptr %p{n} {mark}
                 %q{n} = getelementptr float, ptr %x, i32 %i{n}  %v{n} = load float, ptr %q{n} {mark}
                 %s{} = fadd float %s{n}, %v{n}\n",
                n + 1
            )
        };
        let module = testing::parse(&format!(
            "define float @kernel(ptr %first, ptr %x) {{
               entry: br label %body
               body: %p = phi ptr [%first, %entry], [%next, %body]  %s0 = phi float [0.0, %entry], [%s4, %body]
               {} {more}
               %next = getelementptr i32, ptr %p, i64 4
               %more = fcmp olt float %s4, 9.0  br i1 %more, label %body, label %done
               done: ret float %s4
             }} !0 = !{{}}",
            (0..4).map(gather).collect::<String>()
        ));
        super::run(&module, module.function("kernel").unwrap());
        let symbol = |word| [("load", 'L'), ("fadd", '+')].into_iter().find(|it| it.0 == word).map(|it| it.1);
        testing::text(&module).split(' ').filter_map(symbol).collect()
    }

    #[test]
    fn loads_and_their_addresses_come_first_unless_a_store_may_change_them() {
        let (store, invariant) = ("store float %s2, ptr %x", ", !invariant.load !0");
        assert_eq!([order("", ""), order(invariant, store)], ["LLLLLLLL++++"; 2]);
        assert_eq!([order("", store), order(invariant, "fence seq_cst")], ["LL+LL+LL+LL+"; 2]);
    }

    #[test]
    fn only_a_chain_for_vector_loads_may_take_more_registers() {
        let is_freed = |align: u32| {
            let load = |n| {
                format!(
                    "%p{n} = getelementptr i64, ptr %p, i64 {n}  %x{n} = load i64, ptr %p{n}, align {align}\n"
                )
            };
            let loads: String = (0..16).map(load).collect();
            let module = testing::parse(&format!(
                "define void @kernel(ptr %p) {{ br label %body  body: {loads} br label %body }}"
            ));
            super::run(&module, module.function("kernel").unwrap());
            testing::text(&module).contains("nvvm.minctasm")
        };
        assert_eq!([8, 16].map(is_freed), [false, true]);
    }
}
