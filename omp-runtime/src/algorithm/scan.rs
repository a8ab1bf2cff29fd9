//! Prefix scans, on the default device.
//!
//! `combine` must be associative. Operands keep their order, and are grouped in the same way on every device, so even a
//! float scan gives the same bits everywhere.

use super::{Closure, start};
use crate::{
    Error,
    construct::target::pipeline::Teams,
    mapped::{BufMut, ViewMut},
    or_panic,
};
use bytemuck::Pod;
use omp_device::algorithm::{look_back::Tiles, scan};
use std::sync::atomic::AtomicU64;

/// Replaces each element with the combination of all before it and itself.
///
/// ```
/// let mut x = [3, 1, 4, 1];
/// omp::scan::inclusive(&mut x, |a, b| a + b);
/// assert_eq!(x, [3, 4, 8, 9]);
/// ```
#[track_caller]
pub fn inclusive<T: Pod>(data: &mut (impl BufMut<T> + ?Sized), combine: impl Fn(T, T) -> T + Sync) {
    or_panic(run("inclusive", data.view_mut(), || None, combine))
}

/// Replaces each element with the combination of `first` and all before it.
///
/// ```
/// let mut x = [3, 1, 4, 1];
/// omp::scan::exclusive(&mut x, 0, |a, b| a + b);
/// assert_eq!(x, [0, 3, 4, 8]);
/// ```
#[track_caller]
pub fn exclusive<T: Pod>(data: &mut (impl BufMut<T> + ?Sized), first: T, combine: impl Fn(T, T) -> T + Sync) {
    or_panic(run("exclusive", data.view_mut(), move || Some(first), combine))
}

/// `first` is a closure, so that each kind of scan has a kernel of its own.
#[track_caller]
fn run<T: Pod>(
    name: &'static str,
    data: ViewMut<T>,
    first: impl Fn() -> Option<T> + Copy,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<(), Error> {
    let (mut pipeline, (data, combine)) =
        start(name, |launch| (launch.data(data), Closure::bind(launch, &combine)))?;
    if let teams @ 1.. = scan::tiles::<T>(data.len()) {
        let words = pipeline.zeros::<AtomicU64>(Tiles::<T>::words(teams))?;
        // SAFETY: all is the device's, the data is borrowed with `&mut`, and the words are new zeros.
        unsafe {
            let own = (data, first, Tiles::new(words));
            pipeline.run(Teams::Exactly(teams), (&combine, own), |(combine, (data, first, tiles))| {
                scan::run(*data, first(), combine.get(), *tiles)
            })
        }?;
    }
    pipeline.finish()
}
