//! `Mapped`: what moves, and when.

use crate::support::{assert_mentions, copied, panic_of};
use omp::{Device, DeviceKind, prelude::*};

#[target]
pub fn raise(x: &mut [i32], by: i32) {
    #[teams_distribute_parallel_for]
    for v in x {
        *v += by;
    }
}

#[target]
pub fn total(x: &[i32]) -> i32 {
    let mut sum = 0;
    #[teams_distribute_parallel_for(reduction(+: sum))]
    for v in x {
        sum += v;
    }
    sum
}

/// The result of `work`, once it has been seen to move so many `i32`s each way.
#[track_caller]
pub fn moving<R>(to: usize, from: usize, work: impl FnOnce() -> R) -> R {
    let (result, counters) = omp::count(work);
    assert_eq!(
        (counters.bytes_to_device, counters.bytes_from_device),
        (copied::<i32>(to), copied::<i32>(from))
    );
    result
}

#[test]
fn the_host_moves_only_the_elements_that_it_touches() {
    let mut x = moving(100, 0, || Mapped::new(vec![1; 100]));
    moving(0, 0, || raise(&mut x, 1));
    assert_eq!(moving(0, 0, || (x.len(), x.is_empty(), total(&x))), (100, false, 200));
    assert_eq!(moving(0, 1, || x[7]), 2);
    assert_eq!(moving(0, 3, || x[6..10].to_vec()), [2; 4]);
    moving(0, 1, || x[50] = 12);
    assert_eq!(moving(1, 0, || total(&x)), 210);
    assert_eq!(moving(0, 95, || x.iter().sum::<i32>()), 210);
    assert_eq!(moving(0, 0, || total(&x[..10])), 20);
    moving(0, 0, || x.reverse());
    moving(100, 0, || raise(&mut x, 1));
    assert_eq!(moving(0, 100, || x.into_inner())[48..51], [3, 13, 3]);
}

#[test]
fn views_stay_on_the_device() {
    let mut x = moving(0, 0, || Mapped::zeroed(10));
    moving(0, 0, || {
        let (mut left, mut right) = x.split_at_mut(4);
        raise(&mut left, 1);
        raise(&mut right.slice_mut(4..), 5);
        x.chunks_mut(3).rev().step_by(2).for_each(|mut chunk| raise(&mut chunk, 10));
        assert_eq!(total(&x.slice(2..4)), 12);
    });
    assert_eq!(x, [1, 1, 1, 11, 10, 10, 0, 0, 5, 15]);
    assert_mentions(panic_of(|| x.slice(4..11)), &["range end index 11", "of length 10", "mapped.rs"]);
}

#[test]
fn fill_and_copy_from_stay_on_the_device() {
    let (mut x, mut y) = (Mapped::zeroed(11), Mapped::zeroed(11));
    moving(0, 0, || {
        x.slice_mut(1..).fill(7);
        y.slice_mut(..5).copy_from(&x.slice(..5));
        assert_eq!(total(&y), 28);
        x.slice_mut(9..).copy_from(&[1, 2]);
    });
    assert_eq!(moving(2, 0, || total(&x)), 59);
    assert_eq!(y, [0, 7, 7, 7, 7, 0, 0, 0, 0, 0, 0]);
    assert_mentions(panic_of(|| x.copy_from(&[1])), &["1 elements for 11"]);
}

#[test]
fn updates_take_ranges_and_strides() {
    let mut x = Mapped::new(Vec::from_iter(0..8));
    raise(&mut x, 10);
    moving(0, 3, || x.update_from((1..6).step_by(2)));
    assert_eq!(moving(0, 0, || [x[1], x[3], x[5]]), [11, 13, 15]);
    moving(0, 5, || x.update_from(..));
    x.iter_mut().for_each(|v| *v = 1);
    moving(3, 0, || x.update_to((1..6).step_by(2)));
    moving(2, 0, || x.update_to(..3));
    assert_eq!(moving(3, 0, || total(&x)), 8);
}

