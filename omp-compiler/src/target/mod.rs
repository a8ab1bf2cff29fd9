//! The processors that kernels are compiled for.
//!
//! The passes know one dialect of IR, NVPTX's, in which locals and constants have generic addresses and the hardware
//! has NVVM's names. Any other target translates a kernel once the passes have finished it.

mod amdgpu;
mod cpu;
mod linker;
mod nvptx;

pub use linker::Linker;

use crate::{
    diagnostic::Diagnostic,
    llvm::{Builder, Machine, Module, Value},
    passes::{
        finish::stack::{self, Stack},
        lower::{describe::Description, team_memory::TeamBytes},
    },
};
use omp_abi::{Arch, Isa, Mode, image::Variant};

/// What differs from one kind of processor to another.
pub trait Target {
    /// How a kernel of this mode is lowered. Targets that agree share that work.
    fn lowering(&self, _mode: Mode) -> Lowering {
        Lowering { primitives: String::new(), can_spmdize: true }
    }

    /// The NVIDIA architecture whose costs guide the optimiser.
    fn tuned_for(&self) -> Arch {
        Arch::DEFAULT
    }

    /// Whether kernels with `ptx!` get code.
    fn runs_ptx(&self) -> bool {
        false
    }

    /// Whether a finished kernel can also be translated to [`Variant::Packed`].
    fn can_pack(&self, _module: &Module<'_>) -> bool {
        false
    }

    /// Gives the checks in recursive functions their limit.
    fn lower_stack_limit(&self, module: &Module<'_>, stack: &Stack) {
        module.fold_calls(stack::LIMIT, stack.limit());
    }

    /// Lays out team memory, and makes the finished module one for this target.
    fn translate(&self, module: &Module<'_>, description: &Description, variant: Variant) -> TeamBytes;

    /// The code of a translated module, as the runtime loads it. It corrects `team` and `stack` if the code says
    /// otherwise.
    fn emit(
        &self,
        module: &Module<'_>,
        description: &Description,
        team: &mut TeamBytes,
        stack: &mut Stack,
    ) -> Result<Vec<u8>, Diagnostic>;
}

/// What the passes must know of a target before they optimise.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lowering {
    /// IR for those primitives whose bodies are not NVIDIA's.
    pub primitives: String,
    /// Whether every thread of a generic kernel can run the main thread's code.
    pub can_spmdize: bool,
}

/// `host` is the triple of the program itself.
pub fn of<'a>(arch: Arch, host: &'a str, linker: &'a Linker) -> Box<dyn Target + 'a> {
    match arch.isa {
        Isa::Ptx { .. } => Box::new(nvptx::Nvptx(arch)),
        Isa::Amdgcn { lanes } => Box::new(amdgpu::Amdgpu { processor: arch.name, lanes, linker }),
        Isa::Host => Box::new(cpu::Cpu { triple: host, linker }),
    }
}

/// The machine that the passes run with, for an NVIDIA architecture.
pub fn nvptx_machine(arch: Arch) -> Machine {
    let Isa::Ptx { version } = arch.isa else { unreachable!("{} is not NVIDIA's", arch.name) };
    Machine::new("nvptx64-nvidia-cuda", arch.name, &format!("+ptx{version}")).expect("NVPTX is initialised")
}

/// Turns NVVM's intrinsics, and the passes' inline PTX, into calls of `__omp_nvvm.{name}` and `__omp_ptx.{mnemonic}`,
/// for another target to define. Assembly with no instructions stays, with `register` as its operands' constraint.
fn outline_nvvm(module: &Module<'_>, register: &str) {
    for call in module.instructions() {
        let Some((template, constraints)) = call.callee().and_then(Value::as_asm) else { continue };
        let builder = Builder::before(module, call);
        call.replace(match template.split_whitespace().next() {
            Some(mnemonic) => builder.call(&format!("__omp_ptx.{mnemonic}"), call.ty(), &call.arguments()),
            None => {
                let constraints = constraints.replace("l,", &format!("{register},"));
                builder.asm("", &constraints, call.ty(), &call.arguments())
            }
        });
    }
    for function in module.functions() {
        if let Some(name) = function.name().strip_prefix("llvm.nvvm.") {
            function.replace(module.declare(&format!("__omp_nvvm.{name}"), function.value_type()));
        }
    }
}
