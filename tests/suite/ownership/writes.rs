//! What a parallel loop may write by index, and what it is refused at run time.

use crate::support::{assert_mentions, copied, panic_of};
use omp::prelude::*;

const W: usize = 9;
const H: usize = 7;

/// Defines a test that runs a loop nest on a `W` by `H` grid in parallel, in both modes, and serially.
macro_rules! like_serial {
    ($($name:ident: |$u:ident, $w:ident| #[$($clauses:tt)*] for $i:pat in [$($header:tt)*] $body:block)*) => {$(
        #[test]
        #[offload]
        #[allow(unused_variables, clippy::needless_range_loop)]
        fn $name() {
            let ($w, fresh) = (std::hint::black_box(W), || Vec::from_iter((0..W * H).map(|i| i * i % 23)));
            let mut $u = fresh();
            for $i in $($header)* $body
            let expected = std::mem::replace(&mut $u, fresh());
            assert_ne!(expected, $u);

            #[target_teams_distribute_parallel_for($($clauses)*)]
            for $i in $($header)* $body
            assert_eq!(std::mem::replace(&mut $u, fresh()), expected);

            #[target]
            {
                #[parallel_for($($clauses)*)]
                for $i in $($header)* $body
            }
            assert_eq!($u, expected);
        }
    )*};
}

like_serial! {
    through_a_let: |u, w| #[collapse(2)] for i in [1..H - 1] { for j in 1..w - 1 { let at = j + i * w; u[at] = u[at] * 2 + i; } }
    by_columns: |u, w| #[collapse(2)] for i in [0..w] { for j in 0..H { u[j * w + i] = i; } }
    in_a_serial_inner_loop: |u, w| #[] for i in [0..H] { for j in 1..w { u[i * w + j] += u[i * w + j - 1]; } }
    down_a_column: |u, w| #[] for j in [0..w] { for i in (0..H - 1).rev() { let (above, here) = (i * w + j, (i + 1) * w + j); u[above] += u[here]; } }
    halo_rows: |u, w| #[] for j in [0..w] { u[j] = u[w + j]; u[(H - 1) * w + j] = u[(H - 2) * w + j]; }
    halo_columns: |u, w| #[] for i in [0..H] { for depth in 0..2 { u[i * w + depth] = u[i * w + 3 - depth] + 1; } }
    pivot_row: |u, w| #[collapse(2)] for i in [3..H] { for j in 3..w { u[i * w + j] += u[i * w + 2] * u[2 * w + j]; } }
    several_offsets: |u, w| #[] for at in [0..w] { for q in 0..H { u[q * w + at] += q; } u[at] = 99; }
    interleaved: |u, w| #[] for i in [0..30] { u[2 * i] = i; u[2 * i + 1] += u[2 * i]; }
    from_both_ends: |u, w| #[] for i in [0..u.len() / 2] { let last = u.len() - 1; (u[i], u[last - i]) = (u[last - i], u[i]); }
    guarded: |u, w| #[] for i in [0..W * H] { if i > 0 { u[i - 1] = 1; } }
    red_cells_read_black_ones: |u, w| #[] for i in [(1..W * H - 1).step_by(2)] { u[i] = u[i - 1] + u[i + 1]; }
    unowned_elements_at_any_index: |u, w| #[] for i in [0..20] { u[3 * i] = u[3 * (i * i % 20) + 1]; }
    own_element_at_any_index: |u, w| #[] for i in [0..H] { for j in 0..w { u[i * w + j] = u[i * w + j * j % w] + 1; } }
    row_slices: |u, w| #[] for i in [0..H] { u[i * w..(i + 1) * w].reverse(); let row = &mut u[i * w..i * w + 2]; row[0] += row[1]; }
    triangle: |u, w| #[] for i in [0..H] { for j in i..w { u[i * w + j] = 0; } }
    clipped_blocks: |u, w| #[] for block in [0..u.len().div_ceil(10)] { let end = (block * 10 + 10).min(u.len()); for i in block * 10..end { u[i] = block; } }
    over_a_local_array: |u, w| #[] for at in [0..w] { let mut own = [1; H]; own[2] = at; for (q, v) in own.iter().enumerate() { u[q * w + at] += v; } }
    shifted_index: |u, w| #[] for i in [0..7_u32] { u[((i << 3) + 1) as usize] = 77; }
}

