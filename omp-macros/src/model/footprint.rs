//! Which elements of a variable each iteration touches, for a variable that a loop writes by index.

use super::Captured;
use crate::{
    analysis::{
        affine::{Bounds, Subscript, Term},
        methods::is_among,
        uses::{Effect, Index, Loop, Uses},
    },
    syntax::tree::Id,
};
use proc_macro2::Span;
use std::collections::BTreeSet;
use syn::{Expr, visit::Visit};

/// The runtime's limit.
const MAX_DIMENSIONS: usize = 8;

/// As the runtime's `Intent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    Read,
    Write,
    /// Every point of the loops assigns it, and nothing reads the variable.
    Overwrite,
}

pub struct Footprint {
    /// The numbers of the inner loops that the subscripts depend on.
    pub inner: BTreeSet<usize>,
    pub entries: Vec<Entry>,
    /// Whether `x[i][j]` is one index of two coordinates, so that iterations can share a row.
    pub is_paired: bool,
    /// Each `x[..]`, with the number of its entry if it has one.
    pub accesses: Vec<(Id, Option<usize>)>,
    pub faults: Vec<(Span, Fault)>,
}

pub struct Entry {
    pub subscript: Subscript,
    pub intent: Intent,
    /// The numbers of the inner loops that it depends on.
    pub loops: BTreeSet<usize>,
}

/// Why a use cannot be part of a footprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    WholeRow,
    NotAffine,
    SameElement,
}

pub fn bounds(loops: &[Loop], number: usize) -> &Bounds {
    &loops[number].counter.as_ref().expect("a term names only a loop that has a counter").1
}

/// The inner loops that `terms` depend on, also through the bounds of others.
fn loops_of<'a>(terms: Vec<&'a Term>, loops: &'a [Loop]) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for leaf in terms.into_iter().flat_map(Term::leaves) {
        if let Term::Inner(number) = leaf {
            found.insert(*number);
            found.extend(loops_of(bounds(loops, *number).terms().to_vec(), loops));
        }
    }
    found
}

/// The terms of a subscript, and of the bounds of the loops that it depends on.
pub fn terms_behind<'a>(subscript: &'a Subscript, loops: &'a [Loop]) -> Vec<&'a Term> {
    let inner =
        loops_of(subscript.terms(), loops).into_iter().flat_map(|number| bounds(loops, number).terms());
    subscript.terms().into_iter().chain(inner).collect()
}

fn moves_with_iteration(subscript: &Subscript, loops: &[Loop]) -> bool {
    terms_behind(subscript, loops)
        .into_iter()
        .flat_map(Term::leaves)
        .any(|leaf| matches!(leaf, Term::Counter { .. }))
}

/// Whether `expr` calls something that may give another value in the kernel than on the host.
fn may_vary(expr: &Expr) -> bool {
    struct Find(bool);
    impl Visit<'_> for Find {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= match expr {
                Expr::MethodCall(call) => !is_among(&call.method, "len min max div_ceil"),
                _ => matches!(expr, Expr::Call(_)),
            };
            syn::visit::visit_expr(self, expr);
        }
    }
    let mut find = Find(false);
    find.visit_expr(expr);
    find.0
}

/// Whether the loop with this number takes every value in its bounds. The kernel checks that they are the bounds
/// that the host found, so this only keeps a sound program from failing that check.
fn runs_fully(all: &Uses, number: usize) -> bool {
    let Loop { counter: Some((_, bounds)), is_jumped: false } = &all.loops[number] else { return false };
    let mut invariants = bounds.terms().into_iter().flat_map(Term::invariants);
    bounds.exact_range.is_some() && !invariants.any(|n| may_vary(&all.invariants[n].expr))
}

impl Footprint {
    /// `is_paired` if the enclosing loop's footprint is.
    pub(super) fn of(
        variable: &Captured,
        all: &Uses,
        axes: usize,
        is_paired: bool,
        may_overwrite: bool,
    ) -> Footprint {
        let is_write = |index: &Index| {
            variable.writes.iter().any(|write| write.index().is_some_and(|it| it.id == index.id))
        };
        let mut indexed = Vec::from_iter(variable.uses.iter().filter_map(|used| Some((used, used.index()?))));
        // Writes go first, as they must have room.
        indexed.sort_by_key(|(_, index)| !is_write(index));

        let shares_rows = |index: &Index| {
            let first_moves =
                index.first.as_ref().is_some_and(|first| moves_with_iteration(first, &all.loops));
            matches!(index.second, Some(Some(_)))
                && (axes > 1 || !first_moves || index.is_in_nested_construct)
        };
        let is_paired = is_paired || indexed.iter().any(|(_, index)| is_write(index) && shares_rows(index));
        let is_never_read =
            indexed.iter().all(|(used, index)| used.effect == Effect::Write && index.is_assignment);
        let may_overwrite = may_overwrite && is_never_read && !all.may_skip;

        let (inner, entries, accesses, faults) = Default::default();
        let mut footprint = Footprint { inner, entries, is_paired, accesses, faults };
        for (used, index) in indexed {
            let subscript = match (is_paired, &index.first, &index.second) {
                (false, first, _) => first.clone(),
                (true, Some(Subscript::Element(row)), Some(Some(column))) => {
                    Some(Subscript::of_pair(row.clone(), column.clone()))
                }
                (true, _, Some(_)) => None,
                (true, _, None) => {
                    footprint.faults.push((used.span(), Fault::WholeRow));
                    continue;
                }
            };
            let entry = subscript.map(|subscript| {
                let loops = loops_of(subscript.terms(), &all.loops);
                let is_everywhere =
                    index.loops.iter().all(|number| loops.contains(number) && runs_fully(all, *number));
                let intent = match is_write(index) {
                    false => Intent::Read,
                    true if may_overwrite && index.second.is_none() && is_everywhere => Intent::Overwrite,
                    true => Intent::Write,
                };
                Entry { subscript, intent, loops }
            });
            let entry =
                entry.filter(|entry| axes + footprint.inner.union(&entry.loops).count() <= MAX_DIMENSIONS);
            let fault = match &entry {
                None => Some(Fault::NotAffine),
                Some(entry) => {
                    (!moves_with_iteration(&entry.subscript, &all.loops)).then_some(Fault::SameElement)
                }
            };
            footprint.faults.extend(fault.filter(|_| is_write(index)).map(|fault| (used.span(), fault)));
            let number = entry.map(|entry| footprint.add(entry));
            footprint.accesses.push((index.id, number));
        }
        footprint
    }

    fn add(&mut self, entry: Entry) -> usize {
        self.inner.extend(&entry.loops);
        let Some(number) = self.entries.iter().position(|known| known.subscript == entry.subscript) else {
            self.entries.push(entry);
            return self.entries.len() - 1;
        };
        self.entries[number].intent = self.entries[number].intent.max(entry.intent);
        number
    }
}
