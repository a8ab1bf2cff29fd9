//! Packs teams of a warp or less, many to a thread block.
//!
//! A multiprocessor holds only 32 blocks, so one small team to a block would leave most of it idle. In a packed kernel
//! `threadIdx.x` is still a thread's number in its team, and `threadIdx.y` is the team's place in the block. The team's
//! size is a power of two, so its threads are neighbouring lanes of one warp, and its barriers are the warp's.

use crate::{
    llvm::{Builder, Kind, Module, Opcode, Value},
    passes::lower::{
        describe::{limit_threads, require_resident_teams},
        primitives,
        team_memory::{self, TeamBytes},
    },
    target::nvptx_machine,
};
use omp_abi::{Arch, THREADS_PER_PROCESSOR, image::Variant};

/// The most team memory for which it is worth it. A block then needs less than CUDA lets it declare.
const MAX_TEAM_BYTES: u64 = 1024;
/// A kernel as short as this mostly waits for memory. It gains more from a full multiprocessor than it loses by the few
/// registers that ptxas must spill for that.
const MAX_LIGHT_INSTRUCTIONS: usize = 512;

pub fn fits(module: &Module<'_>) -> bool {
    let blocks = team_memory::blocks(module);
    let bytes: u64 = blocks.iter().map(|it| module.size_of(it.value_type()) + it.alignment()).sum();
    bytes <= MAX_TEAM_BYTES && blocks.into_iter().all(can_rebase)
}

/// An address inside a constant struct or array cannot differ from team to team.
fn can_rebase(address: Value) -> bool {
    let can_follow = |user: Value| user.kind() == Kind::Expression && can_rebase(user);
    address.users().into_iter().all(|user| user.kind() == Kind::Instruction || can_follow(user))
}

pub fn run(module: &Module<'_>, kernel: Value) -> TeamBytes {
    let teams = u64::from(Variant::PACKED_THREADS / Variant::FEWEST_PACKED_THREADS);
    forget_other_warps(module);
    let team = team_memory::place(module, 0);
    let mut total = 0;
    if let Some(arena) = module.variable(team_memory::ARENA) {
        let stride = team.total.next_multiple_of(arena.alignment());
        total = teams * stride;
        let all = team_memory::allocate(module, "teams", total, arena.alignment());
        for function in module.definitions() {
            let builder = Builder::before(module, function.after_locals());
            let int = module.context.int(32);
            let place = builder.call("llvm.nvvm.read.ptx.sreg.tid.y", int, &[]);
            let own = builder.index(all, builder.binary(Opcode::Mul, place, int.constant(stride)));
            for instruction in function.instructions() {
                instruction.replace_operands(|operand| rebase(&builder, operand, arena, own));
            }
        }
        arena.replace(arena.ty().poison());
    }
    for call in module.instructions() {
        let name = call.callee_name().or_else(|| Some(call.callee()?.as_asm()?.0)).unwrap_or_default();
        let packed = match name.split(' ').next() {
            Some("llvm.nvvm.read.ptx.sreg.ctaid.x") => "team_id",
            Some("llvm.nvvm.read.ptx.sreg.nctaid.x") => "team_count",
            Some("llvm.nvvm.barrier.cta.sync.all") => "barrier",
            Some("barrier.red.popc.u32") => "rendezvous",
            Some("llvm.nvvm.shfl.sync.idx.i32") => "shuffle",
            Some("llvm.nvvm.vote.ballot.sync") => "ballot",
            _ => continue,
        };
        let callee = format!("__omp_packed_{packed}");
        call.replace(Builder::before(module, call).call(&callee, call.ty(), &call.arguments()));
    }
    primitives::link_inlined(module, include_str!("packing.ll"));
    kernel.remove_attribute("nvvm.minctasm");
    limit_threads(kernel, Variant::PACKED_THREADS.into());
    module.run(
        &nvptx_machine(Arch::DEFAULT),
        "always-inline,function(lower-expect,early-cse,loop-mssa(licm),dce),globaldce",
    );
    if module.instructions().len() <= MAX_LIGHT_INSTRUCTIONS {
        require_resident_teams(kernel, (THREADS_PER_PROCESSOR / Variant::PACKED_THREADS).into());
    }
    TeamBytes { total, dynamic: 0 }
}

/// Tells LLVM that a team has at most one warp, which drops the code and the team memory by which warps work together.
/// That memory would be taken from the L1 cache.
fn forget_other_warps(module: &Module<'_>) {
    for size in module.calls_to("llvm.nvvm.read.ptx.sreg.ntid.x") {
        let builder = Builder::before(module, size);
        let most = size.ty().constant(Variant::MOST_PACKED_THREADS.into());
        size.replace(builder.call("llvm.umin.i32", size.ty(), &[builder.copy(size), most]));
    }
    module.run_neutral(
        "function(instcombine<no-verify-fixpoint>,correlated-propagation,simplifycfg<no-speculate-blocks>),globalopt,function(adce)",
    );
}

/// A constant that is derived from `arena`, as instructions that derive it from `own`.
fn rebase(builder: &Builder<'_>, constant: Value, arena: Value, own: Value) -> Option<Value> {
    if constant == arena {
        return Some(own);
    }
    (constant.kind() == Kind::Expression).then_some(())?;
    let operands = constant.operands();
    let moved = Vec::from_iter(operands.iter().map(|&operand| rebase(builder, operand, arena, own)));
    moved.iter().any(Option::is_some).then(|| {
        let operands =
            Vec::from_iter(moved.into_iter().zip(operands).map(|(moved, old)| moved.unwrap_or(old)));
        builder.expression(constant, &operands)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_kernel_with_an_address_of_team_memory_in_a_constant_is_not_packed() {
        let module = testing::parse(
            "@slot = internal addrspace(3) global i64 undef
             define { ptr, i64 } @slice() { ret { ptr, i64 } { ptr addrspacecast (ptr addrspace(3) @slot to ptr), i64 1 } }",
        );
        assert!(!super::fits(&module));
    }

    #[test]
    fn each_team_has_its_own_memory_and_waits_only_for_its_lanes() {
        let module = testing::parse(
            "@slot = internal addrspace(3) global [24 x i8] undef, align 8
             declare i32 @__omp_rendezvous()  declare i32 @__omp_team_id()
             define ptx_kernel void @kernel() {
               %came = call i32 @__omp_rendezvous()  %team = call i32 @__omp_team_id()  %sum = add i32 %came, %team
               store volatile i32 %sum, ptr getelementptr (i8, ptr addrspacecast (ptr addrspace(3) @slot to ptr), i64 8)
               ret void
             }",
        );
        crate::passes::lower::primitives::run(&module, "");
        module.run_neutral("always-inline,globaldce");
        assert!(super::fits(&module));
        assert_eq!(super::run(&module, module.function("kernel").unwrap()).total, 32 * 32);
        assert_holds!(testing::ptx(&module), "%tid.y", "bar.warp.sync", "vote.sync.ballot", "st.volatile.shared", ".minnctapersm 16", not "barrier.");
    }
}
