//! OpenMP-style GPU offloading for ordinary, stable Rust.
//!
//! Annotate a function, and it runs on a GPU, or on the host's threads where there is none. Delete the
//! directives, and the serial program gives the same result.
//!
//! ```
//! use omp::prelude::*;
//!
//! #[target(map(to: x), map(tofrom: y))]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     #[teams_distribute_parallel_for]
//!     for i in 0..y.len() {
//!         y[i] += a * x[i];
//!     }
//! }
//!
//! let mut y = vec![1.0, 2.0];
//! saxpy(10.0, &[3.0, 4.0], &mut y);
//! assert_eq!(y, [31.0, 42.0]);
//! ```
//!
//! Start with [`target`] and [`teams_distribute_parallel_for`]; [`Mapped`] keeps data on the device. The
//! [manual] has a [guide](manual::guide), and a [reference](manual::reference) that explains every clause.

extern crate self as omp;

#[cfg(all(feature = "require-gpu", not(omp_device_code), not(doc)))]
compile_error!(
    "the `require-gpu` feature is on, but this build would hold no GPU code. Run `cargo omp init` in the workspace. If \
     RUSTC_WRAPPER is set, as for sccache, unset it and name that program in OMP_NEXT_WRAPPER; for `cargo install`, set \
     it to the absolute path of `.cargo/omp-rustc`. If the wrapper is in place, `cargo omp doctor` says what the \
     toolchain or the target lacks"
);

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod directives;

pub use bytemuck::Pod;
pub use directives::*;
pub use omp_device::{
    exec::level::{is_initial_device, level, num_teams, num_threads, team_num, thread_limit, thread_num},
    iter::tiles::{Tile, TilesMut},
    ownership::{section::Section, unowned::Scatter},
    ptx,
    simt::{
        ptx,
        shared::{Shared, barrier},
        vector, warp,
    },
    sync::atomic_slice::{AsAtomic, Atomic},
};
pub use omp_runtime::{
    Counters, Device, DeviceBuffer, DeviceKind, Error, ErrorKind, IntoDevice, Mapping, Properties, count,
    interop as cuda, iter,
    layout::HostOnly,
    mapped::{Buf, BufMut, Elements, Holds, HoldsMut, Mapped, Sequence, Storage, StorageMut, View, ViewMut},
    num_devices, scan, set_default_device, taskwait, try_taskwait,
};

/// The controls of a simulated device: see [`Device::simulator`].
pub mod sim {
    pub use omp_runtime::{Operation, Sim, Style};
}

/// Thin wrappers for the NVIDIA instructions that fast matrix kernels need, for use in `teams_parallel`.
pub mod nvidia {
    pub use omp_device::simt::nvidia::*;
    pub use omp_runtime::tensor_map;
}

/// The directives, [`Mapped`], [`Map`], [`Pod`], the query routines and the [iterators](crate::iter).
pub mod prelude {
    pub use crate::{
        AsAtomic, Atomic, Buf, BufMut, Map, Mapped, Pod, Scatter, Shared, TilesMut, barrier, directives::*,
        is_initial_device, iter::traits::*, num_teams, num_threads, taskwait, team_num, thread_num,
    };
}

/// The manual. Start with the [guide](manual::guide).
#[cfg(any(doc, doctest))]
pub mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal)*) => {$(
            #[doc = include_str!($path)]
            // The pages link to one another's files, and here each is a module.
            #[doc = r#"<script>for (const a of document.querySelectorAll(".docblock a[href*='.md']")) a.href = a.getAttribute("href").replace(/^(?:\.\.\/|docs\/)?([\w-]+)\.md/, (_, page) => `../${page.toLowerCase().replaceAll("-", "_")}/index.html`)</script>"#]
            pub mod $name {}
        )*};
    }
    pages! {
        readme: "../README.md"
        compiler: "../docs/compiler.md"
        data: "../docs/data.md"
        debugging: "../docs/debugging.md"
        from_rayon: "../docs/from-rayon.md"
        gemm: "../docs/gemm.md"
        guide: "../docs/guide.md"
        other_gpus: "../docs/other-gpus.md"
        performance: "../docs/performance.md"
        porting: "../docs/porting.md"
        reference: "../docs/reference.md"
        rust_on_the_device: "../docs/rust-on-the-device.md"
        setup: "../docs/setup.md"
        testing: "../docs/testing.md"
    }
}
