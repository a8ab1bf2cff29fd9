//! SPMD-ization: if a generic kernel's main thread does little between its parallel regions, every thread runs that
//! code, and no worker state machine is needed.
//!
//! Each thread then comes to a region with the region's context in its own registers. [`main_thread_writes`] sees to it
//! that what the main thread writes is written once.

use super::{
    locals,
    main_thread_writes::{self, ENTER, LEAVE},
    state_machine::{RUN_REGION, forks, pin_thread_id},
};
use crate::{
    analysis::{
        loops::{Flow, Loop, leading_to},
        memory::origins,
    },
    llvm::{Builder, Memory, Module, Opcode, Value},
    passes::lower::{inline::TIDY, pointers, primitives::THREAD_ID},
};
use std::collections::HashSet;

/// Takes an address that a region may write to. LLVM then keeps the local there in memory.
const WRITTEN: &str = "__omp_written";
/// Starts the names of the main thread's locals, and so of the pieces that LLVM cuts them into.
const MAIN_LOCAL: &str = "omp.main.";
/// The most writes to shared memory that the main thread may make. Each costs up to two barriers.
const MAX_WRITES: usize = 16;

/// Turns small arrays into values by unrolling the loops over them. It is repeated, as one loop's bound may become a
/// constant only when an earlier round has done that to another array.
const FOLD: &str = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg<no-speculate-blocks>,\
    loop(loop-rotate,loop-unroll-full,loop-deletion),sroa,instcombine<no-verify-fixpoint>,\
    simplifycfg<no-speculate-blocks>)";
const MAX_ROUNDS: usize = 5;

/// Returns the bytes of device memory that each team needs, or `None` if the kernel needs its state machine.
pub fn run(module: &Module<'_>, kernel: Value) -> Option<u64> {
    let run_region = module.function(RUN_REGION)?;
    // Unrolling a loop round a fork would copy the region.
    run_region.add_flag("noduplicate");
    find_fills(module, kernel);
    fold(module, kernel);
    run_region.remove_attribute("noduplicate");
    if !is_cheap(module, kernel) {
        return None;
    }
    // Every thread is now the main thread, and none a worker.
    module.calls_from(kernel, THREAD_ID).into_iter().for_each(|read| read.replace(read.ty().zero()));
    kernel.instructions().iter().filter(|it| it.is(Opcode::Alloca)).for_each(|it| it.set_name(MAIN_LOCAL));
    inline_regions(module, run_region);
    fold(module, kernel);

    // A local that is still in memory may be written by a region. The rest are in every thread's registers.
    module.erase_calls(WRITTEN);
    let mut shared = kernel.instructions();
    shared.retain(|it| it.is(Opcode::Alloca) && it.name().starts_with(MAIN_LOCAL));
    let scratch_bytes = locals::share(module, kernel, shared);
    module.run_neutral(&format!("function(infer-alignment),{TIDY}"));
    let enters = module.calls_to(ENTER);
    for body in
        Flow::of(kernel).loops.iter().filter(|it| enters.iter().any(|enter| it.contains(enter.block())))
    {
        module.disable_unrolling(&body.latches);
    }
    main_thread_writes::run(module, kernel);
    Some(scratch_bytes)
}

/// Turns the loops that fill an array into `memset`s, which the team can share. LLVM does so only for a host.
fn find_fills(module: &Module<'_>, kernel: Value) {
    let round = "loop(loop-rotate,indvars,loop-idiom,loop-deletion),simplifycfg<no-speculate-blocks>,\
        instcombine<no-verify-fixpoint>,memcpyopt";
    // An array of arrays is filled with copies of the first.
    module.run_as_host(kernel, &[round; 3].join(","));
}

fn fold(module: &Module<'_>, kernel: Value) {
    let mut size = usize::MAX;
    for _ in 0..MAX_ROUNDS {
        module.run_neutral(FOLD);
        pointers::run(module, kernel);
        let left = module.instructions().len();
        if std::mem::replace(&mut size, left) == left {
            break;
        }
    }
}

/// Whether all that the main thread does before its last region is straight code, with few writes and no calls.
/// What comes after that it can do alone.
fn is_cheap(module: &Module<'_>, kernel: Value) -> bool {
    let forks = forks(module);
    let up_to = |fork: &Value| module.split_before(fork.next().expect("a terminator"));
    let before = leading_to(forks.iter().map(up_to));
    let is_serial =
        |body: &Loop| before.contains(&body.header) && !forks.iter().any(|fork| body.contains(fork.block()));
    let code = before.iter().flat_map(|block| block.instructions());
    let effects: Vec<_> =
        code.filter(|&it| !it.is_call_to(RUN_REGION) && main_thread_writes::has_effect(it)).collect();
    let is_local = |address: Value| origins(address).iter().all(|origin| origin.is(Opcode::Alloca));
    let targets: Option<Vec<_>> = effects.into_iter().map(main_thread_writes::target).collect();
    !forks.is_empty()
        && !Flow::of(kernel).loops.iter().any(is_serial)
        && targets.is_some_and(|all| all.into_iter().filter(|&it| !is_local(it)).count() <= MAX_WRITES)
}

