//! The footprint of a variable that a loop writes by index, and the hints at its uses.

use super::emit;
use crate::{
    analysis::{
        affine::{InnerLoop, Subscript, Term},
        uses::{Effect, Form, Index, Loop, Use, Uses},
    },
    syntax::{Errors, bare, bare_mut, place::Place},
};
use proc_macro2::TokenStream;
use quote::quote;
use std::collections::{BTreeSet, HashMap};
use syn::{Expr, Ident, parse_quote};

/// The runtime's limit.
const MAX_DIMENSIONS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Intent {
    Read,
    Write,
    Overwrite,
}

pub struct Ownership {
    axes: usize,
    /// The inner loops that the subscripts depend on, by their numbers.
    inner: Vec<(usize, InnerLoop)>,
    /// Each with its [`Ownership::reach`].
    subscripts: Vec<(Subscript, Intent, Option<Term>)>,
    /// Whether `x[i][j]` is one index of two coordinates, so that iterations can share a row.
    is_paired: bool,
    /// For each use, by its number: the hint's subscript and point.
    hints: HashMap<usize, TokenStream>,
}

/// The inner loops that `terms` depend on, or `None` if one has no known bounds.
fn loops_of<'a>(terms: impl IntoIterator<Item = &'a Term>, loops: &'a [Loop]) -> Option<BTreeSet<usize>> {
    let (mut found, mut pending) =
        (BTreeSet::new(), terms.into_iter().flat_map(Term::leaves).collect::<Vec<_>>());
    while let Some(leaf) = pending.pop() {
        if let Term::Inner(number) = leaf
            && found.insert(*number)
        {
            let bounds = loops[*number].bounds.as_ref()?;
            pending.extend([&bounds.start, &bounds.end].into_iter().flat_map(Term::leaves));
        }
    }
    Some(found)
}

fn moves_with_iteration(terms: Vec<&Term>, loops: &[Loop]) -> bool {
    terms.into_iter().flat_map(Term::leaves).any(|leaf| match leaf {
        Term::Inner(number) => loops[*number]
            .bounds
            .as_ref()
            .is_some_and(|bounds| moves_with_iteration(vec![&bounds.start, &bounds.end], loops)),
        leaf => matches!(leaf, Term::Counter { .. }),
    })
}

