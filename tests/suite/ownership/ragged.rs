//! Ragged rows: `out[starts[i]..starts[i + 1]]`.

use crate::support::{assert_mentions, line_of, panic_of, permutation};
use omp::prelude::*;

fn place(label: &str) -> String {
    format!("ragged.rs:{}:", line_of(include_str!("ragged.rs"), label))
}

/// The offsets of rows of 0 to 6 elements, after 2 elements that are in no row.
fn offsets(rows: usize) -> Vec<usize> {
    (0..=rows).map(|row| 2 + (0..row).map(|i| i * 5 % 7).sum::<usize>()).collect()
}

#[target]
fn sort_rows(starts: &[usize], out: &mut [usize]) {
    #[teams_distribute_parallel_for]
    for i in 0..starts.len() - 1 {
        out[starts[i]..starts[i + 1]].sort_unstable(); // sorted
    }
}

#[test]
fn rows_are_sorted() {
    let starts = offsets(300);
    let mut out = permutation(1, starts[300] + 3);
    let mut expected = out.clone();
    starts.windows(2).for_each(|row| expected[row[0]..row[1]].sort_unstable());
    sort_rows(&starts, &mut out);
    assert_eq!(out, expected);
    sort_rows(&[0], &mut []);
    assert_mentions(panic_of(|| sort_rows(&[0, 4], &mut [0; 3])), &["range end index 4", &place("sorted")]);
}

#[test]
fn offsets_that_fall_panic_before_any_row_is_written() {
    for at in [1, 150, 300] {
        let mut starts = offsets(300);
        let before = permutation(2, starts[300]);
        let mut out = Mapped::new(before.clone());
        starts[at] = starts[at - 1] - 1;
        let message = panic_of(|| sort_rows(&starts, &mut out));
        assert_mentions(message, &[&format!("`starts[{at}]` is {}", starts[at]), "`out`", &place("sorted")]);
        assert_eq!(out[..], before);
    }
    let mut out = [2, 1];
    sort_rows(&[0, 2], &mut out);
    assert_eq!(out, [1, 2]);
}

#[derive(Map)]
struct Csr {
    starts: Vec<u32>,
    scale: Vec<i64>,
}

impl Csr {
    fn rows(&self) -> usize {
        self.scale.len()
    }

    #[target]
    fn scale_rows(&self, values: &mut [i64]) {
        #[teams_distribute_parallel_for]
        for i in 0..self.rows() {
            let d = self.scale[i % self.rows()];
            for p in self.starts[i] as usize..self.starts[i + 1] as usize {
                values[p] *= d;
            }
        }
    }
}

#[test]
#[offload]
fn an_index_between_two_offsets_needs_no_clause() {
    let csr = Csr { starts: vec![1, 3, 3, 6], scale: vec![2, 5, 10] };
    let (starts, mut x) = ([1_i32, 3, 3, 6], [1_i64; 7]);
    csr.scale_rows(&mut x);
    assert_eq!(x, [1, 2, 2, 10, 10, 10, 1]);
    #[target_teams_distribute_parallel_for]
    for i in (1..4).rev() {
        let (start, end) = (starts[i - 1], starts[i]);
        for p in start + 1..end {
            x[p as usize] += x[p as usize - 1] + x[0] + x[6];
        }
    }
    assert_eq!(x, [1, 2, 6, 10, 22, 34, 1]);
    #[target_teams_distribute_parallel_for]
    for i in 0..3 {
        let mut next = starts[i] as usize;
        for k in 0..starts[i + 1] - starts[i] {
            if k < 9 {
                x[next] = k.into();
                next += 1;
            }
        }
    }
    assert_eq!(x, [1, 0, 1, 0, 1, 2, 1]);
}

#[test]
#[offload]
fn only_the_offsets_that_the_loop_uses_are_checked() {
    let (starts, mut x) = (vec![9, 0, 1, 3, 4, 5, 0], [0; 5]);
    #[target_teams_distribute_parallel_for(map(to: starts[1..6]))]
    for pair in 0..2 {
        x[starts[2 * pair + 1]..starts[2 * pair + 3]].fill(pair + 1);
    }
    assert_eq!(x, [1, 1, 1, 2, 2]);
    let short = &starts[..5];
    #[target_teams_distribute_parallel_for]
    for block in 0..9 {
        for row in block * 2 + 1..block * 2 + 3 {
            if row < 4 {
                x[short[row]..short[row + 1]].fill(block + 5);
            }
        }
    }
    assert_eq!(x, [5, 5, 5, 6, 2]);
}

#[target]
fn reach(starts: &[usize], x: &mut [u32], write: usize, read: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        for p in starts[i]..starts[i + 1] {
            let (ahead, behind) = (write * i, read * i);
            x[p + ahead] = x[p - behind];
        }
    }
}

#[test]
fn an_iteration_stays_in_its_row() {
    let mut x = [1, 2, 3, 4, 5];
    reach(&[1, 3, 4], &mut x, 0, 3);
    assert_eq!(x, [1, 2, 3, 1, 5]);
    assert_mentions(panic_of(|| reach(&[1, 3, 4], &mut x, 1, 0)), &["may not write `x[4]`", "disjoint(x)"]);
    assert_mentions(panic_of(|| reach(&[1, 3, 4], &mut x, 0, 1)), &["reads `x[2]`"]);
}

#[target]
fn in_teams(starts: &[usize], x: &mut [usize]) {
    #[teams_distribute(thread_limit(4))]
    for i in 0..starts.len() - 1 {
        #[parallel_for]
        for p in starts[i]..starts[i + 1] {
            x[p] = p;
        }
        #[parallel_for]
        for value in x[starts[i]..starts[i + 1]].iter_mut() {
            *value += 100 * i;
        }
    }
}

#[target(thread_limit(4))]
fn in_one_team(starts: &[usize], x: &mut [usize]) {
    #[parallel_for]
    for i in 0..starts.len() - 1 {
        for p in starts[i]..starts[i + 1] {
            x[p] = p + 100 * i;
        }
    }
}

#[test]
fn rows_are_shared_by_teams_and_by_threads() {
    for run in
        [|starts: &[_], x: &mut [_]| in_teams(starts, x), |starts: &[_], x: &mut [_]| in_one_team(starts, x)]
    {
        let mut x = [7; 9];
        assert_mentions(panic_of(|| run(&[1, 3, 2, 8], &mut x)), &["`starts[2]` is 2", "`x`"]);
        run(&[1, 3, 3, 8], &mut x);
        assert_eq!(x, [7, 1, 2, 203, 204, 205, 206, 207, 7]);
    }
}

#[test]
#[offload]
fn a_deferred_kernel_reports_its_offsets() {
    let (starts, mut x) = (Mapped::new(vec![0, 2, 1]), Mapped::new(vec![0; 2]));
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for(nowait)]
        for i in 0..2 {
            x[starts[i]..starts[i + 1]].fill(1);
        }
        taskwait();
    });
    assert_mentions(message, &["`starts[2]` is 1"]);
}
