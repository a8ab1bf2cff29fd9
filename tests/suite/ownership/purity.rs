//! Fixed values in an index that look built in, but run the user's code.

use crate::{
    runtime::environment::output_of,
    support::{assert_mentions, copied, panic_of},
};
use omp::prelude::*;
use std::{
    hint::black_box,
    ops::{Deref, Div, Index, Not},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

struct Size {
    columns: usize,
}

/// Every operation on it prints its name, and gives 4.
#[derive(Clone, Copy)]
struct Noisy(&'static str);

impl Noisy {
    fn four(&self) -> &'static Size {
        println!("called {}", self.0);
        &Size { columns: 4 }
    }

    fn len(&self) -> usize {
        self.four().columns
    }

    fn min(self, _: usize) -> usize {
        self.four().columns
    }

    fn iter(&self) -> std::ops::Range<usize> {
        0..4
    }
}

impl Div<Noisy> for usize {
    type Output = usize;
    fn div(self, noisy: Noisy) -> usize {
        noisy.four().columns
    }
}

impl Not for Noisy {
    type Output = usize;
    fn not(self) -> usize {
        self.four().columns
    }
}

impl Index<usize> for Noisy {
    type Output = usize;
    fn index(&self, _: usize) -> &usize {
        &self.four().columns
    }
}

impl Index<Noisy> for [usize] {
    type Output = usize;
    fn index(&self, noisy: Noisy) -> &usize {
        &noisy.four().columns
    }
}

impl Deref for Noisy {
    type Target = Size;
    fn deref(&self) -> &Size {
        self.four()
    }
}

trait Matrix {
    fn ncols(&self) -> usize;
}

impl Matrix for [Noisy; 1] {
    fn ncols(&self) -> usize {
        self[0].four().columns
    }
}

fn level() -> usize {
    Noisy("routine").four().columns
}

fn calls<const N: usize>(output: &str, names: [&str; N]) -> [usize; N] {
    names.map(|name| output.lines().filter(|line| line.strip_prefix("called ") == Some(name)).count())
}

#[test]
#[offload]
fn the_users_operations_run_as_often_as_in_the_serial_program() {
    const NAMES: [&str; 9] = ["len", "min", "div", "not", "index", "key", "deref", "trait", "routine"];
    let output = output_of(&[], || {
        let [len, min, div, not, index, key, deref, extended, _] = NAMES.map(Noisy);
        let (mut c, table, extended, deref) = ([0; 12], &[0_usize][..], [extended], [deref]);
        println!();
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            c[i * len.len()] += 1;
            c[i * min.min(9) + 1] += 1;
            c[i * (8 / div) + 2] += 1;
            c[i * index[0] + 3] += 1;
            c[i * table[key]] += 1;
            c[i * deref[0].columns + 1] += 1;
            c[i * extended.ncols() + 2] += 1;
            c[i * level() + 3] += 1;
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            c[i * !not] += 1;
        }
        assert_eq!(c, [3, 2, 2, 2, 3, 2, 2, 2, 3, 2, 2, 2]);
    });
    assert_eq!(calls(&output, NAMES), [3; 9]);
}

#[test]
#[offload]
fn they_do_so_wherever_they_stand() {
    const NAMES: [&str; 9] =
        ["never", "conditional", "let", "bound", "inner", "argument", "header", "nested", "guarded"];
    let output = output_of(&[], || {
        let [never, conditional, named, bound, inner, argument, header, nested, guarded] = NAMES.map(Noisy);
        let (mut c, none, at) = ([0; 12], black_box(0), |row: usize, j: usize| row + j);
        println!();
        #[target_teams_distribute_parallel_for]
        for i in 0..none {
            c[i * never.len()] += 1;
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            if i == 1 {
                c[i * conditional.len()] += 1;
            } else if i == 7 {
                c[i * never.len() + 1] += 1;
            }
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            let four = named.len();
            c[i * (four / 2)] += 1;
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            for j in 2..bound.len() {
                c[i * inner.len() + j] += 1;
            }
            for _ in 0..none {
                c[i * never.len()] += 1;
            }
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            for (j, _) in never.iter().enumerate() {
                c[i * 4 + j] += 1;
            }
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            let row = i * argument.len();
            c[at(row, 1)] += 1;
        }
        #[target_teams_distribute(thread_limit(4))]
        for i in 0..2 {
            #[parallel_for]
            for j in 0..header.len() {
                c[i * nested.len() + j] += 1;
            }
        }
        #[target_teams_distribute(thread_limit(4))]
        for i in 0..2 {
            if i == 1 {
                #[parallel_for]
                for j in 0..2 {
                    c[i * guarded.len() + j] += num_threads();
                }
            }
        }
        assert_eq!(c, [3, 3, 4, 3, 8, 7, 3, 3, 1, 2, 2, 2]);
    });
    assert_eq!(calls(&output, NAMES), [0, 1, 3, 3, 6, 3, 2, 8, 2]);
}

