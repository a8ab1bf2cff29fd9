//! Evaluates, before a loop, the fixed values that its footprints need.
//!
//! That must not panic where the serial program does not. So a value that only some iterations may reach is
//! evaluated *speculatively*, and may turn out unknown.
//!
//! - For a kernel the host evaluates it and catches a panic. An iteration that reaches it then panics too, so the
//!   indices that need it count as never written.
//! - A GPU cannot catch a panic. For a `parallel_for` it is evaluated only if it is made of operations on integers
//!   and slices, which are checked. If it stays unknown, one thread runs the loop.
//!
//! Nor may it add a side effect, such as a printed line. So it is evaluated in those ways only if it is
//! [pure](super::purity). An impure value is [sampled](super::samples). Where that cannot be, nothing is evaluated:
//! a kernel uses marks, and one thread runs a `parallel_for`.

use super::samples::if_sampled;
use crate::{
    analysis::{Invariant, calls_helper, is_measure, is_plain_read},
    expand::{Expander, emit, local, nth_local, rewrite::Edit},
    model::Body,
    syntax::{Id, Place, Sort, bare, is_among},
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use std::collections::BTreeMap;
use syn::{BinOp, Expr, ExprLit, Ident, Lit, UnOp};

/// How code in and before a loop gets its invariants, by their numbers.
#[derive(Default)]
pub struct Invariants {
    /// Binds the array that holds them, and the loop's samples. It needs the loop's spaces.
    pub statement: TokenStream,
    /// An `i64` for each.
    pub values: BTreeMap<usize, TokenStream>,
    /// For each that may not have been evaluated, whether it is known.
    pub is_known: BTreeMap<usize, TokenStream>,
    /// Unless the tokens prove it, the local with the purity of all that is evaluated and that no iteration recalls.
    /// If that is impure, none of the values is known.
    pub purity: Option<Ident>,
}

impl Invariants {
    pub fn is_pure(&self) -> Option<TokenStream> {
        self.purity.as_ref().map(|purity| quote!(#purity.is_pure()))
    }

    /// `None` if they always are.
    pub fn are_all_known(&self) -> Option<TokenStream> {
        let each = Vec::from_iter(self.is_pure().into_iter().chain(self.is_known.values().cloned()));
        (!each.is_empty()).then(|| quote!((#(#each)&&*)))
    }
}

impl<'m> Expander<'m> {
    pub(in crate::expand) fn invariants(&mut self, body: &Body) -> Invariants {
        let id = body.construct.id;
        let [array, launch, purity] = ["invariants", "launch", "purity"].map(|it| local(it, id));
        let mut invariants = Invariants::default();
        // These are evaluated outside the loops in which an enclosing construct recalls them.
        let edits = self.forget_recalls();
        let needed = Vec::from_iter(body.invariants().into_iter().map(|n| (n, &body.uses.invariants[n])));
        let unsampled = needed.iter().filter(|(_, it)| it.sample.is_none()).map(|(_, it)| &it.expr);
        let substitutes = body.samples().into_iter().flat_map(|n| &body.uses.samples[n].substitutes);
        if let Some(found) = self.purity(body, unsampled.chain(substitutes)) {
            invariants.statement.extend(quote!(let #purity = #found;));
            invariants.purity = Some(purity);
        }
        for number in body.samples() {
            let sample = &body.uses.samples[number];
            let found = sample.callee.is_none().then(|| self.purity(body, [&sample.call]));
            let found = match found {
                Some(found) => found.unwrap_or(quote!(::omp::__private::Pure::default())),
                None => quote!(::omp::__private::Impure(())),
            };
            let samples = nth_local("samples", id, number);
            invariants.statement.extend(quote!(let #samples = #found;));
        }
        let mut slots = Vec::new();
        for (number, invariant) in needed {
            let (mut value, mut is_known) = match calls_helper(&invariant.expr) {
                true => (quote!(0), None),
                false => self.evaluate(body, invariant, &mut invariants, &mut slots),
            };
            if let Some(sample) = invariant.sample {
                let samples = nth_local("samples", id, sample);
                value = if_sampled(quote!(#samples.get()), quote!(first()), value);
                if is_known.is_some() || !body.uses.samples[sample].loops.is_empty() {
                    let otherwise = is_known.unwrap_or(quote!(true));
                    is_known = Some(if_sampled(quote!(#samples.get()), quote!(is_reached()), otherwise));
                }
            }
            invariants.values.insert(number, value);
            invariants.is_known.extend(is_known.map(|is_known| (number, is_known)));
        }
        self.edits = edits;
        let count = slots.len();
        invariants.statement.extend(quote!(let #array: [i64; #count] = [#(#slots),*];));
        for number in body.samples() {
            let samples = nth_local("samples", id, number);
            let taken = self.take_samples(body, &body.uses.samples[number], &invariants);
            let taken = if body.region.is_some() { quote!(#launch.evaluate(|| #taken)) } else { taken };
            let inline = emit::inline();
            invariants.statement.extend(quote!(let #samples = #samples.map(#inline |()| #taken);));
        }
        invariants
    }

    /// Adds the `slots` of an invariant, which are filled if it is pure. It returns the value, and whether that is known.
    fn evaluate(
        &mut self,
        body: &Body,
        Invariant { expr, is_always_reached, sample, .. }: &Invariant,
        invariants: &mut Invariants,
        slots: &mut Vec<TokenStream>,
    ) -> (TokenStream, Option<TokenStream>) {
        let id = body.construct.id;
        let [array, spaces] = ["invariants", "spaces"].map(|it| local(it, id));
        let is_variable =
            Place::of(expr).is_some_and(|place| self.model.tree.variable(&place).sort != Sort::Item);
        // A constant stays in the kernel, where it folds.
        if matches!(bare(expr), Expr::Path(_)) && !is_variable {
            return (self.wide(bare(expr)), None);
        }
        let own = sample.map(|sample| nth_local("samples", id, sample));
        let purities = own.iter().chain(&invariants.purity);
        let is_pure = quote!(true #(&& #purities.is_pure())*);
        let slot = slots.len();
        let value = self.wide(expr);
        if is_plain_read(expr) {
            slots.push(quote!(if #is_pure { #value } else { 0 }));
        } else if *is_always_reached {
            let last = syn::Index::from(body.construct.nest.axes.len().saturating_sub(1));
            slots.push(quote!(if #is_pure && ::omp::__private::Space::trips(&#spaces.#last) != 0 { #value } else { 0 }));
        } else {
            let unknown = quote!(::core::option::Option::<i64>::None);
            let guess = match body.region {
                Some(_) => quote!(::omp::__private::speculate(|| #value)),
                None if let Some(checked) = self.checked_integer(expr, false) => {
                    quote!(::omp::__private::block(|| { let __omp_value = #checked; ::core::option::Option::Some(__omp_value) }))
                }
                None => unknown.clone(),
            };
            let name = self.fresh("guess");
            invariants.statement.extend(quote!(let #name = if #is_pure { #guess } else { #unknown };));
            slots.extend([quote!(#name.unwrap_or(0)), quote!(i64::from(#name.is_some()))]);
            return (quote!(#array[#slot]), Some(quote!((#array[#slot + 1] != 0))));
        }
        (quote!(#array[#slot]), None)
    }

    /// Removes the recalls of the constructs around the walk, and returns the edits as they were.
    pub(super) fn forget_recalls(&mut self) -> Vec<(Id, Edit<'m>)> {
        let edits = self.edits.clone();
        self.edits.retain(|(_, edit)| !matches!(edit, Edit::Recall { .. }));
        edits
    }

    /// An `i64` for `expr` that uses `?` wherever `expr` could panic, though it is pure. It `is_exact` if
    /// `expr` itself is evaluated afterwards, and so must not overflow in a narrower type.
    fn checked_integer(&mut self, expr: &Expr, is_exact: bool) -> Option<TokenStream> {
        let mut operation = |method: &str, a: &Expr, b: &Expr| {
            let a = self.checked_integer(a, is_exact)?;
            let b = self.checked_integer(b, is_exact)?;
            let method = format_ident!("{method}");
            Some(quote!(::omp::__private::checked::#method(#a, #b)?))
        };
        match bare(expr) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => {
                number.base10_parse::<i64>().ok().map(|it| quote!(#it))
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
                let method = match op {
                    BinOp::Add(_) => "add",
                    BinOp::Sub(_) => "sub",
                    BinOp::Mul(_) => "mul",
                    BinOp::Div(_) => "div",
                    BinOp::Rem(_) => "rem",
                    BinOp::Shl(_) => "shl",
                    BinOp::Shr(_) => "shr",
                    _ => return None,
                };
                operation(method, left, right)
            }
            Expr::MethodCall(call) if is_among(&call.method, "min max div_ceil") => {
                operation(&call.method.to_string(), &call.receiver, call.args.first()?)
            }
            Expr::Cast(cast) if !is_exact => self.checked_integer(&cast.expr, false),
            _ => self.inspect(expr, None),
        }
    }

    /// Reads a place or its measure as an integer, or tests that it has the element at `index`. It first checks the
    /// indices on the way there.
    fn inspect(&mut self, place: &Expr, index: Option<TokenStream>) -> Option<TokenStream> {
        let mut part = bare(place);
        let check = loop {
            part = match part {
                Expr::Path(_) => break None,
                Expr::Field(syn::ExprField { base: inner, .. })
                | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => bare(inner),
                Expr::MethodCall(call) if is_measure(call) => bare(&call.receiver),
                Expr::Index(it) => {
                    let index = self.checked_integer(&it.index, true)?;
                    break Some(self.inspect(&it.expr, Some(index))?);
                }
                _ => return None,
            };
        };
        let check = check.into_iter();
        let place = self.expr(place);
        let place = quote!((#place));
        let (question, read) = match index {
            Some(index) => (quote!(AsSlice), quote!(has(&#place, #index))),
            None => (quote!(AsInteger), quote!(integer(&#place))),
        };
        let strategy = emit::dispatch(question, &place);
        Some(quote!({ #(#check;)* #strategy.#read? }))
    }
}
