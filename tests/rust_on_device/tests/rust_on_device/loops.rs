//! Loops whose bounds checks the compiler moves: both copies of each must behave as the one loop does.

use crate::{Random, panics::outcome};
use num_traits::Float;
use omp::prelude::*;
use std::hint::black_box;

const LEN: usize = 64;

fn data() -> [u64; LEN] {
    black_box(std::array::from_fn(|index| (index * index) as u64))
}

/// Runs the loop on the device and here, for every combination of small and of wrapping parameters.
fn both_sides(walk: impl Fn([usize; 3]) -> u64 + Copy + Send + Sync + std::panic::RefUnwindSafe) {
    let (mut passed, mut panicked) = (0, 0);
    for start in [0, 40, 63, 64] {
        for stride in [0, 1, 3, usize::MAX, 1 << 63] {
            for count in [0, 1, 2, 22, 24, 25] {
                let input = [start, stride, count];
                match (outcome(walk, input), std::panic::catch_unwind(|| walk(input))) {
                    (Ok(found), Ok(expected)) => {
                        assert_eq!(found, expected, "{input:?}");
                        passed += 1;
                    }
                    (Err(found), Err(expected)) => {
                        assert!(
                            found.contains(expected.downcast_ref::<String>().unwrap()),
                            "{input:?}: {found}"
                        );
                        panicked += 1;
                    }
                    (found, expected) => panic!("{input:?}: {found:?} on the device, {expected:?} here"),
                }
            }
        }
    }
    assert!(passed > 10 && panicked > 10);
}

#[test]
fn a_strided_index() {
    both_sides(|[start, stride, count]| {
        let data = data();
        (0..count).map(|p| data[p.wrapping_mul(stride).wrapping_add(start)]).sum()
    });
}

#[test]
fn the_counter_itself_as_the_index() {
    both_sides(|[start, _, count]| {
        let data = data();
        let tail = &data[start..];
        (0..count).map(|p| tail[p]).sum()
    });
}

#[test]
fn a_falling_counter_and_two_checks() {
    both_sides(|[start, stride, count]| {
        let (data, mut sum) = (data(), 0);
        for p in (0..count).rev() {
            sum += data[start + p] ^ data[p.wrapping_mul(stride)];
        }
        sum
    });
}

#[test]
fn a_narrow_counter_that_may_wrap() {
    both_sides(|[start, stride, count]| {
        let (data, mut sum, mut p) = (data(), 0, 0_u8);
        while p < count as u8 {
            sum += data[usize::from(p.wrapping_mul(stride as u8).wrapping_add(start as u8))];
            p += 2;
        }
        sum
    });
}

#[test]
fn a_check_that_not_every_iteration_reaches() {
    both_sides(|[start, stride, count]| {
        let data = data();
        (0..count).filter(|p| p % 4 == 0).map(|p| data[start + p]).take_while(|&x| x as usize != stride).sum()
    });
}

/// `out[i]` sums `count` products, from `a[i]` onwards and down a column of `b`.
#[target]
fn products(a: &[f32], b: &[f32], out: &mut [f32], count: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        let mut sum = 0.0;
        for p in 0..count {
            sum += a[i.wrapping_add(p)] * b[p.wrapping_mul(3)];
        }
        out[i] = sum;
    }
}

#[test]
fn vector_loads_at_every_alignment_and_length() {
    let mut random = Random(3);
    let [a, b] = [0; 2].map(|_| Vec::from_iter((0..200).map(|_| random.unit() as f32)));
    for count in [0, 1, 15, 16, 17, 32, 33, 50] {
        // The slices end with the last element that is read.
        let (a, b, mut out) = (&a[..8 + count], &b[..(3 * count).saturating_sub(2)], [f32::NAN; 9]);
        products(a, b, &mut out, count);
        assert_eq!(out, std::array::from_fn(|i| (0..count).fold(0.0, |sum, p| sum + a[i + p] * b[3 * p])));
    }
}

/// `out[i]` sums `count` products of the pairs in `a[i..]` and of every third pair in `b[i / 4..]`.
#[target]
fn pair_products<T: Pod + Float + Send + Sync>(a: &[T], b: &[T], out: &mut [T], count: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        let (a, b) = (a[i..].as_chunks::<2>().0, b[i / 4..].as_chunks::<2>().0);
        let mut sum = T::zero();
        for p in 0..count {
            let (x, y) = (&a[p], &b[p.wrapping_mul(3)]);
            sum = sum + (x[0] * y[1] - x[1] * y[0]);
        }
        out[i] = sum;
    }
}

#[test]
fn vector_loads_of_pairs_at_every_alignment_and_length() {
    fn check<T: Pod + Float + Send + Sync + std::fmt::Debug>() {
        let mut random = Random(4);
        let [a, b] = [0; 2].map(|_| Vec::from_iter((0..120).map(|_| T::from(random.unit()).unwrap())));
        for count in [0, 1, 4, 5, 8, 9, 18] {
            let mut out = [T::nan(); 16];
            pair_products(&a, &b, &mut out, count);
            let term = |x: usize, y: usize| a[x] * b[y + 1] - a[x + 1] * b[y];
            let sum = |i: usize| (0..count).fold(T::zero(), |sum, p| sum + term(i + 2 * p, i / 4 + 6 * p));
            assert_eq!(out, std::array::from_fn(sum), "{count}");
        }
    }
    check::<f32>();
    check::<f64>();
}

#[target(fallible, num_teams(2), thread_limit(32))]
fn shift(from: &[u32], to: &mut [u32], by: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..to.len() {
        to[i] = from[i.wrapping_add(by)];
    }
}

#[test]
fn batches_and_what_is_left_over() {
    let from = Vec::from_iter(0..1000);
    for len in [1, 64, 192, 193, 256, 257, 600, 993] {
        let mut to = vec![0; len];
        shift(&from[..len + 7], &mut to, 7).unwrap();
        assert_eq!(to, from[7..][..len]);
        let error = shift(&from[..len + 6], &mut to, 7).unwrap_err().to_string();
        assert!(error.contains(&format!("the len is {0} but the index is {0}", len + 6)), "{error}");
    }
}
