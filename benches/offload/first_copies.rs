//! A program's first region with real data: its allocations, two copies in and one out.
//!
//! Each sample is a new process, which has opened the device and run the kernel on one element.

use crate::{common::Table, floats};
use omp::prelude::*;
use std::{env, process::Command, time::Instant};

/// Set in such a process, to the mebibytes of each array.
const VARIABLE: &str = "FIRST_COPIES";

#[target(map(to: a, b), map(from: c))]
fn add(a: &[f32], b: &[f32], c: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..c.len() {
        c[i] = a[i] + b[i];
    }
}

/// Prints one sample, if this process is for that.
pub fn run_if_child() -> bool {
    let Ok(mebibytes) = env::var(VARIABLE) else { return false };
    let len = mebibytes.parse::<usize>().expect("a size") << 18;
    let [a, b, mut c] = [1, 2, 3].map(|seed| floats(seed, len));
    add(&[1.0], &[1.0], &mut [0.0]);
    let start = Instant::now();
    add(&a, &b, &mut c);
    let seconds = start.elapsed().as_secs_f64();
    assert!((0..len).all(|i| c[i] == a[i] + b[i]));
    print!("{seconds}");
    true
}

pub fn run(table: &mut Table) {
    for mebibytes in [4, 32, 128] {
        let name = format!("first_copies_{mebibytes}");
        if table.wants(&name) {
            let sample = |_| {
                let mut child = Command::new(env::current_exe().ok()?);
                let output = child.env(VARIABLE, mebibytes.to_string()).output().ok()?;
                String::from_utf8(output.stdout).ok()?.parse::<f64>().ok()
            };
            let mut times = Vec::from_iter((0..5).filter_map(sample));
            times.sort_by(f64::total_cmp);
            table.verify(&name, times.len() == 5);
            table.row(&name, 1e3 * times.get(2).unwrap_or(&f64::NAN), "ms");
        }
    }
}
