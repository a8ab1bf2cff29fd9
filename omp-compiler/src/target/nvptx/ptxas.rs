//! Rewrites the forms of PTX that LLVM means one way and NVIDIA's assembler takes another.
//!
//! It works on the text, because LLVM's instruction selection makes these forms out of IR that does not show them.
//! `tests/generated` has the sweep that finds such forms, on a GPU.

use std::collections::{HashMap, HashSet};

/// The instructions that compute with their float operands, so that no result shows the bits of a NaN.
const ARITHMETIC: &[&str] =
    &["add", "sub", "mul", "fma", "div", "rcp", "sqrt", "rsqrt", "setp", "cvt", "ex2", "lg2", "sin", "cos"];
/// Those that may hand an operand on to their result.
const FORWARDING: &[&str] = &["mov", "selp", "neg", "abs", "min", "max"];

struct Instruction<'a> {
    /// Such as `st.global.b8`.
    opcode: &'a str,
    operands: &'a str,
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let text = line.trim().strip_suffix(';')?;
        let (opcode, operands) = text.split_once([' ', '\t'])?;
        (!opcode.starts_with('.')).then_some(Instruction { opcode, operands: operands.trim() })
    }

    fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    fn ty(&self) -> &'a str {
        self.opcode.rsplit('.').next().unwrap_or_default()
    }

    /// For a `min` or `max` that also clamps at zero: an instruction that does that to `register`.
    fn clamp(&self, register: &str, bits: &str) -> String {
        if self.opcode.contains(".relu") {
            format!(" max.s{bits} {register}, {register}, 0;")
        } else {
            String::new()
        }
    }

    fn operands(&self) -> Vec<&'a str> {
        self.operands.split(", ").collect()
    }
}

fn registers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c != '%' && !c.is_ascii_alphanumeric()).filter(|word| word.starts_with('%'))
}

pub fn avoid_faults(ptx: &str) -> String {
    let mut fixed = String::with_capacity(ptx.len());
    // Each function numbers its registers anew.
    for function in ptx.split_inclusive("\n}\n") {
        let changes_signs = ["\tneg.f", "\tabs.f"].iter().any(|opcode| function.contains(opcode));
        let exposed = if changes_signs { exposed_registers(function) } else { HashSet::new() };
        let low_products =
            if function.contains("\tmul.hi.") { constant_products(function) } else { HashSet::new() };
        let mut is_inline = false;
        // The pairs of a negation and its operand, since the last label.
        let mut negations = HashSet::new();
        for line in function.split_inclusive('\n') {
            if let Some(comment) = line.strip_prefix("\t// ") {
                is_inline = comment.starts_with("begin inline asm")
                    || is_inline && !comment.starts_with("end inline");
            }
            if line.starts_with("$L__BB") {
                negations.clear();
            }
            let it = Instruction::parse(line).filter(|_| !is_inline);
            let replacement = it.and_then(|it| {
                magnitude(&it, &mut negations)
                    .or_else(|| part_halves(&it, &low_products))
                    .or_else(|| rewrite(&it, &exposed))
            });
            match replacement {
                Some(replacement) => fixed += &format!("\t{{ {replacement} }}\n"),
                None => fixed += line,
            }
        }
    }
    fixed
}

/// The maximum of an integer and its negation is `abs` to ptxas, with the same faults.
fn magnitude<'a>(it: &Instruction<'a>, negations: &mut HashSet<[&'a str; 2]>) -> Option<String> {
    let bits = it.ty().strip_prefix('s')?;
    match (it.name(), &it.operands()[..]) {
        ("neg", &[to, from]) => _ = negations.insert([to, from]),
        ("max", &[to, a, b]) if negations.contains(&[a, b]) || negations.contains(&[b, a]) => {
            return Some(format!("min.u{bits} {};{}", it.operands, it.clamp(to, bits)));
        }
        _ => {}
    }
    None
}

/// The factors of each 64-bit product of a register and a constant, of which the function takes the low half.
fn constant_products(function: &str) -> HashSet<[&str; 2]> {
    let products = function.lines().filter_map(Instruction::parse);
    let products = products.filter(|it| matches!(it.opcode, "mul.lo.s64" | "mad.lo.s64"));
    products
        .filter_map(|it| match it.operands()[..] {
            [_, from, by, ..] if !by.starts_with('%') => Some([from, by]),
            _ => None,
        })
        .collect()
}

/// ptxas shares the work for the two halves of a product with a constant. It may then crash as it moves that work to
/// the uniform registers. So the high half is made from a copy that it cannot see through.
fn part_halves(it: &Instruction<'_>, low_products: &HashSet<[&str; 2]>) -> Option<String> {
    matches!(it.opcode, "mul.hi.u64" | "mul.hi.s64").then_some(())?;
    let [to, from, by] = it.operands()[..] else { return None };
    low_products.contains(&[from, by]).then(|| {
        format!(
            ".reg .b32 low, high; .reg .b64 copy; mov.b64 {{low, high}}, {from}; prmt.b32 low, low, 0, 0x3210; \
             mov.b64 copy, {{low, high}}; {} {to}, copy, {by};",
            it.opcode
        )
    })
}

