//! How a kernel captures a variable, for each strategy that [`dispatch`](crate::construct::dispatch) can choose.
//!
//! `read` is for a variable that the kernel only reads, and `write` for one that one thread at a time writes.

use super::{Item, Launch};
use crate::{
    construct::dispatch::{As, ByBits, ByValue, HeldMemory, HeldValue, Memory, Slice},
    mapped::{Buf, BufMut, Holds, HoldsMut, IsField, Mapped, UniqueField},
};
use omp_device::ownership::capture::{Borrowed, Direct, Exclusive, Form, Value, ValueOrOriginal};

impl As<ByValue> {
    /// Puts it in the kernel's argument. It has no interior mutability, though its targets may.
    #[inline]
    pub fn read<'a, T>(self, launch: &mut Launch<'a>, item: &'static Item, value: &'a T) -> Value<'a, T> {
        launch.firstprivate(item, value.__omp_held()).0
    }
}

impl As<ByBits> {
    /// Puts its bytes in the kernel's argument.
    #[inline]
    pub fn read<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        value: &'a T,
    ) -> ValueOrOriginal<'a, T> {
        launch.firstprivate(item, value.__omp_held())
    }
}

impl As<HeldValue> {
    /// Puts a field's bytes in the kernel's argument.
    #[inline]
    pub fn read<'a, T, S: IsField>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        view: &'a Mapped<T, S>,
    ) -> ValueOrOriginal<'a, T> {
        launch.firstprivate(item, view.__omp_held())
    }
}

impl<F: Form> As<HeldMemory, F> {
    /// Maps the value that a view stands for.
    #[inline]
    pub fn read<'a, T, S: IsField>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        view: &'a Mapped<T, S>,
    ) -> Borrowed<'a, T, F> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Borrowed::new(launch.one(item, Holds::<T>::__omp_held(view))) }
    }

    /// As `read`.
    #[inline]
    pub fn write<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        view: &'a mut Mapped<T, UniqueField<'_, T>>,
    ) -> Exclusive<'a, T, F> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Exclusive::new(launch.one(item, HoldsMut::<T>::__omp_held_mut(view))) }
    }
}

impl<F: Form> As<Memory, F> {
    /// Maps the value.
    #[inline]
    pub fn read<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        value: &'a T,
    ) -> Borrowed<'a, T, Direct> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Borrowed::new(launch.one(item, Holds::<T>::__omp_held(value))) }
    }

    /// As `read`.
    #[inline]
    pub fn write<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        value: &'a mut T,
    ) -> Exclusive<'a, T, F> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Exclusive::new(launch.one(item, HoldsMut::<T>::__omp_held_mut(value))) }
    }
}

impl<F: Form> As<Slice, F> {
    /// Maps the elements.
    #[inline]
    pub fn read<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        buf: &'a (impl Buf<T> + ?Sized),
    ) -> Borrowed<'a, [T], F> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Borrowed::new(launch.whole(item, buf.view())) }
    }

    /// As `read`.
    #[inline]
    pub fn write<'a, T>(
        self,
        launch: &mut Launch<'a>,
        item: &'static Item,
        buf: &'a mut (impl BufMut<T> + ?Sized),
    ) -> Exclusive<'a, [T], F> {
        // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not run.
        unsafe { Exclusive::new(launch.whole(item, buf.view_mut())) }
    }
}
