//! Simplifies until the loops that remain are the program's real ones, in the form that versioning expects.
//!
//! Unrolling a loop over a small array turns the array into values, which may bound the next such loop. LLVM's
//! own pipelines follow only one or two such steps.

use crate::{
    llvm::{Machine, Module},
    settings::Profile,
};

const ROUND: &str = "function(lower-expect,early-cse<memssa>,instcombine<no-verify-fixpoint>,correlated-propagation,simplifycfg,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion,loop-unroll-full),sroa,gvn,sccp,\
    instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";
const MAX_ROUNDS: usize = 5;

pub fn run(module: &Module<'_>, profile: Profile, machine: &Machine) {
    let mut blocks = usize::MAX;
    // Overflow checks keep a dev build's loops slow in any case.
    for _ in 0..if profile == Profile::Dev { 1 } else { MAX_ROUNDS } {
        module.run(machine, ROUND);
        let left = module.functions().iter().map(|function| function.blocks().len()).sum();
        if std::mem::replace(&mut blocks, left) == left {
            break;
        }
    }
}

/// Gives each loop a preheader, one latch and exits of its own, and a phi there for each value that is used after it.
pub fn canonicalize_loops(module: &Module<'_>, machine: &Machine) {
    module.run(machine, "function(loop-mssa(loop-rotate,licm),loop-simplify,lcssa)");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_chain_of_loops_that_bound_each_other_vanishes() {
        // Each loop counts to the last element of the array that the one before it filled.
        let link = |n: usize| {
            format!(
                "br label %l{n}
                 l{n}: %i{n} = phi i64 [0, %e{n}], [%j{n}, %l{n}]
                 %p{n} = getelementptr i64, ptr %a{n}, i64 %i{n}  store i64 3, ptr %p{n}
                 %j{n} = add i64 %i{n}, 1  %c{n} = icmp ult i64 %j{n}, %n{n}  br i1 %c{n}, label %l{n}, label %e{m}
                 e{m}: %q{n} = getelementptr i64, ptr %a{n}, i64 2  %n{m} = load i64, ptr %q{n}\n",
                m = n + 1
            )
        };
        let locals: String = (0..3).map(|n| format!("%a{n} = alloca [3 x i64]\n")).collect();
        let body: String = (0..3).map(link).collect();
        let module = testing::parse(&format!(
            "define i64 @f() {{ e0: {locals} %n0 = add i64 3, 0  {body} ret i64 %n3 }}"
        ));
        run(&module, Profile::Release, &testing::machine());
        assert_holds!(testing::text(&module), "ret i64 3", not "br ");
    }
}
