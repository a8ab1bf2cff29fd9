//! Stable sorts: by radix where the key is an integer, and else by merging.
//!
//! Passes go to and fro between the data and one buffer of its size. Elements that are large or hold pointers stay
//! where they are while their indices are sorted, and then move once.

use super::{Closure, device, start};
use crate::{
    Error,
    construct::target::pipeline::{Pipeline, Teams},
    layout::holds_pointers,
    mapped::ViewMut,
};
use omp_device::{
    algorithm::{
        Pass, histogram,
        merge_sort::{self, MAX_ELEMENT_BYTES, Merge},
        numbers::{digit, has_digits},
        radix_sort::{self, Counts, DIGITS, Keys},
    },
    exec::workshare::over_all_threads,
    iter::{Items, Space},
};
use std::{
    cmp::Ordering,
    mem::{MaybeUninit, needs_drop},
    ptr, slice,
    sync::atomic::AtomicUsize,
};

/// The host gives no thread fewer elements than this.
const SHORTEST_HOST_TILE: usize = 4096;

/// Whether a `T` is small enough to be moved in every pass.
const fn is_light<T>() -> bool {
    size_of::<T>() <= MAX_ELEMENT_BYTES
}

/// Whether a `K` could be an integer. Where it cannot, no radix sort is compiled.
const fn may_have_digits<K>() -> bool {
    matches!(size_of::<K>(), 1 | 2 | 4 | 8) && size_of::<K>() == align_of::<K>() && !needs_drop::<K>()
}

fn suits_radix<T, K>() -> Result<bool, Error> {
    Ok(has_digits::<K>() && holds_pointers::<T>() != Some(true) && !device()?.is_host())
}

#[track_caller]
pub(crate) fn sort<T: Ord + Send>(name: &'static str, data: ViewMut<T>) -> Result<(), Error> {
    if const { may_have_digits::<T>() } && suits_radix::<T, T>()? {
        // SAFETY: `T` is an integer, so a copy is as good as the element.
        return by_radix(name, data, |element| unsafe { ptr::read(element) }, || Keys::Trusted);
    }
    by_comparison(name, data, T::cmp)
}

#[track_caller]
pub(crate) fn by_key<T: Send, K: Ord>(
    name: &'static str,
    data: ViewMut<T>,
    key: impl Fn(&T) -> K + Sync,
) -> Result<(), Error> {
    if const { is_light::<T>() && may_have_digits::<K>() } && suits_radix::<T, K>()? {
        return by_radix(name, data, key, || Keys::Checked);
    }
    by_comparison(name, data, move |a, b| key(a).cmp(&key(b)))
}

/// The data, and the buffer that its passes alternate with.
struct PingPong<T> {
    data: *mut [T],
    spare: *mut T,
    latest: *const AtomicUsize,
    /// Whether the first numbered pass reads the data.
    starts_in_data: bool,
}

impl<T> PingPong<T> {
    fn pass(&self, number: usize) -> Pass<T> {
        let (data, spare) = (self.data.cast(), self.spare);
        let (from, to) = if (number % 2 == 1) == self.starts_in_data { (data, spare) } else { (spare, data) };
        Pass { from, to, len: self.data.len(), number, latest: self.latest }
    }

    /// Waits for the passes that have been `queued`. If one has failed, it puts every element back in the data, in some
    /// order.
    ///
    /// # Safety
    /// Nothing has been queued but those passes, and a sort of tiles before them.
    unsafe fn wait(&self, pipeline: &mut Pipeline, queued: Result<(), Error>) -> Result<(), Error> {
        queued.and_then(|()| pipeline.wait()).inspect_err(|_| {
            // SAFETY: the buffers are the device's, and the last pass that began has not changed its source.
            let mut restore = || unsafe {
                let Pass { from, len, number, .. } = self.pass(pipeline.read(self.latest.cast::<usize>())?);
                let is_in_spare = number != 0 && from == self.spare;
                pipeline.copy(self.data.cast(), from, if is_in_spare { len } else { 0 })
            };
            pipeline.keeps_writes = restore().is_ok();
        })
    }
}

