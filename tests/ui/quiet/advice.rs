//! The loops of `../ownership/loops.rs`, each changed as its error says.

#![deny(warnings)]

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
    #[teams_distribute_parallel_for(reduction(+: total))]
    for v in x {
        total += v;
    }
    total
}

#[target]
fn greatest(x: &[u32]) -> u32 {
    let mut most = 0;
    #[teams_distribute_parallel_for(reduction(max: most))]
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
        #[critical(best)]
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
            #[atomic]
            found = true;
        }
    }
    found
}

#[target]
fn shared_temporary(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        let square = x[i] * x[i];
        out[i] = square;
    }
}

#[target]
fn shared_scratch(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        let mut scratch = [0; 2];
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
        #[atomic]
        out[v as usize % 2] += 1;
    }
}

#[target]
fn permutation(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for(disjoint(out))]
    for i in 0..x.len() {
        out[x[i] as usize - 1] = i as u32;
    }
}

#[target]
fn quotient_and_remainder(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for(disjoint(out))]
    for k in 0..x.len() {
        out[k % 2 * 2 + k / 2] = x[k];
    }
}

#[target]
fn first_element(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for v in x {
        #[atomic]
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
        set_first(&mut out[i..i + 1], x[i]);
    }
}

#[target]
fn push(x: &[u32]) -> Vec<u32> {
    let (mut out, mut count) = (vec![0; x.len()], 0);
    #[teams_distribute_parallel_for(disjoint(out))]
    for &v in x {
        if v > 1 {
            let slot;
            #[atomic(capture)]
            {
                slot = count;
                count += 1;
            }
            out[slot] = v;
        }
    }
    out.truncate(count);
    out.sort();
    out
}

#[target]
fn push_to_rows(x: &[u32], rows: &mut [Vec<u32>]) {
    let mut count = [0; 2];
    #[teams_distribute_parallel_for(disjoint(rows))]
    for &v in x {
        let row = v as usize % 2;
        let slot;
        #[atomic(capture)]
        {
            slot = count[row];
            count[row] += 1;
        }
        rows[row][slot] = v;
    }
}

#[target]
fn swap(out: &mut [u32], n: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..n / 2 {
        (out[i], out[n - 1 - i]) = (out[n - 1 - i], out[i]);
    }
}

#[target]
fn get_mut(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..9 {
        if i < out.len() {
            out[i] = x[i];
        }
    }
}

#[target]
fn reads_all(out: &mut [u32]) {
    let before = out.to_vec();
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        out[i] = before.iter().sum();
    }
}

#[target]
fn own_index(grid: &mut Grid) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..2 {
            grid.cells[i * grid.width + j] = (i + j) as u32;
        }
    }
}

#[target]
fn deque(x: &[u32], out: &mut VecDeque<u32>) {
    let out = out.make_contiguous();
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        out[i] = x[i];
    }
}

#[target]
fn method_of_owner(model: &mut Model) {
    let mut f = std::mem::take(&mut model.f);
    #[teams_distribute_parallel_for]
    for i in 0..f.len() {
        f[i] = model.x(i);
    }
    model.f = f;
}

fn number(i: usize, out: &mut u32) {
    *out = i as u32;
}

#[target]
fn helper_with_slice(out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..out.len() {
        number(i, &mut out[i]);
    }
}

fn deposit(out: &[Atomic<u32>], v: u32) {
    out[v as usize % 2].fetch_add(v);
}

#[target]
fn helper_that_deposits(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        deposit(out.as_atomic(), v);
    }
}

fn clear(out: &mut u32) {
    *out = 0;
}

#[target]
fn helper_with_borrow() -> [u32; 2] {
    let mut out = [9; 2];
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        clear(&mut out[i]);
    }
    out
}

#[target]
fn method_of_element(c: &mut [Counter]) -> u32 {
    let mut s = 0;
    #[teams_distribute_parallel_for(reduction(+: s))]
    for i in 0..c.len() {
        let element = &mut c[i];
        s += element.bump();
    }
    s
}

#[target]
fn shared_generator(out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for (i, v) in out.iter_mut().enumerate() {
        let mut random = Counter(i as u32);
        *v = random.bump();
    }
}

#[target]
fn closure_with_state(out: &mut [u32], next: impl Fn() -> u32 + Sync) {
    #[teams_distribute_parallel_for]
    for v in out.iter_mut() {
        *v = next();
    }
}

#[target]
fn reduction_with_closure(x: &[u32]) -> u32 {
    fn combine(a: u32, b: u32) -> u32 {
        (a + b) % 5
    }
    let mut s = 0;
    #[teams_distribute_parallel_for(reduction(with(combine, 0): s))]
    for &v in x {
        s = combine(s, v);
    }
    s
}

fn running_sum(x: &[u32], out: &mut [u32]) {
    out.copy_from_slice(x);
    omp::scan::inclusive(out, |a, b| a + b);
}

#[target]
fn read_beside_atomics(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &v in x {
        #[atomic(read)]
        let seen = out[0];
        if seen < 9 {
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
        #[critical(sums)]
        {
            sums = (sums.0 + 1, sums.1 + u64::from(v));
        }
    }
    sums
}

#[target]
fn stored_iterator(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for (o, v) in out.iter_mut().zip(x) {
        *o = *v;
    }
}

#[target]
fn free_zip(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for (o, v) in out.iter_mut().zip(x) {
        *o = *v;
    }
}

#[target]
fn characters(text: &str) -> u32 {
    let (mut n, characters) = (0, Vec::from_iter(text.chars()));
    #[teams_distribute_parallel_for(reduction(+: n))]
    for &c in &characters {
        n += c as u32;
    }
    n
}

#[target]
fn filter(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        if i % 2 == 0 {
            out[i] = x[i];
        }
    }
}

