//! The clauses of the region and loop directives.

use super::{Combine, Errors, Kind, Place, bare, bindings, is_among, last_name, same, text};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{
    Error, Expr, ExprLit, Ident, Lit, LitInt, Result, Token, UnOp,
    ext::IdentExt,
    parenthesized,
    parse::{Parse, ParseStream, Parser},
    punctuated::Punctuated,
    token,
};

/// As the runtime's `Clause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    To,
    From,
    ToFrom,
    Alloc,
}

/// A variable in a clause, perhaps with an array section.
#[derive(Clone)]
pub struct ListItem {
    pub place: Place,
    /// A range.
    pub section: Option<Expr>,
    /// As written.
    pub name: String,
}

#[derive(Clone)]
pub struct Map {
    pub item: ListItem,
    pub direction: Direction,
    pub always: bool,
    pub present: bool,
}

#[derive(Clone)]
pub enum Operator {
    /// `+`, `&&` and so on.
    Symbol(&'static str),
    /// `min` or `max`.
    Extreme(Ident),
    With {
        function: Box<Expr>,
        identity: Box<Expr>,
    },
}

#[derive(Clone)]
pub struct Reduction {
    pub operator: Operator,
    pub item: ListItem,
    /// The variable as the statements write it: its place, or `*place`.
    pub expr: Expr,
}

#[derive(Clone)]
pub struct Schedule {
    /// `static`, `dynamic`, `guided` or `auto`.
    pub kind: Ident,
    pub chunk: Option<Expr>,
}

#[derive(Clone, Default)]
pub struct Clauses {
    pub maps: Vec<Map>,
    pub device: Option<Expr>,
    pub condition: Option<Expr>,
    pub nowait: bool,
    pub fallible: bool,
    pub device_pointers: Vec<Place>,
    pub num_teams: Option<Expr>,
    pub thread_limit: Option<Expr>,
    pub num_threads: Option<Expr>,
    /// Threads, and teams on a multiprocessor.
    pub launch_bounds: Option<(Expr, Option<Expr>)>,
    pub collapse: Option<(usize, Span)>,
    pub reductions: Vec<Reduction>,
    /// What `disjoint` names.
    pub disjoint: Vec<Place>,
    pub schedule: Option<Schedule>,
    pub dist_schedule: Option<Schedule>,
    pub fp: Option<Ident>,
    pub arch: Option<Ident>,
    /// What `critical` names.
    pub guarded: Vec<Place>,
}

const REPEATABLE: &str = "map reduction is_device_ptr disjoint";

/// `a`, `b` or `c`
fn listed(names: &str) -> String {
    match names.rsplit_once(' ') {
        Some((rest, last)) => format!("`{}` or `{last}`", rest.replace(' ', "`, `")),
        None => format!("`{names}`"),
    }
}

/// One of `choices`, which are parted by spaces.
pub fn keyword(input: ParseStream, what: &str, choices: &str) -> Result<Ident> {
    let expected =
        |span, found: &str| Error::new(span, format!("{found}expected {what}: {}", listed(choices)));
    let word = input.call(Ident::parse_any).map_err(|error| expected(error.span(), ""))?;
    if is_among(&word, choices) {
        Ok(word)
    } else {
        Err(expected(word.span(), &format!("found `{word}`, but ")))
    }
}

fn list<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    if input.is_empty() {
        return Err(input.error("expected a variable"));
    }
    Ok(Punctuated::<T, Token![,]>::parse_terminated(input)?.into_iter().collect())
}

impl ListItem {
    fn of(expr: &Expr) -> Result<ListItem> {
        let (base, section) = match bare(expr) {
            Expr::Index(index) => match bare(&index.index) {
                Expr::Range(range) => (&*index.expr, Some(range.clone())),
                _ => return Err(Error::new_spanned(&index.index, "expected a range, as in `a[lo..hi]`")),
            },
            _ => (expr, None),
        };
        let Some(place) = Place::unresolved(base) else {
            let message = "expected a variable, a field such as `self.a`, or a section such as `a[lo..hi]`";
            return Err(Error::new_spanned(expr, message));
        };
        let section = section.filter(|range| range.start.is_some() || range.end.is_some()).map(Expr::Range);
        Ok(ListItem { place, section, name: text(expr) })
    }
}

impl Parse for Place {
    fn parse(input: ParseStream) -> Result<Place> {
        let expr: Expr = input.parse()?;
        Place::unresolved(&expr)
            .ok_or_else(|| Error::new_spanned(expr, "expected a variable, or a field such as `self.a`"))
    }
}

