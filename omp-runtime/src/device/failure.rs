//! A device's fault, with what was being done.

use super::Device;
use crate::{diagnostics::names::Label, plugin::Fault};

/// A fault on its way up. It becomes an [`Error`](crate::Error) once no entry is locked, as that reads the table.
pub(crate) struct Failure(Box<(Device, Attempt, Fault)>);

/// What was being done.
pub(crate) enum Attempt {
    Allocate(Label, usize),
    /// Such as "copying `a` to the device".
    Other(String),
}

impl Failure {
    pub(crate) fn new(device: Device, attempt: Attempt, fault: Fault) -> Failure {
        Failure(Box::new((device, attempt, fault)))
    }

    pub(crate) fn parts(&self) -> &(Device, Attempt, Fault) {
        &self.0
    }

    /// Blames a panic or a lost device on the kernel before the copy that came upon it.
    pub(crate) fn blaming(mut self, kernel: impl FnOnce() -> String) -> Failure {
        if matches!(self.0.2, Fault::Panic(_) | Fault::Lost(_)) {
            self.0.1 = Attempt::Other(kernel());
        }
        self
    }
}
