//! Takes bounds checks out of inner loops.
//!
//! An index that moves by the same step each iteration is in range throughout if it is at both ends. That is
//! tested once, before the loop. If it holds, a copy without those checks runs. If not, the loop runs as it was,
//! and so panics at the same iteration, with the same message, after the same writes.

mod batch;
mod chain;
mod loop_copy;
#[cfg(test)]
mod tests;
mod vector;
mod version;

pub use vector::RUN_BYTES;

use crate::{
    analysis::{
        induction::{Exit, exit},
        loops::{Flow, Loop},
    },
    llvm::{Block, Builder, Kind, Module, Opcode, Value},
};
use omp_abi::Mode;
use std::collections::HashMap;

/// The longest loop that is worth having twice.
const MAX_INSTRUCTIONS: usize = 2000;
/// The longest body of which several iterations run together.
const MAX_LIGHT_INSTRUCTIONS: usize = 80;

/// Loops must be in LLVM's simplified and LCSSA forms. Returns how many iterations of the kernel's outermost loop
/// run together.
pub fn run(module: &Module<'_>, kernel: Value, mode: Mode) -> u32 {
    let mut together = 1;
    for function in module.definitions() {
        let flow = Flow::of(function);
        for body in flow.innermost() {
            let Some(candidate) = Candidate::new(module, &flow, body) else { continue };
            let is_outermost = flow.loops.iter().filter(|it| it.contains(body.header)).count() == 1;
            if candidate.version().is_none()
                && candidate.batch(mode).is_some()
                && is_outermost
                && function == kernel
            {
                together = batch::SHORT;
            }
        }
    }
    together
}

/// A loop that can be copied. What a failed attempt builds before it is dead code, which soon goes.
struct Candidate<'a> {
    module: &'a Module<'a>,
    flow: &'a Flow,
    body: &'a Loop,
    instructions: Vec<Value>,
    preheader: Block,
    latch: Block,
    /// The exits that panic, and the rest.
    checks: Vec<Exit>,
    ends: Vec<Exit>,
}

impl<'a> Candidate<'a> {
    fn new(module: &'a Module<'a>, flow: &'a Flow, body: &'a Loop) -> Option<Self> {
        let [latch] = body.latches[..] else { return None };
        let outside: Vec<_> = body.header.predecessors().into_iter().filter(|&it| it != latch).collect();
        let [preheader] = outside[..] else { return None };
        let instructions: Vec<_> = body.blocks.iter().flat_map(|block| block.instructions()).collect();
        // Threads that choose different copies would no longer meet at a barrier or a shuffle.
        let is_convergent = |call: &Value| {
            call.callee().is_some_and(|callee| {
                call.has_flag("convergent")
                    || (callee.kind() == Kind::Function && callee.has_flag("convergent"))
            })
        };
        if preheader.successors().len() != 1
            || instructions.len() > MAX_INSTRUCTIONS
            || instructions.iter().any(is_convergent)
        {
            return None;
        }
        let (checks, ends) = body.blocks.iter().filter_map(|&it| exit(body, it)).partition(|it| it.panics);
        Some(Candidate { module, flow, body, instructions, preheader, latch, checks, ends })
    }

    /// Each of the header's phis, with the value that it has on coming from `block`.
    fn state_from(&self, block: Block) -> HashMap<Value, Value> {
        self.body.header.phis().into_iter().map(|phi| (phi, phi.incoming_from(block))).collect()
    }

    /// Has the branch that ends `block` stay in the loop, as `exit` would if its test held.
    fn never_leave(&self, block: Block, exit: &Exit) {
        block.set_condition(self.module.context.int(1).constant(exit.stays_if.into()));
    }

    /// Ends the preheader with a choice between `other` and the loop itself.
    fn enter(&self, condition: Value, other: Block) {
        let jump = self.preheader.terminator();
        Builder::before(self.module, jump).branch(condition, other, self.body.header);
        jump.erase();
    }

    /// The bytes that an iteration loads.
    fn loaded_bytes(&self) -> u64 {
        let loads = self.instructions.iter().filter(|it| it.is(Opcode::Load));
        loads.map(|load| self.module.size_of(load.ty())).sum::<u64>().max(1)
    }

    /// Whether the body is short, loads something, calls nothing, and has only one exit besides so many checks.
    fn is_light(&self, checks: usize) -> bool {
        let is_call = |it: &Value| {
            it.is_indirect_call() || it.callee_name().is_some_and(|name| !name.starts_with("llvm."))
        };
        let is_plain_load = |it: &Value| it.is(Opcode::Load) && it.ordering().is_none();
        let exits = self
            .body
            .blocks
            .iter()
            .flat_map(|block| block.successors())
            .filter(|&it| !self.body.contains(it));
        self.instructions.len() <= MAX_LIGHT_INSTRUCTIONS
            && self.instructions.iter().any(is_plain_load)
            && !self.instructions.iter().any(is_call)
            && exits.count() == checks + 1
    }
}
