//! The types and functions that generated kernels use.

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;
use omp::Buf;
use std::{fmt::Debug, marker::PhantomData};

/// What a slice holds.
pub trait Element: Pod + Send + Sync {
    /// It holds no signalling NaN, which `min` and `max` may treat in two ways.
    fn random(random: &mut Rng) -> Self;
}

pub trait Number: Element + PartialEq {
    /// Any sum will do that depends on both.
    fn mix(self, other: Self) -> Self;
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl Element for $ty {
            fn random(random: &mut Rng) -> $ty {
                [<$ty>::MIN, <$ty>::MAX, 0, 1, !0].get(random.usize(..20)).copied().unwrap_or(random.u64(..) as $ty)
            }
        }

        impl Number for $ty {
            fn mix(self, other: $ty) -> $ty {
                self.wrapping_sub(other)
            }
        }
    )*};
}
integers!(i8 u8 i16 u16 i32 u32 i64 u64);

pub trait Float: Number {
    const NAN: Self;
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Element for $ty {
            fn random(random: &mut Rng) -> $ty {
                let edges = [0.0, -0.0, 0.0, -0.0, 1e-40, $ty::INFINITY, -$ty::NAN];
                edges.get(random.usize(..300)).copied().unwrap_or((random.$ty() - 0.5) * 600.0)
            }
        }

        impl Number for $ty {
            fn mix(self, other: $ty) -> $ty {
                canonical(self - other)
            }
        }

        impl Float for $ty {
            const NAN: $ty = $ty::NAN;
        }
    )*};
}
floats!(f32 f64);

/// Rust leaves the sign and payload of a computed NaN open.
#[expect(clippy::eq_op, reason = "only a NaN differs from itself")]
pub fn canonical<T: Float>(x: T) -> T {
    if x == x {
        x
    } else if omp::is_initial_device() {
        // Otherwise an optimised reference would keep a square root's own NaN.
        std::hint::black_box(T::NAN)
    } else {
        T::NAN
    }
}

/// The map `x * f.0 + f.1`, and then `g`.
pub fn compose(f: (u32, u32), g: (u32, u32)) -> (u32, u32) {
    (f.0.wrapping_mul(g.0), f.1.wrapping_mul(g.0).wrapping_add(g.1))
}

/// An element of a matrix. A panic names the caller's line.
#[track_caller]
pub fn element<T: Copy>(matrix: &[T], pitch: usize, row: usize, column: usize) -> T {
    matrix[row * pitch + column]
}

pub fn row_major(pitch: usize, row: usize, column: usize) -> usize {
    row * pitch + column
}

#[derive(Clone, Copy, omp::Map)]
pub struct Layout {
    pub pitch: usize,
    pub first: usize,
}

impl Layout {
    pub fn at(&self, [row, column]: [usize; 2]) -> usize {
        self.first + row * self.pitch + column
    }

    /// It has the name of a slice's method, so only its type shows that it is a helper.
    pub fn len(&self) -> usize {
        self.pitch
    }
}

/// The offsets of `n` rows of up to `m` elements. If `k` is a multiple of 4, one offset is less than the one before.
pub fn offsets<T: TryFrom<usize, Error: Debug>>(
    order: &(impl Buf<u32> + ?Sized),
    n: usize,
    m: usize,
    k: usize,
) -> Vec<T> {
    let order = order.view();
    let mut starts = vec![1];
    (0..n).for_each(|i| starts.push(starts[i] + order[i] as usize % (m + 1)));
    if n > 0 && k.is_multiple_of(4) {
        starts[m % n + 1] = starts[m % n] - 1;
    }
    starts.into_iter().map(|start| start.try_into().unwrap()).collect()
}

/// A loop in a generic helper function.
pub fn fold_pairs<A: Copy, B: Copy, S>(a: &[A], b: &[B], start: S, step: impl Fn(S, A, B) -> S) -> S {
    a.iter().zip(b).fold(start, |sum, (&a, &b)| step(sum, a, b))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Packed<T> {
    tag: u8,
    pub value: T,
}

impl<T: Number> Element for Packed<T> {
    fn random(random: &mut Rng) -> Self {
        Packed { tag: random.u8(..), value: T::random(random) }
    }
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Pair<T> {
    pub re: T,
    pub im: T,
}

// SAFETY: two fields of one `Pod` type leave no padding.
unsafe impl<T: Pod> Pod for Pair<T> {}

impl<T: Number> Pair<T> {
    pub fn mix(&self) -> T {
        self.re.mix(self.im)
    }
}

impl<T: Number> Element for Pair<T> {
    fn random(random: &mut Rng) -> Self {
        Pair { re: T::random(random), im: T::random(random) }
    }
}

/// The bytes of a `T`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Bytes<T, const N: usize>(pub [u8; N], PhantomData<T>);

impl<T: Number, const N: usize> Element for Bytes<T, N> {
    fn random(random: &mut Rng) -> Self {
        bytemuck::cast(T::random(random))
    }
}
