//! Devices, as users and the rest of the runtime see them.

mod buffer;
mod failure;
mod gpus;
mod memory;
mod select;

pub use buffer::DeviceBuffer;
pub(crate) use failure::Failure;
pub(crate) use memory::{Allocation, Stream};
pub use select::{IntoDevice, num_devices, set_default_device};

use crate::{
    diagnostics::{Info, log},
    lock,
    plugin::{
        Plugin, Properties, Queue,
        sim::{Sim, Style},
    },
    settings::{self, Selector, Vendor},
};
use std::{
    any::Any,
    fmt,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
};

/// How many `nowait` regions of one device can run at once.
const LANES: usize = 8;

/// A place where regions run: the host's threads, a GPU or a simulator. It displays as its name, such as `cuda:0`.
#[derive(Clone, Copy)]
pub struct Device(&'static DeviceState);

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

struct DeviceState {
    name: Selector,
    plugin: &'static dyn Plugin,
    attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    idle: Mutex<Vec<Box<dyn Queue>>>,
    lanes: [Mutex<Option<Box<dyn Queue>>>; LANES],
    next_lane: AtomicUsize,
    /// The devices that it has tried to connect to, and whether it could.
    peers: Mutex<Vec<(Device, bool)>>,
}

impl Device {
    /// Devices last as long as the process.
    fn new(name: Selector, plugin: impl Plugin) -> Device {
        let device = Device(Box::leak(Box::new(DeviceState {
            name,
            plugin: Box::leak(Box::new(plugin)),
            attachment: OnceLock::new(),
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
        Device::new(Selector::Sim(number), Sim::new(number, style))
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
        match self.0.name {
            Selector::Host | Selector::Number(_) => DeviceKind::Host,
            Selector::Sim(_) => DeviceKind::Sim,
            Selector::Gpu(Vendor::Cuda, _) => DeviceKind::Cuda,
            Selector::Gpu(Vendor::Hip, _) => DeviceKind::Hip,
        }
    }

    /// Its model and limits.
    pub fn properties(self) -> &'static Properties {
        self.0.plugin.properties()
    }

    /// The controls of a simulated device.
    pub fn simulator(self) -> Option<&'static Sim> {
        (self.0.plugin as &dyn Any).downcast_ref()
    }

    pub(crate) fn name(self) -> Selector {
        self.0.name
    }

    #[inline]
    pub(crate) fn is_host(self) -> bool {
        self.0.name == Selector::Host
    }

    /// The one value that the layer above keeps for each device.
    pub(crate) fn attachment<T: Default + Send + Sync + 'static>(self) -> &'static T {
        self.0.attachment.get_or_init(|| Box::new(T::default())).downcast_ref().expect("it has only one type")
    }

    pub(crate) fn plugin(self) -> &'static dyn Plugin {
        self.0.plugin
    }

    /// Whether it can copy straight from another device's memory.
    pub(crate) fn can_access_peer(self, peer: Device) -> bool {
        let mut peers = lock(&self.0.peers);
        let known = peers.iter().copied().find(|(known, _)| *known == peer);
        known.unwrap_or_else(|| *peers.push_mut((peer, self.0.plugin.connect(peer.0.plugin)))).1
    }

    /// A lane for a `nowait` region that depends on nothing.
    pub(crate) fn next_lane(self) -> usize {
        self.0.next_lane.fetch_add(1, Relaxed) % LANES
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
        self.name().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
