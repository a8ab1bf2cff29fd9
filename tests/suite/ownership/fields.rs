//! Loops that write some fields of an element, and read others of any element.

use crate::support::{assert_mentions, panic_of, permutation};
use omp::prelude::*;
use std::ops::{Deref, DerefMut};

#[derive(Clone, Copy, Debug, Default, Map, PartialEq)]
struct Particle {
    place: [i32; 2],
    force: [i32; 2],
    state: (i32, Counter),
}

#[derive(Clone, Copy, Debug, Default, Map, PartialEq)]
struct Counter(i32);

impl Counter {
    fn next(&mut self) -> i32 {
        self.0 += 1;
        self.0
    }
}

impl Particle {
    fn pull(&self, place: &[i32; 2]) -> i32 {
        place[0] - self.place[0]
    }

    fn jump(&mut self) -> i32 {
        self.place[0] += 1;
        0
    }
}

fn particles(count: i32) -> Vec<Particle> {
    Vec::from_iter((0..count).map(|i| Particle {
        place: [i * i, -i],
        state: (i, Counter(0)),
        ..Particle::default()
    }))
}

#[test]
#[offload]
fn forces_are_written_while_places_are_read() {
    let mut p = particles(40);
    #[target_teams_distribute_parallel_for]
    for i in 0..p.len() {
        for j in 0..p.len() {
            p[i].force[0] += p[i].pull(&p[j].place);
            p[i].force[1] += p[j].state.0.abs() * p[i].state.1.next();
        }
    }
    let sum: i32 = (0..40).map(|j| j * j).sum();
    for (i, particle) in (0..).zip(p) {
        assert_eq!((particle.force, particle.state), ([sum - 40 * i * i, sum + 780], (i, Counter(40))));
    }
}

#[test]
#[offload]
fn a_written_field_of_another_element_is_still_refused() {
    let mut p = particles(2);
    let written = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            p[i].force[0] = p[1 - i].place[0] + p[0].force[1];
        }
    });
    let whole = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..2 {
            p[i].force[0] = p[0].pull(&p[1 - i].place);
        }
    });
    assert_mentions(written, &["reads `p[0]`"]);
    assert_mentions(whole, &["reads `p[0]`"]);
    let hidden = panic_of(|| {
        #[target_teams_distribute_parallel_for]
        for i in 0..1 {
            p[i].force[0] = p[1 - i].place[0] + p[i].jump();
        }
    });
    assert_mentions(hidden, &["writes a part of `p[0]`"]);
}

/// `a` and `b` look like two fields, but are one.
#[derive(Clone, Copy, Map)]
struct Alias {
    a: Inner,
}

#[derive(Clone, Copy, Map)]
struct Inner {
    b: u32,
}

impl Deref for Alias {
    type Target = Inner;
    fn deref(&self) -> &Inner {
        &self.a
    }
}

impl DerefMut for Alias {
    fn deref_mut(&mut self) -> &mut Inner {
        &mut self.a
    }
}

#[target]
fn through_deref(x: &mut [Alias], from: usize) {
    #[teams_distribute_parallel_for]
    for i in 0..2 {
        x[i].b = x[from].a.b + 1;
    }
}

#[test]
fn fields_behind_a_deref_are_not_told_apart() {
    let mut x = [Alias { a: Inner { b: 5 } }; 3];
    through_deref(&mut x, 2);
    assert_eq!(x.map(|it| it.b), [6, 6, 5]);
    assert_mentions(panic_of(|| through_deref(&mut x, 0)), &["reads `x[0]`"]);
}

#[test]
#[offload]
fn fields_go_with_every_way_to_write() {
    let (mut p, to, starts) = (particles(6), permutation(1, 6), [0, 1, 6]);
    #[target_teams_distribute_parallel_for(disjoint(p))]
    for i in 0..6 {
        p[to[i]].force[0] = p[5 - to[i]].place[1];
    }
    #[target_teams_distribute_parallel_for]
    for i in 0..6 {
        for j in 0..i {
            #[atomic]
            p[j].force[1] += p[i].place[0];
        }
    }
    #[target_teams_distribute(thread_limit(3))]
    for row in 0..2 {
        #[parallel_for]
        for k in starts[row]..starts[row + 1] {
            p[k].state.0 = p[(k + 1) % 6].place[1];
        }
        #[parallel_for]
        for k in starts[row]..starts[row + 1] {
            p[k].state.1 = Counter(p[starts[row]].state.0);
        }
    }
    let found = Vec::from_iter(p.iter().map(|it| [it.force[0], it.force[1], it.state.0, it.state.1.0]));
    let expected = [
        [-5, 55, -1, -1],
        [-4, 54, -2, -2],
        [-3, 50, -3, -2],
        [-2, 41, -4, -2],
        [-1, 25, -5, -2],
        [0, 0, 0, -2],
    ];
    assert_eq!(found, expected);
}

#[test]
#[offload]
fn cells_of_a_grid_are_told_apart_by_field() {
    let mut grid = [[(1_u8, 0_u8), (2, 0)], [(3, 0), (4, 0)]];
    #[target_teams_distribute_parallel_for(collapse(2))]
    for i in 0..2 {
        for j in 0..2 {
            grid[i][j].1 = grid[j][i].0;
        }
    }
    assert_eq!(grid, [[(1, 1), (2, 3)], [(3, 2), (4, 4)]]);
}

/// The inner loop cannot tell that its read is of an unwritten field, as its index looks like the write's.
#[test]
#[offload]
fn a_field_that_the_teams_never_write_is_claimed_by_no_inner_loop() {
    let (mut p, at) = (particles(2), [0, 0, 1, 1, 1, 0]);
    #[target_teams_distribute(disjoint(p), thread_limit(3))]
    for team in 0..2 {
        let (mut sum, other) = (0, p[1 - team].place[1]);
        #[parallel_for(disjoint(p), reduction(+: sum))]
        for j in 0..3 {
            let k = at[team * 3 + j];
            if j == 0 {
                p[k].force[0] = other;
            } else {
                sum += p[k].place[0] + 1;
            }
        }
        p[team].force[1] = sum;
    }
    assert_eq!([p[0].force, p[1].force], [[-1, 3], [0, 3]]);
}
