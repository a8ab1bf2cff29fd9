//! Reads and changes the pointers in a value, as its shape describes them.

use super::{HostSlice, PointerKind, Strides};
use omp_abi::shape::{Axis, Part, Pointer, Shapes};
use std::ptr::NonNull;

/// One pointer of one value.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// The address of its container: the value that has it, and that its offsets count from.
    pub(crate) base: usize,
    pub(crate) pointer: &'static Pointer,
    pub(crate) target: HostSlice,
}

/// # Safety
/// There is an initialised word at `address`. It need not be aligned, as a struct may be packed.
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller ensures that the word is initialised.
    unsafe { (address as *const usize).read_unaligned() }
}

impl HostSlice {
    /// Calls `visit` with the pointers in its elements, in their order. It follows none, as they may be a device's.
    ///
    /// # Safety
    /// The elements are valid, apart from where their pointers lead.
    pub(crate) unsafe fn for_each_link(self, visit: &mut impl FnMut(Link)) {
        let first = self.address + self.shape.header;
        for index in 0..if self.is_deep() { self.count } else { 0 } {
            // SAFETY: these are the parts of the element at this address, which the caller keeps valid.
            unsafe { visit_parts(&self.shape.parts, first + index * self.shape.size, visit) }
        }
    }
}

/// It recurses only as deep as types nest, however large the value is.
///
/// # Safety
/// `parts` are those of a valid value at `base`.
unsafe fn visit_parts(parts: &'static [Part], base: usize, visit: &mut impl FnMut(Link)) {
    // SAFETY: each part lies in the value, and of an enum only the tag and the current variant are read.
    unsafe {
        for part in parts {
            match part {
                Part::Pointer(pointer) => visit(Link::read(base, pointer)),
                Part::Array(array) => (0..array.count).for_each(|index| {
                    visit_parts(&array.parts, base + array.offset + index * array.stride, visit)
                }),
                Part::Enum(choice) => {
                    let mut tag = [0; size_of::<u128>()];
                    tag.as_mut_ptr().copy_from_nonoverlapping((base + choice.offset) as _, choice.size);
                    let variant = choice.variants.iter().find(|it| it.tag == u128::from_le_bytes(tag));
                    visit_parts(variant.map_or(&choice.otherwise, |variant| &variant.parts), base, visit);
                }
            }
        }
    }
}

impl Link {
    /// Stands for the borrow of a variable.
    pub(super) fn root(target: HostSlice) -> Link {
        static ROOT: Pointer = Pointer::new(0, PointerKind::Owning, 0);
        Link { base: 0, pointer: &ROOT, target }
    }

    pub(crate) fn is_reference(self) -> bool {
        matches!(self.pointer.kind, PointerKind::Shared | PointerKind::Unique)
    }

    pub(crate) fn is_root(self) -> bool {
        self.base == 0
    }

    /// # Safety
    /// A valid value at `base` has this pointer.
    #[inline]
    unsafe fn read(base: usize, pointer: &'static Pointer) -> Link {
        let shape = &Shapes::embedded().all[pointer.target];
        // SAFETY: the offsets are those of words of the value.
        let (address, count) =
            unsafe { (word(base + pointer.offset), pointer.length.map_or(1, |at| word(base + at))) };
        let mut link = Link { base, pointer, target: HostSlice { address, count, shape, is_opaque: false } };
        // SAFETY: the caller ensures that the container is valid.
        if let Some(strides) = unsafe { link.strides() } {
            link.target = strides.span(link.target);
        }
        link
    }

    /// Those of a strided view.
    ///
    /// # Safety
    /// The container is valid.
    #[inline]
    pub(crate) unsafe fn strides(self) -> Option<Strides> {
        // SAFETY: the offsets are those of words of the container, which the caller keeps valid.
        let read =
            |axis: &Axis| unsafe { (word(self.base + axis.length), word(self.base + axis.stride) as isize) };
        (!self.pointer.axes.is_empty()).then(|| Strides(self.pointer.axes.iter().map(read).collect()))
    }

    /// What it allows, with an `Arc` taken for the owner or the sharer that it is.
    ///
    /// # Safety
    /// The target is on the host, and valid.
    #[inline]
    pub(super) unsafe fn kind(self) -> PointerKind {
        use std::sync::atomic::{AtomicUsize, Ordering};
        if self.pointer.kind != PointerKind::Counted {
            return self.pointer.kind;
        }
        // SAFETY: the compiler has checked that an `Arc`'s target starts with its two counts.
        let counts = unsafe { &*(self.target.address as *const [AtomicUsize; 2]) };
        let is_alone = counts.iter().all(|count| count.load(Ordering::Acquire) == 1);
        if is_alone { PointerKind::Owning } else { PointerKind::Shared }
    }

    /// The record of copies that the container keeps, if it is a `Mapped`. A higher layer knows its type.
    ///
    /// # Safety
    /// The container is valid.
    #[inline]
    pub(super) unsafe fn residency(self) -> Option<NonNull<()>> {
        // SAFETY: the offset is that of a word of the container, which the caller keeps valid.
        NonNull::new(unsafe { word(self.base + self.pointer.residency?) } as *mut ())
    }

    /// Makes a copy of the container point to a copy of the target.
    ///
    /// # Safety
    /// `copy` is writable, and holds the container's bytes.
    #[inline]
    pub(crate) unsafe fn attach(self, copy: usize, target: usize) {
        // SAFETY: the offsets are those of words of the container, and so of its copy.
        unsafe {
            self.shift(copy, target.wrapping_sub(self.target.address));
            if let Some(at) = self.pointer.capacity {
                ((copy + at) as *mut usize).write_unaligned(word(copy + at).min(self.target.count));
            }
            if let Some(at) = self.pointer.residency {
                ((copy + at) as *mut usize).write_unaligned(0);
            }
        }
    }

    /// Undoes [`Link::attach`].
    ///
    /// # Safety
    /// The container is valid, and `copy` is writable and has this pointer, which leads to `target`.
    #[inline]
    pub(crate) unsafe fn detach(self, copy: usize, target: usize) {
        // SAFETY: the offsets are those of words of both the container and its copy.
        unsafe {
            self.shift(copy, self.target.address.wrapping_sub(target));
            for at in [self.pointer.capacity, self.pointer.residency].into_iter().flatten() {
                ((copy + at) as *mut usize).write_unaligned(word(self.base + at));
            }
        }
    }

    /// # Safety
    /// `copy` is writable, and has this pointer.
    #[inline]
    unsafe fn shift(self, copy: usize, distance: usize) {
        for at in [Some(self.pointer.offset), self.pointer.interior].into_iter().flatten() {
            // SAFETY: the offset is that of a word of the copy, which the caller lets this write.
            unsafe { ((copy + at) as *mut usize).write_unaligned(word(copy + at).wrapping_add(distance)) }
        }
    }
}
