//! Which device a region runs on.

use super::{Device, DeviceKind};
use crate::{
    Error, ErrorKind, lock, or_panic,
    plugin::{Plugin, cuda, host::Host},
    settings::{self, Offload, Settings},
};
use omp_device::number::Integer;
use std::{
    cell::Cell,
    collections::BTreeMap,
    env,
    sync::{LazyLock, Mutex, Once},
};

/// A device, as a user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Selector {
    Number(u32),
    Host,
    Sim(u32),
    Gpu(Vendor, u32),
}

impl Selector {
    pub(crate) const VALID: &str = "a device's number, `host`, `sim`, `sim:N`, `cuda:N` or `hip:N`";

    /// From trimmed, lower-case text.
    pub(crate) fn parse(text: &str) -> Option<Selector> {
        let (kind, number) = text.split_once(':').unwrap_or((text, "0"));
        let number = number.trim().parse().ok()?;
        match kind.trim() {
            "sim" => Some(Selector::Sim(number)),
            "cuda" => Some(Selector::Gpu(Vendor::Cuda, number)),
            "hip" => Some(Selector::Gpu(Vendor::Hip, number)),
            _ if text == "host" => Some(Selector::Host),
            _ => text.parse().ok().map(Selector::Number),
        }
    }
}

const NO_IMAGE: &str = "this program holds no GPU code, as it was built without omp-offload's rustc wrapper: \
    set `build.rustc-wrapper = \".cargo/omp-rustc\"` in .cargo/config.toml as the README shows, unset \
    RUSTC_WRAPPER, and rebuild";

/// rustdoc links its tests without cargo's rustc wrapper, so they never hold GPU code.
fn is_doctest() -> bool {
    static IS_DOCTEST: LazyLock<bool> = LazyLock::new(|| {
        env::current_exe().is_ok_and(|path| path.file_stem().is_some_and(|stem| stem == "rust_out"))
    });
    *IS_DOCTEST
}

/// A maker of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vendor {
    Cuda,
    Hip,
}

impl Vendor {
    /// How many of its GPUs can run this program's kernels, or why none can.
    fn count(self) -> Result<u32, &'static str> {
        fn usable(count: Result<u32, String>) -> Result<u32, String> {
            count.and_then(|count| {
                if omp_abi::image::embedded().is_empty() { Err(NO_IMAGE.into()) } else { Ok(count) }
            })
        }
        static CUDA: LazyLock<Result<u32, String>> = LazyLock::new(|| usable(cuda::count()));
        static HIP: LazyLock<Result<u32, String>> = LazyLock::new(|| {
            usable(cfg_select! {
                feature = "hip" => crate::plugin::hip::count(),
                _ => Err("AMD GPUs need omp-offload's `hip` feature".into()),
            })
        });
        if self == Vendor::Cuda { &CUDA } else { &HIP }.as_ref().copied().map_err(String::as_str)
    }

    fn name(self) -> &'static str {
        if self == Vendor::Cuda { "cuda" } else { "hip" }
    }

    fn open(self, number: u32) -> Result<Device, String> {
        let name = self.name();
        let count = self.count().map_err(|reason| format!("there is no device {name}:{number}: {reason}"))?;
        if number >= count {
            return Err(format!(
                "there is no device {name}:{number}: they are {name}:0 to {name}:{}",
                count - 1
            ));
        }
        fn device(kind: DeviceKind, number: u32, plugin: impl Plugin) -> Device {
            Device::new(kind, number, Box::leak(Box::new(plugin)), None)
        }
        let opened = match self {
            #[cfg(feature = "hip")]
            Vendor::Hip => {
                crate::plugin::hip::Hip::open(number).map(|gpu| device(DeviceKind::Hip, number, gpu))
            }
            _ => cuda::Cuda::open(number).map(|gpu| device(DeviceKind::Cuda, number, gpu)),
        };
        opened.map_err(|reason| format!("{name}:{number} cannot be opened: {reason}"))
    }
}

/// The devices that numbers count: sims if `OMP_DEFAULT_DEVICE` names one, else NVIDIA's GPUs and then AMD's.
fn numbered(settings: &Settings) -> Vec<Selector> {
    let gpus =
        |vendor: Vendor| (0..vendor.count().unwrap_or(0)).map(move |number| Selector::Gpu(vendor, number));
    match settings.default_device {
        _ if settings.offload == Offload::Disabled => Vec::new(),
        Some(Selector::Sim(_)) => (0..sims(settings)).map(Selector::Sim).collect(),
        Some(Selector::Host) => Vec::new(),
        _ => gpus(Vendor::Cuda).chain(gpus(Vendor::Hip)).collect(),
    }
}

fn sims(settings: &Settings) -> u32 {
    settings.sim_devices.map_or(2, u32::from)
}

