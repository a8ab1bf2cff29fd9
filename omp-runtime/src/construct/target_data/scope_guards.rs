//! What generated code holds for each variable of a scope, and what that gives back at the end.

use super::{
    MapClause,
    refs::{Origin, ScopeRefs},
};
use crate::{
    Error,
    map::{Block, Map, Pointee},
    mapped::{BufMut, Lease, LeasedVec, Mapped, Residency, View},
    mapping::EntryKind,
    or_panic,
};
use omp_device::ownership::Access;
use std::{cell::Cell, marker::PhantomData, mem, ptr::NonNull, thread};

/// A variable that a scope only reads.
#[derive(Default)]
pub struct Frozen<'a>(
    #[expect(dead_code, reason = "held until it is dropped")] ScopeRefs,
    PhantomData<&'a ()>,
);

impl<'a> Frozen<'a> {
    /// Keeps `view` mapped.
    pub(super) fn new<T: Map<M>, M>(clause: MapClause, view: View<'a, T>) -> Result<Self, Error> {
        let (elements, home) = view.raw();
        let (root, home) = (clause.part(Block::of(elements))?, home.map(|home| (home, Origin::Found)));
        // SAFETY: the view is borrowed for `'a`.
        Ok(Frozen(unsafe { ScopeRefs::new(&clause, root, home, Access::Read) }?, PhantomData))
    }

    /// Ends the scope.
    pub fn close(self) -> Result<(), Error> {
        Ok(())
    }
}

/// Data that a scope writes, and what the scope owes it at the end.
struct WriteBack {
    clause: MapClause,
    root: Block,
    refs: ScopeRefs,
    home: NonNull<Residency>,
    /// The home, if the scope made it. `None` too once it is done.
    made: Option<NonNull<Residency>>,
}

impl WriteBack {
    /// # Safety
    /// `all` is borrowed with `&mut` for as long as the result lasts, and `home` is its own.
    unsafe fn new(
        clause: MapClause,
        all: Block,
        home: Option<NonNull<Residency>>,
    ) -> Result<WriteBack, Error> {
        let root = clause.part(all)?;
        let make =
            || NonNull::from(Box::leak(Box::new(Residency::new(root, clause.birth(EntryKind::Leased)))));
        let (home, origin) = home.map_or_else(|| (make(), Origin::Made), |home| (home, Origin::Found));
        let mut write_back = WriteBack {
            clause,
            root: all,
            refs: ScopeRefs::default(),
            home,
            made: (origin == Origin::Made).then_some(home),
        };
        // SAFETY: `root` is part of `all`, which the caller keeps borrowed, and the home was found or made for it.
        write_back.refs = unsafe { ScopeRefs::new(&clause, root, Some((home, origin)), Access::Write) }?;
        Ok(write_back)
    }

    fn finish(&mut self) -> Result<(), Error> {
        let (MapClause { region, item, .. }, made) = (self.clause, self.made.take());
        self.refs = ScopeRefs::default();
        let Some(home) = made else { return Ok(()) };
        // SAFETY: it came from a box, and the lease that used it has ended. The data is still borrowed.
        let fetched = unsafe {
            home.as_ref().use_on_host(
                &[self.root.addresses()],
                Access::Read,
                (region.site, item.download_reason()),
            )
        };
        let fetched = fetched.map_err(Error::from);
        // SAFETY: `new` leaked the box, and `made` was taken, so this is the only time that it is freed.
        drop(unsafe { Box::from_raw(home.as_ptr()) });
        fetched
    }
}

/// A scope that is left early still gives its data back.
impl Drop for WriteBack {
    fn drop(&mut self) {
        raise(self.finish());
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
pub struct Leased<'a, T: ?Sized + Pointee, const ID: usize> {
    mapped: Mapped<Lease<'a, T, ID>>,
    write_back: WriteBack,
}

impl<'a, T: ?Sized + Pointee, const ID: usize> Leased<'a, T, ID> {
    /// # Safety
    /// `data` is borrowed with `&mut` for `'a`, and `home` is its own.
    pub(super) unsafe fn new<M>(
        clause: MapClause,
        (data, home): (*mut T, Option<NonNull<Residency>>),
    ) -> Result<Self, Error>
    where
        T::Element: Map<M>,
    {
        // SAFETY: the caller has borrowed `data` for `'a`, which `Self` cannot outlive. The `Mapped` is lent out only
        // by `&mut self`, while the write-back keeps its home alive.
        unsafe {
            let write_back = WriteBack::new(clause, Block::of(T::elements(data)), home)?;
            Ok(Leased { mapped: Mapped::borrowing(data, Some(write_back.home)), write_back })
        }
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut Mapped<Lease<'a, T, ID>> {
        &mut self.mapped
    }

    /// Ends the scope.
    pub fn close(mut self) -> Result<(), Error> {
        self.write_back.finish()
    }
}

/// What the body of a `#[target] fn` sees of a `&mut [T]` parameter.
pub type Parameter<'a, T> = Mapped<Lease<'a, [T], 0>>;

/// Gives a view the type of a parameter.
#[inline]
pub fn parameter<'a, T>(buf: &'a mut (impl BufMut<T> + ?Sized)) -> Parameter<'a, T> {
    let (data, home) = buf.view_mut().raw();
    // SAFETY: the data and the home are those of a view that borrows `buf` with `&mut` for `'a`.
    unsafe { Mapped::borrowing(data, home) }
}

/// A `Vec` that a scope has taken, so that two can be swapped. The variable gets back whichever is here at the end.
pub struct Taken<'a, T> {
    mapped: Option<Mapped<LeasedVec<T>>>,
    variable: &'a mut Vec<T>,
    clause: MapClause,
}

impl<'a, T> Taken<'a, T> {
    pub(super) fn new<M>(clause: MapClause, variable: &'a mut Vec<T>) -> Result<Self, Error>
    where
        T: Map<M>,
    {
        let root = clause.part(Block::of(variable.as_slice()))?;
        let mapped =
            Mapped::owning_part(LeasedVec(mem::take(variable)), clause.birth(EntryKind::Leased), |_| root);
        let home = mapped.raw().1.map(|home| (home, Origin::Made));
        let taken = Taken { mapped: Some(mapped), variable, clause };
        // SAFETY: the `Mapped` owns the data. It made every entry that it has, so none needs holding.
        unsafe { ScopeRefs::new(&clause, root, home, Access::Write) }?;
        Ok(taken)
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut Mapped<LeasedVec<T>> {
        self.mapped.as_mut().expect("it is there until the scope ends")
    }

    fn put_back(&mut self) -> Result<(), Error> {
        let Some(mapped) = self.mapped.take() else { return Ok(()) };
        let (LeasedVec(elements), outcome) = mapped.into_parts(self.clause.region.site);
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

/// A variable that needs no lease: a `Mapped`, or a plain value.
pub struct Passed<'a, T: ?Sized> {
    pub(super) variable: &'a mut T,
    /// Only counts. The variable may be swapped or replaced meanwhile, and its entries retire by themselves.
    pub(super) _refs: ScopeRefs,
}

impl<T: ?Sized> Passed<'_, T> {
    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut T {
        self.variable
    }

    /// Ends the scope.
    pub fn close(self) -> Result<(), Error> {
        Ok(())
    }
}
