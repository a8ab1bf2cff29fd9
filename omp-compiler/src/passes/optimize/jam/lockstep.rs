//! Builds the copy of a nest that runs all of a block's members together.

use super::{Axes, BOTH_AXES, Nest, Shape, axis};
use crate::{
    analysis::induction::{GIVE_UP, check},
    llvm::{Block, Builder, Memory, Module, Opcode, Type, Value},
    passes::optimize::bounds::FUSED,
};
use std::collections::HashMap;

/// A row and a column in the block.
type Member = [u8; 2];

struct Lockstep<'a> {
    module: &'a Module<'a>,
    nest: &'a Nest<'a>,
    shape: Shape,
    /// A value has one copy for all the members that it does not tell apart.
    copies: HashMap<(Value, Member), Value>,
    /// Each member's accumulator. They are locals, until LLVM makes them registers.
    cells: HashMap<Member, Value>,
    give_up: Block,
}

pub(super) fn build(module: &Module<'_>, nest: &Nest<'_>, shape: Shape) {
    let kernel = nest.exit.function();
    let void = module.context.void();
    let flag = module.context.int(1);
    let resume = nest.members.preheader().expect("the nest has been checked");
    let before = module.split_before(resume.terminator());
    let [start, give_up] = [(); 2].map(|()| kernel.append_block());
    before.set_successor(0, start);
    let builder = Builder::at_end(module, give_up);
    builder.call(GIVE_UP, void, &[]).limit_memory(Memory::Inaccessible);
    builder.jump(resume);

    let mut copy = Lockstep { module, nest, shape, copies: HashMap::new(), cells: HashMap::new(), give_up };
    let preheader = copy.head(start);
    let preheader = copy.check_accumulator(preheader);
    let done = copy.inner_loop(preheader);
    let saved = copy.save(done);
    Builder::at_end(module, done).jump(resume);
    let is_saved = Builder::before(module, resume.terminator()).phi(flag);
    is_saved.add_incoming(flag.constant(1), done);
    is_saved.add_incoming(flag.zero(), give_up);
    copy.skip_inner_loop(is_saved, &saved);
}

/// `result` is one of the exit's phis, or the store to the accumulator.
fn saved_type(result: Value) -> Type {
    if result.is(Opcode::Store) { result.operand(0).ty() } else { result.ty() }
}

