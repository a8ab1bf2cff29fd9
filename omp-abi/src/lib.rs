//! What the compiler, the device code and the host runtime agree on: each name and layout stands here once.

mod arch;
mod element;
pub mod image;
mod launch;
mod marker;
mod report;
mod section;
pub mod shape;
pub mod sim;
mod wire;

pub use arch::{Arch, Isa};
pub use element::{Indices, Notation};
pub use launch::{Header, MAX_ARGUMENT_BYTES, MAX_THREADS, Mode, Site, THREADS_PER_PROCESSOR, Trips};
pub use marker::{LIBRARY_PREFIX, PRIMITIVE_PREFIX};
pub use report::{Output, Panic, Piece, RawPanic, Report, Stream, Text, render};
