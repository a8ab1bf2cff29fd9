//! Dominators and natural loops, which LLVM's C API does not offer.

use super::reachable;
use crate::llvm::{Block, Kind, Opcode, Value};
use std::collections::{HashMap, HashSet};

pub struct Loop {
    pub header: Block,
    /// The blocks that branch back to the header.
    pub latches: Vec<Block>,
    /// Each block comes after those that dominate it.
    pub blocks: Vec<Block>,
    members: HashSet<Block>,
}

impl Loop {
    pub fn contains(&self, block: Block) -> bool {
        self.members.contains(&block)
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        value.kind() != Kind::Instruction || !self.contains(value.block())
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.instructions())
    }

    /// The first value of one of the header's phis and the block that gives it, if only one edge enters the loop.
    pub fn entry_of(&self, phi: Value) -> Option<(Value, Block)> {
        let mut edges = phi.incoming().into_iter().filter(|&(_, from)| !self.contains(from));
        edges.next().filter(|_| edges.next().is_none())
    }

    /// The one block outside that leads to the header, if it leads nowhere else.
    pub fn preheader(&self) -> Option<Block> {
        let mut outside = self.header.predecessors().into_iter().filter(|&from| !self.contains(from));
        outside.next().filter(|only| outside.next().is_none() && only.successors().len() == 1)
    }

    /// If `value` is a phi of the header, and each iteration adds the same to it: that step.
    pub fn step_of(&self, value: Value) -> Option<Value> {
        let [latch] = self.latches[..] else { return None };
        (value.is(Opcode::Phi) && value.block() == self.header).then_some(())?;
        let next = value.incoming_from(latch);
        let operands =
            next.is(Opcode::Add).then(|| next.operands()).filter(|operands| operands.contains(&value))?;
        operands.into_iter().find(|&operand| self.is_invariant(operand))
    }
}

/// The control flow of one function.
pub struct Flow {
    /// Each reachable block's place in reverse postorder.
    number: HashMap<Block, usize>,
    /// By number.
    dominator: Vec<usize>,
    /// A loop comes after those around it.
    pub loops: Vec<Loop>,
}

impl Flow {
    pub fn of(function: Value) -> Flow {
        let order = reverse_postorder(function);
        let number: HashMap<_, _> = order.iter().copied().zip(0..).collect();
        let predecessors: Vec<Vec<usize>> = order
            .iter()
            .map(|block| block.predecessors().iter().filter_map(|from| number.get(from).copied()).collect())
            .collect();
        let mut flow = Flow { number, dominator: dominators(&predecessors), loops: Vec::new() };
        for (header, edges) in predecessors.iter().enumerate() {
            let latches: Vec<_> = edges.iter().copied().filter(|&from| flow.is_above(header, from)).collect();
            if latches.is_empty() {
                continue;
            }
            // The header dominates the latches, so the search back from them reaches it, and ends there.
            let earlier = |block: usize| predecessors[block].iter().copied().filter(move |_| block != header);
            let mut members = Vec::from_iter(reachable(latches.iter().copied(), earlier));
            members.sort_unstable();
            let blocks: Vec<_> = members.into_iter().map(|block| order[block]).collect();
            flow.loops.push(Loop {
                header: order[header],
                latches: latches.into_iter().map(|block| order[block]).collect(),
                members: blocks.iter().copied().collect(),
                blocks,
            });
        }
        flow
    }

    fn is_above(&self, upper: usize, mut lower: usize) -> bool {
        while lower > upper {
            lower = self.dominator[lower];
        }
        lower == upper
    }

    /// Whether every path to `lower` passes `upper`. Both must be reachable.
    pub fn dominates(&self, upper: Block, lower: Block) -> bool {
        self.is_above(self.number[&upper], self.number[&lower])
    }

    /// How many loops hold this one, itself included.
    pub fn depth(&self, body: &Loop) -> usize {
        self.loops.iter().filter(|it| it.contains(body.header)).count()
    }

    pub fn innermost_around(&self, block: Block) -> Option<&Loop> {
        self.loops.iter().rfind(|candidate| candidate.contains(block))
    }

    /// The loops that hold no other.
    pub fn innermost(&self) -> impl Iterator<Item = &Loop> {
        let headers: HashSet<_> = self.loops.iter().map(|it| it.header).collect();
        self.loops.iter().filter(move |it| !it.blocks[1..].iter().any(|block| headers.contains(block)))
    }
}

/// These blocks, and all from which one of them can be reached.
pub fn leading_to(blocks: impl IntoIterator<Item = Block>) -> HashSet<Block> {
    reachable(blocks, Block::predecessors)
}

fn reverse_postorder(function: Value) -> Vec<Block> {
    let entry = function.first_instruction().block();
    let mut seen = HashSet::from([entry]);
    let mut stack = vec![(entry, entry.successors())];
    let mut order = Vec::new();
    while let Some((block, successors)) = stack.last_mut() {
        match successors.pop() {
            Some(next) if seen.insert(next) => stack.push((next, next.successors())),
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// Each block's immediate dominator, by the iteration of Cooper, Harvey and Kennedy.
fn dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut dominator = vec![UNKNOWN; predecessors.len()];
    dominator[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in 1..predecessors.len() {
            let known = predecessors[block].iter().copied().filter(|&from| dominator[from] != UNKNOWN);
            let common = known.reduce(|mut a, mut b| {
                while a != b {
                    if a > b { a = dominator[a] } else { b = dominator[b] }
                }
                a
            });
            let common = common.expect("in reverse postorder, some predecessor comes first");
            changed |= std::mem::replace(&mut dominator[block], common) != common;
        }
    }
    dominator
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn nested_loops_are_told_apart() {
        let module = testing::parse(
            "define void @f(i1 %c) {
               entry: br label %outer
               outer: br i1 %c, label %inner, label %exit
               inner: br i1 %c, label %inner, label %latch
               latch: br label %outer
               exit: ret void
               dead: br label %inner
             }",
        );
        let function = module.function("f").unwrap();
        let [_, outer, inner, latch, exit, _] = function.blocks()[..] else { unreachable!() };
        let flow = Flow::of(function);
        assert_eq!(flow.innermost().map(|it| it.header).collect::<Vec<_>>(), [inner]);
        assert_eq!(flow.innermost_around(latch).unwrap().blocks, [outer, inner, latch]);
        assert!(flow.innermost_around(exit).is_none());
        assert!(flow.dominates(inner, latch) && !flow.dominates(inner, exit));
    }
}
