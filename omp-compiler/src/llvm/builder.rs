//! Making instructions.

use super::{
    Block, Module, Opcode, Predicate, Type, Value,
    sys::{Ref, llvm},
};
use std::ffi::c_char;

const UNNAMED: *const c_char = c"".as_ptr();

/// Inserts instructions at one place.
pub struct Builder<'m> {
    raw: Ref,
    module: &'m Module<'m>,
}

impl<'m> Builder<'m> {
    /// What it builds has `instruction`'s source location.
    pub fn before(module: &'m Module<'m>, instruction: Value) -> Self {
        let raw = llvm!(CreateBuilderInContext(module.context.0));
        llvm!(PositionBuilderBefore(raw, instruction.0));
        Builder { raw, module }
    }

    pub fn at_end(module: &'m Module<'m>, block: Block) -> Self {
        let raw = llvm!(CreateBuilderInContext(module.context.0));
        llvm!(PositionBuilderAtEnd(raw, block.0));
        Builder { raw, module }
    }

    /// Erases `block`'s terminator, so that it can be given another.
    pub fn reopen(module: &'m Module<'m>, block: Block) -> Self {
        block.terminator().erase();
        Builder::at_end(module, block)
    }

    /// Calls the function of this name, and declares it if it is new.
    pub fn call(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        self.call_value(self.module.declare(name, signature(result, arguments)), result, arguments)
    }

    pub fn call_value(&self, callee: Value, result: Type, arguments: &[Value]) -> Value {
        let (ty, count) = (signature(result, arguments).0, arguments.len() as u32);
        Value(llvm!(BuildCall2(self.raw, ty, callee.0, arguments.as_ptr().cast(), count, UNNAMED)))
    }

    /// Runs inline assembly that has side effects.
    pub fn asm(&self, template: &str, constraints: &str, result: Type, arguments: &[Value]) -> Value {
        self.call_value(Value::asm(signature(result, arguments), template, constraints), result, arguments)
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(llvm!(BuildBinOp(self.raw, opcode.number(), left.0, right.0, UNNAMED)))
    }

    /// Does nothing if `value` has that type already.
    pub fn cast(&self, opcode: Opcode, value: Value, to: Type) -> Value {
        Value(llvm!(BuildCast(self.raw, opcode.number(), value.0, to.0, UNNAMED)))
    }

