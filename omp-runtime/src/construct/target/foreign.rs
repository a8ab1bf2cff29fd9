//! A launch's dealings with other libraries' buffers and kernels.

use super::{Item, Launch};
use crate::{
    Error,
    device::Failure,
    diagnostics::KernelName,
    invalid,
    plugin::{Address, Fault, Grid, Queue},
};

impl Launch<'_> {
    /// Checks a buffer that another library owns. Nothing tracks that library's work on it, so all is waited for.
    pub(super) fn admit_foreign(&mut self, item: &Item, address: Address) -> Result<Address, Failure> {
        let (device, label) = (self.region.device, item.label());
        let failure = |fault| device.failure(format_args!("the earlier work on {label}"), fault);
        if !device.plugin().acquire_foreign(address).map_err(failure)? {
            return Err(Failure::from(invalid!(
                "{label} is a buffer of another device or context than the primary context of {device}: run the \
                 region on the buffer's GPU, and allocate it in that GPU's primary context"
            )));
        }
        self.is_foreign = true;
        Ok(address)
    }

    /// Runs a kernel that `start` puts on the queue, with this launch's variables.
    pub(crate) fn run_foreign(
        mut self,
        (name, grid): (KernelName, Grid),
        mut start: impl FnMut(&mut dyn Queue) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        self.finish(&mut |launch| {
            let mut stream = launch.send_variables()?;
            let timer = launch.note_launch(name, grid, format_args!("from PTX"));
            let started = start(stream.queue());
            launch.wait_and_download(stream, started, (name, grid, timer))
        })
    }
}
