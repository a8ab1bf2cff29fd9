//! The order of the passes, from the host's IR to a kernel's code for each architecture.

use crate::{
    diagnostic::Diagnostic,
    llvm::{Machine, Module, Value},
    passes::{
        finish, generic, import,
        lower::{self, describe::Description, float_flags::Precision},
        optimize,
    },
    program::{
        library::Libraries,
        link::{self, Stage},
    },
    settings::{Profile, Settings},
    target::{self, Linker, Lowering, Target},
};
use omp_abi::{
    Arch, Isa, MAX_THREADS, Mode,
    image::{self, Workers},
    symbol,
};
use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::CString,
    hash::Hash,
};

type Errors = Vec<Diagnostic>;

/// What all of a program's kernels are compiled with.
pub struct Compiler<'a> {
    pub libraries: &'a Libraries,
    pub settings: &'a Settings,
    /// The triple of the program itself.
    pub host: &'a str,
    pub linker: &'a Linker,
}

/// A kernel, compiled for one architecture.
pub struct Variant {
    /// One [`image::Kernel::encode`].
    pub record: Vec<u8>,
    /// What the code was made from, if `OMP_DUMP` is set.
    pub ir: String,
}

/// A kernel with nothing of the host left in it.
struct Lowered<'c> {
    module: Module<'c>,
    description: Description,
    workers: Workers,
    /// The device memory for each main thread's large locals.
    scratch_bytes: u64,
    prints: bool,
    has_ptx: bool,
    /// The crate behind each x86 intrinsic, for errors.
    intrinsic_owners: HashMap<String, String>,
}

/// A kernel that has been through every pass.
struct Finished<'c> {
    module: Module<'c>,
    /// How many iterations of its loop run together.
    batch: u32,
    stack_bytes: u64,
}

