//! A user's crate or workspace, and the wrapper that cargo would use in it.

use anyhow::{Context, Result, ensure};
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// The wrapper's text.
pub const SCRIPT: &str = include_str!("omp-rustc");

/// Where it goes, from the workspace's root.
pub const SCRIPT_PATH: &str = ".cargo/omp-rustc";

/// Through this variable the wrapper hands other crates on to another, such as sccache.
pub const NEXT_WRAPPER: &str = "OMP_NEXT_WRAPPER";

/// The variables that override a config file's `build.rustc-wrapper`.
const OVERRIDES: [&str; 2] = ["RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER"];

pub fn root(folder: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["locate-project", "--workspace", "--message-format=plain"]).current_dir(folder);
    let output = cargo.output().with_context(|| format!("cannot run cargo in {}", folder.display()))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", errors.trim().trim_start_matches("error: "));
    Ok(Path::new(String::from_utf8(output.stdout)?.trim_end_matches('\n')).with_file_name(""))
}

/// The wrapper that the config files give, whatever the environment says.
pub fn configured_wrapper(root: &Path) -> Result<Option<PathBuf>> {
    let variables = env::vars_os().filter(|(name, _)| !OVERRIDES.iter().any(|overriding| name == overriding));
    let options = cargo_config2::ResolveOptions::default().env(variables);
    let config = cargo_config2::Config::load_with_options(root, options);
    Ok(config.context("cannot read cargo's configuration")?.build.rustc_wrapper)
}

pub fn is_ours(wrapper: &Path) -> bool {
    wrapper.file_name() == Path::new(SCRIPT_PATH).file_name()
}

/// If a variable makes cargo pass the wrapper by: what is wrong, and the fix.
pub fn overridden() -> Option<(String, String)> {
    let (name, value) = OVERRIDES.iter().find_map(|name| Some((name, env::var_os(name)?)))?;
    let keep = if value.is_empty() {
        String::new()
    } else {
        format!(", and to keep that wrapper set {NEXT_WRAPPER}={}", value.display())
    };
    (!is_ours(value.as_ref()))
        .then(|| (format!("{name} is set, so cargo builds no GPU code"), format!("unset {name}{keep}")))
}
