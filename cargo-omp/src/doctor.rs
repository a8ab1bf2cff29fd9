//! Checks all that stands between a crate and a GPU.

use crate::project::{self, SCRIPT};
use anyhow::{Result, ensure};
use omp_abi::Arch;
use omp_runtime::{
    Device,
    plugin::{Properties, Unavailable, cuda::Cuda},
};
use std::{env, fs, path::Path, process::Command};

/// What is fine; or a problem, and its fix.
type Finding = Result<String, (String, String)>;

fn wrapper(folder: &Path) -> Finding {
    let init = || "run `cargo omp init`".to_owned();
    let wrapper = project::root(folder).and_then(|root| project::configured_wrapper(&root));
    let wrapper =
        wrapper.map_err(|error| (format!("{error:#}"), "run this in a crate that cargo can read".into()))?;
    let Some(path) = wrapper.filter(|wrapper| project::is_ours(wrapper)) else {
        return Err((
            "cargo is not set to use omp-offload's wrapper, so it builds no GPU code".into(),
            init(),
        ));
    };
    project::overridden().map_or(Ok(()), Err)?;
    if fs::read_to_string(&path).ok().as_deref() != Some(SCRIPT) {
        return Err((format!("{} is missing, or is not this version's", path.display()), init()));
    }
    let status = Command::new(&path).arg("true").status();
    status.map_err(|error| (format!("{} cannot be run: {error}", path.display()), init()))?;
    Ok(path.display().to_string())
}

fn variables() -> Finding {
    let host = Device::get("host").map_err(|error| (error.to_string(), "correct or unset it".into()))?;
    Ok(format!("the host device has {} threads", host.properties().processors))
}

/// What the compiler builds for, given the value of `OMP_ARCH`.
fn archs(variable: &str) -> Vec<&str> {
    let named = Vec::from_iter(variable.trim().split([',', ' ']).filter(|name| !name.is_empty()));
    if named.is_empty() { vec![Arch::DEFAULT.name] } else { named }
}

fn gpu((number, described): (u32, Result<Properties, String>)) -> Finding {
    let unusable = |reason| {
        (format!("cuda:{number} cannot be used: {reason}"), "see what `nvidia-smi` says of it".into())
    };
    let properties @ Properties { model, arch, memory, .. } = &described.map_err(unusable)?;
    let advice = properties.arch_advice().map_err(|reason| {
        (format!("cuda:{number} ({model}, {arch}) runs no region, as {reason}"), "use a newer GPU".into())
    })?;
    let variable = env::var("OMP_ARCH").unwrap_or_default();
    let built = archs(&variable);
    if !built.iter().any(|built| properties.can_run(built)) {
        return Err((format!("cuda:{number} ({model}) cannot run code for {}", built.join(", ")), advice));
    }
    Cuda::open(number).map_err(unusable)?;
    Ok(format!("cuda:{number} is {model}, {arch}, with {} GiB", memory >> 30))
}

/// A finding for each GPU. With no GPU regions run on the host, which may be as intended: the error is then only a
/// note.
fn gpus() -> Result<Vec<Finding>, (String, String)> {
    let is_mandatory =
        env::var("OMP_TARGET_OFFLOAD").is_ok_and(|value| value.trim().eq_ignore_ascii_case("mandatory"));
    let fix = "for an NVIDIA GPU, install its driver and check `nvidia-smi` and CUDA_VISIBLE_DEVICES; for AMD's, build with the `hip` feature";
    let (problem, fix) = match Cuda::list() {
        Ok(gpus) => return Ok((0..).zip(gpus).map(gpu).collect()),
        Err(Unavailable::Unusable(reason)) => {
            (reason, "install a current NVIDIA driver, restart, and check `nvidia-smi`")
        }
        Err(reason) if is_mandatory => (format!("offloading is mandatory, but {reason}"), fix),
        Err(reason) => return Err((format!("{reason}, so regions run on the host"), fix.into())),
    };
    Ok(vec![Err((problem, fix.into()))])
}

pub fn run(folder: &Path) -> Result<()> {
    let mut faults = 0;
    let mut show = |topic, finding: Finding| {
        faults += usize::from(finding.is_err());
        match finding {
            Ok(text) => println!("ok     {topic}: {text}"),
            Err((problem, fix)) => println!("FAULT  {topic}: {problem}\n       fix: {fix}"),
        }
    };
    show("toolchain", omp_compiler::check_toolchain(&env::var_os("RUSTC").unwrap_or("rustc".into()), folder));
    show("wrapper", wrapper(folder));
    show("variables", variables());
    match gpus() {
        Ok(findings) => findings.into_iter().for_each(|finding| show("GPU", finding)),
        Err((note, fix)) => println!("note   GPU: {note}\n       fix: {fix}"),
    }
    ensure!(faults == 0, "{faults} of the checks failed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architectures_are_split_as_the_compiler_splits_them() {
        assert_eq!(archs(" sm_80 sm_90a, gfx942,"), ["sm_80", "sm_90a", "gfx942"]);
        assert_eq!(archs(" , "), [Arch::DEFAULT.name]);
    }
}
