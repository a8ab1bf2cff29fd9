//! Has rustc prove what the macros assume of a variable's type.
//!
//! The macros replace `x[i]`, `x.len()` and `x.iter_mut()` with operations on `x`'s elements. That is right only if
//! the user's code means the slice's own, and not those of a type that dereferences to one. Generated code calls
//! these functions under `if false`, and words the error itself if a [`Verdict`] is against it.

use super::dispatch::{As, ByValue, Dispatch, Known, Probe, Shared, Slice, Unknown, table};
use crate::mapped::{Buf, Mapped, Sequence};
use omp_device::{
    iter::tiles::Tile,
    number::Integer,
    ownership::{offsets::Table, section::Section},
    sync::atomic::Word,
};
use question::*;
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

/// A type whose `Index` is a slice's, a tile's or an ndarray's.
pub trait PlainlyIndexed {
    /// One of its index types.
    type Index;
}

macro_rules! plainly_indexed {
    ($([$($generics:tt)*] $container:ty: $index:ty;)*) => {$(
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

/// Borrows a variable, or what it refers to if it is a `&`.
pub trait Reborrow {
    /// The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_shared(&self) -> &Self {
        self
    }
}

impl<T: ?Sized> Reborrow for T {}

/// Gives a header that has been refused a type, so that rustc reports nothing more of it.
pub trait Refused {
    /// As [`IntoSource::__omp_source`](super::target::IntoSource::__omp_source).
    fn __omp_source<S>(&self) -> S {
        unreachable!("the program has not compiled")
    }
}

impl<I: Iterator> Refused for I {}
/// Whether a check passes, for a variable of type `T`.
pub struct Verdict<T: ?Sized, const IS_SUPPORTED: bool>(PhantomData<fn(&T)>);

impl<T: ?Sized, const IS_SUPPORTED: bool> Default for Verdict<T, IS_SUPPORTED> {
    #[inline(always)]
    fn default() -> Self {
        Verdict(PhantomData)
    }
}

impl<T: ?Sized> Verdict<T, true> {
    /// `value`.
    #[inline(always)]
    pub fn pass<V>(self, value: V) -> V {
        value
    }
}

impl<T: ?Sized> Verdict<T, false> {
    /// Something whose type rustc cannot infer, and so does not complain of.
    pub fn pass<V, Unknown>(self, _: V) -> Unknown {
        unreachable!("the program has not compiled")
    }
}

macro_rules! verdicts {
    ($($kind:ident: $is_supported:literal),*) => {$(
        impl As<$kind> {
            /// This strategy, as the answer to a check.
            pub fn verdict<T: ?Sized>(self, _: &T) -> Verdict<T, $is_supported> {
                Verdict::default()
            }
        }
    )*};
}
verdicts!(Known: true, ByValue: true, Unknown: false);

/// What generated code can ask, besides the [purposes](super::dispatch::purpose) of captures.
pub mod question {
    /// Whether the result of [`Indexed::__omp_indexed`](super::Indexed::__omp_indexed) is a known container.
    pub enum Indexing {}
    /// Whether the result of `inherits` shows that a method is a known container's.
    pub enum Inheriting {}
    /// Whether many iterations can have one item.
    pub enum Repeating {}
    /// Whether a value can pass through an atomic integer.
    pub enum Exchanging {}
    /// Whether a variable is an array, whose marks can be on the stack.
    pub enum Marking {}
    /// Whether a variable is a `&`, which may stand for the user's `&mut`.
    pub enum Declared {}
    /// Whether a variable is one of ndarray's arrays, on which a header calls a method.
    pub enum Receiver {}
    /// Which type an error should name for a container.
    pub enum Naming {}
    /// Whether a variable that a kernel only indexes is one of ndarray's arrays, for which any view of it will do.
    pub enum OnlyIndexed {}
    /// Whether a value is a primitive integer.
    pub enum AsInteger {}
    /// Whether a value is a slice, whose length tells which indices would panic.
    pub enum AsSlice {}
    /// Whether the language itself finds a type's fields, so that different names mean different memory. A `Deref` can
    /// lead anywhere.
    pub enum Lookup {}
}

table! {
    [C: PlainlyIndexed<Index = I> + ?Sized, I] &Probe<Indexing, (&C, PhantomData<I>)> => Known;
    [T] Probe<Indexing, T> => Unknown;
    [] &Probe<Inheriting, NotOverridden> => Known;
    [T] Probe<Inheriting, T> => Unknown;
    [T: Copy] &Probe<Repeating, T> => Known;
    [T] Probe<Repeating, T> => Unknown;
    [T: Word] &Probe<Exchanging, T> => Known;
    [T] Probe<Exchanging, T> => Unknown;
    [T, const N: usize] &Probe<Marking, [T; N]> => Known;
    [T: ?Sized] Probe<Marking, T> => Unknown;
    [T: ?Sized] &Probe<Declared, &T> => Shared;
    [T: ?Sized] Probe<Declared, T> => Unknown;
    [T: ?Sized] Probe<Receiver, T> => Unknown;
    [V: ?Sized, S] &Probe<Naming, &mut Mapped<V, S>> => PhantomData<V>;
    [V: ?Sized, S] &Probe<Naming, &Mapped<V, S>> => PhantomData<V>;
    [V: ?Sized, S] &Probe<Naming, Mapped<V, S>> => PhantomData<V>;
    [T: ?Sized] Probe<Naming, T> => PhantomData<T>;
    [T: ?Sized] Probe<OnlyIndexed, T> => Unknown;
    [I: Integer] &Probe<AsInteger, I> => Known;
    [T: ?Sized] Probe<AsInteger, T> => Unknown;
    [T, B: Buf<T> + ?Sized] &Probe<AsSlice, B>, T => Slice;
    [T: ?Sized] Probe<AsSlice, T> => Unknown;
    [T: Deref + ?Sized] &&&Probe<Lookup, &T> => Unknown;
    [T: Deref + ?Sized] &&&Probe<Lookup, &mut T> => Unknown;
    [T: ?Sized] &&Probe<Lookup, &T> => Known;
    [T: ?Sized] &&Probe<Lookup, &mut T> => Known;
    [T: Deref + ?Sized] &Probe<Lookup, T> => Unknown;
    [T: ?Sized] Probe<Lookup, T> => Known;
}

// SAFETY: its `Deref` gives the same value every time.
#[diagnostic::do_not_recommend]
unsafe impl<V: Table + ?Sized, S> Table for Mapped<V, S>
where
    Self: Deref<Target = V>,
{
    type Item = V::Item;
    #[inline]
    fn available(&self) -> (&[V::Item], usize) {
        V::available(self)
    }
}

/// No type has it.
#[diagnostic::on_unimplemented(
    message = "`atomic` cannot reach its target through a `{Self}`",
    note = "through a raw pointer, use `from_ptr` of an atomic integer; through a `Deref`, name the field that it leads to"
)]
pub trait NeverProjected {}

