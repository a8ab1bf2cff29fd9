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
//! Nor may it add a side effect, such as a printed line. So a value that calls a helper is never speculative: it is
//! [sampled](super::samples). Where that cannot be, the model has chosen marks, or one thread.

use crate::{
    analysis::{Invariant, is_plain_read},
    expand::{Expander, emit, local, nth_local, rewrite::Edit},
    model::Body,
    syntax::{Id, Place, Sort, attributes, bare, id_of},
};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use std::collections::BTreeMap;
use syn::{BinOp, Expr, ExprLit, Lit, UnOp};

/// How code in and before a loop gets its invariants, by their numbers.
#[derive(Default)]
pub struct Invariants {
    /// Binds the array that holds them, and the loop's samples. It needs the loop's spaces.
    pub statement: TokenStream,
    /// An `i64` for each.
    pub values: BTreeMap<usize, TokenStream>,
    /// For each that may not have been evaluated, whether it is known.
    pub is_known: BTreeMap<usize, TokenStream>,
}

impl Invariants {
    pub fn are_all_known(&self) -> TokenStream {
        let each = self.is_known.values();
        quote!((true #(&& #each)*))
    }
}

impl<'m> Expander<'m> {
    pub(in crate::expand) fn invariants(&mut self, body: &Body) -> Invariants {
        let id = body.construct.id;
        let [array, spaces, launch] = ["invariants", "spaces", "launch"].map(|it| local(it, id));
        let last = syn::Index::from(body.construct.nest.axes.len().saturating_sub(1));
        let mut invariants = Invariants::default();
        let Invariants { statement, values, is_known } = &mut invariants;
        let mut slots = Vec::new();
        // These are evaluated outside the loops in which an enclosing construct recalls them.
        let edits = self.forget_recalls();
        for number in body.invariants() {
            let Invariant { expr, is_always_reached, sample } = &body.uses.invariants[number];
            if let Some(sample) = *sample {
                let samples = nth_local("samples", id, sample);
                values.insert(number, quote!(#samples.first()));
                if !body.uses.samples[sample].loops.is_empty() {
                    is_known.insert(number, quote!(#samples.is_reached()));
                }
                continue;
            }
            let is_variable =
                Place::of(expr).is_some_and(|place| self.model.tree.variable(&place).sort != Sort::Item);
            // A constant stays in the kernel, where it folds.
            if matches!(bare(expr), Expr::Path(_)) && !is_variable {
                values.insert(number, self.wide(bare(expr)));
                continue;
            }
            let slot = slots.len();
            let value = self.wide(expr);
            values.insert(number, quote!(#array[#slot]));
            if is_plain_read(expr) {
                slots.push(value);
            } else if *is_always_reached {
                slots.push(
                    quote!(if ::omp::__private::Space::trips(&#spaces.#last) == 0 { 0 } else { #value }),
                );
            } else {
                let guess = match body.region {
                    Some(_) => quote!(::omp::__private::speculate(|| #value)),
                    None if let Some(checked) = self.checked_integer(expr, false) => {
                        quote!(::omp::__private::block(|| { let __omp_value = #checked; ::core::option::Option::Some(__omp_value) }))
                    }
                    None => quote!(::core::option::Option::<i64>::None),
                };
                let name = self.fresh("guess");
                statement.extend(quote!(let #name = #guess;));
                slots.extend([quote!(#name.unwrap_or(0)), quote!(i64::from(#name.is_some()))]);
                is_known.insert(number, quote!((#array[#slot + 1] != 0)));
            }
        }
        self.edits = edits;
        let count = slots.len();
        statement.extend(quote!(let #array: [i64; #count] = [#(#slots),*];));
        for number in body.samples() {
            let samples = nth_local("samples", id, number);
            let taken = self.take_samples(body, &body.uses.samples[number], &invariants);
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
