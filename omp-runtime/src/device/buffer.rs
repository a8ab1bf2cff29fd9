//! Device memory that no host data stands behind: OpenMP's `omp_target_alloc` and `omp_target_memcpy`.

use super::{Allocation, Device, Stream};
use crate::{
    Error,
    diagnostics::{Cause, Direction, Label},
    invalid,
};
use bytemuck::Pod;
use omp_abi::Site;
use std::{alloc::Layout, marker::PhantomData, ptr};

/// Elements in a device's memory, freed on drop. Nothing copies them unless asked; kernels reach them through
/// `is_device_ptr`.
pub struct DeviceBuffer<T> {
    device: Device,
    /// `None` if it has no bytes.
    memory: Option<Allocation>,
    len: usize,
    label: Label,
    elements: PhantomData<T>,
}

impl Device {
    /// `len` zeroed elements in this device's memory.
    #[track_caller]
    pub fn allocate<T: Pod>(self, len: usize) -> Result<DeviceBuffer<T>, Error> {
        let label = Label { name: "DeviceBuffer", site: Site::caller() };
        let too_large = |_| invalid!("{label} cannot have {len} elements");
        let layout = Layout::array::<T>(len).map_err(too_large)?;
        let mut memory = None;
        if layout.size() != 0 {
            let address = memory.insert(Allocation::new(self, layout, label)?).address;
            let cause = Cause::new(label, label.site, None);
            let mut stream = Stream::new(self)?;
            // SAFETY: the range is the new allocation, which outlives the wait below.
            unsafe { stream.zero(address, layout.size(), cause) }?;
            stream.finish(Direction::Within, cause)?;
        }
        Ok(DeviceBuffer { device: self, memory, len, label, elements: PhantomData })
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// The device that it is on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its address on the device.
    pub fn as_ptr(&self) -> *const T {
        self.memory.as_ref().map_or(ptr::dangling(), |memory| memory.address as *const T)
    }

    /// Its address on the device.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.as_ptr().cast_mut()
    }

    #[track_caller]
    fn check_range(&self, offset: usize, count: usize) -> Result<(), Error> {
        let (label, len, at) = (self.label, self.len, Site::caller());
        if offset.checked_add(count).is_none_or(|end| end > len) {
            return Err(invalid!("{at} copies {count} elements at {offset} of {label}, which has {len}"));
        }
        Ok(())
    }

    /// Copies between the elements from `offset` on and `other`, which it writes if the direction is `From`.
    ///
    /// # Safety
    /// `other` is where the direction says, and is borrowed for that use.
    #[track_caller]
    unsafe fn copy(&self, direction: Direction, offset: usize, other: *const [T]) -> Result<(), Error> {
        let (label, at, count) = (self.label, Site::caller(), other.len());
        self.check_range(offset, count)?;
        let (own, bytes) = (self.as_ptr().wrapping_add(offset).addr(), 0..count * size_of::<T>());
        let other = other.expose_provenance();
        let ends = if direction == Direction::From { (other, own) } else { (own, other) };
        if !bytes.is_empty() {
            // SAFETY: this buffer's range has been checked, and the caller vouches for the other. Any bytes are a
            // `Pod`.
            unsafe { self.device.copy_runs(direction, ends, &[bytes], Cause::new(label, at, None)) }?;
        }
        Ok(())
    }

    /// Copies `source` to the elements from `offset` on.
    #[track_caller]
    pub fn write(&mut self, offset: usize, source: &[T]) -> Result<(), Error> {
        // SAFETY: `source` is borrowed, and on the host.
        unsafe { self.copy(Direction::To, offset, source) }
    }

    /// Fills `target` with the elements from `offset` on.
    #[track_caller]
    pub fn read(&self, offset: usize, target: &mut [T]) -> Result<(), Error> {
        // SAFETY: `target` is borrowed with `&mut`, and on the host.
        unsafe { self.copy(Direction::From, offset, ptr::from_mut(target)) }
    }

    /// Copies all of `source`, which may be on another device, to the elements from `offset` on.
    #[track_caller]
    pub fn copy_from(&mut self, offset: usize, source: &DeviceBuffer<T>) -> Result<(), Error> {
        self.check_range(offset, source.len)?;
        let is_across = source.device != self.device;
        if is_across && !self.device.can_access_peer(source.device) {
            let mut passing = bytemuck::zeroed_vec(source.len);
            source.read(0, &mut passing)?;
            return self.write(offset, &passing);
        }
        let direction = if is_across { Direction::Across } else { Direction::Within };
        // SAFETY: `source` is another buffer, which this device can access.
        unsafe { self.copy(direction, offset, ptr::slice_from_raw_parts(source.as_ptr(), source.len)) }
    }
}
