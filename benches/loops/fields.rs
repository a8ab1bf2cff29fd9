//! Writing one field of a particle while reading another of its neighbours, against raw pointers.

use crate::{Table, hash, race, scaled, tabulated};
use omp::prelude::*;

#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Particle {
    place: [f32; 3],
    force: [f32; 3],
}

const NEIGHBOURS: usize = 8;

fn pull(force: [f32; 3], from: [f32; 3], to: [f32; 3]) -> [f32; 3] {
    [0, 1, 2].map(|axis| force[axis] + (to[axis] - from[axis]))
}

#[target]
fn forces(neighbours: &[u32], p: &mut [Particle]) {
    #[teams_distribute_parallel_for]
    for i in 0..p.len() {
        let mut force = [0.0; 3];
        for k in 0..NEIGHBOURS {
            let j = neighbours[k * p.len() + i] as usize;
            force = pull(force, p[i].place, p[j].place);
        }
        p[i].force = force;
    }
}

#[target]
fn forces_unchecked(neighbours: &[u32], p: &mut [Particle]) {
    #[teams_distribute_parallel_for]
    for i in 0..p.len() {
        let (all, mut force) = (p.as_mut_ptr(), [0.0; 3]);
        for k in 0..NEIGHBOURS {
            let j = neighbours[k * p.len() + i] as usize;
            assert!(j < p.len());
            // SAFETY: both are in range, and nothing writes a `place`.
            force = unsafe { pull(force, (*all.add(i)).place, (*all.add(j)).place) };
        }
        // SAFETY: only this iteration uses this `force`.
        unsafe { (*all.add(i)).force = force };
    }
}

pub fn run(table: &mut Table) {
    let count = scaled(1 << 23);
    let neighbours =
        tabulated(count * NEIGHBOURS, |at, len| ((at + hash(at) % 64) % (len / NEIGHBOURS)) as u32);
    let particles = || {
        tabulated(count, |i, _| Particle {
            place: [0, 1, 2].map(|axis| hash(3 * i + axis) as f32),
            force: [0.0; 3],
        })
    };
    race(table, "fields", particles, [&|p| forces(&neighbours, p), &|p| forces_unchecked(&neighbours, p)]);
}
