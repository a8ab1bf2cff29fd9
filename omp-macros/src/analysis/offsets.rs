//! Finds the indices that lie between two offsets of a table, as in `for p in starts[i]..starts[i + 1]`.

use super::{Term, values::Values};
use crate::syntax::{Place, bare, id_of, is_among, last_name};
use syn::{BinOp, Expr, Pat, RangeLimits, UnOp};

/// `table[row]`, where the row moves with the loops.
#[derive(Clone, Debug, PartialEq)]
pub struct Offset {
    pub table: Place,
    pub row: Term,
}

/// Two offsets of one table that the code takes for a start and an end.
pub type RowBounds = [Offset; 2];

/// The offsets from which a position, or a range of them, is computed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub offsets: Vec<Offset>,
    /// Whether arithmetic may take it out from between them.
    pub is_shifted: bool,
}

impl Origin {
    /// The one of `row_bounds` that it most likely lies in.
    pub fn row<'a>(&self, row_bounds: &'a [RowBounds]) -> Option<&'a RowBounds> {
        let first = self.offsets.first()?;
        let both = row_bounds.iter().find(|row| row.iter().all(|end| self.offsets.contains(end)));
        let with_end = |end: usize| row_bounds.iter().find(|row| row[end] == *first);
        both.or_else(|| with_end(0)).or_else(|| with_end(1))
    }

    pub fn is_exactly(&self, row: &RowBounds) -> bool {
        !self.is_shifted && self.offsets == row
    }

    pub fn joined(self, other: Origin) -> Origin {
        Origin { offsets: [self.offsets, other.offsets].concat(), ..self }.shifted_if(other.is_shifted)
    }

    pub fn shifted_if(self, is_shifted: bool) -> Origin {
        Origin { is_shifted: self.is_shifted || is_shifted, ..self }
    }
}

const CONVERSIONS: &str = "rev step_by skip take into_iter clone into try_into unwrap expect from try_from";

impl Values {
    pub fn origin(&mut self, expr: &Expr) -> Origin {
        match bare(expr) {
            Expr::Path(path) => {
                id_of(&path.attrs).and_then(|id| self.origins.get(&id)).cloned().unwrap_or_default()
            }
            Expr::Index(index) => {
                let table = Place::of(&index.expr).filter(|table| table.variable < self.boundary);
                let offset = table.and_then(|table| Some(Offset { table, row: self.term(&index.index)? }));
                Origin { offsets: Vec::from_iter(offset.filter(|it| !it.row.is_fixed())), is_shifted: false }
            }
            Expr::Cast(syn::ExprCast { expr: inner, .. })
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => self.origin(inner),
            Expr::MethodCall(call) if is_among(&call.method, CONVERSIONS) => self.origin(&call.receiver),
            Expr::Call(call)
                if call.args.len() == 1
                    && last_name(&call.func).is_some_and(|it| is_among(it, CONVERSIONS)) =>
            {
                self.origin(&call.args[0])
            }
            Expr::Range(range) => {
                let [start, end] = [&range.start, &range.end]
                    .map(|it| it.as_ref().map(|it| self.origin(it)).unwrap_or_default());
                self.note_row(&start, &end);
                start.joined(end).shifted_if(matches!(range.limits, RangeLimits::Closed(_)))
            }
            Expr::Binary(syn::ExprBinary {
                left, op: op @ (BinOp::Add(_) | BinOp::Sub(_)), right, ..
            }) => {
                let [first, second] = [left, right].map(|side| self.origin(side));
                // A length is no position, and neither is one that a variable from outside has moved.
                let is_length = matches!(op, BinOp::Sub(_)) && self.note_row(&second, &first);
                let is_moved =
                    |side: &Expr| !matches!(bare(side), Expr::Lit(_)) && self.hoisted(side).is_some();
                if is_length || is_moved(left) || is_moved(right) {
                    return Origin::default();
                }
                first.joined(second).shifted_if(true)
            }
            _ => Origin::default(),
        }
    }

    /// Returns whether they bound a row.
    fn note_row(&mut self, start: &Origin, end: &Origin) -> bool {
        let ([start], [end]) = (&start.offsets[..], &end.offsets[..]) else { return false };
        let is_row = start.table == end.table && start.row != end.row;
        self.row_bounds.extend(is_row.then(|| [start.clone(), end.clone()]));
        is_row
    }

    /// Notes `let pattern = value`, or `for pattern in value`.
    pub fn learn_origin(&mut self, pattern: &Pat, value: &Expr) {
        match (pattern, bare(value)) {
            (Pat::Type(typed), _) => self.learn_origin(&typed.pat, value),
            (Pat::Tuple(pair), Expr::MethodCall(call))
                if call.method == "enumerate" && pair.elems.len() == 2 =>
            {
                self.learn_origin(&pair.elems[1], &call.receiver)
            }
            (Pat::Ident(name), _) => {
                let origin = self.origin(value).shifted_if(name.mutability.is_some());
                self.origins.extend(id_of(&name.attrs).map(|id| (id, origin)));
            }
            _ => _ = self.origin(value),
        }
    }
}
