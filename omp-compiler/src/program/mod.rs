//! All of a program's kernels and what they reach, from which each kernel can be taken alone.

pub mod library;
pub mod link;

use crate::{
    diagnostic::{Context as _, Diagnostic},
    llvm::{self, Context, Linkage, Machine, Module, Value},
    shapes,
};
use library::Libraries;
use omp_abi::{shape::Shapes, symbol};
use std::{
    collections::{BTreeSet, HashMap},
    hash::{Hash, Hasher},
    path::Path,
    sync::OnceLock,
};

/// Held as bitcode, so that any thread can read it into a context of its own.
pub struct Program {
    /// The names of the kernels' entry functions.
    pub entries: Vec<String>,
    /// Of the types that it maps.
    pub shapes: Shapes,
    /// The errors for those that cannot be mapped.
    pub refusals: Vec<Diagnostic>,
    bitcode: Vec<u8>,
    /// Without debug information, which changes with any edit to a file and is slow to read.
    bare_bitcode: Vec<u8>,
    /// For each function, a hash of the places that its instructions come from.
    places: HashMap<String, u64>,
}

impl Program {
    /// `ir` is that of the program's own crate. `complete` links what the kernels reach.
    pub fn gather(
        ir: &Path,
        libraries: &Libraries,
        machine: &Machine,
        complete: impl FnOnce(&Module<'_>) -> Result<(), Diagnostic>,
    ) -> Result<Program, Diagnostic> {
        let context = Context::new();
        let module = context.empty();
        module.retarget(machine);
        let (mut entries, mut shapes, mut refusals) = (BTreeSet::new(), Shapes::default(), Vec::new());
        for path in [ir].into_iter().chain(libraries.marked_ir()) {
            let Some(source) = read_if_marked(&context, path)? else { continue };
            refusals.extend(shapes::gather(&source, &mut shapes));
            let names = take_kernels(&module, source, machine);
            entries.extend(names.context(format_args!("cannot find the kernels in {}", path.display()))?);
        }
        complete(&module)?;
        Ok(Program { shapes, refusals, ..Program::new(&module, entries.into_iter().collect()) })
    }

    fn new(module: &Module<'_>, entries: Vec<String>) -> Program {
        for entry in &entries {
            module.function(entry).expect("entries are external").set_linkage(Linkage::LinkOnceOdr);
        }
        let places = module.definitions().into_iter().map(|it| (it.name(), it.hash_places())).collect();
        let bitcode = module.bitcode();
        module.strip_debug_info();
        for variable in module.variables() {
            // Nameless constants are numbered across the whole crate.
            if variable.is_local() && !variable.name().starts_with('_') {
                variable.set_name("");
            }
        }
        let (shapes, refusals) = Default::default();
        Program { entries, shapes, refusals, bitcode, bare_bitcode: module.bitcode(), places }
    }

    /// The kernels in groups of `size`. Reading one function costs a pass over all the others' headings, so
    /// taking each kernel straight from the program would be quadratic.
    pub fn partitions(&self, size: usize) -> Vec<Partition<'_>> {
        let partition =
            |entries| Partition { program: self, entries, bitcode: OnceLock::new(), bare: OnceLock::new() };
        self.entries.chunks(size).map(partition).collect()
    }
}

/// Some of a program's kernels.
pub struct Partition<'p> {
    program: &'p Program,
    pub entries: &'p [String],
    bitcode: OnceLock<Vec<u8>>,
    /// As `bitcode`, from the program's that has no debug information.
    bare: OnceLock<Vec<u8>>,
}

impl Partition<'_> {
    /// The function `entry` and what it reaches. Its debug information has only lines, which makes every pass quicker.
    pub fn kernel<'c>(&self, context: &'c Context, entry: &str) -> Module<'c> {
        let bitcode = self.bitcode.get_or_init(|| {
            let context = Context::new();
            let module = extract(&context, &self.program.bitcode, self.entries, Linkage::LinkOnceOdr);
            module.run_neutral("strip-nonlinetable-debuginfo");
            module.bitcode()
        });
        extract(context, bitcode, &[entry.to_owned()], Linkage::External)
    }

    /// As [`Partition::kernel`], with the paths of inlined functions too, which errors show.
    pub fn kernel_in_full<'c>(&self, context: &'c Context, entry: &str) -> Module<'c> {
        extract(context, &self.program.bitcode, &[entry.to_owned()], Linkage::External)
    }

    /// Hashes all that [`Partition::kernel`] gives and that bears on the PTX.
    pub fn hash_kernel(&self, entry: &str, hasher: &mut impl Hasher) {
        let context = Context::new();
        let bitcode = self.bare.get_or_init(|| {
            extract(&Context::new(), &self.program.bare_bitcode, self.entries, Linkage::LinkOnceOdr).bitcode()
        });
        let module = extract(&context, bitcode, &[entry.to_owned()], Linkage::External);
        for function in module.definitions() {
            self.program.places.get(&function.name()).hash(hasher);
        }
        module.bitcode().hash(hasher);
    }
}

