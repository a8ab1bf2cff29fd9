//! Copies of a loop in LCSSA form. They leave to where the loop does.

use crate::{
    analysis::loops::Loop,
    llvm::{Block, Builder, Module, Opcode, Value},
};
use std::collections::HashMap;

pub struct LoopCopy {
    blocks: HashMap<Block, Block>,
    values: HashMap<Value, Value>,
}

impl LoopCopy {
    /// The whole loop, to be entered from `from` with `state` for the header's phis.
    pub fn of_loop(module: &Module<'_>, body: &Loop, from: Block, state: &HashMap<Value, Value>) -> LoopCopy {
        let copy = LoopCopy::new(module, body, HashMap::new());
        state.iter().for_each(|(&phi, &first)| copy.value(phi).add_incoming(first, from));
        copy
    }

    /// One iteration, with `state` in place of the header's phis. The caller redirects its back edge.
    pub fn of_iteration(module: &Module<'_>, body: &Loop, state: &HashMap<Value, Value>) -> LoopCopy {
        LoopCopy::new(module, body, state.clone())
    }

    fn new(module: &Module<'_>, body: &Loop, values: HashMap<Value, Value>) -> LoopCopy {
        let function = body.header.function();
        let mut copy = LoopCopy {
            blocks: body.blocks.iter().map(|&it| (it, function.append_block())).collect(),
            values,
        };
        let mut originals = Vec::new();
        for block in &body.blocks {
            let builder = Builder::at_end(module, copy.blocks[block]);
            for original in block.instructions() {
                copy.values.entry(original).or_insert_with(|| {
                    originals.push(original);
                    if original.is(Opcode::Phi) { builder.phi(original.ty()) } else { builder.copy(original) }
                });
            }
        }
        for original in originals {
            let copied = copy.value(original);
            if original.is(Opcode::Phi) {
                let inner = original.incoming().into_iter().filter(|&(_, from)| body.contains(from));
                inner.for_each(|(value, from)| copied.add_incoming(copy.value(value), copy.block(from)));
            } else {
                copied.replace_operands(|operand| copy.values.get(&operand).copied());
            }
        }
        for &original in &body.blocks {
            for (index, successor) in original.successors().into_iter().enumerate() {
                copy.block(original).set_successor(index, copy.block(successor));
                for phi in if body.contains(successor) { Vec::new() } else { successor.phis() } {
                    phi.add_incoming(copy.value(phi.incoming_from(original)), copy.block(original));
                }
            }
        }
        copy
    }

    /// The counterpart of a block or a value, which is itself if it lies outside the loop.
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(&original).copied().unwrap_or(original)
    }

    pub fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }
}
