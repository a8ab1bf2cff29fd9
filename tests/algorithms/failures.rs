//! Panics, bad comparisons and a full device.

use crate::{
    assert_same, for_inputs, is_gpu,
    support::{assert_mentions, line_of, panic_of},
};
use omp::{Device, prelude::*, set_default_device, sim::Operation};
use std::{
    cmp::Ordering,
    panic::{AssertUnwindSafe, catch_unwind},
};

fn place(label: &str) -> String {
    format!("failures.rs:{}:", line_of(include_str!("failures.rs"), label))
}

/// Distinct numbers in no order, which only the device has.
fn scrambled(len: u32) -> Mapped<Vec<u32>> {
    (0..len).into_target_iter().map(|k| k.wrapping_mul(0x9e37_79b1)).collect()
}

#[track_caller]
fn assert_has_all(x: &Mapped<Vec<u32>>) {
    let [mut got, mut want] = [x.to_vec(), scrambled(x.len() as u32).into_inner()];
    got.sort_unstable();
    want.sort_unstable();
    assert_same(&got, &want);
}

#[test]
fn a_closures_panic_is_the_callers() {
    let len = if is_gpu() { 3_000_000 } else { 20_000 };
    let check = |k: u32| {
        assert!(k != 9001, "too odd"); // closure
        k
    };
    let chain = || (0..len).into_target_iter().map(check);
    let message = panic_of(|| chain().reduce_with(u32::max)); // caller
    assert_mentions(message, &["too odd", "reduce_with", &place("closure"), &place("caller")]);
    assert_mentions(panic_of(|| chain().filter(|k| k % 2 == 0).collect::<Vec<_>>()), &["too odd"]);
    assert_mentions(
        panic_of(|| (0..len).into_target_iter().reduce_with(|a, b| check(a.max(b) + 8000) - 8000)),
        &["too odd"],
    );
    let mut x = Vec::from_iter(0..len);
    assert_mentions(panic_of(|| omp::scan::inclusive(&mut x, |a, b| check(a.max(b)))), &["too odd"]);
    assert_eq!(chain().take(100).count(), 100);
}

#[test]
fn bad_arguments_are_named() {
    assert_mentions(
        panic_of(|| [3].target_iter().copied().histogram::<Vec<_>>(3)),
        &["of 3 bins has no bin 3"],
    );
    assert_mentions(panic_of(|| [3].target_chunks(0)), &["must not be zero"]);
    assert_mentions(panic_of(|| [3].target_iter().step_by(0)), &["must not be zero"]);
}

#[test]
fn a_sort_that_panics_keeps_every_element() {
    let len = if is_gpu() { 1_000_000 } else { 4 * 2816 };
    // Neighbours in the result must meet, and do so in the pass that joins their tiles.
    let start = scrambled(len).into_inner();
    let mut order = Vec::from_iter(0..start.len());
    order.sort_by_key(|&at| start[at]);
    for doublings in 0..3 {
        let meet_then = |pair: &&[usize]| {
            ((pair[0] / 2816) ^ (pair[1] / 2816)).checked_ilog2() == u32::checked_sub(doublings, 1)
        };
        let Some(pair) = order.windows(2).find(meet_then) else { continue };
        let (low, high, mut x) = (start[pair[0]], start[pair[1]], scrambled(len));
        let compare = move |&a: &u32, &b: &u32| {
            assert!((a.min(b), a.max(b)) != (low, high), "they must not meet");
            a.cmp(&b)
        };
        assert_mentions(panic_of(|| x.target_sort_by(compare)), &["they must not meet"]);
        assert_has_all(&x);
    }
    let (bad, mut x) = (start[5], scrambled(len));
    assert_mentions(panic_of(|| x.target_sort_by_key(|&x| 1 / (x ^ bad))), &["divide by zero"]);
    assert_has_all(&x);
}

#[test]
fn no_comparison_or_key_loses_an_element() {
    for_inputs(
        2816,
        |_, _| (),
        |units| {
            let mut x = scrambled(units.len() as u32);
            for mask in [1, 255, 1 << 16 | 4095] {
                let coin = move |a: &u32, b: &u32| {
                    if (a.wrapping_mul(31) ^ b) >> 7 & mask == 0 { Ordering::Less } else { a.cmp(b) }
                };
                _ = catch_unwind(AssertUnwindSafe(|| x.target_sort_by(coin)));
                assert_has_all(&x);
            }
            _ = catch_unwind(AssertUnwindSafe(|| {
                x.target_sort_by_key(|x| (*x as usize + team_num() + thread_num()) as u16)
            }));
            assert_has_all(&x);
        },
    );
}

#[test]
fn a_device_that_fails_at_any_step_names_the_sort_and_loses_nothing() {
    let device = Device::new_sim();
    let sim = device.simulator().unwrap();
    set_default_device(device);
    let sorts: [fn(&mut Mapped<Vec<u32>>); 2] = [|x| x.target_sort(), |x| x.target_sort_by(u32::cmp)];
    for (sort, operation) in
        sorts.into_iter().flat_map(|sort| [(sort, Operation::Allocate), (sort, Operation::Launch)])
    {
        for after in 0.. {
            let mut x = scrambled(2900);
            // The host has some elements too.
            assert_eq!(x[1], 0x9e37_79b1);
            sim.fail(operation, after);
            let outcome = catch_unwind(AssertUnwindSafe(|| sort(&mut x)));
            let has_failed = sim.disarm();
            assert_has_all(&x);
            assert!(outcome.is_err() == has_failed && (has_failed || after > 0));
            let Err(panic) = outcome else { break };
            assert_mentions(panic.downcast::<String>().unwrap(), &["target_sort", "failures.rs"]);
        }
    }
    assert_eq!(sim.live_allocations(), 0);
}

#[test]
fn a_sort_needs_at_most_twice_its_size_besides() {
    let device = Device::new_sim();
    set_default_device(device);
    let mut x = scrambled(6000);
    device.simulator().unwrap().set_memory(3 * 4 * 6000);
    x.target_sort_by(|a, b| b.cmp(a));
    x.target_sort();
    assert!(x.is_sorted());
}
