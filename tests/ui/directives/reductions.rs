use omp::prelude::*;

#[offload]
fn misused(x: &[i32]) {
    let mut s = 0;
    #[target_teams_distribute_parallel_for(reduction(+: s))]
    for v in x {
        if s < 3 {
            s += v;
        }
    }
    #[target_teams_distribute_parallel_for(reduction(+: s))]
    for v in x {
        s *= v;
    }
    #[target_teams_distribute_parallel_for(reduction(+: s))]
    for v in x {
        s += s * v;
    }
    #[target_teams_distribute_parallel_for(reduction(max: s))]
    for &v in x {
        s = s.min(v);
    }
    #[target_teams_distribute(reduction(+: s))]
    for row in x.chunks(4) {
        #[parallel_for]
        for v in row {
            s += v;
        }
    }
}

#[target]
fn nested(x: &[i32], bins: &mut [i32]) {
    let mut s = 0;
    #[teams_distribute(reduction(+: s))]
    for row in x.chunks(4) {
        s += 1;
        #[parallel_for(reduction(max: s))]
        for &v in row {
            s = i32::max(s, v);
        }
    }
    #[teams_distribute(reduction(+: bins))]
    for row in x.chunks(4) {
        #[parallel_for]
        for j in 0..4 {
            bins[j] += row[j];
        }
    }
}

fn main() {}
