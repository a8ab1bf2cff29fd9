//! `teams_parallel`: barriers, team memory and warps.

use crate::support::{THREADS, assert_mentions, panic_of};
use omp::{Device, prelude::*, sim::Style, warp};

/// Each team reverses its part, and thread `failing` panics before the barrier.
#[target]
fn reverse(x: &[u32], y: &mut [u32], threads: usize, failing: usize) {
    #[teams_parallel(num_teams(x.len() / threads), num_threads(threads))]
    {
        #[team_shared]
        let tile: Shared<[u32; 1024]>;
        #[team_shared]
        let first: Shared<u32>;
        let (thread, start) = (thread_num(), team_num() * num_threads());
        assert!(thread != failing, "failed before the barrier");
        // SAFETY: each thread has one element of `tile` and of `y`, and the barrier parts writes from reads.
        unsafe {
            tile.at(thread).write(x[start + thread]);
            if thread == 0 {
                first.write(1000 * x[start]);
            }
            barrier();
            y.scatter(start + thread, tile.at(num_threads() - 1 - thread).read() + first.read());
        }
    }
}

#[test]
fn a_team_shares_memory_across_a_barrier() {
    for threads in THREADS {
        let (x, mut y) = (Vec::from_iter(0..3 * threads as u32), vec![0; 3 * threads]);
        assert_mentions(
            panic_of(|| reverse(&x, &mut y, threads, threads / 2)),
            &["failed before the barrier", "blocks.rs"],
        );
        reverse(&x, &mut y, threads, usize::MAX);
        assert_eq!(
            y,
            Vec::from_iter(x.chunks(threads).flat_map(|part| part.iter().rev().map(|v| v + 1000 * part[0])))
        );
    }
}

#[test]
#[offload]
fn warps_shuffle_and_vote_even_when_partial() {
    for threads in THREADS {
        let (mut seen, mut sizes) = (vec![[0_u64; 7]; threads], 0);
        #[target_teams_parallel(num_teams(1), num_threads(threads), reduction(max: sizes))]
        {
            let (thread, lane) = (thread_num() as u64, warp::lane());
            sizes = usize::max(sizes, warp::size());
            // SAFETY: every thread makes each call, and has its own element.
            unsafe {
                let values = [
                    warp::shuffle(thread << 33, 0),
                    warp::shuffle_down(thread as u16, 2).into(),
                    warp::shuffle_up([thread as u8; 3], 1)[2].into(),
                    warp::shuffle_xor(thread as f64, 1) as u64,
                    warp::ballot(lane % 2 == 1),
                    warp::any(lane == 30).into(),
                    warp::all(lane < 31).into(),
                ];
                seen.scatter(thread_num(), values);
            }
        }
        for (thread, values) in seen.into_iter().enumerate() {
            let (first, lane) = (thread / sizes * sizes, thread % sizes);
            let lanes = sizes.min(threads - first);
            let from = |other: usize| (first + if other < lanes { other } else { lane }) as u64;
            let odd: u64 = (1..lanes).step_by(2).map(|lane| 1 << lane).sum();
            let votes = [odd, (lanes > 30).into(), (lanes < 32).into()];
            assert_eq!(
                values[..4],
                [from(0) << 33, from(lane + 2), from(lane.wrapping_sub(1)) % 256, from(lane ^ 1)]
            );
            assert_eq!(values[4..], votes, "thread {thread} of {threads}");
        }
    }
}

#[test]
#[offload]
fn too_much_team_memory_states_the_limit() {
    let mut y = [0];
    let message = panic_of(|| {
        #[target_teams_parallel(num_teams(1), num_threads(1))]
        {
            #[team_shared]
            let huge: Shared<[u8; (64 << 20) + 1]>;
            // SAFETY: there is one thread.
            unsafe {
                huge.at(y.gather(0)).write(1);
                barrier();
                y.scatter(0, huge.at(0).read().into());
            }
        }
    });
    assert_mentions(message, &["team memory", &Device::current().properties().team_memory.to_string()]);
}

#[test]
#[offload]
fn sim_reports_a_divergent_barrier_with_its_line() {
    let line = line!() + 6;
    let message = panic_of(|| {
        #[target_teams_parallel(device(Device::new_sim()), num_teams(1), num_threads(4))]
        {
            if thread_num() < 2 {
                // SAFETY: it is not: the simulator reports it.
                unsafe { barrier() };
            }
        }
    });
    assert_mentions(message, &["barrier", &format!("blocks.rs:{line}:")]);
}

#[test]
fn amds_rule_refuses_a_wave_that_splits_around_a_barrier() {
    #[inline(never)]
    fn meet(depth: usize) -> usize {
        // SAFETY: every thread comes here once, which is all that NVIDIA's GPUs need.
        std::hint::black_box(if depth == 0 { unsafe { (barrier(), 0).1 } } else { meet(depth - 1) })
    }
    #[target(device(Device::new_sim_like(style)), fallible)]
    fn split_at(style: Style, first_deep: usize) {
        #[teams_parallel(num_teams(1), num_threads(128))]
        {
            meet(usize::from(thread_num() >= first_deep));
        }
    }
    assert_eq!((split_at(Style::Nvidia, 5), split_at(Style::Amd, 64)), (Ok(()), Ok(())));
    assert_mentions(split_at(Style::Amd, 32).unwrap_err(), &["lanes of one wave", "blocks.rs"]);
}

#[test]
#[offload]
fn sim_reports_a_deadlock() {
    let message = panic_of(|| {
        #[target_teams_parallel(device(Device::new_sim()), num_teams(1), num_threads(2))]
        {
            // SAFETY: it is not: the simulator reports it.
            unsafe { if thread_num() == 0 { barrier() } else { _ = warp::any(true) } }
        }
    });
    assert_mentions(message, &["deadlock", "blocks.rs"]);
}
