#![doc = include_str!("README.md")]

pub mod capture;
pub mod footprint;
mod lattice;
pub mod owned;
pub mod raw;
pub mod section;
pub mod unowned;

pub use raw::{Access, AccessSite, Extent, Lent, Part, Position, ROW_PITCH, RawSlice, Row, Whole, Writable};
