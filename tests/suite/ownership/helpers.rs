//! Indices that a function, a method or a closure computes.

use crate::{
    runtime::environment::output_of,
    support::{assert_mentions, copied, line_of, panic_of},
};
use omp::prelude::*;
use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

fn place(label: &str) -> String {
    format!("helpers.rs:{}:", line_of(include_str!("helpers.rs"), label))
}

#[derive(Clone, Copy, Map)]
struct Shape {
    rows: usize,
    columns: usize,
    pitch: usize,
}

impl Shape {
    fn at(&self, i: usize, j: usize) -> usize {
        assert!(i < self.rows && j < self.columns, "outside the shape"); // asserted
        i * self.pitch + j
    }

    fn row(&self, i: usize) -> Range<usize> {
        i * self.pitch..i * self.pitch + self.columns
    }
}

#[target]
fn number(shape: Shape, rows: usize, c: &mut [usize]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..rows {
        for j in 0..shape.columns {
            c[shape.at(i, j)] = 10 * i + j;
        }
    }
}

#[test]
fn a_helper_is_called_only_where_the_loop_goes() {
    for [rows, columns] in [[0, 3], [3, 0], [1, 1], [1, 3], [3, 1], [3, 3]] {
        let mut c = [99; 12];
        let ((), counters) = omp::count(|| number(Shape { rows, columns, pitch: 4 }, rows, &mut c));
        let expected = |at| if at / 4 < rows && at % 4 < columns { at / 4 * 10 + at % 4 } else { 99 };
        assert_eq!(c, std::array::from_fn(expected));
        assert!(rows == 0 || counters.bytes_to_device == copied::<usize>(12));
    }
}

#[test]
fn a_helper_never_lets_an_upload_be_skipped() {
    let shape = Shape { rows: 2, columns: 2, pitch: 2 };
    assert_eq!(omp::count(|| number(shape, 2, &mut [0; 4])).1.bytes_to_device, copied::<usize>(4));
}

#[test]
fn a_helpers_panic_is_the_kernels() {
    for rows in [1, 2] {
        let message = panic_of(|| number(Shape { rows, columns: 2, pitch: 2 }, 3, &mut [0; 6]));
        assert_mentions(message, &["outside the shape", &place("asserted")]);
    }
    let message = panic_of(|| number(Shape { rows: 2, columns: 3, pitch: 2 }, 2, &mut [0; 6]));
    assert_mentions(message, &["same element of `c`"]);
}

#[test]
#[offload]
fn closures_ranges_and_slices_of_slices() {
    let (shape, n, mut c) = (Shape { rows: 3, columns: 2, pitch: 3 }, 3, [0; 9]);
    let at = |i: usize, j: usize| i * 3 + j;
    #[target_teams_distribute_parallel_for]
    for i in 0..3 {
        c[shape.row(i)].fill(i);
    }
    #[target_teams_distribute_parallel_for]
    for i in 1..3 {
        for j in 0..3 {
            let k = at(i, j);
            c[k] += c[at(i, j)] + c[at(0, j)] + 10;
        }
    }
    assert_eq!(c, [0, 0, 0, 12, 12, 10, 14, 14, 10]);
    #[target_teams_distribute_parallel_for]
    for i in 0..3 {
        let row = &mut c[i * n..][..n];
        row.reverse();
        c[i * n..][1] += i;
        let cell = |j| i * n + j;
        if i > 0 {
            c[cell(0)] += c[cell(2)];
        }
    }
    assert_eq!(c, [0, 0, 0, 22, 13, 12, 24, 16, 14]);
}

#[test]
#[offload]
fn teams_and_their_threads_both_sample() {
    let (shape, mut c) = (Shape { rows: 3, columns: 5, pitch: 5 }, [0; 15]);
    #[target_teams_distribute(thread_limit(4))]
    for i in 0..shape.rows {
        let mut threads = [0];
        #[parallel_for]
        for j in 0..1 {
            threads[j] = num_threads();
        }
        #[parallel_for]
        for j in 0..shape.columns {
            c[shape.at(i, j)] = (threads[0] - num_threads()) * 100 + i * 5 + j;
        }
    }
    assert_eq!(c, std::array::from_fn(|at| at));
}

