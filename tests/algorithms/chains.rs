//! Sources, adapters and consumers.

use crate::{affine, assert_same, compose, for_inputs, support::copied};
use num_complex::Complex;
use omp::prelude::*;
use std::ptr;

/// A filter's tile, for items of 4 and of 8 bytes.
const TILES: [usize; 2] = [8192, 4096];
/// What the first teams of a fold take at once.
const FOLD: usize = 1024;

#[test]
fn adapters_give_stds_items() {
    for_inputs(
        FOLD,
        |random, _| random.u32(..1000),
        |x| {
            let (y, offset) = (Mapped::new(Vec::from_iter((0..x.len() * 2 / 3).map(|k| k as i16))), 7);
            let mix =
                |(k, (x, y)): (usize, (u32, &i16))| k as i64 * 3 + i64::from(x + offset) - i64::from(*y);
            let chain =
                x.target_iter().cloned().skip(1).zip(&y).rev().enumerate().step_by(3).take(900).map(mix);
            let want = Vec::from_iter(
                x.iter().cloned().skip(1).zip(y.iter()).rev().enumerate().step_by(3).take(900).map(mix),
            );
            assert_eq!(chain.len(), want.len());
            assert_same(&chain.collect::<Vec<_>>(), &want);
        },
    );
}

#[test]
fn chunks_and_windows_are_stds() {
    for_inputs(
        100,
        |random, _| random.u32(..1000),
        |mut x| {
            let sum = |run: &[u32]| run.iter().sum::<u32>();
            let ours = [x.target_chunks(7), x.target_chunks_exact(7), x.target_windows(7)];
            let stds: [Vec<u32>; 3] = [
                x.chunks(7).map(sum).collect(),
                x.chunks_exact(7).map(sum).collect(),
                x.windows(7).map(sum).collect(),
            ];
            for (runs, want) in ours.into_iter().zip(stds) {
                assert_eq!(runs.len(), want.len());
                assert_same(&runs.map(sum).collect::<Vec<_>>(), &want);
            }
            let (mut want, turn) = (x.clone(), |run: &mut [u32]| run.reverse());
            want.chunks_mut(5).for_each(turn);
            want.chunks_exact_mut(3).for_each(turn);
            x.target_chunks_mut(5).for_each(turn);
            x.target_chunks_exact_mut(3).for_each(turn);
            assert_same(&x, &want);
        },
    );
}

#[test]
fn sums_products_and_counts() {
    for_inputs(
        FOLD,
        |random, _| random.i32(-9..10),
        |x| {
            assert_eq!(x.target_iter().sum::<i32>(), x.iter().sum());
            assert_eq!(x.target_iter().filter(|x| **x > 3).count(), x.iter().filter(|x| **x > 3).count());
            // Small whole numbers add exactly, however they are grouped.
            let turn = |&x: &i32| Complex::new(f64::from(x), 1.0);
            assert_eq!(x.target_iter().map(turn).sum::<Complex<f64>>(), x.iter().map(turn).sum());
            let sign = |&x: &i32| (x != 0).then_some(x.signum() as f32);
            assert_eq!(
                x.target_iter().filter_map(sign).product::<f32>(),
                x.iter().filter_map(sign).product()
            );
        },
    );
    assert_eq!((-3..=i8::MAX).into_target_iter().map(i64::from).sum::<i64>(), (-3..=127).sum());
}

#[test]
fn reduce_keeps_the_order() {
    for_inputs(FOLD, affine, |maps| {
        let keeps = |map: &[u32; 2]| !map[1].is_multiple_of(3);
        let want = maps.iter().copied().filter(keeps).reduce(compose);
        assert_eq!(maps.target_iter().copied().filter(keeps).reduce_with(compose), want);
        assert_eq!(
            maps.clone().into_target_iter().reduce(|| [1, 0], compose),
            maps.into_iter().fold([1, 0], compose)
        );
    });
}

