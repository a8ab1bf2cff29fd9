//! Whole programs' loops, written as a user would write them, beside `apps_peer.cu` and `dense_peer.cu` in
//! `benches/peers`.
//!
//! `kernels/` has what is timed. The modules beside it make the data, which is the peers', and check the results.
//! On the host and `sim` devices the sizes are smaller, so those rows say nothing about the peers'.

#[path = "../common/mod.rs"]
mod common;
mod dense;
mod grids;
mod indirect;
mod kernels;
mod sparse;

use common::{Table, median, random};
use omp::{Device, DeviceKind};
use rayon::prelude::*;
use std::process::ExitCode;

/// `on_gpu` on a GPU, and `elsewhere` on any other device.
fn size(on_gpu: usize, elsewhere: usize) -> usize {
    if Device::current().kind() == DeviceKind::Cuda { on_gpu } else { elsewhere }
}

/// An element of the peers' random stream `seed`, as a number below `limit`.
fn random_below(limit: usize, seed: u64, index: usize) -> usize {
    ((random(seed, index) + 1.0) / 2.0 * limit as f64) as usize
}

fn generate<T: Send>(len: usize, element: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
    (0..len).into_par_iter().map(element).collect()
}

fn floats(seed: u64, len: usize) -> Vec<f32> {
    generate(len, |index| random(seed, index) as f32)
}

fn doubles(seed: u64, len: usize) -> Vec<f64> {
    generate(len, |index| random(seed, index))
}

/// Whether `is_right` holds for the first and last index below `len`, and for a thousand others.
fn holds_for_samples(len: usize, is_right: impl Fn(usize) -> bool) -> bool {
    (0..1000).map(|sample| random_below(len, 9, sample)).chain([0, len - 1]).all(is_right)
}

fn is_near(got: impl Into<f64>, want: impl Into<f64>, tolerance: f64) -> bool {
    (got.into() - want.into()).abs() <= tolerance
}

/// Prints the row for the time that `work` takes.
fn time(table: &mut Table, name: &str, work: impl FnMut()) {
    table.row(name, 1e6 * median(2, size(11, 1), work), "us");
}

fn main() -> ExitCode {
    let mut table = Table::new();
    let device = Device::current();
    println!("# {device}: {}", device.properties().model);
    grids::run(&mut table);
    sparse::run(&mut table);
    dense::run(&mut table);
    indirect::run(&mut table);
    table.finish()
}
