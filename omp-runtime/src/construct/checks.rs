//! Has rustc prove what the macros assume of a variable's type.
//!
//! The macros replace `x[i]`, `x.len()` and `x.iter_mut()` with operations on `x`'s elements. That is right only if
//! the user's code means the slice's own, and not those of a type that dereferences to one. Generated code calls
//! these functions under `if false`.

use super::dispatch::{As, ByValue, Known, Proxy, Shared, Slice, Unknown};
use crate::mapped::{Buf, Mapped, Sequence};
use omp_device::{
    iter::tiles::Tile,
    number::Integer,
    ownership::{Extent, section::Section},
};
use std::{
    marker::PhantomData,
    ops::{Deref, Index},
};

/// Finds the type that `x[..]` indexes: lookup stops at the first that has any `Index`, as the operator does.
pub trait Indexed<I> {
    /// The odd name cannot collide with a user's methods.
    fn __omp_indexed(&self) -> (&Self, PhantomData<I>) {
        (self, PhantomData)
    }
}

impl<I, T: Index<I> + ?Sized> Indexed<I> for T {}

/// A type whose `Index` is a slice's, or a tile's.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot index this `{Self}`, which has an `Index` of its own",
    label = "the loop can tell which elements it uses only in a slice, array, `Vec` or `Mapped`",
    note = "index the field that holds the elements, or take a slice of them before the loop"
)]
pub trait PlainlyIndexed {
    /// One of its index types.
    type Index;
}

macro_rules! plainly_indexed {
    ($([$($generics:tt)*] $container:ty: $index:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> PlainlyIndexed for $container {
            type Index = $index;
        }
    )*};
}
plainly_indexed! {
    [T] [T]: usize;
    [T, const N: usize] [T; N]: usize;
    [T] Vec<T>: usize;
    [V: Sequence + ?Sized, S] Mapped<V, S>: usize;
    [T] Section<'_, T>: usize;
    [T] Tile<'_, T>: [usize; 2];
}

/// Takes the result of [`Indexed::__omp_indexed`].
pub fn plainly_indexed<C: PlainlyIndexed + ?Sized>(_: (&C, PhantomData<C::Index>)) {}

/// What [`Inherited`]'s methods return.
pub struct NotOverridden;

macro_rules! inherited {
    ($($method:ident(&$($mutable:ident)? $(, $argument:ty)*))*) => {
        /// Has the names of a slice's methods, for every type that dereferences to a container. With this trait in
        /// scope, a call reaches it just if the type has no such method of its own.
        pub trait Inherited<T> {$(
            /// See the trait.
            fn $method(&$($mutable)? self $(, _: $argument)*) -> NotOverridden {
                NotOverridden
            }
        )*}
    };
}
inherited! {
    len(&) is_empty(&) iter(&) windows(&, usize) chunks(&, usize) chunks_exact(&, usize)
    as_atomic(&mut) iter_mut(&mut) chunks_mut(&mut, usize) chunks_exact_mut(&mut, usize) tiles_mut(&mut, usize, [usize; 2])
}

impl<T, W: Deref<Target: Buf<T>> + ?Sized> Inherited<T> for W {}

/// The type of a call that reached [`Inherited`].
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot use this variable, whose type has its own way to iterate or to count",
    label = "the loop knows only those of a slice, array, `Vec` or `Mapped`",
    note = "name the field that holds the elements, or take a slice of them before the loop"
)]
pub trait IsInherited {}

#[diagnostic::do_not_recommend]
impl IsInherited for NotOverridden {}

/// No type has it.
#[diagnostic::on_unimplemented(
    message = "a parallel loop cannot iterate over this",
    label = "it takes a range, or a slice, array, `Vec` or `Mapped`",
    note = "if it dereferences to a slice, write `x.iter()` or `x.iter_mut()`"
)]
pub trait NeverIterable {}

/// No type has it.
#[diagnostic::on_unimplemented(
    message = "`atomic` cannot reach its target through a `{Self}`",
    note = "through a raw pointer, use `from_ptr` of an atomic integer; through a `Deref`, name the field that it leads to"
)]
pub trait NeverProjected {}

macro_rules! trusted {
    ($($kind:ident)*) => {$(
        impl As<$kind> {
            /// Takes the result of a method that the container is known to have.
            pub fn inherits<R>(self, _: R) {}
        }
    )*};
}
trusted!(Known ByValue);

impl As<Known> {
    /// Takes a value whose fields, or whose pointee, the language itself finds.
    pub fn projects<T: ?Sized>(self, _: &T) {}

    /// Takes a pointer that only one thread can have.
    pub fn is_exclusive<T: ?Sized>(self, _: &T) {}
}

impl As<Shared> {
    /// Never compiles.
    pub fn projects<T: NeverProjected + ?Sized>(self, _: &T) {}

    /// Never compiles: other threads may have the same raw pointer.
    pub fn is_exclusive<T: NeverProjected + ?Sized>(self, _: &T) {}
}

impl As<Unknown> {
    /// Takes the result of a method that the type must not have overridden.
    pub fn inherits<R: IsInherited>(self, _: R) {}

    /// Never compiles: threads would race in the type's `DerefMut`.
    pub fn projects<T: NeverProjected + ?Sized>(self, _: &T) {}

    /// Takes a smart pointer, whose `DerefMut` needs `&mut`.
    pub fn is_exclusive<T: ?Sized>(self, _: &T) {}
}

/// For each kind of [`Inspect`](super::dispatch::purpose::Inspect): the value as an integer; its length; and the
/// length below which indexing it cannot panic.
macro_rules! inspections {
    ($($kind:ident [$($element:ident)?] $bound:path: |$value:pat_param| $integer:expr, $len:expr, $is_slice:literal;)*) => {$(
        impl As<$kind> {
            /// The value, if it is an integer.
            #[inline]
            pub fn integer<$($element,)? V: $bound + ?Sized>(self, $value: &V) -> Option<i64> {
                $integer
            }

            /// Its length, if it has one.
            #[inline]
            pub fn len<$($element,)? V: $bound + ?Sized>(self, $value: &V) -> Option<i64> {
                $len
            }

            /// `Some` if it is a slice that has this element.
            #[inline]
            pub fn has<$($element,)? V: $bound + ?Sized>(self, value: &V, index: i64) -> Option<()> {
                ($is_slice && (0..self.len(value)?).contains(&index)).then_some(())
            }
        }
    )*};
}

/// Every type.
pub trait Anything {}
impl<T: ?Sized> Anything for T {}

inspections! {
    Known [] Integer: |_value| Some(_value.wide()), None, false;
    Slice [T] Buf<T>: |_value| None, Some(_value.view().len() as i64), true;
    Proxy [] Extent: |_value| None, Some(_value.extent() as i64), false;
    Unknown [] Anything: |_value| None, None, false;
}