struct Counted(AtomicUsize);

impl Counted {
    fn len(&self) -> usize {
        self.0.fetch_add(1, Relaxed);
        2
    }
}

#[test]
#[offload]
fn a_parallel_for_counts_them_as_the_serial_program_does() {
    let (calls, c) = #[target(thread_limit(4))]
    {
        let (counted, mut c) = (Counted(AtomicUsize::new(0)), [0; 8]);
        #[parallel_for]
        for i in 0..4 {
            c[i * counted.len()] = num_threads();
        }
        #[parallel_for]
        for i in 0..4 {
            if i == 3 {
                c[i * counted.len() + 1] = num_threads();
            }
        }
        (counted.0.into_inner(), c)
    };
    assert_eq!((calls, c), (5, [4, 0, 4, 0, 4, 0, 4, 1]));
}

struct Grid(usize);

impl Grid {
    fn len(&self) -> usize {
        self.0
    }
}

/// Only a footprint is refused before the loop, with this message.
const OVERLAP: &str = "different iterations would write the same element of `c`";

#[test]
#[offload]
fn a_sampled_value_keeps_the_footprint_and_any_other_takes_marks() {
    let (mut c, flat, wide) = ([0; 4], Grid(0), Grid(2));
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            c[i * flat.len()] = 1;
        }
    });
    assert_mentions(message, &[OVERLAP]);
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..4 {
            if i > 1 {
                c[i * flat.len()] = 1;
            }
        }
    });
    assert_mentions(message, &["writes `c[0]`, which another iteration also uses"]);

    // Without its fixed values a footprint says nothing, not even that the upload can be skipped.
    let ((), counters) = omp::count(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            let two = wide.len();
            for j in 0..two.min(2) {
                c[i * 2 + j] = i + j;
            }
        }
    });
    assert_eq!((c, counters.bytes_to_device), ([0, 1, 1, 2], copied::<usize>(4)));
}

struct Samples(usize, Vec<u8>);

impl Deref for Samples {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.1
    }
}

#[test]
#[offload]
fn built_in_operations_keep_the_footprint_under_a_condition() {
    let (mut c, text, sizes, shared) = ([0; 4], "", [Arc::new(Grid(0))], Arc::<[u8]>::from([]));
    let (mapped, boxed, scale, zero) = (Mapped::new(vec![0_usize]), Box::new(0_usize), 0.5_f32, &0_usize);
    let samples = Samples(0, vec![1]);
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            if i < samples.first().map_or(0, |_| 2) {
                let measured = text.len() + shared.len() + mapped.len() / 2 + mapped[..0].len();
                let computed = (zero & !3) + (-scale * 0.5) as usize + zero.pow(2).min(*boxed);
                c[i * (measured + computed + sizes[0].0 + samples.0)] = 1;
            }
        }
    });
    assert_mentions(message, &[OVERLAP]);
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Packed(u8, usize, [usize; 1]);

#[derive(Clone, Copy)]
struct Pitch {
    pitch: usize,
}

impl Pitch {
    fn at(self, i: usize) -> usize {
        i * self.pitch
    }
}

#[test]
#[offload]
fn so_do_packed_fields_literal_structs_and_the_names_in_a_pattern() {
    let (mut c, packed, sizes) = ([0; 4], [Packed(0, 1, [0])], [0_usize, 1]);
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            let [none, one] = sizes;
            let layout = Pitch { pitch: packed[0].1 / 2 + packed[0].2[0] + none };
            c[layout.at(i) + usize::from(packed[0].0) + one / 2] = 1;
        }
    });
    assert_mentions(message, &[OVERLAP]);
}

#[cfg(feature = "ndarray")]
#[test]
#[offload]
fn an_arrays_measures_keep_the_footprint_under_a_condition() {
    let (mut c, a) = ([0; 4], ndarray::Array2::<usize>::zeros((1, 1)));
    let (view, mapped) = (a.view(), Mapped::new(a.clone()));
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            if i < 2 {
                c[i * (a.nrows() + view.shape()[1] - mapped.dim().0 - a.raw_dim()[0] + a[[0, 0]])] = 1;
            }
        }
    });
    assert_mentions(message, &[OVERLAP]);
}
