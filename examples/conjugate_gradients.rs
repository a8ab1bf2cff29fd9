//! Conjugate gradients for Poisson's equation, on a sparse matrix that stays on the device with its pointers.

use omp::prelude::*;

/// Compressed sparse rows.
#[derive(Clone)]
struct Csr {
    row_starts: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Csr {
    /// The five-point Laplacian of an `n` by `n` grid.
    fn laplacian(n: u32) -> Csr {
        let mut matrix = Csr { row_starts: vec![0], columns: Vec::new(), values: Vec::new() };
        for (i, j) in (0..n * n).map(|at| (at / n, at % n)) {
            let stencil = [(i.wrapping_sub(1), j), (i, j.wrapping_sub(1)), (i, j), (i, j + 1), (i + 1, j)];
            for (row, column) in stencil.into_iter().filter(|&(row, column)| row < n && column < n) {
                matrix.columns.push(row * n + column);
                matrix.values.push(if (row, column) == (i, j) { 4.0 } else { -1.0 });
            }
            matrix.row_starts.push(matrix.values.len() as u32);
        }
        matrix
    }

    /// Element `i` of the product with `x`. It runs on the host and on the device alike.
    fn row_times(&self, i: usize, x: &[f64]) -> f64 {
        let row = self.row_starts[i] as usize..self.row_starts[i + 1] as usize;
        self.columns[row.clone()].iter().zip(&self.values[row]).map(|(&j, value)| value * x[j as usize]).sum()
    }
}

const TOLERANCE: f64 = 1e-10;

#[offload]
fn solve(matrix: Csr, b: &[f64]) -> (Vec<f64>, usize) {
    let (n, matrix) = (b.len(), Mapped::new(matrix));
    let (mut x, mut r, mut p, mut ap) =
        (Mapped::zeroed(n), Mapped::new(b.to_vec()), Mapped::zeroed(n), Mapped::zeroed(n));
    let mut residual = b.iter().map(|b| b * b).sum::<f64>();
    let mut beta = 0.0;
    let mut steps = 0;
    while residual.sqrt() > TOLERANCE {
        #[target_teams_distribute_parallel_for]
        for i in 0..n {
            p[i] = r[i] + beta * p[i];
        }
        let mut curvature = 0.0;
        #[target_teams_distribute_parallel_for(reduction(+: curvature))]
        for i in 0..n {
            let product = matrix.row_times(i, &p);
            ap[i] = product;
            curvature += p[i] * product;
        }
        let (alpha, mut next) = (residual / curvature, 0.0);
        #[target_teams_distribute_parallel_for(reduction(+: next))]
        for i in 0..n {
            x[i] += alpha * p[i];
            r[i] -= alpha * ap[i];
            next += r[i] * r[i];
        }
        (beta, residual, steps) = (next / residual, next, steps + 1);
    }
    (x.into_inner(), steps)
}

fn solve_serially(matrix: &Csr, b: &[f64]) -> Vec<f64> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let (mut x, mut r, mut p) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
    while dot(&r, &r).sqrt() > TOLERANCE {
        let ap = Vec::from_iter((0..b.len()).map(|i| matrix.row_times(i, &p)));
        let residual = dot(&r, &r);
        let alpha = dot(&r, &r) / dot(&p, &ap);
        x.iter_mut().zip(&p).for_each(|(x, p)| *x += alpha * p);
        r.iter_mut().zip(&ap).for_each(|(r, ap)| *r -= alpha * ap);
        let beta = dot(&r, &r) / residual;
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
    }
    x
}

fn run(side: u32) {
    let (matrix, b) = (Csr::laplacian(side), vec![1.0; (side * side) as usize]);
    let ((x, steps), counters) = omp::count(|| solve(matrix.clone(), &b));
    // The sums are in another order, so the last digits differ.
    assert!(x.iter().zip(solve_serially(&matrix, &b)).all(|(x, serial)| (x - serial).abs() < 1e-8 * serial));
    let vector = size_of_val(&b[..]);
    let sent = counters.bytes_to_device;
    let fetched = counters.bytes_from_device;
    let arrays = size_of_val(&matrix.row_starts[..])
        + size_of_val(&matrix.columns[..])
        + size_of_val(&matrix.values[..]);
    assert!(
        sent as usize <= arrays + vector && fetched as usize <= vector,
        "each array crosses at most once each way"
    );
    println!(
        "{} unknowns in {steps} steps on {}: {sent} bytes sent, {fetched} fetched",
        b.len(),
        omp::Device::current()
    );
}

fn main() {
    run(100);
}

#[test]
fn equals_the_serial_solution() {
    run(15);
}
