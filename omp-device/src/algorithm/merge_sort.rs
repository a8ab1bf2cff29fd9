//! A stable merge sort. One kernel sorts each tile, and each later pass merges pairs of sorted runs.
//!
//! A pass is cut into tiles of its output along the *merge path*: a binary search finds how many of the first so many
//! results come from the left run. Threads share a tile in the same way. If the comparison is no total order, those
//! cuts may not fit together. That is checked, so that no element is ever lost or doubled.

use super::{Held, MAX_HELD, Pass, THREADS, TeamBuffer, fitting, load_tile, store_tile, thread};
use crate::{
    exec::{level::is_initial_device, primitives, team::sync},
    markers,
};
use std::{
    cmp::Ordering,
    mem::{MaybeUninit, swap},
    ops::Range,
    ptr, slice,
};

/// The largest element that a GPU moves through team memory. The host's kernels take any.
pub const MAX_ELEMENT_BYTES: usize = 32;

/// The elements of each thread. It is odd, so that the threads' runs start in different banks.
const fn each<T>() -> usize {
    (fitting::<T>(112, 11) - 1) | 1
}

/// The elements of a tile, except on the host, where any number will do.
pub const fn tile_len<T>() -> usize {
    THREADS * each::<T>()
}

#[cold]
fn inconsistent() -> ! {
    panic!("the comparison of a sort is not a total order")
}

