//! Decoupled look-back: how a tile learns, within one kernel, what all the tiles before it come to.
//!
//! Each tile publishes its own total at once, and its *prefix*, the total of all up to and including it, when it knows
//! that. So a tile looks back only as far as the nearest prefix. It folds from there, left to right, which groups the
//! operands in the same way wherever that prefix was.

use super::{TeamBuffer, ballot, fitting, lanes, thread};
use crate::exec::{primitives, team::sync};
use bytemuck::Pod;
use std::{
    marker::PhantomData,
    panic::Location,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

const TOTAL: u64 = 1;
const PREFIX: u64 = 2;

/// What the tiles have published, after the counter that hands them out.
///
/// Each word holds four bytes of a value, and says which kind it is. So a reader can tell a torn value, and needs no
/// fence.
#[derive(Clone, Copy)]
pub struct Tiles<T>(*const AtomicU64, PhantomData<T>);

impl<T: Pod> Tiles<T> {
    const WORDS: usize = if size_of::<T>() == 0 { 1 } else { size_of::<T>().div_ceil(4) };
    /// How far back a tile looks. If there is no prefix so near, it waits for one.
    const WINDOW: usize = fitting::<T>(4096, 128);

    /// The words that so many tiles need.
    pub fn words(tiles: usize) -> usize {
        1 + tiles * Self::WORDS
    }

    /// # Safety
    /// On the device that runs the kernel, they are as many zeros as [`Tiles::words`] says, for that kernel alone.
    pub unsafe fn new(words: *const AtomicU64) -> Self {
        Tiles(words, PhantomData)
    }

    /// As [`take_tile`](super::take_tile).
    #[inline(always)]
    pub(super) fn take(self) -> usize {
        // SAFETY: `new`'s caller gave this word, which is used in no other way.
        super::take_tile(unsafe { &*self.0.cast::<AtomicUsize>() })
    }

    #[inline(always)]
    fn word(&self, tile: usize, word: usize) -> &AtomicU64 {
        // SAFETY: `new`'s caller gave words for every tile that `take` hands out.
        unsafe { &*self.0.add(1 + tile * Self::WORDS + word) }
    }

    #[inline(always)]
    fn publish(self, tile: usize, kind: u64, value: T) {
        for word in 0..Self::WORDS {
            let bytes = bytemuck::bytes_of(&value).iter().skip(4 * word).take(4);
            let bits = bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            self.word(tile, word).store(kind << 32 | bits, Relaxed);
        }
    }

    /// The kind and the value. The kind is 0 if there is no whole value yet.
    #[inline(always)]
    fn peek(self, tile: usize) -> (u64, T) {
        let mut kinds = TOTAL | PREFIX;
        let mut value = T::zeroed();
        for word in 0..Self::WORDS {
            let bits = self.word(tile, word).load(Relaxed);
            kinds &= bits >> 32;
            let bytes = bytemuck::bytes_of_mut(&mut value).iter_mut().skip(4 * word).take(4);
            bytes.zip(bits.to_le_bytes()).for_each(|(byte, read)| *byte = read);
        }
        (kinds, value)
    }

    /// Has a warp fill `window` with the values of the tiles before `tile`, nearest first. Returns where a prefix is.
    #[inline(always)]
    fn gather(self, tile: usize, window: *mut T) -> usize {
        let mut depth = 0;
        loop {
            let back = depth + thread();
            let mut kind = TOTAL;
            if back < tile.min(Self::WINDOW) {
                let value;
                (kind, value) = self.peek(tile - 1 - back);
                // SAFETY: it is in the window, and this lane's until the barrier.
                unsafe { window.add(back).write(value) };
            }
            let (missing, prefixes) = (ballot(kind == 0), ballot(kind == PREFIX));
            if prefixes.trailing_zeros() < missing.trailing_zeros() {
                return depth + prefixes.trailing_zeros() as usize;
            } else if missing == 0 && depth + lanes() < Self::WINDOW {
                depth += lanes();
            } else if ballot(primitives::has_failed()) != 0 {
                primitives::abandon();
            } else {
                primitives::pause(0, Location::caller());
            }
        }
    }

    /// What comes before the team's tile, starting with `first`. Every thread calls it, and it has barriers.
    ///
    /// Only thread 0's `total` counts. The last tile need not have one.
    #[inline(always)]
    pub(super) fn before(
        self,
        tile: usize,
        [first, total]: [Option<T>; 2],
        operator: &impl Fn(T, T) -> T,
    ) -> Option<T> {
        let window = TeamBuffer::Window.of::<T>(Self::WINDOW);
        let result = TeamBuffer::State.of::<Option<T>>(1);
        let mut nearest = None;
        if tile != 0 && thread() < lanes() {
            total.filter(|_| thread() == 0).inspect(|&total| self.publish(tile, TOTAL, total));
            nearest = Some(self.gather(tile, window));
        }
        sync();
        if thread() == 0 {
            // SAFETY: `gather` filled the window that far, before the barrier.
            let read = |back| unsafe { window.add(back).read() };
            let fold = |nearest| (0..nearest).rfold(read(nearest), |sum, back| operator(sum, read(back)));
            let before = nearest.map(fold).or(first);
            if let Some(total) = total {
                self.publish(tile, PREFIX, before.map_or(total, |before| operator(before, total)));
            }
            // SAFETY: the others read it only after the barrier.
            unsafe { result.write(before) };
        }
        sync();
        // SAFETY: it was written before the barrier, and is not written again.
        unsafe { result.read() }
    }
}
