//! Induction variables: values that move by the same step in each iteration of a loop, and what can be proved of them
//! before it.

use super::loops::Loop;
use crate::llvm::{Block, Builder, Kind, Module, Opcode, Predicate, Type, TypeKind, Value};
use std::collections::HashMap;

/// Marks where a fused loop, which has no side effects, bails out to the original code. A branch to it counts as a
/// check.
pub const GIVE_UP: &str = "__omp_give_up";
/// How many blocks are searched for the panic behind a branch.
const MAX_PANIC_BLOCKS: usize = 24;

/// A branch that stays in the loop, or panics.
#[derive(Clone, Copy)]
pub struct Check {
    pub from: Block,
    pub stays_if: bool,
}

impl Check {
    pub fn condition(self) -> Value {
        self.from.condition().expect("it is a branch")
    }

    /// Where the loop goes on if the check passes.
    pub fn next(self) -> Block {
        self.from.successors()[usize::from(!self.stays_if)]
    }
}

/// A branch that stays in the loop while its test holds.
pub struct Exit {
    pub from: Block,
    pub stays_if: bool,
    pub test: Comparison,
}

/// `left predicate right`, on integers. If either side is invariant, `right` is.
#[derive(Clone, Copy)]
pub struct Comparison {
    predicate: Predicate,
    left: Value,
    pub right: Value,
}

impl Comparison {
    /// That `comparison` is `truth`.
    fn new(body: &Loop, comparison: Value, truth: bool) -> Option<Comparison> {
        let predicate = if truth { comparison.predicate()? } else { comparison.predicate()?.inverse() };
        let (left, right) = (comparison.operand(0), comparison.operand(1));
        matches!(left.ty().kind(), TypeKind::Int(..=64)).then_some(())?;
        Some(if body.is_invariant(right) {
            Comparison { predicate, left, right }
        } else {
            Comparison { predicate: predicate.swapped(), left: right, right: left }
        })
    }
}

/// `start + iteration * step`, in wrapping arithmetic.
#[derive(Clone, Copy)]
struct Affine {
    start: Value,
    step: Value,
}

/// If a block branches out of the loop: the value of its condition for staying, and whether leaving means a panic.
fn way_out(body: &Loop, from: Block) -> Option<(bool, bool)> {
    from.condition()?;
    let [then, otherwise] = from.successors()[..] else { return None };
    let stays_if = body.contains(then);
    (stays_if != body.contains(otherwise)).then_some(())?;
    // Where several tests share a branch, more branches find out which has failed.
    let mut outside = vec![if stays_if { otherwise } else { then }];
    for _ in 0..MAX_PANIC_BLOCKS {
        let Some(block) = outside.pop() else { return Some((stays_if, true)) };
        if block.terminator().previous().is_some_and(|it| it.is_call_to(GIVE_UP)) {
            continue;
        }
        if block.successors().is_empty() && !block.terminator().is(Opcode::Unreachable) {
            break;
        }
        outside.extend(block.successors());
    }
    Some((stays_if, false))
}

/// The check that ends this block, if it has one.
pub fn check(body: &Loop, from: Block) -> Option<Check> {
    way_out(body, from).and_then(|(stays_if, panics)| panics.then_some(Check { from, stays_if }))
}

/// The way out of the loop from this block, if it is no panic, and compares something with an invariant.
pub fn exit(body: &Loop, from: Block) -> Option<Exit> {
    let (stays_if, false) = way_out(body, from)? else { return None };
    let test =
        Comparison::new(body, from.condition()?, stays_if).filter(|test| body.is_invariant(test.right))?;
    Some(Exit { from, stays_if, test })
}

/// An address that is `first + iteration * stride` bytes into an array.
#[derive(Clone, Copy)]
pub struct AffineAddress {
    pub array: Value,
    pub first: Value,
    pub stride: Value,
}

struct Condition {
    holds: Value,
    /// If it says that an index is below a length: what it has in common with its neighbours, and its constant part.
    index: Option<(Neighbourhood, i64)>,
}

/// Indices that differ only by constants. If the lowest and the highest are in range, so are those between.
#[derive(PartialEq)]
struct Neighbourhood {
    terms: HashMap<Value, u32>,
    length: Value,
    last: Value,
}

/// Adds the terms of a sum to `terms`, but for its small constants, whose total it returns.
///
/// A disjoint `or` outside the loop may have been hoisted from under the condition that made it a sum.
fn split_sum(body: &Loop, sum: Value, terms: &mut HashMap<Value, u32>, depth: u32) -> i64 {
    if let Some(constant) = sum.as_i64().filter(|&it| i32::try_from(it).is_ok()) {
        constant
    } else if depth > 0 && (sum.is(Opcode::Add) || sum.is_disjoint_or() && !body.is_invariant(sum)) {
        sum.operands().into_iter().map(|term| split_sum(body, term, terms, depth - 1)).sum()
    } else {
        *terms.entry(sum).or_default() += 1;
        0
    }
}

