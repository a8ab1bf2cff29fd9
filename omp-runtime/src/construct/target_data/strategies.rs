//! What a scope does with a variable, for each strategy that [`dispatch`](crate::construct::dispatch) can choose.
//!
//! Every function here returns a guard, and is unsafe for the same reason: the table knows the borrowed data until
//! the guard is closed or dropped, so the guard must not be forgotten.

use super::{
    Frozen, MapClause, Passed, Start, Taken, Written,
    refs::{Origin, ScopeRefs},
};
use crate::{
    Error,
    construct::dispatch::{AlreadyMapped, As, Memory, Slice, Untouched, Vector},
    map::{HostSlice, Map, Pointee},
    mapped::{Buf, BufMut, Element, Mapped, Storage, View},
};
use omp_device::ownership::Access;
use std::slice;

impl<F> As<Slice, F> {
    /// Keeps a slice that is only read.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn freeze<'a, T: Map<M> + 'a, M>(
        &self,
        clause: MapClause,
        buf: &'a (impl Buf<T> + ?Sized),
    ) -> Result<Frozen<'a>, Error> {
        Frozen::new(clause, buf.view())
    }

    /// Keeps a slice that is written. `ID` numbers the borrow.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, T: Map<M> + 'a, M>(
        &self,
        clause: MapClause,
        (_, buf): (Id<ID>, &'a mut (impl BufMut<T> + ?Sized)),
    ) -> Result<Written<'a, [T], ID>, Error> {
        // SAFETY: the view is borrowed with `&mut` for `'a`, and the residency is the view's.
        unsafe { Written::new(clause, buf.view_mut().raw()) }
    }
}

impl<F> As<Memory, F> {
    /// Keeps what a value points to. Its own bytes travel in each kernel's argument.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn freeze<'a, T: Map<M>, M>(
        &self,
        clause: MapClause,
        value: &'a T,
    ) -> Result<Frozen<'a>, Error> {
        if T::IS_DEEP {
            Frozen::new(clause, View::from(slice::from_ref(value)))
        } else {
            Ok(Frozen::default())
        }
    }

    /// Keeps a value that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, T: Map<M>, M>(
        &self,
        clause: MapClause,
        (_, value): (Id<ID>, &'a mut T),
    ) -> Result<Written<'a, T, ID>, Error> {
        // SAFETY: the value is borrowed with `&mut` for `'a`, and no residency has it.
        unsafe { Written::new(clause, (value as *mut T, None)) }
    }
}

impl<F> As<Vector, F> {
    /// Keeps a `Vec` that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, T: Map<M>, M>(
        &self,
        clause: MapClause,
        (_, vec): (Id<ID>, &'a mut Vec<T>),
    ) -> Result<Taken<'a, T>, Error> {
        Taken::new(clause, vec)
    }
}

impl<F> As<AlreadyMapped, F> {
    /// Counts a reference on a `Mapped` that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, V: Storage, M>(
        &self,
        clause: MapClause,
        (_, variable): (Id<ID>, &'a mut Mapped<V>),
    ) -> Result<Passed<'a, Mapped<V>>, Error>
    where
        Element<V>: Map<M>,
    {
        let (data, residency) = variable.raw();
        let root = clause.part(HostSlice::of(Pointee::elements(data)))?;
        let refs = match residency.filter(|_| clause.start == Start::Eager) {
            Some(residency) => {
                // SAFETY: it is borrowed for now, and has a residency, so the result holds nothing but counts.
                unsafe { ScopeRefs::new(&clause, root, Some((residency, Origin::Found)), Access::Write) }?
            }
            None => ScopeRefs::default(),
        };
        Ok(Passed { variable, _refs: refs })
    }
}

impl<F> As<Untouched, F> {
    /// Does nothing.
    ///
    /// # Safety
    /// None is needed: generated code calls every strategy alike.
    pub unsafe fn freeze<T: ?Sized>(&self, _: MapClause, _: &T) -> Result<Frozen<'static>, Error> {
        Ok(Frozen::default())
    }

    /// Does nothing.
    ///
    /// # Safety
    /// None is needed: generated code calls every strategy alike.
    pub unsafe fn keep_mut<'a, const ID: usize, T: ?Sized>(
        &self,
        _: MapClause,
        (_, variable): (Id<ID>, &'a mut T),
    ) -> Result<Passed<'a, T>, Error> {
        Ok(Passed { variable, _refs: ScopeRefs::default() })
    }
}

/// Numbers a [`ScopeBorrow`](crate::mapped::ScopeBorrow).
pub struct Id<const ID: usize>;
