//! Memory bandwidth, on arrays that stay on the device.

use crate::{
    common::{Table, median},
    fill, random,
};
use omp::prelude::*;

const SCALAR: f64 = 0.4;

#[target]
fn copy(a: &[f64], c: &mut [f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..c.len() {
        c[i] = a[i];
    }
}

#[target]
fn mul(b: &mut [f64], c: &[f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..b.len() {
        b[i] = SCALAR * c[i];
    }
}

#[target]
fn add(a: &[f64], b: &[f64], c: &mut [f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..c.len() {
        c[i] = a[i] + b[i];
    }
}

#[target]
fn triad(a: &mut [f64], b: &[f64], c: &[f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..a.len() {
        a[i] = b[i] + SCALAR * c[i];
    }
}

#[target]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    #[teams_distribute_parallel_for(reduction(+: sum))]
    for i in 0..a.len() {
        sum += a[i] * b[i];
    }
    sum
}

/// Each kernel feeds the next, so the five run together or not at all.
pub fn run(table: &mut Table, n: usize) {
    let names = ["stream_copy", "stream_mul", "stream_add", "stream_triad", "stream_dot"];
    if !names.iter().any(|name| table.wants(name)) {
        return;
    }
    let [mut a, mut b, mut c] = [(); 3].map(|()| Mapped::zeroed(n));
    fill(&mut a, 1);
    let (gigabytes, mut sum) = (8e-9 * n as f64, 0.0);
    table.row(names[0], 2.0 * gigabytes / median(3, 21, || copy(&a, &mut c)), "GB/s");
    table.row(names[1], 2.0 * gigabytes / median(3, 21, || mul(&mut b, &c)), "GB/s");
    table.row(names[2], 3.0 * gigabytes / median(3, 21, || add(&a, &b, &mut c)), "GB/s");
    table.row(names[3], 3.0 * gigabytes / median(3, 21, || triad(&mut a, &b, &c)), "GB/s");
    table.row(names[4], 2.0 * gigabytes / median(3, 21, || sum = dot(&a, &b)), "GB/s");

    // The first four leave `a` and `b` as these multiples of what `a` began as.
    let a_factor = SCALAR + SCALAR * (1.0 + SCALAR);
    let b_factor = SCALAR;
    let want = a_factor * b_factor * (0..n).map(|i| random(1, i).powi(2)).sum::<f64>();
    table.verify("stream_dot", (sum - want).abs() <= 1e-9 * want);
    table.verify("stream", a.iter().enumerate().all(|(i, x)| (x - a_factor * random(1, i)).abs() <= 1e-14));
}
