//! `atomic` and `critical`.

use crate::support::{assert_mentions, panic_of};
use omp::prelude::*;

macro_rules! integers {
    ($($t:ident)*) => {$(
        #[test]
        #[offload]
        fn $t() {
            let mut x: [$t; 9] = [0, 0, !0, 0, 0, $t::MAX, $t::MIN, 1, 0];
            #[target_teams_distribute_parallel_for]
            for i in 0..1001_u32 {
                let v = (i % 100 + 1) as $t;
                #[atomic]
                x[0] += v;
                #[atomic(update, seq_cst)]
                x[1] = x[1] - v;
                #[atomic(release)]
                x[2] &= v | 64;
                #[atomic(acquire)]
                x[3] |= v;
                #[atomic(acq_rel)]
                x[4] ^= v;
                #[atomic]
                x[5] = x[5].min(v);
                #[atomic]
                x[6] = x[6].max(v);
                #[atomic]
                x[7] = $t::wrapping_mul(x[7], v | 1);
                #[atomic(write)]
                x[8] = 42;
            }
            let fold = |first: $t, combine: fn($t, $t) -> $t| (0..1001_u32).map(|i| (i % 100 + 1) as $t).fold(first, combine);
            let (sum, product) = (fold(0, $t::wrapping_add), fold(1, |a, b| a.wrapping_mul(b | 1)));
            assert_eq!(x, [sum, sum.wrapping_neg(), 64, 127, fold(0, |a, b| a ^ b), 1, 100, product, 42]);
        }
    )*};
}

mod on {
    use super::*;
    integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
}

#[test]
#[offload]
fn floats_keep_even_subnormal_sums() {
    let (mut single, mut double, mut tiny, mut most) = (0.0_f32, 0.0_f64, 0.0_f32, [0.0_f64]);
    #[target_teams_distribute_parallel_for]
    for i in 0..1000_u16 {
        #[atomic]
        single += f32::from(i);
        #[atomic]
        double -= f64::from(i);
        #[atomic]
        tiny += f32::from_bits(1);
        #[atomic]
        most[0] = most[0].max(i.into());
    }
    assert_eq!((single, double, tiny.to_bits(), most), (499_500.0, -499_500.0, 1000, [999.0]));
}

#[test]
#[offload]
fn capture_hands_out_each_value_once() {
    let (mut next, mut before, mut after) = (vec![0_u32, 0, 0], vec![0; 500], vec![[0; 2]; 500]);
    #[target_teams_distribute_parallel_for]
    for (before, after) in before.iter_mut().zip(&mut after) {
        #[atomic(capture)]
        {
            *before = next[0];
            next[0] += 1;
        }
        #[atomic(capture)]
        {
            next[1] += 2;
            after[0] = next[1];
        }
        #[atomic(capture)]
        {
            after[1] = next[2];
            next[2] = *before + 1;
        }
    }
    let sorted = |mut values: Vec<u32>| {
        values.sort_unstable();
        values
    };
    assert_eq!(sorted(before), Vec::from_iter(0..500));
    assert_eq!(sorted(after.iter().map(|pair| pair[0]).collect()), Vec::from_iter((1..=500).map(|i| 2 * i)));
    assert_eq!(sorted(after.iter().map(|pair| pair[1]).chain([next[2]]).collect()), Vec::from_iter(0..=500));
}

#[test]
#[offload]
fn compare_has_one_winner_for_each_element() {
    let (mut owner, mut is_taken, mut wins, mut losses, mut seen) = (vec![-1_i32; 10], false, 0, 0, 0);
    #[target_teams_distribute_parallel_for(reduction(+: wins, losses, seen))]
    for i in 0..400 {
        let k = i as usize % 10;
        #[atomic(compare)]
        if owner[k] == -1 {
            owner[k] = i;
            wins += 1;
        } else {
            losses += 1;
        }
        #[atomic(read)]
        let winner = owner[k];
        seen += i32::from(winner % 10 == i % 10);
        let was_taken;
        #[atomic(capture, compare)]
        {
            was_taken = is_taken;
            if !is_taken {
                is_taken = true;
            }
        }
        wins += 100 * i32::from(!was_taken);
    }
    assert_eq!((wins, losses, seen, is_taken), (110, 390, 400, true));
}

#[test]
#[offload]
fn a_capture_and_the_rest_of_its_compare_keep_their_order() {
    let (mut x, mut seen) = (vec![1_u32], [[0; 2]]);
    #[target_teams_distribute_parallel_for]
    for seen in &mut seen {
        let mut v;
        #[atomic(capture, compare)]
        {
            v = x[0];
            if x[0] == 1 {
                x[0] = 2;
                seen[0] = v;
            }
        }
        #[atomic(capture, compare)]
        {
            if x[0] == 2 {
                x[0] = 3;
                seen[1] = v;
            }
            v = x[0];
        }
        seen[1] += 10 * v;
    }
    assert_eq!(seen, [[1, 31]]);
}

#[derive(Clone, Copy, Map)]
struct Cell {
    is_wall: bool,
    visits: u32,
}

#[offload]
fn count_into(bins: &mut [u32; 4], keys: std::ops::Range<usize>) {
    #[parallel_for]
    for key in keys {
        #[atomic]
        bins[key % 4] += 1;
    }
}

