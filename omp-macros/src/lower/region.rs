//! `target` regions: their clauses, and how their errors get out.

use super::{Lowerer, Side, emit};
use crate::{
    analysis::jumps::{Jump, judge_jumps},
    syntax::{
        bare,
        clauses::{Clauses, Direction, MapItem},
        directive::{Directive, Kind},
        place::Place,
    },
};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use std::rc::Rc;
use syn::{
    Expr, ExprLit, Ident, Lifetime, Lit, Result, Stmt, Type, parse_quote,
    spanned::Spanned,
    visit::{self, Visit},
};

/// A variable in a `map` clause.
#[derive(Clone)]
pub struct Mapping {
    pub item: MapItem,
    /// The id of its root.
    pub binding: usize,
    /// The local that holds its section.
    pub section: Option<Ident>,
}

/// A `target` or `target_data` construct.
pub struct Region {
    pub span: Span,
    /// Evaluates the clauses, once.
    pub prelude: TokenStream,
    pub handle: Ident,
    pub limits: Ident,
    pub maps: Vec<Mapping>,
    pub device_pointers: Vec<Place>,
    /// What its kernels inherit: `launch_bounds`, `fp` and `arch`.
    pub inherited: Clauses,
    /// If it is `fallible`: the block that it leaves on an error, and its `Exit`.
    exit: Option<(Lifetime, Ident)>,
}

/// A literal count of threads is a launch bound too.
pub fn imply_bounds(clauses: &mut Clauses) {
    let is_literal = |count: &&Expr| matches!(bare(count), Expr::Lit(ExprLit { lit: Lit::Int(count), .. }) if matches!(count.base10_parse(), Ok(1..=1024_u32)));
    if clauses.launch_bounds.is_none() {
        clauses.launch_bounds = [&clauses.thread_limit, &clauses.num_threads]
            .into_iter()
            .flatten()
            .find(is_literal)
            .map(|count| (count.clone(), None));
    }
}

impl Region {
    pub fn is_fallible(&self) -> bool {
        self.exit.is_some()
    }

