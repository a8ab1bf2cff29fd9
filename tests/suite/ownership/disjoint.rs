//! `disjoint`: any index, checked as the loop runs.

use crate::support::{assert_mentions, line_of, panic_of, permutation};
use omp::prelude::*;

fn place(label: &str) -> String {
    format!("disjoint.rs:{}:", line_of(include_str!("disjoint.rs"), label))
}

#[derive(Clone, Copy, Debug, Default, Map, PartialEq)]
struct Record {
    key: u64,
    weight: f32,
    flags: [u8; 3],
}

#[target]
fn permute(old: &[Record], to: &[usize], new: &mut [Record]) {
    #[teams_distribute_parallel_for(disjoint(new))]
    for i in 0..old.len() {
        new[to[i]] = old[i]; // permuted
    }
}

#[test]
fn structs_are_permuted_and_a_collision_always_panics() {
    let old = Vec::from_iter((0..700).map(|i| Record { key: i, weight: i as f32, flags: [i as u8; 3] }));
    let (mut to, mut new) = (permutation(1, 700), vec![Record::default(); 700]);
    for (first, second) in [(0, 1), (3, 699), (400, 32)] {
        let kept = to[second];
        to[second] = to[first];
        let message = panic_of(|| permute(&old, &to, &mut new));
        assert_mentions(message, &[&format!("writes `new[{}]`", to[first]), &place("permuted")]);
        to[second] = kept;
        permute(&old, &to, &mut new);
        assert!((0..700).all(|i| new[to[i]] == old[i]));
    }
    to[5] = 700;
    assert_mentions(panic_of(|| permute(&old, &to, &mut new)), &["the len is 700 but the index is 700"]);
    permute(&[], &[], &mut []);
}

#[test]
#[offload]
fn iterations_append_to_interleaved_lists_and_keep_what_they_skip() {
    let (n, mut list, mut b) = (50, vec![-1; 50 * 4], vec![0; 60]);
    #[target_teams_distribute_parallel_for(map(from: list), disjoint(list, b))]
    for k in 0..n {
        let mut count = 0;
        for divisor in [2, 3, 5, 7] {
            if k % divisor == 0 {
                list[count * n + k] = divisor as i32;
                count += 1;
            }
        }
        b[k / 7 * 7 + k % 7] += count;
    }
    assert_eq!([0, 1, 2, 3].map(|count| list[count * n + 30]), [2, 3, 5, -1]);
    assert_eq!((b[0], b[1], b[30], b[55]), (4, 0, 3, 0));
}

#[target]
fn red_black(u: &mut [u32], n: usize, colours: usize) {
    for colour in 0..2 {
        #[teams_distribute_parallel_for(collapse(3), disjoint(u))]
        for i in 1..n - 1 {
            for j in 1..n - 1 {
                for k in 1..n - 1 {
                    let at = (i * n + j) * n + k;
                    if (i + j + k) % colours == colour {
                        u[at] +=
                            u[at - 1] ^ u[at + 1] ^ u[at - n] ^ u[at + n] ^ u[at - n * n] ^ u[at + n * n];
                    }
                }
            }
        }
    }
}

#[target]
fn red_black_nested(u: &mut [[[u32; 6]; 6]], colours: usize) {
    for colour in 0..2 {
        #[teams_distribute_parallel_for(collapse(2), disjoint(u))]
        for i in 1..5 {
            for j in 1..5 {
                for k in 1..5 {
                    if (i + j + k) % colours == colour {
                        let across = u[i][j][k - 1] ^ u[i][j][k + 1] ^ u[i][j - 1][k] ^ u[i][j + 1][k];
                        u[i][j][k] += across ^ u[i - 1][j][k] ^ u[i + 1][j][k];
                    }
                }
            }
        }
    }
}

#[test]
fn red_black_by_a_parity_test_in_three_dimensions() {
    let start = Vec::from_iter(permutation(2, 216).into_iter().map(|value| value as u32));
    let (mut expected, mut flat, mut nested) = (start.clone(), start.clone(), start);
    for colour in 0..2 {
        for at in 0..216 {
            let point = [at / 36, at / 6 % 6, at % 6];
            if point.iter().all(|x| (1..5).contains(x)) && point.iter().sum::<usize>() % 2 == colour {
                expected[at] += [1, 6, 36].iter().fold(0, |all, d| all ^ expected[at - d] ^ expected[at + d]);
            }
        }
    }
    red_black(&mut flat, 6, 2);
    red_black_nested(bytemuck::cast_slice_mut(&mut nested), 2);
    assert_eq!([&flat, &nested], [&expected; 2]);
    assert_mentions(panic_of(|| red_black(&mut flat, 6, 1)), &["`u[", "not `disjoint`"]);
    assert_mentions(panic_of(|| red_black_nested(bytemuck::cast_slice_mut(&mut nested), 1)), &["`u[", "]["]);
}

