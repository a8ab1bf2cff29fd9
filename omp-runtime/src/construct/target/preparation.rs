//! What the device does before a kernel starts, so that its loop can be checked: it clears memory, and runs other
//! kernels. They go into the kernel's own queue, and the host does not wait for them.

use super::{Item, Launch, Packet, binding::Temporary};
use crate::plugin::{Fault, KernelLaunch, Queue, Request, Work};
use omp_abi::Header;
use omp_device::kernel::{Directive, Kernel};
use std::alloc::Layout;

impl Launch<'_> {
    /// # Safety
    /// `argument` is the launch's, and its zeroed memory lives until the queue's work is over.
    #[inline]
    pub(super) unsafe fn prepare(&self, queue: &mut dyn Queue, argument: *mut Header) -> Result<(), Fault> {
        for temporary in &self.zeroed {
            // SAFETY: the temporary has this size, and the caller keeps it alive.
            unsafe { queue.zero(temporary.memory.address, temporary.memory.layout.size()) }?;
        }
        for (kernel, iterations) in &self.first_kernels {
            let work = Work::of_loop(*iterations, &[*iterations]);
            let grid = queue.plan(kernel, Request { work, teams: None, threads: None, bytes: 0 })?;
            // SAFETY: whoever added the kernel ensures that it takes the launch's argument, which the caller passes.
            unsafe { queue.launch(KernelLaunch { kernel, work, grid, argument }) }?;
        }
        Ok(())
    }

    /// Device memory that is all zeros when the kernel starts. It is null if it has no bytes, or after an error.
    pub fn zeroed(&mut self, item: &'static Item, layout: Layout) -> *mut u8 {
        if layout.size() == 0 {
            return std::ptr::null_mut();
        }
        let address = self.attempt(|launch| {
            let temporary = Temporary::new(launch.region.device, item.label(), 0, layout)?;
            Ok(launch.zeroed.push_mut(temporary).memory.address)
        });
        address.unwrap_or(0) as *mut u8
    }

    /// Runs `body` as a kernel before the launch's own, on a grid that suits so many iterations. If it panics, a GPU
    /// still starts the launch's own kernel, whose threads must ask `has_failed`.
    ///
    /// # Safety
    /// The launch is then run with `_captures` and `R` reductions, and `body` uses those captures as they require.
    pub unsafe fn run_first<D: Directive, C, const R: usize, F: Fn(&Packet<C, R>) + Copy>(
        &mut self,
        _captures: &C,
        body: F,
        iterations: usize,
    ) {
        let kernel = Kernel::of::<D, Packet<C, R>, F>(body);
        self.first_kernels.extend((iterations != 0).then_some((kernel, iterations)));
    }
}
