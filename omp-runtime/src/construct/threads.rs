//! Has rustc prove that a kernel's threads may have what it captures.
//!
//! The rule is rayon's: what they read must be `Sync`, and what they write `Send`. Generated code asks
//! [`dispatch`](super::dispatch) about each capture, under `if false`.

use super::dispatch::{As, Known, Probe, Vouched, purpose::Threads};
use crate::{
    layout::HostOnly,
    mapped::{Mapped, Storage},
};
use bytemuck::Pod;
use omp_device::{
    iter::{Items, Reference, Steps},
    ownership::{
        Lent, RawSlice,
        capture::{
            Borrowed, BorrowedSection, DevicePointer, Exclusive, ExclusiveSection, Value, ValueOrOriginal,
        },
    },
    sync::{array_reduction::ArraySection, critical::KernelLock, reduction::Reducer},
};
use std::{cmp::Ordering, marker::PhantomData, mem::MaybeUninit, ops::Range, sync::Arc};

/// A field of a kernel's argument.
pub trait Capture {
    /// What it amounts to handing to other threads, which must be `Send`.
    type Sent;
    /// What must be `Send` and `Sync` all the same, if `Sent` is only [`KernelSafe<M>`].
    type Checked<M>;
}

/// As `&T`, but an error says that `T` is not `Sync`, and not that the reference is not `Send`.
pub struct Read<T: ?Sized>(PhantomData<*const T>);

// SAFETY: it holds nothing.
unsafe impl<T: ?Sized + Sync> Send for Read<T> {}

macro_rules! captures {
    ($([$($generics:tt)*] $capture:ty => $sent:ty;)*) => {$(
        impl<$($generics)*> Capture for $capture {
            type Sent = $sent;
            type Checked<M> = ();
        }
    )*};
}
captures! {
    [T] Value<'_, T> => Read<T>;
    [T] ValueOrOriginal<'_, T> => Read<T>;
    [T: ?Sized, F] Borrowed<'_, T, F> => Read<T>;
    [T] BorrowedSection<'_, T> => Read<T>;
    [T: ?Sized, F] Exclusive<'_, T, F> => Box<T>;
    [T] ExclusiveSection<'_, T> => T;
    [T, W] Lent<'_, RawSlice<T, W>> => (Read<T>, T);
    [R: Reference] Items<R> => R;
    [T, O, F] Reducer<T, O, F> => T;
    [T, O, F] (Reducer<T, O, F>, ArraySection) => T;
    [I] Steps<I> => ();
    [P] DevicePointer<P> => ();
    [] KernelLock => ();
}

/// A field of a type that derives `Map`. Its `Pod` parts get no exemption: a `PhantomData` of a raw pointer is `Pod`,
/// and is there to keep the type from other threads.
impl<T> Capture for PhantomData<T> {
    type Sent = (Read<T>, T);
    type Checked<M> = M;
}

/// Stands for a field of a type that derives `Map`.
pub fn field_of<T>() -> PhantomData<T> {
    PhantomData
}

/// The probe for a capture that has yet to be made.
#[inline(always)]
pub fn threads_probe<C>() -> Probe<Threads, C> {
    Probe::NEW
}

impl<C> Probe<Threads, C> {
    /// Gives the probe the type of `capture`.
    #[inline(always)]
    pub fn of(&self, capture: C) -> C {
        capture
    }
}

impl As<Known> {
    /// Compiles only if the threads may have the capture.
    pub fn share<C: Capture<Sent: Send>>(self, _: Probe<Threads, C>) {}
}

impl As<Vouched> {
    /// Takes a capture that is [`KernelSafe`].
    pub fn share<C>(self, _: Probe<Threads, C>) {}
}

/// A type that a kernel's threads may have, even if rustc cannot show it to be `Send` and `Sync`. Any thread can make a
/// `Pod` from bytes, and no kernel can use a [`HostOnly`], so that holds for those and for what is built of them. The
/// parameter keeps the implementations apart, and holds the types of the `Pod` parts.
///
/// # Safety
/// The type is `Send` and `Sync` but for such parts.
pub unsafe trait KernelSafe<M> {}

/// Marks the implementation for [`Pod`].
pub struct Plain<T>(T);

/// Marks all the others.
pub struct Composite<M>(M);

// SAFETY: a copy of its bytes is as good as the value.
unsafe impl<T: Pod> KernelSafe<Plain<T>> for T {}
// SAFETY: it holds only its elements. An array of `Pod` is `Pod`, and has that implementation alone.
unsafe impl<T: KernelSafe<Composite<M>>, M, const N: usize> KernelSafe<Composite<[M; 1]>> for [T; N] {}
// SAFETY: using or dropping it in a kernel panics, and leaves the value alone.
unsafe impl<T> KernelSafe<Composite<()>> for HostOnly<T> {}
// SAFETY: it is its value, and a residency, which locks.
unsafe impl<V: KernelSafe<M> + ?Sized, S: Storage, M> KernelSafe<Composite<(M,)>> for Mapped<V, S> {}

macro_rules! composites {
    ($([$($t:ident $(?$sized:ident)? $m:ident),*] $($composite:ty),*;)*) => {$(
        composites!(@each [$($t: KernelSafe<$m> $(+ ?$sized)?, $m,)*] ($($m,)*) $($composite),*);
    )*};
    (@each $generics:tt $markers:tt $($composite:ty),*) => {$( composites!(@one $generics $markers $composite); )*};
    (@one [$($generics:tt)*] $markers:tt $composite:ty) => {
        // SAFETY: it is `Send` and `Sync` if its parameters are.
        unsafe impl<$($generics)*> KernelSafe<Composite<$markers>> for $composite {}
    };
}
composites! {
    [] bool, char, Ordering, str, String;
    [A ?Sized MA] &A, &mut A, Box<A>, Arc<A>, Read<A>;
    [A MA] [A], Vec<A>, Option<A>, Range<A>, MaybeUninit<A>, (A,);
    [A MA, B MB] Result<A, B>, (A, B);
    [A MA, B MB, C MC] (A, B, C);
    [A MA, B MB, C MC, D MD] (A, B, C, D);
    [A MA, B MB, C MC, D MD, E ME] (A, B, C, D, E);
    [A MA, B MB, C MC, D MD, E ME, F MF] (A, B, C, D, E, F);
    [A MA, B MB, C MC, D MD, E ME, F MF, G MG] (A, B, C, D, E, F, G);
    [A MA, B MB, C MC, D MD, E ME, F MF, G MG, H MH] (A, B, C, D, E, F, G, H);
}
