//! Structs and `Vec`s that stay on the device.

use crate::{
    data::mapped::{moving, raise, total},
    support::copied,
};
use omp::prelude::*;
use std::{
    borrow::Cow,
    ops::Deref,
    sync::{Arc, Mutex},
};

const N: usize = 100;

#[derive(Clone, Debug, PartialEq)]
struct Domain {
    x: Vec<i32>,
    f: Box<[i32]>,
    dt: i32,
    steps: usize,
    wall: Wall,
}

#[derive(Clone, Debug, PartialEq)]
struct Wall {
    heights: Vec<i32>,
    table: [i32; 40],
}

impl Domain {
    fn new() -> Domain {
        let wall = Wall { heights: vec![3; N], table: [1; 40] };
        Domain { x: Vec::from_iter(0..N as i32), f: vec![0; N].into(), dt: 2, steps: 0, wall }
    }

    fn energy(&self, i: usize) -> i32 {
        self.f[i] + self.x[i]
    }

    fn cells(&self) -> usize {
        self.x.len()
    }

    fn serial_step(&mut self) {
        (0..N)
            .for_each(|i| self.f[i] += self.dt * self.x[i] + self.wall.heights[i] + self.wall.table[i % 40]);
        (0..N).for_each(|i| self.x[i] ^= self.f[i]);
        self.steps += 1;
    }

    fn after(steps: usize) -> Domain {
        let mut domain = Domain::new();
        (0..steps).for_each(|_| domain.serial_step());
        domain
    }
}

#[target(map(to: d.wall), if(d.dt > 0))]
fn step(d: &mut Domain) {
    #[teams_distribute_parallel_for]
    for i in 0..d.f.len() {
        d.f[i] += d.dt * d.x[i] + d.wall.heights[i] + d.wall.table[i % 40];
    }
    #[teams_distribute_parallel_for]
    for (x, f) in d.x.iter_mut().zip(&d.f) {
        *x ^= f;
    }
    d.steps += 1;
}

#[target]
fn energy(d: &Domain) -> i32 {
    let mut sum = 0;
    #[teams_distribute_parallel_for(reduction(+: sum))]
    for i in 0..d.x.len() {
        sum += d.energy(i);
    }
    sum
}

/// What `work` moves each way, without the wall's table, which is sent with each region as a struct's own bytes are.
fn assert_buffers_move(to: usize, from: usize, regions: usize, work: impl FnOnce()) {
    moving(to * N + regions * 40, from * N, work)
}

#[test]
#[offload]
fn a_time_loop_moves_each_array_at_most_once_each_way() {
    let expected = Domain::after(10);
    assert_buffers_move(3, 2, 10, || {
        let mut domain = Mapped::new(Domain::new());
        (0..10).for_each(|_| step(&mut domain));
        assert_eq!(energy(&domain), (0..N).map(|i| expected.energy(i)).sum::<i32>());
        assert_eq!(domain.into_inner(), expected);
    });
    let mut domain = Domain::new();
    assert_buffers_move(3, 2, 10, || {
        #[target_data(map(tofrom: domain))]
        for _ in 0..10 {
            step(&mut domain);
        }
    });
    assert_eq!(domain, expected);
}

#[test]
fn a_struct_parameter_takes_what_it_took_without_the_directive() {
    let (mut plain, mut boxed, locked) = (Domain::new(), Box::new(Domain::new()), Mutex::new(Domain::new()));
    assert_buffers_move(3, 2, 1, || step(&mut plain));
    step(&mut boxed);
    step(&mut locked.lock().unwrap());
    assert!([&plain, &*boxed, &*locked.lock().unwrap()] == [&Domain::after(1); 3]);
    assert_eq!(energy(&Arc::new(Mapped::new(plain))), energy(&Cow::Borrowed(&*boxed)));

    let numbers = Mutex::new(vec![1, 2]);
    raise(&mut numbers.lock().unwrap(), 1);
    assert_eq!(total(&Cow::Borrowed(&numbers.lock().unwrap()[..])), 5);
}

#[test]
#[offload]
fn regions_name_the_fields_of_a_mapped_struct() {
    let (mut d, mut sum) = (Mapped::new(Domain::new()), 0);
    moving(0, 0, || {
        #[target_data(map(tofrom: d))]
        for _ in 0..3 {
            #[target_teams_distribute_parallel_for(map(to: d.x[..N]), num_teams(d.dt))]
            for i in 0..d.f.len() {
                d.f[i] += d.dt * d.x[i];
            }
        }
        #[target]
        {
            d.wall.heights[1] = d.f[1];
        }
        #[target_teams_distribute_parallel_for(reduction(+: sum))]
        for i in 0..d.x.len() {
            sum += d.energy(i) + d.wall.heights[i];
        }
    });
    assert_eq!(sum, 7 * 4950 + 3 * 99 + 6);
}

