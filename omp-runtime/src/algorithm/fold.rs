//! What consumes a chain and keeps few of its items or none.

use super::{Chain, Closure, start};
use crate::{Error, construct::target::pipeline::Teams, layout::Pointee};
use omp_device::{
    algorithm::fold::{self, Order, Progress},
    exec::workshare::over_all_threads,
    iter::Space,
};
use std::mem::MaybeUninit;

/// Makes every item, for what its closures do.
#[track_caller]
pub(crate) fn for_each(mut chain: impl Chain<Item = ()>) -> Result<(), Error> {
    let (mut pipeline, space) = start("for_each", |launch| chain.__omp_bind(launch))?;
    if space.trips() != 0 {
        // SAFETY: the space is the device's, and the loop gives each of its iterations to one thread.
        unsafe {
            pipeline.run(Teams::Loop(space.trips()), (&space, ()), |(space, ())| {
                over_all_threads([space.trips()], |[k]| _ = space.item(k))
            })
        }?;
    }
    pipeline.finish()
}

/// `order` captures nothing, so that the kernel has code for only the one that it gives.
#[track_caller]
pub(crate) fn fold<T>(
    name: &'static str,
    mut chain: impl Chain<Item = T>,
    order: impl Fn() -> Order + Copy,
    operator: impl Fn(Order, T, T) -> T + Sync,
) -> Result<Option<T>, Error> {
    let (mut pipeline, bound) =
        start(name, |launch| (chain.__omp_bind(launch), Closure::bind(launch, &operator)))?;
    let trips = bound.0.trips();
    if trips == 0 {
        return pipeline.finish().map(|()| None);
    }
    let progress = pipeline.zeros::<Progress>(1)?;
    let slots = pipeline.scratch::<Option<T>>(pipeline.most_resident())?;
    let own = (order, progress, slots);
    // SAFETY: all is the device's, the progress is zero, and there is a slot for each resident team. The kernel leaves
    // its result in the first.
    unsafe {
        pipeline.run(Teams::Resident(trips), (&bound, own), |(bound, (order, progress, slots))| {
            fold::run(&bound.0, (order(), bound.1.get()), &**progress, *slots)
        })?;
        let mut result = MaybeUninit::uninit();
        pipeline.finish_with(Option::as_elements(result.as_mut_ptr()), slots).map(|()| result.assume_init())
    }
}
