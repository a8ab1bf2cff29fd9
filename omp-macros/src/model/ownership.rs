//! How the iterations of a loop are kept apart on a variable that it writes by index.

use super::{
    Captured, Fault, Fields, Footprint,
    footprint::{ParallelLoop, moves_with_iteration},
};
use crate::{
    analysis::Index,
    syntax::{Construct, Kind},
};

pub struct Ownership {
    /// How many brackets are one index, as in `x[i][j]`, so that iterations can share a row.
    pub depth: usize,
    pub rule: Rule,
}

pub enum Rule {
    /// A proof before the loop, and a check against it at each use.
    Proved(Footprint),
    /// Marks, as the loop runs.
    Disjoint,
}

impl Ownership {
    /// `outer` is that of an enclosing loop which writes the same variable. It also finds the variable's fields.
    pub(super) fn of(
        variable: &mut Captured,
        construct: &Construct,
        nest: &ParallelLoop,
        outer: Option<&Ownership>,
    ) -> Ownership {
        let is_disjoint = construct.clauses.disjoint.iter().any(|named| named.overlaps(&variable.place));
        let shares_rows = |index: &Index| {
            let row_moves =
                nest.subscript(index, 1).is_ok_and(|row| moves_with_iteration(&row, &nest.all.loops));
            index.depth() > 1
                && index.brackets[1].subscript.is_some()
                && (nest.axes > 1 || !row_moves || index.is_in_nested_construct)
        };
        let fills_cube = |index: &Index| nest.axes > 2 && index.depth() == 3 && index.subscript(3).is_some();
        let depth = match outer {
            Some(outer) => outer.depth,
            None if is_disjoint => variable.indexed().map(|(_, index)| index.depth()).min().unwrap_or(1),
            None if variable.written_indices().all(fills_cube) => 3,
            None => 1 + usize::from(variable.written_indices().any(shares_rows)),
        };
        variable.fields = Fields::of(variable, depth);
        if is_disjoint {
            return Ownership { depth, rule: Rule::Disjoint };
        }
        let footprint = Footprint::of(variable, nest, depth);
        let faults = &footprint.faults;
        let rule = match !faults.is_empty() && faults.iter().all(|(_, fault)| *fault == Fault::Unsampled) {
            false => Rule::Proved(footprint),
            true if construct.kind == Kind::ParallelFor => {
                Rule::Proved(Footprint { is_serial: true, ..Footprint::default() })
            }
            true => Rule::Disjoint,
        };
        Ownership { depth, rule }
    }
}
