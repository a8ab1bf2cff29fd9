//! Choosing a device, and moving data between two.

use crate::{
    data::mapped::{raise, total},
    runtime::environment::output_of,
    support::{assert_mentions, panic_of},
};
use omp::{Device, DeviceKind, ErrorKind, IntoDevice, prelude::*};

#[target(device(device), if(condition), fallible)]
fn is_on_host(device: impl IntoDevice, condition: bool) -> bool {
    is_initial_device()
}

#[test]
fn clauses_choose_the_device() {
    assert_eq!(is_on_host(Device::current(), true), Ok(Device::current().kind() == DeviceKind::Host));
    assert_eq!(is_on_host(Device::new_sim(), true), Ok(false));
    assert_eq!(is_on_host(Device::new_sim(), false), Ok(true));
    assert_eq!(is_on_host(" HOST ", true), Ok(true));
    assert_eq!(is_on_host(omp::num_devices(), true), Ok(true));
    assert_eq!(is_on_host(-1, true), Ok(true));
    assert!(is_initial_device());
}

#[test]
fn a_bad_device_names_itself_and_the_choices() {
    let error = Device::get(99).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert_mentions(error, &["no device 99", &format!("{} (host)", omp::num_devices())]);
    assert_mentions(Device::get(-2).unwrap_err(), &["no device -2", "(host)"]);
    assert_mentions(Device::get("cuda:99").unwrap_err(), &["no device cuda:99"]);
    assert_mentions(is_on_host("gpu", true).unwrap_err(), &["devices.rs", "\"gpu\"", "`cuda:N`"]);
}

#[test]
fn a_missing_device_means_the_host_unless_offloading_is_mandatory() {
    let log = |offload| {
        output_of(&[("OMP_TARGET_OFFLOAD", offload), ("OMP_DEFAULT_DEVICE", "sim")], || {
            println!("{:?}", [is_on_host(99, true), is_on_host(99, true)]);
            omp::set_default_device(99);
            println!("the default is {}", Device::current());
        })
    };
    let lenient = log("default");
    assert_mentions(&lenient, &["[Ok(true), Ok(true)]", "the default is host", "no device 99"]);
    assert_eq!(lenient.matches("omp warning").count(), 1, "{lenient}");
    assert_mentions(
        log("mandatory"),
        &["[Err(the region at tests/suite/runtime/devices.rs", "no device 99", "panicked"],
    );
}

#[test]
fn properties_give_usable_limits() {
    let properties = Device::current().properties();
    assert!(
        properties.max_threads == 1024
            && properties.max_teams > 1024
            && properties.warp_size.is_power_of_two()
    );
    assert!(!properties.model.is_empty() && properties.team_memory >= 48 << 10);
}

#[test]
fn data_follows_the_regions_from_device_to_device() {
    let devices = [Device::current(), Device::new_sim(), Device::host(), Device::new_sim()];
    let mut x = Mapped::new(vec![0; 8]);
    for (n, &device) in devices.iter().cycle().take(8).enumerate() {
        omp::set_default_device(device);
        assert_eq!(Device::current(), device);
        raise(&mut x.slice_mut(n..), 1);
        assert_eq!(total(&x.slice(..=n)), (1..=n as i32 + 1).sum::<i32>());
    }
    assert_eq!(x.into_inner(), [1, 2, 3, 4, 5, 6, 7, 8]);
    assert!(devices[1].mappings().is_empty() && devices[3].mappings().is_empty());
}

#[test]
fn peers_copy_straight_from_each_other() {
    let (first, second) = (Device::new_sim(), Device::new_sim());
    omp::set_default_device(first);
    let mut x = Mapped::new(vec![1; 10]);
    raise(&mut x.slice_mut(4..), 1);
    omp::set_default_device(second);
    let (sum, counters) = omp::count(|| total(&x));
    assert_eq!(
        (sum, counters.bytes_between_devices, counters.bytes_to_device, counters.bytes_from_device),
        (16, 24, 16, 0)
    );

    raise(&mut x, 1);
    second.simulator().unwrap().lose();
    omp::set_default_device(first);
    assert_mentions(panic_of(|| total(&x)), &["`x`", "lost"]);
}

#[test]
fn eight_host_threads_launch_at_once() {
    let (shared, mut parts) = (Mapped::new(vec![1; 300]), Mapped::zeroed(8 * 40));
    std::thread::scope(|scope| {
        for (n, mut part) in (1..).zip(parts.chunks_mut(40)) {
            let shared = &shared;
            scope.spawn(move || {
                let mut own = vec![0; 10];
                for round in 0..25 {
                    raise(&mut part, n);
                    raise(&mut own, total(&shared.slice(round..round + 100)) / 100);
                    part[round] += own[round % 10];
                    assert_eq!(total(&shared[..round]), round as i32);
                }
            });
        }
    });
    let expected = (0..8 * 40).map(|at| 25 * (at / 40 + 1) + if at % 40 < 25 { at % 40 + 1 } else { 0 });
    assert_eq!(parts.into_inner(), Vec::from_iter(expected));
}

#[test]
#[offload]
fn the_host_takes_thread_limit_on_teams_distribute_as_an_upper_bound() {
    let mut seen = [0; 120];
    #[target_teams_distribute(device(Device::host()), thread_limit(32))]
    for row in seen.chunks_mut(40) {
        #[parallel_for]
        for threads in row.iter_mut() {
            *threads = num_threads();
        }
    }
    assert_eq!(seen, [1; 120]);
}
