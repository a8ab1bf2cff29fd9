//! How a kernel captures a variable, for each strategy that [`dispatch`](crate::construct::dispatch) can choose.

use super::{Item, Launch};
use crate::{
    construct::dispatch::{As, ByBits, ByValue, HeldMemory, HeldValue, Memory, Slice},
    mapped::{Buf, BufMut, Holds, HoldsMut, IsField, Mapped, UniqueField},
};
use omp_device::ownership::capture::{Borrowed, Direct, Exclusive, Form, Value, ValueOrOriginal};

/// Each row gives a strategy a method that borrows the variable for the launch's `'a`: `read` if the kernel only reads
/// it, and `write` if one thread at a time writes it.
macro_rules! strategies {
    ($(
        $kind:ident::$method:ident[$($generics:tt)*]($variable:ty) -> $capture:ty =
            |$launch:ident, $item:ident, $it:ident| $body:expr;
    )*) => {$(
        impl<F: Form> As<$kind, F> {
            /// Makes the variable's field of the kernel's argument.
            #[inline]
            #[allow(unused_unsafe, reason = "only the rows that map memory need it")]
            pub fn $method<'a, $($generics)*>(self, $launch: &mut Launch<'a>, $item: &'static Item, $it: $variable) -> $capture {
                // SAFETY: the launch has placed the data and borrows it for `'a`, or else has an error and will not
                // run.
                unsafe { $body }
            }
        }
    )*};
}

strategies! {
    // Such a value has no interior mutability, though its targets may.
    ByValue::read[T](&'a T) -> Value<'a, T> =
        |launch, item, value| launch.firstprivate(item, value.__omp_held()).0;
    ByBits::read[T](&'a T) -> ValueOrOriginal<'a, T> =
        |launch, item, value| launch.firstprivate(item, value.__omp_held());
    HeldValue::read[T, S: IsField](&'a Mapped<T, S>) -> ValueOrOriginal<'a, T> =
        |launch, item, view| launch.firstprivate(item, view.__omp_held());

    Memory::read[T](&'a T) -> Borrowed<'a, T, Direct> =
        |launch, item, value| Borrowed::new(launch.one::<T, _>(item, value.__omp_held()));
    HeldMemory::read[T, S: IsField](&'a Mapped<T, S>) -> Borrowed<'a, T, F> =
        |launch, item, view| Borrowed::new(launch.one::<T, _>(item, view.__omp_held()));
    Slice::read[T](&'a (impl Buf<T> + ?Sized)) -> Borrowed<'a, [T], F> =
        |launch, item, buf| Borrowed::new(launch.whole(item, buf.view()));

    Memory::write[T](&'a mut T) -> Exclusive<'a, T, F> =
        |launch, item, value| Exclusive::new(launch.one::<T, _>(item, value.__omp_held_mut()));
    HeldMemory::write[T](&'a mut Mapped<T, UniqueField<'_, T>>) -> Exclusive<'a, T, F> =
        |launch, item, view| Exclusive::new(launch.one::<T, _>(item, view.__omp_held_mut()));
    Slice::write[T](&'a mut (impl BufMut<T> + ?Sized)) -> Exclusive<'a, [T], F> =
        |launch, item, buf| Exclusive::new(launch.whole(item, buf.view_mut()));
}
