//! The order of the passes that turn one kernel into code for each architecture.

use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{Machine, Module, Output, Value},
    passes::{self, lower::describe::Description},
    program::library::Libraries,
    program::link::{self, Stage},
    settings::{Arch, Profile, Settings},
    target::amdgpu::code_object::{Descriptor, Linker},
    target::{self, amdgpu::Waves},
};
use omp_abi::{
    MAX_THREADS, Mode,
    image::{self, Workers},
};
use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::CString,
};

type Errors = Vec<Diagnostic>;

/// What all of a program's kernels are compiled with.
pub struct Compiler<'a> {
    pub libraries: &'a Libraries,
    pub settings: &'a Settings,
    pub linker: &'a Linker,
}

/// A kernel, compiled for one architecture.
pub struct Variant {
    /// One [`image::Kernel::encode`].
    pub record: Vec<u8>,
    /// What the code was made from, if `OMP_DUMP` is set.
    pub ir: String,
}

/// What comes of preparing a kernel for one kind of GPU.
enum Prepared<'c> {
    Ready(Box<Lowered<'c>>),
    /// The kernel names an architecture of another kind, which only inlining has brought to light.
    OnlyFor(Arch),
    /// It holds PTX, and the GPU is AMD's.
    Unfit,
}

/// A kernel with nothing of the host left in it, for NVIDIA's GPUs or for AMD's of one wave size.
struct Lowered<'c> {
    module: Module<'c>,
    description: Description,
    waves: Option<Waves>,
    team: Team,
    prints: bool,
    /// The crate behind each x86 intrinsic, for errors.
    intrinsic_owners: HashMap<String, String>,
}

/// How a team runs a kernel.
struct Team {
    workers: Workers,
    /// The device memory for its main thread's large locals.
    scratch_bytes: u64,
}

impl Compiler<'_> {
    /// `module` holds the function `entry` and what it reaches.
    pub fn compile(&self, module: &Module<'_>, entry: &str) -> Result<Vec<Variant>, Errors> {
        passes::lower::describe::refuse_nesting(module, entry)?;
        let mut archs = self.settings.archs.clone();
        let mut lowered = HashMap::new();
        let mut variants = Vec::new();
        while let Some(arch) = archs.pop() {
            let prepared = match lowered.entry(arch.wave()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.prepare(module.clone(), entry, arch)?),
            };
            match prepared {
                Prepared::OnlyFor(own) => archs = vec![*own],
                Prepared::Unfit => {}
                Prepared::Ready(kernel) => {
                    let own = kernel.description.arch.inspect(|_| archs.clear());
                    let variant = self.finish(kernel, own.unwrap_or(arch));
                    variants.push(variant.map_err(|errors| at_kernel(errors, &kernel.description))?);
                }
            }
        }
        Ok(variants)
    }

    fn prepare<'c>(&self, module: Module<'c>, entry: &str, arch: Arch) -> Result<Prepared<'c>, Errors> {
        let intrinsic_owners = passes::import::x86::owners(&module);
        let prints = passes::import::entry_points::prints(&module);
        let mode = passes::lower::describe::mode(module.calls_to(passes::lower::describe::MARKER)[0]);
        let waves = arch.wave().map(|lanes| Waves { lanes, mode });
        passes::lower::primitives::run(&module, waves);
        passes::lower::inline::run(&module, &Arch::DEFAULT.machine());
        let description = passes::lower::describe::run(&module, entry)?;
        if let Some(own) = description.arch.filter(|own| own.wave() != arch.wave()) {
            return Ok(Prepared::OnlyFor(own));
        }
        if waves.is_some() && passes::lower::ptx::is_used(&module) {
            return Ok(Prepared::Unfit);
        }
        // Formatting takes all the registers that it may, and must not cost a kernel its full team.
        let formats = prints || self.settings.profile == Profile::Dev;
        if let Some(threads) =
            description.max_threads.or(formats.then_some(MAX_THREADS.into())).filter(|_| waves.is_none())
        {
            passes::lower::describe::limit_threads(description.kernel(&module), threads);
        }
        let team = lower(&module, &description, self.libraries, self.settings.profile, waves)
            .map_err(|errors| at_kernel(errors, &description))?;
        Ok(Prepared::Ready(Box::new(Lowered { module, description, waves, team, prints, intrinsic_owners })))
    }

    fn finish(&self, lowered: &Lowered<'_>, arch: Arch) -> Result<Variant, Errors> {
        let Lowered { description, waves, .. } = lowered;
        let (module, machine) =
            (&lowered.module.clone(), &if waves.is_some() { Arch::DEFAULT } else { arch }.machine());
        let kernel = description.kernel(module);
        let batch = optimise(module, kernel, description.mode, self.settings.profile, machine);
        passes::finish::validate::run(module, kernel, description, &lowered.intrinsic_owners)?;
        passes::finish::atomics::run(module, machine);
        let stack_bytes = passes::finish::stack::run(module, kernel, self.settings.recursion_bytes);
        passes::finish::panic_report::run(module, kernel, machine);
        let mut team = passes::lower::team_memory::place(module);
        passes::finish::names::run(module);
        passes::finish::lines::run(module);

        let machine = &arch.machine();
        waves.inspect(|&waves| target::amdgpu::run(module, description, waves, machine));
        module.verify().unwrap_or_else(|error| panic!("a pass left broken IR: {error}"));
        let ir = if self.settings.dump.is_some() { module.to_string() } else { String::new() };
        let output = if waves.is_some() { Output::Object } else { Output::Assembly };
        let mut code =
            machine.emit(module, output).context(format_args!("cannot generate code for {}", arch.name))?;
        if let Some(waves) = waves {
            code = self.linker.link(&code)?;
            let descriptor = Descriptor::read(&code, &description.symbol).expect("a kernel has a descriptor");
            assert!(
                descriptor.lanes == waves.lanes
                    && u64::from(descriptor.argument_bytes) >= description.argument_bytes
            );
            team.total = team.dynamic + u64::from(descriptor.team_bytes);
        } else {
            code.push(0);
        }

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
            team_scratch_bytes: word(lowered.team.scratch_bytes),
            workers: lowered.team.workers,
            stack_bytes: word(stack_bytes),
            batch,
            prints: lowered.prints,
            code: &code,
        }
        .encode(&mut record);
        Ok(Variant { record, ir })
    }
}