    pub fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        Value(llvm!(BuildICmp(self.raw, predicate.number(), left.0, right.0, UNNAMED)))
    }

    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        Value(llvm!(BuildSelect(self.raw, condition.0, then.0, otherwise.0, UNNAMED)))
    }

    pub fn freeze(&self, value: Value) -> Value {
        Value(llvm!(BuildFreeze(self.raw, value.0, UNNAMED)))
    }

    /// The same 64-bit integer, but no analysis of LLVM's can tell. It costs no instruction.
    pub fn opaque(&self, value: Value) -> Value {
        let double = self.module.context.double();
        let fenced =
            self.call("llvm.arithmetic.fence.f64", double, &[self.cast(Opcode::BitCast, value, double)]);
        self.cast(Opcode::BitCast, fenced, value.ty())
    }

    pub fn alloca(&self, ty: Type) -> Value {
        Value(llvm!(BuildAlloca(self.raw, ty.0, UNNAMED)))
    }

    pub fn load(&self, ty: Type, address: Value) -> Value {
        Value(llvm!(BuildLoad2(self.raw, ty.0, address.0, UNNAMED)))
    }

    pub fn store(&self, value: Value, address: Value) -> Value {
        Value(llvm!(BuildStore(self.raw, value.0, address.0)))
    }

    /// `address` plus a number of bytes.
    pub fn index(&self, address: Value, bytes: Value) -> Value {
        Value(llvm!(BuildGEP2(self.raw, self.module.context.int(8).0, address.0, &bytes.0, 1, UNNAMED)))
    }

    pub fn offset(&self, address: Value, bytes: u64) -> Value {
        self.index(address, self.module.context.int(64).constant(bytes))
    }

    /// The first address from `address` on that is a multiple of `align`, a power of two.
    pub fn align_up(&self, address: Value, align: u64) -> Value {
        // LLVM 22 crashes on `llvm.ptrmask` when it infers the pointer's address space.
        let word = self.module.context.int(64);
        let lack = self.binary(Opcode::Sub, word.zero(), self.cast(Opcode::PtrToInt, address, word));
        self.index(address, self.binary(Opcode::And, lack, word.constant(align - 1)))
    }

    pub fn field(&self, structure: Value, index: usize) -> Value {
        Value(llvm!(BuildExtractValue(self.raw, structure.0, index as u32, UNNAMED)))
    }

    pub fn lane(&self, vector: Value, index: u32) -> Value {
        let index = self.module.context.int(32).constant(index.into());
        Value(llvm!(BuildExtractElement(self.raw, vector.0, index.0, UNNAMED)))
    }

    pub fn with_lane(&self, vector: Value, index: u32, value: Value) -> Value {
        let index = self.module.context.int(32).constant(index.into());
        Value(llvm!(BuildInsertElement(self.raw, vector.0, value.0, index.0, UNNAMED)))
    }

    pub fn phi(&self, ty: Type) -> Value {
        Value(llvm!(BuildPhi(self.raw, ty.0, UNNAMED)))
    }

    pub fn jump(&self, to: Block) {
        llvm!(BuildBr(self.raw, to.0));
    }

    pub fn branch(&self, condition: Value, then: Block, otherwise: Block) {
        llvm!(BuildCondBr(self.raw, condition.0, then.0, otherwise.0));
    }

    /// Goes to the target that `index` counts to. The first is also the default.
    pub fn switch(&self, index: Value, targets: &[Block]) {
        let switch = llvm!(BuildSwitch(self.raw, index.0, targets[0].0, targets.len() as u32));
        for (number, target) in (0..).zip(targets).skip(1) {
            llvm!(AddCase(switch, index.ty().constant(number).0, target.0));
        }
    }

    /// Moves `instruction` here.
    pub fn move_here(&self, instruction: Value) {
        let location = llvm!(InstructionGetDebugLoc(instruction.0));
        llvm!(InstructionRemoveFromParent(instruction.0));
        llvm!(InsertIntoBuilder(self.raw, instruction.0));
        llvm!(InstructionSetDebugLoc(instruction.0, location));
    }

    pub fn ret_void(&self) {
        llvm!(BuildRetVoid(self.raw));
    }

    pub fn unreachable(&self) {
        llvm!(BuildUnreachable(self.raw));
    }

    /// A copy of `instruction`, with the same operands.
    pub fn copy(&self, instruction: Value) -> Value {
        self.copy_with(instruction, |_| None)
    }

    /// A copy of `instruction`, with the operands that `replace` gives. What that builds here comes first.
    pub fn copy_with(&self, instruction: Value, replace: impl Fn(Value) -> Option<Value>) -> Value {
        let copy = Value(llvm!(InstructionClone(instruction.0)));
        copy.replace_operands(replace);
        llvm!(InsertIntoBuilder(self.raw, copy.0));
        copy
    }

    /// What a constant expression computes, of other operands.
    pub fn expression(&self, constant: Value, operands: &[Value]) -> Value {
        match (constant.opcode().expect("a known operation"), operands) {
            (Opcode::Gep, [base, indices @ ..]) => {
                let (ty, count) = (constant.indexed_type().0, indices.len() as u32);
                Value(llvm!(BuildGEP2(self.raw, ty, base.0, indices.as_ptr().cast(), count, UNNAMED)))
            }
            (opcode, &[left, right]) => self.binary(opcode, left, right),
            (opcode, _) => self.cast(opcode, operands[0], constant.ty()),
        }
    }
}

fn signature(result: Type, arguments: &[Value]) -> Type {
    result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>())
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        llvm!(DisposeBuilder(self.raw));
    }
}
