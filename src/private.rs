//! All that generated code names. It changes with every release.

pub use omp_device::{
    Mode, Site,
    affine::{Dimension, Footprint, Intent, Linear, Subscript},
    array_reduction::{LocalArray, Stack},
    atomic::{Target, Update},
    base::ROW_PITCH,
    capture::{Direct, exclusive, probe},
    critical::Lock,
    kernel::Directive,
    markers::{arch, fp_contract, fp_fast, unroll},
    nest::{number, total},
    number::Integer,
    owned::{Owned, hint as __omp_hint},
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
    launch::{Clause, Item, Launch, Limits, Region, Source, Timing, body, narrowed, tiers::resident},
    map::{Composite, Links, is_deep},
    mapped::Resident,
    or_panic,
    plugin::Work,
    scope::{
        Exit, Frozen, Parameter, Section, Start, Terms, announce, parameter, section, show_table,
        tiers::{Elements, Id},
    },
    storage,
};

/// The traits that method lookup chooses among.
pub mod traits {
    pub use omp_device::{
        base::Writable as _,
        capture::{FormOfReference as _, FormOfValue as _, Unique as _},
        space::{AsOpened as _, ByValue as _, LocalSlice as _, LocalSource as _},
    };
    pub use omp_runtime::{
        launch::{IntoSource as _, tiers::lookups::*},
        mapped::{Lend as _, LendMut as _},
        scope::tiers::lookups::*,
    };
}
