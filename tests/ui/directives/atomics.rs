use omp::prelude::*;

#[target]
fn captured_too_late(count: &mut [u32]) {
    #[teams_distribute_parallel_for]
    for _ in 0..4 {
        let mut seen = 0;
        #[atomic(capture)]
        {
            seen = count[0];
            count[0] = seen + 1;
        }
        #[atomic(capture, compare)]
        {
            seen = count[0];
            if count[0] == seen {
                count[0] = 7;
            }
        }
        #[atomic(capture)]
        {
            seen = count[1];
            count[0] += 1;
        }
    }
}

fn main() {}
