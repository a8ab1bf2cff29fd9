//! The forms of an `atomic` statement.
//!
//! Each becomes a call on a placeholder for its target, which the construct that shares the variable fills in.

use crate::syntax::{
    atomic::{ATOMIC_TARGET, atomic_parts},
    attributes, bare,
    clauses::keyword,
    directive::Directive,
    is_compound_assignment, same, text,
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    BinOp, Error, Expr, ExprIf, Result, Stmt, Token,
    parse::{ParseStream, Parser},
    parse_quote,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Whichever of write, update and compare the statement looks like.
    Inferred,
    Read,
    Capture,
}

struct Atomic {
    form: Form,
    order: TokenStream,
    span: Span,
}

impl Atomic {
    fn parse(directive: &Directive) -> Result<Atomic> {
        const WORDS: [&str; 10] = [
            "read", "capture", "write", "update", "compare", "relaxed", "acquire", "release", "acq_rel",
            "seq_cst",
        ];
        let parser = |input: ParseStream| {
            let (mut form, mut order) = (Form::Inferred, "Relaxed");
            while !input.is_empty() {
                match keyword(input, "a form or a memory order", &WORDS)?.0 {
                    0 => form = Form::Read,
                    1 => form = Form::Capture,
                    2..5 => {}
                    at => order = ["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"][at - 5],
                }
                input.parse::<Option<Token![,]>>()?;
            }
            let order = format_ident!("{order}");
            Ok(Atomic { form, order: quote!(::core::sync::atomic::Ordering::#order), span: directive.span })
        };
        parser.parse2(directive.arguments.clone())
    }

    /// Calls `method` on the placeholder for `target`.
    fn call(&self, target: &Expr, method: &str, arguments: TokenStream) -> Result<TokenStream> {
        if atomic_parts(target).is_none() {
            return Err(Error::new_spanned(
                target,
                "the target of `atomic` must be a variable, or an element or field of one",
            ));
        }
        let (placeholder, method) =
            (format_ident!("{ATOMIC_TARGET}"), syn::Ident::new(method, target.span()));
        Ok(quote!((#placeholder!(#target)).#method(#arguments)))
    }

    /// The target of a write or update, and an expression for its old and new value.
    fn change<'a>(&self, statement: &'a Expr) -> Result<(&'a Expr, TokenStream)> {
        let order = &self.order;
        let (target, operand, update, combine) = match bare(statement) {
            Expr::Binary(binary) if is_compound_assignment(&binary.op) => {
                let operator = &binary.op;
                (
                    &*binary.left,
                    (*binary.right).clone(),
                    update_of(operator),
                    quote!({ let mut __omp_old = __omp_old; __omp_old #operator __omp_operand; __omp_old }),
                )
            }
            Expr::Assign(assign) => {
                let (target, value) = (&*assign.left, &*assign.right);
                match bare(value) {
                    Expr::Binary(binary) if same(&binary.left, target) => {
                        let operator = &binary.op;
                        (
                            target,
                            (*binary.right).clone(),
                            update_of(operator),
                            quote!(__omp_old #operator __omp_operand),
                        )
                    }
                    Expr::MethodCall(call) if same(&call.receiver, target) && call.args.len() == 1 => {
                        let (method, name) = (&call.method, call.method.to_string());
                        let known = [
                            ("min", "Min"),
                            ("max", "Max"),
                            ("wrapping_add", "Add"),
                            ("wrapping_sub", "Sub"),
                        ];
                        let update = known
                            .iter()
                            .find(|(known, _)| *known == name)
                            .map_or("Other", |(_, update)| update);
                        (target, call.args[0].clone(), update, quote!(__omp_old.#method(__omp_operand)))
                    }
                    _ => match with_old(value, target) {
                        Some(value) => (target, parse_quote!(()), "Other", quote!(#value)),
                        None => {
                            let write = self.call(target, "write", quote!(__omp_value, #order))?;
                            return Ok((target, quote!({ let __omp_value = #value; #write })));
                        }
                    },
                }
            }
            _ => {
                return Err(Error::new(
                    self.span,
                    "`atomic` stands on `x op= e`, on `x = e`, or on `if x == e { x = d }`",
                ));
            }
        };
        let update = format_ident!("{update}");
        let call = self.call(target, "update", quote!(__omp_value, (::omp::__private::Update::#update, #order), |__omp_old, __omp_operand| #combine))?;
        Ok((target, quote!({ let __omp_value = #operand; #call })))
    }

    /// `if condition { x = d; rest } else { .. }`: its target, the statements that bind the old and the new
    /// value, and the `if` that is left.
    fn compare<'a>(&self, branch: &'a ExprIf) -> Result<(&'a Expr, TokenStream, TokenStream)> {
        let malformed = || {
            Error::new(
                self.span,
                "the `if` of an `atomic` must test its target, and assign it first thing: `if x == e { x = d; .. }`",
            )
        };
        let Some((Stmt::Expr(Expr::Assign(assign), _), rest)) = branch.then_branch.stmts.split_first() else {
            return Err(malformed());
        };
        let (target, order) = (&*assign.left, &self.order);
        let condition = with_old(&branch.cond, target).ok_or_else(malformed)?;
        let value = with_old(&assign.right, target).unwrap_or_else(|| (*assign.right).clone());
        let change = quote!(|__omp_old| if #condition { ::core::option::Option::Some(#value) } else { ::core::option::Option::None });
        let call = self.call(target, "modify", quote!(#order, #change))?;
        let exchange = quote! {
            let (__omp_old, __omp_changed) = #call;
            let __omp_new = __omp_changed.unwrap_or(__omp_old);
        };
        let otherwise = branch.else_branch.iter().map(|(_, otherwise)| otherwise);
        Ok((target, exchange, quote!(if __omp_changed.is_some() { #(#rest)* } #(else #otherwise)*)))
    }

    /// `{ v = x; change }` or `{ change; v = x }`.
    fn capture<'a>(&self, statement: &'a Expr) -> Result<TokenStream> {
        let malformed = || {
            Error::new(
                self.span,
                "`atomic(capture)` stands on `{ v = x; x op= e; }` or `{ x op= e; v = x; }`",
            )
        };
        let Expr::Block(block) = statement else { return Err(malformed()) };
        let [Stmt::Expr(first, _), Stmt::Expr(second, _)] = &block.block.stmts[..] else {
            return Err(malformed());
        };
        // The captured variable, the indivisible step, and what follows that.
        let attempt = |reading: &'a Expr, change: &Expr| {
            let Expr::Assign(reading) = reading else { return None };
            let (target, step, rest) = match change {
                Expr::If(branch) => self.compare(branch).ok()?,
                _ => {
                    let (target, values) = self.change(change).ok()?;
                    (target, quote!(let (__omp_old, __omp_new) = #values;), TokenStream::new())
                }
            };
            same(target, &reading.right).then_some((&*reading.left, step, rest))
        };
        if let Some((variable, step, rest)) = attempt(first, second) {
            if let Some(early) =
                indivisible(second).into_iter().find(|part| with_old(part, variable).is_some())
            {
                let message = format!(
                    "`{}` gets its value only when the exchange is over: write the target itself here",
                    text(variable)
                );
                return Err(Error::new_spanned(early, message));
            }
            return Ok(quote!({ #step #variable = __omp_old; #rest }));
        }
        let (variable, step, rest) = attempt(second, first).ok_or_else(malformed)?;
        Ok(quote!({ #step #rest #variable = __omp_new; }))
    }
}

/// The parts of a write, an update or a compare that are evaluated before the exchange.
fn indivisible(change: &Expr) -> Vec<&Expr> {
    match change {
        Expr::If(branch) if let Some(Stmt::Expr(assignment, _)) = branch.then_branch.stmts.first() => {
            vec![&branch.cond, assignment]
        }
        _ => vec![change],
    }
}

fn update_of(operator: &BinOp) -> &'static str {
    match operator.to_token_stream().to_string().trim_end_matches('=') {
        "+" => "Add",
        "-" => "Sub",
        "&" => "And",
        "|" => "Or",
        "^" => "Xor",
        _ => "Other",
    }
}

/// `expr` with the old value in place of `target`, if it has that.
fn with_old(expr: &Expr, target: &Expr) -> Option<Expr> {
    struct Replace<'a>(&'a Expr, bool);
    impl VisitMut for Replace<'_> {
        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            if same(expr, self.0) {
                (*expr, self.1) = (parse_quote!(__omp_old), true);
            } else {
                visit_mut::visit_expr_mut(self, expr);
            }
        }
    }
    let (mut expr, mut replace) = (expr.clone(), Replace(target, false));
    replace.visit_expr_mut(&mut expr);
    replace.1.then_some(expr)
}

/// `#[atomic(read)] let v = x;`
pub fn read(directive: &Directive, value: &mut Expr) -> Result<()> {
    let atomic = Atomic::parse(directive)?;
    if atomic.form != Form::Read {
        return Err(Error::new(directive.span, "on a `let`, write `#[atomic(read)]`"));
    }
    *value = syn::parse2(atomic.call(value, "read", atomic.order.clone())?)?;
    Ok(())
}

pub fn statement(directive: &Directive, expr: &mut Expr) -> Result<()> {
    let atomic = Atomic::parse(directive)?;
    let others = attributes(expr).map(std::mem::take).unwrap_or_default();
    let lowered = match (atomic.form, &mut *expr) {
        (Form::Read, Expr::Assign(assign)) => return read(directive, &mut assign.right),
        (Form::Read, _) => {
            return Err(Error::new(directive.span, "`atomic(read)` stands on `v = x` or `let v = x`"));
        }
        (Form::Capture, statement) => atomic.capture(statement)?,
        (Form::Inferred, Expr::If(branch)) => {
            let (_, exchange, rest) = atomic.compare(branch)?;
            quote!({ #exchange #rest })
        }
        (Form::Inferred, statement) => {
            let (_, change) = atomic.change(statement)?;
            quote!({ #change; })
        }
    };
    *expr = syn::parse2(quote_spanned!(directive.span=> #(#others)* #lowered))?;
    Ok(())
}
