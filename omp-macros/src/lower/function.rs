//! `#[target] fn`: its slice parameters are widened to take `Mapped` data too.

use super::{
    Lowerer, emit, prepare,
    region::{Owner, Region, count_kernels},
    scope::{Reason, terms},
};
use crate::syntax::{clauses::Direction, directive::Directive, place::Place};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use std::rc::Rc;
use syn::{
    Block, FnArg, GenericParam, Ident, Lifetime, Pat, ReturnType, Signature, Type, parse_quote,
    visit_mut::{self, VisitMut},
};

/// What a function is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// Its tokens do not say.
    Unknown,
    Impl,
    /// A trait's implementation, whose signature is fixed.
    Trait,
}

/// A parameter `name: &[T]` or `name: &mut [T]`.
struct Slice {
    position: usize,
    name: Ident,
    binding_is_mut: Option<syn::Token![mut]>,
    element: Type,
    is_mut: bool,
}

fn words(tokens: TokenStream) -> Vec<String> {
    let flatten = |token| {
        if let TokenTree::Group(group) = token { words(group.stream()) } else { vec![token.to_string()] }
    };
    tokens.into_iter().flat_map(flatten).collect()
}

/// `impl Trait` cannot hold an elided lifetime, so each gets a name.
struct NameLifetimes<'a>(&'a mut Vec<Lifetime>);

impl VisitMut for NameLifetimes<'_> {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.get_or_insert_with(|| Lifetime::new("'_", Span::call_site()));
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = self
                .0
                .push_mut(Lifetime::new(&format!("'__omp_{}", self.0.len()), Span::call_site()))
                .clone();
        }
    }
}

