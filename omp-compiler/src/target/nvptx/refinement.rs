//! Lets a loop's exact `f32` divisions and square roots overlap.
//!
//! ptxas refines an estimate for each, and branches to slower code if an operand is extreme. Nothing moves across that
//! branch, so a thread waits for every step in turn. We refine a group of them with no branch, and test all the
//! operands at once. If the test fails, the group and what follows from it are computed again as they were written.

use crate::{
    analysis::loops::Flow,
    llvm::{Builder, FastMath, Module, Opcode, Predicate, TypeKind, Value},
};
use std::collections::HashMap;

/// How many operations make a group. Their operands keep their registers until the test.
const GROUP: std::ops::RangeInclusive<usize> = 4..=8;
/// A refined result is right if each operand's bits are less than this far above the least that refinement.ll takes.
const SPAN: u64 = 0x7200_0000;

pub fn run(module: &Module<'_>, kernel: Value) {
    let flow = Flow::of(kernel);
    let blocks = flow.innermost().flat_map(|body| &body.blocks);
    let groups = Vec::from_iter(blocks.flat_map(|block| groups(block.instructions())));
    if !groups.is_empty() {
        groups.iter().for_each(|(group, end)| refine(module, group, *end));
        module.link(module.parse_alike(include_str!("refinement.ll")));
        module.run_neutral("always-inline,globaldce");
    }
}

/// The function that refines an instruction's result, and its arguments.
fn refined(it: Value) -> Option<(&'static str, Vec<Value>)> {
    (it.ty().kind() == TypeKind::Float && !it.has_fast_math(FastMath::new("afn"))).then_some(())?;
    match it.callee_name() {
        Some(name) => (name == "llvm.sqrt.f32").then(|| ("__omp_refined_root", it.arguments())),
        None => it.is(Opcode::FDiv).then(|| ("__omp_refined_quotient", it.operands())),
    }
}

/// Each group's operations with the arithmetic that depends on them, and the instruction before which it ends.
fn groups(block: Vec<Value>) -> Vec<(Vec<Value>, Value)> {
    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut operations = 0;
    for &it in &block {
        let depends = |group: &[Value]| it.operands().iter().any(|operand| group.contains(operand));
        let is_operation = refined(it).is_some();
        // A value that may be wrong must steer no load, store or branch.
        let must_be_right = depends(&group) && !it.is_speculatable();
        if must_be_right || it.next().is_none() || (is_operation && operations == *GROUP.end()) {
            let group = std::mem::take(&mut group);
            groups.extend(GROUP.contains(&std::mem::take(&mut operations)).then_some((group, it)));
        }
        if is_operation || depends(&group) {
            group.push(it);
            operations += usize::from(is_operation);
        }
    }
    groups
}

fn refine(module: &Module<'_>, group: &[Value], end: Value) {
    let rest = end.block();
    let truth = module.context.int(1);
    let word = module.context.int(32);
    let quick = module.split_before(end);
    let exact = end.function().append_block();
    let builder = Builder::reopen(module, quick);
    let again = Builder::at_end(module, exact);

    let mut copies = HashMap::new();
    let mut farthest = word.zero();
    for &it in group {
        let copy_of = |operand| copies.get(&operand).copied();
        let copy = match refined(it) {
            Some((name, arguments)) => {
                let arguments = Vec::from_iter(arguments.into_iter().map(|it| copy_of(it).unwrap_or(it)));
                let both = builder.call(name, module.context.structure(&[it.ty(), word]), &arguments);
                farthest = builder.call("llvm.umax.i32", word, &[farthest, builder.field(both, 1)]);
                builder.field(both, 0)
            }
            None => builder.copy_with(it, copy_of),
        };
        copies.insert(it, copy);
        again.move_here(it);
    }
    let is_right = builder.freeze(builder.compare(Predicate::Ult, farthest, word.constant(SPAN)));
    builder.branch(builder.call("llvm.expect.i1", truth, &[is_right, truth.constant(1)]), rest, exact);
    again.jump(rest);

    for &it in group {
        let later = Vec::from_iter(it.users().into_iter().filter(|user| user.block() != exact));
        if !later.is_empty() {
            let either = Builder::before(module, rest.instructions()[0]).phi(it.ty());
            later.iter().for_each(|user| user.replace_operands(|operand| (operand == it).then_some(either)));
            either.add_incoming(copies[&it], quick);
            either.add_incoming(it, exact);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing;

    /// How many estimates and exact operations a loop of so many steps has, if each step also does `more` with `%q`.
    fn operations(steps: usize, flags: &str, more: &str) -> [usize; 2] {
        let step = |n: usize| {
            format!(
                "%x{n} = load volatile float, ptr %p  %r{n} = call {flags} float @llvm.sqrt.f32(float %x{n})
                 %q{n} = fdiv {flags} float %y, %r{n}  {}  %s{} = fadd float %s{n}, %q{n}\n",
                more.replace("%q", &format!("%q{n}")),
                n + 1
            )
        };
        let module = testing::parse(&format!(
            "define float @kernel(ptr %p, float %y) {{
               entry: br label %body
               body: %s0 = phi float [0.0, %entry], [%s{steps}, %body]  {}
               %more = fcmp olt float %s{steps}, 9.0  br i1 %more, label %body, label %done
               done: ret float %s{steps}
             }}",
            String::from_iter((0..steps).map(step))
        ));
        super::run(&module, module.function("kernel").unwrap());
        let ptx = testing::ptx(&module);
        let count = |names: [&str; 2]| names.iter().map(|name| ptx.matches(name).count()).sum();
        [count(["rcp.approx.ftz", "rsqrt.approx.ftz"]), count(["div.rn", "sqrt.rn"])]
    }

    #[test]
    fn only_groups_of_exact_operations_whose_results_are_not_yet_seen_are_refined() {
        assert_eq!([1, 2, 5, 8].map(|steps| operations(steps, "", "")), [[0, 2], [4, 4], [8, 10], [16, 16]]);
        assert_eq!(operations(4, "", "store float %q, ptr %p"), [0, 8]);
        assert_eq!(operations(4, "afn", ""), [0, 0]);
    }
}