/// How many of the first `results` come from the left of two adjacent runs, of these lengths. On a tie the left wins.
///
/// # Safety
/// The runs can be read, and `results` is at most their length.
#[inline(always)]
unsafe fn merge_path<T>(
    runs: *const T,
    [left, right]: [usize; 2],
    results: usize,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> usize {
    let (mut low, mut high) = (results.saturating_sub(right), results.min(left));
    while low < high {
        let middle = low.midpoint(high);
        // SAFETY: `middle` is below `left` and `results`, and at least `results - right`.
        let (a, b) = unsafe { (&*runs.add(middle), &*runs.add(left + results - 1 - middle)) };
        if compare(b, a).is_lt() { high = middle } else { low = middle + 1 }
    }
    low
}

/// A tile in team memory, and one thread's elements of it.
struct Tile<T> {
    elements: *mut MaybeUninit<T>,
    count: u32,
    held: Held<T>,
}

impl<T> Tile<T> {
    const EACH: usize = each::<T>();

    /// # Safety
    /// The whole team calls it, with what [`load_tile`] needs.
    #[inline(always)]
    unsafe fn load(count: usize, address: impl Fn(usize) -> *const T) -> Self {
        // A merge reads on past the end, and never looks at what it finds there.
        let elements = TeamBuffer::Tile.of::<T>(tile_len::<T>() + Self::EACH + 1);
        // SAFETY: the caller's `address` gives a readable element for each number below `count`, which is not zero, and
        // the tile is new.
        unsafe { load_tile(elements, [count, Self::EACH], address) };
        sync();
        Tile {
            elements: elements.cast(),
            count: count as u32,
            held: [const { MaybeUninit::uninit() }; MAX_HELD],
        }
    }

    /// Sorts the thread's own run, by exchanging neighbours. It leaves that in `held`.
    #[inline(always)]
    fn sort_run(&mut self, compare: &impl Fn(&T, &T) -> Ordering) {
        let first = thread() * Self::EACH;
        for (n, held) in self.held.iter_mut().enumerate().take(Self::EACH) {
            // SAFETY: the run is in the tile, and no other thread writes it.
            *held = unsafe { self.elements.add(first + n).read() };
        }
        for _ in 0..Self::EACH.div_ceil(2) {
            markers::unroll::<1>();
            for step in 0..Self::EACH - 1 {
                markers::unroll::<0>();
                // The even pairs, and then the odd ones.
                let n = if 2 * step + 1 < Self::EACH { 2 * step } else { 2 * step + 2 - Self::EACH };
                let [a, b] = self.held.get_disjoint_mut([n, n + 1]).expect("two elements");
                // SAFETY: `load_tile` fills the whole tile with elements.
                let is_reversed = unsafe { compare(b.assume_init_ref(), a.assume_init_ref()) }.is_lt();
                if is_reversed && ((first + n + 1) as u32) < self.count {
                    swap(a, b);
                }
            }
        }
    }

    /// Makes every thread's `held` its run of the tile. The whole team calls it, once none is reading others' runs.
    #[inline(always)]
    fn put_back(&self) {
        for (n, held) in self.held.iter().enumerate().take(Self::EACH) {
            // SAFETY: the run is in the tile, and this thread's until the barrier.
            unsafe { self.elements.add(thread() * Self::EACH + n).write(ptr::read(held)) };
        }
        sync();
    }

    /// Merges the sorted runs that `bounds` mark. The whole team calls it, each thread with runs that cover its own.
    #[inline(always)]
    fn merge(&mut self, bounds: [u32; 3], compare: &impl Fn(&T, &T) -> Ordering) {
        let [start, middle, end] = bounds.map(|bound| bound.min(self.count));
        let first = ((thread() * Self::EACH) as u32).min(end);
        let cuts = TeamBuffer::Totals.of::<u32>(THREADS + 1);
        // SAFETY: elements are compared only within their runs, and read at most `EACH` beyond, where the tile has
        // room. Between barriers the tile is only read, and each cut is written by one thread or only read.
        unsafe {
            let (runs, lens) = (self.elements.add(start as usize).cast(), [middle - start, end - middle]);
            let from_left =
                merge_path(runs, lens.map(|len| len as usize), (first - start) as usize, compare) as u32;
            let (mut left, mut right) = (start + from_left, middle + (first - start - from_left));
            cuts.add(thread()).write(left);
            let [mut a, mut b] = [left, right].map(|at| self.elements.add(at as usize).read());
            for held in self.held.iter_mut().take(Self::EACH) {
                markers::unroll::<0>();
                let takes_right = right < end
                    && (left >= middle || compare(b.assume_init_ref(), a.assume_init_ref()).is_lt());
                *held = if takes_right { ptr::read(&b) } else { ptr::read(&a) };
                (left, right) = (left + u32::from(!takes_right), right + u32::from(takes_right));
                let next = self.elements.add(if takes_right { right } else { left } as usize).read();
                (a, b) = if takes_right { (a, next) } else { (next, b) };
            }
            sync();
            if first + (Self::EACH as u32) < end && cuts.add(thread() + 1).read() != left {
                inconsistent();
            }
        }
        self.put_back();
    }
}

/// Sorts each run of `tile_len` elements. If it panics in place, the run still has all its elements.
///
/// # Safety
/// All the threads of a team for each run call it, once. The pass's buffers are on their device, and theirs alone. On
/// the host the pass is in place. Elsewhere `T` has at most [`MAX_ELEMENT_BYTES`], and the length is [`tile_len`].
#[inline(always)]
pub unsafe fn sort_tiles<T>(pass: Pass<T>, tile_len: usize, compare: &impl Fn(&T, &T) -> Ordering) {
    primitives::launch_bounds(THREADS as u32, 0);
    let start = primitives::team_id() as usize * tile_len;
    let count = (pass.len - start).min(tile_len);
    // SAFETY: the run is this team's, in both buffers. A barrier follows the last comparison before `to` is written.
    unsafe {
        if !primitives::is_gpu() && is_initial_device() {
            slice::from_raw_parts_mut(pass.to.add(start), count).sort_by(compare);
        } else if const { size_of::<T>() <= MAX_ELEMENT_BYTES } {
            let mut tile = Tile::load(count, |at| pass.from.add(start + at));
            tile.sort_run(compare);
            tile.put_back();
            for doublings in 0..THREADS.ilog2() {
                markers::unroll::<1>();
                let width = (each::<T>() as u32) << doublings;
                let pair = thread() as u32 >> (doublings + 1);
                tile.merge([0, 1, 2].map(|n| (2 * pair + n) * width), compare);
            }
            store_tile(tile.elements.cast(), [count, each::<T>()], pass.to.add(start));
        }
    }
}

/// A pass that merges pairs of sorted runs.
pub struct Merge<T> {
    /// Its buffers are not the same.
    pub pass: Pass<T>,
    /// As for [`sort_tiles`].
    pub tile_len: usize,
    /// A run has 2 to this power tiles.
    pub doublings: u32,
    /// For each tile of the output, how many of its pair's earlier results come from the left run.
    pub cuts: *mut usize,
}

always_copy!([T] Merge<T>);

impl<T> Merge<T> {
    /// Where the pair of runs that holds a tile starts, and their lengths.
    #[inline(always)]
    fn runs(&self, tile: usize) -> (usize, [usize; 2]) {
        let width = self.tile_len << self.doublings;
        let start = (tile >> (self.doublings + 1)) * 2 * width;
        let left = width.min(self.pass.len - start);
        (start, [left, width.min(self.pass.len - start - left)])
    }

    /// Finds one tile's cut.
    ///
    /// # Safety
    /// The tile exists, and no other thread asks for it. The buffers and the cuts are on the caller's device.
    #[inline(always)]
    pub unsafe fn cut(&self, tile: usize, compare: &impl Fn(&T, &T) -> Ordering) {
        // After a panic the source may not have been written.
        if primitives::has_failed() {
            primitives::abandon();
        }
        let (start, lens) = self.runs(tile);
        // SAFETY: the runs are in the source, which no thread writes, and the tile starts within them.
        unsafe {
            let cut = merge_path(self.pass.from.add(start), lens, tile * self.tile_len - start, compare);
            self.cuts.add(tile).write(cut);
        }
    }

    /// Merges the team's tile.
    ///
    /// # Safety
    /// As for [`sort_tiles`], but out of place, and after a kernel that has found every cut.
    #[inline(always)]
    pub unsafe fn run(&self, compare: &impl Fn(&T, &T) -> Ordering) {
        primitives::launch_bounds(THREADS as u32, 0);
        let Pass { from, to, len, .. } = self.pass;
        let number = primitives::team_id() as usize;
        let (start, [left_len, right_len]) = self.runs(number);
        let first = number * self.tile_len;
        let count = (len - first).min(self.tile_len);
        // SAFETY: each cut is within its runs. Once they are known not to cross, the two ranges are this team's alone,
        // as is its tile of the output.
        unsafe {
            let is_last = first + count == start + left_len + right_len;
            let left = self.cuts.add(number).read()..if is_last {
                left_len
            } else {
                self.cuts.add(number + 1).read()
            };
            self.pass.begin();
            let from_left = left.end.wrapping_sub(left.start);
            if from_left > count {
                inconsistent();
            }
            let [a, b] =
                [start + left.start, left_len + first - left.start].map(|at| from.add(at).cast_const());
            if is_initial_device() {
                merge_serially([a..a.add(from_left), b..b.add(count - from_left)], to.add(first), compare);
            } else if const { size_of::<T>() <= MAX_ELEMENT_BYTES } {
                let b = b.wrapping_sub(from_left);
                let mut tile = Tile::load(count, |at| if at < from_left { a } else { b }.wrapping_add(at));
                tile.merge([0, from_left as u32, count as u32], compare);
                store_tile(tile.elements.cast(), [count, each::<T>()], to.add(first));
            }
        }
    }
}

/// # Safety
/// The runs can be read, and `to` has room for both elsewhere.
#[inline(always)]
unsafe fn merge_serially<T>(
    [mut left, mut right]: [Range<*const T>; 2],
    mut to: *mut T,
    compare: &impl Fn(&T, &T) -> Ordering,
) {
    // SAFETY: each pointer stays in its run, and `to` moves on by one for each element that is taken.
    unsafe {
        while !left.is_empty() && !right.is_empty() {
            let takes_right = compare(&*right.start, &*left.start).is_lt();
            to.copy_from_nonoverlapping(
                std::hint::select_unpredictable(takes_right, right.start, left.start),
                1,
            );
            (left.start, right.start) =
                (left.start.add((!takes_right).into()), right.start.add(takes_right.into()));
            to = to.add(1);
        }
        let rest = if left.is_empty() { right } else { left };
        to.copy_from_nonoverlapping(rest.start, rest.end.offset_from_unsigned(rest.start));
    }
}
