//! The numbers that the sweep tries.

use std::sync::LazyLock;

/// The bits of `a` and `b`, then of a `c` for each kind of number: see [`table`].
pub type Input = [u128; 9];

/// Where an input has its `c` of this type. Integers of one width share theirs.
pub const fn table<T: Number>() -> usize {
    let width = size_of::<T>().ilog2() as usize;
    if T::IS_FLOAT { 5 + width } else { 2 + width }
}

pub trait Number: bytemuck::Pod {
    const IS_FLOAT: bool;

    /// The values at which operations go wrong.
    fn edges() -> Vec<u128>;
    fn inputs() -> &'static [Input];
    fn with_bits(bits: u128) -> Self;
    fn bits(self) -> u128;
    fn is_zero(self) -> bool;
    fn is_nan(self) -> bool {
        false
    }
    fn is_signalling(self) -> bool {
        false
    }
}

macro_rules! number {
    ($ty:ty, $unsigned:ty, $is_float:literal, $($items:item)*) => {
        impl Number for $ty {
            const IS_FLOAT: bool = $is_float;

            fn inputs() -> &'static [Input] {
                static INPUTS: LazyLock<Vec<Input>> = LazyLock::new(inputs::<$ty>);
                &INPUTS
            }
            fn with_bits(bits: u128) -> Self {
                bytemuck::cast(bits as $unsigned)
            }
            fn bits(self) -> u128 {
                bytemuck::cast::<_, $unsigned>(self).into()
            }
            fn is_zero(self) -> bool {
                self == Self::default()
            }
            $($items)*
        }
    };
}

macro_rules! integers {
    ($($ty:ty: $unsigned:ty),*) => {$(
        number!($ty, $unsigned, false,
            fn edges() -> Vec<u128> {
                // Round the limits of each narrower integer, and of a float's exact integers.
                let powers = [0, 2, 3, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127].into_iter().filter(|&n| n < <$ty>::BITS);
                let near = powers.flat_map(|n| [(1_u128 << n) - 1, 1 << n, (1 << n) + 1]);
                near.flat_map(|bits| [bits, bits.wrapping_neg()]).map(|bits| Self::with_bits(bits).bits()).collect()
            }
        );
    )*};
}
integers!(i8: u8, u8: u8, i16: u16, u16: u16, i32: u32, u32: u32, i64: u64, u64: u64, i128: u128, u128: u128);

macro_rules! floats {
    ($($ty:ty: $unsigned:ty),*) => {$(
        number!($ty, $unsigned, true,
            fn edges() -> Vec<u128> {
                let limits = [7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127].map(|n| <$ty>::powi(2.0, n));
                let plain = [0.0, 0.5, 1.0, 1.5, 2.5, 100.0, 1e-40, <$ty>::MIN_POSITIVE, <$ty>::MAX, <$ty>::NAN];
                // Next to the greatest float and to NaN lie infinity and a signalling NaN.
                let near = limits.into_iter().chain(plain).map(Self::bits).flat_map(|bits| [bits.max(1) - 1, bits, bits + 1]);
                near.flat_map(|bits| [bits, (-Self::with_bits(bits)).bits()]).collect()
            }
            fn is_nan(self) -> bool {
                self.is_nan()
            }
            fn is_signalling(self) -> bool {
                self.is_nan() && self.to_bits() >> (<$ty>::MANTISSA_DIGITS - 2) & 1 == 0
            }
        );
    )*};
}
floats!(f32: u32, f64: u64);

/// All pairs of 8-bit values; each 16-bit value on either side; all pairs of edges, twice; and some random pairs.
fn inputs<T: Number>() -> Vec<Input> {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = T::edges();
    let mut pairs = Vec::from_iter(edges.iter().flat_map(|&a| edges.iter().flat_map(move |&b| [[a, b]; 2])));
    pairs.extend((0..4096).map(|_| [(); 2].map(|()| T::with_bits(random.u128(..)).bits())));
    for bits in 0..=0xffff {
        let edge = edges[random.usize(..edges.len())];
        match size_of::<T>() {
            1 => pairs.push([bits & 0xff, bits >> 8]),
            2 => pairs.extend([[bits, edge], [edge, bits]]),
            _ => break,
        }
    }
    let others =
        [u8::edges(), u16::edges(), u32::edges(), u64::edges(), u128::edges(), f32::edges(), f64::edges()];
    let input = |[a, b]: [u128; 2]| {
        let mut input = [a, b, 0, 0, 0, 0, 0, 0, 0];
        input[2..].iter_mut().zip(&others).for_each(|(c, edges)| *c = edges[random.usize(..edges.len())]);
        input
    };
    pairs.into_iter().map(input).collect()
}
