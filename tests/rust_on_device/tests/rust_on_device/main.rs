//! Runs the same functions on the device and on the host, and compares bits.

mod atomics;
mod back_end;
mod containers;
mod crates;
mod language;
mod loops;
mod math;
mod panics;
mod printing;
#[cfg(target_arch = "x86_64")]
mod sse;
mod types;

use omp_device::primitives::is_gpu;
use rust_on_device::apply;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    /// From -1 to 1.
    fn unit(&mut self) -> f64 {
        self.next() as i64 as f64 / i64::MAX as f64
    }

    fn bytes<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.next() as u8)
    }
}

/// Folds results into one word, in which a change to any of them shows.
fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |digest, word| Random(digest ^ word).next())
}

/// A float's bits, with one pattern for every NaN.
fn bits(x: impl Into<f64>) -> u64 {
    let x = x.into();
    if x.is_nan() { u64::MAX } else { x.to_bits() }
}

/// Asserts that `f` gives the same on the device as here, for many seeds.
#[track_caller]
fn same<const N: usize>(f: impl Fn(&mut Random) -> [u64; N] + Copy + Send + Sync) {
    let seeds: Vec<u64> = (0..300).collect();
    let results = apply(move |seed| f(&mut Random(seed)), &seeds);
    assert!(results.iter().any(|result| *result != results[0]), "the seed makes no difference");
    for (seed, result) in seeds.into_iter().zip(results) {
        assert_eq!(result, f(&mut Random(seed)), "for seed {seed}");
    }
}

/// Whether kernels run on a GPU, and so as the compiler's own code.
fn on_gpu() -> bool {
    apply(|_: u8| u8::from(is_gpu()), &[0]) == [1]
}
