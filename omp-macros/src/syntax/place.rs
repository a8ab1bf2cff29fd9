//! A variable, or a field of one: the unit that is captured and mapped.

use super::{Id, bare, id_of};
use proc_macro2::Span;
use quote::format_ident;
use std::fmt;
use syn::{Expr, Ident, Member, ext::IdentExt};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub root: Ident,
    /// The variable that `root` names, or 0 until that is known.
    pub variable: Id,
    pub fields: Vec<Member>,
}

impl Place {
    /// The place that `expr` is, if it starts at a name that the parser has resolved.
    pub fn of(expr: &Expr) -> Option<Place> {
        Place::unresolved(expr).filter(|place| place.variable != 0)
    }

    /// As `of`, for any name.
    pub fn unresolved(expr: &Expr) -> Option<Place> {
        match bare(expr) {
            Expr::Path(path) if path.qself.is_none() => {
                let root = path.path.get_ident()?.clone();
                Some(Place { root, variable: id_of(&path.attrs).unwrap_or(0), fields: Vec::new() })
            }
            Expr::Field(field) => {
                let mut place = Place::unresolved(&field.base)?;
                place.fields.push(field.member.clone());
                Some(place)
            }
            _ => None,
        }
    }

    /// The variable that it is, or is part of.
    pub fn whole(&self) -> Place {
        Place { fields: Vec::new(), ..self.clone() }
    }

    pub fn overlaps(&self, other: &Place) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Whether `other` is this place or a part of it.
    pub fn contains(&self, other: &Place) -> bool {
        self.variable == other.variable && self.root == other.root && other.fields.starts_with(&self.fields)
    }

    pub fn span(&self) -> Span {
        self.root.span()
    }

    /// The local that stands for it in a kernel. A plain variable keeps its name, for rustc's messages.
    pub fn local(&self) -> Ident {
        if self.fields.is_empty() && self.root != "self" {
            return self.root.clone();
        }
        format_ident!("__omp_{}", self.to_string().replace('_', "_0").replace('.', "_1"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root.unraw())?;
        self.fields.iter().try_for_each(|field| match field {
            Member::Named(name) => write!(f, ".{}", name.unraw()),
            Member::Unnamed(index) => write!(f, ".{}", index.index),
        })
    }
}

/// The places in `places` that lie in no other, in the order of their first appearance.
pub fn outermost<'a>(places: impl Iterator<Item = &'a Place> + Clone) -> Vec<Place> {
    let mut kept: Vec<Place> = Vec::new();
    for place in places.clone() {
        if !kept.contains(place) && !places.clone().any(|other| other != place && other.contains(place)) {
            kept.push(place.clone());
        }
    }
    kept
}
