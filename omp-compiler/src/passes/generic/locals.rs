//! Moves a main thread's locals to where its whole team can reach them.

use crate::{
    analysis::reachable,
    llvm::{Builder, Kind, Module, Opcode, Space, Value},
    passes::lower::{primitives::HEADER, team_memory},
};
use omp_abi::Header;
use std::mem::offset_of;

/// The team memory that locals may take. The rest go to device memory.
const MAX_TEAM_BYTES: u64 = 8 << 10;

/// Returns the bytes of device memory that each team needs.
pub fn share(module: &Module<'_>, kernel: Value, mut locals: Vec<Value>) -> u64 {
    let context = module.context;
    let size = |local: Value| {
        module.size_of(local.allocated_type())
            * local.operand(0).as_u64().expect("Rust's locals have fixed sizes")
    };
    locals.sort_by_key(|&local| size(local));
    let mut team_bytes = 0;
    let mut scratch_bytes = 0_u64;
    let mut scratch_align = 1;
    let mut in_scratch = Vec::new();
    for local in locals {
        local.users().into_iter().filter(|user| user.is_lifetime_marker()).for_each(Value::erase);
        if team_bytes + size(local) <= MAX_TEAM_BYTES && local.alignment() <= team_memory::MAX_ALIGN {
            team_bytes += size(local);
            // So that an array can be filled with vector stores.
            let widest = if size(local) >= 64 { 16 } else { 1 };
            let block = team_memory::allocate(module, "local", size(local), local.alignment().max(widest));
            local.replace(block.to_generic());
        } else {
            scratch_bytes = scratch_bytes.next_multiple_of(local.alignment());
            scratch_align = scratch_align.max(local.alignment());
            in_scratch.push((local, scratch_bytes));
            scratch_bytes += size(local);
        }
    }
    if in_scratch.is_empty() {
        return 0;
    }
    // The plugin promises no alignment that a type could not exceed, so each team has room to find its own.
    let stride = scratch_bytes + scratch_align;
    let builder = Builder::before(module, kernel.after_locals());
    let pointer = context.pointer(Space::Generic);
    let word = context.int(64);
    let field = builder.offset(builder.call(HEADER, pointer, &[]), offset_of!(Header, scratch) as u64);
    let team = builder.call("llvm.nvvm.read.ptx.sreg.ctaid.x", context.int(32), &[]);
    let team = builder.cast(Opcode::ZExt, team, word);
    let start =
        builder.index(builder.load(pointer, field), builder.binary(Opcode::Mul, team, word.constant(stride)));
    let start = builder.align_up(start, scratch_align);
    for (local, offset) in in_scratch {
        local.replace(builder.offset(start, offset));
    }
    stride
}

/// Whether a local's address may be kept somewhere that another thread could find it.
pub fn escapes(local: Value) -> bool {
    let derives = |user: &Value| {
        matches!(user.opcode(), Some(Opcode::Gep | Opcode::Phi | Opcode::Select | Opcode::Freeze))
    };
    let captures = |user: Value, pointer: Value| match user.opcode() {
        Some(Opcode::Load | Opcode::ICmp) => false,
        Some(Opcode::Store) => user.operand(0) == pointer,
        Some(Opcode::Call) => !does_not_capture(user, pointer),
        _ => !derives(&user),
    };
    let pointers = reachable([local], |pointer| pointer.users().into_iter().filter(derives));
    pointers.into_iter().any(|pointer| pointer.users().into_iter().any(|user| captures(user, pointer)))
}

fn does_not_capture(call: Value, pointer: Value) -> bool {
    let Some(callee) = call.callee().filter(|callee| callee.kind() == Kind::Function) else { return false };
    call.arguments()
        .into_iter()
        .zip(0..)
        .all(|(argument, index)| argument != pointer || callee.does_not_capture(index))
}
