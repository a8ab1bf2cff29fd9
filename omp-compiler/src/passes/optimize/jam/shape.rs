//! Chooses the size of a block from what its loop shares, and from the registers that it needs.

use super::{Axes, BOTH_AXES, Nest, axis};
use crate::{
    analysis::induction::check,
    llvm::{Module, Opcode, Value},
};

/// The rows and columns of a thread's block.
pub type Shape = [u8; 2];

/// The registers for the values that the members carry round the loop. The rest hold operands and addresses.
const MAX_CARRIED_WORDS: u64 = 64;
/// The most instructions in one iteration of the fused loop. More would not stay in the instruction cache.
const MAX_INSTRUCTIONS: u64 = 640;
/// The most members along an axis, and in all if each also loads something of its own.
const MAX_SIDE: u32 = 8;
const MAX_LOADING_MEMBERS: u32 = 8;

/// The registers for what each member carries round the loop, in a block that extends along `axes`.
fn carried_words(module: &Module<'_>, nest: &Nest<'_>, axes: Axes) -> u64 {
    let values = nest.inner.header.phis().into_iter().chain(nest.accumulator.map(|store| store.operand(0)));
    values.filter(|&it| nest.axes_of(it) & axes == axes).map(|it| module.size_of(it.ty()).div_ceil(4)).sum()
}

/// How many teams a multiprocessor should hold. Two leave a thread 128 registers, and three leave it 80.
pub(super) fn resident_teams(module: &Module<'_>, nest: &Nest<'_>, shape: Shape) -> u32 {
    let axes = Axes::from(shape[0] > 1) | Axes::from(shape[1] > 1) << 1;
    if carried_words(module, nest, axes) * u64::from(shape[0] * shape[1]) <= MAX_CARRIED_WORDS / 8 {
        3
    } else {
        2
    }
}

pub(super) fn choose(module: &Module<'_>, nest: &Nest<'_>) -> Vec<Shape> {
    let code = nest.inner.instructions();
    let code = Vec::from_iter(code.filter(|it| nest.axes.contains_key(it)));
    let loads =
        || code.iter().copied().filter(|it| it.is(Opcode::Load) && !nest.inner.is_invariant(it.operand(0)));
    // Members stay in lockstep only if they branch alike.
    let branches = nest.inner.blocks.iter().filter(|&&block| check(nest.inner, block).is_none());
    let divergent = branches.fold(0, |all, block| all | nest.axes_of(block.terminator()));
    let gains = |bit: &Axes| divergent & bit == 0 && loads().any(|load| nest.axes_of(load) & bit == 0);
    let axes: Axes = nest.markers.iter().map(|&marker| 1 << axis(marker)).filter(gains).sum();
    // Each member needs an accumulator of its own.
    if axes == 0 || nest.accumulator.is_some_and(|store| nest.axes_of(store.operand(1)) & axes != axes) {
        return Vec::new();
    }

    let is_own = |value: &Value| nest.axes_of(*value) & axes == axes;
    let carried = carried_words(module, nest, axes);
    let work = code.iter().filter(|it| is_own(it) && !it.is(Opcode::Phi)).count() as u64;
    // Wide accumulators have wide operands, which need registers too.
    let room = if carried > 1 { MAX_CARRIED_WORDS / 2 } else { MAX_CARRIED_WORDS };
    let mut most = (room / carried.max(1)).min(MAX_INSTRUCTIONS / work.max(1)) as u32;
    if loads().any(|load| is_own(&load)) {
        most = most.min(MAX_LOADING_MEMBERS);
    }
    // Along one axis the threads are few and the work is mostly arithmetic, so a long block gains little.
    let side = if axes == BOTH_AXES { MAX_SIDE } else { MAX_SIDE / 2 };
    let fitting = |most: u32| {
        let mut shape: Shape = [1, 1];
        for axis in [0, 1].repeat(side.ilog2() as usize).into_iter().filter(|axis| axes >> axis & 1 != 0) {
            if u32::from(2 * shape[0] * shape[1]) <= most {
                shape[axis] *= 2;
            }
        }
        shape
    };
    // A smaller block is for launches that the first would not fill the GPU with.
    let first = fitting(most);
    let second = fitting(u32::from(first[0] * first[1]) / if axes == BOTH_AXES { 4 } else { 2 });
    [first, second].into_iter().filter(|&shape| shape != [1, 1]).collect()
}