fn rewrite(it: &Instruction<'_>, exposed: &HashSet<&str>) -> Option<String> {
    match (it.name(), it.ty()) {
        ("st", _) => narrow_before_store(it),
        ("neg" | "abs", "f32" | "f64") if exposed.contains(it.operands()[0]) => Some(change_sign_bit(it)),
        ("abs", "s32" | "s64") => Some(select_magnitude(it)),
        ("neg" | "abs" | "sub" | "mul" | "mad", "s16")
            if !it.opcode.contains(".wide") && !it.opcode.contains(".hi") =>
        {
            Some(widen(it))
        }
        (_, "s16x2" | "u16x2") => Some(unpack(it)),
        _ => None,
    }
}

/// A store may take a register wider than itself. If that holds a float, ptxas converts the value to an integer, where
/// LLVM means its low bits.
fn narrow_before_store(it: &Instruction<'_>) -> Option<String> {
    let bits = it.ty().get(1..)?.parse::<u32>().ok()?.max(16);
    let (address, values) = it.operands.split_once("], ")?;
    let width = |register: &str| match register.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "%r" => 32,
        "%rd" => 64,
        _ => 0,
    };
    registers(values).any(|register| width(register) > bits).then_some(())?;
    let mut text = String::new();
    let mut narrow = Vec::new();
    for (index, value) in values.trim_matches(['{', '}']).split(", ").enumerate() {
        if width(value) > bits {
            text += &format!(".reg .b{bits} low{index}; cvt.u{bits}.u{} low{index}, {value}; ", width(value));
        }
        narrow.push(if width(value) > bits { format!("low{index}") } else { value.into() });
    }
    let values = if values.starts_with('{') { format!("{{{}}}", narrow.join(", ")) } else { narrow.concat() };
    Some(format!("{text}{} {address}], {values};", it.opcode))
}

/// `neg` and `abs` of a NaN may give any NaN, where Rust changes just the sign bit.
fn change_sign_bit(it: &Instruction<'_>) -> String {
    let bits = if it.ty() == "f32" { 32 } else { 64 };
    let sign = 1_u64 << (bits - 1);
    let (operation, mask) = if it.name() == "neg" { ("xor", sign) } else { ("and", sign - 1) };
    format!("{operation}.b{bits} {}, {mask:#x};", it.operands)
}

/// ptxas takes the result of `abs` for a number that is not negative, as in C. In Rust the least integer wraps.
fn select_magnitude(it: &Instruction<'_>) -> String {
    let (ty, [to, from]) = (it.ty(), [0, 1].map(|index| it.operands()[index]));
    let bits = &ty[1..];
    format!(".reg .b{bits} negated; neg.{ty} negated, {from}; min.u{bits} {to}, {from}, negated;")
}

/// ptxas keeps 16-bit values in 32-bit registers, and does not wrap the negation of the least one. Any subtraction or
/// product may turn into a negation there.
fn widen(it: &Instruction<'_>) -> String {
    let operands = it.operands();
    let mut text = String::from(".reg .b32 wide<4>; ");
    let mut wide = vec!["wide0".to_owned()];
    for (index, &source) in operands.iter().enumerate().skip(1) {
        if source.starts_with('%') {
            text += &format!("cvt.s32.s16 wide{index}, {source}; ");
        }
        wide.push(if source.starts_with('%') { format!("wide{index}") } else { source.into() });
    }
    format!(
        "{text}{} {}; cvt.u16.u32 {}, wide0;",
        it.opcode.replace("s16", "s32"),
        wide.join(", "),
        operands[0]
    )
}

/// ptxas loses a constant operand of an instruction on pairs of 16-bit integers, if one half of the result is unused.
fn unpack(it: &Instruction<'_>) -> String {
    let operands = it.operands();
    let mut text = String::from(".reg .b32 pair; .reg .b16 low<3>, high<3>; ");
    for (index, source) in operands.iter().enumerate().skip(1) {
        text += &format!("mov.b32 pair, {source}; mov.b32 {{low{index}, high{index}}}, pair; ");
    }
    let opcode = it.opcode.trim_end_matches("x2").replace(".relu", "");
    for half in ["low", "high"] {
        text += &format!("{opcode} {half}0, {half}1, {half}2;{} ", it.clamp(&format!("{half}0"), "16"));
    }
    format!("{text}mov.b32 {}, {{low0, high0}};", operands[0])
}

