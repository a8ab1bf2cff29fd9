; What the CPU can do for a GPU without the simulator's help. Each replaces the intrinsic or instruction that its name
; ends in.

; A CPU has atomics on its stack too.
define i1 @__omp_nvvm.isspacep.local(ptr %p) {
  ret i1 false
}

; The special function unit.

define float @__omp_ptx.ex2.approx.ftz.f32(float %x) {
  %y = call float @llvm.exp2.f32(float %x)
  ret float %y
}

define float @__omp_ptx.lg2.approx.f32(float %x) {
  %y = call float @llvm.log2.f32(float %x)
  ret float %y
}

define float @__omp_ptx.sin.approx.f32(float %x) {
  %y = call float @llvm.sin.f32(float %x)
  ret float %y
}

define float @__omp_ptx.cos.approx.f32(float %x) {
  %y = call float @llvm.cos.f32(float %x)
  ret float %y
}

define float @__omp_ptx.rcp.approx.ftz.f32(float %x) {
  %y = fdiv float 1.0, %x
  ret float %y
}

define double @__omp_ptx.rcp.approx.ftz.f64(double %x) {
  %y = fdiv double 1.0, %x
  ret double %y
}

define float @__omp_ptx.cvt.sat.f32.f32(float %x) {
  %above = call float @llvm.maxnum.f32(float %x, float 0.0)
  %y = call float @llvm.minnum.f32(float %above, float 1.0)
  ret float %y
}
