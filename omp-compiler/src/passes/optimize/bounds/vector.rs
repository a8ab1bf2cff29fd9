//! A short loop that only reads gets up to sixteen iterations in a row, for when its data is aligned well enough for
//! vector loads. These take in consecutive elements, or the fields of one, such as a complex number's.

use super::{Candidate, chain::Chain, loop_copy::LoopCopy, version::Unrolling};
use crate::{
    analysis::{
        induction::{Exit, Proof},
        memory::origins,
    },
    llvm::{Block, Builder, Opcode, Predicate, Value},
};

/// The most bytes that a chain for vector loads may load.
pub const RUN_BYTES: u64 = 128;
const VECTOR_BYTES: u64 = 16;

/// A load that may start a vector.
pub(super) struct Stream {
    load: Value,
    vector_bytes: u64,
    /// In iteration `n`, the load is as far from a vector's boundary as `first + n * step` is.
    first: Value,
    step: u64,
}

impl Candidate<'_> {
    /// A multiple of 4, so that each run starts as well aligned as the one before.
    pub(super) fn run_length(&self) -> u32 {
        (RUN_BYTES / self.loaded_bytes()).min(16) as u32 / 4 * 4
    }

    /// A fused loop has few threads, so each must have more loads in flight.
    pub(super) fn fused_run_length(&self) -> u32 {
        let is_narrow = |it: &Value| it.is(Opcode::Load) && self.module.size_of(it.ty()) < 8;
        let one_vector = if self.instructions.iter().any(is_narrow) { 4 } else { 2 };
        if u64::from(one_vector) * self.loaded_bytes() <= RUN_BYTES { 2 * one_vector } else { one_vector }
    }

    /// None if the loop stores, or reads a local array: that gets into registers only if the loop is unrolled fully.
    pub(super) fn streams(
        &self,
        proof: &mut Proof<'_>,
        run_length: u32,
        unrolling: Unrolling,
    ) -> Vec<Stream> {
        let reads_local =
            |it: &Value| it.is(Opcode::Load) && origins(it.operand(0)).iter().any(|it| it.is(Opcode::Alloca));
        let prevents = |it: &Value| it.is(Opcode::Store) || it.ordering().is_some() || reads_local(it);
        if run_length == 0 || self.instructions.iter().any(prevents) {
            return Vec::new();
        }
        let loads = self.instructions.iter().filter(|it| it.is(Opcode::Load) && !it.is_volatile());
        let narrow = loads.filter(|load| [4, 8].contains(&self.module.size_of(load.ty())));
        // An ordinary loop gains by vectors of elements only in a long run.
        let takes_elements = run_length >= 8 || unrolling == Unrolling::Fused;
        narrow
            .filter_map(|&load| {
                takes_elements.then(|| self.elements(proof, load)).flatten().or_else(|| self.fields(load))
            })
            .collect()
    }

    /// If `load` walks through consecutive elements.
    fn elements(&self, proof: &mut Proof<'_>, load: Value) -> Option<Stream> {
        let first = proof.first_of_consecutive(load)?;
        Some(Stream { load, vector_bytes: VECTOR_BYTES, first, step: self.module.size_of(load.ty()) })
    }

    /// If `load` reads the first field of an element, and the loop reads another. Elements whose size is a multiple of a
    /// vector's are all as well aligned as their slice, whatever their type promises.
    fn fields(&self, load: Value) -> Option<Stream> {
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
        (gains && reads_another && self.body.is_invariant(first)).then_some(Stream {
            load,
            vector_bytes,
            first,
            step: 0,
        })
    }

    /// Chains iterations for when the streams start on a vector's boundary, and tells LLVM of that, so that it merges
    /// their loads. Returns the loop for the other iterations, and the way in.
    pub(super) fn vectorise(
        &self,
        before: &Builder<'_>,
        end: &Exit,
        leaves_at: Value,
        run_length: u32,
        streams: &[Stream],
    ) -> (LoopCopy, Block) {
        let word = leaves_at.ty();
        let misalignment = streams.iter().fold(word.zero(), |all, stream| {
            let address = before.cast(Opcode::PtrToInt, stream.first, word);
            let excess = before.binary(Opcode::And, address, word.constant(stream.vector_bytes - 1));
            before.binary(Opcode::Or, all, excess)
        });
        let is_aligned = before.freeze(before.compare(Predicate::Eq, misalignment, word.zero()));
        // The last iteration is left over, so that the chain needs no exit of its own.
        let runs = before.binary(Opcode::UDiv, before.freeze(leaves_at), word.constant(run_length.into()));

        let chain = Chain::new(self, run_length, end, None);
        let builder = Builder::at_end(self.module, chain.choice);
        let left = builder.phi(word);
        let is_fused = self.body.header.terminator().is_marked(super::FUSED);
        let may_run =
            if is_fused { self.share_pointers(before, &chain, left, is_aligned) } else { is_aligned };
        let runs = before.select(may_run, runs, word.zero());
        let rest = chain.rest(self);
        for (copy, index) in chain.copies.iter().zip(0_u64..) {
            for stream in streams.iter().filter(|it| (index * it.step).is_multiple_of(it.vector_bytes)) {
                copy.value(stream.load).set_alignment(stream.vector_bytes);
            }
        }
        self.never_leave(chain.last, end.stays_if);
        left.add_incoming(runs, self.preheader);
        left.add_incoming(builder.binary(Opcode::Sub, left, word.constant(1)), chain.last);
        let has_more = builder.compare(Predicate::Ne, left, word.zero());
        chain.start_if(self, &builder, has_more, &[], rest.block(self.body.header));
        self.module.set_loop_option(&[chain.last], "llvm.loop.unroll.runtime.disable", None);
        (rest, chain.choice)
    }
}
