//! A generic matrix product, as one would write it for one core, run on a GPU if there is one.
//!
//! `cargo run --release --example gemm -- [SIZE | MxNxK]`

use num_complex::Complex64;
use num_traits::Num;
use omp::{Device, prelude::*};
use std::{process::ExitCode, time::Instant};

#[target(map(to: a, b), map(from: c))]
fn gemm<T: Pod + Num + Send + Sync>(a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
    #[teams_distribute_parallel_for(collapse(2))]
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

/// An element type, and what checking it takes.
trait Number: Pod + Num + Send + Sync {
    const NAME: &str;
    /// Floating-point operations in a multiply-add.
    const OPERATIONS: f64;
    const EPSILON: f64;
    fn new(re: f64, im: f64) -> Self;
    fn widen(self) -> Complex64;
}

impl Number for f32 {
    const NAME: &str = "f32";
    const OPERATIONS: f64 = 2.0;
    const EPSILON: f64 = f32::EPSILON as f64;
    fn new(re: f64, _: f64) -> f32 {
        re as f32
    }
    fn widen(self) -> Complex64 {
        f64::from(self).into()
    }
}

impl Number for Complex64 {
    const NAME: &str = "Complex<f64>";
    const OPERATIONS: f64 = 8.0;
    const EPSILON: f64 = f64::EPSILON;
    fn new(re: f64, im: f64) -> Complex64 {
        Complex64::new(re, im)
    }
    fn widen(self) -> Complex64 {
        self
    }
}

/// Parts uniform in [-1, 1).
fn random<T: Number>(len: usize, mut state: u64) -> Vec<T> {
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state as i64 >> 11) as f64 / (1_u64 << 52) as f64
    };
    (0..len).map(|_| T::new(next(), next())).collect()
}

/// Checks up to 16 rows, the first and last among them: each element must have the bits that the serial loop
/// gives, and be near the product in `f64`.
fn check<T: Number>(a: &[T], b: &[T], c: &[T], [m, n, k]: [usize; 3]) -> Result<(), String> {
    let rows = m.min(16);
    for i in (0..rows).map(|sample| sample * (m - 1) / (rows - 1).max(1)) {
        let mut sums = vec![(T::zero(), Complex64::ZERO); n];
        for p in 0..k {
            for ((serial, wide), &y) in sums.iter_mut().zip(&b[p * n..]) {
                *serial = *serial + a[i * k + p] * y;
                *wide += a[i * k + p].widen() * y.widen();
            }
        }
        for (j, (serial, wide)) in sums.into_iter().enumerate() {
            let got = c[i * n + j];
            let is_near = (got.widen() - wide).norm() <= 4.0 * T::EPSILON * k as f64;
            if !is_near || bytemuck::bytes_of(&got) != bytemuck::bytes_of(&serial) {
                let (got, serial) = (got.widen(), serial.widen());
                return Err(format!(
                    "c[{i}][{j}] is {got}; the serial loop gives {serial}, and f64 gives {wide}"
                ));
            }
        }
    }
    Ok(())
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn run<T: Number>([m, n, k]: [usize; 3]) -> Result<(), String> {
    let (a, b) = (random::<T>(m * k, 1), random::<T>(k * n, 2));
    let mut c = vec![T::new(f64::NAN, f64::NAN); m * n];
    // The first call also compiles, for this GPU, the variant of the kernel that suits these sizes.
    let zeros = Mapped::<Vec<T>>::zeroed;
    gemm(&zeros(m * k), &zeros(k * n), &mut zeros(m * n), m, n, k);

    let with_copies = seconds(|| gemm(&a, &b, &mut c, m, n, k));
    check(&a, &b, &c, [m, n, k])?;

    // `Mapped` data stays on the device, so this call copies nothing.
    let (a, b, mut c) = (Mapped::new(a), Mapped::new(b), Mapped::zeroed(m * n));
    let kernel = seconds(|| gemm(&a, &b, &mut c, m, n, k));
    check(&a, &b, &c, [m, n, k])?;

    let speed = |seconds: f64| {
        let rate = T::OPERATIONS * m as f64 * n as f64 * k as f64 / seconds / 1e9;
        format!("{:7.2} ms {rate:7.1} GFLOP/s", seconds * 1e3)
    };
    println!(
        "{:<12} {m}x{n}x{k}  kernel {}, with copies {}; checked",
        T::NAME,
        speed(kernel),
        speed(with_copies)
    );
    Ok(())
}

fn parse(text: &str) -> Result<[usize; 3], String> {
    let lengths: Result<Vec<u16>, _> = text.split(['x', 'X']).map(|length| length.trim().parse()).collect();
    match lengths.as_deref() {
        Ok(&[size]) => Ok([size.into(); 3]),
        Ok(&[m, n, k]) => Ok([m, n, k].map(usize::from)),
        _ => Err(format!("`{text}` is not a size: give one length up to 65535, or three as in 33x65x17")),
    }
}

fn main() -> ExitCode {
    let text = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let outcome = parse(if text.is_empty() { "1024" } else { &text }).and_then(|size| {
        let device = Device::current();
        println!("device: {device} ({})", device.properties().model);
        run::<f32>(size)?;
        run::<Complex64>(size)
    });
    outcome.map_or_else(
        |problem| {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_the_serial_loop_bit_for_bit() {
        for size in [[0, 0, 0], [1, 1, 1], [3, 4, 0], [16, 65, 17], [33, 65, 17]] {
            assert_eq!((run::<f32>(size), run::<Complex64>(size)), (Ok(()), Ok(())));
        }
    }

    #[test]
    fn the_check_notices_one_wrong_bit() {
        let (a, b, mut c) = (random::<f32>(6, 1), random(6, 2), vec![0.0; 4]);
        gemm(&a, &b, &mut c, 2, 2, 3);
        c[3] = c[3].next_up();
        assert!(check(&a, &b, &c, [2, 2, 3]).unwrap_err().starts_with("c[1][1]"));
    }

    #[test]
    fn sizes_are_read_as_people_type_them() {
        assert_eq!((parse(" 8 "), parse("33 X 65x17")), (Ok([8; 3]), Ok([33, 65, 17])));
        assert!(["-1", "3x4", "big", "70000"].iter().all(|text| parse(text).is_err()));
    }
}
