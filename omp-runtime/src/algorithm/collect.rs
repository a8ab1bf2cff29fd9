//! What consumes a chain and makes vectors of its items.

use super::{Chain, Closure, FromTargetIterator, output::Output, start};
use crate::{
    Error,
    construct::target::pipeline::{Pipeline, Teams},
};
use omp_device::{
    algorithm::{compact, histogram, look_back::Tiles},
    exec::workshare::over_all_threads,
    iter::{Space, Steps},
};
use std::{
    array, ptr, slice,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

/// A filter's output needs room for all that it might keep. So a longer input is taken in batches of this size.
const BATCH_BYTES: usize = 1 << 30;

/// The most elements that one thread of `reduce_by_key` folds in a pass.
const PIECE: usize = 64;

/// Puts a chain's items in order, and returns how many there are. `room` is as for `compact`, with one side.
///
/// # Safety
/// The space is the device's, and that of a `C`.
unsafe fn fill<C: Chain, P: Fn(usize, usize, C::Item) + Copy>(
    pipeline: &mut Pipeline,
    space: impl Space<Item = Option<C::Item>>,
    mut room: impl FnMut(&mut Pipeline, [usize; 1], usize) -> Result<P, Error>,
) -> Result<usize, Error> {
    let space = &space.map(|item| item.map(|item| (0, item)));
    if const { C::IS_DENSE } {
        let trips = space.trips();
        let put = room(pipeline, [0], trips)?;
        // SAFETY: the caller passes a space on the device whose items are all for side 0, and the loop gives each of
        // its iterations to one thread.
        unsafe {
            pipeline.run(Teams::Loop(trips), (space, put), |(space, put)| {
                over_all_threads([space.trips()], |[k]| _ = space.item(k).map(|(_, item)| put(0, k, item)))
            })
        }?;
        return Ok(trips);
    }
    // SAFETY: the caller passes a space on the device, whose items are all for side 0.
    unsafe { compact(pipeline, space, room) }.map(|[len]| len)
}

/// Puts the items in order, each on the side that it names, and returns how many each side has.
///
/// `room` is told how many there are so far, and how many more may come. It gives the device code that puts one of
/// those.
///
/// # Safety
/// The space is the device's, and its sides are below `SIDES`.
unsafe fn compact<T, const SIDES: usize, P: Fn(usize, usize, T) + Copy>(
    pipeline: &mut Pipeline,
    space: &impl Space<Item = Option<(usize, T)>>,
    mut room: impl FnMut(&mut Pipeline, [usize; SIDES], usize) -> Result<P, Error>,
) -> Result<[usize; SIDES], Error> {
    let (mut lens, batch) = ([0; SIDES], BATCH_BYTES / size_of::<T>().max(1));
    for first in (0..space.trips()).step_by(batch) {
        let trips = batch.min(space.trips() - first);
        let (put, teams) = (room(pipeline, lens, trips)?, compact::tiles::<T>(trips));
        let words = pipeline.zeros::<AtomicU64>(SIDES + Tiles::<[usize; SIDES]>::words(teams))?;
        // SAFETY: the caller passes a space on the device, whose sides are below `SIDES`. The batch is part of it. The
        // words are new zeros.
        let counts = unsafe {
            let shared = (Tiles::new(words.wrapping_add(SIDES)), words.cast::<[usize; SIDES]>());
            let own = (Steps::from(first..first + trips), shared, put);
            pipeline.run(Teams::Exactly(teams), (space, own), |(space, (batch, shared, put))| {
                compact::run(&batch.map(|k| space.item(k)), *shared, put)
            })?;
            pipeline.read(shared.1)
        }?;
        lens = array::from_fn(|side| lens[side] + counts[side]);
    }
    Ok(lens)
}

/// A `room` for `fill`, with one output for each side.
fn sides<T, const SIDES: usize>(
    pipeline: &mut Pipeline,
    outputs: &mut [Output<T>; SIDES],
    lens: [usize; SIDES],
    more: usize,
) -> Result<impl Fn(usize, usize, T) + Copy + use<T, SIDES>, Error> {
    let mut starts = [ptr::null_mut(); SIDES];
    for side in 0..SIDES {
        starts[side] = outputs[side].room(pipeline, lens[side], more)?;
    }
    // SAFETY: `fill` gives each item a place of its own, below `more`.
    Ok(move |side: usize, place: usize, item: T| unsafe { starts[side].add(place).write(item) })
}

#[track_caller]
pub(crate) fn collect<I: Chain, C: FromTargetIterator<I::Item>>(mut chain: I) -> Result<C, Error> {
    let mut outputs = [Output::new()];
    let (mut pipeline, space) = start("collect", |launch| chain.__omp_bind(launch))?;
    // SAFETY: the space is the chain's, and the kernels write as many elements as `fill` says.
    unsafe {
        let len = fill::<I, _>(&mut pipeline, space, |it, lens, more| sides(it, &mut outputs, lens, more))?;
        outputs[0].len = len;
        C::__omp_take(&mut pipeline, &mut outputs[0])
    }
}

/// An item goes to the first collection if it comes with `true`.
#[track_caller]
pub(crate) fn partition<T, A: FromTargetIterator<T>, B: FromTargetIterator<T>>(
    mut chain: impl Chain<Item = (bool, T)>,
) -> Result<(A, B), Error> {
    let mut outputs = [Output::new(), Output::new()];
    let (mut pipeline, space) = start("partition", |launch| chain.__omp_bind(launch))?;
    let space = space.map(|item| item.map(|(is_first, item)| (usize::from(!is_first), item)));
    // SAFETY: the space is the chain's, and the kernels write as many elements as `compact` says.
    unsafe {
        let lens = compact(&mut pipeline, &space, |it, lens, more| sides(it, &mut outputs, lens, more))?;
        [outputs[0].len, outputs[1].len] = lens;
        Ok((A::__omp_take(&mut pipeline, &mut outputs[0])?, B::__omp_take(&mut pipeline, &mut outputs[1])?))
    }
}

#[track_caller]
pub(crate) fn unzip<I: Chain<Item = (A, B)>, A, B, L: FromTargetIterator<A>, R: FromTargetIterator<B>>(
    mut chain: I,
) -> Result<(L, R), Error> {
    let (mut left, mut right) = (Output::<A>::new(), Output::<B>::new());
    let (mut pipeline, space) = start("unzip", |launch| chain.__omp_bind(launch))?;
    // SAFETY: the space is the chain's. `fill` gives each item a place of its own, for which both outputs have room.
    unsafe {
        let len = fill::<I, _>(&mut pipeline, space, |pipeline, [len], more| {
            let starts = (left.room(pipeline, len, more)?, right.room(pipeline, len, more)?);
            Ok(move |_, place, (a, b): (A, B)| {
                starts.0.add(place).write(a);
                starts.1.add(place).write(b);
            })
        })?;
        (left.len, right.len) = (len, len);
        Ok((L::__omp_take(&mut pipeline, &mut left)?, R::__omp_take(&mut pipeline, &mut right)?))
    }
}

/// Each pass folds the part of a run that lies in one piece of the pairs. Once no run fills a piece, a last pass takes
/// whole runs. So no thread has much to do, however long a run is.
#[track_caller]
pub(crate) fn reduce_by_key<I, K, V, C>(mut chain: I, operator: impl Fn(V, V) -> V + Sync) -> Result<C, Error>
where
    I: Chain<Item = (K, V)>,
    K: Copy + PartialEq,
    V: Copy,
    C: FromTargetIterator<(K, V)>,
{
    let (mut pairs, mut shorter) = ([Output::new()], [Output::new()]);
    let (mut pipeline, (space, operator)) =
        start("reduce_by_key", |launch| (chain.__omp_bind(launch), Closure::bind(launch, &operator)))?;
    // SAFETY: the first space is the chain's. Each later one reads only the pairs that the pass before has written.
    unsafe {
        let mut len = fill::<I, _>(&mut pipeline, space, |it, lens, more| sides(it, &mut pairs, lens, more))?;
        let mut within = PIECE - 1;
        loop {
            let (first, filled) = (pairs[0].start(), pipeline.zeros::<AtomicUsize>(1)?);
            let operator = ptr::read(&operator);
            let runs = Steps::from(0..len).map(move |k| {
                let pairs: &[(K, V)] = slice::from_raw_parts(first, len);
                let continues = |&k: &usize| k & within != 0 && pairs[k].0 == pairs[k - 1].0;
                (!continues(&k)).then(|| {
                    let rest = (k + 1..len).take_while(continues);
                    let (end, total) =
                        rest.fold((k, pairs[k].1), |(_, sum), k| (k, operator.get()(sum, pairs[k].1)));
                    if end - k == within {
                        (*filled).store(1, Relaxed);
                    }
                    (0, (pairs[k].0, total))
                })
            });
            [len] = compact(&mut pipeline, &runs, |it, lens, more| sides(it, &mut shorter, lens, more))?;
            std::mem::swap(&mut pairs, &mut shorter);
            if within == usize::MAX {
                pairs[0].len = len;
                return C::__omp_take(&mut pipeline, &mut pairs[0]);
            } else if pipeline.read(filled.cast::<usize>())? == 0 {
                within = usize::MAX;
            }
        }
    }
}

#[track_caller]
pub(crate) fn histogram<C: FromTargetIterator<usize>>(
    mut chain: impl Chain<Item = usize>,
    bins: usize,
) -> Result<C, Error> {
    let mut output = Output::<usize>::new();
    let (mut pipeline, space) = start("histogram", |launch| chain.__omp_bind(launch))?;
    let counts = ptr::slice_from_raw_parts(output.room(&mut pipeline, 0, bins)?.cast::<AtomicUsize>(), bins);
    // SAFETY: the space is the chain's, its bins are checked, and the counts are the output's, which starts as zeros.
    unsafe {
        pipeline.zero(output.start(), bins)?;
        pipeline.run(Teams::Resident(space.trips()), (&space, counts), |(space, counts)| {
            let check = |&bin: &usize| {
                assert!(bin < counts.len(), "a histogram of {} bins has no bin {bin}", counts.len())
            };
            histogram::run(&Steps::from(0..space.trips()).map(|k| space.item(k).inspect(check)), &**counts)
        })?;
        output.len = bins;
        C::__omp_take(&mut pipeline, &mut output)
    }
}
