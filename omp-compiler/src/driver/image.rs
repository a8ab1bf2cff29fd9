//! Compiles all of a program's kernels into one object file.

use crate::{
    diagnostic::{Context as _, Diagnostic},
    driver::{cache, dep_info, invocation::Invocation},
    llvm::{self, Context, Machine, Output},
    pipeline::{Compiler, Record},
    program::{Partition, Program, library::Libraries},
    settings::{Profile, Settings},
    symbol,
    target::{self, Linker},
};
use omp_abi::{Arch, image::Variant, shape::Shapes};
use std::{
    collections::HashSet,
    fs, io,
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::Mutex,
    thread,
};

const PARTITION_KERNELS: usize = 12;
/// What the child process notes on stderr before and after each kernel, so that the driver can tell which LLVM died in.
const BEGIN: &str = "omp begin ";
const END: &str = "omp end ";
/// LLVM recurses as deep as the code is long.
const WORKER_STACK_BYTES: usize = 64 << 20;

pub struct Job<'a> {
    pub settings: Settings,
    pub invocation: &'a Invocation,
    /// The host's.
    pub triple: &'a str,
    /// The library that is loaded.
    pub llvm: PathBuf,
    pub cache: PathBuf,
    pub linker: Linker,
}

pub fn build(job: &Job<'_>) -> Result<(), Vec<Diagnostic>> {
    let libraries = Libraries::new(&dep_info::libraries(&job.invocation.device_dep_info())?);
    let compiler =
        Compiler { libraries: &libraries, settings: &job.settings, host: job.triple, linker: &job.linker };
    let machine = target::nvptx_machine(Arch::DEFAULT);
    let program = Program::gather(&job.invocation.ir(), &libraries, &machine, |module| {
        compiler.import_program(module)
    })?;
    let mut records = Vec::new();
    let mut errors = program.refusals.clone();
    let partitions = program.partitions(PARTITION_KERNELS);
    let tasks: Vec<_> = partitions
        .iter()
        .flat_map(|partition| partition.entries.iter().map(move |entry| (partition, entry)))
        .collect();
    for result in in_parallel(&tasks, |(partition, entry)| compile(job, &compiler, partition, entry)) {
        match result {
            Ok(compiled) => records.extend(compiled),
            Err(more) => errors.extend(more),
        }
    }
    if !errors.is_empty() {
        // Each instance of a generic function makes the same mistakes.
        errors.sort_by_key(|e| {
            (e.span.as_ref().map(|s| (s.file.clone(), s.line, s.column)), e.message.clone())
        });
        errors.dedup_by(|a, b| (&a.span, &a.message) == (&b.span, &b.message));
        return Err(errors);
    }
    let object = embed(job.triple, &records, &program.shapes)?;
    let path = job.invocation.image();
    Ok(fs::write(&path, object).context(format_args!("cannot write {}", path.display()))?)
}

fn in_parallel<T: Sync, R: Send>(tasks: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(tasks.len());
    let queue = Mutex::new(tasks.iter());
    let next = || queue.lock().expect("taking a task does not panic").next();
    thread::scope(|scope| {
        let spawn = |_| {
            let builder = thread::Builder::new().stack_size(WORKER_STACK_BYTES);
            builder.spawn_scoped(scope, || std::iter::from_fn(next).map(&work).collect::<Vec<_>>())
        };
        let workers: Vec<_> =
            (0..workers).map(spawn).map(|worker| worker.expect("cannot start a thread")).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    })
}

/// The kernel's records, one for each architecture.
fn compile(
    job: &Job<'_>,
    compiler: &Compiler<'_>,
    partition: &Partition<'_>,
    entry: &str,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let surroundings = (&job.settings, &job.llvm, llvm::version(), compiler.libraries.device_stamp());
    let cache = cache::Entry::new(&job.cache, partition, entry, surroundings);
    if let Some(records) = cache.read().filter(|_| job.settings.dump.is_none()) {
        return Ok(records);
    }
    eprintln!("{BEGIN}{entry}");
    let compiled = (compiler.compile(&partition.kernel(&Context::new(), entry), entry))
        .or_else(|_| compiler.compile(&partition.kernel_in_full(&Context::new(), entry), entry));
    eprintln!("{END}{entry}");
    let mut records = Vec::new();
    for record in compiled? {
        if let Some(folder) = &job.settings.dump {
            dump(job, folder, &record)
                .context(format_args!("cannot write to {}, which OMP_DUMP names", folder.display()))?;
        }
        records.extend(record.bytes);
    }
    cache.write(&records).context(format_args!("cannot write to {}", job.cache.display()))?;
    Ok(records)
}

