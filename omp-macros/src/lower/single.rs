//! A `target` body with no teams construct: one generic kernel of one team.

use super::{
    Lowerer, Side,
    body::Role,
    emit,
    kernel::{Kernel, Request},
    region::{Owner, Region, Variable},
};
use crate::{
    analysis::{
        env::Sort,
        macros,
        substitute::{Access, StandIn, substitute},
        survey::survey,
        uses::{Effect, Form, Use},
        walk::Walk,
    },
    syntax::{clauses::Clauses, place::outermost},
};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Stmt};

/// Whether a block's last statement gives it a value.
fn has_value(statements: &[Stmt]) -> bool {
    match statements.last() {
        Some(Stmt::Expr(Expr::Macro(call), None)) => {
            !["panic", "unreachable", "todo", "unimplemented"].contains(&&*macros::name(&call.mac))
        }
        Some(Stmt::Expr(Expr::ForLoop(_) | Expr::While(_), None)) => false,
        last => matches!(last, Some(Stmt::Expr(_, None))),
    }
}

impl Lowerer {
    pub(super) fn single(&mut self, region: &Region, mut statements: Vec<Stmt>, owner: Owner) -> TokenStream {
        let (outer, mut kernel) = (self.env.clone(), Kernel::new(self.fresh("launch")));
        let found = survey(&outer, &mut statements).found;
        for place in outermost(found.iter().map(|used| &used.place)) {
            let uses: Vec<&Use> = found.iter().filter(|used| place.contains(&used.place)).collect();
            let variable = self.mapping(region, &place);
            let is_refused = |used: &&&Use| {
                used.effect == Effect::Write && self.mapping(region, &used.place).is_input_only()
            };
            if let Some(write) = uses.iter().find(is_refused) {
                self.errors.at(write.span(), Variable::read_only_message(&write.place));
            }
            let is_function = uses.iter().any(|used| used.form == Form::Called && used.place == place)
                || outer.get(&place.root).is_some_and(|binding| binding.sort == Sort::Function);
            let is_output = uses.iter().any(|used| self.mapping(region, &used.place).is_output());
            let is_written =
                is_output || (!variable.is_input_only() && uses.iter().any(|used| self.may_write(used)));
            if is_function || !is_written || region.device_pointers.contains(&place) {
                self.add_read(
                    &mut kernel,
                    region,
                    &place,
                    if is_function { &Role::Function } else { &Role::Read },
                );
                continue;
            }
            let (field, local, name) = (self.fresh("variable"), place.local(), place.to_string());
            kernel.add_exclusive(
                &field,
                &place,
                &variable,
                uses.iter().any(|used| used.place == place && used.may_rebind()),
            );
            kernel.device.extend(quote!(#[allow(unused_mut, unused_variables)] let mut #local = unsafe { #field.open(#name, &()) };));
            let access = if variable.section.is_some() {
                Access::Dereferenced
            } else {
                Access::exclusive(&outer, &place)
            };
            kernel.stand_ins.push(StandIn { place, local, access });
        }

        let (has_value, annotation) = match owner {
            Owner::Statement => (has_value(&statements), None),
            Owner::Function(returned) => (
                returned.is_some(),
                returned.filter(|ty| !matches!(ty, syn::Type::ImplTrait(_))).map(|ty| quote!(-> #ty)),
            ),
        };
        self.on(Side::Device, |this| statements.iter_mut().for_each(|stmt| this.stmt(stmt)));
        substitute(&mut statements, &kernel.stand_ins);
        let mut body = quote!(::omp::__private::block(#[cfg_attr(not(debug_assertions), inline(always))] || #annotation { #(#statements)* }));
        let (result, field) = (self.fresh("result"), self.fresh("variable"));
        let (mut before, mut after) = (None, None);
        if has_value {
            let (launch, item) = (kernel.launch.clone(), emit::item("the region's value", region.span, None));
            kernel.add(&field, quote::quote_spanned!(region.span=> #launch.result(#item, &mut #result)));
            body = quote!(let __omp_value = #body; unsafe { #field.open("", &()) }.write(__omp_value));
            before = Some(quote!(let mut #result = ::core::mem::MaybeUninit::uninit();));
            after = Some(quote!(unsafe { ::core::mem::MaybeUninit::assume_init(#result) }));
        }
        let request = Request { mode: "Generic", work: quote!(Single), limits: &region.limits };
        let (setup, run) = kernel.finish(region, region.span, &Clauses::default(), request, &quote!(#body;));
        quote!(#before #setup #run; #after)
    }
}
