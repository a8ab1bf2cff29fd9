//! The one walk that knows scopes. It tags a function's code, and moves its directives to the tree.

use super::{
    Atomic, Construct, Directive, Errors, Id, Kind, MacroCall, Node, Place, Sort, Teams, Tree, Variable,
    attributes_mut, bare, bindings,
    clauses::Clauses,
    header::Nest,
    id_of,
    tree::{Context, tag},
    variable,
};
use proc_macro2::Span;
use std::iter::zip;
use syn::{
    Attribute, Block, Error, Expr, FnArg, Generics, Ident, Item, Local, Pat, Result, Signature, Stmt,
    parse_quote,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

/// Parses `body` in place. Under a `target` directive, all of it becomes one construct: the tree's first.
pub fn function(
    signature: &Signature,
    body: &mut Block,
    target: Option<&Directive>,
    errors: &mut Errors,
) -> Tree {
    let context = Context { is_async: signature.asyncness.is_some(), ..Context::default() };
    let mut parser = Parser { tree: Tree::default(), errors, scope: Vec::new(), last: 0, context };
    for input in &signature.inputs {
        match input {
            FnArg::Receiver(receiver) => {
                let is_mut = receiver.mutability.is_some() && receiver.reference.is_none();
                let sort = Sort::of_type(&receiver.ty, &signature.generics);
                parser.declare(&receiver.self_token.into(), is_mut, sort);
            }
            FnArg::Typed(typed) => {
                let mut pattern = typed.pat.clone();
                parser.bind(&mut pattern, Sort::of_type(&typed.ty, &signature.generics), IRREFUTABLE);
                parser.note_mapped(&pattern, Some(&typed.ty), None);
            }
        }
    }
    match target {
        Some(directive) => parser.construct(Ok(directive.clone()), &mut block(body.stmts.clone())),
        None => parser.visit_block_mut(body),
    }
    parser.tree
}

pub(super) fn block(stmts: Vec<Stmt>) -> Expr {
    let block = Block { brace_token: Default::default(), stmts };
    Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block })
}

/// A name as an expression. Unlike `parse_quote!`, it takes keywords too.
pub(super) fn path(name: &Ident) -> Expr {
    Expr::Path(syn::ExprPath { attrs: Vec::new(), qself: None, path: name.clone().into() })
}

/// Whether a pattern could fail to match, so that a capitalised name in it may be a constant or a variant.
pub(super) const REFUTABLE: bool = true;
const IRREFUTABLE: bool = false;

pub(super) struct Parser<'a> {
    tree: Tree,
    errors: &'a mut Errors,
    scope: Vec<(Ident, Id)>,
    last: Id,
    pub(super) context: Context,
}

