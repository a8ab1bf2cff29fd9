//! Random sequences of operations on `Mapped` data, against plain `Vec`s.

use crate::data::mapped::total;
use omp::{Device, prelude::*};
use std::ops::Range;

const LEN: usize = 12;

#[target(nowait, device(device), num_teams(1), thread_limit(2))]
fn mix(device: Device, x: &[i32], y: &mut [i32]) {
    #[teams_distribute_parallel_for]
    for (y, x) in y.iter_mut().zip(x) {
        *y = (*y * 3 + x) % 1009;
    }
}

#[target(device(device), num_teams(1), thread_limit(2))]
fn overwrite(device: Device, y: &mut [i32], first: i32) {
    #[teams_distribute_parallel_for]
    for i in 0..y.len() {
        y[i] = first + i as i32;
    }
}

/// Writes, and then panics.
#[target(device(device), fallible, thread_limit(1))]
fn spoil(device: Device, y: &mut [i32]) {
    y.iter_mut().for_each(|v| *v += 1);
    assert!(y.len() > LEN, "on purpose");
}

fn range(random: &mut fastrand::Rng) -> Range<usize> {
    let start = random.usize(..=LEN);
    if random.bool() { 0..LEN } else { start..random.usize(start..=LEN) }
}

#[offload]
fn play(seed: u64, operations: usize, devices: &[Device]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut model: [Vec<i32>; 3] = std::array::from_fn(|n| vec![n as i32; LEN]);
    let mut mapped = model.clone().map(Mapped::new);
    let mix_model =
        |x: &[i32], y: &mut [i32]| y.iter_mut().zip(x).for_each(|(y, x)| *y = (*y * 3 + x) % 1009);
    for step in 0..operations {
        let (first, device, value) =
            (random.usize(..3), devices[random.usize(..devices.len())], random.i32(0..1000));
        let pair = [first, (first + random.usize(1..3)) % 3];
        let ([x, y], [plain_x, plain_y]) =
            (mapped.get_disjoint_mut(pair).unwrap(), model.get_disjoint_mut(pair).unwrap());
        let (from, to, at) = (range(&mut random), range(&mut random), random.usize(..LEN));
        omp::set_default_device(device);
        match random.u8(..160) {
            0..20 => {
                mix(device, &x.slice(from.clone()), &mut y.slice_mut(to.clone()));
                mix_model(&plain_x[from], &mut plain_y[to]);
            }
            20..30 => {
                mix(device, &x[from.clone()], &mut y[to.clone()]);
                mix_model(&plain_x[from], &mut plain_y[to]);
            }
            30..40 => {
                let ((left, mut right), (plain_left, plain_right)) =
                    (y.split_at_mut(at), plain_y.split_at_mut(at));
                mix(device, &left, &mut right);
                mix_model(plain_left, plain_right);
            }
            40..50 => {
                overwrite(device, &mut y.slice_mut(to.clone()), value);
                (value..).zip(&mut plain_y[to]).for_each(|(value, y)| *y = value);
            }
            50..55 => {
                assert_eq!(total(&x.slice(from.clone())), plain_x[from].iter().sum::<i32>(), "step {step}")
            }
            55..70 => assert_eq!(x[from.clone()], plain_x[from], "step {step}"),
            70..80 => assert_eq!(x[at], plain_x[at], "step {step}"),
            80..95 => (y[at], plain_y[at]) = (value, value),
            95..100 => (y.rotate_left(at), plain_y.rotate_left(at)).0,
            100..110 => (std::mem::swap(x, y), std::mem::swap(plain_x, plain_y)).0,
            110..120 => (y.slice_mut(to.clone()).fill(value), plain_y[to].fill(value)).0,
            120..130 => {
                let count = from.len().min(to.len());
                let (from, to) = (from.start..from.start + count, to.start..to.start + count);
                y.slice_mut(to.clone()).copy_from(&x.slice(from.clone()));
                plain_y[to].copy_from_slice(&plain_x[from]);
            }
            130..135 => x.update_to(from.step_by(at + 1)),
            135..140 => x.update_from(from.step_by(at + 1)),
            140..143 => (*y, *plain_y) = (Mapped::zeroed(LEN), vec![0; LEN]),
            143..148 => assert_eq!(
                std::mem::replace(y, Mapped::new(plain_y.clone())).into_inner(),
                *plain_y,
                "step {step}"
            ),
            148..159 => {
                let (source, mut borrowed) = (&x[..], y[to.clone()].to_vec());
                #[target_data(map(to: source[from.start..]), map(tofrom: borrowed))]
                for &device in devices {
                    mix(device, &source[from.clone()], &mut borrowed);
                    mix_model(&plain_x[from.clone()], &mut plain_y[to.clone()]);
                    borrowed
                        .iter_mut()
                        .zip(&mut plain_y[to.clone()])
                        .take(at % 2)
                        .for_each(|(y, plain)| (*y, *plain) = (1, 1));
                }
                y.slice_mut(to).copy_from(&borrowed);
            }
            _ => {
                assert!(spoil(device, &mut y.slice_mut(to.clone())).is_err());
                let on_device = total(&y.slice(to.clone()));
                for i in to.clone() {
                    assert!(y[i] == plain_y[i] || y[i] == plain_y[i] + 1, "step {step}");
                    plain_y[i] = y[i];
                }
                assert_eq!(on_device, plain_y[to].iter().sum::<i32>(), "step {step}");
            }
        }
    }
    assert_eq!(mapped.map(Mapped::into_inner), model);
    taskwait();
}

#[test]
fn two_sims_and_the_host_agree_with_the_model() {
    let sims = [Device::new_sim(), Device::new_sim()];
    for seed in 0..10 {
        play(seed, 10_000, &[sims[0], sims[1], Device::host()]);
    }
    for sim in sims {
        assert_eq!((sim.mappings(), sim.simulator().unwrap().live_allocations()), (vec![], 0));
    }
}

#[test]
fn the_default_device_agrees_with_the_model() {
    let device = Device::current();
    play(10, 10_000, &[device, device, Device::new_sim()]);
    assert!(device.mappings().iter().all(|row| row.site.file != file!()));
}
