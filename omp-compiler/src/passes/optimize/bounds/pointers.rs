//! Gives a fused loop one pointer for each array, from which all its loads' addresses follow by additions.
//!
//! The loop's accumulators leave few registers for addresses. LLVM's strength reduction finds this form in some
//! releases, and not in others.

use super::{Candidate, prefetch, unrolled::UnrolledLoop};
use crate::{
    analysis::{
        induction::{AffineAddress, Proof},
        memory::split_offset,
    },
    llvm::{Builder, Opcode, Predicate, Value},
};

impl Candidate<'_> {
    /// Returns a test that `condition` holds and that the loads from each array have the same stride. The unrolled loop
    /// may run only if it passes. `left` counts that loop's trips down, the current one included.
    pub(super) fn share_pointers(
        &self,
        before: &Builder<'_>,
        unrolled: &UnrolledLoop,
        left: Value,
        mut condition: Value,
    ) -> Value {
        let mut proof = Proof::new(self.module, before, self.body);
        let progress = prefetch::Progress { length: unrolled.copies.len() as u64, left };
        // A block of wide elements has few rows. Each keeps a pointer, so that no load waits for additions.
        let keeps_pointer = |load: Value, address: AffineAddress| {
            address.stride.as_i64().is_some() && self.module.size_of(load.ty()) >= 8
        };
        let mut arrays: Vec<Vec<(Value, AffineAddress)>> = Vec::new();
        for &load in self.instructions.iter().filter(|it| it.is(Opcode::Load)) {
            let always_moves =
                self.flow.dominates(load.block(), self.latch) && !self.body.is_invariant(load.operand(0));
            let Some(address) = proof.affine_address(load.operand(0)).filter(|_| always_moves) else {
                continue;
            };
            let element = |load: Value| split_offset(self.module, load.operand(0)).0;
            let can_share = |&(other, its): &(Value, AffineAddress)| {
                let moves_alike =
                    its.array == address.array && its.stride.as_i64() == address.stride.as_i64();
                moves_alike && (!keeps_pointer(load, address) || element(other) == element(load))
            };
            match arrays.iter_mut().find(|loads| can_share(&loads[0])) {
                Some(loads) => loads.push((load, address)),
                None => arrays.push(vec![(load, address)]),
            }
        }
        for loads in arrays {
            let AffineAddress { array, first, stride } = loads[0].1;
            for (_, other) in &loads {
                let is_alike = before.freeze(before.compare(Predicate::Eq, other.stride, stride));
                condition = before.binary(Opcode::And, condition, is_alike);
            }
            let gaps = Vec::from_iter(
                loads.windows(2).map(|it| before.binary(Opcode::Sub, it[1].1.first, it[0].1.first)),
            );
            let pointer = Builder::at_end(self.module, unrolled.guard).phi(array.ty());
            pointer.add_incoming(before.index(array, first), self.preheader);

            let builder = Builder::before(self.module, unrolled.first.instructions()[0]);
            let addresses = Vec::from_iter(loads.iter().map(|&(_, address)| address));
            prefetch::insert(self.module, [before, &builder], pointer, &addresses, progress);
            let along = |from, steps: &[Value]| {
                let mut addresses = vec![from];
                steps
                    .iter()
                    .for_each(|&step| addresses.push(builder.index(addresses[addresses.len() - 1], step)));
                addresses
            };
            let strides = vec![stride; unrolled.copies.len()];
            let set = |iteration: usize, load: usize, address| {
                unrolled.copies[iteration].value(loads[load].0).set_operand(0, address)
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
            pointer.add_incoming(along(pointer, &strides)[strides.len()], unrolled.last);
        }
        condition
    }
}
