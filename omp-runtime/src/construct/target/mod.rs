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
mod preparation;
mod reductions;
mod returned;
mod run;
pub(crate) mod sequence;
mod sources;
mod speculate;
mod strategies;
#[cfg(feature = "ndarray")]
mod strided;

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
    layout::HostSlice,
    mapped::Residency,
    mapping::Mapping,
    plugin::Address,
};
use binding::{Binding, Use};
use deep::Graph;
use omp_abi::Site;
use omp_device::ownership::Access;
use reductions::Reduction;
use smallvec::SmallVec;

/// A kernel's variables, which it borrows for `'a`.
pub struct Launch<'a> {
    region: Region,
    site: Site,
    bindings: SmallVec<[Binding; 4]>,
    graphs: Vec<Graph>,
    reductions: Vec<Reduction<'a>>,
    preparation: preparation::Preparation,
    /// Whether it has a buffer that another library owns.
    is_foreign: bool,
    error: Option<Error>,
}

/// Why a launch stops.
pub(crate) enum LaunchError {
    Device(Failure),
    User(Error),
}

impl From<Failure> for LaunchError {
    fn from(failure: Failure) -> LaunchError {
        LaunchError::Device(failure)
    }
}

impl From<Error> for LaunchError {
    fn from(error: Error) -> LaunchError {
        LaunchError::User(error)
    }
}

impl<'a> Launch<'a> {
    /// Ends `'a` with a local of the generated code, so that the kernel cannot leave a reference to device memory in a
    /// variable that outlives it.
    #[inline(always)]
    pub fn within(&mut self, _local: &'a ()) {}

    /// For the kernel whose directive is at `site`.
    #[inline]
    pub fn new(region: Region, site: Site) -> Self {
        log::info!(Info::Arguments, "the kernel at {site} takes these on {}, in 1 argument:", region.device);
        Launch {
            region,
            site,
            bindings: SmallVec::new(),
            graphs: Vec::new(),
            reductions: Vec::new(),
            preparation: Default::default(),
            is_foreign: false,
            error: None,
        }
    }

    fn temporaries(&self) -> Vec<Mapping> {
        let graphs = self.graphs.iter().filter_map(Graph::mapping);
        self.bindings.iter().filter_map(Binding::mapping).chain(graphs).collect()
    }

    #[cold]
    fn explain(&self, error: LaunchError) -> Error {
        match error {
            LaunchError::Device(failure) => {
                // The table that is printed counts this launch's uses.
                let uncounted =
                    self.bindings.iter().filter_map(Binding::entry_ref).filter(|it| !it.is_counted);
                let _counts = Vec::from_iter(uncounted.map(|it| it.entry.acquire(it.device, None)));
                failure.report(self.temporaries())
            }
            LaunchError::User(error) => error,
        }
    }

    /// Runs `step`, unless an earlier one failed.
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, LaunchError>) -> Option<T> {
        if self.error.is_some() {
            return None;
        }
        step(self).map_err(|error| self.error = Some(self.explain(error))).ok()
    }

    /// Notes that the kernel uses the host's own bytes, and so must be over before their borrow is.
    fn use_in_place(&mut self) {
        self.region.timing = Timing::Wait;
    }

    /// Makes `block` current on the host, if it has a residency, and for a write nowhere else. `reason` is for the log.
    ///
    /// # Safety
    /// `block` is borrowed as `access` says, and `residency` is its own.
    #[inline]
    unsafe fn use_on_host(
        &self,
        block: HostSlice,
        residency: Option<&Residency>,
        access: Access,
        reason: &'static str,
    ) -> Result<(), Failure> {
        // SAFETY: the caller has borrowed the block, which the residency tracks.
        residency.map_or(Ok(()), |it| unsafe { it.use_on_host(&[block], access, (self.site, Some(reason))) })
    }

    /// Where the kernel finds `block`. After an error it is the host's address, which nothing will use.
    ///
    /// # Safety
    /// `block` is borrowed as `access` says until the launch ends, and `residency` is its own.
    #[inline]
    unsafe fn place(
        &mut self,
        item: &'static Item,
        block: HostSlice,
        residency: Option<&Residency>,
        access: Access,
    ) -> Address {
        item.log(access, block.bytes());
        let is_current = || !block.is_deep() && residency.is_none_or(|residency| residency.is_ready(access));
        if block.bytes() == 0 || (self.region.device.is_host() && is_current()) {
            return block.address;
        }
        // SAFETY: the caller keeps `block` borrowed, and so its residency alive. It has bytes, as just tested.
        let placed = self.attempt(|launch| unsafe {
            match block.is_deep() {
                true => launch.place_graph(item, block, residency, access, None),
                false => launch.place_flat(Use { residency, ..Use::of(item, block, access) }),
            }
        });
        placed.unwrap_or(block.address)
    }
}
