#![doc = include_str!("README.md")]

pub mod affine;
#[cfg(feature = "ndarray")]
pub mod array;
pub mod capture;
pub mod fields;
pub mod footprint;
pub mod marks;
pub mod measures;
pub mod offsets;
pub mod owned;
pub mod raw;
pub mod rows;
pub mod section;
pub mod unowned;

pub use raw::{Access, AccessSite, Extent, Lent, Part, Position, RawSlice, Whole, Writable};
pub use rows::Row;
