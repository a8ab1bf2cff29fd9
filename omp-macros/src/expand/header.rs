//! A parallel loop's header, rewritten over the runtime's iteration spaces.

use super::{Expander, checks::Check, emit, local, nth_local};
use crate::{
    analysis::ARRAY_METHODS,
    syntax::{Call, Construct, Source, SourceForm, Space, bare, is_among, root_of, span_of, text},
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
    /// See [`Headers::declarations`].
    declarations: TokenStream,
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
        if matches!(root_of(expr), Expr::Path(_)) { quote!(#expanded) } else { self.evaluate(&expanded) }
    }

    /// Evaluates a call that may be one of ndarray's. The runtime then stands in for the array, so that it is not
    /// fetched.
    fn array_method(&mut self, call: &syn::ExprMethodCall) -> TokenStream {
        let syn::ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        let array = self.named(receiver);
        let arguments = self.evaluate_all(args);
        let strategy = emit::dispatch(quote!(Receiver), &array);
        let is_mut = method.to_string().ends_with("_mut");
        let borrow = if is_mut { quote!(__omp_unique) } else { quote!(__omp_shared) };
        let borrowed = emit::with_traits(quote!(#array.#borrow()));
        self.evaluate(&quote!(#strategy.receiver(#borrowed).#method #turbofish(#(#arguments),*)))
    }

    fn source(&mut self, number: usize) -> Ident {
        let source @ Source { form, span, .. } = &self.construct.nest.axes[self.axis].sources[number];
        let named = match bare(&source.expr) {
            Expr::MethodCall(call)
                if *form == SourceForm::AsItIs && is_among(&call.method, ARRAY_METHODS) =>
            {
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
        let is_as_it_is = *form == SourceForm::AsItIs && range.is_none();
        let mut view = if is_as_it_is {
            self.values.extend(check.statement());
            quote_spanned!(*span=> #named.__omp_source())
        } else if *form == SourceForm::Mutable {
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

    /// The statements that build the space of one loop.
    fn axis(&mut self, axis: usize) -> TokenStream {
        self.axis = axis;
        let axes = &self.construct.nest.axes;
        let mut space = self.space(&axes[axis].space);
        if axes.len() > 1 {
            let check = Check::repeating(&axes[axis].header).statement();
            space = quote!({ let __omp_space = #space; #check __omp_space });
        }
        let local = nth_local("space", self.construct.id, axis);
        let [values, sources] = [&mut self.values, &mut self.sources].map(std::mem::take);
        quote!(#values #sources let #local = #space;)
    }

    fn space(&mut self, space: &Space) -> TokenStream {
        match space {
            Space::Range(range) => {
                let expanded = self.expander.expr(range);
                self.evaluate(&quote_spanned!(span_of(range)=> ::omp::__private::Steps::from(#expanded)))
            }
            Space::Items(source) => self.source(*source).into_token_stream(),
            Space::Pieces(source, Call { method, arguments }) => {
                let source = self.source(*source);
                let arguments = self.evaluate_all(arguments);
                quote_spanned!(method.span()=> #source.#method(#(#arguments),*))
            }
            Space::Zip(span, first, second) => {
                let first = self.space(first);
                let second = self.space(second);
                quote_spanned!(*span=> ::omp::__private::Space::zip(#first, #second))
            }
            Space::Adapter(inner, Call { method, arguments }) => {
                let inner = self.space(inner);
                let arguments = self.evaluate_all(arguments);
                quote_spanned!(method.span()=> ::omp::__private::Space::#method(#inner #(, #arguments)*))
            }
        }
    }
}

impl<'m> Expander<'m> {
    pub(super) fn headers(&mut self, construct: &'m Construct, open: Open<'_, 'm>) -> Headers {
        let (declarations, values, sources) = Default::default();
        let mut builder = Builder { expander: self, open, construct, axis: 0, declarations, values, sources };
        let steps = (0..construct.nest.axes.len()).map(|axis| builder.axis(axis)).collect();
        Headers { declarations: builder.declarations, steps, construct: construct.id }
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