#[target]
fn set_dt(d: &mut Domain, dt: i32) {
    d.dt = dt + d.x[0];
}

#[target]
fn swap_roles(d: &mut Domain, other: &Domain) {
    let Domain { steps, .. } = other;
    std::mem::swap(&mut d.x, &mut d.wall.heights);
    #[teams_distribute_parallel_for]
    for i in 0..N {
        d.x[i] = (d.x[i] + other.x[i] + *steps as i32) % 1000;
    }
}

/// The host needs the whole struct here, and one field as a `Vec`.
#[target]
fn grow(d: &mut Domain, other: &mut Domain) {
    #[teams_distribute_parallel_for]
    for i in 0..d.cells() {
        d.f[i] = d.x[i] + other.x[i];
    }
    other.x.push(d.f[1]);
    #[teams_distribute_parallel_for]
    for x in &mut other.x {
        *x += 1;
    }
}

#[test]
fn the_host_sees_current_fields_however_it_names_them() {
    let [mut mapped, mut other] = [(); 2].map(|()| Mapped::new(Domain::new()));
    let [mut plain, mut plain_other] = [(); 2].map(|()| Domain::new());
    for round in 0..3 {
        step(&mut mapped);
        step(&mut plain);
        set_dt(&mut mapped, round + 1);
        set_dt(&mut plain, round + 1);
        swap_roles(&mut mapped, &other);
        swap_roles(&mut plain, &plain_other);
        grow(&mut mapped, &mut other);
        grow(&mut plain, &mut plain_other);
    }
    assert_eq!((&*mapped, &*other), (&plain, &plain_other));
}

#[test]
#[offload]
fn a_deref_on_the_way_to_a_field_sees_current_data() {
    struct Choice(Vec<usize>, [Wall; 2]);
    impl Deref for Choice {
        type Target = Wall;
        fn deref(&self) -> &Wall {
            &self.1[self.0[0]]
        }
    }
    let walls = [1, 2].map(|height| Wall { heights: vec![height], table: [0; 40] });
    let mut choice = Mapped::new(Choice(vec![0], walls));
    #[target]
    {
        let whole = &mut *choice;
        whole.0[0] = 1;
    }
    let height = #[target]
    {
        choice.heights[0]
    };
    assert_eq!(height, 2);

    struct Room {
        choice: Box<Choice>,
    }
    let mut room = Mapped::new(Room { choice: Box::new(choice.into_inner()) });
    #[target]
    {
        let whole = &mut *room;
        whole.choice.0[0] = 0;
    }
    let height = #[target]
    {
        room.choice.heights[0]
    };
    assert_eq!(height, 1);
}

