//! Sizes the stack by the frames that the back end has laid out.
//!
//! There, locals whose lives do not overlap share their memory. After inlining that can make a frame a tenth of their
//! sum, and the driver reserves the stack for every thread that the GPU can hold.

use crate::{
    llvm::{Builder, Module},
    passes::finish::stack::{LIMIT, Stack},
};

/// Leaves a gap in the PTX for the limit of recursion, which [`fit`] fills.
pub fn defer_limit(module: &Module<'_>) {
    for call in module.calls_to(LIMIT) {
        call.replace(Builder::before(module, call).asm(
            &format!("mov.b64 $0, {LIMIT};"),
            "=l",
            call.ty(),
            &[],
        ));
    }
}

/// Lowers each of the stack's frames to what `ptx` needs, and returns the PTX with the limit that follows.
pub fn fit(ptx: &str, stack: &mut Stack) -> String {
    for (function, bytes) in ptx.split_inclusive("\n}\n").filter_map(depot) {
        if let Some(frame) = stack.frames.iter_mut().find(|frame| frame.function == function) {
            // A function with so many locals is long, and ptxas spills more of its registers than of others'.
            frame.locals = frame.locals.min(bytes + bytes / 2);
        }
    }
    ptx.replace(&format!(", {LIMIT};"), &format!(", {};", stack.limit()))
}

/// The name of the function that `text` ends with, and the size of the array that holds its locals.
fn depot(text: &str) -> Option<(&str, u64)> {
    let (head, body) = text.split_once("\n{\n")?;
    let declaration = head.lines().rfind(|line| line.contains(".func") || line.contains(".entry"))?;
    let name = declaration.rsplit_once('(')?.0.rsplit([' ', '\t']).next()?;
    let size = body.split_once("__local_depot")?.1.split(['[', ']']).nth(1)?;
    Some((name, size.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use crate::{
        passes::finish::stack::{self, Stack},
        testing::{self, assert_holds},
    };

    /// The stack's size before and after, and the PTX, if a recursive function has ten locals that `uses` go through.
    fn fitted(uses: impl Fn(&dyn Fn(&str) -> String) -> String) -> (u64, Stack, String) {
        let each = |text: &str| (0..10).map(|n| text.replace("%a", &format!("%a{n}"))).collect::<String>();
        let module = testing::parse(&format!(
            "declare void @use(ptr)
             define internal i32 @g(i32 %n) {{ {} {} %r = call i32 @g(i32 %n)  ret i32 %r }}
             define ptx_kernel void @kernel(i32 %n) {{ call i32 @g(i32 %n)  ret void }}",
            each("%a = alloca [1000 x i8]  "),
            uses(&each),
        ));
        let kernel = module.function("kernel").unwrap();
        stack::run(&module, kernel).unwrap();
        let mut stack = Stack::of(&module, kernel, 0);
        let before = stack.bytes();
        super::defer_limit(&module);
        let ptx = super::fit(&testing::ptx(&module), &mut stack);
        (before, stack, ptx)
    }

    #[test]
    fn locals_that_take_turns_count_once() {
        let (before, stack, ptx) = fitted(|each| {
            each(
                "call void @llvm.lifetime.start.p0(ptr %a)  call void @use(ptr %a)  call void @llvm.lifetime.end.p0(ptr %a)  ",
            )
        });
        assert!(before > 20_000 && (2000..5000).contains(&stack.bytes()), "{before}, {}", stack.bytes());
        assert!(ptx.contains(&format!(", {};", stack.limit())), "{ptx}");
        assert_holds!(ptx, not ", __omp_stack_limit");
    }

    #[test]
    fn locals_that_live_together_all_count() {
        let (before, stack, _) = fitted(|each| each("call void @use(ptr %a)  "));
        assert!(before > 20_000 && stack.bytes() == before, "{before}, {}", stack.bytes());
    }
}
