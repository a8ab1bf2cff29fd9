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
//! Nor may it add a side effect, such as a printed line. So a value that calls a helper is never speculative. As with
//! a sample, it is evaluated only where the serial program surely does so too, and the first iteration then recalls it
//! in place of calling again. For any other such value the model has chosen marks, or one thread.

use super::{
    Expander, emit,
    footprint::FootprintCode,
    local,
    rewrite::{Edit, counter},
    samples,
};
use crate::{
    analysis::affine::{Invariant, Term, calls_helper, is_plain_read},
    model::{
        body::Body,
        footprint::{Footprint, bounds, invariants_behind, terms_behind},
    },
    syntax::{
        attributes, bare,
        place::Place,
        tree::{Construct, Id, id_of, ids_in},
        variable::Sort,
    },
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use std::collections::BTreeMap;
use syn::{BinOp, Expr, ExprLit, Lit, UnOp};

/// How code in and before a loop gets its invariants, by their numbers.
pub(super) struct Invariants {
    /// Binds the array that holds them, and the loop's samples. It needs the loop's spaces.
    pub statement: TokenStream,
    /// An `i64` for each.
    pub values: BTreeMap<usize, TokenStream>,
    /// For each that is speculative, whether it is known.
    pub is_known: BTreeMap<usize, TokenStream>,
    /// The changes that have the loop's body recall those that call helpers.
    pub recalls: Vec<(Id, Edit<'static>)>,
}

impl Invariants {
    pub fn are_all_known(&self) -> TokenStream {
        let each = self.is_known.values();
        quote!((true #(&& #each)*))
    }
}

impl<'m> Expander<'m> {
    pub(super) fn invariants(&mut self, construct: &Construct, body: &Body) -> Invariants {
        let entries = body.footprints().flat_map(|footprint| &footprint.entries);
        let terms = entries.flat_map(|entry| terms_behind(&entry.subscript, &body.uses.loops));
        let array = local("invariants", construct.id);
        let spaces = local("spaces", construct.id);
        let (mut values, mut is_known, mut guesses, mut slots) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new(), Vec::new());
        // These are evaluated outside the loops in which an enclosing construct recalls them.
        let edits = self.forget_recalls();
        let mut calls = Vec::new();
        let last = syn::Index::from(construct.nest.axes.len().saturating_sub(1));
        for number in invariants_behind(terms, &body.uses) {
            let Invariant { expr, is_always_reached, loops, .. } = &body.uses.invariants[number];
            let is_variable =
                Place::of(expr).is_some_and(|place| self.model.tree.variable(&place).sort != Sort::Item);
            // A constant stays in the kernel, where it folds.
            if matches!(bare(expr), Expr::Path(_)) && !is_variable {
                values.insert(number, self.wide(bare(expr)));
                continue;
            }
            let slot = slots.len();
            values.insert(number, quote!(#array[#slot]));
            if is_plain_read(expr) {
                slots.push(self.wide(expr));
            } else if calls_helper(expr) {
                calls.push((number, slot));
                slots.push(quote!(0));
                if !loops.is_empty() {
                    slots.push(quote!(0));
                    is_known.insert(number, quote!((#array[#slot + 1] != 0)));
                }
            } else if *is_always_reached {
                let value = self.wide(expr);
                slots.push(
                    quote!(if ::omp::__private::Space::trips(&#spaces.#last) == 0 { 0 } else { #value }),
                );
            } else {
                let guess = match body.region {
                    Some(_) => {
                        let value = self.wide(expr);
                        quote!(::omp::__private::speculate(|| #value))
                    }
                    None => match self.checked_integer(expr, false) {
                        Some(value) => {
                            quote!(::omp::__private::block(|| { let __omp_value = #value; ::core::option::Option::Some(__omp_value) }))
                        }
                        None => quote!(::core::option::Option::<i64>::None),
                    },
                };
                let name = self.fresh("guess");
                guesses.push(quote!(let #name = #guess;));
                slots.extend([quote!(#name.unwrap_or(0)), quote!(i64::from(#name.is_some()))]);
                is_known.insert(number, quote!((#array[#slot + 1] != 0)));
            }
        }
        self.edits = edits;
        let count = slots.len();
        let statement = quote!(#(#guesses)* let #array: [i64; #count] = [#(#slots),*];);
        let mut invariants = Invariants { statement, values, is_known, recalls: Vec::new() };
        for (number, slot) in calls {
            self.call_early(construct, body, (number, slot), &mut invariants);
        }
        for (number, samples) in samples::needed(construct, body) {
            let taken = self.take_samples(construct, body, &body.uses.samples[number], &invariants);
            let launch = local("launch", construct.id);
            invariants.statement.extend(match body.region {
                Some(_) => quote!(let #samples = #launch.evaluate(|| #taken);),
                None => quote!(let #samples = #taken;),
            });
        }
        invariants
    }

    /// Removes the recalls of the constructs around the walk, and returns the edits as they were.
    pub(super) fn forget_recalls(&mut self) -> Vec<(Id, Edit<'m>)> {
        let edits = self.edits.clone();
        self.edits.retain(|(_, edit)| !matches!(edit, Edit::Recall { .. }));
        edits
    }

    /// Fills the `slot` of an invariant that calls a helper, if the loops around it have a first point. That point then
    /// recalls it.
    fn call_early(
        &mut self,
        construct: &Construct,
        body: &Body,
        (number, slot): (usize, usize),
        invariants: &mut Invariants,
    ) {
        let Invariant { expr, loops, site, .. } = &body.uses.invariants[number];
        let [array, spaces, at, launch] =
            ["invariants", "spaces", "at", "launch"].map(|it| local(it, construct.id));
        let axes = 0..construct.nest.axes.len();
        let last = syn::Index::from(axes.end - 1);
        let mut is_reached = quote!(::omp::__private::Space::trips(&#spaces.#last) != 0);
        let mut is_first = Vec::from_iter(axes.map(|axis| quote!(#at[#axis] == 0)));
        is_first.extend(invariants.is_known.get(&number).cloned());
        let code = FootprintCode { construct, body, number: 0, footprint: &Footprint::default(), invariants };
        for &each in loops {
            let bounds = bounds(&body.uses.loops, each);
            let [start, end] = [&bounds.start, &bounds.end].map(|term| code.value(term));
            let needed = bounds.terms().into_iter().flat_map(Term::invariants);
            let are_known = needed.filter_map(|n| invariants.is_known.get(&n));
            let counter = counter(body.counter_of(each));
            is_reached.extend(quote!(#(&& #are_known)* && #start < #end));
            is_first.push(quote!(#counter == #start));
        }

        let predicted = self.predicted_invariant(construct, body, expr);
        let mut value = predicted.clone().unwrap_or_else(|| self.wide(expr));
        if body.region.is_some() {
            value = quote!(#launch.evaluate(|| #value));
            is_first.push(quote!(::omp::__private::may_print()));
        }
        let set_known = (!loops.is_empty()).then(|| quote!(#array[#slot + 1] = 1;));
        invariants
            .statement
            .extend(quote!(let mut #array = #array; if #is_reached { #array[#slot] = #value; #set_known }));
        if predicted.is_none() {
            let predicted = quote!(::omp::__private::Integer::narrow(#array[#slot]));
            let recalled = quote!((#(#is_first)&&*).then(|| #predicted));
            invariants.recalls.extend(site.map(|site| (site, Edit::Recall { recalled, predicted })));
            invariants.recalls.extend(loops.iter().map(|&each| (body.counter_of(each), Edit::Counter)));
        }
    }

    /// An `i64` for `expr` that calls nothing, if a loop around this one has made its calls early.
    fn predicted_invariant(
        &mut self,
        construct: &Construct,
        body: &Body,
        expr: &Expr,
    ) -> Option<TokenStream> {
        let ids = Vec::from_iter(ids_in(expr));
        let predictions = Vec::from_iter(self.edits.iter().filter_map(|(id, edit)| match edit {
            Edit::Recall { predicted, .. } if ids.contains(id) => Some((
                *id,
                Edit::Recall { recalled: emit::optional(Some(predicted)), predicted: predicted.clone() },
            )),
            _ => None,
        }));
        if predictions.is_empty() {
            return None;
        }
        let edits = self.forget_recalls();
        self.edits.extend(predictions);
        let value = self.wide(expr);
        self.edits = edits;
        // A prediction may name this loop's counters, though it does not depend on them.
        let own = construct.nest.axes.iter().flat_map(|axis| &axis.counters).map(|(variable, _)| *variable);
        let inner = body.uses.loops.iter().filter_map(|each| Some(each.counter.as_ref()?.0));
        let counters = own.chain(inner).map(counter);
        Some(quote!({ #(let #counters = 0_i64;)* #value }))
    }

    /// An `i64` for `expr` that uses `?` wherever `expr` could panic or run the user's code. It `is_exact` if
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
            Expr::MethodCall(call) => match (&*call.method.to_string(), call.args.first()) {
                (method @ ("min" | "max" | "div_ceil"), Some(other)) => {
                    operation(method, &call.receiver, other)
                }
                // An enclosing loop has made it a proxy's length.
                ("len", None)
                    if id_of(attributes(bare(expr))).is_some_and(|id| !self.edits_of(id).is_empty()) =>
                {
                    Some(self.wide(expr))
                }
                ("len", None) => self.inspect(&call.receiver, quote!(len), None),
                _ => None,
            },
            Expr::Cast(cast) if !is_exact => self.checked_integer(&cast.expr, false),
            _ => self.inspect(expr, quote!(integer), None),
        }
    }

    /// Calls `method` of the runtime's `Inspect` on a place, after checking the indices on the way to it.
    fn inspect(
        &mut self,
        place: &Expr,
        method: TokenStream,
        argument: Option<TokenStream>,
    ) -> Option<TokenStream> {
        let mut part = bare(place);
        let check = loop {
            part = match part {
                Expr::Path(_) => break None,
                Expr::Field(syn::ExprField { base: inner, .. })
                | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => bare(inner),
                Expr::Index(it) => {
                    let index = self.checked_integer(&it.index, true)?;
                    break Some(self.inspect(&it.expr, quote!(has), Some(quote!(, #index)))?);
                }
                _ => return None,
            };
        };
        let check = check.into_iter();
        let place = self.expr(place);
        let strategy = emit::dispatch(quote!(Inspect), &place);
        Some(quote!({ #(#check;)* #strategy.#method(&#place #argument)? }))
    }
}
