use omp::prelude::*;

#[target(mpa(to: a))]
fn misspelt(a: &[f32]) {}

#[target(map(to: a, d), map(form: c))]
fn bad_direction(a: &[f32], c: &mut [f32]) {}

#[target(map(to: a, d))]
fn unknown_variable(a: &[f32]) {}

#[target(map(to: a[0..4]), map(from: a[2..6]), device(0), device(1), nowait(true))]
fn conflicting(a: &mut [f32]) {}

#[target(num_teams(4))]
fn one_team(a: &[f32]) {}

#[offload]
fn loops(c: &mut [f32], n: usize) {
    let mut sum = 0.0;
    #[target_teams_distribute_parallel_for(reduction(-: sum), schedule(fast))]
    for i in 0..n {}
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        c[i] = 0.0;
    }
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..n {
        for j in 0..i {}
    }
    #[target_teams_distribute_parallel_for]
    for i in (0..n).filter(|i| i % 2 == 0) {}
    #[target_teams_distribute_parallel_for(map(to: c))]
    for i in 0..n {
        c[i] = 0.0;
    }
}

fn main() {
    // The functions still exist, so that one mistake is one error.
    misspelt(&[]);
}
