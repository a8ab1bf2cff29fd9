//! What the driver needs to know of rustc.

use crate::{
    diagnostic::{Context, Diagnostic},
    llvm,
};
use std::{
    env,
    error::Error,
    ffi::OsStr,
    fs, io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::Command,
};

/// The major versions of LLVM that the passes are tested with.
const TESTED_LLVM: RangeInclusive<u32> = 22..=23;
const FILE: &str = "toolchain";

pub struct Toolchain {
    sysroot: PathBuf,
    llvm_version: String,
    pub host: String,
    is_nightly: bool,
}

/// Whether programs for this target hold kernels. Device code shares the host's layouts, so the host must be 64-bit and
/// little-endian, as GPUs are; and the passes translate the assembly of these two processors alone.
pub fn has_device_code(triple: &str) -> bool {
    let is_known = triple.starts_with("x86_64-") || triple.starts_with("aarch64-");
    is_known && triple.contains("-linux-") && !triple.ends_with("32")
}

/// The library that `OMP_LLVM` names.
fn chosen_llvm() -> Option<PathBuf> {
    let value = env::var_os("OMP_LLVM")?;
    let path = value.to_str().map_or_else(|| PathBuf::from(&value), |text| text.trim().into());
    (!path.as_os_str().is_empty()).then_some(path)
}

impl Toolchain {
    fn ask(rustc: &OsStr, folder: &Path) -> io::Result<String> {
        let sysroot = Command::new(rustc).args(["--print", "sysroot"]).current_dir(folder).output()?.stdout;
        let version = Command::new(rustc).arg("-vV").current_dir(folder).output()?.stdout;
        Ok(String::from_utf8_lossy(&[b"sysroot: ", &sysroot[..], &version].concat()).into_owned())
    }

    /// Asks rustc once, at installation, rather than for every crate.
    pub fn record(rustc: &OsStr, home: &Path) -> io::Result<()> {
        fs::write(home.join(FILE), Toolchain::ask(rustc, Path::new("."))?)
    }

    /// The toolchain that `rustc` is in `folder`.
    pub fn find(rustc: &OsStr, folder: &Path) -> Result<Toolchain, Diagnostic> {
        let answer = Toolchain::ask(rustc, folder).context(format_args!("cannot run {}", rustc.display()));
        Ok(Toolchain::parse(&answer.map_err(|error| error.help("install Rust with rustup"))?))
    }

    /// Describes a toolchain that can build device code.
    pub fn check(rustc: &OsStr, folder: &Path) -> Result<String, Diagnostic> {
        let toolchain = Toolchain::find(rustc, folder)?;
        if !has_device_code(&toolchain.host) {
            return Err(Diagnostic::error(format!("GPU code is not built on {}", toolchain.host))
                .help("build on Linux, for x86-64 or AArch64"));
        }
        if chosen_llvm().is_some() {
            toolchain.load_llvm().and_then(check_version)?;
            return Ok(format!("{}, with LLVM {} from OMP_LLVM", toolchain.host, llvm::version()));
        }
        toolchain.llvm().and_then(|_| check_version(toolchain.llvm_major()))?;
        Ok(format!("{}, with LLVM {}", toolchain.host, toolchain.llvm_version))
    }

    pub fn recorded(home: &Path) -> Result<Toolchain, Diagnostic> {
        let text = fs::read_to_string(home.join(FILE)).context("omp-offload's driver is half installed")?;
        Ok(Toolchain::parse(&text))
    }

    fn parse(text: &str) -> Toolchain {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        Toolchain {
            sysroot: field("sysroot: ").into(),
            llvm_version: field("LLVM version: ").into(),
            host: field("host: ").into(),
            is_nightly: ["-nightly", "-dev"].iter().any(|channel| field("release: ").ends_with(channel)),
        }
    }

