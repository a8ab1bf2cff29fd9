//! Looks where hip-runtime-sys 0.1 and cust_raw 0.11 do.

use std::{env, fs, path::PathBuf};

fn paths_in(variable: &str) -> Vec<PathBuf> {
    println!("cargo::rerun-if-env-changed={variable}");
    env::var_os(variable).map(|paths| env::split_paths(&paths).collect()).unwrap_or_default()
}

fn holds(folders: &[PathBuf], file: &str) -> bool {
    folders.iter().any(|folder| folder.join(file).exists())
}

fn has_hip() -> bool {
    let usual = vec!["/opt/rocm".into(), "/opt/rocm/hip".into()];
    let roots = [paths_in("HIP_PATH"), paths_in("ROCM_PATH"), usual].concat();
    let programs = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    holds(&roots, "include/hip/hip_runtime_api.h") || holds(&programs, "hipconfig")
}

fn has_cuda() -> bool {
    let mut roots = paths_in("CUDA_LIBRARY_PATH");
    roots.push("/opt/cuda".into());
    for entry in fs::read_dir("/usr/local").into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"cuda") {
            roots.push(entry.path());
        }
    }
    holds(&roots, "lib64") || holds(&roots, "targets/x86_64-linux/include/cuda.h")
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(target_os = "linux") || env::var_os("DOCS_RS").is_some() {
        return;
    }
    if cfg!(feature = "hip") && !has_hip() {
        println!(
            "cargo::error=omp-offload's `hip` feature needs the HIP runtime: install AMD's `hip-dev`, or install \
             Debian's `libamdhip64-dev` and set HIP_PATH=/usr"
        );
    }
    if cfg!(feature = "cust") && !has_cuda() {
        println!(
            "cargo::error=omp-offload's `cust` feature needs the CUDA toolkit: install NVIDIA's `cuda-toolkit`, or \
             install conda-forge's `cuda-driver-dev` and `cuda-cudart-dev` and set CUDA_LIBRARY_PATH to their prefix"
        );
    }
}
