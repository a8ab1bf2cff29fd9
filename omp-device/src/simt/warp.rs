//! Exchanges between the threads of a warp, for `teams_parallel` blocks.
//!
//! A warp is [`size`] consecutive threads of a team. The team's last warp may be partial.

use crate::{exec::primitives, number};
use std::{mem::MaybeUninit, panic::Location};

/// The number of threads in a full warp.
#[inline]
pub fn size() -> usize {
    primitives::warp_size() as usize
}

/// The thread's number in its warp.
#[inline]
pub fn lane() -> usize {
    primitives::thread_id() as usize & (size() - 1)
}

/// The number of threads in the caller's warp.
#[inline]
pub fn lanes() -> usize {
    size().min(primitives::team_size() as usize - (primitives::thread_id() as usize - lane()))
}

/// The `value` of thread `from` in the warp, or the caller's own if the warp has no such thread.
///
/// # Safety
/// Every thread of the warp must make this call together.
#[inline]
#[track_caller]
pub unsafe fn shuffle<T: bytemuck::Pod>(value: T, from: usize) -> T {
    let from = if from < lanes() { from } else { lane() };
    // SAFETY: any bits are a `Pod`.
    unsafe { shuffle_bits(MaybeUninit::new(value), from, Padding::None).assume_init() }
}

/// [`shuffle`] from the thread `delta` lanes up.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn shuffle_down<T: bytemuck::Pod>(value: T, delta: usize) -> T {
    // SAFETY: the caller ensures that the whole warp is here.
    unsafe { shuffle(value, lane().saturating_add(delta)) }
}

/// [`shuffle`] from the thread `delta` lanes down.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn shuffle_up<T: bytemuck::Pod>(value: T, delta: usize) -> T {
    // SAFETY: the caller ensures that the whole warp is here.
    unsafe { shuffle(value, lane().checked_sub(delta).unwrap_or(lane())) }
}

/// [`shuffle`] from the thread whose lane differs in the bits of `mask`.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn shuffle_xor<T: bytemuck::Pod>(value: T, mask: usize) -> T {
    // SAFETY: the caller ensures that the whole warp is here.
    unsafe { shuffle(value, lane() ^ mask) }
}

/// A bit for each lane that votes `true`.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn ballot(vote: bool) -> u64 {
    primitives::ballot(vote, Location::caller())
}

/// Whether any thread of the warp votes `true`.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn any(vote: bool) -> bool {
    primitives::ballot(vote, Location::caller()) != 0
}

/// Whether every thread of the warp votes `true`.
///
/// # Safety
/// As for [`shuffle`].
#[inline]
#[track_caller]
pub unsafe fn all(vote: bool) -> bool {
    primitives::ballot(!vote, Location::caller()) == 0
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Padding {
    None,
    Possible,
}

/// The bits of lane `from`'s `value`.
#[inline]
#[track_caller]
fn shuffle_bits<T>(value: MaybeUninit<T>, from: usize, padding: Padding) -> MaybeUninit<T> {
    #[repr(C)]
    struct Words<T>(MaybeUninit<T>, [u8; 3], [u32; 0]);
    let mut words = Words(value, [0; 3], []);
    for w in 0..size_of::<T>().div_ceil(4) {
        // SAFETY: `Words` is aligned to words and has room for a whole last one. Padding is read as volatile,
        // which gives whatever bits the memory holds.
        unsafe {
            let word = (&raw mut words).cast::<u32>().add(w);
            let bits = if padding == Padding::None { word.read() } else { word.read_volatile() };
            word.write(primitives::shuffle(bits, from as u32, Location::caller()));
        }
    }
    words.0
}

/// The bits of lane `from`'s `value`, whatever its type. Every thread of the warp calls it.
#[inline]
pub(crate) fn shuffle_any<T>(value: MaybeUninit<T>, from: usize) -> MaybeUninit<T> {
    shuffle_bits(value, from, if number::is_primitive::<T>() { Padding::None } else { Padding::Possible })
}

/// The `value` of lane `from`, which must exist. Every thread of the warp calls it. `all_have_one` spares a shuffle.
#[inline]
pub(crate) fn shuffle_option<T: Copy>(value: Option<T>, from: u32, all_have_one: bool) -> Option<T> {
    let is_some = all_have_one || primitives::shuffle(value.is_some().into(), from, Location::caller()) != 0;
    let bits = shuffle_any(value.map_or(MaybeUninit::zeroed(), MaybeUninit::new), from as usize);
    // SAFETY: `is_some` says that lane `from` had a `T`, and `bits` is a copy of all its bytes.
    is_some.then(|| unsafe { bits.assume_init() })
}
