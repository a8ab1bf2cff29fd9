//! The GPU's quick approximations. The compiler swaps each body for one instruction; these bodies serve tests
//! on the CPU.

macro_rules! instructions {
    ($($(#[$doc:meta])* fn $name:ident($x:ident: $type:ty) $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(export_name = omp_abi::prefixed!(concat!("approx_", stringify!($name))))]
        #[inline(never)]
        pub(super) fn $name($x: $type) -> $type $body
    )*};
}

instructions! {
    /// Within 2 ulp. A subnormal result may be zero.
    fn exp2(x: f32) { x.exp2() }
    fn log2(x: f32) { x.log2() }
    fn sin(x: f32) { x.sin() }
    fn cos(x: f32) { x.cos() }
    /// Within 1 ulp.
    fn recip(x: f32) { x.recip() }
    /// Good to about 20 bits.
    fn recip_f64(x: f64) { f64::from_bits(x.recip().to_bits() >> 32 << 32) }
    /// Clamps to between 0 and 1, at no cost after a multiply-add. A NaN gives 0.
    fn saturate(x: f32) { if x > 0.0 { x.min(1.0) } else { 0.0 } }
}

/// The reciprocal of a number of moderate size, within 1 ulp.
#[inline(always)]
pub(super) fn refined_recip(x: f64) -> f64 {
    let guess = recip_f64(x);
    let error = (-x).mul_add(guess, 1.0);
    error.mul_add(error, error).mul_add(guess, guess)
}

pub(super) mod fast {
    use super::{cos, exp2, log2, sin};
    use std::f32::consts::{LN_2, LOG2_E, LOG10_2};

    library! {
        /// `exp` under `fp(fast)`.
        fn fast_exp_f32(x: f32) -> f32 { exp2(x * LOG2_E) }
        /// `exp2` under `fp(fast)`.
        fn fast_exp2_f32(x: f32) -> f32 { exp2(x) }
        /// `ln` under `fp(fast)`.
        fn fast_log_f32(x: f32) -> f32 { log2(x) * LN_2 }
        /// `log2` under `fp(fast)`.
        fn fast_log2_f32(x: f32) -> f32 { log2(x) }
        /// `log10` under `fp(fast)`.
        fn fast_log10_f32(x: f32) -> f32 { log2(x) * LOG10_2 }
        /// `powf` under `fp(fast)`, for a positive base.
        fn fast_pow_f32(x: f32, y: f32) -> f32 { exp2(y * log2(x)) }
        /// `sin` under `fp(fast)`.
        fn fast_sin_f32(x: f32) -> f32 { sin(x) }
        /// `cos` under `fp(fast)`.
        fn fast_cos_f32(x: f32) -> f32 { cos(x) }
    }
}
