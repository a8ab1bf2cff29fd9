//! Reports what is wrong in a model. A model that passes can be expanded.

mod parallel;
#[cfg(test)]
mod tests;

pub use parallel::pass_a_part;

use crate::{
    analysis::{Declared, Effect, Use, Users, Way, jumps, uses, writes},
    model::{Captured, Mapping, Model, Plan, Side},
    syntax::{Construct, Errors, Kind, Place, Tree, span_of},
};

/// `function` is the construct that is a whole `#[target] fn`, if there is one.
pub fn check(model: &Model, function: Option<&Construct>, errors: &mut Errors) {
    let tree = model.tree;
    for (id, plan) in &model.plans {
        let construct = tree.construct(*id);
        let is_function = function.is_some_and(|function| function.id == *id);
        match plan {
            Plan::Parallel(body) => parallel::check(model, construct, body, errors),
            Plan::Single(variables) => single(tree, construct, variables, is_function, errors),
            Plan::Scope(_) if construct.kind == Kind::TargetData => target_data(tree, construct, errors),
            Plan::Scope(_) => region_jumps(tree, construct, construct.clauses.fallible, is_function, errors),
            Plan::Critical => critical(tree, construct, errors),
            Plan::Misplaced(side) => errors.at(construct.span, misplaced(construct.kind.name(), *side)),
        }
    }
}

fn misplaced(name: &str, side: Side) -> String {
    match side {
        Side::Device => {
            format!("`{name}` cannot stand inside a kernel: for a loop within a team, use `parallel_for`")
        }
        _ => format!(
            "`{name}` must be inside a `target` region: use `target_{name}`, or put `#[target]` on the function"
        ),
    }
}

fn cannot_leave(jump: &str, directive: &str) -> String {
    format!("`{jump}` cannot leave a `{directive}` block: give the block a value, and test that after it")
}

fn read_only(place: &Place) -> String {
    format!(
        "`{place}` is mapped with `to`, so the region cannot write it: use `tofrom`, or `from` for a pure output"
    )
}

fn single(tree: &Tree, region: &Construct, variables: &[Captured], is_function: bool, errors: &mut Errors) {
    if let Some(teams) = &region.clauses.num_teams {
        let message = "a `target` body with no teams construct runs on one team: use `teams_distribute` or `teams_parallel` in it";
        errors.at(span_of(teams), message);
    }
    region_jumps(tree, region, !is_function, is_function, errors);
    let is_input =
        |place: &Place| Mapping::of(tree, Some(region), region, place).declared() == Declared::Input;
    let is_refused = |used: &&Use| used.effect == Effect::Write && is_input(&used.place);
    for write in variables.iter().filter_map(|variable| variable.writes.iter().find(is_refused)) {
        errors.at(write.span(), read_only(&write.place));
    }
}

/// `is_confined` if the region's statements cannot simply jump: they are in a closure, or give a `Result`.
fn region_jumps(tree: &Tree, region: &Construct, is_confined: bool, is_function: bool, errors: &mut Errors) {
    for jump in jumps(tree, &region.statements) {
        let message = match jump.way {
            Way::Await => "a `target` region cannot await".into(),
            _ if !is_confined => continue,
            Way::Return(_) if is_function => continue,
            _ if is_function => {
                "`?` cannot leave a `fallible` function between its kernels: use `match` and `return`".into()
            }
            _ => cannot_leave(jump.word, "target"),
        };
        errors.at(jump.span, message);
    }
}

fn target_data(tree: &Tree, scope: &Construct, errors: &mut Errors) {
    if scope.context.is_async {
        let message = "`target_data` cannot stand in async code, whose future could be forgotten with the data still \
            mapped: use `Mapped`";
        errors.at(scope.span, message);
    } else if scope.clauses.maps.is_empty() {
        errors.at(scope.span, "`target_data` needs a `map` clause");
    }
    let found = uses(tree, scope.id, &[], &scope.statements).found;
    for named in scope.clauses.maps.iter().map(|map| &map.item.place) {
        let larger =
            Vec::from_iter(found.iter().filter(|used| used.place != *named && used.place.contains(named)));
        if let Some(write) = writes(&larger, tree.variable(named), Declared::Nothing, Users::One).first() {
            let whole = &write.place;
            let message = format!(
                "`{whole}` is used whole here, while the scope has mapped `{named}`: make that field a `Mapped` instead"
            );
            errors.at(write.span(), message);
        }
    }
}

fn critical(tree: &Tree, block: &Construct, errors: &mut Errors) {
    for jump in jumps(tree, &block.statements) {
        errors.at(jump.span, cannot_leave(jump.word, "critical"));
    }
    let mut outer = tree.around(block).skip_while(|outer| outer.kind != Kind::Critical);
    if outer.next().is_some() && outer.any(|outer| outer.kind.is_parallel()) {
        errors.at(
            block.span,
            "a `critical` block inside another would wait for itself: name both variables in the outer one",
        );
    }
}
