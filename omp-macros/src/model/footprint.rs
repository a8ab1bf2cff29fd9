//! Which elements of a variable each iteration touches, for a variable that a loop writes by index.

use super::{Captured, Portion};
use crate::{
    analysis::{Bounds, Effect, Index, Loop, Subscript, Term, Use, Uses, may_vary, uses},
    syntax::{Id, Place, Tree},
};
use std::collections::BTreeSet;
use syn::Stmt;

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

#[derive(Default)]
pub struct Footprint {
    /// The numbers of the inner loops that the subscripts depend on.
    pub inner: BTreeSet<usize>,
    pub entries: Vec<Entry>,
    /// If the subscripts count ragged rows: the table of their offsets.
    pub table: Option<Place>,
    /// The first index of each use that has an entry, with its number, and whether the use surely lies in it.
    pub accesses: Vec<(Id, usize, bool)>,
    pub faults: Vec<(Use, Fault)>,
    /// It says nothing, and one thread runs the loop.
    pub is_serial: bool,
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
    NotAffine,
    /// It calls a helper, which the loop would call before it starts, perhaps where the serial program does not.
    Unsampled,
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

/// The numbers of the invariants that `terms` need, also to tell whether the helpers in others are reached.
pub fn invariants_behind<'a>(terms: impl IntoIterator<Item = &'a Term>, all: &'a Uses) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for number in terms.into_iter().flat_map(Term::invariants) {
        found.extend(all.invariants[number].sample.into_iter().flat_map(|it| invariants_around(it, all)));
        found.insert(number);
    }
    found
}

/// The numbers of the invariants that tell where the sample with this number is reached.
pub(super) fn invariants_around(sample: usize, all: &Uses) -> BTreeSet<usize> {
    let counters = all.samples[sample].loops.iter().filter_map(|&it| all.loops[it].counter.as_ref());
    invariants_behind(Vec::from_iter(counters.flat_map(|(_, bounds)| bounds.terms())), all)
}

pub(super) fn moves_with_iteration(subscript: &Subscript, loops: &[Loop]) -> bool {
    let mut counters = terms_behind(subscript, loops).into_iter().flat_map(Term::counters);
    counters.any(|counter| matches!(counter, Term::Counter { .. }))
}

/// Whether the loop with this number takes every value in its bounds. The kernel checks that they are the bounds
/// that the host found, so this only keeps a sound program from failing that check.
fn runs_fully(all: &Uses, number: usize) -> bool {
    let Loop { counter: Some((_, bounds)), is_jumped: false } = &all.loops[number] else { return false };
    let mut invariants = bounds.terms().into_iter().flat_map(Term::invariants);
    bounds.exact_range.is_some() && !invariants.any(|n| may_vary(&all.invariants[n].expr))
}

/// A parallel loop, as its footprints need it.
pub(super) struct ParallelLoop<'a> {
    pub tree: &'a Tree,
    pub all: &'a Uses,
    pub axes: usize,
    /// All that it writes.
    pub written: Vec<Place>,
    pub may_skip_uploads: bool,
}

impl ParallelLoop<'_> {
    fn is_written(&self, place: &Place) -> bool {
        self.written.iter().any(|written| written.overlaps(place))
    }

    /// Whether the serial program surely makes each call that taking this sample makes.
    pub fn can_sample(&self, number: usize) -> bool {
        let sample = &self.all.samples[number];
        let is_rectangular = |&number: &usize| {
            matches!(&self.all.loops[number], Loop { counter: Some((_, bounds)), is_jumped: false }
                if bounds.exact_range.is_some() && bounds.fixed_range.is_some() && bounds.step == Term::Literal(1))
        };
        let arguments = || uses(self.tree, Id::MAX, &[], &[Stmt::Expr(sample.call.clone(), None)]).found;
        sample.site.is_some()
            && sample.loops.iter().all(is_rectangular)
            && !arguments().iter().any(|used| used.form.may_change() && self.is_written(&used.place))
    }

    /// Whether finding the fixed values in `subscript` adds no call of a helper to the program.
    fn can_evaluate(&self, subscript: &Subscript) -> bool {
        let invariants = invariants_behind(terms_behind(subscript, &self.all.loops), self.all);
        invariants.into_iter().filter_map(|it| self.all.invariants[it].sample).all(|it| self.can_sample(it))
    }

    /// The elements that the first `depth` brackets of `index` name.
    pub fn subscript(&self, index: &Index, depth: usize) -> Result<Subscript, Fault> {
        let subscript = index.subscript(depth).ok_or(Fault::NotAffine)?;
        let can_sample = samples_of(&subscript).all(|number| self.can_sample(number));
        if can_sample { Ok(subscript) } else { Err(Fault::Unsampled) }
    }

    /// The rows of `table` that `index` lies in, and whether it surely does.
    fn rows(&self, index: &Index, table: &Place) -> Result<(Subscript, bool), Fault> {
        let row = index.origin.row(&self.all.row_bounds).filter(|[start, _]| start.table == *table);
        let row @ [start, end] = row.ok_or(Fault::NotAffine)?;
        let rows = match end.row == start.row.clone().plus(Term::Literal(1)) {
            true => Subscript::Element(start.row.clone()),
            false => Subscript::Range(start.row.clone(), end.row.clone()),
        };
        Ok((rows, index.origin.is_exactly(row)))
    }
}

