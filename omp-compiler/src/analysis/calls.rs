//! The call graph, and the places in the source that calls come from.

use super::reachable;
use crate::{
    diagnostic::Span,
    llvm::{Frame, Kind, Value},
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
    let direct = |function: Value| function.calls().into_iter().map(Value::function);
    reachable(targets.into_iter().flat_map(direct), direct)
}

/// Whether a frame is a line of the user's own source.
pub fn is_users(frame: &Frame) -> bool {
    frame.line != 0 && Origin::of(frame) == Origin::User
}

/// The innermost place in the user's own source that an instruction comes from.
pub fn user_span(instruction: Value) -> Option<Span> {
    instruction.frames().iter().find(|frame| is_users(frame)).map(Span::from)
}