/// The IR at `path`, if it calls the marker of a kernel or of a type.
fn read_if_marked<'c>(context: &'c Context, path: &Path) -> Result<Option<Module<'c>>, Diagnostic> {
    let bitcode = library::read(path)?;
    let headings = context.parse_lazily(&bitcode);
    let is_marked = [symbol!(kernel), shapes::MARKER].into_iter().any(|marker| declares(&headings, marker));
    let source = is_marked.then(|| context.parse(&bitcode));
    source.transpose().context(format_args!("cannot read {}", path.display()))
}

fn declares(module: &Module<'_>, function: &str) -> bool {
    module.function(function).is_some_and(Value::is_declaration)
}

/// Links the kernels of `source`, and returns the names of their entry functions.
fn take_kernels<'c>(
    module: &Module<'c>,
    source: Module<'c>,
    machine: &Machine,
) -> Result<Vec<String>, String> {
    if !declares(&source, symbol!(kernel)) {
        return Ok(Vec::new());
    }
    let declare = |entry: Value| module.declare(&entry.name(), entry.value_type()).name();
    let names = Vec::from_iter(entries(&source)?.into_iter().map(declare));
    link::take(module, source, &names, machine);
    for name in &names {
        module.function(name).expect("it was just linked").set_linkage(Linkage::External);
    }
    Ok(names)
}

/// The functions that call the marker. rustc declares it only to call it, so anything else means that we have misread
/// the IR, and would leave a kernel out.
fn entries(source: &Module<'_>) -> Result<Vec<Value>, String> {
    let marker = source.function(symbol!(kernel)).expect("the module declares it");
    match (marker.calls(), marker.users().len()) {
        (calls, uses @ 1..) if calls.len() == uses => Ok(calls.into_iter().map(Value::function).collect()),
        (calls, uses) => Err(format!(
            "{} of the {uses} uses of their marker are calls, under LLVM {}; please update omp-offload, or report this",
            calls.len(),
            llvm::version()
        )),
    }
}

/// Reads only the bodies that `entries` need, and leaves the entries with this linkage.
fn extract<'c>(context: &'c Context, bitcode: &[u8], entries: &[String], linkage: Linkage) -> Module<'c> {
    let set = |module: &Module<'_>, linkage| {
        entries.iter().for_each(|entry| module.function(entry).expect("it is an entry").set_linkage(linkage));
    };
    let (module, source) = (context.empty(), context.parse_lazily(bitcode));
    set(&source, Linkage::External);
    module.link(source);
    set(&module, linkage);
    module
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;
    use std::hash::DefaultHasher;

    fn program(shared: u32) -> Program {
        let ir = format!(
            "define i32 @a() {{ %x = call i32 @shared()  ret i32 %x }}
             define i32 @b() {{ ret i32 0 }}
             define internal i32 @shared() {{ ret i32 {shared} }}"
        );
        Program::new(&testing::parse(&ir), vec!["a".into(), "b".into()])
    }

    #[test]
    fn each_kernel_gets_only_what_it_reaches() {
        let (program, context) = (program(1), Context::new());
        let names = |entry| {
            Vec::from_iter(
                program.partitions(2)[0].kernel(&context, entry).functions().iter().map(|it| it.name()),
            )
        };
        assert_eq!([names("a"), names("b")], [&["a", "shared"][..], &["b"]]);
    }

    #[test]
    fn a_marker_that_yields_no_kernel_is_an_error() {
        let found = |body: &str| {
            let ir = format!("declare void @__omp_kernel()  define void @f(ptr %p) {{ {body}  ret void }}");
            entries(&testing::parse(&ir)).map(|entries| entries.len())
        };
        assert_eq!(found("call void @__omp_kernel()"), Ok(1));
        assert!(found("").unwrap_err().starts_with("0 of the 0 uses"));
        let hidden = "call void @__omp_kernel()  store ptr @__omp_kernel, ptr %p";
        assert!(found(hidden).unwrap_err().starts_with("1 of the 2 uses"));
    }

    #[test]
    fn a_hash_changes_only_with_what_the_kernel_reaches() {
        let hash = |shared, entry| {
            let mut hasher = DefaultHasher::new();
            program(shared).partitions(2)[0].hash_kernel(entry, &mut hasher);
            hasher.finish()
        };
        assert_ne!(hash(1, "a"), hash(2, "a"));
        assert_eq!(hash(1, "b"), hash(2, "b"));
    }
}
