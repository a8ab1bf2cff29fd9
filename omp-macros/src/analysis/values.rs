//! Reads the expressions of a loop's body as [`Term`]s, through the `let`s that come before them.

use super::{
    Bounds, Invariant, Sample, Subscript, Term,
    affine::{calls_helper, queries_thread},
    offsets::{Origin, RowBounds},
    sampled_counter,
};
use crate::syntax::{
    Id, Place, bare, id_of, is_among, is_compound_assignment, last_name, plain_variable, replaced, same,
    tag_of,
};
use std::{
    collections::{HashMap, HashSet},
    iter::zip,
};
use syn::{BinOp, Expr, ExprLit, ExprRange, Lit, Pat, RangeLimits, UnOp, parse_quote};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clamp {
    Min,
    Max,
}

/// What is known of one variable's value.
#[derive(Default)]
struct Known {
    term: Option<Term>,
    /// If it is the same in every iteration, an expression of the variables around the loop.
    fixed: Option<Expr>,
    /// If it is affine, an expression of the variables around the loop and of its counters.
    moving: Option<Expr>,
    /// For each [`Clamp`] that it is, a bound from above or from below.
    bounds: [Option<Term>; 2],
}

/// What is known of the variables that are declared inside a loop's body.
#[derive(Default)]
pub struct Values {
    /// Variables with a smaller id are declared outside.
    pub boundary: Id,
    known: HashMap<Id, Known>,
    /// Of those that are arrays, the length.
    lengths: HashMap<Id, Term>,
    pub invariants: Vec<Invariant>,
    /// Whether every iteration reaches the code that is being read.
    pub is_always_reached: bool,
    /// The numbers of the inner loops around that code.
    pub loops: Vec<usize>,
    /// Whether nothing but a jump in those loops can keep any of their points from reaching it.
    pub is_everywhere: bool,
    pub closures: HashMap<Id, syn::ExprClosure>,
    pub samples: Vec<Sample>,
    /// The parts of the samples' sites. An iteration that recalls a site skips them.
    pub within_sites: HashSet<Id>,
    pub origins: HashMap<Id, Origin>,
    pub row_bounds: Vec<RowBounds>,
}

pub fn variable(expr: &Expr) -> Option<Id> {
    Place::of(expr).filter(|place| place.fields.is_empty()).map(|place| place.variable)
}

/// Printing it and parsing that would move its tags.
fn parenthesized(expr: &Expr) -> Box<Expr> {
    let expr = Box::new(expr.clone());
    Box::new(Expr::Paren(syn::ExprParen { attrs: Vec::new(), paren_token: Default::default(), expr }))
}

impl Values {
    pub fn new(boundary: Id) -> Values {
        Values { boundary, ..Values::default() }
    }

