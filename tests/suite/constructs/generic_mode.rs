//! Kernels whose main thread starts parallel regions.

use crate::support::{THREADS, assert_mentions, panic_of};
use omp::prelude::*;

#[inline(never)]
fn opaque() {
    std::hint::black_box(());
}

/// Before a region, a call that is not inlined keeps the kernel's state machine.
#[inline(always)]
fn keep_state_machine_if<const KEEP: bool>() {
    if KEEP {
        opaque();
    }
}

/// Runs a function on a kernel with its state machine, and on one without.
macro_rules! in_both_forms {
    ($($name:ident = $check:ident;)*) => {$(
        #[test]
        fn $name() {
            $check::<true>();
            $check::<false>();
        }
    )*};
}

in_both_forms! {
    regions_may_stand_in_loops_branches_and_called_functions = check_placement;
    the_queries_follow_the_nesting = check_queries;
    no_panic_hangs_the_team = check_panics;
}

#[offload]
fn add_index(y: &mut [usize]) {
    #[parallel_for]
    for i in 0..y.len() {
        y[i] += i;
    }
}

#[offload]
fn check_placement<const KEEP: bool>() {
    for threads in THREADS {
        let mut y = vec![0; 3 * 70];
        #[target_teams_distribute(thread_limit(threads), num_teams(2))]
        for (row, y) in y.chunks_mut(70).enumerate() {
            keep_state_machine_if::<KEEP>();
            for round in 0..4 {
                if (round + row) % 2 == 0 {
                    add_index(y);
                } else {
                    let first = y[69];
                    #[parallel_for]
                    for out in y.iter_mut() {
                        *out += first;
                    }
                }
            }
        }
        let expected = (0..3 * 70).map(|at| 2 * (at % 70) + if at / 70 % 2 == 0 { 4 * 69 } else { 69 });
        assert_eq!(y, Vec::from_iter(expected), "{threads} threads");
    }
}

#[test]
#[offload]
fn workers_read_and_write_the_main_threads_locals() {
    let mut sums = [0; 5];
    #[target_teams_distribute(thread_limit(33))]
    for (team, sum) in sums.iter_mut().enumerate() {
        // The second is larger than any GPU's team memory.
        let (mut small, mut large, scale) = ([0; 40], [0_u32; 60_000], team + 1);
        add_index(&mut small);
        #[parallel_for]
        for i in 0..600 {
            large[100 * i] = (small[i % 40] * scale) as u32;
        }
        *sum = large.iter().step_by(50).sum::<u32>();
    }
    assert_eq!(sums, [1, 2, 3, 4, 5].map(|scale| scale * 15 * 39 * 20));
}

fn position() -> [usize; 3] {
    [omp::level(), thread_num(), num_threads()]
}

#[offload]
fn positions_of_two(seen: &mut [[usize; 3]]) {
    #[parallel_for(num_threads(2), schedule(static, 1))]
    for entry in seen {
        *entry = position();
    }
}

#[offload]
fn check_queries<const KEEP: bool>() {
    let (mut two, mut nested, mut serial) = ([[9; 3]; 4], [[[9; 3]; 2]; 3], [[9; 3]; 2]);
    let outside = #[target(thread_limit(5))]
    {
        keep_state_machine_if::<KEEP>();
        positions_of_two(&mut two);
        #[parallel_for(schedule(static, 1))]
        for entry in nested.iter_mut() {
            positions_of_two(&mut entry[..1]);
            entry[1] = position();
        }
        #[parallel_for(if(omp::thread_limit() > 5))]
        for entry in serial.iter_mut() {
            positions_of_two(std::slice::from_mut(entry));
        }
        (position(), team_num(), num_teams())
    };
    assert_eq!(outside, ([0, 0, 1], 0, 1));
    assert_eq!(two, [[1, 0, 2], [1, 1, 2], [1, 0, 2], [1, 1, 2]]);
    assert_eq!(nested, [0, 1, 2].map(|thread| [[2, 0, 1], [1, thread, 5]]));
    assert_eq!(serial, [[2, 0, 1]; 2]);

    positions_of_two(&mut two);
    assert_eq!((two, position()), ([[1, 0, 1]; 4], [0, 0, 1]));
}

#[offload]
fn halve(y: &mut [usize]) {
    if y.len() > 4 {
        let (left, right) = y.split_at_mut(y.len() / 2);
        halve(left);
        halve(right);
    }
    let add = y.len();
    #[parallel_for]
    for out in y {
        *out += add;
    }
}

#[test]
#[offload]
fn regions_in_recursive_functions_are_right() {
    let mut y = [0; 16];
    #[target]
    {
        halve(&mut y);
    }
    assert_eq!(y, [16 + 8 + 4; 16]);
}

