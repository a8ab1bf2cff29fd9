//! Describes where the pointers are in each type that a program maps.
//!
//! For each such type the runtime instantiates a function that calls a marker with the type's id. That function's
//! debug information holds the whole type: offsets, variants and their tags, and the names of a closure's captures.

mod describe;
mod refusal;
mod types;

use crate::{
    analysis::calls::{self, mentions},
    diagnostic::{Diagnostic, Span},
    llvm::{self, Frame, Module, Value},
    symbol,
};
use describe::Describer;
use omp_abi::{
    shape::{Root, Shapes, demand},
    symbol,
};
use std::collections::HashSet;
use types::Type;

pub const MARKER: &str = symbol!(shape);

/// Adds the types that `module` marks to `shapes`, and returns the errors for those that do not map.
pub fn gather(module: &Module<'_>, shapes: &mut Shapes) -> Vec<Diagnostic> {
    let (mut describer, mut errors) = (Describer::new(&mut shapes.all), Vec::new());
    for call in module.calls_to(MARKER) {
        let Some((ty, id, demand)) = read(call) else {
            let message = format!("cannot read the type in `{}`", symbol::demangle(&call.function().name()));
            let help = format!("update omp-offload for LLVM {}, or report this", llvm::version());
            return vec![Diagnostic::error(message).help(help)];
        };
        match describer.root(&ty, demand == demand::NO_POINTERS) {
            Ok(shape) => shapes.roots.push(Root { id, shape }),
            Err(_) if demand == demand::NOTHING => {}
            Err(refusal) => {
                let sites = sites(call.function());
                errors.extend(sites.is_empty().then(|| refusal.report(&ty, None)));
                errors.extend(sites.into_iter().map(|(span, name)| refusal.report(&ty, name).at(Some(span))));
            }
        }
    }
    shapes.roots.sort_by_key(|root| root.id);
    shapes.roots.dedup_by_key(|root| root.id);
    errors
}

/// The type, its id and the demand on it. A `TypeId` is a constant with two halves, each cast to a pointer.
fn read(marker: Value) -> Option<(Type, u128, u8)> {
    let ty = Type::argument_of(&marker.function().subprogram()?, "T")?;
    let [id, demand] = marker.arguments()[..] else { return None };
    let half = |half: &Value| half.operands().first()?.as_u64().map(u128::from);
    let [low, high] = &id.is_constant_variable().then(|| id.initializer())??.operands()[..] else {
        return None;
    };
    Some((ty, half(high)? << 64 | half(low)?, demand.as_u64()? as u8))
}

/// The nearest places in the user's code that lead to `marking`, each with the variable that a directive maps there.
fn sites(marking: Value) -> Vec<(Span, Option<String>)> {
    let path = |function: &str| symbol::shorten(&symbol::demangle(function));
    let is_users = |frame: &Frame| {
        let is_ours = ["omp", "omp_runtime"].contains(&symbol::crate_of(&path(&frame.function)));
        calls::is_users(frame) && !is_ours && !frame.file.contains("omp-runtime")
    };
    let (mut sites, mut seen, mut queue) = (Vec::new(), HashSet::new(), vec![marking]);
    while let Some(function) = queue.pop() {
        for mention in mentions(function) {
            let frames = mention.frames();
            let Some(user) = frames.iter().position(is_users) else {
                queue.extend(Some(mention.function()).filter(|&caller| seen.insert(caller)));
                continue;
            };
            // A directive gives its call into the runtime the span of the variable.
            let callee =
                frames[..user].last().map_or_else(|| function.name(), |frame| frame.function.clone());
            let (span, callee) = (Span::from(&frames[user]), path(&callee));
            let is_variable = callee.contains("omp_runtime::construct::") && !callee.ends_with("::result");
            let name = span.variable().filter(|_| is_variable);
            sites.push((span, name));
        }
    }
    sites
}
