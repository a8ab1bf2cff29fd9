//! Has rustc prove that a kernel's threads may have what it captures.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;

/// The check of one capture. It comes in three pieces, because only the kernel's body may settle the capture's type.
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
