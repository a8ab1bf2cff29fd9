//! A short worksharing loop runs in batches without checks, so that a thread has several loads in flight.
//!
//! The original loop takes the iterations that are left over, and all of them if a check may fail.

use super::{Candidate, MAX_LIGHT_INSTRUCTIONS, unrolled::UnrolledLoop};
use crate::{
    analysis::induction::Proof,
    llvm::{Builder, Opcode, Predicate, TypeKind, Value},
    passes::optimize::loads_first,
};
use omp_abi::Mode;

/// The iterations in a batch. An SPMD kernel's grid gives each thread so many.
pub const SHORT: u32 = 4;
/// The most iterations in a long batch, and the most instructions.
const MAX_LONG: u64 = 16;
const MAX_LONG_INSTRUCTIONS: u64 = 640;
/// With so many bytes in flight for each thread of a full GPU, the memory is as busy as it can be.
const SATURATING_BYTES: u64 = 64;

impl Candidate<'_> {
    /// The batch sizes to build, longest first.
    ///
    /// A long batch pays only if a thread has many iterations. It does in a generic kernel, whose teams are small, and
    /// in a reduction, which shows as a loop that stores nothing. But a reduction fills the GPU, so it gains only if a
    /// short batch would leave too few bytes in flight.
    fn batch_sizes(&self, mode: Mode) -> Vec<u32> {
        let fitting = MAX_LONG_INSTRUCTIONS / self.instructions.len() as u64;
        let long =
            1 << (loads_first::MAX_BYTES / self.loaded_bytes()).min(fitting).clamp(1, MAX_LONG).ilog2();
        let is_narrow_reduction = u64::from(SHORT) * self.loaded_bytes() < SATURATING_BYTES
            && !self.instructions.iter().any(|it| it.is(Opcode::Store));
        let gains = mode == Mode::Generic || is_narrow_reduction;
        if gains && long > SHORT { vec![long, SHORT] } else { vec![SHORT] }
    }

    /// Whether the loop updates memory in place, and reads nothing that is known not to change. No load could then
    /// start early.
    fn loads_wait_for_stores(&self) -> bool {
        let all = |opcode| self.instructions.iter().filter(move |it| it.is(opcode));
        let is_stored_to = |load: &Value| all(Opcode::Store).any(|store| store.operand(1) == load.operand(0));
        all(Opcode::Load).any(is_stored_to) && !all(Opcode::Load).any(|load| load.is_marked("invariant.load"))
    }

    pub(super) fn batch(&self, mode: Mode) -> Option<()> {
        let module = self.module;
        let end =
            self.ends.iter().find(|end| end.from == self.latch && self.is_light(MAX_LIGHT_INSTRUCTIONS))?;
        (mode == Mode::Spmd || !self.loads_wait_for_stores()).then_some(())?;
        let before = Builder::before(module, self.preheader.terminator());
        let earlier = self.preheader.instructions();
        let mut proof = Proof::new(module, &before, self.body);
        let (counter, step) = proof.over_whole_range(end.test)?;
        let unproved = Vec::from_iter(self.checks.iter().copied().filter(|&check| !proof.passes(check)));
        (unproved.is_empty() || self.gathers(&unproved)).then_some(())?;
        let ty = step.ty();
        let sizes = self.batch_sizes(mode);
        let TypeKind::Int(bits) = ty.kind() else { return None };
        let longest_step = ty.constant((u64::MAX >> (64 - bits)) / u64::from(sizes[0]));
        proof.require(Predicate::Ule, step, longest_step);
        let is_safe = proof.holds();

        let mut loops = Vec::new();
        for &size in &sizes {
            loops.push(UnrolledLoop::new(self, size, end, loops.last()));
        }
        let remainder = loops[loops.len() - 1].remainder(self);
        let next =
            loops[1..].iter().map(|unrolled| unrolled.guard).chain([remainder.block(self.body.header)]);
        for ((unrolled, size), next) in loops.iter().zip(sizes).zip(next) {
            let span = before.freeze(before.binary(Opcode::Mul, step, ty.constant((size - 1).into())));
            let limit = before.call(&format!("llvm.usub.sat.{ty}"), ty, &[end.test.right, span]);
            // A batch may start below this.
            let limit = before.select(is_safe, before.freeze(limit), ty.zero());
            self.step_addresses(&before, unrolled);
            let builder = Builder::at_end(module, unrolled.guard);
            let fits = builder.compare(Predicate::Ult, unrolled.state[&counter], limit);
            unrolled.start_if(self, &builder, fits, &unproved, next);
            module.disable_unrolling(&[unrolled.last]);
        }
        module.disable_unrolling(&[remainder.block(self.latch)]);
        self.enter(module.context.int(1).constant(1), loops[0].guard);
        if mode == Mode::Spmd {
            self.bypass(self.preheader.instructions()[earlier.len() - 1], counter, end.test.right);
        }
        Some(())
    }

    /// If no thread has enough iterations for a batch, all go straight to the original loop. They skip the preheader's
    /// code from `set_up` on, which in a small launch would take longer than the work.
    fn bypass(&self, set_up: Value, counter: Value, limit: Value) {
        let entry = self.state_from(self.preheader);
        let head = self.module.split_before(set_up);
        let builder = Builder::reopen(self.module, head);
        let step = self.body.step_of(counter).expect("it counts");
        let span = builder.binary(Opcode::Mul, step, step.ty().constant((SHORT - 1).into()));
        let has_batch = builder.compare(Predicate::Ult, span, limit);
        builder.branch(builder.freeze(has_batch), self.preheader, self.body.header);
        entry.into_iter().for_each(|(phi, first)| phi.add_incoming(first, head));
        self.module.disable_unrolling(&[self.latch]);
    }

    /// Strength reduction: each iteration of a trip adds a stride to the addresses of the one before.
    pub(super) fn step_addresses(&self, before: &Builder<'_>, unrolled: &UnrolledLoop) {
        let mut proof = Proof::new(self.module, before, self.body);
        for &access in self.instructions.iter().filter(|it| it.is(Opcode::Load) || it.is(Opcode::Store)) {
            let place = usize::from(access.is(Opcode::Store));
            let address = access.operand(place);
            // The address of an access that was skipped may be poison.
            if self.body.is_invariant(address) || !self.flow.dominates(access.block(), self.latch) {
                continue;
            }
            // A constant stride is already an offset in the instruction.
            let Some(stride) = proof.stride(address).filter(|stride| stride.as_u64().is_none()) else {
                continue;
            };
            let mut last = unrolled.copies[0].value(address);
            for copied in unrolled.copies[1..].iter().map(|copy| copy.value(access)) {
                last = Builder::before(self.module, copied).index(last, stride);
                copied.set_operand(place, last);
            }
        }
    }
}