fn squared(i: usize) -> usize {
    i * i
}

#[test]
#[offload]
fn a_helper_that_is_not_affine_needs_disjoint() {
    let mut c = [0; 10];
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            c[squared(i)] = 1; // not affine
        }
    });
    assert_mentions(message, &["may not write `c[4]`", "disjoint(c)", &place("not affine")]);
    #[target_teams_distribute_parallel_for(disjoint(c))]
    for i in 0..4 {
        c[squared(i)] = i + 5;
    }
    assert_eq!([c[0], c[1], c[4], c[9]], [5, 6, 7, 8]);
}

#[test]
#[offload]
fn a_call_that_some_iterations_skip_is_not_sampled() {
    let (shape, mut c) = (Shape { rows: 2, columns: 2, pitch: 2 }, [0; 4]);
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..4 {
        for j in 0..4 {
            if i > 1 && j > 1 {
                c[shape.at(i - 2, j - 2)] += i * j;
            }
        }
    }
    #[target_teams_distribute_parallel_for]
    for i in 0..2 {
        for j in 0..i {
            c[shape.at(i, j)] += 100;
        }
    }
    assert_eq!(c, [4, 6, 106, 9]);
    let flat = Shape { pitch: 0, ..shape };
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..4 {
            if i > 1 {
                c[flat.at(i - 2, 0)] = i;
            }
        }
    });
    assert_mentions(message, &["`c[0]`"]);
}

/// A kernel's helper can only print, but a `parallel_for`'s can count.
#[test]
#[offload]
fn a_helper_runs_as_often_as_in_the_serial_program() {
    let (calls, threads) = #[target(thread_limit(4))]
    {
        let (calls, mut c) = (AtomicUsize::new(0), [0; 12]);
        let at = |i: usize, j: usize| {
            calls.fetch_add(1 << (4 * i), Relaxed);
            i * 3 + j
        };
        #[parallel_for]
        for i in 0..4 {
            for j in 0..3 {
                c[at(i, j)] = num_threads();
            }
        }
        let threads = c[11];
        #[parallel_for]
        for i in 0..4 {
            if i == 2 {
                c[at(i, 0)] = 0;
            }
        }
        (calls.into_inner(), threads)
    };
    assert_eq!((calls, threads), (0x3433, 4));
}

fn announced(i: usize, j: usize) -> usize {
    println!("at {i} {j}");
    i * 3 + j
}

#[test]
#[offload]
fn a_helper_that_prints_does_so_once_for_each_call() {
    let output = output_of(&[], || {
        let mut c = [0; 6];
        println!();
        #[target_teams_distribute(thread_limit(4))]
        for i in 0..2 {
            #[parallel_for]
            for j in 0..3 {
                c[announced(i, j)] = 1;
            }
        }
        println!("sum {}", c.iter().sum::<u32>());
    });
    let mut lines =
        Vec::from_iter(output.lines().filter(|line| line.starts_with("at ") || line.starts_with("sum")));
    lines.sort_unstable();
    assert_eq!(lines, ["at 0 0", "at 0 1", "at 0 2", "at 1 0", "at 1 1", "at 1 2", "sum 6"]);
}

fn noisy(name: &str, value: usize) -> usize {
    println!("called {name}");
    value
}

