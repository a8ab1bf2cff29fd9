//! Makes atomics mean on a GPU what they mean in Rust.
//!
//! They get the scope of the device. A read-modify-write gets explicit fences, because NVPTX drops its
//! ordering. And as a GPU has no atomics on a thread's own stack, an operation that may be given such an address
//! tests for it and then acts plainly: no other thread can see that memory.

use crate::{
    analysis::memory::base_object,
    llvm::{Builder, Kind, Machine, Module, Opcode, Ordering, Space, TypeKind, Value},
    passes::lower::primitives,
};
use std::collections::BTreeMap;

pub fn run(module: &Module<'_>, machine: &Machine) {
    let instructions = module.instructions();
    let has_stack = instructions.iter().any(|instruction| instruction.is(Opcode::Alloca));
    let mut helpers = BTreeMap::new();
    for instruction in instructions {
        let Some(ordering) = instruction.ordering() else { continue };
        if instruction.is(Opcode::Fence) {
            if instruction.is_single_thread() {
                Builder::before(module, instruction).asm("", "~{memory}", module.context.void(), &[]);
                instruction.erase();
            } else {
                instruction.set_sync_scope("device");
            }
            continue;
        }
        let mut operands = instruction.operands();
        if instruction.is(Opcode::Store) {
            operands.reverse();
        }
        let may_be_local = has_stack && base_object(operands[0]).kind() != Kind::Variable;
        let (name, ir) = helper(instruction, &operands, ordering, may_be_local);
        let builder = Builder::before(module, instruction);
        operands[0] =
            builder.cast(Opcode::AddrSpaceCast, operands[0], module.context.pointer(Space::Generic));
        let call = builder.call(&name, instruction.ty(), &operands);
        instruction.replace(call);
        helpers.insert(name, ir);
    }
    if !helpers.is_empty() {
        primitives::link_inlined(module, &helpers.into_values().collect::<String>());
        module.run(machine, "always-inline");
    }
}

