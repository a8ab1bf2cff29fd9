//! Reads the expressions of a loop's body as [`Term`]s, through the `let`s that come before them.

use super::{
    affine::{InnerLoop, Subscript, Term},
    env::Env,
    guards::{self, Guards},
    walk::{self, Walk},
};
use crate::syntax::{bare, last_name, place::Place, plain_name};
use std::collections::HashMap;
use syn::{BinOp, Expr, ExprLit, ExprRange, Lit, Pat, RangeLimits, UnOp, parse_quote};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clamp {
    Min,
    Max,
}

/// What is known of the variables that are bound inside a loop's body, by their ids.
#[derive(Default)]
pub struct Values {
    pub terms: HashMap<usize, Term>,
    /// Of those that are the same in every iteration, an expression of the variables around the loop.
    fixed: HashMap<usize, Expr>,
    /// Of those that are arrays, the length.
    lengths: HashMap<usize, Term>,
    /// Of those that are a `min` or a `max`, a bound from above or from below.
    clamped: HashMap<(usize, Clamp), Term>,
    pub guards: Guards,
}

/// The index inside the hints that enclosing loops have wrapped it in.
pub fn unhinted(index: &Expr) -> &Expr {
    match bare(index) {
        Expr::Call(call) if last_name(&call.func).is_some_and(|name| name == "__omp_hint") => {
            call.args.last().map_or(index, unhinted)
        }
        Expr::MethodCall(call) if call.method == "__omp_in_row" => unhinted(&call.receiver),
        index => index,
    }
}

impl Values {
    /// `expr` in terms of the variables around the loop, if it can be evaluated there.
    fn hoisted(&self, env: &Env, expr: &Expr) -> Option<Expr> {
        struct Hoist<'a> {
            env: Env,
            values: &'a Values,
            is_fixed: bool,
        }
        impl Walk for Hoist<'_> {
            fn env(&mut self) -> &mut Env {
                &mut self.env
            }

            fn expr(&mut self, expr: &mut Expr) {
                match expr {
                    Expr::Path(path) => {
                        if let Some(inner) = path.path.get_ident().and_then(|name| self.env.get(name)) {
                            match self.values.fixed.get(&inner.id) {
                                Some(value) => *expr = parse_quote!((#value)),
                                None => self.is_fixed = false,
                            }
                        }
                    }
                    Expr::Reference(reference) if reference.mutability.is_some() => self.is_fixed = false,
                    Expr::Lit(_)
                    | Expr::Field(_)
                    | Expr::Binary(_)
                    | Expr::Unary(_)
                    | Expr::Paren(_)
                    | Expr::Group(_)
                    | Expr::Cast(_)
                    | Expr::MethodCall(_)
                    | Expr::Call(_)
                    | Expr::Index(_)
                    | Expr::Reference(_)
                    | Expr::Array(_)
                    | Expr::Range(_) => walk::descend(self, expr),
                    _ => self.is_fixed = false,
                }
            }
        }
        let (mut hoist, mut expr) = (Hoist { env: env.clone(), values: self, is_fixed: true }, expr.clone());
        hoist.expr(&mut expr);
        hoist.is_fixed.then_some(expr)
    }

