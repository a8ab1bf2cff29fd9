//! For an SPMD-ized kernel: guards the main thread's writes so that only thread 0 makes them, and adds the barriers
//! that they need.
//!
//! All threads read the same values, so they take the same branches and meet at the same barriers.

use crate::{
    analysis::{loops::leading_to, memory::origins},
    llvm::{Block, Builder, Kind, Module, Opcode, Position, Predicate, TypeKind, Value},
    passes::lower::{level, primitives},
};
use omp_abi::symbol;
use std::collections::{HashMap, HashSet};

/// The calls between which a region's code stands.
pub const ENTER: &str = "__omp_enter_region";
pub const LEAVE: &str = "__omp_leave_region";

const SYNC_OR_EXIT: &str = "__omp_sync_or_exit";
/// The shortest fill that the team shares.
const MIN_FILL_BYTES: u64 = 128;

/// What the main thread's code does with memory that the team shares.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// By every thread.
    Read,
    /// By thread 0.
    Write,
    /// Each thread writes its part, as in a region.
    Spread,
}

/// The accesses that may have been made since the last barrier.
#[derive(Clone, Copy, PartialEq)]
enum Pending {
    Nothing,
    Only(Access),
    Several,
}

impl Pending {
    fn or(self, other: Pending) -> Pending {
        match (self, other) {
            (Pending::Nothing, one) | (one, Pending::Nothing) => one,
            _ if self == other => self,
            _ => Pending::Several,
        }
    }

    fn allows(self, next: Access) -> bool {
        self == Pending::Nothing || (self == Pending::Only(next) && next != Access::Spread)
    }
}

/// Whether it matters how many threads run an instruction.
pub fn has_effect(instruction: Value) -> bool {
    match instruction.opcode() {
        Some(Opcode::Load) => !instruction.is_simple(),
        Some(Opcode::Store) => !is_level(instruction.operand(1)),
        Some(Opcode::AtomicRmw | Opcode::CmpXchg | Opcode::Fence | Opcode::CallBr) => true,
        // A function with a body may take long.
        Some(Opcode::Call) => {
            let has_body = |callee: Value| callee.kind() == Kind::Function && !callee.is_declaration();
            !instruction.is_pure_call() || instruction.callee().is_some_and(has_body)
        }
        _ => false,
    }
}

/// Where an instruction writes, if it does nothing else and gives nothing that is used.
pub fn target(effect: Value) -> Option<Value> {
    match effect.opcode()? {
        Opcode::Store => Some(effect.operand(1)),
        Opcode::AtomicRmw if effect.users().is_empty() => Some(effect.operand(0)),
        Opcode::Call if effect.callee_starts_with("llvm.mem") => Some(effect.operand(0)),
        _ => None,
    }
}

fn is_level(address: Value) -> bool {
    origins(address).into_iter().all(|origin| origin.is_call_to(level::SLOT))
}

pub fn run(module: &Module<'_>, kernel: Value) {
    let [enters, leaves] = [ENTER, LEAVE].map(|name| module.calls_to(name));
    // Each block is now wholly in a region or wholly outside, and each marker starts one.
    enters.iter().chain(&leaves).for_each(|&marker| _ = module.split_before(marker));
    let together = leading_to(enters.iter().map(|enter| enter.block()));
    let main = main_code(kernel);

    // Once no region can be reached, the workers exit and thread 0 goes on alone. They need not exit before a block
    // that only panics: every thread can report that, and the first one does.
    let is_alone = |block: &Block| !together.contains(block);
    let tails: HashSet<_> =
        main.iter().copied().filter(is_alone).filter(|&it| !is_idle(kernel, it)).collect();
    let busy = leading_to(tails.iter().copied());
    let parts = |block: Block| block.successors().iter().any(|next| is_alone(next) && busy.contains(next));

    let mut accesses = Vec::new();
    for &block in main.iter().filter(|block| together.contains(block)) {
        let mut list =
            Vec::from_iter(block.instructions().into_iter().filter_map(|it| Some((it, access(kernel, it)?))));
        list.extend(parts(block).then(|| (block.terminator(), Access::Write)));
        accesses.push((block, list));
    }
    let mut worker_exits = Vec::new();
    for &block in main.iter().filter(|block| is_alone(block) && busy.contains(block)) {
        let first = block.first_non_phi();
        if first.is_call_to(LEAVE) {
            worker_exits.push(first.next().expect("a terminator"));
        } else if block == main[0] {
            // Every region has turned out to be dead code.
            worker_exits.push(kernel.after_locals());
        } else if !block.predecessors().iter().all(is_alone) {
            worker_exits.push(first);
        }
    }

    let call_before = |at, name| _ = Builder::before(module, at).call(name, module.context.void(), &[]);
    barriers(&accesses).into_iter().for_each(|at| call_before(at, SYNC_OR_EXIT));
    worker_exits.into_iter().for_each(|at| call_before(at, "__omp_exit_workers"));
    for (instruction, access) in accesses.into_iter().flat_map(|(_, list)| list) {
        match access {
            Access::Write if instruction.next().is_some() => guard(module, instruction),
            Access::Spread if !instruction.is_call_to(ENTER) => spread(module, instruction),
            _ => {}
        }
    }
    leaves.iter().for_each(|&leave| call_before(leave, SYNC_OR_EXIT));
    enters.into_iter().chain(leaves).for_each(Value::erase);
    primitives::link_inlined(module, include_str!("main_thread_writes.ll"));
}

