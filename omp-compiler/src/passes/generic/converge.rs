//! Has a generic kernel's main thread and workers enter every region through one call.
//!
//! The main thread shares a warp with 31 workers. With its own copy of a region it would diverge from them, and the
//! warp would reach each barrier and shuffle at two different instructions. That is slow, and ptxas 13 then loses the
//! result of a `barrier.red`. The kernel therefore becomes
//!
//! ```text
//! loop { go on from where this thread left off, up to its next call; make the call }
//! ```

use crate::{
    analysis::memory::is_uniform,
    llvm::{Builder, Kind, Module, Opcode, Value},
    passes::lower::{level::SLOT, primitives::HEADER},
};

/// Merges the kernel's calls to `callee`.
pub fn run(module: &Module<'_>, kernel: Value, callee: &str) {
    let calls = || module.calls_from(kernel, callee);
    if calls().len() < 2 {
        return;
    }
    // What stays in the first block need not be carried round the loop.
    let is_fixed = |it: Value| {
        let reads_register = it.callee_starts_with("llvm.nvvm.read.ptx.sreg.");
        is_uniform(kernel, it) || reads_register || it.is_call_to(SLOT) || it.is_call_to(HEADER)
    };
    let first = kernel
        .instructions()
        .into_iter()
        .find(|&it| !is_fixed(it) && !it.is(Opcode::Alloca))
        .expect("a terminator");
    let start = Builder::before(module, first);
    let uniform: Vec<_> = kernel.instructions().into_iter().filter(|&it| is_fixed(it)).collect();
    let mut hoisted = Vec::new();
    uniform.into_iter().for_each(|instruction| hoist(&start, instruction, &mut hoisted));

    // With every value in a local, blocks can be cut and joined at will.
    module.run_neutral("function(reg2mem)");
    calls().into_iter().for_each(|call| split_after(module, call));
    let entry = kernel.first_instruction().block();
    let last_of_entry =
        calls().into_iter().find(|call| call.block() == entry).unwrap_or(entry.terminator()).previous();
    split_after(module, last_of_entry.expect("reg2mem leaves a marker in the first block"));
    module.run_neutral("function(reg2mem)");

    let calls = calls();
    let resume = kernel.append_block();
    let shared_call = kernel.append_block();
    let locals = Builder::before(module, kernel.first_instruction());
    let index = module.context.int(32);
    let ty = calls[0].ty();
    let site = locals.alloca(index);
    let result = locals.alloca(ty);
    let parameters: Vec<_> =
        calls[0].arguments().iter().map(|it| (it.ty(), locals.alloca(it.ty()))).collect();

    let mut continuations = entry.successors();
    Builder::before(module, entry.terminator()).store(index.zero(), site);
    entry.set_successor(0, resume);
    for (number, call) in (1..).zip(calls) {
        let block = call.block();
        let builder = Builder::before(module, call);
        call.arguments()
            .into_iter()
            .zip(&parameters)
            .for_each(|(argument, &(_, local))| _ = builder.store(argument, local));
        builder.store(index.constant(number), site);
        let continuation = block.successors()[0];
        // reg2mem has put a store of the result after the call, which now belongs after the shared call.
        let later = Builder::before(module, continuation.instructions()[0]);
        let value = later.load(ty, result);
        while let Some(next) = call.next().filter(|&next| next != block.terminator()) {
            later.move_here(next);
        }
        call.replace(value);
        continuations.push(continuation);
        block.set_successor(0, shared_call);
    }
    let builder = Builder::at_end(module, shared_call);
    let arguments: Vec<_> = parameters.iter().map(|&(ty, local)| builder.load(ty, local)).collect();
    builder.store(builder.call(callee, ty, &arguments), result);
    builder.jump(resume);
    module.disable_unrolling(&[shared_call]);
    let builder = Builder::at_end(module, resume);
    builder.switch(builder.load(index, site), &continuations);
    module.run_neutral("function(sroa)");
}

/// Moves an instruction to the builder's place, after the instructions that it uses.
fn hoist(builder: &Builder<'_>, instruction: Value, hoisted: &mut Vec<Value>) {
    if instruction.kind() == Kind::Instruction && !hoisted.contains(&instruction) {
        instruction.operands().into_iter().for_each(|operand| hoist(builder, operand, hoisted));
        builder.move_here(instruction);
        hoisted.push(instruction);
    }
}

/// Moves what follows `instruction` to a new block. No successor may have a phi.
fn split_after(module: &Module<'_>, instruction: Value) {
    let rest = instruction.function().append_block();
    let builder = Builder::at_end(module, rest);
    while let Some(next) = instruction.next() {
        builder.move_here(next);
    }
    Builder::at_end(module, instruction.block()).jump(rest);
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn calls_merge_and_values_survive_them() {
        let module = testing::parse(
            "define i32 @run_region(i32 %x) { %y = mul i32 %x, 10  ret i32 %y }
             define i32 @kernel(ptr %argument) {
               entry: %first = call i32 @run_region(i32 1)
               br label %body
               body: %i = phi i32 [0, %entry], [%next, %body]
               %sum = phi i32 [%first, %entry], [%total, %body]
               %next = add i32 %i, 1
               %part = call i32 @run_region(i32 %next)
               %total = add i32 %sum, %part
               %more = icmp ult i32 %next, 3
               br i1 %more, label %body, label %done
               done: %last = call i32 @run_region(i32 %total)
               %result = add i32 %last, %first
               store i32 %result, ptr @result
               ret i32 0
             }
             @result = internal global i32 0
             @reader = global ptr @result
             define void @start() { call i32 @kernel(ptr null)  ret void }",
        );
        super::run(&module, module.function("kernel").unwrap(), "run_region");
        assert_eq!(testing::text(&module).matches("call i32 @run_region").count(), 1);
        // Unrolling by hand would take long, but LLVM can follow each state's way round the loop.
        module.run_neutral("cgscc(inline),function(simplifycfg,dfa-jump-threading,simplifycfg,instsimplify)");
        assert_holds!(testing::folded(&module), "store i32 710, ptr @result");
    }
}
