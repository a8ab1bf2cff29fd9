//! Values that move by the same step in each iteration of a loop, and what can be proved of them before it.

use super::loops::Loop;
use crate::llvm::{Block, Builder, Kind, Module, Opcode, Predicate, Type, TypeKind, Value};

/// A branch that stays in the loop while `left predicate right` holds, where `right` is invariant.
pub struct Exit {
    pub from: Block,
    pub stays_if: bool,
    predicate: Predicate,
    left: Value,
    pub right: Value,
    pub panics: bool,
}

/// `start + iteration * step`, in wrapping arithmetic.
#[derive(Clone, Copy)]
struct Affine {
    start: Value,
    step: Value,
}

/// The way out of the loop from this block, if it is of that form.
pub fn exit(body: &Loop, from: Block) -> Option<Exit> {
    let condition = from.condition()?;
    let [then, otherwise] = from.successors()[..] else { return None };
    let stays_if = body.contains(then);
    if stays_if == body.contains(otherwise) {
        return None;
    }
    let predicate = if stays_if { condition.predicate()? } else { condition.predicate()?.inverse() };
    let (left, right) = (condition.operand(0), condition.operand(1));
    // An index that does not move in this loop may stand on either side of its check.
    let is_reversed = body.is_invariant(left) && matches!(predicate, Predicate::Ugt | Predicate::Uge);
    let (predicate, left, right) = if body.is_invariant(right) && !is_reversed {
        (predicate, left, right)
    } else {
        (predicate.swapped(), right, left)
    };
    let next = |block: &Block| if let [only] = block.successors()[..] { Some(only) } else { None };
    let mut outside = std::iter::successors(Some(if stays_if { otherwise } else { then }), next).take(4);
    let panics = outside.any(|block| block.terminator().is(Opcode::Unreachable));
    let is_integer = matches!(left.ty().kind(), TypeKind::Int(..=64));
    (is_integer && body.is_invariant(right)).then_some(Exit {
        from,
        stays_if,
        predicate,
        left,
        right,
        panics,
    })
}

