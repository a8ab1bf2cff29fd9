//! Gives each block of team memory a variable, and lays them out.

use crate::{
    analysis::calls::user_span,
    diagnostic::Diagnostic,
    llvm::{Builder, Linkage, Module, Space, Value},
};
use omp_abi::symbol;
use std::collections::HashMap;

/// Takes a key, a size and an alignment.
pub const MARKER: &str = symbol!(team_memory);
/// What CUDA lets a kernel declare. Beyond it, the launch must ask.
pub const MAX_STATIC_BYTES: u64 = 48 << 10;
/// The alignment of a team's memory as a whole, and so the most that a variable in it can have.
pub const MAX_ALIGN: u64 = 1024;
/// The one variable that holds all the blocks, if they are dynamic.
pub const ARENA: &str = "team_arena";

/// How much team memory a kernel needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TeamBytes {
    pub total: u64,
    /// The part that the launch must ask for.
    pub dynamic: u64,
}

/// A new uninitialised block, as a pointer to the shared address space.
pub fn allocate(module: &Module<'_>, name: &str, bytes: u64, align: u64) -> Value {
    let ty = module.context.int(8).array(bytes.max(1));
    let variable = module.add_variable(name, ty, Space::Shared);
    variable.set_initializer(ty.undefined());
    variable.set_linkage(Linkage::Internal);
    variable.set_alignment(align);
    variable
}

/// Whether a variable is in team memory.
pub fn holds(module: &Module<'_>, variable: Value) -> bool {
    variable.ty() == module.context.pointer(Space::Shared)
}

/// All the variables in team memory.
pub fn blocks(module: &Module<'_>) -> Vec<Value> {
    module.variables().into_iter().filter(|&variable| holds(module, variable)).collect()
}

/// The blocks stay separate variables during optimisation, so that LLVM knows that they do not overlap.
pub fn declare(module: &Module<'_>) -> Result<(), Diagnostic> {
    let mut blocks = HashMap::new();
    for call in module.calls_to(MARKER) {
        let [Some(key), Some(bytes), Some(align)] = [0, 1, 2].map(|index| call.operand(index).as_u64())
        else {
            return Err(Diagnostic::error("the size of team memory must be a constant").at(user_span(call)));
        };
        // A block that needs more alignment gets room to find it.
        let slack = if align > MAX_ALIGN { align } else { 0 };
        let new = || allocate(module, "team", bytes + slack, align.min(MAX_ALIGN)).to_generic();
        let block = *blocks.entry((key, bytes, align)).or_insert_with(new);
        call.replace(if slack == 0 { block } else { Builder::before(module, call).align_up(block, align) });
    }
    Ok(())
}

/// Merges the blocks into the arena if they take more than `max_static_bytes`. Whether the device has that much is for
/// the launch to say.
pub fn place(module: &Module<'_>, max_static_bytes: u64) -> TeamBytes {
    let mut blocks = blocks(module);
    // ptxas lays static blocks out in an order of its own, so each counts with the most padding it can need.
    let padded: u64 = blocks.iter().map(|it| module.size_of(it.value_type()) + it.alignment() - 1).sum();
    blocks.sort_by_key(|block| std::cmp::Reverse(block.alignment()));
    let mut total = 0_u64;
    let mut offsets = Vec::new();
    for block in &blocks {
        total = total.next_multiple_of(block.alignment());
        offsets.push(total);
        total += module.size_of(block.value_type());
    }
    if padded <= max_static_bytes {
        return TeamBytes { total, dynamic: 0 };
    }
    let arena = module.add_variable(ARENA, module.context.int(8).array(0), Space::Shared);
    arena.set_alignment(blocks[0].alignment().max(16));
    blocks.into_iter().zip(offsets).for_each(|(block, offset)| block.replace(arena.offset_by(offset)));
    TeamBytes { total, dynamic: total }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    fn placed(bytes: u64) -> (TeamBytes, String) {
        let module = testing::parse(&format!(
            "declare ptr @__omp_team_memory(i64, i64, i64)
             define void @f() {{
               %a = call ptr @__omp_team_memory(i64 1, i64 4, i64 4)  store i32 1, ptr %a
               %b = call ptr @__omp_team_memory(i64 1, i64 4, i64 4)  store i32 2, ptr %b
               %c = call ptr @__omp_team_memory(i64 2, i64 {bytes}, i64 128)  store i32 3, ptr %c
               ret void
             }}"
        ));
        declare(&module).unwrap();
        (place(&module, MAX_STATIC_BYTES), testing::ptx(&module))
    }

    #[test]
    fn equal_requests_share_a_block() {
        let (footprint, ptx) = placed(256);
        assert_eq!(footprint, TeamBytes { total: 260, dynamic: 0 });
        assert_holds!(ptx, "st.shared", not ".extern .shared");
    }

    #[test]
    fn large_blocks_are_dynamic() {
        let (footprint, ptx) = placed(65536);
        assert_eq!(footprint, TeamBytes { total: 65540, dynamic: 65540 });
        assert_holds!(ptx, ".extern .shared .align 128", "team_arena+65536");
    }

    #[test]
    fn a_variable_size_is_refused() {
        let module = testing::parse(
            "declare ptr @__omp_team_memory(i64, i64, i64)
             define ptr @f(i64 %n) { %a = call ptr @__omp_team_memory(i64 1, i64 %n, i64 4)  ret ptr %a }",
        );
        assert_eq!(declare(&module).unwrap_err().message, "the size of team memory must be a constant");
    }
}
