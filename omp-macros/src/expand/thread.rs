//! One thread's code in a parallel construct, and what a kernel and a `parallel_for` both need around it.

use super::{
    Expander, Phases, checks::Check, emit, footprint::Invariants, header::trips, local, nth_local,
    rewrite::Edit,
};
use crate::{
    analysis::Way,
    model::{Body, Reduction},
    syntax::{Construct, Operator},
};
use proc_macro2::TokenStream;
use quote::quote;

impl<'m> Expander<'m> {
    /// Checks that a reduction's array has a slice's `Index`, and a slice's `len` if the loop calls that.
    pub(super) fn check_array(&mut self, reduction: &Reduction) -> TokenStream {
        let array = self.expr(&reduction.clause.expr);
        let span = reduction.clause.item.place.span();
        let name = reduction.clause.item.place.to_string();
        let len = syn::Ident::new("len", span);
        let len = reduction.found.lengths.first().map(|_| Check::method(&array, &len, &name, span));
        [Check::index(&array, &name, span)].iter().chain(&len).map(Check::statement).collect()
    }

    /// An `Option` of a reduction's identity, and its section.
    pub(super) fn reduction_values(&mut self, reduction: &Reduction) -> (TokenStream, TokenStream) {
        let identity = match &reduction.clause.operator {
            Operator::With { identity, .. } => Some(self.expr(identity)),
            _ => None,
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

    /// Binds `__omp_work` to a closure for one iteration, or else runs the block.
    /// `writer` is the iteration that `sim` hears of at a scatter.
    pub(super) fn thread(
        &mut self,
        body: &'m Body,
        invariants: &Invariants,
        writer: TokenStream,
    ) -> TokenStream {
        let construct @ &Construct { id, ref nest, .. } = body.construct;
        let mut phases = self.proxies(body, invariants, writer);
        self.explain_writes(body, &mut phases);
        let Phases { before, start, end, .. } = phases;
        let at = self.recall_samples(body, invariants);
        self.edits
            .extend(body.criticals.iter().map(|(block, variables)| (*block, Edit::Lock(id, variables))));
        for (n, Reduction { clause, found }) in body.active_reductions().enumerate() {
            let partial = nth_local("partial", id, n);
            let is_operator = clause.operator.symbol().is_some();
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
            // SAFETY: worksharing gives each iteration once, below the trip counts, on the data's device.
            // `Check::repeating` has shown that the items of collapsed loops are `Copy`.
            quote!(let #pattern = unsafe { ::omp::__private::Space::item(&#spaces.#field, __omp_at[#n]) }; #counters)
        });
        let items = TokenStream::from_iter(items);
        let statements = self.statements(&nest.body);
        let code =
            quote!({ #at #start #items let () = { #statements }; #end ::omp::__private::EndOfIteration });
        let trips = trips(construct);
        let inline = emit::inline();
        match nest.axes.is_empty() {
            true => quote!(::omp::__private::block(#inline || #code);),
            false => {
                quote!(#before let __omp_work = ::omp::__private::iteration(#trips, #inline |__omp_at| #code);)
            }
        }
    }
}