#[target]
fn while_loop(x: &[u32], out: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..x.len() {
        out[i] = x[i];
    }
}

#[target]
fn search(x: &[u32]) -> usize {
    let mut first = usize::MAX;
    #[teams_distribute_parallel_for(reduction(min: first))]
    for i in 0..x.len() {
        if x[i] < 3 {
            first = first.min(i);
        }
    }
    first
}

#[target]
fn triangle(out: &mut [u32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..2 {
            if j <= i {
                out[i * 2 + j] = 1;
            }
        }
    }
}

#[target]
fn collapsed_rows(out: &mut [u32]) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..out.len() / 2 {
        for j in 0..2 {
            out[i * 2 + j] = 1;
        }
    }
}

#[target]
fn every_thread(out: &mut [u32]) {
    #[teams_parallel(num_teams(1), num_threads(2))]
    {
        #[atomic]
        out[thread_num()] = 1;
    }
}

#[offload]
fn input_is_written(out: &mut [u32]) {
    #[target_teams_distribute_parallel_for(map(tofrom: out))]
    for i in 0..out.len() {
        out[i] += 1;
    }
}

#[offload]
fn disjoint_outside_a_kernel(x: &[u32], out: &mut [u32]) {
    #[target]
    {
        #[parallel_for(disjoint(out))]
        for i in 0..x.len() {
            out[x[i] as usize - 1] = i as u32;
        }
    }
}

fn written<T>(mut value: T, write: impl FnOnce(&mut T)) -> T {
    write(&mut value);
    value
}

fn main() {
    assert_eq!(sum(&[3, 1, 2]), 6);
    assert_eq!(greatest(&[3, 1, 2]), 3);
    assert_eq!(place_of_least(&[3, 1, 2]), 1);
    assert!(flag(&[3, 1, 2]));
    assert_eq!(written([0; 3], |out| shared_temporary(&[3, 1, 2], out)), [9, 1, 4]);
    assert_eq!(written([0; 3], |out| shared_scratch(&[3, 1, 2], out)), [9, 3, 6]);
    assert_eq!(written([0; 3], |out| histogram(&[3, 1, 2], out)), [1, 2, 0]);
    assert_eq!(written([0; 3], |out| permutation(&[3, 1, 2], out)), [1, 2, 0]);
    assert_eq!(written([0; 3], |out| quotient_and_remainder(&[3, 1, 2], out)), [3, 2, 1]);
    assert_eq!(written([0; 3], |out| first_element(&[3, 1, 2], out)), [6, 0, 0]);
    assert_eq!(written([0; 3], |out| open_range(&[3, 1, 2], out)), [3, 1, 2]);
    assert_eq!(push(&[3, 1, 2]), [2, 3]);
    assert_eq!(written([vec![0; 2], vec![0; 2]], |rows| push_to_rows(&[3, 2], rows)), [[2, 0], [3, 0]]);
    assert_eq!(written([1, 2, 3], |out| swap(out, 3)), [3, 2, 1]);
    assert_eq!(written([0; 3], |out| get_mut(&[3, 1, 2], out)), [3, 1, 2]);
    assert_eq!(written([1, 2], |out| reads_all(out)), [3, 3]);
    assert_eq!(written(Grid { cells: vec![9; 4], width: 2 }, |grid| own_index(grid))[(1, 0)], 1);
    assert_eq!(written(VecDeque::from([0]), |out| deque(&[3], out)), [3]);
    assert_eq!(written(Model { f: vec![0; 2], step: 5 }, |model| method_of_owner(model)).f, [0, 5]);
    assert_eq!(written([9; 2], |out| helper_with_slice(out)), [0, 1]);
    assert_eq!(written([0; 3], |out| helper_that_deposits(&[3, 1, 2], out)), [2, 4, 0]);
    assert_eq!(helper_with_borrow(), [0, 0]);
    assert_eq!(method_of_element(&mut [Counter(1), Counter(2)]), 5);
    assert_eq!(written([0; 2], |out| shared_generator(out)), [1, 2]);
    assert_eq!(written([0; 2], |out| closure_with_state(out, || 4)), [4, 4]);
    assert_eq!(reduction_with_closure(&[3, 1, 2]), 1);
    assert_eq!(written([0; 3], |out| running_sum(&[3, 1, 2], out)), [3, 4, 6]);
    assert_eq!(written([0; 3], |out| read_beside_atomics(&[3, 1, 2], out)), [6, 0, 0]);
    assert_eq!(wide_atomic(&[3, 1, 2]), (3, 6));
    assert_eq!(written([0; 3], |out| stored_iterator(&[3, 1, 2], out)), [3, 1, 2]);
    assert_eq!(written([0; 3], |out| free_zip(&[3, 1, 2], out)), [3, 1, 2]);
    assert_eq!(characters("ab"), 195);
    assert_eq!(written([0; 3], |out| filter(&[3, 1, 2], out)), [3, 0, 2]);
    assert_eq!(written([0; 3], |out| while_loop(&[3, 1, 2], out)), [3, 1, 2]);
    assert_eq!(search(&[3, 1, 2]), 1);
    assert_eq!(written([0; 4], |out| triangle(out)), [1, 0, 1, 1]);
    assert_eq!(written([0; 4], |out| collapsed_rows(out)), [1; 4]);
    assert_eq!(written([0; 3], |out| every_thread(out)), [1, 1, 0]);
    assert_eq!(written([0; 2], |out| input_is_written(out)), [1, 1]);
    assert_eq!(written([0; 3], |out| disjoint_outside_a_kernel(&[3, 1, 2], out)), [1, 2, 0]);
}
