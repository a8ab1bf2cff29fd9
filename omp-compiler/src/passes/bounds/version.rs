//! A loop with a constant step gets a copy without checks.
//!
//! A short one that only reads also gets up to sixteen iterations in a row, for when its consecutive loads are aligned
//! well enough to become vector loads.

use super::{Candidate, chain::Chain, loop_copy::LoopCopy};
use crate::{
    analysis::induction::{Exit, Proof},
    llvm::{Block, Builder, Opcode, Predicate, Value},
};

/// The most bytes that a chain for vector loads may load. It has from 8 to 16 iterations.
pub const RUN_BYTES: u64 = 128;
const VECTOR_BYTES: u64 = 16;

impl Candidate<'_> {
    pub(super) fn version(&self) -> Option<()> {
        let flow = self.flow;
        self.checks.first()?;
        let builder = Builder::before(self.module, self.preheader.terminator());
        let mut proof = Proof::new(self.module, &builder, self.body);
        let mut ends = self.ends.iter().filter(|end| flow.dominates(end.from, self.latch));
        let (end, leaves_at) = ends.find_map(|end| Some((end, proof.leaves_at(end)?)))?;
        let mut proven = Vec::new();
        for check in &self.checks {
            // The iteration that leaves does not get to the checks behind the exit.
            let is_behind = flow.dominates(end.from, check.from);
            proof.last =
                Some(builder.binary(Opcode::Sub, leaves_at, leaves_at.ty().constant(is_behind.into())));
            let known = proof.conditions.len();
            match proof.passes(check) {
                Some(()) => proven.push(check),
                None => proof.conditions.truncate(known),
            }
        }
        proven.first()?;
        let is_safe = proof.holds();
        let streams = if end.from == self.latch && self.is_light(proven.len()) {
            self.streams(&mut proof)
        } else {
            Vec::new()
        };
        let (unchecked, entry) = if streams.is_empty() {
            let copy =
                LoopCopy::of_loop(self.module, self.body, self.preheader, &self.state_from(self.preheader));
            let header = copy.block(self.body.header);
            (copy, header)
        } else {
            self.vectorise(&builder, end, leaves_at, &streams)
        };
        proven.into_iter().for_each(|check| self.never_leave(unchecked.block(check.from), check));
        self.module.set_loop_option(&[self.latch], "llvm.loop.unroll.runtime.disable", None);
        self.enter(is_safe, entry);
        Some(())
    }

    /// A multiple of 4, so that each run starts as well aligned as the one before.
    fn run_length(&self) -> u32 {
        (RUN_BYTES / self.loaded_bytes()).min(16) as u32 / 4 * 4
    }

    /// The loads that walk through consecutive elements, each with its first address. None if the loop stores.
    fn streams(&self, proof: &mut Proof<'_>) -> Vec<(Value, Value)> {
        if self.run_length() < 8
            || self.instructions.iter().any(|it| it.is(Opcode::Store) || it.ordering().is_some())
        {
            return Vec::new();
        }
        let loads = self.instructions.iter().filter(|it| it.is(Opcode::Load) && !it.is_volatile());
        let narrow = loads.filter(|load| [4, 8].contains(&self.module.size_of(load.ty())));
        narrow.filter_map(|&load| Some((load, proof.first_of_consecutive(load)?))).collect()
    }

    /// Chains iterations for when the streams start on a vector's boundary, and tells LLVM of that, so that it merges
    /// their loads. Returns the loop for the other iterations, and the way in.
    fn vectorise(
        &self,
        before: &Builder<'_>,
        end: &Exit,
        leaves_at: Value,
        streams: &[(Value, Value)],
    ) -> (LoopCopy, Block) {
        let word = leaves_at.ty();
        let addresses = streams.iter().map(|&(_, first)| before.cast(Opcode::PtrToInt, first, word));
        let all = addresses.fold(word.zero(), |all, address| before.binary(Opcode::Or, all, address));
        let misalignment = before.binary(Opcode::And, all, word.constant(VECTOR_BYTES - 1));
        let is_aligned = before.freeze(before.compare(Predicate::Eq, misalignment, word.zero()));
        // The last iteration is left over, so that the chain needs no exit of its own.
        let runs =
            before.binary(Opcode::UDiv, before.freeze(leaves_at), word.constant(self.run_length().into()));
        let runs = before.select(is_aligned, runs, word.zero());

        let chain = Chain::new(self, self.run_length(), end, None);
        let rest = chain.rest(self);
        for (copy, index) in chain.copies.iter().zip(0_u64..) {
            for &(load, _) in streams
                .iter()
                .filter(|(load, _)| (index * self.module.size_of(load.ty())).is_multiple_of(VECTOR_BYTES))
            {
                copy.value(load).set_alignment(VECTOR_BYTES);
            }
        }
        self.never_leave(chain.last, end);
        let builder = Builder::at_end(self.module, chain.choice);
        let left = builder.phi(word);
        left.add_incoming(runs, self.preheader);
        left.add_incoming(builder.binary(Opcode::Sub, left, word.constant(1)), chain.last);
        chain.start_if(
            &builder,
            builder.compare(Predicate::Ne, left, word.zero()),
            rest.block(self.body.header),
        );
        self.module.set_loop_option(&[chain.last], "llvm.loop.unroll.runtime.disable", None);
        (rest, chain.choice)
    }
}
