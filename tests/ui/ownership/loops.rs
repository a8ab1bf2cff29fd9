//! Forty natural loops that must be refused. `../quiet/advice.rs` has each again, changed as its error says.

use omp::prelude::*;
use std::{
    collections::VecDeque,
    ops::{Index, IndexMut},
};

struct Grid {
    cells: Vec<u32>,
    width: usize,
}

impl Index<(usize, usize)> for Grid {
    type Output = u32;
    fn index(&self, (i, j): (usize, usize)) -> &u32 {
        &self.cells[i * self.width + j]
    }
}

impl IndexMut<(usize, usize)> for Grid {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut u32 {
        &mut self.cells[i * self.width + j]
    }
}

#[derive(Clone, Copy, Map)]
struct Counter(u32);

impl Counter {
    fn bump(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

#[derive(Map)]
struct Model {
    f: Vec<u32>,
    step: u32,
}

impl Model {
    fn x(&self, i: usize) -> u32 {
        i as u32 * self.step
    }
}

#[target]
fn sum(x: &[u32]) -> u32 {
    let mut total = 0;
    #[teams_distribute_parallel_for]
    for v in x {
        total += v;
    }
    total
}

#[target]
fn greatest(x: &[u32]) -> u32 {
    let mut most = 0;
    #[teams_distribute_parallel_for]
    for &v in x {
        most = most.max(v);
    }
    most
}

#[target]
fn place_of_least(x: &[u32]) -> usize {
    let mut best = (u32::MAX, 0);
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        if x[i] < best.0 {
            best = (x[i], i);
        }
    }
    best.1
}

#[target]
fn flag(x: &[u32]) -> bool {
    let mut found = false;
    #[teams_distribute_parallel_for]
    for &v in x {
        if v == 2 {
            found = true;
        }
    }
    found
}

#[target]
fn shared_temporary(x: &[u32], out: &mut [u32]) {
    let mut square = 0;
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        square = x[i] * x[i];
        out[i] = square;
    }
}

#[target]
fn shared_scratch(x: &[u32], out: &mut [u32]) {
    let mut scratch = [0; 2];
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        for k in 0..2 {
            scratch[k] = x[i] << k;
        }
        out[i] = scratch[0] + scratch[1];
    }
}

#[target]
fn histogram(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        out[v as usize % 2] += 1;
    }
}

#[target]
fn permutation(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        out[x[i] as usize - 1] = i as u32;
    }
}

#[target]
fn quotient_and_remainder(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for k in 0..x.len() {
        out[k % 2 * 2 + k / 2] = x[k];
    }
}

#[target]
fn first_element(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for v in x {
        out[0] += v;
    }
}

fn set_first(part: &mut [u32], value: u32) {
    part[0] = value;
}

#[target]
fn open_range(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        set_first(&mut out[i..], x[i]);
    }
}

#[target]
fn push(x: &[u32]) -> Vec<u32> {
    let mut out = Vec::new();
    #[teams_distribute_parallel_for]
    for &v in x {
        if v > 1 {
            out.push(v);
        }
    }
    out
}

#[target]
fn push_to_rows(x: &[u32], rows: &mut [Vec<u32>]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        rows[v as usize % 2].push(v);
    }
}

#[target]
fn swap(out: &mut [u32], n: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..n / 2 {
        out.swap(i, n - 1 - i);
    }
}

#[target]
fn get_mut(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..9 {
        if let Some(slot) = out.get_mut(i) {
            *slot = x[i];
        }
    }
}

#[target]
fn reads_all(out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        out[i] = out.iter().sum();
    }
}

#[target]
fn own_index(grid: &mut Grid) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..2 {
            grid[(i, j)] = (i + j) as u32;
        }
    }
}

#[target]
fn deque(x: &[u32], out: &mut VecDeque<u32>) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        out[i] = x[i];
    }
}

#[target]
fn method_of_owner(model: &mut Model) {
    #[teams_distribute_parallel_for]
    for i in 0..model.f.len() {
        model.f[i] = model.x(i);
    }
}

fn number(i: usize, out: &mut [u32]) {
    out[i] = i as u32;
}

#[target]
fn helper_with_slice(out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        number(i, out);
    }
}

