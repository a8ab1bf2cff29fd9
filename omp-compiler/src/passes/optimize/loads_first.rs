//! In an unrolled loop, starts all the loads before anything else, if nothing in the loop can change their data.
//!
//! Unrolling leaves each load next to its use. ptxas, which saves registers, then keeps only two or three in
//! flight, and the loop waits on memory. It follows the order that it is given, unless it unrolls the loop again.

use super::bounds::{MAX_UNROLLED_BYTES, PREFETCH};
use crate::{
    analysis::loops::{Flow, Loop},
    llvm::{Block, Builder, Module, Opcode, Value},
    passes::lower::describe::{limit_threads, require_resident_teams},
};
use omp_abi::{MAX_THREADS, Mode};
use std::collections::HashSet;

/// How many loads make it worthwhile, and the most bytes of registers that they may take.
const MIN_LOADS: usize = 4;
pub const MAX_BYTES: u64 = 64;
const MAX_BATCH_BYTES: u64 = 256;
const MAX_FUSED_BYTES: u64 = 192;
/// In a generic kernel, ptxas breaks up so many loads unless it has registers to spare.
const MIN_LONG_LOADS: usize = 8;
/// The same number for a batch of a worksharing loop.
const MIN_BATCH_LOADS: usize = 12;

pub fn run(module: &Module<'_>, kernel: Value, mode: Mode) {
    for (block, inner) in latches(kernel) {
        let loads: Vec<_> = inner.iter().filter(|it| it.is(Opcode::Load)).collect();
        let bytes: u64 = loads.iter().map(|load| module.size_of(load.ty())).sum();
        let may_change = inner.iter().any(|it| it.is(Opcode::Store))
            && !loads.iter().all(|load| load.is_marked("invariant.load"));
        // Only the loads that `bounds` has prepared for merging into vectors are more aligned than their size.
        let has_vector_loads =
            !may_change && loads.iter().any(|load| load.alignment() > module.size_of(load.ty()));
        // Several iterations of a parallel loop, which would each wait for memory in turn.
        let is_batch = inner.iter().filter(|it| it.is(Opcode::Store)).count() >= MIN_LOADS;
        let room = if is_batch {
            MAX_BATCH_BYTES
        } else if has_vector_loads {
            MAX_UNROLLED_BYTES
        } else {
            MAX_BYTES
        };
        if loads.len() < MIN_LOADS || bytes > room || may_change || !inner.iter().copied().all(is_plain) {
            continue;
        }
        reorder(module, block, &inner);
        module.disable_unrolling(&[block]);
        // The register limit is lifted only for a kernel of up to so many instructions. A longer one may need more
        // registers than a full team can have. A generic kernel may be longer, as its regions use the same registers in
        // turn.
        let longest_kernel = match mode {
            Mode::Generic if bytes > MAX_BYTES || loads.len() >= MIN_LONG_LOADS => 1500,
            Mode::Spmd if is_batch && loads.len() >= MIN_BATCH_LOADS && block.instructions().len() <= 200 => {
                1000
            }
            Mode::Spmd if bytes > MAX_BYTES && !is_batch => 600,
            _ => 0,
        };
        if kernel.instructions().len() <= longest_kernel {
            // A full team leaves each thread 64 registers, and three quarters of one leave it 80.
            free_registers(
                kernel,
                if bytes > MAX_UNROLLED_BYTES { MAX_THREADS / 4 * 3 } else { MAX_THREADS },
            );
        }
    }
}

/// For a jammed kernel, in place of [`run`]. Only a block of wide elements has the registers to load all at once.
pub fn run_jammed(module: &Module<'_>, kernel: Value) {
    for (block, inner) in latches(kernel) {
        let sizes =
            Vec::from_iter(inner.iter().filter(|it| it.is(Opcode::Load)).map(|it| module.size_of(it.ty())));
        let fits = sizes.iter().all(|&size| size >= 8) && sizes.iter().sum::<u64>() <= MAX_FUSED_BYTES;
        let only_reads = |&it: &Value| is_prefetch(it) || (is_plain(it) && !it.is(Opcode::Store));
        if sizes.len() >= MIN_LOADS && fits && inner.iter().all(only_reads) {
            reorder(module, block, &inner);
        }
    }
}

/// The latch of each innermost loop that has only one, with its instructions between its phis and its terminator. A
/// batch of a worksharing loop has its tests in blocks before that.
fn latches(kernel: Value) -> Vec<(Block, Vec<Value>)> {
    let with_code = |body: &Loop| {
        let [block] = body.latches[..] else { return None };
        let all = block.instructions();
        Some((block, all[block.phis().len()..all.len() - 1].to_vec()))
    };
    Flow::of(kernel).innermost().filter_map(with_code).collect()
}

