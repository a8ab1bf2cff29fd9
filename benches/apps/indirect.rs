//! Data and checks for the gathers and scatters.

use crate::{
    common::{Table, median},
    floats, generate, holds_for_samples, is_near,
    kernels::indirect::{self as kernels, CUTOFF, TIME_STEP},
    random, random_below, size, time,
};
use omp::Mapped;
use std::array::from_fn;

fn gather(table: &mut Table) {
    let n = size(1 << 25, 5000);
    // As when particles are sorted again after a few steps, none comes from far away.
    let source = |i| (i + random_below(64, 4, i)) % n;
    let order = Mapped::new(generate(n, |i| source(i) as i32));
    let [x, y, z] = [1, 2, 3].map(|seed| Mapped::new(floats(seed, n)));
    let [mut u, mut v, mut w] = [(); 3].map(|()| Mapped::zeroed(n));
    time(table, "gather", || kernels::gather(&order, &x, &y, &z, &mut u, &mut v, &mut w));
    let is_right = |i: usize| [u[i], v[i], w[i]] == [1, 2, 3].map(|seed| random(seed, source(i)) as f32);
    table.verify("gather", holds_for_samples(n, is_right));
}

fn compaction(table: &mut Table) {
    let n = size(1 << 25, 5000);
    let (values, mut kept, mut count) = (Mapped::new(floats(1, n)), Mapped::zeroed(n), Mapped::zeroed(1));
    time(table, "compaction", || {
        count.fill(0);
        kernels::compact(&values, 0.5, &mut kept, &mut count);
    });
    let tally = |values: &[f32]| {
        let above = values.iter().filter(|&&value| value > 0.5);
        above.fold((0, 0), |(count, sum), value| (count + 1, sum + u64::from(value.to_bits())))
    };
    table.verify("compaction", tally(&kept) == tally(&values) && tally(&kept).0 == count[0]);
}

/// Point `index` of a cube with `n` a side, moved by up to `jitter` along each axis.
fn lattice_point(index: usize, n: usize, jitter: f64) -> [f64; 3] {
    from_fn(|axis| (index / n.pow(axis as u32) % n) as f64 + jitter * random(1, 3 * index + axis))
}

fn element_forces(table: &mut Table) {
    let side = size(100, 6);
    let n = side + 1;
    let step = |corner: usize| ((corner >> 2) * n + (corner >> 1 & 1)) * n + (corner & 1);
    let nodes_from = |first: usize| from_fn::<_, 8, _>(|corner| (first + step(corner)) as i32);
    let first_node = |element| (element / side / side * n + element / side % side) * n + element % side;
    let elements = Mapped::new(generate(side.pow(3), |element| nodes_from(first_node(element))));
    let positions = Mapped::new(generate(n.pow(3), |node| lattice_point(node, n, 0.1)));
    let displacements = Mapped::new(generate(n.pow(3), |node| from_fn(|axis| random(2, 3 * node + axis))));
    let mut forces = Mapped::zeroed(3 * n.pow(3));
    let mut calls = 0.0;
    time(table, "element_forces", || {
        kernels::assemble_forces(&elements, &positions, &displacements, &mut forces);
        calls += 1.0;
    });
    let is_right = |node: usize| {
        let is_corner = |&corner: &usize| {
            (0..3).all(|axis| (node / n.pow(axis) % n).wrapping_sub(corner >> axis & 1) < side)
        };
        let shares = Vec::from_iter((0..8).filter(is_corner).map(|corner| {
            let nodes = nodes_from(node - step(corner)).map(|node| node as usize);
            kernels::element_forces(&nodes.map(|at| positions[at]), &nodes.map(|at| displacements[at]))
                [corner]
        }));
        let sum = |axis: usize| shares.iter().map(|share| share[axis]).sum::<f64>();
        (0..3).all(|axis| is_near(forces[3 * node + axis] / calls, sum(axis), 1e-10))
    };
    table.verify("element_forces", holds_for_samples(n.pow(3), is_right));
}

fn lennard_jones(table: &mut Table) {
    const MOST_NEIGHBOURS: usize = 80;
    let side = size(100, 8);
    let n = side.pow(3);
    // The atoms whose lattice points are at most the root of 6 away.
    let lists = generate(n, |atom| {
        let near = |x: usize| (x.saturating_sub(2)..side.min(x + 3)).map(move |y| (y, x.abs_diff(y).pow(2)));
        let mut list = Vec::with_capacity(MOST_NEIGHBOURS);
        for (k, depth) in near(atom / side / side) {
            for (j, height) in near(atom / side % side) {
                let within =
                    near(atom % side).filter(|(_, width)| (1..=6).contains(&(depth + height + width)));
                list.extend(within.map(|(i, _)| ((k * side + j) * side + i) as i32));
            }
        }
        list
    });
    let counts = Mapped::new(generate(n, |atom| lists[atom].len() as i32));
    let neighbours =
        Mapped::new(generate(MOST_NEIGHBOURS * n, |at| *lists[at % n].get(at / n).unwrap_or(&0)));
    let positions = Mapped::new(generate(n, |atom| lattice_point(atom, side, 0.1).map(|x| 1.1 * x)));
    let mut velocities = Mapped::zeroed(n);
    let mut moved = Mapped::zeroed(n);
    let mut calls = 0.0;
    time(table, "lennard_jones", || {
        kernels::lennard_jones(&counts, &neighbours, &positions, &mut velocities, &mut moved);
        calls += 1.0;
    });
    let is_right = |atom: usize| {
        (0..3).all(|axis| {
            let push = |&other: &i32| {
                let apart: [f64; 3] = from_fn(|axis| positions[atom][axis] - positions[other as usize][axis]);
                let r = apart.iter().map(|x| x * x).sum::<f64>().sqrt();
                if r < CUTOFF { (48.0 / r.powi(14) - 24.0 / r.powi(8)) * apart[axis] } else { 0.0 }
            };
            let velocity = calls * TIME_STEP * lists[atom].iter().map(push).sum::<f64>();
            is_near(moved[atom][axis], positions[atom][axis] + TIME_STEP * velocity, 1e-11)
        })
    };
    table.verify("lennard_jones", holds_for_samples(n, is_right));
}

fn critical(table: &mut Table, name: &str, entries: usize, samples: usize) {
    if table.wants(name) {
        kernels::largest(&Mapped::new(vec![0.0]));
        let values = Mapped::new(floats(1, entries));
        let mut best = (0.0, 0, 0);
        values.update_to(..);
        table.row(name, 1e6 * median(0, samples, || best = kernels::largest(&values)), "us");
        let (value, index, count) = best;
        table.verify(name, count == entries && values[index] == value && values.iter().all(|&x| x <= value));
    }
}

pub fn run(table: &mut Table) {
    let rows: [(_, fn(&mut Table)); 4] = [
        ("gather", gather),
        ("compaction", compaction),
        ("element_forces", element_forces),
        ("lennard_jones", lennard_jones),
    ];
    for (name, row) in rows {
        if table.wants(name) {
            row(table);
        }
    }
    critical(table, "critical_10k", size(10_000, 100), 5);
    critical(table, "critical_100k", size(100_000, 1000), 1);
}
