//! Programs on which a guess from tokens would be wrong. Those that must not compile are in `tests/ui`.

use crate::support::{assert_mentions, copied, panic_of};
use omp::prelude::*;
use std::{
    hint::black_box,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

#[test]
#[offload]
fn an_upload_is_skipped_only_where_every_element_is_assigned() {
    let (n, mut c) = (black_box(4), [7_u8; 16]);
    #[target_teams_distribute_parallel_for(map(from: c))]
    for i in 0..n {
        for j in usize::from(omp::level() > 0)..n {
            c[i * n + j] = 1;
        }
    }
    assert_eq!(c, [[7, 1, 1, 1]; 4].as_flattened());

    macro_rules! debug_assert {
        ($condition:expr, $message:expr) => {
            if !$condition {
                continue;
            }
        };
    }
    #[target_teams_distribute_parallel_for(map(from: c))]
    for i in 0..n {
        for j in 0..n {
            debug_assert!(j != 0, "it is not std's");
            c[i * n + j] = 2;
        }
    }
    assert_eq!(c, [[7, 2, 2, 2]; 4].as_flattened());

    let ((), counters) = omp::count(|| {
        #[target_teams_distribute(map(from: c))]
        for i in 0..n {
            #[parallel_for]
            for at in i * n..=i * n + n - 1 {
                c[at] = 3;
            }
        }
    });
    assert_eq!((c, counters.bytes_to_device, counters.bytes_from_device), ([3; 16], 0, copied::<u8>(16)));
}

#[derive(Clone, Copy, Map)]
struct Shrinking(usize);

impl Shrinking {
    fn len(self) -> usize {
        self.0 - omp::level()
    }
}

#[test]
#[offload]
fn a_bound_that_a_skipped_upload_relies_on_is_checked() {
    let (row, mut c) = (Shrinking(4), [7_u8; 16]);
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for i in 0..4 {
            for j in 0..row.len() {
                c[i * 4 + j] = 1;
            }
        }
    });
    assert_mentions(message, &["is 3, but", "to be 4", "`c`", "guesses.rs"]);
}

fn first(offsets: &[usize]) -> usize {
    offsets[0]
}

/// Each loop's index has a part that panics unless `offsets` has an element.
#[target]
fn at_offsets(c: &mut [u32], wanted: &[bool], offsets: &[usize]) {
    #[teams_distribute_parallel_for]
    for i in 0..wanted.len() {
        if wanted[i] {
            c[offsets[0] + i] += 1;
        }
    }
    #[teams_distribute_parallel_for]
    for (i, &is_wanted) in wanted.iter().enumerate() {
        if !is_wanted {
            continue;
        }
        c[first(offsets) + i] += 10;
    }
    #[teams_distribute_parallel_for]
    for (i, _) in offsets.iter().enumerate() {
        c[offsets[0] + i] += 0;
    }
    #[teams_distribute]
    for all in c.chunks_mut(8) {
        #[parallel_for]
        for i in 0..wanted.len() {
            if wanted[i] {
                all[offsets[offsets.len() - 1] / offsets.len() + i] += 100;
            }
        }
        #[parallel_for]
        for i in 0..wanted.len() {
            if wanted[i] {
                all[first(offsets) + i] += 1000;
            }
        }
    }
}

#[test]
fn a_part_of_an_index_panics_only_where_the_serial_loop_does() {
    let mut c = [0; 4];
    at_offsets(&mut c, &[false; 3], &[]);
    at_offsets(&mut c, &[true, false, true], &[1]);
    assert_eq!(c, [0, 1111, 0, 1111]);
    assert_mentions(
        panic_of(|| at_offsets(&mut c, &[true], &[])),
        &["the len is 0 but the index is 0", "kernel"],
    );
}

#[test]
#[offload]
fn a_checked_part_of_an_index_keeps_a_parallel_for_parallel() {
    let (offsets, mut threads) = (vec![4_usize], [0; 4]);
    #[target(thread_limit(2))]
    {
        #[parallel_for]
        for i in 0..4 {
            if i < 2 {
                threads[offsets[0] / 2 + i] = num_threads();
            }
        }
    }
    assert_eq!(threads, [0, 0, 2, 2]);
}

#[test]
#[offload]
fn an_inner_header_is_not_evaluated_under_an_empty_slice() {
    let (none, mut sum) = (Vec::<u32>::new(), 0);
    #[target_teams_distribute_parallel_for(collapse(2), reduction(+: sum))]
    for a in none.iter() {
        for b in none[none.len() - 1..].chunks(none.len()) {
            sum += a + b[0];
        }
    }
    assert_eq!(sum, 0);
}

#[derive(Clone, Copy, Debug, Map, PartialEq)]
struct Tally {
    count: u32,
}

impl Tally {
    fn next(&mut self) -> u32 {
        self.count += 1;
        self.count
    }

    #[target]
    fn through_self(&mut self) {
        let mut add = move |n: u32| self.count += n;
        add(5);
    }
}

#[test]
#[offload]
fn a_move_closure_changes_its_own_copy() {
    let (mut n, mut tally, mut seen, mut data) = (1, Tally { count: 1 }, [0; 3], [1, 2]);
    let lent = &mut data[..];
    #[target]
    {
        let mut next = move || {
            n += 1;
            tally.count += 10;
            n + tally.next()
        };
        let before = move || n;
        n *= 7;
        seen = [next(), next(), before()];
        (move || lent[0] = 9)();
    }
    tally.through_self();
    assert_eq!((n, tally.count, seen, data), (7, 6, [14, 26, 1], [9, 2]));
}

