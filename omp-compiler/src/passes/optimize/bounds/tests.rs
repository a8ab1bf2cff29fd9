use super::*;
use crate::testing::{self, assert_holds};

/// `for i in from..to { check(index(i)) }` in 8-bit arithmetic, so that wrapping is common.
fn program(index: &str, stays: &str, step: impl std::fmt::Display, extra: &str) -> Module<'static> {
    let module = testing::parse(&format!(
        "declare void @fail(i64) noreturn  declare void @barrier() convergent
         define void @run(i8 %from, i8 %to, i8 %a, i8 %b, i64 %len) {{
           entry: br label %head
           head: %i = phi i8 [%from, %entry], [%next, %latch]
           {index}
           %ok = icmp ult i64 %index, %len
           br i1 %ok, label %latch, label %panic
           latch: {extra}
           %next = add i8 %i, {step}
           %more = icmp {stays} i8 %next, %to
           br i1 %more, label %head, label %done
           panic: %bad = phi i64 [%index, %head]  call void @fail(i64 %bad)  unreachable
           done: ret void
         }}"
    ));
    run(&module, module.function("run").unwrap(), Mode::Generic);
    testing::text(&module);
    module
}

const INDEX: &str = "%scaled = mul i8 %i, %a  %narrow = add i8 %scaled, %b  %index = zext i8 %narrow to i64";

/// Whether the loop without checks is chosen for these arguments.
fn is_unchecked(program: &Module<'static>, arguments: [u64; 5]) -> bool {
    let module = program.clone();
    let function = module.function("run").unwrap();
    for (index, argument) in (0..).zip(arguments) {
        function.parameter(index).replace_uses(function.parameter(index).ty().constant(argument));
    }
    module.run(&testing::machine(), "function(instsimplify)");
    function.first_instruction().block().condition().unwrap().as_u64().unwrap() == 1
}

#[test]
fn the_unchecked_copy_never_runs_where_a_check_would_fail() {
    let mut seed = 0x9E37_79B9_7F4A_7C15_u64;
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    type Stays = fn(u8, u8) -> bool;
    let shapes: [(_, i8, Stays); 5] = [
        ("ult", 1, |i, n| i < n),
        ("ult", 7, |i, n| i < n),
        ("ne", -1, |i, n| i != n),
        ("ugt", -1, |i, n| i > n),
        ("slt", 1, |i, n| (i as i8) < n as i8),
    ];
    for (predicate, step, stays) in shapes {
        let module = program(INDEX, predicate, step, "");
        let mut unchecked = 0;
        for _ in 0..200 {
            let from = random(256) as u8;
            let to = from.wrapping_add_signed(step.signum() * (random(40) as i8 - 4));
            let (a, b, len) = ((random(7) as u8).wrapping_sub(3), random(256) as u8, random(300));
            let next = |i: &u8| Some(i.wrapping_add_signed(step)).filter(|&i| stays(i, to));
            let mut counters = std::iter::successors(Some(from), next).take(1000);
            let is_safe = counters.all(|i| u64::from(i.wrapping_mul(a).wrapping_add(b)) < len);
            let chosen = is_unchecked(&module, [from.into(), to.into(), a.into(), b.into(), len]);
            assert!(is_safe || !chosen, "{predicate} {step}: {from}..{to}, {a} i + {b} < {len}");
            unchecked += u32::from(chosen);
        }
        assert!(unchecked > 40, "{predicate} {step}: only {unchecked}");
    }
}

#[test]
fn the_test_is_exact_at_the_edge_and_the_checked_copy_stays() {
    let module = program(INDEX, "ult", 1, "");
    assert!(is_unchecked(&module, [0, 10, 3, 2, 30]));
    assert!(!is_unchecked(&module, [0, 10, 3, 2, 29]));
    assert_holds!(module.to_string(), "br i1 true, label %", "%bad = phi i64 [ %index, %head ], [ %");
}

