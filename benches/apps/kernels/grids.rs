//! Stencils on regular grids.

use omp::prelude::*;

#[target(fp(contract))]
pub fn stencil_f32(u: &[f32], v: &mut [f32], n: usize) {
    #[teams_distribute_parallel_for(collapse(3))]
    for k in 1..n - 1 {
        for j in 1..n - 1 {
            for i in 1..n - 1 {
                let c = (k * n + j) * n + i;
                let around = u[c - 1] + u[c + 1] + u[c - n] + u[c + n] + u[c - n * n] + u[c + n * n];
                v[c] = 0.4 * u[c] + 0.1 * around;
            }
        }
    }
}

/// As a port from C has it, with `i32` indices.
#[target(fp(contract))]
pub fn stencil_f64(u: &[f64], v: &mut [f64], n: i32) {
    #[teams_distribute_parallel_for(collapse(3))]
    for k in 1..n - 1 {
        for j in 1..n - 1 {
            for i in 1..n - 1 {
                let c = (k * n + j) * n + i;
                let around = u[(c - 1) as usize]
                    + u[(c + 1) as usize]
                    + u[(c - n) as usize]
                    + u[(c + n) as usize]
                    + u[(c - n * n) as usize]
                    + u[(c + n * n) as usize];
                v[c as usize] = 0.4 * u[c as usize] + 0.1 * around;
            }
        }
    }
}

#[target(fp(contract))]
pub fn stencil_periodic(u: &[f32], v: &mut [f32], n: usize) {
    #[teams_distribute_parallel_for(collapse(3))]
    for k in 0..n {
        for j in 0..n {
            for i in 0..n {
                let at = |k: usize, j: usize, i: usize| u[(k * n + j) * n + i];
                let around = at(k, j, (i + n - 1) % n)
                    + at(k, j, (i + 1) % n)
                    + at(k, (j + n - 1) % n, i)
                    + at(k, (j + 1) % n, i)
                    + at((k + n - 1) % n, j, i)
                    + at((k + 1) % n, j, i);
                v[(k * n + j) * n + i] = 0.4 * at(k, j, i) + 0.1 * around;
            }
        }
    }
}

/// One Jacobi step, and the largest change that it makes.
#[offload]
pub fn jacobi(u: &Mapped<Vec<f64>>, next: &mut Mapped<Vec<f64>>, n: usize) -> f64 {
    let mut change = 0.0_f64;
    #[target_teams_distribute_parallel_for(collapse(2), reduction(max: change), fp(contract))]
    for i in 1..n - 1 {
        for j in 1..n - 1 {
            let c = i * n + j;
            let average = 0.25 * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n]);
            next[c] = average;
            change = change.max((average - u[c]).abs());
        }
    }
    change
}

/// The D3Q19 lattice's velocities.
#[rustfmt::skip]
pub const VELOCITIES: [[i32; 3]; 19] = [
    [0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1],
    [1, 1, 0], [-1, -1, 0], [1, -1, 0], [-1, 1, 0], [1, 0, 1], [-1, 0, -1],
    [1, 0, -1], [-1, 0, 1], [0, 1, 1], [0, -1, -1], [0, 1, -1], [0, -1, 1],
];

pub fn weight(q: usize) -> f32 {
    match q {
        0 => 1.0 / 3.0,
        1..7 => 1.0 / 18.0,
        _ => 1.0 / 36.0,
    }
}

/// Relaxes a cell's populations towards their equilibrium (the BGK operator).
pub fn collide(f: &mut [f32; 19]) {
    const OMEGA: f32 = 1.7;
    let (mut density, mut momentum) = (0.0, [0.0; 3]);
    for q in 0..19 {
        density += f[q];
        for axis in 0..3 {
            momentum[axis] += VELOCITIES[q][axis] as f32 * f[q];
        }
    }
    let [x, y, z] = [momentum[0] / density, momentum[1] / density, momentum[2] / density];
    let square = x * x + y * y + z * z;
    for q in 0..19 {
        let [cx, cy, cz] = VELOCITIES[q];
        let along = cx as f32 * x + cy as f32 * y + cz as f32 * z;
        let equilibrium = weight(q) * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * square);
        f[q] += OMEGA * (equilibrium - f[q]);
    }
}

/// One lattice Boltzmann step inside a halo: each cell pulls its populations from its neighbours, and collides them.
#[target(fp(contract))]
pub fn lattice_boltzmann(old: &[f32], new: &mut [f32], n: usize) {
    let cells = n * n * n;
    #[teams_distribute_parallel_for(collapse(3))]
    for k in 1..n - 1 {
        for j in 1..n - 1 {
            for i in 1..n - 1 {
                let c = (k * n + j) * n + i;
                let mut f = [0.0; 19];
                for q in 0..19 {
                    let [x, y, z] = VELOCITIES[q];
                    let step = (z * n as i32 + y) * n as i32 + x;
                    f[q] = old[q * cells + (c as i32 - step) as usize];
                }
                collide(&mut f);
                for q in 0..19 {
                    new[q * cells + c] = f[q];
                }
            }
        }
    }
}
