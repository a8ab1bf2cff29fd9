//! The environment variables, read once.

use crate::{Error, invalid};
use std::{env, fmt, num::NonZeroU32, path::PathBuf, sync::LazyLock};

/// A device, as a user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Selector {
    Number(i64),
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
            // OpenMP's names for the host.
            _ if matches!(text, "host" | "initial" | "-1") => Some(Selector::Host),
            _ => text.parse().ok().map(Selector::Number),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Selector::Number(number) => number.to_string(),
            Selector::Host => "host".into(),
            Selector::Sim(number) => format!("sim:{number}"),
            Selector::Gpu(vendor, number) => format!("{vendor}:{number}"),
        })
    }
}

/// A maker of GPUs. It displays as the prefix of its devices' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vendor {
    Cuda,
    Hip,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Vendor::Cuda { "cuda" } else { "hip" })
    }
}

/// `OMP_TARGET_OFFLOAD`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Offload {
    #[default]
    Default,
    Mandatory,
    Disabled,
}

/// Whose GPUs a simulated device behaves like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// Warps of 32, whose lanes can wait for each other.
    #[default]
    Nvidia,
    /// Waves of 64 in lockstep: one lane satisfies a barrier for its whole wave.
    Amd,
    /// As `Nvidia`, but kernels run the code that omp-offload's passes have made, which needs `sim` in `OMP_ARCH`.
    Compiled,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) offload: Offload,
    pub(crate) default_device: Option<Selector>,
    pub(crate) sim_devices: u32,
    pub(crate) sim_style: Style,
    /// A bad value stops only the host device: it is often set for some other program.
    pub(crate) host_threads: Result<Option<NonZeroU32>, Error>,
    /// The most teams of a kernel that has no `num_teams` clause.
    pub(crate) max_teams: Option<NonZeroU32>,
    /// The most threads in a team of a kernel that has no `thread_limit` clause.
    pub(crate) max_threads: Option<NonZeroU32>,
    pub(crate) info: u32,
    pub(crate) profile: Option<PathBuf>,
}

/// The settings, or what is wrong with them.
pub(crate) fn get() -> Result<&'static Settings, Error> {
    static SETTINGS: LazyLock<Result<Settings, Error>> = LazyLock::new(|| {
        let mut settings = parse(|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))?;
        // A path is the one value that keeps its case, and need not be text.
        settings.profile = env::var_os("LIBOMPTARGET_PROFILE")
            .map(|path| path.to_str().map_or_else(|| PathBuf::from(&path), |text| text.trim().into()))
            .filter(|path| !path.as_os_str().is_empty());
        Ok(settings)
    });
    SETTINGS.as_ref().map_err(Error::clone)
}

/// Looks variables up by name.
struct Environment<F>(F);

impl<F: Fn(&str) -> Option<String>> Environment<F> {
    /// Parses a variable's trimmed, lower-case value, unless that is blank.
    fn read<T>(&self, name: &str, valid: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
        let Some(value) = self.0(name).filter(|value| !value.trim().is_empty()) else { return Ok(None) };
        let parsed = parse(&value.trim().to_lowercase());
        parsed.map(Some).ok_or_else(|| invalid!("{name} is {value:?}, but it must be {valid}"))
    }
}

/// As in OpenMP, 0 leaves the choice to the runtime.
fn limit(text: &str) -> Option<Option<NonZeroU32>> {
    text.trim().parse::<u64>().ok().map(|n| NonZeroU32::new(n.try_into().unwrap_or(u32::MAX)))
}

