//! The operations on numbers. None of them panics.

use crate::number::Number::{self, Float, Signed, Unsigned};

/// How much of a float result Rust specifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exactness {
    /// All its bits.
    Bits,
    /// Which NaN it gives is unspecified.
    AnyNan,
    /// So is the choice between two zeros, and what a signalling NaN does.
    Extremum,
}

pub struct Operation {
    /// An expression of `a` and perhaps `b`, which have one type.
    pub code: String,
    pub result: Number,
    pub exactness: Exactness,
}

const INTEGER: &[&str] = &[
    "a.wrapping_add(b)",
    "a.wrapping_sub(b)",
    "b.wrapping_sub(a)",
    "a.wrapping_mul(b)",
    "a.wrapping_neg()",
    "a.checked_div(b).unwrap_or(1)",
    "a.checked_rem(b).unwrap_or(1)",
    "a / 7",
    "a % 10",
    "a.rem_euclid(4)",
    "a.wrapping_mul(!0)",
    "a.wrapping_mul(3).wrapping_add(100)",
    "a.saturating_add(b)",
    "a.saturating_sub(b)",
    "a.saturating_mul(b)",
    "a & b",
    "a | b",
    "a ^ b",
    "!a",
    "a << 3",
    "a >> 3",
    "a.wrapping_shl(b as u32)",
    "a.wrapping_shr(b as u32)",
    "a.rotate_left(b as u32)",
    "a.rotate_right(5)",
    "a.swap_bytes()",
    "a.reverse_bits()",
    "a.count_ones() as $T",
    "a.leading_zeros() as $T",
    "a.trailing_zeros() as $T",
    "a.min(b)",
    "a.max(b)",
    "a.clamp(1, 100)",
    "a.abs_diff(b) as $T",
    "a.midpoint(b)",
    "(a < b) as $T",
    "(a == b) as $T",
    "a.cmp(&b) as $T",
    "a.overflowing_add(b).1 as $T",
    "a.overflowing_sub(b).1 as $T",
    "a.overflowing_mul(b).1 as $T",
    "$T::from_le_bytes({ let mut bytes = a.to_le_bytes(); bytes[0] = b.to_be_bytes()[0]; bytes })",
];
const SIGNED: &[&str] = &[
    "a.wrapping_abs()",
    "a.saturating_neg()",
    "a.saturating_abs()",
    "a.signum()",
    "a.max(0)",
    "(a < 0) as $T",
];
const FLOAT_BITS: &[&str] = &[
    "-a",
    "a.abs()",
    "-a.abs()",
    "a.copysign(b)",
    "b.copysign(a)",
    "if a < b { a } else { b }",
    "if a >= b { a } else { b }",
    "if a < 0.0 { a } else { 0.0 }",
    "if a > 0.0 { a } else { 0.0 }",
    "if a <= -0.0 { -0.0 } else { a }",
    "if a > 1.0 { 1.0 } else { a }",
    "if a < 0.0 { -a } else { a }",
    "a.clamp(0.0, 1.0)",
    "$T::from_bits(a.to_bits() ^ !(!0 >> 1))",
    "$T::from_bits(a.to_bits() >> 1)",
    "$T::from_bits(a.to_bits().swap_bytes())",
    "(a < b) as u8 as $T",
    "(a != b) as u8 as $T",
    "a.total_cmp(&b) as i8 as $T",
    "a.is_sign_negative() as u8 as $T",
    "a.classify() as u8 as $T",
    "a.is_finite() as u8 as $T",
];
const FLOAT_COMPUTED: &[&str] = &[
    "a + b",
    "a - b",
    "a * b",
    "a / b",
    "a % b",
    "a + 0.0",
    "0.0 - a",
    "a * 2.0",
    "a / 3.0",
    "a.mul_add(b, a)",
    "a.sqrt()",
    "a.recip()",
    "a.floor()",
    "a.ceil()",
    "a.trunc()",
    "a.round()",
    "a.round_ties_even()",
    "a.fract()",
    "a.signum()",
];

/// Every operation on a type, with the casts and the views of its bits.
pub fn of(ty: Number) -> Vec<Operation> {
    let mut all = Vec::new();
    let mut add = |code: &str, result, exactness| {
        all.push(Operation { code: code.replace("$T", &ty.to_string()), result, exactness });
    };
    let lists: &[(&[&str], _)] = match ty {
        Unsigned(_) => &[(INTEGER, Exactness::Bits)],
        Signed(_) => &[(INTEGER, Exactness::Bits), (SIGNED, Exactness::Bits)],
        Float(_) => &[
            (FLOAT_BITS, Exactness::Bits),
            (FLOAT_COMPUTED, Exactness::AnyNan),
            (&["a.min(b)", "a.max(b)"], Exactness::Extremum),
        ],
    };
    for &(codes, exactness) in lists {
        codes.iter().for_each(|code| add(code, ty, exactness));
    }
    for to in Number::ALL.into_iter().filter(|&to| to != ty) {
        add(
            &format!("a as {to}"),
            to,
            if ty.is_float() && to.is_float() { Exactness::AnyNan } else { Exactness::Bits },
        );
        match (ty, to) {
            (Float(from), Unsigned(bits) | Signed(bits)) if bits <= from => {
                add(&format!("a.to_bits() as {to}"), to, Exactness::Bits)
            }
            (Signed(from) | Unsigned(from), Float(bits)) if from <= bits => {
                add(&format!("{to}::from_bits(a as u{bits})"), to, Exactness::Bits)
            }
            _ => {}
        }
    }
    if let Signed(bits) = ty {
        // The cast that follows must see an unsigned number.
        add("a.unsigned_abs()", Unsigned(bits), Exactness::Bits);
    }
    all
}