    fn llvm_major(&self) -> u32 {
        self.llvm_version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    /// Whether the user may write `#![feature]` in this crate, given the value of `RUSTC_BOOTSTRAP`.
    pub fn allows_features(&self, bootstrap: Option<&str>, crate_name: &str) -> bool {
        match bootstrap {
            Some("1") => true,
            Some("-1") => false,
            crates => {
                self.is_nightly || crates.is_some_and(|list| list.split(',').any(|it| it == crate_name))
            }
        }
    }

    /// Opens the shared LLVM, and returns its major version.
    pub fn load_llvm(&self) -> Result<u32, Diagnostic> {
        let path = self.llvm()?;
        let help = format!(
            "OMP_LLVM must name a shared library of LLVM {} or later, such as `libLLVM.so.23.1`; unset it to use \
             the toolchain's",
            self.llvm_major()
        );
        let advise = |error: Diagnostic| if chosen_llvm().is_some() { error.help(&help) } else { error };
        // With no folder in the name, the loader would search the system's.
        llvm::load(&Path::new(".").join(&path))
            .map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))
            .context(format_args!("cannot load LLVM from `{}`", path.display()))
            .map_err(advise)?;
        let major = llvm::version();
        if major < self.llvm_major() {
            let problem =
                format!("`{}` is LLVM {major}, which cannot read this toolchain's IR", path.display());
            return Err(advise(Diagnostic::error(problem)));
        }
        Ok(major)
    }

    /// The shared library to use.
    pub fn llvm(&self) -> Result<PathBuf, Diagnostic> {
        chosen_llvm().map_or_else(|| self.own_llvm(), Ok)
    }

    /// Beside it lies `libLLVM-*.so`, which is only a linker script.
    fn own_llvm(&self) -> Result<PathBuf, Diagnostic> {
        let folder = self.sysroot.join("lib");
        let mut files = fs::read_dir(&folder).into_iter().flatten().flatten();
        let library = files.find(|file| file.file_name().to_string_lossy().starts_with("libLLVM.so."));
        library.map(|file| file.path()).ok_or_else(|| {
            Diagnostic::error("this Rust toolchain has no shared LLVM, so kernels will run only on the host")
                .note(format!("there is no `libLLVM.so.*` in {}", folder.display()))
                .help("to build for GPUs, use a toolchain from rustup, or name a shared LLVM in OMP_LLVM")
        })
    }

    pub fn lld(&self) -> PathBuf {
        self.sysroot.join("lib/rustlib").join(&self.host).join("bin/rust-lld")
    }
}

/// Objects to a major version of LLVM that is not tested.
pub fn check_version(major: u32) -> Result<(), Diagnostic> {
    if TESTED_LLVM.contains(&major) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("omp-offload is not tested with LLVM {major}")).help(format!(
        "if a kernel fails to build, update omp-offload, or use a Rust that has LLVM {} to {}, such as {}",
        TESTED_LLVM.start(),
        TESTED_LLVM.end(),
        env!("CARGO_PKG_RUST_VERSION")
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Format;

    #[test]
    fn a_toolchain_without_shared_llvm_is_explained() {
        let error = Toolchain::parse("sysroot: /opt/no-rust\n").own_llvm().unwrap_err();
        assert_eq!(
            error.format(Format::Text),
            "error: this Rust toolchain has no shared LLVM, so kernels will run only on the host\n  \
             = note: there is no `libLLVM.so.*` in /opt/no-rust/lib\n  \
             = help: to build for GPUs, use a toolchain from rustup, or name a shared LLVM in OMP_LLVM\n\n"
        );
    }

    #[test]
    fn an_untested_llvm_is_named() {
        let check =
            |version| check_version(Toolchain::parse(&format!("LLVM version: {version}")).llvm_major());
        assert!(check("22.1.2").is_ok() && check("23.1.0").is_ok());
        assert_eq!(check("220.1.0").unwrap_err().message, "omp-offload is not tested with LLVM 220");
    }

    #[test]
    fn features_are_allowed_just_where_rustc_would_allow_them() {
        let allows = |release| {
            let toolchain = Toolchain::parse(&format!("release: {release}"));
            [None, Some("1"), Some("-1"), Some("other"), Some("other,app")]
                .map(|bootstrap| toolchain.allows_features(bootstrap, "app"))
        };
        assert_eq!(allows("1.97.0-nightly"), [true, true, false, true, true]);
        assert_eq!(allows("1.96.0-beta.2"), [false, true, false, false, true]);
    }

    #[test]
    fn other_processors_and_systems_get_no_device_code() {
        assert!(["x86_64-unknown-linux-musl", "aarch64-unknown-linux-gnu"].into_iter().all(has_device_code));
        let others = [
            "powerpc64le-unknown-linux-gnu",
            "riscv64gc-unknown-linux-gnu",
            "i686-unknown-linux-gnu",
            "x86_64-unknown-linux-gnux32",
            "aarch64_be-unknown-linux-gnu",
            "aarch64-apple-darwin",
        ];
        assert_eq!(others.into_iter().find(|triple| has_device_code(triple)), None);
    }
}