/// Puts each region in its fork's place, between the two markers.
fn inline_regions(module: &Module<'_>, run_region: Value) {
    let void = module.context.void();
    let mut regions = HashSet::new();
    for fork in forks(module) {
        let builder = Builder::before(module, fork);
        let region = fork.operand(1);
        builder.call(ENTER, void, &[]);
        builder.call_value(region, void, &[fork.operand(2)]);
        builder.call(LEAVE, void, &[]);
        regions.insert(region);
    }
    run_region.calls().into_iter().for_each(|call| call.replace(call.ty().zero()));
    for marker in [ENTER, LEAVE].into_iter().filter_map(|name| module.function(name)) {
        marker.add_flags(&["noduplicate", "nomerge", "convergent", "nounwind"]);
    }
    for region in regions {
        mark_writes(module, region);
        pin_thread_id(module, region);
        region.force_inline();
    }
    module.run_neutral("always-inline,globaldce");
}

fn mark_writes(module: &Module<'_>, region: Value) {
    for effect in region.instructions().into_iter().filter(|&it| main_thread_writes::has_effect(it)) {
        // A call may write through any of its pointers. Those that they lead to stay in memory with them.
        let addresses =
            main_thread_writes::target(effect).map_or_else(|| effect.operands(), |only| vec![only]);
        let is_foreign = |address: &Value| {
            address.ty() == region.parameter(0).ty()
                && origins(*address).iter().any(|it| !it.is(Opcode::Alloca) && !it.is_constant())
        };
        if effect.next().is_some_and(|next| !next.is(Opcode::Unreachable)) {
            for address in addresses.into_iter().filter(is_foreign) {
                Builder::before(module, effect).call(WRITTEN, module.context.void(), &[address]);
            }
        }
    }
    if let Some(marker) = module.function(WRITTEN) {
        marker.limit_memory(Memory::Inaccessible);
        marker.add_flags(&["nounwind", "willreturn"]);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    /// A kernel whose context points to `%kept`, which the region reads, and to `%result`, which it writes. The main
    /// thread does `before` and `after` the fork. Returns its text if it has lost its state machine.
    fn lowered(before: &str, after: &str) -> Option<String> {
        let module = testing::parse(&format!(
            "declare i1 @__omp_lib_run_region(i1, ptr, ptr)  declare i32 @opaque()  declare void @use(i32)
             define internal void @region(ptr %context) {{
               %kept = load ptr, ptr %context  %value = load i32, ptr %kept  call void @use(i32 %value)
               %second = getelementptr i8, ptr %context, i64 8  %result = load ptr, ptr %second
               store i32 9, ptr %result  ret void
             }}
             define void @kernel(ptr %argument, ptr %out, i64 %n) {{
               entry: %kept = alloca i32  %result = alloca [300 x i32]  %context = alloca [2 x ptr]
               %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()  %is_main = icmp eq i32 %thread, 0
               br i1 %is_main, label %main, label %serve
               serve: %more = call i1 @__omp_lib_run_region(i1 false, ptr null, ptr null)
               br i1 %more, label %serve, label %done
               main: {before}
               store i32 77, ptr %kept  store ptr %kept, ptr %context
               %second = getelementptr i8, ptr %context, i64 8  store ptr %result, ptr %second
               call i1 @__omp_lib_run_region(i1 true, ptr @region, ptr %context)
               %got = load i32, ptr %result  store i32 %got, ptr %out  br label %tail
               tail: {after}
               br label %done
               done: ret void
             }}"
        ));
        super::run(&module, module.function("kernel").unwrap()).map(|_| testing::text(&module))
    }

    /// `for i in 0..count { array[i] = value }`, entered from the block `from`.
    fn filling(from: &str, array: &str, count: &str, value: &str) -> String {
        format!(
            "br label %fill  fill: %i = phi i64 [0, %{from}], [%next, %fill]  %short = trunc i64 %i to i32
             %p = getelementptr inbounds i32, ptr {array}, i64 %i  store i32 {value}, ptr %p
             %next = add nuw i64 %i, 1  %again = icmp ult i64 %next, {count}  br i1 %again, label %fill, label %filled
             filled:"
        )
    }

    #[test]
    fn only_what_a_region_writes_stays_in_memory() {
        let text = lowered("", "").unwrap();
        assert_holds!(&text, "@use(i32 77)", "global [1200 x i8]", "load i32, ptr addrspacecast", not "alloca", not "run_region");
        assert_eq!(text.matches("addrspace(3) global").count(), 1);
    }

    #[test]
    fn a_loop_that_zeroes_an_array_becomes_the_teams_fill() {
        let text = lowered(&filling("main", "%result", "300", "0"), "").unwrap();
        assert_holds!(text, "i8 0, i64 1200, i64 16)");
    }

    #[test]
    fn a_serial_loop_or_a_call_keeps_the_state_machine_unless_no_region_follows() {
        let call = "%x = call i32 @opaque()";
        let atomic = "%old = atomicrmw add ptr %out, i32 1 monotonic  store i32 %old, ptr %result";
        for before in [&filling("main", "%out", "%n", "%short"), call, atomic] {
            assert_eq!(lowered(before, ""), None, "{before}");
        }
        for after in [&filling("tail", "%out", "%n", "%short"), call, atomic] {
            assert_holds!(lowered("", after).unwrap(), "call void @__omp_exit_workers()");
        }
    }

    #[test]
    fn so_do_many_writes() {
        let writes = |count| "store volatile i32 1, ptr %out\n".repeat(count);
        assert_eq!([4, 40].map(|count| lowered(&writes(count), "").is_some()), [true, false]);
    }
}
