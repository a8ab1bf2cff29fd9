//! What several topics need.

use ndarray::{Array, Dimension, ShapeBuilder};
use omp::{Device, DeviceKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Team sizes on both sides of every warp size.
pub const THREADS: [usize; 8] = [1, 31, 32, 33, 63, 64, 65, 1024];

/// The message that `work` panics with.
#[track_caller]
pub fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("it did not panic") };
    payload
        .downcast::<String>()
        .map_or_else(|payload| payload.downcast::<&str>().unwrap().to_string(), |text| *text)
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// The bytes that `count` elements of `T` add to a copy counter: none on the host device, which copies nothing.
pub fn copied<T>(count: usize) -> u64 {
    if Device::current().kind() == DeviceKind::Host { 0 } else { (count * size_of::<T>()) as u64 }
}

/// Numbers that are the same in every run.
pub fn random_floats(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

/// A permutation of `0..count` that is the same in every run.
pub fn permutation(seed: u64, count: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order
}

/// An array whose elements count up from 0, in the order of their indices.
pub fn numbered<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<usize, D> {
    let mut array = Array::zeros(shape);
    array.iter_mut().enumerate().for_each(|(n, element)| *element = n);
    array
}

/// The number of the first line of `source` that ends with `// {label}`.
pub fn line_of(source: &str, label: &str) -> usize {
    source.lines().position(|line| line.ends_with(&format!("// {label}"))).expect("a line has that label") + 1
}
