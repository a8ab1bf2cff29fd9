//! What the tests of images and grids share.

use omp_abi::{
    Mode,
    image::{self, Variant},
};

pub(super) const IMAGE: image::Kernel = image::Kernel {
    id: 0,
    name: "k",
    place: "k.rs:1:1",
    symbol: c"k",
    arch: "sm_70",
    variant: Variant::Plain,
    mode: Mode::Spmd,
    workers: image::Workers::RunAlong,
    argument_bytes: 0,
    argument_align: 8,
    max_threads: None,
    team_bytes: 0,
    dynamic_team_bytes: 0,
    team_scratch_bytes: 0,
    stack_bytes: 0,
    batch: 1,
    prints: false,
    code: &[],
};
