//! Chooses what to do with a variable from its type, which the macros cannot see.
//!
//! It works by autoref specialisation. Generated code calls `__omp_dispatch` on many references to a
//! `Probe<Purpose, T>`. Method lookup strips them one by one, so it takes the row of the table below that has the
//! most references and fits. The result is a strategy, [`As`], whose methods do the work. Most of those
//! lie beside what they serve, such as `target/strategies.rs` and `target_data/strategies.rs`.

use super::threads::{Capture, KernelSafe};
use crate::mapped::{Buf, BufMut, IsField, Mapped, Resident, Sequence, UniqueField};
use omp_device::{
    iter::{Copied, Space},
    ownership::{
        Writable,
        capture::{Behind, Direct, Exclusive, Form, Indirect},
    },
};
use purpose::*;
use std::{
    marker::PhantomData,
    ops::{Deref, Range, RangeFrom, RangeInclusive},
};

/// Stands for a variable's type, and for what is asked about it.
pub struct Probe<P, T: ?Sized>(PhantomData<P>, PhantomData<fn(&T)>);

/// The probe for `variable`, which it does not keep borrowed.
#[inline]
pub fn probe<P, T: ?Sized>(_variable: &T) -> Probe<P, T> {
    Probe::NEW
}

impl<P, T: ?Sized> Probe<P, T> {
    pub(super) const NEW: Self = Probe(PhantomData, PhantomData);
}

/// A row of the table. `Extra` holds the types that only its bounds name.
pub trait Dispatch<Extra> {
    /// An [`As`].
    type Strategy: Default;
    /// The odd name cannot collide with a user's methods.
    #[inline]
    fn __omp_dispatch(&self) -> Self::Strategy {
        Default::default()
    }
}

/// The strategy of kind `K`, for a variable that is the data or, if `F` is [`Behind`], a reference to it.
pub struct As<K, F = Direct>(PhantomData<(K, F)>);

impl<K, F> Default for As<K, F> {
    #[inline]
    fn default() -> Self {
        As(PhantomData)
    }
}