#[test]
#[offload]
fn teams_own_rows_and_their_threads_own_elements() {
    let (w, mut u) = (W, vec![1; W * H]);
    #[target_teams_distribute]
    for i in 0..H {
        u[i * w] = i;
        #[parallel_for]
        for j in 1..w {
            u[i * w + j] += u[i * w] * j;
        }
    }
    assert_eq!(
        u,
        Vec::from_iter((0..W * H).map(|at| if at % W == 0 { at / W } else { 1 + at / W * (at % W) }))
    );
}

#[test]
#[offload]
fn iterations_share_the_rows_of_nested_containers() {
    let (mut rows, mut arrays) = (vec![vec![1; W]; H], [[1; W]; H]);
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 1..H {
        for j in 0..W {
            rows[i][j] += rows[0][j] + i;
            arrays[i][j] *= j;
        }
    }
    #[target_teams_distribute]
    for i in 0..H {
        #[parallel_for]
        for j in 0..W {
            rows[i][j] += j;
        }
    }
    assert_eq!(
        rows,
        Vec::from_iter(
            (0..H).map(|i| Vec::from_iter((0..W).map(|j| 1 + j + if i == 0 { 0 } else { 1 + i })))
        )
    );
    assert_eq!(arrays, std::array::from_fn(|i| std::array::from_fn(|j| if i == 0 { 1 } else { j })));
}

#[test]
#[offload]
fn an_element_at_two_coordinates_can_be_indexed_again() {
    let (mut image, mut cube) = ([[0; 2]; 8], [[[1; 3]; 2]; 2]);
    #[target_teams_distribute]
    for mut tile in image.tiles_mut(4, [2, 2]) {
        let [_, left] = tile.origin();
        #[parallel_for(collapse(2))]
        for i in 0..2 {
            for j in 0..2 {
                tile[[i, j]][1] = 4 * i + left + j;
            }
        }
    }
    #[target_teams_distribute]
    for i in 0..2 {
        #[parallel_for]
        for j in 0..2 {
            for k in 0..3 {
                cube[i][j][k] += 100 * i + 10 * j + k;
            }
        }
    }
    assert_eq!(image, std::array::from_fn(|at| [0, at]));
    assert_eq!(cube, [[[1, 2, 3], [11, 12, 13]], [[101, 102, 103], [111, 112, 113]]]);
}

#[derive(Clone, Copy, Debug, Map, PartialEq)]
struct Body {
    position: [i32; 2],
    is_moving: bool,
}

impl Body {
    fn advance(&mut self) {
        self.position[0] += i32::from(self.is_moving);
    }
}

#[test]
#[offload]
fn fields_and_methods_of_an_element_are_writes() {
    let mut bodies = vec![Body { position: [0; 2], is_moving: false }; 4];
    #[target_teams_distribute_parallel_for]
    for i in 0..2 {
        bodies[i].is_moving = true;
    }
    #[target_teams_distribute_parallel_for]
    for i in 1..4 {
        bodies[i].advance();
    }
    assert_eq!(Vec::from_iter(bodies.iter().map(|body| body.position[0])), [0, 1, 0, 0]);
}

#[target]
fn fill_rows(c: &mut [u32], rows: usize, columns: usize, stride: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
    for i in 0..rows {
        for j in 0..columns {
            c[i * stride + j] = 1;
        }
    }
}

#[test]
fn a_stride_shorter_than_its_row_is_refused_by_name() {
    let mut c = [0; 12];
    assert_mentions(panic_of(|| fill_rows(&mut c, 3, 4, 3)), &["writes.rs", "same element of `c`", "stride"]);
    assert_eq!(c, [0; 12]);
    fill_rows(&mut c, 1, 4, 0);
    assert_eq!(c.iter().sum::<u32>(), 4);
}