#[offload]
fn deposit(out: &mut [u32], v: u32) {
    #[atomic]
    out[v as usize % 2] += v;
}

#[target]
fn helper_that_deposits(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        deposit(out, v);
    }
}

fn clear(out: &mut [u32], i: usize) {
    out[i] = 0;
}

#[target]
fn helper_with_borrow() -> [u32; 2] {
    let mut out = [9; 2];
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        clear(&mut out, i);
    }
    out
}

#[target]
fn method_of_element(c: &mut [Counter]) -> u32 {
    let mut s = 0;
    #[teams_distribute_parallel_for(reduction(+: s))]
    for i in 0..c.len() {
        s += c[i].bump();
    }
    s
}

#[target]
fn shared_generator(out: &mut [u32]) {
    let mut random = Counter(0);
    #[teams_distribute_parallel_for]
    for v in out.iter_mut() {
        *v = random.bump();
    }
}

#[target]
fn closure_with_state(out: &mut [u32], mut next: impl FnMut() -> u32 + Sync) {
    #[teams_distribute_parallel_for]
    for v in out.iter_mut() {
        *v = next();
    }
}

#[target]
fn reduction_with_closure(x: &[u32]) -> u32 {
    let mut s = 0;
    #[teams_distribute_parallel_for(reduction(with(|a, b| (a + b) % 5, 0): s))]
    for &v in x {
        s = (s + v) % 5;
    }
    s
}

#[target]
fn running_sum(x: &[u32], out: &mut [u32]) {
    let mut s = 0;
    #[teams_distribute_parallel_for(reduction(+: s))]
    for i in 0..x.len() {
        s += x[i];
        out[i] = s;
    }
}

#[target]
fn read_beside_atomics(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        if out[0] < 9 {
            #[atomic]
            out[0] += v;
        }
    }
}

#[target]
fn wide_atomic(x: &[u32]) -> (u64, u64) {
    let mut sums = (0, 0);
    #[teams_distribute_parallel_for]
    for &v in x {
        #[atomic]
        sums = (sums.0 + 1, sums.1 + u64::from(v));
    }
    sums
}

#[target]
fn stored_iterator(x: &[u32], out: &mut [u32]) {
    let pairs = out.iter_mut().zip(x);
    #[teams_distribute_parallel_for]
    for (o, v) in pairs {
        *o = *v;
    }
}

#[target]
fn free_zip(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for (o, v) in std::iter::zip(out, x) {
        *o = *v;
    }
}

#[target]
fn characters(text: &str) -> u32 {
    let mut n = 0;
    #[teams_distribute_parallel_for(reduction(+: n))]
    for c in text.chars() {
        n += c as u32;
    }
    n
}

#[target]
fn filter(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in (0..x.len()).filter(|i| i % 2 == 0) {
        out[i] = x[i];
    }
}

#[target]
fn while_loop(x: &[u32], out: &mut [u32]) {
    let mut i = 0;
    #[teams_distribute_parallel_for]
    while i < x.len() {
        out[i] = x[i];
        i += 1;
    }
}

#[target]
fn search(x: &[u32]) -> usize {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        if x[i] < 3 {
            return i;
        }
    }
    usize::MAX
}

#[target]
fn triangle(out: &mut [u32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..=i {
            out[i * 2 + j] = 1;
        }
    }
}

#[target]
fn collapsed_rows(out: &mut [u32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for row in out.chunks_mut(2) {
        for j in 0..2 {
            row[j] = 1;
        }
    }
}

#[target]
fn every_thread(out: &mut [u32]) {
    #[teams_parallel(num_teams(1), num_threads(2))]
    {
        out[thread_num()] = 1;
    }
}

#[offload]
fn input_is_written(out: &mut [u32]) {
    #[target_teams_distribute_parallel_for(map(to: out))]
    for i in 0..out.len() {
        out[i] += 1;
    }
}

#[offload]
fn disjoint_outside_a_kernel(x: &[u32], out: &mut [u32]) {
    #[parallel_for(disjoint(out))]
    for i in 0..x.len() {
        out[x[i] as usize - 1] = i as u32;
    }
}

fn main() {}
