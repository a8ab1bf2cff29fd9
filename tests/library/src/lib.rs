//! Device code in a crate of its own, for the suite.

use omp::prelude::*;

/// Neither generic nor inlined, so it is compiled here and only called there.
#[inline(never)]
pub fn position() -> [usize; 2] {
    [thread_num(), num_threads()]
}

/// A parallel region of two threads.
#[offload]
#[inline(never)]
pub fn positions(seen: &mut [[usize; 2]]) {
    #[parallel_for(num_threads(2), schedule(static, 1))]
    for entry in seen {
        *entry = position();
    }
}

/// A kernel that its callers instantiate.
#[target]
pub fn square<T: Pod + std::ops::MulAssign>(x: &mut [T]) {
    #[teams_distribute_parallel_for]
    for v in x {
        *v *= *v;
    }
}

/// A kernel that takes its callers' closures and types.
#[target]
pub fn apply<T: Send + Sync>(x: &mut [T], f: impl Fn(usize, &mut T) + Sync) {
    #[teams_distribute_parallel_for]
    for (i, x) in x.iter_mut().enumerate() {
        f(i, x)
    }
}