#[test]
fn a_parameter_may_leave_out_a_lifetime() {
    struct Pair<'a>(&'a [i32], &'a mut [i32]);
    #[target]
    fn add(pair: &mut Pair) {
        #[teams_distribute_parallel_for]
        for i in 0..pair.1.len() {
            pair.1[i] += pair.0[i];
        }
    }
    let mut sums = [1, 2];
    add(&mut Pair(&[10, 20], &mut sums));
    add(&mut Mapped::new(Pair(&[100, 200], &mut sums)));
    assert_eq!(sums, [111, 222]);
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Solver {
    u: Mapped<Vec<i32>>,
    by: i32,
}

#[test]
fn a_mapped_vec_is_cloned_grown_and_cut_on_the_device() {
    let mut solver = Solver { u: (0..N as i32).collect(), ..Solver::default() };
    let saved = moving(0, 0, || {
        solver.by = 1;
        raise(&mut solver.u, solver.by);
        solver.clone()
    });
    moving(0, 0, || solver.u.truncate(10));
    moving(3, 0, || {
        solver.u.push(-1);
        solver.u.extend(&[-2]);
        solver.u.resize(13, -3);
        assert_eq!(total(&solver.u), 55 - 6);
    });
    // The buffer is full, so it moves.
    solver.u.resize(N + 1, 0);
    raise(&mut solver.u, 1);
    moving(1, 0, || {
        solver.u.push(7);
        assert_eq!(total(&solver.u), 49 + 101 + 7);
    });
    solver.u.retain(|&u| u > 9);
    assert_eq!((total(&solver.u), &solver.u), (21, &vec![10, 11].into()));
    solver.u.clear();
    assert_eq!((total(&solver.u), saved.u.into_inner()), (0, Vec::from_iter(1..=N as i32)));
}

#[test]
fn a_mapped_value_is_saved_and_loaded_as_the_plain_one() {
    let mut x: Mapped<Vec<i32>> = serde_json::from_str("[1, 2]").unwrap();
    raise(&mut x, 1);
    assert_eq!(serde_json::to_string(&x).unwrap(), "[2,3]");
}

#[target]
fn raise_rows(rows: &mut [&mut [i32]]) {
    #[teams_distribute_parallel_for]
    for row in rows.iter_mut() {
        row[1] += 1;
    }
}

#[test]
fn borrowed_rows_are_one_copy_and_are_never_stale() {
    let mut all = vec![0; 4000];
    let (mut rows, counters) = omp::count(|| Mapped::new(Vec::from_iter(all.chunks_mut(4))));
    assert_eq!([counters.allocations, counters.copies_to_device], [copied::<u8>(1); 2]);
    moving(0, 8000, || (0..2).for_each(|_| raise_rows(&mut rows)));
    rows[1][1] = 10;
    moving(4, 4000, || raise_rows(&mut rows));
    std::mem::forget(rows);
    all[0] = 5;
    assert_eq!((&all[..6], total(&all)), (&[5, 3, 0, 0, 0, 11][..], 3013));
}

#[derive(Clone, Copy)]
struct Tally {
    sum: i32,
    hits: u32,
    last: Option<usize>,
    bins: [u32; 64],
}

const BLANK: Tally = Tally { sum: 0, hits: 0, last: None, bins: [0; 64] };

#[derive(Map)]
enum Rule<T> {
    Add(T),
    Lookup(Vec<T>),
}

#[offload]
impl Tally {
    #[target(fallible, nowait)]
    fn absorb(&mut self, other: &Self) {
        *self = Tally { sum: self.sum + other.sum, ..*other };
    }
}

#[target]
fn tally<T: Pod + Into<i32>>(
    tally: &mut Tally,
    x: &mut Vec<i32>,
    rule: &Rule<T>,
    name: &String,
    by: &Option<i32>,
) {
    #[teams_distribute_parallel_for(reduction(+: tally.sum))]
    for i in 0..x.len() {
        x[i] += match rule {
            Rule::Add(value) => (*value).into() + by.unwrap_or(0),
            Rule::Lookup(table) => table[i % name.len()].into(),
        };
        tally.sum += x[i];
        #[atomic]
        tally.hits += 1;
        #[atomic]
        tally.bins[i % 64] += 1;
        #[critical(tally.last)]
        {
            tally.last = tally.last.max(Some(i));
        }
    }
    x.push(tally.sum);
}

#[target]
fn reset(tally: &mut Tally) -> i32 {
    let new = Tally { sum: 1, ..*tally };
    std::mem::replace(tally, new).sum
}

#[test]
fn every_kind_of_use_reaches_a_mapped_parameter() {
    let (mut mapped, mut x) = (Mapped::new(BLANK), Mapped::new(vec![1; N]));
    tally(
        &mut mapped,
        &mut x,
        &Mapped::new(Rule::Lookup(vec![1_u8, 3])),
        &Mapped::new(String::from("ab")),
        &None,
    );
    assert_eq!(reset(&mut mapped), 300);
    tally(&mut mapped, &mut x, &Rule::Add(1_i16), &String::new(), &Some(1));
    let mut both = Tally { sum: 5, ..BLANK };
    both.absorb(&mapped).unwrap();
    assert_eq!((both.sum, both.hits, both.last, both.bins[36]), (5 + 1 + 600 + 202, 201, Some(N), 3));
    assert_eq!((x.len(), x[N], x[N + 1]), (N + 2, 302, 803));
}

#[test]
#[offload]
fn a_kernel_may_write_an_arc_just_if_it_is_alone() {
    let first = Arc::new(1);
    let mut both = Mapped::new([first.clone(), Arc::new(1)]);
    let raise = |both: &mut [Arc<i32>]| both.iter_mut().filter_map(Arc::get_mut).for_each(|it| *it += 1);
    #[target]
    {
        raise(&mut both[..]);
    }
    drop(first);
    let second = both[1].clone();
    #[target]
    {
        raise(&mut both[..]);
    }
    assert_eq!((both.into_inner().map(|it| (*it, Arc::strong_count(&it))), *second), ([(2, 1), (2, 2)], 2));
}