#[test]
#[offload]
fn targets_may_be_fields_rows_and_locals() {
    let (mut cells, mut grid, mut totals) =
        (vec![Cell { is_wall: true, visits: 0 }; 3], vec![vec![0_u64; 2]; 2], [[0; 4]; 2]);
    #[target_teams_distribute]
    for (team, total) in totals.iter_mut().enumerate() {
        let mut bins = [0; 4];
        count_into(&mut bins, 0..100 + team);
        #[parallel_for]
        for i in 0..60 {
            // Nested, so the bins are on this thread's own stack.
            let mut own = [0; 4];
            count_into(&mut own, 0..8);
            #[atomic]
            cells[i % 3].visits += own[0];
            #[atomic]
            grid[team][i % 2] += 1;
        }
        #[atomic]
        bins[3] += 1000;
        *total = bins;
    }
    assert!(cells.iter().all(|cell| cell.is_wall && cell.visits == 80));
    assert_eq!((grid, totals), (vec![vec![30; 2]; 2], [[25, 25, 25, 1025], [26, 25, 25, 1025]]));
}

#[target]
fn keep_largest(x: &[u32], top: &mut [u32], calls: &mut u32) {
    #[teams_distribute_parallel_for(thread_limit(64), num_teams(4))]
    for &v in x {
        #[critical(top, calls)]
        {
            *calls += 1;
            assert!(v != 0, "a zero came up");
            if v > top[0] {
                top[0] = v;
                top.sort_unstable();
            }
        }
    }
}

#[test]
fn critical_lets_one_thread_in_at_a_time() {
    let (x, mut top, mut calls) = (Vec::from_iter((0..500).map(|i| i * 7 % 500 + 1)), [0; 3], 0);
    keep_largest(&x, &mut top, &mut calls);
    assert_eq!((top, calls), ([498, 499, 500], 500));
}

#[test]
fn a_panic_in_critical_does_not_hang_the_waiters() {
    let x = Vec::from_iter((0..500).map(|i| (i + 400) % 500));
    assert_mentions(panic_of(|| keep_largest(&x, &mut [0; 3], &mut 0)), &["a zero came up", "atomics.rs"]);
}

#[test]
#[offload]
fn critical_guards_a_teams_locals_and_the_kernels_variables_together() {
    let (mut all, mut each) = ((0_u32, 0_u64), [0; 3]);
    #[target_teams_distribute(thread_limit(40))]
    for each in &mut each {
        let mut count = 0;
        #[parallel_for]
        for i in 0..50 {
            #[critical(all, count)]
            {
                all = (all.0 + 1, all.1 + i);
                count += 1;
            }
        }
        *each = count;
    }
    assert_eq!((all, each), ((150, 3 * 49 * 25), [50; 3]));
}

fn deposit(rho: &[Atomic<f64>], counts: &[Atomic<u32>], place: f64) {
    let cell = place as usize;
    rho[cell].fetch_add(1.0 - place.fract());
    rho[cell + 1].fetch_add(place.fract());
    counts[cell].fetch_add(1);
}

#[test]
#[offload]
fn a_helper_updates_what_the_loop_passes_as_atomic() {
    let places = Vec::from_iter((0..999).map(|i| f64::from(i * 7 % 32) / 8.0));
    let (mut rho, mut counts) = (vec![0.0; 5], [0; 4]);
    let (mut serial_rho, mut serial_counts) = (rho.clone(), counts);
    places.iter().for_each(|&place| deposit(serial_rho.as_atomic(), serial_counts.as_atomic(), place));
    #[target_teams_distribute_parallel_for]
    for &place in &places {
        deposit(rho.as_atomic(), counts.as_atomic(), place);
    }
    assert_eq!((&rho, counts), (&serial_rho, serial_counts));

    let in_team = #[target(thread_limit(40))]
    {
        let (mut rho, mut counts) = ([0.0; 5], [0; 4]);
        #[parallel_for]
        for &place in places.iter() {
            let mut own = [0.0; 5];
            deposit(own.as_atomic(), counts.as_atomic(), place);
            (0..5).for_each(|cell| _ = rho.as_atomic()[cell].fetch_add(own[cell]));
        }
        (rho, counts)
    };
    assert_eq!((&in_team.0[..], in_team.1), (&serial_rho[..], serial_counts));
}

#[test]
#[offload]
fn every_method_of_an_atomic_is_indivisible() {
    let (mut integers, mut floats, mut swapped) =
        ([0, 0, -1, 0, 0, 0, 0, 1_i32], [f32::NAN, f32::NAN, 0.0], [0_u8]);
    let mut sum = 0;
    #[target_teams_distribute_parallel_for(reduction(+: sum))]
    for i in 1..=200 {
        let [sub, or, and, xor, min, max, stored, product] = integers.as_atomic() else { unreachable!() };
        sub.fetch_sub(i);
        or.fetch_or(i);
        and.fetch_and(!i);
        xor.fetch_xor(i);
        min.fetch_min(-i);
        max.fetch_max(i);
        stored.store(stored.load() | 7);
        product.update(|old| old * 3 % 1009);
        let floats = floats.as_atomic();
        floats[0].fetch_min(i as f32);
        floats[1].fetch_max(i as f32);
        floats[2].fetch_sub(0.5);
        sum += u32::from(swapped.as_atomic()[0].swap(i as u8));
    }
    let power = (0..200).fold(1, |old, _| old * 3 % 1009);
    assert_eq!((integers, floats), ([-20100, 255, -256, 200, -200, 200, 7, power], [1.0, 200.0, -100.0]));
    assert_eq!(sum + u32::from(swapped[0]), 20100);
}
