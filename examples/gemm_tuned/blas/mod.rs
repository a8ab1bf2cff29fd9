//! `C = alpha A B + beta C` at close to the hardware's speed. `docs/gemm.md` walks through the kernels.

mod double;
mod element;
mod hopper;
mod pipeline;
pub mod reference;
mod shape;
mod single;
mod tiled;
mod view;

pub use element::Element;
pub use shape::Shape;

use double::{Doubles, Mma};
use half::bf16;
use num_complex::Complex64;
use omp::{Device, prelude::*};
use pipeline::Core;
use single::Fma;

/// A matrix that stays on the device between products.
pub type Matrix<T> = Mapped<Vec<T>>;

/// One way to multiply matrices of `T`.
pub struct Kernel<T: Element> {
    pub name: &'static str,
    /// What the GPU must be able to run, if not every one can.
    pub arch: Option<&'static str>,
    /// Whether it can take this shape.
    pub takes: fn(Shape) -> bool,
    tile: [usize; 2],
    /// How many of its teams it takes to keep a multiprocessor busy.
    teams: usize,
    /// Its speed when every multiprocessor is busy, beside the other kernels for its type.
    speed: f64,
    launch: Launch<T>,
}

/// The matrices have passed [`Shape::check`], `C` is not empty, and the kernel `takes` the shape.
type Launch<T> = unsafe fn(Shape, [<T as Element>::Sum; 2], &Matrix<T>, &Matrix<T>, &mut Matrix<T>);

impl<T: Element> Kernel<T> {
    /// `C = alpha A B + beta C`, on the default device. If `beta` is zero, the old `C` is not read.
    ///
    /// # Errors
    /// Before anything runs, if a matrix is too short for the shape, or this kernel cannot take the shape.
    pub fn gemm(
        &self,
        shape: Shape,
        [alpha, beta]: [T::Sum; 2],
        a: &Matrix<T>,
        b: &Matrix<T>,
        c: &mut Matrix<T>,
    ) -> Result<(), String> {
        shape.check([a.len(), b.len(), c.len()])?;
        if !(self.takes)(shape) {
            return Err(format!("the kernel {} cannot take {shape:?}", self.name));
        }
        if shape.m != 0 && shape.n != 0 {
            // SAFETY: the lines above have checked the lengths, that the kernel takes the shape, and that `C`
            // is not empty.
            unsafe { (self.launch)(shape, [alpha, beta], a, b, c) };
        }
        Ok(())
    }

    /// Whether the default device has its instructions.
    pub fn is_native(&self) -> bool {
        self.arch.is_none_or(|arch| Device::current().properties().can_run(arch))
    }
}

/// The kernel that should be fastest for this shape on the default device. Large tiles run faster, but leave
/// multiprocessors idle when there are few of them.
pub fn fastest<T: Tuned>(shape: Shape) -> &'static Kernel<T> {
    let processors = Device::current().properties().processors as usize;
    let time = |kernel: &Kernel<T>| {
        let turns = shape.tiles(kernel.tile).div_ceil(processors).max(kernel.teams);
        turns as f64 * (kernel.tile[0] * kernel.tile[1]) as f64 / kernel.speed
    };
    let able = T::KERNELS.iter().filter(|kernel| kernel.is_native() && (kernel.takes)(shape));
    able.min_by(|x, y| time(x).total_cmp(&time(y))).expect("the portable kernel takes everything")
}

/// An element type and its kernels.
pub trait Tuned: Element {
    const KERNELS: &[Kernel<Self>];
}

impl Tuned for f32 {
    const KERNELS: &[Kernel<f32>] = &[
        portable::<_, 4, 64>("tiled_4x4", 0.4),
        portable::<_, 8, 128>("tiled_8x8", 0.6),
        fma::<Fma<64, 128, 16, 1, 2>, 3>("pipelined_4x8", 0.76),
        fma::<Fma<64, 128, 16, 2, 2>, 3>("pipelined_8x8", 0.96),
        fma::<Fma<128, 256, 16, 4, 2>, 3>("pipelined_16x8", 1.0),
    ];
}

impl Tuned for f64 {
    const KERNELS: &[Kernel<f64>] =
        &[portable::<_, 4, 64>("tiled_4x4", 0.2), mma::<_, Mma<_, 64, 128, 4, 4>, 3>("mma", 1.0)];
}

impl Tuned for Complex64 {
    const KERNELS: &[Kernel<Complex64>] =
        &[portable::<_, 4, 64>("tiled_4x4", 0.3), mma::<_, Mma<_, 128, 64, 4, 4>, 3>("mma", 1.0)];
}

impl Tuned for bf16 {
    const KERNELS: &[Kernel<bf16>] = &[
        portable::<_, 8, 128>("tiled_8x8", 0.04),
        wgmma::<1>("wgmma", 0.97),
        wgmma::<2>("wgmma_cluster", 1.0),
    ];
}

const fn portable<T: Element, const SIDE: usize, const TILE: usize>(
    name: &'static str,
    speed: f64,
) -> Kernel<T> {
    // SAFETY: `Kernel::gemm`, the only caller of a `Launch`, has checked the shape and that `C` is not empty.
    let launch: Launch<T> =
        |shape, scale, a, b, c| unsafe { tiled::gemm::<T, SIDE, TILE>(shape, scale, a, b, c) };
    Kernel { name, arch: None, takes: |_| true, tile: [TILE; 2], teams: 2, speed, launch }
}

const fn fma<K: Core<Element = f32>, const STAGES: usize>(name: &'static str, speed: f64) -> Kernel<f32> {
    // SAFETY: `Kernel::gemm`, the only caller of a `Launch`, has checked the shape and that `C` is not empty.
    let launch: Launch<f32> =
        |shape, scale, a, b, c| unsafe { single::gemm::<K, STAGES>(shape, scale, a, b, c) };
    Kernel {
        name,
        arch: Some("sm_80"),
        takes: |_| true,
        tile: K::TILE,
        teams: 256 / K::THREADS,
        speed,
        launch,
    }
}

const fn mma<T: Doubles, K: Core<Element = T>, const STAGES: usize>(
    name: &'static str,
    speed: f64,
) -> Kernel<T> {
    // SAFETY: `Kernel::gemm`, the only caller of a `Launch`, has checked the shape and that `C` is not empty.
    let launch: Launch<T> =
        |shape, scale, a, b, c| unsafe { double::gemm::<T, K, STAGES>(shape, scale, a, b, c) };
    Kernel { name, arch: Some("sm_90"), takes: |_| true, tile: K::TILE, teams: 1, speed, launch }
}

const fn wgmma<const TEAMS: usize>(name: &'static str, speed: f64) -> Kernel<bf16> {
    let launch = hopper::gemm::<TEAMS>;
    Kernel { name, arch: Some("sm_90a"), takes: hopper::takes, tile: hopper::TILE, teams: 1, speed, launch }
}
