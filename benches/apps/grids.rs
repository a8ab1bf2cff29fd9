//! Data and checks for the stencils.

use crate::{
    common::Table, doubles, floats, generate, holds_for_samples, is_near, kernels::grids as kernels, random,
    size, time,
};
use omp::Mapped;
use rayon::prelude::*;

fn coordinates(cell: usize, n: usize) -> [usize; 3] {
    [cell % n, cell / n % n, cell / n / n]
}

fn is_inside(cell: usize, n: usize) -> bool {
    coordinates(cell, n).iter().all(|x| (1..n - 1).contains(x))
}

/// The seven-point stencil of random stream 1, in a periodic cube.
fn seven_points(cell: usize, n: usize) -> f64 {
    let pair = |(x, stride): (usize, usize)| {
        let line = cell - x * stride;
        random(1, line + (x + 1) % n * stride) + random(1, line + (x + n - 1) % n * stride)
    };
    0.4 * random(1, cell) + 0.1 * coordinates(cell, n).into_iter().zip([1, n, n * n]).map(pair).sum::<f64>()
}

fn stencils(table: &mut Table) {
    let n = size(384, 24);
    let len = n * n * n;
    let inside_halo = |cell| if is_inside(cell, n) { seven_points(cell, n) } else { 0.0 };
    if table.wants("stencil_f32") {
        let (u, mut v) = (Mapped::new(floats(1, len)), Mapped::zeroed(len));
        time(table, "stencil_f32", || kernels::stencil_f32(&u, &mut v, n));
        table.verify("stencil_f32", holds_for_samples(len, |cell| is_near(v[cell], inside_halo(cell), 1e-6)));
    }
    if table.wants("stencil_f64") {
        let (u, mut v) = (Mapped::new(doubles(1, len)), Mapped::zeroed(len));
        time(table, "stencil_f64", || kernels::stencil_f64(&u, &mut v, n as i32));
        table
            .verify("stencil_f64", holds_for_samples(len, |cell| is_near(v[cell], inside_halo(cell), 1e-14)));
    }
    if table.wants("stencil_periodic") {
        let (u, mut v) = (Mapped::new(floats(1, len)), Mapped::zeroed(len));
        time(table, "stencil_periodic", || kernels::stencil_periodic(&u, &mut v, n));
        let is_right = |cell: usize| is_near(v[cell], seven_points(cell, n), 1e-6);
        table.verify("stencil_periodic", holds_for_samples(len, is_right));
    }
}

fn jacobi(table: &mut Table) {
    let n = size(6000, 100);
    let u = Mapped::new(doubles(1, n * n));
    let mut next = Mapped::zeroed(n * n);
    let mut change = 0.0;
    time(table, "jacobi_2d", || change = kernels::jacobi(&u, &mut next, n));
    let (u, next) = (&u[..], &next[..]);
    let inside = (1..n - 1).into_par_iter().flat_map_iter(|i| i * n + 1..i * n + n - 1);
    let is_average = |c: usize| next[c] == 0.25 * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n]);
    let largest = inside.clone().map(|c| (next[c] - u[c]).abs()).reduce(|| 0.0, f64::max);
    table.verify("jacobi_2d", inside.all(is_average) && is_near(change, largest, 1e-14));
}

fn lattice_boltzmann(table: &mut Table) {
    let n = size(160, 12);
    let cells = n * n * n;
    let population = |at| kernels::weight(at / cells) * (1.0 + 0.1 * random(1, at) as f32);
    let (old, mut new) = (Mapped::new(generate(19 * cells, population)), Mapped::zeroed(19 * cells));
    time(table, "lattice_boltzmann", || kernels::lattice_boltzmann(&old, &mut new, n));
    let is_right = |cell: usize| {
        let mut want = [0.0; 19];
        if is_inside(cell, n) {
            want = std::array::from_fn(|q| {
                let [x, y, z] = kernels::VELOCITIES[q].map(|x| (1 - x) as usize);
                population(q * cells + cell + (z * n + y) * n + x - (n * n + n + 1))
            });
            kernels::collide(&mut want);
        }
        (0..19).all(|q| is_near(new[q * cells + cell], want[q], 1e-6))
    };
    table.verify("lattice_boltzmann", holds_for_samples(cells, is_right));
}

pub fn run(table: &mut Table) {
    stencils(table);
    if table.wants("jacobi_2d") {
        jacobi(table);
    }
    if table.wants("lattice_boltzmann") {
        lattice_boltzmann(table);
    }
}