/// The blocks outside regions, and those in which regions start. The entry is first.
fn main_code(kernel: Value) -> Vec<Block> {
    let entry = (kernel.first_instruction().block(), false);
    let mut found = Vec::new();
    let mut seen = HashSet::from([entry]);
    let mut queue = vec![entry];
    while let Some((block, was_inside)) = queue.pop() {
        let first = block.instructions()[0];
        let is_outside = !was_inside || first.is_call_to(LEAVE);
        found.extend(is_outside.then_some(block));
        let is_inside = !is_outside || first.is_call_to(ENTER);
        queue.extend(
            block.successors().into_iter().map(|next| (next, is_inside)).filter(|&it| seen.insert(it)),
        );
    }
    found
}

/// Whether a block leaves shared memory alone, though it may panic with a constant text.
fn is_idle(kernel: Value, block: Block) -> bool {
    let is_plain = |it: &Value| it.ty().kind() != TypeKind::Pointer || is_fixed(kernel, *it);
    let is_harmless = |it: Value| {
        access(kernel, it).is_none()
            || (it.is_call_to(primitives::FAIL) && it.arguments().iter().all(is_plain))
    };
    block.instructions().into_iter().all(is_harmless)
}

/// Whether no other thread can change what is at an address.
fn is_fixed(kernel: Value, address: Value) -> bool {
    origins(address)
        .into_iter()
        .all(|it| it == kernel.parameter(0) || it.is_constant_variable() || is_level(it))
}

fn access(kernel: Value, instruction: Value) -> Option<Access> {
    if instruction.block().instructions()[0].is_call_to(ENTER) {
        instruction.is_call_to(ENTER).then_some(Access::Spread)
    } else if fill_width(instruction).is_some() {
        Some(Access::Spread)
    } else if has_effect(instruction) && !instruction.is_call_to(LEAVE) {
        Some(Access::Write)
    } else {
        let reads = instruction.is(Opcode::Load) && !is_fixed(kernel, instruction.operand(0));
        reads.then_some(Access::Read)
    }
}

/// The instructions that need a barrier in front. The team also meets at the end of each region.
fn barriers(accesses: &[(Block, Vec<(Value, Access)>)]) -> Vec<Value> {
    let (mut at_end, mut found) = (HashMap::new(), Vec::new());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (block, list) in accesses {
            let before = block.predecessors().into_iter().filter_map(|from| at_end.get(&from).copied());
            let mut pending = before.fold(Pending::Nothing, Pending::or);
            for &(instruction, access) in list {
                if !pending.allows(access) && !found.contains(&instruction) {
                    found.push(instruction);
                }
                pending =
                    if instruction.is_call_to(ENTER) { Pending::Nothing } else { Pending::Only(access) };
            }
            changed |= at_end.insert(*block, pending) != Some(pending);
        }
    }
    found
}

/// Has only thread 0 run an instruction whose result is not used.
fn guard(module: &Module<'_>, write: Value) {
    let head = module.split_before(write);
    let own = module.split_before(write.next().expect("a terminator"));
    let builder = Builder::reopen(module, head);
    let thread = builder.call(symbol!(thread_id), module.context.int(32), &[]);
    builder.branch(builder.compare(Predicate::Eq, thread, thread.ty().zero()), own, own.successors()[0]);
}

/// If the instruction is a `memset` that is worth sharing, the bytes that a thread can store at once.
fn fill_width(instruction: Value) -> Option<u64> {
    let is_fill = instruction.callee_starts_with("llvm.memset.p0.i64");
    (is_fill && instruction.operand(3).as_u64() == Some(0)).then_some(())?;
    let Some(len) = instruction.operand(2).as_u64() else { return Some(1) };
    let align = instruction.attribute(Position::Parameter(0), "align").unwrap_or(1);
    (len >= MIN_FILL_BYTES)
        .then(|| [16, 4, 1].into_iter().find(|&width| (align | len).is_multiple_of(width)))?
}

