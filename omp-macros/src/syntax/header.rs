//! The headers of a parallel construct's loops.

use super::{Id, Kind, Place, bare, clauses::Clauses, is_among, plain_variable, span_of, text};
use proc_macro2::Span;
use syn::{Error, Expr, ExprMethodCall, Ident, Lifetime, Pat, Result, Stmt};

/// The loops that a directive governs. A block has none.
pub struct Nest {
    pub axes: Vec<Axis>,
    /// Of the innermost loop.
    pub label: Option<Lifetime>,
    pub body: Vec<Stmt>,
}

/// One of the collapsed loops.
pub struct Axis {
    pub pattern: Pat,
    pub header: Expr,
    pub space: Space,
    pub sources: Vec<Source>,
    /// The variables that are integers, or are taken for such in an index, each with its tuple indices in the item.
    pub counters: Vec<(Id, Vec<usize>)>,
    /// The variables that are a source's elements, each with the number of the source.
    pub elements: Vec<(Id, usize)>,
}

/// The iterations of a loop.
pub enum Space {
    Range(Box<Expr>),
    /// The items of the source with this number.
    Items(usize),
    /// `chunks`, `windows` or `tiles` of the source with this number.
    Pieces(usize, Call),
    Zip(Span, Box<Space>, Box<Space>),
    /// `enumerate`, `skip` and the like.
    Adapter(Box<Space>, Call),
}

/// A method of the runtime's spaces.
pub struct Call {
    pub method: Ident,
    pub arguments: Vec<Expr>,
}

/// Something that a header iterates over.
pub struct Source {
    pub expr: Expr,
    /// In a kernel's header, a range that narrows it. Indexing a `Mapped` on the host would fetch it.
    pub range: Option<Expr>,
    pub form: SourceForm,
    /// The method that is called on it.
    pub method: Option<Ident>,
    pub name: String,
    pub span: Span,
}

impl Source {
    /// The place that it is, or that it calls a method on.
    pub fn place(&self) -> Option<Place> {
        Place::of(if let Expr::MethodCall(call) = bare(&self.expr) { &call.receiver } else { &self.expr })
    }
}

/// How the header takes a source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceForm {
    Shared,
    Mutable,
    /// `for x in source`
    AsItIs,
}

const SUPPORTED: &str = "a parallel loop iterates over a range, or over `iter`, `iter_mut`, `chunks`, `chunks_mut`, \
    `chunks_exact`, `chunks_exact_mut`, `windows` or `tiles_mut` of a slice, with `zip`, `enumerate`, `rev`, `skip`, \
    `take`, `step_by` and `copied`; or over the elements, lanes or subviews of an ndarray";

/// The adapters whose trip count or items cannot be known before the loop.
const UNSUPPORTED: &str =
    "map filter filter_map flat_map flatten chain take_while skip_while scan peekable cycle inspect";

impl Nest {
    pub(super) fn of_block(body: &[Stmt]) -> Nest {
        Nest { axes: Vec::new(), label: None, body: body.to_vec() }
    }

    pub(super) fn of_loop(kind: Kind, span: Span, clauses: &Clauses, expr: &Expr) -> Result<Nest> {
        let (depth, collapse) = clauses.collapse.unwrap_or((1, span));
        let mut nest = Nest::of_block(&[Stmt::Expr(expr.clone(), None)]);
        for number in 0..depth {
            let each = match &nest.body[..] {
                [Stmt::Expr(Expr::ForLoop(each), _)] if each.attrs.is_empty() => each.clone(),
                _ if number == 0 => {
                    let message = format!(
                        "`{}` stands on a loop such as `for i in start..end`, with no other directive",
                        kind.name()
                    );
                    return Err(Error::new(span, message));
                }
                _ => {
                    let message = format!(
                        "`collapse({depth})` needs {depth} `for` loops, each the only statement of the one before"
                    );
                    return Err(Error::new(collapse, message));
                }
            };
            let mut header = Header { is_kernel: kind != Kind::ParallelFor, sources: Vec::new() };
            let mut axis = Axis {
                space: header.space(&each.expr)?,
                sources: header.sources,
                pattern: *each.pat,
                header: *each.expr,
                counters: Vec::new(),
                elements: Vec::new(),
            };
            let mut items = Vec::new();
            axis.space.match_pattern(&axis.pattern, Vec::new(), &mut items);
            for (variable, path, source) in items {
                axis.elements.extend(source.map(|source| (variable, source)));
                if source.is_none_or(|source| axis.sources[source].form == SourceForm::AsItIs) {
                    axis.counters.push((variable, path));
                }
            }
            nest.axes.push(axis);
            (nest.label, nest.body) = (each.label.map(|label| label.name), each.body.stmts);
        }
        Ok(nest)
    }
}

