//! Gives a kernel the elements of an ndarray, with the strides that they have on the host.

use super::{Item, Launch};
use crate::{
    construct::target::binding::Use,
    device::Failure,
    invalid,
    layout::{HostSlice, Strides, demand},
    mapped::{ArrayResidency, Strided, StridedMut},
};
use ndarray::{
    ArrayBase, Axis, Dimension, RawArrayView, RawArrayViewMut, RawData, ShapeBuilder, StrideShape,
};
use omp_device::ownership::Access;
use std::ptr;

impl<'a> Launch<'a> {
    /// An array that the kernel reads.
    pub fn strided<T: Strided + ?Sized>(
        &mut self,
        item: &'static Item,
        array: &'a T,
    ) -> RawArrayView<T::Elem, T::Dim> {
        let (view, residency) = array.__omp_strided();
        // SAFETY: the array is borrowed for `'a`.
        let first = unsafe { self.place_strided(item, &view, residency, Access::Read) };
        // SAFETY: the device has the elements at these strides. Nothing follows the pointer here.
        moved(&view, |shape| unsafe { RawArrayView::from_shape_ptr(shape, first) })
    }

    /// An array that the kernel writes.
    pub fn strided_mut<T: StridedMut + ?Sized>(
        &mut self,
        item: &'static Item,
        array: &'a mut T,
    ) -> RawArrayViewMut<T::Elem, T::Dim> {
        let (view, residency) = array.__omp_strided_mut();
        // SAFETY: the array is borrowed with `&mut` for `'a`.
        let first = unsafe { self.place_strided(item, &view.raw_view(), residency, Access::Write) };
        // SAFETY: the device has the elements at these strides. Nothing follows the pointer here.
        moved(&view, |shape| unsafe { RawArrayViewMut::from_shape_ptr(shape, first) })
    }

    /// The device's address of the view's lowest element.
    ///
    /// # Safety
    /// Its elements are borrowed as `access` says until the launch ends, and the residency is theirs.
    unsafe fn place_strided<A, D: Dimension>(
        &mut self,
        item: &'static Item,
        view: &RawArrayView<A, D>,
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

/// A view like `view` at another address. ndarray's constructors take no negative strides, so `from_lowest` makes one
/// from the lowest element, which is then turned.
fn moved<S: RawData, D: Dimension>(
    view: &ArrayBase<S, D>,
    from_lowest: impl FnOnce(StrideShape<D>) -> ArrayBase<S, D>,
) -> ArrayBase<S, D> {
    // An empty array's strides are zeros, which the constructors would take for an overlap.
    if view.is_empty() {
        return from_lowest(view.raw_dim().into());
    }
    let mut steps = view.raw_dim();
    steps.slice_mut().iter_mut().zip(view.strides()).for_each(|(step, stride)| *step = stride.unsigned_abs());
    let mut moved = from_lowest(view.raw_dim().strides(steps));
    (0..view.ndim()).filter(|&axis| view.strides()[axis] < 0).for_each(|axis| moved.invert_axis(Axis(axis)));
    moved
}
