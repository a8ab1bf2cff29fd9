//! Random expressions, whose every bit Rust specifies once a NaN has been through `canonical`.

use crate::{
    number::Number,
    operation::{self, Exactness},
};
use fastrand::Rng;

/// An expression, and its type.
pub type Value = (String, Number);

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Any type of up to 64 bits.
pub fn number(random: &mut Rng) -> Number {
    pick(random, &Number::ALL[..10])
}

pub fn integer(random: &mut Rng) -> Number {
    pick(random, &Number::ALL[..8])
}

/// An expression of this type that uses each of `leaves`, in their order.
pub fn expression(random: &mut Rng, ty: Number, leaves: &[Value]) -> String {
    let (code, own) = tree(random, leaves);
    cast(&code, own, ty)
}

fn cast(code: &str, from: Number, to: Number) -> String {
    match () {
        () if from == to => code.into(),
        () if from.is_float() && to.is_float() => format!("canonical(({code}) as {to})"),
        () => format!("(({code}) as {to})"),
    }
}

fn tree(random: &mut Rng, leaves: &[Value]) -> Value {
    let (left, right) = leaves.split_at(random.usize(1..leaves.len().max(2)));
    let (a, ty) = match left {
        [leaf] if right.is_empty() && random.bool() => return leaf.clone(),
        [leaf] => leaf.clone(),
        _ => tree(random, left),
    };
    let mut operations = operation::of(ty);
    let uses_b = |code: &str| code.split(|c: char| !c.is_alphanumeric()).any(|word| word == "b");
    operations.retain(|it| uses_b(&it.code) != right.is_empty() && it.result.bits() < 128);
    // Real programs mostly add and multiply, and the passes look for short bodies.
    let is_plain = |code: &str| ["a + b", "a * b", "a.wrapping_add(b)", "a.wrapping_mul(b)"].contains(&code);
    if !right.is_empty() && random.bool() {
        operations.retain(|it| is_plain(&it.code));
    }
    let operation = operations.swap_remove(random.usize(..operations.len()));
    let b = if right.is_empty() {
        String::new()
    } else {
        format!("let b: {ty} = {}; ", expression(random, ty, right))
    };
    let code = format!("{{ let first: {ty} = {a}; {b}let a = first; {} }}", operation.code);
    let code = match operation.exactness {
        Exactness::Bits => format!("({code})"),
        Exactness::AnyNan => format!("canonical({code})"),
        Exactness::Extremum => format!("canonical(({code}) + 0.0)"),
    };
    (code, operation.result)
}
