//! Why a type does not map, the way to the culprit, and what to write instead.

use super::types::Type;
use crate::{diagnostic::Diagnostic, symbol};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    InteriorMutability,
    RawPointer,
    FunctionPointer,
    Dyn,
    /// One of std's that keeps its elements behind raw pointers.
    Collection,
    Pinned,
    Union,
    /// A pointer to a struct that ends in a slice.
    Unsized,
    /// A type of ndarray's whose elements cannot be told from its fields.
    Ndarray,
    /// A region's value or a reduction's holds pointers.
    HasPointers,
    /// A type that is known by name lacks the fields that it had, or one is of a new kind.
    Changed,
}

/// From a type to a part of it. Following a pointer to one value is no step, as in the user's code.
pub enum Step {
    Capture(String),
    Field(String),
    Variant(String),
    Elements,
}

pub struct Refusal {
    cause: Cause,
    culprit: String,
    /// From the culprit outwards.
    steps: Vec<Step>,
}

impl Cause {
    /// Why no type of this path maps.
    pub fn of(path: &str) -> Option<Cause> {
        let name = path.rsplit("::").next()?;
        match (symbol::is_standard(symbol::crate_of(path)), name) {
            (_, name) if name.starts_with("{async_") || name.starts_with("{coroutine") => Some(Cause::Pinned),
            (false, _) => None,
            (_, "UnsafeCell" | "UnsafePinned") => Some(Cause::InteriorMutability),
            (_, "Pin" | "PhantomPinned") => Some(Cause::Pinned),
            (_, "HashMap" | "HashSet" | "BTreeMap" | "BTreeSet" | "VecDeque" | "LinkedList") => {
                Some(Cause::Collection)
            }
            _ => None,
        }
    }

    /// What is wrong with the culprit, and the advice.
    fn explain(self) -> (&'static str, &'static str) {
        match self {
            Cause::InteriorMutability => (
                "has interior mutability, so the device's copy could change unnoticed",
                "pass the plain value, and update it with `#[atomic]`, `#[critical]` or a `reduction`",
            ),
            Cause::RawPointer => (
                "is or holds a raw pointer, which does not say how much it points to",
                "pass a slice of its elements, or name a pointer to device memory in `is_device_ptr`",
            ),
            Cause::FunctionPointer => (
                "holds the address of the host's code",
                "pass the function itself, to a parameter of type `impl Fn(..) + Sync`; or pass an enum, and `match` on it",
            ),
            Cause::Dyn => (
                "points to the host's code",
                "use a generic parameter, or an enum of the types that it can be",
            ),
            Cause::Collection => (
                "keeps its elements behind raw pointers",
                "collect them into a `Vec`; to look keys up, sort it and use `binary_search_by_key`",
            ),
            Cause::Pinned => {
                ("must not move, and a copy would move it", "pass the data that the kernel needs of it")
            }
            Cause::Union => (
                "is a union, and nothing says whether its pointers are in use",
                "use an enum such as `Option`, or pass a slice of the elements that are in use",
            ),
            Cause::Unsized => (
                "points to a struct whose size is not fixed",
                "pass the slice or `str` in it, such as the result of `as_bytes` or `to_str`",
            ),
            Cause::Ndarray => (
                "is neither an owned array, nor a view or its lanes with a fixed number of axes and elements free of pointers",
                "pass `a.view()`, after `into_dimensionality` if it is dynamic, or `a.to_owned()`; take windows and chunks in the kernel",
            ),
            Cause::HasPointers => (
                "holds pointers, which would lead into the device's memory",
                "a region's value and a reduction's must hold none: use an index, or write into a mapped variable",
            ),
            Cause::Changed => (
                "is not described as omp-offload expects of this Rust",
                "update omp-offload; if that does not help, please report this",
            ),
        }
    }
}

/// A type's name as the user would write it.
fn readable(ty: &Type) -> String {
    let name =
        ty.name().replace(", alloc::alloc::Global", "").replace(", std::hash::random::RandomState", "");
    let words = name.split_inclusive(|c: char| "<>()[],; &*".contains(c));
    words.map(|word| word.rsplit("::").next().unwrap_or(word)).collect()
}

impl Refusal {
    pub fn new(cause: Cause, culprit: &Type) -> Refusal {
        Refusal { cause, culprit: readable(culprit), steps: Vec::new() }
    }

    pub fn under(mut self, step: Step) -> Refusal {
        self.steps.push(step);
        self
    }

    /// Blames the struct `outer`, if the way leads into private fields of std or omp-offload, which tell the user
    /// nothing.
    pub fn within(self, outer: &Type, path: &str) -> Refusal {
        let owner = symbol::crate_of(path);
        let is_private = symbol::is_standard(owner) || owner == "omp_runtime";
        let is_own_fault = matches!(self.cause, Cause::InteriorMutability | Cause::RawPointer | Cause::Union);
        let holds_users_type = self.steps.iter().any(|step| !matches!(step, Step::Field(_)));
        if is_private && is_own_fault && !holds_users_type { Refusal::new(self.cause, outer) } else { self }
    }

    /// The error for a `root` that the user's code calls `variable`.
    pub fn report(&self, root: &Type, variable: Option<String>) -> Diagnostic {
        let (subject, mut way) = match variable {
            Some(name) => (format!("`{name}`"), format!("`{name}`")),
            None if root.name().starts_with("{closure") => ("a closure".into(), "it".into()),
            None => (format!("a value of type `{}`", readable(root)), "it".into()),
        };
        let mut link = "";
        for (depth, step) in self.steps.iter().enumerate().rev() {
            let (verb, noun) = match step {
                Step::Capture(name) => ("captures", format!("`{name}`")),
                Step::Field(name) => ("has a", format!("field `{}`", name.trim_start_matches("__"))),
                Step::Variant(name) => ("has a", format!("variant `{name}`")),
                Step::Elements => ("has", "elements".into()),
            };
            if depth == 0 && !link.is_empty() && !matches!(step, Step::Capture(_) | Step::Elements) {
                (way, link) = (format!("{way}, whose {noun}"), "");
                break;
            }
            way = format!("{way}{link} {verb} {noun}");
            link = if matches!(step, Step::Elements) { ", each of which" } else { ", which" };
        }
        let (problem, advice) = self.cause.explain();
        let verb = if self.cause == Cause::HasPointers { "come back from" } else { "be mapped to" };
        let mut error = Diagnostic::error(format!("{subject} cannot {verb} a device"))
            .note(format!("{way}{link} has the type `{}`", self.culprit))
            .note(format!("that type {problem}"))
            .help(advice);
        if self.steps.iter().any(|step| matches!(step, Step::Field(_))) {
            error = error.help("if no kernel uses a field of your own, give it the type `omp::HostOnly<_>`");
        }
        error
    }
}
