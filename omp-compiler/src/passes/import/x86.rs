//! Portable bodies for the SSE and SSE2 intrinsics, which crates use on any x86-64 without asking.
//!
//! Most of `core::arch` is plain vector IR already. These are the rest.

use crate::{
    llvm::{Module, Value},
    passes::lower::primitives,
    symbol,
};
use std::collections::{HashMap, HashSet};

pub const PREFIX: &str = "llvm.x86.";

/// The crate that uses each intrinsic. It must be asked before inlining, which a crate built without debug
/// information leaves no trace of.
pub fn owners(module: &Module<'_>) -> HashMap<String, String> {
    let owner = |intrinsic: Value| {
        let mut seen = HashSet::new();
        let mut queue = vec![intrinsic];
        while let Some(function) = queue.pop() {
            for caller in
                function.calls().into_iter().map(Value::function).filter(|&caller| seen.insert(caller))
            {
                let name = symbol::crate_of(&symbol::demangle(&caller.name())).to_owned();
                if !symbol::is_standard(&name) {
                    return Some(name);
                }
                queue.push(caller);
            }
        }
        None
    };
    let intrinsics = module.functions().into_iter().filter(|function| function.name().starts_with(PREFIX));
    intrinsics.filter_map(|intrinsic| Some((intrinsic.name(), owner(intrinsic)?))).collect()
}

pub fn run(module: &Module<'_>) {
    let mut ir = String::new();
    for intrinsic in module.functions() {
        let name = intrinsic.name();
        let Some(short) = name.strip_prefix(PREFIX) else { continue };
        let signature = intrinsic.value_type().to_string();
        let (result, parameters) =
            signature.trim_end_matches(')').split_once(" (").expect("a function's type");
        let parameters: Vec<_> = parameters.split(", ").filter(|ty| !ty.is_empty()).collect();
        let Some(body) = body(short, result, &parameters) else { continue };
        let helper = format!("__omp_x86.{short}");
        if module.function(&helper).is_none() {
            let named: Vec<_> =
                parameters.iter().zip(["%a", "%b", "%c"]).map(|(ty, name)| format!("{ty} {name}")).collect();
            let leave = if result == "void" { "ret void".into() } else { format!("ret {result} %r") };
            ir += &format!("define {result} @{helper}({}) {{\n{body}\n{leave}\n}}\n", named.join(", "));
        }
        intrinsic.replace(module.declare(&helper, intrinsic.value_type()));
    }
    if !ir.is_empty() {
        primitives::link_inlined(module, &ir);
    }
}

/// A vector type.
#[derive(Clone, Copy)]
struct VectorType<'a> {
    count: usize,
    element: &'a str,
}

