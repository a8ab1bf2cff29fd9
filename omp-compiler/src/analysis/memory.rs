//! What memory is known to hold.

use super::reachable;
use crate::llvm::{Kind, Module, Opcode, Value};

/// A pointer as another plus a constant number of bytes.
pub fn split_offset(module: &Module<'_>, mut pointer: Value) -> (Value, u64) {
    let mut offset = 0_u64;
    while let Some([base, index]) = pointer.base_and_index() {
        let Some(index) = index.as_u64() else { break };
        offset = offset.wrapping_add(index.wrapping_mul(module.size_of(pointer.indexed_type())));
        pointer = base;
    }
    (pointer, offset)
}

/// The object that a pointer is derived from by arithmetic and casts alone.
pub fn base_object(mut pointer: Value) -> Value {
    while pointer.is(Opcode::Gep) || pointer.is(Opcode::AddrSpaceCast) {
        pointer = pointer.operand(0);
    }
    pointer
}

/// Every object that a pointer may be derived from, also through phis and selects.
pub fn origins(pointer: Value) -> Vec<Value> {
    let sources = |object: Value| match object.opcode() {
        Some(Opcode::Phi) => object.operands(),
        Some(Opcode::Select) => object.operands().split_off(1),
        _ => Vec::new(),
    };
    let objects = reachable([base_object(pointer)], |it| sources(it).into_iter().map(base_object));
    // Nothing is reached through a null or undefined pointer.
    objects
        .into_iter()
        .filter(|it| !it.is(Opcode::Phi) && !it.is(Opcode::Select) && it.kind() != Kind::Blank)
        .collect()
}

/// The field of a constant variable that holds the byte `extra` past `pointer`, and that byte's offset in it.
fn constant_field(module: &Module<'_>, pointer: Value, extra: u64) -> Option<(Value, u64)> {
    let (variable, offset) = split_offset(module, pointer);
    let mut field = variable.is_constant_variable().then(|| variable.initializer())??;
    let mut offset = offset + extra;
    while field.kind() == Kind::Struct {
        let fields = field.operands();
        let index = (0..fields.len()).rfind(|&index| module.offset_of(field.ty(), index) <= offset)?;
        offset -= module.offset_of(field.ty(), index);
        field = fields[index];
    }
    Some((field, offset))
}

/// The bytes from `extra` past `pointer` to the end of their field, if they are constant.
pub fn constant_bytes(module: &Module<'_>, pointer: Value, extra: u64) -> Option<Vec<u8>> {
    let (field, offset) = constant_field(module, pointer, extra)?;
    let zeros = || (field.kind() == Kind::Blank).then(|| vec![0; module.size_of(field.ty()) as usize]);
    Some(field.as_bytes().or_else(zeros)?.get(offset as usize..)?.to_vec())
}

/// An unsigned integer of `size` bytes in a constant.
pub fn constant_integer(module: &Module<'_>, pointer: Value, extra: u64, size: usize) -> Option<u64> {
    let bytes = constant_bytes(module, pointer, extra)?;
    Some(bytes.get(..size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// A constant `&str`.
pub fn constant_str(module: &Module<'_>, pointer: Value, len: u64) -> Option<String> {
    if len == 0 {
        return Some(String::new());
    }
    String::from_utf8(constant_bytes(module, pointer, 0)?.get(..len as usize)?.to_vec()).ok()
}

/// The word at `extra` past `pointer` when `before` runs: a pointer in a constant, or whatever the straight
/// run of code that leads there has stored in a local.
///
/// Only for locals that nothing else writes, such as those that `format_args!` builds.
pub fn stored_word(module: &Module<'_>, pointer: Value, extra: u64, before: Value) -> Option<Value> {
    if let Some((field, 0)) = constant_field(module, pointer, extra) {
        return Some(field);
    }
    let (local, offset) = split_offset(module, pointer);
    let earlier = |instruction: &Value| {
        instruction.previous().or_else(|| match instruction.block().predecessors()[..] {
            [only] => Some(only.terminator()),
            _ => None,
        })
    };
    // The limit ends the walk round a loop that nothing enters.
    let mut stores =
        std::iter::successors(Some(before), earlier).take(1000).filter(|it| it.is(Opcode::Store));
    let store = stores.find(|store| split_offset(module, store.operand(1)) == (local, offset + extra))?;
    local.is(Opcode::Alloca).then(|| store.operand(0))
}

/// Whether a value is loaded from the kernel's argument.
pub fn is_from_argument(kernel: Value, value: Value) -> bool {
    value.is(Opcode::Load) && base_object(value.operand(0)) == kernel.parameter(0)
}

/// Whether a value is made of constants and the kernel's argument alone.
pub fn is_uniform(kernel: Value, value: Value) -> bool {
    match value.kind() {
        Kind::Instruction => {
            (value.is(Opcode::Gep) || is_from_argument(kernel, value))
                && value.operands().into_iter().all(|operand| is_uniform(kernel, operand))
        }
        Kind::Argument => value == kernel.parameter(0),
        _ => true,
    }
}
