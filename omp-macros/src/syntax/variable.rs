//! What a variable's declaration says of it.

use super::is_among;
use quote::ToTokens;
use syn::{Expr, Generics, Path, Type, TypeGroup, TypeReference};

pub struct Variable {
    pub is_mut: bool,
    pub sort: Sort,
    /// How many scopes are around its declaration.
    pub scopes: usize,
    /// Whether it seems to be a `Mapped`, or a reference to one.
    pub is_mapped: bool,
}

/// Whether a declaration's type, or else its value, names `Mapped`.
pub fn is_mapped(ty: Option<&Type>, value: Option<&Expr>) -> bool {
    let names_it = |path: &Path| path.segments.iter().any(|segment| segment.ident == "Mapped");
    match (ty, value) {
        (Some(Type::Reference(TypeReference { elem, .. }) | Type::Group(TypeGroup { elem, .. })), _) => {
            is_mapped(Some(elem), None)
        }
        (Some(Type::Path(ty)), _) => names_it(&ty.path),
        (None, Some(Expr::Call(call))) => {
            matches!(&*call.func, Expr::Path(function) if names_it(&function.path))
        }
        _ => false,
    }
}

/// What tokens say of a variable's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Unknown,
    SharedReference,
    MutableReference,
    /// It comes from something whose name ends in `_mut`, and so may be or hold one.
    MaybeMutable,
    Function,
    /// A `const`, a `fn` or another item. It hides the variables of its name, and is never captured.
    Item,
}

impl Sort {
    pub fn may_lend_mutably(self) -> bool {
        matches!(self, Sort::MutableReference | Sort::MaybeMutable)
    }

    pub fn of_type(ty: &Type, generics: &Generics) -> Sort {
        fn is_call(bounds: &impl ToTokens) -> bool {
            bounds.to_token_stream().into_iter().any(|word| is_among(&word, "Fn FnMut FnOnce"))
        }
        match ty {
            Type::Group(group) => Sort::of_type(&group.elem, generics),
            Type::Paren(paren) => Sort::of_type(&paren.elem, generics),
            Type::Reference(reference) if reference.mutability.is_some() => Sort::MutableReference,
            Type::Reference(_) => Sort::SharedReference,
            Type::BareFn(_) => Sort::Function,
            Type::ImplTrait(bounds) if is_call(bounds) => Sort::Function,
            Type::Path(path) => {
                let declared =
                    generics.type_params().filter(|parameter| path.path.is_ident(&parameter.ident));
                let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
                let added = predicates.filter_map(|predicate| match predicate {
                    syn::WherePredicate::Type(it) if it.bounded_ty == *ty => Some(&it.bounds),
                    _ => None,
                });
                let mut bounds = declared.map(|parameter| &parameter.bounds).chain(added);
                if bounds.any(is_call) { Sort::Function } else { Sort::Unknown }
            }
            _ => Sort::Unknown,
        }
    }
}
