//! Lennard-Jones particles in a periodic box. Cell lists and neighbour lists are built and used on the device, in safe
//! code, and the result has the bits of a serial program that compares all pairs.

use omp::prelude::*;

const CUTOFF: f64 = 2.5;
const TIME_STEP: f64 = 0.002;
const MOST_NEIGHBOURS: usize = 96;

#[derive(Clone, Copy, Debug, Default, Map, PartialEq)]
struct Particle {
    id: usize,
    place: [f64; 3],
    velocity: [f64; 3],
    force: [f64; 3],
}

/// A cube of `side` cells each way, whose opposite faces are joined. A cell is as wide as the cutoff.
#[derive(Clone, Copy, Map)]
struct Cube {
    side: usize,
}

impl Cube {
    fn width(self) -> f64 {
        self.side as f64 * CUTOFF
    }

    fn cell(self, place: [f64; 3]) -> [usize; 3] {
        place.map(|x| (x / CUTOFF) as usize % self.side)
    }

    fn number(self, [x, y, z]: [usize; 3]) -> usize {
        (x * self.side + y) * self.side + z
    }

    /// The numbers of the 27 cells around a place.
    fn around(self, place: [f64; 3]) -> impl Iterator<Item = usize> {
        let cell = self.cell(place);
        let shifted = move |axis: usize, by: usize| (cell[axis] + self.side + by % 3 - 1) % self.side;
        (0..27).map(move |k| self.number([shifted(0, k), shifted(1, k / 3), shifted(2, k / 9)]))
    }

    /// The force on a particle at `own` from the nearest image of one at `other`, if that is within the cutoff.
    fn force(self, own: [f64; 3], other: [f64; 3]) -> Option<[f64; 3]> {
        let apart = [0, 1, 2]
            .map(|axis| own[axis] - other[axis])
            .map(|d| d - self.width() * (d / self.width()).round());
        let square = apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2];
        let sixth = 1.0 / (square * square * square);
        (square < CUTOFF * CUTOFF).then(|| apart.map(|d| d * 24.0 * sixth * (2.0 * sixth - 1.0) / square))
    }
}

/// Rounded to a grid on which sums are exact, so that the order of a particle's neighbours does not matter.
fn add(sum: [f64; 3], force: [f64; 3]) -> [f64; 3] {
    const GRID: f64 = (1_u64 << 32) as f64;
    [0, 1, 2].map(|axis| sum[axis] + (force[axis] * GRID).round() / GRID)
}

impl Particle {
    fn advance(&mut self, cube: Cube) {
        for axis in 0..3 {
            self.velocity[axis] += TIME_STEP * self.force[axis];
            self.place[axis] = (self.place[axis] + TIME_STEP * self.velocity[axis]).rem_euclid(cube.width());
        }
    }
}

/// Returns how many particles were in the cell before this one.
fn enter(counts: &[Atomic<u32>], cell: usize) -> u32 {
    counts[cell].fetch_add(1)
}

/// Sorts the particles by cell. Cell `c` then has `sorted[starts[c]..starts[c + 1]]`.
#[offload]
fn build_cells(
    cube: Cube,
    particles: &Mapped<Vec<Particle>>,
    sorted: &mut Mapped<Vec<Particle>>,
) -> Mapped<Vec<u32>> {
    let cells = cube.side.pow(3);
    let (mut starts, mut ranks) = (Mapped::zeroed(cells + 1), Mapped::zeroed(particles.len()));
    #[target_teams_distribute_parallel_for]
    for (particle, rank) in particles.iter().zip(ranks.iter_mut()) {
        *rank = enter(starts.as_atomic(), cube.number(cube.cell(particle.place)));
    }
    omp::scan::exclusive(&mut starts, 0, |a, b| a + b);
    // A permutation of whole structs.
    #[target_teams_distribute_parallel_for(disjoint(sorted))]
    for (particle, &rank) in particles.iter().zip(&ranks) {
        sorted[(starts[cube.number(cube.cell(particle.place))] + rank) as usize] = *particle;
    }
    // Ragged rows. The atomics left each cell in any order.
    #[target_teams_distribute_parallel_for]
    for cell in 0..cells {
        sorted[starts[cell] as usize..starts[cell + 1] as usize].sort_unstable_by_key(|particle| particle.id);
    }
    starts
}

#[target]
fn step(cube: Cube, starts: &[u32], p: &mut [Particle], counts: &mut [usize], neighbours: &mut [u32]) {
    let n = p.len();
    // Neighbour `k` of particle `i` is at `k * n + i`, so that adjacent threads use adjacent elements.
    #[teams_distribute_parallel_for(disjoint(neighbours))]
    for i in 0..n {
        let mut count = 0;
        for j in cube.around(p[i].place).flat_map(|cell| starts[cell] as usize..starts[cell + 1] as usize) {
            if j != i && cube.force(p[i].place, p[j].place).is_some() {
                neighbours[count * n + i] = j as u32;
                count += 1;
            }
        }
        counts[i] = count;
    }
    // It writes one field of its own particle, and reads another of any.
    #[teams_distribute_parallel_for]
    for i in 0..n {
        let mut sum = [0.0; 3];
        for k in 0..counts[i] {
            let j = neighbours[k * n + i] as usize;
            sum = add(sum, cube.force(p[i].place, p[j].place).unwrap_or_default());
        }
        p[i].force = sum;
    }
    #[teams_distribute_parallel_for]
    for particle in p.iter_mut() {
        particle.advance(cube);
    }
}

fn simulate(cube: Cube, start: &[Particle], steps: usize) -> Vec<Particle> {
    let (mut particles, mut sorted) = (Mapped::new(start.to_vec()), Mapped::new(start.to_vec()));
    let (mut counts, mut neighbours) =
        (Mapped::zeroed(start.len()), Mapped::zeroed(start.len() * MOST_NEIGHBOURS));
    for _ in 0..steps {
        let starts = build_cells(cube, &particles, &mut sorted);
        step(cube, &starts, &mut sorted, &mut counts, &mut neighbours);
        std::mem::swap(&mut particles, &mut sorted);
    }
    let mut particles = particles.into_inner();
    particles.sort_by_key(|particle| particle.id);
    particles
}

fn simulate_serially(cube: Cube, start: &[Particle], steps: usize) -> Vec<Particle> {
    let mut p = start.to_vec();
    for _ in 0..steps {
        for i in 0..p.len() {
            let others = p.iter().filter(|other| other.id != i);
            p[i].force = others.filter_map(|other| cube.force(p[i].place, other.place)).fold([0.0; 3], add);
        }
        p.iter_mut().for_each(|particle| particle.advance(cube));
    }
    p
}

/// Eight particles to a cell, on a lattice, with random velocities. `side` is at least 3.
fn run(side: usize, steps: usize) {
    let cube = Cube { side };
    let across = 2 * side;
    let mut random = fastrand::Rng::with_seed(1);
    let particle = |id| Particle {
        id,
        place: [id % across, id / across % across, id / across / across].map(|k| k as f64 * CUTOFF / 2.0),
        velocity: [(); 3].map(|()| 4.0 * random.f64() - 2.0),
        force: [0.0; 3],
    };
    let start = Vec::from_iter((0..across.pow(3)).map(particle));
    let end = simulate(cube, &start, steps);
    assert!(end == simulate_serially(cube, &start, steps) && end.iter().any(|it| it.force != [0.0; 3]));
    println!("{steps} steps of {} particles on {}", start.len(), omp::Device::current());
}

fn main() {
    run(5, 10);
}

#[test]
fn equals_the_serial_simulation() {
    run(4, 2);
}
