//! Solves A x = b in place. Each step's iterations read the pivot's row and column, which none of them writes.

use omp::prelude::*;

/// Leaves an upper triangle in `a`. The matrix goes to the device once, and comes back once.
#[target(map(tofrom: a, b))]
fn eliminate(a: &mut [f64], b: &mut [f64], n: usize) {
    for k in 0..n {
        #[teams_distribute_parallel_for(collapse(2))]
        for i in k + 1..n {
            for j in k + 1..n {
                a[i * n + j] -= a[i * n + k] / a[k * n + k] * a[k * n + j];
            }
        }
        #[teams_distribute_parallel_for]
        for i in k + 1..n {
            b[i] -= a[i * n + k] / a[k * n + k] * b[k];
            a[i * n + k] = 0.0;
        }
    }
}

fn eliminate_serially(a: &mut [f64], b: &mut [f64], n: usize) {
    for k in 0..n {
        for i in k + 1..n {
            let factor = std::mem::take(&mut a[i * n + k]) / a[k * n + k];
            (k + 1..n).for_each(|j| a[i * n + j] -= factor * a[k * n + j]);
            b[i] -= factor * b[k];
        }
    }
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

fn run(n: usize) {
    let matrix = Vec::from_iter((0..n * n).map(|at| 10.0 * (-0.01 * (at / n).abs_diff(at % n) as f64).exp()));
    let (mut a, mut x) = (matrix.clone(), vec![1.0; n]);
    let (mut serial_a, mut serial_b) = (a.clone(), x.clone());
    let ((), counters) = omp::count(|| eliminate(&mut a, &mut x, n));
    eliminate_serially(&mut serial_a, &mut serial_b, n);
    assert!(
        a.iter().chain(&x).map(|v| v.to_bits()).eq(serial_a.iter().chain(&serial_b).map(|v| v.to_bits()))
    );
    let once = 8 * (n * n + n) as u64;
    let sent = counters.bytes_to_device;
    let fetched = counters.bytes_from_device;
    assert!(sent <= once && fetched <= once, "the matrix crosses at most once each way");

    for i in (0..n).rev() {
        x[i] = (x[i] - dot(&a[i * n + i + 1..(i + 1) * n], &x[i + 1..])) / a[i * n + i];
    }
    assert!(matrix.chunks(n).all(|row| (dot(row, &x) - 1.0).abs() < 1e-9));
    println!("solved {n} equations on {}: {sent} bytes sent, {fetched} fetched", omp::Device::current());
}

fn main() {
    run(256);
}

#[test]
fn equals_the_serial_elimination() {
    run(40);
}
