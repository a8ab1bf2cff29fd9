//! NVIDIA's GPUs, whose driver compiles our PTX when the program runs.

mod comparisons;
mod frames;
mod packing;
mod panic_paths;
mod ptxas;
mod refinement;
mod selects;

use super::{Target, nvptx_machine};
use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{Builder, Memory, Module, Output},
    passes::{
        finish::stack::Stack,
        lower::{
            describe::Description,
            team_memory::{self, TeamBytes},
        },
        optimize::bounds::PREFETCH,
    },
};
use omp_abi::{Arch, image::Variant};

pub struct Nvptx(pub Arch);

impl Target for Nvptx {
    fn tuned_for(&self) -> Arch {
        self.0
    }

    fn runs_ptx(&self) -> bool {
        true
    }

    fn can_pack(&self, module: &Module<'_>) -> bool {
        packing::fits(module)
    }

    fn lower_stack_limit(&self, module: &Module<'_>, _: &Stack) {
        frames::defer_limit(module);
    }

    fn translate(&self, module: &Module<'_>, description: &Description, variant: Variant) -> TeamBytes {
        let team = match variant {
            Variant::Packed => packing::run(module, description.kernel(module)),
            _ => team_memory::place(module, team_memory::MAX_STATIC_BYTES),
        };
        refinement::run(module, description.kernel(module));
        panic_paths::run(module, description.kernel(module));
        selects::run(module);
        comparisons::run(module, description.kernel(module));
        lower_prefetches(module);
        team
    }

    fn emit(
        &self,
        module: &Module<'_>,
        _: &Description,
        _: &mut TeamBytes,
        stack: &mut Stack,
    ) -> Result<Vec<u8>, Diagnostic> {
        let ptx = nvptx_machine(self.0).emit(module, Output::Assembly).context("cannot generate PTX")?;
        let ptx = frames::fit(&String::from_utf8_lossy(&ptx), stack);
        Ok((ptxas::avoid_faults(&ptx) + "\0").into_bytes())
    }
}

fn lower_prefetches(module: &Module<'_>) {
    let template = "{ .reg .b64 at; cvt.s64.s32 at, $1; add.s64 at, at, $0; @$2 prefetch.L1 [at]; }";
    for call in module.calls_to(PREFETCH) {
        Builder::before(module, call)
            .asm(template, "l,r,b", call.ty(), &call.arguments())
            .limit_memory(Memory::Inaccessible);
    }
}
