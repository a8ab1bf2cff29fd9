//! A first pass over a function's body: it puts each directive on the expression that it governs, and expands
//! those that need to know nothing of variables.

use super::atomic;
use crate::{
    analysis::{
        jumps::{Jump, judge_jumps},
        macros,
    },
    syntax::{
        Errors, attributes,
        directive::{Directive, Kind},
    },
};
use quote::quote;
use std::hash::{DefaultHasher, Hash, Hasher};
use syn::{
    Attribute, Block, Error, Expr, Item, Local, Macro, Result, Stmt, parse_quote, parse_quote_spanned,
    visit_mut::{self, VisitMut},
};

pub fn prepare(body: &mut Block, errors: &mut Errors) {
    Prepare { errors, declarations: 0, constructs: 0 }.visit_block_mut(body);
}

/// For a body that is itself a region.
pub fn prepare_region(body: &mut Block, errors: &mut Errors) {
    Prepare { errors, declarations: 0, constructs: 1 }.visit_block_mut(body);
}

struct Prepare<'a> {
    errors: &'a mut Errors,
    declarations: usize,
    constructs: usize,
}

fn take_directives(expr: &mut Expr, is_wanted: impl Fn(Kind) -> bool) -> Vec<Attribute> {
    attributes(expr).map_or(Vec::new(), |all| {
        all.extract_if(.., |attribute| Kind::of(attribute).is_some_and(&is_wanted)).collect()
    })
}

/// The parser gives `#[atomic] x[i] += 1` to `x[i]`, and `#[target] { .. }?` to the `?`.
fn place_directives(expr: &mut Expr) {
    let moved = match expr {
        Expr::Assign(syn::ExprAssign { left, .. }) | Expr::Binary(syn::ExprBinary { left, .. }) => {
            take_directives(left, |kind| kind == Kind::Atomic)
        }
        _ => Vec::new(),
    };
    attributes(expr).into_iter().for_each(|all| all.extend(moved.clone()));
    if matches!(expr, Expr::Try(_) | Expr::MethodCall(_)) {
        let moved = take_directives(expr, |kind| kind != Kind::Atomic);
        if let Expr::Try(syn::ExprTry { expr: inner, .. })
        | Expr::MethodCall(syn::ExprMethodCall { receiver: inner, .. }) = expr
        {
            attributes(inner).into_iter().for_each(|all| all.extend(moved.clone()));
        }
    }
}

/// Drops a malformed `atomic`, whose accesses would otherwise be reported again as races.
fn discard(expr: &mut Expr) {
    *expr = parse_quote!({});
}

fn unroll(directive: &Directive, expr: &mut Expr) -> Result<()> {
    let (Expr::ForLoop(syn::ExprForLoop { body, .. }) | Expr::While(syn::ExprWhile { body, .. })) = expr
    else {
        return Err(Error::new(directive.span, "`unroll` stands on a `for` loop"));
    };
    let count: Expr = if directive.arguments.is_empty() {
        parse_quote!(0)
    } else {
        syn::parse2(directive.arguments.clone())?
    };
    body.stmts.insert(0, parse_quote!(::omp::__private::unroll::<{ #count }>();));
    Ok(())
}

impl Prepare<'_> {
    fn team_shared(&mut self, directive: &Directive, local: &mut Local) -> Result<()> {
        if local.init.is_some() || !matches!(local.pat, syn::Pat::Type(_)) || !directive.arguments.is_empty()
        {
            return Err(Error::new(
                directive.span,
                "write `#[team_shared] let name: Shared<T>;`, with a type and no value",
            ));
        }
        self.declarations += 1;
        let (mut hasher, span) = (DefaultHasher::new(), directive.span.unwrap());
        (span.file(), span.line(), span.column(), self.declarations).hash(&mut hasher);
        let key = hasher.finish();
        let expr = parse_quote_spanned!(directive.span=> ::omp::Shared::declare::<#key>());
        local.init = Some(syn::LocalInit { eq_token: Default::default(), expr, diverge: None });
        Ok(())
    }

    fn local_directive(&mut self, directive: &Directive, local: &mut Local) -> Result<()> {
        match (directive.kind, &mut local.init) {
            (Kind::TeamShared, _) => self.team_shared(directive, local),
            (Kind::Atomic, Some(init)) => {
                atomic::read(directive, &mut init.expr).inspect_err(|_| discard(&mut init.expr))
            }
            (kind, _) => Err(Error::new(
                directive.span,
                format!("`{}` cannot stand on a `let`: put it after the `=`, on the block", kind.name()),
            )),
        }
    }
}

impl VisitMut for Prepare<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        place_directives(expr);
        let is_early = |kind| matches!(kind, Kind::Atomic | Kind::Unroll | Kind::TeamShared);
        let early = take_directives(expr, is_early);
        if Directive::on(expr).iter().any(|directive| directive.kind == Kind::Critical) {
            let refuse = |jump: Jump, _: &Expr| {
                Err(format!(
                    "`{}` cannot leave a `critical` block: give the block a value, and test that after it",
                    jump.word()
                ))
            };
            judge_jumps(&mut [Stmt::Expr(expr.clone(), None)], self.errors, refuse);
        }
        let is_construct = usize::from(!Directive::on(expr).is_empty());
        self.constructs += is_construct;
        visit_mut::visit_expr_mut(self, expr);
        self.constructs -= is_construct;
        for directive in early.iter().filter_map(Directive::of) {
            self.errors.keep(directive.and_then(|directive| match directive.kind {
                Kind::Atomic => atomic::statement(&directive, expr).inspect_err(|_| discard(expr)),
                Kind::Unroll => unroll(&directive, expr),
                _ => Err(Error::new(directive.span, "`team_shared` stands on a `let`")),
            }));
        }
    }

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        visit_mut::visit_stmt_mut(self, stmt);
        match stmt {
            Stmt::Local(local) => {
                while let Some(directive) = Directive::take(&mut local.attrs, |_| true) {
                    let done = directive.and_then(|directive| self.local_directive(&directive, local));
                    self.errors.keep(done);
                }
            }
            // A directive on a macro call governs it as an expression.
            Stmt::Macro(call) if call.attrs.iter().any(|attribute| Kind::of(attribute).is_some()) => {
                let (attributes, inner) = (&call.attrs, &call.mac);
                let mut block =
                    Expr::Block(syn::parse2(quote!(#(#attributes)* { #inner; })).expect("a block"));
                self.visit_expr_mut(&mut block);
                *stmt = Stmt::Expr(block, call.semi_token);
            }
            _ => {}
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if self.constructs != 0 {
            macros::spell_out_assertion(call);
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}