#[test]
fn an_index_out_of_range_names_its_line_and_the_next_region_works() {
    let mut c = [0; 11];
    let line =
        include_str!("writes.rs").lines().position(|line| line.trim() == "c[i * stride + j] = 1;").unwrap();
    let line = format!("writes.rs:{}:", line + 1);
    assert_mentions(
        panic_of(|| fill_rows(&mut c, 3, 4, 4)),
        &[&line, "the len is 11 but the index is 11", "`c`", "kernel fill_rows"],
    );
    fill_rows(&mut c, 1, 11, 11);
    assert_eq!(c, [1; 11]);
}

#[test]
#[offload]
fn a_dependence_between_iterations_panics_by_name() {
    let mut sums = vec![1; 10];
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 1..10 {
            sums[i] += sums[i - 1];
        }
    });
    assert_mentions(message, &["reads `sums[", "another iteration may write", "second array", "writes.rs"]);

    let message = panic_of(|| {
        #[target]
        {
            #[parallel_for]
            for i in 0..9 {
                sums[i] = 0;
                sums[i + 1] = 1;
            }
        }
    });
    assert_mentions(message, &["same element of `sums`", "writes.rs"]);
}

#[test]
#[offload]
fn an_index_that_wraps_is_caught_where_it_is_used() {
    let (mut c, base) = (vec![0; 4], (1_u64 << 32) - 1);
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 1..3_u64 {
            c[(base + i) as u32 as usize] = 1;
        }
    });
    assert_mentions(message, &["may not write `c[", "disjoint(c)"]);
}

#[test]
#[offload]
fn scatter_writes_a_permutation() {
    let (order, mut out) = (Vec::from_iter((0..50).map(|i| i * 7 % 50)), vec![0; 50]);
    #[target_teams_distribute_parallel_for]
    for i in 0..out.len() {
        // SAFETY: `order` is a permutation.
        unsafe { out.scatter(order[i], out.gather(order[i]) + i) };
    }
    assert!((0..50).all(|i| out[order[i]] == i));
}

#[test]
#[offload]
fn sim_reports_a_colliding_scatter() {
    let mut out = [0; 4];
    let message = panic_of(|| {
        #[target_teams_distribute_parallel_for(device(omp::Device::new_sim()))]
        for i in 0..8 {
            // SAFETY: it is not: the simulator runs one thread at a time, and reports it.
            unsafe { out.scatter(i / 2, i) };
        }
    });
    assert_mentions(message, &["out[", "writes.rs"]);
}

#[test]
#[offload]
#[allow(unused_mut, unused_variables)]
fn from_keeps_what_a_removed_assignment_would_have_overwritten() {
    let (mut a, mut b, mut c) = ([5_u32; 4], [5_u32; 4], [5_u32; 4]);
    #[target_teams_distribute_parallel_for(map(from: a, b, c))]
    for (i, out) in a.iter_mut().enumerate() {
        #[cfg(false)]
        let () = *out = 1;
        #[cfg(false)]
        let () = b[i] = 1;
        #[cfg_attr(true, cfg(false))]
        {
            c[i] = 1;
        }
    }
    assert_eq!([a, b, c], [[5; 4]; 3]);
}