/// Points the errors that have no place of their own at the kernel's directive.
fn at_kernel(errors: Errors, description: &Description) -> Errors {
    errors.into_iter().map(|error| error.at(Some(description.site.clone()))).collect()
}

/// Replaces all that only makes sense on the host.
fn lower(
    module: &Module<'_>,
    description: &Description,
    libraries: &Libraries,
    mut profile: Profile,
    waves: Option<Waves>,
) -> Result<Team, Errors> {
    let (kernel, machine) = (description.kernel(module), &Arch::DEFAULT.machine());
    passes::lower::pointers::run(module, kernel);
    let read_only = passes::lower::read_only::ReadOnly::read(module, kernel);
    passes::lower::unroll::attach(module);
    passes::lower::unroll::discard(module);
    passes::lower::ptx::run(module)?;
    let mut precision = passes::lower::float_flags::run(module);
    loop {
        passes::import::cpu_features::forget_caches(module);
        passes::lower::panics::run(module, profile);
        passes::import::x86::run(module);
        passes::lower::math::run(module, precision);
        if !link::complete(module, libraries, machine, Stage::Kernel)? {
            break;
        }
        passes::lower::primitives::run(module, waves);
        passes::lower::inline::run(module, machine);
        // What came in is library code, which the user's choices are not about.
        (profile, precision) = (Profile::Release, passes::lower::float_flags::Precision::Exact);
    }
    passes::lower::team_memory::declare(module)?;
    passes::generic::state_machine::resolve_forks(module, kernel, description.mode);
    let has_regions = !passes::generic::state_machine::forks(module).is_empty();
    // On an AMD GPU the main thread has a wave of its own, which is no part of the team.
    let spmd = (has_regions && waves.is_none()).then(|| passes::generic::spmd::run(module, kernel)).flatten();
    let workers = match (description.mode, spmd) {
        (Mode::Spmd, _) | (_, Some(_)) => Workers::RunAlong,
        _ if has_regions => Workers::Wait,
        _ => Workers::Unused,
    };
    let scratch_bytes = spmd.unwrap_or_else(|| passes::generic::state_machine::run(module, kernel, machine));
    passes::lower::level::run(module, kernel);
    passes::lower::primitives::run(module, waves);
    module.run_neutral(&format!("always-inline,globaldce,{}", passes::lower::inline::TIDY));
    if description.mode == Mode::Generic {
        passes::generic::forward::run(module, kernel, &read_only);
    }
    read_only.mark(module);
    Ok(Team { workers, scratch_bytes })
}

/// Returns how many iterations of the kernel's loop run together.
fn optimise(module: &Module<'_>, kernel: Value, mode: Mode, profile: Profile, machine: &Machine) -> u32 {
    passes::optimize::simplify::run(module, profile, machine);
    let batch = passes::optimize::bounds::run(module, kernel, mode);
    module.run(machine, "default<O3>");
    if passes::optimize::copies::run(module) {
        module.run(
            machine,
            "always-inline,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,dse)",
        );
    }
    passes::optimize::loads_first::run(module, kernel, mode);
    if mode == Mode::Generic {
        passes::optimize::counters::run(module, kernel);
    }
    batch
}
