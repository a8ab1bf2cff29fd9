//! Avoids integer divisions, for which a GPU has no instruction.

use crate::{
    analysis::loops::Flow,
    llvm::{Builder, Kind, Module, Opcode, Predicate, TypeKind, Value},
};

/// Takes a division whose operands do not change out of an inner loop.
///
/// LLVM leaves it in the loop, behind Rust's test for zero, since it might trap. The hoisted copy divides by 1 where it
/// would trap; the loop then panics before it uses the result.
pub fn hoist(module: &Module<'_>) {
    for function in module.definitions() {
        let flow = Flow::of(function);
        for body in flow.innermost() {
            let (Some(preheader), [latch]) = (body.preheader(), &body.latches[..]) else { continue };
            let always_run = body.blocks.iter().filter(|&&block| flow.dominates(block, *latch));
            for division in Vec::from_iter(always_run.flat_map(|block| block.instructions())) {
                let opcodes = [Opcode::UDiv, Opcode::URem, Opcode::SDiv, Opcode::SRem];
                let Some(opcode) = division.opcode().filter(|it| opcodes.contains(it)) else { continue };
                if division.operands().into_iter().all(|it| body.is_invariant(it)) {
                    divide_safely(&Builder::before(module, preheader.terminator()), opcode, division);
                }
            }
        }
    }
}

fn divide_safely(builder: &Builder<'_>, opcode: Opcode, division: Value) {
    let ty = division.ty();
    let TypeKind::Int(bits @ ..=64) = ty.kind() else { return };
    let [dividend, divisor] = [0, 1].map(|index| builder.freeze(division.operand(index)));
    let is = |value, constant| builder.compare(Predicate::Eq, value, ty.constant(constant));
    let mut traps = is(divisor, 0);
    if matches!(opcode, Opcode::SDiv | Opcode::SRem) {
        let overflows =
            builder.binary(Opcode::And, is(dividend, 1 << (bits - 1)), is(divisor, u64::MAX >> (64 - bits)));
        traps = builder.binary(Opcode::Or, traps, overflows);
    }
    division.replace(builder.binary(opcode, dividend, builder.select(traps, ty.constant(1), divisor)));
}

/// Makes a remainder that wraps an index round, such as `(i + 1) % n`, cheap.
///
/// Such a sum is nearly always below twice its divisor, and then one subtraction gives the remainder. The division
/// stays, behind a branch, for the other cases.
pub fn bypass_remainders(module: &Module<'_>) {
    module.instructions().into_iter().filter(|&it| wraps_round(it)).for_each(|it| bypass(module, it));
}

/// Whether the dividend looks like an index plus an offset. A sum with a product in it is more likely a hash or a
/// random number, far above its divisor.
fn wraps_round(remainder: Value) -> bool {
    let is_offset = |sum: Value| {
        let sum = if sum.is(Opcode::Freeze) { sum.operand(0) } else { sum };
        (sum.is(Opcode::Add) || sum.is(Opcode::Sub) || sum.is_disjoint_or())
            && !sum.operands().iter().any(|term| term.is(Opcode::Mul))
    };
    (remainder.is(Opcode::URem) || remainder.is(Opcode::SRem))
        && matches!(remainder.ty().kind(), TypeKind::Int(..=64))
        && remainder.operand(1).kind() != Kind::Int
        && is_offset(remainder.operand(0))
}

fn bypass(module: &Module<'_>, remainder: Value) {
    let ty = remainder.ty();
    let next = remainder.next().expect("it is no terminator");
    let before = module.split_before(remainder);
    let slow = module.split_before(next);
    let builder = Builder::reopen(module, before);
    // A branch on poison would be undefined, where the remainder is only poison.
    let sum = builder.freeze(remainder.operand(0));
    let divisor = remainder.operand(1);
    let less = builder.binary(Opcode::Sub, sum, divisor);
    let quick = builder.select(builder.compare(Predicate::Ult, sum, divisor), sum, less);
    let mut is_right = builder.compare(Predicate::Ult, quick, divisor);
    if remainder.is(Opcode::SRem) {
        let signs = builder.binary(Opcode::Or, sum, divisor);
        is_right = builder.binary(Opcode::And, is_right, builder.compare(Predicate::Sge, signs, ty.zero()));
    }
    builder.branch(is_right, next.block(), slow);
    let result = Builder::before(module, next).phi(ty);
    remainder.replace_uses(result);
    result.add_incoming(quick, before);
    result.add_incoming(remainder, slow);
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn remainder(opcode: &str, sum: i8, divisor: i8) -> String {
        let module = testing::parse(&format!(
            "define internal i8 @wrap(i8 %i, i8 %n) alwaysinline {{
               %sum = add i8 %i, 1  %rest = {opcode} i8 %sum, %n  ret i8 %rest
             }}
             define i8 @f() {{ %rest = call i8 @wrap(i8 {}, i8 {divisor})  ret i8 %rest }}",
            sum.wrapping_sub(1)
        ));
        super::bypass_remainders(&module);
        assert_holds!(testing::text(&module), "phi i8");
        testing::folded(&module)
    }

    #[test]
    fn a_hoisted_division_cannot_trap() {
        let result = |dividend: i8, divisor: i8, is_refused: bool| {
            let module = testing::parse(&format!(
                "define internal i8 @loop(i8 %x, i8 %n, i1 %refused) alwaysinline {{
                   entry: br label %head
                   head: %i = phi i8 [0, %entry], [%next, %latch]  br i1 %refused, label %out, label %latch
                   latch: %step = sdiv i8 %x, %n  %next = add i8 %i, %step
                   %more = icmp ult i8 %next, 10  br i1 %more, label %head, label %out
                   out: %last = phi i8 [77, %head], [%next, %latch]  ret i8 %last
                 }}
                 define i8 @f() {{ %r = call i8 @loop(i8 {dividend}, i8 {divisor}, i1 {is_refused})  ret i8 %r }}"
            ));
            super::hoist(&module);
            let text = testing::text(&module);
            assert!(text.find("sdiv") < text.find("head:"), "{text}");
            testing::folded(&module)
        };
        assert_holds!(result(-8, -2, false), "ret i8 12");
        assert_holds!(result(1, 0, true), "ret i8 77");
        assert_holds!(result(-128, -1, true), "ret i8 77");
    }

    #[test]
    fn every_remainder_keeps_its_value() {
        for sum in [0, 4, 5, 9, 10, 127, -128, -3] {
            for divisor in [1, 5, 65, -3, -128] {
                let unsigned = (sum as u8 % divisor as u8) as i8;
                for (opcode, wanted) in [("urem", unsigned), ("srem", sum % divisor)] {
                    let text = remainder(opcode, sum, divisor);
                    assert!(text.contains(&format!("ret i8 {wanted}\n")), "{sum} {opcode} {divisor}: {text}");
                }
            }
        }
    }
}
