//! The sorts' methods.

use crate::{algorithm::sort, mapped::BufMut, or_panic};
use std::cmp::Ordering;

/// Sorts of a slice, array, `Vec` or [`Mapped`](crate::mapped::Mapped), on the default device.
///
/// All are stable. Except on the host device, integers of up to 64 bits get a radix sort, which is the fastest. So do
/// pointer-free elements of up to 32 bytes with such a key. A sort takes at most twice its data's size in scratch
/// memory, and up to 20 KiB more.
///
/// If a closure panics, every element is still there, in some order. So it is if a comparison is no total order, though
/// the sort may then panic too.
///
/// ```
/// # use omp::prelude::*;
/// let rank = [2, 0, 1];
/// let mut pairs = [(0, 'a'), (1, 'b'), (2, 'c')];
/// pairs.target_sort_by_key(|pair| rank[pair.0]);
/// assert_eq!(pairs, [(1, 'b'), (2, 'c'), (0, 'a')]);
/// ```
pub trait TargetSort<T: Send>: BufMut<T> {
    /// As [`slice::sort`].
    #[track_caller]
    fn target_sort(&mut self)
    where
        T: Ord,
    {
        or_panic(sort::sort("target_sort", self.view_mut()))
    }

    /// As [`slice::sort_by`].
    #[track_caller]
    fn target_sort_by<F: Fn(&T, &T) -> Ordering + Sync>(&mut self, compare: F) {
        or_panic(sort::by_comparison("target_sort_by", self.view_mut(), compare))
    }

    /// As [`slice::sort_by_key`].
    #[track_caller]
    fn target_sort_by_key<K: Ord, F: Fn(&T) -> K + Sync>(&mut self, key: F) {
        or_panic(sort::by_key("target_sort_by_key", self.view_mut(), key))
    }

    /// As [`slice::sort_unstable`].
    #[track_caller]
    fn target_sort_unstable(&mut self)
    where
        T: Ord,
    {
        or_panic(sort::sort("target_sort_unstable", self.view_mut()))
    }

    /// As [`slice::sort_unstable_by`].
    #[track_caller]
    fn target_sort_unstable_by<F: Fn(&T, &T) -> Ordering + Sync>(&mut self, compare: F) {
        or_panic(sort::by_comparison("target_sort_unstable_by", self.view_mut(), compare))
    }

    /// As [`slice::sort_unstable_by_key`].
    #[track_caller]
    fn target_sort_unstable_by_key<K: Ord, F: Fn(&T) -> K + Sync>(&mut self, key: F) {
        or_panic(sort::by_key("target_sort_unstable_by_key", self.view_mut(), key))
    }
}

impl<T: Send, B: BufMut<T> + ?Sized> TargetSort<T> for B {}