fn is_prefetch(instruction: Value) -> bool {
    instruction.callee_starts_with(PREFETCH)
}

/// Moves those of a block's `inner` instructions that no load needs to its end.
fn reorder(module: &Module<'_>, block: Block, inner: &[Value]) {
    let mut first = HashSet::new();
    for &instruction in inner.iter().rev() {
        if instruction.is(Opcode::Load) || is_prefetch(instruction) || first.contains(&instruction) {
            first.insert(instruction);
            first.extend(instruction.operands());
        }
    }
    let builder = Builder::before(module, block.terminator());
    inner.iter().filter(|it| !first.contains(it)).for_each(|&instruction| builder.move_here(instruction));
}

/// Tells ptxas that one team of so many threads on a multiprocessor will do, so that it takes the registers for the
/// loads.
fn free_registers(kernel: Value, threads: u32) {
    if !kernel.has_text_attribute("nvvm.maxntid") {
        limit_threads(kernel, threads.into());
        require_resident_teams(kernel, 1);
    }
}

/// Whether it is arithmetic, or a load or store that no other thread is meant to see in any order.
fn is_plain(instruction: Value) -> bool {
    match instruction.opcode() {
        Some(Opcode::Load | Opcode::Store) => instruction.is_simple(),
        Some(Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Fence) => false,
        Some(Opcode::Call) => instruction.is_pure_call() && !instruction.is_lifetime_marker(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use crate::testing;
    use omp_abi::Mode;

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
        super::run(&module, module.function("kernel").unwrap(), Mode::Spmd);
        loads_and_additions(&testing::text(&module))
    }

    fn loads_and_additions(text: &str) -> String {
        let symbol = |word| [("load", 'L'), ("fadd", '+')].into_iter().find(|it| it.0 == word).map(|it| it.1);
        text.split(' ').filter_map(symbol).collect()
    }

    #[test]
    fn loads_and_their_addresses_come_first_unless_a_store_may_change_them() {
        let (store, invariant) = ("store float %s2, ptr %x", ", !invariant.load !0");
        let hint = "call void @llvm.assume(i1 true)";
        assert_eq!([order("", ""), order(invariant, store), order("", hint)], ["LLLLLLLL++++"; 3]);
        assert_eq!([order("", store), order(invariant, "fence seq_cst")], ["LL+LL+LL+LL+"; 2]);
    }

    #[test]
    fn a_fused_loop_loads_first_only_if_its_elements_are_wide() {
        let order = |ty: &str| {
            let term =
                |n: usize| format!("%v{n} = load {ty}, ptr %p  %s{} = fadd {ty} %s{n}, %v{n}\n", n + 1);
            let module = testing::parse(&format!(
                "define {ty} @kernel(ptr %p) {{
                   entry: br label %body
                   body: %s0 = phi {ty} [0.0, %entry], [%s4, %body]  {}
                   %more = fcmp olt {ty} %s4, 9.0  br i1 %more, label %body, label %done
                   done: ret {ty} %s4
                 }}",
                (0..4).map(term).collect::<String>()
            ));
            super::run_jammed(&module, module.function("kernel").unwrap());
            loads_and_additions(&testing::text(&module))
        };
        assert_eq!([order("double"), order("float")], ["LLLL++++", "L+L+L+L+"]);
    }

    #[test]
    fn only_vector_loads_or_a_long_batch_may_take_more_registers() {
        let is_freed = |(count, align, mode)| {
            let load = |n| {
                format!(
                    "%p{n} = getelementptr i64, ptr %p, i64 {n}  %x{n} = load i64, ptr %p{n}, align {align}\n"
                )
            };
            let loads: String = (0..count).map(load).collect();
            let module = testing::parse(&format!(
                "define void @kernel(ptr %p) {{ br label %body  body: {loads} br label %body }}"
            ));
            super::run(&module, module.function("kernel").unwrap(), mode);
            testing::text(&module).contains("nvvm.minctasm")
        };
        assert_eq!([(16, 8, Mode::Spmd), (16, 16, Mode::Spmd)].map(is_freed), [false, true]);
        assert_eq!(
            [(8, 8, Mode::Spmd), (8, 8, Mode::Generic), (4, 8, Mode::Generic)].map(is_freed),
            [false, true, false]
        );
    }
}