/// Builds, before the loop, the conditions under which its checks cannot fail.
pub struct Proof<'a> {
    module: &'a Module<'a>,
    builder: &'a Builder<'a>,
    body: &'a Loop,
    latch: Block,
    pub conditions: Vec<Value>,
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
    pub fn over_whole_range(&mut self, end: &Exit) -> Option<(Value, Value)> {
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
        let all = self.module.context.int(1).constant(1);
        self.conditions
            .iter()
            .fold(all, |all, &next| self.builder.binary(Opcode::And, self.builder.freeze(next), all))
    }

    /// Wide enough that nothing computed from 64-bit numbers wraps back into their range.
    fn exact(&self) -> Type {
        self.module.context.int(128)
    }

    fn require(&mut self, predicate: Predicate, left: Value, right: Value) {
        self.conditions.push(self.builder.compare(predicate, left, right));
    }

    /// The iteration in which `end` leaves the loop, as a 64-bit number.
    pub fn leaves_at(&mut self, end: &Exit) -> Option<Value> {
        let builder = self.builder;
        let Affine { start, step } = self.affine(end.left)?;
        let (ty, limit) = (start.ty(), end.right);
        let (up, down) =
            (builder.binary(Opcode::Sub, limit, start), builder.binary(Opcode::Sub, start, limit));
        let count = match (end.predicate, step.as_i64()?) {
            (Predicate::Ne | Predicate::Ult | Predicate::Slt, 1) => up,
            (Predicate::Ne | Predicate::Ugt | Predicate::Sgt, -1) => down,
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
        let (builder, exact) = (self.builder, self.exact());
        let first = builder.cast(extend, start, exact);
        let steps = builder.cast(Opcode::ZExt, self.last?, exact);
        let distance = builder.binary(Opcode::Mul, steps, builder.cast(Opcode::SExt, step, exact));
        Some([first, builder.binary(Opcode::Add, first, distance)])
    }

    pub fn passes(&mut self, check: &Exit) -> Option<()> {
        // LLVM turns the check of an index that counts up from 0 into `index != len`.
        if check.predicate == Predicate::Ne {
            let fails_at = self.leaves_at(check)?;
            self.require(Predicate::Ult, self.last?, fails_at);
            return Some(());
        }
        if !matches!(check.predicate, Predicate::Ult | Predicate::Ule) {
            return None;
        }
        let index = self.affine(check.left)?;
        let limit = self.builder.cast(Opcode::ZExt, check.right, self.exact());
        // A negative end is a huge one to this comparison.
        for end in self.ends(index, Opcode::ZExt)? {
            self.require(check.predicate, end, limit);
        }
        Some(())
    }

    /// The first address of a load that moves on by its own size in each iteration.
    pub fn first_of_consecutive(&mut self, load: Value) -> Option<Value> {
        let address = load.operand(0);
        let [base, index] = address.is(Opcode::Gep).then(|| address.operands())?[..] else { return None };
        let known = self.conditions.len();
        let index = self
            .affine(index)
            .filter(|_| self.body.is_invariant(base) && index.ty() == self.module.context.int(64))?;
        let size = self.module.size_of(address.indexed_type());
        // No new condition may be needed, since the test has been made.
        let is_consecutive = index.step.as_u64()?.checked_mul(size)? == self.module.size_of(load.ty());
        (is_consecutive && self.conditions.len() == known).then(|| {
            self.builder
                .index(base, self.builder.binary(Opcode::Mul, index.start, index.start.ty().constant(size)))
        })
    }

    /// The bytes by which an address moves in each iteration, if that needs no condition.
    pub fn stride(&mut self, address: Value) -> Option<Value> {
        let (builder, word) = (self.builder, self.module.context.int(64));
        if self.body.is_invariant(address) {
            return Some(word.zero());
        }
        let [base, index] = address.is(Opcode::Gep).then(|| address.operands())?[..] else { return None };
        let known = self.conditions.len();
        let step = self.affine(index).filter(|_| index.ty() == word && self.conditions.len() == known)?.step;
        let size = word.constant(self.module.size_of(address.indexed_type()));
        Some(builder.binary(Opcode::Add, self.stride(base)?, builder.binary(Opcode::Mul, step, size)))
    }

    fn affine(&mut self, value: Value) -> Option<Affine> {
        let (builder, body) = (self.builder, self.body);
        let TypeKind::Int(..=64) = value.ty().kind() else { return None };
        if body.is_invariant(value) {
            return Some(Affine { start: value, step: value.ty().zero() });
        }
        let both =
            |Affine { start, step }, f: &dyn Fn(Value) -> Value| Affine { start: f(start), step: f(step) };
        match if value.is_disjoint_or() { Opcode::Add } else { value.opcode()? } {
            Opcode::Phi if value.block() == body.header => {
                let (next, start): (Vec<_>, Vec<_>) =
                    value.incoming().into_iter().partition(|edge| edge.1 == self.latch);
                let ([(next, _)], [(start, _)]) = (&next[..], &start[..]) else { return None };
                let operands = next.is(Opcode::Add).then(|| next.operands())?;
                let step = *operands.iter().find(|&&operand| body.is_invariant(operand))?;
                operands.contains(&value).then_some(())?;
                match self.dense {
                    Some(counter) => (counter == value)
                        .then(|| Affine { start: value.ty().zero(), step: value.ty().constant(1) }),
                    None => Some(Affine { start: *start, step }),
                }
            }
            opcode @ (Opcode::Add | Opcode::Sub) => {
                let (left, right) = (self.affine(value.operand(0))?, self.affine(value.operand(1))?);
                let (start, step) = (
                    builder.binary(opcode, left.start, right.start),
                    builder.binary(opcode, left.step, right.step),
                );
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
                let [_, last] = self.ends(narrow, extend)?;
                let wrapped =
                    builder.cast(extend, builder.cast(Opcode::Trunc, last, narrow.start.ty()), self.exact());
                self.require(Predicate::Eq, last, wrapped);
                let start = builder.cast(extend, narrow.start, value.ty());
                Some(Affine { start, step: builder.cast(Opcode::SExt, narrow.step, value.ty()) })
            }
            _ => None,
        }
    }
}
