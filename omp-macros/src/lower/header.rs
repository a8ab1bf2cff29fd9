//! A parallel loop's header, rewritten over the runtime's iteration spaces.

use super::{Lowerer, emit};
use crate::{
    analysis::{
        affine::Term,
        env::{Env, Refutability, Sort},
        survey::survey,
    },
    syntax::{
        bare,
        clauses::Clauses,
        directive::{Directive, Kind},
        place::Place,
        plain_name, text,
    },
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, ExprMethodCall, Ident, Lifetime, Pat, Result, Stmt, parse_quote, spanned::Spanned};

/// What an item is made of.
enum Shape {
    /// An integer; or, where only types would tell, what is taken for one if it is used in an index.
    Counter,
    /// An element of the source with this number.
    Element(usize),
    /// A chunk, a tile or a copy.
    Data,
    Pair(Box<Shape>, Box<Shape>),
    /// `Counter` or `Element`.
    Either(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Borrow {
    Shared,
    Mutable,
    /// `for x in source`
    AsItIs,
}

/// Something that the header iterates over.
pub struct Source {
    /// The local that the space is built on.
    pub local: Ident,
    pub expr: Expr,
    /// The local that holds a range which narrows it.
    pub range: Option<Ident>,
    pub borrow: Borrow,
    pub name: String,
    pub span: Span,
}

/// One of the collapsed loops.
pub struct Axis {
    pub pattern: Pat,
    /// The local that holds its space.
    pub local: Ident,
    /// `None` if it has no sources, and so is built with the other hoisted values.
    pub space: Option<TokenStream>,
    pub counters: Vec<(Ident, Term)>,
    /// The variables that are a source's elements, with the number of the source.
    pub elements: Vec<(Ident, usize)>,
    /// Whether it lends anything with `&mut`.
    pub is_mutable: bool,
}

/// The loops that a directive governs.
pub struct Nest {
    /// Evaluates all of the headers that is not a source, before any source is borrowed.
    pub hoisted: TokenStream,
    pub sources: Vec<Source>,
    pub axes: Vec<Axis>,
    /// Of the innermost loop.
    pub label: Option<Lifetime>,
    pub body: Vec<Stmt>,
}

const SUPPORTED: &str = "a parallel loop iterates over a range, or over `iter`, `iter_mut`, `chunks`, `chunks_mut`, `chunks_exact`, \
    `chunks_exact_mut`, `windows` or `tiles_mut` of a slice, with `zip`, `enumerate`, `rev`, `skip`, `take`, `step_by` and `copied`";

struct Builder<'a> {
    lowerer: &'a mut Lowerer,
    kind: Kind,
    hoisted: TokenStream,
    sources: &'a mut Vec<Source>,
}

fn is_place(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Path(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. }) | Expr::Index(syn::ExprIndex { expr: inner, .. }) => {
            is_place(inner)
        }
        Expr::Unary(unary) => matches!(unary.op, syn::UnOp::Deref(_)) && is_place(&unary.expr),
        _ => false,
    }
}

