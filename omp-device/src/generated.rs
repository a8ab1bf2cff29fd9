//! What the macros' code for a parallel loop names, through `omp::__private`.

pub use crate::{
    iter::{Space, Steps},
    number::{Integer, checked},
    ownership::{
        Extent,
        affine::{Affine, Guess, Single},
        fields::Portion,
        footprint::{
            Dimension, Footprint, Intent, Linear, Subscript, checked_bound,
            purity::{Impure, Pure},
            samples::{Samples, as_counter},
        },
        marks::{LocalMarks, Marks, TeamMarks},
        measures::{self, Measure},
        offsets::{Offsets, Table, require_checked_offsets},
        owned::{Hint, Owned},
        raw::{Nested, Within},
        unowned::Unowned,
    },
    sync::{
        array_reduction::{ReducedArray, StackPartials},
        atomic::{AtomicPlace, Update},
        critical::{Lock, Variables, with_guard, without_lock},
        reduction::{self as operators, Reducer, operand, type_of},
    },
};