#[test]
fn a_plain_borrow_of_mapped_data_is_never_stale() {
    let mut x = Mapped::new(vec![1; 4]);
    let plain = &mut *x;
    assert_eq!(total(plain), 4);
    plain[0] = 2;
    assert_eq!(total(plain), 5);
    raise(plain, 1);
    plain[1] = 0;
    assert_eq!(total(&x), 7);
}

#[test]
fn a_forgotten_value_leaves_no_trap_for_the_next() {
    for round in 0..20 {
        let mut inline = Mapped::new([round; 16]);
        raise(&mut inline, 1);
        let moved = Box::new(inline);
        assert_eq!(total(&moved), 16 * (round + 1));
        if round % 2 == 0 {
            std::mem::forget(moved);
        }
        assert_eq!(total(&vec![-round; 16]), -16 * round);
    }
}

#[target(map(present, to: x), map(alloc: scratch), map(always, tofrom: y))]
fn with_modifiers(x: &[i32], scratch: &mut [i32], y: &mut [i32]) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        scratch[i] += x[i];
        y[i] += scratch[i];
    }
}

#[test]
fn modifiers_change_copies_and_no_result() {
    let (mut x, mut scratch, mut y) = (Mapped::new(vec![1; 4]), Mapped::zeroed(4), Mapped::new(vec![10; 4]));
    moving(4, 4, || with_modifiers(&x, &mut scratch, &mut y));
    assert_eq!(moving(0, 0, || y.to_vec()), [11; 4]);
    x[0] = 2;
    let device = Device::current();
    if device.kind() != DeviceKind::Host {
        assert!(!device.is_present(&x) && device.is_present(&x.slice(1..)) && !device.is_present(&[1]));
        assert_mentions(
            panic_of(|| with_modifiers(&x, &mut scratch, &mut y)),
            &["`x`", "`present`", "mapped.rs", "update_to"],
        );
        assert_mentions(panic_of(|| with_modifiers(&[1; 4], &mut scratch, &mut y)), &["`x`", "`present`"]);
    }
    x.update_to(0);
    assert!(device.is_present(&x));
    with_modifiers(&x, &mut scratch, &mut y);
    assert_eq!(y, [14, 13, 13, 13]);
}

#[test]
#[offload]
fn a_thousand_jacobi_steps_move_each_array_at_most_once_each_way() {
    let start = Vec::from_iter((0..40).map(|i| i * 1000 % 7001));
    let result = moving(80, 40, || {
        let (mut u, mut next) = (Mapped::new(start.clone()), Mapped::new(start.clone()));
        for _ in 0..1000 {
            #[target_teams_distribute_parallel_for]
            for i in 0..40 {
                next[i] = (u[i.max(1) - 1] + u[(i + 1).min(39)]) / 2 + 1;
            }
            std::mem::swap(&mut u, &mut next);
        }
        u.into_inner()
    });
    let step =
        |u: Vec<i32>, _| Vec::from_iter((0..40).map(|i| (u[i.max(1) - 1] + u[(i + 1).min(39)]) / 2 + 1));
    assert_eq!(result, (0..1000).fold(start, step));
}

#[test]
#[offload]
fn single_values_can_stay_on_the_device() {
    let mut count = Mapped::new(5_i32);
    for _ in 0..3 {
        moving(0, 0, || {
            #[target]
            {
                *count += 1;
            }
        });
    }
    assert_eq!(moving(0, 1, || *count), 8);
}

#[test]
fn a_value_that_only_the_device_has_still_follows_every_use() {
    let (mut x, mut model) = (Mapped::new(vec![0; 8]), vec![0; 8]);
    for round in 0..6 {
        // From the second region on, only the device has the elements, and a launch takes no lock.
        (0..3).for_each(|_| raise(&mut x, 1));
        model.iter_mut().for_each(|value| *value += 3);
        match round % 3 {
            0 => assert_eq!(x[round], model[round]),
            1 => (x[round], model[round]) = (100, 100),
            _ => assert_eq!(x, model),
        }
    }
    assert_eq!(x, model);
}
