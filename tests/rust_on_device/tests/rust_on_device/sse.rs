//! The SSE and SSE2 intrinsics that are not plain vector IR, against the processor's own.

use crate::{Random, bits, digest, same};
use std::{arch::x86_64::*, mem::transmute};

macro_rules! words {
    ($($vector:expr),* $(,)?) => { digest([$(digest(transmute::<__m128i, [u64; 2]>($vector))),*]) };
}

fn float(random: &mut Random) -> f64 {
    [f64::NAN, 0.0, -0.0, 2.5, 3e9, -1e30, random.unit(), random.unit() * 1e3][random.next() as usize % 8]
}

#[test]
fn integers() {
    // SAFETY: every x86-64 has SSE2, and any bits are a vector.
    same(|random| unsafe {
        let [a, b] = [0; 2].map(|_| _mm_set_epi64x(random.next() as i64, random.next() as i64));
        let by = _mm_set_epi64x(5, (random.next() % 70) as i64);
        let mut stored = [0_i8; 16];
        _mm_maskmoveu_si128(a, b, stored.as_mut_ptr());
        _mm_sfence();
        _mm_pause();
        _mm_prefetch::<_MM_HINT_T0>(stored.as_ptr());
        [
            words!(_mm_sll_epi16(a, by), _mm_sll_epi32(a, by), _mm_sll_epi64(a, by), _mm_slli_si128::<3>(a)),
            words!(_mm_srl_epi16(a, by), _mm_srl_epi32(a, by), _mm_srl_epi64(a, by)),
            words!(_mm_sra_epi16(a, by), _mm_sra_epi32(a, by), _mm_srai_epi16::<3>(a)),
            words!(_mm_madd_epi16(a, b), _mm_sad_epu8(a, b), _mm_mulhi_epi16(a, b), _mm_mulhi_epu16(a, b)),
            words!(_mm_avg_epu8(a, b), _mm_avg_epu16(a, b), _mm_adds_epi8(a, b), _mm_subs_epu16(a, b)),
            words!(_mm_packs_epi16(_mm_sra_epi16(a, by), b), _mm_packs_epi32(a, b), _mm_packus_epi16(a, b)),
            words!(_mm_loadu_si128(stored.as_ptr().cast())) ^ _mm_movemask_epi8(_mm_cmpgt_epi8(a, b)) as u64,
        ]
    });
}

#[test]
fn singles() {
    // SAFETY: every x86-64 has SSE2, and any bits are a vector.
    same(|random| unsafe {
        let [a, b] = [0; 2].map(|_| transmute::<[f32; 4], __m128>([0; 4].map(|_| float(random) as f32)));
        let lanes = |vector| digest(transmute::<__m128, [f32; 4]>(vector).map(bits));
        [
            digest(
                [_mm_min_ps(a, b), _mm_max_ps(a, b), _mm_min_ss(a, b), _mm_max_ss(a, b), _mm_sqrt_ps(a)]
                    .map(lanes),
            ),
            digest([_mm_cmpeq_ps, _mm_cmplt_ps, _mm_cmpge_ps, _mm_cmpunord_ps].map(|test| lanes(test(a, b)))),
            digest(
                [_mm_cmpneq_ps(a, b), _mm_cmpnlt_ps(a, b), _mm_cmpnle_ss(a, b), _mm_cmpord_ss(a, b)]
                    .map(lanes),
            ),
            digest(
                [_mm_comieq_ss(a, b), _mm_comilt_ss(a, b), _mm_ucomige_ss(a, b), _mm_comineq_ss(a, b)]
                    .map(|n| n as u64),
            ),
            digest(
                [_mm_cvtss_si32(a).into(), _mm_cvttss_si32(a).into(), _mm_cvtss_si64(a)].map(|n| n as u64),
            ),
            words!(_mm_cvtps_epi32(a), _mm_cvttps_epi32(a)) ^ lanes(_mm_cvtsi32_ss(a, random.next() as i32)),
        ]
    });
}

#[test]
fn doubles() {
    // SAFETY: every x86-64 has SSE2, and any bits are a vector.
    same(|random| unsafe {
        let [a, b] = [0; 2].map(|_| _mm_set_pd(float(random), float(random)));
        let lanes = |vector| digest(transmute::<__m128d, [f64; 2]>(vector).map(bits));
        [
            digest([_mm_min_pd(a, b), _mm_max_sd(a, b), _mm_cmple_pd(a, b), _mm_cmpngt_sd(a, b)].map(lanes)),
            digest(
                [_mm_comigt_sd(a, b), _mm_ucomile_sd(a, b), _mm_cvtsd_si32(a), _mm_movemask_pd(a)]
                    .map(|n| n as u64),
            ),
            words!(_mm_cvtpd_epi32(a), _mm_cvttpd_epi32(a)) ^ _mm_cvttsd_si64(a) as u64,
            bits(_mm_cvtss_f32(_mm_cvtsd_ss(_mm_setzero_ps(), b))) ^ lanes(_mm_cvtss_sd(a, _mm_cvtpd_ps(b))),
        ]
    });
}
