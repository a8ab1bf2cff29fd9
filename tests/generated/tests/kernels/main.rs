//! Random safe kernels, each run with and without its directives. They must agree bit for bit, and panic alike.

#[allow(dead_code, reason = "a small batch may not use them all")]
mod elements;
mod panics;

use elements::Element;
use fastrand::Rng;
use panics::Panic;

/// A kernel or its twin. It takes `x`, `y`, `order`, `out`, `bins`, `n`, `m` and `k`.
type Function<X, Y, O, B> = fn(&[X], &[Y], &[u32], &mut [O], &mut [B], usize, usize, usize);

/// A run's sizes `n`, `m` and `k`, and the lengths of `x`, `y` and `out`.
#[derive(Clone, Copy, Debug)]
struct Case {
    sizes: [usize; 3],
    lengths: [usize; 3],
}

/// The bytes of `out` and `bins`, or the panics.
type Outcome = Result<Vec<u8>, Vec<Panic>>;

/// The kernel's lines are those of its twin plus `distance`.
fn compare<X: Element, Y: Element, O: Element, B: Element>(
    seed: u64,
    serial: Function<X, Y, O, B>,
    parallel: Function<X, Y, O, B>,
    distance: u32,
) {
    fn data<T: Element>(random: &mut Rng, len: usize) -> Vec<T> {
        (0..len).map(|_| T::random(random)).collect()
    }
    let random = &mut Rng::with_seed(seed);
    for most in [[3, 3, 3], [9, 70, 20], [20, 20, 40], [3, 400, 6]] {
        let [n, m, k] = [random.usize(..=most[0]), random.usize(1..=most[1]), random.usize(..=most[2])];
        let ample = (n + 2) * (m + 2) * (k + 3);
        let (x, y, out, bins) =
            (data(random, ample), data(random, ample), data(random, ample), data(random, 8));
        let order = Vec::from_iter((0..n * m).map(|_| random.usize(..n * m) as u32));
        let run = |function: Function<X, Y, O, B>, [x_len, y_len, out_len]: [usize; 3]| {
            let (mut out, mut bins) = (out[..out_len].to_vec(), bins.clone());
            function(&x[..x_len], &y[..y_len], &order, &mut out, &mut bins, n, m, k);
            [bytemuck::cast_slice(&out), bytemuck::cast_slice::<_, u8>(&bins)].concat()
        };
        check(
            Case { sizes: [n, m, k], lengths: [ample; 3] },
            &|lengths| run(serial, lengths),
            &|lengths| run(parallel, lengths),
            distance,
        );
    }
}

type Run<'a> = &'a dyn Fn([usize; 3]) -> Vec<u8>;

/// Tries ample slices, and then each slice just long enough and one element too short.
fn check(ample: Case, serial: Run<'_>, parallel: Run<'_>, distance: u32) {
    let mut cases = vec![ample];
    for slice in 0..3 {
        let with = |len| {
            let mut case = ample;
            case.lengths[slice] = len;
            case
        };
        let least = Vec::from_iter(0..ample.lengths[slice])
            .partition_point(|&len| panics::first(|| serial(with(len).lengths)).is_err());
        cases.extend((least.saturating_sub(1)..=least).map(with));
    }
    for case in cases {
        let Case { sizes, lengths } = case;
        let context = format!("with n, m, k = {sizes:?}, and lengths {lengths:?}");
        let expected: Outcome = panics::all(|| serial(lengths));
        match (panics::first(|| parallel(lengths)), expected) {
            (Ok(got), Ok(expected)) => {
                let place = got.iter().zip(&expected).position(|(got, expected)| got != expected);
                assert_eq!(place, None, "this byte differs, {context}");
            }
            (Err(got), Err(possible)) => {
                let is_possible = possible.iter().any(|panic| got.reports(panic, distance));
                assert!(is_possible, "{got:?} is not one of {possible:?}, {distance} lines on, {context}");
            }
            (got, expected) => {
                panic!("the kernel gave {:?} and its twin {:?}, {context}", got.err(), expected.err())
            }
        }
    }
}

#[allow(clippy::all, unused, reason = "it is generated")]
mod generated {
    use super::{compare, elements::*, panics::iteration};
    use omp::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}