#[test]
#[offload]
fn a_helper_with_fixed_arguments_prints_once_for_each_call() {
    let output = output_of(&[], || {
        let (mut c, none) = ([0; 12], std::hint::black_box(0));
        println!();
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            c[i + noisy("always", 1)] += 1;
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..none {
            c[i + noisy("never", 1)] += 1;
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            if i == 1 {
                c[i + noisy("conditional", 1)] += 1;
            } else if i == 7 {
                c[i + noisy("never", 1)] += 1;
            }
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            let pitch = noisy("let", 4);
            for j in 1..noisy("bound", 3) {
                c[i * pitch + j + (noisy("inner", 1), 0).0] += 1;
            }
            for _ in 0..none {
                c[i * noisy("never", 4)] += 1;
            }
        }
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            let twice = noisy("divided", 2);
            c[i + twice / 2] += 1;
        }
        #[target_teams_distribute(thread_limit(4))]
        for i in 0..2 {
            #[parallel_for]
            for j in 0..noisy("header", 2) {
                c[i * noisy("nested", 4) + j] += 1;
            }
        }
        #[target_teams_distribute(thread_limit(4))]
        for i in 0..2 {
            #[parallel_for]
            for j in 0..2 {
                c[noisy("row", i * 4) + j] += 1;
            }
        }
        assert_eq!(c, [2, 4, 4, 3, 2, 2, 1, 1, 0, 0, 1, 1]);
    });
    let calls = |name| output.lines().filter(|line| line.strip_prefix("called ") == Some(name)).count();
    let names =
        ["always", "never", "conditional", "let", "bound", "inner", "divided", "header", "nested", "row"];
    assert_eq!(names.map(calls), [3, 0, 1, 3, 3, 6, 3, 2, 4, 4]);
}

#[test]
#[offload]
fn a_helper_with_fixed_arguments_counts_as_in_the_serial_program() {
    let (calls, c) = #[target(thread_limit(4))]
    {
        let (calls, mut c) = (AtomicUsize::new(0), [0; 8]);
        let two = |weight: usize| {
            calls.fetch_add(weight, Relaxed);
            2
        };
        #[parallel_for]
        for i in 0..4 {
            c[i * two(1)] = num_threads();
        }
        #[parallel_for]
        for i in 0..4 {
            for j in 1..2 {
                c[i * two(10) + j] = num_threads();
            }
        }
        #[parallel_for]
        for i in 0..4 {
            if i == 3 {
                c[i * two(100)] += 1;
            }
        }
        (calls.into_inner(), c)
    };
    assert_eq!((calls, c), (144, [4, 4, 4, 4, 4, 4, 5, 4]));
}

#[test]
#[offload]
fn a_helper_with_fixed_arguments_keeps_the_footprint() {
    const fn four() -> usize {
        4
    }
    let mut c = [0; 12];
    let ((), counters) = omp::count(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..3 {
            for j in 0..4 {
                const WIDTH: usize = four();
                c[i * WIDTH + j + (four() as u32 - 4) as usize] = i;
            }
        }
    });
    assert_eq!((c, counters.bytes_to_device), (std::array::from_fn(|at| at / 4), 0));
}

struct Grid {
    shape: Shape,
    starts: Vec<usize>,
    cells: Vec<usize>,
}

impl Grid {
    #[target]
    fn fill(&mut self) {
        #[teams_distribute_parallel_for]
        for i in 0..self.shape.rows {
            for j in 0..=2 {
                self.cells[self.shape.at(i, j)] = i + j;
            }
        }
        #[teams_distribute_parallel_for]
        for i in 0..2 {
            for p in self.starts[i]..self.starts[i + 1] {
                self.cells[p] *= i + 2;
            }
        }
        #[teams_distribute_parallel_for(disjoint(self.cells))]
        for i in 0..6 {
            self.cells[i * 5 % 6] += 10 * i;
        }
    }
}

#[test]
fn a_method_writes_one_field_through_its_others() {
    let mut grid =
        Grid { shape: Shape { rows: 2, columns: 3, pitch: 3 }, starts: vec![0, 2, 6], cells: vec![9; 6] };
    grid.fill();
    assert_eq!(grid.cells, [0, 52, 46, 33, 26, 19]);
}
