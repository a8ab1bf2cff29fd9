//! An unrolled copy of a loop. One *trip* round it runs several iterations, with no checks and no exit test between
//! them. A remainder loop takes the iterations that are left.

use super::{Candidate, loop_copy::LoopCopy};
use crate::{
    analysis::induction::{Check, Exit, Proof},
    llvm::{Block, Builder, Opcode, Value},
};
use std::collections::HashMap;

pub struct UnrolledLoop {
    /// Decides whether to make another trip. It has its phis, and [`UnrolledLoop::start_if`] adds its branch.
    pub guard: Block,
    /// Where control goes when no further trip can be made. `start_if` adds its jump.
    pub skip: Block,
    /// The phi in `guard` for each phi of the original header.
    pub state: HashMap<Value, Value>,
    pub copies: Vec<LoopCopy>,
    /// The products that an iteration gets by adding to those of the iteration before, each with what is added.
    pub steps: HashMap<Value, Value>,
    /// Where a trip starts, and the block that goes back to `guard`.
    pub first: Block,
    pub last: Block,
}

impl UnrolledLoop {
    /// Makes `count` copies of the body. `end` is the latch's exit. The new loop is entered from the preheader, or from
    /// the unrolled loop that it comes `after`.
    pub fn new(of: &Candidate<'_>, count: u32, end: &Exit, after: Option<&UnrolledLoop>) -> UnrolledLoop {
        let &Candidate { module, body, latch, preheader, .. } = of;
        let header = body.header;
        let guard = header.function().append_block();
        let builder = Builder::at_end(module, guard);
        let entry: HashMap<_, _> =
            header.phis().into_iter().map(|phi| (phi, builder.phi(phi.ty()))).collect();
        let back = latch.successors().iter().position(|&next| next == header).expect("it is the latch");
        let mut state = entry.clone();
        let mut copies = Vec::<LoopCopy>::new();
        for _ in 0..count {
            let copy = LoopCopy::of_iteration(module, body, &state);
            of.checks.iter().for_each(|check| of.never_leave(copy.block(check.from), check.stays_if));
            if let Some(previous) = copies.last() {
                of.never_leave(previous.block(latch), end.stays_if);
                previous.block(latch).set_successor(back, copy.block(header));
            }
            state = of.state_from(latch).into_iter().map(|(phi, next)| (phi, copy.value(next))).collect();
            copies.push(copy);
        }
        let last = copies[copies.len() - 1].block(latch);
        last.set_successor(back, guard);
        let (from, before) =
            after.map_or_else(|| (preheader, of.state_from(preheader)), |it| (it.skip, it.state.clone()));
        for (phi, first) in before {
            entry[&phi].add_incoming(first, from);
            entry[&phi].add_incoming(state[&phi], last);
        }
        UnrolledLoop {
            guard,
            skip: header.function().append_block(),
            state: entry,
            first: copies[0].block(header),
            copies,
            steps: HashMap::new(),
            last,
        }
    }

    /// Strength reduction: only the first iteration multiplies its counters. `before` stands before the loop.
    pub fn step_products(&mut self, of: &Candidate<'_>, before: &Builder<'_>) {
        let mut proof = Proof::new(of.module, before, of.body);
        for &product in of.instructions.iter().filter(|it| it.is(Opcode::Mul)) {
            let always_runs = of.flow.dominates(product.block(), of.latch);
            let Some(step) = proof.step(product).filter(|_| always_runs) else { continue };
            let mut last = self.copies[0].value(product);
            for copied in self.copies[1..].iter().map(|copy| copy.value(product)) {
                last = Builder::before(of.module, copied).binary(Opcode::Add, last, step);
                copied.replace_uses(last);
            }
            self.steps.insert(product, step);
        }
    }

    /// Hides the counters from LLVM's strength reduction, which would keep a pointer in registers for every load of
    /// every iteration. That is a loss in a gather, and after `step_products`. `guard` must have its branch.
    pub fn hide_counters(&self, of: &Candidate<'_>) {
        for phi in of.body.header.phis().into_iter().filter(|&phi| of.body.step_of(phi).is_some()) {
            if phi.ty() == of.module.context.int(64) {
                let counter = self.state[&phi];
                let builder = Builder::before(of.module, self.guard.first_non_phi());
                let stand_in = builder.freeze(counter.ty().zero());
                counter.replace_uses(stand_in);
                stand_in.replace(builder.opaque(counter));
            }
        }
    }

    /// A copy of the whole loop, for the iterations that do not fill a trip.
    pub fn remainder(&self, of: &Candidate<'_>) -> LoopCopy {
        LoopCopy::of_loop(of.module, of.body, self.skip, &self.state)
    }

    /// Ends `guard`, at whose end `builder` stands. `condition` must mean that a whole trip is left, and that it passes
    /// every check but those that are `unproved`. If it fails, or one of those does, control goes to `otherwise`.
    pub fn start_if(
        &self,
        of: &Candidate<'_>,
        builder: &Builder<'_>,
        condition: Value,
        unproved: &[Check],
        otherwise: Block,
    ) {
        let ahead = self.first.function().append_block();
        builder.branch(condition, ahead, self.skip);
        of.look_ahead(Builder::at_end(of.module, ahead), self, unproved).jump(self.first);
        Builder::at_end(of.module, self.skip).jump(otherwise);
    }
}
