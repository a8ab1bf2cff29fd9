//! Where tokens mislead the macros, rustc refuses the program.

use omp::prelude::*;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// Its first cell is a ghost.
#[derive(Map)]
struct Ghosted(Vec<u32>);

impl Deref for Ghosted {
    type Target = [u32];
    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl DerefMut for Ghosted {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }
}

impl Index<usize> for Ghosted {
    type Output = u32;
    fn index(&self, i: usize) -> &u32 {
        &self.0[i + 1]
    }
}

impl IndexMut<usize> for Ghosted {
    fn index_mut(&mut self, i: usize) -> &mut u32 {
        &mut self.0[i + 1]
    }
}

impl Ghosted {
    fn iter_mut(&mut self) -> std::slice::IterMut<'_, u32> {
        self.0[1..].iter_mut()
    }
}

#[target]
fn own_index(cells: &mut Ghosted) {
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        cells[i] = 7;
    }
}

#[offload]
fn own_iterator(mut cells: Ghosted) {
    #[parallel_for]
    for cell in cells.iter_mut() {
        *cell = 7;
    }
}

trait Itself {
    fn origin(&mut self) -> &mut Self {
        self
    }
}
impl<T> Itself for T {}

#[target]
fn leaked_proxy(x: &mut [u32]) {
    #[teams_distribute]
    for _ in 0..8 {
        #[atomic]
        x[0] += 1;
        x.origin();
    }
}

#[derive(Map)]
struct OneThread(Option<std::marker::PhantomData<std::cell::Cell<u8>>>, omp::HostOnly<std::rc::Rc<u8>>);

#[target]
fn unshared_closure(f: impl Fn() -> u32) -> u32 {
    f()
}

#[derive(Clone, Copy, Map)]
#[repr(C, packed)]
struct Tagged(u8, u32);

#[target]
fn misaligned(bins: &mut [Tagged]) {
    #[teams_distribute_parallel_for]
    for k in 0..100 {
        #[atomic]
        bins[k % 2].1 += 1;
    }
}

#[offload]
unsafe fn raw_pointer(count: *mut u32) {
    unsafe {
        #[atomic]
        *count += 1;
    }
}

#[offload]
fn hidden_read(x: &[u32]) -> u32 {
    let mut sum = 0;
    macro_rules! so_far {
        () => {
            sum
        };
    }
    #[parallel_for(reduction(+: sum))]
    for v in x {
        sum += v + so_far!();
    }
    sum
}

#[target]
fn hidden_move(mut n: u32) {
    macro_rules! detached {
        ($work:expr) => {
            (move || $work)()
        };
    }
    detached!(n += 1);
}

struct Tally {
    hits: u32,
}

/// Counts its uses, which threads would race on.
struct Counted(Tally, u32);

impl Deref for Counted {
    type Target = Tally;
    fn deref(&self) -> &Tally {
        &self.0
    }
}

impl DerefMut for Counted {
    fn deref_mut(&mut self) -> &mut Tally {
        self.1 += 1;
        &mut self.0
    }
}

#[target]
fn deref_behind_a_pointer(boxed: &mut [Box<Counted>], borrowed: &mut [&mut Counted]) {
    #[teams_distribute_parallel_for]
    for k in 0..100 {
        #[atomic]
        boxed[k % 2].hits += 1;
        #[atomic]
        borrowed[k % 2].hits += 1;
    }
}

struct Table {
    starts: [usize; 3],
}

/// It could give the check one table, and the loop another.
struct Chosen([Table; 2]);

impl Deref for Chosen {
    type Target = Table;
    fn deref(&self) -> &Table {
        &self.0[num_teams() % 2]
    }
}

#[target]
fn offsets_behind_a_deref(chosen: Chosen, out: &mut [usize]) {
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        out[chosen.starts[i]..chosen.starts[i + 1]].fill(size_of_val(&chosen));
    }
}

/// The tokens show one coordinate.
#[target]
fn dynamic_index(b: &mut ndarray::ArrayD<usize>, n: usize) {
    #[teams_distribute_parallel_for(disjoint(b))]
    for i in 0..n {
        b[ndarray::IxDyn(&[i, i])] = i;
    }
}

fn main() {}
