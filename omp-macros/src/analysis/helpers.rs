//! Calls in an index. A closure of the loop's own is read through, and any other function is sampled.

use super::{
    Term,
    affine::calls_helper,
    values::{Values, variable},
};
use crate::syntax::{Id, attributes, bare, id_of, ids_in, is_among, last_name, same};
use quote::format_ident;
use syn::{Expr, Ident, Stmt};

/// A call whose arguments are affine, and so whose result may be; or a fixed value that may be impure.
pub struct Sample {
    /// In terms of the variables around the loop, and of a [`sampled_counter`] for each counter.
    pub call: Expr,
    /// The function, as it is written. A fixed value has none.
    pub callee: Option<Ident>,
    /// The numbers of the inner loops around it.
    pub loops: Vec<usize>,
    /// Where it is made at every point of those loops, unless one of them is cut short.
    pub site: Option<Id>,
    /// The values of the body's `let`s that it names. No iteration skips those, so they must be pure.
    pub substitutes: Vec<Expr>,
}

const SAMPLED_COUNTER: &str = "__omp_sampled_";

/// What stands for a counter in [`Sample::call`].
pub fn sampled_counter(variable: Id) -> Ident {
    format_ident!("{SAMPLED_COUNTER}{variable}")
}

pub fn is_sampled_counter(expr: &Expr) -> bool {
    last_name(expr).is_some_and(|name| name.to_string().starts_with(SAMPLED_COUNTER))
}

impl Values {
    /// The id of `expr`, if it can be evaluated before the loop in place of an iteration, which then recalls the
    /// result. `substitutes` are the values of the body's `let`s that it names.
    pub(super) fn site(&mut self, expr: &Expr, substitutes: &[Expr]) -> Option<Id> {
        let id = id_of(attributes(bare(expr)))?;
        // A call in one of those `let`s would be made once more than the serial program makes it.
        if !self.is_everywhere || substitutes.iter().any(calls_helper) || self.within_sites.contains(&id) {
            return None;
        }
        self.within_sites.extend(ids_in(expr).filter(|part| *part != id));
        for sample in &mut self.samples {
            sample.site.take_if(|site| self.within_sites.contains(site));
        }
        Some(id)
    }

    /// The number of a sample of `call` that is taken wherever the code that is being read runs.
    pub(super) fn sample(
        &mut self,
        call: Expr,
        callee: Option<&Ident>,
        site: Option<Id>,
        substitutes: Vec<Expr>,
    ) -> usize {
        let covers = |known: &Sample| {
            known.loops == self.loops || (known.site.is_some() && self.loops.starts_with(&known.loops))
        };
        let sample = Sample { call, callee: callee.cloned(), loops: self.loops.clone(), site, substitutes };
        let Some(number) = self.samples.iter().position(|it| covers(it) && same(&it.call, &sample.call))
        else {
            self.samples.push(sample);
            return self.samples.len() - 1;
        };
        if self.samples[number].site.is_none() {
            self.samples[number] = sample;
        }
        number
    }

    /// The value of a call that moves with the loops.
    pub(super) fn call(&mut self, expr: &Expr) -> Option<Term> {
        let callee = match expr {
            Expr::Call(call)
                if let Some(closure) = variable(&call.func).and_then(|id| self.closures.get(&id)) =>
            {
                return self.inlined(&closure.clone(), call);
            }
            Expr::Call(call) => last_name(&call.func)?,
            Expr::MethodCall(call) => &call.method,
            _ => return None,
        };
        let mut counters = Vec::new();
        if is_among(callee, "min max clamp")
            || !self.has_affine_parts(expr, &mut counters)
            || counters.is_empty()
        {
            return None;
        }
        let (call, substitutes) = self.with_counters(expr)?;
        let site = self.site(expr, &substitutes);
        let number = self.sample(call, Some(callee), site, substitutes);
        counters.retain(|counter| matches!(counter, Term::Counter { .. }));
        counters.extend(self.samples[number].loops.iter().copied().map(Term::Inner));
        Some(Term::Sampled(number, counters))
    }

    /// Whether `expr` only passes fixed and affine values to functions and constructors. It adds their counters.
    fn has_affine_parts(&mut self, expr: &Expr, counters: &mut Vec<Term>) -> bool {
        let is_call = |expr| matches!(bare(expr), Expr::Call(_) | Expr::MethodCall(_));
        let parts: Vec<&Expr> = match bare(expr) {
            _ if self.hoisted(expr).is_some() => return true,
            Expr::Call(call) if self.hoisted(&call.func).is_some() => call.args.iter().collect(),
            // The methods of integers are rarely affine.
            Expr::MethodCall(call)
                if is_call(&call.receiver) || self.term(&call.receiver).is_none_or(|it| it.is_fixed()) =>
            {
                call.args.iter().chain([&*call.receiver]).collect()
            }
            Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => {
                elems.iter().collect()
            }
            Expr::Struct(it) if it.rest.is_none() => it.fields.iter().map(|field| &field.expr).collect(),
            Expr::Reference(syn::ExprReference { expr, mutability: None, .. }) => vec![expr],
            _ if is_call(expr) => return false,
            _ => return self.term(expr).map(|term| counters.extend(term.counters().cloned())).is_some(),
        };
        parts.into_iter().all(|part| self.has_affine_parts(part, counters))
    }

    fn inlined(&mut self, closure: &syn::ExprClosure, call: &syn::ExprCall) -> Option<Term> {
        closure.inputs.iter().zip(&call.args).for_each(|(input, argument)| self.learn_let(input, argument));
        // Other calls run the closure's code too, so none of it can be recalled.
        let was_everywhere = std::mem::replace(&mut self.is_everywhere, false);
        let term = match bare(&closure.body) {
            Expr::Block(block)
                if let Some((Stmt::Expr(last, None), rest)) = block.block.stmts.split_last() =>
            {
                for stmt in rest {
                    if let Stmt::Local(syn::Local { pat, init: Some(init), .. }) = stmt {
                        self.learn_let(pat, &init.expr);
                    }
                }
                self.sampled_term(last)
            }
            body => self.sampled_term(body),
        };
        self.is_everywhere = was_everywhere;
        term
    }
}
