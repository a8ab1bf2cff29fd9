//! Collapsed loops, at the shapes where a device changes the order in which it walks them.

use omp::prelude::*;

#[target]
fn across_teams(visits: &mut [u32], rows: usize, columns: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..rows {
        for j in 0..columns {
            visits[i * columns + j] += 1;
        }
    }
}

#[target(thread_limit(threads))]
fn within_a_team(visits: &mut [u32], rows: usize, columns: usize, threads: usize) {
    #[parallel_for(collapse(2))]
    for i in 0..rows {
        for j in 0..columns {
            visits[i * columns + j] += 1;
        }
    }
}

#[test]
fn each_iteration_runs_once() {
    for (rows, columns) in [(0, 8), (5, 0), (1, 64), (7, 32), (8, 32), (9, 16), (17, 70), (24, 1), (3, 128)] {
        let mut visits = vec![0; rows * columns];
        across_teams(&mut visits, rows, columns);
        within_a_team(&mut visits, rows, columns, 64);
        within_a_team(&mut visits, rows, columns, 35);
        assert_eq!(visits, vec![3; rows * columns], "{rows} by {columns}");
    }
}
