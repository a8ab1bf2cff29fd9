//! Tells from an operand's type whether an operation on it may run the user's code.
//!
//! A loop's footprint needs values such as `a.len() / 2` before the loop starts. If `len` or `/` is the user's own,
//! evaluating that once more could print a line, say, that the serial program does not.

use super::dispatch::{As, Dispatch, Known, Probe, Unknown, table};
use crate::mapped::{Buf, Mapped};
use omp_device::{
    iter::tiles::Tile,
    ownership::{
        footprint::purity::{Impure, Pure},
        section::Section,
    },
};
use operation::*;
use std::{
    mem::ManuallyDrop,
    ops::{Deref, Range},
    rc::Rc,
    sync::Arc,
};

/// What generated code can ask about.
pub mod operation {
    /// An operator, or a method of numbers such as `min`.
    pub enum Arithmetic {}
    /// `[..]`, `len` or `is_empty`.
    pub enum Length {}
    /// `shape`, `nrows` and their like.
    pub enum Shape {}
    /// `*x`
    pub enum Pointee {}
    /// `x.field`
    pub enum Member {}
    /// A call of the first of two functions, of which the second is a query routine.
    pub enum Routine {}
    /// The end of a struct that the value makes.
    pub enum Dropping {}

    /// Gives a probe the type of a field that cannot be borrowed, as it may be packed.
    pub fn pointee<'a, T: ?Sized>(_: *const T) -> &'a T {
        unreachable!("operands are not evaluated")
    }
}

/// One of std's pointers, or ours.
pub trait Pointer: Deref {}

impl<T: ?Sized> Pointer for &T {}
impl<T: ?Sized> Pointer for &mut T {}
impl<T: ?Sized> Pointer for Box<T> {}
impl<T: ?Sized> Pointer for Rc<T> {}
impl<T: ?Sized> Pointer for Arc<T> {}
impl<T: ?Sized> Pointer for ManuallyDrop<T> {}
impl<V: ?Sized, S> Pointer for Mapped<V, S> where Self: Deref {}

/// A type on which the operation `O` is the language's, std's, ndarray's or ours.
pub trait Builtin<O> {}

impl<O, P: Pointer<Target: Builtin<O>>> Builtin<O> for P {}

macro_rules! builtin {
    ($operation:ident: $($(for[$($generics:tt)*])? ($operand:ty)),*) => {$(
        impl<$($($generics)*)?> Builtin<$operation> for $operand {}
    )*};
}
builtin!(Arithmetic: (u8), (u16), (u32), (u64), (u128), (usize), (i8), (i16), (i32), (i64), (i128), (isize));
builtin!(Arithmetic: (f32), (f64), (bool), (char));
builtin!(Length: for[T] ([T]), for[T, const N: usize] ([T; N]), for[T] (Vec<T>), (str), (String));
builtin!(Length: (Range<usize>), for[T] (Section<'_, T>), for[T] (Tile<'_, T>));
builtin!(Shape: for[T] (Tile<'_, T>));

table! {
    [T: Builtin<Arithmetic> + ?Sized] &Probe<Arithmetic, T> => Known;
    [T: ?Sized] Probe<Arithmetic, T> => Unknown;

    [T, B: Buf<T> + ?Sized] &&Probe<Length, B>, T => Known;
    [T: Builtin<Length> + ?Sized] &Probe<Length, T> => Known;
    [T: ?Sized] Probe<Length, T> => Unknown;

    [T: Builtin<Shape> + ?Sized] &Probe<Shape, T> => Known;
    [T: ?Sized] Probe<Shape, T> => Unknown;

    [P: Pointer] &Probe<Pointee, P> => Known;
    [T: ?Sized] Probe<Pointee, T> => Unknown;

    // A field is looked for through any number of `Deref`s, but never found in a slice.
    [P: Pointer<Target: Pointer<Target: Deref>>] &&&&&&&Probe<Member, P> => Unknown;
    [P: Pointer<Target: Pointer>] &&&&&&Probe<Member, P> => Known;
    [P: Pointer<Target: Deref<Target: Buf<E>>>, E] &&&&&Probe<Member, P>, E => Known;
    [P: Pointer<Target: Deref>] &&&&Probe<Member, P> => Unknown;
    [P: Pointer] &&&Probe<Member, P> => Known;
    [T: Deref<Target: Buf<E>> + ?Sized, E] &&Probe<Member, T>, E => Known;
    [T: Deref + ?Sized] &Probe<Member, T> => Unknown;
    [T: ?Sized] Probe<Member, T> => Known;

    [F] &Probe<Routine, (F, F)> => Known;
    [T] Probe<Routine, T> => Unknown;

    [T: Copy] &Probe<Dropping, T> => Known;
    [T] Probe<Dropping, T> => Unknown;
}

#[cfg(feature = "ndarray")]
mod arrays {
    use super::*;
    use ndarray::{ArrayBase, ArrayRef, RawData};

    builtin!(Length: for[S: RawData<Elem = A>, D, A] (ArrayBase<S, D, A>), for[A, D] (ArrayRef<A, D>));
    builtin!(Shape: for[S: RawData<Elem = A>, D, A] (ArrayBase<S, D, A>), for[A, D] (ArrayRef<A, D>));
    builtin!(Length: for[I] (ndarray::Dim<I>));
}

impl As<Known> {
    /// The operation runs none of the user's code.
    #[inline(always)]
    pub fn purity(self) -> Pure {
        Pure::default()
    }
}

impl As<Unknown> {
    /// It may.
    #[inline(always)]
    pub fn purity(self) -> Impure {
        Impure(())
    }
}
