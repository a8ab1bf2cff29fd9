//! A stable radix sort by an integer key, a byte at a time from the lowest. It is not for the host.
//!
//! One histogram counts all the bytes first. A pass then reads and writes each element once: a team orders its tile by
//! digit in team memory, and learns by look-back where each digit's elements go. This is the "onesweep" of Adinets and
//! Merrill.

use super::{
    Held, MAX_HELD, Pass, THREADS, TeamBuffer, WARPS, all_lanes, ballot, earlier_lanes, fitting, lanes,
    take_tile, thread,
};
use crate::{
    exec::{primitives, team::sync},
    markers,
    simt::warp,
};
use std::{
    array,
    mem::MaybeUninit,
    panic::Location,
    sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

/// The values of a digit. Each has a thread to look after it.
pub const DIGITS: usize = THREADS;

/// How many tiles a thread asks about at once.
const LOOK_BACK: usize = 8;
/// A tile's word for a digit has a count in so many bits. Above is twice the pass's number, and one more if the count
/// includes all earlier tiles. So the words need zeroing only before the first pass.
const COUNT_BITS: u32 = 56;

/// A warp's count for a digit has so many bits, and the digit above them. One register then holds an element's digit
/// and rank.
const RANK_BITS: u32 = 16;

/// The elements of each thread. With them a team needs just under the 64 KiB of team memory that every GPU has.
const fn each<T>() -> usize {
    fitting::<T>(176, 30)
}

/// The teams that sort `len` elements.
pub fn tiles<T>(len: usize) -> usize {
    len.div_ceil(THREADS * each::<T>())
}

/// Whether an element's key is sure to be the same each time that it is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    /// The elements are the keys.
    Trusted,
    /// A closure gives them.
    Checked,
}

/// What a pass's teams share, on the device.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Zero, for this pass alone.
    pub next_tile: *const AtomicUsize,
    /// How many elements have each digit.
    pub histogram: *const usize,
    /// A word for each digit of each tile.
    pub tiles: *const AtomicU64,
}

/// The sum of the earlier threads' values. The whole team calls it, and it has barriers.
#[inline(always)]
fn sum_before<N: bytemuck::Pod + std::ops::Add<Output = N>>(value: N) -> N {
    let mut sum = value;
    let mut distance = 1;
    let totals = TeamBuffer::Window.of::<u64>(WARPS).cast::<N>();
    // SAFETY: the whole warp is here. Each total is written by one lane, with barriers round the reads.
    unsafe {
        while distance < lanes() {
            let earlier = warp::shuffle(sum, warp::lane().saturating_sub(distance));
            sum = if warp::lane() >= distance { earlier + sum } else { sum };
            distance *= 2;
        }
        if warp::lane() == lanes() - 1 {
            totals.add(thread() / lanes()).write(sum);
        }
        let earlier = warp::shuffle(sum, warp::lane().saturating_sub(1));
        sum = if warp::lane() == 0 { N::zeroed() } else { earlier };
        sync();
        for other in 0..THREADS / lanes() {
            sum = if other < thread() / lanes() { sum + totals.add(other).read() } else { sum };
        }
    }
    sync();
    sum
}

/// The lanes that have the caller's digit.
///
/// Lane `n` works out which lanes have `n` as their low nibble, and which as their high one, and the others ask it. Its
/// `n` never changes, which saves half the instructions of comparing each bit with the caller's own.
#[inline(always)]
fn peers(digit: u32) -> u64 {
    let lanes_with = |shift: u32| {
        let mut matching = all_lanes();
        for bit in 0..4 {
            let flip = ((warp::lane() as u64 >> bit) & 1).wrapping_neg();
            matching &= ballot(digit & (1 << (shift + bit)) == 0) ^ flip;
        }
        let ask = |half: u64| primitives::shuffle(half as u32, digit >> shift & 15, Location::caller());
        u64::from(ask(matching)) | if lanes() > 32 { u64::from(ask(matching >> 32)) << 32 } else { 0 }
    };
    lanes_with(0) & lanes_with(4)
}

/// Adds one to the count of each lane's digit, in the lanes' order, and gives each the count before its own.
#[inline(always)]
fn rank(digit: u32, counts: &[AtomicU32; DIGITS]) -> u32 {
    // The lanes meet between a round's write and the next one's read, and again before its write.
    ballot(true);
    let count = &counts[digit as usize % DIGITS];
    let before = count.load(Relaxed);
    let peers = peers(digit);
    let rank = before.wrapping_add((peers & earlier_lanes()).count_ones());
    let later = peers & (!earlier_lanes() << 1);
    // In halves, of which one is known to be zero in a warp of 32.
    if later as u32 | (later >> 32) as u32 == 0 {
        count.store(rank.wrapping_add(1), Relaxed);
    }
    rank
}

/// How many elements with the caller's digit come before a tile that is not the first, counting all lower digits.
#[inline(always)]
fn look_back<'a>(mut tile: usize, pass: usize, word: impl Fn(usize) -> &'a AtomicU64) -> usize {
    let mut before = 0_usize;
    loop {
        let words: [u64; LOOK_BACK] = array::from_fn(|n| word(tile.saturating_sub(n + 1)).load(Relaxed));
        let known = tile;
        for word in words.into_iter().take_while(|word| (word >> (COUNT_BITS + 1)) as usize == pass) {
            before = before.wrapping_add((word % (1 << COUNT_BITS)) as usize);
            if word >> COUNT_BITS & 1 != 0 {
                return before;
            }
            tile -= 1;
        }
        if tile == known {
            if primitives::has_failed() {
                primitives::abandon();
            }
            primitives::pause(0, Location::caller());
        }
    }
}

