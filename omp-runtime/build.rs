//! It exists to depend on omp-prerequisites, whose documentation says why.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