impl Lockstep<'_> {
    fn kernel(&self) -> Value {
        self.nest.exit.function()
    }

    /// One member for each different value of something that varies along these axes.
    fn members(&self, axes: Axes) -> Vec<Member> {
        let [rows, columns] = [0, 1].map(|axis| if axes >> axis & 1 == 0 { 1 } else { self.shape[axis] });
        (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column])).collect()
    }

    fn get(&self, value: Value, member: Member) -> Option<Value> {
        let axes = self.nest.axes_of(value);
        self.copies
            .get(&(value, [0, 1].map(|axis| if axes >> axis & 1 == 0 { 0 } else { member[axis] })))
            .copied()
    }

    fn value(&self, value: Value, member: Member) -> Value {
        self.get(value, member).unwrap_or(value)
    }

    /// Copies all but a block's phis and terminator. What members share comes first, and then each one's own work in
    /// turn, so that few of its values are live at once.
    fn straight_code(&mut self, builder: &Builder<'_>, block: Block) {
        let nest = self.nest;
        let mut code = block.instructions();
        code.retain(|it| nest.axes.contains_key(it) && !it.is(Opcode::Phi) && *it != block.terminator());
        let count = self.members(BOTH_AXES).len();
        let (own, shared): (Vec<Value>, Vec<Value>) =
            code.iter().partition(|&&it| self.members(nest.axes_of(it)).len() == count);
        let shared = shared
            .into_iter()
            .flat_map(|it| self.members(nest.axes_of(it)).into_iter().map(move |member| (it, member)));
        // Column by column: what a row loads is often part of a vector, whose registers stay in use anyway.
        let mut members = self.members(BOTH_AXES);
        members.sort_by_key(|member| member[1]);
        let own = members.into_iter().flat_map(|member| own.iter().map(move |&it| (it, member)));
        for (original, member) in Vec::from_iter(shared.chain(own)) {
            let is_accumulator = |place| {
                nest.inner.contains(block)
                    && nest.accumulator.is_some_and(|store| store.operand(1) == original.operand(place))
            };
            let copy = match original.opcode() {
                _ if nest.markers.contains(&original) => {
                    original.ty().constant(member[axis(original)].into())
                }
                Some(Opcode::Store) => {
                    builder.store(self.value(original.operand(0), member), self.cells[&member])
                }
                Some(Opcode::Load) if is_accumulator(0) => builder.load(original.ty(), self.cells[&member]),
                _ => builder.copy_with(original, |operand| self.get(operand, member)),
            };
            self.copies.insert((original, member), copy);
        }
    }

    /// Goes on to `next` if every member's `condition` is `wanted`, and else gives up.
    fn require(&self, builder: &Builder<'_>, condition: Value, wanted: bool, next: Block) {
        let each = self
            .members(self.nest.axes_of(condition))
            .into_iter()
            .map(|member| self.value(condition, member));
        self.require_all(builder, each.collect(), wanted, next);
    }

    fn require_all(&self, builder: &Builder<'_>, conditions: Vec<Value>, wanted: bool, next: Block) {
        let both = |a, b| builder.binary(if wanted { Opcode::And } else { Opcode::Or }, a, b);
        let all = conditions.into_iter().reduce(both).expect("a member");
        let [then, otherwise] = if wanted { [next, self.give_up] } else { [self.give_up, next] };
        builder.branch(all, then, otherwise);
    }

    /// Returns the copy of the preheader, which lacks its jump.
    fn head(&mut self, mut at: Block) -> Block {
        for (index, &block) in self.nest.head.iter().enumerate() {
            let builder = Builder::at_end(self.module, at);
            self.straight_code(&builder, block);
            if let Some(condition) = block.condition() {
                at = self.kernel().append_block();
                self.require(&builder, condition, block.successors()[0] == self.nest.head[index + 1], at);
            }
        }
        at
    }

    /// The accumulator is loaded before the loop, so the checks that guard it in the first iteration come there too.
    fn check_accumulator(&self, mut at: Block) -> Block {
        for check in
            self.nest.accumulator.and_then(|store| self.nest.checks_before(store)).unwrap_or_default()
        {
            let builder = Builder::at_end(self.module, at);
            at = self.kernel().append_block();
            let each = self.members(self.nest.axes_of(check.condition())).into_iter();
            let conditions = each.map(|member| self.in_first_iteration(&builder, check.condition(), member));
            self.require_all(&builder, conditions.collect(), check.stays_if, at);
        }
        at
    }

    fn in_first_iteration(&self, builder: &Builder<'_>, value: Value, member: Member) -> Value {
        if self.nest.inner.is_invariant(value) {
            self.value(value, member)
        } else if value.is(Opcode::Phi) {
            self.value(value.incoming_from(self.nest.preheader()), member)
        } else {
            builder.copy_with(value, |operand| Some(self.in_first_iteration(builder, operand, member)))
        }
    }

    /// Returns the copy of the exit, which has only its phis.
    fn inner_loop(&mut self, preheader: Block) -> Block {
        let Nest { inner, exit, accumulator, .. } = *self.nest;
        let originals = || inner.blocks.iter().copied().chain([exit]);
        let mut blocks: HashMap<_, _> =
            originals().map(|block| (block, self.kernel().append_block())).collect();
        blocks.insert(self.nest.preheader(), preheader);
        let builder = Builder::at_end(self.module, preheader);
        if let Some(store) = accumulator {
            for member in self.members(BOTH_AXES) {
                let ty = store.operand(0).ty();
                let cell = Builder::before(self.module, self.kernel().first_instruction()).alloca(ty);
                let first = builder.load(ty, self.value(store.operand(1), member));
                first.set_alignment(store.alignment());
                builder.store(first, cell);
                self.cells.insert(member, cell);
            }
        }
        builder.jump(blocks[&inner.header]);

        let mut phis = Vec::new();
        for block in originals() {
            let builder = Builder::at_end(self.module, blocks[&block]);
            for phi in block.phis().into_iter().filter(|phi| self.nest.axes.contains_key(phi)) {
                for member in self.members(self.nest.axes_of(phi)) {
                    self.copies.insert((phi, member), builder.phi(phi.ty()));
                    phis.push((phi, member));
                }
            }
            if block == exit {
                break;
            }
            self.straight_code(&builder, block);
            if let Some(check) = check(inner, block) {
                self.require(&builder, check.condition(), check.stays_if, blocks[&check.next()]);
            } else {
                builder.copy_with(block.terminator(), |operand| self.get(operand, [0, 0]));
                for (index, successor) in block.successors().into_iter().enumerate() {
                    blocks[&block].set_successor(index, blocks[&successor]);
                }
            }
        }
        inner.blocks.iter().for_each(|block| blocks[block].terminator().mark(FUSED));
        for (phi, member) in phis {
            for (value, from) in phi.incoming() {
                self.value(phi, member).add_incoming(self.value(value, member), blocks[&from]);
            }
        }
        blocks[&exit]
    }

    /// An array for each of the exit's phis, and then for the accumulator, with every member's value.
    fn save(&self, done: Block) -> Vec<(Value, Value)> {
        let builder = Builder::at_end(self.module, done);
        let members = self.members(BOTH_AXES);
        let results = self.nest.exit.phis().into_iter().chain(self.nest.accumulator);
        let save = |result: Value| {
            let ty = saved_type(result);
            let array = Builder::before(self.module, self.kernel().first_instruction())
                .alloca(ty.array(members.len() as u64));
            array.set_alignment(array.alignment().max(16));
            for (index, member) in (0..).zip(&members) {
                let value = if result.is(Opcode::Store) {
                    builder.load(ty, self.cells[member])
                } else {
                    self.value(result, *member)
                };
                builder.store(value, builder.offset(array, index * self.module.size_of(ty)));
            }
            (result, array)
        };
        results.map(save).collect()
    }

    /// Has each member go from its preheader straight to the exit, with what was saved for it.
    fn skip_inner_loop(&self, is_saved: Value, saved: &[(Value, Value)]) {
        let Nest { exit, markers, .. } = self.nest;
        let preheader = self.nest.preheader();
        let skip = self.kernel().append_block();
        let choice = self.module.split_before(preheader.terminator());
        Builder::reopen(self.module, choice).branch(is_saved, skip, preheader);
        let builder = Builder::at_end(self.module, skip);
        let word = self.module.context.int(64);
        let number = markers.iter().fold(word.zero(), |number, &marker| {
            let pitch = word.constant(if axis(marker) == 0 { self.shape[1].into() } else { 1 });
            builder.binary(Opcode::Add, number, builder.binary(Opcode::Mul, marker, pitch))
        });
        for &(result, array) in saved {
            let ty = saved_type(result);
            let offset = builder.binary(Opcode::Mul, number, word.constant(self.module.size_of(ty)));
            let value = builder.load(ty, builder.index(array, offset));
            if result.is(Opcode::Store) {
                builder.copy(result).set_operand(0, value);
            } else {
                result.add_incoming(value, skip);
            }
        }
        builder.jump(*exit);
    }
}
