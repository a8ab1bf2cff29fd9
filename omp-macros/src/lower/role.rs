//! Decides how the threads of a parallel construct may share a variable, and refuses what would race.

use super::{
    Lowerer,
    body::{Role, Sharing},
    ownership::Ownership,
    region::Variable,
};
use crate::{
    analysis::{
        env::Sort,
        uses::{Effect, Form, Use, Uses},
    },
    syntax::place::Place,
};

/// Whether it is the target of an `atomic` that an enclosing construct has bound.
fn is_claimed(form: &Form) -> bool {
    matches!(form, Form::Method(name) if name == "__omp_target" || name == "__omp_target_in_row")
}

impl Lowerer {
    /// `uses` are those of `place` and its parts, and `all` the whole body's. `variable` is how a kernel maps it.
    pub(super) fn role(
        &mut self,
        place: &Place,
        uses: &[&Use],
        all: &Uses,
        axes: usize,
        variable: Option<&Variable>,
    ) -> Role {
        let binding = self.env.get(&place.root).expect("the use has found it").clone();
        // The least effect that counts as a write.
        let writing = match () {
            () if uses.iter().any(|used| used.effect == Effect::Write) => Effect::Likely,
            () if variable.is_some_and(Variable::is_output) => Effect::Unknown,
            () if binding.may_be_written() && !variable.is_some_and(Variable::is_input_only) => {
                Effect::Likely
            }
            () => Effect::Write,
        };
        let is_write = |used: &&&Use| used.effect >= writing || used.form == Form::Scattered;
        let Some(write) = uses.iter().filter(is_write).min_by_key(|used| std::cmp::Reverse(used.effect))
        else {
            let is_function = uses.iter().any(|used| used.form == Form::Called)
                || (binding.sort == Sort::Function && place.fields.is_empty());
            return if is_function { Role::Function } else { Role::Read };
        };
        if variable.is_some_and(Variable::is_input_only) {
            self.errors.at(write.span(), Variable::read_only_message(place));
        }
        if let (Some(whole), Some(part)) = (
            uses.iter().find(|used| used.place == *place),
            uses.iter().filter(is_write).find(|used| used.place != *place),
        ) {
            let message = format!(
                "`{place}` is used whole here, while other threads write `{}`: take the fields that this needs into variables first",
                part.place
            );
            self.errors.at(whole.span(), message);
            return Role::Read;
        }

        let has = |is_form: fn(&Form) -> bool| uses.iter().any(|used| is_form(&used.form));
        let (role, is_allowed, message): (_, fn(&Form) -> bool, _) = if has(|form| *form == Form::Critical) {
            (
                Role::Critical,
                |form| *form == Form::Critical,
                format!(
                    "a `critical` block writes `{place}`, so every other use of it must be in `#[critical({place})]` too"
                ),
            )
        } else if has(|form| matches!(form, Form::Atomic(_) | Form::Scattered)) {
            let sharing = match () {
                () if has(is_claimed) => Sharing::Inherited,
                () if has(|form| *form == Form::Atomic(0)) => Sharing::Single,
                () => Sharing::Elements,
            };
            let is_allowed: fn(&Form) -> bool = |form| {
                matches!(form, Form::Atomic(_) | Form::Scattered | Form::Measured)
                    || matches!(form, Form::Method(name) if name == "as_ptr")
                    || is_claimed(form)
            };
            let message = format!(
                "other threads may be writing any part of `{place}`: use it with `#[atomic]` or `#[atomic(read)]`, or with `unsafe` `scatter` and `gather`"
            );
            (Role::Unowned(sharing), is_allowed, message)
        } else if !matches!(write.form, Form::Indexed(_)) {
            let advice = match write.form {
                Form::Assigned | Form::Other | Form::Reduced => format!(
                    "use `reduction(+: {place})` or another operator, `#[atomic]`, or `#[critical({place})]`"
                ),
                _ => format!(
                    "index it, as in `{place}[i]`, iterate over it with `iter_mut` or `chunks_mut`, or use `#[critical({place})]`"
                ),
            };
            self.errors.at(write.span(), format!("threads would race to write `{place}`: {advice}"));
            return Role::Read;
        } else if axes == 0 {
            let message = format!(
                "every thread runs this block, so nothing tells which owns this element of `{place}`: use `#[atomic]`, or `unsafe {{ {place}.scatter(index, value) }}`"
            );
            self.errors.at(write.span(), message);
            return Role::Read;
        } else {
            let ownership = Ownership::new(place, uses, writing, all, axes, &mut self.errors);
            let role =
                Role::Owned { ownership, footprint: self.fresh("footprint"), proof: self.fresh("proof") };
            let message = format!(
                "other iterations are writing `{place}`, so this one cannot use all of it: index it, as in `{place}[i]` or `{place}[lo..hi]`"
            );
            (role, |form| matches!(form, Form::Indexed(_) | Form::Measured), message)
        };
        if let Some(used) = uses.iter().find(|used| !is_allowed(&used.form)) {
            self.errors.at(used.span(), message);
        }
        role
    }
}
