//! Generic kernels with only straight code between their regions, which an NVIDIA GPU runs on every thread.

use crate::support::{THREADS, assert_mentions, panic_of};
use omp::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[offload]
fn step(row: &mut [u32], round: u32) {
    let (before, last) = (row[0], row[99]);
    row[0] = before.wrapping_mul(3).wrapping_add(round);
    #[parallel_for]
    for (i, out) in row.iter_mut().enumerate() {
        *out = out.wrapping_add(before ^ last).wrapping_add(i as u32);
    }
    if row[50].is_multiple_of(2) {
        row[99] ^= row[0];
    }
}

#[test]
#[offload]
fn the_main_thread_writes_once_and_in_order_with_its_regions() {
    for threads in THREADS {
        let mut expected = Vec::from_iter(0..700);
        let mut y = expected.clone();
        expected.chunks_mut(100).for_each(|row| (0..50).for_each(|round| step(row, round)));
        #[target_teams_distribute(thread_limit(threads), num_teams(3))]
        for row in y.chunks_mut(100) {
            for round in 0..50 {
                step(row, round);
            }
        }
        assert_eq!(y, expected, "{threads} threads");
    }
}

#[test]
#[offload]
fn an_atomic_between_regions_happens_once() {
    for threads in THREADS {
        let (mut y, mut total) = (vec![1_u32; 9 * 40], [0_u32]);
        #[target_teams_distribute(thread_limit(threads), num_teams(2))]
        for row in y.chunks_mut(40) {
            let mut sum = 0;
            #[parallel_for(reduction(+: sum))]
            for v in row.iter() {
                sum += v;
            }
            #[atomic]
            total[0] += sum;
            #[parallel_for]
            for out in row.iter_mut() {
                *out = sum;
            }
        }
        assert_eq!((total, y), ([9 * 40], vec![40; 9 * 40]), "{threads} threads");
    }
}

#[inline(never)]
fn count(counters: &[&AtomicU32], which: usize) {
    counters[which].fetch_add(1, Relaxed);
}

#[test]
#[offload]
fn a_local_is_shared_however_a_region_writes_it() {
    for threads in THREADS {
        let mut y = [[0_u32; 4]; 5 * 70];
        #[target_teams_distribute(thread_limit(threads), num_teams(2))]
        for row in y.chunks_mut(70) {
            let (mut locked, mut added, direct, even, odd) =
                (1, 2, AtomicU32::new(3), AtomicU32::new(4), AtomicU32::new(5));
            #[parallel_for]
            for i in 0..70 {
                #[critical(locked)]
                {
                    locked += 1;
                }
                #[atomic]
                added += 2;
                direct.fetch_add(3, Relaxed);
                count(&[&even, &odd], i % 2);
            }
            let seen = [locked, added, direct.into_inner(), even.into_inner() * odd.into_inner()];
            #[parallel_for]
            for out in row.iter_mut() {
                *out = seen;
            }
        }
        assert_eq!(y, [[71, 142, 213, 39 * 40]; 5 * 70], "{threads} threads");
    }
}

#[test]
#[offload]
fn arrays_are_filled_anew_for_each_iteration() {
    for threads in THREADS {
        let mut y = vec![7_u32; 6 * 301];
        #[target_teams_distribute(thread_limit(threads), num_teams(2))]
        for (team, row) in y.chunks_mut(301).enumerate() {
            // The last is beyond what team memory is given.
            let (mut bytes, mut rows, mut large) = ([team as u8; 301], [[0_u32; 43]; 7], [0_u32; 3011]);
            row[team..].fill(0);
            #[parallel_for]
            for i in 0..301 {
                bytes[i] += 1;
                large[10 * i + 10] += 100;
            }
            #[parallel_for(collapse(2))]
            for r in 0..7 {
                for c in 0..43 {
                    rows[r][c] += 1000;
                }
            }
            #[parallel_for]
            for i in 0..301 {
                row[i] += u32::from(bytes[300 - i]) + large[3010 - 10 * i] + rows[i % 7][i / 7];
            }
        }
        let expected = (0..6 * 301).map(|at| 1101 + at / 301 + if at % 301 < at / 301 { 7 } else { 0 });
        assert_eq!(y, Vec::from_iter(expected), "{threads} threads");
    }
}

#[target(thread_limit(threads))]
fn running_sums(threads: usize, y: &mut [u32], stop: u32) -> u32 {
    y[0] += 1;
    if y[0] != stop {
        #[parallel_for]
        for out in y.iter_mut() {
            *out += 1;
        }
    }
    for i in 1..y.len() {
        y[i] += y[i - 1];
    }
    y[y.len() - 1]
}

#[test]
fn what_follows_the_last_region_runs_once() {
    for threads in THREADS {
        assert_eq!(
            [1, 0].map(|stop| running_sums(threads, &mut [0; 90], stop)),
            [1, 91],
            "{threads} threads"
        );
    }
}

#[test]
#[offload]
fn a_region_that_is_dead_code_leaves_the_main_thread_alone() {
    let (mut y, mut count) = ([1; 3 * 64], [0]);
    #[target_teams_distribute]
    for row in y.chunks_mut(64) {
        let len = row.len().min(64);
        #[atomic]
        count[0] += 1;
        if len > 100 {
            #[parallel_for]
            for out in row.iter_mut() {
                *out += len;
            }
        }
    }
    assert_eq!((y, count), ([1; 3 * 64], [3]));
}

#[target(thread_limit(threads))]
fn fail_twice(threads: usize, y: &mut [u32], limit: u32) {
    for round in 0..limit {
        #[parallel_for]
        for (i, out) in y.iter_mut().enumerate() {
            *out += 1;
            assert!(i != 69 || *out != 3, "the region failed");
        }
        assert!(round != 2, "the main thread failed");
    }
}

#[test]
fn a_regions_panic_comes_before_the_main_threads_next() {
    for threads in THREADS {
        assert_mentions(panic_of(|| fail_twice(threads, &mut [0; 70], 9)), &["the region failed"]);
        assert_mentions(panic_of(|| fail_twice(threads, &mut [0; 69], 9)), &["the main thread failed"]);
    }
}
