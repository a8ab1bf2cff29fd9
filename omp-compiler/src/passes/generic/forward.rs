//! Store-to-load forwarding through team memory, so that workers read the kernel's argument directly.
//!
//! A region reaches its data through references to references, which generic mode has put in blocks of team memory. If
//! a block's address does not escape, all its stores are known. Where they all put one value into a word, and every
//! thread could compute that value, the word's loads compute it instead. The value is often the address of another
//! block, which then no longer escapes, and so the step repeats.

use crate::{
    analysis::memory::{is_from_argument, is_uniform, origins, split_offset},
    llvm::{Builder, Kind, Module, Opcode, Space, TypeKind, Value},
    passes::lower::{
        pointers,
        read_only::{self, ReadOnly},
        team_memory,
    },
};
use std::ops::Range;

/// Something that is done with some bytes of a block.
struct Access {
    instruction: Value,
    bytes: Range<u64>,
    kind: Use,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Of exactly those bytes.
    Load,
    /// Of this value, to exactly those bytes.
    Store(Value),
    /// A copy from those bytes, or a load from somewhere among them.
    Read,
    /// A copy to those bytes, or a store to somewhere among them.
    Write,
}

impl Access {
    fn overlaps(&self, other: &Access) -> bool {
        self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end
    }
}

pub fn run(module: &Module<'_>, kernel: Value, read_only: &ReadOnly) {
    // What is forwarded may bound a loop over a small array, whose indices are constants once it is unrolled.
    const FOLD: &str = "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg<no-speculate-blocks>,\
        loop(loop-rotate,loop-unroll-full,loop-deletion),sroa,instcombine<no-verify-fixpoint>),globaldce";
    while step(module, |all| forward(module, kernel, all)) {
        module.run_neutral(FOLD);
        pointers::run(module, kernel);
    }
    step(module, |all| mark_global(module, kernel, read_only, all));
}

fn step(module: &Module<'_>, change: impl Fn(&[Access]) -> bool) -> bool {
    let blocks = team_memory::blocks(module).into_iter();
    let changed = blocks.filter(|&block| accesses(module, block).is_some_and(|all| change(&all)));
    changed.count() > 0
}

/// Every access to a block, unless its address may escape.
fn accesses(module: &Module<'_>, block: Value) -> Option<Vec<Access>> {
    let mut found = Vec::new();
    let mut queue = vec![(block, Some(0))];
    while let Some((pointer, offset)) = queue.pop() {
        for user in pointer.users() {
            let mut add = |len: Option<u64>, exact, vague| {
                let known = offset.zip(len).and_then(|(start, len)| Some(start..len.checked_add(start)?));
                let kind = if known.is_some() { exact } else { vague };
                found.push(Access { instruction: user, bytes: known.unwrap_or(0..u64::MAX), kind });
            };
            match user.opcode()? {
                Opcode::AddrSpaceCast => queue.push((user, offset)),
                Opcode::Gep => {
                    let (base, total) = split_offset(module, user);
                    let more = total.wrapping_sub(split_offset(module, pointer).1);
                    let moved = offset.filter(|_| base != user).map(|offset: u64| offset.wrapping_add(more));
                    queue.push((user, moved));
                }
                Opcode::Load | Opcode::Store if !user.is_simple() => {
                    return None;
                }
                Opcode::Load => add(Some(module.size_of(user.ty())), Use::Load, Use::Read),
                Opcode::Store if user.operand(0) != pointer => {
                    add(Some(module.size_of(user.operand(0).ty())), Use::Store(user.operand(0)), Use::Write);
                }
                Opcode::Call if user.callee_starts_with("llvm.mem") => {
                    for (index, kind) in [(0, Use::Write), (1, Use::Read)] {
                        if user.operand(index) == pointer {
                            add(user.operand(2).as_u64(), kind, kind);
                        }
                    }
                }
                _ => return None,
            }
        }
    }
    Some(found)
}

/// The values that a load can see, if everything that writes its bytes is a store of just those.
fn sources(load: &Access, all: &[Access]) -> Option<Vec<Value>> {
    let ty = load.instruction.ty();
    let source = |other: &Access| match other.kind {
        Use::Load | Use::Read => None,
        Use::Store(value) if other.bytes == load.bytes && value.ty() == ty => Some(Some(value)),
        Use::Write
            if is_zero_fill(other)
                && other.bytes.start <= load.bytes.start
                && load.bytes.end <= other.bytes.end =>
        {
            Some(Some(ty.zero()))
        }
        Use::Store(_) | Use::Write => Some(None),
    };
    (load.kind == Use::Load)
        .then(|| all.iter().filter(|other| other.overlaps(load)).filter_map(source).collect())?
}