impl As<ByValue> {
    /// Takes the result of a method that the container is known to have.
    pub fn inherits<R>(self, _: R) -> NotOverridden {
        NotOverridden
    }
}

impl As<Known> {
    /// Takes the result of a method that the container is known to have.
    pub fn inherits<R>(self, _: R) -> NotOverridden {
        NotOverridden
    }

    /// The value, since it is an integer.
    #[inline]
    pub fn integer(self, value: &impl Integer) -> Option<i64> {
        Some(value.wide())
    }

    /// The items of `for x in source`.
    #[inline]
    pub fn items<S>(self, space: S) -> S {
        space
    }
    /// Takes a value whose fields, or whose pointee, the language itself finds.
    pub fn projects<T: ?Sized>(self, _: &T) {}

    /// Takes a pointer that only one thread can have.
    pub fn is_exclusive<T: ?Sized>(self, _: &T) {}
}

impl<T: ?Sized> As<PhantomData<T>> {
    /// Gives a check the type.
    pub fn never<'a>(self) -> &'a T {
        unreachable!("checks are not evaluated")
    }
}

impl As<Slice> {
    /// `Some` if the slice has this element.
    #[inline]
    pub fn has<T>(self, slice: &(impl Buf<T> + ?Sized), index: i64) -> Option<()> {
        (0..slice.view().len() as i64).contains(&index).then_some(())
    }
}

impl As<Shared> {
    /// The variable in the type that the user gave it.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "it is behind a `&`")]
    pub fn as_declared<'a, 'b, T: ?Sized>(self, variable: &'a &'b T) -> &'a &'b mut T {
        // SAFETY: the two references have one layout, and behind a `&` a `&mut` allows only what a `&` does.
        unsafe { &*std::ptr::from_ref(variable).cast() }
    }

    /// Never compiles.
    pub fn projects<T: NeverProjected + ?Sized>(self, _: &T) {}

    /// Never compiles: other threads may have the same raw pointer.
    pub fn is_exclusive<T: NeverProjected + ?Sized>(self, _: &T) {}
}

impl As<Unknown> {
    /// The result of a method that the type may have overridden.
    pub fn inherits<R>(self, result: R) -> R {
        result
    }

    /// For a header that a check refuses.
    pub fn items<S>(self, space: S) -> S {
        space
    }

    /// The variable itself.
    #[inline(always)]
    pub fn as_declared<T: ?Sized>(self, variable: &T) -> &T {
        variable
    }

    /// The other strategy.
    #[inline(always)]
    pub fn or<S>(self, other: S) -> S {
        other
    }

    /// The receiver itself.
    #[inline(always)]
    pub fn receiver<R>(self, receiver: R) -> R {
        receiver
    }

    /// Never compiles: threads would race in the type's `DerefMut`.
    pub fn projects<T: NeverProjected + ?Sized>(self, _: &T) {}

    /// Takes a smart pointer, whose `DerefMut` needs `&mut`.
    pub fn is_exclusive<T: ?Sized>(self, _: &T) {}

    /// Nothing, since the value is no integer.
    #[inline]
    pub fn integer<V: ?Sized>(self, _: &V) -> Option<i64> {
        None
    }

    /// Nothing, since the value is no slice.
    #[inline]
    pub fn has<V: ?Sized>(self, _: &V, _index: i64) -> Option<()> {
        None
    }
}
