//! What stands beside an error: the serial program, so that editors keep working and callers still compile.

use crate::syntax::Kind;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

pub fn serial(item: TokenStream, error: &syn::Error) -> TokenStream {
    let error = error.to_compile_error();
    let item = without_directives(item);
    quote!(#error #[allow(unused, clippy::all)] #item)
}

/// It works on tokens, as half-typed code may not parse.
fn without_directives(tokens: TokenStream) -> TokenStream {
    let mut kept: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = token else {
            kept.push(token);
            continue;
        };
        let is_attribute = group.delimiter() == Delimiter::Bracket
            && matches!(kept.last(), Some(TokenTree::Punct(hash)) if hash.as_char() == '#');
        let is_directive = || {
            syn::parse2(group.stream())
                .is_ok_and(|meta: syn::Meta| Kind::of(&syn::parse_quote!(#[#meta])).is_some())
        };
        if is_attribute && is_directive() {
            kept.pop();
            continue;
        }
        let mut stripped = Group::new(group.delimiter(), without_directives(group.stream()));
        stripped.set_span(group.span());
        kept.push(stripped.into());
    }
    kept.into_iter().collect()
}