impl Ownership {
    /// `uses` are the variable's, and those whose effect is at least `writing` count as writes.
    pub fn new(
        place: &Place,
        uses: &[&Use],
        writing: Effect,
        all: &Uses,
        axes: usize,
        errors: &mut Errors,
    ) -> Ownership {
        let indexed = || {
            uses.iter().filter_map(|used| {
                if let Form::Indexed(index) = &used.form { Some((*used, &**index)) } else { None }
            })
        };
        let shares_rows = |index: &Index| {
            let first_moves =
                index.first.as_ref().is_some_and(|first| moves_with_iteration(first.terms(), &all.loops));
            matches!(index.second, Some(Some(_)))
                && (axes > 1 || !first_moves || index.is_in_nested_construct)
        };
        let is_paired = indexed().any(|(used, index)| used.effect >= writing && shares_rows(index));
        let is_never_read = indexed().all(|(used, _)| used.effect == Effect::Write)
            && indexed().all(|(_, index)| index.is_assignment)
            && !all.may_skip;

        let mut ownership =
            Ownership { axes, inner: Vec::new(), subscripts: Vec::new(), is_paired, hints: HashMap::new() };
        let (mut inner, mut numbered) = (BTreeSet::new(), Vec::new());
        // Writes go first, as they must have room.
        let mut ordered: Vec<_> = indexed().collect();
        ordered.sort_by_key(|(used, _)| used.effect < writing);
        for (used, index) in ordered {
            let subscript = match (is_paired, &index.first, &index.second) {
                (false, first, _) => first.clone(),
                (true, Some(Subscript::Element(row)), Some(Some(column))) => {
                    Some(Subscript::of_pair(row.clone(), column.clone()))
                }
                (true, _, Some(_)) => None,
                (true, _, None) => {
                    errors.at(used.span(), format!("iterations share the rows of `{place}`, so the loop can only use its elements, as `{place}[i][j]`"));
                    continue;
                }
            };
            let needs = subscript.as_ref().and_then(|subscript| loops_of(subscript.terms(), &all.loops));
            let usable =
                subscript.zip(needs).filter(|(_, needs)| axes + inner.union(needs).count() <= MAX_DIMENSIONS);
            let is_write = used.effect >= writing;
            let Some((subscript, needs)) = usable else {
                if is_write {
                    errors.at(used.span(), format!(
                        "iterations could write the same element of `{place}`: its index is not a sum of the loops' counters times values that are \
                         fixed during the loop. Use `#[atomic]`, iterate over `{place}` with `iter_mut` or `chunks_mut`, or, if no two iterations \
                         meet, write `unsafe {{ {place}.scatter(index, value) }}`"
                    ));
                }
                numbered.push((index, None));
                continue;
            };
            if is_write && !moves_with_iteration(subscript.terms(), &all.loops) {
                errors.at(used.span(), format!("every iteration writes the same element of `{place}`: use `reduction`, `#[atomic]` or `#[critical({place})]`"));
            }
            let runs_fully = |(number, _): &(usize, _)| {
                needs.contains(number)
                    && !all.loops[*number].is_jumped
                    && all.loops[*number].bounds.as_ref().is_some_and(|bounds| bounds.is_exact)
            };
            let intent = match () {
                () if !is_write => Intent::Read,
                () if is_never_read && index.second.is_none() && index.loops.iter().all(runs_fully) => {
                    Intent::Overwrite
                }
                () => Intent::Write,
            };
            let at = ownership
                .subscripts
                .iter()
                .position(|(known, ..)| *known == subscript)
                .unwrap_or(ownership.subscripts.len());
            match ownership.subscripts.get_mut(at) {
                Some((_, known, _)) => *known = intent.max(*known),
                None => {
                    let reach = Self::reach(&subscript, &needs, &all.loops);
                    ownership.subscripts.push((subscript, intent, reach));
                }
            }
            inner.extend(needs.iter().copied());
            numbered.push((index, Some((at, needs))));
        }

        ownership.inner = inner
            .iter()
            .map(|&number| (number, all.loops[number].bounds.clone().expect("`loops_of` has checked")))
            .collect();
        for (index, known) in numbered {
            let variable =
                |number: &usize| index.loops.iter().find(|(enclosing, _)| enclosing == number)?.1.as_ref();
            let known = known.filter(|(_, needs)| needs.iter().all(|number| variable(number).is_some()));
            let coordinate = |number| {
                variable(number).filter(|_| known.as_ref().is_some_and(|(_, needs)| needs.contains(number)))
            };
            let point = (0..axes).map(|_| quote!(0)).chain(inner.iter().map(|number| {
                coordinate(number).map_or(quote!(0), |name| quote!(::omp::__private::Integer::wide(#name)))
            }));
            let subscript = emit::optional(known.as_ref().map(|(at, _)| quote!(#at)));
            ownership.hints.insert(index.number, quote!(#subscript, [#(#point),*]));
        }
        ownership
    }

    /// Wraps the index of use `number`, if it is this variable's.
    pub fn hint(&self, number: usize, expr: &mut Expr) {
        let (Some(hint), Expr::Index(outer)) = (self.hints.get(&number), expr) else { return };
        let hinted = |index: &Expr| -> Expr { parse_quote!(::omp::__private::__omp_hint(#hint, #index)) };
        match bare_mut(&mut outer.expr) {
            Expr::Index(inner) if self.is_paired => {
                let (row, column, base) = (&inner.index, &outer.index, inner.expr.clone());
                let pair = hinted(&parse_quote!([#row, #column]));
                (outer.expr, outer.index) = (base, parse_quote!(#pair.__omp_in_row()));
            }
            Expr::Index(inner) => *inner.index = hinted(&inner.index),
            _ => *outer.index = hinted(&outer.index),
        }
    }

    /// A term that is 0 if a guard of one of the subscript's values fails, so that nothing reaches the subscript.
    fn reach(subscript: &Subscript, needs: &BTreeSet<usize>, loops: &[Loop]) -> Option<Term> {
        let bounds = needs.iter().flat_map(|&number| &loops[number].bounds);
        let terms = bounds.flat_map(|inner| [&inner.start, &inner.end, &inner.step]).chain(subscript.terms());
        let guards: Vec<_> = terms.flat_map(Term::leaves).filter_map(Term::guard).collect();
        (!guards.is_empty()).then(|| Term::Invariant(parse_quote!(i64::from(#(#guards)&&*))))
    }

    /// The expressions that the footprint needs evaluated before the loop.
    pub fn invariants(&self) -> Vec<&Expr> {
        let bounds = self.inner.iter().flat_map(|(_, inner)| [&inner.start, &inner.end, &inner.step]);
        let leaves = self
            .subscripts
            .iter()
            .flat_map(|(subscript, _, reach)| subscript.terms().into_iter().chain(reach))
            .chain(bounds)
            .flat_map(Term::leaves);
        leaves
            .filter_map(|leaf| if let Term::Invariant(expr) = leaf { Some(&**expr) } else { None })
            .collect()
    }

    /// Builds the `Footprint`, from the loops' `spaces` and the evaluated `invariants`.
    pub fn footprint(&self, spaces: &Ident, invariants: (&Ident, &[Expr])) -> TokenStream {
        let emitter = Emitter { ownership: self, spaces, invariants };
        let axes = (0..self.axes).map(syn::Index::from).map(
            |axis| quote!(::omp::__private::Dimension::axis(::omp::__private::Space::trips(&#spaces.#axis))),
        );
        let inner = self.inner.iter().map(|(_, inner)| {
            let (start, end, step) =
                (emitter.linear(&inner.start), emitter.linear(&inner.end), emitter.scalar(&inner.step));
            quote!(::omp::__private::Dimension::inner(#start, #end, #step))
        });
        let subscripts = self.subscripts.iter().map(|(subscript, intent, reach)| {
            let intent = [quote!(Read), quote!(Write), quote!(Overwrite)][*intent as usize].clone();
            let (terms, make) = (
                subscript.terms().into_iter().map(|term| emitter.linear(term)),
                if matches!(subscript, Subscript::Range(..)) { quote!(range) } else { quote!(element) },
            );
            let reach = reach.iter().map(|term| emitter.scalar(term));
            quote!(::omp::__private::Subscript::#make(#(#terms,)* ::omp::__private::Intent::#intent) #(.only_if(#reach != 0))*)
        });
        let (count, dimensions) = (self.axes, axes.chain(inner));
        quote!(::omp::__private::Footprint::new(#count, [#(#dimensions),*], [#(#subscripts),*]))
    }
}

struct Emitter<'a> {
    ownership: &'a Ownership,
    spaces: &'a Ident,
    invariants: (&'a Ident, &'a [Expr]),
}

impl Emitter<'_> {
    /// An `i64`, for a fixed term.
    fn scalar(&self, term: &Term) -> TokenStream {
        let (values, hoisted) = self.invariants;
        match term {
            Term::Literal(number) => quote!((#number)),
            Term::Invariant(expr) => hoisted
                .iter()
                .position(|known| known == &**expr)
                .map_or_else(|| emit::wide(bare(expr)), |at| quote!(#values[#at])),
            Term::Sum(a, b) | Term::Product(a, b) => {
                let (a, b, method) = (
                    self.scalar(a),
                    self.scalar(b),
                    if matches!(term, Term::Sum(..)) { quote!(wrapping_add) } else { quote!(wrapping_mul) },
                );
                quote!(i64::#method(#a, #b))
            }
            Term::Counter { .. } | Term::Inner(_) => unreachable!("the term is fixed"),
        }
    }

    /// A `Linear`.
    fn linear(&self, term: &Term) -> TokenStream {
        match term {
            Term::Counter { axis, path } => {
                let (spaces, field, path) =
                    (self.spaces, syn::Index::from(*axis), path.iter().map(|&n| syn::Index::from(n)));
                quote!(::omp::__private::Linear::counter(#axis, ::omp::__private::Space::counters(&#spaces.#field) #(.#path)*))
            }
            Term::Inner(number) => {
                let at = self.ownership.axes
                    + self
                        .ownership
                        .inner
                        .iter()
                        .position(|(known, _)| known == number)
                        .expect("every loop is listed");
                quote!(::omp::__private::Linear::coordinate(#at))
            }
            Term::Sum(a, b) if !term.is_fixed() => {
                let (a, b) = (self.linear(a), self.linear(b));
                quote!((#a + #b))
            }
            Term::Product(a, b) if !term.is_fixed() => {
                let (a, b) = (self.linear(a), self.scalar(b));
                quote!(#a.times(#b))
            }
            fixed => {
                let value = self.scalar(fixed);
                quote!(::omp::__private::Linear::constant(#value))
            }
        }
    }
}
