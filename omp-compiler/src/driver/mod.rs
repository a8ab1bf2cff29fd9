//! Stands in for rustc in every crate that uses omp-offload.
//!
//! rustc runs twice: once as cargo asked, and once to leave the crate's unoptimised IR. Where the crate is
//! linked into a program, a child process meanwhile turns that IR, and that of its dependencies, into an object
//! file full of kernels.

mod assumptions;
mod cache;
mod dep_info;
mod image;
mod invocation;
pub mod linker;
mod toolchain;

use crate::{
    diagnostic::{Context, Diagnostic, Format, Level},
    settings::{self, Settings},
    target::Linker,
};
use image::Job;
use invocation::{INTACT_BARRIERS, Invocation};
use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, ExitStatus, Output},
};
pub use toolchain::Toolchain;

/// Of the driver, and of the folder that it is installed in. `.cargo/omp-rustc` looks for it.
pub const NAME: &str = "omp-driver";
/// Tells the child process from the driver.
const IMAGE_STEP: &str = "--omp-image";
/// The crate whose `require-gpu` feature asks whether programs will hold kernels, and the answer yes.
const FACADE: &str = "omp";
const DEVICE_CODE_CFG: &str = "--cfg=omp_device_code";
/// How the child exits if it has reported errors. LLVM's own exits use 1.
const REPORTED: u8 = 2;

