//! `parallel_for`: a loop over a team's threads, which borrows the main thread's locals.

use super::{
    Expander, Phases,
    checks::Check,
    emit,
    footprint::{FootprintCode, Invariants},
    header::trips,
    local, nth_local,
    proxy::{failure_message, team_marks},
};
use crate::{
    model::{Body, Reduction, Role, Rule},
    syntax::{Construct, Place},
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Ident;

impl<'m> Expander<'m> {
    /// Binds the `TeamLoop` of a variable under `disjoint`.
    fn start_marks(&self, construct: &'m Construct, number: usize, place: &Place) -> TokenStream {
        let [marks, room] = ["marks", "room"].map(|it| nth_local(it, construct.id, number));
        let trips = trips(construct);
        // SAFETY: the marks are the enclosing kernel's or on this thread's stack, and so are on this device.
        let start = |made| quote!(let #marks = #made; let #marks = unsafe { #marks.start(::omp::__private::total(#trips)) };);
        if let Some((kernel, input)) = self.model.input_behind(construct, place) {
            return start(team_marks(kernel, input).into_token_stream());
        }
        let seen = self.place(place);
        let message = format!("this `parallel_for` has no memory in which to check `disjoint({place})`");
        let advice = "it has some for a local array, and for what the kernel around it takes from the host in this same \
            function: move the loop there, or remove its directive, so that one thread runs it";
        let array = Check::new(quote!(Marking), [&seen; 2], place.span(), [message, advice.into()])
            .pass(quote!(&#seen));
        let rest = start(quote!(#room.of(#array)));
        quote!(let mut #room = ::omp::__private::LocalMarks::default(); #rest)
    }

    /// Borrows the variables that the loop writes. It adds to the `conditions` for running in parallel.
    fn lend(&mut self, body: &'m Body, invariants: &Invariants, conditions: &mut TokenStream) -> TokenStream {
        let construct = body.construct;
        let mut code = TokenStream::new();
        for (n, variable) in body.variables.iter().enumerate() {
            let seen = self.place(&variable.place);
            let span = variable.place.span();
            let lent = nth_local("variable", construct.id, n);
            let value = match variable.role {
                Role::Critical => {
                    let strategy = emit::dispatch(quote!(Reference), &seen);
                    quote_spanned!(span=> #strategy.lend(#seen.__omp_unique()))
                }
                Role::Unowned if variable.is_single_atomic() => {
                    quote_spanned!(span=> ::core::slice::from_mut(#seen.__omp_unique()).__omp_lend())
                }
                Role::Unowned | Role::Owned(_) => {
                    let container = self.checked_container(construct, variable);
                    code.extend(
                        variable.is_disjoint().then(|| self.start_marks(construct, n, &variable.place)),
                    );
                    quote_spanned!(span=> #container.__omp_lend())
                }
                _ => continue,
            };
            let value = emit::with_traits(value);
            code.extend(quote!(let #lent = #value;));
            let [proof, offsets, marks] =
                ["proof", "offsets", "marks"].map(|it| nth_local(it, construct.id, n));
            match variable.ownership().map(|ownership| &ownership.rule) {
                Some(Rule::Proved(footprint)) => {
                    conditions.extend(footprint.is_serial.then(|| quote!(&&false)));
                    let built = FootprintCode { body, number: n, footprint, invariants }.build();
                    let name = variable.place.to_string();
                    code.extend(quote_spanned!(construct.span=> let #proof = #built.prove_or_panic(#name);));
                    if let Some(table) = &footprint.table {
                        let failure_message = failure_message(&variable.place, table);
                        let table = self.place(table);
                        code.extend(quote_spanned!(span=> let #offsets = {
                            use ::omp::__private::Table as _;
                            ::omp::__private::Offsets::new(#table.__omp_table(), #built.hull()).check_in_team(#failure_message)
                        };));
                    }
                }
                Some(Rule::Disjoint) => conditions.extend(quote!(&& #marks.is_checked())),
                None => {}
            }
        }
        if !body.criticals.is_empty() {
            let lock = local("lock", construct.id);
            code.extend(quote!(let #lock = &::omp::__private::Lock::default();));
        }
        code
    }

    /// The partial result of the innermost construct around `construct` that reduces the same variable.
    fn outer_partial(&self, construct: &'m Construct, reduction: &Reduction) -> Option<Ident> {
        self.model.bodies_around(construct).find_map(|body| {
            let place = &reduction.clause.item.place;
            let number = body.active_reductions().position(|outer| outer.clause.item.place == *place)?;
            Some(nth_local("partial", body.construct.id, number))
        })
    }

    fn reduce_in_region(
        &mut self,
        body: &'m Body,
        number: usize,
        reduction: &Reduction,
        phases: &mut Phases,
    ) {
        let construct = body.construct;
        let [partial, reducer, total, lent] =
            ["partial", "reducer", "total", "lent"].map(|it| nth_local(it, construct.id, number));
        let place = &reduction.clause.item.place;
        let variable = self.expr(&reduction.clause.expr);
        let (identity, section) = self.reduction_values(reduction);
        if reduction.is_array() {
            let name = place.to_string();
            let stack = self.fresh("stack");
            let checks = self.check_array(reduction);
            let made = self.reducer(reduction, quote!(#total.type_of()), identity);
            let elements = emit::with_traits(quote!(#variable.__omp_lend()));
            let array =
                quote_spanned!(place.span()=> ::omp::__private::ReducedArray::new(#elements, #name, #total));
            phases
                .before
                .extend(quote!(#checks let #total = #section; let #total = #array; let #reducer = #made;));
            phases.conditions.extend(quote!(&& #total.fits()));
            phases.start.extend(quote! {
                let mut #stack = ::omp::__private::StackPartials::default();
                // SAFETY: `fits` is a condition for running in parallel, and nothing else has this stack.
                let mut #partial = unsafe { #total.start(#reducer, __omp_active, &mut #stack) };
            });
            // SAFETY: every thread of the region ends with it, and started from this array.
            return phases.end.extend(quote!(unsafe { #partial.finish_region(__omp_active, &#total) };));
        }
        let keep = if let Some(outer) = self.outer_partial(construct, reduction) {
            phases.before.extend(quote!(let #reducer = #outer.reducer();));
            quote!(#outer.push(__omp_total))
        } else {
            // While it is borrowed, rustc refuses any use of the variable that a macro hides.
            let borrowed = self.fresh("reduced");
            let reference = quote_spanned!(place.span()=> &mut #variable);
            let made = self.reducer(reduction, quote!(::omp::__private::type_of(&#variable)), identity);
            phases.before.extend(quote!(let #reducer = #made; let #borrowed = #reference;));
            quote!(*#borrowed = #reducer.combine(*#borrowed, __omp_total))
        };
        let slot = emit::with_traits(quote!(::core::slice::from_mut(&mut #total).__omp_lend()));
        phases.before.extend(quote!(let mut #total = ::core::option::Option::None; let #lent = #slot;));
        phases.start.extend(quote!(let mut #partial = #reducer.start();));
        // SAFETY: every thread of the region ends with it, and all borrow the one total.
        phases.end.extend(quote!(unsafe { #partial.finish_region(__omp_active, &#lent) };));
        phases.after.extend(quote!(if let ::core::option::Option::Some(__omp_total) = #total { #keep; }));
    }

    pub(super) fn parallel_for(&mut self, body: &'m Body) -> TokenStream {
        let construct @ Construct { clauses, .. } = body.construct;
        let inline = emit::inline();
        let trips = trips(construct);
        let [values, spaces, array, sharing] =
            ["clauses", "spaces", "invariants", "sharing"].map(|it| local(it, construct.id));
        let condition = clauses.condition.as_ref().map(|condition| self.expr(condition));
        let condition = condition.map_or(quote!(true), |condition| quote!(#condition));
        let threads = emit::optional(clauses.num_threads.as_ref().map(|threads| self.wide(threads)));
        let chunk = self.chunk(clauses.schedule.as_ref());
        let headers = self.headers(construct, &mut |_, (source, _), _, view| {
            (TokenStream::new(), quote_spanned!(source.span=> ::omp::__private::Source::in_place(#view)))
        });
        let invariants = self.invariants(body);
        let mut phases = Phases::default();
        let lent = self.lend(body, &invariants, &mut phases.conditions);
        for (number, reduction) in body.active_reductions().enumerate() {
            self.reduce_in_region(body, number, reduction, &mut phases);
        }
        let Phases { before, start, end, after, conditions } = phases;

        let thread = self.thread(body, &invariants, emit::optional(None::<TokenStream>));
        let schedule = emit::schedule(clauses.schedule.as_ref(), body.is_ordered(), quote!(#values.2));
        let evaluate = &invariants.statement;
        let are_known = invariants.are_all_known().into_iter();
        let declarations = &headers.declarations;
        let arguments = quote! {
            #values.0 #(&& #are_known)* #conditions,
            #values.1,
            #inline |__omp_active| {
                let (#spaces, #array, #sharing) = (#spaces, #array, ::omp::__private::Sharing::from(__omp_active));
                #start
                #thread
                // SAFETY: `parallel` runs this closure once on each active thread.
                unsafe { ::omp::__private::over_threads(#trips, #schedule, __omp_active, __omp_work) };
                #end
            }
        };
        let run = quote_spanned!(construct.span=> ::omp::__private::total(#trips); ::omp::__private::parallel(#arguments););
        let code = headers.then(quote!(#evaluate #lent #before #run #after));
        quote!(let #values = (#condition, #threads, #chunk); #declarations #code)
    }
}