impl Space {
    /// Finds the variables that are a whole counter or element: each with its path, and its source if it has one.
    fn match_pattern(
        &self,
        pattern: &Pat,
        path: Vec<usize>,
        found: &mut Vec<(Id, Vec<usize>, Option<usize>)>,
    ) {
        let part = |n: usize| [&path[..], &[n]].concat();
        let pair = match pattern {
            Pat::Tuple(tuple) if tuple.elems.len() == 2 => Some(&tuple.elems),
            _ => None,
        };
        match (self, pair) {
            (Space::Range(_), _) => found.extend(plain_variable(pattern).map(|id| (id, path, None))),
            (Space::Items(source), _) => {
                found.extend(plain_variable(pattern).map(|id| (id, path, Some(*source))))
            }
            (Space::Zip(_, first, second), Some(pair)) => {
                first.match_pattern(&pair[0], part(0), found);
                second.match_pattern(&pair[1], part(1), found);
            }
            (Space::Adapter(inner, Call { method, .. }), Some(pair)) if method == "enumerate" => {
                found.extend(plain_variable(&pair[0]).map(|id| (id, part(0), None)));
                inner.match_pattern(&pair[1], part(1), found);
            }
            (Space::Adapter(inner, call), _) if !is_among(&call.method, "enumerate copied") => {
                inner.match_pattern(pattern, path, found);
            }
            _ => {}
        }
    }
}

struct Header {
    is_kernel: bool,
    sources: Vec<Source>,
}

impl Header {
    fn source(&mut self, written: &Expr, form: SourceForm, method: Option<&Ident>) -> usize {
        let (expr, range) = match bare(written) {
            Expr::Index(index) if self.is_kernel && matches!(bare(&index.index), Expr::Range(_)) => {
                ((*index.expr).clone(), Some((*index.index).clone()))
            }
            _ => (written.clone(), None),
        };
        let name = text(written);
        let span = span_of(written);
        self.sources.push(Source { expr, range, form, method: method.cloned(), name, span });
        self.sources.len() - 1
    }

    fn method(&mut self, call: &ExprMethodCall) -> Result<Option<Space>> {
        let name = call.method.to_string();
        let span = call.method.span();
        let form = if name.ends_with("_mut") { SourceForm::Mutable } else { SourceForm::Shared };
        let method = Ident::new(&name.trim_end_matches("_mut").replace("cloned", "copied"), span);
        let renamed = Call { method, arguments: call.args.iter().cloned().collect() };
        Ok(Some(match (&*name, call.args.len()) {
            ("into_iter", 0) => self.space(&call.receiver)?,
            ("iter" | "iter_mut", 0) => Space::Items(self.source(&call.receiver, form, Some(&call.method))),
            ("chunks" | "chunks_mut" | "chunks_exact" | "chunks_exact_mut" | "windows", 1)
            | ("tiles_mut", 2) => {
                Space::Pieces(self.source(&call.receiver, form, Some(&call.method)), renamed)
            }
            ("zip", 1) => {
                Space::Zip(span, self.space(&call.receiver)?.into(), self.space(&call.args[0])?.into())
            }
            ("enumerate" | "rev" | "copied" | "cloned", 0) | ("skip" | "take" | "step_by", 1) => {
                Space::Adapter(self.space(&call.receiver)?.into(), renamed)
            }
            _ if is_among(&name, UNSUPPORTED) => {
                let message =
                    format!("`{name}` cannot be in the header, so do that in the body: {SUPPORTED}");
                return Err(Error::new(span, message));
            }
            _ => return Ok(None),
        }))
    }

    fn space(&mut self, expr: &Expr) -> Result<Space> {
        Ok(match bare(expr) {
            Expr::MethodCall(call) if let Some(space) = self.method(call)? => space,
            range @ Expr::Range(_) => Space::Range(Box::new(range.clone())),
            Expr::Reference(reference) => {
                let form =
                    if reference.mutability.is_some() { SourceForm::Mutable } else { SourceForm::Shared };
                Space::Items(self.source(&reference.expr, form, None))
            }
            _ => Space::Items(self.source(expr, SourceForm::AsItIs, None)),
        })
    }
}
