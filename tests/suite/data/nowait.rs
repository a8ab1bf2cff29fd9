//! Deferred regions.

use crate::{
    data::mapped::total,
    runtime::environment::{mapping_device, output_of},
    support::{assert_mentions, panic_of},
};
use omp::{Device, DeviceKind, prelude::*};
use std::panic::resume_unwind;

#[target(nowait)]
fn add(x: &[i32], y: &mut [i32]) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        y[i] = (2 * y[i] + x[i]) % 10_007;
    }
}

#[test]
fn a_chain_of_dependent_regions_is_right_every_time() {
    let step = |x: i32, y: i32| (2 * y + x) % 10_007;
    for _ in 0..100 {
        let [mut a, mut b, mut c] = [1, 2, 3].map(|value| Mapped::new(vec![value; 40]));
        let [mut x, mut y, mut z] = [1, 2, 3];
        for _ in 0..5 {
            add(&a, &mut b);
            add(&a, &mut c);
            add(&b.slice(20..), &mut a.slice_mut(..20));
            add(&b.slice(..20), &mut a.slice_mut(20..));
            add(&c, &mut a);
            (y, z) = (step(x, y), step(x, z));
            x = step(z, step(y, x));
        }
        assert_eq!([a, b, c].map(Mapped::into_inner), [x, y, z].map(|value| vec![value; 40]));
    }
}

const BLOCK: usize = 2;

#[target(nowait)]
fn multiply_block(a: &[i32], b: &[i32], c: &mut [i32]) {
    #[teams_distribute_parallel_for(collapse(2), num_threads(4))]
    for i in 0..BLOCK {
        for j in 0..BLOCK {
            c[i * BLOCK + j] += (0..BLOCK).map(|p| a[i * BLOCK + p] * b[p * BLOCK + j]).sum::<i32>();
        }
    }
}

#[test]
fn a_blocked_product_of_hundreds_of_regions_is_right_every_time() {
    const BLOCKS: usize = 6;
    let n = BLOCKS * BLOCK;
    let block = |i: usize, j: usize| (i * BLOCKS + j) * BLOCK * BLOCK..(i * BLOCKS + j + 1) * BLOCK * BLOCK;
    let at = |i: usize, j: usize| block(i / BLOCK, j / BLOCK).start + i % BLOCK * BLOCK + j % BLOCK;
    let a = Mapped::new(Vec::from_iter((0..n * n).map(|i| i as i32 % 17 - 8)));
    let mut expected = vec![0; n * n];
    (0..n * n)
        .for_each(|k| expected[at(k / n, k % n)] = (0..n).map(|p| a[at(k / n, p)] * a[at(p, k % n)]).sum());
    for _ in 0..100 {
        let mut c = Mapped::zeroed(n * n);
        for (p, i, j) in (0..BLOCKS.pow(3)).map(|k| (k / BLOCKS / BLOCKS, k / BLOCKS % BLOCKS, k % BLOCKS)) {
            multiply_block(&a.slice(block(i, p)), &a.slice(block(p, j)), &mut c.slice_mut(block(i, j)));
        }
        assert_eq!(c, expected);
    }
}

#[test]
fn borrowed_data_is_back_when_the_region_returns() {
    let (x, mut y) = (Mapped::new(vec![1; 4]), [5; 4]);
    add(&x, &mut y);
    assert_eq!(y, [11; 4]);
}

#[test]
#[offload]
fn a_region_with_a_raw_pointer_is_over_when_it_returns() {
    let mut y = Mapped::<Vec<i32>>::zeroed(1);
    let raw = y.as_device_ptr_mut();
    for _ in 0..20 {
        #[target(nowait, is_device_ptr(raw))]
        {
            // SAFETY: `y` has one element, and nothing else uses it meanwhile.
            unsafe { *raw += 1 };
        }
    }
    assert_eq!(y, [20]);
}

#[test]
fn taskwait_returns_only_after_the_work() {
    let device = Device::new_sim();
    omp::set_default_device(device);
    let (x, mut y) = (Mapped::new(vec![1; 3]), Mapped::new(vec![0; 3]));
    let address = y.as_device_ptr();
    // SAFETY: the simulator's memory is the host's, and it runs nothing until it is waited for.
    let on_device = || unsafe { address.read_volatile() };
    add(&x, &mut y);
    assert_eq!(on_device(), 0);
    taskwait();
    assert_eq!(on_device(), 1);
}

#[test]
fn a_failure_surfaces_once_at_the_next_wait_or_access() {
    let expected = ["kernel add (", "nowait.rs", "the len is 2 but the index is 2"];
    let (short, long) = (Mapped::new(vec![1; 2]), Mapped::new(vec![1; 3]));
    let accesses: [fn(Mapped<Vec<i32>>); 5] =
        [|_| taskwait(), |y| _ = y[0], |y| _ = total(&y), drop, |y| _ = y.into_inner()];
    for access in accesses {
        let mut y = Mapped::zeroed(3);
        if Device::current().kind() == DeviceKind::Host {
            // The host's threads are the device, so there is nothing to overlap with.
            assert_mentions(panic_of(|| add(&short, &mut y)), &expected);
            continue;
        }
        add(&short, &mut y);
        add(&long, &mut y);
        assert_mentions(panic_of(|| access(y)), &expected);
        assert_eq!(omp::try_taskwait(), Ok(()));
    }
}

