//! The proxies of the variables that a loop writes by index, and what becomes of their uses.

use super::{
    Expander, Phases,
    checks::{Check, checked_mut},
    emit,
    footprint::{FootprintCode, Invariants},
    header::trips,
    local, nth_local,
    rewrite::{Access, Edit, StandIn},
};
use crate::{
    analysis::{Form, Index, MEASURES, Use},
    model::{Body, Captured, Fields, KernelInput, Role},
    syntax::{Construct, Id, Place},
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Expr, Ident};

/// A change to a variable's index. All of one use's are on the last bracket that they concern.
#[derive(Clone)]
pub(super) enum IndexEdit {
    /// Makes one index of so many brackets.
    Nested(usize),
    /// Makes one index of `[start..][index]`.
    Within,
    /// Wraps the index with these arguments of `Hint`, for one of the loops around it.
    Hint(TokenStream),
    /// Takes so many of the fields that follow into the index, with the runtime's `Field` in this local.
    Project(usize, Ident),
}

/// Of the loops around a use, the one that tells most fields apart decides.
pub(super) fn projection<'a>(edits: &'a [Edit]) -> Option<(usize, &'a Ident)> {
    let projections = edits.iter().filter_map(|edit| match edit {
        Edit::Index(IndexEdit::Project(fields, local)) => Some((*fields, local)),
        _ => None,
    });
    projections.max_by_key(|(fields, _)| *fields)
}

/// Removes the last of the brackets that `base` ends with, and returns what was in it.
fn pop_index(base: &mut Expr) -> Expr {
    let Expr::Index(inner) = crate::syntax::bare(base).clone() else {
        unreachable!("the analysis has counted them")
    };
    *base = *inner.expr;
    *inner.index
}

