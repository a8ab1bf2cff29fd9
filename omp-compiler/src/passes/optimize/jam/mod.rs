//! Unroll-and-jam of a parallel loop: a thread takes a block of iterations, and runs their inner loops as one.
//!
//! Neighbouring iterations often load the same things, as the elements of a row of a matrix product do. In the fused
//! loop each such load is made once. Every iteration's own operations keep their order, so no bit of a result changes.
//!
//! omp-device's loop gives a thread the *members* of a block, one after another, and marks their row and column. In
//! front of that loop we put a copy of the body that runs all the members in lockstep, up to the end of the inner loop,
//! and saves what that loop computes. The copy only reads, so it can give up at any point, as it does if a check fails.
//! Each member then runs the body as it was written, and takes the saved values in place of its inner loop if there are
//! any. So writes and panics happen just where they did.

mod lockstep;
mod shape;
#[cfg(test)]
mod tests;

pub use shape::Shape;

use crate::{
    analysis::{
        induction::{Check, check},
        loops::{Flow, Loop},
        memory::{base_object, is_from_argument, origins, split_offset},
        reachable,
    },
    llvm::{Block, Kind, Module, Opcode, Value},
    passes::lower::describe::{limit_threads, require_resident_teams},
};
use omp_abi::{image::Variant, symbol};
use std::collections::{HashMap, HashSet};

/// A bit for each axis of the block that a value varies along: 1 for rows, 2 for columns.
type Axes = u8;
const BOTH_AXES: Axes = 1 | 2;

/// Chooses omp-device's loop: over blocks, or the plain one. It comes before `simplify`.
pub fn choose_loop(module: &Module<'_>, is_jammed: bool) {
    if module.function(symbol!(is_jammed)).is_none() {
        return;
    }
    module.fold_calls(symbol!(is_jammed), is_jammed.into());
    module.run_neutral("function(sccp,simplifycfg<no-speculate-blocks>),globaldce");
}

/// Whether a kernel may have shapes: it has a loop over blocks, one over a block's members, and one in its body.
pub fn is_worth_trying(module: &Module<'_>, kernel: Value) -> bool {
    let flow = Flow::of(kernel);
    !module.calls_to(symbol!(block_member)).is_empty() && flow.loops.iter().any(|body| flow.depth(body) >= 3)
}

/// The blocks that suit a simplified kernel, largest first. There are none if it cannot be jammed, or would not gain.
pub fn shapes(module: &Module<'_>, kernel: Value) -> Vec<Shape> {
    let flow = Flow::of(kernel);
    Nest::find(module, kernel, &flow).map(|nest| shape::choose(module, &nest)).unwrap_or_default()
}

/// `shape` is one of the kernel's [`shapes`].
pub fn run(module: &Module<'_>, kernel: Value, shape: Shape) {
    let flow = Flow::of(kernel);
    let nest = Nest::find(module, kernel, &flow).expect("it has shapes");
    let teams = shape::resident_teams(module, &nest, shape);
    lockstep::build(module, &nest, shape);
    module.calls_to(symbol!(block_member)).into_iter().for_each(|call| call.replace(call.operand(1)));
    for call in module.calls_to(symbol!(block_size)) {
        call.replace(call.ty().constant(shape[axis(call)].into()));
    }
    // ptxas then takes all the registers that this leaves it, and has more loads in flight.
    limit_threads(kernel, Variant::JAMMED_THREADS.into());
    require_resident_teams(kernel, teams.into());
    module.run_neutral(
        "function(sroa,early-cse,instcombine<no-verify-fixpoint>,adce,loop-mssa(licm),loop-simplify,lcssa)",
    );
}

fn axis(marker: Value) -> usize {
    marker.operand(0).as_u64().expect("omp-device passes a constant") as usize
}

/// An inner loop that can be jammed, with those inside it.
struct Nest<'a> {
    /// The loop over a block's members.
    members: &'a Loop,
    markers: Vec<Value>,
    /// The way from the first marker to the inner loop's preheader, both included.
    head: Vec<Block>,
    inner: &'a Loop,
    /// Where the inner loop ends, unless it panics. Its phis are all that is used of the loop.
    exit: Block,
    /// What the copy needs, with the axes that each varies along.
    axes: HashMap<Value, Axes>,
    /// The one element that the inner loop accumulates in, as `c[i * n + j] += ..` does.
    accumulator: Option<Value>,
}

