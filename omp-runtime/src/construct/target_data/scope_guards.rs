//! What generated code holds for each variable of a scope, and what that gives back at the end.

use super::{
    MapClause,
    refs::{Origin, ScopeRefs},
};
use crate::{
    Error,
    layout::Pointee,
    mapped::{BufMut, Mapped, Residency, ScopeBorrow, TakenVec, View},
    mapping::EntryKind,
    or_panic,
};
use omp_device::ownership::Access;
use std::{cell::Cell, marker::PhantomData, mem, ptr::NonNull, sync::Arc, thread};

/// A variable that needs no write-back: one that is only read, a `Mapped`, or a plain value. `R` is its borrow.
#[derive(Default)]
pub struct Passed<R> {
    pub(super) variable: R,
    /// If the variable is written, these are only counts. It may be swapped or replaced meanwhile, and its entries
    /// retire by themselves.
    pub(super) _refs: ScopeRefs,
}

/// A variable that a scope only reads.
pub type Frozen<'a> = Passed<PhantomData<&'a ()>>;

impl<'a> Frozen<'a> {
    /// Keeps `view` mapped.
    pub(super) fn new<T>(clause: MapClause, view: View<'a, T>) -> Result<Self, Error> {
        let (elements, residency) = view.raw();
        let residency = residency.zip(Some(Origin::Found));
        // SAFETY: the view is borrowed for `'a`.
        let refs = unsafe { ScopeRefs::new(&clause, clause.part(elements)?, residency, Access::Read) }?;
        Ok(Passed { variable: PhantomData, _refs: refs })
    }
}

impl<T: ?Sized> Passed<&mut T> {
    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut T {
        self.variable
    }
}

impl<R> Passed<R> {
    /// Ends the scope.
    pub fn close(self) -> Result<(), Error> {
        Ok(())
    }
}

thread_local! {
    static IS_FAILING: Cell<bool> = const { Cell::new(false) };
}

/// The way out of a `fallible` region. It outlives the region's guards.
#[derive(Default)]
pub struct Exit;

impl Exit {
    /// The region is about to return `error`, so its guards need not panic over the same failure.
    pub fn fail(&self, error: Error) -> Error {
        IS_FAILING.set(true);
        error
    }
}

impl Drop for Exit {
    fn drop(&mut self) {
        IS_FAILING.set(false);
    }
}

fn raise(outcome: Result<(), Error>) {
    if !thread::panicking() && !IS_FAILING.get() {
        or_panic(outcome);
    }
}

/// A variable that a scope writes, and lends out as a `Mapped`.
pub struct Written<'a, T: ?Sized, const ID: usize> {
    mapped: Mapped<T, ScopeBorrow<'a, T, ID>>,
    clause: MapClause,
    refs: ScopeRefs,
    /// The residency, if the scope made it, and so owes the host its data. `None` too once that is done.
    made: Option<Arc<Residency>>,
}

impl<'a, T: ?Sized, const ID: usize> Written<'a, T, ID> {
    /// # Safety
    /// `data` is borrowed with `&mut` for `'a`, and `found` is its residency.
    pub(super) unsafe fn new(
        clause: MapClause,
        (data, found): (*mut T, Option<NonNull<Residency>>),
    ) -> Result<Self, Error>
    where
        T: Pointee,
    {
        let root = clause.part(T::as_elements(data))?;
        let made =
            found.is_none().then(|| Arc::new(Residency::of(root, clause.entry_origin(EntryKind::Borrowed))));
        let origin = if made.is_some() { Origin::Made } else { Origin::Found };
        let residency = found.or(made.as_deref().map(NonNull::from));
        // SAFETY: the caller has borrowed `data` for `'a`, which `Self` cannot outlive. The `Mapped` is lent out only
        // by `&mut self`, while `made` keeps a new residency alive.
        unsafe {
            let refs = ScopeRefs::new(&clause, root, residency.zip(Some(origin)), Access::Write)?;
            Ok(Written { mapped: Mapped::borrowing(data, residency), clause, refs, made })
        }
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut Mapped<T, ScopeBorrow<'a, T, ID>> {
        &mut self.mapped
    }

    fn write_back(&mut self) -> Result<(), Error> {
        let need = (self.clause.region.site, self.clause.item.download_reason());
        self.refs = ScopeRefs::default();
        // SAFETY: the data is still borrowed.
        self.made.take().map_or(Ok(()), |made| Ok(unsafe { made.use_all_on_host(Access::Read, need) }?))
    }

    /// Ends the scope.
    pub fn close(mut self) -> Result<(), Error> {
        self.write_back()
    }
}

/// A scope that is left early still gives its data back.
impl<T: ?Sized, const ID: usize> Drop for Written<'_, T, ID> {
    fn drop(&mut self) {
        raise(self.write_back());
    }
}

/// What the body of a `#[target] fn` sees of a `&mut [T]` parameter.
pub type Parameter<'a, T> = Mapped<[T], ScopeBorrow<'a, [T], 0>>;

/// Gives a view the type of a parameter.
#[inline]
pub fn parameter<'a, T>(buf: &'a mut (impl BufMut<T> + ?Sized)) -> Parameter<'a, T> {
    let (data, residency) = buf.view_mut().raw();
    // SAFETY: the data and the residency are those of a view that borrows `buf` with `&mut` for `'a`.
    unsafe { Mapped::borrowing(data, residency) }
}

/// A `Vec` that a scope has taken, so that two can be swapped. The variable gets back whichever is here at the end.
pub struct Taken<'a, T> {
    mapped: Option<TakenVec<T>>,
    variable: &'a mut Vec<T>,
    clause: MapClause,
}

impl<'a, T> Taken<'a, T> {
    pub(super) fn new(clause: MapClause, variable: &'a mut Vec<T>) -> Result<Self, Error> {
        let root = clause.part(variable.as_slice())?;
        let mapped = TakenVec::take(mem::take(variable), root, clause.entry_origin(EntryKind::Borrowed));
        let residency = mapped.raw().1.map(|residency| (residency, Origin::Made));
        let taken = Taken { mapped: Some(mapped), variable, clause };
        // SAFETY: the `Mapped` owns the data. It made every entry that it has, so none needs holding.
        unsafe { ScopeRefs::new(&clause, root, residency, Access::Write) }?;
        Ok(taken)
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut TakenVec<T> {
        self.mapped.as_mut().expect("it is there until the scope ends")
    }

    fn put_back(&mut self) -> Result<(), Error> {
        let Some(mapped) = self.mapped.take() else { return Ok(()) };
        let (elements, outcome) = mapped.give_back(self.clause.region.site);
        *self.variable = elements;
        outcome
    }

    /// Ends the scope.
    pub fn close(mut self) -> Result<(), Error> {
        self.put_back()
    }
}

impl<T> Drop for Taken<'_, T> {
    fn drop(&mut self) {
        raise(self.put_back());
    }
}
