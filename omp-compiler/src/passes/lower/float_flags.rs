//! `fp(contract)` and `fp(fast)`. Without them every float operation rounds as it does on the host.

use crate::llvm::{FastMath, Module, Value};

pub const CONTRACT: &str = "__omp_fp_contract";
pub const FAST: &str = "__omp_fp_fast";

/// "No NaNs" and "no infinities" are left out: with them, safe code could have undefined behaviour.
const FAST_FLAGS: &str = "contract reassoc nsz arcp afn";

/// Which versions of the math functions a kernel calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    Fast,
}

pub fn run(module: &Module<'_>) -> Precision {
    let take = |marker| module.calls_to(marker).into_iter().map(Value::erase).count() > 0;
    let (flags, precision) = match (take(CONTRACT), take(FAST)) {
        (_, true) => (FastMath::new(FAST_FLAGS), Precision::Fast),
        (true, false) => (FastMath::new("contract"), Precision::Exact),
        (false, false) => return Precision::Exact,
    };
    module.instructions().into_iter().for_each(|instruction| instruction.add_fast_math(flags));
    precision
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    fn ptx(marker: &str) -> String {
        let module = testing::parse(&format!(
            "declare void @__omp_fp_contract() declare void @__omp_fp_fast()
             define float @f(float %a, float %b, float %c) {{
               {marker}
               %product = fmul float %a, %b  %sum = fadd float %product, %c  %ratio = fdiv float %sum, %a
               ret float %ratio
             }}"
        ));
        super::run(&module);
        testing::ptx(&module)
    }

    #[test]
    fn by_default_not_even_ptxas_may_fuse() {
        assert_holds!(ptx(""), "mul.rn.f32", "add.rn.f32", "div.rn.f32", not "fma");
    }

    #[test]
    fn each_clause_allows_more() {
        assert_holds!(ptx("call void @__omp_fp_contract()"), "fma.rn.f32", "div.rn.f32");
        assert_holds!(ptx("call void @__omp_fp_fast()"), "fma.rn.f32", "div.approx.f32");
    }
}
