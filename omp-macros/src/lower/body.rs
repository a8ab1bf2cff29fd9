//! The body of a parallel construct: the variables that it captures, and one thread's code.

use super::{
    Lowerer, Side,
    claim::Claim,
    emit,
    header::Nest,
    ownership::Ownership,
    reduction::{Enclosing, Reducing},
    region::Region,
};
use crate::{
    analysis::{
        env::{Env, Refutability, Sort},
        jumps::{Jump, judge_jumps},
        substitute::{Access, StandIn, substitute},
        survey::{Rewrite, Survey},
        uses::{Output, Use, Uses},
        walk::Walk,
    },
    syntax::{
        clauses::Clauses,
        directive::Directive,
        place::{Place, outermost},
    },
};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Ident, Stmt, parse_quote};

pub enum Role {
    Read,
    /// A closure, which is called.
    Function,
    /// Written at affine indices.
    Owned {
        ownership: Ownership,
        footprint: Ident,
        proof: Ident,
    },
    /// Reached with atomics or scatters.
    Unowned(Sharing),
    Critical,
}

/// How a variable comes to be unowned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Elements,
    /// A single value, seen as a slice of one.
    Single,
    /// An enclosing construct has bound atomics to it.
    Inherited,
}

pub struct Captured {
    pub place: Place,
    pub role: Role,
    /// The local that holds what the construct has of it.
    pub handle: Ident,
}

pub struct Body {
    pub variables: Vec<Captured>,
    pub reductions: Vec<Reducing>,
    /// Locals: the tuple of iteration spaces, the array of values that footprints need, the thread's `Sharing`.
    pub spaces: Ident,
    pub invariants: Ident,
    pub sharing: Ident,
    /// The local for the lock, if a `critical` block needs one.
    pub lock: Option<Ident>,
    /// The sources whose every item is assigned, and never read.
    pub overwritten: Vec<usize>,
    hoisted: Vec<Expr>,
    statements: Vec<Stmt>,
}

fn analyse<'a>(outer: &'a Env, nest: &Nest, body: &mut [Stmt], rewrite: Option<Rewrite<'a>>) -> Uses {
    let mut survey = Survey::new(outer, rewrite);
    for axis in &nest.axes {
        survey.enter_loop(
            &axis.pattern,
            &axis.counters,
            &axis.elements.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>(),
        );
    }
    survey.finish(body)
}

impl Lowerer {
    /// Makes `continue` end the iteration, and refuses every other way out.
    fn confine(&mut self, directive: &Directive, nest: &Nest, body: &mut [Stmt]) {
        let (name, is_loop) = (directive.kind.name(), !nest.axes.is_empty());
        judge_jumps(body, &mut self.errors, |jump, _| match jump {
            Jump::Continue { label } if is_loop && (label.is_none() || label == nest.label.as_ref()) => {
                Ok(Some(parse_quote!(return ::omp::__private::EndOfIteration)))
            }
            Jump::Continue { .. } if is_loop => Err("`continue` can end only an iteration of the innermost \
                collapsed loop: test for this case there"
                .into()),
            _ if is_loop => Err(format!(
                "`{}` cannot leave a parallel loop, whose iterations have no order: use `continue`, and pass a \
                 result out with `reduction`",
                jump.word()
            )),
            _ => Err(format!(
                "`{}` cannot leave a `{name}` block: use `if`, or a labelled block inside it",
                jump.word()
            )),
        });
    }

    /// `region` is that of a kernel.
    pub(super) fn parallel_body(
        &mut self,
        directive: &Directive,
        clauses: &Clauses,
        nest: &Nest,
        region: Option<&Region>,
    ) -> Body {
        let (mut statements, outer, mut inner) = (nest.body.clone(), self.env.clone(), Env::default());
        nest.axes.iter().for_each(|axis| inner.bind(&axis.pattern, Sort::Unknown, Refutability::Irrefutable));
        self.confine(directive, nest, &mut statements);
        let reductions = self.find_reductions(&clauses.reductions, &inner, &mut statements);

        let all = analyse(&outer, nest, &mut statements, None);
        let is_reduced =
            |used: &&Use| clauses.reductions.iter().any(|clause| clause.variable.place.contains(&used.place));
        let found: Vec<&Use> = all.found.iter().filter(|used| !is_reduced(used)).collect();
        let mut variables = Vec::new();
        for place in outermost(found.iter().map(|used| &used.place)) {
            let uses: Vec<&Use> = found.iter().copied().filter(|used| place.contains(&used.place)).collect();
            let variable = region.map(|region| self.mapping(region, &place));
            let role = self.role(&place, &uses, &all, nest.axes.len(), variable.as_ref());
            variables.push(Captured { place, role, handle: self.fresh("variable") });
        }
        let sources = nest.axes.iter().flat_map(|axis| &axis.elements).zip(&all.outputs);
        let overwritten = sources
            .filter(|(_, (_, output))| *output == Output::Assigned && !all.may_skip)
            .map(|((_, source), _)| *source)
            .collect();

        let owned = || {
            variables.iter().filter_map(|variable| {
                if let Role::Owned { ownership, .. } = &variable.role { Some(ownership) } else { None }
            })
        };
        analyse(
            &outer,
            nest,
            &mut statements,
            Some(&|number, expr| owned().for_each(|ownership| ownership.hint(number, expr))),
        );
        let mut hoisted: Vec<Expr> = Vec::new();
        for invariant in owned().flat_map(Ownership::invariants) {
            // A constant stays in the kernel, where it folds.
            let is_constant = matches!(invariant, Expr::Path(path) if path.path.get_ident().is_none_or(|name| outer.get(name).is_none()));
            if !is_constant && !hoisted.contains(invariant) {
                hoisted.push(invariant.clone());
            }
        }

        let (lock, sharing) = (self.fresh("lock"), self.fresh("sharing"));
        let mut claim = Claim {
            env: inner,
            atomic: variables
                .iter()
                .filter(|variable| matches!(variable.role, Role::Unowned(_)))
                .map(|variable| &variable.place)
                .collect(),
            critical: variables
                .iter()
                .filter(|variable| matches!(variable.role, Role::Critical))
                .map(|variable| (&variable.place, &variable.handle))
                .collect(),
            lock: &lock,
            sharing: &sharing,
            errors: &mut self.errors,
            uses_lock: false,
            is_in_critical: false,
        };
        statements.iter_mut().for_each(|stmt| claim.stmt(stmt));
        let lock = claim.uses_lock.then_some(lock);

        self.lower_inside(nest, &reductions, &mut statements);
        Body {
            variables,
            reductions,
            spaces: self.fresh("spaces"),
            invariants: self.fresh("invariants"),
            sharing,
            lock,
            overwritten,
            hoisted,
            statements,
        }
    }

