//! Device memory that no host data stands behind: OpenMP's `omp_target_alloc` and `omp_target_memcpy`.

use super::{Allocation, Cause, Device, Stream};
use crate::{
    Error,
    diagnostics::{counters::Direction, names::Label},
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
        let too_large = |_| Error::invalid(format_args!("{label} cannot have {len} elements"));
        let layout = Layout::array::<T>(len).map_err(too_large)?;
        let mut memory = None;
        if layout.size() != 0 {
            let (address, cause) = (
                memory.insert(Allocation::new(self, layout, label)?).address,
                Cause::new(label, label.site, None),
            );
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

    /// The address and size of `count` elements from `offset` on, unless they have no bytes.
    #[track_caller]
    fn locate(&self, offset: usize, count: usize) -> Result<Option<(usize, usize, Cause)>, Error> {
        if offset.checked_add(count).is_none_or(|end| end > self.len) {
            let (label, len, at) = (self.label, self.len, Site::caller());
            let message =
                format_args!("{at} copies {count} elements at {offset} of {label}, which has {len}");
            return Err(Error::invalid(message));
        }
        let (address, bytes) = (self.as_ptr().wrapping_add(offset).addr(), count * size_of::<T>());
        Ok((bytes != 0).then_some((address, bytes, Cause::new(self.label, Site::caller(), None))))
    }

    /// Copies `source` to the elements from `offset` on.
    #[track_caller]
    pub fn write(&mut self, offset: usize, source: &[T]) -> Result<(), Error> {
        let Some((address, bytes, cause)) = self.locate(offset, source.len())? else { return Ok(()) };
        let mut stream = Stream::new(self.device)?;
        // SAFETY: both ranges are checked.
        unsafe { stream.upload(address, source.as_ptr().cast(), bytes, cause) }?;
        Ok(stream.finish(Direction::To, cause)?)
    }

    /// Fills `target` with the elements from `offset` on.
    #[track_caller]
    pub fn read(&self, offset: usize, target: &mut [T]) -> Result<(), Error> {
        let Some((address, bytes, cause)) = self.locate(offset, target.len())? else { return Ok(()) };
        let mut stream = Stream::new(self.device)?;
        // SAFETY: both ranges are checked, and any bytes are a `Pod`.
        unsafe { stream.download(target.as_mut_ptr().cast(), address, bytes, cause) }?;
        Ok(stream.finish(Direction::From, cause)?)
    }

    /// Copies all of `source`, which may be on another device, to the elements from `offset` on.
    #[track_caller]
    pub fn copy_from(&mut self, offset: usize, source: &DeviceBuffer<T>) -> Result<(), Error> {
        let Some((address, bytes, cause)) = self.locate(offset, source.len)? else { return Ok(()) };
        let is_across = source.device != self.device;
        if is_across && !self.device.reaches(source.device) {
            let mut passing = bytemuck::zeroed_vec(source.len);
            source.read(0, &mut passing)?;
            return self.write(offset, &passing);
        }
        let direction = if is_across { Direction::Across } else { Direction::Within };
        let mut stream = Stream::new(self.device)?;
        // SAFETY: both ranges are checked, and they are in different buffers.
        unsafe { stream.copy(address, (source.device, source.as_ptr().addr()), bytes, cause) }?;
        Ok(stream.finish(direction, cause)?)
    }
}
