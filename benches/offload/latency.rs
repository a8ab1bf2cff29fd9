//! What a region costs when it has next to nothing to do.

use crate::{
    common::{Table, median},
    floats,
};
use omp::prelude::*;

const SMALL: usize = 1024;
const BURST: usize = 10_000;

#[target]
fn empty() {}

#[target(nowait)]
fn empty_nowait() {}

#[target(map(to: a, b), map(from: c))]
fn add(a: &[f32], b: &[f32], c: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..SMALL {
        c[i] = a[i] + b[i];
    }
}

/// Keeps one thread busy, and leaves the rest of the device idle.
#[target(nowait)]
fn churn(state: &mut [u64]) {
    state[0] = churned(state[0]);
}

fn churned(state: u64) -> u64 {
    (0..50_000).fold(state, |state, _| (state ^ (state >> 29)).wrapping_mul(0xd6e8_feb8_6659_fd93))
}

/// How many times as fast independent regions are when nothing waits between them.
fn overlap(table: &mut Table) {
    let (mut states, mut rounds) = ([(); 8].map(|()| Mapped::new(vec![1])), 0);
    let [in_turn, at_once] = [1, states.len()].map(|together| {
        median(1, 9, || {
            for group in states.chunks_mut(together) {
                group.iter_mut().for_each(churn);
                taskwait();
            }
            rounds += 1;
        })
    });
    table.row("nowait_overlap", in_turn / at_once, "times");
    let want = (0..rounds).fold(1, |state, _| churned(state));
    table.verify("nowait_overlap", states.iter().all(|state| state[0] == want));
}

#[target(nowait)]
fn relax(u: &[f64], next: &mut [f64], n: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 1..n - 1 {
        for j in 1..n - 1 {
            let at = i * n + j;
            next[at] = 0.25 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
        }
    }
}

/// One of a thousand Jacobi steps on a grid so small that the launch is most of the cost.
fn jacobi(table: &mut Table) {
    const SIDE: usize = 128;
    // A linear function is its own average.
    let plane = Vec::from_iter((0..SIDE * SIDE).map(|at| at as f64));
    let [mut u, mut next] = [(); 2].map(|()| Mapped::new(plane.clone()));
    next[SIDE + 1] = -1.0;
    let steps = || {
        for _ in 0..1000 {
            relax(&u, &mut next, SIDE);
            std::mem::swap(&mut u, &mut next);
        }
        taskwait();
    };
    table.row("jacobi_nowait", 1e3 * median(1, 15, steps), "us");
    table.verify("jacobi_nowait", u == plane && next == plane);
}

fn is_sum(a: &[f32], b: &[f32], c: &[f32]) -> bool {
    (0..SMALL).all(|i| c[i] == a[i] + b[i])
}

pub fn run(table: &mut Table) {
    if table.wants("empty_region") {
        table.row("empty_region", 1e6 * median(200, 5000, empty), "us");
    }
    if table.wants("async_launch") {
        let burst = || {
            (0..BURST).for_each(|_| empty_nowait());
            taskwait();
        };
        table.row("async_launch", 1e6 / BURST as f64 * median(1, 9, burst), "us");
    }
    if table.wants("jacobi_nowait") {
        jacobi(table);
    }
    if table.wants("nowait_overlap") {
        overlap(table);
    }
    if table.wants("present3_region") {
        let [a, b, mut c] = [1, 2, 3].map(|seed| Mapped::new(floats(seed, SMALL)));
        table.row("present3_region", 1e6 * median(200, 5000, || add(&a, &b, &mut c)), "us");
        table.verify("present3_region", is_sum(&a, &b, &c));
    }
    if table.wants("fresh3_region") {
        let [a, b, mut c] = [4, 5, 6].map(|seed| floats(seed, SMALL));
        table.row("fresh3_region", 1e6 * median(100, 5000, || add(&a, &b, &mut c)), "us");
        table.verify("fresh3_region", is_sum(&a, &b, &c));
    }
}
