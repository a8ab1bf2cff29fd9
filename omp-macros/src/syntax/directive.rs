//! Which directives there are, and the clauses that each takes.

use proc_macro2::{Span, TokenStream};
use syn::{Attribute, Error, Meta, Result};

/// A construct that is a kernel of many teams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Teams {
    DistributeParallelFor,
    Distribute,
    Parallel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Target,
    TargetData,
    Teams(Teams),
    /// With the prefix `target_`.
    Combined(Teams),
    ParallelFor,
    Atomic,
    Critical,
    Unroll,
    TeamShared,
}

const NAMES: [(&str, Kind); 13] = [
    ("target", Kind::Target),
    ("target_data", Kind::TargetData),
    ("teams_distribute_parallel_for", Kind::Teams(Teams::DistributeParallelFor)),
    ("teams_distribute", Kind::Teams(Teams::Distribute)),
    ("teams_parallel", Kind::Teams(Teams::Parallel)),
    ("target_teams_distribute_parallel_for", Kind::Combined(Teams::DistributeParallelFor)),
    ("target_teams_distribute", Kind::Combined(Teams::Distribute)),
    ("target_teams_parallel", Kind::Combined(Teams::Parallel)),
    ("parallel_for", Kind::ParallelFor),
    ("atomic", Kind::Atomic),
    ("critical", Kind::Critical),
    ("unroll", Kind::Unroll),
    ("team_shared", Kind::TeamShared),
];

impl Kind {
    /// `#[name]` or `#[omp::name]`.
    pub fn of(attribute: &Attribute) -> Option<Kind> {
        let segments = &attribute.path().segments;
        let last =
            segments.last().filter(|_| segments.len() == 1 || segments[0].ident == "omp")?.ident.to_string();
        NAMES.iter().find(|(name, _)| *name == last).map(|(_, kind)| *kind)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, kind)| *kind == self).expect("every kind has a name").0
    }

    /// Whether its body runs on many threads at once.
    pub fn is_parallel(self) -> bool {
        matches!(self, Kind::Teams(_) | Kind::Combined(_) | Kind::ParallelFor)
    }

    /// Whether it makes a [`Construct`](super::tree::Construct) of what it stands on.
    pub fn is_construct(self) -> bool {
        !matches!(self, Kind::Atomic | Kind::Unroll | Kind::TeamShared)
    }

    /// Their names, parted by spaces.
    pub(super) fn clauses(self) -> String {
        const DATA: &str = "map device if fallible";
        const TARGET: &str = "nowait is_device_ptr";
        const LOOP: &str = "collapse reduction disjoint";
        const KERNEL: &str = "num_teams thread_limit launch_bounds fp arch";
        match self {
            Kind::Target => format!("{DATA} {TARGET} {KERNEL}"),
            Kind::TargetData => DATA.into(),
            Kind::Teams(Teams::DistributeParallelFor) => {
                format!("{LOOP} schedule dist_schedule num_threads {KERNEL}")
            }
            Kind::Teams(Teams::Distribute) => format!("{LOOP} dist_schedule {KERNEL}"),
            Kind::Teams(Teams::Parallel) => format!("reduction num_threads {KERNEL}"),
            Kind::Combined(teams) => format!("{DATA} {TARGET} {}", Kind::Teams(teams).clauses()),
            Kind::ParallelFor => format!("{LOOP} schedule num_threads if"),
            Kind::Atomic | Kind::Critical | Kind::Unroll | Kind::TeamShared => String::new(),
        }
    }
}

/// A directive whose arguments have not been parsed.
#[derive(Clone)]
pub struct Directive {
    pub kind: Kind,
    /// Of its name.
    pub span: Span,
    pub arguments: TokenStream,
}

impl Directive {
    fn of(attribute: &Attribute) -> Option<Result<Directive>> {
        let kind = Kind::of(attribute)?;
        let span = attribute.path().segments.last()?.ident.span();
        Some(match &attribute.meta {
            Meta::Path(_) => Ok(Directive { kind, span, arguments: TokenStream::new() }),
            Meta::List(list) => Ok(Directive { kind, span, arguments: list.tokens.clone() }),
            Meta::NameValue(_) => Err(Error::new(span, format!("write `#[{}(..)]`", kind.name()))),
        })
    }

    /// Removes the first directive that `is_wanted`.
    pub fn take(
        attributes: &mut Vec<Attribute>,
        is_wanted: impl Fn(Kind) -> bool,
    ) -> Option<Result<Directive>> {
        let at = attributes.iter().position(|attribute| Kind::of(attribute).is_some_and(&is_wanted))?;
        Directive::of(&attributes.remove(at))
    }
}
