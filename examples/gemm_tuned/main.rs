//! Runs every tuned matrix product that the device has the instructions for, checks it, and prints its speed.
//!
//! `cargo run --release --example gemm_tuned -- [SIZE]`

mod blas;
#[cfg(test)]
mod tests;

use blas::{
    Shape, Tuned,
    reference::{Checked, fill, samples_agree},
};
use half::bf16;
use num_complex::Complex64;
use num_traits::{One, Zero};
use omp::{Device, DeviceKind, prelude::*};
use std::time::Instant;

fn run<T: Tuned + Checked>(type_name: &str, n: usize) -> Result<(), String> {
    let shape = Shape::dense(n, n, n);
    let scale = [T::Sum::one(), T::Sum::zero()];
    let [mut a, mut b, mut c] = [(); 3].map(|()| Mapped::zeroed(n * n));
    fill(&mut a, Some(1));
    fill(&mut b, Some(2));
    for kernel in T::KERNELS {
        let name = format!("{type_name:<13}{:<18}", kernel.name);
        if !kernel.is_native() {
            println!("{name}skipped: it needs {}", kernel.arch.unwrap_or_default());
            continue;
        } else if !(kernel.takes)(shape) {
            println!("{name}skipped: it cannot take this size");
            continue;
        }
        fill(&mut c, None);
        // The first call compiles the kernel for this GPU.
        kernel.gemm(shape, scale, &a, &b, &mut c)?;
        let start = Instant::now();
        kernel.gemm(shape, scale, &a, &b, &mut c)?;
        let rate = T::OPERATIONS * (n as f64).powi(3) / start.elapsed().as_secs_f64() / 1e9;
        if !samples_agree(shape, [1, 2], |at| c[at]) {
            return Err(format!("{} gave a wrong {type_name} product", kernel.name));
        }
        let mark =
            if blas::fastest::<T>(shape).name == kernel.name { ", the choice for this size" } else { "" };
        println!("{name}{rate:9.1} GFLOP/s, checked{mark}");
    }
    Ok(())
}

fn run_all(size: Option<String>) -> Result<(), String> {
    let device = Device::current();
    let n = match size.as_deref().map(|text| text.trim().parse::<u16>()) {
        None if device.kind() == DeviceKind::Cuda => 4096,
        None => 256,
        Some(Ok(n @ 1..)) => n.into(),
        Some(_) => return Err(format!("`{}` is not a size from 1 to 65535", size.unwrap_or_default())),
    };
    println!("{n}x{n}x{n} on {device} ({})", device.properties().model);
    run::<f32>("f32", n)?;
    run::<f64>("f64", n)?;
    run::<Complex64>("Complex<f64>", n)?;
    run::<bf16>("bf16", n)
}

#[cfg(test)]
use tests::main;

#[cfg(not(test))]
fn main() -> std::process::ExitCode {
    use std::process::ExitCode;
    let Err(problem) = run_all(std::env::args().nth(1)) else { return ExitCode::SUCCESS };
    eprintln!("error: {problem}");
    ExitCode::FAILURE
}