#[test]
fn a_check_for_inequality_is_dropped_just_where_it_cannot_fail() {
    let module = testing::parse(
        "declare void @fail(i64) noreturn
         define void @run(i8 %from, i8 %to, i8 %a, i8 %b, i64 %len) {
           entry: br label %head
           head: %i = phi i8 [%from, %entry], [%next, %latch]
           %ok = icmp ne i8 %i, %a  br i1 %ok, label %latch, label %panic
           latch: %next = add i8 %i, 1  %more = icmp ne i8 %next, %to  br i1 %more, label %head, label %done
           panic: call void @fail(i64 0)  unreachable
           done: ret void
         }",
    );
    run(&module, module.function("run").unwrap(), Mode::Generic);
    for (from, to) in [(0_u8, 10_u8), (5, 6), (250, 4)] {
        for limit in [0_u8, 3, 4, 5, 6, 9, 10, 11, 249, 250, 255] {
            let is_safe = (0..to.wrapping_sub(from)).all(|n| from.wrapping_add(n) != limit);
            let arguments = [from, to, limit, 0, 0].map(u64::from);
            assert_eq!(is_unchecked(&module, arguments), is_safe, "{from}..{to}, {limit}");
        }
    }
}

/// The counters whose iterations finish, and the index that fails if one does, as LLVM works them out.
fn trace(program: &Module<'static>, arguments: [u64; 5]) -> Vec<u64> {
    let text = program.to_string().replace("llvm.loop.unroll.disable", "llvm.loop.unroll.full");
    let module = testing::parse(&text);
    module
        .calls_to("llvm.arithmetic.fence.f64")
        .into_iter()
        .for_each(|fence| fence.replace(fence.operand(0)));
    let function = module.function("run").unwrap();
    for (index, argument) in (0..).zip(arguments) {
        function.parameter(index).replace_uses(function.parameter(index).ty().constant(argument));
    }
    (0..3).for_each(|_| _ = testing::folded(&module));
    let effects =
        module.instructions().into_iter().filter(|it| it.is(Opcode::Store) || it.callee().is_some());
    effects.map(|effect| effect.operand(0).as_u64().unwrap_or_else(|| panic!("{module}"))).collect()
}

#[test]
fn a_batched_loop_does_just_the_iterations_that_it_did() {
    let index = "%index = zext i8 %i to i64";
    assert_holds!(program(index, "ult", "%a", "").to_string(), not "br i1 true");
    let in_place =
        "%x = load volatile i8, ptr addrspace(1) null  store volatile i8 %i, ptr addrspace(1) null";
    assert_eq!(program(index, "ult", "%a", in_place).to_string().matches("store volatile").count(), 1);
    let work = "%x = load volatile i8, ptr addrspace(3) null  store volatile i8 %i, ptr addrspace(1) null";
    let module = program(index, "ult", "%a", work);
    assert_eq!(module.to_string().matches("store volatile").count(), 2 + 16 + 4);
    for (to, len) in
        [(4, 4), (33, 99), (34, 34), (43, 99), (44, 99), (100, 100), (100, 94), (100, 93), (100, 20)]
    {
        let (passed, failed): (Vec<u64>, Vec<_>) = (3..to).step_by(10).partition(|&i| i < len);
        let expected: Vec<_> = passed.into_iter().chain(failed.first().copied()).collect();
        assert_eq!(trace(&module, [3, to, 10, 0, len]), expected, "3..{to} in {len}");
    }
    for count in [15, 16, 17, 20, 39] {
        let expected: Vec<_> = (0..count).map(|n| 3 + 2 * n).collect();
        assert_eq!(trace(&module, [3, 2 + 2 * count, 2, 0, 99]), expected);
    }
}

#[test]
fn a_batch_steps_to_the_addresses_that_it_would_have_computed() {
    let work =
        "%row = getelementptr [3 x i32], ptr null, i64 %index  %p = getelementptr i16, ptr %row, i64 %index
                %x = load volatile i8, ptr %p";
    let module = testing::parse(&format!(
        "define void @run() {{
           entry: %step = call i64 @step()  br label %head
           head: %index = phi i64 [5, %entry], [%next, %head]  {work}
           %next = add i64 %index, %step  %more = icmp ult i64 %next, 17  br i1 %more, label %head, label %done
           done: ret void
         }} define internal i64 @step() {{ ret i64 3 }}"
    ));
    assert_eq!(run(&module, module.function("run").unwrap(), Mode::Spmd), 4);
    let text = testing::folded(&testing::parse(&module.to_string().replace("unroll.disable", "unroll.full")));
    assert_holds!(text, "i64 70 ", "i64 112 ", "i64 154 ", "i64 196 ", not "br ");
}

