//! Every operation on numbers, alone and in pairs, on the device and on the host.
//!
//! It looks for faults below us, in LLVM's back end and in the GPU's assembler, so it says most on a GPU. The host
//! applies one operation at a time, through a pointer, so that its own optimiser cannot share a fault with the
//! device's.

mod inputs;
mod memory;

use inputs::{Input, Number, table};
use memory::Cursor;

/// The results of one kernel for one input. Each has 16 bytes.
type Results = [u128; 64];

/// How much of a float result Rust specifies: see the generator's type of this name.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "a small part of the sweep may lack some")]
enum Exactness {
    Bits,
    AnyNan,
    Extremum,
}

struct Operation {
    code: &'static str,
    /// Where an [`Input`] has a number of the result's type.
    result_table: usize,
    apply: fn(u128, u128) -> Outcome,
    is_nan: fn(u128) -> bool,
}

enum Outcome {
    Bits(u128),
    AnyNan,
    Unspecified,
}

fn outcome<A: Number, R: Number>(exactness: Exactness, a: A, b: A, result: R) -> Outcome {
    if exactness == Exactness::Extremum
        && (a.is_zero() && b.is_zero() || a.is_signalling() || b.is_signalling())
    {
        Outcome::Unspecified
    } else if exactness != Exactness::Bits && result.is_nan() {
        Outcome::AnyNan
    } else {
        Outcome::Bits(result.bits())
    }
}

macro_rules! operation {
    ($function:ident, $constant:ident, $exactness:ident, |$a:ident: $ty:ty, $b:ident| -> $result:ty $code:block) => {
        #[inline(always)]
        fn $function($a: $ty, $b: $ty) -> $result $code

        const $constant: Operation = Operation {
            code: concat!(stringify!($ty), " ", stringify!($code)),
            result_table: table::<$result>(),
            apply: |a, b| {
                let (a, b) = (<$ty as Number>::with_bits(a), <$ty as Number>::with_bits(b));
                outcome(Exactness::$exactness, a, b, $function(a, b))
            },
            is_nan: |bits| Number::is_nan(<$result as Number>::with_bits(bits)),
        };
    };
}

macro_rules! sweep {
    ($name:ident, $ty:ty, $rows:ident, $list:expr) => {
        #[test]
        fn $name() {
            #[target]
            fn kernel(inputs: &[Input], zero: usize, out: &mut [Results]) {
                #[teams_distribute_parallel_for]
                for (input, out) in inputs.iter().zip(out.iter_mut()) {
                    // SAFETY: `check` passes 0, and the generator writes indices in range.
                    $rows(unsafe { Cursor::new(input, out, zero) });
                }
            }
            check(<$ty as Number>::inputs(), kernel, &$list);
        }
    };
}

/// The alignment of the loads, the two operations, and the alignment of the store.
type Row = (usize, &'static Operation, Option<&'static Operation>, usize);

fn check(inputs: &[Input], kernel: fn(&[Input], usize, &mut [Results]), rows: &[Row]) {
    let mut faults = vec![None; rows.len()];
    let mut out = Vec::new();
    for inputs in inputs.chunks(1 << 14) {
        out.clear();
        out.resize(inputs.len(), [0; _]);
        kernel(inputs, 0, &mut out);
        for (input, results) in inputs.iter().zip(&out) {
            for ((&(load, first, second, store), &got), fault) in rows.iter().zip(results).zip(&mut faults) {
                let c = input[first.result_table];
                let expected = match ((first.apply)(input[0], input[1]), second) {
                    (Outcome::Bits(middle), Some(second)) => (second.apply)(middle, c),
                    (_, Some(_)) => Outcome::Unspecified,
                    (only, None) => only,
                };
                let wanted = match expected {
                    Outcome::Bits(bits) if bits != got => format!("{bits:#x}"),
                    Outcome::AnyNan if !(second.unwrap_or(first).is_nan)(got) => "a NaN".into(),
                    _ => continue,
                };
                fault.get_or_insert_with(|| {
                    let ([a, b, ..], then) = (input, second.map_or("nothing", |it| it.code));
                    format!("{} then {then}, aligned {load} and {store}: {a:#x}, {b:#x}, {c:#x} give {got:#x}, not {wanted}", first.code)
                });
            }
        }
    }
    let faults = Vec::from_iter(faults.into_iter().flatten());
    assert!(faults.is_empty(), "{} rows differ:\n{}", faults.len(), faults.join("\n"));
}

#[allow(clippy::all, unused_variables, unused_parens, reason = "it is generated")]
mod generated {
    use super::{Cursor, Exactness, Input, Number, Operation, Results, check, outcome, table};
    use omp::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/sweep.rs"));
}
