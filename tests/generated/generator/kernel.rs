//! One random kernel, its serial reference, and the test that compares them.

use crate::{
    expression::{self, Value, pick},
    number::Number,
    shapes::{self, Shape},
};
use fastrand::Rng;

/// How a slice's elements hold their numbers.
#[derive(Clone, Copy)]
enum Element {
    Plain,
    /// After a byte, and so misaligned.
    Packed,
    /// Two, as in a complex number.
    Pair,
    Bytes,
}

#[derive(Clone, Copy)]
pub struct Slice {
    name: &'static str,
    element: Element,
    pub number: Number,
}

impl Slice {
    fn random(random: &mut Rng, name: &'static str) -> Slice {
        use Element::*;
        let element = pick(random, &[Plain, Plain, Plain, Plain, Packed, Pair, Bytes]);
        Slice { name, element, number: expression::number(random) }
    }

    fn element_type(self) -> String {
        match self.element {
            Element::Plain => self.number.to_string(),
            Element::Packed => format!("Packed<{}>", self.number),
            Element::Pair => format!("Pair<{}>", self.number),
            Element::Bytes => format!("Bytes<{}, {}>", self.number, self.number.bits() / 8),
        }
    }

    /// The same slice with elements that are bare numbers.
    pub fn plain(self) -> Slice {
        Slice { element: Element::Plain, ..self }
    }

    /// The same slice with elements that have two fields.
    pub fn pairs(self) -> Slice {
        Slice { element: Element::Pair, ..self }
    }

    /// The number in an element, which `place` names.
    pub fn get(self, place: &str) -> Value {
        let code = match self.element {
            Element::Plain => place.to_owned(),
            Element::Packed => format!("{place}.value"),
            Element::Pair => format!("{place}.mix()"),
            Element::Bytes => format!("{}::from_le_bytes({place}.0)", self.number),
        };
        (code, self.number)
    }

    pub fn at(self, index: &str) -> Value {
        self.get(&format!("{}[{index}]", self.name))
    }

    /// A statement that stores a number in an element.
    pub fn set(self, place: &str, value: &str) -> String {
        match self.element {
            Element::Plain => format!("{place} = {value};\n"),
            Element::Packed => format!("{place}.value = {value};\n"),
            Element::Pair => format!("{place}.im = {value};\n"),
            Element::Bytes => format!("{place}.0 = {}::to_le_bytes({value});\n", self.number),
        }
    }
}

/// What a kernel's body can use. It also has `order`, a slice of indices below `n * m`, and the sizes `n`, `m` and `k`.
pub struct Kernel {
    pub random: Rng,
    pub x: Slice,
    pub y: Slice,
    pub out: Slice,
    /// The type of the elements of `bins`, which has eight.
    pub bin: Number,
    /// The constant in the test program that gives the ranges of `n`, `m` and `k`.
    pub sizes: &'static str,
}

/// A directive has a line to itself. The body of a parallel loop stands between these marks, and skips with the third.
pub const OPEN: &str = "«";
pub const CLOSE: &str = "»";
pub const SKIP: &str = "↷";

const REFERENCE_ONLY: char = '‖';

/// Statements that only the reference has.
pub fn in_reference(statements: &str) -> String {
    format!("{REFERENCE_ONLY}{statements}{REFERENCE_ONLY}")
}

pub fn test(seed: u64, shape: Shape) -> String {
    let mut random = Rng::with_seed(seed);
    let [x, y, out] = ["x", "y", "out"].map(|name| Slice::random(&mut random, name));
    let bin = expression::integer(&mut random);
    let mut kernel = Kernel { random, x, y, out, bin, sizes: "SMALL" };
    let (attribute, body) = shapes::body(&mut kernel, shape);
    let (name, sizes) = (shape.name, kernel.sizes);
    let [x, y, out] = [kernel.x, kernel.y, kernel.out].map(Slice::element_type);
    let function = |name| {
        format!(
            "fn {name}(x: &[{x}], y: &[{y}], order: &[u32], out: &mut [{out}], bins: &mut [{bin}], n: usize, m: usize, k: usize) {{\n{body}}}\n"
        )
    };
    let parallel = String::from_iter(function("parallel").split(REFERENCE_ONLY).step_by(2));
    let parallel = parallel.replace(OPEN, "").replace(CLOSE, "").replace(SKIP, "continue");
    // The reference keeps its lines. Its iterations go on after a panic, since a device may report that of any.
    let serial = function("serial")
        .replace(REFERENCE_ONLY, "")
        .replace("Mapped::new", "Vec::from")
        .replace(OPEN, "iteration(|| {")
        .replace(CLOSE, "});")
        .replace(SKIP, "return");
    let serial = String::from_iter(
        serial.split_inclusive('\n').map(|line| if line.starts_with("#[") { "\n" } else { line }),
    );
    let distance = serial.lines().count() + 1;
    format!(
        "#[test]\nfn seed_{seed}_{name}() {{\n{serial}#[{attribute}]\n{parallel}compare({seed}, {sizes}, serial, parallel, {distance});\n}}\n"
    )
}
