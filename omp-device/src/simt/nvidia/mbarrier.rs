//! Barriers in team memory that count threads and copied bytes (`mbarrier`, `sm_90`).
//!
//! A barrier goes through phases 0, 1, 2 and so on. One ends when all its arrivals, and all the bytes that they
//! announced, have come. Arriving and waiting are separate, so producers can run ahead of consumers.

use crate::{ptx, simt::ptx::shared_address};

/// One barrier. It must lie in team memory.
#[repr(transparent)]
pub struct Mbarrier(u64);

/// Starts phase 0 of a barrier that needs `arrivals` in each phase, and shows it to the copy engine.
///
/// # Safety
/// One thread calls it, and a barrier of the team or cluster follows before any other use.
#[inline(always)]
pub unsafe fn init(barrier: *mut Mbarrier, arrivals: u32) {
    // SAFETY: the caller ensures that no other thread uses the barrier yet.
    unsafe {
        ptx!("mbarrier.init.shared::cta.b64 [{0}], {1};", in shared_address(barrier), in arrivals);
        ptx!("fence.proxy.async.shared::cta;");
    }
}

/// Counts one arrival at the same barrier of the team with this `rank` in the [`cluster`](super::cluster).
///
/// # Safety
/// As for [`arrive`], and that team has not ended.
#[inline(always)]
pub unsafe fn arrive_at(barrier: *mut Mbarrier, rank: u32) {
    // SAFETY: the caller ensures that the team is alive, and that its barrier still lacks an arrival.
    unsafe {
        ptx!(
            "{{ .reg .u32 at; mapa.shared::cluster.u32 at, {0}, {1}; mbarrier.arrive.shared::cluster.b64 _, [at]; }}",
            in shared_address(barrier), in rank
        );
    }
}

/// Counts one arrival.
///
/// # Safety
/// The barrier is initialised, and its phase still lacks an arrival.
#[inline(always)]
pub unsafe fn arrive(barrier: *mut Mbarrier) {
    // SAFETY: the caller ensures that the barrier is initialised, and still lacks an arrival.
    unsafe { ptx!("mbarrier.arrive.shared::cta.b64 _, [{0}];", in shared_address(barrier)) };
}

/// Counts one arrival, and makes the phase wait for `bytes` more of [`tma`](super::tma) copies.
///
/// # Safety
/// As for [`arrive`].
#[inline(always)]
pub unsafe fn arrive_expecting(barrier: *mut Mbarrier, bytes: u32) {
    // SAFETY: the caller ensures that the barrier is initialised, and still lacks an arrival.
    unsafe {
        ptx!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{0}], {1};", in shared_address(barrier), in bytes)
    };
}

/// Waits for the end of `phase`. Only its lowest bit counts, so on a new barrier phase 1 passes for the one
/// before phase 0, and is over.
///
/// # Safety
/// The barrier is initialised, and is in `phase` or the next.
#[inline(always)]
pub unsafe fn wait(barrier: *mut Mbarrier, phase: u32) {
    // SAFETY: the caller ensures that the barrier is initialised, and at most one phase ahead.
    unsafe {
        ptx!(
            "{{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [{0}], {1}; @!over bra again; }}",
            in shared_address(barrier), in phase % 2
        );
    }
}
