//! Binds `atomic` statements and `critical` blocks to the construct that shares their variables.

use crate::{
    analysis::{
        env::Env,
        macros,
        substitute::{Access, StandIn, substitute_in},
        walk::{self, Walk},
    },
    syntax::{
        Errors,
        atomic::{ATOMIC_TARGET, atomic_parts},
        attributes,
        directive::{Directive, Kind},
        place::Place,
    },
};
use quote::quote;
use syn::{Expr, Ident, parse_quote, spanned::Spanned};

pub struct Claim<'a> {
    /// The variables within the construct.
    pub env: Env,
    /// The variables that it reaches with atomics.
    pub atomic: Vec<&'a Place>,
    /// Those that its `critical` blocks name, each with the local that holds it.
    pub critical: Vec<(&'a Place, &'a Ident)>,
    /// Locals of the construct.
    pub lock: &'a Ident,
    pub sharing: &'a Ident,
    pub errors: &'a mut Errors,
    pub uses_lock: bool,
    pub is_in_critical: bool,
}

impl Claim<'_> {
    fn is_free(&self, place: &Place) -> bool {
        self.env.get(&place.root).is_none()
    }

    fn atomic(&self, target: &Expr) -> Option<Expr> {
        let (place, indices, fields) =
            atomic_parts(target).filter(|(place, ..)| self.is_free(place) && self.atomic.contains(&place))?;
        let (method, index) = match &indices[..] {
            [] => ("__omp_target", quote!(0_usize)),
            [index] => ("__omp_target", quote!(#index)),
            pair => ("__omp_target_in_row", quote!([#(#pair),*])),
        };
        let method = Ident::new(method, target.span());
        let element = quote!(#place.#method(#index));
        Some(match fields.is_empty() {
            true => parse_quote!(#element),
            false => parse_quote!({
                let __omp_element = #element;
                unsafe { __omp_element.field(|__omp_at| &raw mut (*__omp_at) #(.#fields)*) }
            }),
        })
    }

    fn critical(&mut self, directive: &Directive, expr: &mut Expr) {
        if self.is_in_critical {
            self.errors.at(directive.span, "a `critical` block inside another would wait for itself: name both variables in the outer one");
        }
        let named = self.errors.keep(directive.critical_places()).unwrap_or_default();
        let was_in_critical = std::mem::replace(&mut self.is_in_critical, true);
        walk::descend(self, expr);
        self.is_in_critical = was_in_critical;

        let cell = |place: &Place| {
            self.critical
                .iter()
                .find(|(known, _)| *known == place && self.is_free(place))
                .map(|(_, cell)| *cell)
        };
        let (mine, rest): (Vec<&Place>, Vec<&Place>) = named.iter().partition(|place| cell(place).is_some());
        let rest =
            (!rest.is_empty()).then(|| quote::quote_spanned!(directive.span=> #[critical(#(#rest),*)]));
        if mine.is_empty() && rest.is_some() {
            *expr = parse_quote!(#rest { #expr });
            return;
        }
        let stand_ins: Vec<_> = mine
            .iter()
            .map(|&place| StandIn {
                place: place.clone(),
                local: place.local(),
                access: Access::Dereferenced,
            })
            .collect();
        substitute_in(expr, &stand_ins);
        let opens = stand_ins.iter().map(|StandIn { place, local, .. }| {
            let (cell, name) = (cell(place), place.to_string());
            quote!(#[allow(unused_mut, unused_variables)] let mut #local = unsafe { #cell.open(#name, __omp_turn) };)
        });
        let (lock, sharing, run) = (self.lock, self.sharing, Ident::new("run", directive.span));
        *expr = parse_quote!(#rest {
            #lock.#run(#sharing, |__omp_turn| {
                #(#opens)*
                #expr
            })
        });
        self.uses_lock = true;
    }
}

impl Walk for Claim<'_> {
    fn env(&mut self) -> &mut Env {
        &mut self.env
    }

    fn expr(&mut self, expr: &mut Expr) {
        let directive = attributes(expr)
            .and_then(|attributes| Directive::take(attributes, |kind| kind == Kind::Critical));
        if let Some(directive) = directive.and_then(|directive| self.errors.keep(directive)) {
            return self.critical(&directive, expr);
        }
        walk::descend(self, expr);
        if let Expr::Macro(call) = expr
            && macros::name(&call.mac) == ATOMIC_TARGET
            && let Some(claimed) = call.mac.parse_body().ok().and_then(|target| self.atomic(&target))
        {
            *expr = claimed;
        }
    }
}
