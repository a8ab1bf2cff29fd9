//! CUDA work that was not made here: kernels in PTX, and other libraries' streams.

use super::{Cuda, CudaDriver, allow_dynamic_team_memory, api::Handle, compile, stream::KernelOrigin};
use crate::plugin::{
    Fault, Plugin, Queue,
    gpu::{
        driver::{Function, KernelCall},
        queue::GpuQueue,
    },
    lock,
};
use std::{
    any::Any,
    ffi::{CStr, c_void},
    sync::Mutex,
};

fn queue_of(queue: &mut dyn Queue) -> &mut GpuQueue<CudaDriver> {
    (queue as &mut dyn Any).downcast_mut().expect("a queue of a CUDA device")
}

impl Cuda {
    /// The plugin, if it is this one.
    pub(crate) fn of(plugin: &'static dyn Plugin) -> Option<&'static Cuda> {
        (plugin as &dyn Any).downcast_ref()
    }

    /// Runs another library's `calls` with this GPU's primary context current.
    pub(crate) fn with_current<T>(&self, calls: impl FnOnce() -> T) -> Result<T, Fault> {
        self.call(|| Ok(calls()))
    }

    pub(crate) fn compile(&self, ptx: &CStr, name: &CStr) -> Result<Function, Fault> {
        self.call_with_room(|| compile(ptx, name))
    }
}

/// Starts a kernel from [`Cuda::compile`].
///
/// # Safety
/// `queue` is of the kernel's device, `arguments` point to its arguments, and it is sound to run with them.
pub(crate) unsafe fn launch(
    queue: &mut dyn Queue,
    call: KernelCall,
    arguments: &mut [*mut c_void],
) -> Result<(), Fault> {
    // The allowance belongs to the function, so another thread must not lower it before this launch.
    static LAUNCHING: Mutex<()> = Mutex::new(());
    queue_of(queue).call(|_, stream| {
        let _launching = lock(&LAUNCHING);
        allow_dynamic_team_memory(call.function, call.dynamic_team_bytes)?;
        // SAFETY: the caller gives the function's own arguments, and ensures that it is sound to run with
        // them.
        unsafe { stream.launch_with(KernelOrigin::Foreign, call, arguments) }
    })
}

/// Makes a CUDA device's queue wait for what `stream` has been given so far.
///
/// # Safety
/// `stream` is a live stream of that device's primary context.
pub(crate) unsafe fn follow_stream(queue: &mut dyn Queue, stream: *mut c_void) -> Result<(), Fault> {
    // SAFETY: the caller ensures that `stream` is a live stream of this device's primary context.
    queue_of(queue).call(|driver, own| unsafe { driver.follow_handle(own, Handle(stream.addr())) })
}
