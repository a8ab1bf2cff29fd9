//! Checks all that stands between a crate and a GPU.

use crate::project::{self, SCRIPT};
use anyhow::{Result, ensure};
use omp_runtime::{
    Device,
    plugin::{Properties, Unavailable, cuda::Cuda},
};
use std::{env, fs, path::Path, process::Command};

enum Finding {
    Fine(String),
    /// Regions will run on the host, which may be as intended.
    Note(String, String),
    Fault(String, String),
}

fn toolchain(folder: &Path) -> Finding {
    match omp_compiler::check_toolchain(&env::var_os("RUSTC").unwrap_or("rustc".into()), folder) {
        Ok(description) => Finding::Fine(description),
        Err((problem, fix)) => Finding::Fault(problem, fix),
    }
}

fn wrapper(folder: &Path) -> Finding {
    let init = || "run `cargo omp init`".to_owned();
    let wrapper = match project::root(folder).and_then(|root| project::configured_wrapper(&root)) {
        Err(error) => {
            return Finding::Fault(format!("{error:#}"), "run this in a crate that cargo can read".into());
        }
        Ok(wrapper) => wrapper.filter(|wrapper| project::is_ours(wrapper)),
    };
    match (wrapper, project::overridden()) {
        (None, _) => Finding::Fault(
            "cargo is not set to use omp-offload's wrapper, so it builds no GPU code".into(),
            init(),
        ),
        (_, Some((problem, fix))) => Finding::Fault(problem, fix),
        (Some(path), _) if fs::read_to_string(&path).ok().as_deref() != Some(SCRIPT) => {
            Finding::Fault(format!("{} is missing, or is not this version's", path.display()), init())
        }
        (Some(path), _) => match Command::new(&path).arg("true").status() {
            Ok(_) => Finding::Fine(path.display().to_string()),
            Err(error) => Finding::Fault(format!("{} cannot be run: {error}", path.display()), init()),
        },
    }
}

fn variables() -> Finding {
    match Device::get("host") {
        Ok(host) => Finding::Fine(format!("the host device has {} threads", host.properties().processors)),
        Err(error) => Finding::Fault(error.to_string(), "correct or unset it".into()),
    }
}

/// What the compiler builds for, given the value of `OMP_ARCH`.
fn archs(variable: &str) -> Vec<&str> {
    let named = Vec::from_iter(variable.trim().split([',', ' ']).filter(|name| !name.is_empty()));
    if named.is_empty() { vec![omp_compiler::DEFAULT_ARCH] } else { named }
}

fn gpu((number, described): (u32, Result<Properties, String>)) -> Finding {
    let unusable = |reason| {
        Finding::Fault(
            format!("cuda:{number} cannot be used: {reason}"),
            "see what `nvidia-smi` says of it".into(),
        )
    };
    let properties @ Properties { model, arch, memory, .. } = match &described {
        Ok(properties) => properties,
        Err(reason) => return unusable(reason),
    };
    let variable = env::var("OMP_ARCH").unwrap_or_default();
    let built = archs(&variable);
    match properties.arch_advice() {
        Err(reason) => {
            let problem = format!("cuda:{number} ({model}, {arch}) runs no region, as {reason}");
            return Finding::Fault(problem, "use a newer GPU".into());
        }
        Ok(advice) if !built.iter().any(|built| properties.can_run(built)) => {
            return Finding::Fault(
                format!("cuda:{number} ({model}) cannot run code for {}", built.join(", ")),
                advice,
            );
        }
        Ok(_) => {}
    }
    if let Err(reason) = Cuda::open(number) {
        return unusable(&reason);
    }
    Finding::Fine(format!("cuda:{number} is {model}, {arch}, with {} GiB", memory >> 30))
}

fn gpus() -> Vec<Finding> {
    let is_mandatory =
        env::var("OMP_TARGET_OFFLOAD").is_ok_and(|value| value.trim().eq_ignore_ascii_case("mandatory"));
    let fix = "for an NVIDIA GPU, install its driver and check `nvidia-smi` and CUDA_VISIBLE_DEVICES; for AMD's, build with the `hip` feature";
    match Cuda::list() {
        Ok(gpus) => (0..).zip(gpus).map(gpu).collect(),
        Err(Unavailable::Unusable(reason)) => {
            vec![Finding::Fault(
                reason,
                "install a current NVIDIA driver, restart, and check `nvidia-smi`".into(),
            )]
        }
        Err(reason) if is_mandatory => {
            vec![Finding::Fault(format!("offloading is mandatory, but {reason}"), fix.into())]
        }
        Err(reason) => vec![Finding::Note(format!("{reason}, so regions run on the host"), fix.into())],
    }
}

pub fn run(folder: &Path) -> Result<()> {
    let fixed = [("toolchain", toolchain(folder)), ("wrapper", wrapper(folder)), ("variables", variables())];
    let mut faults = 0;
    for (topic, finding) in fixed.into_iter().chain(gpus().into_iter().map(|finding| ("GPU", finding))) {
        faults += usize::from(matches!(finding, Finding::Fault(..)));
        match finding {
            Finding::Fine(text) => println!("ok     {topic}: {text}"),
            Finding::Note(text, fix) => println!("note   {topic}: {text}\n       fix: {fix}"),
            Finding::Fault(text, fix) => println!("FAULT  {topic}: {text}\n       fix: {fix}"),
        }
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
        assert_eq!(archs(" , "), [omp_compiler::DEFAULT_ARCH]);
    }
}
