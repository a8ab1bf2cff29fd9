//! Sine and cosine. Taking out multiples of pi leaves one polynomial for both, and so nothing to choose.

use super::{ROUND_F32, ROUND_F64, power_of_two};
use std::{f32, f64};

/// The binary digits of 1 / pi, after a word for its whole part.
const INVERSE_PI: [u64; 20] = [
    0,
    0x517C_C1B7_2722_0A94,
    0xFE13_ABE8_FA9A_6EE0,
    0x6DB1_4ACC_9E21_C820,
    0xFF28_B1D5_EF5D_E2B0,
    0xDB92_371D_2126_E970,
    0x0324_9775_04E8_C90E,
    0x7F0E_F58E_5894_D39F,
    0x7441_1AFA_975D_A242,
    0x74CE_3813_5A2F_BF20,
    0x9CC8_EB1C_C1A9_9CFA,
    0x4E42_2FC5_DEFC_941D,
    0x8FFC_4BFF_EF02_CC07,
    0xF797_88C5_AD05_368F,
    0xB69B_3F67_93E5_84DB,
    0xA7A3_1FB3_4F2F_F516,
    0xBA93_DD63_F5F2_F8BD,
    0x9E83_9CFB_C529_4975,
    0x35FD_AFD8_8FC6_AE84,
    0x2B01_9823_7E3D_B5D5,
];

/// For a large `x`, the `r` within pi / 2 of zero whose sine is that of `x`, or its cosine.
///
/// This is Payne and Hanek's method: only 192 digits of 1 / pi bear on the fraction of `x / pi`.
#[inline(never)]
fn reduce_large(x: f64, is_cosine: bool) -> f64 {
    if !x.is_finite() {
        return f64::NAN;
    }
    let digits = u128::from(x.to_bits() & ((1 << 52) - 1) | 1 << 52);
    // The digits before this one would add whole turns.
    let first = ((x.to_bits() >> 52) as usize & 0x7FF).wrapping_sub(1075 - 63);
    let table = |index: usize| u128::from(INVERSE_PI[index.min(INVERSE_PI.len() - 1)]);
    let word = |n: usize| {
        let index = (first / 64).wrapping_add(n);
        ((table(index) << 64 | table(index.wrapping_add(1))).wrapping_shl(first as u32 % 64) >> 64)
            .wrapping_mul(digits)
    };
    // A fraction of a whole turn, in 128 bits.
    let mut turn = (word(0) << 64).wrapping_add(word(1)).wrapping_add(word(2) >> 64);
    if x < 0.0 {
        turn = turn.wrapping_neg();
    }
    if is_cosine {
        turn = turn.wrapping_add(1 << 126);
    }
    // sin(pi - a) = sin(a).
    let is_behind = turn.wrapping_add(1 << 126) >> 127 != 0;
    let turn = (if is_behind { (1_u128 << 127).wrapping_sub(turn) } else { turn }) as i128;
    let zeros = turn.unsigned_abs().leading_zeros();
    let top = (turn.unsigned_abs().wrapping_shl(zeros) >> 64) as u64;
    let (head, tail) = ((top & !0x7FF) as f64, (top & 0x7FF) as f64);
    let angle = head.mul_add(f64::consts::PI, head.mul_add(PI_TAILS_F64[0], tail * f64::consts::PI));
    let angle = angle * power_of_two((-63_i32).wrapping_sub(zeros as i32));
    if turn < 0 { -angle } else { angle }
}

/// What the constants in std leave out.
const PI_TAILS_F32: [f32; 2] = [-8.742278e-8, -3.430249e-15];
const PI_TAILS_F64: [f64; 2] = [1.2246467991473532e-16, -2.9947698097183397e-33];

macro_rules! sine_and_cosine {
    ($type:ident, $sin:ident, $cos:ident, $either:ident, $round:ident, $tails:ident, $limit:literal; $($c:literal),+) => {
        #[inline(always)]
        fn $either(x: $type, is_cosine: bool) -> $type {
            use $type::consts::{FRAC_1_PI, PI};
            // cos(x) = sin(x + pi / 2).
            let rounded = if is_cosine { x.mul_add(FRAC_1_PI, 0.5) + $round } else { x.mul_add(FRAC_1_PI, $round) };
            let k = if is_cosine { rounded - $round - 0.5 } else { rounded - $round };
            let r = k.mul_add(-$tails[1], k.mul_add(-$tails[0], k.mul_add(-PI, x)));
            let mut r = $type::from_bits(r.to_bits() ^ rounded.to_bits() << (8 * size_of::<$type>() - 1));
            if x.abs() >= $limit {
                r = reduce_large(x.into(), is_cosine) as $type;
            }
            let s = r * r;
            // For |r| a little beyond pi / 2.
            let sine = (s * r).mul_add(polynomial!(s; $($c),+), r);
            if !is_cosine && x == 0.0 { x } else { sine }
        }

        library! {
            /// `x.sin()`.
            fn $sin(x: $type) -> $type { $either(x, false) }
            /// `x.cos()`.
            fn $cos(x: $type) -> $type { $either(x, true) }
        }
    };
}

sine_and_cosine! {
    f32, sin_f32, cos_f32, sine_or_cosine_f32, ROUND_F32, PI_TAILS_F32, 1e5;
    -1.6666667e-1, 8.33335e-3, -1.9842909e-4, 2.7615652e-6, -2.5280304e-8
}
sine_and_cosine! {
    f64, sin_f64, cos_f64, sine_or_cosine_f64, ROUND_F64, PI_TAILS_F64, 2_147_483_648.0;
    -1.6666666666666666e-1, 8.333333333333207e-3, -1.9841269841212538e-4, 2.755731921159123e-6,
    -2.505210690740708e-8, 1.6058941197146755e-10, -7.64302547704711e-13, 2.721493486728547e-15
}
