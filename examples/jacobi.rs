//! 1000 Jacobi steps for the heat in a square plate. The two grids stay on the device throughout.

use omp::prelude::*;

const STEPS: usize = 1000;

#[target]
fn step(u: &[f64], next: &mut [f64], n: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 1..n - 1 {
        for j in 1..n - 1 {
            let at = i * n + j;
            next[at] = 0.25 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
        }
    }
}

fn solve(start: &[f64], n: usize) -> Vec<f64> {
    let (mut u, mut next) = (Mapped::new(start.to_vec()), Mapped::new(start.to_vec()));
    for _ in 0..STEPS {
        step(&u, &mut next, n);
        std::mem::swap(&mut u, &mut next);
    }
    u.into_inner()
}

fn solve_serially(start: &[f64], n: usize) -> Vec<f64> {
    let (mut u, mut next) = (start.to_vec(), start.to_vec());
    for _ in 0..STEPS {
        for at in (1..n - 1).flat_map(|i| i * n + 1..i * n + n - 1) {
            next[at] = 0.25 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
        }
        std::mem::swap(&mut u, &mut next);
    }
    u
}

fn run(n: usize) {
    let hot_top = Vec::from_iter((0..n * n).map(|at| if at < n { 100.0 } else { 0.0 }));
    let (u, counters) = omp::count(|| solve(&hot_top, n));
    let grid = size_of_val(&u[..]) as u64;
    let sent = counters.bytes_to_device;
    let fetched = counters.bytes_from_device;
    assert_eq!(u, solve_serially(&hot_top, n));
    assert!(sent <= 2 * grid && fetched <= grid, "each grid crosses at most once each way");
    println!(
        "{STEPS} steps of {n} x {n} on {}: {sent} bytes sent, {fetched} fetched",
        omp::Device::current()
    );
}

fn main() {
    run(128);
}

#[test]
fn equals_the_serial_solution() {
    run(12);
}
