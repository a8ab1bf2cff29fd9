//! The math library of GPU kernels. The compiler sends std's float methods here; on the CPU they use the
//! host's C library as usual.
//!
//! The functions that programs spend their time in are written for a GPU: fused multiply-adds, few branches, no
//! tables, and the special function unit. Their polynomials are near-minimax fits of the relative error on the
//! interval that each comment gives. The rest come from the `libm` crate.

/// `c0 + x * (c1 + x * (..))`.
macro_rules! polynomial {
    ($x:ident; $last:expr $(,)?) => { $last };
    ($x:ident; $first:expr, $($rest:expr),+ $(,)?) => { $x.mul_add(polynomial!($x; $($rest),+), $first) };
}

/// Defines functions under the symbols that the compiler calls.
macro_rules! library {
    ($($(#[$attribute:meta])* fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        $(#[$attribute])*
        #[unsafe(export_name = omp_abi::prefixed!(library stringify!($name)))]
        pub fn $name($($parameter: $type),*) -> $result $body
    )*};
}

mod approx;
mod convert;
mod exp;
mod log;
mod portable;
mod pow;
mod trig;

pub use {approx::fast::*, convert::*, exp::*, log::*, portable::*, pow::*, trig::*};

/// Adding these rounds a small number to an integer, which then stands in the sum's low bits.
const ROUND_F32: f32 = (3 << 22) as f32;
const ROUND_F64: f64 = (3_u64 << 51) as f64;

/// 2 to a power from -1022 to 1023.
#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}
