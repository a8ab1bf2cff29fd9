//! Turns a valid model into calls.
//!
//! One walk goes through the user's code from the outside in. A construct tells the walk, while it is inside, what
//! stands for each variable and which expressions to change. What it makes is final: no other construct reads it.

mod atomic;
pub mod checks;
mod emit;
mod fields;
mod footprint;
mod function;
mod header;
mod hidden_writes;
mod kernel;
mod parallel_for;
mod proxy;
mod region;
mod rewrite;
mod thread;

use crate::{
    model::Model,
    syntax::{Directive, Errors, Id, Kind, parse},
    validate,
};
use function::Owner;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident};
use rewrite::{Edit, StandIn};
use syn::{Attribute, Block, Error, Ident, ImplItem, Item, ItemFn, Result, Signature, visit_mut::VisitMut};

pub fn target(clauses: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let wrong_place = |error: Error| match syn::parse2::<Item>(item.clone()) {
        Err(_) if item.clone().into_iter().any(|token| token.to_string() == "fn") => error,
        _ => Error::new(
            Span::call_site(),
            "`target` stands on a function; on a block or loop, it needs `#[offload]` on the function around it",
        ),
    };
    let mut item: ItemFn = syn::parse2(item.clone()).map_err(wrong_place)?;
    let directive = Directive { kind: Kind::Target, span: Span::call_site(), arguments: clauses };
    function(Some(directive), &mut item.attrs, &mut item.sig, &mut item.block, Owner::Unknown)?;
    Ok(item.into_token_stream())
}

pub fn offload(clauses: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !clauses.is_empty() {
        let message = "`offload` takes no clauses: they go on the directives inside";
        return Err(Error::new_spanned(clauses, message));
    }
    let (mut item, mut errors): (Item, _) = (syn::parse2(item)?, Errors::default());
    match &mut item {
        Item::Fn(it) => function(None, &mut it.attrs, &mut it.sig, &mut it.block, Owner::Unknown)?,
        Item::Impl(block) => {
            let owner = if block.trait_.is_some() { Owner::Trait } else { Owner::Impl };
            for item in &mut block.items {
                if let ImplItem::Fn(it) = item {
                    errors.keep(function(None, &mut it.attrs, &mut it.sig, &mut it.block, owner));
                }
            }
        }
        _ => return Err(Error::new(Span::call_site(), "`offload` stands on a function or an `impl` block")),
    }
    errors.or(item.into_token_stream())
}

fn is_offload(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == "offload")
}

/// Runs every stage. `target` is the directive that called the macro, if one did.
fn function(
    target: Option<Directive>,
    attributes: &mut Vec<Attribute>,
    signature: &mut Signature,
    body: &mut Block,
    owner: Owner,
) -> Result<()> {
    attributes.retain(|attribute| !is_offload(attribute));
    let target =
        target.map(Ok).or_else(|| Directive::take(attributes, |kind| kind == Kind::Target)).transpose()?;
    let qualifier = signature.asyncness.map(|word| word.span).or(signature.constness.map(|word| word.span));
    if let (Some(_), Some(word)) = (&target, qualifier) {
        let message = "a `target` function can be neither `async` nor `const`: for overlap, use `nowait`";
        return Err(Error::new(word, message));
    }
    let mut errors = Errors::default();
    let tree = parse::function(signature, body, target.as_ref(), &mut errors);
    let model = Model::of(&tree);
    let region = target.as_ref().and(tree.constructs().next());
    validate::check(&model, region, &mut errors);
    errors.or(())?;

    let mut expander = Expander {
        model: &model,
        stand_ins: Vec::new(),
        edits: Vec::new(),
        errors: Errors::default(),
        names: 0,
        has_moved: false,
        is_in_construct: false,
        held: Vec::new(),
    };
    match target.zip(region) {
        Some((directive, region)) => expander.target_function(region, &directive, signature, body, owner),
        None => expander.visit_block_mut(body),
    }
    attributes.extend(expander.has_moved.then(|| syn::parse_quote!(#[allow(unused_mut)])));
    expander.errors.or(())
}

struct Expander<'m> {
    model: &'m Model<'m>,
    /// Of the constructs around the walk, from the outermost.
    stand_ins: Vec<StandIn>,
    /// As `stand_ins`, each with the id of what it changes.
    edits: Vec<(Id, Edit<'m>)>,
    /// Those of nested functions.
    errors: Errors,
    names: usize,
    /// Whether a `move` closure has been given a copy to write, so that the variable itself may need no `mut`.
    has_moved: bool,
    is_in_construct: bool,
    /// The parameters of a `target` function that have been widened to take a `Mapped` struct.
    held: Vec<Ident>,
}

impl Expander<'_> {
    /// A name that is new in this function.
    fn fresh(&mut self, stem: &str) -> Ident {
        self.names += 1;
        format_ident!("__omp_{stem}_{}", self.names)
    }

    /// Runs `inside`, and then forgets the stand-ins and the edits that it added.
    fn scoped<R>(&mut self, inside: impl FnOnce(&mut Self) -> R) -> R {
        let stand_ins = self.stand_ins.clone();
        let edits = self.edits.len();
        let result = inside(self);
        self.stand_ins = stand_ins;
        self.edits.truncate(edits);
        result
    }
}

/// Code that goes around a parallel construct's own: before it, at the start and the end of a thread's part or of an
/// iteration, and after it.
#[derive(Default)]
struct Phases {
    before: TokenStream,
    start: TokenStream,
    end: TokenStream,
    after: TokenStream,
    /// Further conditions for running in parallel.
    conditions: TokenStream,
}

/// The local that a construct has for one purpose.
fn local(purpose: &str, construct: Id) -> Ident {
    format_ident!("__omp_{purpose}_of_{construct}")
}

/// As `local`, for one of a construct's variables, clauses or loops.
fn nth_local(purpose: &str, construct: Id, number: usize) -> Ident {
    format_ident!("__omp_{purpose}_{number}_of_{construct}")
}
