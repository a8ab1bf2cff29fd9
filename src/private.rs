//! All that generated code names. It changes with every release.

pub use omp_device::{
    Mode, Site,
    affine::{Dimension, Footprint, Intent, Linear, Subscript, checked_bound},
    array_reduction::{LocalArray, Stack},
    atomic::{Target, Update},
    base::{Extent, ROW_PITCH},
    capture::{Behind, Direct},
    critical::{Lock, Variables, turn, without_lock},
    kernel::Directive,
    markers::{arch, fp_contract, fp_fast, unroll},
    nest::{number, total},
    number::{Integer, checked},
    owned::{Owned, Tiled, hint},
    parallel::{Crew, Sharing, parallel},
    primitives::launch_bounds,
    reduction::{self as operators, Reducer, like, operand},
    space::{Space, Steps, repeatable},
    unowned::{Unowned, single},
    workshare::{
        EndOfIteration, Schedule, block, chunk, iteration, over_all_threads, over_crew, over_teams,
        over_teams_then_threads,
    },
};
pub use omp_runtime::{
    launch::{
        Clause, Item, Launch, Limits, Region, Source, Timing, body,
        checks::{Inherited, plainly_indexed},
        dispatch::{As, Dispatch, Slice, probe, purpose::*, resident},
        narrowed, speculate,
    },
    map::{Composite, Links, assert_thread_safe, is_deep},
    mapped::Resident,
    or_panic,
    plugin::Work,
    scope::{Exit, Id, MapClause, Parameter, Section, Start, announce, parameter, section, show_table},
    storage,
};

/// The traits whose methods generated code calls.
pub mod traits {
    pub use omp_device::{base::Writable as _, capture::Unique as _};
    pub use omp_runtime::{
        launch::{IntoSource as _, checks::Indexed as _},
        mapped::{Lend as _, LendMut as _},
    };
}
