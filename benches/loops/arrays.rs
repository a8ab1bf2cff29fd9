//! ndarray's arrays, against flat slices.

use crate::{
    Table, hash,
    helpers::{Shape, flat_add_in_teams, flat_stencil},
    median, report, scaled,
};
use ndarray::Array2;
use omp::prelude::*;

type Grid = Mapped<Array2<f32>>;

#[offload]
fn stencil(u: &Grid, next: &mut Grid) {
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 1..u.nrows() - 1 {
        for j in 1..u.ncols() - 1 {
            let across = u[[i, j - 1]] + u[[i, j + 1]];
            next[[i, j]] = 0.25 * (across + u[[i - 1, j]] + u[[i + 1, j]]);
        }
    }
}

#[offload]
fn add_in_teams(u: &Grid, sum: &mut Grid) {
    #[target_teams_distribute]
    for (mut sum, u) in sum.outer_iter_mut().zip(u.outer_iter()) {
        #[parallel_for]
        for j in 0..sum.len() {
            sum[j] += u[j];
        }
    }
}

pub fn run(table: &mut Table) {
    let shape = Shape { rows: scaled(8192), columns: 8192 };
    let flat = Vec::from_iter((0..shape.rows * shape.columns).map(|p| hash(p) as f32));
    let grid = || Mapped::new(Array2::from_shape_vec((shape.rows, shape.columns), flat.clone()).unwrap());
    let (u, flat_u) = (grid(), Mapped::new(flat.clone()));
    let mut race = |name, form: fn(&Grid, &mut Grid), rival: &dyn Fn(&mut Mapped<Vec<f32>>)| {
        let mut out = grid();
        let mut flat_out = Mapped::new(flat.clone());
        form(&u, &mut out);
        rival(&mut flat_out);
        table.verify(name, out.as_slice() == Some(&flat_out[..]) && flat_out[..] != flat);
        report(table, name, [median(2, 15, || form(&u, &mut out)), median(2, 15, || rival(&mut flat_out))]);
    };
    race("ndarray_stencil", stencil, &|next| flat_stencil(shape, &flat_u, next));
    race("ndarray_teams", add_in_teams, &|sum| flat_add_in_teams(shape, &flat_u, sum));
}
