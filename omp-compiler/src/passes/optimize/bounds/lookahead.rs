//! Tests the checks of several iterations before any of them runs, where nothing can be proved of an index: one that is
//! loaded, as in a gather, or that takes a remainder.
//!
//! A branch after each load of an index would leave one load in flight at a time. This way the indices of a whole trip
//! of the unrolled loop are loaded and tested together, and the trip itself needs no branch. If a test fails, the
//! checked loop takes over.

use super::{Candidate, unrolled::UnrolledLoop};
use crate::{
    analysis::induction::Check,
    llvm::{Builder, Opcode, Predicate, Value},
};
use std::collections::{HashMap, HashSet};

/// What a check's condition is computed from, within the loop.
type BackwardSlice = Vec<Value>;

impl Candidate<'_> {
    /// Whether each of these checks is made in every iteration, and depends on no earlier iteration's work.
    pub(super) fn can_look_ahead(&self, checks: &[Check]) -> bool {
        checks.iter().all(|check| self.flow.dominates(check.from, self.latch) && self.slice(check).is_some())
    }

    /// Whether these are the checks of a gather: they can be made ahead, and depend on a load. Checks that divide do
    /// not count, as copies of a division would cost too much.
    pub(super) fn gathers(&self, checks: &[Check]) -> bool {
        let code = || checks.iter().filter_map(|check| self.slice(check)).flatten();
        let is_cheap = |it: Value| it.is(Opcode::Load) || it.is(Opcode::Phi) || it.is_speculatable();
        self.can_look_ahead(checks) && code().any(|it| it.is(Opcode::Load)) && code().all(is_cheap)
    }

    /// The instructions come after their operands. The header's phis are among them, and must be counters.
    fn slice(&self, check: &Check) -> Option<BackwardSlice> {
        let mut slice = Vec::new();
        self.add_to_slice(check.condition(), &mut slice, &mut HashSet::new())?;
        Some(slice)
    }

    fn add_to_slice(&self, value: Value, slice: &mut BackwardSlice, seen: &mut HashSet<Value>) -> Option<()> {
        if self.body.is_invariant(value) || !seen.insert(value) {
            return Some(());
        }
        let writes = |it: &Value| {
            it.is(Opcode::Store) || it.ordering().is_some() || it.callee().is_some() && !it.is_pure_call()
        };
        let is_movable = match value.opcode() {
            Some(Opcode::Phi) => return self.body.step_of(value).map(|_| slice.push(value)),
            Some(Opcode::Load) => {
                let is_unchanging =
                    value.is_marked("invariant.load") || !self.instructions.iter().any(writes);
                is_unchanging && value.is_simple()
            }
            // A copy of a `freeze` may choose another value.
            Some(Opcode::Freeze) => false,
            _ => !writes(&value),
        };
        is_movable.then_some(())?;
        value.operands().into_iter().try_for_each(|operand| self.add_to_slice(operand, slice, seen))?;
        slice.push(value);
        Some(())
    }

    /// Builds the tests of `checks` for all the iterations of a trip, at `builder`, and returns where they have passed.
    ///
    /// The checks are taken in the loop's order. One may be what makes the next one's load safe, so they are branched
    /// on before anything more is loaded or divided.
    pub(super) fn look_ahead<'m>(
        &'m self,
        mut builder: Builder<'m>,
        unrolled: &UnrolledLoop,
        checks: &[Check],
    ) -> Builder<'m> {
        let decide = |builder: &Builder<'_>, condition| {
            let passed = self.latch.function().append_block();
            builder.branch(condition, passed, unrolled.skip);
            Builder::at_end(self.module, passed)
        };
        let mut copies = vec![HashMap::new(); unrolled.copies.len()];
        let mut pending = None;
        for check in checks {
            let mut slice = self.slice(check).expect("`can_look_ahead` has said so");
            slice.retain(|instruction| !copies[0].contains_key(instruction));
            if let Some(condition) = pending.take_if(|_| !slice.iter().all(|it| it.is_speculatable())) {
                builder = decide(&builder, condition);
            }
            for iteration in 0..copies.len() {
                for &original in &slice {
                    let step = self.body.step_of(original).or(unrolled.steps.get(&original).copied());
                    let copy = match (step, iteration) {
                        (_, 0) if original.is(Opcode::Phi) => unrolled.state[&original],
                        (Some(step), 1..) => {
                            builder.binary(Opcode::Add, copies[iteration - 1][&original], step)
                        }
                        _ => builder.copy_with(original, |it| copies[iteration].get(&it).copied()),
                    };
                    copies[iteration].insert(original, copy);
                }
                let condition =
                    copies[iteration].get(&check.condition()).copied().unwrap_or(check.condition());
                let passes =
                    self.compare_in_32_bits(&builder, condition, check.stays_if).unwrap_or_else(|| {
                        builder.compare(
                            Predicate::Eq,
                            condition,
                            condition.ty().constant(check.stays_if.into()),
                        )
                    });
                // It may be poison in an iteration that an earlier check would have stopped.
                let passes = builder.freeze(passes);
                pending = Some(pending.map_or(passes, |all| builder.binary(Opcode::And, all, passes)));
            }
        }
        match pending {
            Some(condition) => decide(&builder, condition),
            None => builder,
        }
    }

    /// If `condition` being `truth` says that an `i32` index is below a length: the same test in 32 bits, where it
    /// takes a quarter of the instructions. A negative index fails it whatever the length.
    fn compare_in_32_bits(&self, builder: &Builder<'_>, condition: Value, truth: bool) -> Option<Value> {
        let predicate = if truth { condition.predicate()? } else { condition.predicate()?.inverse() };
        let (index, len) = match (predicate, &condition.operands()[..]) {
            (Predicate::Ult, &[index, len]) | (Predicate::Ugt, &[len, index]) => (index, len),
            _ => return None,
        };
        let narrow = index.is(Opcode::SExt).then(|| index.operand(0))?;
        (narrow.ty() == self.module.context.int(32)).then_some(())?;
        let most =
            builder.call(&format!("llvm.umin.{}", len.ty()), len.ty(), &[len, len.ty().constant(1 << 31)]);
        Some(builder.compare(Predicate::Ult, narrow, builder.cast(Opcode::Trunc, most, narrow.ty())))
    }
}
