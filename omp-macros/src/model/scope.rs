//! The variables that stay mapped while the host runs some statements.

use super::Mapping;
use crate::{
    analysis::{Declared, Form, Use, Users, uses, within, writes},
    syntax::{Construct, Id, Place, Sort, Tree, is_among, outermost},
};
use std::{ops::RangeInclusive, slice};

pub struct Kept<'t> {
    pub place: Place,
    pub mapping: Mapping<'t>,
    /// The statements during which it is mapped.
    pub during: RangeInclusive<usize>,
    pub is_written: bool,
    /// Whether the variable itself may be assigned.
    pub is_rebound: bool,
}

/// What a `Mapped` lacks of a `Vec`.
pub const VEC_METHODS: &str = "push pop clear insert remove truncate resize extend extend_from_slice retain drain \
    append clone into_iter as_slice as_mut_slice capacity";

impl<'t> Kept<'t> {
    fn new(
        tree: &'t Tree,
        scope: &'t Construct,
        place: Place,
        uses: &[&Use],
        during: RangeInclusive<usize>,
    ) -> Kept<'t> {
        // The host may write a variable whatever its direction is.
        let is_written = !writes(uses, tree.variable(&place), Declared::Nothing, Users::One).is_empty();
        let is_rebound = uses.iter().any(|used| used.may_rebind(&place));
        Kept { mapping: Mapping::of(tree, Some(scope), scope, &place), place, during, is_written, is_rebound }
    }
}

/// What the clauses of a `target_data` name, field by field where its code uses only fields.
pub(super) fn named<'t>(tree: &'t Tree, scope: &'t Construct) -> Vec<Kept<'t>> {
    let found = uses(tree, scope.id, &[], &scope.statements).found;
    let mut kept = Vec::new();
    for map in &scope.clauses.maps {
        let named = &map.item.place;
        let places = outermost(within(&found, named).into_iter().map(|used| &used.place));
        for place in if places.is_empty() { vec![named.clone()] } else { places } {
            let uses = within(&found, &place);
            let during = 0..=scope.statements.len().saturating_sub(1);
            let variable = kept.push_mut(Kept::new(tree, scope, place, &uses, during));
            variable.is_written |= map.is_output() && variable.place == *named;
        }
    }
    kept
}

/// What the kernels of a `target` use more than once: from the statement with the first to that with the last.
pub(super) fn reused<'t>(tree: &'t Tree, region: &'t Construct) -> Vec<Kept<'t>> {
    let mut kept: Vec<Kept> = Vec::new();
    // A future could be forgotten with the data still mapped.
    if region.context.is_async {
        return kept;
    }
    let is_outside = |used: &Use| {
        used.place.variable < region.id || {
            region.statements.len() > 1 && tree.variable(&used.place).scopes == region.context.scopes + 1
        }
    };
    let in_statement = |stmt| {
        Vec::from_iter(uses(tree, Id::MAX, &[], slice::from_ref(stmt)).found.into_iter().filter(is_outside))
    };
    let statements = Vec::from_iter(region.statements.iter().map(in_statement));
    for (first, uses) in statements.iter().enumerate() {
        for place in outermost(uses.iter().filter(|used| used.kernel.is_some()).map(|used| &used.place)) {
            let kernels_in = |n: usize| {
                within(&statements[n], &place).into_iter().filter_map(move |used| Some((n, used.kernel?)))
            };
            let kernels = Vec::from_iter((first..statements.len()).flat_map(kernels_in));
            let is_reused = kernels.iter().any(|&(_, id)| {
                id != kernels[0].1 || tree.construct(id).context.loops > region.context.loops
            });
            let during = first..=kernels[kernels.len() - 1].0;
            let uses = Vec::from_iter(statements[during.clone()].iter().flatten());
            if is_reused
                && !kept.iter().any(|other| other.place.overlaps(&place))
                && !region.clauses.device_pointers.contains(&place)
                && can_keep(tree, &place, &uses)
            {
                let uses = within(uses, &place);
                let variable = kept.push_mut(Kept::new(tree, region, place, &uses, during));
                variable.is_written |= variable.mapping.declared() == Declared::Output;
            }
        }
    }
    kept
}

/// Whether the host's own uses of a variable compile just the same on a `ScopeBorrow` of it.
fn can_keep(tree: &Tree, place: &Place, uses: &[&Use]) -> bool {
    let sort = tree.variable(place).sort;
    let is_reference = place.fields.is_empty() && (sort == Sort::SharedReference || sort.may_lend_mutably());
    let objects = |used: &&Use| match &used.form {
        _ if used.place != *place => used.place.contains(place),
        Form::Reduced | Form::Called => true,
        _ if used.kernel.is_some() => false,
        Form::Assigned | Form::Other => true,
        Form::Bare => !is_reference,
        Form::Method(name) => is_among(name, VEC_METHODS),
        _ => false,
    };
    sort != Sort::Function && !uses.iter().any(objects)
}
