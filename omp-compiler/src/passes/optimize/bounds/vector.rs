//! A short loop that only reads gets a copy that is unrolled up to sixteen times, for when its data is aligned well
//! enough for vector loads. These take in consecutive elements, or the fields of one, such as a complex number's.

use super::{Candidate, loop_copy::LoopCopy, unrolled::UnrolledLoop, version::Unrolling};
use crate::{
    analysis::{
        induction::{Exit, Proof},
        memory::origins,
    },
    llvm::{Block, Builder, Opcode, Predicate, Value},
};

/// The most bytes that one trip of such a copy may load.
pub const MAX_UNROLLED_BYTES: u64 = 128;
const VECTOR_BYTES: u64 = 16;

/// A load that may start a vector.
pub(super) struct VectorLoad {
    load: Value,
    vector_bytes: u64,
    /// In iteration `n`, the load is as far from a vector's boundary as `first + n * step` is.
    first: Value,
    step: u64,
}

impl Candidate<'_> {
    /// A multiple of 4, so that each trip starts as well aligned as the one before.
    pub(super) fn unroll_factor(&self) -> u32 {
        (MAX_UNROLLED_BYTES / self.loaded_bytes()).min(16) as u32 / 4 * 4
    }

    /// A fused loop has few threads, so each must have more loads in flight.
    pub(super) fn fused_unroll_factor(&self) -> u32 {
        let is_narrow = |it: &Value| it.is(Opcode::Load) && self.module.size_of(it.ty()) < 8;
        let one_vector = if self.instructions.iter().any(is_narrow) { 4 } else { 2 };
        if u64::from(one_vector) * self.loaded_bytes() <= MAX_UNROLLED_BYTES {
            2 * one_vector
        } else {
            one_vector
        }
    }

    /// None if the loop stores, or reads a local array: that gets into registers only if the loop is unrolled fully.
    pub(super) fn vector_loads(
        &self,
        proof: &mut Proof<'_>,
        factor: u32,
        unrolling: Unrolling,
    ) -> Vec<VectorLoad> {
        let reads_local =
            |it: &Value| it.is(Opcode::Load) && origins(it.operand(0)).iter().any(|it| it.is(Opcode::Alloca));
        let prevents = |it: &Value| it.is(Opcode::Store) || it.ordering().is_some() || reads_local(it);
        if factor == 0 || self.instructions.iter().any(prevents) {
            return Vec::new();
        }
        let loads = self.instructions.iter().filter(|it| it.is(Opcode::Load) && !it.is_volatile());
        let narrow = loads.filter(|load| [4, 8].contains(&self.module.size_of(load.ty())));
        // An ordinary loop gains by vectors of elements only if it is unrolled far.
        let takes_elements = factor >= 8 || unrolling == Unrolling::Fused;
        narrow
            .filter_map(|&load| {
                takes_elements.then(|| self.elements(proof, load)).flatten().or_else(|| self.fields(load))
            })
            .collect()
    }

    /// If `load` walks through consecutive elements.
    fn elements(&self, proof: &mut Proof<'_>, load: Value) -> Option<VectorLoad> {
        let first = proof.first_of_consecutive(load)?;
        Some(VectorLoad { load, vector_bytes: VECTOR_BYTES, first, step: self.module.size_of(load.ty()) })
    }

    /// If `load` reads the first field of an element, and the loop reads another. Elements whose size is a multiple of
    /// a vector's are all as well aligned as their slice, whatever their type promises.
    fn fields(&self, load: Value) -> Option<VectorLoad> {
        let address = load.operand(0);
        let [first, index] = address.base_and_index()?;
        // An iterator's loop counts bytes.
        let step =
            self.body.step_of(index).filter(|_| index.incoming_from(self.preheader).as_u64() == Some(0));
        let unit = self.module.size_of(address.indexed_type());
        let element_bytes = unit.wrapping_mul(step.and_then(Value::as_u64).unwrap_or(1));
        let vector_bytes = 1 << element_bytes.trailing_zeros().min(VECTOR_BYTES.ilog2());
        let reads_another =
            address.users().iter().any(|it| it.is(Opcode::Gep) && self.body.contains(it.block()));
        let gains = vector_bytes > load.alignment().max(self.module.size_of(load.ty()));
        (gains && reads_another && self.body.is_invariant(first)).then_some(VectorLoad {
            load,
            vector_bytes,
            first,
            step: 0,
        })
    }

    /// Unrolls the loop for when each of `vector_loads` starts on a vector's boundary, and tells LLVM of that
    /// alignment, so that it merges the loads. Returns the remainder loop, and the block to enter by.
    pub(super) fn vectorise(
        &self,
        before: &Builder<'_>,
        end: &Exit,
        leaves_at: Value,
        factor: u32,
        vector_loads: &[VectorLoad],
    ) -> (LoopCopy, Block) {
        let word = leaves_at.ty();
        let misalignment = vector_loads.iter().fold(word.zero(), |all, vector| {
            let address = before.cast(Opcode::PtrToInt, vector.first, word);
            let excess = before.binary(Opcode::And, address, word.constant(vector.vector_bytes - 1));
            before.binary(Opcode::Or, all, excess)
        });
        let is_aligned = before.freeze(before.compare(Predicate::Eq, misalignment, word.zero()));
        // The last iteration is left over, so that the unrolled loop needs no exit of its own.
        let trips = before.binary(Opcode::UDiv, before.freeze(leaves_at), word.constant(factor.into()));

        let unrolled = UnrolledLoop::new(self, factor, end, None);
        let builder = Builder::at_end(self.module, unrolled.guard);
        let left = builder.phi(word);
        let is_fused = self.body.header.terminator().is_marked(super::FUSED);
        let may_run =
            if is_fused { self.share_pointers(before, &unrolled, left, is_aligned) } else { is_aligned };
        let trips = before.select(may_run, trips, word.zero());
        let remainder = unrolled.remainder(self);
        for (copy, index) in unrolled.copies.iter().zip(0_u64..) {
            for vector in vector_loads.iter().filter(|it| (index * it.step).is_multiple_of(it.vector_bytes)) {
                copy.value(vector.load).set_alignment(vector.vector_bytes);
            }
        }
        self.never_leave(unrolled.last, end.stays_if);
        left.add_incoming(trips, self.preheader);
        left.add_incoming(builder.binary(Opcode::Sub, left, word.constant(1)), unrolled.last);
        let has_more = builder.compare(Predicate::Ne, left, word.zero());
        unrolled.start_if(self, &builder, has_more, &[], remainder.block(self.body.header));
        self.module.set_loop_option(&[unrolled.last], "llvm.loop.unroll.runtime.disable", None);
        (remainder, unrolled.guard)
    }
}
