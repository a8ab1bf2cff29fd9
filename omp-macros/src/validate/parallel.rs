//! Refuses what would race in a parallel construct, or would leave it.

use super::read_only;
use crate::{
    analysis::{Declared, Form, Jump, RESIZERS, Use, Way, uses},
    model::{Body, Captured, Fault, Mapping, Model, Portion, Reduction, Role},
    syntax::{
        Combine, Construct, Errors, Id, Operator, Place, SourceForm, bare, bindings, id_of, is_among, text,
    },
};
use syn::{Expr, Stmt};

pub(super) fn check(model: &Model, construct: &Construct, body: &Body, errors: &mut Errors) {
    headers(model, construct, body, errors);
    jumps(construct, body, errors);
    for each in &body.reductions {
        reduction(each, errors);
        let place = &each.clause.item.place;
        let mut outer = model.bodies_around(construct).flat_map(|outer| &outer.reductions);
        if outer
            .any(|outer| outer.clause.item.place == *place && outer.clause.operator != each.clause.operator)
        {
            let message = format!(
                "the loop around this one reduces `{place}` with another operator: use the same in both, or reduce \
                 into a local variable here"
            );
            errors.at(place.span(), message);
        }
    }
    for each in body.variables.iter().filter(|variable| !variable.writes.is_empty()) {
        variable(each, errors);
    }
}

fn headers(model: &Model, construct: &Construct, body: &Body, errors: &mut Errors) {
    let mut counters = Vec::new();
    for axis in &construct.nest.axes {
        let found = uses(model.tree, Id::MAX, &[], &[Stmt::Expr(axis.header.clone(), None)]).found;
        if let Some(used) = found.iter().find(|used| counters.contains(&used.place.variable)) {
            let message = format!(
                "a collapsed loop's bounds cannot depend on `{}`: loop over all values and test in the body, or \
                 collapse fewer loops",
                used.place
            );
            errors.at(used.span(), message);
        }
        counters.extend(bindings(&axis.pattern).iter().filter_map(|name| id_of(&name.attrs)));

        for source in axis.sources.iter().filter(|source| source.form == SourceForm::Mutable) {
            let is_input = |place: &Place| {
                Mapping::of(model.tree, body.region, construct, place).declared() == Declared::Input
            };
            if let Some(place) = Place::of(&source.expr).filter(is_input) {
                errors.at(source.span, read_only(&place));
            }
        }
    }
}

fn jumps(construct: &Construct, body: &Body, errors: &mut Errors) {
    let name = construct.kind.name();
    for Jump { way, word, span } in &body.jumps {
        let message = match way {
            _ if construct.nest.axes.is_empty() => {
                format!("`{word}` cannot leave a `{name}` block: use `if`, or a labelled block inside it")
            }
            Way::Continue(_, label) if label.is_none() || *label == construct.nest.label => continue,
            Way::Continue(..) => {
                "`continue` can end only an iteration of the innermost collapsed loop: test for this case there".into()
            }
            _ => format!(
                "`{word}` cannot leave a parallel loop, whose iterations have no order: use `continue`, and pass a \
                 result out with `reduction`. For the first match, take the least index, under `reduction(min: first)`"
            ),
        };
        errors.at(*span, message);
    }
}

fn reduction(reduction: &Reduction, errors: &mut Errors) {
    let clause = reduction.clause;
    let name = text(&reduction.clause.expr);
    let is_array = reduction.is_array() || clause.item.section.is_some();
    let target = if is_array { format!("{name}[k]") } else { name.clone() };
    let form = match (&clause.operator, clause.operator.symbol(), clause.operator.function()) {
        (_, Some(symbol), _) if symbol == "&&" || symbol == "||" => format!("{target} = {target} {symbol} e"),
        (_, Some(symbol), _) => format!("{target} {symbol}= e"),
        (Operator::Extreme(method), ..) => format!("{target} = {target}.{method}(e)"),
        (.., Some(Combine::Method(method))) => format!("{target} = {target}.{method}(e)"),
        (.., Some(Combine::Function(function))) => format!("{target} = {}({target}, e)", text(&function)),
        _ => unreachable!("an operator is a symbol, a method or a function"),
    };
    for span in &reduction.found.misuses {
        let message = format!(
            "`{name}` is a reduction variable, of which each thread has only a part: the loop may use it only as `{form}`. \
             For the value so far at each element, use `omp::scan::inclusive`"
        );
        errors.at(*span, message);
    }
    for statement in &reduction.found.statements {
        if statement.is_nested && statement.index.is_some() {
            let place = &clause.item.place;
            let message = format!(
                "the loop around this `parallel_for` reduces `{place}`, and only single values can be reduced by \
                 both: use a local array here, and fold that into `{place}` afterwards"
            );
            errors.at(statement.span, message);
        } else if !statement.steps.iter().all(|step| reduction.agrees(step)) {
            let message = format!(
                "all the statements of a reduction must combine `{name}` in one way: write each as `{form}`"
            );
            errors.at(statement.span, message);
        }
    }
}