/// `keys` captures nothing, so that the kernel has code for only the kind that it gives.
#[track_caller]
fn by_radix<T: Send, K>(
    name: &'static str,
    data: ViewMut<T>,
    key: impl Fn(&T) -> K + Sync,
    keys: impl Fn() -> Keys + Copy,
) -> Result<(), Error> {
    if data.len() < 2 || size_of::<T>() == 0 {
        return Ok(());
    }
    let (mut pipeline, (data, key)) = start(name, |launch| (launch.data(data), Closure::bind(launch, &key)))?;
    let (passes, teams) = (size_of::<K>(), radix_sort::tiles::<T>(data.len()));
    let spare = pipeline.scratch::<T>(data.len())?;
    // Which pass has begun and each one's next tile, in a row of their own; a histogram for each; and the tiles'
    // counts.
    let words = pipeline.zeros::<AtomicUsize>((1 + passes + teams) * DIGITS)?;
    let row = |number: usize| words.wrapping_add(number * DIGITS);
    let buffers = PingPong { data, spare, latest: words, starts_in_data: true };
    let mut queue = || {
        // SAFETY: all is the device's, the data is borrowed with `&mut`, and each kernel has zeros of its own. An
        // element names one bin in each histogram.
        unsafe {
            let own = (Items::<&T>::new(data.cast(), data.len()), row(1));
            pipeline.run(Teams::Resident(data.len()), (&key, own), |(key, (elements, histograms))| {
                let bins = elements.map(|element| {
                    let key = key.get()(element);
                    (0..size_of::<K>())
                        .map(move |place| place * DIGITS + usize::from(digit(&key, place).unwrap_or(0)))
                });
                histogram::run(&bins, slice::from_raw_parts(*histograms, size_of::<K>() * DIGITS))
            })?;
            for number in 1..=passes {
                let counts = Counts {
                    next_tile: words.wrapping_add(number),
                    histogram: row(number).cast(),
                    tiles: row(1 + passes).cast(),
                };
                let own = (buffers.pass(number), counts, keys);
                pipeline.run(Teams::Exactly(teams), (&key, own), |(key, (pass, counts, keys))| {
                    if has_digits::<K>() {
                        let digit_of = |element: &T| digit(&key.get()(element), pass.number - 1).unwrap_or(0);
                        radix_sort::run(*pass, *counts, keys(), digit_of)
                    }
                })?;
            }
        }
        Ok(())
    };
    let queued = queue();
    // SAFETY: only the passes have written the buffers, and after an odd number the spare one has the result.
    unsafe {
        buffers.wait(&mut pipeline, queued)?;
        if passes % 2 == 1 {
            pipeline.copy(data.cast(), spare, data.len())?;
        }
    }
    pipeline.finish()
}

#[track_caller]
pub(crate) fn by_comparison<T: Send>(
    name: &'static str,
    mut data: ViewMut<T>,
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) -> Result<(), Error> {
    if data.len() < 2 || size_of::<T>() == 0 {
        return Ok(());
    }
    let mut device = device()?;
    if !device.is_host() && (!is_light::<T>() || holds_pointers::<T>() == Some(true)) {
        if const { !is_light::<T>() || align_of::<T>() >= align_of::<usize>() } {
            return by_index(name, data, compare);
        }
        // Pointers in a packed struct are too rare to compile a second sort of every small type for.
        device = crate::Device::try_host()?;
    }
    let (mut pipeline, (compare, data)) = Pipeline::start(name, Ok(device), |launch| {
        // On the host the elements may hold pointers, which a launch would not let move.
        (Closure::bind(launch, &compare), if device.is_host() { &raw mut *data } else { launch.data(data) })
    })?;
    // SAFETY: the data is borrowed with `&mut` and is on the device, where it is light, and only kernels compare.
    unsafe { merge(&mut pipeline, data, &move |a: &T, b: &T| compare.get()(a, b)) }?;
    pipeline.finish()
}

