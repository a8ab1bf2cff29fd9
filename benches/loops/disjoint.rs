//! A permutation under `disjoint`, against `unsafe` scatter.

use crate::{Table, hash, race, scaled, tabulated};
use omp::prelude::*;

#[target]
fn permute(to: &[u32], old: &[u32], new: &mut [u32]) {
    #[teams_distribute_parallel_for(disjoint(new))]
    for i in 0..old.len() {
        new[to[i] as usize] = old[i];
    }
}

#[target]
fn permute_unchecked(to: &[u32], old: &[u32], new: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..old.len() {
        // SAFETY: `to` is a permutation.
        unsafe { new.scatter(to[i] as usize, old[i]) };
    }
}

/// Where `i` goes in a permutation of `0..len` that looks random. Each step is reversible on the numbers below a power
/// of two, and the steps are repeated until the result is in range.
fn shuffled(mut i: usize, len: usize) -> u32 {
    let bits = len.next_power_of_two().ilog2();
    loop {
        for round in 1..4 {
            i = i.wrapping_mul(hash(round) | 1) % (1 << bits);
            i ^= i >> bits.div_ceil(2);
        }
        if i < len {
            return i as u32;
        }
    }
}

fn time(table: &mut Table, name: &str, to: Mapped<Vec<u32>>) -> f64 {
    let old = tabulated(to.len(), |i, _| i as u32);
    let forms: [&dyn Fn(&mut _); 2] =
        [&|new| permute(&to, &old, new), &|new| permute_unchecked(&to, &old, new)];
    race(table, name, || Mapped::zeroed(old.len()), forms)
}

pub fn run(table: &mut Table) {
    let len = scaled(1 << 26);
    time(table, "disjoint_reversed", tabulated(len, |i, len| (len - 1 - i) as u32));
    let sizes = [("disjoint_tenth", len / 10), ("disjoint_random", len), ("disjoint_tenfold", len * 10)];
    let seconds = sizes.map(|(name, len)| time(table, name, tabulated(len, shuffled)));
    table.row("disjoint_growth_from_tenth", seconds[1] / seconds[0], "x");
    table.row("disjoint_growth_to_tenfold", seconds[2] / seconds[1], "x");
}
