//! Turns what a kernel's loop iterates over into its iterations on the device.

use super::{Item, Launch};
use crate::{
    map::Map,
    mapped::{Buf, BufMut, Mapped, Storage, View, ViewMut},
};
use omp_device::{
    base::Position,
    number::Integer,
    space::{Items, Steps},
};
use std::{
    marker::PhantomData,
    ops::{Range, RangeFrom, RangeInclusive},
};

/// What a kernel's loop iterates over, on the host.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over `{Self}`",
    note = "it takes a range, or a slice, array, `Vec` or `Mapped`"
)]
pub trait Source<'a, M> {
    /// Its iterations, on the device.
    type Space;
    /// Maps it.
    fn open(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space;
}

impl<'a, T: Map<M>, M> Source<'a, M> for View<'a, T> {
    type Space = Items<&'a T>;
    fn open(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space {
        let elements = launch.whole(item, self);
        // SAFETY: it is on the device, or the kernel will not run.
        unsafe { Items::new(elements.cast(), elements.len()) }
    }
}

impl<'a, T: Map<M>, M> Source<'a, M> for ViewMut<'a, T> {
    type Space = Items<&'a mut T>;
    fn open(self, launch: &mut Launch<'a>, item: &'static Item) -> Self::Space {
        let elements = launch.whole(item, self);
        // SAFETY: it is on the device, or the kernel will not run.
        unsafe { Items::new(elements.cast(), elements.len()) }
    }
}

impl<'a, I: Integer> Source<'a, ()> for Steps<I> {
    type Space = Self;
    fn open(self, _: &mut Launch<'a>, _: &'static Item) -> Self {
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

impl<'a, T: 'a, B: Buf<T> + ?Sized> IntoSource<T> for &'a B {
    type Source = View<'a, T>;
    fn __omp_source(self) -> View<'a, T> {
        self.view()
    }
}

impl<'a, T: 'a, B: BufMut<T> + ?Sized> IntoSource<T> for &'a mut B {
    type Source = ViewMut<'a, T>;
    fn __omp_source(self) -> ViewMut<'a, T> {
        self.view_mut()
    }
}

impl<'a, T> IntoSource<T> for ViewMut<'a, T> {
    type Source = Self;
    fn __omp_source(self) -> Self {
        self
    }
}

macro_rules! ranges {
    ($($range:ident)*) => {$(
        impl<I: Integer> IntoSource<I> for $range<I> {
            type Source = Steps<I>;
            fn __omp_source(self) -> Steps<I> {
                self.into()
            }
        }
    )*};
}
ranges!(Range RangeInclusive RangeFrom);

/// `view[range]`, for a loop's header.
#[track_caller]
pub fn narrowed<T, V: Storage<Target = [T], Owner = PhantomData<V>>>(
    view: Mapped<V>,
    range: impl Position,
) -> Mapped<V> {
    let (part, home) = view.slice(range).raw();
    // SAFETY: it is part of the view, whose place it takes.
    unsafe { Mapped::borrowing(part, home) }
}
