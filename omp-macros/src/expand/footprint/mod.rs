//! The runtime's `Footprint` of a variable, and the hints at its uses.

mod invariants;
mod purity;
mod samples;

pub(super) use invariants::Invariants;
pub(super) use samples::if_sampled;

use super::{
    local, nth_local,
    rewrite::{Edit, counter},
};
use crate::{
    analysis::{Index, Loop, Subscript, Term},
    model::{Body, Entry, Footprint, Intent, bounds, samples_of, terms_behind},
    syntax::Id,
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use std::collections::BTreeSet;
use syn::Ident;

pub(super) struct FootprintCode<'a> {
    pub body: &'a Body<'a>,
    /// Of the variable.
    pub number: usize,
    pub footprint: &'a Footprint,
    pub invariants: &'a Invariants,
}

impl FootprintCode<'_> {
    fn loops(&self) -> &[Loop] {
        &self.body.uses.loops
    }

    fn dimension(&self, number: usize) -> usize {
        self.body.construct.nest.axes.len() + self.footprint.inner.range(..number).count()
    }

    /// The local of a sample, and the dimensions of the loops that it was taken in.
    fn sample(&self, number: usize) -> (Ident, TokenStream) {
        let inner = self.body.uses.samples[number].loops.iter().map(|&number| self.dimension(number));
        let dimensions = (0..self.body.construct.nest.axes.len()).chain(inner);
        (nth_local("samples", self.body.construct.id, number), quote!([#(#dimensions),*]))
    }

    /// Builds the footprint, from the loop's spaces and invariants.
    pub fn build(&self) -> TokenStream {
        let spaces = local("spaces", self.body.construct.id);
        let count = self.body.construct.nest.axes.len();
        let axes = (0..count)
            .map(syn::Index::from)
            .map(|axis| quote!(axis(::omp::__private::Space::trips(&#spaces.#axis))));
        let inner = self.footprint.inner.iter().map(|&number| {
            let [start, end, step] = bounds(self.loops(), number).terms();
            let [start, end] = [start, end].map(|bound| self.linear(bound));
            let step = self.value(step);
            quote!(inner(#start, #end, #step))
        });
        let dimensions = axes.chain(inner);
        let is_kernel = self.body.region.is_some();
        let subscripts = self.footprint.entries.iter().map(|Entry { subscript, intent, .. }| {
            let intent = format_ident!("{intent:?}");
            let intent = quote!(::omp::__private::Intent::#intent);
            let terms = subscript.terms().into_iter().map(|term| self.linear(term));
            let made = match subscript {
                Subscript::Element(Term::Sampled(number, _)) => {
                    let (samples, dimensions) = self.sample(*number);
                    quote!(#samples.subscript(#dimensions, #intent))
                }
                Subscript::Element(_) => quote!(::omp::__private::Subscript::element(#(#terms,)* #intent)),
                Subscript::Range(..) => quote!(::omp::__private::Subscript::range(#(#terms,)* #intent)),
            };
            let needed = BTreeSet::from_iter(
                terms_behind(subscript, self.loops()).into_iter().flat_map(Term::invariants),
            );
            let is_known =
                needed.iter().filter(|_| is_kernel).filter_map(|n| self.invariants.is_known.get(n).cloned());
            let is_reached =
                samples_of(subscript).map(|n| self.sample(n).0).map(|it| quote!(#it.is_reached()));
            let conditions = Vec::from_iter(is_known.chain(is_reached).chain(self.invariants.is_pure()));
            let only_if = (!conditions.is_empty()).then(|| quote!(.only_if(#(#conditions)&&*)));
            quote!(#made #only_if)
        });
        let are_known = self.invariants.are_all_known().filter(|_| !is_kernel);
        let are_known = if self.footprint.is_serial { Some(quote!(false)) } else { are_known };
        let serial_if = are_known.map(|are_known| quote!(.serial_if(!#are_known)));
        quote!(::omp::__private::Footprint::new(#count, [#(::omp::__private::Dimension::#dimensions),*], [#(#subscripts),*]) #serial_if)
    }

    /// The runtime's `Guess` for one use.
    pub fn guess(&self, index: &Index) -> TokenStream {
        let Footprint { inner, entries, accesses, .. } = self.footprint;
        let Some(&(_, entry, is_sure)) = accesses.iter().find(|(id, ..)| *id == index.id()) else {
            return quote!(::omp::__private::Guess::None);
        };
        let coordinate = |number: &usize| match entries[entry].loops.contains(number) {
            true => self.value(&Term::Inner(*number)),
            false => quote!(0),
        };
        let point =
            self.body.construct.nest.axes.iter().map(|_| quote!(0)).chain(inner.iter().map(coordinate));
        let variant =
            if is_sure && entries[entry].intent != Intent::Read { quote!(Is) } else { quote!(Near) };
        quote!(::omp::__private::Guess::#variant(#entry, [#(#point),*]))
    }

    /// The other changes to the loop's body. `name` is the variable's.
    pub fn edits<'m>(&self, name: &str) -> Vec<(Id, Edit<'m>)> {
        let Footprint { inner, entries, .. } = self.footprint;
        let mut edits =
            Vec::from_iter(inner.iter().map(|&number| (self.body.counter_of(number), Edit::Counter)));
        // The launch skips the upload only because these loops have the bounds that the footprint says.
        let overwriting =
            entries.iter().filter(|entry| entry.intent == Intent::Overwrite).flat_map(|entry| &entry.loops);
        for bounds in BTreeSet::from_iter(overwriting).into_iter().map(|&number| bounds(self.loops(), number))
        {
            let (range, is_inclusive) = bounds.exact_range.expect("only an exact loop overwrites");
            let end = match &bounds.end {
                Term::Sum(last, _) if is_inclusive => last,
                end => end,
            };
            for leaf in [&bounds.start, end].into_iter().flat_map(Term::leaves) {
                if let Term::Counter { variable, .. } = leaf {
                    edits.push((*variable, Edit::Counter));
                }
            }
            let is_pure = self.invariants.is_pure().unwrap_or(quote!(true));
            let expected = [&bounds.start, end].map(|term| {
                let value = self.value(term);
                (!matches!(term, Term::Literal(_))).then(|| quote!(#is_pure.then_some(#value)))
            });
            edits.push((range, Edit::CheckRange(expected, name.to_owned())));
        }
        edits
    }

    /// An `i64`. Unless the term is fixed, it can stand only in the loop's body.
    pub fn value(&self, term: &Term) -> TokenStream {
        let call = |function: TokenStream, terms: &[&Term]| {
            let values = terms.iter().map(|term| self.value(term));
            quote!(#function(#(#values),*))
        };
        let counter = |variable| quote::ToTokens::into_token_stream(counter(variable));
        match term {
            Term::Literal(number) => quote!((#number)),
            Term::Invariant(number) => self.invariants.values[number].clone(),
            Term::Pitch(axis) => {
                let lent = nth_local("variable", self.body.construct.id, self.number);
                quote!(#lent.pitch(#axis))
            }
            Term::Counter { variable, .. } => counter(*variable),
            Term::Inner(number) => counter(self.body.counter_of(*number)),
            Term::Sampled(..) => unreachable!("only indices are sampled, and those are `Linear`s"),
            Term::Sum(a, b) => call(quote!(i64::wrapping_add), &[a, b]),
            Term::Product(a, b) => call(quote!(i64::wrapping_mul), &[a, b]),
            Term::PowerOfTwo(exponent) => {
                let exponent = self.value(exponent);
                quote!(1_i64.wrapping_shl(#exponent as u32))
            }
        }
    }

    /// A `Linear`.
    fn linear(&self, term: &Term) -> TokenStream {
        match term {
            Term::Counter { axis, path, .. } => {
                let spaces = local("spaces", self.body.construct.id);
                let field = syn::Index::from(*axis);
                let path = path.iter().map(|&n| syn::Index::from(n));
                quote!(::omp::__private::Linear::counter(#axis, ::omp::__private::Space::counters(&#spaces.#field) #(.#path)*))
            }
            Term::Inner(number) => {
                let dimension = self.dimension(*number);
                quote!(::omp::__private::Linear::coordinate(#dimension))
            }
            Term::Sampled(number, _) => {
                let (samples, dimensions) = self.sample(*number);
                quote!(#samples.linear(#dimensions))
            }
            Term::Sum(a, b) if !term.is_fixed() => {
                let [a, b] = [a, b].map(|part| self.linear(part));
                quote!((#a + #b))
            }
            Term::Product(a, b) if !term.is_fixed() => {
                let a = self.linear(a);
                let b = self.value(b);
                quote!(#a.times(#b))
            }
            fixed => {
                let value = self.value(fixed);
                quote!(::omp::__private::Linear::constant(#value))
            }
        }
    }
}
