//! Regions on ordinary, pageable memory, with their allocations and copies.

use crate::{
    common::{Table, median},
    fill, floats, random,
};
use omp::prelude::*;

const ALPHA: f32 = 0.5;

#[target(map(to: values))]
fn last(values: &[f64]) -> f64 {
    values[values.len() - 1]
}

#[target(map(to: x), map(tofrom: y))]
fn saxpy(x: &[f32], y: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        y[i] += ALPHA * x[i];
    }
}

pub fn run(table: &mut Table, n: usize) {
    if table.wants("map_to_pageable") || table.wants("map_from_pageable") {
        let mut values: Vec<f64> = (0..n).map(|i| random(3, i)).collect();
        let (gigabytes, mut seen) = (8e-9 * n as f64, 0.0);
        table.row("map_to_pageable", gigabytes / median(1, 7, || seen = last(&values)), "GB/s");
        table.verify("map_to_pageable", seen == random(3, n - 1));
        table.row("map_from_pageable", gigabytes / median(1, 7, || fill(&mut values, 2)), "GB/s");
        table.verify("map_from_pageable", values.iter().enumerate().all(|(i, &x)| x == random(2, i)));
    }
    if table.wants("saxpy_e2e") {
        let x = floats(1, n / 2);
        let mut y = floats(2, n / 2);
        let mut calls = 0.0;
        let call = || {
            saxpy(&x, &mut y);
            calls += 1.0;
        };
        table.row("saxpy_e2e", 1e3 * median(1, 9, call), "ms");
        let want = |i| random(2, i) + calls * f64::from(ALPHA) * random(1, i);
        table.verify("saxpy_e2e", y.iter().enumerate().all(|(i, &y)| (f64::from(y) - want(i)).abs() <= 1e-4));
    }
}
