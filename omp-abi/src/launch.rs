//! What a kernel is told when it starts.

use crate::Report;
use std::fmt;

/// The largest kernel argument that every GPU takes by value. Larger captures travel through device memory.
pub const MAX_ARGUMENT_BYTES: usize = 4096;

/// The most threads that a team has on any device.
pub const MAX_THREADS: u32 = 1024;

/// How many threads a multiprocessor typically runs at once.
pub const THREADS_PER_PROCESSOR: u32 = 2048;

/// How the threads of a team enter a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Mode {
    /// Every thread runs the kernel's body.
    Spmd,
    /// Thread 0 runs the body, and the others wait for its parallel regions.
    Generic,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Mode::Spmd => "SPMD",
            Mode::Generic => "generic",
        })
    }
}

/// The trip counts of a kernel's loop, or of its collapsed loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trips {
    /// Of all the loops together.
    pub total: usize,
    /// Of the loop round the innermost, if they are collapsed.
    pub rows: Option<usize>,
    /// Of the innermost.
    pub columns: usize,
}

impl Trips {
    /// The rows and columns of threads in a team of a [jammed](crate::image::Variant::Jammed) kernel.
    pub const fn jammed_team(is_collapsed: bool) -> [usize; 2] {
        if is_collapsed { [8, 32] } else { [1, 256] }
    }
}

impl From<usize> for Trips {
    fn from(trips: usize) -> Trips {
        Trips { total: trips, rows: None, columns: trips }
    }
}

/// A place in the user's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The path, as `file!()` gives it.
    pub file: &'static str,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

impl Site {
    /// The place that called the enclosing `#[track_caller]` function.
    #[track_caller]
    pub const fn caller() -> Site {
        let at = std::panic::Location::caller();
        Site { file: at.file(), line: at.line(), column: at.column() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The first bytes of every kernel's argument. A GPU plugin fills it in; on the CPU it stays empty.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Header {
    /// Pinned host memory that the device can write, where the first thread to panic says why.
    pub report: *mut Report,
    /// [`Report::DEVICE_WORDS`] words of device memory, zero at launch. The first is raised by a panic.
    pub flags: *mut u32,
    /// [`image::Kernel::team_scratch_bytes`](crate::image::Kernel) of device memory for each team.
    pub scratch: *mut u8,
}
