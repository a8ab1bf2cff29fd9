//! Data and checks for the sparse matrices and the graph.

use crate::{
    common::Table,
    doubles, generate, holds_for_samples, is_near,
    kernels::sparse::{self as kernels, Csr, DAMPING},
    random, random_below, size, time,
};
use omp::Mapped;
use rayon::prelude::*;
use std::vec;

/// Where each row starts, and the columns of all the rows.
type Pattern = (Vec<i32>, Vec<i32>);

fn pattern<I: Iterator<Item = i32>>(rows: usize, row: impl Fn(usize) -> I + Send + Sync) -> Pattern {
    let mut starts = vec![0];
    generate(rows, |i| row(i).count() as i32)
        .iter()
        .for_each(|len| starts.push(starts[starts.len() - 1] + len));
    (starts, (0..rows).into_par_iter().flat_map_iter(row).collect())
}

/// Each cell of a cube, and the 26 around it.
fn regular() -> Pattern {
    let n = size(128, 10);
    let around = move |x: usize| x.saturating_sub(1)..n.min(x + 2);
    pattern(n * n * n, |cell| {
        let lines =
            around(cell / n / n).flat_map(move |k| around(cell / n % n).map(move |j| (k * n + j) * n));
        lines.flat_map(move |line| around(cell % n).map(move |i| (line + i) as i32))
    })
}

/// A row whose length follows a power law, from `shortest` up to 2000.
fn ragged_row(row: usize, shortest: f64, column: impl Fn(usize) -> usize) -> vec::IntoIter<i32> {
    let len = (shortest / ((1.0 - random(3, row)) / 2.0).powf(0.75)).min(2000.0) as usize;
    let mut columns = Vec::from_iter((0..len).map(|k| column(row * 2000 + k) as i32));
    columns.sort_unstable();
    columns.into_iter()
}

/// Ragged rows, with columns within 2000 of the diagonal.
fn ragged() -> Pattern {
    let n = size(2_000_000, 2500);
    pattern(n, |row| ragged_row(row, 8.0, |at| (row + n - 2000 + random_below(4000, 4, at)) % n))
}

fn row_times(starts: &[i32], columns: &[i32], values: &[f64], x: &[f64], row: usize) -> f64 {
    (starts[row] as usize..starts[row + 1] as usize).map(|p| values[p] * x[columns[p] as usize]).sum()
}

fn products(table: &mut Table, name: &str, pattern: fn() -> Pattern) {
    let by_teams = &format!("{name}_by_teams");
    if !table.wants(by_teams) {
        return;
    }
    let (starts, columns) = pattern();
    let rows = starts.len() - 1;
    let (values, x) = (Mapped::new(doubles(1, columns.len())), Mapped::new(doubles(2, rows)));
    let (starts, columns) = (Mapped::new(starts), Mapped::new(columns));
    let is_right = |y: &[f64]| {
        holds_for_samples(rows, |i| is_near(y[i], row_times(&starts, &columns, &values, &x, i), 1e-11))
    };
    if table.wants(name) {
        let mut y = Mapped::zeroed(rows);
        time(table, name, || kernels::spmv(&starts, &columns, &values, &x, &mut y));
        table.verify(name, is_right(&y));
    }
    let mut y = Mapped::zeroed(rows);
    time(table, by_teams, || kernels::spmv_by_teams(&starts, &columns, &values, &x, &mut y));
    table.verify(by_teams, is_right(&y));
}

fn conjugate_gradients(table: &mut Table) {
    let (starts, columns) = regular();
    let rows = starts.len() - 1;
    let entries = |i: usize| {
        columns[starts[i] as usize..starts[i + 1] as usize]
            .iter()
            .map(move |&j| if j as usize == i { 26.5 + 0.5 * random(1, i) } else { -1.0 })
    };
    let values = Mapped::new((0..rows).into_par_iter().flat_map_iter(entries).collect::<Vec<_>>());
    let matrix = Csr { starts: Mapped::new(starts), columns: Mapped::new(columns), values };
    let (b, mut vectors) = (Mapped::new(doubles(2, rows)), [(); 4].map(|()| Mapped::zeroed(rows)));
    let mut residual = 0.0;
    time(table, "conjugate_gradients", || {
        residual = kernels::conjugate_gradients(&matrix, &b, &mut vectors, size(20, 8));
    });
    let (starts, columns, values) = (&matrix.starts[..], &matrix.columns[..], &matrix.values[..]);
    let (b, x) = (&b[..], &vectors[0][..]);
    let squares =
        (0..rows).into_par_iter().map(|i| (b[i] - row_times(starts, columns, values, x, i)).powi(2));
    let has_converged = residual < 1e-3 * rows as f64;
    table.verify("conjugate_gradients", has_converged && is_near(squares.sum::<f64>() / residual, 1.0, 1e-6));
}

fn page_rank(table: &mut Table) {
    let n = size(4_000_000, 2500);
    let (starts, sources) = pattern(n, |page| ragged_row(page, 4.0, |at| random_below(n, 4, at)));
    let mut links_out = vec![0; n];
    sources.iter().for_each(|&page| links_out[page as usize] += 1);
    let [starts, sources, links_out] = [starts, sources, links_out].map(Mapped::new);
    let rank = Mapped::new(generate(n, |page| ((1.0 + random(1, page)) / n as f64) as f32));
    let (mut share, mut next) = (Mapped::zeroed(n), Mapped::zeroed(n));
    time(table, "page_rank", || {
        kernels::page_rank(&starts, &sources, &links_out, &rank, &mut share, &mut next)
    });
    let is_right = |i: usize| {
        let links = sources[starts[i] as usize..starts[i + 1] as usize].iter().map(|&j| j as usize);
        let received: f32 = links.map(|j| rank[j] / links_out[j] as f32).sum();
        is_near(next[i] / ((1.0 - DAMPING) / n as f32 + DAMPING * received), 1.0, 1e-5)
    };
    table.verify("page_rank", holds_for_samples(n, is_right));
}

pub fn run(table: &mut Table) {
    products(table, "spmv_regular", regular);
    products(table, "spmv_ragged", ragged);
    if table.wants("conjugate_gradients") {
        conjugate_gradients(table);
    }
    if table.wants("page_rank") {
        page_rank(table);
    }
}
