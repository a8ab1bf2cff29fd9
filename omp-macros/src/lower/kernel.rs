//! Teams constructs, and what all kernels share: the argument, and the launch.

use super::{
    Lowerer,
    body::{Body, Captured, Role, Sharing},
    emit,
    header::{Borrow, Nest},
    reduction::Reducing,
    region::{Region, Variable, imply_bounds},
};
use crate::{
    analysis::{
        env::Sort,
        substitute::{Access, StandIn},
    },
    syntax::{
        clauses::Clauses,
        directive::{Directive, Teams},
        place::Place,
    },
};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Ident, Result};

/// A launch in the making.
pub struct Kernel {
    pub launch: Ident,
    /// Host code that makes the argument's fields.
    pub host: TokenStream,
    /// The locals that are those fields. The kernel has references to them under the same names.
    fields: Vec<Ident>,
    /// Device code that opens them.
    pub device: TokenStream,
    pub stand_ins: Vec<StandIn>,
    pub reductions: usize,
}

/// What a launch asks of the device.
pub struct Request<'a> {
    /// The variants of the runtime's `Mode` and `Work`.
    pub mode: &'static str,
    pub work: TokenStream,
    /// The local that holds its `Limits`.
    pub limits: &'a Ident,
}

impl Kernel {
    pub fn new(launch: Ident) -> Kernel {
        Kernel {
            launch,
            host: TokenStream::new(),
            fields: Vec::new(),
            device: TokenStream::new(),
            stand_ins: Vec::new(),
            reductions: 0,
        }
    }

    /// Puts a local that has been made already into the argument.
    pub fn pass(&mut self, field: &Ident) {
        self.fields.push(field.clone());
    }