pub(super) fn edit_index(edits: &[Edit], outer: &mut syn::ExprIndex) {
    let own = || edits.iter().filter_map(|edit| if let Edit::Index(edit) = edit { Some(edit) } else { None });
    let last = &outer.index;
    let mut index = match own().next() {
        None => return,
        Some(IndexEdit::Within) => {
            let tail = pop_index(&mut outer.expr);
            quote!(::omp::__private::Within(#tail, #last))
        }
        Some(IndexEdit::Nested(depth)) => {
            let mut earlier = Vec::from_iter((1..*depth).map(|_| pop_index(&mut outer.expr)));
            earlier.reverse();
            quote!(::omp::__private::Nested([#(#earlier,)* #last]))
        }
        Some(_) => quote!(#last),
    };
    for edit in own() {
        if let IndexEdit::Hint(arguments) = edit {
            index = quote!(::omp::__private::Hint(#arguments, #index));
        }
    }
    if let Some((_, field)) = projection(edits) {
        index = quote!(#field.of(#index));
    }
    *outer.index = Expr::Verbatim(index);
}

/// The runtime's `FailureMessage`, for the offsets of a variable's rows.
pub(super) fn failure_message(variable: &Place, table: &Place) -> TokenStream {
    let template = format!(
        "`{{name}}[{{0}}]` is {{1:i}}, which is less than the offset before it, so the rows of `{variable}` may \
         overlap: offsets must never fall. If no two iterations use one element, add the clause `disjoint({variable})`"
    );
    let name = table.to_string();
    quote!((#template, #name))
}

/// The local that holds a kernel's `TeamMarks`.
pub(super) fn team_marks(kernel: Id, input: KernelInput) -> Ident {
    match input {
        KernelInput::Variable(number) => nth_local("team_marks", kernel, number),
        KernelInput::Source(axis, number) => nth_local(&format!("team_marks_{axis}"), kernel, number),
    }
}

impl<'m> Expander<'m> {
    /// Binds the runtime's `Field`s. It returns whether no `Deref` lies on the way to any of them.
    fn fields(&self, construct: Id, number: usize, fields: &Fields, code: &mut TokenStream) -> TokenStream {
        let lent = nth_local("variable", construct, number);
        let rows = (1..fields.depth).map(|_| quote!(.in_row()));
        let element = quote!(#lent.element_type() #(#rows)*);
        let mut is_plain = quote!(true);
        for (n, path) in fields.paths.iter().enumerate() {
            let mut ty = element.clone();
            for field in path {
                let lookup = emit::dispatch(quote!(Lookup), &quote!(*#ty.never()));
                let purity = emit::unevaluated(quote!(#lookup.purity()));
                is_plain.extend(quote!(&& #purity.is_pure()));
                ty.extend(quote!(.field(|__omp_at| &__omp_at.#field)));
            }
            let local = nth_local(&format!("field_{n}"), construct, number);
            let place = quote!((*__omp_at) #(.#path)*);
            code.extend(quote! {
                let _ = #ty;
                // SAFETY: both closures name one field, which indexes only this variable's proxy. On an `Unowned`,
                // validation allows only unwritten fields.
                #[allow(dangerous_implicit_autorefs)]
                let #local = unsafe { #element.projection(|__omp_at| &raw const #place, |__omp_at| &raw mut #place) };
            });
        }
        is_plain
    }

    /// `guess` is `None` for a proxy that takes no hints.
    fn edit_use(&mut self, body: &Body, number: usize, index: &Index, guess: Option<TokenStream>) {
        let variable = &body.variables[number];
        let depth = variable.ownership().map_or(index.depth(), |ownership| ownership.depth);
        let bracket = &index.brackets[depth - 1];
        let (portion, path) = variable.field_of(index);
        let portion = format_ident!("{portion:?}");
        let join = (depth > 1).then_some(IndexEdit::Nested(depth));
        let join = join.or((bracket.written.len() > 1).then_some(IndexEdit::Within));
        let hint = guess.map(|guess| IndexEdit::Hint(quote!(#guess, ::omp::__private::Portion::#portion)));
        let project = variable.fields.iter().zip(path).map(|(fields, n)| {
            IndexEdit::Project(
                fields.paths[n].len(),
                nth_local(&format!("field_{n}"), body.construct.id, number),
            )
        });
        self.edits
            .extend(join.into_iter().chain(hint).chain(project).map(|edit| (bracket.id, Edit::Index(edit))));
    }

    /// `writer` is the iteration that `sim` hears of at a scatter.
    pub(super) fn proxies(&mut self, body: &'m Body, invariants: &Invariants, writer: TokenStream) -> Phases {
        let construct = body.construct;
        let id = construct.id;
        let mut code = Phases::default();
        for (n, variable @ Captured { place, role, uses, fields, .. }) in body.variables.iter().enumerate() {
            let [lent, footprint_local, proof, offsets, marks] =
                ["variable", "footprint", "proof", "offsets", "marks"].map(|it| nth_local(it, id, n));
            let name = place.to_string();
            let indices = uses.iter().filter_map(Use::index);
            let is_by_field = match fields {
                Some(fields) => self.fields(id, n, fields, &mut code.start),
                None => quote!(false),
            };
            let proxy = match role {
                Role::Owned(_) => {
                    let built = variable.footprint().map(|footprint| FootprintCode {
                        body,
                        number: n,
                        footprint,
                        invariants,
                    });
                    for index in indices {
                        let guess = built.as_ref().map_or(quote!(()), |built| built.guess(index));
                        self.edit_use(body, n, index, Some(guess));
                    }
                    let trips = trips(construct);
                    let number = quote!(::omp::__private::number(__omp_at, #trips));
                    let rule = match built {
                        Some(built) => {
                            self.edits.extend(built.edits(&name));
                            let units = match built.footprint.table {
                                Some(_) => quote!(#offsets),
                                None => quote!(::omp::__private::Single),
                            };
                            let built = built.build();
                            code.before.extend(quote!(let #footprint_local = #built;));
                            let affine = quote!(::omp::__private::Affine::new(&#footprint_local, #proof, #units, __omp_at));
                            let may_mark = body.region.is_some() && invariants.purity.is_some();
                            if may_mark { quote!(#marks.rule(#affine, #number)) } else { affine }
                        }
                        None => quote!(#marks.rule(#number)),
                    };
                    quote!(Owned::new(&#lent, #name, #rule, __omp_is_by_field))
                }
                Role::Unowned => {
                    indices.for_each(|index| self.edit_use(body, n, index, None));
                    let sharing = local("sharing", id);
                    quote!(Unowned::new(&#lent, #name, #sharing, #writer))
                }
                _ => continue,
            };
            self.edits.extend(uses.iter().filter_map(|used| match used.form {
                Form::Measured(_, call) => Some((call, Edit::Measure)),
                Form::Atomic { statement, .. } => Some((statement, Edit::Shared)),
                _ => None,
            }));
            let local = place.local();
            code.start.extend(quote! {
                let __omp_is_by_field = #is_by_field;
                // SAFETY: each iteration makes one proxy, on the loop's device, from the loop's one proof or marks and
                // its own number. A serial loop has one thread, and the portions count only where no `Deref` finds a
                // field.
                #[allow(unused_mut)]
                let mut #local = unsafe { ::omp::__private::#proxy };
            });
            code.end.extend(self.stand_ins.push_mut(StandIn::of(place, Access::Itself)).last_use());
        }
        code
    }

    /// `&mut` of a variable. It compiles only if the loop's uses mean on the proxy what they mean on the variable.
    pub(super) fn checked_container(&self, construct: &'m Construct, variable: &Captured) -> TokenStream {
        let Captured { place, uses, .. } = variable;
        let seen = self.place(place);
        let mut outer = self.model.variables_around(construct);
        if outer.any(|outer| outer.place == *place && matches!(outer.role, Role::Owned(_))) {
            return seen;
        }
        let name = place.to_string();
        let index = uses
            .iter()
            .find(|used| matches!(used.form, Form::Indexed(_) | Form::Atomic { indices: 1.., .. }));
        let mut checks = Vec::from_iter(index.map(|used| Check::index(&seen, &name, used.span())));
        for wanted in MEASURES.split(' ').chain(["as_atomic"]) {
            checks.extend(uses.iter().find_map(|used| match &used.form {
                Form::Measured(method, _) | Form::Atomics(method) if method == wanted => {
                    Some(Check::method(&seen, method, &name, used.span()))
                }
                _ => None,
            }));
        }
        checked_mut(&seen, &checks, place.span())
    }

    /// The check of a table of offsets and the loop each name it, and must get the same memory. So this compiles only if
    /// none of the user's code lies on the way to it.
    pub(super) fn check_table(&self, body: &Body, table: &Place) -> TokenStream {
        let captured = body.variables.iter().find(|it| it.place.contains(table)).expect("the loop reads it");
        let span = table.span();
        let checks = (captured.place.fields.len()..table.fields.len()).map(|len| {
            let owner = self.place(&Place { fields: table.fields[..len].to_vec(), ..table.clone() });
            let message =
                format!("a parallel loop cannot check the offsets `{table}`, which lie behind a `Deref`");
            let advice =
                format!("take them into a variable before the loop, as in `let starts = &{table}[..];`");
            Check::new(quote!(Lookup), [&owner; 2], span, [message, advice]).statement()
        });
        checks.collect()
    }
}