/// The registers whose very bits may be seen: all but those that only feed float arithmetic.
fn exposed_registers(function: &str) -> HashSet<&str> {
    let mut queue = Vec::new();
    let mut sources = HashMap::<_, Vec<_>>::new();
    for line in function.lines() {
        let it = Instruction::parse(line).filter(|it| it.operands.starts_with('%'));
        match it.and_then(|it| Some((it.operands.split_once(", ")?, it))) {
            Some((_, it)) if ARITHMETIC.contains(&it.name()) && it.ty().starts_with('f') => {}
            Some(((result, operands), it))
                if FORWARDING.contains(&it.name())
                    && !operands.starts_with('{')
                    && !it.ty().starts_with(['s', 'u']) =>
            {
                sources.entry(result).or_default().extend(registers(operands));
            }
            Some(((_, operands), _)) => queue.extend(registers(operands)),
            None => queue.extend(registers(line)),
        }
    }
    let mut exposed = HashSet::new();
    while let Some(register) = queue.pop() {
        exposed.insert(register);
        queue.extend(sources.remove(register).unwrap_or_default());
    }
    exposed
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn fixed(body: &str) -> String {
        let ir =
            format!("define void @f(ptr %p, float %x, double %y, i16 %h, i32 %i) {{ {body}  ret void }}");
        super::avoid_faults(&testing::ptx(&testing::parse(&ir)))
    }

    #[test]
    fn no_store_is_narrower_than_its_register() {
        let ptx = fixed(
            "%s = fadd float %x, %x  store float %s, ptr %p, align 1  %d = fadd double %y, %y  store volatile double %d, ptr %p, align 4",
        );
        let stores = |opcode: &'static str| ptx.lines().filter(move |line| line.contains(opcode));
        assert_eq!(stores("st.b8").filter(|line| line.contains("], low0;")).count(), 4, "{ptx}");
        assert_eq!(
            stores("st.volatile.b32").filter(|line| line.contains("cvt.u32.u64 low0")).count(),
            2,
            "{ptx}"
        );
    }

    #[test]
    fn a_sign_is_changed_as_a_bit_only_where_the_bits_can_be_seen() {
        let chosen = "%a = call double @llvm.fabs.f64(double %y)  %c = icmp eq i32 %i, 0  %s = select i1 %c, double %a, double %y";
        assert_holds!(fixed("%n = fneg float %x  store float %n, ptr %p"), "xor.b32", not "neg.f32");
        assert_holds!(fixed(&format!("{chosen}  store double %s, ptr %p")), "and.b64", not "abs.f64");
        assert_holds!(
            fixed(&format!("{chosen}  %t = fadd double %s, %y  store double %t, ptr %p")),
            "abs.f64"
        );
    }

    #[test]
    fn a_maximum_is_a_magnitude_only_with_its_own_negation() {
        let ptx = super::avoid_faults(
            "\tneg.s32 \t%r2, %r1;\n\tmax.s32 \t%r3, %r1, %r2;\n\tmax.s32 \t%r5, %r4, %r2;\n",
        );
        assert_holds!(ptx, "min.u32 %r3, %r1, %r2;", "max.s32 \t%r5");
    }

    #[test]
    fn a_clamp_at_zero_is_kept() {
        let ptx = super::avoid_faults(
            "\tneg.s32 \t%r2, %r1;\n\tmax.relu.s32 \t%r3, %r1, %r2;\n\tmin.relu.s16x2 \t%r5, %r4, %r2;\n",
        );
        assert_holds!(ptx, "max.s32 %r3, %r3, 0;", "min.s16 low0, low1, low2; max.s16 low0, low0, 0;", not "relu");
    }

    #[test]
    fn sixteen_bit_negations_and_pairs_are_avoided() {
        let ptx = fixed(
            "%n = sub i16 0, %h  %a = call i16 @llvm.abs.i16(i16 %h, i1 false)  %m = mul i16 %n, %a  store i16 %m, ptr %p",
        );
        assert_holds!(ptx, "neg.s32", "mul.lo.s32", not "neg.s16", not "abs.s16");
        assert_holds!(super::avoid_faults("\tadd.s16x2 \t%r3, %r1, 257;\n"), "mov.b32 pair, 257;", "add.s16 high0", not "x2");
    }

    #[test]
    fn the_halves_of_a_product_with_a_constant_share_no_operand() {
        let wide = "%x1 = load i64, ptr %p  %x2 = zext i64 %x1 to i128  %x3 = mul i128 %x2, 7  store i128 %x3, ptr %p";
        assert_holds!(fixed(wide), "mul.lo.s64", "prmt.b32 low", "copy, 7;");
        let quotient = "%x1 = load i64, ptr %p  %x2 = udiv i64 %x1, 5  store i64 %x2, ptr %p";
        assert_holds!(fixed(quotient), "mul.hi.u64", not "copy");
    }

    #[test]
    fn inline_assembly_is_left_as_written() {
        assert_holds!(fixed(r#"call void asm sideeffect "neg.s16 $0, $0;", "h"(i16 %h)"#), "neg.s16");
        let terse = "\t// begin inline asm\n\tmul.lo.s64 %rd2,%rd1,7;\n\tmul.hi.u64 %rd3,%rd1,7;\n\t// end inline asm\n";
        assert_eq!(super::avoid_faults(terse), terse);
    }
}
