//! cust's buffers, as a region's arguments. Its slices are left out: they are `Copy`, so two could alias.

use crate::mapped::{Buf, BufMut, Mapped, Residency, Seal, View, ViewMut};
use bytemuck::Pod;
use cust::memory::{DeviceBuffer, DeviceCopy};
use std::ptr::{self, NonNull};

static FOREIGN: Residency = Residency::foreign();

fn elements<T: DeviceCopy>(buffer: &DeviceBuffer<T>) -> *mut [T] {
    // A buffer with no bytes is at null.
    let first = NonNull::new(buffer.as_device_ptr().as_mut_ptr()).unwrap_or(NonNull::dangling());
    ptr::slice_from_raw_parts_mut(first.as_ptr(), buffer.len())
}

impl<T: DeviceCopy + Pod> Buf<T> for DeviceBuffer<T> {
    fn __omp_seal(&self, _: Seal) {}
    fn view(&self) -> View<'_, T> {
        // SAFETY: the view borrows the buffer, and its residency keeps the host away from the elements.
        unsafe { Mapped::borrowing(elements(self), Some(NonNull::from(&FOREIGN))) }
    }
}

impl<T: DeviceCopy + Pod> BufMut<T> for DeviceBuffer<T> {
    fn view_mut(&mut self) -> ViewMut<'_, T> {
        // SAFETY: the view borrows the buffer exclusively, and its residency keeps the host away from the elements.
        unsafe { Mapped::borrowing(elements(self), Some(NonNull::from(&FOREIGN))) }
    }
}
