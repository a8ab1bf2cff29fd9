//! The order of the passes, from the host's IR to a kernel's code for each architecture.

use crate::{
    diagnostic::Diagnostic,
    llvm::{Machine, Module},
    passes::{
        finish::{self, stack::Stack},
        generic, import,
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
    image::{self, Variant, Workers},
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

/// One variant of a kernel, compiled for one architecture.
pub struct Record {
    /// One [`image::Kernel::encode`].
    pub bytes: Vec<u8>,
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
    variant: Variant,
    /// How many iterations of its loop run together.
    batch: u32,
}

impl Compiler<'_> {
    /// Runs once, on the module that holds all the kernels.
    pub fn import_program(&self, module: &Module<'_>) -> Result<(), Diagnostic> {
        self.import(module, &target::nvptx_machine(Arch::DEFAULT), Stage::Program)?;
        lower::unroll::attach(module);
        Ok(())
    }

    /// `module` holds the function `entry` and what it reaches.
    pub fn compile(&self, module: &Module<'_>, entry: &str) -> Result<Vec<Record>, Errors> {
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
        let mut records = Vec::new();
        for arch in archs {
            let target = target(arch);
            let kernel = once(&mut lowered, target.lowering(mode), lower)?;
            if kernel.has_ptx && !target.runs_ptx() {
                continue;
            }
            let key = (target.lowering(mode), target.tuned_for());
            let place = |errors| at_kernel(errors, &kernel.description);
            let finished = once(&mut finished, key, |&(_, tuned_for)| self.optimize(kernel, tuned_for))
                .map_err(place)?;
            // Only a launch of many teams with parallel regions makes its teams small.
            let may_pack = mode == Mode::Generic && kernel.workers != Workers::Unused && !kernel.has_ptx;
            for finished in finished {
                let packed = (may_pack && target.can_pack(&finished.module)).then_some(Variant::Packed);
                for variant in [finished.variant].into_iter().chain(packed) {
                    records.push(self.emit(kernel, finished, arch, variant, &*target).map_err(place)?);
                }
            }
        }
        Ok(records)
    }

    /// Links what `module` needs of the libraries, and makes the new code portable. Returns whether there was any.
    fn import(&self, module: &Module<'_>, machine: &Machine, stage: Stage) -> Result<bool, Diagnostic> {
        // These drop what would otherwise drag in code that never runs.
        let prune = |module: &Module<'_>| {
            import::entry_points::run(module);
            import::host_only::run(module);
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
        module.fold_calls(symbol!(may_print), prints.into());
        // A dev build is never jammed, as its overflow checks would be copied for every member of a block.
        if self.settings.profile == Profile::Dev {
            optimize::jam::choose_loop(&module, false);
        }
        lower::dynamic_axes::mark(&module);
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
        if has_regions {
            lower::dynamic_axes::mark_main_thread(module, kernel);
        }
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
        lower::dynamic_axes::run(module, kernel);
        Ok((workers, scratch_bytes))
    }

    /// The plain variant, and any that are jammed.
    fn optimize<'c>(&self, lowered: &Lowered<'c>, tuned_for: Arch) -> Result<Vec<Finished<'c>>, Errors> {
        let Lowered { description, .. } = lowered;
        let machine = &target::nvptx_machine(tuned_for);
        let simplified = |is_jammed| {
            let module = lowered.module.clone();
            optimize::jam::choose_loop(&module, is_jammed);
            optimize::simplify::run(&module, self.settings.profile, machine);
            optimize::argument::run(&module, description.kernel(&module));
            optimize::pointer_loops::run(&module);
            optimize::divisions::hoist(&module);
            optimize::simplify::canonicalize_loops(&module, machine);
            module
        };
        let module = simplified(false);
        let kernel = description.kernel(&module);
        let batch = optimize::bounds::run(&module, kernel, description.mode);
        run_llvm(&module, machine);
        optimize::loads_first::run(&module, kernel, description.mode);
        if description.mode == Mode::Generic {
            optimize::counters::run(&module, kernel);
        }
        optimize::divisions::bypass_remainders(&module);
        let mut variants = vec![self.finish(lowered, module, Variant::Plain, batch, machine)?];

        let takes_full_teams =
            description.max_threads.is_none_or(|most| most >= Variant::JAMMED_THREADS.into());
        if takes_full_teams
            && optimize::jam::is_worth_trying(&lowered.module, description.kernel(&lowered.module))
        {
            let unfused = simplified(true);
            for shape in optimize::jam::shapes(&unfused, description.kernel(&unfused)) {
                let module = unfused.clone();
                let kernel = description.kernel(&module);
                optimize::jam::run(&module, kernel, shape);
                optimize::bounds::run_jammed(&module, kernel);
                run_llvm(&module, machine);
                optimize::loads_first::run_jammed(&module, kernel);
                variants.push(self.finish(lowered, module, Variant::Jammed(shape), 1, machine)?);
            }
        }
        Ok(variants)
    }

    fn finish<'c>(
        &self,
        lowered: &Lowered<'_>,
        module: Module<'c>,
        variant: Variant,
        batch: u32,
        machine: &Machine,
    ) -> Result<Finished<'c>, Errors> {
        let description = &lowered.description;
        let kernel = description.kernel(&module);
        finish::validate::run(&module, kernel, description, &lowered.intrinsic_owners)?;
        finish::atomics::run(&module, machine);
        finish::stack::run(&module, kernel)?;
        finish::panic_report::run(&module, kernel, machine);
        finish::roots::run(&module);
        finish::names::run(&module);
        finish::lines::run(&module);
        Ok(Finished { module, variant, batch })
    }

    fn emit(
        &self,
        lowered: &Lowered<'_>,
        finished: &Finished<'_>,
        arch: Arch,
        variant: Variant,
        target: &dyn Target,
    ) -> Result<Record, Errors> {
        let description = &lowered.description;
        let module = &finished.module.clone();
        let mut stack = Stack::of(module, description.kernel(module), self.settings.recursion_bytes);
        target.lower_stack_limit(module, &stack);
        let mut team = target.translate(module, description, variant);
        module.erase_calls(optimize::bounds::PREFETCH);
        module.verify().unwrap_or_else(|error| panic!("a pass left broken IR: {error}"));
        let ir = if self.settings.dump.is_some() { module.to_string() } else { String::new() };
        let code = target.emit(module, description, &mut team, &mut stack)?;

        let word = |bytes: u64| u32::try_from(bytes).unwrap_or(u32::MAX);
        let site = &description.site;
        let mut bytes = Vec::new();
        image::Kernel {
            id: description.id,
            name: &description.name,
            place: &format!("{}:{}:{}", site.file, site.line, site.column),
            symbol: &CString::new(&*description.symbol).expect("an identifier holds no NUL"),
            arch: arch.name,
            variant,
            mode: description.mode,
            argument_bytes: word(description.argument_bytes),
            argument_align: word(description.argument_align),
            max_threads: description.max_threads.map(word),
            team_bytes: word(team.total),
            dynamic_team_bytes: word(team.dynamic),
            team_scratch_bytes: word(lowered.scratch_bytes),
            workers: lowered.workers,
            stack_bytes: word(stack.bytes()),
            batch: finished.batch,
            prints: lowered.prints,
            code: &code,
        }
        .encode(&mut bytes);
        Ok(Record { bytes, ir })
    }
}

/// LLVM's own optimiser, and then the copies that it leaves.
fn run_llvm(module: &Module<'_>, machine: &Machine) {
    module.run(machine, "default<O3>");
    if optimize::copies::run(module) {
        module.run(
            machine,
            "always-inline,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,dse)",
        );
    }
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
