//! Gives a fused loop one pointer for each array, from which all its loads' addresses follow by additions.
//!
//! Its sums leave few registers for addresses. LLVM's strength reduction finds this form in some releases, and not in others.

use super::{Candidate, chain::Chain, prefetch};
use crate::{
    analysis::induction::{Proof, Walk},
    llvm::{Builder, Opcode, Predicate, Value},
};

impl Candidate<'_> {
    /// Returns `condition`, and that the loads from each array move alike. The chain may run only if that holds.
    /// `left` counts the chain's runs down, the current one included.
    pub(super) fn share_pointers(
        &self,
        before: &Builder<'_>,
        chain: &Chain,
        left: Value,
        mut condition: Value,
    ) -> Value {
        let mut proof = Proof::new(self.module, before, self.body);
        let runs = prefetch::Runs { length: chain.copies.len() as u64, left };
        let mut arrays: Vec<Vec<(Value, Walk)>> = Vec::new();
        for &load in self.instructions.iter().filter(|it| it.is(Opcode::Load)) {
            let always_moves =
                self.flow.dominates(load.block(), self.latch) && !self.body.is_invariant(load.operand(0));
            let Some(walk) = proof.walk(load.operand(0)).filter(|_| always_moves) else { continue };
            match arrays
                .iter_mut()
                .find(|it| it[0].1.array == walk.array && it[0].1.stride.as_i64() == walk.stride.as_i64())
            {
                Some(loads) => loads.push((load, walk)),
                None => arrays.push(vec![(load, walk)]),
            }
        }
        for loads in arrays {
            let Walk { array, first, stride } = loads[0].1;
            for (_, other) in &loads {
                let is_alike = before.freeze(before.compare(Predicate::Eq, other.stride, stride));
                condition = before.binary(Opcode::And, condition, is_alike);
            }
            let gaps = Vec::from_iter(
                loads.windows(2).map(|it| before.binary(Opcode::Sub, it[1].1.first, it[0].1.first)),
            );
            let pointer = Builder::at_end(self.module, chain.choice).phi(array.ty());
            pointer.add_incoming(before.index(array, first), self.preheader);

            let builder = Builder::before(self.module, chain.first.instructions()[0]);
            let walks = Vec::from_iter(loads.iter().map(|&(_, walk)| walk));
            prefetch::insert(self.module, [before, &builder], pointer, &walks, runs);
            let along = |from, steps: &[Value]| {
                let mut addresses = vec![from];
                steps
                    .iter()
                    .for_each(|&step| addresses.push(builder.index(addresses[addresses.len() - 1], step)));
                addresses
            };
            let strides = vec![stride; chain.copies.len()];
            let set = |iteration: usize, load: usize, address| {
                chain.copies[iteration].value(loads[load].0).set_operand(0, address)
            };
            // Constants come last, as they are then offsets in the instructions.
            if stride.as_i64().is_some() {
                for (load, start) in along(pointer, &gaps).into_iter().enumerate() {
                    (0..)
                        .zip(along(start, &strides[1..]))
                        .for_each(|(iteration, at)| set(iteration, load, at));
                }
            } else {
                for (iteration, start) in along(pointer, &strides[1..]).into_iter().enumerate() {
                    (0..).zip(along(start, &gaps)).for_each(|(load, at)| set(iteration, load, at));
                }
            }
            pointer.add_incoming(along(pointer, &strides)[strides.len()], chain.last);
        }
        condition
    }
}