#[test]
fn a_loop_over_a_local_array_is_left_to_be_unrolled() {
    let module = testing::parse(
        "declare void @fill(ptr)
         define i32 @run() {
           entry: %local = alloca [19 x i32]  call void @fill(ptr %local)  br label %head
           head: %i = phi i64 [0, %entry], [%next, %head]  %sum = phi i32 [0, %entry], [%total, %head]
           %p = getelementptr i32, ptr %local, i64 %i  %x = load i32, ptr %p
           %total = add i32 %sum, %x  %next = add i64 %i, 1  %more = icmp ult i64 %next, 19
           br i1 %more, label %head, label %done
           done: %result = phi i32 [%total, %head]  ret i32 %result
         }",
    );
    run(&module, module.function("run").unwrap(), Mode::Generic);
    assert_eq!(module.to_string().matches("load i32").count(), 1);
}

#[test]
fn consecutive_loads_become_vector_loads_where_aligned() {
    let sum = |start: u64, count: u64| {
        let numbers: Vec<_> = (0..40).map(|n| format!("i32 {n}")).collect();
        let module = testing::parse(&format!(
            "@data = constant [40 x i32] [{}], align 16  declare void @fail() noreturn
             define i32 @run(ptr %data, i64 %start, i64 %count, i64 %len) {{
               entry: br label %head
               head: %i = phi i64 [0, %entry], [%next, %latch]  %sum = phi i32 [0, %entry], [%total, %latch]
               %index = add i64 %start, %i  %ok = icmp ult i64 %index, %len
               br i1 %ok, label %latch, label %panic
               latch: %p = getelementptr i32, ptr %data, i64 %index  %x = load i32, ptr %p
               %total = add i32 %sum, %x  %next = add i64 %i, 1  %more = icmp ult i64 %next, %count
               br i1 %more, label %head, label %done
               panic: call void @fail()  unreachable
               done: %result = phi i32 [%total, %latch]  ret i32 %result
             }}
             define i32 @start() {{ %r = call i32 @run(ptr @data, i64 {start}, i64 {count}, i64 40) alwaysinline  ret i32 %r }}",
            numbers.join(", ")
        ));
        run(&module, module.function("run").unwrap(), Mode::Generic);
        let vectorised = module.clone();
        testing::folded(&vectorised);
        assert_holds!(testing::ptx(&vectorised), "ld.v4.b32");
        let module = testing::parse(&module.to_string().replace("unroll.runtime.disable", "unroll.full"));
        module.run_neutral("always-inline");
        (0..3).for_each(|_| _ = testing::folded(&module));
        module.function("start").unwrap().first_instruction().operand(0).as_u64()
    };
    for (start, count) in [(0, 1), (4, 16), (4, 17), (8, 23), (3, 20), (0, 40)] {
        assert_eq!(sum(start, count), Some((start..start + count).sum()), "{start} {count}");
    }
}

#[test]
fn the_fields_of_an_element_become_one_load_where_its_slice_is_aligned() {
    let program = |field: &str, count: u32, data: &str| {
        let module = testing::parse(&format!(
            "declare void @fail() noreturn
             define {field} @run(ptr %data, i64 %stride, i64 %len) {{
               entry: br label %head
               head: %i = phi i64 [0, %entry], [%next, %latch]  %sum = phi {field} [0, %entry], [%total, %latch]
               %index = mul i64 %i, %stride  %ok = icmp ult i64 %index, %len
               br i1 %ok, label %latch, label %panic
               latch: %p = getelementptr [{count} x {field}], ptr {data}, i64 %index  %x = load {field}, ptr %p
               %q = getelementptr {field}, ptr %p, i64 1  %y = load {field}, ptr %q
               %product = mul {field} %x, %y  %total = add {field} %sum, %product
               %next = add i64 %i, 1  %more = icmp ult i64 %next, 1000
               br i1 %more, label %head, label %done
               panic: call void @fail()  unreachable
               done: %result = phi {field} [%total, %latch]  ret {field} %result
             }}"
        ));
        run(&module, module.function("run").unwrap(), Mode::Generic);
        testing::folded(&module);
        testing::ptx(&module)
    };
    assert_holds!(program("i64", 2, "%data"), "ld.v2.b64");
    assert_holds!(program("i32", 2, "%data"), "ld.v2.b32");
    assert_holds!(program("i64", 3, "%data"), not "ld.v2");
    assert_holds!(program("i64", 2, "inttoptr (i64 4104 to ptr)"), not "ld.v2");
}

