//! `#[derive(Map)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Data, DeriveInput, Error, Fields, Result, parse_quote, spanned::Spanned};

pub fn map(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|variant| (&variant.ident, &variant.fields))
            .map(|(name, fields)| (quote!(Self::#name), fields))
            .collect(),
        Data::Union(_) => {
            return Err(Error::new(
                name.span(),
                "a union cannot derive `Map`: implement `bytemuck::Pod` for it",
            ));
        }
    };
    let fields = || variants.iter().flat_map(|(_, fields)| fields.iter());
    if let Some(attribute) =
        fields().flat_map(|field| &field.attrs).find(|attribute| attribute.path().is_ident("map"))
    {
        return Err(Error::new_spanned(attribute, "to skip a field, give it the type `omp::HostOnly<_>`"));
    }

    let (plain_generics, type_generics, plain_bounds) = input.generics.split_for_impl();
    let mut generics = input.generics.clone();
    let markers: Vec<_> = input
        .generics
        .type_params()
        .map(|parameter| format_ident!("__OmpMarker{}", parameter.ident))
        .collect();
    for (parameter, marker) in input.generics.type_params().zip(&markers) {
        let parameter = &parameter.ident;
        generics.params.push(parse_quote!(#marker));
        generics.make_where_clause().predicates.push(parse_quote!(#parameter: ::omp::Map<#marker>));
    }
    let (impl_generics, _, bounds) = generics.split_for_impl();

    let is_deep = fields()
        .map(|field| &field.ty)
        .map(|ty| quote_spanned!(ty.span()=> ::omp::__private::is_deep::<#ty, _>()));
    // A packed struct's fields cannot be borrowed.
    let is_packed = input.attrs.iter().any(|attribute| {
        attribute.path().is_ident("repr") && quote!(#attribute).to_string().contains("packed")
    });
    let arms = variants.iter().map(|(path, fields)| {
        let (members, names): (Vec<_>, Vec<_>) =
            fields.members().enumerate().map(|(n, member)| (member, format_ident!("__omp_{n}"))).unzip();
        let calls = fields.iter().zip(&names).map(|(field, name)| {
            let links = quote!(__omp_links);
            quote_spanned!(field.ty.span()=> ::omp::Map::links(#name, #links);)
        });
        quote!(#path { #(#members: ref #names),* } => { #(#calls)* })
    });
    let links = match is_packed {
        true => quote!(
            const {
                ::core::assert!(!<Self as ::omp::Map<::omp::__private::Composite<(#(#markers,)*)>>>::IS_DEEP, "a packed struct that maps must hold no pointers")
            }
        ),
        false => quote!(match *self { #(#arms)* }),
    };
    // With two implementations, one of them `Pod`'s, no use of the type could choose.
    let is_not_pod = input.generics.params.is_empty().then(|| {
        quote_spanned! {name.span()=>
            const _: () = {
                trait APodTypeNeedsNoDeriveMap<M> {
                    const CHECK: () = ();
                }
                impl<T> APodTypeNeedsNoDeriveMap<()> for T {}
                impl<T: ::omp::Pod> APodTypeNeedsNoDeriveMap<u8> for T {}
                <#name as APodTypeNeedsNoDeriveMap<_>>::CHECK
            };
        }
    });
    let mut shareable = generics.clone();
    for parameter in generics.type_params().map(|parameter| &parameter.ident) {
        let bound = parse_quote!(#parameter: ::core::marker::Send + ::core::marker::Sync);
        shareable.make_where_clause().predicates.push(bound);
    }
    let shareable_bounds = &shareable.where_clause;
    let assertions = fields()
        .map(|field| &field.ty)
        .map(|ty| quote_spanned!(ty.span()=> ::omp::__private::assert_thread_safe::<#ty, _>();));
    Ok(quote! {
        const _: () = {
            trait FieldsAreSendAndSync<M> {
                fn check();
            }
            impl #impl_generics FieldsAreSendAndSync<(#(#markers,)*)> for #name #type_generics #shareable_bounds {
                fn check() {
                    #(#assertions)*
                }
            }
        };
        #[automatically_derived]
        unsafe impl #impl_generics ::omp::Map<::omp::__private::Composite<(#(#markers,)*)>> for #name #type_generics #bounds {
            const IS_DEEP: bool = false #(|| #is_deep)*;

            fn links(&self, __omp_links: &mut ::omp::__private::Links) {
                #links
            }
        }
        ::omp::__private::storage!([#plain_generics] #name #type_generics [#plain_bounds]);
        #is_not_pod
    })
}
