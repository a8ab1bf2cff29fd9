//! Forms that LLVM's NVPTX back end or ptxas gets wrong unless we steer round them. They show only on a GPU.

use omp::{Device, DeviceKind, prelude::*};
use rust_on_device::apply;

#[test]
fn a_computed_float_keeps_its_bits_when_stored_in_pieces() {
    #[derive(Clone, Copy)]
    #[repr(C, packed(4))]
    struct Halves(f64);

    assert_eq!(apply(|x: f32| (x + 1.0).to_le_bytes(), &[2.5]), [3.5_f32.to_le_bytes()]);
    assert_eq!(apply(|x: f64| (x + 1.0).to_bits() as u32, &[0.1]), [1.1_f64.to_bits() as u32]);
    let in_halves = |x: f64| {
        let mut words = [0_u32; 2];
        // SAFETY: the array is as large and as aligned as `Halves`.
        unsafe { words.as_mut_ptr().cast::<Halves>().write(Halves(x + 1.0)) };
        words
    };
    assert_eq!(apply(in_halves, &[0.1]), [in_halves(0.1)]);
}

#[test]
fn the_least_integer_wraps() {
    assert_eq!(apply(|x: i16| i32::from(x.wrapping_neg()), &[i16::MIN]), [-32768]);
    assert_eq!(apply(|x: i16| i32::from(x.wrapping_abs()), &[i16::MIN]), [-32768]);
    assert_eq!(apply(i16::saturating_neg, &[i16::MIN]), [i16::MAX]);
    assert_eq!(apply(|x: i16| f32::from(x.unsigned_abs()), &[i16::MIN]), [32768.0]);
    assert_eq!(apply(|x: i32| x.unsigned_abs() as f32, &[i32::MIN]), [2147483648.0]);
    assert_eq!(apply(|x: i32| x.wrapping_abs().max(0), &[i32::MIN, -3]), [0, 3]);
}

#[test]
fn zeros_and_nans_keep_their_signs() {
    let nan = f32::from_bits(0x7fc0_1234);
    let bits = |results: Vec<f32>| results[0].to_bits();
    assert_eq!(bits(apply(|x: f32| if x < 0.0 { x } else { 0.0 }, &[-0.0])), 0);
    assert_eq!(bits(apply(|x: f32| -x, &[nan])), 0xffc0_1234);
    assert_eq!(bits(apply(f32::abs, &[-nan])), 0x7fc0_1234);
    assert_eq!(bits(apply(|x: f32| x.copysign(-1.0), &[nan])), 0xffc0_1234);
}

#[test]
fn a_loops_quotients_and_roots_are_exact() {
    #[target]
    fn digests(pairs: &[[f32; 2]], run: usize, out: &mut [u32]) {
        #[teams_distribute_parallel_for]
        for (pairs, out) in pairs.chunks(run).zip(out.iter_mut()) {
            *out = digest(pairs);
        }
    }
    fn digest(pairs: &[[f32; 2]]) -> u32 {
        let bits = |x: f32| if x.is_nan() { 0 } else { x.to_bits() };
        pairs
            .iter()
            .fold(0, |all, &[a, b]| all.wrapping_mul(31).wrapping_add(bits(a / b) ^ bits(a.sqrt()) << 1))
    }
    // Each run has operands of about one size, so that some are all ordinary, and some straddle a limit.
    let (run, random) = (40, &mut fastrand::Rng::with_seed(1));
    let mut pairs = Vec::new();
    for _ in 0..if Device::current().kind() == DeviceKind::Cuda { 1 << 18 } else { 64 } {
        let sizes = [random.u32(..256), random.u32(..512)];
        let mut number = |size: u32| {
            let fraction =
                [random.u32(..1 << 24), (1 << 23) - random.u32(..4)][usize::from(random.u8(..8) == 0)];
            f32::from_bits((size << 23).wrapping_add(fraction))
        };
        pairs.extend((0..run).map(|_| sizes.map(&mut number)));
    }
    let mut out = vec![0; pairs.len() / run];
    digests(&pairs, run, &mut out);
    assert_eq!(pairs.chunks(run).zip(out).position(|(pairs, got)| digest(pairs) != got), None);
}

#[test]
fn a_panic_leaves_the_rest_of_its_warp_unharmed() {
    #[target(fallible)]
    fn mix(x: &[u16], y: &[[u8; 3]], out: &mut [u16], [n, m, k]: [usize; 3]) {
        #[teams_distribute_parallel_for(collapse(2), num_teams(2))]
        for i in 0..n {
            for j in 0..m {
                for p in i % 3..k {
                    let (u, [_, low, high]) = (x[i * (k + 1) + p + 1], y[p * m + j]);
                    let product = u.wrapping_mul(u16::from_le_bytes([low, high]));
                    out[i * m + j] = out[i * m + j].wrapping_mul(3).wrapping_add(product);
                }
            }
        }
    }
    let error = mix(&[1; 29], &[[1; 3]; 400], &mut [0; 54], [2, 27, 14]).unwrap_err();
    assert!(error.to_string().contains("the len is 29 but the index is 29"), "{error}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn half_of_a_pair_of_lanes_keeps_its_constant() {
    use std::arch::x86_64::{__m128i, _mm_insert_epi16, _mm_set1_epi16, _mm_subs_epi16};
    use std::mem::transmute;

    // SAFETY: every x86-64 has SSE2, and both types are 16 plain bytes.
    let lower = |x: [i16; 8]| unsafe {
        let difference = _mm_subs_epi16(transmute::<[i16; 8], __m128i>(x), _mm_set1_epi16(300));
        transmute::<__m128i, [i16; 8]>(_mm_insert_epi16::<2>(difference, x[7].into()))
    };
    let inputs = [i16::MIN, -5, 0, 299, i16::MAX].map(|x| [x; 8]);
    assert_eq!(apply(lower, &inputs), inputs.map(lower));
}

#[test]
fn team_memory_has_any_alignment() {
    #[repr(align(8192))]
    struct Aligned([u8; 8]);

    #[target]
    fn misalignments(out: &mut [usize]) {
        #[teams_distribute]
        for out in out[..2].iter_mut() {
            let mut local = Aligned([0; 8]);
            #[parallel_for]
            for byte in local.0.iter_mut() {
                *byte = 1;
            }
            *out = std::hint::black_box(&raw const local).addr() % 8192;
        }
        #[teams_parallel(num_teams(1), num_threads(1))]
        {
            #[team_shared]
            let block: Shared<Aligned>;
            // SAFETY: there is one thread.
            unsafe { out.scatter(2, std::hint::black_box(block.as_mut_ptr()).addr() % 8192) };
        }
    }
    let mut out = [1; 3];
    misalignments(&mut out);
    assert_eq!(out, [0; 3]);
}
