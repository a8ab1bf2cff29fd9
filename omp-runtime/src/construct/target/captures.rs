//! Turns a region's variables into the fields of its kernel's argument.

use super::{
    Clause, Item, Launch,
    binding::{Binding, Role, Use},
};
use crate::{
    invalid,
    layout::{HostSlice, Pointee, demand},
    mapped::{Mapped, SharedField, Storage, View, ViewMut},
};
use bytemuck::Pod;
use omp_device::{
    ownership::{
        Access, Lent, Part, RawSlice,
        capture::{
            BorrowedSection, DevicePointer, Direct, Exclusive, ExclusiveSection, Value, ValueOrOriginal,
        },
        footprint::{Footprint, Overlap, Proof},
    },
    sync::critical::{KernelLock, Lock},
};
use std::{
    mem::{self, MaybeUninit},
    ops::{Range, RangeBounds},
    ptr,
};

impl<'a> Launch<'a> {
    /// The device's address of `part` of `view`.
    #[inline]
    fn elements<T, S: Storage + 'a>(
        &mut self,
        item: &'static Item,
        view: Mapped<[T], S>,
        part: Part,
    ) -> *mut [T] {
        let (all, count) = (view.elements(), self.bindings.len());
        let slice = HostSlice::of::<{ demand::MAPS }, T>(all).part(part.start..part.end);
        // SAFETY: the view is a borrow for `'a`, of that kind.
        let address = unsafe { self.place(Use::new(item, slice, view.residency(), S::ACCESS)) };
        if let ([binding], false) = (&mut self.bindings[count..], slice.is_deep() || mem::needs_drop::<T>()) {
            binding.is_overwritable = true;
        }
        ptr::slice_from_raw_parts_mut(address as *mut T, slice.count)
    }

    #[inline]
    pub(crate) fn whole<T, S: Storage + 'a>(
        &mut self,
        item: &'static Item,
        view: Mapped<[T], S>,
    ) -> *mut [T] {
        let part = Part { start: 0, end: view.len() };
        self.elements(item, view, part)
    }

    /// The device's address of elements that need no description, for a kernel that was compiled elsewhere.
    pub(crate) fn pods<T: Pod, S: Storage + 'a>(
        &mut self,
        item: &'static Item,
        view: Mapped<[T], S>,
    ) -> usize {
        // SAFETY: the view is a borrow for `'a`, of that kind.
        unsafe { self.place(Use::new(item, HostSlice::buffer(view.elements()), view.residency(), S::ACCESS)) }
    }

    /// The section's bounds, if they lie within `len`. After an error, an empty section.
    pub(super) fn part(&mut self, item: &'static Item, section: impl RangeBounds<usize>, len: usize) -> Part {
        self.attempt(|_| Ok(item.section(&section, len)?)).unwrap_or(Part { start: 0, end: 0 })
    }

    /// An array section that many threads write by index.
    pub fn indexed_section<T, S: Storage + 'a>(
        &mut self,
        item: &'static Item,
        view: Mapped<[T], S>,
        section: impl RangeBounds<usize>,
    ) -> Lent<'a, RawSlice<T, Part>> {
        let len = view.len();
        let part = self.part(item, section, len);
        // SAFETY: the launch has placed the section and borrows it for `'a`, or else has an error and will not run.
        unsafe { Lent::new(self.elements(item, view, part).cast(), len, part) }
    }

    /// A value that the kernel reads from its argument. It may lie in a `Mapped`.
    #[inline]
    pub(crate) fn firstprivate<T>(
        &mut self,
        item: &'static Item,
        view: Mapped<T, SharedField<'a, T>>,
    ) -> ValueOrOriginal<'a, T> {
        let (value, residency) = (view.raw().0, view.residency());
        let slice = HostSlice::of::<{ demand::MAPS }, T>(T::as_elements(value));
        let used = Use::new(item, slice, residency, Access::Read);
        if residency.is_some() && !slice.is_deep() {
            // SAFETY: the view is a borrow for `'a`.
            self.attempt(|launch| unsafe { launch.use_on_host(used, "it goes into a kernel's argument") });
        }
        // SAFETY: any bytes are a `MaybeUninit`, and the copy is never dropped.
        let mut bits = unsafe { value.cast::<MaybeUninit<T>>().read() };
        if slice.is_deep() {
            item.log(Access::Read, size_of::<T>());
            let argument = Some(bits.as_mut_ptr().expose_provenance());
            // SAFETY: the value is borrowed for `'a`, and `bits` is its copy.
            self.attempt(|launch| unsafe { launch.place_graph(used, argument) });
        } else {
            item.log_as("firstprivate", size_of::<T>());
        }
        if slice.is_opaque {
            self.use_in_place();
        }
        // SAFETY: its pointers now lead to the device's copies, or the device can follow them as they are, or the
        // kernel will not run. An opaque value has no views, and so is current.
        unsafe { ValueOrOriginal(Value::new(bits), slice.is_opaque.then(|| &*value)) }
    }

    /// A variable in `is_device_ptr`. Nothing tracks what it points to, so the region must be over when it returns.
    pub fn device_pointer<P>(&mut self, pointer: P) -> DevicePointer<P> {
        self.use_in_place();
        DevicePointer(pointer)
    }

    /// The device's address of a value.
    pub(super) fn one<T, S: Storage + 'a>(&mut self, item: &'static Item, view: Mapped<T, S>) -> *mut T {
        let slice = HostSlice::of::<{ demand::MAPS }, T>(T::as_elements(view.raw().0));
        // Only the whole value can say what an opaque one points to.
        if slice.is_opaque {
            view.prepared(S::ACCESS);
        }
        // SAFETY: the view is a borrow for `'a`, of that kind.
        unsafe { self.place(Use::new(item, slice, view.residency(), S::ACCESS)) as *mut T }
    }

    /// An array section that the kernel reads.
    pub fn section<T>(
        &mut self,
        item: &'static Item,
        view: View<'a, T>,
        section: impl RangeBounds<usize>,
    ) -> BorrowedSection<'a, T> {
        BorrowedSection(self.indexed_section(item, view, section))
    }

    /// An array section that one thread at a time writes.
    pub fn exclusive_section<T>(
        &mut self,
        item: &'static Item,
        view: ViewMut<'a, T>,
        section: impl RangeBounds<usize>,
    ) -> ExclusiveSection<'a, T> {
        ExclusiveSection(self.indexed_section(item, view, section))
    }

    /// Checks a section that the loop's header has already narrowed to what it iterates.
    pub fn check_section(&mut self, item: &'static Item, section: impl RangeBounds<usize>, len: usize) {
        self.part(item, section, len);
    }

    /// Something of the runtime's own that the kernel reads or writes.
    fn scratch(&mut self, item: &'static Item, slice: HostSlice, role: Role) -> usize {
        if slice.bytes() == 0 || self.region.device.is_host() {
            return slice.address;
        }
        let placed = self.attempt(|launch| {
            let address = launch.place_temporary(Use::new(item, slice, None, Access::Read))?;
            let binding = launch.bindings.last_mut().expect("just placed");
            (binding.role, binding.is_bookkeeping) = (role, true);
            Ok(address)
        });
        placed.unwrap_or(slice.address)
    }

    /// The lock of the kernel's `critical` blocks.
    pub fn lock(&mut self, item: &'static Item, lock: &'a mut Lock) -> KernelLock {
        let words = size_of::<Lock>() / size_of::<u64>();
        let slice = HostSlice::buffer(ptr::slice_from_raw_parts(ptr::from_mut(lock).cast::<u64>(), words));
        KernelLock(self.scratch(item, slice, Role::Read) as *const Lock)
    }

    /// Where a generic kernel leaves its value.
    pub fn result<R>(
        &mut self,
        item: &'static Item,
        result: &'a mut MaybeUninit<R>,
    ) -> Exclusive<'a, MaybeUninit<R>, Direct> {
        let slice = HostSlice::of::<{ demand::NO_POINTERS }, R>(R::as_elements(result.as_mut_ptr()));
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Exclusive::new(self.scratch(item, slice, Role::Overwrite) as *mut _) }
    }

    /// Checks that the iterations write disjoint elements of a variable, of which `mapped` is on the device.
    ///
    /// # Safety
    /// Unless it panics, the kernel assigns all that the footprint says it overwrites, and then reads none of it.
    #[inline]
    pub unsafe fn prove<const D: usize, const S: usize>(
        &mut self,
        item: &'static Item,
        footprint: Footprint<D, S>,
        mapped: Range<usize>,
    ) -> Proof {
        let proof = self.attempt(|launch| {
            footprint.prove().map_err(|Overlap| {
                let reason = omp_abi::render(Overlap::TEMPLATE, item.name, [0, 0]);
                invalid!("the loop at {} cannot run in parallel: {reason}", launch.site).into()
            })
        });
        let is_uploaded = |it: &Binding| ptr::eq(it.item, item) && it.needs_upload(self.region.device);
        if proof.is_some() && self.bindings.iter().any(is_uploaded) && footprint.overwrites(mapped) {
            // SAFETY: the caller ensures that the footprint tells the truth, and it covers all that is mapped.
            unsafe { self.overwrites(item) };
        }
        proof.unwrap_or_default()
    }

    /// Skips a variable's upload.
    ///
    /// # Safety
    /// Unless it panics, the kernel assigns every element of the variable, and reads none.
    pub unsafe fn overwrites(&mut self, item: &'static Item) {
        // A deferred kernel could fail after its output had been marked as current.
        let is_deferred = self.region.timing == super::Timing::Nowait;
        for binding in self.bindings.iter_mut().filter(|binding| ptr::eq(binding.item, item)) {
            let may_run_late = is_deferred && binding.can_outlive();
            if binding.is_overwritable && item.clause != Clause::ToFrom && !may_run_late {
                binding.role = Role::Overwrite;
            }
        }
    }
}