#[test]
fn other_indices_and_loops_with_barriers_are_left_alone() {
    let square = "%narrow = mul i8 %i, %i  %index = zext i8 %narrow to i64";
    assert_holds!(program(square, "ult", 1, "").to_string(), not "br i1 true");
    assert_holds!(program(INDEX, "ult", 1, "call void @barrier()").to_string(), not "br i1 true");
}

/// `for i in from..to { check(i + a + offset) }`, for each of the offsets.
fn neighbours(offsets: &[i64]) -> Module<'static> {
    let checks = offsets.iter().enumerate().map(|(n, offset)| {
        let next = n + 1;
        format!(
            "%index{n} = add i64 %centre, {offset}  %ok{n} = icmp ult i64 %index{n}, %len
             br i1 %ok{n}, label %check{next}, label %panic  check{next}: "
        )
    });
    let (checks, latch) = (String::from_iter(checks), offsets.len());
    let module = testing::parse(&format!(
        "declare void @fail() noreturn
         define void @run(i64 %from, i64 %to, i64 %a, i64 %b, i64 %len) {{
           entry: br label %head
           head: %i = phi i64 [%from, %entry], [%next, %check{latch}]  %centre = add i64 %i, %a  {checks}
           %next = add i64 %i, 1  %more = icmp ult i64 %next, %to  br i1 %more, label %head, label %done
           panic: call void @fail()  unreachable
           done: ret void
         }}"
    ));
    run(&module, module.function("run").unwrap(), Mode::Generic);
    module
}

#[test]
fn neighbouring_indices_are_tested_by_the_lowest_and_the_highest() {
    let module = neighbours(&[0, 2, -1, 1]);
    for (a, len, is_safe) in [(1, 13, true), (1, 12, false), (0, 99, false), (u64::MAX, 99, false)] {
        assert_eq!(is_unchecked(&module, [0, 10, a, 0, len]), is_safe, "{a} in {len}");
    }
    // With so large a length both ends are in range, and the index between them is not.
    assert!(!is_unchecked(&neighbours(&[-1, 0, 1]), [0, 1, u64::MAX, 0, u64::MAX]));
}

#[test]
fn a_gather_stops_at_a_bad_index_wherever_it_is_in_an_unrolled_loop() {
    let indices = Vec::from_iter((0..14).map(|n| format!("i64 {}", 10 + n))).join(", ");
    let module = testing::parse(&format!(
        "@indices = constant [14 x i64] [{indices}]  declare void @fail(i64) noreturn
         define void @run(i64 %from, i64 %to, i64 %a, i64 %b, i64 %len) {{
           entry: br label %head
           head: %i = phi i64 [%from, %entry], [%next, %latch]
           %at = getelementptr i64, ptr @indices, i64 %i  %index = load i64, ptr %at, !invariant.load !{{}}
           %ok = icmp ne i64 %index, %a  br i1 %ok, label %latch, label %panic
           latch: store volatile i64 %i, ptr addrspace(1) null
           %next = add i64 %i, 1  %more = icmp ult i64 %next, %to  br i1 %more, label %head, label %done
           panic: %bad = phi i64 [%index, %head]  call void @fail(i64 %bad)  unreachable
           done: ret void
         }}"
    ));
    run(&module, module.function("run").unwrap(), Mode::Generic);
    assert_eq!(module.to_string().matches("store volatile").count(), 2 + 16 + 8 + 4);
    for place in [0, 3, 7, 8, 11, 12, 13, 14] {
        let expected = Vec::from_iter((0..place).chain((place < 14).then_some(10 + place)));
        assert_eq!(trace(&module, [0, 14, 10 + place, 0, 0]), expected);
    }
}
