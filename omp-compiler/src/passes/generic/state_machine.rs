//! Generic mode: decides where the main thread may fork, and has the workers call each region directly.

use super::{converge, locals};
use crate::{
    llvm::{Builder, Kind, Linkage, Machine, Memory, Module, Opcode, Predicate, Space, Value},
    passes::lower::{inline, level, primitives::THREAD_ID},
};
use omp_abi::{MAX_THREADS, Mode, symbol};
use std::collections::HashSet;

pub const CAN_FORK: &str = symbol!(can_fork);
/// omp-device's function for taking part in a region. It takes the work second, and its context third.
pub const RUN_REGION: &str = symbol!(run_region);
/// Assembly that reads the thread's number, and that LLVM leaves where it is.
const PINNED_THREAD_ID: &str = "mov.u32 $0, %tid.x;";
const RUN_WORK: &str = symbol!(run_work);

/// Replaces each call to `can_fork`. Only a generic kernel's own code can, and only at nesting level 0.
pub fn resolve_forks(module: &Module<'_>, kernel: Value, mode: Mode) {
    let context = module.context;
    let queries = module.calls_to(CAN_FORK);
    if queries.is_empty() && mode == Mode::Spmd {
        return;
    }
    for call in queries {
        let builder = Builder::before(module, call);
        call.replace(if mode == Mode::Generic && call.function() == kernel {
            let slot = builder.call(level::SLOT, context.pointer(Space::Generic), &[]);
            builder.compare(Predicate::Eq, builder.load(context.int(8), slot), context.int(8).zero())
        } else {
            call.ty().zero()
        });
    }
    level::shadow(module, kernel);
    module.run_neutral(&format!("function(sroa,sccp),{},globaldce", inline::TIDY));
}

/// The calls with which the main thread starts a region.
pub fn forks(module: &Module<'_>) -> Vec<Value> {
    module.calls_to(RUN_REGION).into_iter().filter(|call| call.operand(1).kind() == Kind::Function).collect()
}

/// Builds the state machine. Returns the bytes of device memory that each team needs.
pub fn run(module: &Module<'_>, kernel: Value, machine: &Machine) -> u64 {
    let Some(run_region) = module.function(RUN_REGION) else { return 0 };
    let forks = forks(module);
    // So far the workers' part of the kernel has no locals, so every one is the main thread's.
    let mut shared = kernel.instructions();
    shared.retain(|&it| !forks.is_empty() && it.is(Opcode::Alloca) && locals::escapes(it));
    let scratch_bytes = locals::share(module, kernel, shared);
    dispatch(module, &forks);
    converge::run(module, kernel, RUN_REGION);
    run_region.set_linkage(Linkage::Internal);
    run_region.force_inline();
    module.run(machine, "always-inline,globaldce");
    scratch_bytes
}

/// Has a region read its thread's number again. Otherwise LLVM computes all that follows from it, for every region, at
/// the kernel's start, and keeps it in registers throughout.
pub fn pin_thread_id(module: &Module<'_>, region: Value) {
    let start = region.after_locals();
    let builder = Builder::before(module, start);
    let ty = module.context.int(32);
    let id = builder.asm(PINNED_THREAD_ID, "=r", ty, &[]);
    id.limit_memory(Memory::Inaccessible);
    let id = builder.binary(Opcode::And, id, ty.constant((MAX_THREADS - 1).into()));
    module.calls_from(region, THREAD_ID).into_iter().for_each(|read| read.replace(id));
}

/// Numbers the regions, and defines `run_work` as a choice among them.
fn dispatch(module: &Module<'_>, forks: &[Value]) {
    let run_work = module.function(RUN_WORK).expect("`run_region` calls it");
    let number = |index: usize| module.context.int(64).constant(index as u64 + 1).to_pointer();
    let mut regions = Vec::new();
    for fork in forks {
        if !regions.contains(&fork.operand(1)) {
            regions.push(fork.operand(1));
        }
    }
    // Most regions have one fork, whose context is now at a fixed address.
    let fixed_context = |&region: &Value| {
        let contexts: HashSet<_> =
            forks.iter().filter(|it| it.operand(1) == region).map(|it| it.operand(2)).collect();
        contexts.iter().copied().find(|context| contexts.len() == 1 && context.kind() == Kind::Expression)
    };
    let contexts: Vec<_> = regions.iter().map(fixed_context).collect();
    for fork in forks {
        let index = regions.iter().position(|&region| region == fork.operand(1)).expect("it was just listed");
        if contexts[index].is_some() {
            fork.set_operand(2, fork.operand(2).ty().zero());
        }
    }
    for (index, region) in regions.iter().enumerate() {
        region.replace_uses(number(index));
        pin_thread_id(module, *region);
        region.force_inline();
    }
    let mut test = run_work.append_block();
    for (index, &region) in regions.iter().enumerate() {
        let body = run_work.append_block();
        let next = run_work.append_block();
        let builder = Builder::at_end(module, test);
        builder.branch(builder.compare(Predicate::Eq, run_work.parameter(0), number(index)), body, next);
        let builder = Builder::at_end(module, body);
        let context = contexts[index].unwrap_or(run_work.parameter(1));
        builder.call_value(region, module.context.void(), &[context]);
        builder.ret_void();
        test = next;
    }
    Builder::at_end(module, test).unreachable();
    run_work.set_linkage(Linkage::Internal);
    run_work.add_flags(&["alwaysinline", "convergent"]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    fn lowered(bytes: u64, mode: Mode) -> (u64, String) {
        let module = testing::parse(&format!(
            "declare i1 @__omp_can_fork() declare void @__omp_run_work(ptr, ptr) declare void @use(ptr)
             define linkonce_odr i1 @__omp_lib_run_region(i1 %is_main, ptr %work, ptr %context) noinline {{
               call void @__omp_run_work(ptr %work, ptr %context)
               ret i1 true
             }}
             define internal void @region(ptr %context) {{ call void @use(ptr %context)  ret void }}
             define i8 @kernel(ptr %posted, i64 %i) {{
               %shared = alloca [{bytes} x i8]
               %private = alloca [77 x i8]
               %work = load ptr, ptr %posted
               call i1 @__omp_lib_run_region(i1 false, ptr %work, ptr %posted)
               %can = call i1 @__omp_can_fork()
               br i1 %can, label %fork, label %done
               fork: call i1 @__omp_lib_run_region(i1 true, ptr @region, ptr %shared)  br label %done
               done: %p = getelementptr i8, ptr %private, i64 %i  %v = load volatile i8, ptr %p  ret i8 %v
             }}"
        ));
        let kernel = module.function("kernel").unwrap();
        resolve_forks(&module, kernel, mode);
        (run(&module, kernel, &testing::machine()), testing::text(&module))
    }

    #[test]
    fn only_locals_that_workers_can_reach_move_to_team_memory() {
        let (scratch, text) = lowered(64, Mode::Generic);
        assert_eq!(scratch, 0);
        assert_holds!(text, "addrspace(3) global [64 x i8]", "alloca [77 x i8]", "call void @use(ptr addrspacecast", not "call void %");
    }

    #[test]
    fn large_locals_move_to_device_memory() {
        let (scratch, text) = lowered(100_000, Mode::Generic);
        assert!(scratch >= 100_000);
        assert_holds!(text, "@__omp_header()", not "alloca [100000", not "addrspace(3)");
    }

    #[test]
    fn an_spmd_kernel_never_forks() {
        assert_holds!(lowered(64, Mode::Spmd).1, not "@region", not "addrspace(3)");
    }
}
