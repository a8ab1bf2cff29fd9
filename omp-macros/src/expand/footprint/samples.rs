//! Samples the helpers in a loop's indices before the loop, and recalls the results in it.

use super::{FootprintCode, Invariants};
use crate::{
    analysis::{Sample, Term, sampled_counter},
    expand::{
        Expander, local, nth_local,
        rewrite::{Edit, counter},
    },
    model::{Body, Footprint, bounds},
    syntax::{Id, bindings, id_of},
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};

/// Binds a counter to `value`, under the names that a sample's call may have for it. `like` iterates over its type.
fn bind(variable: Id, like: TokenStream, value: TokenStream) -> TokenStream {
    let wide = counter(variable);
    let typed = sampled_counter(variable);
    quote!(let #wide: i64 = #value; let #typed = ::omp::__private::as_counter(|| #like, #wide);)
}

/// Calls `method` on the `Samples` in an `Option`, or else gives `otherwise`.
pub(in crate::expand) fn if_sampled(
    samples: TokenStream,
    method: TokenStream,
    otherwise: TokenStream,
) -> TokenStream {
    quote!((match #samples {
        ::core::option::Option::Some(__omp_samples) => __omp_samples.#method,
        ::core::option::Option::None => #otherwise,
    }))
}

impl Expander<'_> {
    /// Of the loops around this one that sample the same call: each one's `Option` of `Samples`, and its point.
    fn outer_samples(&self, sample: &Sample) -> Vec<(TokenStream, TokenStream)> {
        let edits = sample.site.into_iter().flat_map(|site| self.edits_of(site));
        let recall =
            |edit| if let Edit::Recall { samples, point, .. } = edit { Some((samples, point)) } else { None };
        edits.filter_map(recall).collect()
    }

    /// An expression for the runtime's `Samples`.
    pub(super) fn take_samples(
        &mut self,
        body: &Body,
        sample: &Sample,
        invariants: &Invariants,
    ) -> TokenStream {
        let construct = body.construct;
        let spaces = local("spaces", construct.id);
        // If an outer loop has made the calls already, this one samples what that loop expects of them.
        let mut call = self.expr(&sample.call).into_token_stream();
        for (samples, point) in self.outer_samples(sample) {
            call = if_sampled(samples, quote!(predict(#point)), call);
        }
        let is_named = |variable| {
            let text = call.to_string();
            let names = [counter(variable), sampled_counter(variable)];
            text.split(|it: char| it != '_' && !it.is_alphanumeric())
                .any(|word| names.iter().any(|name| name == word))
        };
        let (mut loops, mut counters, mut are_known) =
            (Vec::new(), TokenStream::new(), Vec::from_iter(invariants.is_pure()));
        for (n, axis) in construct.nest.axes.iter().enumerate() {
            let field = syn::Index::from(n);
            loops.push(quote!(0..::omp::__private::Space::trips(&#spaces.#field) as i64));
            let (pattern, _) = self.pattern(&axis.pattern);
            for (variable, path) in axis.counters.iter().filter(|(variable, _)| is_named(*variable)) {
                let name =
                    bindings(&axis.pattern).into_iter().find(|name| id_of(&name.attrs) == Some(*variable));
                let name = name.map(|name| &name.ident);
                let like = quote!({
                    // SAFETY: `as_counter` never calls the closure that holds this.
                    #[allow(unused)]
                    let #pattern = unsafe { ::omp::__private::Space::item(&#spaces.#field, 0) };
                    [#name]
                });
                let path = path.iter().map(|&n| syn::Index::from(n));
                let value = quote!(::omp::__private::Space::counters(&#spaces.#field) #(.#path)* .at(__omp_point[#n]));
                counters.extend(bind(*variable, like, value));
            }
        }
        let code = FootprintCode { body, number: 0, footprint: &Footprint::default(), invariants };
        for &number in &sample.loops {
            let bounds = bounds(&body.uses.loops, number);
            let [start, end] = [&bounds.start, &bounds.end].map(|term| code.value(term));
            let (variable, n) = (body.counter_of(number), loops.len());
            let edits = self.forget_recalls();
            let range = self.expr(bounds.fixed_range.as_ref().expect("only a fixed loop is sampled"));
            self.edits = edits;
            counters.extend(bind(variable, quote!(#range), quote!(__omp_point[#n])));
            loops.push(quote!(#start..#end));
            let needed = bounds.terms().into_iter().flat_map(Term::invariants);
            are_known.extend(needed.filter_map(|n| invariants.is_known.get(&n).cloned()));
        }
        let helper = quote!(|__omp_point| { #counters #call });
        let taken = quote_spanned!(crate::syntax::span_of(&sample.call)=> ::omp::__private::Samples::take([#(#loops),*], #helper));
        quote!(if true #(&& #are_known)* { #taken } else { ::core::default::Default::default() })
    }

    /// Has each helper recall its result where it has been made already. It returns what an iteration needs first.
    pub(in crate::expand) fn recall_samples(
        &mut self,
        body: &Body,
        invariants: &Invariants,
    ) -> Option<TokenStream> {
        let at = local("at", body.construct.id);
        let needed = body.samples();
        for &number in &needed {
            let sample @ Sample { callee, loops, site, .. } = &body.uses.samples[number];
            let samples = nth_local("samples", body.construct.id, number);
            let variables = Vec::from_iter(loops.iter().map(|number| body.counter_of(*number)));
            let axes = 0..body.construct.nest.axes.len();
            let inner = variables.iter().copied().map(counter);
            let point = quote!([#(#at[#axes] as i64,)* #(#inner),*]);
            let recall = match (body.region, callee) {
                (None, _) => quote!(recall),
                (Some(_), None) => quote!(recall_fixed),
                (Some(_), Some(_)) => quote!(recall_if_printing),
            };
            let outer = self.outer_samples(sample).into_iter().map(|(samples, _)| quote!(#samples.is_none()));
            let has_called = outer.chain(invariants.is_pure());
            let samples =
                quote!((if true #(&& #has_called)* { #samples.get() } else { ::core::option::Option::None }));
            self.edits.extend(site.map(|site| (site, Edit::Recall { samples, recall, point })));
            self.edits.extend(variables.into_iter().map(|variable| (variable, Edit::Counter)));
        }
        (!needed.is_empty()).then(|| quote!(let #at = __omp_at;))
    }
}
