//! Which device a region runs on, and when that falls back to the host.

use super::{Device, gpus};
use crate::{
    Error, ErrorKind,
    diagnostics::log,
    invalid, lock, or_panic,
    plugin::{Unavailable, host::Host},
    settings::{self, Offload, Selector, Settings},
};
use std::{
    cell::Cell,
    collections::BTreeMap,
    env, fmt,
    sync::{LazyLock, Mutex},
};

/// rustdoc links its tests without cargo's rustc wrapper, so they never hold GPU code.
fn is_doctest() -> bool {
    static IS_DOCTEST: LazyLock<bool> = LazyLock::new(|| {
        env::current_exe().is_ok_and(|path| path.file_stem().is_some_and(|stem| stem == "rust_out"))
    });
    *IS_DOCTEST
}

fn wants_gpus(settings: &Settings) -> bool {
    settings.offload != Offload::Disabled
        && !matches!(settings.default_device, Some(Selector::Host | Selector::Sim(_)))
        && !is_doctest()
}

/// The devices that numbers count: sims if `OMP_DEFAULT_DEVICE` names one, else the GPUs that can run this
/// program's kernels, NVIDIA's first.
fn numbered(settings: &Settings) -> Vec<Selector> {
    match settings.default_device {
        _ if wants_gpus(settings) => {
            gpus::all().into_iter().flatten().map(|(vendor, number)| Selector::Gpu(vendor, number)).collect()
        }
        Some(Selector::Sim(_)) if settings.offload != Offload::Disabled => {
            (0..settings.sim_devices).map(Selector::Sim).collect()
        }
        _ => Vec::new(),
    }
}

fn no_device(reason: impl fmt::Display) -> Error {
    Error::new(ErrorKind::NoDevice, reason)
}

/// Says once, for each reason, that the host stands in for a device.
fn warn(reason: impl fmt::Display) {
    log::warn(format!("regions run on the host: {reason}"));
}

/// Opens a device at its first use. A failure is kept too, so that a program's regions all run in one place.
fn open(selector: Selector) -> Result<Device, Error> {
    static OPEN: Mutex<BTreeMap<Selector, Result<Device, Error>>> = Mutex::new(BTreeMap::new());
    let settings = settings::get()?;
    let selector = match selector {
        Selector::Number(number) => return open(by_number(number, settings)?),
        _ if settings.offload == Offload::Disabled => Selector::Host,
        Selector::Gpu(..) if is_doctest() => Selector::Host,
        named => named,
    };
    let new = || match selector {
        Selector::Host | Selector::Number(_) => {
            Ok(Device::new(selector, Host::new(settings.host_threads.clone()?)))
        }
        Selector::Sim(number) if number < settings.sim_devices => Ok(Device::sim(number, settings.sim_style)),
        Selector::Sim(_) => Err(no_device(format_args!(
            "there is no device {selector}: they are sim:0 to sim:{}, and OMP_SIM_DEVICES makes more",
            settings.sim_devices - 1
        ))),
        Selector::Gpu(vendor, number) => gpus::open(vendor, number).map_err(no_device),
    };
    lock(&OPEN).entry(selector).or_insert_with(new).clone()
}

/// As in OpenMP, the number after the last device's is the host's, and so is -1.
fn by_number(number: i64, settings: &Settings) -> Result<Selector, Error> {
    if number == -1 {
        return Ok(Selector::Host);
    }
    let mut devices = numbered(settings);
    let mut unusable = Vec::new();
    if devices.is_empty() && wants_gpus(settings) {
        let reasons = gpus::all().into_iter().filter_map(Result::err);
        if settings.offload == Offload::Mandatory {
            let reasons = Vec::from_iter(reasons.map(|reason| reason.to_string())).join("; ");
            return Err(no_device(format_args!(
                "OMP_TARGET_OFFLOAD is `mandatory`, but no GPU can be used: {reasons}"
            )));
        }
        // A machine with no GPU is no cause for a warning. One card stands for all.
        unusable.extend(reasons.filter(|it| matches!(it, Unavailable::Unusable(_))).take(1));
    }
    devices.push(Selector::Host);
    let Some(&chosen) = usize::try_from(number).ok().and_then(|number| devices.get(number)) else {
        let choices = devices.iter().enumerate().map(|(n, device)| format!("{n} ({device})"));
        let choices = Vec::from_iter(choices).join(", ");
        let cause = String::from_iter(unusable.iter().map(|reason| format!(", as {reason}")));
        return Err(no_device(format_args!("there is no device {number}: the choices are {choices}{cause}")));
    };
    unusable.iter().for_each(warn);
    Ok(chosen)
}

/// Unless offloading is mandatory, the host stands in for a device that is missing or cannot be used. A simulator
/// is named to find mistakes, so nothing stands in for one.
fn open_or_host(selector: Selector, context: &str) -> Result<Device, Error> {
    let may_fall_back =
        settings::get()?.offload != Offload::Mandatory && !matches!(selector, Selector::Sim(_));
    open(selector).or_else(|error| {
        let error = Error::new(error.kind(), format_args!("{context}{error}"));
        if error.kind() != ErrorKind::NoDevice || !may_fall_back {
            return Err(error);
        }
        warn(error);
        Device::try_host()
    })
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
/// Where [`IntoDevice::into_device`] fails.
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
        or_panic(Device::try_host())
    }

    pub(crate) fn try_host() -> Result<Device, Error> {
        open(Selector::Host)
    }

    /// The device with this number or name. Unlike a `device` clause, it fails if that is missing or cannot be used.
    pub fn get(device: impl IntoDevice) -> Result<Device, Error> {
        device.exact_device()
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
        static CHOSEN: LazyLock<Result<Device, Error>> = LazyLock::new(|| match settings::get()? {
            Settings { offload: Offload::Disabled, .. } => Device::try_host(),
            Settings { default_device: Some(selector), .. } => {
                open_or_host(*selector, "OMP_DEFAULT_DEVICE: ")
            }
            _ => open_or_host(Selector::Number(0), ""),
        });
        DEFAULT.get().map_or_else(|| CHOSEN.clone(), Ok)
    }
}

/// What a `device` clause takes: a [`Device`], its number, or its name as in `OMP_DEFAULT_DEVICE`.
pub trait IntoDevice: Sized {
    /// Finds the device. Unless offloading is mandatory, a GPU that is missing or cannot be used gives the host,
    /// with a warning.
    fn into_device(self) -> Result<Device, Error>;

    /// As `into_device`, with no fallback.
    #[doc(hidden)]
    fn exact_device(self) -> Result<Device, Error> {
        self.into_device()
    }
}

impl IntoDevice for Device {
    fn into_device(self) -> Result<Device, Error> {
        Ok(self)
    }
}

fn named(name: &str) -> Result<Selector, Error> {
    let unknown = || invalid!("the device is {name:?}, but it must be {}", Selector::VALID);
    Selector::parse(&name.trim().to_lowercase()).ok_or_else(unknown)
}

fn number(number: impl TryInto<i64>) -> Result<Selector, Error> {
    Ok(Selector::Number(number.try_into().unwrap_or(i64::MAX)))
}

macro_rules! selectors {
    ($selector:ident: $($t:ty),*) => {$(
        impl IntoDevice for $t {
            fn into_device(self) -> Result<Device, Error> {
                open_or_host($selector(self)?, "")
            }

            fn exact_device(self) -> Result<Device, Error> {
                open($selector(self)?)
            }
        }
    )*};
}
selectors!(named: &str);
selectors!(number: i32, u32, i64, u64, isize, usize);
