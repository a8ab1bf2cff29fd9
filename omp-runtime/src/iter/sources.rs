//! Where a chain starts. Each source is one of the spaces that a loop's header can have.

use super::{IndexedTargetIterator, TargetIterator};
use crate::{
    algorithm::Chain,
    construct::target::Launch,
    mapped::{Buf, BufMut, Mapped, Sequence, Storage, StorageMut, View, ViewMut},
};
use omp_device::{
    iter::{Items, Space, Steps},
    number::Integer,
};
use std::{
    marker::PhantomData,
    ops::{Range, RangeInclusive},
};

/// What a chain can start from, and what [`zip`](IndexedTargetIterator::zip) takes: a range of integers, a slice,
/// array, `Vec` or [`Mapped`], a reference to one of those, or another chain.
pub trait IntoTargetIterator {
    /// What it gives.
    type Item: Send;
    /// The chain.
    type Iter: TargetIterator<Item = Self::Item>;

    /// As [`IntoIterator::into_iter`].
    fn into_target_iter(self) -> Self::Iter;
}

impl<I: TargetIterator> IntoTargetIterator for I {
    type Item = I::Item;
    type Iter = I;

    fn into_target_iter(self) -> I {
        self
    }
}

/// How a slice is cut into chunks or windows.
#[derive(Clone, Copy)]
struct Chunking {
    size: usize,
    kind: ChunkKind,
}

#[derive(Clone, Copy)]
enum ChunkKind {
    Chunks,
    ChunksExact,
    Windows,
}

impl Chunking {
    #[track_caller]
    fn new(size: usize, kind: ChunkKind) -> Chunking {
        assert!(size != 0, "the size of a chunk or a window must not be zero");
        Chunking { size, kind }
    }

    fn count(self, len: usize) -> usize {
        match self.kind {
            ChunkKind::Chunks => len.div_ceil(self.size),
            ChunkKind::ChunksExact => len / self.size,
            ChunkKind::Windows => len.saturating_sub(self.size - 1),
        }
    }
}

/// Chains over the elements of a slice, array, `Vec` or [`Mapped`].
pub trait TargetSlice<T: Sync>: Buf<T> {
    /// As [`slice::iter`].
    fn target_iter(&self) -> Iter<'_, T> {
        Iter(self.view())
    }

    /// As [`slice::chunks`]. One thread takes each chunk.
    #[track_caller]
    fn target_chunks(&self, size: usize) -> Chunks<'_, T> {
        Chunks(self.target_iter(), Chunking::new(size, ChunkKind::Chunks))
    }

    /// As [`slice::chunks_exact`].
    #[track_caller]
    fn target_chunks_exact(&self, size: usize) -> Chunks<'_, T> {
        Chunks(self.target_iter(), Chunking::new(size, ChunkKind::ChunksExact))
    }

    /// As [`slice::windows`].
    #[track_caller]
    fn target_windows(&self, size: usize) -> Chunks<'_, T> {
        Chunks(self.target_iter(), Chunking::new(size, ChunkKind::Windows))
    }
}

impl<T: Sync, B: Buf<T> + ?Sized> TargetSlice<T> for B {}

/// Chains that write the elements of a slice, array, `Vec` or [`Mapped`].
pub trait TargetSliceMut<T: Send>: BufMut<T> {
    /// As [`slice::iter_mut`].
    fn target_iter_mut(&mut self) -> IterMut<'_, T> {
        IterMut(self.view_mut())
    }

    /// As [`slice::chunks_mut`]. One thread takes each chunk.
    #[track_caller]
    fn target_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        ChunksMut(self.target_iter_mut(), Chunking::new(size, ChunkKind::Chunks))
    }

    /// As [`slice::chunks_exact_mut`].
    #[track_caller]
    fn target_chunks_exact_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        ChunksMut(self.target_iter_mut(), Chunking::new(size, ChunkKind::ChunksExact))
    }
}

impl<T: Send, B: BufMut<T> + ?Sized> TargetSliceMut<T> for B {}

/// See [`TargetSlice::target_iter`].
#[must_use = "a chain does nothing until it is consumed"]
pub struct Iter<'a, T>(View<'a, T>);

/// See [`TargetSliceMut::target_iter_mut`].
#[must_use = "a chain does nothing until it is consumed"]
pub struct IterMut<'a, T>(ViewMut<'a, T>);

/// The chunks or windows of a [`TargetSlice`].
#[must_use = "a chain does nothing until it is consumed"]
pub struct Chunks<'a, T>(Iter<'a, T>, Chunking);

/// The chunks of a [`TargetSliceMut`].
#[must_use = "a chain does nothing until it is consumed"]
pub struct ChunksMut<'a, T>(IterMut<'a, T>, Chunking);

/// Clones of the elements of an array, `Vec` or [`Mapped`] that the chain owns.
#[must_use = "a chain does nothing until it is consumed"]
pub struct IntoIter<B, T>(B, PhantomData<T>);

/// The integers of a range.
#[must_use = "a chain does nothing until it is consumed"]
#[derive(Clone)]
pub struct Integers<I>(Steps<I>);

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        Iter(self.0)
    }
}

impl<T> Clone for Chunks<'_, T> {
    fn clone(&self) -> Self {
        Chunks(self.0.clone(), self.1)
    }
}

