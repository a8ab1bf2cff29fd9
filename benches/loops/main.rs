//! What the checks on a loop's writes cost: each form against the same loop with flat indices, or with `unsafe`.
//!
//! The data stays on the device. A `_ratio` row is the form's speed over its rival's.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod disjoint;
mod fields;
mod helpers;
mod ragged;

use common::{Table, median};
use omp::{Device, DeviceKind, prelude::*};
use std::process::ExitCode;

/// `count` on a GPU, and far fewer elsewhere.
fn scaled(count: usize) -> usize {
    if matches!(Device::current().kind(), DeviceKind::Host | DeviceKind::Sim) { count >> 8 } else { count }
}

/// `len` elements that are made on the device.
#[offload]
fn tabulated<T: Pod + Send + Sync>(len: usize, element: impl Fn(usize, usize) -> T + Sync) -> Mapped<Vec<T>> {
    let mut all = Mapped::zeroed(len);
    #[target_teams_distribute_parallel_for]
    for (i, slot) in all.iter_mut().enumerate() {
        *slot = element(i, len);
    }
    all
}

#[target]
fn are_equal<T: Pod + PartialEq + Send + Sync>(a: &[T], b: &[T]) -> bool {
    let mut are_equal = a.len() == b.len();
    #[teams_distribute_parallel_for(reduction(&&: are_equal))]
    for (a, b) in a.iter().zip(b) {
        are_equal = are_equal && a == b;
    }
    are_equal
}

/// A number that looks random.
fn hash(i: usize) -> usize {
    let mixed = i.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// A loop, given its output.
type Run<'a, T> = &'a dyn Fn(&mut Mapped<Vec<T>>);

/// Times a form and its rival on an output each. Returns the form's seconds.
fn race<T: Pod + PartialEq + Send + Sync>(
    table: &mut Table,
    name: &str,
    output: impl Fn() -> Mapped<Vec<T>>,
    [form, rival]: [Run<T>; 2],
) -> f64 {
    let mut outputs = [output(), output()];
    form(&mut outputs[0]);
    rival(&mut outputs[1]);
    table.verify(name, are_equal(&outputs[0], &outputs[1]) && !are_equal(&outputs[0], &output()));
    let [form, rival] = [form, rival].map(|run| median(2, 15, || run(&mut outputs[0])));
    report(table, name, [form, rival]);
    form
}

fn report(table: &mut Table, name: &str, [form, rival]: [f64; 2]) {
    table.row(name, form * 1e3, "ms");
    table.row(&format!("{name}_rival"), rival * 1e3, "ms");
    table.row(&format!("{name}_ratio"), rival / form, "x");
}

fn main() -> ExitCode {
    let mut table = Table::new();
    println!("# on {}", Device::current());
    let groups: [(_, fn(&mut Table)); _] = [
        ("ragged", ragged::run),
        ("helper", helpers::run),
        ("fields", fields::run),
        ("ndarray", arrays::run),
        ("disjoint", disjoint::run),
    ];
    for (name, run) in groups {
        if table.wants(name) {
            run(&mut table);
        }
    }
    table.finish()
}
