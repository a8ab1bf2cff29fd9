//! Gives a kernel the elements of an ndarray, with the strides that they have on the host.

use super::{Item, Launch};
use crate::{
    construct::target::binding::Use,
    device::Failure,
    invalid,
    layout::{HostSlice, Strides, demand},
    mapped::{ArrayResidency, Strided, StridedMut},
};
use ndarray::{ArrayView, Dimension, IxDyn, RawArrayView, RawArrayViewMut, RawRef};
use omp_device::{iter::array::strided, ownership::Access};
use std::{mem::ManuallyDrop, ptr};

/// The most axes that an `IxDyn` holds without a box.
const INLINE_AXES: usize = 4;

impl<'a> Launch<'a> {
    /// An array that the kernel reads.
    pub fn strided<T: Strided + ?Sized>(
        &mut self,
        item: &'static Item,
        array: &'a T,
    ) -> RawArrayView<T::Elem, T::Dim> {
        let (view, residency) = array.__omp_strided();
        // SAFETY: the array is borrowed for `'a`.
        let lowest = unsafe { self.place_strided(item, view, residency, Access::Read) };
        // SAFETY: the device has the elements at these strides. Nothing follows the pointer here.
        unsafe { strided::<&T::Elem, _>(lowest, view.shape(), view.strides()) }
    }

    /// As `strided`, as a view that is valid only on the device: if its shape is boxed, the box is there too.
    pub(super) fn device_view<T: Strided + ?Sized>(
        &mut self,
        item: &'static Item,
        array: &'a T,
    ) -> ManuallyDrop<ArrayView<'a, T::Elem, T::Dim>> {
        // SAFETY: nothing on the host reads its elements.
        let mut view = ManuallyDrop::new(unsafe { self.strided(item, array).deref_into_view() });
        if T::Dim::NDIM.is_some() || view.ndim() <= INLINE_AXES {
            return view;
        }
        let (originals, copies) = (dynamic_fields(array.__omp_strided().0), dynamic_fields(view.as_ref()));
        let start = &raw mut view;
        for (original, copy) in originals.into_iter().zip(copies) {
            let copy = start.with_addr(copy.addr()).cast::<IxDyn>();
            // SAFETY: both are `IxDyn`s. The copy then shares the original's box, and is never dropped again.
            unsafe {
                copy.drop_in_place();
                copy.copy_from_nonoverlapping(original, 1);
            }
            let slice = HostSlice::of::<{ demand::MAPS }, IxDyn>(ptr::slice_from_raw_parts(original, 1));
            if slice.is_deep() {
                let used = Use::new(item, slice, None, Access::Read);
                // SAFETY: the original is borrowed for `'a` with its array, and `copy` has its bits.
                self.attempt(|launch| unsafe { launch.place_graph(used, Some(copy.expose_provenance())) });
            } else {
                self.use_in_place();
            }
        }
        view
    }

    /// An array that the kernel writes.
    pub fn strided_mut<T: StridedMut + ?Sized>(
        &mut self,
        item: &'static Item,
        array: &'a mut T,
    ) -> RawArrayViewMut<T::Elem, T::Dim> {
        let (view, residency) = array.__omp_strided_mut();
        // SAFETY: the array is borrowed with `&mut` for `'a`.
        let lowest = unsafe { self.place_strided(item, view.as_ref(), residency, Access::Write) };
        // SAFETY: the device has the elements at these strides. Nothing follows the pointer here.
        unsafe { strided::<&mut T::Elem, _>(lowest, view.shape(), view.strides()) }
    }

    /// The device's address of the view's lowest element.
    ///
    /// # Safety
    /// Its elements are borrowed as `access` says until the launch ends, and the residency is theirs.
    unsafe fn place_strided<A, D: Dimension>(
        &mut self,
        item: &'static Item,
        view: &RawRef<A, D>,
        ArrayResidency { residency, is_owner }: ArrayResidency,
        access: Access,
    ) -> *mut A {
        let strides = Strides(view.shape().iter().copied().zip(view.strides().iter().copied()).collect());
        let span =
            strides.span(HostSlice::of::<{ demand::MAPS }, A>(ptr::slice_from_raw_parts(view.as_ptr(), 1)));
        let used = Use { is_lent: !is_owner, ..Use::new(item, span, residency, access) };
        let has_gaps = strides.has_gaps(span) && !is_owner;
        let address = if span.bytes() == 0 || (span.is_deep() && !has_gaps) {
            // SAFETY: the caller keeps the elements borrowed, and all in the span are the array's.
            Some(unsafe { self.place(used) })
        } else {
            item.log(access, span.bytes());
            // SAFETY: the caller keeps the elements borrowed, and these are their strides.
            self.attempt(|launch| unsafe {
                match (has_gaps, span.is_deep()) {
                    (false, _) => launch.place_buffer(used),
                    (true, false) => launch.place_with_gaps(used, strides),
                    (true, true) => Err(Failure::from(invalid!(
                        "{} is a view with gaps, of elements that hold pointers: use `to_owned`",
                        item.label()
                    ))),
                }
            })
        };
        address.unwrap_or(span.address) as *mut A
    }
}

/// The fields that hold the lengths and the strides of an array of `IxDyn`. They are private. But `shape` and `strides`
/// point into them if an array has few axes, so a small one shows where they lie.
fn dynamic_fields<A, D: Dimension>(array: &RawRef<A, D>) -> [*const IxDyn; 2] {
    fn offset<T: ?Sized, U>(whole: &T, part: &[U]) -> usize {
        let offset = part.as_ptr().addr().wrapping_sub(ptr::from_ref(whole).addr());
        assert!(offset < size_of_val(whole), "this version of ndarray boxes every dynamic shape");
        offset
    }
    let shape = D::zeros(1);
    let small = ArrayView::<A, D>::from_shape(shape.clone(), &[]).expect("it is empty");
    let small: &RawRef<A, D> = small.as_ref();
    [offset(small, small.shape()), offset(small, small.strides())]
        .map(|numbers| ptr::from_ref(array).wrapping_byte_add(numbers - offset(&shape, shape.slice())).cast())
}