impl Parser<'_> {
    fn next_id(&mut self) -> Id {
        self.last += 1;
        self.last
    }

    fn declare(&mut self, name: &Ident, is_mut: bool, sort: Sort) -> Id {
        let id = self.next_id();
        let variable = Variable { is_mut, sort, scopes: self.context.scopes, is_mapped: false };
        self.tree.variables.insert(id, variable);
        self.scope.push((name.clone(), id));
        id
    }

    fn look_up(&self, name: &Ident) -> Option<Id> {
        self.scope.iter().rev().find(|(known, _)| known == name).map(|(_, id)| *id)
    }

    fn local_variable(&self, name: &Ident) -> Option<Id> {
        self.look_up(name).filter(|id| self.tree.variables[id].sort != Sort::Item)
    }

    pub(super) fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let depth = self.scope.len();
        let context = self.context;
        self.context.scopes += 1;
        inside(self);
        self.scope.truncate(depth);
        self.context = context;
    }

    pub(super) fn bind(&mut self, pattern: &mut Pat, sort: Sort, is_refutable: bool) {
        struct Binder<'a, 'b>(&'a mut Parser<'b>, Sort, bool);
        impl VisitMut for Binder<'_, '_> {
            fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
                let Binder(parser, sort, is_refutable) = self;
                let is_constant = *is_refutable
                    && pattern.ident.to_string().starts_with(char::is_uppercase)
                    && parser.local_variable(&pattern.ident).is_none();
                let is_mut = pattern.mutability.is_some();
                let sort = if is_mut && pattern.by_ref.is_some() { Sort::MutableReference } else { *sort };
                if !is_constant {
                    pattern.attrs.push(tag(parser.declare(&pattern.ident, is_mut, sort)));
                }
                visit_mut::visit_pat_ident_mut(self, pattern);
            }

            fn visit_pat_type_mut(&mut self, pattern: &mut syn::PatType) {
                let sort =
                    Some(Sort::of_type(&pattern.ty, &Generics::default())).filter(|it| *it != Sort::Unknown);
                if let syn::Type::Array(array) = &mut *pattern.ty {
                    self.0.visit_expr_mut(&mut array.len);
                }
                Binder(self.0, sort.unwrap_or(self.1), self.2).visit_pat_mut(&mut pattern.pat);
            }
        }
        // A part of what a `&mut` leads to may be a copy.
        let is_whole = matches!(pattern, Pat::Ident(_) | Pat::Type(_));
        let sort = if sort == Sort::MutableReference && !is_whole { Sort::MaybeMutable } else { sort };
        Binder(self, sort, is_refutable).visit_pat_mut(pattern);
    }

    /// What the variables are that take their value, or its parts, from `expr`.
    fn sort_of(&self, expr: &Expr) -> Sort {
        let is_mutable = |expr| self.sort_of(expr).may_lend_mutably();
        match bare(expr) {
            Expr::Closure(_) => Sort::Function,
            Expr::Reference(reference) if reference.mutability.is_some() => Sort::MutableReference,
            Expr::Reference(_) => Sort::SharedReference,
            Expr::Path(_) => {
                let sort = Place::of(expr).map(|place| self.tree.variable(&place).sort);
                sort.filter(|sort| *sort != Sort::Item).unwrap_or(Sort::Unknown)
            }
            Expr::Tuple(tuple) if tuple.elems.iter().any(is_mutable) => Sort::MaybeMutable,
            Expr::MethodCall(call) => match &*call.method.to_string() {
                name if name.contains("_mut") => Sort::MaybeMutable,
                "unwrap" | "expect" | "rev" | "skip" | "take" => self.sort_of(&call.receiver),
                "zip" | "enumerate" | "step_by"
                    if call.args.iter().chain([&*call.receiver]).any(is_mutable) =>
                {
                    Sort::MaybeMutable
                }
                _ => Sort::Unknown,
            },
            _ => Sort::Unknown,
        }
    }

    /// Notes which of `pattern`'s variables seem to be `Mapped`.
    fn note_mapped(&mut self, pattern: &Pat, ty: Option<&syn::Type>, value: Option<&Expr>) {
        match (pattern, value.map(bare)) {
            (Pat::Type(typed), _) => self.note_mapped(&typed.pat, Some(&typed.ty), value),
            (Pat::Tuple(parts), Some(Expr::Tuple(values))) => zip(&parts.elems, &values.elems)
                .for_each(|(it, value)| self.note_mapped(it, None, Some(value))),
            (Pat::Ident(name), value) => {
                let variable = id_of(&name.attrs).and_then(|id| self.tree.variables.get_mut(&id));
                variable.into_iter().for_each(|variable| variable.is_mapped = variable::is_mapped(ty, value));
            }
            _ => {}
        }
    }

    /// Notes from which place each of `pattern`'s variables seems to borrow with `&mut`.
    fn note_borrows(&mut self, pattern: &Pat, value: &Expr) {
        let parts = if let Pat::Tuple(tuple) = pattern { Vec::from_iter(&tuple.elems) } else { Vec::new() };
        match (bare(value), &parts[..]) {
            _ if let Some(place) = Place::of(value) => {
                let ids = bindings(pattern).into_iter().filter_map(|name| id_of(&name.attrs));
                let borrowers = ids.filter(|id| self.tree.variables[id].sort.may_lend_mutably());
                self.tree.borrowed_from.extend(Vec::from_iter(borrowers.map(|id| (id, place.clone()))));
            }
            (Expr::Tuple(values), [_, ..]) => {
                parts.iter().zip(&values.elems).for_each(|(part, value)| self.note_borrows(part, value))
            }
            (Expr::MethodCall(call), [first, second]) if call.method == "zip" => {
                self.note_borrows(first, &call.receiver);
                call.args.iter().for_each(|other| self.note_borrows(second, other));
            }
            (Expr::MethodCall(call), [_, item]) if call.method == "enumerate" => {
                self.note_borrows(item, &call.receiver)
            }
            (
                Expr::MethodCall(syn::ExprMethodCall { receiver: inner, .. })
                | Expr::Reference(syn::ExprReference { expr: inner, .. })
                | Expr::Index(syn::ExprIndex { expr: inner, .. })
                | Expr::Unary(syn::ExprUnary { expr: inner, .. }),
                _,
            ) => self.note_borrows(pattern, inner),
            _ => {}
        }
    }

    /// Adds a node, and returns what stands for it.
    fn add(&mut self, id: Id, node: Node, span: Span, mut attrs: Vec<Attribute>) -> Expr {
        self.tree.nodes.insert(id, node);
        attrs.push(tag(id));
        Expr::Infer(syn::ExprInfer { attrs, underscore_token: syn::Token![_](span) })
    }

    /// Replaces `expr` with a node. Code under a malformed directive is dropped, as it would give more errors.
    fn replace(
        &mut self,
        expr: &mut Expr,
        span: Span,
        parse: impl FnOnce(&mut Self, Id, Expr) -> Result<Node>,
    ) {
        let others = attributes_mut(expr)
            .map_or(Vec::new(), |all| Vec::from_iter(all.extract_if(.., |it| Kind::of(it).is_none())));
        let id = self.next_id();
        match parse(self, id, std::mem::replace(expr, block(Vec::new()))) {
            Ok(node) => *expr = self.add(id, node, span, others),
            Err(error) => {
                self.tree.nodes.split_off(&id);
                self.errors.push(error);
            }
        }
    }

    /// Resolves the variables in a clause, and reports those that there are not.
    fn resolve<T>(&mut self, items: &mut Vec<T>, place_of: impl Fn(&mut T) -> &mut Place) {
        items.retain_mut(|item| {
            let place = place_of(item);
            place.variable = self.local_variable(&place.root).unwrap_or(0);
            if place.variable == 0 {
                let message = format!("there is no local variable or parameter `{}` here", place.root);
                self.errors.at(place.span(), message);
            }
            place.variable != 0
        });
    }

    fn construct(&mut self, directive: Result<Directive>, expr: &mut Expr) {
        let Some(Directive { kind, span, arguments }) = self.errors.keep(directive) else { return };
        self.replace(expr, span, |this, id, mut body| {
            let mut clauses = Clauses::parse(kind, arguments)?;
            this.resolve(&mut clauses.maps, |map| &mut map.item.place);
            this.resolve(&mut clauses.reductions, |reduction| &mut reduction.item.place);
            this.resolve(&mut clauses.device_pointers, |place| place);
            this.resolve(&mut clauses.disjoint, |place| place);
            this.resolve(&mut clauses.guarded, |place| place);
            clauses.reductions.iter_mut().for_each(|reduction| this.visit_expr_mut(&mut reduction.expr));
            let mut evaluated = Vec::new();
            for expr in clauses.expressions_mut() {
                this.visit_expr_mut(expr);
                evaluated.push(expr.clone());
            }

            let context = this.context;
            this.context.construct = Some(id);
            this.visit_expr_mut(&mut body);
            this.context = context;
            let statements = match &body {
                Expr::Block(syn::ExprBlock { attrs, label: None, block }) if attrs.is_empty() => {
                    block.stmts.clone()
                }
                _ => vec![Stmt::Expr(body.clone(), None)],
            };
            let nest = match kind {
                Kind::Teams(Teams::Parallel) | Kind::Combined(Teams::Parallel) => Nest::of_block(&statements),
                _ if kind.is_parallel() => Nest::of_loop(kind, span, &clauses, &body)?,
                _ => Nest::of_block(&[]),
            };
            let construct = Construct { id, kind, span, clauses, evaluated, statements, nest, context };
            Ok(Node::Construct(Box::new(construct)))
        });
    }

    fn atomic(&mut self, span: Span, expr: &mut Expr, parse: impl FnOnce(&Expr) -> Result<Atomic>) {
        self.replace(expr, span, |this, _, mut statement| {
            this.undirected(&mut statement);
            let atomic = parse(&statement)?;
            atomic.target.check_is_local(&this.tree)?;
            Ok(Node::Atomic(Box::new(atomic)))
        });
    }

    fn unroll(&mut self, directive: &Directive, expr: &mut Expr) -> Result<()> {
        let (Expr::ForLoop(syn::ExprForLoop { body, .. }) | Expr::While(syn::ExprWhile { body, .. })) = expr
        else {
            return Err(Error::new(directive.span, "`unroll` stands on a `for` loop"));
        };
        let arguments = directive.arguments.clone();
        let count = if arguments.is_empty() { parse_quote!(0) } else { syn::parse2(arguments)? };
        let id = self.next_id();
        let marker = self.add(id, Node::Unroll(count), directive.span, Vec::new());
        body.stmts.insert(0, Stmt::Expr(marker, Some(Default::default())));
        Ok(())
    }

    fn local_directive(&mut self, directive: &Directive, local: &mut Local) -> Result<()> {
        let span = directive.span;
        match (directive.kind, &mut local.init) {
            (Kind::TeamShared, None)
                if matches!(local.pat, Pat::Type(_)) && directive.arguments.is_empty() =>
            {
                let id = self.next_id();
                let expr = Box::new(self.add(id, Node::TeamShared(span), span, Vec::new()));
                local.init = Some(syn::LocalInit { eq_token: Default::default(), expr, diverge: None });
            }
            (Kind::TeamShared, _) => {
                let message = "write `#[team_shared] let name: Shared<T>;`, with a type and no value";
                return Err(Error::new(span, message));
            }
            (Kind::Atomic, Some(init)) => {
                self.atomic(span, &mut init.expr, |value| Atomic::of_let(directive, value))
            }
            (kind, _) => {
                let message =
                    format!("`{}` cannot stand on a `let`: put it after the `=`, on the block", kind.name());
                return Err(Error::new(span, message));
            }
        }
        Ok(())
    }

    fn undirected(&mut self, expr: &mut Expr) {
        use Expr::*;
        if let Assign(_) | Async(_) | Binary(_) | Call(_) | Cast(_) | Closure(_) | Continue(_) | Field(_)
        | Index(_) | MethodCall(_) | Range(_) | Return(_) = expr
            && Place::unresolved(expr).is_none()
        {
            let id = self.next_id();
            attributes_mut(expr).expect("all of these have attributes").push(tag(id));
        }
        match expr {
            Path(path) => {
                let name = path.path.get_ident().filter(|_| path.qself.is_none());
                path.attrs.extend(name.and_then(|name| self.look_up(name)).map(tag));
            }
            ForLoop(each) => {
                self.visit_expr_mut(&mut each.expr);
                self.scoped(|this| {
                    this.context.loops += 1;
                    this.bind(&mut each.pat, this.sort_of(&each.expr), IRREFUTABLE);
                    this.note_borrows(&each.pat, &each.expr);
                    this.visit_block_mut(&mut each.body);
                });
            }
            While(_) | Loop(_) => self.scoped(|this| {
                this.context.loops += 1;
                visit_mut::visit_expr_mut(this, expr);
            }),
            Closure(closure) => self.scoped(|this| {
                this.context.closures += 1;
                this.context.is_async |= closure.asyncness.is_some();
                closure.inputs.iter_mut().for_each(|input| this.bind(input, Sort::Unknown, IRREFUTABLE));
                this.visit_expr_mut(&mut closure.body);
            }),
            Async(future) => self.scoped(|this| {
                this.context.is_async = true;
                this.visit_block_mut(&mut future.block);
            }),
            Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&mut test.pat, self.sort_of(&test.expr), REFUTABLE);
            }
            If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Match(choice) => {
                self.visit_expr_mut(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.scoped(|this| {
                        this.bind(&mut arm.pat, this.sort_of(&choice.expr), REFUTABLE);
                        arm.guard.iter_mut().for_each(|(_, guard)| this.visit_expr_mut(guard));
                        this.visit_expr_mut(&mut arm.body);
                    });
                }
            }
            Macro(syn::ExprMacro { mac, .. }) => {
                let (mac, span) = (mac.clone(), mac.path.span());
                self.replace(expr, span, |this, _, _| Ok(Node::Macro(Box::new(MacroCall::parse(this, mac)))));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

fn take_directives(expr: &mut Expr, is_wanted: impl Fn(Kind) -> bool) -> Vec<Attribute> {
    let is_taken = |attribute: &mut Attribute| Kind::of(attribute).is_some_and(&is_wanted);
    attributes_mut(expr).map_or(Vec::new(), |all| all.extract_if(.., is_taken).collect())
}

/// syn gives `#[atomic] x[i] += 1` to `x[i]`, and `#[target] { .. }?` to the `?`.
fn place_directives(expr: &mut Expr) {
    if let Expr::Assign(syn::ExprAssign { attrs, left, .. })
    | Expr::Binary(syn::ExprBinary { attrs, left, .. }) = expr
    {
        attrs.extend(take_directives(left, |kind| kind == Kind::Atomic));
    }
    if matches!(expr, Expr::Try(_) | Expr::MethodCall(_)) {
        let moved = take_directives(expr, |kind| kind != Kind::Atomic);
        if let Expr::Try(syn::ExprTry { expr: inner, .. })
        | Expr::MethodCall(syn::ExprMethodCall { receiver: inner, .. }) = expr
        {
            attributes_mut(inner).into_iter().for_each(|all| all.extend(moved.clone()));
        }
    }
}

impl VisitMut for Parser<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        place_directives(expr);
        let mut take = |is_wanted: fn(Kind) -> bool| Directive::take(attributes_mut(expr)?, is_wanted);
        if let Some(directive) = take(Kind::is_construct) {
            return self.construct(directive, expr);
        }
        match take(|_| true).and_then(|directive| self.errors.keep(directive)) {
            None => self.undirected(expr),
            Some(directive @ Directive { kind: Kind::Atomic, span, .. }) => {
                self.atomic(span, expr, |statement| Atomic::of_statement(&directive, statement));
            }
            Some(directive @ Directive { kind: Kind::Unroll, .. }) => {
                let outcome = self.unroll(&directive, expr);
                self.errors.keep(outcome);
                self.visit_expr_mut(expr);
            }
            Some(directive) => self.errors.at(directive.span, "`team_shared` stands on a `let`"),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| {
            // An item is in scope in all of its block.
            for stmt in &mut block.stmts {
                match stmt {
                    Stmt::Item(Item::Const(it)) => {
                        it.attrs.push(tag(this.declare(&it.ident, false, Sort::Item)))
                    }
                    Stmt::Item(
                        Item::Fn(syn::ItemFn { sig: Signature { ident, .. }, .. })
                        | Item::Static(syn::ItemStatic { ident, .. })
                        | Item::Struct(syn::ItemStruct {
                            ident,
                            fields: syn::Fields::Unit | syn::Fields::Unnamed(_),
                            ..
                        }),
                    ) => _ = this.declare(ident, false, Sort::Item),
                    _ => {}
                }
            }
            block.stmts.iter_mut().for_each(|stmt| this.visit_stmt_mut(stmt));
        });
    }

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        if let Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) = stmt {
            let mut call = Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: mac.clone() });
            if attrs.iter().any(|attribute| Kind::of(attribute).is_some()) {
                call = block(vec![Stmt::Expr(call, Some(Default::default()))]);
            }
            *attributes_mut(&mut call).expect("a macro or a block") = std::mem::take(attrs);
            *stmt = Stmt::Expr(call, *semi_token);
        }
        visit_mut::visit_stmt_mut(self, stmt);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        while let Some(directive) = Directive::take(&mut local.attrs, |_| true) {
            let outcome = directive.and_then(|directive| self.local_directive(&directive, local));
            self.errors.keep(outcome);
        }
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        let sort = local.init.as_ref().map_or(Sort::Unknown, |init| self.sort_of(&init.expr));
        self.bind(&mut local.pat, sort, local.init.as_ref().is_some_and(|init| init.diverge.is_some()));
        local.init.iter().for_each(|init| self.note_borrows(&local.pat, &init.expr));
        self.note_mapped(&local.pat, None, local.init.as_ref().map(|init| &*init.expr));
    }

    /// Items see no locals. A constant's value may be part of an index.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Const(constant) = item {
            self.visit_expr_mut(&mut constant.expr);
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_path_mut(&mut self, _: &mut syn::Path) {}

    fn visit_attributes_mut(&mut self, _: &mut Vec<Attribute>) {}

    fn visit_angle_bracketed_generic_arguments_mut(&mut self, _: &mut syn::AngleBracketedGenericArguments) {}
}

/// The tree of a function, and its errors.
#[cfg(test)]
pub fn source(source: &str) -> (Tree, Errors) {
    let mut item = syn::parse_str::<syn::ItemFn>(source).unwrap();
    let mut errors = Errors::default();
    let target = Directive::take(&mut item.attrs, |_| true).map(Result::unwrap);
    (function(&item.sig, &mut item.block, target.as_ref(), &mut errors), errors)
}