/// Moves the elements so that they are in the order of `digit_of`, and otherwise as they were.
///
/// # Safety
/// All the threads of [`tiles`] teams call it, once. The pass's buffers and `counts` are on their device, and theirs
/// alone. Trusted keys give the digits that the histogram counted.
#[inline(always)]
pub unsafe fn run<T>(pass: Pass<T>, counts: Counts, keys: Keys, digit_of: impl Fn(&T) -> u8) {
    primitives::launch_bounds(THREADS as u32, 2);
    let rounds = const { each::<T>() };
    let own_warp = thread() / lanes();
    let digit = thread();
    let tile = TeamBuffer::Tile.of::<MaybeUninit<T>>(THREADS * rounds);
    let digits = if keys == Keys::Checked {
        TeamBuffer::Digits.of::<u8>(THREADS * rounds)
    } else {
        std::ptr::null_mut()
    };
    // For each warp and digit: at first a count, and then where those elements start in the tile.
    let warps = TeamBuffer::Totals.of::<[AtomicU32; DIGITS]>(WARPS);
    // For each digit: from a place in the tile to that in the output.
    let offsets = TeamBuffer::State.of::<usize>(DIGITS);

    // SAFETY: the tile's elements are this team's. Its ranks are a permutation of its places, as each digit is computed
    // once. The barriers part every write of team memory from other threads' reads. A place in the output is in range
    // if the keys agree with the histogram, and is tested if they may not.
    unsafe {
        let cell = |warp: usize| warps.add(warp).cast::<u32>().add(digit);
        let word = |tile: usize| &*counts.tiles.add(tile * DIGITS + digit);
        pass.begin();
        (0..WARPS).for_each(|warp| cell(warp).write((digit as u32) << RANK_BITS));
        let number = take_tile(&*counts.next_tile);
        let start = number * THREADS * rounds;
        let count = (pass.len - start).min(THREADS * rounds) as u32;
        let is_last = start + count as usize == pass.len;

        // Beyond the end stand repeats of the last element, which get the highest digit and so stay there.
        let place = |round: usize| ((own_warp * rounds + round) * lanes() + warp::lane()) as u32;
        let mut held: Held<T> = [const { MaybeUninit::uninit() }; MAX_HELD];
        for (round, held) in held.iter_mut().enumerate().take(rounds) {
            markers::unroll::<0>();
            held.write(pass.from.add(start).add(place(round).min(count - 1) as usize).read());
        }
        // Each element's digit, and then what `rank` makes of that.
        let mut ranks = [0_u32; MAX_HELD];
        for (round, held) in held.iter().enumerate().take(rounds) {
            markers::unroll::<0>();
            let digit = digit_of(held.assume_init_ref());
            ranks[round] = if place(round) < count { digit.into() } else { DIGITS as u32 - 1 };
        }
        // It keeps the assembler from putting each load off until its turn.
        sync();
        for entry in ranks.iter_mut().take(rounds) {
            markers::unroll::<0>();
            *entry = rank(*entry, &*warps.add(own_warp));
        }
        sync();

        let in_warps: [u32; WARPS] = array::from_fn(|warp| cell(warp).read() % (1 << RANK_BITS));
        let with_repeats: u32 = in_warps.iter().sum();
        let repeats = if digit == DIGITS - 1 { (THREADS * rounds) as u32 - count } else { 0 };
        let total = (with_repeats - repeats) as usize;
        let publish = |kind: usize, count: usize| {
            word(number).store(((2 * pass.number + kind) as u64) << COUNT_BITS | count as u64, Relaxed)
        };
        if number != 0 {
            publish(0, total);
        }
        let mut lower_digits = 0;
        if number == 0 || (is_last && keys == Keys::Checked) {
            lower_digits = sum_before(counts.histogram.add(digit).read());
        }
        let first_place = sum_before(with_repeats);
        let mut next = first_place;
        for (warp, count) in in_warps.into_iter().enumerate() {
            cell(warp).write(next);
            next += count;
        }
        sync();

        for (held, &entry) in held.iter().zip(&ranks).take(rounds) {
            markers::unroll::<0>();
            let (digit, rank) = (entry >> RANK_BITS, entry % (1 << RANK_BITS));
            let at = (warps.add(own_warp).cast::<u32>().add(digit as usize).read() + rank) as usize;
            tile.add(at).write(std::ptr::read(held));
            if keys == Keys::Checked {
                digits.add(at).write(digit as u8);
            }
        }
        let before = if number == 0 { lower_digits } else { look_back(number, pass.number, word) };
        publish(1, before + total);
        offsets.add(digit).write(before.wrapping_sub(first_place as usize));
        if is_last && keys == Keys::Checked {
            let is_as_counted = before + total == lower_digits + counts.histogram.add(digit).read();
            assert!(is_as_counted, "the key of a sort changed from one call to the next");
        }
        sync();

        for round in 0..rounds {
            markers::unroll::<0>();
            let at = round * THREADS + thread();
            let element = tile.add(at).read();
            let digit = if keys == Keys::Checked {
                digits.add(at).read()
            } else {
                digit_of(element.assume_init_ref())
            };
            let to = offsets.add(digit.into()).read().wrapping_add(at);
            if (at as u32) < count && (keys == Keys::Trusted || to < pass.len) {
                pass.to.add(to).cast::<MaybeUninit<T>>().write(element);
            }
        }
    }
}
