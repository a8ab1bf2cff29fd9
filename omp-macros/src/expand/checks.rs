//! Has rustc prove what the macros assume of a variable's type, and tell the user in our words if it is not so.
//!
//! rustc takes a message only from a trait, and names that trait and the types in its bounds. So each check declares a
//! trait of its own, whose message can name the variable, and whose error shows nothing of the runtime.

use super::emit;
use crate::syntax::{span_of, text};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Ident};

/// A question about a variable's type.
pub struct Check {
    /// The runtime's `Verdict`. It is never evaluated.
    verdict: TokenStream,
    span: Span,
    message: String,
    advice: String,
}

/// Text for `on_unimplemented`, in which `{T}` is the type.
pub fn escaped(name: &str) -> String {
    name.replace('{', "{{").replace('}', "}}")
}

/// An expression of the type that the user knows a container by. A region may have lent it as a `Mapped`.
fn declared(container: &dyn ToTokens) -> TokenStream {
    let strategy = emit::dispatch(quote!(Naming), container);
    quote!(*#strategy.never())
}

impl Check {
    /// Asks the runtime's table about the type of `subject`, for `purpose`. An error shows the type of `shown`.
    pub fn new(
        purpose: TokenStream,
        [subject, shown]: [&dyn ToTokens; 2],
        span: Span,
        [message, advice]: [String; 2],
    ) -> Check {
        let strategy = emit::dispatch(purpose, subject);
        Check { verdict: quote!(#strategy.verdict(&#shown)), span, message, advice }
    }

    /// Whether `container[..]` indexes a slice, and not a type with an `Index` of its own.
    pub fn index(container: &dyn ToTokens, name: &str, span: Span) -> Check {
        let name = escaped(name);
        let message = format!(
            "a parallel loop cannot tell which elements of `{name}` it uses: a `{{T}}` has an `Index` of its own"
        );
        let advice = format!(
            "index the field of `{name}` that holds the elements, or take a slice of them before the loop, as \
             `as_mut_slice` and `make_contiguous` do. ndarray's arrays need omp-offload's feature `ndarray`"
        );
        let indexed = emit::with_traits(quote_spanned!(span=> #container.__omp_indexed()));
        Check::new(quote!(Indexing), [&indexed, &declared(container)], span, [message, advice])
    }

    /// Whether `method` of `container` is a slice's.
    pub fn method(container: &dyn ToTokens, method: &Ident, name: &str, span: Span) -> Check {
        let arguments = match &*method.to_string() {
            "tiles_mut" => quote!(1, [1, 1]),
            name if name == "windows" || name.starts_with("chunks") => quote!(1),
            _ => quote!(),
        };
        // A variable that is a `&mut` need not be `mut` itself.
        let unique =
            (method.to_string().ends_with("_mut") || method == "as_atomic").then(|| quote!(.__omp_unique()));
        let strategy = emit::dispatch(quote!(Container), container);
        let result = quote_spanned!(span=> {
            #[allow(unused_imports)]
            use ::omp::__private::{Inherited as _, traits::*};
            #strategy.inherits(#container #unique.#method(#arguments))
        });
        let name = escaped(name);
        let message =
            format!("a parallel loop cannot use `{name}.{method}`: a `{{T}}` has a `{method}` of its own");
        let advice = format!(
            "the loop knows only that of a slice, array, `Vec` or `Mapped`. Name the field of `{name}` that holds the \
             elements, take a slice of them before the loop, or collect them into a `Vec`"
        );
        Check::new(quote!(Inheriting), [&result, &declared(container)], span, [message, advice])
    }

    /// Whether `container` is a range or a container itself.
    pub fn container(container: &dyn ToTokens, name: &str, span: Span) -> Check {
        let message =
            format!("a parallel loop cannot share out the items of `{}`, which is a `{{T}}`", escaped(name));
        let advice = "write the iterator out in the header, from a range or a slice, as in `a.iter_mut().zip(b)`; or \
            collect the items into a `Vec` before the loop";
        Check::new(quote!(Container), [container, &declared(container)], span, [message, advice.into()])
    }

    /// Whether many iterations can have one item of `__omp_space`, which is the space of a collapsed loop's `header`.
    pub fn repeating(header: &Expr) -> Check {
        let name = escaped(&text(header));
        let message = format!(
            "a collapsed loop cannot iterate over `{name}`: many iterations would get the same `{{T}}`"
        );
        let advice = "collapse loops over ranges, and index what they write";
        // SAFETY: a check is never evaluated.
        let item = quote!(unsafe { ::omp::__private::Space::item(&__omp_space, 0) });
        Check::new(quote!(Repeating), [&item; 2], span_of(header), [message, advice.into()])
    }

    /// The verdict, which compiles only if the check passes.
    fn enforced(&self) -> TokenStream {
        let Check { verdict, span, message, advice } = self;
        // The user's expressions stay outside the block, whose items could hide theirs. With only the first `impl`,
        // rustc would infer `true` and report a mismatch.
        quote_spanned! {*span=> ({
            #[diagnostic::on_unimplemented(message = #message, label = "not supported in a parallel loop", note = #advice)]
            trait Supported<T: ?Sized, const IS: bool> {}
            #[diagnostic::do_not_recommend]
            impl<T: ?Sized> Supported<T, true> for () {}
            #[diagnostic::do_not_recommend]
            impl Supported<::core::convert::Infallible, false> for () {}
            fn check<T: ?Sized, const IS: bool>(verdict: ::omp::__private::Verdict<T, IS>) -> ::omp::__private::Verdict<T, IS>
            where
                (): Supported<T, IS>,
            {
                verdict
            }
            check
        })(#verdict)}
    }

    /// `value`, if the check passes. If not its type is unknown, which keeps rustc from reporting what follows from
    /// that.
    pub fn pass(&self, value: impl ToTokens) -> TokenStream {
        let verdict = self.enforced();
        quote_spanned!(self.span=> (if false { #verdict } else { ::core::default::Default::default() }).pass(#value))
    }

    pub fn statement(&self) -> TokenStream {
        let verdict = self.enforced();
        quote!(if false { #verdict; })
    }
}

/// `&mut` of a container, through all of `checks`.
pub fn checked_mut(container: &dyn ToTokens, checks: &[Check], span: Span) -> TokenStream {
    checks.iter().fold(quote_spanned!(span=> #container.__omp_unique()), |value, check| check.pass(value))
}

/// Has rustc prove that a kernel's threads may have one capture. It comes in three pieces, because only the kernel's
/// body may settle the capture's type.
pub struct ThreadCheck {
    /// A statement that comes first.
    pub declaration: TokenStream,
    /// The capture, passed through.
    pub capture: TokenStream,
    /// A statement that compiles only if the threads may have it.
    pub check: TokenStream,
}

impl ThreadCheck {
    /// `local` is what the capture will be called. An error points at the capture's last token.
    pub fn new(local: &Ident, capture: TokenStream) -> ThreadCheck {
        let span = capture.clone().into_iter().last().map_or_else(Span::call_site, |last| last.span());
        let probe = format_ident!("{local}_probe", span = span);
        ThreadCheck {
            declaration: quote!(let #probe = ::omp::__private::threads_probe();),
            capture: quote!(#probe.of(#capture)),
            check: quote_spanned!(span=> if false {
                use ::omp::__private::Dispatch as _;
                (&&&#probe).__omp_dispatch().share(#probe)
            }),
        }
    }
}
