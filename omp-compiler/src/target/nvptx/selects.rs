//! Keeps a float comparison that picks one of its own operands from becoming `min` or `max`.
//!
//! Both LLVM and ptxas make that change. But `min` and `max` order `-0.0` below `0.0` and return a NaN of their own,
//! where the program picked certain bits. So the `select` is given a copy of the operand that neither tool sees
//! through.

use crate::llvm::{Builder, FastMath, IfNan, Memory, Module, Opcode, TypeKind, Value};

pub fn run(module: &Module<'_>) {
    let no_signed_zeros = FastMath::new("nsz");
    let source = |mut value: Value| {
        while [Opcode::Freeze, Opcode::BitCast, Opcode::Trunc].into_iter().any(|opcode| value.is(opcode)) {
            value = value.operand(0);
        }
        value
    };
    for select in module
        .instructions()
        .into_iter()
        .filter(|it| it.is(Opcode::Select) && !it.has_fast_math(no_signed_zeros))
    {
        let comparison = source(select.operand(0));
        let Some(if_nan) = comparison.if_nan() else { continue };
        for (arm, picks_nan) in [(1, if_nan == IfNan::True), (2, if_nan == IfNan::False)] {
            let value = select.operand(arm);
            if !value.is_constant()
                && comparison.operands().into_iter().any(|operand| source(operand) == source(value))
            {
                // ptxas does it only against a constant, and goes wrong only with a NaN.
                let fools_ptxas = picks_nan && select.operand(3 - arm).is_constant();
                let builder = Builder::before(module, select);
                select.set_operand(arm, opaque_copy(module, &builder, value, fools_ptxas));
            }
        }
    }
}

/// LLVM cannot see through any assembly. For ptxas it takes a permutation that leaves every byte in its place, which
/// costs an instruction.
fn opaque_copy(module: &Module<'_>, builder: &Builder<'_>, value: Value, fools_ptxas: bool) -> Value {
    let ty = value.ty();
    if value.is(Opcode::Trunc) {
        return builder.cast(Opcode::Trunc, opaque_copy(module, builder, value.operand(0), fools_ptxas), ty);
    }
    if let TypeKind::Vector(_, lanes) = ty.kind() {
        let copy = |lane| opaque_copy(module, builder, builder.lane(value, lane), fools_ptxas);
        return (0..lanes).fold(value, |vector, lane| builder.with_lane(vector, lane, copy(lane)));
    }
    let (template, constraints) = match module.size_of(ty) {
        4 if fools_ptxas => ("prmt.b32 $0, $1, 0, 0x3210;", "=r,r"),
        4 => ("mov.b32 $0, $1;", "=r,r"),
        8 => ("mov.b64 $0, $1;", "=l,l"),
        _ => return value,
    };
    let bits = builder.cast(Opcode::BitCast, value, module.context.int(8 * module.size_of(ty) as u32));
    let copy = builder.asm(template, constraints, bits.ty(), &[bits]);
    copy.limit_memory(Memory::None);
    builder.cast(Opcode::BitCast, copy, ty)
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_comparison_becomes_a_minimum_only_if_the_sign_of_zero_may_change() {
        let ptx = |ty: &str, test: &str, flags: &str| {
            let module = testing::parse(&format!(
                "define {ty} @f({ty} noundef %x) {{
                   %c = fcmp {flags} {test} {ty} %x, 0.0  %r = select {flags} i1 %c, {ty} %x, {ty} 0.0  ret {ty} %r
                 }}"
            ));
            super::run(&module);
            testing::ptx(&module)
        };
        for (ty, test) in [("float", "olt"), ("float", "ole"), ("double", "ogt"), ("double", "uge")] {
            assert_holds!(ptx(ty, test, ""), "selp", not "min.", not "max.");
        }
        assert_holds!(ptx("float", "ult", ""), "prmt");
        assert_holds!(ptx("float", "olt", "nsz nnan"), "min.f32");
    }
}
