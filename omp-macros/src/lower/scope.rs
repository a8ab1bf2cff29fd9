//! Code on the host, during which variables stay mapped: `target_data`, and a region's statements around its kernels.

use super::{
    Lowerer, emit,
    region::{Region, Variable},
};
use crate::{
    analysis::{
        env::Sort,
        substitute::{Access, StandIn, substitute, substitute_in},
        survey::{Survey, survey},
        uses::{Effect, Form, Use},
        walk::Walk,
    },
    syntax::{
        directive::Directive,
        place::{Place, outermost},
    },
};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Error, Expr, Result, Stmt, parse_quote};

/// Why a variable is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// A `target_data` clause names it.
    Named,
    /// Several kernels of a region use it.
    Reused,
}

/// The code that keeps one variable.
struct Keeping {
    open: Vec<Stmt>,
    close: Stmt,
    stand_in: Option<StandIn>,
}

/// What a `Mapped` lacks of a `Vec`.
const VEC_METHODS: [&str; 17] = [
    "push",
    "pop",
    "clear",
    "insert",
    "remove",
    "truncate",
    "resize",
    "extend",
    "extend_from_slice",
    "retain",
    "drain",
    "append",
    "clone",
    "into_iter",
    "as_slice",
    "as_mut_slice",
    "capacity",
];

