//! The forms of an `atomic` statement.

use super::{
    Combine, Directive, Place, Sort, Tree, bare,
    clauses::keyword,
    error_on, is_compound_assignment,
    parse::{block, path},
    replaced, same, text,
};
use proc_macro2::Span;
use syn::{
    BinOp, Error, Expr, ExprIf, Member, Result, Stmt, Token, UnOp,
    parse::{ParseStream, Parser},
};

/// What an [`AtomicOp`]'s expressions call the target's value.
pub const OLD: &str = "__omp_old";

pub struct Atomic {
    /// A variant of `Ordering`.
    pub order: &'static str,
    pub target: Target,
    pub operation: AtomicOp,
    /// What gets the target's value.
    pub capture: Option<(Expr, Moment)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

/// `place`, or `*place`; then up to three indices; then fields; then the indices of an array in the last.
pub struct Target {
    pub written: Expr,
    pub place: Place,
    pub is_dereferenced: bool,
    pub indices: Vec<Expr>,
    pub fields: Vec<Member>,
    pub inner_indices: Vec<Expr>,
}

pub enum AtomicOp {
    Read,
    Write(Box<Expr>),
    Update(Combine, Box<Expr>),
    /// Any function of the old value.
    Apply(Box<Expr>),
    /// `if condition { x = value; rest } else otherwise`
    Compare {
        condition: Box<Expr>,
        value: Box<Expr>,
        rest: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Whichever of write, update and compare the statement looks like.
    Inferred,
    Read,
    Capture,
}

fn clauses(directive: &Directive) -> Result<(Form, &'static str)> {
    const WORDS: &str = "read capture write update compare relaxed acquire release acq_rel seq_cst";
    let parser = |input: ParseStream| {
        let mut form = Form::Inferred;
        let mut order = "Relaxed";
        while !input.is_empty() {
            match &*keyword(input, "a form or a memory order", WORDS)?.to_string() {
                "read" => form = Form::Read,
                "capture" => form = Form::Capture,
                "relaxed" => order = "Relaxed",
                "acquire" => order = "Acquire",
                "release" => order = "Release",
                "acq_rel" => order = "AcqRel",
                "seq_cst" => order = "SeqCst",
                _ => {}
            }
            input.parse::<Option<Token![,]>>()?;
        }
        Ok((form, order))
    };
    parser.parse2(directive.arguments.clone())
}

const NOT_A_CHANGE: &str = "`atomic` stands on `x op= e`, on `x = e`, or on `if x == e { x = d }`";
const NOT_A_COMPARE: &str =
    "the `if` of an `atomic` must test its target, and assign it first thing: `if x == e { x = d; .. }`";
const NOT_A_TARGET: &str = "the target of `atomic` must be a local variable, or an element or field of one";

impl Target {
    fn of(written: &Expr) -> Option<Target> {
        let whole = |place, is_dereferenced| Target {
            written: written.clone(),
            place,
            is_dereferenced,
            indices: Vec::new(),
            fields: Vec::new(),
            inner_indices: Vec::new(),
        };
        let mut target = match (Place::of(written), bare(written)) {
            (Some(place), _) => whole(place, false),
            (_, Expr::Unary(unary)) if matches!(unary.op, UnOp::Deref(_)) => {
                whole(Place::of(&unary.expr)?, true)
            }
            (_, Expr::Index(index)) => {
                let mut base = Target::of(&index.expr)?;
                let is_outer = base.indices.len() < 3 && base.fields.is_empty();
                if is_outer { &mut base.indices } else { &mut base.inner_indices }
                    .push((*index.index).clone());
                base
            }
            (_, Expr::Field(field)) => {
                let mut base = Target::of(&field.base).filter(|it| it.inner_indices.is_empty())?;
                base.fields.push(field.member.clone());
                base
            }
            _ => return None,
        };
        target.written = written.clone();
        Some(target)
    }

    /// Other threads could have a `static` without this function's knowing.
    pub(super) fn check_is_local(&self, tree: &Tree) -> Result<()> {
        let is_item = tree.variable(&self.place).sort == Sort::Item;
        if is_item { Err(error_on(&self.written, NOT_A_TARGET)) } else { Ok(()) }
    }
}

impl Atomic {
    fn new(
        order: &'static str,
        (target, operation): (&Expr, AtomicOp),
        capture: Option<(Expr, Moment)>,
    ) -> Result<Atomic> {
        let target = Target::of(target).ok_or_else(|| error_on(target, NOT_A_TARGET))?;
        Ok(Atomic { order, target, operation, capture })
    }

    /// `#[atomic(read)] let v = x;`
    pub(super) fn of_let(directive: &Directive, value: &Expr) -> Result<Atomic> {
        match clauses(directive)? {
            (Form::Read, order) => Atomic::new(order, (value, AtomicOp::Read), None),
            _ => Err(Error::new(directive.span, "on a `let`, write `#[atomic(read)]`")),
        }
    }

