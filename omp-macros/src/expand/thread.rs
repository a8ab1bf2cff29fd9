//! One thread's code in a parallel construct, and what a kernel and a `parallel_for` both need around it.

use super::{
    Expander, emit,
    footprint::FootprintCode,
    header::trips,
    invariants::Invariants,
    local, nth_local,
    rewrite::{Access, Edit, StandIn},
};
use crate::{
    analysis::{jumps::Way, uses::Form},
    model::{
        Captured, Role,
        body::{Body, Reduction},
    },
    syntax::{clauses::Operator, tree::Construct},
};
use proc_macro2::TokenStream;
use quote::quote;

impl<'m> Expander<'m> {
    /// Compiles only if the loop's uses of a variable mean on its proxy what they mean on the variable.
    pub(super) fn check_container(&self, construct: &'m Construct, variable: &Captured) -> TokenStream {
        let mut outer = self.model.bodies_around(construct).flat_map(|body| &body.variables);
        if outer.any(|outer| outer.place == variable.place && matches!(outer.role, Role::Owned(_))) {
            return TokenStream::new();
        }
        let seen = self.place(&variable.place);
        let uses = &variable.uses;
        let index = uses
            .iter()
            .find(|used| matches!(used.form, Form::Indexed(_) | Form::Atomic { is_indexed: true, .. }));
        let mut checks = TokenStream::from_iter(index.map(|used| emit::check_index(&seen, used.span())));
        for name in ["len", "is_empty"] {
            checks.extend(uses.iter().find_map(|used| match &used.form {
                Form::Measured(method, _) if method == name => {
                    Some(emit::check_method(&seen, Some(method), used.span()))
                }
                _ => None,
            }));
        }
        checks
    }

    /// As `check_container`, for the array of a reduction.
    pub(super) fn check_array(&mut self, reduction: &Reduction) -> TokenStream {
        let array = self.expr(&reduction.clause.expr);
        let span = reduction.clause.item.place.span();
        let len = syn::Ident::new("len", span);
        let mut checks = emit::check_index(&array, span);
        checks.extend(reduction.found.lengths.first().map(|_| emit::check_method(&array, Some(&len), span)));
        checks
    }

    /// An `Option` of a reduction's identity, and its section.
    pub(super) fn reduction_values(&mut self, reduction: &Reduction) -> (TokenStream, TokenStream) {
        let identity = if let Operator::With { identity, .. } = &reduction.clause.operator {
            Some(self.expr(identity))
        } else {
            None
        };
        let section = reduction.clause.item.section.as_ref().map(|section| self.expr(section));
        (emit::optional(identity), section.map_or(quote!(..), |section| quote!(#section)))
    }

    /// A `Reducer`, given a `TypeOf` of the variable's type.
    pub(super) fn reducer(
        &mut self,
        reduction: &Reduction,
        like: TokenStream,
        identity: TokenStream,
    ) -> TokenStream {
        let operator = match reduction.clause.operator {
            Operator::Symbol("+") if reduction.is_standard() => quote!(Sum),
            Operator::Symbol("*") if reduction.is_standard() => quote!(Product),
            _ => quote!(Plain),
        };
        let first = reduction.steps().next().expect("the reduction is active");
        let combine = self.combine(&first.combine, first.is_reversed && reduction.is_ordered());
        quote!(::omp::__private::Reducer::new(#like, ::omp::__private::operators::#operator, #identity, move #combine))
    }

    /// Builds the footprints, and binds `__omp_work` to a closure for one iteration, or else runs the block.
    /// `writer` is the iteration that `sim` hears of at a scatter.
    pub(super) fn thread(
        &mut self,
        construct: &'m Construct,
        body: &'m Body,
        invariants: &Invariants,
        writer: TokenStream,
    ) -> TokenStream {
        let id = construct.id;
        let nest = &construct.nest;
        let [mut footprints, mut proxies, mut last_uses] = <[TokenStream; 3]>::default();
        for (n, Captured { place, role, uses, .. }) in body.variables.iter().enumerate() {
            let lent = nth_local("variable", id, n);
            let name = place.to_string();
            let sharing = local("sharing", id);
            let proxy = match role {
                Role::Owned(footprint) => {
                    let code = FootprintCode { construct, body, footprint, invariants };
                    let built = code.build();
                    let footprint = nth_local("footprint", id, n);
                    let proof = nth_local("proof", id, n);
                    footprints.extend(quote!(let #footprint = #built;));
                    self.edits.extend(code.edits(&name));
                    quote!(Owned::new(&#lent, #name, (&#footprint, #proof), __omp_at))
                }
                Role::Unowned => quote!(Unowned::new(&#lent, #name, #sharing, #writer)),
                _ => continue,
            };
            self.edits.extend(uses.iter().filter_map(|used| match used.form {
                Form::Measured(_, call) => Some((call, Edit::Measure)),
                Form::Atomic { statement, .. } => Some((statement, Edit::Shared)),
                _ => None,
            }));
            let local = place.local();
            proxies
                .extend(quote!(#[allow(unused_mut)] let mut #local = unsafe { ::omp::__private::#proxy };));
            let stand_in = StandIn { place: place.clone(), local, access: Access::Itself };
            last_uses.extend(self.stand_ins.push_mut(stand_in).last_use());
        }
        self.edits
            .extend(body.criticals.iter().map(|(block, variables)| (*block, Edit::Lock(id, variables))));
        for (n, Reduction { clause, found }) in body.active_reductions().enumerate() {
            let partial = nth_local("partial", id, n);
            let is_operator = matches!(clause.operator, Operator::Symbol(_));
            self.edits
                .extend(found.lengths.iter().map(|call| (*call, Edit::Replace(quote!(#partial.len())))));
            let push = |statement| Edit::Push { statement, partial: partial.clone(), is_operator };
            self.edits.extend(found.statements.iter().map(|statement| (statement.id, push(statement))));
        }
        self.edits.extend(body.jumps.iter().filter_map(|jump| match jump.way {
            Way::Continue(jump, _) => {
                Some((jump, Edit::Replace(quote!(return ::omp::__private::EndOfIteration))))
            }
            _ => None,
        }));

        let spaces = local("spaces", id);
        let items = nest.axes.iter().enumerate().map(|(n, axis)| {
            let (pattern, counters) = self.pattern(&axis.pattern);
            let field = syn::Index::from(n);
            quote!(let #pattern = unsafe { ::omp::__private::Space::item(&#spaces.#field, __omp_at[#n]) }; #counters)
        });
        let items = TokenStream::from_iter(items);
        let statements = self.statements(&nest.body);
        let code =
            quote!({ #proxies #items let () = { #statements }; #last_uses ::omp::__private::EndOfIteration });
        let trips = trips(construct);
        let inline = emit::inline();
        match nest.axes.is_empty() {
            true => quote!(::omp::__private::block(#inline || #code);),
            false => {
                quote!(#footprints let __omp_work = ::omp::__private::iteration(#trips, #inline |__omp_at| #code);)
            }
        }
    }
}
