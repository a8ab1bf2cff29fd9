//! Iterators, scans and sorts against std, on the device that the environment chooses.

mod chains;
mod failures;
mod scans;
mod sorts;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
mod zips;

use fastrand::Rng;
use omp::{Device, DeviceKind};

fn is_gpu() -> bool {
    matches!(Device::current().kind(), DeviceKind::Cuda | DeviceKind::Hip)
}

/// Lengths round the edges of a warp, a team and one and two tiles of `tile` elements. Where it is quick, also lengths
/// with more tiles than a look-back or a fold's teams cover.
fn lengths(tile: usize) -> Vec<usize> {
    let mut lengths = vec![0, 1, 2, 33, 257, tile - 1, tile, tile + 1, 2 * tile + tile / 3];
    match Device::current().kind() {
        DeviceKind::Sim => {}
        DeviceKind::Host => lengths.extend([31, 64, 2 * tile, 5 * tile - 1, 70_001]),
        _ => lengths.extend([
            31,
            32,
            64,
            255,
            256,
            2 * tile,
            3 * tile + 1,
            5 * tile - 1,
            131 * tile + 7,
            700 * tile,
        ]),
    }
    lengths
}

/// Calls `check` with random elements, at each of those lengths.
fn for_inputs<T>(tile: usize, mut element: impl FnMut(&mut Rng, usize) -> T, mut check: impl FnMut(Vec<T>)) {
    for len in lengths(tile) {
        let random = &mut Rng::with_seed(len as u64);
        check((0..len).map(|index| element(random, index)).collect());
    }
}

/// As `assert_eq!`, but it shows only the first difference.
#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(got: &[T], want: &[T]) {
    assert_eq!(got.len(), want.len());
    if let Some(at) = got.iter().zip(want).position(|(got, want)| got != want) {
        panic!("element {at} of {} is {:?}, not {:?}", got.len(), got[at], want[at]);
    }
}

/// `x -> a x + b`. Composing these is associative, and not commutative.
type Affine = [u32; 2];

fn compose([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn affine(random: &mut Rng, _: usize) -> Affine {
    [random.u32(..) | 1, random.u32(..)]
}
