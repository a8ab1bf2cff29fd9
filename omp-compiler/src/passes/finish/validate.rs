//! Refuses whatever is left that a GPU cannot run, with the chain of calls that leads to it.
//!
//! It runs after optimisation, so code that a kernel mentions but can never reach is no error.

use crate::{
    analysis::{
        calls::{is_users, mentions},
        reachable,
    },
    diagnostic::{Diagnostic, Span},
    llvm::{Frame, Kind, Module, Value},
    passes::{
        import::{cpu_features, host_asm, x86},
        lower::{describe::Description, primitives, ptx, team_memory},
        optimize::bounds::PREFETCH,
    },
    symbol::{self, Origin},
};
use omp_abi::PRIMITIVE_PREFIX;
use std::collections::{HashMap, HashSet, VecDeque};

/// Of a chain of calls, how many are shown at each end.
const CHAIN_ENDS: usize = 5;

/// Why something cannot be in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Unsupported {
    Allocation,
    Io,
    Threads,
    ThreadLocal,
    Assembly,
    /// With the crate that uses it, if that is known.
    Intrinsic(Option<String>),
    C(String),
    Static(String),
    Cyclic(String),
    /// A Rust function for which there is no IR.
    Opaque(String),
    VariableOperand,
}

/// The starts of std's paths, by why they are refused. The first that matches counts.
const STD_MODULES: &[(Unsupported, &[&str])] = &[
    (Unsupported::ThreadLocal, &["std::thread::local", "std::sys::thread_local"]),
    (Unsupported::Threads, &["std::thread", "std::sync", "std::sys::sync", "std::sys::thread"]),
    (Unsupported::Io, &["std::io", "std::fs", "std::net", "std::env", "std::process", "std::time"]),
    (Unsupported::Io, &["std::os", "std::sys"]),
    (Unsupported::Allocation, &["__rustc::__rust_", "__rust_", "alloc::alloc::", "std::alloc::"]),
    (Unsupported::Allocation, &["std::collections", "std::hash"]),
];

impl Unsupported {
    /// The message and the advice.
    fn explain(&self) -> (String, String) {
        let (message, help): (String, &str) = match self {
            Unsupported::Allocation => (
                "a kernel cannot allocate or free memory".into(),
                "use an array, or allocate on the host and map the buffer",
            ),
            Unsupported::Io => (
                "a kernel cannot do I/O or call the operating system".into(),
                "do it before or after the target region; `println!` and `eprintln!` do work in a kernel",
            ),
            Unsupported::Threads => (
                "a kernel cannot use the host's threads or locks".into(),
                "use `parallel_for` for threads, and `atomic` or `critical` for shared data",
            ),
            Unsupported::ThreadLocal => {
                ("a kernel cannot use a thread-local".into(), "use a local variable, and pass it down")
            }
            Unsupported::Assembly => (
                "a kernel cannot run the host's assembly".into(),
                "choose the crate's portable code, often by turning off a feature; for PTX there is `ptx!`",
            ),
            Unsupported::Intrinsic(owner) => {
                let owner = owner.as_ref().map_or("this code".into(), |owner| format!("crate `{owner}`"));
                (
                    format!("{owner} uses CPU instructions that a kernel cannot run"),
                    "only SSE and SSE2 are translated: build without `-C target-cpu` and `-C target-feature`, \
                     or choose the crate's portable code",
                )
            }
            Unsupported::C(name) => (
                format!("a kernel cannot use `{name}`, which is not written in Rust"),
                "use it before or after the target region, or use a Rust version",
            ),
            Unsupported::Static(name) => (
                format!("a kernel cannot use the static `{name}`, which can change"),
                "the device would have a copy of its own: make it a `const`, or pass the value in",
            ),
            Unsupported::Cyclic(name) => (
                format!("a kernel cannot use the static `{name}`, which points back to itself"),
                "link the items by their indices in an array",
            ),
            Unsupported::Opaque(name) => (
                format!("a kernel cannot call `{name}`, which exists only as host code"),
                "call it before or after the target region",
            ),
            Unsupported::VariableOperand => (
                "a `const` operand of this `ptx!` is not a constant".into(),
                "pass it with `in`, or put `#[unroll]` on the loop that it depends on",
            ),
        };
        (message, help.into())
    }

    /// Why a part of std is refused, judged by its module and not by what it calls.
    fn of_std(path: &str) -> Option<Unsupported> {
        let path = path.trim_start_matches(['<', '&']).trim_start_matches("mut ");
        let is_in = |modules: &[&str]| modules.iter().any(|module| path.starts_with(module));
        STD_MODULES.iter().find(|(_, modules)| is_in(modules)).map(|(reason, _)| reason.clone())
    }
}

