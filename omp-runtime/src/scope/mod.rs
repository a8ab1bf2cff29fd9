//! Keeps borrowed data mapped for a while: `target_data`, and the statements between a region's kernels.
//!
//! What the scope only reads is frozen by its borrow, so kernels simply find it by address. What it writes is
//! lent to the code inside as a [`Mapped`], which keeps host and device in step. Generated code owns the guards,
//! so none can be forgotten.

pub mod tiers;

use crate::{
    Error,
    diagnostics::log::{self, Info},
    launch::{Clause, Item, Region},
    map::{Block, Map, Pointee},
    mapped::{BufMut, Home, Lease, LeasedVec, Mapped, View},
    or_panic,
    table::{self, Birth, Hold, Nature},
};
use omp_device::base::{Access, Part};
use std::{
    cell::Cell,
    marker::PhantomData,
    mem,
    ops::{Bound, RangeBounds},
    ptr::NonNull,
    thread,
};

/// When a scope copies its variables in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// At once, as `target_data` does.
    Eager,
    /// When a kernel needs them.
    Lazy,
}

/// An array section, or the whole variable.
pub type Section = (Bound<usize>, Bound<usize>);

/// Any range, as a [`Section`].
pub fn section(range: impl RangeBounds<usize>) -> Section {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

/// One variable of one scope.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The construct.
    pub region: Region,
    /// When it copies.
    pub start: Start,
    /// The variable.
    pub item: &'static Item,
    /// Which of its elements.
    pub section: Section,
}

impl Terms {
    fn birth(&self, nature: Nature) -> Birth {
        Birth { nature, label: self.item.label(), is_named: true }
    }

    fn part(&self, all: Block) -> Result<Block, Error> {
        let Part { start, end } = self.item.section(&self.section, all.count)?;
        Ok(Block {
            address: all.address + start * all.shape.layout.size(),
            count: end - start,
            shape: all.shape,
        })
    }
}

/// What a scope has on one variable: a count on each entry, and the entries that it made for frozen data.
#[derive(Default)]
struct Tenancy {
    holds: Vec<Hold>,
    frozen: Vec<Home>,
}

/// Whether an entry was there before the scope. If not, the count that it is born with is the scope's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Found,
    Made,
}

impl Tenancy {
    /// Enters everything under `root` in the table, and copies it in if the terms say so.
    ///
    /// # Safety
    /// `root` is borrowed for as long as the tenancy lasts, and `home` is its own.
    unsafe fn new(
        terms: &Terms,
        root: Block,
        home: Option<(NonNull<Home>, Origin)>,
        access: Access,
    ) -> Result<Tenancy, Error> {
        let (device, mut tenancy) = (terms.region.device, Tenancy::default());
        terms.item.log(access, root.bytes());
        let mut blocks = vec![(root, home)];
        while let Some((block, home)) = blocks.pop().filter(|_| !device.is_host()) {
            if block.is_deep() {
                // SAFETY: it is reachable from `root`.
                let links = unsafe { block.links() };
                blocks.extend(
                    links.map(|link| (link.target, link.home.map(|own| (own, Origin::Found)).or(home))),
                );
            } else if block.bytes() != 0 {
                // SAFETY: whoever lent the root keeps its homes alive.
                tenancy.enter(terms, block, home.map(|(home, origin)| (unsafe { home.as_ref() }, origin)))?;
            }
        }
        Ok(tenancy)
    }

    fn enter(&mut self, terms: &Terms, leaf: Block, home: Option<(&Home, Origin)>) -> Result<(), Error> {
        let (Terms { region: Region { device, site, .. }, item, start, .. }, addresses) =
            (*terms, leaf.addresses());
        let found = if home.is_none() { device.hold_plain(leaf).transpose()? } else { None };
        let (hold, origin) = match found {
            Some(hold) => (hold, Origin::Found),
            None => {
                let frozen = || Home::new(leaf, terms.birth(Nature::Frozen));
                let (home, origin) = home.unwrap_or_else(|| (self.frozen.push_mut(frozen()), Origin::Made));
                let Some(entry) = home.entry(leaf) else { return Ok(()) };
                if start == Start::Lazy {
                    entry.announce(device);
                    return Ok(());
                }
                (entry.hold(device, Some(item.name))?, origin)
            }
        };
        if start == Start::Eager && item.present && !hold.entry.is_valid(device, &addresses) {
            return Err(item.absent(device));
        }
        if start == Start::Eager && matches!(item.clause, Clause::To | Clause::ToFrom) {
            hold.settle(&addresses, Access::Read)?;
            if item.always {
                hold.refresh(&addresses, site)?;
            }
            hold.provide(&[addresses], (site, None))?;
        }
        self.holds.extend((origin == Origin::Found).then_some(hold));
        Ok(())
    }
}

/// A variable that a scope only reads.
#[derive(Default)]
pub struct Frozen<'a>(#[expect(dead_code, reason = "held until it is dropped")] Tenancy, PhantomData<&'a ()>);

impl<'a> Frozen<'a> {
    /// Keeps `view` mapped.
    pub fn new<T: Map<M>, M>(terms: Terms, view: View<'a, T>) -> Result<Self, Error> {
        let (elements, home) = view.raw();
        let (root, home) = (terms.part(Block::of(elements))?, home.map(|home| (home, Origin::Found)));
        // SAFETY: the view is borrowed for `'a`.
        Ok(Frozen(unsafe { Tenancy::new(&terms, root, home, Access::Read) }?, PhantomData))
    }

