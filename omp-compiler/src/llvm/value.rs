//! What all values have in common, and constants.

use super::{
    Kind, Opcode, Type, TypeKind, copy_bytes, copy_text, list,
    sys::{Ref, llvm},
    take_message,
};
use std::fmt;

/// A function, variable, constant, argument or instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Value(pub(super) Ref);

impl Value {
    pub(super) fn new(raw: Ref) -> Option<Value> {
        (!raw.is_null()).then_some(Value(raw))
    }

    pub(super) fn context(self) -> Ref {
        llvm!(GetTypeContext(self.ty().0))
    }

    pub fn kind(self) -> Kind {
        Kind::new(llvm!(GetValueKind(self.0))).unwrap_or(Kind::Other)
    }

    pub fn ty(self) -> Type {
        Type(llvm!(TypeOf(self.0)))
    }

    pub fn name(self) -> String {
        let mut len = 0;
        let start = llvm!(GetValueName2(self.0, &mut len));
        copy_text(start, len)
    }

    pub fn set_name(self, name: &str) {
        llvm!(SetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    /// Of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        match self.kind() {
            Kind::Instruction => Opcode::new(llvm!(GetInstructionOpcode(self.0))),
            Kind::Expression => Opcode::new(llvm!(GetConstOpcode(self.0))),
            _ => None,
        }
    }

    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    /// One entry for each use. Plain numbers keep no list of theirs.
    pub fn users(self) -> Vec<Value> {
        list(llvm!(GetFirstUse(self.0)), |u| llvm!(GetNextUse(u)), |u| Value(llvm!(GetUser(u))))
    }

    pub fn operand(self, index: usize) -> Value {
        Value(llvm!(GetOperand(self.0, index as u32)))
    }

    /// Of an instruction or a constant.
    pub fn operands(self) -> Vec<Value> {
        (0..llvm!(GetNumOperands(self.0)) as usize).map(|index| self.operand(index)).collect()
    }

    pub fn set_operand(self, index: usize, value: Value) {
        llvm!(SetOperand(self.0, index as u32, value.0));
    }

    /// Changes each operand of an instruction for which `replace` gives another.
    pub fn replace_operands(self, replace: impl Fn(Value) -> Option<Value>) {
        for (index, operand) in self.operands().into_iter().enumerate() {
            replace(operand).inspect(|&new| self.set_operand(index, new));
        }
    }

    pub fn replace_uses(self, with: Value) {
        llvm!(ReplaceAllUsesWith(self.0, with.0));
    }

    /// Whether it is known before the kernel runs: neither an instruction nor an argument.
    pub fn is_constant(self) -> bool {
        !matches!(self.kind(), Kind::Instruction | Kind::Argument)
    }

    fn is_word(self) -> bool {
        self.kind() == Kind::Int && matches!(self.ty().kind(), TypeKind::Int(..=64))
    }

    /// A constant integer of up to 64 bits.
    pub fn as_u64(self) -> Option<u64> {
        self.is_word().then(|| llvm!(ConstIntGetZExtValue(self.0)))
    }

    pub fn as_i64(self) -> Option<i64> {
        self.is_word().then(|| llvm!(ConstIntGetSExtValue(self.0)))
    }

    /// A constant `i128`. The C API gives no more than 64 bits, except as text.
    pub fn as_u128(self) -> Option<u128> {
        self.to_string().strip_prefix("i128 ")?.parse().ok().map(i128::cast_unsigned)
    }

    /// A constant array of bytes.
    pub fn as_bytes(self) -> Option<Vec<u8>> {
        (self.kind() == Kind::Data && llvm!(IsConstantString(self.0)) != 0).then(|| {
            let mut len = 0;
            let start = llvm!(GetAsString(self.0, &mut len));
            copy_bytes(start, len)
        })
    }

    /// A constant pointer as a generic one.
    pub fn to_generic(self) -> Value {
        Value(llvm!(ConstAddrSpaceCast(self.0, llvm!(PointerTypeInContext(self.context(), 0)))))
    }

    /// A constant integer as a generic pointer.
    pub fn to_pointer(self) -> Value {
        Value(llvm!(ConstIntToPtr(self.0, llvm!(PointerTypeInContext(self.context(), 0)))))
    }

    /// A constant pointer, `bytes` further on.
    pub fn offset_by(self, bytes: u64) -> Value {
        let int = |bits| Type(llvm!(IntTypeInContext(self.context(), bits)));
        Value(llvm!(ConstGEP2(int(8).0, self.0, &int(64).constant(bytes).0, 1)))
    }

    /// Inline assembly with side effects, to be called as a function of type `ty`.
    pub fn asm(ty: Type, template: &str, constraints: &str) -> Value {
        let (text, rules) = (template.as_ptr().cast(), constraints.as_ptr().cast());
        Value(llvm!(GetInlineAsm(ty.0, text, template.len(), rules, constraints.len(), 1, 0, 0, 0)))
    }

    /// The template and the constraints of inline assembly.
    pub fn as_asm(self) -> Option<(String, String)> {
        (self.kind() == Kind::Asm).then(|| {
            let (mut text_len, mut rules_len) = (0, 0);
            let text = llvm!(GetInlineAsmAsmString(self.0, &mut text_len));
            let rules = llvm!(GetInlineAsmConstraintString(self.0, &mut rules_len));
            (copy_text(text, text_len), copy_text(rules, rules_len))
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&take_message(llvm!(PrintValueToString(self.0))))
    }
}
