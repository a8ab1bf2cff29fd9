//! A vector that kernels fill on a device, and the collections that it can become.

use crate::{
    Error, construct::target::pipeline::Pipeline, device::Allocation, invalid, layout::holds_pointers,
    mapped::Mapped,
};
use std::ptr;

/// A vector that kernels fill. It must outlive their pipeline's last wait.
pub struct Output<T> {
    /// On the host device it is this, whose length stays 0.
    host: Vec<T>,
    device: Option<Allocation>,
    capacity: usize,
    pub(super) len: usize,
}

impl<T> Output<T> {
    pub(super) fn new() -> Self {
        Output { host: Vec::new(), device: None, capacity: 0, len: 0 }
    }

    pub(super) fn start(&mut self) -> *mut T {
        self.device.as_ref().map_or(self.host.as_mut_ptr(), |memory| memory.address as *mut T)
    }

    /// No kernel may be using it.
    fn set_capacity(&mut self, pipeline: &mut Pipeline, capacity: usize) -> Result<(), Error> {
        let mut new = Output { capacity, len: self.len, ..Output::new() };
        if pipeline.device().is_host() {
            let failure = |error| invalid!("{} has no room for its result: {error}", pipeline.label);
            new.host.try_reserve_exact(capacity).map_err(failure)?;
        } else {
            let memory = Allocation::new(pipeline.device(), pipeline.layout::<T>(capacity)?, pipeline.label);
            new.device = Some(memory.map_err(|failure| pipeline.explain(failure))?);
        }
        if self.len != 0 {
            // SAFETY: both have room for the elements, and last until the wait.
            unsafe { pipeline.copy(new.start(), self.start(), self.len) }?;
            pipeline.wait()?;
        }
        *self = new;
        Ok(())
    }

    /// Where up to `more` elements may follow the first `len`, which have been written.
    pub(super) fn room(&mut self, pipeline: &mut Pipeline, len: usize, more: usize) -> Result<*mut T, Error> {
        self.len = len;
        if len + more > self.capacity {
            self.set_capacity(pipeline, more.max(len / 2).saturating_add(len))?;
        }
        Ok(self.start().wrapping_add(len))
    }
}

/// What [`collect`](crate::iter::TargetIterator::collect) and its like can make: a `Vec`, or a `Mapped<Vec<T>>`, whose
/// elements stay on the device.
pub trait FromTargetIterator<T>: Sized {
    /// # Safety
    /// The pipeline's kernels write the output's elements, if they succeed.
    #[doc(hidden)]
    #[track_caller]
    unsafe fn __omp_take(pipeline: &mut Pipeline, output: &mut Output<T>) -> Result<Self, Error>;
}

impl<T> FromTargetIterator<T> for Vec<T> {
    unsafe fn __omp_take(pipeline: &mut Pipeline, output: &mut Output<T>) -> Result<Self, Error> {
        let (from, len) = (output.start(), output.len);
        // SAFETY: the caller ensures that the kernels write so many elements, and these are moved out only once.
        unsafe {
            if output.device.is_some() {
                output.host.reserve_exact(len);
                pipeline.finish_with(ptr::slice_from_raw_parts_mut(output.host.as_mut_ptr(), len), from)?;
            } else {
                pipeline.finish()?;
            }
            output.host.set_len(len);
        }
        output.host.shrink_to(2 * len);
        Ok(std::mem::take(&mut output.host))
    }
}

impl<T> FromTargetIterator<T> for Mapped<Vec<T>> {
    unsafe fn __omp_take(pipeline: &mut Pipeline, output: &mut Output<T>) -> Result<Self, Error> {
        if output.device.is_none() || output.len * size_of::<T>() == 0 || holds_pointers::<T>() == Some(true)
        {
            // SAFETY: the caller ensures that the kernels write the elements.
            return Ok(Mapped::new(unsafe { Vec::__omp_take(pipeline, output) }?));
        }
        pipeline.finish()?;
        if output.len < output.capacity / 4 {
            output.set_capacity(pipeline, output.len)?;
        }
        let memory = output.device.take().expect("as just tested");
        // SAFETY: the kernels have written the elements, which hold no pointers.
        Ok(unsafe { Mapped::adopt(pipeline.device(), memory, output.len) })
    }
}