/// Builds, before the loop, the conditions under which its checks cannot fail.
pub struct Proof<'a> {
    module: &'a Module<'a>,
    builder: &'a Builder<'a>,
    body: &'a Loop,
    latch: Block,
    conditions: Vec<Condition>,
    /// The number of the last iteration that matters, from 0, once it is known.
    pub last: Option<Value>,
    /// The counter that is taken to move by 1. No other then moves in step with it.
    dense: Option<Value>,
}

impl<'a> Proof<'a> {
    /// `builder` stands before the loop, which has one latch.
    pub fn new(module: &'a Module<'a>, builder: &'a Builder<'a>, body: &'a Loop) -> Self {
        Proof {
            module,
            builder,
            body,
            latch: body.latches[0],
            conditions: Vec::new(),
            last: None,
            dense: None,
        }
    }

    /// If `end` tests the next value of a counter whose step is known only at run time, as a worksharing loop's
    /// does: the counter and its step. From here on the proof takes the counter to visit every number below the
    /// limit. That needs no division, and is the same for all threads.
    pub fn over_whole_range(&mut self, end: Comparison) -> Option<(Value, Value)> {
        let builder = self.builder;
        let mut counters = self.body.header.phis().into_iter();
        let counter = counters.find(|phi| phi.incoming().contains(&(end.left, self.latch)))?;
        let Affine { start, step } = self.affine(counter)?;
        (end.predicate == Predicate::Ult && step.kind() != Kind::Int).then_some(())?;
        self.require(Predicate::Ult, start, end.right);
        let last = builder.binary(Opcode::Sub, end.right, start.ty().constant(1));
        self.last = Some(builder.cast(Opcode::ZExt, last, self.module.context.int(64)));
        self.dense = Some(counter);
        Some((counter, step))
    }

    /// Whether all the conditions hold. An operand may be poison where the loop would never have used it.
    pub fn holds(&self) -> Value {
        let builder = self.builder;
        let needed = self.conditions.iter().map(|condition| {
            let Some((own, offset)) = &condition.index else { return condition.holds };
            let indices = self.conditions.iter().filter_map(|it| it.index.as_ref());
            let others = || indices.clone().filter(|it| it.0 == *own).map(|it| it.1);
            if others().any(|it| it < *offset) && others().any(|it| it > *offset) {
                // The lowest and the highest index are tested. With a length below 2^63, none between them can wrap.
                builder.compare(Predicate::Sge, own.length, own.length.ty().zero())
            } else {
                condition.holds
            }
        });
        let all = self.module.context.int(1).constant(1);
        needed.fold(all, |all, next| builder.binary(Opcode::And, builder.freeze(next), all))
    }

    /// Wide enough that nothing computed from 64-bit numbers wraps back into their range.
    fn exact(&self) -> Type {
        self.module.context.int(128)
    }

    pub fn require(&mut self, predicate: Predicate, left: Value, right: Value) {
        self.conditions.push(Condition { holds: self.builder.compare(predicate, left, right), index: None });
    }

    /// The iteration in which `end` leaves the loop, as a 64-bit number.
    pub fn leaves_at(&mut self, end: Comparison) -> Option<Value> {
        let builder = self.builder;
        let Affine { start, step } = self.affine(end.left)?;
        let ty = start.ty();
        let limit = end.right;
        let (up, down) =
            (builder.binary(Opcode::Sub, limit, start), builder.binary(Opcode::Sub, start, limit));
        let count = match (end.predicate, step.as_i64()?) {
            (Predicate::Ne | Predicate::Ult | Predicate::Slt, 1) => up,
            (Predicate::Ne | Predicate::Ugt | Predicate::Sgt, -1) => down,
            (Predicate::Ne, 2..) => {
                self.require(Predicate::Eq, builder.binary(Opcode::URem, up, step), ty.zero());
                builder.binary(Opcode::UDiv, up, step)
            }
            (Predicate::Ult, 2..) => {
                // The counter must not wrap on its way past the limit.
                self.require(Predicate::Ule, limit, builder.binary(Opcode::Sub, ty.zero(), step));
                let before =
                    builder.binary(Opcode::UDiv, builder.binary(Opcode::Sub, up, ty.constant(1)), step);
                builder.binary(Opcode::Add, before, ty.constant(1))
            }
            _ => return None,
        };
        let count = builder.select(builder.compare(end.predicate, start, limit), count, ty.zero());
        Some(builder.cast(Opcode::ZExt, count, self.module.context.int(64)))
    }

