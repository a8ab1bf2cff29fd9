//! `target` and `target_data`: their clauses, and the variables that stay mapped while the host runs.

use super::{
    Expander, emit,
    fields::mention,
    local, nth_local,
    rewrite::{Edit, StandIn},
};
use crate::{
    analysis::{Way, jumps},
    model::{Mapping, Plan, scope::Kept},
    syntax::{Construct, Direction, Kind, span_of},
};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use std::slice;
use syn::{Ident, ReturnType, Stmt};

/// The locals that [`Expander::enter_region`] makes, and their types.
pub(super) fn locals(region: &Construct) -> Vec<(Ident, TokenStream)> {
    let sections = region.clauses.maps.iter().enumerate().filter(|(_, map)| map.item.section.is_some());
    let sections =
        sections.map(|(n, _)| (nth_local("section", region.id, n), quote!(::omp::__private::Section)));
    let own = [("region", quote!(::omp::__private::Region)), ("limits", quote!(::omp::__private::Limits))];
    own.into_iter().map(|(name, ty)| (local(name, region.id), ty)).chain(sections).collect()
}

/// The runtime's `MapClause`.
pub(super) fn map_clause(region: &Construct, mapping: &Mapping) -> TokenStream {
    let entered = local("region", region.id);
    let item = mapping.item();
    let start = if region.kind == Kind::TargetData { quote!(Eager) } else { quote!(Lazy) };
    let section = mapping.section().map_or(quote!(::omp::__private::section(..)), |section| quote!(#section));
    quote!(::omp::__private::MapClause { region: #entered, start: ::omp::__private::Start::#start, item: #item, section: #section })
}

impl<'m> Expander<'m> {
    /// Evaluates a region's clauses, once.
    pub(super) fn enter_region(&mut self, region: &'m Construct) -> TokenStream {
        let mut code = self.scoped(|this| {
            let opened = this.open_fields(region, &this.clause_uses(region));
            let evaluated = this.evaluate_clauses(region);
            quote!(#opened #evaluated)
        });
        for map in &region.clauses.maps {
            let place = &map.item.place;
            code.extend(self.scoped(|this| {
                let (opened, seen) = (this.open_fields(region, &[mention(place)]), this.place(place));
                let check = match map.direction {
                    Direction::Alloc => quote_spanned!(place.span()=> ::omp::__private::resident(&#seen);),
                    _ => quote!(let _ = &#seen;),
                };
                quote!(if false { #opened #check })
            }));
        }
        if matches!(region.kind, Kind::Combined(_)) {
            code.extend(self.open_fields(region, &self.region_uses(region)));
        }
        code
    }

    fn evaluate_clauses(&mut self, region: &Construct) -> TokenStream {
        let clauses = &region.clauses;
        let device = clauses.device.as_ref().map_or(quote!(::omp::Device::try_current()), |device| {
            let value = self.expr(device);
            quote_spanned!(span_of(device)=> ::omp::IntoDevice::into_device(#value))
        });
        let device = match clauses.condition.as_ref().map(|condition| self.expr(condition)) {
            Some(condition) => quote!(bool::then(#condition, || #device)),
            None => emit::optional(Some(device)),
        };
        let site = emit::site(region.span);
        let timing = if clauses.nowait { quote!(Nowait) } else { quote!(Wait) };
        let entered =
            quote!(::omp::__private::Region::enter(#site, #device, ::omp::__private::Timing::#timing));
        let entered = emit::checked(region, region.span, entered);
        let [teams, threads] = [&clauses.num_teams, &clauses.thread_limit]
            .map(|it| emit::optional(it.as_ref().map(|it| self.wide(it))));
        let handle = local("region", region.id);
        let limits = local("limits", region.id);
        let mut code = quote! {
            let #handle = #entered;
            let #limits = ::omp::__private::Limits { num_teams: #teams, thread_limit: #threads, ..::core::default::Default::default() };
        };
        for (n, map) in clauses.maps.iter().enumerate() {
            if let Some(range) = &map.item.section {
                let section = nth_local("section", region.id, n);
                let range = self.expr(range);
                code.extend(quote!(let #section = ::omp::__private::section(#range);));
            }
        }
        code
    }

    /// The statements of a `target` that has been entered. If it is a function, `output` is its return type.
    pub(super) fn target_body(&mut self, region: &'m Construct, output: Option<&ReturnType>) -> TokenStream {
        let opened = self.open_fields(region, &self.region_uses(region));
        let body = match &self.model.plans[&region.id] {
            Plan::Single(variables) => self.single(region, variables, output),
            Plan::Scope(kept) => self.between_kernels(region, kept),
            _ => unreachable!("a valid `target` has one of those plans"),
        };
        quote!(#opened #body)
    }

    /// The statements that start and end a variable's mapping, and what stands for the variable meanwhile.
    fn keep(&mut self, region: &Construct, kept: &Kept) -> (TokenStream, TokenStream, Option<StandIn>) {
        let guard = self.fresh("guard");
        let clause = map_clause(region, &kept.mapping);
        let seen = self.place(&kept.place);
        let span = kept.place.span();
        let closed = emit::checked(region, region.span, quote!(#guard.close()));
        let strategy = self.fresh("strategy");
        let lent = self.fresh("lent");
        // SAFETY: the guard has a hidden name, so the user cannot forget it, and async code keeps nothing mapped.
        let open = |call: TokenStream| emit::checked(region, region.span, quote!(unsafe { #call }));
        if !kept.is_written {
            let chosen = emit::dispatch(quote!(Freeze), &seen);
            let frozen = open(quote_spanned!(span=> #strategy.freeze(#clause, #lent)));
            let start = quote!(let (#strategy, #lent) = (#chosen, &#seen); let #guard = #frozen;);
            return (start, quote!(#closed;), None);
        }
        let reason = if region.kind == Kind::TargetData { quote!(Named) } else { quote!(Reused) };
        let (form, borrowed) = match kept.is_rebound {
            true => (quote!(Direct), quote_spanned!(span=> &mut #seen)),
            false => (quote!(Behind), emit::with_traits(quote_spanned!(span=> #seen.__omp_unique()))),
        };
        let chosen =
            emit::dispatch(quote!(ScopeWrite<::omp::__private::#reason, ::omp::__private::#form>), &seen);
        let local = self.fresh(&kept.place.to_string().replace('.', "_"));
        let number = self.names;
        let guard_value = open(
            quote_spanned!(span=> #strategy.keep_mut(#clause, (::omp::__private::Id::<#number>, #lent))),
        );
        let start = quote! {
            let (#strategy, #lent) = (#chosen, #borrowed);
            let mut #guard = #guard_value;
            let mut #local = #strategy.see(#guard.get());
        };
        let stand_in =
            StandIn { place: kept.place.clone(), local, access: self.exclusive_access(&kept.place) };
        let last_use = stand_in.last_use();
        (start, quote!(#last_use #closed;), Some(stand_in))
    }

    pub(super) fn target_data(&mut self, region: &'m Construct, kept: &[Kept]) -> TokenStream {
        let entry = self.enter_region(region);
        let handle = local("region", region.id);
        // The fields of a `Mapped` stay on the device anyway, and borrowing one here would fetch them all.
        let tree = self.model.tree;
        let kept =
            kept.iter().filter(|kept| kept.place.fields.is_empty() || !tree.variable(&kept.place).is_mapped);
        let (starts, mut ends, stand_ins): (Vec<_>, Vec<_>, Vec<_>) =
            kept.map(|kept| self.keep(region, kept)).collect();
        ends.reverse();
        self.stand_ins.extend(stand_ins.into_iter().flatten());
        let statements = self.statements(&region.statements);
        let code = quote! {
            #entry
            ::omp::__private::announce(#handle);
            #(#starts)*
            ::omp::__private::show_table(#handle, "begins");
            let __omp_value = { #statements };
            #(#ends)*
            ::omp::__private::show_table(#handle, "ends");
        };
        emit::around(region, &code, &quote!(__omp_value))
    }

    fn between_kernels(&mut self, region: &'m Construct, kept: &[Kept]) -> TokenStream {
        for jump in jumps(self.model.tree, &region.statements).iter().filter(|_| region.clauses.fallible) {
            if let Way::Return(id) = jump.way {
                self.edits.push((id, Edit::ReturnOk));
            }
        }
        let (mut code, mut open) = (TokenStream::new(), Vec::new());
        for (n, stmt) in region.statements.iter().enumerate() {
            for kept in kept.iter().filter(|kept| *kept.during.start() == n) {
                let (start, end, stand_in) = self.keep(region, kept);
                code.extend(start);
                open.push((*kept.during.end(), end, stand_in));
            }
            let statement = self.scoped(|this| {
                this.stand_ins.extend(open.iter().filter_map(|(.., stand_in)| stand_in.clone()));
                this.statements(slice::from_ref(stmt))
            });
            let ends =
                TokenStream::from_iter(open.extract_if(.., |(last, ..)| *last == n).map(|(_, end, _)| end));
            let is_value = n + 1 == region.statements.len() && matches!(stmt, Stmt::Expr(_, None));
            code.extend(match is_value && !ends.is_empty() {
                true => quote!(let __omp_value = #statement; #ends __omp_value),
                false => quote!(#statement #ends),
            });
        }
        code
    }
}
