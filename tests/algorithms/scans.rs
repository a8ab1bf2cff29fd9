//! Prefix scans.

use crate::{affine, assert_same, compose, for_inputs};
use omp::{Device, Pod, scan, set_default_device};
use std::fmt::Debug;

fn check<T: Pod + PartialEq + Debug>(x: Vec<T>, first: T, combine: impl Fn(T, T) -> T + Sync + Copy) {
    let (mut inclusive, mut exclusive) = (x.clone(), x.clone());
    scan::inclusive(&mut inclusive, combine);
    scan::exclusive(&mut exclusive, first, combine);
    let mut want = x.clone();
    (1..x.len()).for_each(|k| want[k] = combine(want[k - 1], x[k]));
    assert_same(&inclusive, &want);
    let mut sum = first;
    assert_same(
        &exclusive,
        &Vec::from_iter(x.iter().map(|&x| {
            let next = combine(sum, x);
            std::mem::replace(&mut sum, next)
        })),
    );
}

#[test]
fn operands_keep_their_order_at_any_size_of_element() {
    for_inputs(256 * 15, affine, |x| check(x, [3, 5], compose));
    let modulus = 251;
    for_inputs(
        256 * 31,
        |random, _| random.u8(..251),
        |x| check(x, 9, |a, b| ((u32::from(a) + u32::from(b)) % modulus) as u8),
    );
    let each = |a: [[u32; 2]; 10], b: [[u32; 2]; 10]| std::array::from_fn(|n| compose(a[n], b[n]));
    for_inputs(16 * 16, |random, k| [(); 10].map(|()| affine(random, k)), |x| check(x, [[3, 5]; 10], each));
}

#[test]
fn an_exclusive_scan_never_adds_the_last_element() {
    for len in [1, 31, 32, 256 * 31, 256 * 31 + 1] {
        let mut x = vec![1_u32; len];
        x[len - 1] = u32::MAX;
        scan::exclusive(&mut x, 5, |a, b| a.checked_add(b).unwrap());
        assert_eq!(x[len - 1], len as u32 + 4);
    }
}

#[test]
fn floats_have_the_hosts_bits() {
    let device = Device::current();
    for_inputs(
        256 * 31,
        |random, _| random.f32() - 0.3,
        |x| {
            let [want, got] = [Device::host(), device].map(|device| {
                let mut x = x.clone();
                set_default_device(device);
                scan::inclusive(&mut x, |a, b| a + b);
                Vec::from_iter(x.into_iter().map(f32::to_bits))
            });
            assert_same(&got, &want);
        },
    );
}