    /// The first and the last value without wrapping, with the start extended as `extend` says.
    fn ends(&self, Affine { start, step }: Affine, extend: Opcode) -> Option<[Value; 2]> {
        let builder = self.builder;
        let exact = self.exact();
        let first = builder.cast(extend, start, exact);
        let steps = builder.cast(Opcode::ZExt, self.last?, exact);
        let distance = builder.binary(Opcode::Mul, steps, builder.cast(Opcode::SExt, step, exact));
        Some([first, builder.binary(Opcode::Add, first, distance)])
    }

    /// Adds the conditions under which a check never fails, if there are any to be had.
    pub fn passes(&mut self, check: Check) -> bool {
        let known = self.conditions.len();
        let is_proved = self.always(check.condition(), check.stays_if).is_some();
        if !is_proved {
            self.conditions.truncate(known);
        }
        is_proved
    }

    fn always(&mut self, condition: Value, truth: bool) -> Option<()> {
        if self.body.is_invariant(condition) {
            self.require(Predicate::Eq, condition, condition.ty().constant(truth.into()));
            return Some(());
        }
        let is = |index, wanted: bool| condition.operand(index).as_u64() == Some(wanted.into());
        // For `&&` to hold both sides must, and for `||` one will do. LLVM writes either as a `select` too.
        let (sides, needs_both) = match condition.opcode()? {
            Opcode::ICmp => return self.always_holds(Comparison::new(self.body, condition, truth)?),
            Opcode::Xor if is(1, true) => return self.always(condition.operand(0), !truth),
            Opcode::And => ([0, 1], truth),
            Opcode::Or => ([0, 1], !truth),
            Opcode::Select if is(2, false) => ([0, 1], truth),
            Opcode::Select if is(1, true) => ([0, 2], !truth),
            _ => return None,
        };
        let sides = sides.map(|index| condition.operand(index));
        if needs_both {
            return sides.into_iter().try_for_each(|side| self.always(side, truth));
        }
        let mut either = None;
        for side in sides {
            let others = std::mem::take(&mut self.conditions);
            let holds = self.always(side, truth).map(|()| self.holds());
            self.conditions = others;
            either = holds.into_iter().chain(either).reduce(|a, b| self.builder.binary(Opcode::Or, a, b));
        }
        self.conditions.push(Condition { holds: either?, index: None });
        Some(())
    }

    fn always_holds(&mut self, test: Comparison) -> Option<()> {
        use Predicate::*;
        let is_fixed = self.body.is_invariant(test.right);
        // LLVM turns the check of an index that counts up from 0 into `index != len`.
        if test.predicate == Ne {
            let fails_at = is_fixed.then(|| self.leaves_at(test))??;
            self.require(Ult, self.last?, fails_at);
            return Some(());
        }
        let (left, right) = (self.affine(test.left)?, self.affine(test.right)?);
        if test.predicate == Eq {
            self.require(Eq, left.start, right.start);
            self.require(Eq, left.step, right.step);
            return Some(());
        }
        // Two affine values that do not wrap, and are in order in the first and the last iteration, are in order
        // throughout.
        let extend =
            if matches!(test.predicate, Slt | Sle | Sgt | Sge) { Opcode::SExt } else { Opcode::ZExt };
        let sides = if is_fixed && matches!(test.predicate, Ult | Ule) {
            // A first or last value that has wrapped, up or down, is huge as an unsigned number, and so fails by
            // itself.
            [self.ends(left, extend)?, [self.builder.cast(extend, test.right, self.exact()); 2]]
        } else {
            [self.ends_without_wrapping(left, extend)?, self.ends_without_wrapping(right, extend)?]
        };
        let [first, last] =
            [0, 1].map(|end| self.builder.compare(test.predicate, sides[0][end], sides[1][end]));
        let is_index = is_fixed && test.predicate == Ult && test.left.ty() == self.module.context.int(64);
        let index = self.last.filter(|_| is_index).map(|last| {
            let mut terms = HashMap::new();
            let offset = split_sum(self.body, test.left, &mut terms, 4);
            (Neighbourhood { terms, length: test.right, last }, offset)
        });
        self.conditions.push(Condition { holds: self.builder.binary(Opcode::And, first, last), index });
        Some(())
    }

    fn ends_without_wrapping(&mut self, line: Affine, extend: Opcode) -> Option<[Value; 2]> {
        let [first, last] = self.ends(line, extend)?;
        let wrapped =
            self.builder.cast(extend, self.builder.cast(Opcode::Trunc, last, line.start.ty()), self.exact());
        self.require(Predicate::Eq, last, wrapped);
        Some([first, last])
    }

