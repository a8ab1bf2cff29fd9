//! Other ways of calling rustc, and other LLVMs.

use crate::{check, project::Project, three_crates};
use std::{fs, os::unix::fs::PermissionsExt};

/// A wrapper in front of ours. For the project's own crates it runs `script` first, which may change the arguments.
fn intercept(project: &Project, script: &str) -> String {
    let text = format!(
        "#!/usr/bin/env bash\nif [[ $CARGO_PKG_NAME == {}* ]]; then\n{script}\nfi\nexec \"$(dirname \"$0\")/.cargo/omp-rustc\" \"$@\"\n",
        project.name
    );
    project.write("intercept", &text);
    let path = project.root.join("intercept");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.into_os_string().into_string().unwrap()
}

/// Cargo writes an argfile when a command line grows too long. Coverage also brings the v0 mangling, which is the
/// default from Rust 1.97 on.
#[test]
fn coverage_an_argfile_and_a_bootstrap_for_another_crate() {
    let project = three_crates("coverage");
    let script = r#"export RUSTC_BOOTSTRAP=somecrate
        printf '%s\n' "${@:2}" -Cinstrument-coverage > "$CARGO_PKG_NAME.args"
        set -- "$1" "@$CARGO_PKG_NAME.args""#;
    let wrapper = intercept(&project, script);
    let profile = project.root.join("counts.profraw");
    check(
        &project.run("run", &[("RUSTC_WRAPPER", &wrapper), ("LLVM_PROFILE_FILE", profile.to_str().unwrap())]),
    );
    assert!(profile.exists());
}

#[test]
fn a_program_for_power_is_left_to_rustc() {
    let project = three_crates("power");
    // No standard library for it is installed, so a stand-in takes rustc's place, and notes how it is called.
    let script =
        r#"[[ $CARGO_PKG_NAME == power ]] && set -- ./note "${@:2}" --target powerpc64le-unknown-linux-gnu"#;
    let wrapper = intercept(&project, script);
    project.write("note", "#!/bin/sh\necho \"$@\" >> calls\n");
    fs::set_permissions(project.root.join("note"), fs::Permissions::from_mode(0o755)).unwrap();
    project.run("build", &[("RUSTC_WRAPPER", &wrapper)]);
    let calls = fs::read_to_string(project.root.join("calls")).unwrap();
    assert!(calls.lines().count() == 1 && !calls.contains("-Z") && !calls.contains("link-arg"), "{calls}");
}

#[test]
fn a_bad_omp_llvm_is_an_error() {
    let project = three_crates("llvm");
    for (path, cause) in [(" /no/libLLVM.so ", "No such file"), ("Cargo.toml", "invalid ELF header")] {
        let output = project.cargo("build", &[("OMP_LLVM", path)]);
        let errors = String::from_utf8(output.stderr).unwrap();
        let parts = [&format!("error: cannot load LLVM from `{}`", path.trim()), cause, "OMP_LLVM must name"];
        assert!(!output.status.success() && parts.iter().all(|part| errors.contains(part)), "{errors}");
    }
}