    /// Ends the scope.
    pub fn close(self) -> Result<(), Error> {
        Ok(())
    }
}

/// Data that a scope writes, and what the scope owes it at the end.
struct Loan {
    terms: Terms,
    root: Block,
    tenancy: Tenancy,
    home: NonNull<Home>,
    /// The home, if the scope made it. `None` too once the loan is over.
    made: Option<NonNull<Home>>,
}

impl Loan {
    /// # Safety
    /// `all` is borrowed with `&mut` for as long as the loan lasts, and `home` is its own.
    unsafe fn new(terms: Terms, all: Block, home: Option<NonNull<Home>>) -> Result<Loan, Error> {
        let root = terms.part(all)?;
        let make = || NonNull::from(Box::leak(Box::new(Home::new(root, terms.birth(Nature::Leased)))));
        let (home, origin) = home.map_or_else(|| (make(), Origin::Made), |home| (home, Origin::Found));
        let mut loan = Loan {
            terms,
            root: all,
            tenancy: Tenancy::default(),
            home,
            made: (origin == Origin::Made).then_some(home),
        };
        // SAFETY: the caller's promise.
        loan.tenancy = unsafe { Tenancy::new(&terms, root, Some((home, origin)), Access::Write) }?;
        Ok(loan)
    }

    fn repay(&mut self) -> Result<(), Error> {
        let (Terms { region, item, .. }, made) = (self.terms, self.made.take());
        self.tenancy = Tenancy::default();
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
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(home.as_ptr()) });
        fetched
    }
}

/// A scope that is left early still gives its data back.
impl Drop for Loan {
    fn drop(&mut self) {
        raise(self.repay());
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
    loan: Loan,
}

impl<'a, T: ?Sized + Pointee, const ID: usize> Leased<'a, T, ID> {
    /// # Safety
    /// `data` is borrowed with `&mut` for `'a`, and `home` is its own.
    unsafe fn new<M>(terms: Terms, (data, home): (*mut T, Option<NonNull<Home>>)) -> Result<Self, Error>
    where
        T::Element: Map<M>,
    {
        // SAFETY: the caller's promise; and the lease is lent out only by `&mut self`, while the loan lasts.
        unsafe {
            let loan = Loan::new(terms, Block::of(T::elements(data)), home)?;
            Ok(Leased { mapped: Mapped::borrowing(data, Some(loan.home)), loan })
        }
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut Mapped<Lease<'a, T, ID>> {
        &mut self.mapped
    }

    /// Ends the scope.
    pub fn close(mut self) -> Result<(), Error> {
        self.loan.repay()
    }
}

/// What the body of a `#[target] fn` sees of a `&mut [T]` parameter.
pub type Parameter<'a, T> = Mapped<Lease<'a, [T], 0>>;

/// Gives a view the type of a parameter.
#[inline]
pub fn parameter<'a, T>(buf: &'a mut (impl BufMut<T> + ?Sized)) -> Parameter<'a, T> {
    let (data, home) = buf.view_mut().raw();
    // SAFETY: it takes the place of the view.
    unsafe { Mapped::borrowing(data, home) }
}

/// A `Vec` that a scope has taken, so that two can be swapped. The variable gets back whichever is here at the end.
pub struct Taken<'a, T> {
    mapped: Option<Mapped<LeasedVec<T>>>,
    variable: &'a mut Vec<T>,
    terms: Terms,
}

impl<'a, T> Taken<'a, T> {
    fn new<M>(terms: Terms, variable: &'a mut Vec<T>) -> Result<Self, Error>
    where
        T: Map<M>,
    {
        let root = terms.part(Block::of(variable.as_slice()))?;
        let mapped =
            Mapped::owning_part(LeasedVec(mem::take(variable)), terms.birth(Nature::Leased), |_| root);
        let home = mapped.raw().1.map(|home| (home, Origin::Made));
        let taken = Taken { mapped: Some(mapped), variable, terms };
        // SAFETY: the `Mapped` owns the data. It made every entry that it has, so none needs holding.
        unsafe { Tenancy::new(&terms, root, home, Access::Write) }?;
        Ok(taken)
    }

    /// What the code in the scope uses.
    pub fn get(&mut self) -> &mut Mapped<LeasedVec<T>> {
        self.mapped.as_mut().expect("it is there until the scope ends")
    }

    fn put_back(&mut self) -> Result<(), Error> {
        let Some(mapped) = self.mapped.take() else { return Ok(()) };
        let (LeasedVec(elements), outcome) = mapped.into_parts(self.terms.region.site);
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
    variable: &'a mut T,
    /// Only counts. The variable may be swapped or replaced meanwhile, and its entries retire by themselves.
    _tenancy: Tenancy,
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

/// Logs the start of a `target_data`.
pub fn announce(region: Region) {
    log::info!(Info::Arguments, "the scope at {} keeps these on {}:", region.site, region.device);
}

/// Logs the table once a `target_data` has mapped its variables, and again when it has ended.
pub fn show_table(region: Region, moment: &str) {
    if Info::Table.is_on() {
        table::log_rows(region.device, Vec::new(), format_args!("the scope at {} {moment}", region.site));
    }
}
