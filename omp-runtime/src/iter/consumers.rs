//! The methods of a chain.

use super::{
    Enumerate, Filter, FilterMap, FromTargetIterator, IntoTargetIterator, Map, Rev, Skip, StepBy, Take, Zip,
};
use crate::{
    algorithm::{Chain, collect, fold},
    or_panic,
};
use omp_device::{
    algorithm::{fold::Order, numbers},
    exec::level::is_initial_device,
    number::is_primitive,
};
use std::{
    cmp::Ordering,
    hint::cold_path,
    iter::{self, Product, Sum},
};

/// How `T`s may be added or multiplied. Only for primitive numbers is that known to be commutative.
#[inline(always)]
fn arithmetic_order<T>() -> Order {
    if is_primitive::<T>() { Order::Any } else { Order::Kept }
}

/// The item that is left when, of every two, the later is taken just if `prefers_later` says so.
#[track_caller]
fn select<T: Send>(
    (name, order): (&'static str, impl Fn() -> Order + Copy),
    chain: impl Chain<Item = T>,
    prefers_later: impl Fn(&T, &T) -> bool + Sync,
) -> Option<(usize, T)> {
    or_panic(fold::fold(name, Enumerate(chain), order, move |order, a, b| {
        let (earlier, later) = if order == Order::Kept || a.0 < b.0 { (a, b) } else { (b, a) };
        if !prefers_later(&earlier.1, &later.1) {
            return earlier;
        }
        // A new extreme is rare, so on a CPU a branch is quicker than a chain of conditional moves.
        if is_initial_device() {
            cold_path();
        }
        later
    }))
}

/// The first item, and the number of its iteration.
#[track_caller]
fn first<T: Send>(name: &'static str, chain: impl Chain<Item = T>) -> Option<(usize, T)> {
    select((name, || Order::First), chain, |_, _| false)
}

/// The least item if `replaces` is [`Ordering::is_gt`], and of equal ones the first. With [`Ordering::is_le`], the
/// greatest and the last.
#[track_caller]
fn extreme<T: Send>(
    (name, replaces): (&'static str, impl Fn(Ordering) -> bool + Sync),
    chain: impl Chain<Item = T>,
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) -> Option<T> {
    select((name, || Order::Any), chain, move |a, b| replaces(compare(a, b))).map(|(_, item)| item)
}

/// An iterator whose items are made on the default device, in parallel: rayon's `ParallelIterator`.
///
/// Its closures may capture anything that maps. A panic in one is the caller's panic, and so is a failure of the
/// device.
pub trait TargetIterator: Chain + Sized {
    /// As [`Iterator::map`].
    fn map<F: Fn(Self::Item) -> R + Sync, R: Send>(self, map: F) -> Map<Self, F> {
        Map(self, map)
    }

    /// As [`Iterator::copied`].
    fn copied<'a, T: Copy + Send + Sync + 'a>(self) -> Map<Self, impl Fn(&'a T) -> T + Copy + Send + Sync>
    where
        Self: Chain<Item = &'a T>,
    {
        Map(self, |item: &T| *item)
    }

    /// As [`Iterator::cloned`].
    fn cloned<'a, T: Clone + Send + Sync + 'a>(self) -> Map<Self, impl Fn(&'a T) -> T + Copy + Send + Sync>
    where
        Self: Chain<Item = &'a T>,
    {
        Map(self, T::clone)
    }

    /// As [`Iterator::filter`].
    fn filter<F: Fn(&Self::Item) -> bool + Sync>(self, keeps: F) -> Filter<Self, F> {
        Filter(self, keeps)
    }

    /// As [`Iterator::filter_map`].
    fn filter_map<F: Fn(Self::Item) -> Option<R> + Sync, R: Send>(self, map: F) -> FilterMap<Self, F> {
        FilterMap(self, map)
    }

    /// As [`Iterator::for_each`], in no particular order.
    #[track_caller]
    fn for_each<F: Fn(Self::Item) + Sync>(self, body: F) {
        or_panic(fold::for_each(Map(self, body)))
    }

    /// As [`Iterator::sum`]. As in any reduction, floats are grouped in another way, and integers wrap.
    #[track_caller]
    fn sum<S: Send + Sum<Self::Item> + Sum<S>>(self) -> S {
        let terms = Map(self, |item| iter::once(item).sum::<S>());
        or_panic(fold::fold("sum", terms, arithmetic_order::<S>, |_, a, b| numbers::sum(a, b)))
            .unwrap_or_else(|| iter::empty::<S>().sum())
    }

    /// As [`Iterator::product`], and as [`sum`](TargetIterator::sum).
    #[track_caller]
    fn product<P: Send + Product<Self::Item> + Product<P>>(self) -> P {
        let factors = Map(self, |item| iter::once(item).product::<P>());
        or_panic(fold::fold("product", factors, arithmetic_order::<P>, |_, a, b| numbers::product(a, b)))
            .unwrap_or_else(|| iter::empty::<P>().product())
    }

    /// As [`Iterator::count`].
    #[track_caller]
    fn count(self) -> usize {
        or_panic(fold::fold("count", Map(self, |_| 1), || Order::Any, |_, a, b| a + b)).unwrap_or(0)
    }

    /// Combines the items in their order, so `combine` need only be associative. With no items it gives `identity()`.
    #[track_caller]
    fn reduce<F, I>(self, identity: I, combine: F) -> Self::Item
    where
        F: Fn(Self::Item, Self::Item) -> Self::Item + Sync,
        I: FnOnce() -> Self::Item,
    {
        or_panic(fold::fold("reduce", self, || Order::Kept, move |_, a, b| combine(a, b)))
            .unwrap_or_else(identity)
    }

    /// As [`Iterator::reduce`], for a `combine` that is associative.
    #[track_caller]
    fn reduce_with<F: Fn(Self::Item, Self::Item) -> Self::Item + Sync>(
        self,
        combine: F,
    ) -> Option<Self::Item> {
        or_panic(fold::fold("reduce_with", self, || Order::Kept, move |_, a, b| combine(a, b)))
    }

    /// As [`Iterator::min`].
    #[track_caller]
    fn min(self) -> Option<Self::Item>
    where
        Self::Item: Ord,
    {
        extreme(("min", Ordering::is_gt), self, Ord::cmp)
    }

    /// As [`Iterator::min_by`].
    #[track_caller]
    fn min_by<F: Fn(&Self::Item, &Self::Item) -> Ordering + Sync>(self, compare: F) -> Option<Self::Item> {
        extreme(("min_by", Ordering::is_gt), self, compare)
    }

    /// As [`Iterator::min_by_key`].
    #[track_caller]
    fn min_by_key<K: Ord + Send, F: Fn(&Self::Item) -> K + Sync>(self, key: F) -> Option<Self::Item> {
        let keyed = Map(self, move |item| (key(&item), item));
        extreme(("min_by_key", Ordering::is_gt), keyed, |a, b| a.0.cmp(&b.0)).map(|(_, item)| item)
    }

    /// As [`Iterator::max`].
    #[track_caller]
    fn max(self) -> Option<Self::Item>
    where
        Self::Item: Ord,
    {
        extreme(("max", Ordering::is_le), self, Ord::cmp)
    }

    /// As [`Iterator::max_by`].
    #[track_caller]
    fn max_by<F: Fn(&Self::Item, &Self::Item) -> Ordering + Sync>(self, compare: F) -> Option<Self::Item> {
        extreme(("max_by", Ordering::is_le), self, compare)
    }

    /// As [`Iterator::max_by_key`].
    #[track_caller]
    fn max_by_key<K: Ord + Send, F: Fn(&Self::Item) -> K + Sync>(self, key: F) -> Option<Self::Item> {
        let keyed = Map(self, move |item| (key(&item), item));
        extreme(("max_by_key", Ordering::is_le), keyed, |a, b| a.0.cmp(&b.0)).map(|(_, item)| item)
    }

    /// As [`Iterator::any`]. It stops early, but may have tested some later items by then.
    #[track_caller]
    fn any<F: Fn(Self::Item) -> bool + Sync>(self, test: F) -> bool {
        first("any", FilterMap(self, move |item| test(item).then_some(()))).is_some()
    }

    /// As [`Iterator::all`], and it stops as [`any`](TargetIterator::any) does.
    #[track_caller]
    fn all<F: Fn(Self::Item) -> bool + Sync>(self, test: F) -> bool {
        first("all", FilterMap(self, move |item| (!test(item)).then_some(()))).is_none()
    }

    /// As [`Iterator::find`], and it stops as [`any`](TargetIterator::any) does.
    #[track_caller]
    fn find_first<F: Fn(&Self::Item) -> bool + Sync>(self, test: F) -> Option<Self::Item> {
        first("find_first", Filter(self, test)).map(|(_, item)| item)
    }

    /// As [`Iterator::collect`], into a `Vec`, or into a `Mapped<Vec<_>>` whose elements stay on the device.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let squares: Mapped<Vec<u32>> = (0..10).into_target_iter().map(|x| x * x).collect();
    /// let odd: Vec<&u32> = squares.target_iter().filter(|x| *x % 2 == 1).collect();
    /// assert_eq!(odd, [&1, &9, &25, &49, &81]);
    /// ```
    #[track_caller]
    fn collect<C: FromTargetIterator<Self::Item>>(self) -> C {
        or_panic(collect::collect(self))
    }

    /// As [`Iterator::unzip`].
    #[track_caller]
    fn unzip<A, B, FromA: FromTargetIterator<A>, FromB: FromTargetIterator<B>>(self) -> (FromA, FromB)
    where
        Self: Chain<Item = (A, B)>,
    {
        or_panic(collect::unzip(self))
    }

    /// As [`Iterator::partition`].
    #[track_caller]
    fn partition<A, B, F>(self, test: F) -> (A, B)
    where
        A: FromTargetIterator<Self::Item>,
        B: FromTargetIterator<Self::Item>,
        F: Fn(&Self::Item) -> bool + Sync,
    {
        or_panic(collect::partition(Map(self, move |item| (test(&item), item))))
    }

    /// Makes one pair of each run of pairs with equal keys. It has the run's first key, and its values combined in
    /// order. `combine` must be associative. To bring all of a key's pairs together, sort them first.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let sales = [('a', 1), ('a', 2), ('b', 5)];
    /// let totals: Vec<_> = sales.target_iter().copied().reduce_by_key(|a, b| a + b);
    /// assert_eq!(totals, [('a', 3), ('b', 5)]);
    /// ```
    #[track_caller]
    fn reduce_by_key<K, V, C, F>(self, combine: F) -> C
    where
        Self: Chain<Item = (K, V)>,
        K: Copy + PartialEq,
        V: Copy,
        C: FromTargetIterator<(K, V)>,
        F: Fn(V, V) -> V + Sync,
    {
        or_panic(collect::reduce_by_key(self, combine))
    }

    /// How often each of the numbers below `bins` occurs.
    ///
    /// ```
    /// # use omp::prelude::*;
    /// let counts: Vec<_> = [0.1, 0.9, 0.7].target_iter().map(|x| (x * 2.0) as usize).histogram(2);
    /// assert_eq!(counts, [1, 2]);
    /// ```
    ///
    /// # Panics
    /// If an item is not below `bins`.
    #[track_caller]
    fn histogram<C: FromTargetIterator<usize>>(self, bins: usize) -> C
    where
        Self: Chain<Item = usize>,
    {
        or_panic(collect::histogram(self, bins))
    }
}

impl<C: Chain> TargetIterator for C {}

/// A chain that knows its length, as all do that have no filter: rayon's `IndexedParallelIterator`.
#[allow(clippy::len_without_is_empty, reason = "it is rayon's signature")]
pub trait IndexedTargetIterator: TargetIterator {
    /// The number of items.
    fn len(&self) -> usize;

    /// As [`Iterator::zip`].
    fn zip<B: IntoTargetIterator<Iter: IndexedTargetIterator>>(self, other: B) -> Zip<Self, B::Iter> {
        Zip(self, other.into_target_iter())
    }

    /// As [`Iterator::enumerate`].
    fn enumerate(self) -> Enumerate<Self> {
        Enumerate(self)
    }

    /// As [`Iterator::rev`].
    fn rev(self) -> Rev<Self> {
        Rev(self)
    }

    /// As [`Iterator::skip`]. The items that it skips are never made.
    fn skip(self, count: usize) -> Skip<Self> {
        Skip(self, count)
    }

    /// As [`Iterator::take`].
    fn take(self, count: usize) -> Take<Self> {
        Take(self, count)
    }

    /// As [`Iterator::step_by`]. The items that it skips are never made.
    #[track_caller]
    fn step_by(self, step: usize) -> StepBy<Self> {
        assert!(step != 0, "the step of a chain must not be zero");
        StepBy(self, step)
    }

    /// As [`Iterator::position`], and it stops as [`any`](TargetIterator::any) does.
    #[track_caller]
    fn position_first<F: Fn(Self::Item) -> bool + Sync>(self, test: F) -> Option<usize> {
        first("position_first", FilterMap(self, move |item| test(item).then_some(())))
            .map(|(place, ())| place)
    }
}
