//! Errors on their way up to the user.

use super::Device;
use crate::{Error, plugin::Fault};
use std::fmt::Display;

/// It becomes an [`Error`] once no entry is locked, as that reads the table.
pub(crate) enum Failure {
    /// A fault, with what was being done.
    Device(Box<(Device, String, Fault)>),
    /// A mistake of the user's, which the table would not help to explain.
    User(Box<Error>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::User(Box::new(error))
    }
}

impl Device {
    /// `subject` is what failed, such as "copying `a` to the device".
    #[cold]
    pub(crate) fn failure(self, subject: impl Display, fault: Fault) -> Failure {
        Failure::Device(Box::new((self, subject.to_string(), fault)))
    }
}

impl Failure {
    /// Blames a panic or a lost device on the kernel before the copy that came upon it.
    pub(crate) fn blaming(mut self, kernel: impl Display) -> Failure {
        if let Failure::Device(details) = &mut self
            && let (_, subject, Fault::Panic(_) | Fault::Lost(_)) = &mut **details
        {
            *subject = kernel.to_string();
        }
        self
    }
}