impl<'a> Nest<'a> {
    fn find(module: &Module<'_>, kernel: Value, flow: &'a Flow) -> Option<Nest<'a>> {
        let markers = module.calls_to(symbol!(block_member));
        let start = markers.first()?.block();
        let axes = HashSet::<usize>::from_iter(markers.iter().map(|&marker| axis(marker)));
        (axes.len() == markers.len() && markers.iter().all(|marker| marker.block() == start)).then_some(())?;
        (start.function() == kernel).then_some(())?;
        let members = flow.innermost_around(start)?;
        let inner =
            flow.loops.iter().find(|it| it.header != members.header && members.contains(it.header))?;

        // Any branch that leads elsewhere makes the copy give up. Two ways that meet again are not handled.
        let mut head = vec![inner.preheader()?];
        while head[head.len() - 1] != start {
            let [from] = head[head.len() - 1].predecessors()[..] else { return None };
            (from.successors().len() == 1 || from.condition().is_some()).then_some(())?;
            head.push(from);
        }
        head.reverse();
        let ways_out = inner
            .blocks
            .iter()
            .filter(|&&block| check(inner, block).is_none())
            .flat_map(|block| block.successors());
        let [exit] =
            Vec::from_iter(HashSet::<Block>::from_iter(ways_out.filter(|&to| !inner.contains(to))))[..]
        else {
            return None;
        };
        // A check that shares the block would give its phis values from a copy that has no such edge.
        exit.predecessors().iter().all(|&from| check(inner, from).is_none()).then_some(())?;
        members.preheader()?;

