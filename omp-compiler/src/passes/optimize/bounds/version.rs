//! Loop versioning: a loop with a constant step gets a copy without the checks that can be made before it.

use super::{Candidate, MAX_LIGHT_INSTRUCTIONS, loop_copy::LoopCopy, unrolled::UnrolledLoop};
use crate::{
    analysis::induction::{Check, Exit, Proof},
    llvm::{Block, Builder, Opcode, Predicate, Value},
};

/// The longest body that is unrolled four times, and the most bytes that a gather may load in sixteen iterations if it
/// is to be unrolled that far.
const MAX_UNROLLED_INSTRUCTIONS: usize = 200;
const MAX_GATHER_BYTES: u64 = 320;
/// The most instructions that all the iterations of a fused loop may have, if it is to be unrolled fully.
const MAX_STRAIGHT_INSTRUCTIONS: u64 = 8000;

/// When the copy runs several iterations in a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unrolling {
    Always,
    /// For vector loads, or to test a gather's indices together. Otherwise it is left to LLVM.
    IfItSavesLoads,
    /// For vector loads, however long the loop is. It has no effects, so it may give up and needs no checked copy.
    Fused,
}

impl Candidate<'_> {
    pub(super) fn version(&self, unrolling: Unrolling) -> Option<()> {
        let flow = self.flow;
        // With no checks to remove, a copy is only for vector loads. A loop with `#[unroll]` is not unrolled for those.
        let may_vectorise = match unrolling {
            Unrolling::Always => false,
            Unrolling::IfItSavesLoads => !self.latch.terminator().is_marked("llvm.loop"),
            Unrolling::Fused => true,
        };
        (may_vectorise || !self.checks.is_empty()).then_some(())?;
        let builder = Builder::before(self.module, self.preheader.terminator());
        let mut proof = Proof::new(self.module, &builder, self.body);
        let mut ends = self.ends.iter().filter(|end| flow.dominates(end.from, self.latch));
        let (end, leaves_at) = ends.find_map(|end| Some((end, proof.leaves_at(end.test)?)))?;
        let before_last = builder.binary(Opcode::Sub, leaves_at, leaves_at.ty().constant(1));
        let (proved, unproved): (Vec<Check>, Vec<Check>) = self.checks.iter().partition(|check| {
            // The iteration that leaves does not get to the checks behind the exit.
            proof.last = Some(if flow.dominates(end.from, check.from) { before_last } else { leaves_at });
            proof.passes(**check)
        });
        let is_safe = proof.holds();
        let first_check = self.checks.first().filter(|_| unrolling == Unrolling::Fused);
        let can_unroll =
            |longest| end.from == self.latch && self.is_light(longest) && self.can_look_ahead(&unproved);
        let factor = match unrolling {
            _ if !unproved.is_empty() => 0,
            Unrolling::IfItSavesLoads if can_unroll(MAX_LIGHT_INSTRUCTIONS) => self.unroll_factor(),
            Unrolling::Fused if can_unroll(usize::MAX) => self.fused_unroll_factor(),
            _ => 0,
        };
        let vector_loads = self.vector_loads(&mut proof, factor, unrolling);
        let (remainder, entry) = match unrolling {
            _ if !vector_loads.is_empty() => self.vectorise(&builder, end, leaves_at, factor, &vector_loads),
            Unrolling::Always if can_unroll(MAX_UNROLLED_INSTRUCTIONS) => {
                self.unroll(&builder, end, leaves_at, &[4], &unproved)
            }
            Unrolling::IfItSavesLoads if self.gathers(&unproved) && can_unroll(MAX_LIGHT_INSTRUCTIONS) => {
                let sizes: &[_] =
                    if 16 * self.loaded_bytes() <= MAX_GATHER_BYTES { &[16, 8, 4] } else { &[4] };
                self.unroll(&builder, end, leaves_at, sizes, &unproved)
            }
            _ => {
                proved.first()?;
                let state = self.state_from(self.preheader);
                let copy = LoopCopy::of_loop(self.module, self.body, self.preheader, &state);
                let header = copy.block(self.body.header);
                (copy, header)
            }
        };
        if unrolling == Unrolling::Fused {
            // Once it is straight code, members also share what they load in different iterations, as in a convolution.
            let is_short = |last| last < MAX_STRAIGHT_INSTRUCTIONS / self.instructions.len() as u64;
            let latch = [remainder.block(self.latch)];
            if leaves_at.as_u64().is_some_and(is_short) {
                self.module.set_loop_option(&latch, "llvm.loop.unroll.full", None);
            } else if factor != 0 {
                self.module.set_loop_option(&latch, "llvm.loop.unroll.count", Some(factor));
            }
        }
        first_check.inspect(|check| self.never_leave(check.from, !check.stays_if));
        proved.into_iter().for_each(|check| self.never_leave(remainder.block(check.from), check.stays_if));
        self.module.set_loop_option(&[self.latch], "llvm.loop.unroll.runtime.disable", None);
        self.enter(is_safe, entry);
        Some(())
    }

    /// Unrolled loops with these factors, largest first. Returns the remainder loop, and the block to enter by.
    fn unroll(
        &self,
        before: &Builder<'_>,
        end: &Exit,
        leaves_at: Value,
        sizes: &[u32],
        unproved: &[Check],
    ) -> (LoopCopy, Block) {
        let mut loops = Vec::new();
        for &size in sizes {
            let mut unrolled = UnrolledLoop::new(self, size, end, loops.last());
            unrolled.step_products(self, before);
            loops.push(unrolled);
        }
        let remainder = loops[loops.len() - 1].remainder(self);
        let next =
            loops[1..].iter().map(|unrolled| unrolled.guard).chain([remainder.block(self.body.header)]);
        // How many iterations follow the one that is about to start.
        let (mut following, mut from) = (before.freeze(leaves_at), self.preheader);
        for ((unrolled, &size), next) in loops.iter().zip(sizes).zip(next) {
            let builder = Builder::at_end(self.module, unrolled.guard);
            let word = leaves_at.ty();
            let left = builder.phi(word);
            left.add_incoming(following, from);
            left.add_incoming(builder.binary(Opcode::Sub, left, word.constant(size.into())), unrolled.last);
            let fits = builder.compare(Predicate::Uge, left, word.constant((size - 1).into()));
            unrolled.start_if(self, &builder, fits, unproved, next);
            if !unrolled.steps.is_empty() || self.gathers(unproved) {
                unrolled.hide_counters(self);
            }
            self.module.disable_unrolling(&[unrolled.last]);
            (following, from) = (left, unrolled.skip);
        }
        self.module.disable_unrolling(&[remainder.block(self.latch)]);
        (remainder, loops[0].guard)
    }
}