fn spread(module: &Module<'_>, fill: Value) {
    let width = module.context.int(64).constant(fill_width(fill).expect("it is such a fill"));
    let arguments = [fill.operand(0), fill.operand(1), fill.operand(2), width];
    Builder::before(module, fill).call("__omp_fill", fill.ty(), &arguments);
    fill.erase();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    const REGION: &str =
        "call void @__omp_enter_region()  call void @work()  call void @__omp_leave_region()";

    /// The kernel's steps in the order of its text: `r`ead, `w`rite, `f`ill, `R`egion, a barrier `|`, a `?` for the
    /// test that leaves a write to thread 0, and a `.` where the other threads end.
    fn steps(body: &str) -> String {
        let body = body
            .replace("REGION", REGION)
            .replace("READ", "load i32, ptr %p")
            .replace("WRITE", "store i32 1, ptr %p");
        let module = testing::parse(&format!(
            "declare void @__omp_enter_region()  declare void @__omp_leave_region()  declare void @work()
             declare void @__omp_fail(ptr)
             define void @kernel(ptr %argument, ptr %p, i1 %c) {{ entry: {body} }}"
        ));
        let kernel = module.function("kernel").unwrap();
        run(&module, kernel);
        testing::text(&module);
        let symbol = |it: Value| match (it.opcode()?, it.callee_name().as_deref()) {
            (Opcode::Load, _) => Some('r'),
            (Opcode::Store, _) | (_, Some("llvm.memset.p0.i64")) => Some('w'),
            (_, Some("__omp_fill")) => Some('f'),
            (_, Some("work")) => Some('R'),
            (_, Some(SYNC_OR_EXIT)) => Some('|'),
            (_, Some("__omp_thread_id")) => Some('?'),
            (_, Some("__omp_exit_workers")) => Some('.'),
            _ => None,
        };
        kernel.instructions().into_iter().filter_map(symbol).collect()
    }

    #[test]
    fn a_barrier_parts_any_two_steps_but_reads_and_thread_zeros_writes() {
        assert_eq!(
            steps("READ READ WRITE WRITE READ REGION REGION WRITE REGION ret void"),
            "rr|?w?w|r|R|R|?w|R|"
        );
        assert_eq!(steps("load i32, ptr %argument  REGION ret void"), "rR|");
    }

    #[test]
    fn what_is_pending_follows_branches_and_loops() {
        assert_eq!(steps("br i1 %c, label %a, label %b  a: WRITE br label %b  b: REGION ret void"), "?w|R|");
        assert_eq!(steps("br label %a  a: REGION READ br i1 %c, label %a, label %b  b: ret void"), "|R|r");
    }

    #[test]
    fn thread_zero_goes_on_alone_after_the_last_region() {
        assert_eq!(steps("REGION READ WRITE READ ret void"), "R|.rwr");
        assert_eq!(steps("READ WRITE ret void"), ".rw");
        assert_eq!(
            steps("READ br i1 %c, label %a, label %b  a: WRITE ret void  b: REGION ret void"),
            "r|.w|R|"
        );
    }

    #[test]
    fn only_a_panic_with_a_constant_text_is_left_to_all_threads() {
        let failing = |text| {
            steps(&format!(
                "WRITE br i1 %c, label %a, label %b  a: call void @__omp_fail(ptr {text}) unreachable  b: REGION ret void"
            ))
        };
        assert_eq!([failing("null"), failing("%p")], ["?w|R|", "?w.|R|"]);
    }

    #[test]
    fn the_team_shares_a_long_fill() {
        let fill =
            |len| format!("call void @llvm.memset.p0.i64(ptr align 16 %p, i8 1, i64 {len}, i1 false) ");
        assert_eq!(steps(&format!("{} {} {} REGION ret void", fill(64), fill(256), fill(256))), "?w|f|f|R|");
    }

    #[test]
    fn two_threads_fill_just_the_bytes_asked_for() {
        for (len, width) in [(32, 16), (28, 4), (31, 1), (16, 16)] {
            let module = testing::parse(&format!(
                "@thread = internal global i32 0  declare void @__omp_fill(ptr, i8, i64, i64)
                 define i32 @__omp_thread_id() {{ %id = load i32, ptr @thread  ret i32 %id }}
                 define i32 @__omp_team_size() {{ ret i32 2 }}
                 define i8 @f() {{
                   %a = alloca [48 x i8], align 16  call void @llvm.memset.p0.i64(ptr %a, i8 0, i64 48, i1 false)
                   store i32 0, ptr @thread  call void @__omp_fill(ptr %a, i8 1, i64 {len}, i64 {width})
                   store i32 1, ptr @thread  call void @__omp_fill(ptr %a, i8 1, i64 {len}, i64 {width})
                   %p = getelementptr i8, ptr %a, i64 {}  %last = load i8, ptr %p
                   %q = getelementptr i8, ptr %p, i64 1  %beyond = load i8, ptr %q
                   %step = sub i8 %last, %beyond  ret i8 %step
                 }}",
                len - 1
            ));
            primitives::link_inlined(
                &module,
                &include_str!("main_thread_writes.ll").replace("unroll.disable", "unroll.full"),
            );
            testing::folded(&module);
            assert_holds!(testing::folded(&module), "ret i8 1\n");
        }
    }
}
