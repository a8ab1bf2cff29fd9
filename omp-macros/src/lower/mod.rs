//! Expands directives to calls. Constructs are analysed from the outside in, on the user's own code, and their
//! variables are replaced from the inside out.

mod atomic;
mod body;
mod claim;
mod emit;
mod function;
mod header;
mod kernel;
mod ownership;
mod parallel_for;
mod prepare;
mod reduction;
mod region;
mod role;
mod scope;
mod single;

use crate::{
    analysis::{
        env::{Env, Refutability, Sort},
        macros,
        walk::{self, Walk},
    },
    syntax::{
        Errors,
        atomic::ATOMIC_TARGET,
        attributes,
        directive::{Directive, Kind},
        place::Place,
    },
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use region::{Mapping, Region};
use std::rc::Rc;
use syn::{
    Attribute, Block, Error, Expr, FnArg, Ident, ImplItem, Item, ItemFn, Result, Signature, parse_quote,
};

pub fn target(clauses: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let wrong_place = |error: Error| match syn::parse2::<Item>(item.clone()) {
        Err(_) if item.clone().into_iter().any(|token| token.to_string() == "fn") => error,
        _ => Error::new(
            Span::call_site(),
            "`target` stands on a function; on a block or loop, it needs `#[offload]` on the function around it",
        ),
    };
    let mut function: ItemFn = syn::parse2(item.clone()).map_err(wrong_place)?;
    function.attrs.retain(|attribute| !is_offload(attribute));
    let (mut lowerer, directive) =
        (Lowerer::default(), Directive { kind: Kind::Target, span: Span::call_site(), arguments: clauses });
    lowerer.target_function(&directive, &mut function.sig, &mut function.block, function::Home::Unknown);
    lowerer.errors.or(function.into_token_stream())
}

pub fn offload(clauses: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !clauses.is_empty() {
        return Err(Error::new_spanned(
            clauses,
            "`offload` takes no clauses: they go on the directives inside",
        ));
    }
    let (mut item, mut lowerer): (Item, _) = (syn::parse2(item)?, Lowerer::default());
    match &mut item {
        Item::Fn(function) => lowerer.function(
            &mut function.attrs,
            &mut function.sig,
            &mut function.block,
            function::Home::Unknown,
        ),
        Item::Impl(block) => {
            let home = if block.trait_.is_some() { function::Home::Trait } else { function::Home::Impl };
            for item in &mut block.items {
                if let ImplItem::Fn(method) = item {
                    lowerer.function(&mut method.attrs, &mut method.sig, &mut method.block, home);
                }
            }
        }
        _ => return Err(Error::new(Span::call_site(), "`offload` stands on a function or an `impl` block")),
    }
    lowerer.errors.or(item.into_token_stream())
}

fn is_offload(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == "offload")
}

/// Where the code that is being lowered runs.
#[derive(Clone, Default)]
enum Side {
    /// Wherever its function is called.
    #[default]
    Caller,
    /// On the host, between the kernels of a region.
    Between(Rc<Region>),
    Device,
}

#[derive(Default)]
struct Lowerer {
    env: Env,
    errors: Errors,
    side: Side,
    /// What the enclosing `target_data` scopes have mapped.
    scoped_maps: Vec<Mapping>,
    /// The reductions of the enclosing parallel constructs.
    reducing: Vec<reduction::Enclosing>,
    is_async: bool,
    names: usize,
}

impl Lowerer {
    /// A name that is new in this item.
    fn fresh(&mut self, stem: &str) -> Ident {
        self.names += 1;
        format_ident!("__omp_{stem}_{}", self.names)
    }