impl<'d, T: Sync> Iter<'d, T> {
    fn items<'a>(self, launch: &mut Launch<'a>) -> Items<&'d T>
    where
        'd: 'a,
    {
        let elements = launch.data(self.0);
        // SAFETY: the launch has placed the elements, which are borrowed for `'d`, or else has an error and will not
        // run. References that outlast it are changed to the host's.
        unsafe { Items::new(elements.cast(), elements.len()) }
    }
}

impl<'d, T: Send> IterMut<'d, T> {
    fn items<'a>(&'a mut self, launch: &mut Launch<'a>) -> Items<&'d mut T> {
        let elements = launch.data(self.0.slice_mut(..));
        // SAFETY: the launch has placed the elements, which are borrowed with `&mut` for `'d`, or else has an error and
        // will not run. A chain is bound once, and references that outlast the launch are changed to the host's.
        unsafe { Items::new(elements.cast(), elements.len()) }
    }
}

macro_rules! sources {
    ($(
        [$($generic:tt),*] $source:ty => $item:ty where [$($bounds:tt)*], |$this:ident, $launch:pat_param| $space:expr, $len:expr;
    )*) => {$(
        // SAFETY: the space is over what the launch has placed, and each item is `Some`.
        unsafe impl<$($generic),*> Chain for $source where $($bounds)* {
            type Item = $item;
            const IS_DENSE: bool = true;

            fn __omp_bind<'a>(
                &'a mut self,
                $launch: &mut Launch<'a>,
            ) -> impl Space<Item = Option<$item>> + use<'a, $($generic),*> {
                let $this = self;
                $space.map(Some)
            }
        }

        impl<$($generic),*> IndexedTargetIterator for $source where $($bounds)* {
            fn len(&self) -> usize {
                let $this = self;
                $len
            }
        }
    )*};
}

sources! {
    ['d, T] Iter<'d, T> => &'d T where [T: Sync], |it, launch| it.clone().items(launch), it.0.len();
    ['d, T] IterMut<'d, T> => &'d mut T where [T: Send], |it, launch| it.items(launch), it.0.len();
    ['d, T] Chunks<'d, T> => &'d [T] where [T: Sync], |it, launch| {
        let (items, Chunking { size, kind }) = (it.0.clone().items(launch), it.1);
        match kind {
            ChunkKind::Chunks => items.chunks(size),
            ChunkKind::ChunksExact => items.chunks_exact(size),
            ChunkKind::Windows => items.windows(size),
        }
    }, it.1.count(it.0.len());
    ['d, T] ChunksMut<'d, T> => &'d mut [T] where [T: Send], |it, launch| match it.1.kind {
        ChunkKind::ChunksExact => it.0.items(launch).chunks_exact(it.1.size),
        _ => it.0.items(launch).chunks(it.1.size),
    }, it.1.count(it.0.len());
    [B, T] IntoIter<B, T> => T where [B: Buf<T>, T: Clone + Send + Sync],
        |it, launch| Iter(it.0.view()).items(launch).map(T::clone), it.0.view().len();
    [I] Integers<I> => I where [I: Integer], |it, _| it.0, it.0.trips();
}

macro_rules! conversions {
    ($([$($generics:tt)*] $from:ty => $iter:ty, |$this:ident| $make:expr;)*) => {$(
        impl<$($generics)*> IntoTargetIterator for $from {
            type Item = <$iter as Chain>::Item;
            type Iter = $iter;

            fn into_target_iter(self) -> $iter {
                let $this = self;
                $make
            }
        }
    )*};
}

conversions! {
    ['a, T: Sync] &'a [T] => Iter<'a, T>, |it| Iter(it.into());
    ['a, T: Sync] &'a Vec<T> => Iter<'a, T>, |it| it.target_iter();
    ['a, T: Sync, const N: usize] &'a [T; N] => Iter<'a, T>, |it| it.target_iter();
    ['a, T: Sync + 'a, V: Sequence<Element = T> + ?Sized, S: Storage] &'a Mapped<V, S> => Iter<'a, T>, |it| it.target_iter();
    ['a, T: Sync] View<'a, T> => Iter<'a, T>, |it| Iter(it);
    ['a, T: Send] &'a mut [T] => IterMut<'a, T>, |it| IterMut(it.into());
    ['a, T: Send] &'a mut Vec<T> => IterMut<'a, T>, |it| it.target_iter_mut();
    ['a, T: Send, const N: usize] &'a mut [T; N] => IterMut<'a, T>, |it| it.target_iter_mut();
    ['a, T: Send + 'a, V: Sequence<Element = T> + ?Sized, S: StorageMut] &'a mut Mapped<V, S> => IterMut<'a, T>, |it| it.target_iter_mut();
    ['a, T: Send] ViewMut<'a, T> => IterMut<'a, T>, |it| IterMut(it);
    [T: Clone + Send + Sync] Vec<T> => IntoIter<Vec<T>, T>, |it| IntoIter(it, PhantomData);
    [T: Clone + Send + Sync, const N: usize] [T; N] => IntoIter<[T; N], T>, |it| IntoIter(it, PhantomData);
    [T: Clone + Send + Sync] Mapped<Vec<T>> => IntoIter<Mapped<Vec<T>>, T>, |it| IntoIter(it, PhantomData);
    [I: Integer] Range<I> => Integers<I>, |it| Integers(it.into());
    [I: Integer] RangeInclusive<I> => Integers<I>, |it| Integers(it.into());
}