#[track_caller]
fn by_index<T: Send>(
    name: &'static str,
    mut data: ViewMut<T>,
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) -> Result<(), Error> {
    let (len, is_buffer) = (data.len(), holds_pointers::<T>() == Some(false));
    let (mut pipeline, (elements, compare)) = start(name, |launch| {
        let elements = if is_buffer { launch.data(data.slice_mut(..)) } else { launch.data(data.slice(..)) };
        (elements.cast::<T>(), Closure::bind(launch, &compare))
    })?;
    let order = pipeline.scratch::<usize>(len)?;
    // SAFETY: all is the device's, and each loop writes an element from one thread. The sorted indices are a
    // permutation.
    unsafe {
        pipeline.run(Teams::Loop(len), (&(), (order, len)), |(_, (order, len))| {
            over_all_threads([*len], |[k]| order.add(k).write(k))
        })?;
        let by_element = move |a: &usize, b: &usize| compare.get()(&*elements.add(*a), &*elements.add(*b));
        merge(&mut pipeline, ptr::slice_from_raw_parts_mut(order, len), &by_element)?;
        if is_buffer {
            let sorted = pipeline.scratch::<T>(len)?;
            let own = (sorted, elements, order, len);
            pipeline.run(Teams::Loop(len), (&(), own), |(_, (sorted, elements, order, len))| {
                over_all_threads([*len], |[k]| {
                    sorted.add(k).copy_from_nonoverlapping(elements.add(*order.add(k)), 1)
                })
            })?;
            pipeline.copy(elements, sorted, len)?;
            return pipeline.finish();
        }
        let mut indices = vec![0; len];
        pipeline.finish_with(&raw mut indices[..], order)?;
        drop(pipeline);
        let elements = (&raw mut *data).cast::<MaybeUninit<T>>();
        let sorted = Vec::from_iter(indices.into_iter().map(|index| elements.add(index).read()));
        elements.copy_from_nonoverlapping(sorted.as_ptr(), len);
    }
    Ok(())
}

/// Sorts, and waits.
///
/// # Safety
/// `data` is on the device, is not empty and is this call's alone. `T` is light, unless the device is the host. Kernels
/// may call `compare`.
unsafe fn merge<T>(
    pipeline: &mut Pipeline,
    data: *mut [T],
    compare: &impl Fn(&T, &T) -> Ordering,
) -> Result<(), Error> {
    let (len, device) = (data.len(), pipeline.device());
    let mut tile_len = merge_sort::tile_len::<T>();
    if device.is_host() {
        // With a power of four tiles the passes are even in number, so the tiles are sorted in place.
        let mut tiles = 1;
        while tiles < device.properties().processors as usize
            && len / (4 * tiles) >= SHORTEST_HOST_TILE.max(4 * tiles)
        {
            tiles *= 4;
        }
        tile_len = len.div_ceil(tiles);
    }
    let teams = len.div_ceil(tile_len);
    let passes = teams.next_power_of_two().ilog2();
    let spare = pipeline.scratch::<T>(if passes == 0 { 0 } else { len })?;
    let (cuts, latest) = (pipeline.scratch::<usize>(teams)?, pipeline.zeros::<AtomicUsize>(1)?);
    let buffers = PingPong { data, spare, latest, starts_in_data: passes % 2 == 0 };
    // A `T` need not be `Sync`, so on the host one thread finds all the cuts.
    let for_cuts = if device.is_host() { Teams::Exactly(1) } else { Teams::Loop(teams) };
    // SAFETY: the caller gives data that is on the device and its alone, and a comparison that kernels may call. Each
    // kernel has a team or a thread for each tile.
    let mut queue = || unsafe {
        let own = (Pass { from: data.cast(), ..buffers.pass(0) }, tile_len);
        pipeline.run(Teams::Exactly(teams), (compare, own), |(compare, (pass, tile_len))| {
            merge_sort::sort_tiles(*pass, *tile_len, &**compare)
        })?;
        for doublings in 0..passes {
            let merge = Merge { pass: buffers.pass(doublings as usize + 1), tile_len, doublings, cuts };
            pipeline.run(for_cuts, (compare, (merge, teams)), |(compare, (merge, tiles))| {
                over_all_threads([*tiles], |[tile]| merge.cut(tile, &**compare))
            })?;
            pipeline
                .run(Teams::Exactly(teams), (compare, merge), |(compare, merge)| merge.run(&**compare))?;
        }
        Ok(())
    };
    let queued = queue();
    // SAFETY: only those kernels have written the buffers.
    unsafe { buffers.wait(pipeline, queued) }
}