pub fn samples_of(subscript: &Subscript) -> impl Iterator<Item = usize> {
    subscript.terms().into_iter().flat_map(Term::samples)
}

impl Footprint {
    /// Each element is found by `depth` brackets.
    pub(super) fn of(variable: &Captured, nest: &ParallelLoop, depth: usize) -> Footprint {
        let all = nest.all;
        let written = || variable.written_indices();
        let is_write = |index: &Index| written().any(|write| write.id() == index.id());
        let mut indexed = Vec::from_iter(variable.indexed().filter(|(_, index)| index.depth() >= depth));
        indexed.retain(|(_, index)| variable.field_of(index).0 != Portion::UnwrittenField);
        // Writes go first, as they must have room.
        indexed.sort_by_key(|(_, index)| !is_write(index));

        let is_never_read = variable.fields.is_none()
            && indexed.iter().all(|(used, index)| used.effect == Effect::Write && index.is_assignment);
        let may_overwrite = nest.may_skip_uploads && is_never_read && !all.may_skip;
        let table = written()
            .find_map(|index| index.origin.row(&all.row_bounds))
            .map(|[start, _]| start.table.clone());
        let table = table.filter(|table| depth == 1 && !nest.is_written(table));
        // Only the helpers that give the written indices are known to give integers.
        let written_samples = written().filter_map(|index| index.subscript(depth));
        let helpers = Vec::from_iter(written_samples.flat_map(|it| Vec::from_iter(samples_of(&it))));
        let is_helper = |n: usize| helpers.iter().any(|&it| all.samples[it].callee == all.samples[n].callee);

        let mut footprint = Footprint { table, ..Footprint::default() };
        for (used, index) in indexed {
            let subscript = match &footprint.table {
                Some(table) => nest.rows(index, table),
                None => nest.subscript(index, depth).map(|subscript| (subscript, true)),
            };
            let entry = subscript.and_then(|(subscript, is_sure)| {
                let loops = loops_of(subscript.terms(), &all.loops);
                if nest.axes + footprint.inner.union(&loops).count() > MAX_DIMENSIONS
                    || !samples_of(&subscript).all(is_helper)
                {
                    return Err(Fault::NotAffine);
                } else if is_write(index) && !moves_with_iteration(&subscript, &all.loops) {
                    return Err(Fault::SameElement);
                } else if !nest.can_evaluate(&subscript) {
                    return Err(Fault::Unsampled);
                }
                let is_everywhere = footprint.table.is_none()
                    && samples_of(&subscript).next().is_none()
                    && index.loops.iter().all(|number| loops.contains(number) && runs_fully(all, *number));
                let intent = match is_write(index) {
                    false => Intent::Read,
                    true if may_overwrite && is_everywhere => Intent::Overwrite,
                    true => Intent::Write,
                };
                Ok((Entry { subscript, intent, loops }, is_sure || is_write(index)))
            });
            match entry {
                Ok((entry, is_sure)) => {
                    let number = footprint.add(entry);
                    footprint.accesses.push((index.id(), number, is_sure));
                }
                Err(fault) => footprint.faults.extend(is_write(index).then(|| (used.clone(), fault))),
            }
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
