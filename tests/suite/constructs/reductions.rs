//! Reductions, in a team and across teams; and scans.

use crate::support::{THREADS, assert_mentions, panic_of, random_floats};
use num_complex::Complex;
use num_traits::Num;
use omp::prelude::*;

macro_rules! integers {
    ($($t:ident)*) => {$(
        #[test]
        #[offload]
        fn $t() {
            let x: Vec<$t> = (0..300_u32).map(|i| (i.wrapping_mul(0x9e37_79b9) as i32 as i128 * 0x1_0000_0003 | 0x11) as $t).collect();
            let (mut sum, mut product, mut all, mut any, mut odd): ($t, $t, $t, $t, $t) = (1, 3, !0, 2, 4);
            let (mut least, mut most) = ($t::MAX, $t::MIN);
            #[target_teams_distribute_parallel_for(
                reduction(+: sum), reduction(*: product), reduction(&: all), reduction(|: any), reduction(^: odd),
                reduction(min: least), reduction(max: most)
            )]
            for &v in &x {
                sum = sum.wrapping_add(v);
                product = product.wrapping_mul(v);
                all &= v;
                any = any | v;
                odd = v ^ odd;
                least = least.min(v);
                most = std::cmp::max(most, v);
            }
            let fold = |first: $t, combine: fn($t, $t) -> $t| x.iter().copied().fold(first, combine);
            assert_eq!([sum, product], [fold(1, $t::wrapping_add), fold(3, $t::wrapping_mul)]);
            assert_eq!([all, any, odd], [fold(!0, |a, b| a & b), fold(2, |a, b| a | b), fold(4, |a, b| a ^ b)]);
            assert_eq!([least, most], [fold($t::MAX, $t::min), fold($t::MIN, $t::max)]);
        }
    )*};
}

#[allow(clippy::assign_op_pattern, clippy::precedence)]
mod on {
    use super::*;
    integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
}

#[test]
#[offload]
fn floats_and_booleans() {
    let x = [2.0_f32, -0.5, f32::NAN, 4.0, 0.25];
    let (mut sum, mut product, mut least, mut most) = (1.0_f64, 3.0_f32, f32::NAN, 0.0_f64);
    let (mut all, mut any) = (true, false);
    #[target_teams_distribute_parallel_for(reduction(+: sum) reduction(*: product) reduction(min: least) reduction(max: most) reduction(&&: all) reduction(||: any))]
    for v in x.iter() {
        least = least.min(*v);
        most = f64::max(most, (*v).into());
        all = all && *v > 0.0;
        any = any || v.is_nan();
        any |= *v > 100.0;
        if !v.is_nan() {
            sum = sum + f64::from(*v) + 1.0;
            product *= v;
        }
    }
    assert_eq!((sum, product, least, most, all, any), (10.75, -3.0, -0.5, 4.0, false, true));
}

#[test]
#[offload]
fn a_lazy_operator_guards_the_operands_after_it() {
    let (x, mut all, mut any) = (vec![4, 0, 2], true, false);
    #[target_teams_distribute_parallel_for(reduction(&&: all), reduction(||: any))]
    for i in 0..x.len() {
        all = all && i + 1 < x.len() && x[i + 1] >= 0;
        any = any || x[i] == 0 || 8 / x[i] > 9 || 8 % x[i] != 0;
    }
    assert_eq!((all, any), (false, true));
}

#[test]
#[offload]
fn partial_sums_may_overflow_where_the_serial_ones_do_not() {
    let (x, mut sum) = ([i32::MAX, -i32::MAX, i32::MAX, -i32::MAX], 0);
    #[target_teams_distribute_parallel_for(reduction(+: sum), num_teams(1), num_threads(2), schedule(static, 1))]
    for v in &x {
        sum += v;
    }
    assert_eq!(sum, 0);
}

#[target]
fn dot<T: Pod + Num + Send + Sync>(x: &[T], y: &[T], teams: usize, threads: usize) -> T {
    let mut sum = T::zero();
    #[teams_distribute_parallel_for(reduction(+: sum), num_teams(teams), thread_limit(threads))]
    for (&x, &y) in x.iter().zip(y) {
        sum = sum + x * y;
    }
    sum
}

