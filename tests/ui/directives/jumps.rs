use omp::prelude::*;

#[target]
fn leaving(x: &[u32], y: &mut [u32]) -> Option<()> {
    #[teams_distribute_parallel_for(collapse(2))]
    'rows: for i in 0..4 {
        for j in 0..4 {
            match x.get(i)? {
                0 => break,
                1 => return None,
                2 => continue 'rows,
                _ => y[4 * i + j] = 1,
            }
        }
    }
    Some(())
}

#[target]
fn leaving_with_the_lock(total: &mut u32) {
    #[teams_distribute_parallel_for]
    for i in 0..4 {
        #[critical(total)]
        {
            if *total > i {
                continue;
            }
        }
    }
}

macro_rules! give_up {
    () => {
        return
    };
}

#[target]
fn hidden(x: &[u32]) {
    #[parallel_for]
    for _ in x {
        give_up!();
    }
}

fn main() {}