impl Compiler<'_> {
    /// Runs once, on the module that holds all the kernels.
    pub fn import_program(&self, module: &Module<'_>) -> Result<(), Diagnostic> {
        self.import(module, &target::nvptx_machine(Arch::DEFAULT), Stage::Program)?;
        lower::unroll::attach(module);
        Ok(())
    }

    /// `module` holds the function `entry` and what it reaches.
    pub fn compile(&self, module: &Module<'_>, entry: &str) -> Result<Vec<Variant>, Errors> {
        import::linkage::run(module);
        lower::describe::refuse_nesting(module, entry)?;
        let mode = lower::describe::mode(module.calls_to(symbol!(kernel))[0]);
        let target = |arch| target::of(arch, self.host, self.linker);
        let (mut lowered, mut finished) = (HashMap::new(), HashMap::new());
        let lower = |lowering: &Lowering| self.lower(module.clone(), entry, lowering);

        // Only inlining brings an `arch` clause to light. It replaces the GPUs of the settings.
        let mut archs = self.settings.archs.clone();
        if let Some(own) = once(&mut lowered, target(archs[0]).lowering(mode), lower)?.description.arch {
            archs.retain(|arch| arch.isa == Isa::Host && *arch != own);
            archs.push(own);
        }
        let mut variants = Vec::new();
        for arch in archs {
            let target = target(arch);
            let kernel = once(&mut lowered, target.lowering(mode), lower)?;
            if kernel.has_ptx && !target.runs_ptx() {
                continue;
            }
            let key = (target.lowering(mode), target.tuned_for());
            let variant = once(&mut finished, key, |&(_, tuned_for)| self.finish(kernel, tuned_for))
                .and_then(|finished| self.emit(kernel, finished, arch, &*target));
            variants.push(variant.map_err(|errors| at_kernel(errors, &kernel.description))?);
        }
        Ok(variants)
    }

    /// Links what `module` needs of the libraries, and makes the new code portable. Returns whether there was any.
    fn import(&self, module: &Module<'_>, machine: &Machine, stage: Stage) -> Result<bool, Diagnostic> {
        // These drop what would otherwise drag in code that never runs.
        let prune = |module: &Module<'_>| {
            import::entry_points::run(module);
            import::instrumentation::run(module);
            import::unwinding::run(module, machine);
        };
        let has_grown = link::complete(module, self.libraries, machine, stage, prune)?;
        import::host_asm::run(module);
        import::cpu_features::answer_no(module);
        import::attributes::run(module);
        import::linkage::run(module);
        Ok(has_grown)
    }

    fn lower<'c>(&self, module: Module<'c>, entry: &str, lowering: &Lowering) -> Result<Lowered<'c>, Errors> {
        let intrinsic_owners = import::x86::owners(&module);
        let prints = import::entry_points::prints(&module);
        lower::primitives::run(&module, &lowering.primitives);
        lower::inline::run(&module, &target::nvptx_machine(Arch::DEFAULT));
        let description = lower::describe::run(&module, entry)?;
        let has_ptx = lower::ptx::is_used(&module);
        // Formatting takes all the registers that it may, and must not cost a kernel its full team.
        let formats = prints || self.settings.profile == Profile::Dev;
        if let Some(threads) = description.max_threads.or(formats.then_some(MAX_THREADS.into())) {
            lower::describe::limit_threads(description.kernel(&module), threads);
        }
        let (workers, scratch_bytes) = self
            .lower_body(&module, &description, lowering)
            .map_err(|errors| at_kernel(errors, &description))?;
        Ok(Lowered { module, description, workers, scratch_bytes, prints, has_ptx, intrinsic_owners })
    }

    /// Replaces all that only makes sense on the host. Returns what the workers do, and each team's scratch bytes.
    fn lower_body(
        &self,
        module: &Module<'_>,
        description: &Description,
        lowering: &Lowering,
    ) -> Result<(Workers, u64), Errors> {
        let kernel = description.kernel(module);
        let machine = &target::nvptx_machine(Arch::DEFAULT);
        lower::pointers::run(module, kernel);
        let read_only = lower::read_only::ReadOnly::read(module, kernel);
        lower::unroll::attach(module);
        lower::unroll::discard(module);
        lower::ptx::run(module)?;
        let mut precision = lower::float_flags::run(module);
        let mut profile = self.settings.profile;
        loop {
            import::cpu_features::forget_caches(module);
            lower::panics::run(module, profile);
            import::x86::run(module);
            lower::math::run(module, precision);
            if !self.import(module, machine, Stage::Kernel)? {
                break;
            }
            lower::primitives::run(module, &lowering.primitives);
            lower::inline::run(module, machine);
            // What came in is library code, which the user's choices are not about.
            (profile, precision) = (Profile::Release, Precision::Exact);
        }
        lower::team_memory::declare(module)?;

        generic::state_machine::resolve_forks(module, kernel, description.mode);
        let has_regions = !generic::state_machine::forks(module).is_empty();
        let spmd =
            (has_regions && lowering.can_spmdize).then(|| generic::spmd::run(module, kernel)).flatten();
        let workers = match (description.mode, spmd) {
            (Mode::Spmd, _) | (_, Some(_)) => Workers::RunAlong,
            _ if has_regions => Workers::Wait,
            _ => Workers::Unused,
        };
        let scratch_bytes = spmd.unwrap_or_else(|| generic::state_machine::run(module, kernel, machine));
        lower::level::run(module, kernel);
        lower::primitives::run(module, &lowering.primitives);
        module.run_neutral(&format!("always-inline,globaldce,{}", lower::inline::TIDY));
        if description.mode == Mode::Generic {
            generic::forward::run(module, kernel, &read_only);
        }
        read_only.mark(module);
        Ok((workers, scratch_bytes))
    }

    fn finish<'c>(&self, lowered: &Lowered<'c>, tuned_for: Arch) -> Result<Finished<'c>, Errors> {
        let description = &lowered.description;
        let module = lowered.module.clone();
        let machine = &target::nvptx_machine(tuned_for);
        let kernel = description.kernel(&module);
        let batch = optimize(&module, kernel, description.mode, self.settings.profile, machine);
        finish::validate::run(&module, kernel, description, &lowered.intrinsic_owners)?;
        finish::atomics::run(&module, machine);
        let stack_bytes = finish::stack::run(&module, kernel, self.settings.recursion_bytes)?;
        finish::panic_report::run(&module, kernel, machine);
        finish::names::run(&module);
        finish::lines::run(&module);
        Ok(Finished { module, batch, stack_bytes })
    }

    fn emit(
        &self,
        lowered: &Lowered<'_>,
        finished: &Finished<'_>,
        arch: Arch,
        target: &dyn Target,
    ) -> Result<Variant, Errors> {
        let description = &lowered.description;
        let module = &finished.module.clone();
        let mut team = target.translate(module, description);
        module.verify().unwrap_or_else(|error| panic!("a pass left broken IR: {error}"));
        let ir = if self.settings.dump.is_some() { module.to_string() } else { String::new() };
        let code = target.emit(module, description, &mut team)?;

        let word = |bytes: u64| u32::try_from(bytes).unwrap_or(u32::MAX);
        let site = &description.site;
        let mut record = Vec::new();
        image::Kernel {
            id: description.id,
            name: &description.name,
            place: &format!("{}:{}:{}", site.file, site.line, site.column),
            symbol: &CString::new(&*description.symbol).expect("an identifier holds no NUL"),
            arch: arch.name,
            mode: description.mode,
            argument_bytes: word(description.argument_bytes),
            argument_align: word(description.argument_align),
            max_threads: description.max_threads.map(word),
            team_bytes: word(team.total),
            dynamic_team_bytes: word(team.dynamic),
            team_scratch_bytes: word(lowered.scratch_bytes),
            workers: lowered.workers,
            stack_bytes: word(finished.stack_bytes),
            batch: finished.batch,
            prints: lowered.prints,
            code: &code,
        }
        .encode(&mut record);
        Ok(Variant { record, ir })
    }
}

/// Returns how many iterations of the kernel's loop run together.
fn optimize(module: &Module<'_>, kernel: Value, mode: Mode, profile: Profile, machine: &Machine) -> u32 {
    optimize::simplify::run(module, profile, machine);
    let batch = optimize::bounds::run(module, kernel, mode);
    module.run(machine, "default<O3>");
    if optimize::copies::run(module) {
        module.run(
            machine,
            "always-inline,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,dse)",
        );
    }
    optimize::loads_first::run(module, kernel, mode);
    if mode == Mode::Generic {
        optimize::counters::run(module, kernel);
    }
    batch
}

/// The result of a stage, which runs only if no other architecture has needed it.
fn once<K: Eq + Hash, V>(
    results: &mut HashMap<K, V>,
    key: K,
    stage: impl FnOnce(&K) -> Result<V, Errors>,
) -> Result<&V, Errors> {
    Ok(match results.entry(key) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let result = stage(new.key())?;
            new.insert(result)
        }
    })
}

/// Points the errors that have no place of their own at the kernel's directive.
fn at_kernel(errors: Errors, description: &Description) -> Errors {
    errors.into_iter().map(|error| error.at(Some(description.site.clone()))).collect()
}
