//! Which iteration may use which element.

pub mod capture;
pub mod footprint;
mod lattice;
pub mod owned;
pub(crate) mod raw;
pub mod section;
pub mod unowned;

pub use raw::{Access, Extent, Lent, Part, Position, ROW_PITCH, Row, Span, Use, Whole, Writable};
