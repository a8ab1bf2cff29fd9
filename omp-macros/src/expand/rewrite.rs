//! The walk that copies the user's code, with the stand-ins and the edits of the constructs around it.

use super::{
    Expander, Owner,
    checks::escaped,
    emit,
    footprint::if_sampled,
    hidden_writes::argument_local,
    is_offload, local,
    proxy::{IndexEdit, edit_index, projection},
};
use crate::{
    analysis::{Taken, moved_by, reduction::Statement},
    model::Plan,
    syntax::{
        Construct, Grammar, Id, Kind, MacroCall, Node, Place, Sort, attributes, attributes_mut, bare,
        bindings, id_of, is_tag, map_words, span_of, untagged,
    },
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use std::hash::{DefaultHasher, Hash, Hasher};
use syn::{
    Attribute, Expr, Ident, Item, Pat, Stmt,
    visit_mut::{self, VisitMut},
};

/// A local that stands for a variable.
#[derive(Clone)]
pub(super) struct StandIn {
    pub place: Place,
    pub local: Ident,
    pub access: Access,
}

impl StandIn {
    /// The usual one, whose local has the variable's own name where that can be.
    pub fn of(place: &Place, access: Access) -> StandIn {
        StandIn { place: place.clone(), local: place.local(), access }
    }

    /// A last use. A macro could hide a `move` closure, which would write the variable and not a copy. It takes the
    /// stand-in, so this then does not compile.
    pub fn last_use(&self) -> TokenStream {
        let local = &self.local;
        quote!(let _ = &#local;)
    }
}

/// What a variable's uses become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// `local`
    Itself,
    /// `(*local)`
    Dereferenced,
    /// `(*local)` for a `&mut`, which cannot be moved out of there: where it is passed on, `&mut **local`.
    Lent,
    /// `(&*local)`
    Reborrowed,
    /// `(**local)`: see [`Expander::explain_writes`].
    Shared,
}

/// A change to the expression, or the variable, with some id.
#[derive(Clone)]
pub(super) enum Edit<'m> {
    Index(IndexEdit),
    /// Evaluates an expression only if its `samples`, an `Option`, give nothing for the method `recall` at `point`.
    Recall {
        samples: TokenStream,
        recall: TokenStream,
        point: TokenStream,
    },
    /// Keeps a loop's counter under a name that nothing can hide.
    Counter,
    /// Checks the ends of a range against these `Option`s, for the variable of this name.
    CheckRange([Option<TokenStream>; 2], String),
    /// Calls `len` or its like on a proxy.
    Measure,
    /// Makes an `atomic` work on a proxy.
    Shared,
    /// Runs a `critical` block under the lock of this construct, with these of its variables.
    Lock(Id, &'m [usize]),
    /// Folds a statement's operands into this partial result, by reference if they are an operator's.
    Push {
        statement: &'m Statement,
        partial: Ident,
        is_operator: bool,
    },
    /// Gives a `return` the type of a `fallible` function.
    ReturnOk,
    Replace(TokenStream),
}

/// The local of [`Edit::Counter`].
pub(super) fn counter(variable: Id) -> Ident {
    local("counter", variable)
}

impl<'m> Expander<'m> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        self.visit_expr_mut(&mut expr);
        expr
    }

    pub(super) fn statements(&mut self, statements: &[Stmt]) -> TokenStream {
        let mut statements = statements.to_vec();
        statements.iter_mut().for_each(|stmt| self.visit_stmt_mut(stmt));
        quote!(#(#statements)*)
    }

    /// A loop's pattern, and the statements that keep its counters.
    pub(super) fn pattern(&mut self, pattern: &Pat) -> (Pat, TokenStream) {
        let mut keep = TokenStream::new();
        for (id, name) in bindings(pattern).into_iter().filter_map(|it| Some((id_of(&it.attrs)?, &it.ident)))
        {
            if self.edits_of(id).iter().any(|edit| matches!(edit, Edit::Counter)) {
                let local = counter(id);
                keep.extend(quote!(let #local = ::omp::__private::Integer::wide(#name);));
            }
        }
        let mut pattern = pattern.clone();
        self.visit_pat_mut(&mut pattern);
        (pattern, keep)
    }

    pub(super) fn edits_of(&self, id: Id) -> Vec<Edit<'m>> {
        self.edits.iter().filter(|(edited, _)| *edited == id).map(|(_, edit)| edit.clone()).collect()
    }

    fn stand_in(&self, place: &Place) -> Option<&StandIn> {
        self.stand_ins.iter().rev().find(|stand_in| stand_in.place.contains(place))
    }

    /// How the code here names `place`. The tokens lie where it did, so that panics and errors point there.
    pub(super) fn place(&self, place: &Place) -> TokenStream {
        let Place { root, fields, .. } = place;
        let span = place.span();
        let Some(StandIn { place: whole, local, access }) = self.stand_in(place) else {
            return quote!(#root #(.#fields)*);
        };
        // A use keeps its own hygiene. If that makes it another variable, it is not captured, which rustc reports.
        let mut local = if local == root { root } else { local }.clone();
        local.set_span(local.span().located_at(span));
        let rest = &fields[whole.fields.len()..];
        match access {
            Access::Itself if local == *root => quote!(#local #(.#rest)*),
            Access::Itself => quote_spanned!(span=> (#local) #(.#rest)*),
            Access::Dereferenced | Access::Lent => quote_spanned!(span=> (*#local) #(.#rest)*),
            Access::Shared => quote_spanned!(span=> (**#local) #(.#rest)*),
            Access::Reborrowed => quote_spanned!(span=> (&*#local) #(.#rest)*),
        }
    }

    /// The access to a variable that may be written through its stand-in.
    pub(super) fn exclusive_access(&self, place: &Place) -> Access {
        let is_reference = self.model.tree.variable(place).sort == Sort::MutableReference;
        if is_reference && place.fields.is_empty() { Access::Lent } else { Access::Dereferenced }
    }

    pub(super) fn access_to(&self, place: &Place) -> Option<Access> {
        self.stand_in(place).filter(|stand_in| stand_in.place == *place).map(|stand_in| stand_in.access)
    }

    /// `place`, where its value is passed on.
    fn passed(&self, place: &Place) -> TokenStream {
        let seen = self.place(place);
        let is_lent = self.access_to(place) == Some(Access::Lent);
        if is_lent { quote_spanned!(place.span()=> &mut *#seen) } else { seen }
    }

    fn pass_on(&self, value: &mut Expr) {
        if let Some(place) = Place::of(value).filter(|place| self.access_to(place) == Some(Access::Lent)) {
            *value = Expr::Verbatim(self.passed(&place));
        }
    }

    fn pass_argument(&self, value: &mut Expr) {
        let Some(place) = Place::of(value).filter(|place| self.access_to(place) == Some(Access::Shared))
        else {
            return self.pass_on(value);
        };
        let mut local = argument_local(&self.stand_in(&place).expect("it has an access").local);
        local.set_span(local.span().located_at(place.span()));
        *value = Expr::Verbatim(quote_spanned!(place.span()=> **#local));
    }

    /// A `move` closure would take the stand-ins. So it is given what it would take of their variables.
    fn move_into(&mut self, closure: &Expr) -> TokenStream {
        let mut lets = TokenStream::new();
        for (place, taken) in moved_by(self.model.tree, closure) {
            if self.stand_in(&place).is_none() {
                continue;
            }
            let local = self.fresh("moved");
            let seen = self.place(&place);
            let span = place.span();
            self.has_moved |= taken == Taken::ByValue;
            let (value, access) = match taken {
                Taken::ByValue => (self.passed(&place), Access::Itself),
                Taken::ThroughSelf => (quote_spanned!(span=> &mut #seen), self.exclusive_access(&place)),
                Taken::Read => {
                    let strategy = emit::dispatch(quote!(Move), &seen);
                    (quote_spanned!(span=> #strategy.take(&#seen)), Access::Dereferenced)
                }
            };
            lets.extend(quote!(#[allow(unused_mut)] let mut #local = #value;));
            self.stand_ins.push(StandIn { place, local, access });
        }
        lets
    }

    fn node(&mut self, id: Id, node: &'m Node) -> TokenStream {
        match node {
            Node::Construct(construct) => {
                let was_in_construct = std::mem::replace(&mut self.is_in_construct, true);
                let allowed = emit::allowed_lints();
                let code = self.scoped(|this| this.construct(construct));
                self.is_in_construct = was_in_construct;
                quote!({ #allowed { #code } })
            }
            Node::Atomic(atomic) => self.atomic(id, atomic),
            Node::Macro(call) => self.macro_call(call),
            Node::Unroll(count) => quote!(::omp::__private::unroll::<{ #count }>()),
            Node::TeamShared(span) => {
                let mut hasher = DefaultHasher::new();
                let at = span.unwrap();
                (at.file(), at.line(), at.column(), id).hash(&mut hasher);
                let key = hasher.finish();
                quote_spanned!(*span=> ::omp::Shared::declare::<#key>())
            }
        }
    }

    fn construct(&mut self, construct: &'m Construct) -> TokenStream {
        match (&self.model.plans[&construct.id], construct.kind) {
            (Plan::Parallel(body), Kind::ParallelFor) => self.parallel_for(body),
            (Plan::Parallel(body), Kind::Teams(teams)) => self.kernel(teams, body),
            (Plan::Parallel(body), Kind::Combined(teams)) => {
                let entry = self.enter_region(construct);
                emit::around(construct, &entry, &self.kernel(teams, body))
            }
            (Plan::Scope(kept), Kind::TargetData) => self.target_data(construct, kept),
            (Plan::Critical, _) => self.critical(construct),
            _ => {
                let entry = self.enter_region(construct);
                emit::around(construct, &entry, &self.target_body(construct, None))
            }
        }
    }

    fn macro_call(&mut self, call: &MacroCall) -> TokenStream {
        let mut parts = Vec::from_iter(call.expressions.iter().map(|expr| self.expr(expr)));
        let is_same = |(part, written): (&Expr, &Expr)| *part == untagged(written);
        let mut written = call.written.clone();
        let text = written.tokens.to_string();
        match &call.grammar {
            // The macro may quote its arguments.
            _ if parts.iter().zip(&call.expressions).all(is_same) => {}
            Grammar::Inert => {}
            Grammar::Matches(pattern) => {
                let value = &parts[0];
                let guard = parts.get(1).into_iter();
                written.tokens = quote!(#value, #pattern #(if #guard)*);
            }
            Grammar::Words => {
                let mut parts = parts.iter();
                written.tokens = map_words(written.tokens, &mut |_| parts.next().to_token_stream());
            }
            Grammar::List { implicit } => {
                let values = parts.split_off(parts.len() - implicit.len());
                let named = implicit.iter().zip(values.iter().zip(&call.expressions[parts.len()..]));
                let named = named
                    .filter(|(_, pair)| !is_same(*pair))
                    .map(|(name, (value, _))| quote!(, #name = #value));
                written.tokens = quote!(#(#parts),* #(#named)*);
            }
        }
        // A bare `assert!` gets its message now, so that it quotes the user's words and not the rewritten ones.
        if let ("assert" | "debug_assert", Grammar::List { .. }, [condition], true) =
            (&*call.name(), &call.grammar, &parts[..], self.is_in_construct)
        {
            let message = format!("assertion failed: {}", escaped(text.trim_end_matches(',')));
            written.tokens = quote!(#condition, #message);
        }
        written.into_token_stream()
    }

    /// What replaces all of `expr`, if anything does.
    fn replacement(&mut self, expr: &Expr, edits: &[Edit<'m>]) -> Option<TokenStream> {
        if let Some(place) = Place::of(expr) {
            return self.stand_in(&place).is_some().then(|| self.place(&place));
        } else if let Some(node) = self.model.tree.node(expr) {
            return Some(self.node(id_of(attributes(expr))?, node));
        }
        Some(match (edits.iter().rfind(|edit| !matches!(edit, Edit::Recall { .. }))?, expr) {
            (Edit::Replace(tokens), _) => tokens.clone(),
            (Edit::Push { statement, partial, is_operator }, _) => {
                let index = statement.index.as_ref().map(|index| self.expr(index));
                let pushes = statement.steps.iter().map(|step| {
                    let operand = self.expr(&step.operand);
                    let index = index.iter();
                    // A function takes the type itself, from which `e.into()` may be inferred.
                    let operand = match is_operator {
                        true => quote!(::omp::__private::operand(#operand)),
                        false => quote!(#operand),
                    };
                    quote_spanned!(statement.span=> #partial.push(#operand #(, #index)*);)
                });
                quote!({ #(#pushes)* })
            }
            // By its path, as a method of the user's with this name must not get the proxy.
            (Edit::Measure, Expr::MethodCall(syn::ExprMethodCall { receiver, method, .. })) => {
                let proxy = self.expr(receiver);
                let span = span_of(receiver);
                let storage = quote_spanned!(span=> #proxy.__omp_storage());
                match &*method.to_string() {
                    "len" => quote_spanned!(span=> ::omp::__private::Extent::extent(#storage)),
                    "is_empty" => quote_spanned!(span=> (::omp::__private::Extent::extent(#storage) == 0)),
                    _ => {
                        quote_spanned!(span=> ::omp::__private::Measure::<::omp::__private::measures::#method>::measure(#storage))
                    }
                }
            }
            _ => return None,
        })
    }

    /// `x[i]`, if `expr` is `x[i].a.b` and the index is to take in just those fields.
    fn without_projected_fields(&self, expr: &Expr) -> Option<Expr> {
        let (mut base, mut fields) = (expr, 0);
        while let Expr::Field(field) = base {
            (base, fields) = (bare(&field.base), fields + 1);
        }
        let edits = self.edits_of(id_of(attributes(base)).filter(|_| fields > 0)?);
        let mut element = projection(&edits).filter(|(count, _)| *count == fields).map(|_| base.clone())?;
        attributes_mut(&mut element)?.extend_from_slice(attributes(expr));
        Some(element)
    }

    fn descend(&mut self, expr: &mut Expr) {
        match expr {
            Expr::ForLoop(each) => {
                // A method call reborrows a `&mut`, where the loop itself would move it.
                if let Some(place) = Place::of(&each.expr)
                    .filter(|it| matches!(self.access_to(it), Some(Access::Dereferenced | Access::Shared)))
                {
                    let source = self.place(&place);
                    *each.expr = Expr::Verbatim(quote!(#source.into_iter()));
                }
                self.pass_on(&mut each.expr);
                let (_, counters) = self.pattern(&each.pat);
                // A `Verbatim` item prints as it is.
                each.body.stmts.insert(0, Stmt::Item(Item::Verbatim(counters)));
            }
            Expr::Call(syn::ExprCall { args, .. }) | Expr::MethodCall(syn::ExprMethodCall { args, .. }) => {
                args.iter_mut().for_each(|it| self.pass_argument(it))
            }
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter_mut().for_each(|it| self.pass_on(it))
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

/// Makes a change to an expression whose parts have been expanded.
fn apply(edit: &Edit, expr: &mut Expr) {
    match (edit, expr) {
        (Edit::Recall { samples, recall, point }, call) => {
            let recalled = if_sampled(samples.clone(), quote!(#recall(#point)), emit::optional(None::<Expr>));
            *call = Expr::Verbatim(quote!((match #recalled {
                ::core::option::Option::Some(__omp_value) => __omp_value,
                ::core::option::Option::None => #call,
            })))
        }
        (Edit::CheckRange(expected, name), Expr::Range(range)) => {
            for (bound, expected) in [&mut range.start, &mut range.end].into_iter().zip(expected) {
                if let (Some(bound), Some(expected)) = (bound, expected) {
                    let span = span_of(bound);
                    let checked =
                        quote_spanned!(span=> ::omp::__private::checked_bound(#bound, #expected, #name));
                    **bound = Expr::Verbatim(checked);
                }
            }
        }
        (Edit::ReturnOk, Expr::Return(jump)) => {
            let value = jump.expr.as_ref().map_or(quote!(()), |value| quote!(#value));
            jump.expr = Some(Box::new(Expr::Verbatim(quote!(::core::result::Result::Ok(#value)))));
        }
        _ => {}
    }
}

impl VisitMut for Expander<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(element) = self.without_projected_fields(expr) {
            *expr = element;
        }
        let edits = id_of(attributes(expr)).map_or(Vec::new(), |id| self.edits_of(id));
        if let Some(tokens) = self.replacement(expr, &edits) {
            let others = attributes(expr).iter().filter(|attribute| !is_tag(attribute));
            *expr = Expr::Verbatim(quote!(#(#others)* #tokens));
            edits.iter().for_each(|edit| apply(edit, expr));
        } else if matches!(expr, Expr::Closure(_) | Expr::Async(_)) && !self.stand_ins.is_empty() {
            self.scoped(|this| {
                let lets = this.move_into(expr);
                this.descend(expr);
                if !lets.is_empty() {
                    let others = attributes_mut(expr).map(std::mem::take).unwrap_or_default();
                    *expr = Expr::Verbatim(quote!(#(#others)* { #lets #expr }));
                }
            });
        } else {
            self.descend(expr);
            if let Expr::Index(index) = expr {
                edit_index(&edits, index);
            }
            edits.iter().for_each(|edit| apply(edit, expr));
        }
    }

    fn visit_local_init_mut(&mut self, init: &mut syn::LocalInit) {
        self.pass_on(&mut init.expr);
        visit_mut::visit_local_init_mut(self, init);
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        visit_mut::visit_field_value_mut(self, field);
        if !matches!(field.expr, Expr::Path(_)) {
            field.colon_token.get_or_insert_default();
        }
    }

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| !is_tag(attribute));
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        match item {
            Item::Const(constant) => self.visit_item_const_mut(constant),
            // With an attribute of its own, a nested function is expanded by that.
            Item::Fn(it) if !it.attrs.iter().any(|it| is_offload(it) || Kind::of(it).is_some()) => {
                self.errors.keep(super::function(
                    None,
                    &mut it.attrs,
                    &mut it.sig,
                    &mut it.block,
                    Owner::Unknown,
                ));
            }
            _ => {}
        }
    }
}
