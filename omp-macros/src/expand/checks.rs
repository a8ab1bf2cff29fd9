//! Has rustc prove what the macros assume of a variable's type, and tell the user in our words if it is not so.
//!
//! rustc takes a message only from a trait, and names that trait and the types in its bounds. So each check declares a
//! trait of its own, whose message can name the variable, and whose error shows nothing of the runtime.

use super::{
    Expander, Phases, emit, nth_local,
    rewrite::{Access, StandIn},
};
use crate::{
    analysis::uses::{Effect, Form, Use},
    model::{Captured, body::Body},
    syntax::{place::Place, span_of, text, variable::Sort},
    validate::pass_a_part,
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Ident};

/// A question about a variable's type.
pub struct Check {
    /// The runtime's `Verdict`. It is never evaluated.
    verdict: TokenStream,
    span: Span,
    message: String,
    advice: String,
}

/// Text for `on_unimplemented`, in which `{T}` is the type.
pub fn escaped(name: &str) -> String {
    name.replace('{', "{{").replace('}', "}}")
}

/// An expression of the type that the user knows a container by. A region may have lent it as a `Mapped`.
fn declared(container: &dyn ToTokens) -> TokenStream {
    let strategy = emit::dispatch(quote!(Naming), container);
    quote!(*#strategy.never())
}

impl Check {
    /// Asks the runtime's table about the type of `subject`, for `purpose`. An error shows the type of `shown`.
    pub fn new(
        purpose: TokenStream,
        [subject, shown]: [&dyn ToTokens; 2],
        span: Span,
        [message, advice]: [String; 2],
    ) -> Check {
        let strategy = emit::dispatch(purpose, subject);
        Check { verdict: quote!(#strategy.verdict(&#shown)), span, message, advice }
    }

    /// Whether `container[..]` indexes a slice, and not a type with an `Index` of its own.
    pub fn index(container: &dyn ToTokens, name: &str, span: Span) -> Check {
        let name = escaped(name);
        let message = format!(
            "a parallel loop cannot tell which elements of `{name}` it uses: a `{{T}}` has an `Index` of its own"
        );
        let advice = format!(
            "index the field of `{name}` that holds the elements, or take a slice of them before the loop, as \
             `as_mut_slice` and `make_contiguous` do. ndarray's arrays need omp-offload's feature `ndarray`"
        );
        let indexed = emit::with_traits(quote_spanned!(span=> #container.__omp_indexed()));
        Check::new(quote!(Indexing), [&indexed, &declared(container)], span, [message, advice])
    }

    /// Whether `method` of `container` is a slice's.
    pub fn method(container: &dyn ToTokens, method: &Ident, name: &str, span: Span) -> Check {
        let arguments = match &*method.to_string() {
            "tiles_mut" => quote!(1, [1, 1]),
            name if name == "windows" || name.starts_with("chunks") => quote!(1),
            _ => quote!(),
        };
        // A variable that is a `&mut` need not be `mut` itself.
        let unique =
            (method.to_string().ends_with("_mut") || method == "as_atomic").then(|| quote!(.__omp_unique()));
        let strategy = emit::dispatch(quote!(Container), container);
        let result = quote_spanned!(span=> {
            #[allow(unused_imports)]
            use ::omp::__private::{Inherited as _, traits::*};
            #strategy.inherits(#container #unique.#method(#arguments))
        });
        let name = escaped(name);
        let message =
            format!("a parallel loop cannot use `{name}.{method}`: a `{{T}}` has a `{method}` of its own");
        let advice = format!(
            "the loop knows only that of a slice, array, `Vec` or `Mapped`. Name the field of `{name}` that holds the \
             elements, take a slice of them before the loop, or collect them into a `Vec`"
        );
        Check::new(quote!(Inheriting), [&result, &declared(container)], span, [message, advice])
    }

    /// Whether `container` is a range or a container itself.
    pub fn container(container: &dyn ToTokens, name: &str, span: Span) -> Check {
        let message =
            format!("a parallel loop cannot share out the items of `{}`, which is a `{{T}}`", escaped(name));
        let advice = "write the iterator out in the header, from a range or a slice, as in `a.iter_mut().zip(b)`; or \
            collect the items into a `Vec` before the loop";
        Check::new(quote!(Container), [container, &declared(container)], span, [message, advice.into()])
    }

    /// Whether many iterations can have one item of `__omp_space`, which is the space of a collapsed loop's `header`.
    pub fn repeating(header: &Expr) -> Check {
        let name = escaped(&text(header));
        let message = format!(
            "a collapsed loop cannot iterate over `{name}`: many iterations would get the same `{{T}}`"
        );
        let advice = "collapse loops over ranges, and index what they write";
        // SAFETY: a check is never evaluated.
        let item = quote!(unsafe { ::omp::__private::Space::item(&__omp_space, 0) });
        Check::new(quote!(Repeating), [&item; 2], span_of(header), [message, advice.into()])
    }

    /// The verdict, which compiles only if the check passes.
    fn enforced(&self) -> TokenStream {
        let Check { verdict, span, message, advice } = self;
        // The user's expressions stay outside the block, whose items could hide theirs. With only the first `impl`, rustc
        // would infer `true` and report a mismatch.
        quote_spanned! {*span=> ({
            #[diagnostic::on_unimplemented(message = #message, label = "not supported in a parallel loop", note = #advice)]
            trait Supported<T: ?Sized, const IS: bool> {}
            #[diagnostic::do_not_recommend]
            impl<T: ?Sized> Supported<T, true> for () {}
            #[diagnostic::do_not_recommend]
            impl Supported<::core::convert::Infallible, false> for () {}
            fn check<T: ?Sized, const IS: bool>(verdict: ::omp::__private::Verdict<T, IS>) -> ::omp::__private::Verdict<T, IS>
            where
                (): Supported<T, IS>,
            {
                verdict
            }
            check
        })(#verdict)}
    }

    /// `value`, if the check passes. If not its type is unknown, which keeps rustc from reporting what follows from that.
    pub fn pass(&self, value: impl ToTokens) -> TokenStream {
        let verdict = self.enforced();
        quote_spanned!(self.span=> (if false { #verdict } else { ::core::default::Default::default() }).pass(#value))
    }

    pub fn statement(&self) -> TokenStream {
        let verdict = self.enforced();
        quote!(if false { #verdict; })
    }
}

/// `&mut` of a container, through all of `checks`.
pub fn checked_mut(container: &dyn ToTokens, checks: &[Check], span: Span) -> TokenStream {
    checks.iter().fold(quote_spanned!(span=> #container.__omp_unique()), |value, check| check.pass(value))
}

/// What stands for a variable with [`Access::Shared`] where it is a call's argument.
pub fn argument_local(local: &Ident) -> Ident {
    format_ident!("{local}_argument")
}

/// What to do about a method or a function that turns out to write `place`.
fn advice(place: &Place, doubtful: &[&Use]) -> String {
    match &doubtful[0].form {
        Form::Indexed(_) => {
            format!(
                "if each iteration has an element of its own, borrow that first: `let element = &mut {place}[i];`"
            )
        }
        Form::Bare => pass_a_part(place),
        Form::Called => {
            "a closure that threads share must be `Fn`: compute what it changes from the loop's counter"
                .into()
        }
        _ => format!(
            "if each iteration needs its own, declare `{place}` in the loop; if they share one, use it only in \
             `#[critical({place})]` blocks"
        ),
    }
}

impl<'m> Expander<'m> {
    /// A method or a function that takes `&mut` of a variable which was taken as read cannot compile, but rustc's own error
    /// would be about the generated code. So the variable goes behind a type whose `DerefMut` has a bound that gives our
    /// message. rustc asks for that bound only while it may still hold, so its type stays unknown until the end.
    ///
    /// It adds statements to the start and the end of an iteration.
    pub(super) fn explain_writes(&mut self, body: &'m Body, Phases { start, end, .. }: &mut Phases) {
        let construct = body.construct;
        for (n, Captured { place, uses, .. }) in
            body.variables.iter().enumerate().filter(|(_, it)| it.writes.is_empty())
        {
            let variable = self.model.tree.variable(place);
            let is_doubtful = |used: &&Use| used.effect != Effect::Read || used.form == Form::Called;
            let doubtful = Vec::from_iter(uses.iter().filter(is_doubtful));
            if doubtful.is_empty()
                || !(variable.is_mut || variable.sort.may_lend_mutably())
                || construct.nest.axes.is_empty()
                || self.access_to(place) == Some(Access::Reborrowed)
                || self.model.variables_around(construct).any(|it| it.place.overlaps(place))
            {
                continue;
            }
            let message = format!("threads would race to write `{place}`: this needs it as `&mut`");
            let advice = advice(place, &doubtful);
            let [share, unknown, local] =
                ["share", "unknown", "shared"].map(|it| nth_local(it, construct.id, n));
            let seen = self.place(place);
            let is_reference = place.fields.is_empty() && variable.sort == Sort::MutableReference;
            let items = quote! {{
                #[diagnostic::on_unimplemented(message = #message, label = "all iterations share it", note = #advice)]
                trait Exclusive {}
                #[diagnostic::do_not_recommend]
                impl Exclusive for u8 {}
                #[repr(transparent)]
                struct Shared<T: ?Sized, M>(::core::marker::PhantomData<M>, T);
                impl<T: ?Sized, M> ::core::ops::Deref for Shared<T, M> {
                    type Target = T;
                    #[inline(always)]
                    fn deref(&self) -> &T {
                        &self.1
                    }
                }
                impl<T: ?Sized, M: Exclusive> ::core::ops::DerefMut for Shared<T, M> {
                    fn deref_mut(&mut self) -> &mut T {
                        &mut self.1
                    }
                }
                #[inline(always)]
                fn share<T: ?Sized, M>(value: &T, _: ::core::marker::PhantomData<M>) -> &Shared<T, M> {
                    unsafe { &*(::core::ptr::from_ref(value) as *const Shared<T, M>) }
                }
                (share, share)
            }};
            start.extend(quote! {
                let (#unknown, #share) = (::core::marker::PhantomData, #items);
                let #local = #share.0(&#seen, #unknown);
            });
            // A kernel sees a `&mut [T]` that it reads as a `&[T]`, which a function would refuse by its type.
            let strategy = emit::dispatch(quote!(Declared), &seen);
            let declared = if is_reference { quote!(#strategy.as_declared(&#seen)) } else { quote!(&#seen) };
            let argument = argument_local(&local);
            start.extend(quote!(let #argument = #share.1(#declared, #unknown);));
            end.extend(quote!(let _: ::core::marker::PhantomData<()> = #unknown;));
            self.stand_ins.push(StandIn { place: place.clone(), local, access: Access::Shared });
        }
    }
}