#[target]
fn moving_in_a_loop(x: &[u32], y: &mut [u32], mut start: u32, mut scratch: [u32; 4]) -> [u32; 4] {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        let (at, mut count) = (
            move |k: usize| x[k],
            move || {
                (start, scratch[i]) = (start + 1, 5);
                start + scratch[i]
            },
        );
        y[i] = at(i) + x[0] + count() + count();
    }
    scratch
}

#[test]
fn a_move_closure_in_a_parallel_loop_is_no_race() {
    let mut y = [0; 4];
    assert_eq!((moving_in_a_loop(&[1, 2, 3, 4], &mut y, 0, [0; 4]), y), ([0; 4], [15, 16, 17, 18]));
}

struct Wrapper(Vec<u32>);

impl Deref for Wrapper {
    type Target = Vec<u32>;
    fn deref(&self) -> &Vec<u32> {
        &self.0
    }
}

impl DerefMut for Wrapper {
    fn deref_mut(&mut self) -> &mut Vec<u32> {
        &mut self.0
    }
}

#[test]
#[offload]
fn a_wrapper_that_overrides_nothing_is_its_slice() {
    let mut cells = Wrapper(vec![1; 3]);
    #[target_teams_distribute_parallel_for]
    for i in 0..3 {
        cells[i] += (i + cells.len()) as u32;
    }
    #[target_teams_distribute_parallel_for]
    for cell in cells.iter_mut() {
        *cell *= 2;
    }
    assert_eq!(cells.0, [8, 10, 12]);
}

#[test]
#[offload]
#[allow(non_snake_case)]
fn inner_names_hide_outer_ones() {
    let (P, scale, mut x) = (Tally { count: 1 }, 2, [3_u32, 0]);
    #[target_teams_distribute_parallel_for]
    for _ in 0..1 {
        let found = match Some(Tally { count: 10 }) {
            Some(P) => P.count,
            None => 0,
        };
        let scaled = {
            fn scale(n: u32) -> u32 {
                100 * n
            }
            scale(P.count)
        };
        #[atomic]
        x[0] = [[5]].iter().fold(x[0], |sum, x| sum + x[0]);
        #[atomic]
        x[1] += found + scaled + scale;
    }
    assert_eq!(x, [8, 112]);
}

#[offload]
fn reenter(is_same: bool) -> [u32; 2] {
    let (mut a, mut b) = (0, 0);
    #[parallel_for]
    for _ in 0..3 {
        let again = || {
            if is_same {
                #[critical(a)]
                {
                    a += 10;
                }
            } else {
                #[critical(b)]
                {
                    b += 10;
                }
            }
        };
        #[critical(a)]
        {
            a += 1;
            again();
        }
    }
    [a, b]
}

#[test]
#[offload]
fn a_critical_block_can_be_entered_again_only_for_other_variables() {
    let in_kernel = |is_same: bool| reenter(is_same);
    assert_eq!([reenter(false), in_kernel(false)], [[3, 30]; 2]);
    for message in [panic_of(|| reenter(true)), panic_of(|| in_kernel(true))] {
        assert_mentions(message, &["`critical(a)` was entered", "guesses.rs"]);
    }
}

#[offload]
fn bump(count: &AtomicU32) {
    #[critical(count)]
    count.store(count.load(Relaxed) + 1, Relaxed);
}

#[test]
#[offload]
fn critical_on_a_shared_reference_locks_or_fails() {
    let total = #[target(thread_limit(40))]
    {
        let count = AtomicU32::new(0);
        #[parallel_for]
        for _ in 0..40 {
            let shared = &count;
            #[critical(shared)]
            shared.store(shared.load(Relaxed) + 1, Relaxed);
        }
        bump(&count);
        count.into_inner()
    };
    assert_eq!(total, 41);
    let message = panic_of(|| {
        #[target]
        {
            let count = AtomicU32::new(0);
            #[parallel_for]
            for _ in 0..2 {
                bump(&count);
            }
        }
    });
    assert_mentions(message, &["cannot keep other threads out", "guesses.rs"]);
}

fn add(a: u32, b: u32) -> u32 {
    (a + b) % 7
}

#[test]
#[offload]
fn a_reduction_combines_as_its_statement_does() {
    let mut sum = 0;
    #[target_teams_distribute_parallel_for(reduction(+: sum))]
    for i in 0..100 {
        sum = add(sum, i % 7);
    }
    assert_eq!(sum, 4950 % 7);
}

#[test]
#[offload]
fn atomics_and_array_reductions_fail_at_their_own_line() {
    let (mut bins, key) = ([0_u32; 2], black_box(5));
    let line = line!() + 5;
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for _ in 0..1 {
            #[atomic]
            bins[key] += 1;
        }
    });
    assert_mentions(message, &[&format!("panicked at {}:{line}:", file!()), "the index is 5"]);
    let line = line!() + 4;
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for(reduction(+: bins))]
        for _ in 0..1 {
            bins[key] += 1;
        }
    });
    assert_mentions(message, &[&format!("panicked at {}:{line}:", file!()), "the index is 5"]);
}
