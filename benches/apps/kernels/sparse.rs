//! Loops over compressed sparse rows.

use omp::prelude::*;

#[target(fp(contract))]
pub fn spmv(starts: &[i32], columns: &[i32], values: &[f64], x: &[f64], y: &mut [f64]) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        let mut sum = 0.0;
        for p in starts[i] as usize..starts[i + 1] as usize {
            sum += values[p] * x[columns[p] as usize];
        }
        y[i] = sum;
    }
}

#[target(fp(contract))]
pub fn spmv_by_teams(starts: &[i32], columns: &[i32], values: &[f64], x: &[f64], y: &mut [f64]) {
    #[teams_distribute]
    for i in 0..y.len() {
        let mut sum = 0.0;
        #[parallel_for(reduction(+: sum))]
        for p in starts[i] as usize..starts[i + 1] as usize {
            sum += values[p] * x[columns[p] as usize];
        }
        y[i] = sum;
    }
}

pub struct Csr {
    pub starts: Mapped<Vec<i32>>,
    pub columns: Mapped<Vec<i32>>,
    pub values: Mapped<Vec<f64>>,
}

/// Takes `steps` of conjugate gradients from `x = 0`, and returns the square of the residual's norm.
#[offload]
pub fn conjugate_gradients(
    matrix: &Csr,
    b: &Mapped<Vec<f64>>,
    [x, r, p, ap]: &mut [Mapped<Vec<f64>>; 4],
    steps: usize,
) -> f64 {
    let Csr { starts, columns, values } = matrix;
    let n = b.len();
    let mut residual = 0.0;
    let mut beta = 0.0;
    #[target_teams_distribute_parallel_for(reduction(+: residual), fp(contract))]
    for i in 0..n {
        x[i] = 0.0;
        p[i] = 0.0;
        r[i] = b[i];
        residual += b[i] * b[i];
    }
    for _ in 0..steps {
        #[target_teams_distribute_parallel_for(fp(contract))]
        for i in 0..n {
            p[i] = r[i] + beta * p[i];
        }
        let mut curvature = 0.0;
        #[target_teams_distribute_parallel_for(reduction(+: curvature), fp(contract))]
        for i in 0..n {
            let row = starts[i] as usize..starts[i + 1] as usize;
            let terms = columns[row.clone()].iter().zip(&values[row]);
            let product: f64 = terms.map(|(&j, value)| value * p[j as usize]).sum();
            ap[i] = product;
            curvature += p[i] * product;
        }
        let (alpha, mut next) = (residual / curvature, 0.0);
        #[target_teams_distribute_parallel_for(reduction(+: next), fp(contract))]
        for i in 0..n {
            x[i] += alpha * p[i];
            r[i] -= alpha * ap[i];
            next += r[i] * r[i];
        }
        (beta, residual) = (next / residual, next);
    }
    residual
}

pub const DAMPING: f32 = 0.85;

/// One step of PageRank. The links to page `i` come from `sources[starts[i]..starts[i + 1]]`.
#[target(fp(contract))]
pub fn page_rank(
    starts: &[i32],
    sources: &[i32],
    links_out: &[i32],
    rank: &[f32],
    share: &mut [f32],
    next: &mut [f32],
) {
    let base = (1.0 - DAMPING) / rank.len() as f32;
    #[teams_distribute_parallel_for]
    for ((share, rank), &links) in share.iter_mut().zip(rank).zip(links_out) {
        *share = rank / links.max(1) as f32;
    }
    #[teams_distribute_parallel_for]
    for (i, next) in next.iter_mut().enumerate() {
        let links = &sources[starts[i] as usize..starts[i + 1] as usize];
        *next = base + DAMPING * links.iter().map(|&j| share[j as usize]).sum::<f32>();
    }
}
