//! Ragged rows, against `unsafe` code that checks only the bounds.

use crate::{Table, hash, race, scaled, tabulated};
use omp::prelude::*;

#[target]
fn scale(starts: &[u32], by: &[f32], out: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..by.len() {
        for p in starts[i] as usize..starts[i + 1] as usize {
            out[p] *= by[i];
        }
    }
}

#[target]
fn scale_unchecked(starts: &[u32], by: &[f32], out: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..by.len() {
        for p in starts[i] as usize..starts[i + 1] as usize {
            // SAFETY: the offsets in `starts` never fall, so each element is in one row.
            unsafe { out.scatter(p, out.gather(p) * by[i]) };
        }
    }
}

#[target]
fn scale_in_teams(starts: &[u32], by: &[f32], out: &mut [f32]) {
    #[teams_distribute]
    for i in 0..by.len() {
        #[parallel_for]
        for p in starts[i] as usize..starts[i + 1] as usize {
            out[p] *= by[i];
        }
    }
}

#[target]
fn scale_in_teams_unchecked(starts: &[u32], by: &[f32], out: &mut [f32]) {
    #[teams_distribute]
    for i in 0..by.len() {
        #[parallel_for]
        for p in starts[i] as usize..starts[i + 1] as usize {
            // SAFETY: the offsets in `starts` never fall, so each element is in one row.
            unsafe { out.scatter(p, out.gather(p) * by[i]) };
        }
    }
}

#[target]
fn reverse(starts: &[u32], out: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..starts.len() - 1 {
        out[starts[i] as usize..starts[i + 1] as usize].reverse();
    }
}

#[target]
fn reverse_unchecked(starts: &[u32], out: &mut [f32]) {
    #[teams_distribute_parallel_for]
    for i in 0..starts.len() - 1 {
        let start = starts[i] as usize;
        let end = starts[i + 1] as usize;
        // SAFETY: the offsets in `starts` never fall and end at the length, so this row is the iteration's own.
        unsafe { std::slice::from_raw_parts_mut(out.as_mut_ptr().add(start), end - start) }.reverse();
    }
}

/// Of rows with 0 to `2 * MEAN` elements.
fn offsets<const MEAN: usize>(rows: usize) -> Mapped<Vec<u32>> {
    let mut starts = tabulated(rows + 1, |i, _| (hash(i) % (2 * MEAN + 1)) as u32);
    omp::scan::exclusive(&mut starts, 0, |a, b| a + b);
    starts
}

pub fn run(table: &mut Table) {
    let values = |starts: &[u32]| {
        let len = starts[starts.len() - 1] as usize;
        move || tabulated(len, |p, _| hash(p) as f32)
    };
    let factors = |rows| tabulated(rows, |i, _| [1.0_f32, -1.0][i % 2]);
    let starts = offsets::<8>(scaled(1 << 23));
    let by = factors(scaled(1 << 23));
    let forms: [&dyn Fn(&mut _); 2] =
        [&|out| scale(&starts, &by, out), &|out| scale_unchecked(&starts, &by, out)];
    race(table, "ragged_index", values(&starts), forms);
    race(
        table,
        "ragged_range",
        values(&starts),
        [&|out| reverse(&starts, out), &|out| reverse_unchecked(&starts, out)],
    );
    let starts = offsets::<256>(scaled(1 << 18));
    let by = factors(scaled(1 << 18));
    let forms: [&dyn Fn(&mut _); 2] =
        [&|out| scale_in_teams(&starts, &by, out), &|out| scale_in_teams_unchecked(&starts, &by, out)];
    race(table, "ragged_teams", values(&starts), forms);
}
