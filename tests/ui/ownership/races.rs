use omp::prelude::*;

#[target]
fn unguarded_counter(x: &[u32]) -> u32 {
    let mut count = 0;
    #[teams_distribute_parallel_for]
    for v in x {
        count += v;
    }
    count
}

#[target]
fn scatter_without_atomic(keys: &[usize], bins: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for &key in keys {
        bins[key] += 1;
    }
}

#[target]
fn index_that_is_not_affine(c: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        let i = i / 2;
        c[i] += 1;
    }
}

#[target]
fn one_element(c: &mut [u32]) {
    #[parallel_for]
    for i in 0..4 {
        c[0] += i;
    }
}

#[target]
fn whole_slice(c: &mut [u32], d: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        c.swap(i, 0);
        d[i] = d.iter().sum();
    }
}

#[target]
fn plain_read_beside_atomics(bins: &mut [u32], best: &mut u32) {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        if bins[0] == 0 && *best < i {
            #[atomic]
            bins[0] += 1;
            #[critical(best)]
            {
                *best = i;
            }
        }
    }
}

#[target]
fn every_thread(c: &mut [u32]) {
    #[teams_parallel]
    {
        c[thread_num()] = 1;
    }
}

#[target]
fn lock_in_lock(a: &mut u32, b: &mut u32) {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        #[critical(a)]
        {
            #[critical(b)]
            {
                *b += i;
            }
        }
    }
}

fn main() {}
