//! Words the error for a write that the macros took for a read, such as a call of a method with `&mut self`.

use super::{
    Expander, Phases, emit, nth_local,
    rewrite::{Access, StandIn},
};
use crate::{
    analysis::{Effect, Form, Use},
    model::{Body, Captured},
    syntax::{Place, Sort},
    validate::pass_a_part,
};
use quote::{format_ident, quote};
use syn::Ident;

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
    /// A method or a function that takes `&mut` of a variable which was taken as read cannot compile, but rustc's own
    /// error would be about the generated code. So the variable goes behind a type whose `DerefMut` has a bound that
    /// gives our message. rustc asks for that bound only while it may still hold, so its type stays unknown until the
    /// end.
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
                    // SAFETY: `Shared` is transparent, and its other field has no size.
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
