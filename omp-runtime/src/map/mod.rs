//! Which types can go to a device, and how to find the pointers in them.

mod host_only;
mod std_types;

pub use host_only::HostOnly;

use crate::plugin::Address;
use bytemuck::Pod;
use smallvec::SmallVec;
use std::{alloc::Layout, marker::PhantomData, ops::Range, ptr::NonNull};

/// A type that can be copied to a device, along with all that it points to.
///
/// It holds for every [`Pod`] type; for `bool`, `char`, tuples, arrays, `Option`, `Result`, `Vec`, `Box`,
/// `String` and references of such types; and for types with `#[derive(Map)]`. Nothing with interior mutability
/// has it.
///
/// The parameter only keeps these implementations apart, and is always inferred. Generic code says `T: Pod`, or
/// `T: Map<M>` with a parameter `M` of its own.
///
/// # Safety
/// Use the derive. `links` must give every pointer in the value, the value must have no interior mutability,
/// and a kernel's threads must be able to share it and to send it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be mapped to a device",
    label = "a region uses this",
    note = "put `#[derive(omp::Map)]` on your own type, or implement `bytemuck::Pod` for it; a generic type needs the bound `Pod`",
    note = "wrap a field that should stay on the host in `omp::HostOnly`; for a raw pointer, use `is_device_ptr`",
    note = "types with interior mutability, such as `Cell`, `Mutex` and atomics, never map: use `#[atomic]` or `reduction`"
)]
pub unsafe trait Map<M>: Sized {
    /// Whether any value of the type holds a pointer.
    #[doc(hidden)]
    const IS_DEEP: bool;

    /// Adds the pointers that lie within the value's own bytes. It follows none of them, as they may be a
    /// device's.
    #[doc(hidden)]
    fn links(&self, links: &mut Links);
}

/// Marks the implementation for [`Pod`]. It holds the type, so that a marker is `Send` and `Sync` just if all the
/// data in a value is: see [`assert_thread_safe`].
pub struct Plain<T>(PhantomData<T>);

/// Marks all the others.
pub struct Composite<M>(PhantomData<M>);

#[diagnostic::do_not_recommend]
// SAFETY: a `Pod` has neither pointers nor interior mutability.
unsafe impl<T: Pod> Map<Plain<T>> for T {
    const IS_DEEP: bool = false;
    #[inline]
    fn links(&self, _: &mut Links) {}
}

/// What the runtime needs to know of an element type.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) layout: Layout,
    /// `None` if it holds no pointers.
    pub(crate) walk: Option<unsafe fn(*const u8, &mut Links)>,
    pub(crate) needs_drop: bool,
}

impl Shape {
    pub(crate) const BYTE: &Shape = Shape::of::<u8, _>();

    pub(crate) const fn of<T: Map<M>, M>() -> &'static Shape {
        unsafe fn walk<T: Map<M>, M>(element: *const u8, links: &mut Links) {
            // SAFETY: the caller passes a `T`.
            unsafe { &*element.cast::<T>() }.links(links);
        }
        const {
            &Shape {
                layout: Layout::new::<T>(),
                walk: if T::IS_DEEP { Some(walk::<T, M>) } else { None },
                needs_drop: std::mem::needs_drop::<T>(),
            }
        }
    }
}

/// Elements on the host.
#[derive(Clone, Copy)]
pub(crate) struct HostSlice {
    pub(crate) address: usize,
    pub(crate) count: usize,
    pub(crate) shape: &'static Shape,
}

impl HostSlice {
    pub(crate) fn of<T: Map<M>, M>(elements: *const [T]) -> HostSlice {
        HostSlice { address: elements.expose_provenance(), count: elements.len(), shape: Shape::of::<T, M>() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.count * self.shape.layout.size()
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout::from_size_align(self.bytes(), self.shape.layout.align()).expect("the layout of a slice")
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.bytes()
    }

    pub(crate) fn is_deep(&self) -> bool {
        self.shape.walk.is_some()
    }

    /// The pointers in its elements, in their order.
    ///
    /// # Safety
    /// The elements are valid, apart from where their pointers lead.
    pub(crate) unsafe fn links(self) -> impl Iterator<Item = Link> {
        let size = self.shape.layout.size();
        let elements = self.addresses().step_by(size.max(1));
        self.shape.walk.into_iter().flat_map(move |walk| {
            elements.clone().flat_map(move |element| {
                let mut links = Links::default();
                // SAFETY: `walk` is that of these elements' type, and the caller keeps them valid.
                unsafe { walk(element as *const u8, &mut links) };
                links.0
            })
        })
    }
}

/// What a pointer allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PointerKind {
    /// `&`
    Shared,
    /// `&mut`
    Unique,
    /// It would free its target when dropped.
    Owning,
}

/// One pointer.
#[derive(Clone)]
pub(crate) struct Link {
    /// The addresses of the whole `Vec`, reference or other holder. They are never copied back.
    pub(crate) slot: Range<usize>,
    pub(crate) target: HostSlice,
    pub(crate) kind: PointerKind,
    /// If the holder tracks its target's copies itself, its record of them. The layer that sets it knows its type.
    pub(crate) tracker: Option<NonNull<()>>,
    /// Makes a copy of the holder point to a device address.
    pub(crate) retarget: unsafe fn(slot: *mut u8, Address),
}

/// The pointers found so far.
#[derive(Default)]
pub struct Links(pub(crate) SmallVec<[Link; 3]>);

impl Links {
    pub(crate) fn push<H>(
        &mut self,
        holder: &H,
        target: HostSlice,
        kind: PointerKind,
        retarget: unsafe fn(*mut u8, Address),
    ) -> &mut Link {
        let start = std::ptr::from_ref(holder).addr();
        self.0.push(Link { slot: start..start + size_of::<H>(), target, kind, tracker: None, retarget });
        self.0.last_mut().expect("just pushed")
    }
}

/// A value or a slice of values: what a pointer can lead to.
pub trait Pointee {
    /// The value's type, or the slice's element type.
    type Element;
    /// As a slice.
    fn elements(this: *mut Self) -> *mut [Self::Element];
    /// `like`, at another address.
    fn moved(like: *mut Self, address: usize) -> *mut Self;
}

impl<T> Pointee for T {
    type Element = T;
    #[inline]
    fn elements(this: *mut T) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(this, 1)
    }
    #[inline]
    fn moved(_: *mut T, address: usize) -> *mut T {
        address as *mut T
    }
}

impl<T> Pointee for [T] {
    type Element = T;
    #[inline]
    fn elements(this: *mut [T]) -> *mut [T] {
        this
    }
    #[inline]
    fn moved(like: *mut [T], address: usize) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(address as *mut T, like.len())
    }
}

/// Compiles only if `T` has one implementation of [`Map`], which a type that is also `Pod` would not.
pub const fn is_deep<T: Map<M>, M>() -> bool {
    T::IS_DEEP
}

/// Compiles only if a field of a type that derives [`Map`] is `Send` and `Sync`, apart from what is [`HostOnly`].
/// All that maps is then fit for a kernel's threads, as any thread can make a `Pod` from bytes.
pub fn assert_thread_safe<T: Map<M>, M: Send + Sync>() {}
