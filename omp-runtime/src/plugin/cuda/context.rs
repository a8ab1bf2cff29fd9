//! A GPU's primary context, which the CUDA runtime and its libraries use too.

use super::api::{Handle, call};
use crate::plugin::{
    Address, Fault,
    gpu::driver::{Result, get},
};

pub(super) struct Context {
    pub(super) device: i32,
    pub(super) handle: Handle,
}

impl Context {
    pub(super) fn retain(number: u32) -> Result<Context> {
        const COMPUTE_MODE: u32 = 20;
        // SAFETY: each call writes one value of the type that it is given.
        unsafe {
            let device = get!(cuDeviceGet(number))?;
            let explain = |fault| match get!(cuDeviceGetAttribute(COMPUTE_MODE, device)) {
                Ok(2) => Fault::Refused(format!("its compute mode is `prohibited` ({fault})")),
                Ok(3) => Fault::Refused(format!(
                    "it is in exclusive mode, and busy with another process ({fault})"
                )),
                _ => fault,
            };
            Ok(Context { device, handle: get!(cuDevicePrimaryCtxRetain(device)).map_err(explain)? })
        }
    }

    /// Makes it current while `calls` runs. The thread's own context, or its lack of one, then comes back.
    #[inline]
    pub(super) fn with_current<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Restore(Handle);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: it was this thread's context, which its owner keeps alive meanwhile, or null.
                _ = unsafe { call!(cuCtxSetCurrent(self.0)) };
            }
        }
        // SAFETY: the first call writes one handle, and `self` retains the context.
        let _restore = unsafe {
            match get!(cuCtxGetCurrent())? {
                current if current == self.handle => None,
                current => Some(call!(cuCtxSetCurrent(self.handle)).map(|()| Restore(current))?),
            }
        };
        calls()
    }

    /// The number of the GPU that `address` is on, and the context that allocated it. Stream-ordered allocations
    /// and mapped virtual memory belong to no context.
    pub(super) fn owner_of(address: Address) -> Result<(u32, Option<Handle>)> {
        const CONTEXT: u32 = 1;
        const DEVICE_ORDINAL: u32 = 9;
        let (mut number, mut context) = (0_u32, Handle(0));
        // SAFETY: those attributes are an integer and a handle. The address is only looked up.
        unsafe {
            call!(cuPointerGetAttribute((&raw mut number).cast(), DEVICE_ORDINAL, address))?;
            call!(cuPointerGetAttribute((&raw mut context).cast(), CONTEXT, address))?;
        }
        Ok((number, Some(context).filter(|context| context.0 != 0)))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: `retain` took one reference to the context, which this gives back.
        _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}
