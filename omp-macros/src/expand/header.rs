//! A parallel loop's header, rewritten over the runtime's iteration spaces.

use super::{
    Expander,
    checks::{Check, escaped},
    emit, local, nth_local,
};
use crate::{
    analysis::methods::{ARRAY_METHODS, is_among},
    syntax::{
        bare,
        header::{Borrow, Source, Space},
        span_of, text,
        tree::Construct,
    },
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, Ident};

/// The code of a construct's headers.
pub(super) struct Headers {
    /// Declares what the headers compute. It goes before anything that borrows that.
    pub declarations: TokenStream,
    /// For each loop, the statements that build its space.
    steps: Vec<TokenStream>,
    construct: usize,
}

/// The local that holds the items of source `number` of loop `axis`.
pub(super) fn source_local(construct: &Construct, axis: usize, number: usize) -> Ident {
    nth_local(&format!("source_{axis}"), construct.id, number)
}

/// The array of the loops' trip counts.
pub(super) fn trips(construct: &Construct) -> TokenStream {
    let spaces = local("spaces", construct.id);
    let axes = (0..construct.nest.axes.len()).map(syn::Index::from);
    quote!([#(::omp::__private::Space::trips(&#spaces.#axes)),*])
}

fn is_place(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Path(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Index(syn::ExprIndex { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr: inner, .. }) => is_place(inner),
        _ => false,
    }
}

/// Given a source, what names it, and a view of it: the statements that come first, and its space.
pub(super) type Open<'a, 'm> = &'a mut dyn FnMut(
    &mut Expander<'m>,
    (&'m Source, &Ident),
    &TokenStream,
    TokenStream,
) -> (TokenStream, TokenStream);

struct Builder<'a, 'm> {
    expander: &'a mut Expander<'m>,
    open: Open<'a, 'm>,
    construct: &'m Construct,
    axis: usize,
    declarations: &'a mut TokenStream,
    /// Evaluates all of the header that is not a source, before any source is borrowed.
    values: TokenStream,
    sources: TokenStream,
}

impl<'m> Builder<'_, 'm> {
    fn evaluate(&mut self, value: &dyn ToTokens) -> TokenStream {
        let local = self.expander.fresh("value");
        if self.axis == 0 {
            self.declarations.extend(quote!(let mut #local = #value;));
        } else {
            self.declarations.extend(quote!(let mut #local;));
            self.values.extend(quote!(#local = #value;));
        }
        local.into_token_stream()
    }

    fn evaluate_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<TokenStream> {
        let expanded = Vec::from_iter(exprs.into_iter().map(|expr| self.expander.expr(expr)));
        expanded.iter().map(|value| self.evaluate(value)).collect()
    }

    /// What names `expr` each time that it is needed.
    fn named(&mut self, expr: &Expr) -> TokenStream {
        let expanded = self.expander.expr(expr);
        if is_place(expr) { quote!(#expanded) } else { self.evaluate(&expanded) }
    }

    /// Evaluates a call that may be one of ndarray's. The runtime then stands in for the array, so that it is not fetched.
    fn array_method(&mut self, call: &syn::ExprMethodCall) -> TokenStream {
        let syn::ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        let array = self.named(receiver);
        let arguments = self.evaluate_all(args);
        let strategy = emit::dispatch(quote!(Receiver), &array);
        let borrowed = match method.to_string().ends_with("_mut") {
            true => emit::with_traits(quote!(#array.__omp_unique())),
            false => emit::with_traits(quote!(#array.__omp_shared())),
        };
        self.evaluate(&quote!(#strategy.receiver(#borrowed).#method #turbofish(#(#arguments),*)))
    }

    fn source(&mut self, number: usize) -> Ident {
        let source @ Source { borrow, span, .. } = &self.construct.nest.axes[self.axis].sources[number];
        let named = match bare(&source.expr) {
            Expr::MethodCall(call) if *borrow == Borrow::AsItIs && is_among(&call.method, ARRAY_METHODS) => {
                self.array_method(call)
            }
            _ => self.named(&source.expr),
        };
        let range = self.evaluate_all(&source.range).pop();
        let name = text(&source.expr);
        let check = match (&range, &source.method) {
            (Some(_), _) => Check::index(&named, &name, *span),
            (None, Some(method)) => Check::method(&named, method, &name, *span),
            (None, None) => Check::container(&named, &name, *span),
        };
        let is_as_it_is = *borrow == Borrow::AsItIs && range.is_none();
        let mut view = if is_as_it_is {
            self.values.extend(check.statement());
            quote_spanned!(*span=> #named.__omp_source())
        } else if *borrow == Borrow::Mutable {
            let container = check.pass(quote_spanned!(*span=> #named.__omp_unique()));
            quote_spanned!(*span=> #container.__omp_view_mut())
        } else {
            let container = check.pass(quote_spanned!(*span=> #named.__omp_shared()));
            quote_spanned!(*span=> #container.__omp_view())
        };
        if let Some(range) = range {
            view = quote_spanned!(*span=> ::omp::__private::narrowed(#view, #range));
        }
        let local = source_local(self.construct, self.axis, number);
        let (before, mut space) = (self.open)(self.expander, (source, &local), &named, view);
        if is_as_it_is {
            let strategy = emit::dispatch(quote!(Container), &named);
            space = quote_spanned!(*span=> #strategy.items(#space));
        }
        let space = emit::with_traits(space);
        self.sources.extend(quote!(#before let #local = #space;));
        local
    }

    fn space(&mut self, space: &Space) -> TokenStream {
        match space {
            Space::Range(range) => {
                let expanded = self.expander.expr(range);
                self.evaluate(&quote_spanned!(span_of(range)=> ::omp::__private::Steps::from(#expanded)))
            }
            Space::Items(source) => self.source(*source).into_token_stream(),
            Space::Pieces { source, method, arguments } => {
                let source = self.source(*source);
                let arguments = self.evaluate_all(arguments);
                quote_spanned!(method.span()=> #source.#method(#(#arguments),*))
            }
            Space::Zip(span, first, second) => {
                let first = self.space(first);
                let second = self.space(second);
                quote_spanned!(*span=> ::omp::__private::Space::zip(#first, #second))
            }
            Space::Adapter { inner, method, arguments } => {
                let inner = self.space(inner);
                let arguments = self.evaluate_all(arguments);
                quote_spanned!(method.span()=> ::omp::__private::Space::#method(#inner #(, #arguments)*))
            }
        }
    }
}

impl<'m> Expander<'m> {
    pub(super) fn headers(&mut self, construct: &'m Construct, open: Open<'_, 'm>) -> Headers {
        let mut declarations = TokenStream::new();
        let mut steps = Vec::new();
        let axes = &construct.nest.axes;
        for (axis, each) in axes.iter().enumerate() {
            let (values, sources) = Default::default();
            let mut builder = Builder {
                expander: self,
                open,
                construct,
                axis,
                declarations: &mut declarations,
                values,
                sources,
            };
            let mut space = builder.space(&each.space);
            let Builder { values, sources, .. } = builder;
            if axes.len() > 1 {
                let name = escaped(&text(&each.header));
                let message = format!(
                    "a collapsed loop cannot iterate over `{name}`: many iterations would get the same `{{T}}`"
                );
                let advice = "collapse loops over ranges, and index what they write";
                let item = quote!(unsafe { ::omp::__private::Space::item(&__omp_space, 0) });
                let check = Check::new(
                    quote!(Repeating),
                    [&item; 2],
                    span_of(&each.header),
                    [message, advice.into()],
                );
                let check = check.statement();
                space = quote!({ let __omp_space = #space; #check __omp_space });
            }
            let local = nth_local("space", construct.id, axis);
            steps.push(quote!(#values #sources let #local = #space;));
        }
        Headers { declarations, steps, construct: construct.id }
    }
}

impl Headers {
    /// Builds the spaces, and then runs `rest`. As in the serial program, an inner header is evaluated only if the
    /// loops around it have iterations.
    pub fn then(&self, rest: TokenStream) -> TokenStream {
        let each = Vec::from_iter((0..self.steps.len()).map(|axis| nth_local("space", self.construct, axis)));
        let spaces = local("spaces", self.construct);
        let mut code = quote!(let #spaces = (#(#each,)*); #rest);
        for (axis, step) in self.steps.iter().enumerate().rev() {
            code = match axis.checked_sub(1).map(|outer| &each[outer]) {
                Some(outer) => quote!(if ::omp::__private::Space::trips(&#outer) != 0 { #step #code }),
                None => quote!(#step #code),
            };
        }
        code
    }
}
