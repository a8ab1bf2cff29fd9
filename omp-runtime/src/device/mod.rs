//! Devices, as users and the rest of the runtime see them.

mod buffer;
mod memory;
mod presence;
mod select;

pub use buffer::DeviceBuffer;
pub(crate) use memory::{Allocation, Cause, Stream};
pub(crate) use select::Selector;
pub use select::{IntoDevice, num_devices, set_default_device};

use crate::{
    diagnostics::log::{self, Info},
    lock,
    plugin::{
        Plugin, Properties, Queue,
        sim::{Sim, Style},
    },
    settings,
    table::{Mapping, Table},
};
use std::{
    fmt,
    sync::{
        Mutex,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
};

/// How many `nowait` regions of one device can run at once.
const LANES: usize = 8;

/// A place where regions run: the host's threads, a GPU or a simulator. It displays as its name, such as `cuda:0`.
#[derive(Clone, Copy)]
pub struct Device(&'static State);

/// What sort of device it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's threads, which use the host's memory and so copy nothing.
    Host,
    /// A simulated GPU with memory of its own.
    Sim,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU.
    Hip,
}

struct State {
    kind: DeviceKind,
    number: u32,
    plugin: &'static dyn Plugin,
    simulator: Option<&'static Sim>,
    table: Table,
    idle: Mutex<Vec<Box<dyn Queue>>>,
    lanes: [Mutex<Option<Box<dyn Queue>>>; LANES],
    next_lane: AtomicUsize,
    /// The devices that it has tried to connect to, and whether it could.
    peers: Mutex<Vec<(Device, bool)>>,
}

impl Device {
    /// Devices last as long as the process.
    fn new(
        kind: DeviceKind,
        number: u32,
        plugin: &'static dyn Plugin,
        simulator: Option<&'static Sim>,
    ) -> Device {
        let device = Device(Box::leak(Box::new(State {
            kind,
            number,
            plugin,
            simulator,
            table: Table::default(),
            idle: Mutex::default(),
            lanes: Default::default(),
            next_lane: AtomicUsize::new(0),
            peers: Mutex::default(),
        })));
        let Properties { model, max_teams, max_threads, warp_size, .. } = device.properties();
        log::info!(
            Info::Launches,
            "{device} is {model}: at most {max_teams} teams of {max_threads} threads, in warps of {warp_size}"
        );
        device
    }

    fn sim(number: u32, style: Style) -> Device {
        let sim = Box::leak(Box::new(Sim::new(number, style)));
        Device::new(DeviceKind::Sim, number, sim, Some(sim))
    }

    /// A simulated device that no one else has, for a test that makes it fail or counts its entries.
    pub fn new_sim() -> Device {
        Device::new_sim_like(settings::get().map_or(Style::default(), |settings| settings.sim_style))
    }

    /// As [`Device::new_sim`], whatever `OMP_SIM_STYLE` says.
    pub fn new_sim_like(style: Style) -> Device {
        // Clear of the numbered ones.
        static NEXT: AtomicU32 = AtomicU32::new(1000);
        Device::sim(NEXT.fetch_add(1, Relaxed), style)
    }

    /// What sort of device it is.
    pub fn kind(self) -> DeviceKind {
        self.0.kind
    }

    /// Its model and limits.
    pub fn properties(self) -> &'static Properties {
        self.0.plugin.properties()
    }

    /// The controls of a simulated device.
    pub fn simulator(self) -> Option<&'static Sim> {
        self.0.simulator
    }

    /// Its mapping table, in the order of host addresses.
    pub fn mappings(self) -> Vec<Mapping> {
        self.table().entries().iter().filter_map(|entry| entry.mapping(self)).collect()
    }

    pub(crate) fn is_host(self) -> bool {
        self.0.kind == DeviceKind::Host
    }

    pub(crate) fn table(self) -> &'static Table {
        &self.0.table
    }

    pub(crate) fn plugin(self) -> &'static dyn Plugin {
        self.0.plugin
    }

    /// Whether it can copy straight from another device's memory.
    pub(crate) fn reaches(self, peer: Device) -> bool {
        let mut peers = lock(&self.0.peers);
        let known = peers.iter().copied().find(|(known, _)| *known == peer);
        known.unwrap_or_else(|| *peers.push_mut((peer, self.0.plugin.connect(peer.0.plugin)))).1
    }

    /// A lane for a `nowait` region that depends on nothing.
    pub(crate) fn next_lane(self) -> usize {
        self.0.next_lane.fetch_add(1, Relaxed) % LANES
    }

    fn give_back(self, queue: Box<dyn Queue>) {
        lock(&self.0.idle).push(queue);
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl std::panic::UnwindSafe for Device {}
impl std::panic::RefUnwindSafe for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            DeviceKind::Host => f.pad("host"),
            DeviceKind::Sim => f.pad(&format!("sim:{}", self.0.number)),
            DeviceKind::Hip => f.pad(&format!("hip:{}", self.0.number)),
            DeviceKind::Cuda => f.pad(&format!("cuda:{}", self.0.number)),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
