//! Chooses what a scope does with a variable from its type, as [`crate::launch::tiers`] does for a kernel.

use super::{
    Frozen, Leased, Passed, Start, Taken, Terms,
    tenancy::{Origin, Tenancy},
};
use crate::{
    Error,
    launch::tiers::tier,
    map::{Block, Map, Pointee},
    mapped::{Buf, BufMut, Element, Mapped, Storage, View},
};
use omp_device::{
    base::Access,
    capture::{Behind, Direct, Form, Probe},
};
use std::{marker::PhantomData, slice};

/// A slice of any kind.
#[derive(Default)]
pub struct Elements<F = Direct>(PhantomData<F>);

/// Any other value that maps.
#[derive(Default)]
pub struct Whole<F = Direct>(PhantomData<F>);

/// A `Vec`.
#[derive(Default)]
pub struct Vector<F>(PhantomData<F>);

/// A `Mapped`.
#[derive(Default)]
pub struct AlreadyMapped<F>(PhantomData<F>);

/// A variable that the scope leaves alone.
#[derive(Default)]
pub struct Untouched<F = Direct>(PhantomData<F>);

tier! {
    /// Slices that a scope reads.
    FreezeElements<T>::__omp_freeze -> Elements;
    [T, B: Buf<T> + ?Sized] &&Probe<B>;
}
tier! {
    /// Other values that map.
    FreezeWhole<M>::__omp_freeze -> Whole;
    [T: Map<M>, M] &Probe<T>;
}
tier! {
    /// The rest: a kernel that uses one reports the error.
    FreezeNothing::__omp_freeze -> Untouched;
    [T: ?Sized] Probe<T>;
}

impl Elements {
    /// Keeps a variable that is only read.
    pub fn freeze<'a, T: Map<M> + 'a, M>(
        self,
        terms: Terms,
        buf: &'a (impl Buf<T> + ?Sized),
    ) -> Result<Frozen<'a>, Error> {
        Frozen::new(terms, buf.view())
    }
}

impl Whole {
    /// Keeps what a variable points to. Its own bytes travel in each kernel's argument.
    pub fn freeze<T: Map<M>, M>(self, terms: Terms, value: &T) -> Result<Frozen<'_>, Error> {
        if T::IS_DEEP {
            Frozen::new(terms, View::from(slice::from_ref(value)))
        } else {
            Ok(Frozen::default())
        }
    }
}

impl Untouched {
    /// Does nothing.
    pub fn freeze<T: ?Sized>(self, _: Terms, _: &T) -> Result<Frozen<'static>, Error> {
        Ok(Frozen::default())
    }
}

/// Defines the lookup for written variables, as `$method`. An implicit lease must not change a type that the
/// host's statements could tell from the plain one, so the two lookups differ in their last steps.
macro_rules! lease_tiers {
    ($method:ident: $mapped:ident $mapped_reference:ident $vector:ident $vector_reference:ident $reference:ident $owner:ident) => {
        tier! {
            /// A `Mapped`.
            $mapped::$method -> AlreadyMapped<Direct>;
            [V: Storage] &&&&&&Probe<Mapped<V>>;
        }
        tier! {
            /// A reference to one.
            $mapped_reference::$method -> AlreadyMapped<Behind>;
            [V: Storage] &&&&&&Probe<&mut Mapped<V>>;
        }
        tier! {
            /// A `Vec`.
            $vector::$method -> Vector<Direct>;
            [T] &&&&&&Probe<Vec<T>>;
        }
        tier! {
            /// A reference to one.
            $vector_reference::$method -> Vector<Behind>;
            [T] &&&&&&Probe<&mut Vec<T>>;
        }
        tier! {
            /// A reference to another kind of slice.
            $reference<T>::$method -> Elements<Behind>;
            [T, B: BufMut<T> + ?Sized] &&&&Probe<&mut B>;
        }
        tier! {
            /// Another kind of slice.
            $owner<T>::$method -> Elements<Direct>;
            [T, B: BufMut<T> + ?Sized] &&&Probe<B>;
        }
    };
}
lease_tiers!(__omp_lease: LeaseMapped LeaseMappedReference LeaseVec LeaseVecReference LeaseReference LeaseOwner);
lease_tiers!(__omp_borrow: BorrowMapped BorrowMappedReference BorrowVec BorrowVecReference BorrowReference BorrowOwner);

tier! {
    /// A reference to a number or the like.
    LeaseNothingBehind::__omp_lease -> Untouched<Behind>;
    [T: Copy] &&&Probe<&mut T>;
}
tier! {
    /// A reference to any other value in a clause.
    LeaseWholeReference::__omp_lease -> Whole<Behind>;
    [T] &&Probe<&mut T>;
}
tier! {
    /// Numbers and the like stay as they are, so that the host can go on computing with them.
    LeaseNothing::__omp_lease -> Untouched<Direct>;
    [T: Copy] &Probe<T>;
}
tier! {
    /// Any other value in a clause.
    LeaseWhole::__omp_lease -> Whole<Direct>;
    [T] Probe<T>;
}
tier! {
    /// An array that no clause names.
    BorrowArray::__omp_borrow -> Untouched<Direct>;
    [T, const N: usize] &&&&&Probe<[T; N]>;
}
tier! {
    /// Any other reference that no clause names.
    BorrowOtherReference::__omp_borrow -> Untouched<Behind>;
    [T, const N: usize] &&&&&Probe<&mut [T; N]>;
}
tier! {
    /// As above.
    BorrowLastReference::__omp_borrow -> Untouched<Behind>;
    [T: ?Sized] &&Probe<&mut T>;
}
tier! {
    /// Any other value that no clause names.
    BorrowOther::__omp_borrow -> Untouched<Direct>;
    [T: ?Sized] Probe<T>;
}

