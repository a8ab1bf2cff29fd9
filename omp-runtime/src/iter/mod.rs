//! Iterators and sorts that run on the default device. Change rayon's `par_` to `target_`.
//!
//! ```
//! use omp::prelude::*;
//!
//! let (prices, amounts) = (vec![3, 5, 2], vec![10, 0, 4]);
//! let cost: u32 = prices.target_iter().zip(&amounts).map(|(price, amount)| price * amount).sum();
//! assert_eq!(cost, 38);
//! ```
//!
//! A chain does nothing until it is consumed, and then runs as one kernel. Its result is that of std's serial iterator.
//! The manual's page "From rayon" lists what differs.

mod adapters;
mod consumers;
mod sorts;
mod sources;
#[cfg(feature = "ndarray")]
mod zip;

pub use crate::algorithm::{Chain, FromTargetIterator};
pub use adapters::{Enumerate, Filter, FilterMap, Map, Rev, Skip, StepBy, Take, Zip};
pub use consumers::{IndexedTargetIterator, TargetIterator};
pub use sorts::TargetSort;
pub use sources::{
    Chunks, ChunksMut, Integers, IntoIter, IntoTargetIterator, Iter, IterMut, TargetSlice, TargetSliceMut,
};
#[cfg(feature = "ndarray")]
pub use zip::TargetZip;

/// The traits whose methods start, extend and consume a chain.
#[doc(hidden)]
pub mod traits {
    #[cfg(feature = "ndarray")]
    pub use super::TargetZip;
    pub use super::{
        IndexedTargetIterator, IntoTargetIterator, TargetIterator, TargetSlice, TargetSliceMut, TargetSort,
    };
}
