//! Clusters: neighbouring teams that run at once and reach each other's team memory (`sm_90`).
//!
//! In clusters of `n`, team `t` has the rank `t % n`.

use crate::ptx;

pub use crate::markers::cluster as declare;

/// Waits for every thread of the cluster, and makes their writes and barriers visible to each other.
///
/// # Safety
/// Every thread of the cluster calls it.
#[inline(always)]
pub unsafe fn barrier() {
    // SAFETY: the caller ensures that every thread of the cluster arrives.
    unsafe { ptx!("barrier.cluster.arrive; barrier.cluster.wait;") };
}