impl Parse for Operator {
    fn parse(input: ParseStream) -> Result<Operator> {
        macro_rules! symbols {
            ($($symbol:tt)*) => {$(
                if input.parse::<Option<Token![$symbol]>>()?.is_some() {
                    return Ok(Operator::Symbol(stringify!($symbol)));
                }
            )*};
        }
        symbols!(&& || + * & | ^);
        const EXPECTED: &str = "expected a reduction operator: `+`, `*`, `&`, `|`, `^`, `&&`, `||`, `min`, `max` or `with(function, identity)`";
        let name: Ident = input.parse().map_err(|error| Error::new(error.span(), EXPECTED))?;
        if name == "min" || name == "max" {
            return Ok(Operator::Extreme(name));
        } else if name != "with" {
            return Err(Error::new(name.span(), EXPECTED));
        }
        let arguments;
        parenthesized!(arguments in input);
        let function: Box<Expr> = arguments.parse()?;
        if matches!(bare(&function), Expr::Closure(_)) && combination(&function).is_none() {
            let message = "the loop's statement must call this function, so it needs a name: define `fn combine(a, b)`, write \
                `with(combine, ..)` here, and `x = combine(x, e)` in the loop";
            return Err(Error::new_spanned(function, message));
        }
        let _ = arguments.parse::<Token![,]>()?;
        let identity = arguments.parse()?;
        Ok(Operator::With { function, identity })
    }
}

impl Clauses {
    pub fn parse(kind: Kind, tokens: TokenStream) -> Result<Clauses> {
        let parser = |input: ParseStream| {
            let (mut clauses, mut errors, mut seen) = (Clauses::default(), Errors::default(), Vec::new());
            if kind == Kind::Critical && !input.is_empty() {
                clauses.guarded = list(input)?;
            }
            while !input.is_empty() {
                let name = input.call(Ident::parse_any)?;
                let arguments =
                    input.peek(token::Paren).then(|| input.parse::<proc_macro2::Group>()).transpose()?;
                if seen.contains(&name) && !is_among(&name, REPEATABLE) {
                    errors.at(name.span(), format!("`{name}` is given twice"));
                }
                errors.keep(clauses.add(kind, &name, arguments));
                seen.push(name);
                // OpenMP's clauses need no commas between them.
                input.parse::<Option<Token![,]>>()?;
            }
            clauses.imply_bounds();
            errors.or(clauses)
        };
        parser.parse2(tokens)
    }

    fn add(&mut self, kind: Kind, name: &Ident, arguments: Option<proc_macro2::Group>) -> Result<()> {
        let valid = kind.clauses();
        let error = |span, message| Err(Error::new(span, message));
        match (&*name.to_string(), arguments) {
            _ if !is_among(name, &valid) => {
                return error(
                    name.span(),
                    format!("`{}` has no clause `{name}`: it takes {}", kind.name(), listed(&valid)),
                );
            }
            ("nowait", None) => self.nowait = true,
            ("fallible", None) => self.fallible = true,
            ("nowait" | "fallible", Some(group)) => {
                return error(group.span(), format!("`{name}` takes no arguments"));
            }
            (_, None) => return error(name.span(), format!("`{name}` needs arguments in parentheses")),
            (clause, Some(group)) => {
                let parser = |outer: ParseStream| {
                    let input;
                    parenthesized!(input in outer);
                    self.add_arguments(clause, &input)
                };
                parser.parse2(group.into_token_stream())?;
            }
        }
        Ok(())
    }

