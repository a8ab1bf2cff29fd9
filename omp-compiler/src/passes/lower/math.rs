//! Sends what NVPTX cannot do, or does inexactly, to omp-device's library: the math functions, `%` on floats,
//! and conversions between floats and 128-bit integers.

use super::float_flags::Precision;
use crate::llvm::{Builder, Module, Opcode, Type, TypeKind, Value};
use omp_abi::LIBRARY_PREFIX;

/// By the names that C has for the `f64` versions, which LLVM's intrinsics share.
const FUNCTIONS: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf", "erfc", "exp",
    "exp10", "exp2", "expm1", "fdim", "fmod", "hypot", "ldexp", "log", "log10", "log1p", "log2", "pow",
    "powi", "sin", "sinh", "tan", "tanh", "tgamma",
];
/// Those whose `f32` versions have an approximation for `fp(fast)`.
const FAST: &[&str] = &["cos", "exp", "exp2", "log", "log10", "log2", "pow", "sin"];

/// The C library's name for a function that we supply, in either precision.
fn c_function(name: &str) -> Option<&'static str> {
    FUNCTIONS.iter().copied().find(|&function| name == function || name.strip_suffix('f') == Some(function))
}

pub fn is_c_function(name: &str) -> bool {
    c_function(name).is_some()
}

pub fn run(module: &Module<'_>, precision: Precision) {
    let function = |name: &str, ty: Type| {
        let fast =
            precision == Precision::Fast && ty.scalar().kind() == TypeKind::Float && FAST.contains(&name);
        Some(format!("{LIBRARY_PREFIX}{}{name}_{}", if fast { "fast_" } else { "" }, type_name(ty, false)?))
    };
    for declaration in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let name = declaration.name();
        let words: Vec<_> = name.split('.').collect();
        for call in declaration.calls() {
            let target = match words[..] {
                ["llvm", name, ..] if FUNCTIONS.contains(&name) => function(name, call.ty()),
                ["llvm", kind @ ("fptosi" | "fptoui"), "sat", ..] => conversion(call, kind == "fptosi"),
                ["llvm", "prefetch", ..] => {
                    call.erase();
                    continue;
                }
                [name] => c_function(name).and_then(|name| function(name, call.ty())),
                _ => None,
            };
            target.inspect(|target| replace(module, call, &call.arguments(), target));
        }
    }
    for instruction in module.instructions() {
        let target = match instruction.opcode() {
            Some(Opcode::FRem) => function("fmod", instruction.ty()),
            Some(Opcode::FpToSi | Opcode::SiToFp) => conversion(instruction, true),
            Some(Opcode::FpToUi | Opcode::UiToFp) => conversion(instruction, false),
            _ => None,
        };
        target.inspect(|target| replace(module, instruction, &instruction.operands(), target));
    }
}

fn type_name(ty: Type, is_signed: bool) -> Option<&'static str> {
    match ty.scalar().kind() {
        TypeKind::Float => Some("f32"),
        TypeKind::Double => Some("f64"),
        TypeKind::Int(65..=128) => Some(if is_signed { "i128" } else { "u128" }),
        _ => None,
    }
}

fn conversion(instruction: Value, is_signed: bool) -> Option<String> {
    let from = type_name(instruction.operand(0).ty(), is_signed)?;
    let to = type_name(instruction.ty(), is_signed)?;
    Some(format!("{LIBRARY_PREFIX}{from}_to_{to}"))
}

/// Replaces `instruction` with a call to `target`, or one for each lane: a dependency's IR may be vectorised.
fn replace(module: &Module<'_>, instruction: Value, arguments: &[Value], target: &str) {
    let builder = Builder::before(module, instruction);
    let ty = instruction.ty();
    let result = if let TypeKind::Vector(element, lanes) = ty.kind() {
        (0..lanes).fold(ty.poison(), |vector, lane| {
            let scalar = |&it: &Value| if it.ty() == it.ty().scalar() { it } else { builder.lane(it, lane) };
            let arguments: Vec<_> = arguments.iter().map(scalar).collect();
            builder.with_lane(vector, lane, builder.call(target, element, &arguments))
        })
    } else {
        builder.call(target, ty, arguments)
    };
    instruction.replace(result);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    fn lowered(precision: Precision) -> String {
        let module = testing::parse(
            "declare float @cbrtf(float) declare double @erf(double)
             define void @f(float %x, double %y, <2 x double> %v, i128 %n, i64 %m) {
               call float @llvm.exp.f32(float %x)  call float @cbrtf(float %x)  call double @erf(double %y)
               call <2 x double> @llvm.powi.v2f64.i32(<2 x double> %v, i32 3)
               call i128 @llvm.fptosi.sat.i128.f64(double %y)  call float @llvm.sqrt.f32(float %x)
               %r = frem double %y, %y  %a = uitofp i128 %n to float  %b = uitofp i64 %m to float
               ret void
             }",
        );
        run(&module, precision);
        testing::text(&module)
    }

    #[test]
    fn only_what_the_gpu_lacks_goes_to_the_library() {
        let text = lowered(Precision::Exact);
        assert_eq!(text.matches("call double @__omp_lib_powi_f64(").count(), 2);
        assert_holds!(
            text,
            "@__omp_lib_exp_f32(",
            "@__omp_lib_cbrt_f32(",
            "@__omp_lib_erf_f64(",
            "@__omp_lib_fmod_f64(",
            "@__omp_lib_f64_to_i128(",
            "@__omp_lib_u128_to_f32(",
            "call float @llvm.sqrt",
            "uitofp i64",
        );
    }

    #[test]
    fn fast_kernels_get_approximations() {
        assert_holds!(lowered(Precision::Fast), "@__omp_lib_fast_exp_f32(", "@__omp_lib_cbrt_f32(");
    }
}
