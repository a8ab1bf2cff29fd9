//! One kernel, from its first variable to its last copy.
//!
//! Generated code makes a [`Launch`], gives it each variable, and runs it. Giving a variable finds or allocates
//! its place, so that the kernel's argument can be built, but copies nothing. The first error is kept for `run`,
//! and dropping the launch undoes everything.

#[cfg(feature = "ndarray")]
pub mod arrays;
mod binding;
mod captures;
mod deep;
mod foreign;
mod indexed;
pub(crate) mod pipeline;
mod preparation;
mod reductions;
mod returned;
mod run;
mod sources;
mod speculate;
mod strategies;

pub use indexed::{Extents, Indexable};
pub use reductions::Slots;
pub use run::{Packet, body};
pub use sources::{IntoSource, Source, narrowed};
pub use speculate::speculate;

use super::{Clause, Item, Limits, Region, Timing};
use crate::{
    Error,
    device::Failure,
    diagnostics::{Info, log},
    mapping::Mapping,
    plugin::Address,
};
use binding::{Binding, Temporary, Use};
use deep::Graph;
use omp_abi::Site;
use omp_device::kernel::Kernel;
use reductions::Reduction;
use smallvec::SmallVec;

/// A kernel's variables, which it borrows for `'a`.
pub struct Launch<'a> {
    region: Region,
    site: Site,
    bindings: SmallVec<[Binding; 4]>,
    graphs: Vec<Graph>,
    reductions: Vec<Reduction<'a>>,
    /// Memory that is cleared before the kernel starts.
    zeroed: Vec<Temporary>,
    /// Kernels that run before it, on the same argument, each with its number of iterations.
    first_kernels: Vec<(Kernel, usize)>,
    /// Whether it has a buffer that another library owns.
    is_foreign: bool,
    error: Option<Error>,
}

impl<'a> Launch<'a> {
    /// Ends `'a` with a local of the generated code, so that the kernel cannot leave a reference to device memory in a
    /// variable that outlives it.
    #[inline(always)]
    pub fn within(&mut self, _local: &'a ()) {}

    /// For the kernel whose directive is at `site`.
    pub fn new(region: Region, site: Site) -> Self {
        log::info!(Info::Arguments, "the kernel at {site} takes these on {}, in 1 argument:", region.device);
        Launch {
            region,
            site,
            bindings: SmallVec::new(),
            graphs: Vec::new(),
            reductions: Vec::new(),
            zeroed: Vec::new(),
            first_kernels: Vec::new(),
            is_foreign: false,
            error: None,
        }
    }

    fn temporaries(&self) -> Vec<Mapping> {
        let packs = self.graphs.iter().filter_map(|graph| graph.pack.as_ref());
        self.bindings.iter().filter_map(Binding::temporary).chain(packs).map(Temporary::mapping).collect()
    }

    #[cold]
    fn explain(&self, failure: Failure) -> Error {
        if let Failure::User(error) = failure {
            return *error;
        }
        // The table that is printed counts this launch's uses.
        let uncounted = self.bindings.iter().filter_map(Binding::entry_ref).filter(|it| !it.is_counted);
        let _counts = Vec::from_iter(uncounted.map(|it| it.entry.acquire(it.device, None)));
        failure.report(self.temporaries())
    }

    /// Runs `step`, unless an earlier one failed.
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Option<T> {
        if self.error.is_some() {
            return None;
        }
        step(self).map_err(|error| self.error = Some(self.explain(error))).ok()
    }

    /// Notes that the kernel uses the host's own bytes, and so must be over before their borrow is.
    fn use_in_place(&mut self) {
        self.region.timing = Timing::Wait;
    }

    /// Makes the slice current on the host, if it has a residency, and for a write nowhere else. `reason` is for the
    /// log.
    ///
    /// # Safety
    /// The slice is borrowed as its access says, and the residency is its own.
    #[inline]
    unsafe fn use_on_host(&self, used: Use, reason: &'static str) -> Result<(), Failure> {
        let need = (self.site, Some(reason));
        // SAFETY: the caller has borrowed the slice, which the residency tracks.
        used.residency.map_or(Ok(()), |it| unsafe { it.use_on_host(&[used.slice], used.access, need) })
    }

    /// Where the kernel finds the slice. After an error it is the host's address, which nothing will use.
    ///
    /// # Safety
    /// The slice is borrowed as its access says until the launch ends, and the residency is its own.
    unsafe fn place(&mut self, used: Use) -> Address {
        let Use { item, slice, residency, access, .. } = used;
        item.log(access, slice.bytes());
        let is_current = || !slice.is_deep() && residency.is_none_or(|residency| residency.is_ready(access));
        if slice.bytes() == 0 || (self.region.device.is_host() && is_current()) {
            return slice.address;
        }
        // SAFETY: the caller keeps `slice` borrowed, and so its residency alive. It has bytes, as just tested.
        let placed = self.attempt(|launch| unsafe {
            if slice.is_deep() { launch.place_graph(used, None) } else { launch.place_buffer(used) }
        });
        placed.unwrap_or(slice.address)
    }
}