impl Builder<'_> {
    fn hoist(&mut self, value: impl ToTokens) -> Ident {
        let local = self.lowerer.fresh("value");
        self.hoisted.extend(quote!(let mut #local = #value;));
        local
    }

    fn source(&mut self, written: &Expr, borrow: Borrow) -> (TokenStream, usize) {
        let (expr, range) = match bare(written) {
            // On the host, indexing a `Mapped` would fetch it.
            Expr::Index(index)
                if matches!(bare(&index.index), Expr::Range(_)) && self.kind != Kind::ParallelFor =>
            {
                (&*index.expr, Some(&index.index))
            }
            _ => (written, None),
        };
        let expr = if is_place(expr) {
            expr.clone()
        } else {
            syn::parse2(self.hoist(expr).into_token_stream()).expect("a name")
        };
        let (range, local) = (range.map(|range| self.hoist(range)), self.lowerer.fresh("source"));
        self.sources.push(Source {
            local: local.clone(),
            expr,
            range,
            borrow,
            name: text(written),
            span: written.span(),
        });
        (quote!(#local), self.sources.len() - 1)
    }

    fn method(&mut self, call: &ExprMethodCall) -> Result<Option<(TokenStream, Shape)>> {
        let (name, span) = (call.method.to_string(), call.method.span());
        let borrow = if name.ends_with("_mut") { Borrow::Mutable } else { Borrow::Shared };
        let method = Ident::new(name.trim_end_matches("_mut").replace("cloned", "copied").as_str(), span);
        Ok(Some(match (&*name, call.args.len()) {
            ("into_iter", 0) => self.space(&call.receiver)?,
            ("iter" | "iter_mut", 0) => {
                let (source, number) = self.source(&call.receiver, borrow);
                (source, Shape::Element(number))
            }
            ("chunks" | "chunks_mut" | "chunks_exact" | "chunks_exact_mut" | "windows", 1)
            | ("tiles_mut", 2) => {
                let (source, _) = self.source(&call.receiver, borrow);
                let arguments: Vec<_> = call.args.iter().map(|argument| self.hoist(argument)).collect();
                (quote_spanned!(span=> #source.#method(#(#arguments),*)), Shape::Data)
            }
            ("zip", 1) => {
                let ((left, first), (right, second)) =
                    (self.space(&call.receiver)?, self.space(&call.args[0])?);
                (
                    quote_spanned!(span=> ::omp::__private::Space::zip(#left, #right)),
                    Shape::Pair(first.into(), second.into()),
                )
            }
            ("enumerate" | "rev" | "copied" | "cloned", 0) | ("skip" | "take" | "step_by", 1) => {
                let (inner, shape) = self.space(&call.receiver)?;
                let arguments: Vec<_> = call.args.iter().map(|argument| self.hoist(argument)).collect();
                let shape = match &*name {
                    "enumerate" => Shape::Pair(Shape::Counter.into(), shape.into()),
                    "copied" | "cloned" => Shape::Data,
                    _ => shape,
                };
                (quote_spanned!(span=> ::omp::__private::Space::#method(#inner #(, #arguments)*)), shape)
            }
            (
                "map" | "filter" | "filter_map" | "flat_map" | "flatten" | "chain" | "take_while"
                | "skip_while" | "scan" | "peekable" | "cycle" | "inspect",
                _,
            ) => {
                return Err(Error::new(
                    span,
                    format!("`{name}` cannot be in the header, so do that in the body: {SUPPORTED}"),
                ));
            }
            _ => return Ok(None),
        }))
    }

    fn space(&mut self, expr: &Expr) -> Result<(TokenStream, Shape)> {
        if let Expr::MethodCall(call) = bare(expr)
            && let Some(space) = self.method(call)?
        {
            return Ok(space);
        }
        Ok(match bare(expr) {
            Expr::Range(range) => (
                self.hoist(quote_spanned!(expr.span()=> ::omp::__private::Steps::from(#range)))
                    .into_token_stream(),
                Shape::Counter,
            ),
            Expr::Reference(reference) => {
                let (source, number) = self.source(
                    &reference.expr,
                    if reference.mutability.is_some() { Borrow::Mutable } else { Borrow::Shared },
                );
                (source, Shape::Element(number))
            }
            _ => {
                let (source, number) = self.source(expr, Borrow::AsItIs);
                (source, Shape::Either(number))
            }
        })
    }
}

impl Axis {
    fn bind(&mut self, pattern: &Pat, shape: &Shape, (number, path): (usize, Vec<usize>)) {
        match (pattern, shape, plain_name(pattern)) {
            (Pat::Tuple(tuple), Shape::Pair(first, second), _) if tuple.elems.len() == 2 => {
                for (n, shape) in [first, second].into_iter().enumerate() {
                    self.bind(&tuple.elems[n], shape, (number, [&path[..], &[n]].concat()));
                }
            }
            (_, Shape::Counter | Shape::Element(_) | Shape::Either(_), Some(name)) => {
                if let Shape::Element(source) | Shape::Either(source) = shape {
                    self.elements.push((name.clone(), *source));
                }
                if let Shape::Counter | Shape::Either(_) = shape {
                    self.counters.push((name.clone(), Term::Counter { axis: number, path }));
                }
            }
            _ => {}
        }
    }
}

impl Source {
    /// The variable, if it is one.
    pub fn place(&self) -> Option<Place> {
        Place::of(&self.expr)
    }

    /// Opens it for a loop on the device.
    pub fn local_space(&self) -> TokenStream {
        let Source { expr, span, .. } = self;
        let borrowed = match self.borrow {
            Borrow::Shared => quote_spanned!(*span=> #expr.__omp_slice()),
            Borrow::Mutable => quote_spanned!(*span=> #expr.__omp_slice_mut()),
            Borrow::AsItIs => quote!(#expr),
        };
        self.bind(quote_spanned!(*span=> #borrowed.__omp_local()))
    }

    /// Binds its local to the space that `opened` gives.
    pub fn bind(&self, mut opened: TokenStream) -> TokenStream {
        let Source { local, expr, .. } = self;
        if self.borrow == Borrow::AsItIs && self.range.is_none() {
            opened = quote!((&&::omp::__private::probe(&#expr)).__omp_items(#opened));
        }
        let opened = emit::with_traits(opened);
        quote!(let #local = #opened;)
    }
}

impl Nest {
    /// The nest of a construct that stands on a block.
    pub fn of_block(expr: &Expr) -> Nest {
        Nest {
            hoisted: TokenStream::new(),
            sources: Vec::new(),
            axes: Vec::new(),
            label: None,
            body: emit::statements(expr),
        }
    }

    /// Builds the spaces, once the sources are open, and binds `spaces` to all of them.
    pub fn spaces(&self, spaces: &Ident) -> TokenStream {
        let built = self
            .axes
            .iter()
            .filter_map(|Axis { local, space, .. }| space.as_ref().map(|space| quote!(let #local = #space;)));
        let all = self.axes.iter().map(|Axis { local, pattern, .. }| match self.axes.len() {
            1 => quote!(#local),
            _ => quote_spanned!(pattern.span()=> ::omp::__private::repeatable(#local)),
        });
        quote!(#(#built)* let #spaces = (#(#all,)*);)
    }

    /// The array of the loops' trip counts.
    pub fn trips(&self, spaces: &Ident) -> TokenStream {
        let axes = (0..self.axes.len()).map(syn::Index::from);
        quote!([#(::omp::__private::Space::trips(&#spaces.#axes)),*])
    }

    /// Whether a loop that has been built already has no iterations.
    pub fn is_known_empty(axes: &[Axis]) -> TokenStream {
        let built = axes.iter().filter(|axis| axis.space.is_none()).map(|axis| &axis.local);
        quote!((false #(|| ::omp::__private::Space::trips(&#built) == 0)*))
    }
}

impl Lowerer {
    pub(super) fn nest(&mut self, directive: &Directive, clauses: &Clauses, expr: &Expr) -> Result<Nest> {
        let (depth, collapse) = clauses.collapse.unwrap_or((1, directive.span));
        let mut nest = Nest::of_block(expr);
        nest.body = vec![Stmt::Expr(expr.clone(), None)];
        for number in 0..depth {
            let each = match &nest.body[..] {
                [Stmt::Expr(Expr::ForLoop(each), _)] if each.attrs.is_empty() => each.clone(),
                _ if number == 0 => {
                    return Err(Error::new(
                        directive.span,
                        format!(
                            "`{}` stands on a `for` loop, with no other directive",
                            directive.kind.name()
                        ),
                    ));
                }
                _ => {
                    return Err(Error::new(
                        collapse,
                        format!(
                            "`collapse({depth})` needs {depth} `for` loops, each the only statement of the one before"
                        ),
                    ));
                }
            };
            let mut outer = Env::default();
            nest.axes
                .iter()
                .for_each(|axis| outer.bind(&axis.pattern, Sort::Unknown, Refutability::Irrefutable));
            let header = &each.expr;
            if let Some(used) = survey(&outer, &mut [parse_quote!((#header);)]).found.first() {
                let message = format!(
                    "a collapsed loop's bounds cannot depend on `{}`: loop over all values and test in the body, or collapse fewer loops",
                    used.place
                );
                return Err(Error::new(used.span(), message));
            }

            let (known, local) = (nest.sources.len(), self.fresh("space"));
            let mut builder = Builder {
                lowerer: self,
                kind: directive.kind,
                hoisted: TokenStream::new(),
                sources: &mut nest.sources,
            };
            let ((space, shape), hoisted) = (builder.space(header)?, builder.hoisted);
            let is_mutable = nest.sources[known..].iter().any(|source| source.borrow == Borrow::Mutable);
            let space = if nest.sources.len() > known {
                nest.hoisted.extend(hoisted);
                Some(space)
            } else {
                // The serial program evaluates an inner header only if the outer loops have iterations.
                let is_empty = Nest::is_known_empty(&nest.axes);
                nest.hoisted.extend(quote!(let #local = if !#is_empty { #hoisted #space } else { ::core::default::Default::default() };));
                None
            };
            let mut axis = Axis {
                pattern: (*each.pat).clone(),
                local,
                space,
                counters: Vec::new(),
                elements: Vec::new(),
                is_mutable,
            };
            axis.bind(&each.pat, &shape, (number, Vec::new()));
            nest.axes.push(axis);
            (nest.label, nest.body) = (each.label.map(|label| label.name), each.body.stmts);
        }
        Ok(nest)
    }
}
