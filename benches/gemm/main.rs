//! Matrix products, from the naive loop to the tensor cores, beside cuBLAS. Without a GPU the sizes are smaller.

#[path = "../../examples/gemm_tuned/blas/mod.rs"]
mod blas;
#[path = "../common/mod.rs"]
mod common;
mod cublas;

use blas::{
    Kernel, Matrix, Shape, Tuned,
    reference::{Checked, fill, samples_agree},
};
use common::{Table, median};
use cublas::{Cublas, Typed};
use half::bf16;
use num_complex::Complex64;
use num_traits::{Num, One, Zero};
use omp::{Device, DeviceKind, prelude::*};
use std::{process::ExitCode, thread, time::Duration};

/// The loop of `examples/gemm.rs`, under a directive with these further clauses.
macro_rules! naive {
    ($name:ident $(, $($clause:tt)+)?) => {
        #[target(map(to: a, b), map(from: c))]
        fn $name<T: Pod + Num + Send + Sync>(a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
            #[teams_distribute_parallel_for(collapse(2) $(, $($clause)+)?)]
            for i in 0..m {
                for j in 0..n {
                    let mut sum = T::zero();
                    for p in 0..k {
                        sum = sum + a[i * k + p] * b[p * n + j];
                    }
                    c[i * n + j] = sum;
                }
            }
        }
    };
}
naive!(exact);
// nvcc fuses multiplications and additions unasked.
naive!(contracted, fp(contract));

struct Bench {
    table: Table,
    cublas: Option<Cublas>,
}

impl Bench {
    /// Times `gemm` on fresh inputs and a poisoned output, checks it, and prints its row.
    fn measure<T: Checked>(
        table: &mut Table,
        (name, unit): (&str, &'static str),
        shape: Shape,
        gemm: impl Fn(&Matrix<T>, &Matrix<T>, &mut Matrix<T>),
    ) {
        let Shape { m, n, k, .. } = shape;
        let [a, b, mut c] = [(m * k, Some(1)), (k * n, Some(2)), (m * n, None)].map(|(len, seed)| {
            let mut matrix = Mapped::zeroed(len);
            fill(&mut matrix, seed);
            matrix
        });
        // A GPU at its power limit slows down, so no row starts on the heat of the one before.
        thread::sleep(Duration::from_millis(100));
        let seconds = median(3, 15, || gemm(&a, &b, &mut c));
        let scale = if unit == "TFLOP/s" { 1e-12 } else { 1e-9 };
        table.row(name, scale * T::OPERATIONS * (m * n * k) as f64 / seconds, unit);
        table.verify(name, samples_agree(shape, [1, 2], |at| c[at]));
    }

    fn naive<T: Checked + Num>(&mut self, name: &str, n: usize, fuses: bool) {
        if self.table.wants(name) {
            Bench::measure::<T>(&mut self.table, (name, "GFLOP/s"), Shape::dense(n, n, n), |a, b, c| {
                match fuses {
                    true => contracted(a, b, c, n, n, n),
                    false => exact(a, b, c, n, n, n),
                }
            });
        }
    }

    fn kernel<T: Checked>(&mut self, name: &str, shape: Shape, kernel: &Kernel<T>) {
        let unit = if Device::current().kind() == DeviceKind::Cuda { "TFLOP/s" } else { "GFLOP/s" };
        Bench::measure(&mut self.table, (name, unit), shape, |a, b, c| {
            kernel.gemm(shape, [T::Sum::one(), T::Sum::zero()], a, b, c).unwrap();
        });
    }

    /// The fastest kernel, beside cuBLAS.
    fn tuned<T: Tuned + Checked + Typed>(&mut self, kind: &str, [m, n, k]: [usize; 3]) {
        let size = if m == n && n == k { m.to_string() } else { format!("{m}x{n}x{k}") };
        let name = format!("{kind}_{size}");
        let shape = Shape::dense(m, n, k);
        if !self.table.wants(&name) {
            return;
        }
        self.kernel(&name, shape, blas::fastest::<T>(shape));
        if let Some(cublas) = &self.cublas {
            Bench::measure::<T>(&mut self.table, (&format!("cublas_{name}"), "TFLOP/s"), shape, |a, b, c| {
                // SAFETY: the matrices have this shape, and the call waits.
                unsafe { cublas.gemm(shape, a.as_device_ptr(), b.as_device_ptr(), c.as_device_ptr_mut()) }
            });
        }
    }

    /// Each kernel of a type, at one size.
    fn steps<T: Tuned + Checked>(&mut self, kind: &str, n: usize) {
        for kernel in T::KERNELS.iter().filter(|kernel| kernel.is_native()) {
            let name = format!("step_{kind}_{}", kernel.name);
            if self.table.wants(&name) {
                self.kernel(&name, Shape::dense(n, n, n), kernel);
            }
        }
    }
}

fn main() -> ExitCode {
    let (table, device) = (Table::new(), Device::current());
    println!("# {device}: {}", device.properties().model);
    let is_gpu = device.kind() == DeviceKind::Cuda;
    let cublas = is_gpu.then(|| {
        // cuBLAS works in the context that is current, and any region makes ours so.
        fill(&mut [0.0_f32], None);
        Cublas::open().inspect_err(|problem| println!("# cuBLAS is skipped: {problem}")).ok()
    });
    let mut bench = Bench { table, cublas: cublas.flatten() };

    let n = if is_gpu { 4096 } else { 256 };
    bench.naive::<f32>("naive_gemm_f32", n, true);
    bench.naive::<Complex64>("naive_gemm_c64", n / 2, true);
    bench.naive::<f32>("step_f32_naive", n, false);
    bench.steps::<f32>("f32", n);
    bench.steps::<f64>("f64", n);
    bench.steps::<bf16>("bf16", 2 * n);

    let awkward = [[n * 1000 / 4096; 3], [n + 1; 3], [2 * n, n / 8, n / 2]];
    [[n; 3], [2 * n; 3]].into_iter().chain(awkward).for_each(|size| bench.tuned::<f32>("sgemm", size));
    [[n; 3]].into_iter().chain(awkward).for_each(|size| bench.tuned::<f64>("dgemm", size));
    bench.tuned::<Complex64>("zgemm", [n; 3]);
    bench.tuned::<bf16>("bf16", [2 * n; 3]);
    bench.table.finish()
}
