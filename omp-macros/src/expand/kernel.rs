//! Kernels: the argument, the launch and the closure that is the kernel's body.

use super::{
    Expander,
    checks::{Check, ThreadCheck},
    emit,
    footprint::{FootprintCode, Invariants},
    header::{Headers, source_local, trips},
    local, nth_local,
    proxy::{failure_message, team_marks},
    rewrite::{Access, StandIn},
};
use crate::{
    analysis::Form,
    model::{Body, Captured, KernelInput, Mapping, Role},
    syntax::{Construct, Kind, Node, Place, Teams, is_among},
};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Ident, ReturnType, Stmt};

/// A launch in the making.
struct Launch<'m> {
    construct: &'m Construct,
    region: &'m Construct,
    /// The local for the runtime's `Launch`.
    handle: Ident,
    /// Host code that makes what the launch borrows, and so comes before it.
    before: TokenStream,
    /// Host code that makes the argument's fields.
    host: TokenStream,
    /// The locals that are those fields. The kernel has references to them under the same names.
    fields: Vec<Ident>,
    /// Device code that opens them.
    device: TokenStream,
    /// Code that follows the kernel's body, and never runs.
    thread_checks: TokenStream,
    stand_ins: Vec<StandIn>,
    reductions: usize,
    /// If a kernel must check offsets first: its body, and the numbers of rows.
    check: Option<(TokenStream, Vec<TokenStream>)>,
}

impl<'m> Launch<'m> {
    fn new(construct: &'m Construct, region: &'m Construct) -> Self {
        let (before, host, fields, device, thread_checks, stand_ins, reductions) = Default::default();
        Launch {
            construct,
            region,
            handle: local("launch", construct.id),
            before,
            host,
            fields,
            device,
            thread_checks,
            stand_ins,
            reductions,
            check: None,
        }
    }

