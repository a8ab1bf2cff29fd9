//! The call graph, and the places in the source that calls come from.

use crate::{
    diagnostic::Span,
    llvm::{Kind, Value},
    symbol::Origin,
};
use std::collections::HashSet;

/// The instructions that mention `value`, also through constants and the initialisers of variables.
pub fn mentions(value: Value) -> Vec<Value> {
    let mut found = Vec::new();
    let mut seen = HashSet::from([value]);
    let mut queue = vec![value];
    while let Some(value) = queue.pop() {
        for user in value.users().into_iter().filter(|&user| seen.insert(user)) {
            match user.kind() {
                Kind::Instruction => found.push(user),
                Kind::Function => {}
                _ => queue.push(user),
            }
        }
    }
    found
}

/// The functions from which direct calls lead to one of `targets`.
pub fn callers(targets: impl IntoIterator<Item = Value>) -> HashSet<Value> {
    let mut found = HashSet::new();
    let mut queue: Vec<_> = targets.into_iter().collect();
    while let Some(function) = queue.pop() {
        queue
            .extend(function.calls().into_iter().map(Value::function).filter(|&caller| found.insert(caller)));
    }
    found
}

/// The innermost place in the user's own source that an instruction comes from.
pub fn user_span(instruction: Value) -> Option<Span> {
    instruction
        .frames()
        .iter()
        .find(|frame| frame.line != 0 && Origin::of(frame) == Origin::User)
        .map(Span::from)
}
