//! Numbers the iterations of collapsed loops, whose trip counts are `trips`, outermost first.

use std::ops::Range;

/// A team of 256 threads then covers one block, and a warp one row of it.
const BLOCK: [usize; 2] = [8, 32];

/// The trip count of collapsed loops, checked.
#[inline]
#[track_caller]
pub fn total<const N: usize>(trips: [usize; N]) -> usize {
    if N > 1 && !trips.contains(&0) {
        let product = trips.into_iter().try_fold(1, usize::checked_mul);
        assert!(product.is_some(), "the collapsed loops have more than 2^64 iterations");
    }
    product(trips)
}

/// What [`total`] has checked.
#[inline]
pub(crate) fn product<const N: usize>(trips: [usize; N]) -> usize {
    let mut product = trips[0];
    let mut axis = 1;
    while axis < N {
        product = product.wrapping_mul(trips[axis]);
        axis += 1;
    }
    product
}

/// The number, in serial order, of the iteration that is at `at` in each loop.
#[inline]
pub fn number<const N: usize>(at: [usize; N], trips: [usize; N]) -> usize {
    let mut k = at[0];
    let mut axis = 1;
    while axis < N {
        k = k.wrapping_mul(trips[axis]).wrapping_add(at[axis]);
        axis += 1;
    }
    k
}

/// Where there is an iteration no count is zero, so this only spares the division its panic.
#[inline]
fn divide(k: usize, count: usize) -> (usize, usize) {
    let count = if count == 0 { 1 } else { count };
    (k / count, k % count)
}

/// Where the iteration with this [`number`] is in each loop.
#[inline]
pub(crate) fn split<const N: usize>(mut k: usize, trips: [usize; N]) -> [usize; N] {
    let mut at = [0; N];
    let mut axis = N - 1;
    while axis > 0 {
        (k, at[axis]) = divide(k, trips[axis]);
        axis -= 1;
    }
    at[0] = k;
    at
}

/// As [`split`], but in an order that goes through the innermost loop and those around it block by block.
///
/// Iterations that are neighbours in either loop tend to read the same data, as in a stencil or a matrix
/// product. In this order they run in one team and share its cache.
#[inline]
pub(crate) fn split_in_blocks<const N: usize>(k: usize, trips: [usize; N]) -> [usize; N] {
    if N == 1 {
        return [k; N];
    }
    let [height, width] = BLOCK;
    let columns = trips[N - 1];
    let mut outer = trips;
    outer[N - 1] = 1;
    let (band, within) = divide(k, columns.saturating_mul(height));
    // The last band may be short, and each band has some columns left over. Those go row by row.
    let in_blocks = if band < product(outer) / height { columns / width * width } else { 0 };
    let (row, column) = if within < in_blocks * height {
        (within / width % height, within / (width * height) * width + within % width)
    } else {
        let (row, column) = divide(within - in_blocks * height, columns - in_blocks);
        (row, in_blocks + column)
    };
    let mut at = split(band * height + row, outer);
    at[N - 1] = column;
    at
}

/// Calls `body` for each of these iterations in serial order, with a plain innermost loop.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn for_each<const N: usize>(
    numbers: Range<usize>,
    trips: [usize; N],
    mut body: impl FnMut([usize; N]),
) {
    let mut k = numbers.start;
    while k < numbers.end {
        let mut at = split(k, trips);
        let count = if N == 1 { numbers.end - k } else { (numbers.end - k).min(trips[N - 1] - at[N - 1]) };
        let end = at[N - 1] + count;
        while at[N - 1] < end {
            body(at);
            at[N - 1] += 1;
        }
        k += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes() -> impl Iterator<Item = [usize; 3]> {
        let rows = [[1, 1], [1, 7], [2, 4], [3, 3], [5, 5]].into_iter();
        rows.flat_map(|[planes, rows]| [1, 31, 32, 33, 64, 100].map(|columns| [planes, rows, columns]))
    }

    #[test]
    fn the_order_in_blocks_has_each_iteration_once() {
        for trips in shapes() {
            let mut all: Vec<_> = (0..total(trips)).map(|k| split_in_blocks(k, trips)).collect();
            all.sort();
            assert!(all.into_iter().eq((0..total(trips)).map(|k| split(k, trips))), "{trips:?}");
        }
        assert_eq!([31, 32, 256].map(|k| split_in_blocks(k, [16, 64])), [[0, 31], [1, 0], [0, 32]]);
        assert_eq!(split_in_blocks(usize::MAX - 2, [2, usize::MAX / 2]), [1, usize::MAX / 2 - 1]);
    }

    #[test]
    fn a_run_of_iterations_is_walked_in_serial_order() {
        for trips in shapes() {
            let (run, mut seen) = (total(trips) / 3..total(trips) - total(trips) / 5, Vec::new());
            for_each(run.clone(), trips, |at| seen.push((number(at, trips), at)));
            assert!(seen.into_iter().eq(run.map(|k| (k, split(k, trips)))), "{trips:?}");
        }
    }
}
