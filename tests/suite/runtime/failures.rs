//! Devices that run out of memory, fail an operation or are lost.

use crate::{
    data::mapped::{raise, total},
    support::{assert_mentions, panic_of},
};
use omp::{
    Device, Error, ErrorKind,
    prelude::*,
    sim::{Operation, Sim},
};

fn own_sim() -> (Device, &'static Sim) {
    let device = Device::new_sim();
    omp::set_default_device(device);
    (device, device.simulator().unwrap())
}

#[target(fallible)]
fn try_add(x: &[i32], y: &mut [i32]) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        y[i] += x[i];
    }
}

#[test]
fn out_of_memory_says_who_asked_and_who_holds_the_rest() {
    let (device, sim) = own_sim();
    sim.set_memory(10_000);
    let (hoard, mut y) = (Mapped::new(vec![1; 2000]), vec![5; 1000]);
    assert_eq!(total(&hoard), 2000);
    let error = try_add(&hoard, &mut y).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert_mentions(
        &error,
        &[
            "4000 bytes for `y`",
            "failures.rs",
            "2000 bytes are free",
            "`x`",
            "holds 8000",
            &device.to_string(),
        ],
    );
    assert_eq!(y, [5; 1000]);

    let mut late = Mapped::new(y);
    assert_mentions(try_add(&hoard, &mut late).unwrap_err(), &["4000 bytes for `y`"]);
    drop(hoard);
    assert_eq!(try_add(&[1; 1000], &mut late), Ok(()));
    assert_eq!(late, [6; 1000]);
}

#[test]
fn the_real_device_runs_out_of_memory_too() {
    let error = Device::current().allocate::<u8>(1 << 46).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert_mentions(error, &["70368744177664 bytes", "failures.rs", "are free"]);
    assert_eq!(total(&[1, 2]), 3);
}

/// Uses every kind of mapping. Each region either fails as a whole, or adds 1 to everything that it writes.
#[offload]
fn program(kept: &mut Mapped<Vec<i32>>, plain: &mut [i32], rows: &mut [Vec<i32>]) -> Result<i32, Error> {
    let ones = vec![1; 20];
    #[target_data(map(to: ones), map(tofrom: plain), fallible)]
    { try_add(&ones, plain).and_then(|()| try_add(&ones, kept)) }??;
    let mut sum = 0;
    let outcome = #[target_teams_distribute_parallel_for(reduction(+: sum), fallible)]
    for row in rows.iter_mut() {
        row[0] += 1;
        sum += kept[0];
    };
    outcome.map(|()| sum)
}

#[target(fallible)]
fn two_kernels(x: &mut [i32]) -> usize {
    for _ in 0..2 {
        #[teams_distribute_parallel_for]
        for v in x.iter_mut() {
            *v += 1;
        }
        if x.is_empty() {
            return 0;
        }
    }
    x.len()
}

#[test]
fn each_operation_fails_in_turn_by_name_and_leaks_nothing() {
    for operation in [Operation::Allocate, Operation::Copy, Operation::Launch] {
        let (device, sim) = own_sim();
        for successes in 0.. {
            let (mut kept, mut plain, mut rows) = (Mapped::new(vec![0; 20]), [0; 20], vec![vec![0; 3]; 4]);
            kept[0] = 0;
            sim.fail(operation, successes);
            let outcome =
                program(&mut kept, &mut plain, &mut rows).and_then(|sum| Ok((sum, two_kernels(&mut plain)?)));
            let has_failed = sim.disarm();
            match &outcome {
                Ok(values) => assert_eq!((has_failed, *values, plain), (false, (4, 20), [3; 20])),
                Err(error) => assert!(has_failed && error.to_string().contains("failures.rs"), "{error}"),
            }
            assert!(
                kept.iter().all(|&v| v == kept[0]) && plain.iter().all(|&v| v == plain[0]),
                "{outcome:?}"
            );
            let before = kept[0];
            assert_eq!(program(&mut kept, &mut plain, &mut rows), Ok(4 * (before + 1)));
            drop(kept);
            assert_eq!((device.mappings(), sim.live_allocations()), (vec![], 0), "{outcome:?}");
            if !has_failed {
                assert!(successes >= 4, "{operation:?} happened only {successes} times");
                break;
            }
        }
    }
}

#[test]
fn data_that_is_lost_with_its_device_never_passes_as_current() {
    let (_, sim) = own_sim();
    let (mut written, untouched) = (Mapped::new(vec![1; 4]), Mapped::new(vec![7; 4]));
    raise(&mut written.slice_mut(2..), 1);
    sim.lose();
    assert_eq!(try_add(&untouched, &mut [0; 4]).unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!((&untouched[..], &written[..2]), (&[7; 4][..], &[1; 2][..]));
    for _ in 0..2 {
        assert_mentions(panic_of(|| written[3]), &["`x`", "failures.rs", "lost"]);
    }
    omp::set_default_device(Device::host());
    assert_mentions(panic_of(|| total(&written)), &["lost"]);
    assert_eq!(written.try_into_inner().unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn what_a_lost_device_had_passed_on_is_read_from_the_other() {
    let ((_, first), mut x) = (own_sim(), Mapped::new(vec![1; 4]));
    raise(&mut x, 1);
    own_sim();
    assert_eq!(total(&x), 8);
    first.lose();
    assert_eq!(x, [2; 4]);
}

#[test]
#[offload]
fn a_scope_that_cannot_give_its_data_back_says_so() {
    let ((_, sim), mut x) = (own_sim(), [0; 4]);
    let outcome = #[target_data(map(tofrom: x), fallible)]
    {
        raise(&mut x, 1);
        sim.lose();
    };
    assert_mentions(outcome.unwrap_err(), &["`x`", "lost"]);
}

#[test]
fn after_a_panic_the_data_is_valid_and_both_sides_agree() {
    let mut y = Mapped::new(vec![10; 6]);
    raise(&mut y.slice_mut(..2), 10);
    let error = try_add(&[1; 5], &mut y).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Panic);
    assert_mentions(error, &["kernel try_add (", "failures.rs", "the len is 5 but the index is 5"]);
    let on_device = total(&y);
    assert_eq!(on_device, y.iter().sum::<i32>());
    assert!(y.iter().zip([20, 20, 10, 10, 10, 10]).all(|(&now, before)| now == before || now == before + 1));
}