    pub fn learn_counter(&mut self, variable: Id, term: Term) {
        let name = sampled_counter(variable);
        let moving = Some(parse_quote!(#name));
        self.known.insert(variable, Known { term: Some(term), moving, ..Known::default() });
    }

    /// `expr` in terms of the variables around the loop, if it can be evaluated there.
    pub fn hoisted(&self, expr: &Expr) -> Option<Expr> {
        self.substituted(expr, |known| known.fixed.as_ref()).map(|(expr, _)| expr)
    }

    /// As `hoisted`, where the counters are known too. It also gives what has replaced the loop's own variables.
    pub fn with_counters(&self, expr: &Expr) -> Option<(Expr, Vec<Expr>)> {
        self.substituted(expr, |known| known.fixed.as_ref().or(known.moving.as_ref()))
    }

    fn substituted(&self, expr: &Expr, value_of: fn(&Known) -> Option<&Expr>) -> Option<(Expr, Vec<Expr>)> {
        use Expr::*;
        let mut substitutes = Vec::new();
        let mut can_move = true;
        let expr = replaced(expr, |part| {
            can_move &= match part {
                Path(path) if let Some(id) = id_of(&path.attrs).filter(|id| *id > self.boundary) => {
                    let value = self.known.get(&id).and_then(value_of);
                    substitutes.push(value.cloned());
                    return value.map(|value| *parenthesized(value));
                }
                Reference(reference) => reference.mutability.is_none(),
                Binary(binary) => !is_compound_assignment(&binary.op),
                Path(_) | Lit(_) | Field(_) | Unary(_) | Paren(_) | Group(_) | Cast(_) | MethodCall(_)
                | Call(_) | Index(_) | Array(_) | Tuple(_) | Struct(_) | Range(_) | Const(_) => true,
                _ => false,
            };
            None
        });
        can_move.then_some(expr).zip(substitutes.into_iter().collect())
    }

    fn invariant(&mut self, written: &Expr) -> Option<Term> {
        let (expr, substitutes) = self.substituted(written, |known| known.fixed.as_ref())?;
        let taken = has_operation(&expr).then(|| {
            let site = self.site(written, &substitutes).filter(|_| !queries_thread(&expr));
            self.sample(expr.clone(), None, site, substitutes)
        });
        let (sample, fallback) = if calls_helper(&expr) { (taken, None) } else { (None, taken) };
        let is_same =
            |known: &Invariant| known.sample.or(known.fallback) == taken && same(&known.expr, &expr);
        let number = self.invariants.iter().position(is_same).unwrap_or_else(|| {
            self.invariants.push(Invariant { expr, is_always_reached: false, sample, fallback });
            self.invariants.len() - 1
        });
        self.invariants[number].is_always_reached |= self.is_always_reached;
        Some(Term::Invariant(number))
    }

    /// As `sampled_term`, if that needs no sample.
    pub fn term(&mut self, expr: &Expr) -> Option<Term> {
        self.sampled_term(expr).filter(|term| term.samples().next().is_none())
    }

    /// Sums and products are taken apart even where they are fixed: `n - 1` must not overflow before a loop that
    /// would not have evaluated it.
    pub fn sampled_term(&mut self, expr: &Expr) -> Option<Term> {
        self.parts(expr).or_else(|| self.invariant(expr)).or_else(|| self.call(bare(expr)))
    }

    fn parts(&mut self, expr: &Expr) -> Option<Term> {
        let mut term = |expr| self.sampled_term(expr);
        match bare(expr) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok().map(Term::Literal),
            Expr::Path(_) => self.known.get(&variable(expr)?)?.term.clone(),
            Expr::MethodCall(call) if call.method == "len" => {
                self.lengths.get(&variable(&call.receiver)?).cloned()
            }
            Expr::Cast(cast) => {
                term(&cast.expr).filter(|inner| !inner.is_fixed() && is_wide_integer(&cast.ty))
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                term(&unary.expr)?.times(Term::Literal(-1))
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => match op {
                BinOp::Add(_) => Some(term(left)?.plus(term(right)?)),
                BinOp::Sub(_) => Some(term(left)?.plus(term(right)?.times(Term::Literal(-1))?)),
                BinOp::Mul(_) => term(left)?.times(term(right)?),
                BinOp::Shl(_) => {
                    let count = term(right).filter(Term::is_fixed)?;
                    term(left)?.times(Term::PowerOfTwo(Box::new(count)))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// A bound such as `(start + size).min(n)` is widened to the part of it that moves.
    fn bound(&mut self, expr: &Expr, clamp: Clamp) -> Option<Term> {
        let name = if clamp == Clamp::Min { "min" } else { "max" };
        self.term(expr).or_else(|| {
            let sides: Vec<&Expr> = match bare(expr) {
                Expr::MethodCall(call) if call.method == name => {
                    call.args.iter().chain([&*call.receiver]).collect()
                }
                Expr::Call(call) if last_name(&call.func)? == name => call.args.iter().collect(),
                _ => return self.known.get(&variable(expr)?)?.bounds[clamp as usize].clone(),
            };
            sides.into_iter().filter_map(|side| self.bound(side, clamp)).min_by_key(Term::is_fixed)
        })
    }

    /// The start and the end of a range, each as `term` reads it with the `Clamp` that could widen it.
    fn range(
        &mut self,
        range: &ExprRange,
        term: fn(&mut Self, &Expr, Clamp) -> Option<Term>,
    ) -> Option<(Term, Term)> {
        let start =
            range.start.as_ref().map_or(Some(Term::Literal(0)), |start| term(self, start, Clamp::Max))?;
        let end = term(self, range.end.as_ref()?, Clamp::Min)?;
        let is_closed = matches!(range.limits, RangeLimits::Closed(_));
        Some((start, if is_closed { end.plus(Term::Literal(1)) } else { end }))
    }

    pub fn subscript(&mut self, index: &Expr) -> Option<Subscript> {
        let end = |this: &mut Self, expr: &Expr, clamp| {
            let widened = if clamp == Clamp::Min { this.bound(expr, clamp) } else { None };
            widened.or_else(|| this.sampled_term(expr))
        };
        match bare(index) {
            Expr::Range(range) => self.range(range, end).map(|(start, end)| Subscript::Range(start, end)),
            Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => {
                Subscript::of_coordinates(elems.iter().map(|coordinate| self.sampled_term(coordinate)))
            }
            index => self.sampled_term(index).map(Subscript::Element),
        }
    }

    /// The counter of the loop `for pattern in source`.
    pub fn counter(&mut self, pattern: &Pat, source: &Expr) -> Option<(Id, Bounds)> {
        match bare(source) {
            Expr::Range(range) => {
                let exact = self.range(range, |this, expr, _| this.term(expr));
                let is_closed = matches!(range.limits, RangeLimits::Closed(_));
                let exact_range = exact.is_some().then(|| (tag_of(bare(source)), is_closed));
                let (start, end) = exact.or_else(|| self.range(range, Self::bound))?;
                let bounds =
                    Bounds { exact_range, fixed_range: self.hoisted(source), ..Bounds::within(start, end) };
                Some((plain_variable(pattern)?, bounds))
            }
            Expr::MethodCall(call) if call.method == "rev" => self.counter(pattern, &call.receiver),
            Expr::MethodCall(call) if call.method == "step_by" => {
                let (counter, mut bounds) = self.counter(pattern, &call.receiver)?;
                let is_from_start =
                    bounds.exact_range.is_some() && matches!(bare(&call.receiver), Expr::Range(_));
                let step = self.term(call.args.first()?).filter(|step| step.is_fixed() && is_from_start);
                // Only a range's ends are checked when the loop runs.
                bounds.exact_range = bounds.exact_range.filter(|_| matches!(step, Some(Term::Literal(_))));
                Some((counter, Bounds { step: step.unwrap_or(bounds.step), ..bounds }))
            }
            Expr::MethodCall(call) if call.method == "enumerate" => {
                let Pat::Tuple(pair) = pattern else { return None };
                let bounds = Bounds::within(Term::Literal(0), self.most_items(&call.receiver)?);
                Some((plain_variable(pair.elems.first()?)?, bounds))
            }
            _ => None,
        }
    }

    /// An upper bound on the items of an iterator over a slice.
    fn most_items(&mut self, iterator: &Expr) -> Option<Term> {
        let Expr::MethodCall(call) = bare(iterator) else { return None };
        match &*call.method.to_string() {
            "iter" | "iter_mut" | "into_iter" => {
                let len =
                    syn::ExprMethodCall { receiver: parenthesized(&call.receiver), ..parse_quote!(x.len()) };
                self.term(&Expr::MethodCall(len))
            }
            "copied" | "cloned" | "rev" | "map" | "zip" => self.most_items(&call.receiver),
            _ => None,
        }
    }

    /// Notes `let pattern = value`.
    pub fn learn_let(&mut self, pattern: &Pat, value: &Expr) {
        match (pattern, bare(value)) {
            (Pat::Tuple(patterns), Expr::Tuple(values)) if patterns.elems.len() == values.elems.len() => {
                zip(&patterns.elems, &values.elems).for_each(|(part, value)| self.learn_let(part, value));
            }
            // `let [rows, columns] = tile.shape();`
            (Pat::Slice(patterns), _) if !patterns.elems.iter().any(|part| matches!(part, Pat::Rest(_))) => {
                for (n, pattern) in patterns.elems.iter().enumerate() {
                    let element = syn::ExprIndex { expr: parenthesized(value), ..parse_quote!(x[#n]) };
                    plain_variable(pattern).inspect(|id| self.learn(*id, &Expr::Index(element)));
                }
            }
            (_, Expr::Closure(closure)) => {
                self.closures.extend(plain_variable(pattern).map(|id| (id, closure.clone())))
            }
            (_, value) => {
                self.learn_origin(pattern, value);
                plain_variable(pattern).inspect(|id| self.learn(*id, value));
                self.learn_length(pattern, value);
            }
        }
    }

    pub fn learn_constant(&mut self, constant: &syn::ItemConst) {
        let mut expr = parenthesized(&constant.expr);
        // Its calls are made as the program is compiled, and so have no effect.
        if calls_helper(&expr) {
            let mut block: syn::ExprConst = parse_quote!(const {});
            block.block.stmts.push(syn::Stmt::Expr(*expr, None));
            expr = Box::new(Expr::Const(block));
        }
        let value = syn::ExprCast { expr, ty: constant.ty.clone(), ..parse_quote!(x as _) };
        id_of(&constant.attrs).inspect(|id| self.learn(*id, &Expr::Cast(value)));
    }

    /// Notes the length of `let name: [T; N]`, `let name = [x; N]` or `let name = [a, b]`, which `mut` cannot change.
    fn learn_length(&mut self, pattern: &Pat, value: &Expr) {
        let (pattern, ty) =
            if let Pat::Type(it) = pattern { (&*it.pat, Some(&*it.ty)) } else { (pattern, None) };
        let length = match (ty, bare(value)) {
            (_, Expr::Repeat(array)) => self.term(&array.len),
            (_, Expr::Array(array)) => Some(Term::Literal(array.elems.len() as i64)),
            (Some(syn::Type::Array(array)), _) => self.term(&array.len),
            _ => None,
        };
        if let Pat::Ident(name) = pattern {
            self.lengths.extend(id_of(&name.attrs).zip(length));
        }
    }

    /// A closure's parameter is learnt anew at each call.
    fn learn(&mut self, id: Id, value: &Expr) {
        let term = self.sampled_term(value);
        let bounds = [Clamp::Min, Clamp::Max]
            .map(|clamp| if term.is_none() { self.bound(value, clamp) } else { None });
        let is_affine = term.as_ref().is_some_and(|term| term.samples().next().is_none());
        let moving = self.with_counters(value).filter(|_| is_affine).map(|(moving, _)| moving);
        self.known.insert(id, Known { term, fixed: self.hoisted(value), moving, bounds });
    }
}

/// Whether `expr` does more than to name a variable or its field, and to cast that.
fn has_operation(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) | Expr::Const(_) => false,
        Expr::Field(syn::ExprField { base: inner, .. }) | Expr::Cast(syn::ExprCast { expr: inner, .. }) => {
            has_operation(inner)
        }
        _ => true,
    }
}

/// A cast to a narrower type may wrap, which no sum of counters describes.
fn is_wide_integer(ty: &syn::Type) -> bool {
    match ty {
        syn::Type::Path(it) => {
            it.path.get_ident().is_some_and(|it| is_among(it, "usize isize u64 i64 u32 i32"))
        }
        syn::Type::Group(group) => is_wide_integer(&group.elem),
        _ => matches!(ty, syn::Type::Infer(_)),
    }
}
