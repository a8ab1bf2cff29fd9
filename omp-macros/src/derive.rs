//! `#[derive(Map)]`: it checks that each field is fit for a kernel's threads, and tells the runtime so.

use crate::expand::checks::ThreadCheck;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Data, DeriveInput, Error, Field, Result, parse_quote, spanned::Spanned};

pub fn map(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    if let Some(attribute) =
        fields.iter().flat_map(|field| &field.attrs).find(|attribute| attribute.path().is_ident("map"))
    {
        return Err(Error::new_spanned(attribute, "to skip a field, give it the type `omp::HostOnly<_>`"));
    }

    let (mut marked, mut shareable, mut markers) =
        (input.generics.clone(), input.generics.clone(), Vec::new());
    for parameter in input.generics.type_params().map(|parameter| &parameter.ident) {
        let marker = markers.push_mut(format_ident!("__OmpMarker{parameter}"));
        marked.params.push(parse_quote!(#marker));
        marked
            .make_where_clause()
            .predicates
            .push(parse_quote!(#parameter: ::omp::__private::KernelSafe<#marker>));
        let bound = parse_quote!(#parameter: ::core::marker::Send + ::core::marker::Sync);
        shareable.make_where_clause().predicates.push(bound);
    }
    let (marked_generics, _, marked_bounds) = marked.split_for_impl();
    let (generics, arguments, shareable_bounds) = shareable.split_for_impl();
    let checks = fields.iter().map(|Field { ty, .. }| {
        let field = quote_spanned!(ty.span()=> ::omp::__private::field_of::<#ty>());
        let ThreadCheck { declaration, capture, check } =
            ThreadCheck::new(&format_ident!("__omp_field"), field);
        quote!(#declaration #capture; #check)
    });
    Ok(quote! {
        const _: () = {
            trait FieldsAreSendAndSync {
                fn check();
            }
            impl #generics FieldsAreSendAndSync for #name #arguments #shareable_bounds {
                fn check() {
                    #(#checks)*
                }
            }
        };
        // SAFETY: the check above shows that every field is fit for threads if the parameters are, as the bounds ask.
        #[automatically_derived]
        unsafe impl #marked_generics ::omp::__private::KernelSafe<::omp::__private::Composite<(#(#markers,)*)>>
            for #name #arguments #marked_bounds {}
    })
}
