//! Parses a function to a [`Tree`].

mod atomic;
mod clauses;
mod directive;
mod header;
mod macro_call;
pub mod parse;
mod place;
mod tree;
mod variable;

pub use atomic::{Atomic, AtomicOp, Moment, OLD, Target};
pub use clauses::{Direction, Map, Operator, Reduction, Schedule};
pub use directive::{Directive, Kind, Teams};
pub use header::{Axis, Call, Source, SourceForm, Space};
pub use macro_call::{Grammar, MacroCall, map_words};
pub use place::{Place, outermost};
pub use tree::{Construct, Id, Node, Tree, id_of, ids_in, is_tag, tag_of};
pub use variable::{Sort, Variable};

use proc_macro2::Span;
use quote::ToTokens;
use syn::{
    Attribute, BinOp, Error, Expr, Ident, Pat,
    spanned::Spanned,
    visit::Visit,
    visit_mut::{self, VisitMut},
};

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

/// How a statement combines a variable's value with an operand.
#[derive(Clone)]
pub enum Combine {
    /// `x += e`, or `x = x + e`
    Operator(BinOp),
    /// `x = x.max(e)`
    Method(Ident),
    /// `x = f(x, e)`
    Function(Box<Expr>),
}

impl Combine {
    /// The parts of `a op b`, `a.f(b)` or `f(a, b)`.
    pub fn split(expr: &Expr) -> Option<(&Expr, Combine, &Expr)> {
        Some(match bare(expr) {
            Expr::Binary(it) => (&it.left, Combine::Operator(it.op), &it.right),
            Expr::MethodCall(it) if it.args.len() == 1 => {
                (&it.receiver, Combine::Method(it.method.clone()), &it.args[0])
            }
            Expr::Call(it) if it.args.len() == 2 => {
                (&it.args[0], Combine::Function(it.func.clone()), &it.args[1])
            }
            _ => return None,
        })
    }

    /// The name of its method or function.
    pub fn name(&self) -> Option<&Ident> {
        match self {
            Combine::Operator(_) => None,
            Combine::Method(method) => Some(method),
            Combine::Function(function) => last_name(function),
        }
    }
}

/// Whether `name` is one of `names`, which are parted by spaces.
pub fn is_among(name: &(impl ToString + ?Sized), names: &str) -> bool {
    let name = name.to_string();
    names.split(' ').any(|known| name == known)
}

/// `expr`, with each outermost part replaced for which `replacement` gives something.
pub fn replaced(expr: &Expr, replacement: impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    struct Replace<F>(F);
    impl<F: FnMut(&Expr) -> Option<Expr>> VisitMut for Replace<F> {
        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            match self.0(expr) {
                Some(new) => *expr = new,
                None => visit_mut::visit_expr_mut(self, expr),
            }
        }
    }
    let mut expr = expr.clone();
    Replace(replacement).visit_expr_mut(&mut expr);
    expr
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

/// What `expr` is a field, an element or the pointee of, through any number of those; or else `expr` itself.
pub fn root_of(expr: &Expr) -> &Expr {
    match bare(expr) {
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Index(syn::ExprIndex { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr: inner, .. }) => root_of(inner),
        root => root,
    }
}

/// Removes the tags that the parser added.
struct Untag {
    keeps_variables: bool,
}

impl VisitMut for Untag {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| !is_tag(attribute));
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if !(self.keeps_variables && matches!(expr, Expr::Path(_) | Expr::Infer(_))) {
            visit_mut::visit_expr_mut(self, expr);
        }
    }
}

/// `expr` as the user wrote it, but with `_` for each node of the tree.
pub fn untagged(expr: &Expr) -> Expr {
    let mut expr = expr.clone();
    Untag { keeps_variables: false }.visit_expr_mut(&mut expr);
    expr
}

/// Where `expr` starts. `Spanned` would give the place of a tag.
pub fn span_of(expr: &Expr) -> Span {
    untagged(expr).span()
}

pub fn error_on(expr: &Expr, message: impl std::fmt::Display) -> Error {
    Error::new_spanned(untagged(expr), message)
}