    fn add(&mut self, field: &Ident, value: TokenStream) {
        let ThreadCheck { declaration, capture, check } = ThreadCheck::new(field, value);
        let value = emit::with_traits(capture);
        self.host.extend(quote!(#declaration let #field = #value;));
        self.thread_checks.extend(check);
        self.fields.push(field.clone());
    }

    /// Puts a local that has been made already into the argument. The kernel has it by value.
    fn pass_copy(&mut self, field: Ident) {
        self.device.extend(quote!(let #field = *#field;));
        self.fields.push(field);
    }

    /// A closure that allocates zeroed memory for the kernel.
    fn zeroed(&self, name: &str, span: Span) -> TokenStream {
        let handle = &self.handle;
        let item = emit::item(name, span, None);
        quote!(|__omp_layout| #handle.zeroed(#item, __omp_layout))
    }

    /// The statements that make the launch.
    fn start(&self) -> TokenStream {
        let Launch { handle, before, .. } = self;
        let entered = local("region", self.region.id);
        let site = emit::site(self.construct.span);
        quote! {
            #before
            let __omp_device_memory = ();
            let mut #handle = ::omp::__private::Launch::new(#entered, #site);
            #handle.within(&__omp_device_memory);
        }
    }

    /// The statements that run `body` and check the result, given the runtime's `Mode`, `Work` and `Limits`.
    fn run(&self, mode: TokenStream, work: TokenStream, limits: &Ident, body: TokenStream) -> TokenStream {
        let Launch { construct, region, handle, host, fields, device, thread_checks, reductions, .. } = self;
        let own = &construct.clauses;
        let inherited = &region.clauses;
        let site = emit::site(construct.span);
        let bounds = own.launch_bounds.as_ref().or(inherited.launch_bounds.as_ref());
        let bound = emit::optional(bounds.map(|(threads, _)| quote!((#threads) as i64)));
        let bounds = bounds.map(|(threads, teams)| {
            let teams = teams.as_ref().map_or(quote!(0), |teams| quote!(#teams));
            quote!(::omp::__private::launch_bounds(const { (#threads) as u32 }, const { (#teams) as u32 });)
        });
        let fp = own.fp.as_ref().or(inherited.fp.as_ref()).map(|mode| format_ident!("fp_{mode}")).into_iter();
        let arch = own.arch.as_ref().or(inherited.arch.as_ref()).map(Ident::to_string).into_iter();
        // SAFETY: the fields come from this launch, and `device` opens each in the way that it was made for.
        let run = quote!(unsafe { #handle.run::<__OmpKernel, _, #reductions, _>(__omp_request, __omp_captures, __omp_body) });
        let run = emit::checked(region, construct.span, run);
        let directive = |name: TokenStream, mode: TokenStream| {
            quote! {
                struct #name;
                impl ::omp::__private::Directive for #name {
                    const SITE: ::omp::__private::Site = #site;
                    const MODE: ::omp::__private::Mode = ::omp::__private::Mode::#mode;
                }
            }
        };
        let bind_body = |code: TokenStream| {
            quote! {
                let __omp_body = ::omp::__private::body::<_, #reductions, _>(&__omp_captures, |((#(#fields,)*), __omp_slots)| { #code });
                let _: fn(&_) = __omp_body;
            }
        };
        let check = self.check.as_ref().map(|(code, counts)| {
            let directive = directive(quote!(__OmpCheck), quote!(Spmd));
            let body = bind_body(code.clone());
            quote! {
                #directive
                #body
                // SAFETY: `run` follows with the same captures, of which the check only reads the offsets.
                unsafe { #handle.run_first::<__OmpCheck, _, #reductions, _>(&__omp_captures, __omp_body, 0_usize #(.max(#counts))*) };
            }
        });
        let directive = directive(quote!(__OmpKernel), mode);
        let body = bind_body(
            quote!(#bounds #(::omp::__private::#fp();)* #(::omp::__private::arch(#arch);)* #device #body),
        );
        quote! {
            #directive
            #host
            let __omp_request = (::omp::__private::Work::#work, ::omp::__private::Limits { bound: #bound, ..#limits });
            let __omp_captures = (#(#fields,)*);
            #check
            #body
            #thread_checks
            #run;
        }
    }
}

impl<'m> Expander<'m> {
    /// Captures a variable that no thread writes, or that one at a time does.
    fn capture(&mut self, launch: &mut Launch, number: usize, variable: &Captured) {
        let Captured { place, mapping, uses, role, .. } = variable;
        let field = nth_local("variable", launch.construct.id, number);
        let seen = self.place(place);
        let span = place.span();
        let item = mapping.item();
        let handle = &launch.handle;
        let is_read = matches!(role, Role::Read | Role::Function);
        let mut access = Access::Dereferenced;
        let value = if is_read && launch.region.clauses.device_pointers.contains(place) {
            quote_spanned!(span=> #handle.device_pointer(#seen))
        } else if let Some(section) = mapping.section() {
            launch.host.extend(Check::container(&seen, &place.to_string(), span).statement());
            access = Access::Reborrowed;
            match is_read {
                true => quote_spanned!(span=> #handle.section(#item, #seen.__omp_view(), #section)),
                false => {
                    quote_spanned!(span=> #handle.exclusive_section(#item, #seen.__omp_view_mut(), #section))
                }
            }
        } else if is_read {
            let mut strategy = emit::dispatch(quote!(Read), &seen);
            if uses
                .iter()
                .all(|it| it.place == *place && matches!(it.form, Form::Indexed(_) | Form::Measured(..)))
            {
                let for_array = emit::dispatch(quote!(OnlyIndexed), &seen);
                strategy = quote!(#for_array.or(#strategy));
            }
            quote_spanned!(span=> #strategy.read(&mut #handle, #item, &#seen))
        } else if uses.iter().any(|used| used.may_rebind(place)) {
            let strategy = emit::dispatch(quote!(Rebind), &seen);
            quote_spanned!(span=> #strategy.write(&mut #handle, #item, &mut #seen))
        } else {
            let strategy = emit::dispatch(quote!(Write), &seen);
            quote_spanned!(span=> #strategy.write(&mut #handle, #item, #seen.__omp_unique()))
        };
        launch.add(&field, value);

        let local = place.local();
        let name = place.to_string();
        // SAFETY: this is the kernel that the field was made for, and only its main thread has an exclusive variable.
        launch.device.extend(match role {
            // Each of its blocks opens it.
            Role::Critical => return,
            Role::Exclusive => {
                access = if mapping.section.is_some() { Access::Dereferenced } else { self.exclusive_access(place) };
                quote!(#[allow(unused_mut, unused_variables)] let mut #local = unsafe { #field.open(#name, &()) };)
            }
            _ => quote!(#[allow(unused_variables)] let #local = unsafe { #field.open(#name) };),
        });
        launch.stand_ins.push(StandIn::of(place, access));
    }

    /// Captures a variable that many threads write through a proxy.
    fn capture_indexed(
        &mut self,
        launch: &mut Launch,
        number: usize,
        body: &'m Body,
        invariants: &Invariants,
    ) {
        let variable @ Captured { place, mapping, .. } = &body.variables[number];
        let construct = body.construct;
        let [field, item, proof, hull, marks] =
            ["variable", "item", "proof", "hull", "marks"].map(|it| nth_local(it, construct.id, number));
        let seen = self.place(place);
        let span = place.span();
        let described = mapping.item();
        let handle = launch.handle.clone();
        let view = match variable.is_single_atomic() {
            true => quote_spanned!(span=> ::core::slice::from_mut(#seen.__omp_unique()).__omp_view_mut()),
            false => {
                let container = self.checked_container(construct, variable);
                quote_spanned!(span=> #container.__omp_view_mut())
            }
        };
        let view = emit::with_traits(view);
        launch.host.extend(quote!(let (#item, #field) = (#described, #view);));
        let rank = variable.rank();
        // Marks stand in for a footprint whose fixed values turn out to be impure.
        let purity = invariants.purity.as_ref().filter(|_| variable.footprint().is_some());
        let has_marks = variable.is_disjoint() || purity.is_some();
        if has_marks {
            let extents = quote_spanned!(span=> ::omp::__private::Extents::<#rank>::extents(&#field));
            let extents = purity.map_or(extents.clone(), |purity| quote!(#purity.map(|()| #extents)));
            launch.host.extend(quote!(let #marks = #extents;));
        }
        let value = match mapping.section() {
            Some(section) => quote_spanned!(span=> #handle.indexed_section(#item, #field, #section)),
            None => quote_spanned!(span=> #field.__omp_map([(); #rank], &mut #handle, #item)),
        };
        launch.add(&field, value);
        launch.device.extend(quote!(let #field = *#field;));
        if let Some(footprint) = variable.footprint() {
            let built = FootprintCode { body, number, footprint, invariants }.build();
            launch.host.extend(quote!(let #proof = #built;));
            if footprint.table.is_some() {
                launch.host.extend(quote!(let #hull = #proof.hull();));
                launch.pass_copy(hull);
            }
            // SAFETY: the model gives a subscript `Intent::Overwrite` only if every point of its loops assigns it.
            let proved = quote!(unsafe { #handle.prove(#item, #proof, #field.overwritable()) });
            launch.host.extend(quote!(let #proof = #proved;));
            launch.pass_copy(proof);
        }
        if has_marks {
            let trips = trips(construct);
            let zeroed = launch.zeroed(&format!("the marks of {}", mapping.name), span);
            // SAFETY: `zeroed` gives new memory of this launch, which no other kernel has.
            let made = quote!(unsafe { ::omp::__private::Marks::new(#field.mapped(), #marks, ::omp::__private::total(#trips), #zeroed) });
            let made = if purity.is_some() { quote!(#marks.map(|#marks| #made)) } else { made };
            launch.host.extend(quote!(let #marks = #made;));
            launch.pass_copy(marks);
        }
    }

    /// Allocates the marks that the kernel's `parallel_for`s need. `level` is that of the kernel's own code.
    fn add_team_marks(&self, launch: &mut Launch, level: usize) {
        let construct = launch.construct;
        for input in self.model.marked_inputs(construct.id) {
            let elements = match input {
                KernelInput::Variable(number) => nth_local("variable", construct.id, number),
                KernelInput::Source(axis, number) => source_local(construct, axis, number),
            };
            let marks = team_marks(construct.id, input);
            let zeroed = launch.zeroed("the marks of `disjoint`", construct.span);
            // SAFETY: `zeroed` gives new memory of this launch, which no other kernel has.
            launch.host.extend(quote!(let #marks = unsafe { ::omp::__private::TeamMarks::new(#elements.addresses(), #level, #zeroed) };));
            launch.pass_copy(marks);
        }
    }

    /// Has another kernel check the offsets of ragged rows first. All the variables must have been opened.
    fn check_offsets(&self, launch: &mut Launch, body: &Body) {
        let (mut checks, mut counts) = (TokenStream::new(), Vec::new());
        for (n, variable) in body.variables.iter().enumerate() {
            let Some(table) = variable.footprint().and_then(|footprint| footprint.table.as_ref()) else {
                continue;
            };
            let [offsets, hull] = ["offsets", "hull"].map(|it| nth_local(it, launch.construct.id, n));
            let failure_message = failure_message(&variable.place, table);
            checks.extend(
                quote_spanned!(variable.surest_write().span()=> #offsets.check_in_kernel(#failure_message);),
            );
            counts.push(quote!(#hull[1].abs_diff(#hull[0]) as usize));
            checks.extend(self.check_table(body, table));
            let seen = self.place(table);
            let made = quote_spanned!(table.span()=> ::omp::__private::Offsets::new(#offsets, #hull));
            launch.device.extend(quote!(let #offsets = &#seen; let #offsets = #made;));
        }
        if !counts.is_empty() {
            let opens = &launch.device;
            launch.check = Some((quote!(#opens #checks), counts));
            launch.device.extend(quote!(::omp::__private::require_checked_offsets();));
        }
    }

    /// Maps what the headers iterate over.
    fn map_sources(&mut self, launch: &mut Launch<'m>) -> Headers {
        let Launch { construct, region, handle, thread_checks, .. } = launch;
        self.headers(construct, &mut |this, (source, local), named, view| {
            let mapping = Place::of(&source.expr)
                .map(|place| Mapping::of(this.model.tree, Some(region), construct, &place));
            let item = format_ident!("{local}_item");
            let described = emit::item(&source.name, source.span, mapping.as_ref().and_then(|it| it.clause));
            let mut before = quote!(let #item = #described;);
            if let Some((whole, section)) = mapping.and_then(|it| Some((it.item(), it.section()?))) {
                before.extend(emit::with_traits(
                    quote!(#handle.check_section(#whole, #section, #named.__omp_view().len())),
                ));
            }
            let space =
                quote_spanned!(source.span=> ::omp::__private::Source::map(#view, &mut #handle, #item));
            let ThreadCheck { declaration, capture, check } = ThreadCheck::new(&item, space);
            thread_checks.extend(check);
            (quote!(#before #declaration), capture)
        })
    }

    /// Returns the code that ends the reductions.
    fn add_reductions(&mut self, launch: &mut Launch, body: &Body) -> TokenStream {
        let handle = launch.handle.clone();
        let mut finish = TokenStream::new();
        for (n, reduction) in body.active_reductions().enumerate() {
            let [partial, field, values] =
                ["partial", "reducer", "values"].map(|it| nth_local(it, launch.construct.id, n));
            let clause = reduction.clause;
            let (identity, section) = self.reduction_values(reduction);
            launch.before.extend(quote!(let #values = (#identity, #section);));
            let name = clause.item.place.to_string();
            let span = clause.item.place.span();
            let variable = self.expr(&clause.expr);
            let item = emit::item(&clause.item.name, span, None);
            let reducer = self.reducer(reduction, quote!(__omp_type), quote!(#values.0));
            let reducer = quote!(|__omp_type| #reducer);
            let start = if reduction.is_array() {
                launch.host.extend(self.check_array(reduction));
                launch.add(&field, quote_spanned!(span=> #handle.reduce_array(#item, (#variable.__omp_view_mut(), #values.1), #reducer)));
                // SAFETY: each active thread starts once, and `reduce_array` has made scratch for them all.
                quote!(unsafe { #field.1.start(#field.0, #name, (__omp_active, __omp_slots[#n].scratch())) })
            } else {
                launch.add(&field, quote_spanned!(span=> #handle.reduce(#item, &mut #variable, #reducer)));
                quote!(#field.start())
            };
            launch.device.extend(quote!(let mut #partial = #start;));
            // SAFETY: every active thread ends with it, and the launch has made totals for each team.
            finish.extend(quote!(unsafe { #partial.finish_team(__omp_active, __omp_slots[#n].totals()) };));
            launch.reductions += 1;
        }
        finish
    }

    /// Binds the kernel's `Limits`: its own clauses, over its region's.
    fn limits(&mut self, construct: &Construct, region: &Construct) -> TokenStream {
        let clauses = &construct.clauses;
        let counts = [
            ("num_teams", &clauses.num_teams),
            ("thread_limit", &clauses.thread_limit),
            ("num_threads", &clauses.num_threads),
        ];
        // A combined construct has evaluated the first two as its region's.
        let own = &counts[if matches!(construct.kind, Kind::Combined(_)) { 2 } else { 0 }..];
        let fields = own.iter().filter_map(|(name, count)| {
            let name = format_ident!("{name}");
            let count = self.wide(count.as_ref()?);
            Some(quote!(#name: ::core::option::Option::Some(#count)))
        });
        let limits = local("kernel_limits", construct.id);
        let outer = local("limits", region.id);
        quote!(let #limits = ::omp::__private::Limits { #(#fields,)* ..#outer };)
    }

    /// A teams construct.
    pub(super) fn kernel(&mut self, teams: Teams, body: &'m Body) -> TokenStream {
        let construct = body.construct;
        let region = body.region.expect("a kernel has one");
        let id = construct.id;
        let trips = trips(construct);
        let [limits, chunks, sharing, lock] =
            ["kernel_limits", "chunks", "sharing", "lock"].map(|it| local(it, id));
        let mut launch = Launch::new(construct, region);
        let handle = launch.handle.clone();
        let total = quote_spanned!(construct.span=> ::omp::__private::total(#trips));
        launch.before.extend(self.limits(construct, region));
        let headers = self.map_sources(&mut launch);
        let invariants = self.invariants(body);
        launch.before.extend(headers.declarations.clone());
        launch.host.extend(invariants.statement.clone());
        for (axis, each) in construct.nest.axes.iter().enumerate() {
            for &(_, source) in each.elements.iter().filter(|(variable, _)| body.overwrites(*variable)) {
                let items = source_local(construct, axis, source);
                let item = format_ident!("{items}_item");
                // SAFETY: every iteration assigns its item and none reads it, and this tests that each item has an
                // iteration.
                launch.host.extend(quote!(if #total == ::omp::__private::Space::trips(&#items) { unsafe { #handle.overwrites(#item) } }));
            }
        }
        launch.pass_copy(local("spaces", id));
        launch.pass_copy(local("invariants", id));
        invariants.purity.iter().for_each(|purity| launch.pass_copy(purity.clone()));
        body.samples().into_iter().for_each(|number| launch.pass_copy(nth_local("samples", id, number)));
        let active = if teams == Teams::Distribute { quote!(Alone) } else { quote!(whole_team()) };
        launch.device.extend(quote! {
            let __omp_active = ::omp::__private::ActiveThreads::#active;
            let #sharing = ::omp::__private::Sharing::Shared;
        });
        for (n, variable) in body.variables.iter().enumerate() {
            match variable.role {
                Role::Read | Role::Function | Role::Critical => self.capture(&mut launch, n, variable),
                _ => self.capture_indexed(&mut launch, n, body, &invariants),
            }
        }
        self.add_team_marks(&mut launch, usize::from(teams != Teams::Distribute));
        self.scoped(|this| {
            this.stand_ins = launch.stand_ins.clone();
            this.check_offsets(&mut launch, body);
        });
        if !body.criticals.is_empty() {
            let item = emit::item("the lock of `critical`", construct.span, None);
            launch.before.extend(quote!(let mut #lock = ::omp::__private::Lock::default();));
            launch.add(&lock, quote!(#handle.lock(#item, &mut #lock)));
            // SAFETY: this is the kernel that the lock was made for.
            launch.device.extend(quote!(let #lock = unsafe { #lock.open() };));
        }
        let finish = self.add_reductions(&mut launch, body);
        let schedules = [construct.clauses.dist_schedule.as_ref(), construct.clauses.schedule.as_ref()];
        let is_scheduled = schedules.iter().any(Option::is_some);
        if is_scheduled {
            let sizes = schedules.map(|schedule| self.chunk(schedule));
            launch.before.extend(quote!(let #chunks = [#(#sizes),*];));
            launch.fields.push(chunks.clone());
        }

        self.stand_ins = launch.stand_ins.clone();
        let writer = (teams == Teams::DistributeParallelFor)
            .then(|| quote!(::omp::__private::number(__omp_at, #trips)));
        let thread = self.thread(body, &invariants, emit::optional(writer));
        let [across, within] =
            [0_usize, 1].map(|n| emit::schedule(schedules[n], body.is_ordered(), quote!(#chunks[#n])));
        let mode = if teams == Teams::Distribute { quote!(Generic) } else { quote!(Spmd) };
        let work = match teams {
            Teams::Parallel => quote!(Block),
            Teams::Distribute => quote!(Distribute(#total)),
            Teams::DistributeParallelFor => quote!(of_loop(#total, &#trips)),
        };
        let share = match teams {
            Teams::Parallel => quote!(),
            Teams::Distribute => quote!(::omp::__private::over_teams(#trips, #across, __omp_work);),
            // SAFETY: the kernel is in SPMD mode, so all of a team's threads come here, once.
            _ if is_scheduled || body.is_ordered() => {
                quote!(unsafe { ::omp::__private::over_teams_then_threads(#trips, [#across, #within], __omp_work) };)
            }
            _ => quote!(::omp::__private::over_all_threads(#trips, __omp_work);),
        };
        let start = launch.start();
        let run = headers.then(launch.run(mode, work, &limits, quote!(#thread #share #finish)));
        quote!(#start #run)
    }

    /// Whether a block's last statement gives it a value.
    fn has_value(&self, statements: &[Stmt]) -> bool {
        let Some(Stmt::Expr(last, None)) = statements.last() else { return false };
        match self.model.tree.node(last) {
            Some(Node::Macro(call)) => !is_among(&call.name(), "panic unreachable todo unimplemented"),
            Some(Node::Construct(inner)) => self.has_value(&inner.statements),
            _ => !matches!(last, Expr::ForLoop(_) | Expr::While(_)),
        }
    }

    /// A `target` body with no teams construct. If it is a function's, `output` is its return type.
    pub(super) fn single(
        &mut self,
        region: &'m Construct,
        variables: &[Captured],
        output: Option<&ReturnType>,
    ) -> TokenStream {
        let mut launch = Launch::new(region, region);
        variables.iter().enumerate().for_each(|(n, variable)| self.capture(&mut launch, n, variable));
        self.add_team_marks(&mut launch, 0);
        self.stand_ins = launch.stand_ins.clone();
        let statements = self.statements(&region.statements);
        let inline = emit::inline();
        let annotation = output
            .filter(|it| !matches!(it, ReturnType::Type(_, ty) if matches!(**ty, syn::Type::ImplTrait(_))));
        let last_uses = launch.stand_ins.iter().map(StandIn::last_use);
        let mut body = quote! {
            let __omp_value = ::omp::__private::block(#inline || #annotation { #statements });
            #(#last_uses)*
        };
        let mut value = None;
        if output.map_or_else(|| self.has_value(&region.statements), |output| *output != ReturnType::Default)
        {
            let result = self.fresh("result");
            let field = self.fresh("variable");
            let handle = launch.handle.clone();
            let item = emit::item("the region's value", region.span, None);
            launch.before.extend(quote!(let mut #result = ::core::mem::MaybeUninit::uninit();));
            launch.add(&field, quote_spanned!(region.span=> #handle.result(#item, &mut #result)));
            // SAFETY: only the kernel's main thread runs this.
            body.extend(quote!(unsafe { #field.open("", &()) }.write(__omp_value);));
            // SAFETY: this is reached only if the kernel has ended without an error, and so has written the value.
            value = Some(quote!(unsafe { ::core::mem::MaybeUninit::assume_init(#result) }));
        }
        let start = launch.start();
        let run = launch.run(quote!(Generic), quote!(Single), &local("limits", region.id), body);
        quote!(#start #run #value)
    }
}
