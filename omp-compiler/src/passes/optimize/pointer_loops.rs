//! Gives a loop over a slice's iterator an integer counter, so that it is analysed as an indexed loop is.

use crate::{
    analysis::{
        induction::check,
        loops::{Flow, Loop},
    },
    llvm::{Builder, Module, Opcode, Predicate, TypeKind, Value},
};
use omp_abi::symbol;

pub fn run(module: &Module<'_>) {
    // Only a loop that has checks to lose, or that only reads and so may get vector loads or be jammed, gains by it.
    let is_jammed = !module.calls_to(symbol!(block_member)).is_empty();
    let may_write = |it: Value| it.is(Opcode::Store) || (it.is(Opcode::Call) && !it.is_pure_call());
    for function in module.definitions() {
        for body in Flow::of(function).innermost() {
            let writes = body.instructions().any(may_write);
            if !is_jammed && writes && body.blocks.iter().all(|&block| check(body, block).is_none()) {
                continue;
            }
            body.header.phis().into_iter().for_each(|phi| _ = count_bytes(module, body, phi));
        }
    }
}

/// If `pointer` moves by a constant, makes it its first value plus a count of bytes, and has the loop test that count.
fn count_bytes(module: &Module<'_>, body: &Loop, pointer: Value) -> Option<()> {
    let ([latch], TypeKind::Pointer) = (&body.latches[..], pointer.ty().kind()) else { return None };
    let (start, preheader) = body.entry_of(pointer)?;
    let next = pointer.incoming_from(*latch);
    let [base, index] = next.base_and_index()?;
    let step =
        index.as_i64().filter(|_| base == pointer)?.checked_mul(module.size_of(next.indexed_type()) as i64)?;
    let word = module.context.int(64);
    let bytes = Builder::before(module, pointer).phi(word);
    let stepping = Builder::before(module, next);
    let more = stepping.binary(Opcode::Add, bytes, word.constant(step as u64));
    bytes.add_incoming(word.zero(), preheader);
    bytes.add_incoming(more, *latch);
    for (moving, count) in [(pointer, bytes), (next, more)] {
        for test in moving
            .users()
            .into_iter()
            .filter(|it| matches!(it.predicate(), Some(Predicate::Eq | Predicate::Ne)))
        {
            let end = test.operand(usize::from(test.operand(0) == moving));
            if body.contains(test.block()) && body.is_invariant(end) {
                let before = Builder::before(module, preheader.terminator());
                let [end, start] = [end, start].map(|it| before.cast(Opcode::PtrToInt, it, word));
                let span = before.binary(Opcode::Sub, end, start);
                test.replace(Builder::before(module, test).compare(test.predicate()?, count, span));
            }
        }
    }
    let moved = stepping.index(start, more);
    drop(stepping);
    next.replace(moved);
    let first = body.header.first_non_phi();
    pointer.replace(Builder::before(module, first).index(start, bytes));
    Some(())
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn the_loop_counts_bytes_and_visits_the_same_elements() {
        let module = testing::parse(
            "@data = constant [3 x i32] [i32 1, i32 20, i32 300]  declare void @fail() noreturn
             define i32 @f() {
               entry: br label %head
               head: %p = phi ptr [@data, %entry], [%next, %latch]  %sum = phi i32 [0, %entry], [%total, %latch]
               %next = getelementptr i8, ptr %p, i64 4  %x = load i32, ptr %p
               %ok = icmp ult i32 %x, 999  br i1 %ok, label %latch, label %panic
               latch: %total = add i32 %sum, %x
               %last = icmp eq ptr %next, getelementptr (i8, ptr @data, i64 12)  br i1 %last, label %done, label %head
               panic: call void @fail()  unreachable
               done: ret i32 %total
             }",
        );
        super::run(&module);
        assert_holds!(testing::text(&module), "phi i64", "icmp eq i64", not "phi ptr");
        assert_holds!(testing::folded(&module), "ret i32 321");
    }
}
