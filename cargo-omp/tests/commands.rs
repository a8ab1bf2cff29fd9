//! `cargo omp`, run as a user would.
#![cfg(target_os = "linux")]

use omp::prelude::*;
use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

/// A workspace outside the checkout, with one member.
struct Workspace(PathBuf);

impl Workspace {
    fn new(name: &str) -> Workspace {
        let workspace = Workspace(env::temp_dir().join(format!("cargo omp {name} {}", std::process::id())));
        workspace.write("Cargo.toml", "[workspace]\nmembers = [\"member\"]\nresolver = \"3\"\n");
        workspace.write("member/Cargo.toml", "[package]\nname = \"member\"\nedition = \"2024\"\n");
        workspace.write("member/src/lib.rs", "");
        workspace
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.0.join(file).parent().unwrap()).unwrap();
        fs::write(self.0.join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    fn omp(&self, arguments: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
        run(
            Command::new(env!("CARGO_BIN_EXE_cargo-omp")).arg("omp").args(arguments),
            &self.0.join("member"),
            variables,
        )
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// The exit code, and all that was printed.
fn run(command: &mut Command, folder: &Path, variables: &[(&str, &str)]) -> (i32, String) {
    for name in ["RUSTC_WRAPPER", "OMP_TARGET_OFFLOAD", "OMP_DEFAULT_DEVICE", "OMP_ARCH", "CARGO_TARGET_DIR"]
    {
        command.env_remove(name);
    }
    let output = command
        .current_dir(folder)
        .env("CUDA_VISIBLE_DEVICES", "")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_ends((code, text): (i32, String), expected: i32, parts: &[&str]) {
    assert!(code == expected && parts.iter().all(|part| text.contains(part)), "exit {code}:\n{text}");
}

#[test]
fn init_sets_up_the_workspace_and_is_safe_to_run_twice() {
    let workspace = Workspace::new("twice");
    assert_ends(
        workspace.omp(&["doctor"], &[]),
        1,
        &["FAULT  wrapper", "fix: run `cargo omp init`", "ok     toolchain"],
    );
    assert_ends(workspace.omp(&["init"], &[]), 0, &["wrote", "omp-rustc", "config.toml"]);
    let config = workspace.read(".cargo/config.toml");
    assert_eq!(config, "[build]\nrustc-wrapper = \".cargo/omp-rustc\"\n");
    assert_ends(workspace.omp(&["init"], &[]), 0, &["omp-rustc is up to date", "config.toml is up to date"]);
    assert_eq!(workspace.read(".cargo/config.toml"), config);
    assert_ends(
        workspace.omp(&["doctor"], &[]),
        0,
        &["ok     wrapper", "note   GPU", "regions run on the host"],
    );
}

#[test]
fn init_keeps_other_settings_and_another_wrapper() {
    let workspace = Workspace::new("keeps");
    workspace.write("tools/my cache", "#!/bin/sh\necho \"$*\" >> \"$(dirname \"$0\")/log\"\nexec \"$@\"\n");
    fs::set_permissions(workspace.0.join("tools/my cache"), fs::Permissions::from_mode(0o755)).unwrap();
    workspace.write(
        ".cargo/config.toml",
        "# mine\n[build]\njobs = 1\nrustc-wrapper = \"tools/my cache\" # fast\n\n[alias]\nb = \"build\"\n",
    );
    workspace.write(".cargo/omp-rustc", "my own edit");
    assert_ends(workspace.omp(&["init"], &[]), 0, &["my cache now runs after"]);
    let config = workspace.read(".cargo/config.toml");
    assert!(config.starts_with("# mine\n[build]\njobs = 1\nrustc-wrapper = \".cargo/omp-rustc\" # fast\n\n[alias]\nb = \"build\"\n"), "{config}");
    assert_ends(workspace.omp(&["init"], &[]), 0, &["up to date"]);
    assert_eq!(
        (workspace.read(".cargo/config.toml"), workspace.read(".cargo/omp-rustc.old1")),
        (config, "my own edit".into())
    );
    assert_ends(run(Command::new(env!("CARGO")).arg("b"), &workspace.0, &[]), 0, &[]);
    assert!(workspace.read("tools/log").contains("--crate-name member"));
}

#[test]
fn init_chains_a_wrapper_from_a_config_further_up() {
    let workspace = Workspace::new("home");
    workspace.write("home/config.toml", "build.rustc-wrapper = \"sccache\"\n");
    assert_ends(
        workspace.omp(&["init"], &[("CARGO_HOME", workspace.0.join("home").to_str().unwrap())]),
        0,
        &["sccache now runs after"],
    );
    assert!(workspace.read(".cargo/config.toml").contains("OMP_NEXT_WRAPPER = \"sccache\""));
}

#[test]
fn init_changes_nothing_that_it_cannot_read() {
    let workspace = Workspace::new("broken");
    assert_ends(workspace.omp(&["init", "/no/such/folder"], &[]), 1, &["/no/such/folder"]);
    assert_ends(workspace.omp(&["init", "/"], &[]), 1, &["Cargo.toml"]);
    workspace.write(".cargo/config.toml", "[build\n");
    assert_ends(workspace.omp(&["init"], &[]), 1, &["config.toml"]);
    assert!(
        workspace.read(".cargo/config.toml") == "[build\n" && !workspace.0.join(".cargo/omp-rustc").exists()
    );
}

#[test]
fn doctor_gives_the_fix_for_each_fault() {
    let workspace = Workspace::new("doctor");
    assert_ends(
        workspace.omp(&["init"], &[("RUSTC_WRAPPER", "sccache")]),
        0,
        &["warning: RUSTC_WRAPPER is set"],
    );
    let doctor = |variable| workspace.omp(&["doctor"], &[variable]);
    assert_ends(
        doctor(("RUSTC_WRAPPER", "sccache")),
        1,
        &["fix: unset RUSTC_WRAPPER", "OMP_NEXT_WRAPPER=sccache"],
    );
    assert_ends(
        doctor(("OMP_TARGET_OFFLOAD", " Mandatory")),
        1,
        &["FAULT  GPU: offloading is mandatory", "nvidia-smi"],
    );
    assert_ends(doctor(("OMP_NUM_TEAMS", "many")), 1, &["FAULT  variables: OMP_NUM_TEAMS is \"many\""]);
    assert_ends(doctor(("RUSTC", "/no/rustc")), 1, &["FAULT  toolchain", "rustup"]);
    fs::set_permissions(workspace.0.join(".cargo/omp-rustc"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_ends(workspace.omp(&["doctor"], &[]), 1, &["omp-rustc cannot be run", "cargo omp init"]);
}

#[target]
fn sum<T: Pod + std::ops::AddAssign + Send + Sync>(x: &[T]) -> T {
    let mut total = T::zeroed();
    #[parallel_for(reduction(+: total))]
    for &v in x {
        total += v;
    }
    total
}

#[test]
fn inspect_lists_this_programs_kernels() {
    assert_eq!((sum(&[1_u8, 2]), sum(&[0.5_f64])), (3, 0.5));
    let (workspace, program) = (Workspace::new("inspect"), env::current_exe().unwrap());
    let inspect =
        |more: &[&str]| workspace.omp(&[&["inspect", program.to_str().unwrap()], more].concat(), &[]);
    assert_ends(
        inspect(&[]),
        0,
        &["Team memory  Stack", "sum<f64>", "sum<u8>", "tests/commands.rs:", "generic, run as SPMD  sm_"],
    );
    assert_ends(inspect(&["--ptx", " SUM<f64>"]), 0, &[".entry", "add.rn.f64"]);
    assert_ends(inspect(&["--ptx", "2"]), 0, &[".entry"]);
    assert_ends(inspect(&["--ptx", "sum"]), 1, &["could be any of these", "sum<u8>"]);
    assert_ends(inspect(&["--ptx", "product"]), 1, &["no kernel `product`"]);
    assert_ends(workspace.omp(&["inspect", "/bin/sh"], &[]), 1, &["holds no GPU code"]);
    assert_ends(workspace.omp(&["inspect", "Cargo.toml"], &[]), 1, &["not a Linux program"]);
}

#[test]
fn help_and_bad_usage_have_their_exit_codes() {
    let workspace = Workspace::new("usage");
    assert_ends(workspace.omp(&["--help"], &[]), 0, &["Usage: cargo omp", "init", "doctor", "inspect"]);
    assert_ends(workspace.omp(&["docter"], &[]), 2, &["doctor"]);
    assert_ends(workspace.omp(&["inspect"], &[]), 2, &["BINARY"]);
}
