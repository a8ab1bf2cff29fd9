//! Which fields of a variable's elements a loop leaves unwritten, so that it can read them in any element.

use super::Captured;
use crate::{
    analysis::{Effect, Form, Index, Use},
    syntax::Id,
};
use syn::Member;

/// As the runtime's `Portion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    Element,
    OwnField,
    UnwrittenField,
}

pub struct Fields {
    /// How many indices lead to an element.
    pub depth: usize,
    /// The ways from an element to the fields that are told apart. None contains another of a different portion.
    pub paths: Vec<Vec<Member>>,
    /// The first index of each use that is of one of those fields, with its portion and the number of its path.
    pub accesses: Vec<(Id, Portion, usize)>,
}

fn overlap(a: &[Member], b: &[Member]) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// The shortest start of `path` that has nothing in common with any of `others`.
fn apart_from<'a>(path: &'a [Member], others: &[&[Member]]) -> Option<&'a [Member]> {
    (1..=path.len()).map(|len| &path[..len]).find(|start| !others.iter().any(|other| overlap(start, other)))
}

/// The fields that a use goes on to, from the element that `depth` indices lead to.
fn path_of(used: &Use, depth: usize) -> &[Member] {
    match &used.form {
        Form::Indexed(index) if index.brackets.len() == depth => &index.fields,
        Form::Atomic { indices, fields, .. } if *indices == depth => fields,
        _ => &[],
    }
}

impl Fields {
    /// `None` unless the loop reads an unwritten field of an element that it does not seem to own.
    pub(super) fn of(variable: &Captured, depth: usize) -> Option<Fields> {
        let written = Vec::from_iter(variable.writes.iter().map(|used| path_of(used, depth)));
        let is_foreign = |index: &Index| !variable.written_indices().any(|it| it.is_like(index));
        let indexed = || variable.indexed().map(|(used, index)| (index, path_of(used, depth)));
        // A method may write the field that it is called on, so that is kept apart too where it can be.
        let is_doubtful =
            |used: &&Use| used.effect != Effect::Read && used.index().is_some_and(|it| !is_foreign(it));
        let doubtful =
            Vec::from_iter(variable.uses.iter().filter(is_doubtful).map(|used| path_of(used, depth)));
        let unwritten = |path| {
            let apart = doubtful.iter().filter(|other| !overlap(other, path));
            apart_from(path, &Vec::from_iter(written.iter().chain(apart).copied()))
        };
        let foreign = indexed().filter(|(index, _)| is_foreign(index));
        let unwritten = Vec::from_iter(foreign.filter_map(|(_, path)| unwritten(path)));
        if unwritten.is_empty() {
            return None;
        }
        let mut fields = Fields { depth, paths: Vec::new(), accesses: Vec::new() };
        for (index, path) in indexed() {
            let (portion, path) = match unwritten.iter().find(|field| path.starts_with(field)) {
                Some(field) => (Portion::UnwrittenField, *field),
                None if let Some(field) = apart_from(path, &unwritten) => (Portion::OwnField, field),
                None => continue,
            };
            let number = fields.paths.iter().position(|known| known == path).unwrap_or_else(|| {
                fields.paths.push(path.to_vec());
                fields.paths.len() - 1
            });
            fields.accesses.push((index.id(), portion, number));
        }
        Some(fields)
    }
}

impl Captured<'_> {
    /// The portion of a use, and the number of its path if it has one.
    pub fn field_of(&self, index: &Index) -> (Portion, Option<usize>) {
        let access = self.fields.iter().flat_map(|it| &it.accesses).find(|(id, ..)| *id == index.id());
        access.map_or((Portion::Element, None), |&(_, portion, path)| (portion, Some(path)))
    }
}