/// Whether two expressions are written alike, with the same variables.
pub fn same(a: &Expr, b: &Expr) -> bool {
    let key = |expr| {
        let mut expr = bare(expr).clone();
        Untag { keeps_variables: true }.visit_expr_mut(&mut expr);
        expr.to_token_stream().to_string()
    };
    std::mem::discriminant(bare(a)) == std::mem::discriminant(bare(b)) && key(a) == key(b)
}

pub fn is_compound_assignment(operator: &BinOp) -> bool {
    is_among(&operator.to_token_stream(), "+= -= *= /= %= ^= &= |= <<= >>=")
}

/// The variable that a pattern binds, if it is just one and immutable.
pub fn plain_variable(pattern: &Pat) -> Option<Id> {
    match pattern {
        Pat::Ident(name) if name.mutability.is_none() && name.by_ref.is_none() && name.subpat.is_none() => {
            id_of(&name.attrs)
        }
        Pat::Type(typed) => plain_variable(&typed.pat),
        Pat::Paren(paren) => plain_variable(&paren.pat),
        _ => None,
    }
}

/// All the names that a pattern binds.
pub fn bindings(pattern: &Pat) -> Vec<&syn::PatIdent> {
    struct Find<'a>(Vec<&'a syn::PatIdent>);
    impl<'a> Visit<'a> for Find<'a> {
        fn visit_pat_ident(&mut self, name: &'a syn::PatIdent) {
            self.0.push(name);
            syn::visit::visit_pat_ident(self, name);
        }
    }
    let mut find = Find(Vec::new());
    find.visit_pat(pattern);
    find.0
}

/// `expr` and the expressions in it, but for those in `const` blocks, which do not run with it.
pub fn subexpressions(expr: &Expr) -> Vec<&Expr> {
    struct Find<'a>(Vec<&'a Expr>);
    impl<'a> Visit<'a> for Find<'a> {
        fn visit_expr(&mut self, expr: &'a Expr) {
            self.0.push(expr);
            syn::visit::visit_expr(self, expr);
        }
        fn visit_expr_const(&mut self, _: &'a syn::ExprConst) {}
    }
    let mut find = Find(Vec::new());
    find.visit_expr(expr);
    find.0
}

/// The last segment of a function's path.
pub fn last_name(function: &Expr) -> Option<&Ident> {
    let Expr::Path(path) = bare(function) else { return None };
    path.path.segments.last().map(|segment| &segment.ident)
}

/// An expression as the user would write it, for names and messages.
pub fn text(expr: &Expr) -> String {
    match expr {
        Expr::Field(field) => format!("{}.{}", text(&field.base), field.member.to_token_stream()),
        Expr::Index(index) => {
            let brackets = index.bracket_token.span.join().source_text();
            text(&index.expr) + &brackets.unwrap_or_else(|| format!("[{}]", text(&index.index)))
        }
        Expr::Group(group) => text(&group.expr),
        _ => untagged(expr).to_token_stream().to_string().replace(" :: ", "::"),
    }
}

macro_rules! attributes_of {
    ($expr:ident, $($borrow:tt)+) => {
        attributes_of!(@ $expr, [$($borrow)+] Array Assign Async Binary Block Break Call Cast Closure Const Continue
            Field ForLoop Group If Index Infer Lit Loop Macro Match MethodCall Paren Path Range Reference Return
            Struct Try Tuple Unary Unsafe While)
    };
    (@ $expr:ident, $borrow:tt $($variant:ident)*) => {
        match $expr {
            $(Expr::$variant(expr) => Some(attributes_of!(@ $borrow expr.attrs)),)*
            _ => None,
        }
    };
    (@ [$($borrow:tt)+] $attributes:expr) => { $($borrow)+ $attributes };
}

pub fn attributes(expr: &Expr) -> &[Attribute] {
    attributes_of!(expr, &).map_or(&[], Vec::as_slice)
}

/// `None` for the expressions that no directive could have been written before.
pub fn attributes_mut(expr: &mut Expr) -> Option<&mut Vec<Attribute>> {
    attributes_of!(expr, &mut)
}