/// Where the scope may assign the variable itself, as `swap(&mut u, &mut next)` does, a reference must stay the
/// variable that it is. Lookup tries this before [`NotRebound`].
pub trait Rebound {
    /// Picks the marker for a variable that is borrowed as `&mut variable`.
    #[inline]
    fn __omp_rebound<K>(&self, _: K) -> Untouched<Direct> {
        Untouched::default()
    }
}

impl<V: Storage> Rebound for &Probe<&mut Mapped<V>> {}
impl<T: ?Sized> Rebound for &Probe<&T> {}

/// Other variables keep their marker. A reference among them becomes a lease, which cannot be swapped with another.
pub trait NotRebound {
    /// See [`Rebound`].
    #[inline]
    fn __omp_rebound<K: Rebinding>(&self, marker: K) -> K::Marker {
        let _ = marker;
        K::Marker::default()
    }
}

impl<T: ?Sized> NotRebound for Probe<T> {}

/// The marker to use when a variable is borrowed as `&mut variable`, whatever its type.
pub trait Rebinding {
    /// See the trait.
    type Marker: Default;
}

macro_rules! rebindings {
    ($($from:ty => $to:ty,)*) => {$(
        impl Rebinding for $from {
            type Marker = $to;
        }
    )*};
}
rebindings! {
    AlreadyMapped<Direct> => Self,
    Vector<Direct> => Self,
    Vector<Behind> => Elements<Behind>,
    Elements<Direct> => Self,
    Elements<Behind> => Self,
    Whole<Direct> => Self,
    Whole<Behind> => Untouched<Direct>,
    Untouched<Direct> => Self,
    Untouched<Behind> => Untouched<Direct>,
}

macro_rules! seen {
    ($($marker:ident)*) => {$(
        impl<F: Form> $marker<F> {
            /// Dereferences to what the code in the scope sees of the variable.
            #[inline]
            pub fn see<R>(&self, lent: R) -> F::Seen<R> {
                F::see(lent)
            }
        }
    )*};
}
seen!(Elements Whole Vector AlreadyMapped Untouched);

impl<F> Elements<F> {
    /// Keeps a variable that is written.
    pub fn lease<'a, const ID: usize, T: Map<M> + 'a, M>(
        &self,
        terms: Terms,
        (_, buf): (Id<ID>, &'a mut (impl BufMut<T> + ?Sized)),
    ) -> Result<Leased<'a, [T], ID>, Error> {
        // SAFETY: the view is borrowed with `&mut` for `'a`.
        unsafe { Leased::new(terms, buf.view_mut().raw()) }
    }
}

impl<F> Whole<F> {
    /// Keeps a variable that is written.
    pub fn lease<'a, const ID: usize, T: Map<M>, M>(
        &self,
        terms: Terms,
        (_, value): (Id<ID>, &'a mut T),
    ) -> Result<Leased<'a, T, ID>, Error> {
        // SAFETY: the value is borrowed with `&mut` for `'a`, and no home has it.
        unsafe { Leased::new(terms, (value as *mut T, None)) }
    }
}

impl<F> Vector<F> {
    /// Keeps a variable that is written.
    pub fn lease<'a, const ID: usize, T: Map<M>, M>(
        &self,
        terms: Terms,
        (_, vec): (Id<ID>, &'a mut Vec<T>),
    ) -> Result<Taken<'a, T>, Error> {
        Taken::new(terms, vec)
    }
}

impl<F> AlreadyMapped<F> {
    /// Counts a reference on a variable that is written.
    pub fn lease<'a, const ID: usize, V: Storage, M>(
        &self,
        terms: Terms,
        (_, variable): (Id<ID>, &'a mut Mapped<V>),
    ) -> Result<Passed<'a, Mapped<V>>, Error>
    where
        Element<V>: Map<M>,
    {
        let (data, home) = variable.raw();
        let root = terms.part(Block::of(Pointee::elements(data)))?;
        let tenancy = match home.filter(|_| terms.start == Start::Eager) {
            // SAFETY: it is borrowed for now, and has a home, so the tenancy holds nothing but counts.
            Some(home) => unsafe { Tenancy::new(&terms, root, Some((home, Origin::Found)), Access::Write) }?,
            None => Tenancy::default(),
        };
        Ok(Passed { variable, _tenancy: tenancy })
    }
}

impl<F> Untouched<F> {
    /// Does nothing.
    pub fn lease<'a, const ID: usize, T: ?Sized>(
        &self,
        _: Terms,
        (_, variable): (Id<ID>, &'a mut T),
    ) -> Result<Passed<'a, T>, Error> {
        Ok(Passed { variable, _tenancy: Tenancy::default() })
    }
}

/// Numbers a lease.
pub struct Id<const ID: usize>;

/// The traits above, without names that could hide a user's.
pub mod lookups {
    pub use super::{
        BorrowArray as _, BorrowLastReference as _, BorrowMapped as _, BorrowMappedReference as _,
        BorrowOther as _, BorrowOtherReference as _, BorrowOwner as _, BorrowReference as _, BorrowVec as _,
        BorrowVecReference as _, FreezeElements as _, FreezeNothing as _, FreezeWhole as _, LeaseMapped as _,
        LeaseMappedReference as _, LeaseNothing as _, LeaseNothingBehind as _, LeaseOwner as _,
        LeaseReference as _, LeaseVec as _, LeaseVecReference as _, LeaseWhole as _,
        LeaseWholeReference as _, NotRebound as _, Rebound as _,
    };
}