        let mut nest = Nest { members, markers, head, inner, exit, axes: HashMap::new(), accumulator: None };
        nest.accumulator = nest.find_accumulator(flow);
        nest.code().all(|instruction| nest.only_reads(instruction)).then_some(())?;
        nest.trace_axes()?;
        let changing = nest.changing_loads(kernel);
        let is_own = |load: &Value| !nest.may_read_thread_state(module, kernel, *load);
        (changing.iter().all(is_own) && nest.uses_races_harmlessly(changing)).then_some(nest)
    }

    /// That of the inner loop.
    fn preheader(&self) -> Block {
        self.head[self.head.len() - 1]
    }

    /// The head from its first marker on, and the inner loop.
    fn code(&self) -> impl Iterator<Item = Value> {
        let blocks = self.head.iter().chain(&self.inner.blocks);
        blocks.flat_map(|block| block.instructions()).skip_while(|it| !self.markers.contains(it))
    }

    fn only_reads(&self, instruction: Value) -> bool {
        match instruction.opcode() {
            Some(Opcode::Load) => instruction.is_simple(),
            Some(Opcode::Store) => Some(instruction) == self.accumulator,
            Some(Opcode::Call) => instruction.is_pure_call() || self.markers.contains(&instruction),
            Some(Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Fence | Opcode::CallBr | Opcode::Alloca) => {
                false
            }
            _ => true,
        }
    }

    /// The store, if the inner loop writes one place in every iteration, and reads nothing else that may change.
    /// The copy keeps that place in a register.
    fn find_accumulator(&self, flow: &Flow) -> Option<Value> {
        let code = Vec::from_iter(self.inner.instructions());
        let [store] = Vec::from_iter(code.iter().copied().filter(|it| it.is(Opcode::Store)))[..] else {
            return None;
        };
        let is_own = |load: &Value| load.operand(0) == store.operand(1) && load.ty() == store.operand(0).ty();
        let mut loads = code.iter().filter(|it| it.is(Opcode::Load) && !it.is_marked("invariant.load"));
        let always_runs = self.exit.predecessors().iter().all(|&from| flow.dominates(store.block(), from));
        let is_plain = store.is_simple();
        (is_plain && always_runs && self.inner.is_invariant(store.operand(1)) && loads.all(is_own))
            .then_some(())?;
        self.checks_before(store).map(|_| store)
    }

    /// The checks on the way from the inner loop's header to `store`, if that way is straight, and if what they say in
    /// the first iteration can be computed before the loop.
    fn checks_before(&self, store: Value) -> Option<Vec<Check>> {
        fn is_known(inner: &Loop, value: Value) -> bool {
            match value.opcode() {
                _ if inner.is_invariant(value) => true,
                Some(Opcode::Phi) => value.block() == inner.header,
                _ => value.is_speculatable() && value.operands().into_iter().all(|it| is_known(inner, it)),
            }
        }
        let mut checks = Vec::new();
        let mut block = self.inner.header;
        while block != store.block() {
            let check = check(self.inner, block).filter(|check| is_known(self.inner, check.condition()))?;
            block = check.next();
            checks.push(check);
        }
        Some(checks)
    }

    /// Fails if the copy would need what another member, or the code before the markers, has computed.
    fn trace_axes(&mut self) -> Option<()> {
        let code: HashSet<_> = self.code().chain(self.exit.phis()).collect();
        let ends = self.head.iter().chain(&self.inner.blocks).map(|block| block.terminator());
        let mut queue = Vec::from_iter(ends.chain(self.exit.phis()).chain(self.accumulator));
        while let Some(value) = queue.pop() {
            if self.markers.contains(&value) {
                self.axes.insert(value, 1 << axis(value));
            } else if !self.members.is_invariant(value) || code.contains(&value) {
                (code.contains(&value) && !(value.is(Opcode::Phi) && self.head.contains(&value.block())))
                    .then_some(())?;
                if self.axes.insert(value, 0).is_none() {
                    queue.extend(value.operands().into_iter().filter(|it| it.kind() == Kind::Instruction));
                }
            }
        }
        let needed = Vec::from_iter(
            self.code()
                .chain(self.exit.phis())
                .filter(|it| self.axes.contains_key(it) && !self.markers.contains(it)),
        );
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &value in &needed {
                let axes = value.operands().iter().fold(0, |all, operand| all | self.axes_of(*operand));
                changed |= self.axes.insert(value, axes) != Some(axes);
            }
        }
        Some(())
    }

    fn axes_of(&self, value: Value) -> Axes {
        self.axes.get(&value).copied().unwrap_or(0)
    }

    /// The copy's loads from memory that the kernel may write.
    fn changing_loads(&self, kernel: Value) -> Vec<Value> {
        let is_fixed = |load: Value| {
            let object = base_object(load.operand(0));
            load.is_marked("invariant.load")
                || object == kernel.parameter(0)
                || origins(object).iter().all(|it| it.is_constant_variable())
        };
        self.axes.keys().copied().filter(|it| it.is(Opcode::Load) && !is_fixed(*it)).collect()
    }

    /// Iterations own what they write of the user's data, but a thread's iterations share its partial results of a
    /// reduction. The copy would read those before the earlier members had written them. They are in a local, or in
    /// memory that the kernel fills before its loop.
    fn may_read_thread_state(&self, module: &Module<'_>, kernel: Value, load: Value) -> bool {
        let field = |it: Value| is_from_argument(kernel, it).then(|| split_offset(module, it.operand(0)));
        origins(load.operand(0)).into_iter().any(|object| {
            let is_same =
                |other: Value| other == object || field(other).is_some_and(|it| Some(it) == field(object));
            let may_write = |it: &Value| {
                let places = match it.opcode() {
                    Some(Opcode::Store) => vec![it.operand(1)],
                    Some(Opcode::Call) if !it.is_pure_call() => it.arguments(),
                    _ => Vec::new(),
                };
                places.into_iter().flat_map(origins).any(is_same)
            };
            let is_local = object.is(Opcode::Alloca);
            let mut writes = kernel.instructions().into_iter().filter(may_write);
            writes.any(|write| self.members.contains(write.block()) == is_local)
        })
    }

    /// A block at an edge overlaps its neighbour, whose thread may be writing the members that they share. What is
    /// computed for those is thrown away, but it must not steer a load or a branch.
    fn uses_races_harmlessly(&self, changing_loads: Vec<Value>) -> bool {
        let users = |value: Value| value.users().into_iter().filter(|user| self.axes.contains_key(user));
        let is_harmless = |user: Value, value: Value| {
            let is_stored = Some(user) == self.accumulator && user.operand(1) != value;
            is_stored || (user.is_speculatable() && user != user.block().terminator())
        };
        reachable(changing_loads, users)
            .into_iter()
            .all(|value| users(value).all(|user| is_harmless(user, value)))
    }
}
