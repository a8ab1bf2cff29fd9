//! Closures, and all that they capture.

use crate::{
    data::mapped::moving,
    support::{assert_mentions, panic_of},
};
use omp::{Device, prelude::*};
use omp_test_library::apply;
use std::{sync::Arc, time::Duration};

#[test]
fn a_closure_takes_what_it_borrows_and_what_it_owns() {
    let (gain, table, name) = (3, Vec::from_iter(0..100), String::from("abc"));
    let (part, mut x) = (&table[10..20], [1; 10]);
    apply(&mut x, |i, v| *v += gain * table[i] + part[i] + i32::from(name.as_bytes()[i % 3]));
    assert_eq!(x, std::array::from_fn(|i| 1 + 3 * i as i32 + (10 + i as i32) + 97 + i as i32 % 3));

    let (boxed, pause) = (Box::new([7; 10]), Duration::from_millis(1500));
    let owning = move |i: usize, v: &mut i32| *v = boxed[i] + table[99 - i] + pause.as_secs() as i32;
    apply(&mut x, &owning);
    assert_eq!(x, std::array::from_fn(|i| 107 - i as i32));
    let offset = |i| i as i32 - gain;
    apply(&mut x, |i, v| {
        owning(i, v);
        *v += offset(i);
    });
    assert_eq!(x, [104; 10]);
}

#[test]
fn a_captured_mapped_value_is_not_copied() {
    let (mut weights, mut x) = (Mapped::new(vec![2; 50]), Mapped::new(vec![1; 50]));
    let view = weights.slice(1..);
    moving(0, 0, || apply(&mut x, |i, v| *v += weights[i] + view.iter().sum::<i32>()));
    weights[3] = 5;
    moving(1, 0, || apply(&mut x, move |i, v| *v *= weights[i]));
    assert_eq!(x[2..5], [202, 505, 202]);
}

#[test]
#[offload]
fn a_local_closure_is_called_in_a_region() {
    let (scale, mut x) = (std::hint::black_box(1.5), [2.0; 4]);
    let scaled = |v: f64| scale * v;
    #[target_teams_distribute_parallel_for]
    for i in 0..4 {
        x[i] = scaled(x[i]);
    }
    assert_eq!(x, [3.0; 4]);
}

#[test]
fn a_shared_target_is_copied_once_and_stays_one() {
    struct Ring(u8, &'static Ring);
    static RING: Ring = Ring(1, &OTHER);
    static OTHER: Ring = Ring(2, &RING);
    let (ring, table) = (&RING, Arc::<[i32]>::from_iter(0..1000));
    let (tables, mut x) = (vec![table; 100], Mapped::new(vec![0; 2]));
    let ((), counters) = omp::count(|| {
        apply(&mut x, |i, v| {
            let is_one = Arc::ptr_eq(&tables[0], &tables[99]) && std::ptr::eq(ring, ring.1.1);
            *v = tables[i][999] + i32::from(ring.1.1.1.0) + i32::from(is_one);
        })
    });
    assert_eq!((x.into_inner(), counters.bytes_to_device <= 4016), (vec![1002; 2], true));
}

#[test]
fn an_error_names_the_captured_variable() {
    let device = Device::new_sim();
    device.simulator().unwrap().set_memory(1 << 20);
    let (large_table, mut x) = (vec![0_u8; 2 << 20], [0]);
    let before = Device::current();
    omp::set_default_device(device);
    let message = panic_of(|| apply(&mut x, |i, v| *v = large_table[i]));
    omp::set_default_device(before);
    assert_mentions(message, &["2097152 bytes for `large_table`"]);
}

#[test]
#[offload]
fn a_list_of_a_million_boxes_maps() {
    struct List(u32, Option<Box<List>>);
    let mut list = (0..1_000_000).fold(None, |rest, n| Some(Box::new(List(n % 2, rest))));
    let ones = #[target]
    {
        std::iter::successors(list.as_ref(), |node| node.1.as_ref())
            .take(1000)
            .map(|node| node.0)
            .sum::<u32>()
    };
    assert_eq!(ones, 500);
    while let Some(node) = list {
        list = node.1;
    }
}
