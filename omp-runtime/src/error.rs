//! The one error type.

use std::fmt;

/// Why a region or a device routine failed. Its message names the variable or kernel, and the line.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A clause, an argument or an environment variable has a value that cannot work.
    Invalid,
    /// The device that was asked for is not there.
    NoDevice,
    /// The device has too little memory. Host data is untouched.
    OutOfMemory,
    /// A variable marked `present` would have needed a copy.
    NotPresent,
    /// The kernel panicked. What it could write is unspecified but valid.
    Panic,
    /// The device refused an operation, and still works.
    Refused,
    /// The device is gone, and so is all data that only it held.
    DeviceLost,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// An error of the kind [`ErrorKind::Invalid`], whose message is formatted as by `format!`.
macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format_args!($($format)*))
    };
}
pub(crate) use invalid;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same as `Display`, since `unwrap` and `main` show this one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// What a region without `fallible` does with its result.
#[inline]
#[track_caller]
pub fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