pub fn run(
    module: &Module<'_>,
    kernel: Value,
    description: &Description,
    intrinsic_owners: &HashMap<String, String>,
) -> Result<(), Vec<Diagnostic>> {
    let mut found = Vec::new();
    for global in module.globals() {
        if let Some(reason) = classify(module, global, intrinsic_owners) {
            found.extend(mentions(global).into_iter().map(|mention| (reason.clone(), mention, Some(global))));
        }
    }
    let variable_operands = module.instructions().into_iter().filter(|&call| ptx::lacks_constant(call));
    found.extend(variable_operands.map(|call| (Unsupported::VariableOperand, call, None)));
    if found.is_empty() {
        return Ok(());
    }

    let reached_from = shortest_paths(module, kernel);
    let mut errors: Vec<_> = (found.into_iter())
        .filter_map(|(reason, mention, global)| {
            let chain = chain(mention, kernel, &reached_from)?;
            Some(report(reason, &chain, global, description))
        })
        .collect();
    // One line often reaches many things of one kind. The error with the shortest chain of calls is kept.
    let line = |error: &Diagnostic| {
        (error.span.as_ref().map(|span| (span.file.clone(), span.line)), error.message.clone())
    };
    errors.sort_by_cached_key(|error| {
        let chain = &error.children[0].1;
        (line(error), error.span.as_ref().map(|span| span.column), chain.lines().count(), chain.clone())
    });
    errors.dedup_by_key(|error| line(error));
    // Optimisation leaves some instructions without a line. They add nothing to a like error that has one.
    let placed: HashSet<_> =
        errors.iter().filter(|it| it.span.is_some()).map(|it| it.message.clone()).collect();
    errors.retain(|error| error.span.is_some() || !placed.contains(&error.message));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn classify(
    module: &Module<'_>,
    global: Value,
    intrinsic_owners: &HashMap<String, String>,
) -> Option<Unsupported> {
    let name = global.name();
    let path = || path_of(global);
    if global.kind() == Kind::Variable {
        return if team_memory::holds(module, global) {
            None
        } else if global.is_thread_local() {
            Some(Unsupported::ThreadLocal)
        } else if global.is_declaration() && path() == name {
            Some(Unsupported::C(name.clone()))
        } else if global.is_declaration() || !global.is_constant_variable() {
            Some(Unsupported::of_std(&path()).unwrap_or_else(|| Unsupported::Static(path())))
        } else {
            is_cyclic(global).then(|| Unsupported::Cyclic(path()))
        };
    }
    if !global.is_declaration() || [primitives::FAIL, primitives::HEADER, PREFETCH].contains(&name.as_str()) {
        None
    } else if name.starts_with(x86::PREFIX) || name.starts_with("llvm.aarch64.") {
        Some(Unsupported::Intrinsic(intrinsic_owners.get(&name).cloned()))
    } else if name.starts_with("llvm.") {
        None
    } else if name == host_asm::REFUSED {
        Some(Unsupported::Assembly)
    } else {
        let otherwise = if path() == name { Unsupported::C } else { Unsupported::Opaque };
        Unsupported::of_std(&path()).or(Some(otherwise(path())))
    }
}

fn path_of(global: Value) -> String {
    symbol::demangle(global.name().trim_end_matches(cpu_features::CANDIDATE))
}

/// PTX cannot declare a variable before it defines it.
fn is_cyclic(variable: Value) -> bool {
    let is_data = |user: &Value| !matches!(user.kind(), Kind::Instruction | Kind::Function);
    let holders = |value: Value| value.users().into_iter().filter(is_data);
    reachable(holders(variable), holders).contains(&variable)
}

/// For each function, the instruction that first mentions it on the way from the kernel.
fn shortest_paths(module: &Module<'_>, kernel: Value) -> HashMap<Value, Value> {
    let mut edges = HashMap::<_, Vec<_>>::new();
    for function in module.definitions() {
        for mention in mentions(function) {
            edges.entry(mention.function()).or_default().push((mention, function));
        }
    }
    let mut reached_from = HashMap::new();
    let mut queue = VecDeque::from([kernel]);
    while let Some(function) = queue.pop_front() {
        for (mention, next) in edges.remove(&function).unwrap_or_default() {
            reached_from.entry(next).or_insert(mention);
            queue.push_back(next);
        }
    }
    reached_from
}

/// The frames from the kernel down to `instruction`. A function without debug information has line 0.
fn chain(mut instruction: Value, kernel: Value, reached_from: &HashMap<Value, Value>) -> Option<Vec<Frame>> {
    let mut chain = Vec::new();
    loop {
        let function = instruction.function();
        let frames = instruction.frames();
        if frames.is_empty() && function != kernel {
            chain.push(Frame { function: function.name(), ..Frame::default() });
        }
        chain.extend(frames);
        if function == kernel {
            chain.reverse();
            return Some(chain);
        }
        instruction = *reached_from.get(&function)?;
    }
}

fn report(
    mut reason: Unsupported,
    chain: &[Frame],
    global: Option<Value>,
    description: &Description,
) -> Diagnostic {
    let last_of_user = chain.iter().rposition(is_users);
    let path = |frame: &Frame| symbol::shorten(&symbol::demangle(&frame.function));
    // The first call into std explains more than what std then needs, so it names the error and ends the chain.
    let start = last_of_user.unwrap_or(0);
    let entry =
        (start..chain.len()).find_map(|index| Some((index, Unsupported::of_std(&path(&chain[index]))?)));
    let mut end = chain.len();
    let mut reached = global.map(|global| symbol::shorten(&path_of(global)));
    if let Some((index, kind)) = entry {
        (reason, end, reached) = (kind, index, Some(path(&chain[index])));
    }

    let first = chain.iter().position(is_users).unwrap_or(0).min(end);
    let shown: Vec<_> = chain[first..end].iter().filter(|frame| Origin::of(frame) != Origin::Sdk).collect();
    // The directives wrap a function's body in closures, which the user never wrote.
    let function = |frame: &Frame| path(frame).split("::{").next().unwrap_or_default().to_owned();
    let mut lines: Vec<_> = (shown.chunk_by(|a, b| function(a) == function(b)))
        .map(|frames| match frames[frames.len() - 1] {
            frame if is_users(frame) => {
                format!("`{}`, at {}:{}:{}", function(frame), frame.file, frame.line, frame.column)
            }
            frame => format!("`{}`", function(frame)),
        })
        .collect();
    lines.extend(reached.filter(|name| !name.starts_with(PRIMITIVE_PREFIX)).map(|name| format!("`{name}`")));
    lines.dedup();
    if lines.len() > 2 * CHAIN_ENDS + 1 {
        let hidden = lines.len() - 2 * CHAIN_ENDS;
        lines.splice(CHAIN_ENDS..CHAIN_ENDS + hidden, [format!("... {hidden} more calls ...")]);
    }
    let (message, help) = reason.explain();
    let Span { file, line, column } = &description.site;
    Diagnostic::error(message)
        .at(last_of_user.map(|index| Span::from(&chain[index])))
        .note(format!("the kernel at {file}:{line}:{column} gets there through\n{}", lines.join("\n")))
        .help(help)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn errors(ir: &str) -> Vec<Diagnostic> {
        let module = testing::parse(ir);
        let description = testing::description();
        run(&module, module.function("kernel").unwrap(), &description, &HashMap::new())
            .err()
            .unwrap_or_default()
    }

    #[test]
    fn a_call_is_traced_through_a_vtable() {
        let errors = errors(
            "declare void @getpid()
             @vtable = constant ptr @_ZN3app6methodE
             define void @_ZN3app6methodE() { call void @getpid()  ret void }
             define void @kernel(ptr %p) { store ptr @vtable, ptr %p  ret void }",
        );
        assert_eq!(errors.len(), 1);
        assert_eq!(errors[0].message, "a kernel cannot use `getpid`, which is not written in Rust");
        assert_eq!(
            errors[0].children[0].1,
            "the kernel at a.rs:1:2 gets there through\n`app::method`\n`getpid`"
        );
    }

    #[test]
    fn all_faults_are_reported_together() {
        let errors = errors(
            r#"@_ZN3app1NE = global i32 0  @t = thread_local global i32 0  @_ZN3app4RINGE = constant ptr @_ZN3app4RINGE
               @fine = constant i32 0  @team = addrspace(3) global i32 undef
               declare void @__rust_alloc(ptr, ptr, ptr, ptr, ptr addrspace(3))  declare void @_ZN3dep4fastE()
               define void @kernel(i64 %n) {
                 call void @__rust_alloc(ptr @_ZN3app1NE, ptr @t, ptr @_ZN3app4RINGE, ptr @fine, ptr addrspace(3) @team)
                 call void @_ZN3dep4fastE()
                 call void asm sideeffect "$0", "n"(i64 %n)
                 ret void
               }"#,
        );
        let messages: Vec<_> = errors.iter().map(|error| error.message.as_str()).collect();
        let expected = [
            "a `const` operand of this `ptx!` is not a constant",
            "a kernel cannot allocate or free memory",
            "a kernel cannot call `dep::fast`, which exists only as host code",
            "a kernel cannot use a thread-local",
            "a kernel cannot use the static `app::N`, which can change",
            "a kernel cannot use the static `app::RING`, which points back to itself",
        ];
        assert_eq!(messages, expected);
    }
}