#[test]
fn ties_fall_as_in_std_and_references_are_the_hosts() {
    let address = |item: Option<&(u8, u8)>| item.map(ptr::from_ref);
    for_inputs(
        FOLD,
        |random, _| (random.u8(..9), random.u8(..2)),
        |x| {
            let by_first = |a: &&(u8, u8), b: &&(u8, u8)| a.0.cmp(&b.0);
            assert_eq!(address(x.target_iter().min()), address(x.iter().min()));
            assert_eq!(address(x.target_iter().max()), address(x.iter().max()));
            assert_eq!(address(x.target_iter().min_by(by_first)), address(x.iter().min_by(by_first)));
            assert_eq!(address(x.target_iter().max_by(by_first)), address(x.iter().max_by(by_first)));
            assert_eq!(
                address(x.target_iter().min_by_key(|it| it.1)),
                address(x.iter().min_by_key(|it| it.1))
            );
            assert_eq!(
                address(x.target_iter().max_by_key(|it| it.1)),
                address(x.iter().max_by_key(|it| it.1))
            );
        },
    );
}

#[test]
fn a_reference_into_mapped_data_is_current_and_fetches_little() {
    let mut x: Mapped<Vec<u32>> = (0..100_000).into_target_iter().map(|k| k * 7 % 100_003).collect();
    let (most, counters) = omp::count(|| x.target_iter().max().copied());
    assert_eq!(most, (0..100_000).map(|k| k * 7 % 100_003).max());
    assert!(counters.bytes_from_device <= copied::<u32>(16), "{counters:?}");
    *x.target_iter_mut().find_first(|x| **x == 21).unwrap() = 1 << 20;
    assert_eq!(x.target_iter().position_first(|&x| x == 1 << 20), Some(3));
}

#[test]
fn items_may_point_into_other_variables() {
    let names = Vec::from_iter((0..300).map(|k| "x".repeat(k * 7 % 11)));
    let long = |name: &&str| name.len() > 5;
    let got: Vec<&str> =
        (0..names.len()).into_target_iter().map(|k| names[k].as_str()).filter(long).collect();
    let want = Vec::from_iter(names.iter().map(String::as_str).filter(long));
    assert_same(
        &Vec::from_iter(got.into_iter().map(ptr::from_ref)),
        &Vec::from_iter(want.into_iter().map(ptr::from_ref)),
    );
}

#[test]
fn searches_find_the_first() {
    for_inputs(
        4 * FOLD,
        |random, _| random.u32(..5000),
        |x| {
            for below in [0, 1, 40, 5000] {
                let test = move |x: &u32| *x < below;
                assert_eq!(x.target_iter().any(test), x.iter().any(test));
                assert_eq!(x.target_iter().all(test), x.iter().all(test));
                assert_eq!(x.target_iter().position_first(test), x.iter().position(test));
                assert_eq!(x.target_iter().copied().find_first(test), x.iter().copied().find(test));
            }
        },
    );
}

#[test]
fn a_search_stops_early() {
    // Looking at them all would take days.
    assert_eq!((0..1_u64 << 60).into_target_iter().position_first(|k| k % 10_007 == 9_999), Some(9_999));
}

#[test]
fn a_filter_keeps_the_order() {
    for_inputs(
        TILES[0],
        |random, _| random.u32(..100),
        |x| {
            for below in [0, 3, 50, 100] {
                let keeps = move |x: &u32| *x < below;
                let got: Mapped<Vec<_>> = x.target_iter().copied().filter(keeps).collect();
                assert_same(&got[..], &Vec::from_iter(x.iter().copied().filter(keeps)));
            }
        },
    );
}

#[test]
fn large_and_empty_items_are_collected() {
    for_inputs(
        256,
        |random, _| random.u64(..),
        |x| {
            let spread = |&x: &u64| (x % 3 != 0).then(|| std::array::from_fn::<_, 25, _>(|n| x ^ n as u64));
            assert_same(
                &x.target_iter().filter_map(spread).collect::<Vec<_>>(),
                &Vec::from_iter(x.iter().filter_map(spread)),
            );
            let units: Vec<()> = x.target_iter().filter_map(|x| (x % 2 == 0).then_some(())).collect();
            assert_eq!(units.len(), x.iter().filter(|x| *x % 2 == 0).count());
        },
    );
}

