//! Data and checks for the dense loops. A result must have the serial program's bits, unless its kernel fuses.

use crate::{
    common::{Table, median},
    floats, generate, holds_for_samples, is_near,
    kernels::dense::{self as kernels, Body, FILTER},
    random, size, time,
};
use num_traits::Float;
use omp::prelude::*;

type Matrix<T> = Mapped<Vec<T>>;

/// Times `kernel` on square matrices, and checks it against `element(a, b, i, j)`.
fn product<T: Pod + Float + Into<f64> + Send + Sync>(
    table: &mut Table,
    name: &str,
    n: usize,
    kernel: impl Fn(&Matrix<T>, &Matrix<T>, &mut Matrix<T>, usize),
    element: impl Fn(&[T], &[T], [usize; 3]) -> T,
) {
    if !table.wants(name) {
        return;
    }
    let n = size(n, n.min(32 + n % 7));
    let [a, b] = [1, 2].map(|seed| Mapped::new(generate(n * n, |at| T::from(random(seed, at)).unwrap())));
    let mut c = Mapped::zeroed(n * n);
    // The small ones take microseconds, and need many samples.
    let samples = size(if n <= 512 { 1001 } else { 7 }, 1);
    table.row(name, 1e6 * median(1 + samples / 10, samples, || kernel(&a, &b, &mut c, n)), "us");
    let tolerance = if name.ends_with("fused") { 2.4e-7 * n as f64 } else { 0.0 };
    let is_right = |at: usize| is_near(c[at], element(&a, &b, [at / n, at % n, n]), tolerance);
    table.verify(name, holds_for_samples(n * n, is_right));
}

fn row_by_column<T: Float>(a: &[T], b: &[T], [i, j, n]: [usize; 3]) -> T {
    (0..n).fold(T::zero(), |sum, p| sum + a[i * n + p] * b[p * n + j])
}

fn products(table: &mut Table) {
    for n in [16, 64, 128, 256, 512, 1000, 4096, 4097] {
        product::<f32>(
            table,
            &format!("gemm_{n}"),
            n,
            |a, b, c, n| kernels::gemm(a, b, c, n, n, n),
            row_by_column,
        );
    }
    product::<f32>(
        table,
        "gemm_fused",
        4096,
        |a, b, c, n| kernels::gemm_fused(a, b, c, n, n, n),
        row_by_column,
    );
    product::<f64>(table, "gemm_f64", 4096, |a, b, c, n| kernels::gemm(a, b, c, n, n, n), row_by_column);
    product::<f32>(table, "gemm_transposed", 2048, kernels::gemm_transposed, |a, b, [i, j, n]| {
        (0..n).map(|p| a[i * n + p] * b[j * n + p]).sum()
    });
    product::<f32>(table, "min_plus", 4096, kernels::min_plus, |a, b, [i, j, n]| {
        (0..n).map(|p| a[i * n + p] + b[p * n + j]).fold(f32::INFINITY, f32::min)
    });
}

fn distances(table: &mut Table) {
    let (n, d) = (size(8192, 40), 100);
    let ([x, y], mut out) = ([1, 2].map(|seed| Mapped::new(floats(seed, n * d))), Mapped::zeroed(n * n));
    time(table, "distances", || kernels::distances(&x, &y, &mut out, n, d));
    let is_right = |at: usize| out[at] == kernels::distance(&x[at / n * d..][..d], &y[at % n * d..][..d]);
    table.verify("distances", holds_for_samples(n * n, is_right));
}

fn n_body(table: &mut Table) {
    let n = size(1 << 17, 200);
    let body = |i| Body {
        position: [1, 2, 3].map(|seed| random(seed, i) as f32),
        mass: ((1.5 + random(4, i)) / n as f64) as f32,
    };
    let (bodies, mut out) = (Mapped::new(generate(n, body)), Mapped::zeroed(n));
    table.row("n_body", 1e6 * median(1, size(5, 1), || kernels::n_body(&bodies, &mut out)), "us");
    table.verify("n_body", holds_for_samples(n, |i| out[i] == kernels::acceleration(&bodies[i], &bodies)));
}

fn convolution(table: &mut Table) {
    let n = size(4096, 40);
    let pitch = n + FILTER - 1;
    let (image, filter) = (Mapped::new(floats(1, pitch * pitch)), Mapped::new(floats(2, FILTER * FILTER)));
    let mut out = Mapped::zeroed(n * n);
    time(table, "convolution", || kernels::convolution(&image, &filter, &mut out, n));
    let is_right = |at: usize| {
        let term = |k: usize| image[(at / n + k / FILTER) * pitch + at % n + k % FILTER] * filter[k];
        out[at] == (0..FILTER * FILTER).map(term).sum::<f32>()
    };
    table.verify("convolution", holds_for_samples(n * n, is_right));
}

pub fn run(table: &mut Table) {
    products(table);
    let rows: [(_, fn(&mut Table)); 3] =
        [("distances", distances), ("n_body", n_body), ("convolution", convolution)];
    for (name, row) in rows {
        if table.wants(name) {
            row(table);
        }
    }
}
