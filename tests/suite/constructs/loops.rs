//! Loop headers, schedules and grids.

use crate::support::{THREADS, assert_mentions, panic_of};
use omp::prelude::*;

/// Defines a test that runs a loop under `target_teams_distribute_parallel_for`, under `parallel_for` and
/// serially. The header may use `$x` and `$y`, and the body writes `$y`.
macro_rules! like_serial {
    ($($name:ident: |$x:ident, $y:ident| for $pattern:pat in [$($header:tt)*] $body:block)*) => {$(
        #[test]
        #[offload]
        #[allow(unused_variables, clippy::needless_range_loop)]
        fn $name() {
            for len in [0, 1, 100] {
                let $x: Vec<i64> = (0..len).map(|i| i * i - 7).collect();
                let fresh = || vec![-1_i64; len as usize];
                let mut $y = fresh();
                for $pattern in $($header)* $body
                let expected = std::mem::replace(&mut $y, fresh());

                #[target_teams_distribute_parallel_for]
                for $pattern in $($header)* $body
                assert_eq!(std::mem::replace(&mut $y, fresh()), expected);

                #[target]
                {
                    #[parallel_for]
                    for $pattern in $($header)* $body
                }
                assert_eq!($y, expected);
            }
        }
    )*};
}

like_serial! {
    range: |x, y| for i in [0..x.len()] { y[i] = x[i] + 1; }
    inclusive_range: |x, y| for i in [1..=x.len()] { y[i - 1] = i as i64; }
    signed_range: |x, y| for i in [-3..x.len() as i32 - 3] { y[(i + 3) as usize] = i.into(); }
    stepped_and_reversed_range: |x, y| for (k, i) in [(1..x.len()).step_by(3).rev().enumerate()] { y[i] = k as i64; }
    zipped_with_an_endless_range: |x, y| for (out, n) in [y.iter_mut().zip(5_i64..)] { *out = n; }
    borrowed_vectors: |x, y| for (out, v) in [y.iter_mut().zip(&x)] { *out = 2 * v; }
    array_by_value: |x, y| for (out, v) in [y.iter_mut().zip([4, 5, 6])] { *out = v; }
    whole_borrow: |x, y| for out in [&mut y] { *out += 5; }
    skip_and_take: |x, y| for (i, (out, v)) in [y.iter_mut().rev().skip(2).zip(x.iter().copied().take(50)).enumerate()] { *out = v + i as i64; }
    chunks: |x, y| for (out, v) in [y.chunks_mut(7).zip(x.chunks(7))] { out.copy_from_slice(v); out.reverse(); }
    exact_chunks_and_windows: |x, y| for (out, v) in [y.chunks_exact_mut(3).zip(x.windows(2))] { out[2] = v[1] - v[0]; }
    sub_slice: |x, y| for (out, &v) in [y[x.len() / 2..].iter_mut().zip(x[..x.len() / 3].iter())] { *out = v; }
    continuing: |x, y| for (i, out) in [y.iter_mut().enumerate()] { if i % 3 == 0 { continue; } *out = x[i]; }
    tiles: |x, y| for mut tile in [y.tiles_mut(x.len().isqrt(), [4, 3])] {
        let ([top, left], [rows, columns]) = (tile.origin(), tile.shape());
        tile[[rows - 1, columns - 1]] = (100 * top + left) as i64;
    }
}

#[test]
#[offload]
fn ranges_reach_the_ends_of_their_types() {
    let (mut count, mut sum) = (0, 0_i64);
    #[target_teams_distribute_parallel_for(reduction(+: count, sum))]
    for i in i8::MIN..=i8::MAX {
        count += 1;
        sum += i64::from(i);
    }
    assert_eq!((count, sum), (256, -128));

    let top = u64::MAX - 3..=u64::MAX;
    let mut bits = 0_u64;
    #[target_teams_distribute_parallel_for(reduction(|: bits))]
    for i in top {
        bits |= 1 << (u64::MAX - i);
    }
    assert_eq!(bits, 0b1111);

    let mut bytes = [9; 4];
    #[target_teams_distribute_parallel_for]
    for (byte, n) in bytes.iter_mut().zip(254_u8..) {
        *byte = n;
    }
    assert_eq!(bytes, [254, 255, 0, 1]);
}

#[test]
#[offload]
fn collapse_goes_to_any_depth() {
    let (a, b, c, d) = (3_usize, 4, 5, 2);
    let mut y = vec![0; a * b * c * d];
    #[target_teams_distribute_parallel_for(collapse(4))]
    for i in 0..a {
        for j in (0..b).rev() {
            for k in 1..=c {
                for l in 0..d {
                    y[((l * c + k - 1) * b + j) * a + i] += 1000 * i + 100 * j + 10 * k + l;
                }
            }
        }
    }
    for (at, value) in y.into_iter().enumerate() {
        assert_eq!(value, 1000 * (at % a) + 100 * (at / a % b) + 10 * (at / a / b % c + 1) + at / a / b / c);
    }
}

#[test]
#[offload]
fn an_inner_header_is_not_evaluated_under_an_empty_loop() {
    let (n, mut y) = (std::hint::black_box(0_usize), [7]);
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n - 1 {
            y[i * (8 / n) + j] = 0;
        }
    }
    assert_eq!(y, [7]);
}

#[test]
#[offload]
fn every_grid_runs_each_iteration_once() {
    for (teams, threads) in THREADS.map(|threads| (3, threads)).into_iter().chain([(1, 1), (1100, 2)]) {
        for trips in [0, 1, 2500] {
            let mut seen = vec![[0; 3]; trips];
            #[target_teams_distribute_parallel_for(num_teams(teams), thread_limit(threads))]
            for entry in &mut seen {
                *entry = [entry[0] + 1, num_teams(), num_threads()];
            }
            assert!(seen.iter().all(|entry| *entry == [1, teams, threads]), "{teams} teams of {threads}");
        }
    }
}

