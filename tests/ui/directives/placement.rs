use omp::prelude::*;

#[offload]
fn misplaced(c: &mut [f32]) -> Option<()> {
    #[teams_distribute_parallel_for]
    for v in c.iter_mut() {}
    #[target_teams_distribute]
    for row in c.chunks_mut(4) {
        #[teams_distribute_parallel_for]
        for v in row {}
    }
    #[target_teams_distribute_parallel_for]
    {
        c[0] = 1.0;
    }
    #[target]
    {
        c.first()?;
    }
    #[atomic]
    c.reverse();
    None
}

#[offload]
async fn forgettable(c: &mut [f32]) {
    #[target_data(map(tofrom: c))]
    {}
}

#[target]
struct NoFunction;

#[parallel_for]
fn no_loop() {}

fn main() {}
