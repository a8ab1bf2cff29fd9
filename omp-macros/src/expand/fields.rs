//! Stand-ins for the fields of a `Mapped` struct, so that a region names them without fetching it.
//!
//! Which variables are opened, and which fields become views, are guesses that cost at most a copy. The reference to
//! the open struct has a hidden name, and only this file's code uses it.

use super::{
    Expander, emit,
    rewrite::{Access, StandIn},
};
use crate::{
    analysis::{Declared, Effect, Form, Use, Users, uses, within, writes},
    model::{Mapping, Plan, scope::VEC_METHODS},
    syntax::{Construct, Kind, Place, Sort, is_among, outermost},
};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Ident, Stmt};

/// A place that gets a stand-in.
struct Part {
    place: Place,
    is_written: bool,
    /// Whether the code around the kernels compiles just the same on a `Mapped` view of it.
    may_be_view: bool,
}

/// A use of `place` that only names it.
pub(super) fn mention(place: &Place) -> Use {
    Use { place: place.clone(), form: Form::Borrowed, effect: Effect::Read, method: None, kernel: None }
}

impl<'m> Expander<'m> {
    /// The uses in the clauses that a region evaluates.
    pub(super) fn clause_uses(&self, region: &Construct) -> Vec<Use> {
        let statements = Vec::from_iter(region.evaluated.iter().map(|expr| Stmt::Expr(expr.clone(), None)));
        uses(self.model.tree, region.id, &[], &statements).found
    }

    /// The uses that a `target` makes once it has been entered.
    pub(super) fn region_uses(&self, region: &Construct) -> Vec<Use> {
        let mut found = uses(self.model.tree, region.id, &[], &region.statements).found;
        if !matches!(self.model.plans[&region.id], Plan::Scope(_)) {
            found.iter_mut().for_each(|used| used.kernel = Some(region.id));
        }
        if matches!(region.kind, Kind::Combined(_)) {
            let reduced = region.clauses.reductions.iter().map(|reduction| &reduction.item.place);
            found.extend(reduced.map(|it| Use { form: Form::Reduced, effect: Effect::Write, ..mention(it) }));
            found.extend(self.clause_uses(region));
        }
        found
    }

    /// Whether `place` starts at a widened parameter of the function that is `region`.
    fn is_held(&self, region: &Construct, place: &Place) -> bool {
        region.context.construct.is_none() && self.held.contains(&place.root)
    }

    /// What `place` is part of, if that may be a `Mapped` struct that has no stand-ins for its fields yet.
    fn mapped_struct(&self, region: &'m Construct, place: &Place) -> Option<Place> {
        let tree = self.model.tree;
        if tree.around(region).any(|outer| outer.kind == Kind::Target && place.variable < outer.id) {
            return None;
        }
        if self.is_held(region, place) || tree.variable(place).is_mapped {
            return Some(place.whole());
        }
        let scopes = tree.around(region).filter(|outer| outer.kind == Kind::TargetData);
        let mut kept = scopes.flat_map(|scope| match &self.model.plans[&scope.id] {
            Plan::Scope(kept) => &kept[..],
            _ => &[],
        });
        kept.find(|kept| kept.is_written && kept.place.contains(place)).map(|kept| kept.place.clone())
    }

    fn part(&self, region: &'m Construct, place: &Place, found: &[Use]) -> Part {
        let tree = self.model.tree;
        let uses = within(found, place);
        let variable = tree.variable(place);
        let is_single = matches!(self.model.plans[&region.id], Plan::Single(_));
        let users = if is_single { Users::One } else { Users::Many };
        let declared = Mapping::of(tree, Some(region), region, place).declared();
        let (in_kernels, on_host): (Vec<_>, Vec<_>) = uses.iter().partition(|used| used.kernel.is_some());
        let is_in_place = |used: &&Use| used.place == *place;
        // A field that is a `&mut` is passed on by its bare name.
        let may_pass_on = self.is_held(region, place)
            && variable.sort == Sort::MutableReference
            && uses.iter().any(|used| used.form == Form::Bare && is_in_place(used));
        let is_written = may_pass_on
            || (declared == Declared::Output && is_single && !in_kernels.is_empty())
            || !writes(&in_kernels, variable, declared, users).is_empty()
            || !writes(&on_host, variable, Declared::Nothing, Users::One).is_empty();
        let needs_its_type = |used: &&Use| match &used.form {
            _ if !is_in_place(used) => is_written && !(is_single && used.kernel.is_some()),
            Form::Borrowed if used.kernel.is_some() && !is_single => false,
            _ if used.may_rebind(place) => true,
            Form::Reduced => true,
            _ if used.kernel.is_some() => false,
            Form::Bare | Form::Assigned | Form::Other | Form::Called => true,
            Form::Method(name) => is_among(name, VEC_METHODS),
            _ => false,
        };
        let is_device_pointer = region.clauses.device_pointers.contains(place);
        let may_be_view = !uses.iter().any(needs_its_type) && !is_device_pointer;
        Part { place: place.clone(), is_written, may_be_view }
    }

