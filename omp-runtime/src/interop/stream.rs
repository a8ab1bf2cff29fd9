//! Lends `Mapped` data to work on another library's stream.

use super::current_gpu;
use crate::{
    Error,
    device::Stream,
    diagnostics::KernelName,
    mapped::{Mapped, Sequence, Storage, StorageMut},
    mapping::{EntryKind, Inputs, Task},
    plugin::cuda::foreign::follow_stream,
};
use bytemuck::Pod;
use omp_abi::Site;
use omp_device::ownership::Access;
use std::ffi::c_void;

impl<T: Pod, V: Sequence<Element = T> + ?Sized, S: Storage> Mapped<V, S> {
    /// Makes the elements current on the default GPU, and gives their address to `enqueue`, which puts work that
    /// reads them on `stream`. It need not wait: whatever next writes them waits for that work. The GPU's primary
    /// context is current while `enqueue` runs.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// # use std::ffi::c_void;
    /// # fn demo(stream: *mut c_void, enqueue_norm: fn(*const f32, usize, *mut c_void)) -> Result<(), omp::Error> {
    /// let x = Mapped::new(vec![3.0_f32, 4.0]);
    /// // SAFETY: the stream is of the primary context, and only the work that is put on it uses the address.
    /// unsafe { x.read_on_stream(stream, |address| enqueue_norm(address, 2, stream)) }
    /// # }
    /// ```
    ///
    /// # Safety
    /// `stream` is a live `CUstream` of that GPU's primary context, such as cust's `stream.as_inner()`, or null for
    /// the default stream. The address is used only by work that `enqueue` puts there, and `enqueue` does not panic
    /// once it has.
    #[track_caller]
    pub unsafe fn read_on_stream<Raw, R>(
        &self,
        stream: *mut Raw,
        enqueue: impl FnOnce(*const T) -> R,
    ) -> Result<R, Error> {
        // SAFETY: the caller gives a live stream of the primary context, and an `enqueue` whose work alone
        // uses the address. `&self` is the borrow for a read.
        unsafe { self.lend(stream.cast(), Access::Read, |address| enqueue(address)) }
    }

    /// # Safety
    /// As for `read_on_stream`; and the caller has borrowed `self` as `access` says.
    #[track_caller]
    unsafe fn lend<R>(
        &self,
        foreign: *mut c_void,
        access: Access,
        enqueue: impl FnOnce(*mut T) -> R,
    ) -> Result<R, Error> {
        let (at, addresses) = (Site::caller(), self.addresses());
        let (device, cuda) = current_gpu(format_args!("lending data to a stream, at {at},"))?;
        if addresses.is_empty() {
            return Ok(enqueue(std::ptr::dangling_mut()));
        }
        let reference = self.current_on(device, access, at)?;
        let name = KernelName::foreign("on another library's stream", at);
        let result = cuda.with_current(|| enqueue(reference.translate(addresses.start) as *mut T));
        let result = result.map_err(|fault| device.failure(name, fault))?;

        let lane = device.next_lane();
        let mut stream = Stream::lane(device, lane)?;
        // SAFETY: the caller gives a live stream of the default GPU's primary context, and the lane is that GPU's.
        let event = unsafe { follow_stream(stream.queue(), foreign) }.and_then(|()| stream.queue().record());
        if event.is_err() && access == Access::Write {
            reference.end_write(&addresses, false);
        }
        let event = event.map_err(|fault| device.failure(name, fault))?;
        let mut borrower = None;
        Task::start((device, lane), event, name, Inputs::default(), |task| {
            reference.defer(&addresses, access, task);
            borrower = (reference.entry.kind != EntryKind::Owned).then(|| task.clone());
        });
        drop(stream);
        borrower.inspect(|task| task.wait());
        Ok(result)
    }
}

impl<T: Pod, V: Sequence<Element = T> + ?Sized, S: StorageMut> Mapped<V, S> {
    /// As [`read_on_stream`](Mapped::read_on_stream), for work that may write the elements. Whatever next uses them
    /// waits for it.
    ///
    /// # Safety
    /// As for `read_on_stream`.
    #[track_caller]
    pub unsafe fn write_on_stream<Raw, R>(
        &mut self,
        stream: *mut Raw,
        enqueue: impl FnOnce(*mut T) -> R,
    ) -> Result<R, Error> {
        // SAFETY: the caller gives a live stream of the primary context, and an `enqueue` whose work alone
        // uses the address. `&mut self` is the borrow for a write.
        unsafe { self.lend(stream.cast(), Access::Write, enqueue) }
    }
}
