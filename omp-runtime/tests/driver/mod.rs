//! Runs cases on a CUDA driver, each in a process of its own.
//!
//! `fake::*` run on libcuda.rs, and are reported as ignored where there is no rustc to build that. `gpu::*` run on
//! the machine's driver, and are reported as ignored without a GPU, unless offloading is mandatory.

use libtest_mimic::{Arguments, Trial};
use omp_runtime::{Device, DeviceKind};
use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::{self, Command, ExitCode},
    sync::LazyLock,
};

/// A scenario, and what it should print.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub body: fn(),
    pub runs_on_gpu: bool,
    pub variables: &'static [(&'static str, &'static str)],
    /// Parts of its output. It must give one warning if one of these is a warning, and else none.
    pub prints: &'static [&'static str],
}

/// A case that prints nothing of note, for any driver.
macro_rules! on_any_driver {
    ($body:ident) => {
        driver::Case { name: stringify!($body), body: $body, runs_on_gpu: true, variables: &[], prints: &[] }
    };
}
pub(crate) use on_any_driver;

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// A folder that holds the fake driver, and in `stubs` the toolkit's stub under both its names.
static FAKE: LazyLock<PathBuf> = LazyLock::new(|| {
    let (source, mut hasher) = (include_str!("libcuda.rs"), DefaultHasher::new());
    source.hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fake-driver-{:x}", hasher.finish()));
    if !folder.exists() {
        let new = folder.with_extension(process::id().to_string());
        fs::create_dir_all(new.join("stubs")).unwrap();
        fs::write(new.join("libcuda.rs"), source).unwrap();
        for (library, cfg) in [("libcuda.so.1", "driver"), ("stubs/libcuda.so.1", "stub")] {
            let mut command = rustc();
            command.args(["--edition=2021", "--crate-type=cdylib", "-Aunused", "--cfg", cfg, "-o"]);
            assert!(command.arg(new.join(library)).arg(new.join("libcuda.rs")).status().unwrap().success());
        }
        // Every case runs with a stub `libcuda.so` on the path, which must not hide the driver.
        fs::copy(new.join("stubs/libcuda.so.1"), new.join("libcuda.so")).unwrap();
        // Another test program may have got there first.
        _ = fs::rename(&new, &folder).or_else(|_| fs::remove_dir_all(&new));
    }
    folder
});

fn run(case: Case, is_fake: bool) {
    let mut command = Command::new(env::current_exe().unwrap());
    if is_fake {
        let wants_stub = case.variables.iter().any(|(name, _)| *name == "FAKE_STUB");
        command.env("LD_LIBRARY_PATH", FAKE.join(if wants_stub { "stubs" } else { "" }));
        command.env_remove("OMP_TARGET_OFFLOAD").env("HIP_VISIBLE_DEVICES", "-1");
    }
    command
        .env("DRIVER_CASE", case.name)
        .env_remove("OMP_DEFAULT_DEVICE")
        .envs(case.variables.iter().copied());
    let output = command.output().unwrap();
    let log = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && case.prints.iter().all(|part| log.contains(part)), "{log}");
    let warnings = usize::from(case.prints.iter().any(|part| part.starts_with("omp warning")));
    assert_eq!(log.matches("omp warning").count(), warnings, "{log}");
}

pub fn main(cases: &[Case]) -> ExitCode {
    if let Ok(name) = env::var("DRIVER_CASE") {
        (cases.iter().find(|case| case.name == name).unwrap().body)();
        return ExitCode::SUCCESS;
    }
    let has_no_fake = !cfg!(target_os = "linux") || rustc().arg("-V").output().is_err();
    let has_no_gpu = Device::try_current().is_ok_and(|device| device.kind() != DeviceKind::Cuda);
    let trial = |&case: &Case, is_fake| {
        let name = format!("{}::{}", if is_fake { "fake" } else { "gpu" }, case.name);
        let body = move || {
            run(case, is_fake);
            Ok(())
        };
        Trial::test(name, body).with_ignored_flag(if is_fake { has_no_fake } else { has_no_gpu })
    };
    let on_gpu = cases.iter().filter(|case| case.runs_on_gpu).map(|case| trial(case, false));
    let trials = cases.iter().map(|case| trial(case, true)).chain(on_gpu).collect();
    // One case takes nearly all of a GPU's memory.
    let arguments = Arguments::from_args();
    let test_threads = if has_no_gpu { arguments.test_threads } else { Some(1) };
    libtest_mimic::run(&Arguments { test_threads, ..arguments }, trials).exit_code()
}
