//! Sorts of every kind of element and key.

use crate::{assert_same, for_inputs};
use omp::prelude::*;
use std::fmt::Debug;

/// Checks `ours` against `stds`, which is stable.
fn check<T: Clone + PartialEq + Debug>(mut x: Vec<T>, ours: impl Fn(&mut [T]), stds: impl Fn(&mut [T])) {
    let mut want = x.clone();
    ours(&mut x);
    stds(&mut want);
    assert_same(&x, &want);
}

#[test]
fn integers_of_every_width() {
    for_inputs(
        7680,
        |random, _| random.u32(..) >> random.u32(..32),
        |x| check(x, |x| x.target_sort(), <[_]>::sort),
    );
    for_inputs(7680, |random, _| random.i8(..), |x| check(x, |x| x.target_sort_unstable(), <[_]>::sort));
    for_inputs(
        200,
        |random, _| random.i64(..) >> random.u32(..64),
        |x| check(x, |x| x.target_sort(), <[_]>::sort),
    );
}

#[test]
fn an_integer_key_sorts_stably() {
    let ranks = Vec::from_iter((0..1000).map(|k| (k * 389 % 701 - 300) as i16));
    for_inputs(
        5632,
        |random, k| (random.u32(..1000), k as u32),
        |x| {
            let key = |pair: &(u32, u32)| ranks[pair.0 as usize];
            check(x, |x| x.target_sort_by_key(key), |x| x.sort_by_key(key));
        },
    );
}

#[test]
fn a_comparison_sorts_stably() {
    for_inputs(
        2816,
        |random, k| (random.u8(..40) as f32, k as u32),
        |x| {
            let compare = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0);
            check(x, |x| x.target_sort_by(compare), |x| x.sort_by(compare));
        },
    );
    for_inputs(
        768,
        |random, k| [random.u64(..3), random.u64(..3), k as u64, 0],
        |x| {
            check(
                x,
                |x| x.target_sort_unstable_by_key(|it| (it[1], it[0])),
                |x| x.sort_by_key(|it| (it[1], it[0])),
            );
        },
    );
}

#[test]
fn sorted_and_reversed_input() {
    for_inputs(
        2816,
        |_, k| (k / 3) as u16,
        |x| {
            let rising = |a: &u16, b: &u16| a.cmp(b);
            check(x.iter().rev().copied().collect(), |x| x.target_sort_unstable_by(rising), <[_]>::sort);
            check(x, |x| x.target_sort_unstable_by(rising), <[_]>::sort);
        },
    );
}

#[test]
fn large_elements_and_those_that_own_memory() {
    for_inputs(
        300,
        |random, k| (random.u8(..9), [k as u64; 9]),
        |x| {
            check(x, |x| x.target_sort_by_key(|it| it.0), |x| x.sort_by_key(|it| it.0));
        },
    );
    let word = |random: &mut fastrand::Rng, _| {
        String::from_iter((0..random.usize(..5)).map(|_| random.char('a'..='c')))
    };
    for_inputs(300, word, |x| check(x, |x| x.target_sort(), <[_]>::sort));
}

#[test]
fn mapped_data_is_sorted_where_it_is() {
    let mut x = Mapped::new(Vec::from_iter((0..6000_u32).rev()));
    let ((), counters) = omp::count(|| x.slice_mut(1000..).target_sort());
    assert_eq!((counters.bytes_to_device, counters.bytes_from_device), (0, 0));
    assert_same(&x[..], &Vec::from_iter((5000..6000).rev().chain(0..5000)));
}
