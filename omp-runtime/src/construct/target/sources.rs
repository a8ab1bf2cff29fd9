//! Turns what a parallel loop iterates over into its iteration space.

use super::{Item, Launch};
use crate::mapped::{Buf, BufMut, Mapped, View, ViewMut, ViewStorage};
use omp_device::{
    iter::{Items, Steps},
    number::Integer,
    ownership::Position,
};
use std::{
    convert::identity,
    ops::{Range, RangeFrom, RangeInclusive},
};

/// What a parallel loop iterates over.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over `{Self}`",
    note = "it takes a range, or a slice, array, `Vec` or `Mapped`"
)]
pub trait Source<'a>: Sized {
    /// Its iterations.
    type Space;
    /// For a kernel: maps it.
    fn map(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space;
    /// For a `parallel_for`, which runs where the data is.
    fn in_place(self) -> Self::Space;
}

macro_rules! views {
    ($($view:ident: &$($mutable:ident)?),*) => {$(
        impl<'a, T> Source<'a> for $view<'a, T> {
            type Space = Items<&'a $($mutable)? T>;

            fn map(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space {
                let elements = launch.whole(item, self);
                // SAFETY: the launch has placed the elements and borrows them for `'a`, or else has an error and
                // will not run.
                unsafe { Items::new(elements.cast(), elements.len()) }
            }

            #[inline]
            #[track_caller]
            fn in_place($($mutable)? self) -> Self::Space {
                let elements = std::ptr::NonNull::from(&$($mutable)? *self);
                // SAFETY: dereferencing has made the elements current here, and the view borrows them for `'a`.
                unsafe { Items::new(elements.as_ptr().cast(), elements.len()) }
            }
        }
    )*};
}
views!(View: &, ViewMut: &mut);

impl<'a, I: Integer> Source<'a> for Steps<I> {
    type Space = Self;

    fn map(self, _: &mut Launch<'a>, _: &'static Item) -> Self {
        self
    }

    #[inline]
    fn in_place(self) -> Self {
        self
    }
}

/// `for x in source`, where only the type tells what `source` is.
pub trait IntoSource<T> {
    /// A [`Source`].
    type Source;
    /// The odd name cannot collide with a user's methods.
    fn __omp_source(self) -> Self::Source;
}

macro_rules! conversions {
    ($([$($generics:tt)*] $from:ty => $source:ty, $convert:expr;)*) => {$(
        impl<$($generics)*> IntoSource<T> for $from {
            type Source = $source;
            #[inline]
            fn __omp_source(self) -> $source {
                $convert(self)
            }
        }
    )*};
}
conversions! {
    ['a, T: 'a, B: Buf<T> + ?Sized] &'a B => View<'a, T>, B::view;
    ['a, T: 'a, B: BufMut<T> + ?Sized] &'a mut B => ViewMut<'a, T>, B::view_mut;
    [T] ViewMut<'_, T> => Self, identity;
    [T: Integer] Range<T> => Steps<T>, Steps::from;
    [T: Integer] RangeInclusive<T> => Steps<T>, Steps::from;
    [T: Integer] RangeFrom<T> => Steps<T>, Steps::from;
}

/// `view[range]`, for a loop's header.
#[track_caller]
pub fn narrowed<T, S: ViewStorage>(view: Mapped<[T], S>, range: impl Position) -> Mapped<[T], S> {
    let (part, residency) = view.slice(range).raw();
    // SAFETY: it is part of the view, whose place it takes.
    unsafe { Mapped::borrowing(part, residency) }
}
