//! Random safe kernels, each run with and without its directives. They must agree bit for bit, and panic alike.

#[allow(dead_code, reason = "a small batch may not use them all")]
mod elements;
mod panics;
#[allow(dead_code, reason = "a small batch may not use them all")]
mod races;

use elements::Element;
use fastrand::Rng;
use panics::Panic;
use std::ops::RangeInclusive;

/// A kernel or its reference. It takes `x`, `y`, `order`, `out`, `bins`, `n`, `m` and `k`.
type Function<X, Y, O, B> = fn(&[X], &[Y], &[u32], &mut [O], &mut [B], usize, usize, usize);

/// The ranges of `n`, `m` and `k`, for each size that a kernel runs at.
type Sizes = &'static [[RangeInclusive<usize>; 3]];

const SMALL: Sizes =
    &[[0..=3, 1..=3, 0..=3], [0..=9, 1..=70, 0..=20], [0..=20, 1..=20, 0..=40], [0..=3, 1..=400, 0..=6]];
/// For runs along the outermost loop, and for many teams to a block.
#[allow(dead_code, reason = "a small batch may not use it")]
const TALL: Sizes =
    &[[0..=3, 1..=3, 0..=3], [30..=90, 1..=9, 1..=9], [5..=40, 20..=70, 1..=5], [64..=64, 8..=8, 4..=4]];
/// For each jammed variant: a patch has up to 64 by 256 iterations. Only a release build has such variants.
#[allow(dead_code, reason = "a small batch may not use it")]
const JAMMED: Sizes = if cfg!(debug_assertions) {
    SMALL
} else {
    &[
        [0..=9, 1..=70, 0..=20],
        [66..=80, 258..=300, 0..=2],
        [110..=128, 260..=300, 3..=11],
        [64..=64, 256..=256, 8..=20],
        [50..=63, 230..=255, 3..=9],
        [17..=31, 100..=127, 16..=40],
    ]
};

/// What differs between the runs at one size.
#[derive(Clone, Copy, Debug)]
struct Case {
    /// Of `x`, `y` and `out`.
    lengths: [usize; 3],
    /// The element of `order` that is too large for any slice.
    bad_index_at: Option<usize>,
}

/// The bytes of `out` and `bins`, or the panics.
type Outcome = Result<Vec<u8>, Vec<Panic>>;

/// The kernel's lines are those of its reference plus `distance`.
fn compare<X: Element, Y: Element, O: Element, B: Element>(
    seed: u64,
    sizes: Sizes,
    serial: Function<X, Y, O, B>,
    parallel: Function<X, Y, O, B>,
    distance: u32,
) {
    fn data<T: Element>(random: &mut Rng, len: usize) -> Vec<T> {
        (0..len).map(|_| T::random(random)).collect()
    }
    let random = &mut Rng::with_seed(seed);
    for ranges in sizes {
        let [n, m, k] = ranges.clone().map(|range| random.usize(range));
        let ample = (n + 2) * (m + 2) * (k + 3);
        let (x, y, out, bins) =
            (data(random, ample), data(random, ample), data(random, ample), data(random, 8));
        let mut order = Vec::from_iter(0..(n * m) as u32);
        random.shuffle(&mut order);
        let run = |function: Function<X, Y, O, B>,
                   Case { lengths: [x_len, y_len, out_len], bad_index_at }| {
            let mut out = out[..out_len].to_vec();
            let mut bins = bins.clone();
            let mut order = order.clone();
            if let Some(place) = bad_index_at {
                order[place] = (ample + place) as u32;
            }
            function(&x[..x_len], &y[..y_len], &order, &mut out, &mut bins, n, m, k);
            [bytemuck::cast_slice(&out), bytemuck::cast_slice::<_, u8>(&bins)].concat()
        };
        let (serial, parallel) = (|case| run(serial, case), |case| run(parallel, case));
        for case in cases(random, ample, n * m, &serial) {
            let context = format!("with n, m, k = {:?}, and {case:?}", [n, m, k]);
            check(panics::first(|| parallel(case)), panics::all(|| serial(case)), distance, &context);
        }
    }
}

/// Ample slices; each slice just long enough, one element too short and a little shorter; and bad indices in `order`.
fn cases(random: &mut Rng, ample: usize, indices: usize, serial: &dyn Fn(Case) -> Vec<u8>) -> Vec<Case> {
    let usual = Case { lengths: [ample; 3], bad_index_at: None };
    let fails = |case| panics::first(|| serial(case)).is_err();
    let mut cases = vec![usual];
    for slice in 0..3 {
        let with = |len| {
            let mut case = usual;
            case.lengths[slice] = len;
            case
        };
        let least = Vec::from_iter(0..ample).partition_point(|&len| fails(with(len)));
        cases.extend((least.saturating_sub(1)..=least).map(with));
        cases.extend((least > 16).then(|| with(least - random.usize(2..=least / 8))));
    }
    // Many kernels read only the start of `order`, so the places come from ever shorter parts of it.
    let ends = (0..12).map(|halvings| indices >> (halvings * 2 / 3)).filter(|&end| end > 0);
    let spoilt = ends.map(|end| Case { bad_index_at: Some(random.usize(..end)), ..usual });
    cases.extend(spoilt.filter(|&case| fails(case)).take(6));
    cases
}

fn check(got: Result<Vec<u8>, Panic>, expected: Outcome, distance: u32, context: &str) {
    match (got, expected) {
        (Ok(got), Ok(expected)) => {
            let place = got.iter().zip(&expected).position(|(got, expected)| got != expected);
            assert_eq!(place, None, "this byte differs, {context}");
        }
        (Err(got), Err(possible)) => {
            let is_possible = possible.iter().any(|panic| got.reports(panic, distance));
            let count = possible.len();
            let some = &possible[..possible.len().min(8)];
            assert!(
                is_possible,
                "{got:?} is none of {count} such as {some:?}, {distance} lines on, {context}"
            );
        }
        (got, expected) => {
            let expected = expected.err().map(|mut panics| panics.swap_remove(0));
            panic!("the kernel gave {:?} and its reference {expected:?}, {context}", got.err())
        }
    }
}

#[allow(clippy::all, unused, reason = "it is generated")]
mod generated {
    use super::{elements::*, panics::iteration, races::*, *};
    use bytemuck::Zeroable;
    use ndarray::{Array2, Axis, ShapeBuilder, s};
    use omp::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}