fn dump(job: &Job<'_>, folder: &Path, record: &Record) -> io::Result<()> {
    let kernel = omp_abi::image::decode(&record.bytes).expect("we wrote this record")[0];
    let profile = if job.settings.profile == Profile::Dev { "dev" } else { "release" };
    let (symbol, id) = (kernel.symbol.to_string_lossy(), kernel.id as u32);
    let variant = match kernel.variant {
        Variant::Plain => String::new(),
        Variant::Packed => ".packed".into(),
        Variant::Jammed([rows, columns]) => format!(".{rows}x{columns}"),
    };
    let stem =
        format!("{}.{symbol}.{id:08x}.{profile}.{}{variant}", job.invocation.crate_name(), kernel.arch);
    let path = |extension| folder.join(format!("{stem}.{extension}"));
    fs::create_dir_all(folder)?;
    fs::write(path("ll"), &record.ir)?;
    match kernel.ptx() {
        Some(ptx) => fs::write(path("ptx"), ptx.to_bytes()),
        None if kernel.arch == omp_abi::sim::ARCH => fs::write(path("so"), kernel.code),
        None => fs::write(path("hsaco"), kernel.code),
    }
}

/// A host object file that holds the records and the shapes, each in their section.
fn embed(triple: &str, records: &[u8], shapes: &Shapes) -> Result<Vec<u8>, Diagnostic> {
    let mut kernels = omp_abi::image::decode(records).expect("we wrote these records");
    // The same sources give the same binary, whatever the cache held and whichever thread was first.
    kernels.sort_by_key(|kernel| kernel.id);
    let (mut seen, mut bytes) = (HashSet::new(), Vec::new());
    kernels.retain(|kernel| seen.insert((kernel.id, kernel.arch, kernel.variant)));
    kernels.iter().for_each(|kernel| kernel.encode(&mut bytes));

    let machine = Machine::new(triple, "", "")
        .context(format_args!("cannot embed kernels in a program for {triple}"))?;
    // `llvm.used` flags the sections as retained. Nothing refers to them, so the linker would drop them.
    let ir = "@image = external constant i8  @shapes = external constant i8\n\
              @llvm.used = appending global [2 x ptr] [ptr @image, ptr @shapes], section \"llvm.metadata\"";
    let context = Context::new();
    let module = context.parse(ir.as_bytes()).expect("this is valid IR");
    module.retarget(&machine);
    for (name, section, bytes) in
        [("image", omp_abi::image::SECTION, bytes), ("shapes", omp_abi::shape::SECTION, shapes.encode())]
    {
        let contents = module.add_bytes(&bytes);
        contents.set_section(section);
        contents.set_alignment(1);
        module.variable(name).expect("it is declared above").replace(contents);
    }
    machine.emit(&module, Output::Object).context("cannot write the kernels' object file")
}

/// An entry function's first generic argument is a type declared beside the kernel's directive.
fn owner(entry: &str) -> String {
    let path = symbol::demangle(entry);
    let first = path.split_once("::<").map_or(&*path, |(_, arguments)| arguments);
    first.split("::__Omp").next().unwrap_or_default().to_owned()
}

pub fn explain_crash(stderr: &str, status: ExitStatus) -> Diagnostic {
    let mut open = Vec::new();
    let mut output = Vec::new();
    for line in stderr.lines().filter(|line| !line.is_empty()) {
        match (line.strip_prefix(BEGIN), line.strip_prefix(END)) {
            (Some(entry), _) => open.push(entry),
            (_, Some(entry)) => open.retain(|other| *other != entry),
            _ => output.push(line.split(' ').map(symbol::demangle).collect::<Vec<_>>().join(" ")),
        }
    }
    let mut error = Diagnostic::error(format!("omp-offload's compiler stopped unexpectedly ({status})"));
    for entry in open {
        error = error.note(format!("it was compiling a kernel in `{}`", owner(entry)));
    }
    if !output.is_empty() {
        error = error.note(output[..output.len().min(20)].join("\n"));
    }
    error.help("this is a fault in omp-offload: please report it, with the kernel's source")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Format;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_crash_names_the_kernel_that_was_under_way() {
        let stderr = "omp begin _ZN3app4doneE\nomp begin _ZN3app4gemmE\nomp end _ZN3app4doneE\nLLVM ERROR: in _ZN3app1fE\n";
        assert_eq!(
            explain_crash(stderr, ExitStatus::from_raw(6)).format(Format::Text),
            "error: omp-offload's compiler stopped unexpectedly (signal: 6 (SIGABRT))\n  \
             = note: it was compiling a kernel in `app::gemm`\n  \
             = note: LLVM ERROR: in app::f\n  \
             = help: this is a fault in omp-offload: please report it, with the kernel's source\n\n"
        );
    }
}
