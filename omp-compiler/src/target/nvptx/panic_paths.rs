//! Keeps the code that leads only to a panic out of the uniform registers, which a warp's lanes share.
//!
//! ptxas loads addresses of constants and fields of the argument through those registers. On the way to an `exit` it
//! may pick one that still holds a value for other lanes, which wait in another branch. They then go on with a wrong
//! address. So here such values are loaded at an offset that is zero, but that ptxas takes to differ from lane to lane.

use crate::{
    analysis::{
        loops::leading_to,
        memory::{base_object, is_from_argument, is_uniform},
    },
    llvm::{Block, Builder, Kind, Memory, Module, Opcode, Space, Value},
};
use std::collections::{HashMap, HashSet};

pub fn run(module: &Module<'_>, kernel: Value) {
    let mut addresses = HashMap::new();
    for function in module.definitions() {
        let returning = returning_blocks(function);
        for block in function.blocks().into_iter().filter(|block| !returning.contains(block)) {
            // A block gives values to its successors' phis too.
            let phis = block.successors().into_iter().flat_map(Block::phis);
            let incoming = phis.flat_map(|phi| {
                let edges = phi.incoming().into_iter().enumerate();
                edges.filter(|(_, edge)| edge.1 == block).map(move |(index, _)| (phi, index))
            });
            let code = block.instructions().split_off(block.phis().len());
            let operands = code.iter().flat_map(|&it| (0..it.operands().len()).map(move |index| (it, index)));

            let builder = Builder::before(module, code[0]);
            let mut zero = None;
            let mut copies = HashMap::new();
            let mut hidden =
                |address| builder.index(address, *zero.get_or_insert_with(|| lanes_zero(module, &builder)));
            for (user, index) in Vec::from_iter(operands.chain(incoming)) {
                let value = user.operand(index);
                let is_earlier = value.kind() != Kind::Instruction || returning.contains(&value.block());
                if !is_earlier || !is_uniform(kernel, value) {
                    continue;
                }
                let copy = copies.entry(value).or_insert_with(|| match base_object(value) {
                    object if object == kernel.parameter(0) => Some(hidden(value)),
                    object if value.kind() != Kind::Instruction && object.is_constant_variable() => {
                        let cell = *addresses.entry(value).or_insert_with(|| cell(module, value));
                        Some(builder.load(value.ty(), hidden(cell)))
                    }
                    _ if is_from_argument(kernel, value) => {
                        let address = hidden(value.operand(0));
                        Some(builder.copy_with(value, |_| Some(address)))
                    }
                    _ => None,
                });
                copy.inspect(|&copy| user.set_operand(index, copy));
            }
        }
    }
}

/// The blocks from which the function may still return.
fn returning_blocks(function: Value) -> HashSet<Block> {
    let returns =
        |block: &Block| block.successors().is_empty() && !block.terminator().is(Opcode::Unreachable);
    leading_to(function.blocks().into_iter().filter(returns))
}

/// A zero that ptxas takes to differ from lane to lane: no lane is both the caller's and below it.
fn lanes_zero(module: &Module<'_>, builder: &Builder<'_>) -> Value {
    let template = "{ .reg .b32 own, lower; mov.u32 own, %lanemask_eq; mov.u32 lower, %lanemask_lt; and.b32 $0, own, lower; }";
    let zero = builder.asm(template, "=r", module.context.int(32), &[]);
    zero.limit_memory(Memory::Inaccessible);
    zero
}

/// A word of constant memory that holds `address`.
fn cell(module: &Module<'_>, address: Value) -> Value {
    let cell = module.add_constant("address", address, Space::Constant);
    cell.set_name(&format!("address_{}", module.variables().len()));
    cell
}

#[cfg(test)]
mod tests {
    use crate::testing::{self, assert_holds};

    #[test]
    fn a_panic_names_no_constant_or_field_directly() {
        let module = testing::parse(
            "@text = internal addrspace(1) constant i8 7  declare void @fail(ptr, i64) noreturn
             define ptx_kernel void @kernel(ptr byval([16 x i8]) align 8 %argument, i64 %i) {
               %field = getelementptr i8, ptr %argument, i64 8  %len = load i64, ptr %field, align 8
               %ok = icmp ult i64 %i, %len  br i1 %ok, label %done, label %panic
               panic: call void @fail(ptr addrspacecast (ptr addrspace(1) @text to ptr), i64 %len)  unreachable
               done: ret void
             }",
        );
        super::run(&module, module.function("kernel").unwrap());
        let ptx = testing::ptx(&module);
        let (_, panic) = ptx.split_once("%lanemask_lt").unwrap();
        assert_holds!(panic, "ld.const.b64", "ld.param.b64", not "text", not ".local");
    }
}