    /// The first address of a load that moves on by its own size in each iteration.
    pub fn first_of_consecutive(&mut self, load: Value) -> Option<Value> {
        let address = load.operand(0);
        let [base, index] = address.base_and_index()?;
        let known = self.conditions.len();
        let index = self
            .affine(index)
            .filter(|_| self.body.is_invariant(base) && index.ty() == self.module.context.int(64))?;
        let size = self.module.size_of(address.indexed_type());
        // The test before the loop has already been built, so no condition can be added to it.
        let is_consecutive = index.step.as_u64()?.checked_mul(size)? == self.module.size_of(load.ty());
        (is_consecutive && self.conditions.len() == known).then(|| {
            self.builder
                .index(base, self.builder.binary(Opcode::Mul, index.start, index.start.ty().constant(size)))
        })
    }

    /// What each iteration adds to an integer, if that needs no condition.
    pub fn step(&mut self, value: Value) -> Option<Value> {
        let known = self.conditions.len();
        self.affine(value).filter(|_| self.conditions.len() == known).map(|line| line.step)
    }

    /// How an address moves, if that needs no condition.
    pub fn affine_address(&mut self, address: Value) -> Option<AffineAddress> {
        let builder = self.builder;
        let word = self.module.context.int(64);
        let (Some([base, index]), Some(stride)) = (address.base_and_index(), self.stride(address)) else {
            return self.body.is_invariant(address).then(|| AffineAddress {
                array: address,
                first: word.zero(),
                stride: word.zero(),
            });
        };
        let AffineAddress { array, first, .. } = self.affine_address(base)?;
        let start = self.affine(index).filter(|_| index.ty() == word)?.start;
        let bytes =
            builder.binary(Opcode::Mul, start, word.constant(self.module.size_of(address.indexed_type())));
        Some(AffineAddress { array, first: builder.binary(Opcode::Add, first, bytes), stride })
    }

    /// The bytes by which an address moves in each iteration, if that needs no condition.
    pub fn stride(&mut self, address: Value) -> Option<Value> {
        let builder = self.builder;
        let word = self.module.context.int(64);
        if self.body.is_invariant(address) {
            return Some(word.zero());
        }
        let [base, index] = address.base_and_index()?;
        let step = self.step(index).filter(|_| index.ty() == word)?;
        let size = word.constant(self.module.size_of(address.indexed_type()));
        Some(builder.binary(Opcode::Add, self.stride(base)?, builder.binary(Opcode::Mul, step, size)))
    }

    fn affine(&mut self, value: Value) -> Option<Affine> {
        let Proof { builder, body, .. } = *self;
        let TypeKind::Int(..=64) = value.ty().kind() else { return None };
        if body.is_invariant(value) {
            return Some(Affine { start: value, step: value.ty().zero() });
        }
        let both =
            |Affine { start, step }, f: &dyn Fn(Value) -> Value| Affine { start: f(start), step: f(step) };
        match if value.is_disjoint_or() { Opcode::Add } else { value.opcode()? } {
            Opcode::Phi if value.block() == body.header => {
                let step = body.step_of(value)?;
                let (start, _) = body.entry_of(value)?;
                match self.dense {
                    Some(counter) => (counter == value)
                        .then(|| Affine { start: value.ty().zero(), step: value.ty().constant(1) }),
                    None => Some(Affine { start, step }),
                }
            }
            opcode @ (Opcode::Add | Opcode::Sub) => {
                let (left, right) = (self.affine(value.operand(0))?, self.affine(value.operand(1))?);
                let start = builder.binary(opcode, left.start, right.start);
                let step = builder.binary(opcode, left.step, right.step);
                Some(Affine { start, step })
            }
            opcode @ (Opcode::Mul | Opcode::Shl) => {
                let (mut moving, mut factor) = (value.operand(0), value.operand(1));
                if opcode == Opcode::Mul && body.is_invariant(moving) {
                    (moving, factor) = (factor, moving);
                }
                body.is_invariant(factor).then_some(())?;
                Some(both(self.affine(moving)?, &|part| builder.binary(opcode, part, factor)))
            }
            Opcode::Trunc => Some(both(self.affine(value.operand(0))?, &|part| {
                builder.cast(Opcode::Trunc, part, value.ty())
            })),
            // Still affine if the narrow value does not wrap.
            extend @ (Opcode::ZExt | Opcode::SExt) => {
                let narrow = self.affine(value.operand(0))?;
                self.ends_without_wrapping(narrow, extend)?;
                let start = builder.cast(extend, narrow.start, value.ty());
                Some(Affine { start, step: builder.cast(Opcode::SExt, narrow.step, value.ty()) })
            }
            _ => None,
        }
    }
}
