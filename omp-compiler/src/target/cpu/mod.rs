//! The host's own processor, so that the `sim` device can run what the passes have made.
//!
//! A kernel becomes a shared library, in which the GPU's intrinsics are calls to the simulator. This tests our passes
//! with no GPU. It says nothing of LLVM's NVPTX back end, or of ptxas.

use super::{Linker, Target, outline_nvvm};
use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{Builder, Convention, Machine, Module, Opcode, Output, Space, Value},
    passes::{
        finish::{panic_report::STACK_ADDRESS, stack::Stack},
        lower::{
            describe::Description,
            primitives,
            team_memory::{self, TeamBytes},
        },
    },
};
use omp_abi::{
    image::Variant,
    sim::{self, Intrinsic},
};
use std::ops::Range;

/// The calls that go to the simulator, each with those of its arguments that are passed on.
const SIMULATED: [(&str, Intrinsic, Range<usize>); 11] = [
    ("__omp_nvvm.read.ptx.sreg.tid.x", Intrinsic::ThreadId, 0..0),
    // The pinned read of the thread's number.
    ("__omp_ptx.mov.u32", Intrinsic::ThreadId, 0..0),
    ("__omp_nvvm.read.ptx.sreg.ntid.x", Intrinsic::TeamSize, 0..0),
    ("__omp_nvvm.read.ptx.sreg.ctaid.x", Intrinsic::TeamId, 0..0),
    ("__omp_nvvm.read.ptx.sreg.nctaid.x", Intrinsic::TeamCount, 0..0),
    ("__omp_nvvm.barrier.cta.sync.all", Intrinsic::Barrier, 0..0),
    ("__omp_ptx.barrier.red.popc.u32", Intrinsic::Rendezvous, 0..0),
    ("__omp_nvvm.shfl.sync.idx.i32", Intrinsic::Shuffle, 1..3),
    ("__omp_nvvm.vote.ballot.sync", Intrinsic::Ballot, 1..2),
    ("__omp_nvvm.nanosleep", Intrinsic::Pause, 0..0),
    ("__omp_nvvm.exit", Intrinsic::Exit, 0..0),
];

pub struct Cpu<'a> {
    pub triple: &'a str,
    pub linker: &'a Linker,
}

impl Cpu<'_> {
    fn machine(&self) -> Machine {
        Machine::new(self.triple, "", "").expect("the host's target is initialised")
    }
}

impl Target for Cpu<'_> {
    fn translate(&self, module: &Module<'_>, description: &Description, _: Variant) -> TeamBytes {
        // The simulator runs one team at a time, so team memory can be an ordinary variable.
        let team = team_memory::place(module, 0);
        if let Some(arena) = module.variable(team_memory::ARENA) {
            let ty = module.context.int(8).array(team.total);
            let memory = module.add_variable(sim::TEAM_MEMORY, ty, Space::Shared);
            memory.set_initializer(ty.undefined());
            memory.set_alignment(arena.alignment());
            arena.replace(memory);
        }
        module.retarget(&self.machine());
        let kernel = description.kernel(module);
        kernel.set_convention(Convention::C);
        kernel.remove_parameter_attribute(0, "byval");
        kernel.set_name(sim::ENTRY);
        outline_nvvm(module, "r");
        call_simulator(module);
        primitives::link_inlined(module, include_str!("intrinsics.ll"));
        module.run_neutral("always-inline,globaldce");
        team
    }

    fn emit(
        &self,
        module: &Module<'_>,
        _: &Description,
        _: &mut TeamBytes,
        _: &mut Stack,
    ) -> Result<Vec<u8>, Diagnostic> {
        let object = self.machine().emit(module, Output::Object).context("cannot generate code for `sim`")?;
        self.linker.link(&object, &["-Bsymbolic", "--strip-all"])
    }
}

/// Replaces all that only the simulator can answer with calls to its [`sim::Handler`].
fn call_simulator(module: &Module<'_>) {
    let pointer = module.context.pointer(Space::Generic);
    let word = module.context.int(64);
    let handler = module.add_variable(sim::HANDLER, pointer, Space::Generic);
    handler.set_initializer(pointer.zero());
    let replace = |instruction: Value, intrinsic: Intrinsic, operands: &[Value]| {
        let builder = Builder::before(module, instruction);
        let widened =
            |index| operands.get(index).map_or(word.zero(), |&it| builder.cast(Opcode::ZExt, it, word));
        let arguments = [module.context.int(32).constant(intrinsic as u64), widened(0), widened(1)];
        let result = builder.call_value(builder.load(pointer, handler), word, &arguments);
        if !instruction.users().is_empty() {
            instruction.replace_uses(builder.cast(Opcode::Trunc, result, instruction.ty()));
        }
        instruction.erase();
    };
    for (name, intrinsic, passed) in SIMULATED {
        module
            .calls_to(name)
            .into_iter()
            .for_each(|call| replace(call, intrinsic, &call.arguments()[passed.clone()]));
    }
    // On a GPU a local has the same address in every thread.
    for address in module.instructions().into_iter().filter(|it| it.is_marked(STACK_ADDRESS)) {
        replace(address, Intrinsic::StackOffset, &[Builder::before(module, address).copy(address)]);
    }
}
