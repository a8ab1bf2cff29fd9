//! Makes omp-offload's device code: a wrapper round rustc, and the LLVM passes that turn the host's IR into PTX.
//!
//! This crate is a build-dependency of omp-device, whose build script is nothing but [`main`].
//! `docs/compiler.md` follows a build from start to end.

mod analysis;
mod diagnostic;
mod driver;
mod llvm;
mod passes;
mod pipeline;
mod program;
mod settings;
mod shapes;
mod symbol;
mod target;
#[cfg(test)]
mod testing;

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// Describes the toolchain that `rustc` is in `folder`; or says why it cannot be relied on for device code, and the fix.
pub fn check_toolchain(rustc: &OsStr, folder: &Path) -> Result<String, (String, String)> {
    driver::Toolchain::check(rustc, folder).map_err(|problem| {
        let fix = problem.children.into_iter().find(|(kind, _)| *kind == "help");
        (problem.message, fix.map(|(_, fix)| fix).unwrap_or_default())
    })
}

/// Run as a build script, installs a copy of the running program as the driver. Run as that copy, with a rustc
/// command line for arguments, compiles the crate and its kernels; and under another name, links them.
pub fn main() -> ExitCode {
    let mut arguments = env::args();
    let program = PathBuf::from(arguments.next().expect("a program has a name"));
    match program.parent() {
        Some(home) if program.ends_with(driver::NAME) => driver::run(home, arguments.collect()),
        _ if program.ends_with(driver::linker::NAME) => driver::linker::run(),
        _ => {
            driver::install().expect("cannot install omp-offload's driver");
            ExitCode::SUCCESS
        }
    }
}
