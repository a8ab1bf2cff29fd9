//! A loop with a constant step gets a copy without checks.

use super::{Candidate, loop_copy::LoopCopy};
use crate::{
    analysis::induction::Proof,
    llvm::{Builder, Opcode},
};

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
}