/// Checks a variable that is written.
fn variable(variable: &Captured, errors: &mut Errors) {
    let place = &variable.place;
    let write = variable.surest_write();
    if variable.mapping.declared() == Declared::Input {
        errors.at(write.span(), read_only(place));
    }
    let (is_allowed, message): (&dyn Fn(&Form) -> bool, _) = match &variable.role {
        Role::Critical => (
            &|form| *form == Form::Critical,
            format!(
                "a `critical` block writes `{place}`, so every other use of it must be in `#[critical({place})]` too"
            ),
        ),
        Role::Unowned if variable.is_single_atomic() => (
            &|form| matches!(form, Form::Atomic { indices: 0, .. }),
            format!("other threads may be writing `{place}`: use it with `#[atomic]` or `#[atomic(read)]`"),
        ),
        Role::Unowned => (
            &|form| match form {
                Form::Method(name) => name == "as_ptr",
                Form::Indexed(index) => variable.field_of(index).0 == Portion::UnwrittenField,
                _ => form.is_unowned() || matches!(form, Form::Measured(..)),
            },
            format!(
                "other threads may be writing any part of `{place}`: use it with `#[atomic]` or `#[atomic(read)]`, \
                 pass it on as `{place}.as_atomic()`, or use `unsafe` `scatter` and `gather`"
            ),
        ),
        Role::Owned(ownership) => {
            let faults = variable.footprint().into_iter().flat_map(|footprint| &footprint.faults);
            faults.for_each(|(used, fault)| errors.at(used.span(), explain(*fault, used)));
            for (used, _) in variable.indexed().filter(|(_, index)| index.depth() < ownership.depth) {
                let element = ["[i]", "[j]", "[k]"][..ownership.depth].concat();
                let message = format!(
                    "iterations share the rows of `{place}`, so the loop can only use its elements, as `{place}{element}`"
                );
                errors.at(used.span(), message);
            }
            (
                &|form| matches!(form, Form::Indexed(_) | Form::Measured(..)),
                format!(
                    "other iterations are writing `{place}`, so this one cannot use all of it: index it, as in \
                     `{place}[i]` or `{place}[lo..hi]`, or read from a copy that is made before the loop"
                ),
            )
        }
        _ => return race(variable, errors),
    };
    if let Some(used) = variable.uses.iter().find(|used| !is_allowed(&used.form)) {
        errors.at(used.span(), message);
    }
}

/// Advice for a function that takes all of `place` with `&mut`.
pub fn pass_a_part(place: &Place) -> String {
    format!(
        "pass only this iteration's part, as in `&mut {place}[i]` or `&mut {place}[lo..hi]`. If the function updates \
         elements that others update too, give it a parameter `&[Atomic<T>]` and pass `{place}.as_atomic()`"
    )
}

/// The message for a use that changes a length, if this is one.
fn resizing(used: &Use) -> Option<String> {
    let method = used.method.as_ref().filter(|method| is_among(method, RESIZERS))?;
    let place = &used.place;
    let (part, row) = if used.index().is_some() { ("a row of ", "[row]") } else { ("", "") };
    Some(format!(
        "threads would race to `{method}` on {part}`{place}`: give it its greatest length before the loop. Take a slot with \
         `#[atomic(capture)] {{ slot = count{row}; count{row} += 1; }}`, and write `{place}{row}[slot]` under the clause \
         `disjoint({place})`"
    ))
}

fn race(variable: &Captured, errors: &mut Errors) {
    let place = &variable.place;
    let write = variable.surest_write();
    if let Some((whole, part)) = variable.whole_beside_written_part() {
        let message = format!(
            "`{place}` is used whole here, while other threads write `{part}`: use only its other fields, or move \
             `{part}` into a variable with `std::mem::take` before the loop, and back afterwards"
        );
        return errors.at(whole.span(), message);
    }
    let message = match &write.form {
        Form::Indexed(_) => format!(
            "every thread runs this block, so nothing tells which owns this element of `{place}`: use `#[atomic]`, \
             or `unsafe {{ {place}.scatter(index, value) }}`"
        ),
        Form::Assigned | Form::Other | Form::Reduced => format!(
            "threads would race to write `{place}`. If each iteration needs its own, declare it in the loop. To combine \
             their values, add the clause `reduction(+: {place})`, or with `max` or another operator. Otherwise put \
             `#[atomic]` on the statement, or `#[critical({place})]` on a block with all its uses"
        ),
        _ if let Some(message) = resizing(write) => message,
        Form::Method(method) if method == "swap" => format!(
            "threads would race on all of `{place}` in `swap`: write `({place}[a], {place}[b]) = ({place}[b], {place}[a])`"
        ),
        Form::Borrowed => format!("threads would race on all of `{place}`: {}", pass_a_part(place)),
        _ => format!(
            "threads would race to write `{place}`. If it has elements, index it, as in `{place}[i]`, or iterate over it \
             in the loop's header. If each iteration needs its own, declare it in the loop. Otherwise use it only in \
             `#[critical({place})]` blocks"
        ),
    };
    errors.at(write.span(), message);
}

fn explain(fault: Fault, used: &Use) -> String {
    let place = &used.place;
    let index = used.index().and_then(|index| index.brackets[0].written.last());
    match fault {
        _ if let Some(message) = resizing(used) => message,
        _ if matches!(index.map(bare), Some(Expr::Range(range)) if range.end.is_none()) => format!(
            "this range runs to the end of `{place}`, so the iterations' ranges overlap: give it an end, as in \
             `{place}[start..start + len]`"
        ),
        Fault::NotAffine | Fault::Unsampled => format!(
            "iterations could write the same element of `{place}`: its index is not a sum of the loops' counters \
             times values that are fixed during the loop. If no two iterations use one element, add the clause \
             `disjoint({place})`, which checks that as the loop runs; if they do, use `#[atomic]`"
        ),
        Fault::SameElement => format!(
            "every iteration writes the same element of `{place}`. If each needs its own `{place}`, declare it in the \
             loop; otherwise use `reduction`, `#[atomic]` or `#[critical({place})]`. If a condition lets only one \
             iteration use the element, add the clause `disjoint({place})`"
        ),
    }
}
