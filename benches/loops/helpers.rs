//! Indices that a helper computes, against the same sums written out.

use crate::{Table, hash, race, scaled, tabulated};
use omp::prelude::*;

#[derive(Clone, Copy, Map)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    fn at(&self, i: usize, j: usize) -> usize {
        i * self.columns + j
    }
}

#[target]
fn stencil(shape: Shape, u: &[f32], next: &mut [f32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 1..shape.rows - 1 {
        for j in 1..shape.columns - 1 {
            let across = u[shape.at(i, j - 1)] + u[shape.at(i, j + 1)];
            next[shape.at(i, j)] = 0.25 * (across + u[shape.at(i - 1, j)] + u[shape.at(i + 1, j)]);
        }
    }
}

#[target]
pub fn flat_stencil(Shape { rows, columns: n }: Shape, u: &[f32], next: &mut [f32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 1..rows - 1 {
        for j in 1..n - 1 {
            let across = u[i * n + j - 1] + u[i * n + j + 1];
            next[i * n + j] = 0.25 * (across + u[(i - 1) * n + j] + u[(i + 1) * n + j]);
        }
    }
}

#[target]
fn add_in_teams(shape: Shape, u: &[f32], sum: &mut [f32]) {
    #[teams_distribute]
    for i in 0..shape.rows {
        #[parallel_for]
        for j in 0..shape.columns {
            sum[shape.at(i, j)] += u[shape.at(i, j)];
        }
    }
}

#[target]
pub fn flat_add_in_teams(Shape { rows, columns: n }: Shape, u: &[f32], sum: &mut [f32]) {
    #[teams_distribute]
    for i in 0..rows {
        #[parallel_for]
        for j in 0..n {
            sum[i * n + j] += u[i * n + j];
        }
    }
}

#[target]
fn add_by_rows(Shape { rows, columns: n }: Shape, u: &[f32], sum: &mut [f32]) {
    #[teams_distribute]
    for i in 0..rows {
        let row = &mut sum[i * n..][..n];
        #[parallel_for]
        for j in 0..n {
            row[j] += u[i * n + j];
        }
    }
}

pub fn run(table: &mut Table) {
    let shape = Shape { rows: scaled(8192), columns: 8192 };
    let len = shape.rows * shape.columns;
    let u = tabulated(len, |p, _| hash(p) as f32);
    let zeros = || Mapped::zeroed(len);
    race(
        table,
        "helper_stencil",
        zeros,
        [&|next| stencil(shape, &u, next), &|next| flat_stencil(shape, &u, next)],
    );
    let flat = &|sum: &mut _| flat_add_in_teams(shape, &u, sum);
    race(table, "helper_teams", zeros, [&|sum| add_in_teams(shape, &u, sum), flat]);
    race(table, "helper_subslice", zeros, [&|sum| add_by_rows(shape, &u, sum), flat]);
}