/// Panics in the main thread at stage 1, in a worker at stage 2, and in the middle of a reduction at stage 3.
#[target(thread_limit(threads))]
fn fail_at<const KEEP: bool>(stage: u32, threads: usize, y: &mut [u32]) -> u32 {
    keep_state_machine_if::<KEEP>();
    #[parallel_for]
    for out in y.iter_mut() {
        *out = 1;
    }
    assert!(stage != 1, "the main thread failed");
    #[parallel_for]
    for (i, out) in y.iter_mut().enumerate() {
        assert!(stage != 2 || i != 40 || *out != 1, "a worker failed after the first region");
    }
    let mut sum = 0;
    #[parallel_for(reduction(+: sum))]
    for (i, v) in y.iter().enumerate() {
        assert!(stage != 3 || i != 33, "an operand failed");
        sum += v;
    }
    assert!(sum == 70, "half a reduction was used");
    sum
}

fn check_panics<const KEEP: bool>() {
    for threads in THREADS {
        for (stage, message) in [
            (1, "the main thread failed"),
            (2, "a worker failed after the first region"),
            (3, "an operand failed"),
        ] {
            assert_mentions(
                panic_of(|| fail_at::<KEEP>(stage, threads, &mut [0; 70])),
                &[message, "generic_mode.rs", "kernel fail_at"],
            );
        }
        assert_eq!(fail_at::<KEEP>(0, threads, &mut [0; 70]), 70);
    }
}

#[target]
fn with_threads(threads: i32) -> usize {
    let mut seen = 0;
    #[parallel_for(num_threads(threads), reduction(max: seen))]
    for _ in 0..1 {
        seen = usize::max(seen, num_threads());
    }
    seen
}

#[test]
fn a_region_refuses_an_impossible_number_of_threads() {
    assert_mentions(
        panic_of(|| with_threads(0)),
        &["`num_threads` is 0", "from 1 to 1024", "generic_mode.rs"],
    );
    assert_mentions(panic_of(|| with_threads(1025)), &["`num_threads` is 1025", "from 1 to 1024"]);
    assert_eq!(with_threads(1), 1);
}

#[target]
fn parse_digit(text: &[u8], at: usize) -> Result<u8, Option<u8>> {
    let byte = *text.get(at).ok_or(None)?;
    if !byte.is_ascii_digit() {
        return Err(Some(byte));
    }
    Ok(byte - b'0')
}

#[test]
fn a_function_returns_its_value_from_anywhere() {
    assert_eq!([0, 1, 2].map(|at| parse_digit(b"7x", at)), [Ok(7), Err(Some(b'x')), Err(None)]);
}

#[test]
#[offload]
fn another_crate_has_regions_kernels_and_thread_numbers() {
    let (mut region, mut spmd, mut squares) = ([[9; 2]; 3], [[9; 2]; 40], [3_u16, 4]);
    #[target(thread_limit(5))]
    {
        omp_test_library::positions(&mut region);
    }
    #[target_teams_distribute_parallel_for(num_teams(1), num_threads(40))]
    for entry in &mut spmd {
        *entry = omp_test_library::position();
    }
    omp_test_library::square(&mut squares);
    assert_eq!(
        (region, spmd, squares),
        ([[0, 2], [1, 2], [0, 2]], std::array::from_fn(|i| [i, 40]), [9, 16])
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has device code")]
fn just_the_kernels_with_straight_code_lose_their_state_machine() {
    let forms = |part: &str| {
        let kernels = omp_abi::image::embedded().iter().filter(|kernel| kernel.ptx().is_some());
        let named = kernels.filter(|kernel| kernel.name.contains(part));
        Vec::from_iter(named.map(|kernel| (kernel.name, kernel.workers == omp_abi::image::Workers::Wait)))
    };
    for part in ["check_placement<", "fail_at<", "phases::ar", "phases::running", "phases::the"] {
        let found = forms(part);
        assert!(!found.is_empty(), "{part}: {found:?}");
        assert!(found.iter().all(|&(name, has)| has == name.ends_with("<true>")), "{found:?}");
    }
}

#[target]
fn through_a_tile(a: &[f32], b: &mut [f32]) {
    #[teams_distribute]
    for (a, b) in a.chunks_exact(1024).zip(b.chunks_exact_mut(1024)) {
        let mut tile = [[0.0; 33]; 32];
        #[parallel_for(collapse(2))]
        for y in 0..32 {
            for x in 0..32 {
                tile[y][x] = a[32 * y + x];
            }
        }
        #[parallel_for]
        for at in 0..1024 {
            b[at] = tile[at % 32][at / 32];
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has device code")]
fn a_small_array_that_a_team_shares_is_in_team_memory() {
    let mut b = [0.0; 1024];
    through_a_tile(&Vec::from_iter((0..1024).map(|at| at as f32)), &mut b);
    assert_eq!(b, std::array::from_fn(|at| (at % 32 * 32 + at / 32) as f32));

    let kernels = omp_abi::image::embedded().iter().filter(|kernel| kernel.name.contains("through_a_tile"));
    let memory = Vec::from_iter(kernels.map(|kernel| (kernel.team_bytes, kernel.team_scratch_bytes)));
    assert!(!memory.is_empty(), "the kernel has code");
    assert!(memory.iter().all(|&(team, scratch)| team >= 4 * 32 * 33 && scratch == 0), "{memory:?}");
}
