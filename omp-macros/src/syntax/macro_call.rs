//! Finds the expressions in a macro's arguments.

use super::{
    Place, Sort,
    parse::{Parser, REFUTABLE, path},
};
use proc_macro2::{Group, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Expr, ExprLit, Ident, Lit, LitStr, Macro, Pat, Token, parse::ParseStream, parse_quote,
    punctuated::Punctuated, visit_mut::VisitMut,
};

pub struct MacroCall {
    pub written: Macro,
    pub grammar: Grammar,
    pub expressions: Vec<Expr>,
}

/// How a call's expressions make up its arguments.
pub enum Grammar {
    /// They are its arguments, followed by a `&x` for each of these variables that a format string names.
    List { implicit: Vec<Ident> },
    /// A value, and perhaps a guard, around the pattern of `matches!`.
    Matches(Box<Pat>),
    /// A syntax that is not Rust's: see [`map_words`].
    Words,
    /// It evaluates nothing.
    Inert,
}

/// For std's formatting macros, which argument is the format string.
fn format_position(name: &str) -> Option<usize> {
    match name.strip_prefix("debug_").unwrap_or(name) {
        "print" | "println" | "eprint" | "eprintln" | "format" | "format_args" | "panic" | "unreachable"
        | "todo" | "unimplemented" => Some(0),
        "assert" | "write" | "writeln" => Some(1),
        "assert_eq" | "assert_ne" => Some(2),
        _ => None,
    }
}

impl MacroCall {
    pub fn name(&self) -> String {
        self.written.path.segments.last().map_or(String::new(), |segment| segment.ident.to_string())
    }

    /// Whether it has the name of one of std's macros that hide no jump.
    pub fn is_standard(&self) -> bool {
        format_position(&self.name()).is_some()
            || !matches!(self.grammar, Grammar::List { .. } | Grammar::Words)
    }

    pub(super) fn parse(parser: &mut Parser, written: Macro) -> MacroCall {
        let mut call = MacroCall { written, grammar: Grammar::Inert, expressions: Vec::new() };
        let matches = |input: ParseStream| {
            let value = input.parse::<Expr>()?;
            input.parse::<Token![,]>()?;
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?;
            input.parse::<Option<Token![,]>>().map(|_| (value, pattern, guard))
        };
        let name = call.name();
        if ["cfg", "stringify"].contains(&&*name) {
        } else if name == "matches"
            && let Ok((mut value, pattern, mut guard)) = call.written.parse_body_with(matches)
        {
            parser.visit_expr_mut(&mut value);
            parser.scoped(|parser| {
                parser.bind(&mut pattern.clone(), Sort::Unknown, REFUTABLE);
                guard.iter_mut().for_each(|guard| parser.visit_expr_mut(guard));
            });
            call.grammar = Grammar::Matches(Box::new(pattern));
            call.expressions = [value].into_iter().chain(guard).collect();
        } else if let Ok(arguments) =
            call.written.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            call.expressions = arguments.into_iter().collect();
            call.parse_list(parser, format_position(&name));
        } else {
            call.grammar = Grammar::Words;
            map_words(call.written.tokens.clone(), &mut |word| {
                parser.visit_expr_mut(call.expressions.push_mut(path(word)));
                TokenStream::new()
            });
        }
        call
    }

    fn parse_list(&mut self, parser: &mut Parser, format_position: Option<usize>) {
        let mut implicit = match format_position.and_then(|at| self.expressions.get(at)) {
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => named_in(format),
            _ => Vec::new(),
        };
        for argument in &mut self.expressions {
            match argument {
                Expr::Assign(named) if format_position.is_some() => {
                    implicit.retain(|name| {
                        Place::unresolved(&named.left).is_none_or(|given| given.root != *name)
                    });
                    parser.visit_expr_mut(&mut named.right);
                }
                _ => parser.visit_expr_mut(argument),
            }
        }
        implicit
            .iter()
            .for_each(|name| parser.visit_expr_mut(self.expressions.push_mut(parse_quote!(&#name))));
        self.grammar = Grammar::List { implicit };
    }
}

/// The variables that a format string names, as in `{x}` and `{:width$}`.
fn named_in(format: &LitStr) -> Vec<Ident> {
    let text = format.value().replace("{{", "");
    let mut names: Vec<Ident> = Vec::new();
    for (inside, _) in text.split('{').skip(1).filter_map(|rest| rest.split_once('}')) {
        let (argument, style) = inside.split_once(':').unwrap_or((inside, ""));
        let counts = style.split_inclusive('$').filter_map(|part| part.strip_suffix('$'));
        let counts = counts.filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
        for word in counts.map(|word| word.trim_start_matches('0')).chain([argument.trim()]) {
            let is_name =
                word == "self" || (!word.starts_with("r#") && syn::parse_str::<Ident>(word).is_ok());
            if is_name && !names.iter().any(|name| name == word) {
                names.push(Ident::new(word, format.span()));
            }
        }
    }
    names
}

/// Replaces each word that may be a variable: any that is not part of a path or a label.
pub fn map_words(tokens: TokenStream, replace: &mut dyn FnMut(&Ident) -> TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let punct = |at: Option<usize>| match at.and_then(|at| tokens.get(at)) {
        Some(TokenTree::Punct(punct)) => Some((punct.as_char(), punct.spacing())),
        _ => None,
    };
    let mut mapped = TokenStream::new();
    for (at, token) in tokens.iter().enumerate() {
        let follows_path = match (punct(at.checked_sub(2)), punct(at.checked_sub(1))) {
            (Some(('.', Spacing::Joint)), Some(('.', _))) => false,
            (_, Some(('.' | '\'', _))) | (Some((':', Spacing::Joint)), Some((':', _))) => true,
            _ => false,
        };
        let is_name = matches!(punct(Some(at + 1)), Some((':', _) | ('!', Spacing::Alone)));
        match token {
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), map_words(group.stream(), replace));
                inner.set_span(group.span());
                inner.to_tokens(&mut mapped);
            }
            TokenTree::Ident(word) if !follows_path && !is_name => mapped.extend(replace(word)),
            other => other.to_tokens(&mut mapped),
        }
    }
    mapped
}
