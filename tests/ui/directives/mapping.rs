use omp::prelude::*;
use std::{cell::Cell, rc::Rc};

struct Particle {
    hits: Cell<u32>,
}

#[target]
fn not_sync(particles: &[Particle]) -> u32 {
    particles[0].hits.get()
}

#[target]
fn not_send(counts: &mut [Rc<u32>]) {
    #[teams_distribute_parallel_for]
    for count in counts.iter_mut() {}
}

#[target]
fn unbounded(f: impl Fn() -> u32) -> u32 {
    f()
}

#[derive(Map)]
struct Cached {
    hits: Cell<u32>,
}

#[derive(Map)]
struct Skipping {
    #[map(skip)]
    file: std::fs::File,
}

#[target(map(alloc: scratch))]
fn with_scratch(scratch: &mut [f32]) {}

#[offload]
fn swapped_slices<'a>(mut u: &'a mut [f32], mut next: &'a mut [f32]) {
    #[target_data(map(tofrom: u, next))]
    {
        std::mem::swap(&mut u, &mut next);
    }
}

#[offload]
fn escaping(x: &[u8]) -> u8 {
    let mut first = &0;
    #[target]
    {
        first = &x[0];
    }
    *first
}

fn main() {
    with_scratch(&mut vec![0.0; 4]);
}