pub fn terms(region: &Region, reason: Reason, variable: &Variable) -> TokenStream {
    let (handle, item, start) =
        (&region.handle, variable.item(), if reason == Reason::Named { quote!(Eager) } else { quote!(Lazy) });
    let section =
        variable.section.as_ref().map_or(quote!(::omp::__private::section(..)), |section| quote!(#section));
    quote!(::omp::__private::Terms { region: #handle, start: ::omp::__private::Start::#start, item: #item, section: #section })
}

impl Lowerer {
    pub(super) fn may_write(&self, used: &Use) -> bool {
        let is_mutable = self.env.get(&used.place.root).is_some_and(|binding| binding.may_be_written());
        used.effect == Effect::Write || (used.effect != Effect::Read && is_mutable)
    }

    /// `uses` are those of `place` and its parts.
    fn keep(
        &mut self,
        region: &Region,
        reason: Reason,
        place: &Place,
        uses: &[&Use],
        is_written: bool,
    ) -> Keeping {
        let (guard, terms) = (self.fresh("guard"), terms(region, reason, &self.mapping(region, place)));
        let closed = region.check(region.span, quote!(#guard.close()));
        let close = parse_quote!(#closed;);
        if !is_written {
            let marker = emit::probe(place, 3, "__omp_freeze");
            let frozen = region.check(
                region.span,
                emit::with_traits(quote_spanned!(place.span()=> #marker().freeze(#terms, &#place))),
            );
            return Keeping { open: vec![parse_quote!(let #guard = #frozen;)], close, stand_in: None };
        }
        let (marker, local, id) =
            (self.fresh("marker"), self.fresh(&place.to_string().replace('.', "_")), self.names);
        let lookup =
            emit::probe(place, 7, if reason == Reason::Named { "__omp_lease" } else { "__omp_borrow" });
        let (chosen, borrowed) = match uses.iter().any(|used| used.place == *place && used.may_rebind()) {
            true => (
                emit::probe(place, 2, "__omp_rebound").into_iter().chain(quote!((#lookup()))).collect(),
                quote!(&mut #place),
            ),
            false => (quote!(#lookup()), quote!(#place.__omp_unique())),
        };
        let leased = emit::with_traits(
            quote_spanned!(place.span()=> #marker.lease(#terms, (::omp::__private::Id::<#id>, #borrowed))),
        );
        let (chosen, leased) = (emit::with_traits(chosen), region.check(region.span, leased));
        let open = parse_quote! {
            let #marker = #chosen;
            let mut #guard = #leased;
            let mut #local = #marker.see(#guard.get());
        };
        Keeping {
            open,
            close,
            stand_in: Some(StandIn {
                place: place.clone(),
                local,
                access: Access::exclusive(&self.env, place),
            }),
        }
    }

    pub(super) fn target_data(&mut self, directive: &Directive, expr: &mut Expr) -> Result<TokenStream> {
        if self.is_async {
            let message = "`target_data` cannot stand in async code, whose future could be forgotten with the data still mapped: use `Mapped`";
            return Err(Error::new(directive.span, message));
        }
        let region = self.open_region(directive, &mut directive.clauses()?);
        if region.maps.is_empty() {
            return Err(Error::new(directive.span, "`target_data` needs a `map` clause"));
        }
        let env = self.env.clone();
        let mut walk = Survey::new(&env, None);
        walk.expr(expr);
        let uses = walk.uses;
        let mut keepings = Vec::new();
        for mapping in &region.maps {
            let named = &mapping.item.variable.place;
            let within: Vec<&Use> = uses.found.iter().filter(|used| named.contains(&used.place)).collect();
            let mut places = outermost(within.iter().map(|used| &used.place));
            if let Some(whole) = uses
                .found
                .iter()
                .find(|used| used.place != *named && used.place.contains(named) && self.may_write(used))
            {
                let (whole, span) = (&whole.place, whole.span());
                self.errors.at(span, format!("`{whole}` is used whole here, while the scope has mapped `{named}`: make that field a `Mapped` instead"));
            }
            if places.is_empty() {
                places.push(named.clone());
            }
            for place in &places {
                let uses: Vec<&Use> =
                    within.iter().copied().filter(|used| place.contains(&used.place)).collect();
                let is_written = uses.iter().any(|used| self.may_write(used))
                    || (mapping.item.is_output() && place == named);
                keepings.push(self.keep(&region, Reason::Named, place, &uses, is_written));
            }
        }

        let outer = self.scoped_maps.len();
        self.scoped_maps.extend(region.maps.iter().cloned());
        self.expr(expr);
        self.scoped_maps.truncate(outer);
        substitute_in(
            expr,
            &keepings.iter().filter_map(|keeping| keeping.stand_in.clone()).collect::<Vec<_>>(),
        );

        let (opens, closes) = (
            keepings.iter().flat_map(|keeping| &keeping.open),
            keepings.iter().rev().map(|keeping| &keeping.close),
        );
        let Region { prelude, handle, .. } = &region;
        let statements = quote! {
            #prelude
            ::omp::__private::announce(#handle);
            #(#opens)*
            ::omp::__private::show_table(#handle, "begins");
            let __omp_value = #expr;
            #(#closes)*
            ::omp::__private::show_table(#handle, "ends");
        };
        Ok(region.around(&statements, &quote!(__omp_value)))
    }

    /// Whether the host's own uses of a variable compile just the same on a lease of it.
    fn can_keep(&self, place: &Place, uses: &[Use]) -> bool {
        let sort = self.env.get(&place.root).map(|binding| binding.sort);
        let is_reference = place.fields.is_empty()
            && matches!(sort, Some(Sort::SharedReference | Sort::MutableReference | Sort::MaybeMutable));
        let objects = |used: &Use| match &used.form {
            _ if used.place != *place => used.place.contains(place),
            Form::Reduced | Form::Called => true,
            _ if used.kernel.is_some() => false,
            Form::Assigned | Form::Other => true,
            Form::Bare => !is_reference,
            Form::Method(name) => VEC_METHODS.iter().any(|method| name == method),
            _ => false,
        };
        sort != Some(Sort::Function) && !uses.iter().any(objects)
    }

    /// The body of a region that has teams constructs. A variable that its kernels use more than once stays
    /// mapped from the statement with the first to that with the last.
    pub(super) fn between(&mut self, region: &Region, mut statements: Vec<Stmt>) -> TokenStream {
        let mut seen = Vec::new();
        for stmt in &mut statements {
            let env = self.env.clone();
            let uses = survey(&env, std::slice::from_mut(stmt)).found;
            self.stmt(stmt);
            seen.push((env, uses));
        }
        let (end, count) = (self.env.clone(), statements.len());
        let (mut opens, mut closes) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let mut kept: Vec<(usize, Place)> = Vec::new();
        for first in 0..count {
            self.env = seen[first].0.clone();
            for place in
                outermost(seen[first].1.iter().filter(|used| used.kernel.is_some()).map(|used| &used.place))
            {
                let id_in = |n: usize| seen[n].0.get(&place.root).map(|binding| binding.id);
                let id = id_in(first).expect("the use has found it");
                let in_statement = |n: usize| seen[n].1.iter().filter(move |_| id_in(n) == Some(id));
                let kernels_in = |n: usize| {
                    in_statement(n)
                        .filter(|used| place.contains(&used.place))
                        .filter_map(move |used| Some((n, used.kernel?)))
                };
                let kernels: Vec<_> = (first..count).flat_map(kernels_in).collect();
                let (last, is_reused) = (
                    kernels[kernels.len() - 1].0,
                    kernels.iter().any(|kernel| *kernel != kernels[0] || kernel.1.1),
                );
                let uses: Vec<Use> = (first..=last).flat_map(in_statement).cloned().collect();
                let is_kept = kept.iter().any(|(other_id, other)| {
                    *other_id == id && (other.contains(&place) || place.contains(other))
                });
                if !is_reused
                    || is_kept
                    || self.is_async
                    || region.device_pointers.contains(&place)
                    || !self.can_keep(&place, &uses)
                {
                    continue;
                }
                let uses: Vec<&Use> = uses.iter().filter(|used| place.contains(&used.place)).collect();
                let is_written =
                    uses.iter().any(|used| self.may_write(used)) || self.mapping(region, &place).is_output();
                let Keeping { open, close, stand_in } =
                    self.keep(region, Reason::Reused, &place, &uses, is_written);
                substitute(&mut statements[first..=last], stand_in.as_slice());
                opens[first].extend(open);
                closes[last].push(close);
                kept.push((id, place));
            }
        }
        self.env = end;
        let value = match statements.last_mut() {
            Some(last @ Stmt::Expr(_, None)) if !closes[count - 1].is_empty() => {
                *last = parse_quote!(let __omp_value = #last;);
                Some(quote!(__omp_value))
            }
            _ => None,
        };
        quote!(#(#(#opens)* #statements #(#closes)*)* #value)
    }
}
