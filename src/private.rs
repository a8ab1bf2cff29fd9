//! All that generated code names. It changes with every release.

pub use omp_device::{
    Mode, Site,
    exec::{
        nest::{number, total},
        parallel::{ActiveThreads, Sharing, parallel},
        workshare::{
            EndOfIteration, Schedule, block, chunk, iteration, over_all_threads, over_teams,
            over_teams_then_threads, over_threads,
        },
    },
    generated::*,
    kernel::Directive,
    markers::{arch, fp_contract, fp_fast, unroll},
    ownership::{
        Access,
        capture::{Behind, Direct},
    },
    primitives::launch_bounds,
};
pub use omp_runtime::{
    construct::{
        Clause, Item, Limits, Region, Timing,
        checks::{Inherited, Verdict, question::*},
        dispatch::{As, Dispatch, Slice, Untouched, probe, purpose::*, resident},
        purity::operation,
        target::{Extents, Launch, Source, body, narrowed, speculate},
        target_data::{
            Exit, Id, MapClause, Parameter, Section, Start, announce, parameter, section, show_table,
        },
        threads::{Composite, KernelSafe, field_of, threads_probe},
    },
    mapped::Resident,
    or_panic,
    plugin::Work,
};

/// The traits whose methods generated code calls.
pub mod traits {
    pub use omp_device::ownership::{Writable as _, capture::Unique as _};
    #[cfg(feature = "ndarray")]
    pub use omp_runtime::construct::target::arrays::{
        IntoArraySource as _, LendArray as _, LendArrayMut as _, LendDynamic as _,
    };
    pub use omp_runtime::{
        construct::{
            checks::{Indexed as _, Reborrow as _, Refused as _},
            target::{Indexable as _, IntoSource as _},
        },
        mapped::{Lend as _, LendMut as _},
    };
}
