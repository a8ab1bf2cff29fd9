//! Safe, plain loops and the cost of mapping, beside the programs in `benches/peers`.
//!
//! On the host and `sim` devices the sizes are smaller, so those rows say nothing about the peers'.

#[path = "../common/mod.rs"]
mod common;
mod first_copies;
mod latency;
mod stream;
mod teams;
mod transfers;

use common::random;
use omp::{Device, DeviceKind, prelude::*};
use std::process::ExitCode;

fn floats(seed: u64, len: usize) -> Vec<f32> {
    (0..len).map(|index| random(seed, index) as f32).collect()
}

#[target(map(from: values))]
fn fill(values: &mut [f64], seed: u64) {
    #[teams_distribute_parallel_for]
    for i in 0..values.len() {
        values[i] = random(seed, i);
    }
}

fn main() -> ExitCode {
    if first_copies::run_if_child() {
        return ExitCode::SUCCESS;
    }
    let mut table = common::Table::new();
    // Before this process takes the GPU, which may be in exclusive mode.
    first_copies::run(&mut table);
    let device = Device::current();
    println!("# {device}: {}", device.properties().model);
    let is_gpu = device.kind() == DeviceKind::Cuda;
    let n = if is_gpu { 1 << 27 } else { 1 << 22 };
    latency::run(&mut table);
    stream::run(&mut table, n);
    transfers::run(&mut table, n);
    teams::run(&mut table, if is_gpu { 8192 } else { 2048 });
    table.finish()
}