    fn on<R>(&mut self, side: Side, inside: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.side, side);
        let result = self.scoped(inside);
        self.side = outer;
        result
    }

    /// The id of the variable that a clause names.
    fn resolve(&mut self, place: &Place) -> Option<usize> {
        let id = self.env.get(&place.root).map(|binding| binding.id);
        if id.is_none() {
            self.errors
                .at(place.span(), format!("there is no local variable or parameter `{}` here", place.root));
        }
        id
    }

    fn enter_function(&mut self, signature: &Signature) {
        (self.env, self.is_async) = (Env::default(), signature.asyncness.is_some());
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let is_mut = receiver.mutability.is_some() && receiver.reference.is_none();
                    self.env.declare(
                        receiver.self_token.into(),
                        is_mut,
                        Sort::of_type(&receiver.ty, &signature.generics),
                    );
                }
                FnArg::Typed(typed) => self.env.bind(
                    &typed.pat,
                    Sort::of_type(&typed.ty, &signature.generics),
                    Refutability::Irrefutable,
                ),
            }
        }
    }

    fn function(
        &mut self,
        attributes: &mut Vec<Attribute>,
        signature: &mut Signature,
        body: &mut Block,
        home: function::Home,
    ) {
        attributes.retain(|attribute| !is_offload(attribute));
        match Directive::take(attributes, |kind| kind == Kind::Target)
            .and_then(|directive| self.errors.keep(directive))
        {
            Some(directive) => self.target_function(&directive, signature, body, home),
            None => {
                prepare::prepare(body, &mut self.errors);
                self.enter_function(signature);
                self.block(body);
            }
        }
    }

    fn construct(&mut self, directive: &Directive, expr: &mut Expr) -> Result<TokenStream> {
        let (name, misplaced) =
            (directive.kind.name(), |message: String| Err(Error::new(directive.span, message)));
        match (directive.kind, self.side.clone()) {
            (Kind::Target | Kind::TargetData | Kind::Combined(_) | Kind::Teams(_), Side::Device) => {
                misplaced(format!(
                    "`{name}` cannot stand inside a kernel: for a loop within a team, use `parallel_for`"
                ))
            }
            (Kind::Teams(_), Side::Caller) => misplaced(format!(
                "`{name}` must be inside a `target` region: use `target_{name}`, or put `#[target]` on the function"
            )),
            (Kind::Teams(teams), Side::Between(region)) => {
                self.kernel(directive, teams, directive.clauses()?, &region, expr)
            }
            (Kind::Combined(teams), _) => {
                let mut clauses = directive.clauses()?;
                let region = self.open_region(directive, &mut clauses);
                let kernel = self.kernel(directive, teams, clauses, &region, expr)?;
                Ok(region.around(&region.prelude, &kernel))
            }
            (Kind::Target, _) => self.target_statement(directive, expr),
            (Kind::TargetData, _) => self.target_data(directive, expr),
            (Kind::ParallelFor, _) => self.parallel_for(directive, expr),
            // No parallel construct has claimed it, so only this thread has what it names.
            (Kind::Critical, _) => {
                directive.critical_places()?.iter().for_each(|place| _ = self.resolve(place));
                self.expr(expr);
                Ok(quote!(#expr))
            }
            (Kind::Atomic | Kind::Unroll | Kind::TeamShared, _) => unreachable!("`prepare` has removed them"),
        }
    }
}

impl Walk for Lowerer {
    fn env(&mut self) -> &mut Env {
        &mut self.env
    }

    fn expr(&mut self, expr: &mut Expr) {
        if let Some(attributes) = attributes(expr)
            && let Some(directive) = Directive::take(attributes, |_| true)
        {
            let others: Vec<_> =
                attributes.extract_if(.., |attribute| Kind::of(attribute).is_none()).collect();
            let lowered = directive.and_then(|directive| self.construct(&directive, expr));
            if let Some(lowered) = self.errors.keep(lowered) {
                let allowed = emit::allowed_lints();
                *expr = parse_quote!(#(#others)* { #allowed { #lowered } });
            }
            return;
        }
        let was_async = self.is_async;
        self.is_async |=
            matches!(expr, Expr::Async(_) | Expr::Closure(syn::ExprClosure { asyncness: Some(_), .. }));
        walk::descend(self, expr);
        self.is_async = was_async;
        if let Expr::Macro(call) = expr
            && macros::name(&call.mac) == ATOMIC_TARGET
        {
            let place = &call.mac.tokens;
            *expr = parse_quote!(::omp::__private::Target::private(&mut #place));
        }
    }

    fn item(&mut self, item: &mut Item) {
        // With an attribute of its own, a nested function is expanded by that.
        if let Item::Fn(function) = item
            && !function.attrs.iter().any(|attribute| is_offload(attribute) || Kind::of(attribute).is_some())
        {
            let mut nested = Lowerer::default();
            nested.function(
                &mut function.attrs,
                &mut function.sig,
                &mut function.block,
                function::Home::Unknown,
            );
            self.errors.keep(nested.errors.or(()));
        }
    }
}
