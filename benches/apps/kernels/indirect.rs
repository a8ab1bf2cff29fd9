//! Loops that gather or scatter through lists of indices.

use omp::prelude::*;

/// Reorders three arrays alike.
#[target]
pub fn gather(order: &[i32], x: &[f32], y: &[f32], z: &[f32], u: &mut [f32], v: &mut [f32], w: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..order.len() {
        let from = order[i] as usize;
        u[i] = x[from];
        v[i] = y[from];
        w[i] = z[from];
    }
}

/// Appends the values above `threshold` to `kept`, in any order.
#[target]
pub fn compact(values: &[f32], threshold: f32, kept: &mut [f32], count: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &value in values {
        if value > threshold {
            let slot;
            #[atomic(capture)]
            {
                slot = count[0];
                count[0] += 1;
            }
            #[atomic]
            kept[slot as usize] = value;
        }
    }
}

/// The largest value, its index, and how many were compared.
#[offload]
pub fn largest(values: &Mapped<Vec<f32>>) -> (f32, usize, usize) {
    let mut best = (f32::MIN, 0_usize, 0_usize);
    #[target_teams_distribute_parallel_for]
    for i in 0..values.len() {
        let value = values[i];
        #[critical(best)]
        {
            if value > best.0 {
                (best.0, best.1) = (value, i);
            }
            best.2 += 1;
        }
    }
    best
}

type Vector = [f64; 3];
type Matrix = [Vector; 3];

/// The gradient of a trilinear hexahedron's shape function for `node`, at Gauss point `point`. Bit `axis` of either
/// number says on which side of the element it lies.
fn shape_gradient(node: usize, point: usize) -> Vector {
    let side = |corner: usize, axis: usize| if corner >> axis & 1 == 1 { 1.0 } else { -1.0 };
    let factor = |axis| 1.0 + side(node, axis) * side(point, axis) * 0.577_350_269_189_625_8;
    [
        0.125 * side(node, 0) * factor(1) * factor(2),
        0.125 * side(node, 1) * factor(0) * factor(2),
        0.125 * side(node, 2) * factor(0) * factor(1),
    ]
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// The forces that a linearly elastic hexahedron puts on its nodes, integrated over eight Gauss points.
pub fn element_forces(positions: &[Vector; 8], displacements: &[Vector; 8]) -> [Vector; 8] {
    const LAMBDA: f64 = 1.2;
    const MU: f64 = 0.8;
    let mut forces = [[0.0; 3]; 8];
    for point in 0..8 {
        let mut jacobian: Matrix = [[0.0; 3]; 3];
        for node in 0..8 {
            let local = shape_gradient(node, point);
            for i in 0..3 {
                for j in 0..3 {
                    jacobian[i][j] += positions[node][i] * local[j];
                }
            }
        }
        let [a, b, c] = jacobian;
        let cofactors = [cross(b, c), cross(c, a), cross(a, b)];
        let volume = dot(a, cofactors[0]);
        // The shape functions' gradients in space, times the volume.
        let mut gradients = [[0.0; 3]; 8];
        let mut stretch: Matrix = [[0.0; 3]; 3];
        for node in 0..8 {
            for j in 0..3 {
                gradients[node][j] = dot(cofactors[j], shape_gradient(node, point));
                for i in 0..3 {
                    stretch[i][j] += displacements[node][i] * gradients[node][j];
                }
            }
        }
        let scale = 1.0 / volume;
        let trace = stretch[0][0] + stretch[1][1] + stretch[2][2];
        for i in 0..3 {
            let mut stress = [0.0; 3];
            for j in 0..3 {
                stress[j] = scale * MU * (stretch[i][j] + stretch[j][i]);
            }
            stress[i] += scale * LAMBDA * trace;
            for node in 0..8 {
                forces[node][i] -= dot(stress, gradients[node]);
            }
        }
    }
    forces
}

/// Adds each element's forces to its nodes: 24 atomic additions.
#[target(fp(contract))]
pub fn assemble_forces(
    elements: &[[i32; 8]],
    positions: &[[f64; 3]],
    displacements: &[[f64; 3]],
    forces: &mut [f64],
) {
    #[teams_distribute_parallel_for]
    for nodes in elements {
        let (mut x, mut u) = ([[0.0; 3]; 8], [[0.0; 3]; 8]);
        for corner in 0..8 {
            x[corner] = positions[nodes[corner] as usize];
            u[corner] = displacements[nodes[corner] as usize];
        }
        let local = element_forces(&x, &u);
        for corner in 0..8 {
            for axis in 0..3 {
                #[atomic]
                forces[3 * nodes[corner] as usize + axis] += local[corner][axis];
            }
        }
    }
}

pub const CUTOFF: f64 = 2.5;
pub const TIME_STEP: f64 = 0.005;

/// One step of molecular dynamics. Neighbour `k` of atom `i` is `neighbours[k * n + i]`, for `k` below `counts[i]`.
#[target(fp(contract))]
pub fn lennard_jones(
    counts: &[i32],
    neighbours: &[i32],
    positions: &[[f64; 3]],
    velocities: &mut [[f64; 3]],
    moved: &mut [[f64; 3]],
) {
    let n = positions.len();
    #[teams_distribute_parallel_for]
    for i in 0..n {
        let (own, mut force) = (positions[i], [0.0; 3]);
        for k in 0..counts[i] as usize {
            let other = positions[neighbours[k * n + i] as usize];
            let apart = [own[0] - other[0], own[1] - other[1], own[2] - other[2]];
            let square = dot(apart, apart);
            if square < CUTOFF * CUTOFF {
                let inverse = 1.0 / square;
                let sixth = inverse * inverse * inverse;
                let push = 48.0 * sixth * (sixth - 0.5) * inverse;
                for axis in 0..3 {
                    force[axis] += push * apart[axis];
                }
            }
        }
        for axis in 0..3 {
            velocities[i][axis] += TIME_STEP * force[axis];
            moved[i][axis] = own[axis] + TIME_STEP * velocities[i][axis];
        }
    }
}
