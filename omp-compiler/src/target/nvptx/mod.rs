//! NVIDIA's GPUs, whose driver compiles our PTX when the program runs.

mod ptxas;

use super::{Target, nvptx_machine};
use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{Builder, FastMath, Module, Opcode, Output},
    passes::lower::{
        describe::Description,
        team_memory::{self, Footprint},
    },
};
use omp_abi::Arch;

pub struct Nvptx(pub Arch);

impl Target for Nvptx {
    fn tuned_for(&self) -> Arch {
        self.0
    }

    fn runs_ptx(&self) -> bool {
        true
    }

    fn translate(&self, module: &Module<'_>, _: &Description) -> Footprint {
        keep_selects(module);
        team_memory::place(module, team_memory::MAX_STATIC_BYTES)
    }

    fn emit(&self, module: &Module<'_>, _: &Description, _: &mut Footprint) -> Result<Vec<u8>, Diagnostic> {
        let ptx = nvptx_machine(self.0).emit(module, Output::Assembly).context("cannot generate PTX")?;
        Ok((ptxas::avoid_faults(&String::from_utf8_lossy(&ptx)) + "\0").into_bytes())
    }
}

/// The back end makes `min` or `max` of a float comparison that picks one of its own operands. Those order `-0.0` below
/// `0.0` and return a NaN of their own, where the program picked certain bits. It does not look through a `freeze`.
fn keep_selects(module: &Module<'_>) {
    let sloppy = FastMath::new("nsz");
    for select in module.instructions().into_iter().filter(|it| it.is(Opcode::Select)) {
        let comparison = select.operand(0);
        if comparison.is(Opcode::FCmp) && select.ty().is_float() && !select.is_relaxed(sloppy) {
            select.set_operand(0, Builder::before(module, select).freeze(comparison));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_comparison_becomes_a_minimum_only_if_the_sign_of_zero_may_change() {
        let ptx = |ty: &str, test: &str, flags: &str| {
            let module = testing::parse(&format!(
                "define {ty} @f({ty} %x) {{
                   %c = fcmp {flags} {test} {ty} %x, 0.0  %r = select {flags} i1 %c, {ty} %x, {ty} 0.0  ret {ty} %r
                 }}"
            ));
            super::keep_selects(&module);
            testing::ptx(&module)
        };
        for (ty, test) in [("float", "olt"), ("float", "ole"), ("double", "ogt"), ("double", "uge")] {
            assert_holds!(ptx(ty, test, ""), "selp", not "min.", not "max.");
        }
        assert_holds!(ptx("float", "olt", "nsz nnan"), "min.f32");
    }
}