/// The name and the text of a function that does what `instruction` does. It takes the address first.
fn helper(
    instruction: Value,
    operands: &[Value],
    ordering: Ordering,
    may_be_local: bool,
) -> (String, String) {
    let result = instruction.ty();
    let ty = operands.get(1).map_or(result, |value| value.ty());
    let load = format!("%old = load {ty}, ptr %p");
    let scope = "syncscope(\"device\") monotonic";
    let align = instruction.alignment();
    let (operation, atomic, plain) = match instruction.opcode() {
        Some(Opcode::Load) => (
            "load",
            format!("%r = load atomic {ty}, ptr %p {scope}, align {align}"),
            format!("{load}\nret {ty} %old"),
        ),
        Some(Opcode::Store) => (
            "store",
            format!("store atomic {ty} %a, ptr %p {scope}, align {align}"),
            format!("store {ty} %a, ptr %p\nret void"),
        ),
        Some(Opcode::CmpXchg) => (
            "cmpxchg",
            format!("%r = cmpxchg ptr %p, {ty} %a, {ty} %b {scope} monotonic"),
            format!(
                "{load}\n%same = icmp eq {ty} %old, %a\n%new = select i1 %same, {ty} %b, {ty} %old\n\
                 store {ty} %new, ptr %p\n%half = insertvalue {result} poison, {ty} %old, 0\n\
                 %both = insertvalue {result} %half, i1 %same, 1\nret {result} %both"
            ),
        ),
        _ => {
            let operation = instruction.rmw_operation();
            let new = match operation {
                "xchg" => format!("freeze {ty} %a"),
                "nand" => format!("xor {ty} %and, -1"),
                "max" | "min" => format!("call {ty} @llvm.s{operation}.{ty}({ty} %old, {ty} %a)"),
                "umax" | "umin" => format!("call {ty} @llvm.{operation}.{ty}({ty} %old, {ty} %a)"),
                _ => format!("{operation} {ty} %old, %a"),
            };
            let and = if operation == "nand" { format!("%and = and {ty} %old, %a") } else { String::new() };
            let plain = format!("{load}\n{and}\n%new = {new}\nstore {ty} %new, ptr %p\nret {ty} %old");
            (operation, format!("%r = atomicrmw {operation} ptr %p, {ty} %a {scope}"), plain)
        }
    };

    let failure = instruction.is(Opcode::CmpXchg).then(|| instruction.failure_ordering()).flatten();
    let has = |wanted: &[Ordering]| [Some(ordering), failure].iter().flatten().any(|it| wanted.contains(it));
    let fence = |ordering| format!("fence syncscope(\"device\") {ordering}");
    let (before, label) = match () {
        () if has(&[Ordering::SeqCst]) => (fence("seq_cst"), "sc"),
        () if has(&[Ordering::Release, Ordering::AcqRel]) => (fence("acq_rel"), "release"),
        () => (String::new(), "relaxed"),
    };
    let acquires = operation != "store" && has(&[Ordering::Acquire, Ordering::AcqRel, Ordering::SeqCst]);
    let after = if acquires { fence("acq_rel") } else { String::new() };

    let name = format!("__omp_atomic.{operation}.{ty}.{label}.{acquires}.{may_be_local}");
    let parameters = ["ptr %p".into(), format!("{ty} %a"), format!("{ty} %b")][..operands.len()].join(", ");
    let leave = if result.kind() == TypeKind::Void { "ret void".into() } else { format!("ret {result} %r") };
    let test = if may_be_local {
        format!(
            "%local = call i1 @llvm.nvvm.isspacep.local(ptr %p)\nbr i1 %local, label %plain, label %atomic\nplain:\n{plain}\natomic:"
        )
    } else {
        String::new()
    };
    let ir = format!(
        "define {result} @{name}({parameters}) {{\n{test}\n{before}\n{atomic}\n{after}\n{leave}\n}}\n"
    );
    (name, ir)
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn ptx(body: &str) -> String {
        let module = testing::parse(&format!("define void @f(ptr %p, i32 %x) {{ {body} ret void }}"));
        super::run(&module, &testing::machine());
        testing::ptx(&module)
    }

    #[test]
    fn orderings_become_fences_on_the_right_side() {
        let order = |ordering: &str| {
            let ptx = ptx(&format!("atomicrmw add ptr %p, i32 %x {ordering}"));
            let words =
                ptx.split_whitespace().filter(|word| word.starts_with("fence") || word.starts_with("atom"));
            words
                .map(|word| if word.starts_with("atom") { "atom" } else { word })
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(order("monotonic"), "atom");
        assert_eq!(order("release"), "fence.acq_rel.gpu; atom");
        assert_eq!(order("acquire"), "atom fence.acq_rel.gpu;");
        assert_eq!(order("seq_cst"), "fence.sc.gpu; atom fence.acq_rel.gpu;");
    }

    #[test]
    fn every_width_and_operation_has_device_scope() {
        for ty in ["i8", "i16", "i32", "i64"] {
            let operations = ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"];
            let updates = operations
                .map(|operation| format!("atomicrmw {operation} ptr %p, {ty} 1 acq_rel\n"))
                .concat();
            let ptx = ptx(&format!(
                "%stack = alloca i32\n{updates} cmpxchg ptr %p, {ty} 0, {ty} 1 release acquire
                 %v = load atomic {ty}, ptr %p acquire, align 8  store atomic {ty} %v, ptr %p seq_cst, align 8"
            ));
            assert_holds!(ptx, "ld.relaxed.gpu", "st.relaxed.gpu", not ".sys", not "call");
        }
    }

    #[test]
    fn an_address_is_tested_only_if_there_is_a_stack() {
        assert_holds!(ptx("atomicrmw add ptr %p, i32 1 monotonic"), not "isspacep");
        assert_holds!(
            ptx("%s = alloca i32  store ptr %s, ptr %p  atomicrmw add ptr %p, i32 1 monotonic"),
            "isspacep.local"
        );
    }
}
