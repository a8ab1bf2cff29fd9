//! The heat equation on a square, in ndarray's arrays, which stay on the device. It needs the feature `ndarray`.
//!
//! The edges are held at zero, and the plate starts as one sine wave each way. That keeps its shape and fades at a
//! known rate, so there is an exact solution to compare with.

use ndarray::{Array1, Array2};
use omp::prelude::*;
use std::f64::consts::PI;

/// The time step over the square of the grid's spacing. Above a quarter, the scheme is unstable.
const RATE: f64 = 0.2;

#[offload]
fn step(u: &Mapped<Array2<f64>>, next: &mut Mapped<Array2<f64>>) {
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 1..u.nrows() - 1 {
        for j in 1..u.ncols() - 1 {
            let around = u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]];
            next[[i, j]] = u[[i, j]] + RATE * (around - 4.0 * u[[i, j]]);
        }
    }
}

#[offload]
fn hottest_in_each_row(u: &Mapped<Array2<f64>>) -> Array1<f64> {
    let mut hottest = Array1::zeros(u.nrows());
    #[target_teams_distribute_parallel_for]
    for (row, hottest) in u.outer_iter().zip(&mut hottest) {
        *hottest = row.iter().copied().fold(0.0, f64::max);
    }
    hottest
}

/// `n` is odd, so that one point is in the middle.
fn run(n: usize, steps: usize) {
    let spacing = 1.0 / (n - 1) as f64;
    let wave = |i: usize| if i == n - 1 { 0.0 } else { (PI * i as f64 * spacing).sin() };
    let start = Array2::from_shape_fn((n, n), |(i, j)| wave(i) * wave(j));
    let (mut u, mut next) = (Mapped::new(start.clone()), Mapped::new(start));
    let ((), counters) = omp::count(|| {
        for _ in 0..steps {
            step(&u, &mut next);
            std::mem::swap(&mut u, &mut next);
        }
    });
    assert_eq!(counters.bytes_from_device, 0);

    let time = steps as f64 * RATE * spacing * spacing;
    let exact = Array1::from_shape_fn(n, |i| wave(i) * (-2.0 * PI * PI * time).exp());
    let error = (hottest_in_each_row(&u) - &exact).fold(0.0, |most, error| error.abs().max(most));
    assert!(error < spacing * spacing && exact[n / 2] < 0.9, "the error is {error}");
    println!(
        "{steps} steps of {n} x {n} on {}: the middle is at {:.4}, within {error:.1e}",
        omp::Device::current(),
        exact[n / 2]
    );
}

fn main() {
    run(129, 1000);
}

#[test]
fn follows_the_exact_solution() {
    run(17, 50);
}