#[test]
fn generic_and_complex_types_on_every_grid() {
    let x = Vec::from_iter((0..1500).map(|i| Complex::new(f64::from(i), 1.0)));
    for (teams, threads) in THREADS.map(|threads| (2, threads)).into_iter().chain([(1100, 3)]) {
        for len in [0, 1, 1500] {
            assert_eq!(
                dot(&x[..len], &x, teams, threads),
                x[..len].iter().map(|v| v * v).sum(),
                "{teams} teams of {threads}"
            );
        }
    }
}

#[test]
fn a_float_sum_repeats_for_a_given_grid() {
    let x = random_floats(1, 5000);
    let first = dot(&x, &x, 7, 65);
    for seed in 0..5 {
        omp::Device::current().simulator().inspect(|sim| sim.set_seed(seed));
        assert_eq!(dot(&x, &x, 7, 65).to_bits(), first.to_bits());
    }
}

#[test]
fn four_host_threads_reduce_at_once() {
    std::thread::scope(|scope| {
        for n in 1..=4_u64 {
            scope.spawn(move || {
                (0..20).for_each(|_| assert_eq!(dot(&vec![n; 999], &[1; 999], 5, 33), 999 * n))
            });
        }
    });
}

fn lesser(a: (f32, u8, usize), b: (f32, u8, usize)) -> (f32, u8, usize) {
    if b < a { b } else { a }
}

#[test]
#[offload]
fn a_user_defined_reduction_finds_the_least_and_its_index() {
    let (x, none) = (random_floats(2, 777), (f32::INFINITY, 0, usize::MAX));
    let expected = x.iter().enumerate().map(|(i, &v)| (v, 1, i)).fold(none, lesser);
    let (mut across, mut within) = (none, none);
    #[target_teams_distribute_parallel_for(reduction(with(lesser, none): across), thread_limit(65))]
    for (i, &v) in x.iter().enumerate() {
        across = lesser(across, (v, 1, i));
    }
    #[target(thread_limit(65))]
    {
        #[parallel_for(reduction(with(lesser, none): within))]
        for (i, &v) in x.iter().enumerate() {
            within = lesser(within, (v, 1, i));
        }
    }
    assert_eq!([across, within], [expected; 2]);
}

/// Composes affine maps: associative, and not commutative.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

#[test]
#[offload]
fn a_user_defined_reduction_keeps_the_order_of_the_iterations() {
    let (map, start) = (|i: usize| [2 * i as u32 + 3, i as u32], [5, 6]);
    let serial = |count| (0..count).map(map).fold(start, compose);
    let (mut plain, mut reversed, mut dealt, mut nested, mut each, mut block) =
        (start, start, start, start, [start; 2], start);
    #[target_teams_distribute_parallel_for(reduction(with(compose, [1, 0]): plain, reversed), collapse(2))]
    for i in 0..20 {
        for j in 0..70 {
            plain = compose(plain, map(70 * i + j));
            reversed = compose(map(70 * i + j), reversed);
        }
    }
    assert_eq!([plain, reversed], [serial(1400), (0..1400).map(map).fold(start, |s, e| compose(e, s))]);
    #[target_teams_distribute_parallel_for(reduction(with(compose, [1, 0]): dealt, each), dist_schedule(static, 5), schedule(dynamic, 2))]
    for i in 0..500 {
        dealt = compose(dealt, map(i));
        each[i % 2] = compose(each[i % 2], map(i / 2));
    }
    assert_eq!((dealt, each), (serial(500), [serial(250); 2]));
    // No result depends on the identity.
    #[target_teams_distribute(reduction(with(compose, [9, 9]): nested), num_teams(3), thread_limit(65))]
    for i in 0..7 {
        nested = compose(nested, map(100 * i));
        #[parallel_for(reduction(with(compose, [9, 9]): nested), schedule(static, 1))]
        for j in 1..100 {
            nested = compose(nested, map(100 * i + j));
        }
    }
    #[target_teams_parallel(reduction(with(compose, [1, 0]): block), num_teams(3), num_threads(33))]
    {
        block = compose(block, map(33 * team_num() + thread_num()));
    }
    assert_eq!([nested, block], [serial(700), serial(99)]);
}

