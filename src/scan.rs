//! Prefix scans, on the default device.
//!
//! `combine` must be associative, and capture nothing. Operands keep their order, and are grouped in the same way
//! on every device, so even a float scan gives the same bits everywhere.

use crate::{BufMut, Mapped, Pod, View, ViewMut, offload};

/// The elements that one thread scans.
const RUN: usize = 16;

/// Replaces each element with the combination of all before it and itself.
///
/// ```
/// let mut x = [3, 1, 4, 1];
/// omp::scan::inclusive(&mut x, |a, b| a + b);
/// assert_eq!(x, [3, 4, 8, 9]);
/// ```
#[offload]
pub fn inclusive<T: Pod>(data: &mut (impl BufMut<T> + ?Sized), combine: impl Fn(T, T) -> T + Copy + Sync) {
    #[target_data(map(tofrom: data))]
    scan(data.view_mut(), None, combine)
}

/// Replaces each element with the combination of `first` and all before it.
///
/// ```
/// let mut x = [3, 1, 4, 1];
/// omp::scan::exclusive(&mut x, 0, |a, b| a + b);
/// assert_eq!(x, [0, 3, 4, 8]);
/// ```
#[offload]
pub fn exclusive<T: Pod>(
    data: &mut (impl BufMut<T> + ?Sized),
    first: T,
    combine: impl Fn(T, T) -> T + Copy + Sync,
) {
    #[target_data(map(tofrom: data))]
    scan(data.view_mut(), Some(first), combine)
}

/// For each run but the last, the combination of it and all before it.
#[offload]
fn totals<T: Pod>(data: View<T>, combine: impl Fn(T, T) -> T + Copy + Sync) -> Mapped<Vec<T>> {
    let mut totals = Mapped::zeroed(data.len().saturating_sub(1) / RUN);
    if !totals.is_empty() {
        #[target_teams_distribute_parallel_for]
        for (total, run) in totals.iter_mut().zip(data.chunks(RUN)) {
            *total = run[1..].iter().fold(run[0], |sum, &element| combine(sum, element));
        }
        scan(totals.view_mut(), None, combine);
    }
    totals
}

/// Exclusive if it has a `first`.
#[offload]
fn scan<T: Pod>(mut data: ViewMut<T>, first: Option<T>, combine: impl Fn(T, T) -> T + Copy + Sync) {
    let (before, len) = (totals(data.slice(..), combine), data.len());
    #[target_teams_distribute_parallel_for]
    for (k, run) in data.chunks_mut(RUN).enumerate() {
        let onto = |sum: Option<T>, element| sum.map_or(element, |sum| combine(sum, element));
        let mut sum = if k == 0 { first } else { Some(onto(first, before[k - 1])) };
        for (n, element) in run.iter_mut().enumerate() {
            *element = match (first, sum) {
                // The serial scan never combines the last element, which could overflow.
                (Some(_), Some(earlier)) if k * RUN + n + 1 == len => earlier,
                (Some(_), Some(earlier)) => {
                    sum = Some(combine(earlier, *element));
                    earlier
                }
                _ => *sum.insert(onto(sum, *element)),
            };
        }
    }
}
