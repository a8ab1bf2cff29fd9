; Correctly rounded results from the hardware's estimates: see refinement.rs. Each function also says how far its
; operands' bits are above the least that it takes. If that is below `SPAN`, no step overflows and each remainder is
; exact, so the result is right. That holds from 2^-57 to 2^57 for a quotient, and from 2^-101 to 2^127 for a root.

define linkonce_odr { float, i32 } @__omp_refined_quotient(float %a, float %b) alwaysinline {
  %estimate = call float @llvm.nvvm.rcp.approx.ftz.f(float %b)
  %minus_b = fneg float %b
  %error = call float @llvm.fma.f32(float %minus_b, float %estimate, float 1.0)
  %reciprocal = call float @llvm.fma.f32(float %estimate, float %error, float %estimate)
  %near = fmul float %a, %reciprocal
  %remainder = call float @llvm.fma.f32(float %minus_b, float %near, float %a)
  %quotient = call float @llvm.fma.f32(float %reciprocal, float %remainder, float %near)

  %from_a = call i32 @__omp_magnitude(float %a)
  %from_b = call i32 @__omp_magnitude(float %b)
  %distance = call i32 @llvm.umax.i32(i32 %from_a, i32 %from_b)
  %half = insertvalue { float, i32 } poison, float %quotient, 0
  %both = insertvalue { float, i32 } %half, i32 %distance, 1
  ret { float, i32 } %both
}

define linkonce_odr { float, i32 } @__omp_refined_root(float %a) alwaysinline {
  %estimate = call float @llvm.nvvm.rsqrt.approx.ftz.f(float %a)
  %near = fmul float %a, %estimate
  %slope = fmul float %estimate, 0.5
  %minus_near = fneg float %near
  %remainder = call float @llvm.fma.f32(float %minus_near, float %near, float %a)
  %root = call float @llvm.fma.f32(float %remainder, float %slope, float %near)

  %bits = bitcast float %a to i32
  %distance = sub i32 %bits, u0x0d000000
  %half = insertvalue { float, i32 } poison, float %root, 0
  %both = insertvalue { float, i32 } %half, i32 %distance, 1
  ret { float, i32 } %both
}

; Doubling drops the sign.
define linkonce_odr i32 @__omp_magnitude(float %a) alwaysinline {
  %bits = bitcast float %a to i32
  %doubled = shl i32 %bits, 1
  %distance = sub i32 %doubled, u0x46000000
  ret i32 %distance
}
