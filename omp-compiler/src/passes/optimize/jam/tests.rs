use super::*;
use crate::testing::{self, assert_holds};

/// The members of one block, each of which sums `a[row * 4 + p] * b[p * 8 + column]` into `c[row * 8 + column]`.
struct Product {
    /// What the kernel does before its loops, and a member before its inner loop.
    setup: &'static str,
    head: &'static str,
    /// The sum's first value, and the inner loop's trip count.
    first: &'static str,
    trips: &'static str,
    a_index: &'static str,
}

const PRODUCT: Product = Product { setup: "", head: "", first: "0", trips: "4", a_index: "%in_a" };

impl Product {
    fn module(&self) -> Module<'static> {
        let Product { setup, head, first, trips, a_index } = self;
        let numbers = |count| Vec::from_iter((0..count).map(|n| format!("i32 {n}"))).join(", ");
        let (a, b) = (numbers(8), numbers(32));
        testing::parse(&format!(
            "@a = constant [8 x i32] [{a}]  @b = constant [32 x i32] [{b}]  declare void @fail() noreturn
             declare i64 @__omp_block_member(i32, i64)
             define void @kernel(ptr %argument) {{
               entry: %c = load ptr, ptr %argument  %local = alloca [64 x i32]  {setup}  br label %member
               member: %number = phi i64 [0, %entry], [%another, %exit]
               %r = lshr i64 %number, 1  %s = and i64 %number, 1
               %row = call i64 @__omp_block_member(i32 0, i64 %r)  %column = call i64 @__omp_block_member(i32 1, i64 %s)
               %row4 = mul i64 %row, 4  %row8 = mul i64 %row, 8  %in_c = add i64 %row8, %column
               %own = getelementptr i32, ptr %c, i64 %in_c  {head}  br label %inner
               inner: %p = phi i64 [0, %member], [%next, %latch]  %sum = phi i32 [{first}, %member], [%total, %latch]
               %in_a = add i64 %row4, %p  %ok = icmp ult i64 {a_index}, 8  br i1 %ok, label %latch, label %panic
               latch: %p8 = mul i64 %p, 8  %in_b = add i64 %p8, %column
               %at_a = getelementptr i32, ptr @a, i64 {a_index}  %at_b = getelementptr i32, ptr @b, i64 %in_b
               %x = load i32, ptr %at_a  %y = load i32, ptr %at_b  %term = mul i32 %x, %y  %total = add i32 %sum, %term
               %next = add i64 %p, 1  %more = icmp ult i64 %next, {trips}  br i1 %more, label %inner, label %exit
               exit: %result = phi i32 [%total, %latch]  store i32 %result, ptr %own
               %another = add i64 %number, 1  %again = icmp ult i64 %another, 4  br i1 %again, label %member, label %done
               panic: call void @fail()  unreachable
               done: ret void
             }}"
        ))
    }

    fn shapes(&self) -> Vec<Shape> {
        let module = self.module();
        shapes(&module, module.function("kernel").unwrap())
    }
}

#[test]
fn the_members_share_their_loads_and_each_keeps_its_sum() {
    let module = PRODUCT.module();
    let kernel = module.function("kernel").unwrap();
    lockstep::build(&module, &Nest::find(&module, kernel, &Flow::of(kernel)).unwrap(), [2, 2]);
    let flow = Flow::of(kernel);
    let fused =
        flow.loops.iter().find(|body| body.header.terminator().is_marked(super::super::bounds::FUSED));
    let code = fused.unwrap().blocks.iter().flat_map(|block| block.instructions());
    assert_eq!(code.filter(|it| it.is(Opcode::Load)).count(), 2 + 2);

    module.calls_to(symbol!(block_member)).into_iter().for_each(|call| call.replace(call.operand(1)));
    testing::folded(&module);
    assert_holds!(
        testing::folded(&module),
        "store i32 112,",
        "store i32 118,",
        "store i32 304,",
        "store i32 326,"
    );
}

#[test]
fn a_block_extends_along_the_axes_that_the_trip_count_is_the_same_on() {
    assert_eq!(PRODUCT.shapes(), [[8, 8], [4, 4]]);
    assert_eq!(Product { trips: "%row", ..PRODUCT }.shapes(), [[1, 4], [1, 2]]);
    assert!(Product { trips: "%in_c", ..PRODUCT }.shapes().is_empty());
}

#[test]
fn a_member_that_writes_before_its_loop_is_not_jammed() {
    assert!(Product { head: "store i32 0, ptr %own", ..PRODUCT }.shapes().is_empty());
}

#[test]
fn what_a_neighbour_may_be_writing_can_start_a_sum_but_steers_nothing() {
    let head = "%old = load i32, ptr %own  %wide = zext i32 %old to i64";
    assert!(!Product { head, first: "%old", ..PRODUCT }.shapes().is_empty());
    assert!(Product { head, a_index: "%wide", ..PRODUCT }.shapes().is_empty());
}

#[test]
fn a_sum_that_starts_from_the_threads_partial_results_is_not_jammed() {
    let in_scratch =
        Product { setup: "store i32 0, ptr %c", head: "%old = load i32, ptr %own", first: "%old", ..PRODUCT };
    assert!(in_scratch.shapes().is_empty());
    let head = "%slot = getelementptr i32, ptr %local, i64 %in_c  %old = load i32, ptr %slot";
    let module = Product { head, first: "%old", ..PRODUCT }.module();
    let module = testing::parse(&module.to_string().replace("%result, ptr %own", "%result, ptr %slot"));
    assert!(shapes(&module, module.function("kernel").unwrap()).is_empty());
}
