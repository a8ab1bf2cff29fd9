//! Software prefetching: a fused loop asks the cache for what a later trip of its unrolled copy will load.
//!
//! The loop's accumulators take so many registers that too few warps are resident to hide a cache miss. A team's warps
//! load much the same, so they share the work. For each array a thread prefetches one address: its warp decides which
//! of the loads, and its lane in which iteration.

use crate::{
    analysis::induction::AffineAddress,
    llvm::{Builder, Memory, Module, Opcode, Predicate, Space, Value},
    passes::lower::primitives::THREAD_ID,
};

/// Takes an address, a 32-bit offset from it, and whether to ask at all. A target may drop it.
pub const PREFETCH: &str = "__omp_prefetch";

/// How many trips ahead it prefetches.
const DISTANCE: u64 = 2;
/// With a stride shorter than a cache line, most loads hit anyway.
const LINE_BYTES: u64 = 128;

/// How far an unrolled loop has got. Each trip has `length` iterations, and `left` trips remain, the current one
/// included.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub length: u64,
    pub left: Value,
}

/// `addresses` are those of an array's loads, which have the same stride, and `pointer` is the first of them as a trip
/// starts. The builders stand before the loop, and at the start of a trip.
pub(super) fn insert(
    module: &Module<'_>,
    [before, inside]: [&Builder<'_>; 2],
    pointer: Value,
    addresses: &[AffineAddress],
    progress: Progress,
) {
    let AffineAddress { first, stride, .. } = addresses[0];
    let is_dense = stride.as_i64().is_some_and(|bytes| bytes.unsigned_abs() < LINE_BYTES);
    if is_dense || pointer.ty() != module.context.pointer(Space::Generic) {
        return;
    }
    let word = stride.ty();
    let int = module.context.int(32);
    let by = |opcode, value, constant| before.binary(opcode, value, word.constant(constant));
    let thread = before.cast(Opcode::ZExt, before.call(THREAD_ID, int, &[]), word);
    let load = by(Opcode::URem, by(Opcode::UDiv, thread, 32), addresses.len() as u64);
    let chosen = (0..).zip(addresses).fold(first, |other, (number, address)| {
        before.select(before.compare(Predicate::Eq, load, word.constant(number)), address.first, other)
    });
    let iteration = by(Opcode::Add, by(Opcode::URem, thread, progress.length), DISTANCE * progress.length);
    let gap = before.binary(Opcode::Sub, chosen, first);
    let ahead = before.binary(Opcode::Add, gap, before.binary(Opcode::Mul, iteration, stride));

    // The loop has hardly a register to spare, so an offset that needs two is given up.
    let offset = before.cast(Opcode::Trunc, ahead, int);
    let fits = before.compare(Predicate::Eq, before.cast(Opcode::SExt, offset, word), ahead);
    let offset = before.select(fits, offset, int.zero());

    // It asks only for what the loop does load, so never for memory that is not there.
    let will_come = inside.compare(Predicate::Ugt, progress.left, progress.left.ty().constant(DISTANCE));
    inside
        .call(PREFETCH, module.context.void(), &[pointer, offset, will_come])
        .limit_memory(Memory::Inaccessible);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    /// The offset that a thread asks for, if any, in a loop with loads at 0 and 128 and trips of four iterations.
    fn asked(thread: u64, stride: u64, left: u64) -> Option<i64> {
        let module = testing::parse("define void @run(ptr %array) { ret void }");
        let (function, word) = (module.function("run").unwrap(), module.context.int(64));
        let (array, builder) =
            (function.parameter(0), Builder::before(&module, function.first_instruction()));
        let addresses = [0, 128].map(|at| AffineAddress {
            array,
            first: word.constant(at),
            stride: word.constant(stride),
        });
        insert(&module, [&builder; 2], array, &addresses, Progress { length: 4, left: word.constant(left) });
        for id in module.calls_to(THREAD_ID) {
            id.replace(id.ty().constant(thread));
        }
        testing::folded(&module);
        let call = module.calls_to(PREFETCH).pop().filter(|call| call.operand(2).as_u64() == Some(1))?;
        call.operand(1).as_i64()
    }

    #[test]
    fn a_team_asks_for_every_load_of_a_trip_that_will_come() {
        let offsets = [0, 1, 3, 4, 32, 35, 64].map(|thread| asked(thread, 1000, 3).unwrap());
        assert_eq!(offsets, [8000, 9000, 11_000, 8000, 8128, 11_128, 8000]);
        assert_eq!(asked(1, 1000_u64.wrapping_neg(), 3), Some(-9000));
        assert_eq!([asked(0, 1000, 2), asked(0, 4, 3), asked(0, 1 << 30, 3)], [None, None, Some(0)]);
    }
}