/// The default device, unless that is the host, whose regions fail at once.
fn use_a_deferring_device() {
    if Device::current().kind() == DeviceKind::Host {
        omp::set_default_device(Device::new_sim());
    }
}

#[test]
fn data_made_from_a_failed_regions_output_reports_that_failure() {
    use_a_deferring_device();
    let (short, long) = (Mapped::new(vec![1; 2]), Mapped::new(vec![1; 3]));
    let reads: [fn(&Mapped<Vec<i32>>); 4] = [
        |z| _ = z[0],
        |z| _ = total(z),
        |z| Mapped::zeroed(3).copy_from(z),
        |z| std::thread::scope(|scope| scope.spawn(|| _ = z[0]).join()).unwrap_or_else(|e| resume_unwind(e)),
    ];
    for (read, links) in reads.into_iter().zip([1, 2, 5, 20]) {
        let (mut chain, mut unrelated) = (vec![Mapped::zeroed(3)], Mapped::zeroed(3));
        add(&short, &mut chain[0]);
        for link in 0..links {
            let mut next = Mapped::zeroed(3);
            add(&chain[link], &mut next);
            // A later write does not wash the failure out.
            add(&long, &mut next);
            chain.push(next);
        }
        add(&long, &mut unrelated);
        assert_eq!(unrelated, [1; 3]);
        assert_mentions(
            panic_of(|| read(&chain[links])),
            &["kernel add (", "the len is 2 but the index is 2"],
        );
        assert_eq!(omp::try_taskwait(), Ok(()));
    }
}

#[test]
fn a_failure_spares_the_elements_that_owe_it_nothing() {
    use_a_deferring_device();
    let (mut x, mut y, mut z) = (Mapped::new(vec![1; 2]), Mapped::zeroed(5), Mapped::zeroed(5));
    add(&x, &mut y.slice_mut(..3));
    add(&y.slice(3..), &mut z.slice_mut(3..));
    add(&y.slice(..3), &mut z.slice_mut(..3));
    // The failed region only read `x`.
    add(&y.slice(3..), &mut x);
    assert_eq!((z[4], x[0]), (0, 2));
    assert_mentions(panic_of(|| z[0]), &["the len is 2 but the index is 2"]);
}

#[test]
fn a_failure_is_not_lost_among_more_regions_than_a_list_holds() {
    use_a_deferring_device();
    let (x, mut y) = (Mapped::new(vec![1]), Mapped::zeroed(1100));
    let message = panic_of(|| {
        add(&x, &mut y.slice_mut(..2));
        (2..1100).for_each(|at| add(&x, &mut y.slice_mut(at..=at)));
        y[0]
    });
    assert_mentions(message, &["the len is 1 but the index is 1"]);
}

#[test]
fn a_failure_that_nobody_waited_for_is_printed_at_exit() {
    let log = output_of(&mapping_device().1, || {
        let fail = |len| {
            let (x, mut y, mut z) = (Mapped::new(vec![1; len]), Mapped::zeroed(9), Mapped::zeroed(9));
            add(&x, &mut y);
            add(&y, &mut z);
            std::mem::forget((x, y, z));
        };
        // On a thread that has ended, on one that is still there, and on the one that exits.
        std::thread::spawn(move || fail(1)).join().unwrap();
        let (done, is_done) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            fail(2);
            done.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        is_done.recv().unwrap();
        fail(3);
    });
    assert_mentions(&log, &["the len is 1 but", "the len is 2 but", "the len is 3 but"]);
    assert_eq!(log.matches("omp error: kernel add (").count(), 3, "{log}");
}

#[test]
fn long_bursts_keep_their_order_and_their_failures() {
    let (x, short) = (Mapped::new(vec![1; 3]), Mapped::new(vec![1; 2]));
    let mut chains = [(); 11].map(|()| Mapped::zeroed(3));
    let mut expected = [0; 11];
    for step in 0..3000 {
        let (to, from) = (step % 11, step / 7 % 11);
        // Now and then one chain feeds another.
        if let (0, Ok([source, target])) = (step % 97, chains.get_disjoint_mut([from, to])) {
            add(source, target);
            expected[to] = (2 * expected[to] + expected[from]) % 10_007;
        } else {
            add(&x, &mut chains[to]);
            expected[to] = (2 * expected[to] + 1) % 10_007;
        }
    }
    assert_eq!(chains.each_ref().map(|chain| chain[2]), expected);
    let message = panic_of(|| {
        (0..200).for_each(|step| add(if step == 150 { &short } else { &x }, &mut chains[0]));
        taskwait();
    });
    assert_mentions(message, &["kernel add (", "the len is 2 but the index is 2"]);
}

#[test]
fn forgetting_data_with_work_in_flight_is_harmless() {
    let (x, mut forgotten, mut y) = (Mapped::new(vec![1; 50]), Mapped::zeroed(50), Mapped::zeroed(50));
    add(&x, &mut forgotten);
    add(&forgotten, &mut y);
    std::mem::forget(forgotten);
    drop(x);
    assert_eq!(total(&vec![3; 50]), 150);
    taskwait();
    assert_eq!(y, [1; 50]);
}