    pub fn add(&mut self, field: &Ident, value: TokenStream) {
        let value = emit::with_traits(value);
        self.host.extend(quote!(let #field = #value;));
        self.pass(field);
    }

    /// As `pass`, for a `Copy` that the kernel wants by value.
    fn pass_copy(&mut self, field: &Ident) {
        self.pass(field);
        self.device.extend(quote!(let #field = *#field;));
    }

    /// Captures a variable that one thread at a time writes. `is_rebound` if it may be assigned as a whole.
    pub fn add_exclusive(&mut self, field: &Ident, place: &Place, variable: &Variable, is_rebound: bool) {
        let (launch, item) = (&self.launch, variable.item());
        let (method, borrowed) = if is_rebound {
            ("__omp_rebind", quote!(&mut #place))
        } else {
            ("__omp_write", quote!(#place.__omp_unique()))
        };
        let marker = emit::probe(place, 5, method);
        self.add(field, match &variable.section {
            Some(section) => quote_spanned!(place.span()=> #launch.exclusive_section(#item, #place.__omp_view_mut(), #section)),
            None => quote_spanned!(place.span()=> #marker().write(&mut #launch, #item, #borrowed)),
        });
    }

    /// The statements that prepare a launch of `body`, and the expression that runs it and checks the result.
    pub fn finish(
        self,
        region: &Region,
        span: Span,
        clauses: &Clauses,
        Request { mode, work, limits }: Request,
        body: &TokenStream,
    ) -> (TokenStream, TokenStream) {
        let Kernel { launch, host, fields, device, reductions, .. } = self;
        let (handle, site, mode) = (&region.handle, emit::site(span), format_ident!("{mode}"));
        let inherited = &region.inherited;
        let bounds = clauses.launch_bounds.as_ref().or(inherited.launch_bounds.as_ref());
        let bound = emit::optional(bounds.map(|(threads, _)| quote!((#threads) as i64)));
        let bounds = bounds.map(|(threads, teams)| {
            let teams = teams.as_ref().map_or(quote!(0), |teams| quote!(#teams));
            quote!(::omp::__private::launch_bounds(const { (#threads) as u32 }, const { (#teams) as u32 });)
        });
        let fp =
            clauses.fp.as_ref().or(inherited.fp.as_ref()).map(|mode| format_ident!("fp_{mode}")).into_iter();
        let arch = clauses.arch.as_ref().or(inherited.arch.as_ref()).map(Ident::to_string).into_iter();
        let setup = quote! {
            struct __OmpKernel;
            impl ::omp::__private::Directive for __OmpKernel {
                const SITE: ::omp::__private::Site = #site;
                const MODE: ::omp::__private::Mode = ::omp::__private::Mode::#mode;
            }
            let mut #launch = ::omp::__private::Launch::new(#handle, #site);
            #host
            let __omp_request = (::omp::__private::Work::#work, ::omp::__private::Limits { bound: #bound, ..#limits });
            let __omp_captures = (#(#fields,)*);
            let __omp_body = ::omp::__private::body::<_, #reductions, _>(&__omp_captures, |((#(#fields,)*), __omp_slots)| {
                #bounds
                #(::omp::__private::#fp();)*
                #(::omp::__private::arch(#arch);)*
                #device
                #body
            });
            let _: fn(&_) = __omp_body;
        };
        let run = quote!(unsafe { #launch.run::<__OmpKernel, _, #reductions, _>(__omp_request, __omp_captures, __omp_body) });
        (setup, region.check(span, run))
    }
}

impl Lowerer {
    /// Captures a variable that no thread writes.
    pub(super) fn add_read(&mut self, kernel: &mut Kernel, region: &Region, place: &Place, role: &Role) {
        let (variable, field, launch) = (self.mapping(region, place), self.fresh("variable"), &kernel.launch);
        let (item, span, marker) = (variable.item(), place.span(), emit::probe(place, 5, "__omp_read"));
        let is_reference = place.fields.is_empty()
            && self.env.get(&place.root).is_some_and(|binding| binding.sort == Sort::SharedReference);
        let (value, access) = match (role, &variable.section) {
            _ if region.device_pointers.contains(place) => {
                (quote_spanned!(span=> #launch.device_pointer(#place)), Access::Dereferenced)
            }
            (Role::Function, _) if is_reference => {
                (quote_spanned!(span=> #launch.function(&*#place)), Access::Dereferenced)
            }
            (Role::Function, _) => (quote_spanned!(span=> #launch.function(&#place)), Access::Dereferenced),
            (_, Some(section)) => (
                quote_spanned!(span=> #launch.section(#item, #place.__omp_view(), #section)),
                Access::Reborrowed,
            ),
            (_, None) => {
                (quote_spanned!(span=> #marker().read(&mut #launch, #item, &#place)), Access::Dereferenced)
            }
        };
        kernel.add(&field, value);
        let (local, name) = (place.local(), place.to_string());
        kernel.device.extend(quote!(#[allow(unused_variables)] let #local = unsafe { #field.open(#name) };));
        kernel.stand_ins.push(StandIn { place: place.clone(), local, access });
    }

    /// Maps what the header iterates over. Returns each source's `Item`.
    fn add_sources(&mut self, kernel: &mut Kernel, region: &Region, nest: &Nest) -> Vec<Ident> {
        let (launch, mut items) = (kernel.launch.clone(), Vec::new());
        for source in &nest.sources {
            let (place, expr, span) = (source.place(), &source.expr, source.span);
            let variable = place.as_ref().map(|place| self.mapping(region, place));
            if let (Some(place), true) = (
                &place,
                source.borrow == Borrow::Mutable && variable.as_ref().is_some_and(Variable::is_input_only),
            ) {
                self.errors.at(span, Variable::read_only_message(place));
            }
            let item = items.push_mut(self.fresh("item")).clone();
            let described = emit::item(
                &source.name,
                span,
                variable.as_ref().and_then(|variable| variable.clause.as_ref()),
            );
            kernel.host.extend(quote!(let #item = #described;));
            if let Some(variable @ Variable { section: Some(section), .. }) = &variable {
                let whole = variable.item();
                kernel.host.extend(quote!(#launch.check_section(#whole, #section, #expr.len());));
            }
            let mut view = match (source.borrow, &source.range) {
                (Borrow::Mutable, _) => quote_spanned!(span=> #expr.__omp_view_mut()),
                (Borrow::AsItIs, None) => quote_spanned!(span=> #expr.__omp_source()),
                _ => quote_spanned!(span=> #expr.__omp_view()),
            };
            if let Some(range) = &source.range {
                view = quote_spanned!(span=> ::omp::__private::narrowed(#view, #range));
            }
            kernel.host.extend(
                source
                    .bind(quote_spanned!(span=> ::omp::__private::Source::open(#view, &mut #launch, #item))),
            );
        }
        items
    }

    fn add_variables(&mut self, kernel: &mut Kernel, region: &Region, body: &Body) {
        let launch = kernel.launch.clone();
        for Captured { place, role, handle } in &body.variables {
            let (variable, span) = (self.mapping(region, place), place.span());
            let view = match role {
                Role::Read | Role::Function => {
                    self.add_read(kernel, region, place, role);
                    continue;
                }
                Role::Critical => {
                    kernel.add_exclusive(handle, place, &variable, false);
                    continue;
                }
                Role::Unowned(Sharing::Single) => {
                    quote_spanned!(span=> ::omp::__private::single(#place.__omp_unique()).into())
                }
                Role::Unowned(_) | Role::Owned { .. } => quote_spanned!(span=> #place.__omp_view_mut()),
            };
            let (item, described) = (self.fresh("item"), variable.item());
            kernel.host.extend(quote!(let #item = #described;));
            kernel.add(
                handle,
                match &variable.section {
                    Some(section) => quote_spanned!(span=> #launch.indexed_section(#item, #view, #section)),
                    None => quote_spanned!(span=> #launch.indexed(#item, #view)),
                },
            );
            kernel.device.extend(quote!(let #handle = *#handle;));
            if let Role::Owned { ownership, proof, .. } = role {
                let footprint = body.footprint(ownership);
                kernel
                    .host
                    .extend(quote!(let #proof = #launch.prove(#item, #footprint, #handle.base().mapped());));
                kernel.pass_copy(proof);
            }
        }
    }

    /// Returns the code that ends the reductions. Their clauses' expressions go to `hoisted`.
    fn add_reductions(
        &mut self,
        kernel: &mut Kernel,
        hoisted: &mut TokenStream,
        reductions: &[Reducing],
    ) -> TokenStream {
        let (launch, mut finish) = (kernel.launch.clone(), TokenStream::new());
        for (n, reducing) in reductions.iter().enumerate() {
            let (Reducing { clause, partial, .. }, field, values) =
                (reducing, self.fresh("reducer"), self.fresh("values"));
            let (place, expr, identity, section) =
                (&clause.variable.place, &clause.expr, reducing.identity(), reducing.section());
            hoisted.extend(quote!(let #values = (#identity, #section);));
            let (item, name) = (emit::item(&clause.variable.name, place.span(), None), place.to_string());
            let reducer = reducing.reducer(&quote!(__omp_like), &quote!(#values.0));
            let reducer = quote!(|__omp_like| #reducer);
            let start = if reducing.is_array {
                kernel.add(&field, quote_spanned!(place.span()=> #launch.reduce_array(#item, (#expr.__omp_view_mut(), #values.1), #reducer)));
                quote!(unsafe { #field.1.start(#field.0, #name, (__omp_crew, __omp_slots[#n].scratch())) })
            } else {
                kernel
                    .add(&field, quote_spanned!(place.span()=> #launch.reduce(#item, &mut #expr, #reducer)));
                quote!(#field.start())
            };
            kernel.device.extend(quote!(let mut #partial = #start;));
            finish.extend(quote!(unsafe { #partial.finish_team(__omp_crew, __omp_slots[#n].totals()) };));
        }
        kernel.reductions = reductions.len();
        finish
    }

    pub(super) fn kernel(
        &mut self,
        directive: &Directive,
        teams: Teams,
        mut clauses: Clauses,
        region: &Region,
        expr: &Expr,
    ) -> Result<TokenStream> {
        imply_bounds(&mut clauses);
        let nest = if teams == Teams::Parallel {
            Nest::of_block(expr)
        } else {
            self.nest(directive, &clauses, expr)?
        };
        let body = self.parallel_body(directive, &clauses, &nest, Some(region));
        let (mut kernel, limits, chunks) =
            (Kernel::new(self.fresh("launch")), self.fresh("limits"), self.fresh("chunks"));
        let (Body { spaces, sharing, invariants, .. }, launch) = (&body, kernel.launch.clone());

        let counts = [
            ("num_teams", &clauses.num_teams),
            ("thread_limit", &clauses.thread_limit),
            ("num_threads", &clauses.num_threads),
        ];
        let counts = counts
            .into_iter()
            .filter_map(|(name, count)| Some((format_ident!("{name}"), emit::wide(count.as_ref()?))));
        let (names, counts): (Vec<_>, Vec<_>) = counts.unzip();
        let (outer, schedules) =
            (&region.limits, [clauses.dist_schedule.as_ref(), clauses.schedule.as_ref()]);
        let (sizes, header, hoisted_invariants) =
            (schedules.map(emit::chunk), &nest.hoisted, body.hoist_invariants(&nest));
        let mut hoisted = quote! {
            let #limits = ::omp::__private::Limits { #(#names: ::core::option::Option::Some(#counts),)* ..#outer };
            #header
            #hoisted_invariants
        };

        let items = self.add_sources(&mut kernel, region, &nest);
        kernel.host.extend(nest.spaces(spaces));
        let trips = nest.trips(spaces);
        let total = quote_spanned!(directive.span=> ::omp::__private::total(#trips));
        for &source in &body.overwritten {
            let (item, local) = (&items[source], &nest.sources[source].local);
            kernel.host.extend(
                quote!(if #total == ::omp::__private::Space::trips(&#local) { #launch.overwrites(#item) }),
            );
        }
        kernel.pass_copy(spaces);
        kernel.pass_copy(invariants);
        let crew = if teams == Teams::Distribute { quote!(Alone) } else { quote!(whole_team()) };
        kernel.device.extend(quote! {
            let __omp_crew = ::omp::__private::Crew::#crew;
            let #sharing = ::omp::__private::Sharing::Shared;
        });
        self.add_variables(&mut kernel, region, &body);
        if let Some(lock) = &body.lock {
            let item = emit::item("the lock of `critical`", directive.span, None);
            hoisted.extend(quote!(let mut #lock = ::omp::__private::Lock::default();));
            kernel.add(lock, quote!(#launch.lock(#item, &mut #lock)));
            kernel.device.extend(quote!(let #lock = unsafe { #lock.open() };));
        }
        let finish = self.add_reductions(&mut kernel, &mut hoisted, &body.reductions);
        if schedules.iter().any(Option::is_some) {
            hoisted.extend(quote!(let #chunks = [#(#sizes),*];));
            kernel.pass(&chunks);
        }

        let writer = emit::optional(
            (teams == Teams::DistributeParallelFor)
                .then(|| quote!(::omp::__private::number(__omp_at, #trips))),
        );
        let (footprints, code) = body.thread(&nest, kernel.stand_ins.clone(), &writer);
        let [across, within] = [0_usize, 1].map(|n| emit::schedule(schedules[n], quote!(#chunks[#n])));
        let (mode, work, share) = match teams {
            Teams::Parallel => ("Spmd", quote!(Block), quote!(#code)),
            Teams::Distribute => (
                "Generic",
                quote!(Distribute(#total)),
                quote!(::omp::__private::over_teams(#trips, #across, #code)),
            ),
            Teams::DistributeParallelFor if schedules.iter().all(Option::is_none) => {
                ("Spmd", quote!(Loop(#total)), quote!(::omp::__private::over_all_threads(#trips, #code)))
            }
            Teams::DistributeParallelFor => (
                "Spmd",
                quote!(Loop(#total)),
                quote!(::omp::__private::over_teams_then_threads(#trips, [#across, #within], #code)),
            ),
        };
        let (setup, run) = kernel.finish(
            region,
            directive.span,
            &clauses,
            Request { mode, work, limits: &limits },
            &quote!(#footprints #share; #finish),
        );
        Ok(quote!(#hoisted #setup #run))
    }
}
