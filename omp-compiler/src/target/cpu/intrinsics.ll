; The GPU's intrinsics and instructions on the CPU. Each replaces the one that its name ends in.

; The simulator points this at its `Intrinsics` when it loads the kernel.
@$INTRINSICS = global ptr null

define ptr @__omp_intrinsic(i64 %offset) {
  %table = load ptr, ptr @$INTRINSICS
  %field = getelementptr i8, ptr %table, i64 %offset
  %f = load ptr, ptr %field
  ret ptr %f
}

define i32 @__omp_nvvm.read.ptx.sreg.tid.x() {
  %f = call ptr @__omp_intrinsic(i64 $THREAD_ID)
  %result = call i32 %f()
  ret i32 %result
}

define i32 @__omp_nvvm.read.ptx.sreg.ntid.x() {
  %f = call ptr @__omp_intrinsic(i64 $TEAM_SIZE)
  %result = call i32 %f()
  ret i32 %result
}

define i32 @__omp_nvvm.read.ptx.sreg.ctaid.x() {
  %f = call ptr @__omp_intrinsic(i64 $TEAM_ID)
  %result = call i32 %f()
  ret i32 %result
}

define i32 @__omp_nvvm.read.ptx.sreg.nctaid.x() {
  %f = call ptr @__omp_intrinsic(i64 $TEAM_COUNT)
  %result = call i32 %f()
  ret i32 %result
}

; The pinned read of the thread's number.
define i32 @__omp_ptx.mov.u32() {
  %f = call ptr @__omp_intrinsic(i64 $THREAD_ID)
  %result = call i32 %f()
  ret i32 %result
}

define void @__omp_nvvm.barrier.cta.sync.all(i32 %number) {
  %f = call ptr @__omp_intrinsic(i64 $BARRIER)
  call void %f()
  ret void
}

define i32 @__omp_ptx.barrier.red.popc.u32(i1 %vote) {
  %f = call ptr @__omp_intrinsic(i64 $RENDEZVOUS)
  %result = call i32 %f()
  ret i32 %result
}

define i32 @__omp_nvvm.shfl.sync.idx.i32(i32 %mask, i32 %value, i32 %lane, i32 %last) {
  %f = call ptr @__omp_intrinsic(i64 $SHUFFLE)
  %result = call i32 %f(i32 %value, i32 %lane)
  ret i32 %result
}

define i32 @__omp_nvvm.vote.ballot.sync(i32 %mask, i1 %vote) {
  %f = call ptr @__omp_intrinsic(i64 $BALLOT)
  %result = call i32 %f(i1 zeroext %vote)
  ret i32 %result
}

define void @__omp_nvvm.nanosleep(i32 %time) {
  %f = call ptr @__omp_intrinsic(i64 $PAUSE)
  call void %f()
  ret void
}

define void @__omp_nvvm.exit() {
  %f = call ptr @__omp_intrinsic(i64 $EXIT)
  call void %f()
  unreachable
}

define i64 @__omp_stack_offset(ptr %local) {
  %f = call ptr @__omp_intrinsic(i64 $STACK_OFFSET)
  %result = call i64 %f(ptr %local)
  ret i64 %result
}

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
