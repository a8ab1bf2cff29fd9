//! ndarray's `Zip`, on the default device.
//!
//! A `Zip` shows nothing of its parts, but can be split in two. So each thread has a copy, and halves it down to its
//! own piece.

use crate::{
    Error,
    algorithm::{Closure, start},
    construct::target::pipeline::Teams,
    mapped::ViewMut,
    or_panic,
};
use ndarray::{Dimension, NdProducer, Zip};
use omp_device::exec::workshare::over_all_threads;
use std::{ptr, slice};

/// About the elements of a piece: on a GPU, and on the host.
const PIECE: [usize; 2] = [16, 4096];

/// `par_for_each` of ndarray's `Zip`. It needs the feature `ndarray`.
pub trait TargetZip<F> {
    /// As [`Zip::for_each`], in no particular order. The arrays are copied to the device, and those that it writes
    /// back.
    ///
    /// ```
    /// # use {ndarray::{Zip, array}, omp::prelude::*};
    /// let (mut sums, terms) = (array![[1, 2], [3, 4]], array![[10, 20], [30, 40]]);
    /// Zip::from(&mut sums).and(terms.t()).target_for_each(|sum, &term| *sum += term);
    /// assert_eq!(sums, array![[11, 32], [23, 44]]);
    /// ```
    #[track_caller]
    fn target_for_each(self, body: F);
}

/// `halve` splits a zip that has more than one element, and `run` goes through one. Neither captures anything.
#[track_caller]
fn for_each<Parts, D: Dimension, F: Sync>(
    mut zip: Zip<Parts, D>,
    body: F,
    halve: impl Fn(Zip<Parts, D>) -> (Zip<Parts, D>, Zip<Parts, D>) + Copy,
    run: impl Fn(Zip<Parts, D>, &F) + Copy,
) -> Result<(), Error> {
    const { assert!(!std::mem::needs_drop::<Zip<Parts, D>>(), "`target_for_each` needs a fixed number of axes") };
    let size = zip.size();
    let (mut pipeline, (zip, body)) = start("target_for_each", |launch| {
        let zip = launch.whole(launch.item("the zip"), ViewMut::from(slice::from_mut(&mut zip)));
        (zip.cast::<Zip<Parts, D>>(), Closure::bind(launch, &body))
    })?;
    let pieces = size.div_ceil(PIECE[usize::from(pipeline.device().is_host())]).next_power_of_two();
    let own = (zip, pieces, halve, run);
    // SAFETY: the zip is the device's. Each thread keeps of its copy only the piece that its number leads to, so no two
    // have an element in common.
    unsafe {
        pipeline.run(Teams::Loop(pieces), (&body, own), |(body, (zip, pieces, halve, run))| {
            over_all_threads([*pieces], |[number]| {
                let (mut piece, mut sharing) = (ptr::read(*zip), *pieces);
                while sharing > 1 && piece.size() > 1 {
                    let (first, second) = halve(piece);
                    sharing /= 2;
                    piece = if number & sharing == 0 { first } else { second };
                }
                if number & (sharing - 1) == 0 {
                    run(piece, body.get());
                }
            })
        })
    }?;
    pipeline.finish()
}

macro_rules! arities {
    ($([$($part:ident)*])*) => {$(
        impl<D: Dimension, $($part: NdProducer<Dim = D, Item: Send> + Send,)* F> TargetZip<F> for Zip<($($part,)*), D>
        where
            F: Fn($($part::Item),*) + Sync,
        {
            fn target_for_each(self, body: F) {
                or_panic(for_each(self, body, Self::split, |zip, body| zip.for_each(body)))
            }
        }
    )*};
}
arities!([P1] [P1 P2] [P1 P2 P3] [P1 P2 P3 P4] [P1 P2 P3 P4 P5] [P1 P2 P3 P4 P5 P6]);