    pub(super) fn of_statement(directive: &Directive, statement: &Expr) -> Result<Atomic> {
        let (form, order) = clauses(directive)?;
        let span = directive.span;
        match (form, statement) {
            (Form::Read, Expr::Assign(it)) => {
                Atomic::new(order, (&it.right, AtomicOp::Read), Some(((*it.left).clone(), Moment::Before)))
            }
            (Form::Read, _) => Err(Error::new(span, "`atomic(read)` stands on `v = x` or `let v = x`")),
            (Form::Inferred, _) => Atomic::new(order, change(span, statement)?, None),
            (Form::Capture, _) => Atomic::of_capture(span, order, statement),
        }
    }

    /// `{ v = x; change }` or `{ change; v = x }`.
    fn of_capture(span: Span, order: &'static str, statement: &Expr) -> Result<Atomic> {
        let malformed =
            || Error::new(span, "`atomic(capture)` stands on `{ v = x; x op= e; }` or `{ x op= e; v = x; }`");
        let Expr::Block(block) = statement else { return Err(malformed()) };
        let [Stmt::Expr(first, _), Stmt::Expr(second, _)] = &block.block.stmts[..] else {
            return Err(malformed());
        };
        for (reading, changing, moment) in [(first, second, Moment::Before), (second, first, Moment::After)] {
            let (Expr::Assign(reading), Ok(change)) = (reading, change(span, changing)) else { continue };
            if !same(change.0, &reading.right) {
                continue;
            }
            let indivisible = match changing {
                Expr::If(it) if let Some(Stmt::Expr(assignment, _)) = it.then_branch.stmts.first() => {
                    vec![&it.cond, assignment]
                }
                _ => vec![changing],
            };
            let early = indivisible.into_iter().find(|part| with_old(part, &reading.left).is_some());
            if let (Some(early), Moment::Before) = (early, moment) {
                let name = text(&reading.left);
                let message = format!(
                    "`{name}` gets its value only when the exchange is over: write the target itself here"
                );
                return Err(error_on(early, message));
            }
            return Atomic::new(order, change, Some(((*reading.left).clone(), moment)));
        }
        Err(malformed())
    }

    /// The expressions in its operation.
    pub fn operands(&self) -> Vec<&Expr> {
        match &self.operation {
            AtomicOp::Read => Vec::new(),
            AtomicOp::Write(value) | AtomicOp::Update(_, value) | AtomicOp::Apply(value) => vec![value],
            AtomicOp::Compare { condition, value, rest, otherwise } => {
                [condition, value, rest].into_iter().chain(otherwise).map(Box::as_ref).collect()
            }
        }
    }
}

/// The target of a write, an update or a compare, and what is done to it.
fn change(span: Span, statement: &Expr) -> Result<(&Expr, AtomicOp)> {
    let (target, value) = match bare(statement) {
        Expr::Binary(it) if is_compound_assignment(&it.op) => {
            return Ok((&it.left, AtomicOp::Update(Combine::Operator(it.op), it.right.clone())));
        }
        Expr::If(branch) => return compare(span, branch),
        Expr::Assign(assign) => (&*assign.left, &assign.right),
        _ => return Err(Error::new(span, NOT_A_CHANGE)),
    };
    let operation = match bare(value) {
        // The operand of `&&` and `||` must not be evaluated beforehand.
        Expr::Binary(it) if same(&it.left, target) && !matches!(it.op, BinOp::And(_) | BinOp::Or(_)) => {
            AtomicOp::Update(Combine::Operator(it.op), it.right.clone())
        }
        Expr::MethodCall(call)
            if same(&call.receiver, target) && call.args.len() == 1 && call.turbofish.is_none() =>
        {
            AtomicOp::Update(Combine::Method(call.method.clone()), Box::new(call.args[0].clone()))
        }
        _ => with_old(value, target).map_or_else(|| AtomicOp::Write(value.clone()), AtomicOp::Apply),
    };
    Ok((target, operation))
}

fn compare(span: Span, branch: &ExprIf) -> Result<(&Expr, AtomicOp)> {
    let malformed = || Error::new(span, NOT_A_COMPARE);
    let Some((Stmt::Expr(Expr::Assign(assign), _), rest)) = branch.then_branch.stmts.split_first() else {
        return Err(malformed());
    };
    let operation = AtomicOp::Compare {
        condition: with_old(&branch.cond, &assign.left).ok_or_else(malformed)?,
        value: with_old(&assign.right, &assign.left).unwrap_or_else(|| assign.right.clone()),
        rest: Box::new(block(rest.to_vec())),
        otherwise: branch.else_branch.as_ref().map(|(_, otherwise)| otherwise.clone()),
    };
    Ok((&assign.left, operation))
}

/// `expr` with the old value in place of `target`, if it has that.
fn with_old(expr: &Expr, target: &Expr) -> Option<Box<Expr>> {
    let mut has_target = false;
    let expr = replaced(expr, |part| {
        has_target |= same(part, target);
        same(part, target).then(|| path(&syn::Ident::new(OLD, Span::call_site())))
    });
    has_target.then(|| Box::new(expr))
}
