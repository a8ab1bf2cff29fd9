//! Loops whose neighbouring iterations load the same values.

use num_traits::Num;
use omp::prelude::*;

/// The README's.
#[target(map(to: a, b), map(from: c))]
pub fn gemm<T: Pod + Num + Send + Sync>(a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..m {
        for j in 0..n {
            let mut sum = T::zero();
            for p in 0..k {
                sum = sum + a[i * k + p] * b[p * n + j];
            }
            c[i * n + j] = sum;
        }
    }
}

#[target(map(to: a, b), map(from: c), fp(contract))]
pub fn gemm_fused<T: Pod + Num + Send + Sync>(a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..m {
        for j in 0..n {
            let mut sum = T::zero();
            for p in 0..k {
                sum = sum + a[i * k + p] * b[p * n + j];
            }
            c[i * n + j] = sum;
        }
    }
}

#[target]
pub fn min_plus(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n {
            let mut shortest = f32::INFINITY;
            for p in 0..n {
                shortest = shortest.min(a[i * n + p] + b[p * n + j]);
            }
            c[i * n + j] = shortest;
        }
    }
}

/// `a` times the transpose of `b`.
#[target]
pub fn gemm_transposed(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n {
            let mut sum = 0.0;
            for p in 0..n {
                sum += a[i * n + p] * b[j * n + p];
            }
            c[i * n + j] = sum;
        }
    }
}

pub fn distance(x: &[f32], y: &[f32]) -> f32 {
    x.iter().zip(y).map(|(x, y)| (x - y) * (x - y)).sum::<f32>().sqrt()
}

/// From each of `n` points to each of `n` others, in `d` dimensions.
#[target]
pub fn distances(x: &[f32], y: &[f32], out: &mut [f32], n: usize, d: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n {
            out[i * n + j] = distance(&x[i * d..(i + 1) * d], &y[j * d..(j + 1) * d]);
        }
    }
}

#[derive(Clone, Copy, Map)]
pub struct Body {
    pub position: [f32; 3],
    pub mass: f32,
}

pub fn acceleration(of: &Body, bodies: &[Body]) -> [f32; 3] {
    let mut sum = [0.0; 3];
    for other in bodies {
        let x = other.position[0] - of.position[0];
        let y = other.position[1] - of.position[1];
        let z = other.position[2] - of.position[2];
        let square = x * x + y * y + z * z + 1e-3;
        let pull = other.mass / (square * square.sqrt());
        sum = [sum[0] + pull * x, sum[1] + pull * y, sum[2] + pull * z];
    }
    sum
}

#[target]
pub fn n_body(bodies: &[Body], accelerations: &mut [[f32; 3]]) {
    #[teams_distribute_parallel_for]
    for i in 0..bodies.len() {
        accelerations[i] = acceleration(&bodies[i], bodies);
    }
}

pub const FILTER: usize = 9;

/// `out` has `n` pixels a side, and `image` has `FILTER - 1` more.
#[target]
pub fn convolution(image: &[f32], filter: &[f32], out: &mut [f32], n: usize) {
    let pitch = n + FILTER - 1;
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..n {
            let mut sum = 0.0;
            for y in 0..FILTER {
                for x in 0..FILTER {
                    sum += image[(i + y) * pitch + j + x] * filter[y * FILTER + x];
                }
            }
            out[i * n + j] = sum;
        }
    }
}
