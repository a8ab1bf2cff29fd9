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
}

impl<F> As<Untouched, F> {
    /// Does nothing.
    ///
    /// # Safety
    /// None is needed: generated code calls every strategy alike.
    pub unsafe fn freeze<T: ?Sized>(&self, _: MapClause, _: &T) -> Result<Frozen<'static>, Error> {
        Ok(Frozen::default())
    }
}

/// Each row says which guard a strategy makes of a variable that is written.
macro_rules! written {
    ($($kind:ident[$($generics:tt)*]($variable:ty) -> $guard:ty = |$clause:pat_param, $it:ident| $body:expr;)*) => {$(
        impl<F> As<$kind, F> {
            /// Keeps a variable that is written. `ID` numbers the borrow.
            ///
            /// # Safety
            /// The guard is not forgotten.
            pub unsafe fn keep_mut<'a, const ID: usize, $($generics)*>(
                &self,
                $clause: MapClause,
                (_, $it): (Id<ID>, &'a mut $variable),
            ) -> Result<$guard, Error> {
                $body
            }
        }
    )*};
}

written! {
    Slice[T: 'a, B: BufMut<T> + ?Sized](B) -> Written<'a, [T], ID> =
        // SAFETY: the view is borrowed with `&mut` for `'a`, and the residency is the view's.
        |clause, buf| unsafe { Written::new(clause, buf.view_mut().raw()) };
    Memory[T](T) -> Written<'a, T, ID> =
        // SAFETY: the value is borrowed with `&mut` for `'a`, and no residency has it.
        |clause, value| unsafe { Written::new(clause, (value as *mut T, None)) };
    Vector[T](Vec<T>) -> Taken<'a, T> = |clause, vec| Taken::new(clause, vec);
    MappedSequence[V: Sequence + ?Sized, S: Storage](Mapped<V, S>) -> Passed<&'a mut Mapped<V, S>> =
        |clause, mapped| Passed::counting(clause, clause.part(mapped.slice(..).elements())?, mapped);
    MappedValue[V, S](Mapped<V, S>) -> Passed<&'a mut Mapped<V, S>> =
        |clause, mapped| Passed::counting(clause, clause.part(V::as_elements(mapped.raw().0))?, mapped);
    Untouched[T: ?Sized](T) -> Passed<&'a mut T> =
        |_, variable| Ok(Passed { variable, _refs: ScopeRefs::default() });
}

impl<'a, V: ?Sized, S> Passed<&'a mut Mapped<V, S>> {
    /// Counts a reference on each entry. `root` is the variable's value, or some of its elements.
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

/// Numbers a [`ScopeBorrow`](crate::mapped::ScopeBorrow).
pub struct Id<const ID: usize>;