    /// Opens the structs that `found` are uses of, and adds stand-ins for the places that they name.
    pub(super) fn open_fields(&mut self, region: &'m Construct, found: &[Use]) -> TokenStream {
        let structs = Vec::from_iter(found.iter().filter_map(|used| self.mapped_struct(region, &used.place)));
        let mut code = TokenStream::new();
        for whole in outermost(structs.iter()) {
            let named = Vec::from_iter(within(found, &whole).into_iter().map(|used| &used.place));
            let mut parts = Vec::new();
            for place in outermost(named.iter().copied()) {
                // What is only read can be borrowed again in parts, so that naming one field does not fetch the others.
                if !parts.push_mut(self.part(region, &place, found)).is_written {
                    let inner =
                        named.iter().copied().filter(|inner| place.contains(inner) && **inner != place);
                    let inner = outermost(inner).into_iter().map(|inner| self.part(region, &inner, found));
                    parts.extend(inner.map(|part| Part { is_written: false, ..part }));
                }
            }
            // Any other variable is a `Mapped` already.
            parts.retain(|part| part.place != whole || self.is_held(region, &whole));
            if !parts.is_empty() {
                code.extend(self.open(region, &whole, &parts));
            }
        }
        code
    }

    fn open(&mut self, region: &Construct, whole: &Place, parts: &[Part]) -> TokenStream {
        let [held, data, fields] = ["held", "open", "fields"].map(|stem| self.fresh(stem));
        let span = whole.span();
        let is_written = parts.iter().any(|part| part.is_written);
        let mut code = TokenStream::new();
        let mut seen = self.place(whole);
        if self.is_held(region, whole) {
            let view = if is_written { quote!(__omp_held_mut) } else { quote!(__omp_held) };
            code.extend(quote!(#[allow(unused_mut)] let mut #held = #seen.#view();));
            seen = quote!(#held);
        }
        let strategy = emit::dispatch(quote!(Open), &seen);
        let opened = emit::with_traits(match is_written {
            true => quote_spanned!(span=> #strategy.open_mut(#seen.__omp_unique())),
            false => quote_spanned!(span=> #strategy.open(&#seen)),
        });
        // SAFETY: the reference has a hidden name, and is used only for the borrows below.
        code.extend(quote!(#[allow(unused_variables)] let (#data, #fields) = unsafe { #opened };));

        // The ways to all the parts are checked before any part is borrowed.
        let mut borrows = TokenStream::new();
        for Part { place, is_written, may_be_view } in parts {
            let (span, path) = (place.span(), &place.fields[whole.fields.len()..]);
            let [owner, local] = ["fields", "field"].map(|stem| self.fresh(stem));
            let (access, borrow, method) = match is_written {
                true => (quote!(Write), quote!(&mut), Ident::new("field_mut", span)),
                false => (quote!(Read), quote!(&), Ident::new("field", span)),
            };
            code.extend(quote!(#[allow(unused_variables)] let #owner = #fields;));
            for way in (0..path.len()).map(|len| &path[..len]) {
                let outer = quote_spanned!(span=> (*#data) #(.#way)*);
                let strategy = emit::dispatch(quote!(Through), &outer);
                let step = quote_spanned!(span=> #strategy.through(#owner, &#outer, ::omp::__private::Access::#access));
                // SAFETY: this is the next struct on the way from the one that was opened.
                code.extend(quote!(let #owner = unsafe { #step };));
            }
            let field = quote_spanned!(span=> (*#data) #(.#path)*);
            let strategy = match may_be_view {
                true => emit::dispatch(quote!(Field), &field),
                false => quote!(::omp::__private::As::<::omp::__private::Untouched>::default()),
            };
            let lent = quote_spanned!(span=> #strategy.#method(#owner, #borrow #field));
            // A parameter is a reference, and so is its stand-in.
            // SAFETY: `through` has passed every struct on the way to this field, with this same owner.
            let (value, access) = match path {
                [] if *may_be_view => (quote!(#borrow #held), Access::Itself),
                [] => (quote!(unsafe { #lent }), Access::Itself),
                _ => (quote!(unsafe { #lent }), Access::Dereferenced),
            };
            borrows.extend(quote!(#[allow(unused_mut, unused_variables)] let mut #local = #value;));
            self.stand_ins.push(StandIn { place: place.clone(), local, access });
        }
        quote!(#code #borrows)
    }
}
