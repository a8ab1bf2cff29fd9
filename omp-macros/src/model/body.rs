//! The body of a parallel construct: how its threads share each variable.

use super::{
    Captured, Fields, Footprint, Mapping, Model, Ownership, Role, Rule,
    footprint::{ParallelLoop, invariants_around, invariants_behind},
    samples_of, terms_behind,
};
use crate::{
    analysis::{
        Form, Index, Jump, Output, Subscript, Use, Users, Uses, is_plain_read, jumps, rank,
        reduction::{self, Found, Step},
        uses,
    },
    syntax::{Combine, Construct, Id, Operator, Place, bare, is_among, same},
};
use std::collections::BTreeSet;
use syn::Expr;

pub struct Body<'t> {
    pub construct: &'t Construct,
    /// If it is a kernel, the `target` construct that launches it.
    pub region: Option<&'t Construct>,
    /// Those that an enclosing construct shares by atomics or in `critical` blocks are that construct's.
    pub variables: Vec<Captured<'t>>,
    pub reductions: Vec<Reduction<'t>>,
    /// The `critical` blocks that take its lock, each with the numbers of the variables that it gets from here.
    pub criticals: Vec<(Id, Vec<usize>)>,
    pub jumps: Vec<Jump>,
    pub uses: Uses,
}

pub struct Reduction<'t> {
    pub clause: &'t crate::syntax::Reduction,
    pub found: Found,
}

impl<'t> Body<'t> {
    pub(super) fn of(model: &Model<'t>, construct: &'t Construct, region: Option<&'t Construct>) -> Body<'t> {
        let tree = model.tree;
        let nest = &construct.nest;
        let reductions = &construct.clauses.reductions;
        let outer = || model.variables_around(construct);
        let all = uses(tree, construct.id, &nest.axes, &nest.body);
        let is_own = |used: &&Use| {
            !reductions.iter().any(|reduction| reduction.item.place.contains(&used.place))
                && !outer().any(|it| {
                    matches!(it.role, Role::Unowned | Role::Critical) && it.place.contains(&used.place)
                })
        };
        let found = Vec::from_iter(all.found.iter().filter(is_own));
        let mut variables = Captured::all(tree, &found, Users::Many, &construct.clauses.disjoint, |place| {
            Mapping::of(tree, region, construct, place)
        });

        // A `critical` block may change what looks like a fixed bound.
        let may_skip_uploads = region.is_some() && !found.iter().any(|used| used.form == Form::Critical);
        let written = variables.iter().filter(|it| !it.writes.is_empty()).map(|it| it.place.clone());
        let written = written.chain(reductions.iter().map(|it| it.item.place.clone())).collect();
        let loops = ParallelLoop { tree, all: &all, axes: nest.axes.len(), written, may_skip_uploads };
        for variable in variables.iter_mut().filter(|variable| !variable.writes.is_empty()) {
            variable.role = if variable.whole_beside_written_part().is_some() {
                Role::Racy
            } else if variable.uses.iter().any(|used| used.form == Form::Critical) {
                Role::Critical
            } else if variable.uses.iter().any(|used| used.form.is_unowned()) {
                let depth = variable.uses.iter().find_map(Use::index).map(|index| index.depth());
                let is_by_field = !variable.uses.iter().any(|used| used.form == Form::Scattered);
                variable.fields = depth.filter(|_| is_by_field).and_then(|depth| Fields::of(variable, depth));
                Role::Unowned
            } else if variable.surest_write().index().is_none() || nest.axes.is_empty() {
                Role::Racy
            } else {
                let around = outer().filter(|it| it.place == variable.place).find_map(Captured::ownership);
                Role::Owned(Ownership::of(variable, construct, &loops, around))
            };
        }

        let mut criticals = Vec::new();
        for &(id, is_nested) in &all.criticals {
            let named = &tree.construct(id).clauses.guarded;
            let is_named = |it: &Captured| {
                matches!(it.role, Role::Critical) && named.iter().any(|place| it.place.contains(place))
            };
            let mine = Vec::from_iter((0..variables.len()).filter(|n| is_named(&variables[*n])));
            // A block that names nothing takes the outermost lock, and one that names only locals the innermost:
            // they may lead to something that threads share.
            let mut locked = model.bodies_around(construct).flat_map(|body| &body.criticals);
            let has_lock = locked.any(|(other, _)| *other == id);
            if !mine.is_empty() || (!has_lock && (named.is_empty() || !is_nested)) {
                criticals.push((id, mine));
            }
        }
        let reduction = |clause| Reduction { clause, found: reduction::find(tree, clause, &nest.body) };
        let reductions = reductions.iter().map(reduction).collect();
        let jumps = jumps(tree, &nest.body);
        let can_sample = Vec::from_iter((0..all.samples.len()).map(|number| loops.can_sample(number)));
        let mut body = Body { construct, region, variables, reductions, criticals, jumps, uses: all };
        body.adopt_fallbacks(&can_sample);
        body
    }

    /// Gives the invariants that may turn out impure their samples. Most are pure, and must not pay for that, so a
    /// sample is left out if finding its loops' bounds would be new work.
    fn adopt_fallbacks(&mut self, can_sample: &[bool]) {
        let needed = self.invariants();
        let all = &mut self.uses;
        for number in 0..all.invariants.len() {
            let is_free =
                |bound: usize| needed.contains(&bound) || is_plain_read(&all.invariants[bound].expr);
            let fallback = all.invariants[number].fallback.filter(|&sample| {
                can_sample[sample] && invariants_around(sample, all).into_iter().all(is_free)
            });
            all.invariants[number].sample = all.invariants[number].sample.or(fallback);
        }
    }

    /// Whether every iteration assigns the item in `variable`, and none reads it.
    pub fn overwrites(&self, variable: Id) -> bool {
        self.uses.outputs[&variable] == Output::Assigned && !self.uses.may_skip
    }

    /// The reductions whose variables some statement updates.
    pub fn active_reductions(&self) -> impl Iterator<Item = &Reduction<'t>> {
        self.reductions.iter().filter(|reduction| !reduction.found.statements.is_empty())
    }

