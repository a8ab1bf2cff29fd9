//! `#[target] fn`: its slice and struct parameters are widened to take `Mapped` data too.

use super::{
    Expander, emit,
    region::{locals, map_clause},
};
use crate::{
    analysis::uses,
    model::Mapping,
    syntax::{Construct, Direction, Directive, Place, is_among},
};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Block, FnArg, GenericParam, Ident, Lifetime, Pat, ReturnType, Signature, Type, parse_quote,
    visit_mut::{self, VisitMut},
};

/// What a function is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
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

fn words(code: &dyn ToTokens) -> Vec<String> {
    let flatten = |token| {
        if let TokenTree::Group(group) = token { words(&group.stream()) } else { vec![token.to_string()] }
    };
    code.to_token_stream().into_iter().flat_map(flatten).collect()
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
            *lifetime = Lifetime::new(&format!("'__omp_{}", self.0.len()), Span::call_site());
            self.0.push(lifetime.clone());
        }
    }
}

/// Finds the slice parameters, and names the lifetimes in their elements.
fn slices(signature: &mut Signature) -> Vec<Slice> {
    let (mut slices, mut lifetimes) = (Vec::new(), Vec::new());
    for (position, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else { continue };
        let ty = if let Type::Group(group) = &*typed.ty { &*group.elem } else { &*typed.ty };
        if let (Pat::Ident(name), Type::Reference(reference @ syn::TypeReference { lifetime: None, .. })) =
            (&*typed.pat, ty)
            && let Type::Slice(slice) = &*reference.elem
            && !words(slice).contains(&"impl".into())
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
    lifetimes.iter().rev().for_each(|it| signature.generics.params.insert(0, parse_quote!(#it)));
    slices
}

/// Widens each parameter `name: &T` or `name: &mut T` that `is_mapped` picks, and returns their names. The new type is
/// a trait object, as `impl Trait` could not hold a `T` whose lifetime is left out.
fn widen_structs(signature: &mut Signature, is_mapped: impl Fn(&Ident) -> bool) -> Vec<Ident> {
    /// Types that have no size, are `Mapped` already, or gain nothing.
    const LEFT_ALONE: &str = "str Path OsStr CStr ArrayRef ArrayRef1 ArrayRef2 ArrayRef3 ArrayRef4 ArrayRef5 ArrayRef6 \
        ArrayRefD Mapped View ViewMut DeviceBuffer bool char f32 f64 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
    let generics = Vec::from_iter(signature.generics.type_params().map(|parameter| parameter.ident.clone()));
    // A `Mapped` would itself be a fit for a generic parameter. Those of an `impl` may be any short name.
    let is_generic = |path: &syn::Path| {
        let first = &path.segments[0];
        generics.contains(&first.ident) || (path.get_ident().is_some() && first.ident.to_string().len() == 1)
    };
    let mut names = Vec::new();
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input
            && let (Pat::Ident(name @ syn::PatIdent { mutability: None, .. }), Type::Reference(reference)) =
                (&*typed.pat, &mut *typed.ty)
            && let Type::Path(ty @ syn::TypePath { qself: None, path }) = &*reference.elem
            && !is_generic(path)
            && !path.segments.last().is_some_and(|last| is_among(&last.ident, LEFT_ALONE))
            && !words(ty).contains(&"impl".into())
            && is_mapped(&name.ident)
        {
            let holds = if reference.mutability.is_some() { quote!(HoldsMut) } else { quote!(Holds) };
            *reference.elem = parse_quote!(dyn ::omp::#holds<#ty>);
            names.push(name.ident.clone());
        }
    }
    names
}

/// Whether the body can move to an inner function, where its kernels are compiled once for all the types that the
/// widened parameters take. That function could not see an `impl`'s own parameters, which may be any short name.
fn can_move(signature: &Signature, body: &Block, owner: Owner) -> bool {
    let own: Vec<String> = words(&signature.generics.params);
    let is_foreign = |word: &String| {
        let is_short = word.len() <= 2 && word.starts_with(char::is_uppercase) && !is_among(word, "Ok Fn");
        is_among(word, "self Self") || (is_short && !own.contains(word))
    };
    let in_signature = words(signature);
    let in_body = words(body);
    let is_plain = |input: &FnArg| matches!(input, FnArg::Typed(typed) if matches!(*typed.pat, Pat::Ident(_)) && typed.attrs.is_empty());
    owner == Owner::Unknown
        && signature.inputs.iter().all(is_plain)
        && !in_signature.iter().chain(&in_body).any(is_foreign)
        && !in_body.contains(&signature.ident.to_string())
}

impl<'m> Expander<'m> {
    pub(super) fn target_function(
        &mut self,
        region: &'m Construct,
        directive: &Directive,
        signature: &mut Signature,
        body: &mut Block,
        owner: Owner,
    ) {
        self.is_in_construct = true;
        // What the function returns could borrow from its parameters.
        let may_borrow = words(&signature.output).iter().any(|word| is_among(word, "& ' impl"));
        let mut slices = Vec::new();
        if owner != Owner::Trait && !may_borrow {
            let found = self.region_uses(region);
            let is_mapped =
                |name: &Ident| found.iter().any(|used| used.kernel.is_some() && used.place.root == *name);
            self.held = widen_structs(signature, is_mapped);
            slices = self::slices(signature);
        }
        let is_moved = !slices.is_empty() && can_move(signature, body, owner);
        let entry = self.enter_region(region);
        let kept = if self.model.launches(region) > 1 { &slices[..] } else { &[] };
        let (opens, closes): (TokenStream, TokenStream) =
            kept.iter().map(|slice| self.keep_parameter(region, slice)).collect();
        let mut value = self.target_body(region, Some(&signature.output));
        if region.clauses.fallible {
            let returned =
                if let ReturnType::Type(_, ty) = &signature.output { quote!(#ty) } else { quote!(()) };
            signature.output = parse_quote!(-> ::core::result::Result<#returned, ::omp::Error>);
        }
        if is_moved {
            let in_clauses = words(&directive.arguments);
            let in_body = uses(self.model.tree, region.id, &[], &region.statements).found;
            let is_needed = |name: &Ident| {
                in_body.iter().any(|used| used.place.root == *name) || !in_clauses.contains(&name.to_string())
            };
            value = inner_function(signature, &is_needed, &slices, region, &value);
        }

        let views = slices.iter().map(|Slice { name, is_mut, .. }| match is_mut {
            true => quote!(let #name = &mut ::omp::__private::parameter(#name);),
            false => quote!(let #name = &::omp::Buf::view(#name);),
        });
        let rebound = slices.iter().filter(|slice| !is_moved && slice.binding_is_mut.is_some());
        let rebound =
            rebound.map(|Slice { name, binding_is_mut, .. }| quote!(let #binding_is_mut #name = #name;));
        let statements = quote!(#(#views)* #entry #opens #(#rebound)* let __omp_value = { #value }; #closes);
        let allowed = emit::allowed_lints();
        let whole = emit::around(region, &statements, &quote!(__omp_value));
        body.stmts = vec![syn::Stmt::Expr(syn::Expr::Verbatim(quote!(#allowed { #whole })), None)];
        widen(signature, &slices, region, is_moved);
    }

    /// Keeps a slice parameter mapped for the whole call, whatever names the body gives it.
    fn keep_parameter(&mut self, region: &'m Construct, slice: &Slice) -> (TokenStream, TokenStream) {
        let Slice { name, is_mut, .. } = slice;
        let named = region.clauses.maps.iter().map(|map| &map.item.place).find(|place| place.root == *name);
        let variable = named.map_or(0, |place| place.variable);
        let place = Place { root: name.clone(), variable, fields: Vec::new() };
        let guard = self.fresh("guard");
        let clause = map_clause(region, &Mapping::of(self.model.tree, Some(region), region, &place));
        let strategy = quote!(::omp::__private::As::<::omp::__private::Slice>::default());
        let checked = |result| emit::checked(region, region.span, result);
        // SAFETY: either guard has a hidden name, so the user cannot forget it, and the function is not `async`.
        let open = if *is_mut {
            let guard_value =
                checked(quote!(unsafe { #strategy.keep_mut(#clause, (::omp::__private::Id::<0>, #name)) }));
            quote!(let mut #guard = #guard_value; let #name = &mut ::omp::__private::parameter(#guard.get());)
        } else {
            let frozen = checked(quote!(unsafe { #strategy.freeze(#clause, #name) }));
            quote!(let #guard = #frozen; let #name = &::omp::Buf::view(#name);)
        };
        let closed = checked(quote!(#guard.close()));
        (open, quote!(#closed;))
    }
}

/// Defines a function of the same name that holds `body`, and calls it. It lacks the parameters that only the
/// clauses need, which may have moved them.
fn inner_function(
    outer: &Signature,
    is_needed: &dyn Fn(&Ident) -> bool,
    slices: &[Slice],
    region: &Construct,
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
    for (local, ty) in locals(region) {
        inner.inputs.push(parse_quote!(#local: #ty));
        arguments.push(quote!(#local));
    }
    let generics = outer.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let name = format_ident!("{}", outer.ident, span = Span::call_site());
    let body = emit::around(region, &TokenStream::new(), body);
    inner.ident = name.clone();
    let mut call = quote!(#name::<#(#generics),*>(#(#arguments),*));
    if outer.unsafety.is_some() {
        // SAFETY: the inner function has the conditions of the outer one, whose caller ensures them.
        call = quote!(unsafe { #call });
    }
    if region.clauses.fallible {
        call = emit::checked(region, region.span, call);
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

fn widen(signature: &mut Signature, slices: &[Slice], region: &Construct, is_moved: bool) {
    for (position, input) in signature.inputs.iter_mut().enumerate() {
        let FnArg::Typed(typed) = input else { continue };
        let slice = slices.iter().find(|slice| slice.position == position);
        if let (Pat::Ident(name), true) = (&mut *typed.pat, is_moved || slice.is_some()) {
            name.mutability = None;
        }
        let Some(Slice { name, element, is_mut, .. }) = slice else { continue };
        let mut maps = region.clauses.maps.iter();
        let is_alloc = maps.any(|map| map.item.place.root == *name && map.direction == Direction::Alloc);
        let resident = is_alloc.then(|| quote!(+ ::omp::__private::Resident));
        *typed.ty = match is_mut {
            true => parse_quote!(&mut (impl ::omp::BufMut<#element> #resident + ?::core::marker::Sized)),
            false => parse_quote!(&(impl ::omp::Buf<#element> #resident + ?::core::marker::Sized)),
        };
    }
}
