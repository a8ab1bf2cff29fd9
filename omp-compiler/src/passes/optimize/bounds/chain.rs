//! Several iterations in a row, with no checks and no test between them.

use super::{Candidate, loop_copy::LoopCopy};
use crate::{
    analysis::induction::Exit,
    llvm::{Block, Builder, Value},
};
use std::collections::HashMap;

pub struct Chain {
    /// Entered from outside and after each run. It has its phis, and lacks its branch.
    pub choice: Block,
    /// The phi in `choice` for each of the header's.
    pub state: HashMap<Value, Value>,
    pub copies: Vec<LoopCopy>,
    /// Where a run starts, and the block that goes back to `choice`.
    first: Block,
    pub last: Block,
}

impl Chain {
    /// `end` is the latch's exit. It takes over from the preheader, or from the chain that it comes `after`.
    pub fn new(of: &Candidate<'_>, count: u32, end: &Exit, after: Option<&Chain>) -> Chain {
        let &Candidate { module, body, latch, preheader, .. } = of;
        let header = body.header;
        let choice = header.terminator().function().append_block();
        let builder = Builder::at_end(module, choice);
        let entry: HashMap<_, _> =
            header.phis().into_iter().map(|phi| (phi, builder.phi(phi.ty()))).collect();
        let back = latch.successors().iter().position(|&next| next == header).expect("it is the latch");
        let mut state = entry.clone();
        let mut copies = Vec::<LoopCopy>::new();
        for _ in 0..count {
            let copy = LoopCopy::of_iteration(module, body, &state);
            of.checks.iter().for_each(|check| of.never_leave(copy.block(check.from), check));
            if let Some(previous) = copies.last() {
                of.never_leave(previous.block(latch), end);
                previous.block(latch).set_successor(back, copy.block(header));
            }
            state = of.state_from(latch).into_iter().map(|(phi, next)| (phi, copy.value(next))).collect();
            copies.push(copy);
        }
        let last = copies[copies.len() - 1].block(latch);
        last.set_successor(back, choice);
        let (from, before) =
            after.map_or_else(|| (preheader, of.state_from(preheader)), |it| (it.choice, it.state.clone()));
        for (phi, first) in before {
            entry[&phi].add_incoming(first, from);
            entry[&phi].add_incoming(state[&phi], last);
        }
        Chain { choice, state: entry, first: copies[0].block(header), copies, last }
    }

    /// A copy of the whole loop, for the iterations that the chain leaves.
    pub fn rest(&self, of: &Candidate<'_>) -> LoopCopy {
        LoopCopy::of_loop(of.module, of.body, self.choice, &self.state)
    }

    /// `builder` is at the end of `choice`. `condition` must mean that a whole run is left.
    pub fn start_if(&self, builder: &Builder<'_>, condition: Value, otherwise: Block) {
        builder.branch(condition, self.first, otherwise);
    }
}
