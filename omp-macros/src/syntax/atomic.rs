//! The target of an `atomic` statement.

use super::{bare, place::Place};
use syn::{Expr, UnOp};

/// The macro that stands for an `atomic` statement's target until a construct claims it.
pub const ATOMIC_TARGET: &str = "__omp_atomic_target";

/// Splits an `atomic` target into its variable, its indices and the fields after them.
pub fn atomic_parts(target: &Expr) -> Option<(Place, Vec<Expr>, Vec<syn::Member>)> {
    if let Some(place) = Place::of(target) {
        return Some((place, Vec::new(), Vec::new()));
    }
    match bare(target) {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
            Some((Place::of(&unary.expr)?, Vec::new(), Vec::new()))
        }
        Expr::Index(index) => {
            let (place, mut indices, fields) = atomic_parts(&index.expr)
                .filter(|(_, indices, fields)| indices.len() < 2 && fields.is_empty())?;
            indices.push((*index.index).clone());
            Some((place, indices, fields))
        }
        Expr::Field(field) => {
            let (place, indices, mut fields) = atomic_parts(&field.base)?;
            fields.push(field.member.clone());
            Some((place, indices, fields))
        }
        _ => None,
    }
}