/// How many elements of `c` each loop uploads under `map(from: c)`.
#[test]
#[offload]
fn from_uploads_only_what_the_loop_might_keep() {
    let (mut c, n) = (vec![5_u32; 12], 12);
    macro_rules! check {
        ($counters:expr, $uploaded:expr, $expected:expr) => {
            assert_eq!(($counters.1.bytes_to_device, &c[..]), (copied::<u32>($uploaded), &$expected[..]));
            c.fill(5);
        };
    }
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for i in 0..3 {
            for j in 0..4 {
                c[n - 1 - (j * 3 + i)] = 1;
            }
        }
    });
    check!(counted, 0, [1; 12]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c[2..4]))]
        for i in 2..4 {
            c[i] = 1;
        }
    });
    check!(counted, 0, [5, 5, 1, 1, 5, 5, 5, 5, 5, 5, 5, 5]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for out in c.iter_mut() {
            *out = 1;
        }
    });
    check!(counted, 0, [1; 12]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for (out, _) in c.iter_mut().zip(0..11) {
            *out = 1;
        }
    });
    check!(counted, 12, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 5]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for i in 0..n {
            c[i] += 1;
        }
    });
    check!(counted, 12, [6; 12]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for i in 0..n {
            if i != 0 {
                c[i] = 1;
            }
        }
    });
    check!(counted, 12, [5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for i in 0..3 {
            for j in 0..4 {
                if j == 3 {
                    break;
                }
                c[i * 4 + j] = 1;
            }
        }
    });
    check!(counted, 12, [1, 1, 1, 5, 1, 1, 1, 5, 1, 1, 1, 5]);
    let counted = omp::count(|| {
        #[target_teams_distribute_parallel_for(map(from: c))]
        for (i, out) in c.iter_mut().enumerate() {
            if i < 11 {
                continue;
            }
            *out = 1;
        }
    });
    check!(counted, 12, [5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 1]);
}

#[offload]
#[allow(clippy::manual_checked_ops)]
fn guarded_values(c: &mut [usize], d: usize, offsets: &[usize], shift: Option<usize>) {
    #[target_teams_distribute_parallel_for]
    for i in 0..4 {
        if d != 0 {
            c[i * (2 / d)] = 1;
        } else if i > 0 && shift.is_some() {
            c[i + shift.unwrap()] = 2;
        }
    }
    #[target_teams_distribute_parallel_for]
    for i in 0..4 {
        for j in 0..d {
            c[8 + 2 * i + j * (1 / d)] += 3;
        }
    }
    #[target_teams_distribute]
    for row in c[16..].chunks_mut(4) {
        #[parallel_for]
        for i in 0..2 {
            if d >= offsets.len() {
                continue;
            }
            let start = offsets[d];
            row[start + i] += 4;
        }
    }
}

#[test]
fn a_fixed_value_that_would_panic_is_evaluated_only_where_its_guard_holds() {
    let run = |d, offsets: &[usize], shift| {
        let mut c = [0; 20];
        guarded_values(&mut c, d, offsets, shift);
        c.map(|digit| digit.to_string()).concat()
    };
    assert_eq!(run(0, &[], None), "00000000000000000000");
    assert_eq!(run(0, &[2], Some(3)), "00002220000000000044");
    assert_eq!(run(1, &[9, 1], None), "10101010303030300440");
}

#[test]
#[offload]
#[allow(clippy::manual_checked_ops)]
fn a_guard_that_may_panic_or_depends_on_the_device_stays_in_the_loop() {
    let (mut c, mask, none, divisors) = ([0; 12], [false; 4], Vec::<usize>::new(), [0_usize, 4]);
    for d in [0, 1] {
        #[target_teams_distribute_parallel_for]
        for i in 0..4 {
            fn is_small(d: usize) -> bool {
                d < 9
            }
            if omp::level() > 0 && is_small(d) && d != 0 {
                c[i + 4 / d] += 1;
            }
            if mask[i] && none[d] > 0 && d != 0 {
                c[i + 4 / d] += 10;
            }
            if divisors[d] > 0 {
                c[i + 32 / divisors[d]] += 100;
            }
        }
    }
    assert_eq!(c, [0, 0, 0, 0, 1, 1, 1, 1, 100, 100, 100, 100]);
}

#[test]
#[offload]
fn three_collapsed_loops_share_the_rows_of_planes() {
    let mut u = [[[0; 2]; 3]; 2];
    #[target_teams_distribute_parallel_for(collapse(3))]
    for i in 0..2 {
        for j in 0..3 {
            for k in 0..2 {
                u[i][j][k] = i * 6 + j * 2 + k;
            }
        }
    }
    assert!(u.as_flattened().as_flattened().iter().copied().eq(0..12));
}
