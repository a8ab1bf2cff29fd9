//! What each construct does with each variable.
//!
//! Building a model never fails. What cannot work is recorded as it is, for `validate` to report.

mod body;
mod fields;
mod footprint;
mod ownership;
pub mod scope;

pub use body::{Body, Reduction};
pub use fields::{Fields, Portion};
pub use footprint::{Entry, Fault, Footprint, Intent, bounds, samples_of, terms_behind};
pub use ownership::{Ownership, Rule};

use crate::{
    analysis::{Declared, Form, Use, Users, uses, within, writes},
    syntax::{Construct, Direction, Id, Kind, Map, Place, Sort, Tree, outermost},
};
use proc_macro2::Span;
use scope::Kept;
use std::collections::{BTreeMap, BTreeSet};

pub struct Model<'t> {
    pub tree: &'t Tree,
    /// For each construct. Those within a misplaced one have none.
    pub plans: BTreeMap<Id, Plan<'t>>,
}

pub enum Plan<'t> {
    /// A teams construct, or a `parallel_for`.
    Parallel(Box<Body<'t>>),
    /// A `target` with no teams construct: one kernel of one team.
    Single(Vec<Captured<'t>>),
    /// Code on the host, during which variables stay mapped: `target_data`, or a `target` around its kernels.
    Scope(Vec<Kept<'t>>),
    /// The parallel constructs around it give it its locks.
    Critical,
    Misplaced(Side<'t>),
}

/// Where some code runs.
#[derive(Clone, Copy)]
pub enum Side<'t> {
    /// Wherever its function is called.
    Caller,
    /// On the host, between the kernels of this region.
    Between(&'t Construct),
    Device,
}

/// A variable that a kernel or a parallel loop takes from around it.
pub struct Captured<'t> {
    pub place: Place,
    pub role: Role,
    pub mapping: Mapping<'t>,
    /// Of it and its parts.
    pub uses: Vec<Use>,
    /// Those that count as writes.
    pub writes: Vec<Use>,
    /// If iterations read some fields of its elements while they write others.
    pub fields: Option<fields::Fields>,
}

pub enum Role {
    Read,
    /// A closure, which is called.
    Function,
    /// The one thread of a kernel writes it.
    Exclusive,
    /// Iterations write their own elements of it.
    Owned(ownership::Ownership),
    /// Threads reach it with atomics or scatters.
    Unowned,
    /// Threads reach it in `critical` blocks.
    Critical,
    /// Threads write it in no way that keeps them apart.
    Racy,
}

/// Something that a kernel takes from the host, by its numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KernelInput {
    Variable(usize),
    /// What a header iterates over, after the number of its loop.
    Source(usize, usize),
}

/// What the clauses say of one place.
#[derive(Clone)]
pub struct Mapping<'t> {
    pub name: String,
    pub span: Span,
    pub clause: Option<&'t Map>,
    /// The construct whose clause gives it a section, and the number of that clause.
    pub section: Option<(Id, usize)>,
}

impl<'t> Mapping<'t> {
    /// The clause of `region` that speaks of `place`, and the section that it or a scope around `at` has for it.
    pub fn of(
        tree: &'t Tree,
        region: Option<&'t Construct>,
        at: &'t Construct,
        place: &Place,
    ) -> Mapping<'t> {
        let maps = |construct: &'t Construct| {
            construct.clauses.maps.iter().enumerate().map(|(n, map)| (construct.id, n, map))
        };
        let own = region.into_iter().flat_map(maps).find(|(.., map)| map.item.place.contains(place));
        let scopes = tree.around(at).filter(|it| region.is_some() && it.kind == Kind::TargetData);
        let exact =
            own.filter(|(.., map)| map.item.section.is_some()).into_iter().chain(scopes.flat_map(maps));
        let exact = { exact }.find(|(.., map)| map.item.place == *place);
        Mapping {
            name: exact.map_or(place.to_string(), |(.., map)| map.item.name.clone()),
            span: place.span(),
            clause: own.map(|(.., map)| map),
            section: exact.filter(|(.., map)| map.item.section.is_some()).map(|(id, n, _)| (id, n)),
        }
    }

    pub fn declared(&self) -> Declared {
        match self.clause.map(|map| map.direction) {
            Some(Direction::To) => Declared::Input,
            Some(Direction::From | Direction::ToFrom) => Declared::Output,
            Some(Direction::Alloc) | None => Declared::Nothing,
        }
    }
}

impl<'t> Captured<'t> {
    /// The variables that `found` are uses of, as they are if nothing writes them.
    fn all(
        tree: &'t Tree,
        found: &[&Use],
        users: Users,
        disjoint: &[Place],
        mapping: impl Fn(&Place) -> Mapping<'t>,
    ) -> Vec<Captured<'t>> {
        let captured = |place: Place| {
            let uses = within(found.iter().copied(), &place);
            let variable = tree.variable(&place);
            let mapping = mapping(&place);
            let is_disjoint = disjoint.iter().any(|named| named.contains(&place));
            let declared = if is_disjoint { Declared::Output } else { mapping.declared() };
            let is_function = uses.iter().any(|used| used.form == Form::Called && used.place == place)
                || (variable.sort == Sort::Function && place.fields.is_empty());
            Captured {
                role: if is_function { Role::Function } else { Role::Read },
                writes: writes(&uses, variable, declared, users).into_iter().cloned().collect(),
                uses: uses.into_iter().cloned().collect(),
                place,
                mapping,
                fields: None,
            }
        };
        outermost(found.iter().map(|used| &used.place)).into_iter().map(captured).collect()
    }
}

