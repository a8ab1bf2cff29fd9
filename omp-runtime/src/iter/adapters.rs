//! Chains that are made of other chains. Each adds to the space of one kernel, and makes no buffer.

use super::IndexedTargetIterator;
use crate::{
    algorithm::{Chain, Closure},
    construct::target::Launch,
};
use omp_device::iter::Space;

macro_rules! adapters {
    ($(
        $(#[$doc:meta])* $name:ident<$($generic:ident),*>($($field:ty),*) => $item:ty
        where $(for<$extra:ident>)? [$($bounds:tt)*], dense: $is_dense:expr, |$this:ident, $launch:ident| $space:expr;
    )*) => {$(
        $(#[$doc])*
        #[must_use = "a chain does nothing until it is consumed"]
        #[derive(Clone)]
        pub struct $name<$($generic),*>($(pub(super) $field),*);

        // SAFETY: the space is made of the inner chains', and of closures that are `Sync` and that the launch has
        // mapped. Only an adapter that filters turns an item into `None`.
        unsafe impl<$($generic),* $(, $extra: Send)?> Chain for $name<$($generic),*> where $($bounds)* {
            type Item = $item;
            const IS_DENSE: bool = $is_dense;

            fn __omp_bind<'a>(
                &'a mut self,
                $launch: &mut Launch<'a>,
            ) -> impl Space<Item = Option<$item>> + use<'a, $($generic),* $(, $extra)?> {
                let $this = self;
                $space
            }
        }
    )*};
}

/// `inner`'s space, with `step` applied to each item that it keeps.
fn then<'a, I: Chain, F: Sync, R, S: Fn(&F, I::Item) -> Option<R>>(
    (inner, closure): (&'a mut I, &'a F),
    launch: &mut Launch<'a>,
    step: S,
) -> impl Space<Item = Option<R>> + use<'a, I, F, R, S> {
    let (space, closure) = (inner.__omp_bind(launch), Closure::bind(launch, closure));
    // SAFETY: only the launch's kernels make a space's items.
    space.map(move |item| step(unsafe { closure.get() }, item?))
}

adapters! {
    /// See [`TargetIterator::map`](super::TargetIterator::map).
    Map<I, F>(I, F) => R where for<R> [I: Chain, F: Fn(I::Item) -> R + Sync], dense: I::IS_DENSE,
        |it, launch| then((&mut it.0, &it.1), launch, |map, item| Some(map(item)));
    /// See [`TargetIterator::filter`](super::TargetIterator::filter).
    Filter<I, F>(I, F) => I::Item where [I: Chain, F: Fn(&I::Item) -> bool + Sync], dense: false,
        |it, launch| then((&mut it.0, &it.1), launch, |keeps, item| Some(item).filter(keeps));
    /// See [`TargetIterator::filter_map`](super::TargetIterator::filter_map).
    FilterMap<I, F>(I, F) => R where for<R> [I: Chain, F: Fn(I::Item) -> Option<R> + Sync], dense: false,
        |it, launch| then((&mut it.0, &it.1), launch, |map, item| map(item));
    /// See [`IndexedTargetIterator::zip`].
    Zip<A, B>(A, B) => (A::Item, B::Item) where [A: Chain, B: Chain], dense: A::IS_DENSE && B::IS_DENSE,
        |it, launch| it.0.__omp_bind(launch).zip(it.1.__omp_bind(launch)).map(|(a, b)| a.zip(b));
    /// See [`IndexedTargetIterator::enumerate`].
    Enumerate<I>(I) => (usize, I::Item) where [I: Chain], dense: I::IS_DENSE,
        |it, launch| it.0.__omp_bind(launch).enumerate().map(|(k, item)| Some((k, item?)));
    /// See [`IndexedTargetIterator::rev`].
    Rev<I>(I) => I::Item where [I: Chain], dense: I::IS_DENSE, |it, launch| it.0.__omp_bind(launch).rev();
    /// See [`IndexedTargetIterator::skip`].
    Skip<I>(I, usize) => I::Item where [I: Chain], dense: I::IS_DENSE, |it, launch| it.0.__omp_bind(launch).skip(it.1);
    /// See [`IndexedTargetIterator::take`].
    Take<I>(I, usize) => I::Item where [I: Chain], dense: I::IS_DENSE, |it, launch| it.0.__omp_bind(launch).take(it.1);
    /// See [`IndexedTargetIterator::step_by`].
    StepBy<I>(I, usize) => I::Item where [I: Chain], dense: I::IS_DENSE,
        |it, launch| it.0.__omp_bind(launch).step_by(it.1);
}

macro_rules! lengths {
    ($([$($generics:tt)*] $adapter:ty, |$this:ident| $len:expr;)*) => {$(
        impl<I: IndexedTargetIterator, $($generics)*> IndexedTargetIterator for $adapter {
            fn len(&self) -> usize {
                let $this = self;
                $len
            }
        }
    )*};
}

lengths! {
    [F: Fn(I::Item) -> R + Sync, R: Send] Map<I, F>, |it| it.0.len();
    [B: IndexedTargetIterator] Zip<I, B>, |it| it.0.len().min(it.1.len());
    [] Enumerate<I>, |it| it.0.len();
    [] Rev<I>, |it| it.0.len();
    [] Skip<I>, |it| it.0.len().saturating_sub(it.1);
    [] Take<I>, |it| it.0.len().min(it.1);
    [] StepBy<I>, |it| it.0.len().div_ceil(it.1);
}
