//! Takes bounds checks out of inner loops.
//!
//! An index that moves by the same step each iteration is in range throughout if it is at both ends. That is
//! tested once, before the loop. If it holds, a copy without those checks runs. If not, the loop runs as it was,
//! and so panics at the same iteration, with the same message, after the same writes.

mod batch;
mod lookahead;
mod loop_copy;
mod pointers;
mod prefetch;
#[cfg(test)]
mod tests;
mod unrolled;
mod vector;
mod version;

pub use prefetch::PREFETCH;
pub use vector::MAX_UNROLLED_BYTES;

use crate::{
    analysis::{
        induction::{Check, Exit, GIVE_UP, check, exit},
        loops::{Flow, Loop},
    },
    llvm::{Block, Builder, Kind, Module, Opcode, Value},
};
use omp_abi::{Mode, symbol};
use std::collections::HashMap;
use version::Unrolling;

/// Marks the branches of a loop that `jam` has made.
pub const FUSED: &str = "omp.fused";

/// The longest loop that is worth having twice.
const MAX_INSTRUCTIONS: usize = 2000;
/// The longest body of which several iterations run together.
const MAX_LIGHT_INSTRUCTIONS: usize = 80;
/// The longest body of a collapsed loop for which a thread takes a run of iterations, and the longest run.
const MAX_RUN_INSTRUCTIONS: usize = 400;
const RUN_LENGTH: u32 = 16;

/// Loops must be in LLVM's simplified and LCSSA forms. Returns how many iterations of the kernel's outermost loop
/// run together.
pub fn run(module: &Module<'_>, kernel: Value, mode: Mode) -> u32 {
    let queries = module.calls_to(symbol!(longest_run));
    let mut together = 1;
    for function in module.definitions() {
        let flow = Flow::of(function);
        // A collapsed loop with no loop in its body has two levels: the outer over a thread's runs, and the inner along
        // one run. See omp-device's `exec/tiling.rs`.
        let is_along_run =
            function == kernel && !queries.is_empty() && flow.loops.iter().all(|it| flow.depth(it) <= 2);
        for body in flow.innermost() {
            let Some(candidate) = Candidate::new(module, &flow, body) else { continue };
            if is_along_run && flow.depth(body) == 2 && candidate.instructions.len() <= MAX_RUN_INSTRUCTIONS {
                candidate.version(Unrolling::Always);
                together = RUN_LENGTH;
            } else if candidate.version(Unrolling::IfItSavesLoads).is_none()
                && candidate.batch(mode).is_some()
                && flow.depth(body) == 1
                && function == kernel
            {
                together = batch::SHORT;
            }
        }
    }
    queries.into_iter().for_each(|call| call.replace(call.ty().constant(together.into())));
    together
}

/// For a jammed kernel, in place of [`run`]. Only the fused loops matter: the rest run if a member is about to panic.
pub fn run_jammed(module: &Module<'_>, kernel: Value) {
    let flow = Flow::of(kernel);
    let is_fused = |body: &&Loop| body.header.terminator().is_marked(FUSED);
    for body in flow.loops.iter().filter(|body| !is_fused(body)) {
        module.disable_unrolling(&body.latches);
    }
    for body in flow.innermost().filter(is_fused) {
        Candidate::new(module, &flow, body).and_then(|candidate| candidate.version(Unrolling::Fused));
    }
    module.erase_calls(GIVE_UP);
    module.fold_calls(symbol!(longest_run), 1);
}

/// A loop that can be copied. What a failed attempt builds in its preheader is dead code, which LLVM removes.
struct Candidate<'a> {
    module: &'a Module<'a>,
    flow: &'a Flow,
    body: &'a Loop,
    instructions: Vec<Value>,
    preheader: Block,
    latch: Block,
    /// The exits that panic, and the rest.
    checks: Vec<Check>,
    ends: Vec<Exit>,
}

impl<'a> Candidate<'a> {
    fn new(module: &'a Module<'a>, flow: &'a Flow, body: &'a Loop) -> Option<Self> {
        let [latch] = body.latches[..] else { return None };
        let preheader = body.preheader()?;
        let instructions: Vec<_> = body.instructions().collect();
        // Threads that choose different copies would no longer meet at a barrier or a shuffle.
        let is_convergent = |call: &Value| {
            call.callee().is_some_and(|callee| {
                call.has_flag("convergent")
                    || (callee.kind() == Kind::Function && callee.has_flag("convergent"))
            })
        };
        if instructions.len() > MAX_INSTRUCTIONS || instructions.iter().any(is_convergent) {
            return None;
        }
        let checks = body.blocks.iter().filter_map(|&block| check(body, block)).collect();
        let ends = body.blocks.iter().filter_map(|&block| exit(body, block)).collect();
        Some(Candidate { module, flow, body, instructions, preheader, latch, checks, ends })
    }

    /// Each of the header's phis, with the value that it has on coming from `block`.
    fn state_from(&self, block: Block) -> HashMap<Value, Value> {
        self.body.header.phis().into_iter().map(|phi| (phi, phi.incoming_from(block))).collect()
    }

    /// Has the branch that ends `block` stay in the loop, which it does if its condition is `stays_if`.
    fn never_leave(&self, block: Block, stays_if: bool) {
        block.set_condition(self.module.context.int(1).constant(stays_if.into()));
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

    /// Whether the body has at most `longest` instructions, loads something, calls nothing, and has only one exit
    /// besides its checks.
    fn is_light(&self, longest: usize) -> bool {
        let is_call = |it: &Value| {
            it.is_indirect_call() || it.callee_name().is_some_and(|name| !name.starts_with("llvm."))
        };
        let is_plain_load = |it: &Value| it.is(Opcode::Load) && it.ordering().is_none();
        let successors = self.body.blocks.iter().flat_map(|block| block.successors());
        self.instructions.len() <= longest
            && self.instructions.iter().any(is_plain_load)
            && !self.instructions.iter().any(is_call)
            && successors.filter(|&it| !self.body.contains(it)).count() == self.checks.len() + 1
    }
}