impl<'t> Model<'t> {
    pub fn of(tree: &'t Tree) -> Model<'t> {
        let mut model = Model { tree, plans: BTreeMap::new() };
        for construct in tree.constructs() {
            let is_planned =
                |id| model.plans.get(&id).is_some_and(|plan| !matches!(plan, Plan::Misplaced(_)));
            if construct.context.construct.is_none_or(is_planned) {
                model.plans.insert(construct.id, model.plan(construct));
            }
        }
        model
    }

    fn plan(&self, construct: &'t Construct) -> Plan<'t> {
        match (construct.kind, self.side(construct)) {
            (Kind::ParallelFor, _) => Plan::Parallel(Body::of(self, construct, None).into()),
            (Kind::Critical, _) => Plan::Critical,
            (_, side @ Side::Device) | (Kind::Teams(_), side @ Side::Caller) => Plan::Misplaced(side),
            (Kind::Teams(_), Side::Between(region)) => {
                Plan::Parallel(Body::of(self, construct, Some(region)).into())
            }
            (Kind::Combined(_), _) => Plan::Parallel(Body::of(self, construct, Some(construct)).into()),
            (Kind::TargetData, _) => Plan::Scope(scope::named(self.tree, construct)),
            _ if self.launches(construct) == 0 => Plan::Single(self.single(construct)),
            _ => Plan::Scope(scope::reused(self.tree, construct)),
        }
    }

    /// Where `construct` stands.
    fn side(&self, construct: &'t Construct) -> Side<'t> {
        match self.tree.around(construct).find(|outer| outer.kind == Kind::Target || outer.kind.is_parallel())
        {
            None => Side::Caller,
            Some(region) if matches!(self.plans[&region.id], Plan::Scope(_)) => Side::Between(region),
            Some(_) => Side::Device,
        }
    }

    /// How many kernels the teams constructs of a `target` launch. One in a loop or a closure counts as two.
    pub fn launches(&self, region: &Construct) -> usize {
        let starts_region =
            |it: &&Construct| matches!(it.kind, Kind::Target | Kind::Teams(_) | Kind::Combined(_));
        let is_own = |kernel: &&Construct| {
            matches!(kernel.kind, Kind::Teams(_))
                && self.tree.around(kernel).find(starts_region).is_some_and(|outer| outer.id == region.id)
        };
        let repeats = |it: &Construct| it.context.loops + it.context.closures;
        let kernels = self.tree.constructs().filter(is_own);
        kernels.map(|kernel| 1 + usize::from(repeats(kernel) > repeats(region))).sum()
    }

    /// The parallel constructs around `construct`, from the innermost.
    pub fn bodies_around(&self, construct: &'t Construct) -> impl Iterator<Item = &Body<'t>> {
        self.tree.around(construct).filter_map(|outer| match &self.plans[&outer.id] {
            Plan::Parallel(body) => Some(&**body),
            _ => None,
        })
    }

    /// The variables of those constructs.
    pub fn variables_around(&self, construct: &'t Construct) -> impl Iterator<Item = &Captured<'t>> {
        self.bodies_around(construct).flat_map(|body| &body.variables)
    }

    /// For a variable of a `parallel_for`: the kernel that it is in, and what that takes from the host and seems to
    /// hold the variable's elements.
    pub fn input_behind(&self, construct: &'t Construct, place: &Place) -> Option<(Id, KernelInput)> {
        let (kernel, variables) =
            self.tree.around(construct).find_map(|outer| match &self.plans[&outer.id] {
                Plan::Parallel(body) if body.region.is_some() => Some((outer, &body.variables)),
                Plan::Single(variables) => Some((outer, variables)),
                _ => None,
            })?;
        let mut place = place;
        while place.variable > kernel.id {
            place = self.tree.borrowed_from.get(&place.variable)?;
        }
        let is_written =
            |it: &Captured| it.place == *place && matches!(it.role, Role::Owned(_) | Role::Exclusive);
        let source = || {
            kernel.nest.axes.iter().enumerate().find_map(|(axis, each)| {
                let number = each.sources.iter().position(|it| it.place().as_ref() == Some(place))?;
                Some(KernelInput::Source(axis, number))
            })
        };
        Some((kernel.id, variables.iter().position(is_written).map(KernelInput::Variable).or_else(source)?))
    }

    /// Those of a kernel's that its `parallel_for`s need marks for.
    pub fn marked_inputs(&self, kernel: Id) -> BTreeSet<KernelInput> {
        let mut marked_inputs = BTreeSet::new();
        for construct in self.tree.constructs().filter(|it| it.kind == Kind::ParallelFor) {
            let Some(Plan::Parallel(body)) = self.plans.get(&construct.id) else { continue };
            let marked = body.variables.iter().filter(|it| it.is_disjoint());
            let found = marked.filter_map(|it| self.input_behind(construct, &it.place));
            marked_inputs.extend(found.filter(|(id, _)| *id == kernel).map(|(_, input)| input));
        }
        marked_inputs
    }

    fn single(&self, region: &'t Construct) -> Vec<Captured<'t>> {
        let found = uses(self.tree, region.id, &[], &region.statements).found;
        let mapping = |place: &Place| Mapping::of(self.tree, Some(region), region, place);
        let mut variables = Captured::all(self.tree, &Vec::from_iter(&found), Users::One, &[], mapping);
        for Captured { place, role, uses, writes, .. } in &mut variables {
            let is_output = uses.iter().any(|used| mapping(&used.place).declared() == Declared::Output);
            if matches!(role, Role::Read)
                && (is_output || !writes.is_empty())
                && !region.clauses.device_pointers.contains(place)
            {
                *role = Role::Exclusive;
            }
        }
        variables
    }
}
