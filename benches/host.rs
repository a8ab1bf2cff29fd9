//! Loops on the host device, beside the same loops written with rayon.

mod common;

use common::{Table, median};
use omp::{Device, prelude::*};
use rayon::prelude::*;
use std::process::ExitCode;

const SCALAR: f64 = 0.4;
const TURNS: usize = 7;

#[target(device(Device::host()))]
fn triad(a: &mut [f64], b: &[f64], c: &[f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..a.len() {
        a[i] = b[i] + SCALAR * c[i];
    }
}

#[target(device(Device::host()))]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    #[teams_distribute_parallel_for(reduction(+: sum))]
    for i in 0..a.len() {
        sum += a[i] * b[i];
    }
    sum
}

#[target(device(Device::host()))]
fn zipped_dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    #[teams_distribute_parallel_for(reduction(+: sum))]
    for (a, b) in a.iter().zip(b) {
        sum += a * b;
    }
    sum
}

#[target(device(Device::host()), map(to: a, b), map(from: c))]
fn gemm(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n {
            let mut sum = 0.0;
            for p in 0..n {
                sum += a[i * n + p] * b[p * n + j];
            }
            c[i * n + j] = sum;
        }
    }
}

fn rayon_gemm(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    c.par_chunks_mut(n).enumerate().for_each(|(i, row)| {
        for (j, element) in row.iter_mut().enumerate() {
            let mut sum = 0.0;
            for p in 0..n {
                sum += a[i * n + p] * b[p * n + j];
            }
            *element = sum;
        }
    });
}

fn wave(len: usize, step: f64) -> Vec<f64> {
    (0..len).into_par_iter().map(|i| (i as f64 * step).sin()).collect()
}

/// Times the two in turns, so that both meet the same load on the machine. `work` is in the unit's own size.
fn compare(
    table: &mut Table,
    (name, unit): (&str, &'static str),
    work: f64,
    mut ours: impl FnMut(),
    mut rival: impl FnMut(),
) {
    let turns = [(); TURNS].map(|()| [median(2, 7, &mut ours), median(2, 7, &mut rival)]);
    for (side, prefix) in ["", "rayon_"].into_iter().enumerate() {
        let mut times = turns.map(|turn| turn[side]);
        times.sort_by(f64::total_cmp);
        table.row(&format!("{prefix}{name}"), work / times[TURNS / 2], unit);
    }
}

fn streams(table: &mut Table, n: usize) {
    let b = wave(n, 1.0);
    let c = wave(n, 1.0 + 1e-8);
    let gigabytes = 8e-9 * n as f64;
    if table.wants("host_triad") {
        let (mut ours, mut theirs) = (wave(n, 2.0), wave(n, 3.0));
        let rival = || theirs.par_iter_mut().zip(&b).zip(&c).for_each(|((a, b), c)| *a = b + SCALAR * c);
        compare(table, ("host_triad", "GB/s"), 3.0 * gigabytes, || triad(&mut ours, &b, &c), rival);
        table.verify("host_triad", ours == theirs);
    }
    type Dot = fn(&[f64], &[f64]) -> f64;
    // A closure for each element may land in another codegen unit than rayon's loop, and then takes four times as long.
    let rayon_indexed: Dot = |a, b| {
        const CHUNK: usize = 4096;
        let chunk = |start: usize| (start..a.len().min(start + CHUNK)).map(|i| a[i] * b[i]).sum::<f64>();
        (0..a.len()).into_par_iter().step_by(CHUNK).map(chunk).sum()
    };
    let rayon_zipped: Dot = |a, b| a.par_iter().zip(b).map(|(a, b)| a * b).sum();
    let pairs: [(_, Dot, _); 3] = [
        ("host_dot", |a, b| dot(a, b), rayon_zipped),
        ("host_dot_indexed", |a, b| dot(a, b), rayon_indexed),
        ("host_dot_zipped", |a, b| zipped_dot(a, b), rayon_zipped),
    ];
    for (name, dot, rival) in pairs {
        if table.wants(name) {
            let (mut ours, mut theirs) = (0.0, 0.0);
            compare(table, (name, "GB/s"), 2.0 * gigabytes, || ours = dot(&b, &c), || theirs = rival(&b, &c));
            table.verify(name, (ours - theirs).abs() <= 1e-9 * theirs.abs());
        }
    }
}

fn product(table: &mut Table, n: usize) {
    let [a, b, mut ours, mut theirs] =
        [1.0, 2.0, 3.0, 4.0].map(|step| wave(n * n, step).into_iter().map(|x| x as f32).collect::<Vec<_>>());
    let row = ("host_naive_gemm", "GFLOP/s");
    let work = 2e-9 * (n as f64).powi(3);
    compare(table, row, work, || gemm(&a, &b, &mut ours, n), || rayon_gemm(&a, &b, &mut theirs, n));
    table.verify("host_naive_gemm", ours == theirs);
}

fn main() -> ExitCode {
    let mut table = Table::new();
    println!("# {} threads", Device::host().properties().processors);
    streams(&mut table, 1 << 25);
    if table.wants("host_naive_gemm") {
        product(&mut table, std::hint::black_box(600));
    }
    table.finish()
}