fn is_zero_fill(write: &Access) -> bool {
    let is_fill = write.instruction.callee_starts_with("llvm.memset");
    is_fill && write.bytes.end != u64::MAX && write.instruction.operand(1).as_u64() == Some(0)
}

fn forward(module: &Module<'_>, kernel: Value, all: &[Access]) -> bool {
    let (mut kept, mut replaced) = (Vec::new(), Vec::new());
    for read in all.iter().filter(|access| matches!(access.kind, Use::Load | Use::Read)) {
        let only = sources(read, all)
            .and_then(|values| values.iter().all(|&it| it == values[0]).then_some(*values.first()?));
        match only.filter(|&value| read.instruction.function() == kernel && is_uniform(kernel, value)) {
            Some(value) => replaced
                .push((read.instruction, recompute(&Builder::before(module, read.instruction), value))),
            None => kept.push(read),
        }
    }
    let is_unread = |store: &&Access| {
        matches!(store.kind, Use::Store(_)) && !kept.iter().any(|read| read.overlaps(store))
    };
    let erased = all.iter().filter(is_unread).map(|store| store.instruction.erase()).count();
    replaced.iter().for_each(|&(load, value)| load.replace(value));
    erased + replaced.len() > 0
}

fn recompute(builder: &Builder<'_>, value: Value) -> Value {
    if value.kind() != Kind::Instruction {
        return value;
    }
    builder.copy_with(value, |operand| Some(recompute(builder, operand)))
}

/// Tells LLVM that a loaded pointer is to global memory, if all that is stored there derives from the argument's
/// pointers. This serves those that cannot be forwarded because they differ from team to team, such as a row's.
fn mark_global(module: &Module<'_>, kernel: Value, read_only: &ReadOnly, all: &[Access]) -> bool {
    let loads = all.iter().filter(|load| load.instruction.ty().kind() == TypeKind::Pointer);
    let is_global =
        |value: &Value| origins(*value).into_iter().all(|origin| is_from_argument(kernel, origin));
    let marked: Vec<_> =
        loads.filter(|load| sources(load, all).is_some_and(|values| values.iter().all(is_global))).collect();
    for access in &marked {
        let load = access.instruction;
        if sources(access, all)
            .is_some_and(|values| values.iter().all(|&value| read_only.holds(module, value)))
        {
            read_only::mark_loads(load);
        }
        let builder = Builder::before(module, load);
        // A global address has the same bits as its generic one. A pair of casts would just be folded away.
        let global = builder.load(module.context.pointer(Space::Global), load.operand(0));
        load.replace(builder.cast(Opcode::AddrSpaceCast, global, load.ty()));
    }
    !marked.is_empty()
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    /// The main thread stores `&slice` in the context and `stored` in the slice; a worker writes through both.
    fn forwarded(stored: &str, extra: &str) -> String {
        let module = testing::parse(&format!(
            "@context = internal addrspace(3) global [8 x i8] undef  @slice = internal addrspace(3) global [16 x i8] undef
             declare void @sync()  declare i64 @row()  declare void @take(ptr addrspace(3))
             define ptx_kernel void @kernel(ptr byval([8 x i8]) %argument, i1 %is_main) {{
               br i1 %is_main, label %main, label %work
               main: %data = load ptr, ptr %argument
               %index = call i64 @row()
               %row = getelementptr float, ptr %data, i64 %index
               store ptr {stored}, ptr addrspace(3) @slice
               store ptr addrspacecast (ptr addrspace(3) @slice to ptr), ptr addrspace(3) @context
               {extra}
               br label %work
               work: call void @sync()
               %slice = load ptr, ptr addrspace(3) @context
               %target = load ptr, ptr %slice
               store i32 7, ptr %target
               ret void
             }}"
        ));
        let kernel = module.function("kernel").unwrap();
        super::run(&module, kernel, &super::ReadOnly::read(&module, kernel));
        testing::ptx(&module)
    }

    #[test]
    fn a_chain_that_ends_in_the_argument_vanishes() {
        assert_holds!(forwarded("%data", ""), "st.global.b32", not "ld.shared", not "st.shared");
    }

    #[test]
    fn a_teams_own_pointer_stays_but_is_known_to_be_global() {
        let ptx = forwarded("%row", "");
        assert_eq!(ptx.matches("ld.shared").count(), 1);
        assert_holds!(ptx, "st.global.b32");
    }

    #[test]
    fn a_block_that_may_be_written_elsewhere_is_left_alone() {
        for extra in [
            "call void @take(ptr addrspace(3) @slice)",
            "store i8 0, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @slice, i64 3)",
        ] {
            assert_holds!(forwarded("%data", extra), "ld.shared", not "st.global.b32");
        }
    }
}