#[test]
#[offload]
fn arrays_are_reduced_element_by_element() {
    let keys = Vec::from_iter((0..3000_usize).map(|i| i * i % 600));
    let count = |modulus: usize, first: u32| {
        Vec::from_iter(
            (0..modulus).map(|k| first + keys.iter().filter(|&key| key % modulus == k).count() as u32),
        )
    };
    let (mut bins, mut most) = (Mapped::new(vec![1_u32; 300]), [0; 5]);
    #[target_teams_distribute_parallel_for(reduction(+: bins[..256]), reduction(max: most))]
    for &key in &keys {
        bins[key % 256] += 1;
        let k = key % most.len();
        most[k] = most[k].max(key);
    }
    assert_eq!((&bins[..256], &bins[256..]), (&count(256, 1)[..], &[1; 44][..]));
    assert_eq!(most, std::array::from_fn(|k| *keys.iter().filter(|&key| key % 5 == k).max().unwrap_or(&0)));

    // The second is too large for a thread's stack.
    for modulus in [7, 600] {
        let mut bins = vec![0_u32; modulus];
        #[target]
        {
            #[parallel_for(reduction(+: bins))]
            for &key in &keys {
                bins[key % modulus] += 1;
            }
        }
        #[target_teams_distribute(reduction(+: bins))]
        for &key in &keys {
            bins[key % modulus] += 1;
        }
        assert_eq!(bins, Vec::from_iter(count(modulus, 0).iter().map(|count| 2 * count)));
    }

    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for(reduction(+: bins[..256]))]
        for i in 256..257 {
            bins[i] += 1;
        }
    });
    assert_mentions(message, &["`bins[256]` is outside the mapped section", "reductions.rs"]);
}

#[derive(Default)]
struct Totals {
    mass: u64,
}

#[test]
#[offload]
fn teams_and_their_threads_reduce_one_variable() {
    for threads in THREADS {
        let (mut totals, energy) = (Totals::default(), &mut 5_u64);
        #[target_teams_distribute(reduction(+: totals.mass, *energy), num_teams(3), thread_limit(threads))]
        for i in 0..5_u64 {
            *energy += 1;
            #[parallel_for(reduction(+: totals.mass))]
            for j in 0..70 {
                totals.mass += i * j;
            }
        }
        assert_eq!((totals.mass, *energy), (10 * 69 * 35, 10));
    }
}

#[test]
#[offload]
fn every_thread_of_a_block_takes_part() {
    let mut threads = 0;
    #[target_teams_parallel(reduction(+: threads), num_teams(3), num_threads(33))]
    {
        threads += 1;
    }
    assert_eq!(threads, 99);
}

#[test]
fn scans_keep_their_operands_in_order() {
    for len in [0, 1, 16, 17, 256, 257, 5000] {
        let x = Vec::from_iter((0..len).map(|i| [2 * i + 3, i]));
        let mut sums = x.clone();
        (1..sums.len()).for_each(|i| sums[i] = compose(sums[i - 1], sums[i]));
        let (mut inclusive, mut exclusive) = (x.clone(), Mapped::new(x));
        omp::scan::inclusive(&mut inclusive, compose);
        omp::scan::exclusive(&mut exclusive, [5, 6], compose);
        assert_eq!(inclusive, sums);
        assert_eq!(
            exclusive,
            Vec::from_iter([[1, 0]].iter().chain(&sums).take(sums.len()).map(|&sum| compose([5, 6], sum)))
        );
    }
}

#[test]
#[offload]
fn a_closure_in_the_clause_stands_for_what_it_does() {
    let (mut sum, mut most, mut last) = (0.5, 0_u32, 0);
    #[target_teams_distribute_parallel_for(
        reduction(with(|a, b| a + b, 0.0): sum),
        reduction(with(|a: u32, b| a.max(b), 0): most),
        reduction(with(|a, b| later(a, b), 0): last)
    )]
    for i in 0..100 {
        sum += f64::from(i);
        most = most.max(i % 17);
        last = later(last, i % 3);
    }
    fn later(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { b }
    }
    assert_eq!((sum, most, last), (4950.5, 16, 2));
}