#[test]
#[offload]
fn rows_of_any_length_are_shared_by_element() {
    let mut u = vec![vec![1; 3], vec![2; 5], vec![3; 4]];
    #[target_teams_distribute_parallel_for(disjoint(u))]
    for j in 0..5 {
        u[1][4 - j] += u[0][j % 3] + u[2][j % 4] * j;
    }
    assert_eq!(u[1], [15, 12, 9, 6, 3]);
}

/// Iteration `reader` reads element 0, and iteration `writer` writes it.
#[target]
fn read_and_write(x: &mut [u32], reader: usize, writer: usize) {
    #[teams_distribute_parallel_for(disjoint(x))]
    for i in 0..100 {
        let seen = if i == reader { x[0] } else { x[1] };
        x[if i == writer { 0 } else { i + 2 }] = seen + 1;
    }
}

#[test]
fn a_read_meets_a_write_whichever_comes_first() {
    let mut x = [5; 102];
    read_and_write(&mut x, 40, 40);
    assert_eq!((x[0], x[1], x[42], x[101]), (6, 5, 5, 6));
    for (reader, writer) in [(0, 99), (99, 0), (31, 32)] {
        assert_mentions(panic_of(|| read_and_write(&mut x, reader, writer)), &["`x[0]`"]);
    }
}

#[target(map(tofrom: x[4..]))]
fn fill_runs(x: &mut [u8], runs: &[(usize, usize)]) {
    #[teams_distribute_parallel_for(disjoint(x))]
    for (i, &(start, len)) in runs.iter().enumerate() {
        x[start..][..len].fill(i as u8 + 1);
    }
}

#[test]
fn a_range_claims_each_of_its_elements() {
    let mut x = [0; 10];
    fill_runs(&mut x, &[(8, 2), (4, 3), (10, 0), (5, 0)]);
    assert_eq!(x, [0, 0, 0, 0, 2, 2, 2, 0, 1, 1]);
    assert_mentions(panic_of(|| fill_runs(&mut x, &[(6, 3), (4, 3)])), &["writes `x[6]`"]);
    assert_mentions(panic_of(|| fill_runs(&mut x, &[(3, 2)])), &["outside the mapped section"]);
}

#[target]
fn move_rows(old: &[u32], to: &[usize], new: &mut [u32], width: usize) {
    #[teams_distribute(disjoint(new), thread_limit(8))]
    for i in 0..to.len() {
        #[parallel_for]
        for j in 0..width {
            new[to[i] * width + j] = old[i * width + j];
        }
    }
}

#[test]
fn a_teams_threads_share_their_iterations_claims() {
    let mut new = [0; 6];
    move_rows(&[1, 2, 3, 4, 5, 6], &[2, 0, 1], &mut new, 2);
    assert_eq!(new, [3, 4, 5, 6, 1, 2]);
    assert_mentions(panic_of(|| move_rows(&[0; 6], &[2, 0, 2], &mut new, 2)), &["writes `new["]);
}

/// Each of the four loops moves element `j` of a row to `to[which][j]`.
#[offload]
fn permute_in_teams(to: [[usize; 3]; 4]) -> [[u32; 6]; 3] {
    let (mut items, mut indexed, mut single) = ([0; 6], [0; 6], [0; 6]);
    #[target_teams_distribute(thread_limit(4))]
    for (i, row) in items.chunks_mut(3).enumerate() {
        let mut local = [0; 3];
        for _ in 0..2 {
            #[parallel_for(disjoint(local))]
            for j in 0..3 {
                local[to[0][j]] += j as u32;
            }
            #[parallel_for(disjoint(row))]
            for j in 0..3 {
                row[to[1][j]] += local[j];
            }
        }
        let part = &mut indexed[i * 3..][..3];
        #[parallel_for(disjoint(part))]
        for j in 0..3 {
            part[to[2][j]] = row[j];
        }
    }
    #[target(thread_limit(4))]
    {
        #[parallel_for(disjoint(single))]
        for j in 0..3 {
            single[to[3][j]] = indexed[j];
        }
    }
    [items, indexed, single]
}

#[test]
fn a_parallel_for_is_checked_anew_each_time_it_runs() {
    let good = [[1, 2, 0]; 4];
    assert_eq!(permute_in_teams(good), [[3, 6, 0, 3, 6, 0], [0, 3, 6, 0, 3, 6], [6, 0, 3, 0, 0, 0]]);
    for (which, name) in ["local", "row", "part", "single"].into_iter().enumerate() {
        let mut bad = good;
        bad[which][2] = 1;
        assert_mentions(panic_of(|| permute_in_teams(bad)), &[&format!("writes `{name}[1]`")]);
    }
}

#[test]
#[offload]
fn a_deferred_kernel_keeps_its_marks() {
    let (to, mut x) = (Mapped::new(permutation(3, 300)), Mapped::new(vec![0; 300]));
    for _ in 0..3 {
        #[target_teams_distribute_parallel_for(nowait, disjoint(x))]
        for i in 0..300 {
            x[to[i]] += i;
        }
    }
    assert!((0..300).all(|i| x[to[i]] == 3 * i));
}
