//! Blocks and instructions.

use super::{
    FastMath, IfNan, Kind, Opcode, Ordering, Predicate, Type, Value, list,
    numbers::NUMBERS,
    sys::{Ref, llvm},
};

impl Predicate {
    /// True just where `self` is false.
    pub fn inverse(self) -> Predicate {
        use Predicate::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            Ugt => Ule,
            Uge => Ult,
            Ult => Uge,
            Ule => Ugt,
            Sgt => Sle,
            Sge => Slt,
            Slt => Sge,
            Sle => Sgt,
        }
    }

    /// The same test with its operands exchanged.
    pub fn swapped(self) -> Predicate {
        use Predicate::*;
        match self {
            Eq | Ne => self,
            Ugt => Ult,
            Uge => Ule,
            Ult => Ugt,
            Ule => Uge,
            Sgt => Slt,
            Sge => Sle,
            Slt => Sgt,
            Sle => Sge,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Block(pub(super) Ref);

impl Block {
    pub fn instructions(self) -> Vec<Value> {
        list(llvm!(GetFirstInstruction(self.0)), |i| llvm!(GetNextInstruction(i)), Value)
    }

    pub fn phis(self) -> Vec<Value> {
        self.instructions().into_iter().take_while(|instruction| instruction.is(Opcode::Phi)).collect()
    }

    pub fn first_non_phi(self) -> Value {
        self.instructions()[self.phis().len()]
    }

    pub fn function(self) -> Value {
        Value(llvm!(GetBasicBlockParent(self.0)))
    }

    pub fn terminator(self) -> Value {
        Value(llvm!(GetBasicBlockTerminator(self.0)))
    }

    pub fn successors(self) -> Vec<Block> {
        let end = self.terminator().0;
        (0..llvm!(GetNumSuccessors(end))).map(|index| Block(llvm!(GetSuccessor(end, index)))).collect()
    }

    pub fn set_successor(self, index: usize, to: Block) {
        llvm!(SetSuccessor(self.terminator().0, index as u32, to.0));
    }

    /// One entry for each edge.
    pub fn predecessors(self) -> Vec<Block> {
        Value(llvm!(BasicBlockAsValue(self.0))).users().into_iter().map(Value::block).collect()
    }

    /// What a two-way branch tests. The first successor is taken if it holds.
    pub fn condition(self) -> Option<Value> {
        let end = self.terminator();
        let is_two_way = llvm!(GetNumSuccessors(end.0)) == 2 && end.is(Opcode::Branch);
        is_two_way.then(|| Value(llvm!(GetCondition(end.0))))
    }

    pub fn set_condition(self, condition: Value) {
        llvm!(SetCondition(self.terminator().0, condition.0));
    }
}

impl Value {
    /// That an instruction is in.
    pub fn block(self) -> Block {
        Block(llvm!(GetInstructionParent(self.0)))
    }

    /// That an instruction is in.
    pub fn function(self) -> Value {
        self.block().function()
    }

    pub fn next(self) -> Option<Value> {
        Value::new(llvm!(GetNextInstruction(self.0)))
    }

    pub fn previous(self) -> Option<Value> {
        Value::new(llvm!(GetPreviousInstruction(self.0)))
    }

    /// If this is a call: a function, inline assembly or a pointer.
    pub fn callee(self) -> Option<Value> {
        (self.is(Opcode::Call) || self.is(Opcode::CallBr)).then(|| Value(llvm!(GetCalledValue(self.0))))
    }

    /// If this is a direct call.
    pub fn callee_name(self) -> Option<String> {
        self.callee().filter(|callee| callee.kind() == Kind::Function).map(Value::name)
    }

    pub fn is_call_to(self, name: &str) -> bool {
        self.callee_name().is_some_and(|callee| callee == name)
    }

    /// Whether this is a direct call to one of a family of functions, such as the forms of an intrinsic.
    pub fn callee_starts_with(self, prefix: &str) -> bool {
        self.callee_name().is_some_and(|callee| callee.starts_with(prefix))
    }

    pub fn is_lifetime_marker(self) -> bool {
        self.callee_starts_with("llvm.lifetime.")
    }

    /// Whether this is a call that gives a value or a hint to the optimiser, and does nothing else.
    pub fn is_pure_call(self) -> bool {
        const HINTS: [&str; 3] = ["llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias."];
        let declared = self.callee().filter(|callee| callee.kind() == Kind::Function).unwrap_or(self);
        (declared.touches_no_memory() && !declared.has_flag("convergent"))
            || HINTS.iter().any(|hint| self.callee_starts_with(hint))
    }

    pub fn is_indirect_call(self) -> bool {
        self.callee().is_some_and(|callee| !matches!(callee.kind(), Kind::Function | Kind::Asm))
    }

    pub fn arguments(self) -> Vec<Value> {
        (0..llvm!(GetNumArgOperands(self.0)) as usize).map(|index| self.operand(index)).collect()
    }

    /// If this compares integers.
    pub fn predicate(self) -> Option<Predicate> {
        self.is(Opcode::ICmp).then(|| Predicate::new(llvm!(GetICmpPredicate(self.0))))?
    }

    /// If this compares floats for less or greater.
    pub fn if_nan(self) -> Option<IfNan> {
        self.is(Opcode::FCmp).then(|| IfNan::new(llvm!(GetFCmpPredicate(self.0))))?
    }

    /// Whether an instruction is harmless to run where the program would not have, whatever its operands.
    pub fn is_speculatable(self) -> bool {
        use Opcode::*;
        match self.opcode() {
            Some(Load | Store | AtomicRmw | CmpXchg | Fence | CallBr | UDiv | SDiv | URem | SRem) => false,
            Some(Call) => self
                .callee()
                .is_some_and(|callee| callee.kind() == Kind::Function && callee.has_flag("speculatable")),
            _ => true,
        }
    }

    /// Whether this is an `or` of numbers that share no bit, and so a sum.
    pub fn is_disjoint_or(self) -> bool {
        self.is(Opcode::Or) && llvm!(GetIsDisjoint(self.0)) != 0
    }

    /// The signature that a call gives its callee.
    pub fn called_type(self) -> Type {
        Type(llvm!(GetCalledFunctionType(self.0)))
    }

    /// Of a phi.
    pub fn incoming(self) -> Vec<(Value, Block)> {
        let edge = |index| (self.operand(index as usize), Block(llvm!(GetIncomingBlock(self.0, index))));
        (0..llvm!(CountIncoming(self.0))).map(edge).collect()
    }

    /// What a phi is on coming from one of its block's predecessors.
    pub fn incoming_from(self, block: Block) -> Value {
        self.incoming().into_iter().find(|edge| edge.1 == block).expect("an entry for each edge").0
    }

    pub fn add_incoming(self, value: Value, from: Block) {
        llvm!(AddIncoming(self.0, &value.0, &from.0, 1));
    }

    pub fn allocated_type(self) -> Type {
        Type(llvm!(GetAllocatedType(self.0)))
    }

    /// If this is a `getelementptr` with one index.
    pub fn base_and_index(self) -> Option<[Value; 2]> {
        self.is(Opcode::Gep).then(|| self.operands())?.try_into().ok()
    }

    /// What a `getelementptr`'s first index counts.
    pub fn indexed_type(self) -> Type {
        Type(llvm!(GetGEPSourceElementType(self.0)))
    }

    /// If this is an atomic operation or a fence. Of a compare-exchange, the ordering on success.
    pub fn ordering(self) -> Option<Ordering> {
        match self.opcode()? {
            Opcode::CmpXchg => Ordering::new(llvm!(GetCmpXchgSuccessOrdering(self.0))),
            Opcode::Load | Opcode::Store | Opcode::AtomicRmw | Opcode::Fence => {
                Ordering::new(llvm!(GetOrdering(self.0)))
            }
            _ => None,
        }
    }

    /// Of a compare-exchange.
    pub fn failure_ordering(self) -> Option<Ordering> {
        Ordering::new(llvm!(GetCmpXchgFailureOrdering(self.0)))
    }

    /// Of a load or a store.
    pub fn is_volatile(self) -> bool {
        llvm!(GetVolatile(self.0)) != 0
    }

    /// Whether a load or a store is neither atomic nor volatile.
    pub fn is_simple(self) -> bool {
        self.ordering().is_none() && !self.is_volatile()
    }

    pub fn is_single_thread(self) -> bool {
        llvm!(IsAtomicSingleThread(self.0)) != 0
    }

    pub fn set_sync_scope(self, name: &str) {
        llvm!(SetAtomicSyncScopeID(
            self.0,
            llvm!(GetSyncScopeID(self.context(), name.as_ptr().cast(), name.len()))
        ));
    }

    /// The operation of an `atomicrmw`, as IR spells it.
    pub fn rmw_operation(self) -> &'static str {
        let number = llvm!(GetAtomicRMWBinOp(self.0));
        let known = NUMBERS.rmw_operations.iter().find(|operation| operation.0 == number);
        known.unwrap_or_else(|| panic!("the atomic operation in `{self}` is unknown")).1
    }

    /// Whether an instruction has all of these fast-math flags.
    pub fn has_fast_math(self, flags: FastMath) -> bool {
        llvm!(CanValueUseFastMathFlags(self.0)) != 0 && llvm!(GetFastMathFlags(self.0)) & flags.0 == flags.0
    }

    /// Adds to the fast-math flags of an instruction that can have them.
    pub fn add_fast_math(self, flags: FastMath) {
        if llvm!(CanValueUseFastMathFlags(self.0)) != 0 {
            llvm!(SetFastMathFlags(self.0, llvm!(GetFastMathFlags(self.0)) | flags.0));
        }
    }
}