fn parse(variable: impl Fn(&str) -> Option<String>) -> Result<Settings, Error> {
    let env = Environment(variable);
    let upper_bound = |name| env.read(name, "a whole number, or 0 for no limit", limit).map(Option::flatten);
    let sim_devices = env.read("OMP_SIM_DEVICES", "a whole number from 1 up", |text| text.parse().ok())?;
    let offload =
        env.read("OMP_TARGET_OFFLOAD", "`default`, `mandatory` or `disabled`", |text| match text {
            "default" => Some(Offload::Default),
            "mandatory" => Some(Offload::Mandatory),
            "disabled" => Some(Offload::Disabled),
            _ => None,
        })?;
    let sim_style = env.read("OMP_SIM_STYLE", "`nvidia`, `amd` or `compiled`", |text| match text {
        "nvidia" => Some(Style::Nvidia),
        "amd" => Some(Style::Amd),
        "compiled" => Some(Style::Compiled),
        _ => None,
    })?;
    // OpenMP gives a count for each level of nesting. Only the outermost has threads here.
    let host_threads = env.read("OMP_NUM_THREADS", "a whole number, or a list of them", |text| {
        text.split(',').map(limit).collect::<Option<Vec<_>>>()?.first().copied()
    });
    let info = env.read("LIBOMPTARGET_INFO", "a bit mask in decimal or hex (`0x3f`), or `-1`", |text| {
        match text.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None if text == "-1" => Some(u32::MAX),
            None => text.parse().ok(),
        }
    })?;
    Ok(Settings {
        offload: offload.unwrap_or_default(),
        default_device: env.read("OMP_DEFAULT_DEVICE", Selector::VALID, Selector::parse)?,
        sim_devices: sim_devices.map_or(2, NonZeroU32::get),
        sim_style: sim_style.unwrap_or_default(),
        host_threads: host_threads.map(Option::flatten),
        max_teams: upper_bound("OMP_NUM_TEAMS")?,
        max_threads: upper_bound("OMP_TEAMS_THREAD_LIMIT")?,
        info: info.unwrap_or(0),
        profile: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, Error> {
        parse(|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn case_and_spaces_do_not_matter() {
        assert_eq!(with("OMP_TARGET_OFFLOAD", " MANDATORY\n").unwrap().offload, Offload::Mandatory);
        assert_eq!(with("OMP_DEFAULT_DEVICE", " Sim : 1 ").unwrap().default_device, Some(Selector::Sim(1)));
        assert_eq!(with("OMP_NUM_THREADS", " 4, 2").unwrap().host_threads, Ok(NonZeroU32::new(4)));
        assert_eq!(with("OMP_DEFAULT_DEVICE", "  ").unwrap().default_device, None);
        for (text, mask) in [("0X2F", 0x2f), ("48", 48), (" -1", u32::MAX)] {
            assert_eq!(with("LIBOMPTARGET_INFO", text).unwrap().info, mask);
        }
    }

    #[test]
    fn values_that_other_openmp_programs_take_are_valid() {
        assert_eq!(with("OMP_NUM_TEAMS", "0").unwrap().max_teams, None);
        assert_eq!(with("OMP_NUM_TEAMS", "99999999999").unwrap().max_teams, Some(NonZeroU32::MAX));
        assert_eq!(with("OMP_TEAMS_THREAD_LIMIT", "0").unwrap().max_threads, None);
        assert_eq!(with("OMP_NUM_THREADS", "0").unwrap().host_threads, Ok(None));
        assert_eq!(with("OMP_DEFAULT_DEVICE", "Initial").unwrap().default_device, Some(Selector::Host));
    }

    #[test]
    fn a_bad_value_names_itself_and_the_valid_ones() {
        for (name, value, valid) in [
            ("OMP_TARGET_OFFLOAD", "yes", "`mandatory`"),
            ("OMP_DEFAULT_DEVICE", "gpu", "`cuda:N`"),
            ("OMP_NUM_TEAMS", "-3", "0 for no limit"),
            ("OMP_SIM_DEVICES", "0", "from 1 up"),
            ("OMP_NUM_THREADS", "4,x", "a list"),
            ("LIBOMPTARGET_INFO", "all", "`-1`"),
        ] {
            let message =
                with(name, value).and_then(|settings| settings.host_threads).unwrap_err().to_string();
            assert!([name, value, valid].iter().all(|part| message.contains(part)), "{message}");
        }
    }
}
