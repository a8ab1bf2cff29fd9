//! What the macros cannot see, the compiler refuses.

use omp::prelude::*;

fn bump(count: &std::cell::Cell<u32>) {
    count.set(count.get() + 1);
}

#[target]
fn shared_cell() {
    let count = std::cell::Cell::new(0);
    #[parallel_for]
    for _ in 0..4 {
        bump(&count);
    }
}

#[offload]
#[allow(unused_mut)]
fn through_a_method(mut counter: std::ops::Range<u32>, y: &mut [u32]) {
    #[target_teams_distribute_parallel_for]
    for y in y.iter_mut() {
        *y = counter.next().unwrap_or(0);
    }
}

#[offload]
fn missed_capture(y: &mut [u32], scale: u32) {
    macro_rules! scaled {
        ($v:expr) => {
            scale * $v
        };
    }
    #[target_teams_distribute_parallel_for]
    for y in y.iter_mut() {
        *y = scaled!(*y);
    }
}

#[target]
fn collapsed_items(y: &mut [u32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for y in y.iter_mut() {
        for j in 0..4 {
            *y += j;
        }
    }
}

#[target]
fn rows_beside_their_elements(rows: &mut [[u32; 4]]) {
    #[teams_distribute_parallel_for]
    for j in 0..4 {
        rows[[1, j]] = rows[1].iter().sum();
    }
}

fn main() {}
