//! Directives and clauses, parsed.

pub mod atomic;
pub mod clauses;
pub mod directive;
pub mod place;

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Attribute, BinOp, Error, Expr, Ident, Pat};

/// All of an item's errors, so that one build reports them together.
#[derive(Default)]
pub struct Errors(Option<Error>);

impl Errors {
    pub fn push(&mut self, error: Error) {
        match &mut self.0 {
            Some(all) => all.combine(error),
            none => *none = Some(error),
        }
    }

    pub fn at(&mut self, span: Span, message: impl std::fmt::Display) {
        self.push(Error::new(span, message));
    }

    pub fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.push(error)).ok()
    }

    pub fn or<T>(self, value: T) -> syn::Result<T> {
        self.0.map_or(Ok(value), Err)
    }
}

/// `expr` without its parentheses.
pub fn bare(mut expr: &Expr) -> &Expr {
    loop {
        match expr {
            Expr::Paren(inner) => expr = &inner.expr,
            Expr::Group(inner) => expr = &inner.expr,
            _ => return expr,
        }
    }
}

pub fn bare_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(inner) => bare_mut(&mut inner.expr),
        Expr::Group(inner) => bare_mut(&mut inner.expr),
        _ => expr,
    }
}

/// Whether two expressions are written alike.
pub fn same(a: &Expr, b: &Expr) -> bool {
    bare(a).to_token_stream().to_string() == bare(b).to_token_stream().to_string()
}

pub fn is_compound_assignment(operator: &BinOp) -> bool {
    let symbol = operator.to_token_stream().to_string();
    symbol.ends_with('=') && !["==", "!=", "<=", ">="].contains(&&*symbol)
}

/// The variable that a pattern binds, if it is just one and immutable.
pub fn plain_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(name) if name.mutability.is_none() && name.by_ref.is_none() && name.subpat.is_none() => {
            Some(&name.ident)
        }
        Pat::Type(typed) => plain_name(&typed.pat),
        Pat::Paren(paren) => plain_name(&paren.pat),
        _ => None,
    }
}

/// The last segment of a function's path.
pub fn last_name(function: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = bare(function) {
        path.path.segments.last().map(|segment| &segment.ident)
    } else {
        None
    }
}

/// An expression as the user would write it, for names and messages.
pub fn text(expr: &Expr) -> String {
    match expr {
        Expr::Field(field) => format!("{}.{}", text(&field.base), field.member.to_token_stream()),
        Expr::Index(index) => {
            let brackets = index.bracket_token.span.join().source_text();
            text(&index.expr) + &brackets.unwrap_or_else(|| format!("[{}]", index.index.to_token_stream()))
        }
        Expr::Group(group) => text(&group.expr),
        _ => expr.to_token_stream().to_string(),
    }
}

/// The attributes of the expressions that a directive could have been written before.
pub fn attributes(expr: &mut Expr) -> Option<&mut Vec<Attribute>> {
    macro_rules! of {
        ($($variant:ident)*) => {
            match expr {
                $(Expr::$variant(expr) => Some(&mut expr.attrs),)*
                _ => None,
            }
        };
    }
    of!(Array Assign Async Binary Block Break Call Cast Closure Const Continue Field ForLoop Group If Index Lit Loop Macro
        Match MethodCall Paren Path Reference Return Struct Try Tuple Unary Unsafe While)
}
