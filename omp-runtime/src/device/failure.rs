//! A device's fault, with what was being done.

use super::Device;
use crate::plugin::Fault;
use std::fmt::Display;

/// A fault on its way up. It becomes an [`Error`](crate::Error) once no entry is locked, as that reads the table.
pub(crate) struct Failure(pub(crate) Box<(Device, String, Fault)>);

impl Device {
    /// `subject` is what failed, such as "copying `a` to the device".
    #[cold]
    pub(crate) fn failure(self, subject: impl Display, fault: Fault) -> Failure {
        Failure(Box::new((self, subject.to_string(), fault)))
    }
}

impl Failure {
    /// Blames a panic or a lost device on the kernel before the copy that came upon it.
    pub(crate) fn blaming(mut self, kernel: impl Display) -> Failure {
        if matches!(self.0.2, Fault::Panic(_) | Fault::Lost(_)) {
            self.0.1 = kernel.to_string();
        }
        self
    }
}
