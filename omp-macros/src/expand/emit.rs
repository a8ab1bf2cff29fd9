//! Pieces of generated code that several constructs use.

use super::{Expander, local, nth_local};
use crate::{
    model::Mapping,
    syntax::{Combine, Construct, Map, Schedule, is_compound_assignment, span_of},
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Ident, Lifetime};

/// Replacing `x` with `(*x)` makes code that no one would write, and the directives call for index loops.
pub fn allowed_lints() -> TokenStream {
    quote! {
        #[allow(
            unused_parens, unused_braces, unreachable_code, unused_labels,
            clippy::borrow_deref_ref, clippy::explicit_auto_deref, clippy::needless_borrow, clippy::double_parens,
            clippy::needless_range_loop, clippy::manual_memcpy, clippy::unnecessary_mut_passed, clippy::into_iter_on_ref,
            clippy::needless_borrows_for_generic_args, clippy::unit_arg, clippy::useless_conversion, clippy::unnecessary_cast,
            clippy::diverging_sub_expression, clippy::blocks_in_conditions, clippy::uninlined_format_args,
            clippy::deref_addrof
        )]
    }
}

/// For a closure that must fold into its caller. In unoptimised code nothing folds, and a copy only costs time.
pub fn inline() -> TokenStream {
    quote!(#[cfg_attr(not(debug_assertions), inline(always))])
}

pub fn site(span: Span) -> TokenStream {
    let span = span.unwrap();
    let file = span.file();
    let line = span.line() as u32;
    let column = span.column() as u32;
    quote!(::omp::__private::Site { file: #file, line: #line, column: #column })
}

/// `expr`, with the runtime's method-lookup traits in scope. It holds none of the user's statements.
pub fn with_traits(expr: TokenStream) -> TokenStream {
    quote!({
        use ::omp::__private::traits::*;
        #expr
    })
}

/// The strategy that the runtime's table has for `purpose` and the type of `variable`.
pub fn dispatch(purpose: TokenStream, variable: &dyn ToTokens) -> TokenStream {
    let probe = quote!(::omp::__private::probe::<::omp::__private::#purpose, _>(&#variable));
    quote!(({
        use ::omp::__private::Dispatch as _;
        (&&&&&&&&&&#probe).__omp_dispatch()
    }))
}

/// A value of the type of `expr`, which holds nothing. `expr` is checked, but never runs.
pub fn unevaluated(expr: TokenStream) -> TokenStream {
    quote!((if false { #expr } else { ::core::default::Default::default() }))
}

/// A `&'static Item` for a variable.
pub fn item(name: &str, span: Span, clause: Option<&Map>) -> TokenStream {
    let direction =
        clause.map_or(format_ident!("Implicit"), |map| format_ident!("{}", format!("{:?}", map.direction)));
    let (always, present) = clause.map_or((false, false), |map| (map.always, map.present));
    let site = site(clause.map_or(span, |map| map.item.place.span()));
    quote!(const {
        &::omp::__private::Item { name: #name, site: #site, clause: ::omp::__private::Clause::#direction, always: #always, present: #present }
    })
}

impl Mapping<'_> {
    pub(super) fn item(&self) -> TokenStream {
        item(&self.name, self.span, self.clause)
    }

    /// The local that holds its section.
    pub(super) fn section(&self) -> Option<Ident> {
        self.section.map(|(construct, number)| nth_local("section", construct, number))
    }
}

pub fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

fn label(region: &Construct) -> Lifetime {
    Lifetime::new(&format!("'{}", local("region", region.id)), Span::call_site())
}

/// The value in `result`. An error panics at `span`, or leaves a `fallible` region.
pub fn checked(region: &Construct, span: Span, result: TokenStream) -> TokenStream {
    if !region.clauses.fallible {
        return quote_spanned!(span=> ::omp::__private::or_panic(#result));
    }
    let label = label(region);
    let exit = local("exit", region.id);
    quote!(match #result {
        ::core::result::Result::Ok(__omp_value) => __omp_value,
        ::core::result::Result::Err(__omp_error) => break #label (::core::result::Result::Err(#exit.fail(__omp_error))),
    })
}

/// A whole region, whose value is `value`'s.
pub fn around(region: &Construct, statements: &TokenStream, value: &TokenStream) -> TokenStream {
    if !region.clauses.fallible {
        return quote!(#statements #value);
    }
    let label = label(region);
    let exit = local("exit", region.id);
    quote! {
        let #exit = ::omp::__private::Exit;
        #label: {
            #statements
            let __omp_value = { #value };
            ::core::result::Result::<_, ::omp::Error>::Ok(__omp_value)
        }
    }
}

/// A schedule's kind, which must fold to a constant. `is_ordered` overrides the clause.
pub fn schedule(schedule: Option<&Schedule>, is_ordered: bool, chunk: TokenStream) -> TokenStream {
    let variant = match schedule {
        _ if is_ordered => quote!(Blocks),
        Some(Schedule { kind, chunk: None }) if kind == "static" => quote!(Blocks),
        Some(Schedule { kind, .. }) if kind == "static" => quote!(Dealt(#chunk)),
        Some(Schedule { kind, .. }) if kind == "dynamic" => quote!(Dynamic(#chunk)),
        Some(Schedule { kind, .. }) if kind == "guided" => quote!(Guided(#chunk)),
        _ => quote!(Auto),
    };
    quote!(::omp::__private::Schedule::#variant)
}

impl Expander<'_> {
    /// An integer of any type, as an `i64`.
    pub(super) fn wide(&mut self, expr: &Expr) -> TokenStream {
        let value = self.expr(expr);
        quote_spanned!(span_of(expr)=> ::omp::__private::Integer::wide(#value))
    }

    /// A schedule's chunk size, checked.
    pub(super) fn chunk(&mut self, schedule: Option<&Schedule>) -> TokenStream {
        let Some(chunk) = schedule.and_then(|schedule| schedule.chunk.as_ref()) else {
            return quote!(1_usize);
        };
        let size = self.wide(chunk);
        quote_spanned!(span_of(chunk)=> ::omp::__private::chunk(#size))
    }

    /// A closure that combines two values as the user's statement does.
    pub(super) fn combine(&mut self, combine: &Combine, is_reversed: bool) -> TokenStream {
        let value = match combine {
            Combine::Operator(op) if is_compound_assignment(op) => {
                quote!({ let mut __omp_a = __omp_a; __omp_a #op __omp_b; __omp_a })
            }
            Combine::Operator(op) => quote!(__omp_a #op __omp_b),
            Combine::Method(method) => quote!(__omp_a.#method(__omp_b)),
            Combine::Function(function) => {
                let function = self.expr(function);
                quote!(#function(__omp_a, __omp_b))
            }
        };
        if is_reversed { quote!(|__omp_b, __omp_a| #value) } else { quote!(|__omp_a, __omp_b| #value) }
    }
}