    /// Whether each thread must take one run of iterations, so that partial results can be combined in order.
    pub fn is_ordered(&self) -> bool {
        self.active_reductions().any(Reduction::is_ordered)
    }

    /// The counter of the inner loop with this number.
    pub fn counter_of(&self, number: usize) -> Id {
        self.uses.loops[number].counter.as_ref().expect("a term names only a loop that has a counter").0
    }

    fn subscripts(&self) -> impl Iterator<Item = &Subscript> {
        let entries = self.variables.iter().filter_map(Captured::footprint).flat_map(|it| &it.entries);
        entries.map(|entry| &entry.subscript)
    }

    /// The numbers of the invariants that its footprints need.
    pub fn invariants(&self) -> BTreeSet<usize> {
        invariants_behind(self.subscripts().flat_map(|it| terms_behind(it, &self.uses.loops)), &self.uses)
    }

    /// The numbers of the samples that they need. None depends on a later one.
    pub fn samples(&self) -> BTreeSet<usize> {
        let fixed = self.invariants().into_iter().filter_map(|number| self.uses.invariants[number].sample);
        self.subscripts().flat_map(samples_of).chain(fixed).collect()
    }
}

impl Captured<'_> {
    /// Its uses that have an index.
    pub fn indexed(&self) -> impl Iterator<Item = (&Use, &Index)> {
        self.uses.iter().filter_map(|used| Some((used, used.index()?)))
    }

    pub fn written_indices(&self) -> impl Iterator<Item = &Index> {
        self.writes.iter().filter_map(Use::index)
    }

    pub fn ownership(&self) -> Option<&Ownership> {
        if let Role::Owned(ownership) = &self.role { Some(ownership) } else { None }
    }

    pub fn footprint(&self) -> Option<&Footprint> {
        if let Rule::Proved(footprint) = &self.ownership()?.rule { Some(footprint) } else { None }
    }

    pub fn is_disjoint(&self) -> bool {
        self.ownership().is_some_and(|it| matches!(it.rule, Rule::Disjoint))
    }

    /// How many coordinates its indices have.
    pub fn rank(&self) -> usize {
        let ranks = self.uses.iter().map(|used| match &used.form {
            Form::Indexed(index) => rank(&index.brackets[0].written[0]),
            Form::Atomic { rank, .. } => *rank,
            _ => 1,
        });
        ranks.fold(self.ownership().map_or(1, |it| it.depth), usize::max)
    }

    /// The first of the writes that are most certainly such. There must be one.
    pub fn surest_write(&self) -> &Use {
        self.writes.iter().min_by_key(|used| std::cmp::Reverse(used.effect)).expect("it is written")
    }

    /// A use of all of it, and a field of it that is written.
    pub fn whole_beside_written_part(&self) -> Option<(&Use, &Place)> {
        let whole = self.uses.iter().find(|used| used.place == self.place)?;
        Some((whole, &self.writes.iter().find(|used| used.place != self.place)?.place))
    }

    /// Whether an `atomic` works on the variable itself, which is then seen as a slice of one.
    pub fn is_single_atomic(&self) -> bool {
        self.uses.iter().any(|used| matches!(used.form, Form::Atomic { indices: 0, .. }))
    }
}

impl Reduction<'_> {
    pub fn is_array(&self) -> bool {
        self.found.statements.iter().any(|statement| statement.index.is_some())
    }

    /// `with` asks only that its function be associative.
    pub fn is_ordered(&self) -> bool {
        matches!(self.clause.operator, Operator::With { .. })
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.found.statements.iter().flat_map(|statement| &statement.steps)
    }

    /// Whether every step is one of the spellings that the operator has for numbers, and so all mean the same.
    pub fn is_standard(&self) -> bool {
        const OWNERS: &str = "cmp Ord f32 f64 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
        let is_standard = |step: &Step| match &step.combine {
            Combine::Operator(_) => true,
            Combine::Method(name) => name != "add" && name != "mul",
            Combine::Function(function) => match bare(function) {
                Expr::Path(it) => {
                    it.path.segments.iter().nth_back(1).is_some_and(|it| is_among(&it.ident, OWNERS))
                }
                _ => false,
            },
        };
        !self.is_ordered() && self.steps().all(is_standard)
    }

    /// Whether `step` combines as the first does, which is how all operands and partial results are combined.
    pub fn agrees(&self, step: &Step) -> bool {
        let first = self.steps().next().expect("`step` is one");
        let is_alike = match (&first.combine, &step.combine) {
            (Combine::Operator(_), Combine::Operator(_)) => true,
            (Combine::Method(a), Combine::Method(b)) => a == b,
            (Combine::Function(a), Combine::Function(b)) => same(a, b),
            _ => false,
        };
        self.is_standard() || (is_alike && (!self.is_ordered() || first.is_reversed == step.is_reversed))
    }
}
