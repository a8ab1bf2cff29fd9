//! Where the pointers in a value are, and the one walk over them.
//!
//! A *buffer* is a slice whose elements hold no pointers. Data that does hold some is *deep*.
//!
//! The compiler embeds a [`Shape`] for each type that `HostSlice::of` is instantiated with. A program that was built
//! without it has none, and no GPU code either. There, all but the primitive types are *opaque*: a kernel uses them
//! where they are, on the host.

mod host_only;
mod link;
mod strides;
mod walk;

pub use host_only::HostOnly;
pub(crate) use link::Link;
pub(crate) use omp_abi::shape::{PointerKind, demand};
pub(crate) use strides::Strides;
pub(crate) use walk::{InnerMapped, Node, walk};

use omp_abi::shape::{Shape, Shapes};
use omp_device::markers;
use std::{alloc::Layout, any::TypeId, ops::Range};

/// Whether the compiler has described this program's types.
pub(crate) fn is_described() -> bool {
    !Shapes::embedded().roots.is_empty()
}

/// Whether a `T` can hold a pointer, if that is known. The build fails if it does not map.
pub(crate) fn holds_pointers<T>() -> Option<bool> {
    let none = HostSlice::of::<{ demand::MAPS }, T>(&[]);
    (!none.is_opaque).then(|| none.is_deep())
}

macro_rules! primitives {
    ($($t:ty)*) => {
        /// It folds to a constant, which spares most launches any search.
        #[inline]
        fn is_primitive(id: TypeId) -> bool {
            $(id == const { TypeId::of::<$t>() })||*
        }

        /// The elements of a `Vec` of a primitive type, which need no shape to be found.
        ///
        /// # Safety
        /// There is a value of the type `id` at `address`.
        pub(crate) unsafe fn primitive_elements(id: TypeId, address: usize) -> Option<HostSlice> {
            $(if id == TypeId::of::<Vec<$t>>() {
                // SAFETY: the caller ensures that a value of this type is there.
                return Some(HostSlice::buffer(unsafe { &*(address as *const Vec<$t>) }.as_slice()));
            })*
            None
        }
    };
}
primitives!(f32 f64 usize u32 i32 u64 i64 u8 i8 u16 i16 isize u128 i128 bool char);

fn described(id: TypeId) -> Option<&'static Shape> {
    // SAFETY: a `TypeId` is 128 bits of hash, with no padding.
    Shapes::embedded().find(unsafe { std::mem::transmute::<TypeId, u128>(id) })
}

/// Elements on the host.
#[derive(Clone, Copy)]
pub(crate) struct HostSlice {
    pub(crate) address: usize,
    pub(crate) count: usize,
    pub(crate) shape: &'static Shape,
    /// Whether they may hold pointers that the shape does not show.
    pub(crate) is_opaque: bool,
}

impl HostSlice {
    /// The build fails if `T` does not meet the [`demand`].
    #[inline]
    pub(crate) fn of<const DEMAND: u8, T>(elements: *const [T]) -> HostSlice {
        let (id, bytes) = (typeid::of::<T>(), HostSlice::buffer(elements));
        if is_primitive(id) {
            return bytes;
        }
        let Some(shape) = described(id) else {
            markers::describe::<T, DEMAND>();
            return HostSlice { is_opaque: true, ..bytes };
        };
        assert!((shape.size, shape.align) == (size_of::<T>(), align_of::<T>()), "a type has another's shape");
        HostSlice { shape, ..bytes }
    }

    /// Elements taken as a buffer: their pointers, if they have any, are of no interest.
    #[inline]
    pub(crate) fn buffer<T>(elements: *const [T]) -> HostSlice {
        let shape =
            const { &Shape { size: size_of::<T>(), align: align_of::<T>(), header: 0, parts: Vec::new() } };
        HostSlice { address: elements.expose_provenance(), count: elements.len(), shape, is_opaque: false }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.shape.header + self.count * self.shape.size
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout::from_size_align(self.bytes(), self.shape.align).expect("the layout of a slice")
    }

    #[inline]
    pub(crate) fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.bytes()
    }

    /// The elements with these indices.
    #[inline]
    pub(crate) fn part(self, indices: Range<usize>) -> HostSlice {
        HostSlice { address: self.address + indices.start * self.shape.size, count: indices.len(), ..self }
    }

    /// Whether the elements are known to hold pointers.
    #[inline]
    pub(crate) fn is_deep(&self) -> bool {
        !self.shape.parts.is_empty()
    }
}

/// A value or a slice of values.
pub trait Pointee {
    /// The value's type, or the slice's element type.
    type Element;
    /// Whether it is a slice.
    const IS_SLICE: bool;
    /// As a slice.
    fn as_elements(this: *mut Self) -> *mut [Self::Element];
}

impl<T> Pointee for T {
    type Element = T;
    const IS_SLICE: bool = false;
    #[inline]
    fn as_elements(this: *mut T) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(this, 1)
    }
}

impl<T> Pointee for [T] {
    type Element = T;
    const IS_SLICE: bool = true;
    #[inline]
    fn as_elements(this: *mut [T]) -> *mut [T] {
        this
    }
}