    /// The value in `result`. An error panics, or leaves the region.
    pub fn check(&self, span: Span, result: TokenStream) -> TokenStream {
        let Some((label, exit)) = &self.exit else {
            return quote_spanned!(span=> ::omp::__private::or_panic(#result));
        };
        quote! {
            match #result {
                ::core::result::Result::Ok(__omp_value) => __omp_value,
                ::core::result::Result::Err(__omp_error) => break #label (::core::result::Result::Err(#exit.fail(__omp_error))),
            }
        }
    }

    /// The whole construct, whose value is `value`'s.
    pub fn around(&self, statements: &TokenStream, value: &TokenStream) -> TokenStream {
        let Some((label, exit)) = &self.exit else { return quote!(#statements #value) };
        quote! {
            let #exit = ::omp::__private::Exit;
            #label: {
                #statements
                let __omp_value = { #value };
                ::core::result::Result::<_, ::omp::Error>::Ok(__omp_value)
            }
        }
    }

    /// The locals that the prelude makes, and their types.
    pub fn locals(&self) -> Vec<(&Ident, TokenStream)> {
        let sections = self
            .maps
            .iter()
            .filter_map(|mapping| Some((mapping.section.as_ref()?, quote!(::omp::__private::Section))));
        [(&self.handle, quote!(::omp::__private::Region)), (&self.limits, quote!(::omp::__private::Limits))]
            .into_iter()
            .chain(sections)
            .collect()
    }
}

/// How many kernels the teams constructs in some code launch. One that is in a loop counts as two.
pub fn count_kernels(statements: &[Stmt]) -> usize {
    struct Count {
        kernels: usize,
        each: usize,
    }
    impl Visit<'_> for Count {
        fn visit_expr(&mut self, expr: &Expr) {
            let outer = self.each;
            match Directive::on(&mut expr.clone()).first().map(|directive| directive.kind) {
                Some(Kind::Teams(_)) => return self.kernels += self.each,
                Some(Kind::Target | Kind::Combined(_)) => return,
                _ if matches!(expr, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) | Expr::Closure(_)) => {
                    self.each = 2
                }
                _ => {}
            }
            visit::visit_expr(self, expr);
            self.each = outer;
        }

        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut count = Count { kernels: 0, each: 1 };
    statements.iter().for_each(|stmt| count.visit_stmt(stmt));
    count.kernels
}

/// What a region is the body of.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Statement,
    /// With its return type, if it has one.
    Function(Option<&'a Type>),
}

impl Lowerer {
    /// Takes the region's own clauses out of `clauses`.
    pub(super) fn open_region(&mut self, directive: &Directive, clauses: &mut Clauses) -> Region {
        imply_bounds(clauses);
        let exit = clauses.fallible.then(|| {
            (Lifetime::new(&format!("'{}", self.fresh("region")), Span::call_site()), self.fresh("exit"))
        });
        let mut region = Region {
            span: directive.span,
            prelude: TokenStream::new(),
            handle: self.fresh("region"),
            limits: self.fresh("limits"),
            maps: Vec::new(),
            device_pointers: std::mem::take(&mut clauses.device_pointers),
            inherited: Clauses {
                launch_bounds: clauses.launch_bounds.clone(),
                fp: clauses.fp.clone(),
                arch: clauses.arch.clone(),
                ..Clauses::default()
            },
            exit,
        };
        region.device_pointers.iter().for_each(|place| _ = self.resolve(place));

        let device = clauses.device.take().map_or(
            quote!(::omp::Device::try_current()),
            |device| quote_spanned!(device.span()=> ::omp::IntoDevice::into_device(#device)),
        );
        let device = match clauses.condition.take() {
            Some(condition) => quote!(bool::then(#condition, || #device)),
            None => emit::optional(Some(device)),
        };
        let (site, timing) =
            (emit::site(directive.span), if clauses.nowait { quote!(Nowait) } else { quote!(Wait) });
        let entered = region.check(
            directive.span,
            quote!(::omp::__private::Region::enter(#site, #device, ::omp::__private::Timing::#timing)),
        );
        let [teams, threads] = [clauses.num_teams.take(), clauses.thread_limit.take()]
            .map(|count| emit::optional(count.as_ref().map(emit::wide)));
        let Region { handle, limits, .. } = &region;
        let mut prelude = quote! {
            let #handle = #entered;
            let #limits = ::omp::__private::Limits { num_teams: #teams, thread_limit: #threads, ..::core::default::Default::default() };
        };
        for item in std::mem::take(&mut clauses.maps) {
            let Some(binding) = self.resolve(&item.variable.place) else { continue };
            let (place, section) = (
                &item.variable.place,
                item.variable.section.as_ref().map(|range| (self.fresh("section"), range)),
            );
            prelude.extend(match item.direction {
                Direction::Alloc => quote_spanned!(place.span()=> ::omp::__private::resident(&#place);),
                _ => quote!(let _ = &#place;),
            });
            prelude.extend(
                section.iter().map(|(name, range)| quote!(let #name = ::omp::__private::section(#range);)),
            );
            region.maps.push(Mapping { binding, section: section.map(|(name, _)| name), item });
        }
        region.prelude = prelude;
        region
    }

    /// A block's worth of tokens, for a region that has been opened.
    pub(super) fn target_body(
        &mut self,
        region: &Rc<Region>,
        mut statements: Vec<Stmt>,
        owner: Owner,
    ) -> TokenStream {
        let is_single = count_kernels(&statements) == 0;
        let must_stay = |jump: &Jump| {
            format!(
                "`{}` cannot leave a `target` block: give the block a value, and test that after it",
                jump.word()
            )
        };
        judge_jumps(&mut statements, &mut self.errors, |jump, expr| match (&jump, owner, expr) {
            (Jump::Await, ..) => Err("a `target` region cannot await".into()),
            (_, Owner::Statement, _) if is_single || region.is_fallible() => Err(must_stay(&jump)),
            _ if is_single || !region.is_fallible() => Ok(None),
            (_, _, Expr::Return(syn::ExprReturn { expr: value, .. })) => {
                let value = value.as_ref().map_or(quote!(()), |value| quote!(#value));
                Ok(Some(parse_quote!(return ::core::result::Result::Ok(#value))))
            }
            _ => {
                Err("`?` cannot leave a `fallible` function between its kernels: use `match` and `return`"
                    .into())
            }
        });
        if is_single {
            return self.single(region, statements, owner);
        }
        self.on(Side::Between(region.clone()), |this| this.between(region, statements))
    }

    pub(super) fn target_statement(&mut self, directive: &Directive, expr: &Expr) -> Result<TokenStream> {
        let (mut clauses, statements) = (directive.clauses()?, emit::statements(expr));
        self.check_teams_clause(&clauses, &statements);
        let region = Rc::new(self.open_region(directive, &mut clauses));
        let body = self.target_body(&region, statements, Owner::Statement);
        Ok(region.around(&region.prelude, &body))
    }

    pub(super) fn check_teams_clause(&mut self, clauses: &Clauses, statements: &[Stmt]) {
        if let (Some(teams), 0) = (&clauses.num_teams, count_kernels(statements)) {
            self.errors.at(teams.span(), "a `target` body with no teams construct runs on one team: use `teams_distribute` or `teams_parallel` in it");
        }
    }

    /// The clause that speaks of `place`: the region's own, or else a section of an enclosing scope.
    pub(super) fn mapping(&self, region: &Region, place: &Place) -> Variable {
        let id = self.env.get(&place.root).map(|binding| binding.id);
        let is_about =
            |mapping: &&Mapping| Some(mapping.binding) == id && mapping.item.variable.place.contains(place);
        let is_exact = |mapping: &&Mapping| mapping.item.variable.place == *place;
        let own = region.maps.iter().find(is_about);
        let inherited = self.scoped_maps.iter().rev().filter(is_about).find(is_exact);
        let section = own.filter(is_exact).filter(|own| own.section.is_some()).or(inherited);
        Variable {
            name: section.map_or(place.to_string(), |mapping| mapping.item.variable.name.clone()),
            span: place.span(),
            clause: own.map(|mapping| mapping.item.clone()),
            section: section.and_then(|mapping| mapping.section.clone()),
        }
    }
}

/// How a region maps one place.
pub struct Variable {
    pub name: String,
    span: Span,
    pub clause: Option<MapItem>,
    pub section: Option<Ident>,
}

impl Variable {
    pub fn item(&self) -> TokenStream {
        emit::item(&self.name, self.span, self.clause.as_ref())
    }

    pub fn is_output(&self) -> bool {
        self.clause.as_ref().is_some_and(MapItem::is_output)
    }

    pub fn is_input_only(&self) -> bool {
        self.clause.as_ref().is_some_and(|item| item.direction == Direction::To)
    }

    /// The error for a write under `map(to: ..)`.
    pub fn read_only_message(place: &Place) -> String {
        format!(
            "`{place}` is mapped with `to`, so the region cannot write it: use `tofrom`, or `from` for a pure output"
        )
    }
}
