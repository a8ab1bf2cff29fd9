//! Removes landing pads, and all that only they reach: a thread that panics on a GPU just ends.

use crate::llvm::{Machine, Module};

pub fn run(module: &Module<'_>, machine: &Machine) {
    module.run(machine, "function(lower-invoke,unreachableblockelim)");
    module.definitions().into_iter().for_each(|function| function.remove_personality());
    module.run(machine, "globaldce");
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn cleanups_go() {
        let module = testing::parse(
            "declare void @work() declare void @drop() declare i32 @personality(...)
             define void @f() personality ptr @personality {
               invoke void @work() to label %done unwind label %pad
               done: ret void
               pad: %e = landingpad { ptr, i32 } cleanup
               call void @drop()
               resume { ptr, i32 } %e
             }",
        );
        super::run(&module, &testing::machine());
        assert_holds!(testing::text(&module), "call void @work()", not "@drop", not "personality");
    }
}
