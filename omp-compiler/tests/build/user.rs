//! What a user of the directives sees.

use crate::project::{Project, checkout};
use std::{env, fs};

fn using_omp(name: &'static str, source: &str) -> Project {
    let project = Project::new(name);
    let dependency = format!("omp-offload = {{ path = {:?} }}", checkout());
    project.write(
        "Cargo.toml",
        &format!("[package]\nname = {name:?}\nedition = \"2024\"\n[dependencies]\n{dependency}\n"),
    );
    project.write("src/main.rs", source);
    project
}

#[test]
fn a_crate_outside_the_checkout_gets_device_code() {
    let project = using_omp(
        "outside",
        "use omp::prelude::*;
         #[target]
         fn double(x: &mut [u32]) {
             #[teams_distribute_parallel_for]
             for x in x.iter_mut() { *x *= 2; }
         }
         fn main() { let mut x = [21]; double(&mut x); print!(\"{x:?}\"); }",
    );
    assert_eq!(project.run("run", &[]), "[42]");
    let binary = fs::read(crate::project::target().join("debug/outside")).unwrap();
    assert!(String::from_utf8_lossy(&binary).contains(".entry outside_double"));
}

#[test]
fn a_crate_that_knows_only_a_library_gives_its_kernel_a_closure() {
    let project = using_omp(
        "downstream",
        "fn main() {
             let (names, mut x) = (vec![String::from(\"ab\")], [(1, None)]);
             library::apply(&mut x, |i, (n, last)| *last = names[i].chars().nth(*n));
             print!(\"{x:?}\");
         }",
    );
    let manifest = fs::read_to_string(project.root.join("Cargo.toml")).unwrap();
    project.write("library/Cargo.toml", &manifest.replace("\"downstream\"", "\"library\""));
    project.write("library/src/lib.rs", include_str!("../../../tests/library/src/lib.rs"));
    project.edit("Cargo.toml", manifest.lines().last().unwrap(), "library.path = \"library\"");
    let variables = [("OMP_DEFAULT_DEVICE", "sim"), ("LIBOMPTARGET_INFO", "1")];
    let output = project.cargo("run --quiet", &variables);
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.stdout == b"[(1, Some('b'))]" && log.contains("it captures names, 2 bytes"), "{log}");
}

/// Builds, and compares the errors with a snapshot, which `OVERWRITE=1` renews.
fn assert_errors(project: &Project, snapshot: &str) -> String {
    let errors = String::from_utf8(project.cargo("build --quiet", &[]).stderr).unwrap();
    let snapshot = checkout().join("omp-compiler/tests/build/fixture").join(snapshot);
    if env::var_os("OVERWRITE").is_some() {
        fs::write(&snapshot, &errors).unwrap();
    }
    assert!(errors == fs::read_to_string(snapshot).unwrap(), "the errors are now:\n{errors}");
    errors
}

#[test]
fn what_cannot_map_is_an_error_with_the_way_to_it() {
    let project = using_omp("unmappable", include_str!("fixture/unmappable.rs"));
    project.edit(
        "Cargo.toml",
        "[dependencies]",
        "[dependencies]\nndarray = { version = \"0.17\", default-features = false }",
    );
    assert_errors(&project, "unmappable.stderr");
}

/// The snapshot quotes std's internals, so a new toolchain may change it.
#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the program uses an x86 intrinsic")]
fn all_build_errors_come_in_one_build() {
    let project = using_omp("errors", include_str!("fixture/errors.rs"));
    let errors = assert_errors(&project, "errors.stderr");

    let json = String::from_utf8(project.cargo("build --message-format=json", &[]).stdout).unwrap();
    let messages: Vec<_> =
        json.lines().filter(|line| line.contains(r#""reason":"compiler-message""#)).collect();
    assert_eq!(messages.len(), errors.matches(" --> ").count());
    assert!(
        messages[0].contains(r#""file_name":"src/main.rs""#) && messages[0].contains(r#""line_start":11"#)
    );
}
