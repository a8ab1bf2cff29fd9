//! The host's own processor, so that the `sim` device can run what the passes have made.
//!
//! A kernel becomes a shared library, in which the GPU's intrinsics are calls to the simulator. This tests our passes
//! with no GPU. It says nothing of LLVM's NVPTX back end, or of ptxas.

use super::{Linker, Target, outline_nvvm};
use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{Builder, Convention, Machine, Module, Output, Space},
    passes::{
        finish::panic_report::STACK_ADDRESS,
        lower::{
            describe::Description,
            primitives,
            team_memory::{self, TeamBytes},
        },
    },
};
use omp_abi::{
    image::Variant,
    sim::{self, Intrinsics},
};
use std::mem::offset_of;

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
        // On a GPU a local has the same address in every thread.
        for address in module.instructions().into_iter().filter(|it| it.is_marked(STACK_ADDRESS)) {
            let builder = Builder::before(module, address);
            address.replace(builder.call("__omp_stack_offset", address.ty(), &[address.operand(0)]));
        }
        outline_nvvm(module, "r");
        primitives::link_inlined(module, &source());
        module.run_neutral("always-inline,globaldce");
        team
    }

    fn emit(&self, module: &Module<'_>, _: &Description, _: &mut TeamBytes) -> Result<Vec<u8>, Diagnostic> {
        let object = self.machine().emit(module, Output::Object).context("cannot generate code for `sim`")?;
        self.linker.link(&object, &["-Bsymbolic", "--strip-all"])
    }
}

fn source() -> String {
    let offsets = [
        ("$THREAD_ID", offset_of!(Intrinsics, thread_id)),
        ("$TEAM_SIZE", offset_of!(Intrinsics, team_size)),
        ("$TEAM_ID", offset_of!(Intrinsics, team_id)),
        ("$TEAM_COUNT", offset_of!(Intrinsics, team_count)),
        ("$BARRIER", offset_of!(Intrinsics, barrier)),
        ("$RENDEZVOUS", offset_of!(Intrinsics, rendezvous)),
        ("$SHUFFLE", offset_of!(Intrinsics, shuffle)),
        ("$BALLOT", offset_of!(Intrinsics, ballot)),
        ("$PAUSE", offset_of!(Intrinsics, pause)),
        ("$EXIT", offset_of!(Intrinsics, exit)),
        ("$STACK_OFFSET", offset_of!(Intrinsics, stack_offset)),
    ];
    primitives::substitute(include_str!("intrinsics.ll"), &offsets).replace("$INTRINSICS", sim::INTRINSICS)
}