#[test]
#[offload]
fn static_schedules_deal_out_as_openmp_says() {
    let mut owner = [(0, 0); 23];
    #[target_teams_distribute_parallel_for(
        num_teams(2),
        num_threads(3),
        dist_schedule(static, 5),
        schedule(static, 2)
    )]
    for entry in &mut owner {
        *entry = (team_num(), thread_num());
    }
    for (i, entry) in owner.into_iter().enumerate() {
        assert_eq!(entry, (i / 5 % 2, (i / 10 * 5 + i % 5) / 2 % 3), "iteration {i}");
    }

    let mut owner = [(0, 0); 12];
    #[target_teams_distribute_parallel_for(num_teams(2), num_threads(3), schedule(static))]
    for entry in &mut owner {
        *entry = (team_num(), thread_num());
    }
    assert_eq!(owner, std::array::from_fn(|i| (i / 6, i % 6 / 2)));

    let mut team = [0; 7];
    #[target_teams_distribute(num_teams(3), dist_schedule(static, 2))]
    for entry in &mut team {
        *entry = team_num();
    }
    assert_eq!(team, [0, 0, 1, 1, 2, 2, 0]);
}

#[test]
#[offload]
fn dynamic_and_guided_schedules_keep_chunks_whole() {
    for threads in THREADS {
        let (mut dynamic, mut guided) = (vec![[0; 2]; 1000], vec![0; 1000]);
        #[target(thread_limit(threads))]
        {
            #[parallel_for(schedule(dynamic, 8))]
            for entry in dynamic.iter_mut() {
                *entry = [entry[0] + 1, thread_num()];
            }
            #[parallel_for(schedule(guided), num_threads(40))]
            for i in 0..1000 {
                guided[i] += i;
            }
        }
        assert!(dynamic.chunks(8).all(|chunk| chunk.iter().all(|entry| *entry == [1, chunk[0][1]])));
        #[target_teams_distribute_parallel_for(thread_limit(threads), num_teams(3), schedule(guided, 4))]
        for i in 0..1000 {
            guided[i] += i;
        }
        #[target_teams_distribute_parallel_for(thread_limit(threads), num_teams(3), schedule(dynamic))]
        for i in 0..1000 {
            guided[i] += i;
        }
        assert_eq!(guided, Vec::from_iter((0..1000).map(|i| 3 * i)));
    }
}

#[offload]
fn launch(teams: i64, threads: i64, limit: i64, chunk: i32) -> usize {
    let mut most = 0;
    #[target_teams_distribute_parallel_for(
        num_teams(teams), num_threads(threads), thread_limit(limit), schedule(static, chunk), reduction(max: most)
    )]
    for _ in 0..4 {
        most = usize::max(most, num_threads());
    }
    most
}

#[test]
fn impossible_counts_state_the_limit() {
    assert_mentions(panic_of(|| launch(0, 1, 1, 1)), &["`num_teams`", "loops.rs", "is 0", "from 1 to"]);
    assert_mentions(panic_of(|| launch(1 << 40, 1, 1, 1)), &["`num_teams`", "from 1 to"]);
    assert_mentions(panic_of(|| launch(1, -2, 1, 1)), &["`num_threads`", "is -2", "from 1 to 1024"]);
    assert_mentions(panic_of(|| launch(1, 1025, 2000, 1)), &["`num_threads`", "is 1025", "from 1 to 1024"]);
    assert_mentions(panic_of(|| launch(1, 1, 0, 1)), &["`thread_limit`", "is 0", "from 1 to 1024"]);
    assert_mentions(panic_of(|| launch(1, 1, 1, 0)), &["chunk size must be at least 1", "loops.rs"]);
    assert_eq!(launch(1, 64, 5000, 1), 64);
    assert_eq!(launch(1, 64, 5, 1), 5);
}

#[test]
#[offload]
fn thread_limit_and_launch_bounds_clamp() {
    let (mut threads, limit) = ([0; 2], 100_000);
    #[target_teams_distribute_parallel_for(thread_limit(limit))]
    for i in 0..1 {
        threads[i] = num_threads();
    }
    #[target_teams_distribute_parallel_for(thread_limit(limit), launch_bounds(96, 2))]
    for i in 1..2 {
        threads[i] = num_threads();
    }
    assert_eq!(threads, [1024, 96]);
}

#[test]
#[offload]
fn unrolling_changes_no_result() {
    let mut y = [0; 5];
    #[target_teams_distribute_parallel_for]
    for (i, out) in y.iter_mut().enumerate() {
        #[unroll]
        for j in 0..3 {
            *out += j;
        }
        #[unroll(4)]
        for j in 0..i * 3 {
            *out += j;
        }
    }
    assert_eq!(y, [3, 6, 18, 39, 69]);
}

#[test]
#[offload]
fn a_header_borrows_through_a_reference_that_is_not_mut() {
    let (mut rows, mut data) = ([[0; 3]; 2], vec![0; 4]);
    #[target_teams_distribute]
    for row in rows.iter_mut() {
        #[parallel_for]
        for x in row.iter_mut() {
            *x = 1;
        }
    }
    let lent = &mut data;
    #[target_teams_distribute_parallel_for]
    for pair in lent.chunks_mut(2) {
        pair[1] = 2;
    }
    assert_eq!((rows, data), ([[1; 3]; 2], vec![0, 2, 0, 2]));
}