impl<'a> VectorType<'a> {
    fn parse(ty: &'a str) -> Option<VectorType<'a>> {
        let (count, element) = ty.strip_prefix('<')?.strip_suffix('>')?.split_once(" x ")?;
        Some(VectorType { count: count.parse().ok()?, element })
    }

    fn of(self, element: &str) -> String {
        format!("<{} x {element}>", self.count)
    }

    fn bits(self) -> usize {
        128 / self.count
    }

    /// As in the name of an overloaded intrinsic.
    fn suffix(self) -> String {
        format!("v{}f{}", self.count, self.bits())
    }
}

/// A shuffle mask.
fn mask(lanes: impl Iterator<Item = usize>) -> String {
    let lanes: Vec<_> = lanes.map(|lane| format!("i32 {lane}")).collect();
    format!("<{} x i32> <{}>", lanes.len(), lanes.join(", "))
}

/// Instructions that compute `%r` from `%a`, `%b` and `%c`.
fn body(name: &str, result: &str, parameters: &[&str]) -> Option<String> {
    let words: Vec<_> = name.split('.').collect();
    match words[..] {
        ["sse2", "pause" | "clflush"] => return Some(String::new()),
        ["sse", "sfence"] | ["sse2", "lfence" | "mfence"] => return Some("fence seq_cst".into()),
        // Part of feature detection: no extended state is enabled.
        ["xgetbv"] => return Some("%r = add i64 0, 0".into()),
        ["sse" | "sse2", ..] => {}
        _ => return None,
    }
    let lanes = VectorType::parse(parameters.first()?)?;
    let ty = parameters[0];
    match words[1..] {
        [operation, width @ ("ps" | "pd" | "ss" | "sd")] => float_body(operation, width, ty, lanes),
        [conversion] if conversion.starts_with("cvt") => {
            conversion_body(conversion, result, parameters, lanes)
        }
        [operation, ..] => integer_body(operation, result, parameters, lanes),
        _ => None,
    }
}

fn float_body(operation: &str, width: &str, ty: &str, lanes: VectorType<'_>) -> Option<String> {
    let flags = lanes.of("i1");
    let integers = lanes.of(&format!("i{}", lanes.bits()));
    if let Some(test) = operation.trim_start_matches('u').strip_prefix("comi") {
        let predicate = if test == "neq" { "une".into() } else { format!("o{test}") };
        return Some(format!(
            "%all = fcmp {predicate} {ty} %a, %b\n%first = extractelement {flags} %all, i32 0\n%r = zext i1 %first to i32"
        ));
    }
    let all = match operation {
        // If either is a NaN, or both are zeros, the answer is the second.
        "min" => format!("%less = fcmp olt {ty} %a, %b\n%all = select {flags} %less, {ty} %a, {ty} %b"),
        "max" => format!("%more = fcmp ogt {ty} %a, %b\n%all = select {flags} %more, {ty} %a, {ty} %b"),
        "rcp" => format!("%all = fdiv {ty} splat (float 1.0), %a"),
        "rsqrt" => {
            format!("%root = call {ty} @llvm.sqrt.v4f32({ty} %a)\n%all = fdiv {ty} splat (float 1.0), %root")
        }
        "cmp" => {
            let mut ir = format!("%m0 = fcmp oeq {ty} %a, %b\n");
            for (code, predicate) in (1..).zip(["olt", "ole", "uno", "une", "uge", "ugt", "ord"]) {
                ir += &format!(
                    "%t{code} = fcmp {predicate} {ty} %a, %b\n%is{code} = icmp eq i8 %c, {code}\n\
                     %m{code} = select i1 %is{code}, {flags} %t{code}, {flags} %m{}\n",
                    code - 1
                );
            }
            ir + &format!("%wide = sext {flags} %m7 to {integers}\n%all = bitcast {integers} %wide to {ty}")
        }
        _ => return None,
    };
    // The scalar forms keep the other lanes of the first operand.
    let kept = (0..lanes.count)
        .map(|lane| if lane > 0 && width.starts_with('s') { lanes.count + lane } else { lane });
    Some(format!("{all}\n%r = shufflevector {ty} %all, {ty} %a, {}", mask(kept)))
}

fn conversion_body(name: &str, result: &str, parameters: &[&str], lanes: VectorType<'_>) -> Option<String> {
    let ty = parameters[0];
    let insert =
        |value: String| format!("{value}\n%r = insertelement {ty} %a, {} %new, i32 0", lanes.element);
    match name {
        "cvtsi2ss" | "cvtsi642ss" => {
            return Some(insert(format!("%new = sitofp {} %b to float", parameters[1])));
        }
        "cvtsd2ss" => {
            return Some(insert(
                "%x = extractelement <2 x double> %b, i32 0\n%new = fptrunc double %x to float".into(),
            ));
        }
        _ if !name.contains("2si") && !name.ends_with("2dq") => return None,
        _ => {}
    }
    // What does not fit, and a NaN, gives the least integer.
    let bits = if result == "i64" { 64 } else { 32 };
    let element = lanes.element;
    let suffix = lanes.suffix();
    let flags = lanes.of("i1");
    let integers = lanes.of(&format!("i{bits}"));
    let rounding = if name.starts_with("cvtt") { "trunc" } else { "roundeven" };
    let limit = 1_u128 << (bits - 1);
    let pick = if name.ends_with("2dq") {
        format!("%r = shufflevector {integers} %all, {integers} zeroinitializer, {}", mask(0..4))
    } else {
        format!("%r = extractelement {integers} %all, i32 0")
    };
    Some(format!(
        "%whole = call {ty} @llvm.{rounding}.{suffix}({ty} %a)\n%size = call {ty} @llvm.fabs.{suffix}({ty} %whole)\n\
         %fits = fcmp olt {ty} %size, splat ({element} {limit}.0)\n%cast = fptosi {ty} %whole to {integers}\n\
         %all = select {flags} %fits, {integers} %cast, {integers} splat (i{bits} -{limit})\n{pick}"
    ))
}

fn integer_body(operation: &str, result: &str, parameters: &[&str], lanes: VectorType<'_>) -> Option<String> {
    let ty = parameters[0];
    let element = lanes.element;
    let bits = lanes.bits();
    let count = lanes.count;
    let double = format!("i{}", 2 * bits);
    let wide = lanes.of(&double);
    let widen = |how| format!("%x = {how} {ty} %a to {wide}\n%y = {how} {ty} %b to {wide}");
    let narrow = |shift| {
        format!("%high = lshr {wide} %full, splat ({double} {shift})\n%r = trunc {wide} %high to {ty}")
    };
    Some(match operation {
        "psll" | "psrl" | "psra" | "pslli" | "psrli" | "psrai" => {
            let amount = if operation.ends_with('i') {
                "%n = zext i32 %b to i64".to_owned()
            } else {
                format!("%pair = bitcast {ty} %b to <2 x i64>\n%n = extractelement <2 x i64> %pair, i32 0")
            };
            let (shift, beyond) = match &operation[..4] {
                "psll" => ("shl", "zeroinitializer"),
                "psrl" => ("lshr", "zeroinitializer"),
                _ => ("ashr", "%shifted"),
            };
            let longs = lanes.of("i64");
            let cast = if bits == 64 { "bitcast" } else { "trunc" };
            format!(
                "{amount}\n%most = call i64 @llvm.umin.i64(i64 %n, i64 {})\n\
                 %one = insertelement {longs} poison, i64 %most, i32 0\n\
                 %each = shufflevector {longs} %one, {longs} poison, {}\n%by = {cast} {longs} %each to {ty}\n\
                 %shifted = {shift} {ty} %a, %by\n%within = icmp eq i64 %n, %most\n\
                 %r = select i1 %within, {ty} %shifted, {ty} {beyond}",
                bits - 1,
                mask((0..count).map(|_| 0)),
            )
        }
        "pmulh" => format!("{}\n%full = mul {wide} %x, %y\n{}", widen("sext"), narrow(16)),
        "pmulhu" => format!("{}\n%full = mul {wide} %x, %y\n{}", widen("zext"), narrow(16)),
        "pavg" => {
            format!(
                "{}\n%sum = add {wide} %x, %y\n%full = add {wide} %sum, splat ({double} 1)\n{}",
                widen("zext"),
                narrow(1)
            )
        }
        "pmadd" => format!(
            "{}\n%full = mul {wide} %x, %y\n%even = shufflevector {wide} %full, {wide} poison, {}\n\
             %odd = shufflevector {wide} %full, {wide} poison, {}\n%r = add {result} %even, %odd",
            widen("sext"),
            mask((0..count).step_by(2)),
            mask((1..count).step_by(2)),
        ),
        "psad" => {
            let mut ir = format!(
                "%most = call {ty} @llvm.umax.v16i8({ty} %a, {ty} %b)\n%least = call {ty} @llvm.umin.v16i8({ty} %a, {ty} %b)\n\
                 %gaps = sub {ty} %most, %least\n%s0 = add {result} zeroinitializer, zeroinitializer\n"
            );
            for lane in 0..8 {
                ir += &format!(
                    "%p{lane} = shufflevector {ty} %gaps, {ty} poison, {}\n%w{lane} = zext <2 x i8> %p{lane} to {result}\n\
                     %s{} = add {result} %s{lane}, %w{lane}\n",
                    mask([lane, lane + 8].into_iter()),
                    lane + 1,
                );
            }
            ir + &format!("%r = freeze {result} %s8")
        }
        "packsswb" | "packssdw" | "packuswb" => {
            let half = 1_i64 << (bits / 2 - 1);
            let (least, most) = if operation == "packuswb" { (0, 2 * half - 1) } else { (-half, half - 1) };
            let both = format!("<{} x {element}>", 2 * count);
            let suffix = format!("v{}{element}", 2 * count);
            format!(
                "%both = shufflevector {ty} %a, {ty} %b, {}\n\
                 %above = call {both} @llvm.smax.{suffix}({both} %both, {both} splat ({element} {least}))\n\
                 %within = call {both} @llvm.smin.{suffix}({both} %above, {both} splat ({element} {most}))\n\
                 %r = trunc {both} %within to {result}",
                mask(0..2 * count),
            )
        }
        "maskmov" => format!(
            "%chosen = icmp slt {ty} %b, zeroinitializer\n\
             call void @llvm.masked.store.v16i8.p0({ty} %a, ptr align 1 %c, <16 x i1> %chosen)"
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    /// What the call folds to.
    fn value(result: &str, call: &str) -> String {
        let module = testing::parse(&format!(
            "define {result} @f() {{ %r = call {result} @llvm.x86.{call}  ret {result} %r }}"
        ));
        run(&module);
        let text = testing::folded(&module);
        text.split_once(&format!("ret {result} ")).unwrap().1.lines().next().unwrap().to_owned()
    }

    #[test]
    fn shifts_by_too_much_give_zeros_or_signs() {
        let shift = |name| value("<4 x i32>", &format!("sse2.{name}.d(<4 x i32> splat (i32 -8), i32 40)"));
        assert_eq!([shift("psrli"), shift("psrai")], ["zeroinitializer", "splat (i32 -1)"]);
    }

    #[test]
    fn packing_saturates() {
        let packed =
            value("<16 x i8>", "sse2.packuswb.128(<8 x i16> splat (i16 300), <8 x i16> splat (i16 999))");
        assert_eq!(packed, "splat (i8 -1)");
    }

    #[test]
    fn conversions_round_to_even_and_overflow_to_the_least_integer() {
        let convert = |x| value("i32", &format!("sse2.cvtsd2si(<2 x double> splat (double {x}))"));
        assert_eq!([convert("2.5"), convert("3.0e9")], ["2", "-2147483648"]);
    }

    #[test]
    fn wider_intrinsics_stay_and_are_traced_to_their_crate() {
        let module = testing::parse(
            "define void @_ZN4core4arch4zeroE() { call void @llvm.x86.avx.vzeroall()  ret void }
             define void @_ZN4simd3runE() { call void @_ZN4core4arch4zeroE()  ret void }",
        );
        run(&module);
        assert_holds!(testing::text(&module), "call void @llvm.x86.avx.vzeroall");
        assert_eq!(owners(&module)["llvm.x86.avx.vzeroall"], "simd");
    }
}
