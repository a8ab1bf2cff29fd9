//! What the user chooses at build time.

use crate::diagnostic::Diagnostic;
use omp_abi::{Arch, Isa};
use std::{env, path::PathBuf};

/// The environment variables that change the result of a build.
pub const VARIABLES: &[&str] = &["OMP_ARCH", "OMP_DUMP", "OMP_DEVICE_STACKSIZE", "OMP_LLVM"];

const DEFAULT_RECURSION_BYTES: u64 = 8 << 10;
/// CUDA gives a thread 512 KiB of local memory, and its fixed frames need some of that.
const MAX_RECURSION_BYTES: u64 = 448 << 10;

/// `source` says where the name was given.
pub fn parse_arch(name: &str, source: &str) -> Result<Arch, Diagnostic> {
    let name = name.trim();
    Arch::ALL.into_iter().find(|arch| arch.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Diagnostic::error(format!("unknown architecture `{name}` in {source}"))
            .help(format!("the valid ones are {}", Arch::ALL.map(|arch| arch.name).join(", ")))
    })
}

/// Dev builds format every argument of a panic on the device, which costs code and stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Profile {
    Dev,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub archs: Vec<Arch>,
    /// The folder that receives each kernel's IR and PTX.
    pub dump: Option<PathBuf>,
    /// How much of a thread's stack recursion may use.
    pub recursion_bytes: u64,
    pub profile: Profile,
}

impl Settings {
    pub fn from_env(profile: Profile) -> Result<Settings, Diagnostic> {
        Settings::read(profile, |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    pub fn read(profile: Profile, variable: impl Fn(&str) -> Option<String>) -> Result<Settings, Diagnostic> {
        let given =
            |name| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let mut archs = Vec::new();
        let names = given("OMP_ARCH").unwrap_or_default();
        for name in names.split([',', ' ']).filter(|name| !name.is_empty()) {
            let arch = parse_arch(name, "OMP_ARCH")?;
            if !archs.contains(&arch) {
                archs.push(arch);
            }
        }
        // Code for the simulator comes on top of that for a GPU.
        if archs.iter().all(|arch| arch.isa == Isa::Host) {
            archs.insert(0, Arch::DEFAULT);
        }
        let recursion_bytes =
            given("OMP_DEVICE_STACKSIZE").map_or(Ok(DEFAULT_RECURSION_BYTES), |size| stack_size(&size))?;
        Ok(Settings { archs, dump: given("OMP_DUMP").map(PathBuf::from), recursion_bytes, profile })
    }
}

/// As in OpenMP's `OMP_STACKSIZE`: a number of kibibytes, unless `B`, `K`, `M` or `G` follows.
fn stack_size(text: &str) -> Result<u64, Diagnostic> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit: Option<u64> = match unit.trim().to_ascii_uppercase().as_str() {
        "B" => Some(1),
        "" | "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.and_then(|unit| unit.checked_mul(digits.parse().ok()?));
    bytes.filter(|bytes| (1..=MAX_RECURSION_BYTES).contains(bytes)).ok_or_else(|| {
        Diagnostic::error(format!(
            "`{text}` in OMP_DEVICE_STACKSIZE is not a size that a GPU thread's stack can have"
        ))
        .help(format!("give a size such as `32K`, up to {}K", MAX_RECURSION_BYTES >> 10))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, Diagnostic> {
        Settings::read(Profile::Dev, |asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn case_spaces_and_repeats_do_not_matter() {
        let names =
            |value| with("OMP_ARCH", value).unwrap().archs.iter().map(|arch| arch.name).collect::<Vec<_>>();
        assert_eq!(names(" SM_90A , sm_80,sm_80,"), ["sm_90a", "sm_80"]);
        assert_eq!(names(" "), ["sm_70"]);
        assert_eq!(names("Sim"), ["sm_70", "sim"]);
    }

    #[test]
    fn an_unknown_architecture_lists_the_valid_ones() {
        let text = with("OMP_ARCH", "sm_70,hopper").unwrap_err().format(crate::diagnostic::Format::Text);
        assert!(text.starts_with("error: unknown architecture `hopper` in OMP_ARCH\n"), "{text}");
        assert!(text.contains("the valid ones are sm_70, sm_72"), "{text}");
    }

    #[test]
    fn stack_sizes_are_read_as_in_openmp() {
        for (text, bytes) in [("32", 32 << 10), (" 64 k ", 64 << 10), ("5000B", 5000)] {
            assert_eq!(with("OMP_DEVICE_STACKSIZE", text).unwrap().recursion_bytes, bytes);
        }
        for text in ["0", "-1", "lots", "1M", "99999999999999999999G"] {
            assert!(with("OMP_DEVICE_STACKSIZE", text).is_err(), "{text}");
        }
    }
}
