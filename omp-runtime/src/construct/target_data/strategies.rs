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
    construct::dispatch::{As, MappedSequence, MappedValue, Memory, Slice, Untouched, Vector},
    layout::{HostSlice, Pointee},
    mapped::{Buf, BufMut, Mapped, Sequence, Storage, View},
};
use omp_device::ownership::Access;
use std::slice;

impl<F> As<Slice, F> {
    /// Keeps a slice that is only read.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn freeze<'a, T: 'a>(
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
    pub unsafe fn keep_mut<'a, const ID: usize, T: 'a>(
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
    pub unsafe fn freeze<'a, T>(&self, clause: MapClause, value: &'a T) -> Result<Frozen<'a>, Error> {
        let root = slice::from_ref(value);
        if clause.part(root)?.is_deep() {
            Frozen::new(clause, View::from(root))
        } else {
            Ok(Frozen::default())
        }
    }

    /// Keeps a value that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, T>(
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
    pub unsafe fn keep_mut<'a, const ID: usize, T>(
        &self,
        clause: MapClause,
        (_, vec): (Id<ID>, &'a mut Vec<T>),
    ) -> Result<Taken<'a, T>, Error> {
        Taken::new(clause, vec)
    }
}

impl<F> As<MappedSequence, F> {
    /// Counts a reference on a `Mapped` sequence that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, V: Sequence + ?Sized, S: Storage>(
        &self,
        clause: MapClause,
        (_, variable): (Id<ID>, &'a mut Mapped<V, S>),
    ) -> Result<Passed<&'a mut Mapped<V, S>>, Error> {
        Passed::counting(clause, clause.part(variable.slice(..).elements())?, variable)
    }
}

impl<F> As<MappedValue, F> {
    /// Counts a reference on any other `Mapped` that is written.
    ///
    /// # Safety
    /// The guard is not forgotten.
    pub unsafe fn keep_mut<'a, const ID: usize, V, S>(
        &self,
        clause: MapClause,
        (_, variable): (Id<ID>, &'a mut Mapped<V, S>),
    ) -> Result<Passed<&'a mut Mapped<V, S>>, Error> {
        Passed::counting(clause, clause.part(V::as_elements(variable.raw().0))?, variable)
    }
}

impl<'a, V: ?Sized, S> Passed<&'a mut Mapped<V, S>> {
    /// `root` is the variable's value, or some of its elements.
    fn counting(clause: MapClause, root: HostSlice, variable: &'a mut Mapped<V, S>) -> Result<Self, Error> {
        let (_, residency) = variable.raw();
        let refs = match residency.zip(Some(Origin::Found)).filter(|_| clause.start == Start::Eager) {
            // SAFETY: it is borrowed for now, and has a residency, so the result holds nothing but counts.
            found @ Some(_) => unsafe { ScopeRefs::new(&clause, root, found, Access::Write) }?,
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
    ) -> Result<Passed<&'a mut T>, Error> {
        Ok(Passed { variable, _refs: ScopeRefs::default() })
    }
}

/// Numbers a [`ScopeBorrow`](crate::mapped::ScopeBorrow).
pub struct Id<const ID: usize>;