    fn add_arguments(&mut self, clause: &str, input: ParseStream) -> Result<()> {
        let second = |input: ParseStream| {
            input.parse::<Option<Token![,]>>()?.map(|_| input.parse::<Expr>()).transpose()
        };
        match clause {
            "map" => self.add_map(input)?,
            "device" => self.device = Some(input.parse()?),
            "if" => self.condition = Some(input.parse()?),
            "is_device_ptr" => self.device_pointers.extend(list::<Place>(input)?),
            "disjoint" => self.disjoint.extend(list::<Place>(input)?),
            "num_teams" => self.num_teams = Some(input.parse()?),
            "thread_limit" => self.thread_limit = Some(input.parse()?),
            "num_threads" => self.num_threads = Some(input.parse()?),
            "launch_bounds" => self.launch_bounds = Some((input.parse()?, second(input)?)),
            "collapse" => {
                let depth: LitInt = input.parse()?;
                let Ok(count @ 1..) = depth.base10_parse() else {
                    return Err(Error::new(depth.span(), "`collapse` needs at least 1 loop"));
                };
                self.collapse = Some((count, depth.span()));
            }
            "reduction" => {
                let operator = input.parse::<Operator>()?;
                let _ = input.parse::<Token![:]>()?;
                for written in list::<Expr>(input)? {
                    let (item, expr) = match bare(&written) {
                        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                            (ListItem::of(&unary.expr)?, written.clone())
                        }
                        Expr::Index(index) => (ListItem::of(&written)?, (*index.expr).clone()),
                        _ => (ListItem::of(&written)?, written.clone()),
                    };
                    if self.reductions.iter().any(|other| other.item.place == item.place) {
                        let message = format!("`{}` is in two reductions", item.place);
                        return Err(Error::new_spanned(written, message));
                    }
                    self.reductions.push(Reduction { operator: operator.clone(), item, expr });
                }
            }
            "schedule" => {
                let kind = keyword(input, "a schedule", "static dynamic guided auto")?;
                let chunk = if kind == "auto" { None } else { second(input)? };
                self.schedule = Some(Schedule { kind, chunk });
            }
            "dist_schedule" => {
                let kind = keyword(input, "a schedule for teams", "static")?;
                self.dist_schedule = Some(Schedule { kind, chunk: second(input)? });
            }
            "fp" => self.fp = Some(keyword(input, "a floating-point mode", "contract fast")?),
            "arch" => self.arch = Some(input.parse()?),
            _ => unreachable!("`Kind::clauses` lists no other"),
        }
        Ok(())
    }

    /// `map(always, present, to: a, b)`, or `map(a)` for `tofrom`.
    fn add_map(&mut self, input: ParseStream) -> Result<()> {
        let (mut direction, mut always, mut present) = (Direction::ToFrom, false, false);
        let mut rest = input.fork().parse::<TokenStream>()?.into_iter();
        let has_colon = rest.any(|token| token.to_string() == ":");
        while has_colon && input.parse::<Option<Token![:]>>()?.is_none() {
            let word = keyword(input, "a direction or modifier", "to from tofrom alloc always present")?;
            match &*word.to_string() {
                "to" => direction = Direction::To,
                "from" => direction = Direction::From,
                "tofrom" => direction = Direction::ToFrom,
                "alloc" => direction = Direction::Alloc,
                "always" => always = true,
                _ => present = true,
            }
            input.parse::<Option<Token![,]>>()?;
        }
        for expr in list::<Expr>(input)? {
            let map = Map { item: ListItem::of(&expr)?, direction, always, present };
            let name = &map.item.name;
            let place = &map.item.place;
            let overlaps = |other: &&mut Map| other.item.place.overlaps(place);
            match self.maps.iter_mut().find(overlaps) {
                None => self.maps.push(map),
                Some(other) if other.item.name == *name => other.merge(&map),
                Some(other) => {
                    let message = format!(
                        "`{name}` and `{}` are both mapped: name the variable once, with a section that covers both",
                        other.item.name
                    );
                    return Err(Error::new_spanned(expr, message));
                }
            }
        }
        Ok(())
    }

    /// A literal count of threads is a launch bound too.
    fn imply_bounds(&mut self) {
        let is_literal = |count: &&Expr| match bare(count) {
            Expr::Lit(ExprLit { lit: Lit::Int(count), .. }) => {
                matches!(count.base10_parse(), Ok(1..=1024_u32))
            }
            _ => false,
        };
        let literal = [&self.thread_limit, &self.num_threads].into_iter().flatten().find(is_literal);
        self.launch_bounds = self.launch_bounds.take().or(literal.map(|count| (count.clone(), None)));
    }

    /// The expressions that the directive evaluates, where it stands.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        let counts = [&mut self.num_teams, &mut self.thread_limit, &mut self.num_threads];
        let mut all =
            Vec::from_iter([&mut self.device, &mut self.condition].into_iter().chain(counts).flatten());
        all.extend(self.schedule.iter_mut().chain(&mut self.dist_schedule).flat_map(|it| &mut it.chunk));
        all.extend(self.maps.iter_mut().flat_map(|map| &mut map.item.section));
        for reduction in &mut self.reductions {
            all.extend(&mut reduction.item.section);
            if let Operator::With { function, identity } = &mut reduction.operator {
                all.extend([&mut **function, &mut **identity]);
            }
        }
        all
    }
}

/// How a closure combines its two parameters, if it does nothing else.
fn combination(function: &Expr) -> Option<Combine> {
    let Expr::Closure(closure) = bare(function) else { return None };
    let (left, combine, right) = Combine::split(&closure.body)?;
    let parameters = closure.inputs.iter().flat_map(bindings).map(|name| Some(&name.ident));
    parameters.eq([left, right].map(last_name)).then_some(combine)
}

impl Operator {
    /// How the statements of a reduction `with` a function must combine.
    pub fn function(&self) -> Option<Combine> {
        let Operator::With { function, .. } = self else { return None };
        Some(combination(function).unwrap_or_else(|| Combine::Function(function.clone())))
    }

    /// The binary operator that the statements must use, if they use one.
    pub fn symbol(&self) -> Option<String> {
        match (self, self.function()) {
            (Operator::Symbol(symbol), _) => Some(symbol.to_string()),
            (_, Some(Combine::Operator(operator))) => Some(operator.to_token_stream().to_string()),
            _ => None,
        }
    }
}

impl PartialEq for Operator {
    fn eq(&self, other: &Operator) -> bool {
        match (self, other) {
            (Operator::Symbol(a), Operator::Symbol(b)) => a == b,
            (Operator::Extreme(a), Operator::Extreme(b)) => a == b,
            (Operator::With { function: a, .. }, Operator::With { function: b, .. }) => same(a, b),
            _ => false,
        }
    }
}

impl Map {
    fn merge(&mut self, other: &Map) {
        self.direction = match (self.direction, other.direction) {
            (Direction::Alloc, direction) | (direction, Direction::Alloc) => direction,
            (first, second) if first == second => first,
            _ => Direction::ToFrom,
        };
        self.always |= other.always;
        self.present |= other.present;
    }

    pub fn is_output(&self) -> bool {
        matches!(self.direction, Direction::From | Direction::ToFrom)
    }
}
