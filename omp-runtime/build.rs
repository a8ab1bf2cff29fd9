//! Notes whether omp-offload's rustc wrapper is in use, so that a program with no GPU code can say why.
//!
//! It also depends on omp-prerequisites, whose documentation gives the reason.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(omp_wrapper)");
    // The wrapper adds its name to rustc's version, which also makes cargo run this again when it comes or goes.
    let version =
        || Command::new(env::var_os("RUSTC_WRAPPER")?).arg(env::var_os("RUSTC")?).arg("-vV").output().ok();
    if version().is_some_and(|version| String::from_utf8_lossy(&version.stdout).contains("omp-rustc")) {
        println!("cargo::rustc-cfg=omp_wrapper");
    }
}
