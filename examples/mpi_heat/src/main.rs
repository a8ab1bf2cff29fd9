//! Heat diffusion in a plate, with a band of rows for each MPI rank, and one rank for each GPU.
//!
//! `mpirun -n 4 mpi-heat [SIDE [STEPS [FILE]]]`. The file receives the final grid, as little-endian `f64`s.

use mpi::{point_to_point::send_receive_into, topology::SimpleCommunicator, traits::*};
use omp::{Device, prelude::*};
use std::{env, process::ExitCode};

/// The first and last rows of `u` are halos, and its first and last columns stay cold.
#[target]
fn step(u: &[f64], next: &mut [f64], side: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 1..u.len() / side - 1 {
        for j in 1..side - 1 {
            let at = i * side + j;
            next[at] = u[at] + 0.2 * (u[at - side] + u[at + side] + u[at - 1] + u[at + 1] - 4.0 * u[at]);
        }
    }
}

/// Swaps edge rows with each neighbour. Indexing a `Mapped` moves just the rows that are indexed.
fn exchange_halos(world: &SimpleCommunicator, u: &mut Mapped<Vec<f64>>, side: usize) -> usize {
    let (rank, last) = (world.rank(), u.len() - side);
    let sides = [(rank - 1, side, 0), (rank + 1, last - side, last)];
    let mut halo = vec![0.0; side];
    let neighbours = sides.into_iter().filter(|(neighbour, ..)| (0..world.size()).contains(neighbour));
    let exchange = |(neighbour, edge, beyond): (i32, usize, usize)| {
        let neighbour = world.process_at_rank(neighbour);
        send_receive_into(&u[edge..edge + side], &neighbour, &mut halo[..], &neighbour);
        u.slice_mut(beyond..beyond + side).copy_from(&halo);
    };
    neighbours.map(exchange).count()
}

fn solve(world: &SimpleCommunicator, side: usize, steps: usize) -> Vec<f64> {
    let first_row = |rank: i32| side * rank as usize / world.size() as usize;
    let rows = first_row(world.rank() + 1) - first_row(world.rank());
    let mut start = vec![0.0; (rows + 2) * side];
    if world.rank() == 0 {
        start[..side].fill(100.0);
    }
    let (mut u, mut next) = (Mapped::new(start.clone()), Mapped::new(start));
    let mut halo_rows = 0;
    let ((), counters) = omp::count(|| {
        for _ in 0..steps {
            halo_rows += exchange_halos(world, &mut u, side);
            step(&u, &mut next, side);
            std::mem::swap(&mut u, &mut next);
        }
    });
    let rank = world.rank();
    let device = Device::current();
    let sent = counters.bytes_to_device;
    let fetched = counters.bytes_from_device;
    let halos = (halo_rows * side * size_of::<f64>()) as u64;
    assert!(sent <= halos && fetched <= halos, "only the halo rows cross the bus");
    println!(
        "rank {rank} on {device}: {rows} rows; {sent} bytes sent and {fetched} fetched, for {halos} bytes of halos"
    );
    u[side..(rows + 1) * side].to_vec()
}

fn run(world: &SimpleCommunicator) -> Result<(), String> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let number = |at: usize, name: &str, default: usize| {
        arguments.get(at).map_or(Ok(default), |text| {
            text.trim().parse().map_err(|_| format!("{name} is {text:?}, but it must be a whole number"))
        })
    };
    let side = number(0, "SIDE", 1024)?;
    let steps = number(1, "STEPS", 1000)?;
    let least = world.size().max(2) as usize;
    if side < least {
        return Err(format!("SIDE is {side}, but it must be at least {least}"));
    }
    // The ranks that share a machine's memory share its GPUs.
    let local_rank = world.split_shared(world.rank()).rank() as usize;
    let device = Device::get(local_rank % omp::num_devices().max(1)).map_err(|error| error.to_string())?;
    omp::set_default_device(device);

    let mut grid = solve(world, side, steps);
    if world.rank() != 0 {
        world.process_at_rank(0).send(&grid[..]);
        return Ok(());
    }
    (1..world.size()).for_each(|rank| grid.extend(world.process_at_rank(rank).receive_vec::<f64>().0));
    println!("mean temperature after {steps} steps: {}", grid.iter().sum::<f64>() / grid.len() as f64);
    let write = |file: &String| {
        std::fs::write(file, Vec::from_iter(grid.iter().flat_map(|v| v.to_le_bytes())))
            .map_err(|error| format!("{file}: {error}"))
    };
    arguments.get(2).map_or(Ok(()), write)
}

fn main() -> ExitCode {
    let universe = mpi::initialize().expect("MPI is started only here");
    if let Err(problem) = run(&universe.world()) {
        eprintln!("error: {problem}");
        // The other ranks may be waiting for this one.
        universe.world().abort(2);
    }
    ExitCode::SUCCESS
}