/// Copies the running build script to a folder that cargo then names to every crate downstream.
pub fn install() -> io::Result<()> {
    let home = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(NAME);
    if home.exists() {
        // The cache in it is another driver's.
        fs::remove_dir_all(&home)?;
    }
    fs::create_dir_all(home.join("cache"))?;
    fs::copy(env::current_exe()?, home.join(NAME))?;
    fs::hard_link(home.join(NAME), home.join(linker::NAME))?;
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");
    Toolchain::record(&rustc, &home)?;
    if toolchain::has_device_code(&env::var("TARGET").expect("cargo sets TARGET")) {
        for broken in assumptions::check(&rustc, &home)? {
            println!("cargo::error=this Rust is too new for this omp-offload, so update that: {broken}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}", home.display());
    Ok(())
}

/// Why a build stops: the errors that the user has yet to be told of, which may be none.
type Stop = Vec<Diagnostic>;

pub fn run(home: &Path, mut command: Vec<String>) -> ExitCode {
    let is_child = command.first().is_some_and(|first| first == IMAGE_STEP);
    let command = command.split_off(is_child.into());
    let invocation = Invocation::new(&command);
    let format = invocation.as_ref().map_or(Format::Text, Invocation::format);
    let outcome = invocation.map_err(Stop::from).and_then(|invocation| {
        let build =
            Build { home, toolchain: Toolchain::recorded(home)?, command: &command, invocation: &invocation };
        if is_child { build.make_image() } else { build.compile() }
    });
    let Err(errors) = outcome else { return ExitCode::SUCCESS };
    let text = String::from_iter(errors.iter().map(|error| error.format(format)));
    if is_child {
        print!("{text}")
    } else {
        eprint!("{text}")
    }
    ExitCode::from(if is_child { REPORTED } else { 1 })
}

struct Build<'a> {
    home: &'a Path,
    toolchain: Toolchain,
    /// As cargo gave it.
    command: &'a [String],
    invocation: &'a Invocation,
}

impl Build<'_> {
    fn compile(&self) -> Result<(), Stop> {
        let invocation = self.invocation;
        let is_supported = toolchain::has_device_code(self.triple());
        let mut arguments = invocation.host_arguments();
        let is_equipped = is_supported && self.toolchain.llvm().is_ok();
        let cfg =
            (is_equipped && invocation.option("--crate-name") == Some(FACADE)).then_some(DEVICE_CODE_CFG);
        arguments.extend(cfg.map(String::from));
        if !invocation.generates_code() || !is_supported {
            return succeed(invocation.rustc("host", &arguments).and_then(|mut rustc| rustc.status()));
        }
        let folder = invocation.device_folder();
        fs::create_dir_all(&folder).context(format_args!("cannot create {}", folder.display()))?;
        let mut host = self.rustc("host", &arguments)?;
        let mut device = self.rustc("device", &invocation.device_arguments())?;
        device.args(cfg);
        let has_image = invocation.links_program() && self.has_llvm();
        let mut lock = None;
        if has_image {
            host.arg(format!("-Clink-arg={}", invocation.image().display()));
            // Only the default linker can be made to wait: rustc tells from another's name how to call it.
            if invocation.option("-Clinker").is_none() && self.triple() == self.toolchain.host {
                let held = linker::hold(&mut host, self.home, &invocation.image());
                lock = Some(held.context("cannot make the linker wait")?);
            }
        }
        let running =
            (!has_image || lock.is_some()).then(|| host.spawn()).transpose().context("cannot run rustc")?;
        let device = device.output();
        let is_compiled = device.as_ref().is_ok_and(|output| output.status.success());
        // LLVM runs in a child, because its errors abort.
        let image = (has_image && is_compiled)
            .then(|| Command::new(self.home.join(NAME)).arg(IMAGE_STEP).args(self.command).output());
        drop(lock);

        // Both passes would report the same errors, so the device pass speaks only if it fails alone.
        let is_waiting = running.is_none();
        running.map_or(Ok(()), |mut host| succeed(host.wait()))?;
        let device = device.context("cannot run rustc")?;
        if !is_compiled {
            io::stderr().write_all(&device.stderr).context("cannot report errors")?;
            return Err(Stop::new());
        }
        image.map_or(Ok(()), Self::report)?;
        if is_waiting {
            succeed(host.status())?;
        }
        let variables = if invocation.links_program() { settings::VARIABLES } else { &[] };
        Ok(dep_info::amend(&invocation.dep_info(), variables)?)
    }

    fn triple(&self) -> &str {
        self.invocation.option("--target").unwrap_or(&self.toolchain.host)
    }

    /// One of the two passes. Both take unstable flags.
    fn rustc(&self, pass: &str, arguments: &[String]) -> Result<Command, Diagnostic> {
        let mut rustc = self.invocation.rustc(pass, arguments).context("cannot write rustc's arguments")?;
        let bootstrap = env::var("RUSTC_BOOTSTRAP").ok();
        if !self.toolchain.allows_features(bootstrap.as_deref(), self.invocation.crate_name()) {
            // The empty list keeps `#![feature]` an error, as it is without us.
            rustc.env("RUSTC_BOOTSTRAP", "1").arg("-Zallow-features=");
        }
        rustc.arg(INTACT_BARRIERS);
        Ok(rustc)
    }

    /// Warns of a toolchain that cannot make an image.
    fn has_llvm(&self) -> bool {
        self.toolchain.llvm().map_err(|missing| eprint!("{}", self.warning(missing))).is_ok()
    }

    fn warning(&self, problem: Diagnostic) -> String {
        Diagnostic { level: Level::Warning, ..problem }.format(self.invocation.format())
    }

    /// Passes on what the child has said.
    fn report(output: io::Result<Output>) -> Result<(), Stop> {
        let output = output.context("cannot run omp-offload's driver")?;
        io::stderr().write_all(&output.stdout).context("cannot report errors")?;
        match output.status.code() {
            Some(0) => Ok(()),
            Some(code) if code == i32::from(REPORTED) => Err(Stop::new()),
            _ => Err(image::explain_crash(&String::from_utf8_lossy(&output.stderr), output.status).into()),
        }
    }

    /// The child's work. Its diagnostics go to stdout, apart from whatever LLVM prints.
    fn make_image(&self) -> Result<(), Stop> {
        if let Err(untested) = toolchain::check_version(self.toolchain.load_llvm()?) {
            print!("{}", self.warning(untested));
        }
        let job = Job {
            settings: Settings::from_env(self.invocation.profile())?,
            invocation: self.invocation,
            triple: self.triple(),
            llvm: self.toolchain.llvm()?,
            cache: self.home.join("cache"),
            linker: Linker { lld: self.toolchain.lld(), folder: self.invocation.device_folder() },
        };
        image::build(&job)
    }
}

fn succeed(rustc: io::Result<ExitStatus>) -> Result<(), Stop> {
    if rustc.context("cannot run rustc")?.success() { Ok(()) } else { Err(Stop::new()) }
}