/// Declares types that are only names.
macro_rules! markers {
    ($($(#[$doc:meta])* $name:ident)*) => {$( $(#[$doc])* pub enum $name {} )*};
}

/// What generated code can ask.
pub mod purpose {
    markers! {
        /// How a kernel captures a variable that it only reads.
        Read
        /// How it captures one that one thread at a time writes.
        Write
        /// As `Write`, where the variable itself may be assigned.
        Rebind
        /// Whether a kernel's threads may have a capture.
        Threads
        /// How a scope keeps a variable that it only reads.
        Freeze
        /// For [`ScopeWrite`]: a `target_data` clause names the variable.
        Named
        /// For [`ScopeWrite`]: several kernels use it. The host's statements must not notice that it is kept.
        Reused
        /// Whether a variable whose fields a region names is a `Mapped`.
        Open
        /// Whether a value on the way to such a field has a `Deref`.
        Through
        /// What stands for such a field.
        Field
        /// Whether a variable is a `&mut`, a `&` or neither.
        Reference
        /// How a `move` closure takes a variable that it only reads.
        Move
        /// Whether a variable is one of the containers and ranges whose methods are known.
        Container
        /// Whether a field of a value, or what it points to, can be found without running the user's code.
        Project
    }

    /// How a scope keeps a variable that it writes, for the reason `R`. `F` is the form that a `&mut` gets if it is
    /// left alone: `Direct` where the variable itself may be assigned, as by `swap(&mut u, &mut next)`.
    pub struct ScopeWrite<R, F>(R, F);
}

markers! {
    /// The variable is copied, and keeps its type. For a kernel it goes into the argument.
    ByValue
    /// As `ByValue`, for a type that is not `Copy`.
    ByBits
    /// It is in memory, and keeps its type.
    Memory
    /// It is seen as a slice of its elements.
    Slice
    /// As `ByBits`, for a view that stands for a field.
    HeldValue
    /// As `Memory`, for a view that stands for a field or a parameter.
    HeldMemory
    /// A `Box`.
    Boxed
    /// A `Vec` that a scope takes.
    Vector
    /// A `Mapped` sequence, which a scope need not borrow.
    MappedSequence
    /// Any other `Mapped`.
    MappedValue
    /// It is left alone.
    Untouched
    /// A shared reference.
    Shared
    /// A type whose operations are the language's, std's or ours.
    Known
    /// A type that is not known to be `Send` and `Sync`, but is as good in a kernel.
    Vouched
    /// A type that may run the user's code.
    Unknown
}

macro_rules! table {
    ($([$($generics:tt)*] $probe:ty $(, $extra:ty)? => $kind:ty $(, $form:ty)? $(where [$($bounds:tt)*])?;)*) => {$(
        impl<$($generics)*> Dispatch<($($extra,)?)> for $probe $(where $($bounds)*)? {
            type Strategy = As<$kind $(, $form)?>;
        }
    )*};
}
pub(super) use table;

table! {
    [T, S: IsField, const N: usize] &&&&&&&Probe<Read, Mapped<[T; N], S>> => HeldMemory;
    [T, S: IsField] &&&&&&Probe<Read, Mapped<T, S>> => HeldValue;
    [T, S: IsField] &&&&&&Probe<Read, &Mapped<T, S>> => HeldMemory, Behind;
    [T, S: IsField] &&&&&&Probe<Read, &mut Mapped<T, S>> => HeldMemory, Behind;
    // `Default` is how a bound can say "up to 32".
    [T: Copy, const N: usize] &&&&&&Probe<Read, [T; N]> => ByValue where [[(); N]: Default];
    [T, const N: usize] &&&&&Probe<Read, [T; N]> => ByBits where [[(); N]: Default];
    [T, const N: usize] &&&&&Probe<Read, &[T; N]> => ByValue;
    [T, const N: usize] &&&&&Probe<Read, &mut [T; N]> => ByValue;
    [T] &&&&&Probe<Read, Vec<T>> => ByValue;
    [T] &&&&&Probe<Read, &Vec<T>> => ByValue;
    [T] &&&&&Probe<Read, &mut Vec<T>> => ByValue;
    [T, const N: usize] &&&&Probe<Read, [T; N]> => Memory;
    [T, B: Buf<T> + ?Sized] &&&Probe<Read, &B>, T => Slice, Behind;
    [T, B: Buf<T> + ?Sized] &&&Probe<Read, &mut B>, T => Slice, Behind;
    [T, B: Buf<T> + ?Sized] &&Probe<Read, B>, T => Slice;
    [T: Copy] &Probe<Read, T> => ByValue;
    [T: ?Sized] Probe<Read, T> => ByBits;

    // The last row is the first again, so that rustc's own error says what is not `Send` or `Sync`.
    [C: Capture<Sent: Send>] &&Probe<Threads, C> => Known;
    [C: Capture<Sent: KernelSafe<M>, Checked<M>: Send + Sync>, M] &Probe<Threads, C>, M => Vouched;
    [C] Probe<Threads, C> => Known;

    [T] &&&&&Probe<Write, Mapped<Vec<T>, UniqueField<'_, Vec<T>>>> => Slice;
    [T] &&&&&Probe<Write, &mut Mapped<Vec<T>, UniqueField<'_, Vec<T>>>> => Slice, Behind;
    [T] &&&&Probe<Write, Mapped<T, UniqueField<'_, T>>> => HeldMemory;
    [T] &&&&Probe<Write, &mut Mapped<T, UniqueField<'_, T>>> => HeldMemory, Behind;
    [T, const N: usize] &&&&Probe<Write, [T; N]> => Memory;
    [T, const N: usize] &&&&Probe<Write, &mut [T; N]> => Memory, Behind;
    [T, B: BufMut<T> + ?Sized] &&&Probe<Write, &mut B>, T => Slice, Behind;
    [T: ?Sized] &&Probe<Write, &mut T> => Memory, Behind;
    [T, B: BufMut<T> + ?Sized] &Probe<Write, B>, T => Slice;
    [T: ?Sized] Probe<Write, T> => Memory;

    // A reference is mapped as such, so that a change is noticed. An owner is a slice, which cannot be assigned.
    [T, const N: usize] &&Probe<Rebind, [T; N]> => Memory;
    [T: ?Sized] &&Probe<Rebind, &mut T> => Memory;
    [T: ?Sized] &&Probe<Rebind, &T> => Memory;
    [T, B: BufMut<T> + ?Sized] &Probe<Rebind, B>, T => Slice;
    [T: ?Sized] Probe<Rebind, T> => Memory;

    [T, B: Buf<T> + ?Sized] &&Probe<Freeze, B>, T => Slice;
    [T] &Probe<Freeze, T> => Memory;
    [T: ?Sized] Probe<Freeze, T> => Untouched;

    // A field's view has no residency if its struct is plain.
    [R, T] &&&&&&&&&Probe<ScopeWrite<R, Behind>, Mapped<Vec<T>, UniqueField<'_, Vec<T>>>> => Slice;
    [R, T] &&&&&&&&&Probe<ScopeWrite<R, Behind>, &mut Mapped<Vec<T>, UniqueField<'_, Vec<T>>>> => Slice, Behind;
    [R, T] &&&&&&&&&Probe<ScopeWrite<R, Behind>, Mapped<[T], UniqueField<'_, [T]>>> => Slice;
    // A reference that may be assigned stays the variable that it is, or becomes a `ScopeBorrow`, which cannot be
    // swapped.
    [R, V: ?Sized, S] &&&&&&&&&Probe<ScopeWrite<R, Direct>, &mut Mapped<V, S>> => Untouched;
    [R, T: ?Sized] &&&&&&&&&Probe<ScopeWrite<R, Direct>, &T> => Untouched;
    [R, T] &&&&&&&&&Probe<ScopeWrite<R, Direct>, &mut Vec<T>> => Slice, Behind;
    [R, F, V: Sequence + ?Sized, S] &&&&&&&&Probe<ScopeWrite<R, F>, Mapped<V, S>> => MappedSequence;
    [R, F, V, S] &&&&&&&Probe<ScopeWrite<R, F>, Mapped<V, S>> => MappedValue;
    [R, F, V: Sequence + ?Sized, S] &&&&&&&&Probe<ScopeWrite<R, F>, &mut Mapped<V, S>> => MappedSequence, Behind;
    [R, F, V, S] &&&&&&&Probe<ScopeWrite<R, F>, &mut Mapped<V, S>> => MappedValue, Behind;
    [R, F, T] &&&&&&&Probe<ScopeWrite<R, F>, Vec<T>> => Vector;
    [R, F, T] &&&&&&&Probe<ScopeWrite<R, F>, &mut Vec<T>> => Vector, Behind;
    [F, T, const N: usize] &&&&&&Probe<ScopeWrite<Reused, F>, [T; N]> => Untouched;
    [F, T, const N: usize] &&&&&&Probe<ScopeWrite<Reused, F>, &mut [T; N]> => Untouched, F;
    [R, F, T, B: BufMut<T> + ?Sized] &&&&&Probe<ScopeWrite<R, F>, &mut B>, T => Slice, Behind;
    [R, F, T, B: BufMut<T> + ?Sized] &&&&Probe<ScopeWrite<R, F>, B>, T => Slice;
    // Numbers and the like stay as they are, so that the host can go on computing with them.
    [F, T: Copy] &&&Probe<ScopeWrite<Named, F>, &mut T> => Untouched, F;
    [F, T: ?Sized] &&&Probe<ScopeWrite<Reused, F>, &mut T> => Untouched, F;
    [T] &&Probe<ScopeWrite<Named, Behind>, &mut T> => Memory, Behind;
    [T] &&Probe<ScopeWrite<Named, Direct>, &mut T> => Untouched;
    [F, T: Copy] &Probe<ScopeWrite<Named, F>, T> => Untouched;
    [F, T] Probe<ScopeWrite<Named, F>, T> => Memory;
    [F, T: ?Sized] Probe<ScopeWrite<Reused, F>, T> => Untouched;

    [T, S] &Probe<Open, Mapped<T, S>> => Known;
    [T, S] &Probe<Open, &Mapped<T, S>> => Known;
    [T, S] &Probe<Open, &mut Mapped<T, S>> => Known;
    [T: ?Sized] Probe<Open, T> => Unknown;

    [T: Deref] &&&Probe<Through, Box<T>> => Unknown;
    [T] &&Probe<Through, Box<T>> => Boxed;
    [T: Deref] &Probe<Through, T> => Unknown;
    [T] Probe<Through, T> => Known;

    // The host computes with what is `Copy`, and finds elements and methods through a `Deref`, so those keep their
    // types.
    [T, const N: usize] &&&&Probe<Field, [T; N]> => Untouched where [[(); N]: Default];
    [T, const N: usize] &&&Probe<Field, [T; N]> => Memory;
    [T] &&&Probe<Field, Vec<T>> => Memory;
    [T] &&&Probe<Field, Box<[T]>> => Boxed;
    [T: Deref] &&Probe<Field, T> => Untouched;
    [T: Copy] &Probe<Field, T> => Untouched;
    [T] Probe<Field, T> => Memory;

    [T: ?Sized] &Probe<Reference, &mut T> => Memory, Behind;
    [T: ?Sized] &Probe<Reference, &T> => Shared;
    [T: ?Sized] Probe<Reference, T> => Memory;

    [T: Copy] &Probe<Move, T> => ByValue;
    [T: ?Sized] Probe<Move, T> => Memory;

    [T, const N: usize] &&&&Probe<Container, [T; N]> => ByValue;
    [T] &&&&Probe<Container, Vec<T>> => ByValue;
    [I] &&&&Probe<Container, Range<I>> => Known;
    [I] &&&&Probe<Container, RangeInclusive<I>> => Known;
    [I] &&&&Probe<Container, RangeFrom<I>> => Known;
    [T, B: Buf<T> + ?Sized] &&&Probe<Container, B>, T => Known;
    [W: Writable] &&Probe<Container, &W> => Known;
    [W: Writable] &&Probe<Container, &mut W> => Known;
    [W: Writable] &Probe<Container, W> => Known;
    [T: ?Sized] Probe<Container, T> => Unknown;

    // A field is looked for through any number of `Deref`s.
    [T: Deref + ?Sized] &&&Probe<Project, Box<T>> => Unknown;
    [T: Deref + ?Sized] &&&Probe<Project, &mut T> => Unknown;
    [T: ?Sized] &&Probe<Project, Box<T>> => Known;
    [T: ?Sized] &&Probe<Project, &mut T> => Known;
    [T: ?Sized] &&Probe<Project, *mut T> => Shared;
    [T: Deref + ?Sized] &Probe<Project, T> => Unknown;
    [T: ?Sized] Probe<Project, T> => Known;
}

#[cfg(feature = "ndarray")]
table! {
    [A, D] &&&Probe<Field, ndarray::Array<A, D>> => Memory;
    [F, A, D] &&&&&&Probe<ScopeWrite<Reused, F>, ndarray::Array<A, D>> => Memory;
    [A, D] &&&&&&Probe<ScopeWrite<Reused, Behind>, &mut ndarray::Array<A, D>> => Memory, Behind;
}

impl<K: 'static, F: Form> As<K, F> {
    /// Dereferences to what the user's code sees of a variable that is `lent`.
    #[inline]
    pub fn see<R>(&self, lent: R) -> F::Seen<R> {
        F::see(lent)
    }

    /// Lends a local to the `critical` blocks of a `parallel_for`.
    #[inline]
    pub fn lend<T: ?Sized>(self, data: &mut T) -> Exclusive<'_, T, F> {
        // SAFETY: the borrow is exclusive, and on the device that runs the loop.
        unsafe { Exclusive::new(data) }
    }

    /// Whether the variable is a shared reference.
    #[inline]
    pub fn is_shared(self) -> bool {
        std::any::TypeId::of::<K>() == std::any::TypeId::of::<Shared>()
    }
}

impl As<ByValue> {
    /// A `move` closure's own copy.
    #[inline]
    pub fn take<T: Copy>(self, value: &T) -> Indirect<T> {
        Behind::see(*value)
    }

    /// `for x in array` gives the elements themselves, though the loop only borrows them.
    #[inline]
    pub fn items<S: Space>(self, space: S) -> Copied<S> {
        space.copied()
    }
}

impl<F: Form> As<Memory, F> {
    /// A `move` closure borrows what it would have moved: nothing else can use that afterwards.
    #[inline]
    pub fn take<T: ?Sized>(self, value: &T) -> &T {
        value
    }
}

/// Compiles only for what `map(alloc: ..)` takes.
#[inline]
pub fn resident(_: &(impl Resident + ?Sized)) {}
