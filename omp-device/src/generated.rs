//! What the macros' code for a parallel loop names, through `omp::__private`.

pub use crate::{
    iter::{Space, Steps, repeatable, tiles::Tiled},
    number::{Integer, checked},
    ownership::{
        Extent, ROW_PITCH,
        footprint::{Dimension, Footprint, Intent, Linear, Subscript, checked_bound},
        owned::{Owned, hint},
        unowned::{Unowned, single},
    },
    sync::{
        array_reduction::{LocalArray, StackPartials},
        atomic::{AtomicPlace, Update},
        critical::{Lock, Variables, with_guard, without_lock},
        reduction::{self as operators, Reducer, operand, type_of},
    },
};