#[test]
fn partition_and_unzip_keep_the_order() {
    for_inputs(
        TILES[1],
        |random, _| (random.u32(..100), random.u16(..)),
        |x| {
            let (keeps, is_left) = (|it: &(u32, u16)| it.0 > 9, |it: &(u32, u16)| it.1 < 20_000);
            let (left, right): (Vec<_>, Mapped<Vec<_>>) =
                x.target_iter().copied().filter(keeps).partition(is_left);
            let want: (Vec<_>, Vec<_>) = x.iter().copied().filter(keeps).partition(is_left);
            assert_same(&left, &want.0);
            assert_same(&right[..], &want.1);
            let got: (Vec<_>, Vec<_>) = x.target_iter().copied().filter(keeps).unzip();
            assert!(got == x.iter().copied().filter(keeps).unzip());
            let got: (Vec<_>, Vec<_>) = x.target_iter().copied().unzip();
            assert!(got == x.iter().copied().unzip());
        },
    );
}

#[test]
fn a_chain_is_one_kernel_and_its_mapped_result_stays_on_the_device() {
    let x = Mapped::new(Vec::from_iter(0..5000_u32));
    let (total, counters) = omp::count(|| {
        let odd: Mapped<Vec<u32>> = x.target_iter().map(|x| x * 3).filter(|x| x % 2 == 1).collect();
        odd.target_iter().zip(&x).map(|(a, b)| u64::from(a + b)).sum::<u64>()
    });
    assert_eq!(total, (0..2500).map(|k| (2 * k + 1) * 3 + k).sum());
    assert_eq!((counters.launches, counters.bytes_to_device), (2, 0));
    assert!(counters.bytes_from_device <= 16, "{counters:?}");
}

#[test]
fn runs_of_any_length_are_reduced_in_order() {
    for longest in [1, 5, 200, 100_000] {
        let mut key = 0;
        let pair = |random: &mut fastrand::Rng, index| {
            key = (key + u32::from(random.usize(..longest) == 0)) % 3;
            (key, affine(random, index))
        };
        for_inputs(2560, pair, |pairs| {
            let runs = pairs.chunk_by(|a, b| a.0 == b.0);
            let want = Vec::from_iter(
                runs.map(|run| (run[0].0, run.iter().map(|it| it.1).reduce(compose).unwrap())),
            );
            assert_same(&pairs.target_iter().copied().reduce_by_key::<_, _, Vec<_>, _>(compose), &want);
        });
    }
}

#[test]
fn a_histogram_counts_few_bins_or_many() {
    for bins in [1, 4096, 4097] {
        for_inputs(
            FOLD,
            |random, _| random.usize(..bins + 5),
            |x| {
                let mut want = vec![0; bins];
                x.iter().filter(|&&bin| bin < bins).for_each(|&bin| want[bin] += 1);
                assert_same(
                    &x.target_iter().copied().filter(|&bin| bin < bins).histogram::<Vec<_>>(bins),
                    &want,
                );
            },
        );
    }
}

#[test]
#[ignore = "it needs a GPU with 16 GiB"]
fn more_items_than_32_bits_count() {
    const LEN: usize = (1 << 32) + 12_345;
    let all = || (0..LEN).into_target_iter();
    assert_eq!(all().filter(|k| k % 2 == 0).count(), LEN.div_ceil(2));
    assert_eq!(all().position_first(|k| k >= LEN - 2), Some(LEN - 2));
    assert_eq!(
        all().map(|k| [k, k + 1]).reduce_with(|a, b| [a[0], if a[1] == b[0] { b[1] } else { 0 }]),
        Some([0, LEN])
    );
    let rare: Vec<usize> = all().filter(|k| k % (1 << 28) == 5).collect();
    assert_eq!(rare, Vec::from_iter((5..LEN).step_by(1 << 28)));
    assert_eq!(all().map(|k| usize::from(k == 7)).histogram::<Vec<_>>(2), [LEN - 1, 1]);

    let mut bytes: Mapped<Vec<u8>> = all().map(|_| 1).collect();
    omp::scan::inclusive(&mut bytes, u8::wrapping_add);
    assert!(bytes.target_iter().enumerate().all(|(k, &byte)| byte == (k + 1) as u8));
    let before: Vec<usize> = bytes.target_iter().map(|&byte| byte.into()).histogram(256);
    bytes.target_sort();
    assert!(bytes.target_windows(2).all(|pair| pair[0] <= pair[1]));
    bytes.target_sort_by(|a, b| b.cmp(a));
    assert!(bytes.target_windows(2).all(|pair| pair[0] >= pair[1]));
    assert_eq!(bytes.target_iter().map(|&byte| byte.into()).histogram::<Vec<usize>>(256), before);
}
