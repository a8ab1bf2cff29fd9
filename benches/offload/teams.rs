//! Generic mode: a main thread in each team, and parallel regions for its workers.

use crate::{
    common::{Table, median},
    floats, random,
};
use omp::prelude::*;

const REGIONS: i32 = 1000;
const WIDTH: usize = 128;

/// The length of softmax's rows.
const ROW: usize = 2048;

/// A call between its regions keeps a kernel's state machine.
#[inline(never)]
fn opaque_step(counter: &mut i32) {
    *counter += 1;
}

#[target(thread_limit(WIDTH))]
fn fork_join<const IS_OPAQUE: bool>(counter: &mut [i32], cells: &mut [i32]) {
    for _ in 0..REGIONS {
        if IS_OPAQUE {
            opaque_step(&mut counter[0]);
        } else {
            counter[0] += 1;
        }
        #[parallel_for]
        for i in 0..WIDTH {
            cells[i] += counter[0];
        }
    }
}

#[target]
fn transpose(a: &[f32], b: &mut [f32], n: usize) {
    #[teams_distribute]
    for mut tile in b.tiles_mut(n, [32, 32]) {
        let ([top, left], [rows, columns]) = (tile.origin(), tile.shape());
        let mut staged = [[0.0; 33]; 32];
        #[parallel_for(collapse(2))]
        for y in 0..columns {
            for x in 0..rows {
                staged[y][x] = a[(left + y) * n + top + x];
            }
        }
        #[parallel_for(collapse(2))]
        for y in 0..rows {
            for x in 0..columns {
                tile[[y, x]] = staged[x][y];
            }
        }
    }
}

#[target]
fn softmax(x: &[f32], y: &mut [f32], n: usize) {
    #[teams_distribute]
    for (x, y) in x.chunks(n).zip(y.chunks_mut(n)) {
        let mut sum = 0.0;
        #[parallel_for(reduction(+: sum))]
        for v in x {
            sum += v.exp();
        }
        #[parallel_for]
        for j in 0..n {
            y[j] = x[j].exp() / sum;
        }
    }
}

fn regions<const IS_OPAQUE: bool>(table: &mut Table, name: &str) {
    if table.wants(name) {
        let (mut counter, mut cells) = (Mapped::zeroed(1), Mapped::zeroed(WIDTH));
        let seconds = median(3, 21, || fork_join::<IS_OPAQUE>(&mut counter, &mut cells));
        table.row(name, 1e6 / f64::from(REGIONS) * seconds, "us");
        let steps = counter[0];
        let is_right = steps >= 6 * REGIONS && cells.iter().all(|&cell| cell == steps * (steps + 1) / 2);
        table.verify(name, is_right);
    }
}

pub fn run(table: &mut Table, side: usize) {
    regions::<false>(table, "parallel_region_spmdized");
    regions::<true>(table, "parallel_region_generic");
    if !table.wants("transpose") && !table.wants("softmax") {
        return;
    }
    let len = side * side;
    let (input, mut output) = (Mapped::new(floats(1, len)), Mapped::zeroed(len));
    let gigabytes = 8e-9 * len as f64;
    table.row("transpose", gigabytes / median(3, 21, || transpose(&input, &mut output, side)), "GB/s");
    let is_mirrored = |(at, &value): (usize, &f32)| value == random(1, at % side * side + at / side) as f32;
    table.verify("transpose", output.iter().enumerate().step_by(61).all(is_mirrored));

    table.row("softmax", gigabytes / median(3, 21, || softmax(&input, &mut output, ROW)), "GB/s");
    let is_normalised = |(x, y): (&[f32], &[f32])| {
        let sum: f64 = x.iter().map(|&x| f64::from(x).exp()).sum();
        x.iter().zip(y).all(|(&x, &y)| (f64::from(y) * sum / f64::from(x).exp() - 1.0).abs() <= 1e-4)
    };
    table.verify("softmax", input.chunks(ROW).zip(output.chunks(ROW)).step_by(61).all(is_normalised));
}