fn open(selector: Selector) -> Result<Device, Error> {
    static OPEN: Mutex<BTreeMap<Selector, Device>> = Mutex::new(BTreeMap::new());
    let settings = settings::get()?;
    let missing = |reason: &dyn std::fmt::Display| Err(Error::new(ErrorKind::NoDevice, reason));
    let selector = match selector {
        Selector::Number(number) => return open(by_number(number, settings)?),
        _ if settings.offload == Offload::Disabled => Selector::Host,
        Selector::Gpu(..) if is_doctest() => Selector::Host,
        named => named,
    };
    let mut open = lock(&OPEN);
    if let Some(device) = open.get(&selector) {
        return Ok(*device);
    }
    let device = match selector {
        Selector::Host | Selector::Number(_) => {
            Device::new(DeviceKind::Host, 0, Box::leak(Box::new(Host::new(settings.host_threads))), None)
        }
        Selector::Sim(number) if number < sims(settings) => Device::sim(number, settings.sim_style),
        Selector::Sim(number) => {
            let last = sims(settings) - 1;
            return missing(&format_args!(
                "there is no device sim:{number}: they are sim:0 to sim:{last}, and OMP_SIM_DEVICES makes more"
            ));
        }
        Selector::Gpu(vendor, number) => vendor.open(number).or_else(|reason| missing(&reason))?,
    };
    open.insert(selector, device);
    Ok(device)
}

/// As in OpenMP, the number after the last device's is the host's.
fn by_number(number: u32, settings: &Settings) -> Result<Selector, Error> {
    let devices = numbered(settings);
    let is_wanted = settings.offload != Offload::Disabled && settings.default_device != Some(Selector::Host);
    if devices.is_empty() && is_wanted && !is_doctest() {
        let vendors = if cfg!(feature = "hip") { &[Vendor::Cuda, Vendor::Hip][..] } else { &[Vendor::Cuda] };
        let reasons = Vec::from_iter(vendors.iter().filter_map(|vendor| vendor.count().err()));
        if settings.offload == Offload::Mandatory {
            let message =
                format!("OMP_TARGET_OFFLOAD is `mandatory`, but no GPU can be used: {}", reasons.join("; "));
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        if reasons.contains(&NO_IMAGE) {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                eprintln!("omp warning: there is a GPU, but regions run on the host: {NO_IMAGE}")
            });
        }
    }
    let chosen = devices.into_iter().chain([Selector::Host]).nth(number as usize);
    chosen.ok_or_else(|| no_such_number(number.into(), settings))
}

fn no_such_number(number: i64, settings: &Settings) -> Error {
    let describe = |(n, selector)| match selector {
        Selector::Sim(number) => format!("{n} (sim:{number})"),
        Selector::Gpu(vendor, number) => format!("{n} ({}:{number})", Vendor::name(vendor)),
        Selector::Host | Selector::Number(_) => format!("{n} (host)"),
    };
    let choices =
        Vec::from_iter(numbered(settings).into_iter().chain([Selector::Host]).enumerate().map(describe));
    Error::new(
        ErrorKind::NoDevice,
        format_args!("there is no device {number}: the choices are {}", choices.join(", ")),
    )
}

thread_local! {
    static DEFAULT: Cell<Option<Device>> = const { Cell::new(None) };
}

/// The number of devices besides the host. They are numbered from 0, and the host's number is this one.
///
/// # Panics
/// If an environment variable has a bad value.
#[track_caller]
pub fn num_devices() -> usize {
    numbered(or_panic(settings::get())).len()
}

/// Makes `device` the one that this thread's regions use when they have no `device` clause.
///
/// # Panics
/// If there is no such device.
#[track_caller]
pub fn set_default_device(device: impl IntoDevice) {
    DEFAULT.set(Some(or_panic(device.into_device())));
}

impl Device {
    /// The host's threads.
    ///
    /// # Panics
    /// If an environment variable has a bad value.
    #[track_caller]
    pub fn host() -> Device {
        or_panic(open(Selector::Host))
    }

    /// The device with this number or name.
    pub fn get(device: impl IntoDevice) -> Result<Device, Error> {
        device.into_device()
    }

    /// This thread's default device.
    ///
    /// # Panics
    /// Where [`Device::try_current`] fails.
    #[track_caller]
    pub fn current() -> Device {
        or_panic(Device::try_current())
    }

    /// This thread's default device: that of [`set_default_device`], or else the environment's choice.
    #[inline]
    pub fn try_current() -> Result<Device, Error> {
        static CHOSEN: LazyLock<Result<Device, Error>> = LazyLock::new(|| {
            let settings = settings::get()?;
            match settings.default_device {
                _ if settings.offload == Offload::Disabled => open(Selector::Host),
                None => open(Selector::Number(0)),
                Some(selector) => open(selector)
                    .map_err(|error| Error::new(error.kind(), format_args!("OMP_DEFAULT_DEVICE: {error}"))),
            }
        });
        DEFAULT.get().map_or_else(|| CHOSEN.clone(), Ok)
    }
}

/// What a `device` clause takes: a [`Device`], its number, or its name as in `OMP_DEFAULT_DEVICE`.
pub trait IntoDevice {
    /// Finds the device.
    fn into_device(self) -> Result<Device, Error>;
}

impl IntoDevice for Device {
    fn into_device(self) -> Result<Device, Error> {
        Ok(self)
    }
}

impl IntoDevice for &str {
    fn into_device(self) -> Result<Device, Error> {
        let unknown =
            || Error::invalid(format_args!("the device is {self:?}, but it must be {}", Selector::VALID));
        open(Selector::parse(&self.trim().to_lowercase()).ok_or_else(unknown)?)
    }
}

macro_rules! numbers {
    ($($t:ty)*) => {$(
        impl IntoDevice for $t {
            fn into_device(self) -> Result<Device, Error> {
                match u32::try_from(self.wide()) {
                    Ok(number) => open(Selector::Number(number)),
                    Err(_) => Err(no_such_number(self.wide(), settings::get()?)),
                }
            }
        }
    )*};
}
numbers!(i32 u32 i64 u64 isize usize);
