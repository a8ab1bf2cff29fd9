//! Where the pointers in a type are. The compiler reads that from debug information, and embeds it for the runtime.

use crate::{
    section,
    wire::{Wire, conversions, records},
};
use std::sync::LazyLock;

/// The linker section that holds one encoded [`Shapes`].
pub const SECTION: &str = "omp_shapes";

/// What the runtime asks of a type. It is a number because it is a const parameter of the marker function.
pub mod demand {
    /// It must map.
    pub const MAPS: u8 = 0;
    /// It must map, and hold no pointers.
    pub const NO_POINTERS: u8 = 1;
    /// It is described if it maps, and is no error otherwise.
    pub const NOTHING: u8 = 2;
}

/// The shapes of a program's types.
#[derive(Debug, Default, PartialEq)]
pub struct Shapes {
    /// Parts name one another by an index into this.
    pub all: Vec<Shape>,
    /// The types that the runtime asks about, in the order of their ids.
    pub roots: Vec<Root>,
}

/// A type that the runtime asks about.
#[derive(Debug, PartialEq)]
pub struct Root {
    /// Its `TypeId`, with lifetimes erased.
    pub id: u128,
    /// Its index.
    pub shape: usize,
}

/// The elements that a pointer leads to.
#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    /// Of one element.
    pub size: usize,
    /// Of all the elements, with their header.
    pub align: usize,
    /// The bytes before the first element, which only an `Arc`'s counts take.
    pub header: usize,
    /// The parts of an element that hold pointers.
    pub parts: Vec<Part>,
}

/// Offsets count from the start of the element.
#[derive(Debug, PartialEq)]
pub enum Part {
    /// One pointer.
    Pointer(Pointer),
    /// An array whose elements hold pointers.
    Array(Array),
    /// An enum that has a variant with pointers.
    Enum(Enum),
}

/// See [`Part::Array`].
#[derive(Debug, PartialEq)]
pub struct Array {
    /// Of its first element.
    pub offset: usize,
    /// Its length.
    pub count: usize,
    /// The size of an element.
    pub stride: usize,
    /// Those of an element, from its own start.
    pub parts: Vec<Part>,
}

/// See [`Part::Enum`].
#[derive(Debug, PartialEq)]
pub struct Enum {
    /// Of its tag, which may be a niche in a field.
    pub offset: usize,
    /// The size of its tag.
    pub size: usize,
    /// The variants that have a tag of their own.
    pub variants: Vec<Variant>,
    /// The parts of the variant that any other value of the tag means.
    pub otherwise: Vec<Part>,
}

/// One variant of an [`Enum`].
#[derive(Debug, PartialEq)]
pub struct Variant {
    /// Its tag, without a sign.
    pub tag: u128,
    /// Those of its fields.
    pub parts: Vec<Part>,
}

/// A pointer, and the other words of the value that has it that depend on where it leads.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    /// Of the address.
    pub offset: usize,
    /// What it allows.
    pub kind: PointerKind,
    /// The index of its target's shape.
    pub target: usize,
    /// The offset of the number of elements. With neither this nor `axes` there is one.
    pub length: Option<usize>,
    /// For an ndarray's view, whose address is that of the element with index zero.
    pub axes: Vec<Axis>,
    /// The offset of a `Vec`'s capacity. A copy has no room to spare.
    pub capacity: Option<usize>,
    /// The offset of a second pointer into the target.
    pub interior: Option<usize>,
    /// The offset of a `Mapped`'s pointer to its record of copies, which is null in a copy.
    pub residency: Option<usize>,
    /// The variable, if a closure has captured it or what holds it; else empty.
    pub name: String,
}

/// One axis of a strided view.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The offset of its length.
    pub length: usize,
    /// The offset of its stride, a signed number of elements.
    pub stride: usize,
}

/// What a pointer allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    /// `&`
    Shared,
    /// `&mut`
    Unique,
    /// It frees its target when dropped.
    Owning,
    /// An `Arc`: owning if both counts in its target's header are 1, and else shared.
    Counted,
}

impl Pointer {
    /// A thin pointer with nothing beside it.
    pub const fn new(offset: usize, kind: PointerKind, target: usize) -> Pointer {
        let [length, capacity, interior, residency] = [None; 4];
        let axes = Vec::new();
        let name = String::new();
        Pointer { offset, kind, target, length, axes, capacity, interior, residency, name }
    }
}

records! {
    Shapes { all roots }
    Root { id shape }
    Shape { size align header parts }
    Array { offset count stride parts }
    Enum { offset size variants otherwise }
    Variant { tag parts }
    Pointer { offset kind target length axes capacity interior residency name }
    Axis { length stride }
}

conversions! {
    Option<usize> as usize: |it| it.map_or(0, |offset| offset + 1), |number| Some(number.checked_sub(1));
    PointerKind as u8: |it| (*it as u8),
        |number| [Self::Shared, Self::Unique, Self::Owning, Self::Counted].get(usize::from(number)).copied();
}

impl Wire<'_> for Part {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Part::Pointer(pointer) => (out.push(0), pointer.put(out)),
            Part::Array(array) => (out.push(1), array.put(out)),
            Part::Enum(choice) => (out.push(2), choice.put(out)),
        };
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        match u8::take(bytes)? {
            0 => Wire::take(bytes).map(Part::Pointer),
            1 => Wire::take(bytes).map(Part::Array),
            2 => Wire::take(bytes).map(Part::Enum),
            _ => None,
        }
    }
}

impl Shapes {
    /// The contents of [`SECTION`].
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }

    /// Those of this binary. It has none if it was built without the rustc wrapper.
    #[inline]
    pub fn embedded() -> &'static Shapes {
        static SHAPES: LazyLock<Shapes> =
            LazyLock::new(|| match section!("omp_shapes", __start_omp_shapes, __stop_omp_shapes) {
                [] => Shapes::default(),
                mut bytes => Shapes::take(&mut bytes).expect("the shapes in this binary are damaged"),
            });
        &SHAPES
    }

    /// The shape of the type with this id.
    pub fn find(&self, id: u128) -> Option<&Shape> {
        let root = self.roots.binary_search_by_key(&id, |root| root.id).ok()?;
        Some(&self.all[self.roots[root].shape])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_round_trip_and_a_cut_is_noticed() {
        let pointer = Pointer {
            length: Some(0),
            axes: vec![Axis { length: 24, stride: 32 }],
            name: "größe".into(),
            ..Pointer::new(8, PointerKind::Counted, 0)
        };
        let array = Array { offset: 16, count: 3, stride: 40, parts: vec![Part::Pointer(pointer)] };
        let variants = vec![Variant { tag: u128::MAX, parts: vec![Part::Array(array)] }];
        let parts = vec![Part::Enum(Enum { offset: 0, size: 16, variants, otherwise: Vec::new() })];
        let all = vec![Shape { size: 144, align: 16, header: 16, parts }];
        let shapes = Shapes { all, roots: vec![Root { id: 7, shape: 0 }] };
        let bytes = shapes.encode();
        assert!((0..bytes.len()).all(|len| Shapes::take(&mut &bytes[..len]).is_none()));
        assert_eq!((shapes.find(7), shapes.find(8)), (shapes.all.first(), None));
        assert_eq!(Shapes::take(&mut &*bytes), Some(shapes));
    }
}
