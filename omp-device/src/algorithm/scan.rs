//! A prefix scan in one pass.
//!
//! A tile is a square of *runs*. The runs' totals are scanned along each row of the square, the rows' totals down it,
//! and the tiles' totals by look-back. That grouping depends only on the element's size, and so is the same on every
//! device.

use super::{THREADS, TeamBuffer, fitting, in_turn, load_tile, look_back::Tiles, store_tile, thread};
use crate::exec::{level::is_initial_device, primitives, team::sync};
use bytemuck::Pod;

struct Tile<T>(T);

impl<T> Tile<T> {
    /// Whether a GPU brings it into team memory, where a thread can read its run without wasting bandwidth.
    const IS_STAGED: bool = size_of::<T>() <= 64;
    const SIDE: usize = if Self::IS_STAGED { THREADS.isqrt() } else { fitting::<T>(4096, 4) };
    /// Odd, so that the threads' runs start in different banks.
    const RUN: usize = if Self::IS_STAGED { (fitting::<T>(124, 31) - 1) | 1 } else { 16 };
    const LEN: usize = Self::SIDE * Self::SIDE * Self::RUN;
}

/// The teams that scan `len` elements.
pub fn tiles<T>(len: usize) -> usize {
    len.div_ceil(Tile::<T>::LEN)
}

/// Scans `count` values in place, `pitch` apart.
///
/// # Safety
/// They are initialised, and the caller's alone.
#[inline(always)]
unsafe fn scan_serially<T: Copy>(values: *mut T, [count, pitch]: [usize; 2], operator: &impl Fn(T, T) -> T) {
    // SAFETY: the caller lends these values.
    unsafe {
        let mut sum = values.read();
        for value in (1..count).map(|n| values.add(n * pitch)) {
            sum = operator(sum, value.read());
            value.write(sum);
        }
    }
}

/// The scan is exclusive if it has a `first`. It combines nothing that no element needs, as that could overflow.
///
/// # Safety
/// All the threads of [`tiles`] teams call it, once. `data` is on their device, and theirs alone.
#[inline(always)]
pub unsafe fn run<T: Pod>(data: *mut [T], first: Option<T>, operator: &impl Fn(T, T) -> T, tiles: Tiles<T>) {
    primitives::launch_bounds(THREADS as u32, 0);
    let side = Tile::<T>::SIDE;
    let run = Tile::<T>::RUN;
    let number = tiles.take();
    let start = number * Tile::<T>::LEN;
    let count = (data.len() - start).min(Tile::<T>::LEN);
    let is_last = start + count == data.len();
    // The runs whose totals are needed. They are all whole.
    let summed = count.div_ceil(run) - usize::from(is_last);
    let is_staged = Tile::<T>::IS_STAGED && !is_initial_device();
    let totals = TeamBuffer::Totals.of::<T>(side * side);

    // SAFETY: the tile's elements are this team's. Between two barriers each run, and each row of totals, is used by
    // one thread, except in the last step, where the totals are only read. Only the first `summed` totals are used.
    unsafe {
        let elements = data.cast::<T>().add(start);
        let tile = if is_staged { TeamBuffer::Tile.of::<T>(Tile::<T>::LEN) } else { elements };
        if is_staged {
            load_tile(tile, [count, run], |at| elements.add(at));
            sync();
        }
        in_turn(summed, |at| {
            let values = tile.add(at * run);
            totals.add(at).write((1..run).fold(values.read(), |sum, n| operator(sum, values.add(n).read())));
        });
        sync();
        in_turn(summed.div_ceil(side), |row| match summed - row * side {
            count if count < side => scan_serially(totals.add(row * side), [count, 1], operator),
            _ => scan_serially(totals.add(row * side), [side, 1], operator),
        });
        sync();
        // The end of each whole row then has the total of all the rows so far.
        let mut total = None;
        if thread() == 0 && summed >= side {
            scan_serially(totals.add(side - 1), [summed / side, side], operator);
            total = (!is_last).then(|| totals.add(summed - 1).read());
        }
        let before_tile = tiles.before(number, [first, total], operator);

        in_turn(count.div_ceil(run), |at| {
            let onto = |sum: Option<T>, value| sum.map_or(value, |sum| operator(sum, value));
            let mut before = before_tile;
            if at >= side {
                before = Some(onto(before, totals.add(at / side * side - 1).read()));
            }
            if at % side != 0 {
                before = Some(onto(before, totals.add(at - 1).read()));
            }
            let values = tile.add(at * run);
            let mut carried = values.read();
            let mut sum =
                if let (Some(_), Some(before)) = (first, before) { before } else { onto(before, carried) };
            values.write(sum);
            let mut step = |n: usize| {
                let value = values.add(n).read();
                sum = operator(
                    sum,
                    if first.is_some() { std::mem::replace(&mut carried, value) } else { value },
                );
                values.add(n).write(sum);
            };
            match count - at * run {
                len if len < run => (1..len).for_each(&mut step),
                _ => (1..run).for_each(&mut step),
            }
        });
        if is_staged {
            sync();
            store_tile(tile, [count, run], elements);
        }
    }
}