    fn lower_inside(&mut self, nest: &Nest, reductions: &[Reducing], statements: &mut [Stmt]) {
        let outer = self.reducing.len();
        for Reducing { clause, partial, .. } in reductions {
            let (place, partial) = (clause.variable.place.clone(), partial.clone());
            self.reducing.extend(
                self.env.get(&place.root).map(|binding| binding.id).map(|binding| Enclosing {
                    place,
                    binding,
                    partial,
                }),
            );
        }
        self.on(Side::Device, |this| {
            for axis in &nest.axes {
                this.env.bind(
                    &axis.pattern,
                    if axis.is_mutable { Sort::MaybeMutable } else { Sort::Unknown },
                    Refutability::Irrefutable,
                );
            }
            statements.iter_mut().for_each(|stmt| this.stmt(stmt));
        });
        self.reducing.truncate(outer);
    }
}

impl Body {
    /// Evaluates what the footprints need, unless the serial loop would have evaluated nothing.
    pub fn hoist_invariants(&self, nest: &Nest) -> TokenStream {
        let (invariants, count, is_empty) =
            (&self.invariants, self.hoisted.len(), Nest::is_known_empty(&nest.axes));
        let values = self.hoisted.iter().map(emit::wide);
        quote!(let #invariants: [i64; #count] = if #is_empty { [0; #count] } else { [#(#values),*] };)
    }

    pub fn footprint(&self, ownership: &Ownership) -> TokenStream {
        ownership.footprint(&self.spaces, (&self.invariants, &self.hoisted))
    }

    /// One thread's code: its footprints, and then a closure for an iteration, or else the block itself.
    /// `read` are the stand-ins for variables that are only read, and `writer` is what `sim` hears of a scatter.
    pub fn thread(
        &self,
        nest: &Nest,
        mut read: Vec<StandIn>,
        writer: &TokenStream,
    ) -> (TokenStream, TokenStream) {
        let Body { spaces, sharing, .. } = self;
        let (mut footprints, mut proxies) = (TokenStream::new(), TokenStream::new());
        for Captured { place, role, handle } in &self.variables {
            let (local, name) = (place.local(), place.to_string());
            let proxy = match role {
                Role::Owned { ownership, footprint, proof } => {
                    let built = self.footprint(ownership);
                    footprints.extend(quote!(let #footprint = #built;));
                    quote!(::omp::__private::Owned::new(&#handle, #name, (&#footprint, #proof), __omp_at))
                }
                Role::Unowned(Sharing::Inherited) => {
                    quote!(::omp::__private::Unowned::new(&#handle, #name, ::omp::__private::Sharing::Shared, #writer))
                }
                Role::Unowned(_) => {
                    quote!(::omp::__private::Unowned::new(&#handle, #name, #sharing, #writer))
                }
                Role::Read | Role::Function | Role::Critical => continue,
            };
            proxies.extend(quote!(#[allow(unused_mut)] let mut #local = unsafe { #proxy };));
            read.push(StandIn { place: place.clone(), local, access: Access::Itself });
        }
        let patterns = nest.axes.iter().enumerate().map(|(n, axis)| {
            let (pattern, field) = (&axis.pattern, syn::Index::from(n));
            parse_quote!(let #pattern = unsafe { ::omp::__private::Space::item(&#spaces.#field, __omp_at[#n]) };)
        });
        let own = &self.statements;
        let mut statements: Vec<Stmt> = patterns.chain([parse_quote!(let () = { #(#own)* };)]).collect();
        substitute(&mut statements, &read);
        let (trips, count) = (nest.trips(spaces), nest.axes.len());
        let code = match count {
            0 => {
                quote!(::omp::__private::block(#[cfg_attr(not(debug_assertions), inline(always))] || { #proxies #(#statements)* ::omp::__private::EndOfIteration }))
            }
            _ => quote! {
                ::omp::__private::iteration(#trips, #[cfg_attr(not(debug_assertions), inline(always))] |__omp_at| {
                    #proxies
                    #(#statements)*
                    ::omp::__private::EndOfIteration
                })
            },
        };
        (footprints, code)
    }
}