/// Finds the slice parameters, and names the lifetimes in their elements.
fn slices(signature: &mut Signature) -> Vec<Slice> {
    // What the function returns could borrow from them.
    if words(signature.output.to_token_stream()).iter().any(|word| ["&", "'", "impl"].contains(&&**word)) {
        return Vec::new();
    }
    let (mut slices, mut lifetimes) = (Vec::new(), Vec::new());
    for (position, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else { continue };
        let ty = if let Type::Group(group) = &*typed.ty { &*group.elem } else { &*typed.ty };
        if let (Pat::Ident(name), Type::Reference(reference @ syn::TypeReference { lifetime: None, .. })) =
            (&*typed.pat, ty)
            && let Type::Slice(slice) = &*reference.elem
            && !words(slice.to_token_stream()).contains(&"impl".into())
        {
            let mut element = (*slice.elem).clone();
            NameLifetimes(&mut lifetimes).visit_type_mut(&mut element);
            slices.push(Slice {
                position,
                name: name.ident.clone(),
                binding_is_mut: name.mutability,
                element,
                is_mut: reference.mutability.is_some(),
            });
        }
    }
    lifetimes
        .into_iter()
        .rev()
        .for_each(|lifetime| signature.generics.params.insert(0, parse_quote!(#lifetime)));
    slices
}

/// Whether the body can move to an inner function, where its kernels are compiled once for all the types that the
/// widened parameters take. That function could not see an `impl`'s own parameters, which may be any short name.
fn can_move(signature: &Signature, body: &Block, home: Home) -> bool {
    let own: Vec<String> = words(signature.generics.params.to_token_stream());
    let is_foreign = |word: &String| {
        ["self", "Self"].contains(&&**word)
            || (word.len() <= 2
                && word.starts_with(char::is_uppercase)
                && word != "Ok"
                && word != "Fn"
                && !own.contains(word))
    };
    let (in_signature, in_body) = (words(signature.to_token_stream()), words(body.to_token_stream()));
    let is_plain = |input: &FnArg| matches!(input, FnArg::Typed(typed) if matches!(*typed.pat, Pat::Ident(_)) && typed.attrs.is_empty());
    home == Home::Unknown
        && signature.inputs.iter().all(is_plain)
        && !in_signature.iter().chain(&in_body).any(is_foreign)
        && !in_body.contains(&signature.ident.to_string())
}

impl Lowerer {
    pub(super) fn target_function(
        &mut self,
        directive: &Directive,
        signature: &mut Signature,
        body: &mut Block,
        home: Home,
    ) {
        if let Some(word) =
            signature.asyncness.map(|word| word.span).or(signature.constness.map(|word| word.span))
        {
            return self.errors.at(
                word,
                "a `target` function can be neither `async` nor `const`: for overlap, use `nowait`",
            );
        }
        let Some(mut clauses) = self.errors.keep(directive.clauses()) else { return };
        prepare::prepare_region(body, &mut self.errors);
        self.enter_function(signature);
        self.check_teams_clause(&clauses, &body.stmts);
        let slices = if home == Home::Trait { Vec::new() } else { slices(signature) };
        let is_moved = !slices.is_empty() && can_move(signature, body, home);
        let region = Rc::new(self.open_region(directive, &mut clauses));

        let returned =
            if let ReturnType::Type(_, ty) = &signature.output { Some((**ty).clone()) } else { None };
        let (opens, closes) = if count_kernels(&body.stmts) > 1 {
            self.keep_parameters(&region, &slices)
        } else {
            Default::default()
        };
        let mut value = self.target_body(&region, body.stmts.clone(), Owner::Function(returned.as_ref()));
        if region.is_fallible() {
            let returned = returned.unwrap_or_else(|| parse_quote!(()));
            signature.output = parse_quote!(-> ::core::result::Result<#returned, ::omp::Error>);
        }
        if is_moved {
            let (in_clauses, in_body) = (words(directive.arguments.clone()), words(value.clone()));
            let is_needed =
                |name: &Ident| in_body.contains(&name.to_string()) || !in_clauses.contains(&name.to_string());
            value = inner_function(signature, &is_needed, &slices, &region, &value);
        }

        let views = slices.iter().map(|Slice { name, is_mut, .. }| match is_mut {
            true => quote!(let #name = &mut ::omp::__private::parameter(#name);),
            false => quote!(let #name = &::omp::Buf::view(#name);),
        });
        let rebound =
            slices.iter().filter(|_| !is_moved).filter_map(|Slice { name, binding_is_mut, .. }| {
                binding_is_mut.map(|word| quote!(let #word #name = #name;))
            });
        let prelude = &region.prelude;
        let whole = region.around(
            &quote!(#(#views)* #prelude #opens #(#rebound)* let __omp_value = { #value }; #closes),
            &quote!(__omp_value),
        );
        let allowed = emit::allowed_lints();
        body.stmts = parse_quote!(#allowed { #whole });
        widen(signature, &slices, &region, is_moved);
    }

    /// Keeps the slice parameters mapped for the whole call, whatever names the body gives them.
    fn keep_parameters(&mut self, region: &Region, slices: &[Slice]) -> (TokenStream, TokenStream) {
        let (mut opens, mut closes) = (TokenStream::new(), TokenStream::new());
        for Slice { name, is_mut, .. } in slices {
            let (guard, terms) = (
                self.fresh("guard"),
                terms(region, Reason::Reused, &self.mapping(region, &Place::from(name.clone()))),
            );
            let (check, closed) = (
                |result| region.check(region.span, result),
                region.check(region.span, quote!(#guard.close())),
            );
            opens.extend(if *is_mut {
                let leased = check(quote!(::omp::__private::Elements::<::omp::__private::Direct>::default().lease(#terms, (::omp::__private::Id::<0>, #name))));
                quote!(let mut #guard = #leased; let #name = &mut ::omp::__private::parameter(#guard.get());)
            } else {
                let frozen = check(quote!(::omp::__private::Frozen::new(#terms, *#name)));
                quote!(let #guard = #frozen; let #name = &::omp::Buf::view(#name);)
            });
            closes.extend(quote!(#closed;));
        }
        (opens, closes)
    }
}

/// Defines a function of the same name that holds `body`, and calls it. It lacks the parameters that only the
/// clauses need, which may have moved them.
fn inner_function(
    outer: &Signature,
    is_needed: &dyn Fn(&Ident) -> bool,
    slices: &[Slice],
    region: &Region,
    body: &TokenStream,
) -> TokenStream {
    let mut inner = outer.clone();
    inner.abi = None;
    // With one lifetime for all, the body can swap them.
    inner.generics.params.insert(0, parse_quote!('__omp));
    for Slice { position, element, is_mut, .. } in slices {
        let FnArg::Typed(typed) = &mut inner.inputs[*position] else { unreachable!("it is a slice") };
        *typed.ty = if *is_mut {
            parse_quote!(&mut ::omp::__private::Parameter<'__omp, #element>)
        } else {
            parse_quote!(&::omp::View<'__omp, #element>)
        };
    }
    inner.inputs = inner.inputs.into_iter().filter(|input| name_of(input).is_some_and(is_needed)).collect();
    let mut arguments: Vec<TokenStream> =
        inner.inputs.iter().filter_map(name_of).map(|name| quote!(#name)).collect();
    for (local, ty) in region.locals() {
        inner.inputs.push(parse_quote!(#local: #ty));
        arguments.push(quote!(#local));
    }
    let generics = outer.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (name, body) = (
        format_ident!("{}", outer.ident, span = Span::call_site()),
        region.around(&TokenStream::new(), body),
    );
    inner.ident = name.clone();
    let mut call = quote!(#name::<#(#generics),*>(#(#arguments),*));
    if outer.unsafety.is_some() {
        call = quote!(unsafe { #call });
    }
    if region.is_fallible() {
        call = region.check(region.span, call);
    }
    quote! {
        #[allow(clippy::too_many_arguments)]
        #inner { #body }
        #call
    }
}

fn name_of(input: &FnArg) -> Option<&Ident> {
    let FnArg::Typed(typed) = input else { return None };
    if let Pat::Ident(name) = &*typed.pat { Some(&name.ident) } else { None }
}

fn widen(signature: &mut Signature, slices: &[Slice], region: &Region, is_moved: bool) {
    for (position, input) in signature.inputs.iter_mut().enumerate() {
        let (FnArg::Typed(typed), slice) = (input, slices.iter().find(|slice| slice.position == position))
        else {
            continue;
        };
        if let (Pat::Ident(name), true) = (&mut *typed.pat, is_moved || slice.is_some()) {
            name.mutability = None;
        }
        let Some(Slice { name, element, is_mut, .. }) = slice else { continue };
        let is_alloc = region.maps.iter().any(|mapping| {
            mapping.item.variable.place.root == *name && mapping.item.direction == Direction::Alloc
        });
        let resident = is_alloc.then(|| quote!(+ ::omp::__private::Resident));
        *typed.ty = match is_mut {
            true => parse_quote!(&mut (impl ::omp::BufMut<#element> #resident + ?::core::marker::Sized)),
            false => parse_quote!(&(impl ::omp::Buf<#element> #resident + ?::core::marker::Sized)),
        };
    }
}