    /// Sums and products are taken apart even where they are fixed: `n - 1` must not overflow before a loop that
    /// would not have evaluated it.
    pub fn term(&self, env: &Env, expr: &Expr) -> Option<Term> {
        let term = |expr: &Expr| self.term(env, expr);
        let parts = || match bare(expr) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok().map(Term::Literal),
            Expr::Path(path) => self.terms.get(&env.get(path.path.get_ident()?)?.id).cloned(),
            Expr::MethodCall(call) if call.method == "len" => {
                let array = Place::of(&call.receiver).filter(|array| array.fields.is_empty())?;
                self.lengths.get(&env.get(&array.root)?.id).cloned()
            }
            Expr::Cast(cast) => {
                term(&cast.expr).filter(|inner| !inner.is_fixed() && is_wide_integer(&cast.ty))
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                term(&unary.expr)?.times(Term::Literal(-1))
            }
            Expr::Binary(binary) => match binary.op {
                BinOp::Add(_) => Some(term(&binary.left)?.plus(term(&binary.right)?)),
                BinOp::Sub(_) => {
                    Some(term(&binary.left)?.plus(term(&binary.right)?.times(Term::Literal(-1))?))
                }
                BinOp::Mul(_) => term(&binary.left)?.times(term(&binary.right)?),
                BinOp::Shl(_) => {
                    let count = self.hoisted(env, &binary.right)?;
                    term(&binary.left)?.times(Term::invariant(
                        parse_quote!(1_i64.wrapping_shl((#count) as u32)),
                        self.guards.of(&count),
                    ))
                }
                _ => None,
            },
            _ => None,
        };
        let whole = |fixed: Expr| Term::invariant(fixed.clone(), self.guards.of(&fixed));
        parts().or_else(|| self.hoisted(env, expr).map(whole))
    }

    /// Notes that what follows runs only where `condition` has the value `holds`.
    pub fn assume(&mut self, env: &Env, condition: &Expr, holds: bool) {
        let parts = guards::consequences(condition, holds);
        let fixed: Vec<_> = parts.iter().filter_map(|part| self.hoisted(env, part)).collect();
        self.guards.extend(fixed);
    }

    fn range(range: &ExprRange, term: impl Fn(&Expr, Clamp) -> Option<Term>) -> Option<(Term, Term)> {
        let start = range.start.as_ref().map_or(Some(Term::Literal(0)), |start| term(start, Clamp::Max))?;
        let end = term(range.end.as_ref()?, Clamp::Min)?;
        Some((
            start,
            if matches!(range.limits, RangeLimits::Closed(_)) { end.plus(Term::Literal(1)) } else { end },
        ))
    }

    /// A bound such as `(start + size).min(n)` is widened to the part of it that moves.
    fn bound(&self, env: &Env, expr: &Expr, clamp: Clamp) -> Option<Term> {
        let name = if clamp == Clamp::Min { "min" } else { "max" };
        self.term(env, expr).or_else(|| {
            let sides: Vec<&Expr> = match bare(expr) {
                Expr::MethodCall(call) if call.method == name => {
                    call.args.iter().chain([&*call.receiver]).collect()
                }
                Expr::Call(call) if last_name(&call.func)? == name => call.args.iter().collect(),
                Expr::Path(path) => {
                    let id = env.get(path.path.get_ident()?)?.id;
                    return self.clamped.get(&(id, clamp)).cloned();
                }
                _ => return None,
            };
            sides.into_iter().filter_map(|side| self.bound(env, side, clamp)).min_by_key(Term::is_fixed)
        })
    }

    pub fn subscript(&self, env: &Env, index: &Expr) -> Option<Subscript> {
        match unhinted(index) {
            Expr::Range(range) => {
                let start =
                    range.start.as_ref().map_or(Some(Term::Literal(0)), |start| self.term(env, start))?;
                Some(Subscript::Range(
                    start,
                    Values::range(range, |end, clamp| self.bound(env, end, clamp))?.1,
                ))
            }
            Expr::Array(pair) if pair.elems.len() == 2 => {
                Some(Subscript::of_pair(self.term(env, &pair.elems[0])?, self.term(env, &pair.elems[1])?))
            }
            index => self.term(env, index).map(Subscript::Element),
        }
    }

    /// The loop whose header is `source`, and whether its counter is the first of a pair.
    pub fn inner_loop(&self, env: &Env, source: &Expr) -> Option<(InnerLoop, bool)> {
        match bare(source) {
            Expr::Range(range) => {
                let exact = Values::range(range, |bound, _| self.term(env, bound));
                let (start, end) = exact
                    .clone()
                    .or_else(|| Values::range(range, |bound, clamp| self.bound(env, bound, clamp)))?;
                Some((InnerLoop { start, end, step: Term::Literal(1), is_exact: exact.is_some() }, false))
            }
            Expr::MethodCall(call) if call.method == "rev" => self.inner_loop(env, &call.receiver),
            Expr::MethodCall(call) if call.method == "step_by" => {
                let (inner, is_pair) = self.inner_loop(env, &call.receiver)?;
                let step = self.term(env, call.args.first()?).filter(Term::is_fixed);
                Some(
                    match step.filter(|_| inner.is_exact && matches!(bare(&call.receiver), Expr::Range(_))) {
                        Some(step) => (InnerLoop { step, ..inner }, is_pair),
                        None => (InnerLoop { is_exact: false, ..inner }, is_pair),
                    },
                )
            }
            Expr::MethodCall(call) if call.method == "enumerate" => {
                let (end, is_exact) = self.item_count(env, &call.receiver)?;
                Some((InnerLoop { start: Term::Literal(0), end, step: Term::Literal(1), is_exact }, true))
            }
            _ => None,
        }
    }

    /// An upper bound on the items of an iterator over a slice, and whether it is their number.
    fn item_count(&self, env: &Env, iterator: &Expr) -> Option<(Term, bool)> {
        let Expr::MethodCall(call) = bare(iterator) else { return None };
        match (&*call.method.to_string(), &call.receiver) {
            ("iter" | "iter_mut" | "into_iter", slice) => {
                Some((self.term(env, &parse_quote!(#slice.len()))?, true))
            }
            ("copied" | "cloned" | "rev" | "map", inner) => self.item_count(env, inner),
            ("zip", inner) => Some((self.item_count(env, inner)?.0, false)),
            _ => None,
        }
    }

    /// Notes `let pattern = value`, which takes the variables from `before` to `after`.
    pub fn learn_let(&mut self, before: &Env, after: &Env, pattern: &Pat, value: &Expr) {
        let id_of = |pattern| Some(after.get(plain_name(pattern)?)?.id);
        match (pattern, bare(value)) {
            (Pat::Tuple(patterns), Expr::Tuple(values)) if patterns.elems.len() == values.elems.len() => {
                for (pattern, value) in patterns.elems.iter().zip(&values.elems) {
                    self.learn_let(before, after, pattern, value);
                }
            }
            // `let [rows, columns] = tile.shape();`
            (Pat::Slice(patterns), _) if !patterns.elems.iter().any(|part| matches!(part, Pat::Rest(_))) => {
                for (n, pattern) in patterns.elems.iter().enumerate() {
                    if let Some(id) = id_of(pattern) {
                        self.learn(before, id, &parse_quote!((#value)[#n]));
                    }
                }
            }
            (_, value) => {
                if let Some(id) = id_of(pattern) {
                    self.learn(before, id, value);
                }
                self.learn_length(before, after, pattern, value);
            }
        }
    }

    /// Notes the length of `let name: [T; N]`, `let name = [x; N]` or `let name = [a, b]`, which `mut` cannot change.
    fn learn_length(&mut self, before: &Env, after: &Env, pattern: &Pat, value: &Expr) {
        let (pattern, ty) =
            if let Pat::Type(typed) = pattern { (&*typed.pat, Some(&*typed.ty)) } else { (pattern, None) };
        let length = match (ty, bare(value)) {
            (Some(syn::Type::Array(array)), _) => self.term(before, &array.len),
            (_, Expr::Repeat(array)) => self.term(before, &array.len),
            (_, Expr::Array(array)) => Some(Term::Literal(array.elems.len() as i64)),
            _ => None,
        };
        if let Pat::Ident(name) = pattern {
            self.lengths.extend(after.get(&name.ident).map(|binding| binding.id).zip(length));
        }
    }

    /// Notes `let name = value`, where `name` has the id `id` and `env` is from before it.
    pub fn learn(&mut self, env: &Env, id: usize, value: &Expr) {
        let (term, fixed) = (self.term(env, value), self.hoisted(env, value));
        if term.is_none() {
            for clamp in [Clamp::Min, Clamp::Max] {
                let bound = self.bound(env, value, clamp);
                self.clamped.extend(bound.map(|bound| ((id, clamp), bound)));
            }
        }
        self.terms.extend(term.map(|term| (id, term)));
        self.fixed.extend(fixed.map(|fixed| (id, fixed)));
    }
}

/// A cast to a narrower type may wrap, which no sum of counters describes.
fn is_wide_integer(ty: &syn::Type) -> bool {
    match ty {
        syn::Type::Path(path) => {
            ["usize", "isize", "u64", "i64", "u32", "i32"].iter().any(|name| path.path.is_ident(name))
        }
        syn::Type::Group(group) => is_wide_integer(&group.elem),
        _ => matches!(ty, syn::Type::Infer(_)),
    }
}
