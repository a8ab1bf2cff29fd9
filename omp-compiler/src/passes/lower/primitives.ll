; The bodies of omp-device's primitives on an NVIDIA GPU, and of what replaces std's panics.
; Each is linked only if it is needed, and always inlined.

define i1 @__omp_is_gpu() {
  ret i1 true
}

define i1 @__omp_is_lockstep() {
  ret i1 false
}

define i8 @__omp_role() {
  ret i8 0
}

define i32 @__omp_thread_id() {
  %id = call range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %id
}

define i32 @__omp_team_size() {
  %size = call range(i32 1, 1025) i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  ret i32 %size
}

define i32 @__omp_team_id() {
  %id = call range(i32 0, 2147483647) i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %id
}

define i32 @__omp_team_count() {
  %count = call range(i32 1, -2147483648) i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  ret i32 %count
}

define i32 @__omp_warp_size() {
  ret i32 32
}

; Neither barrier is `.aligned`: threads may wait at different instructions. They have different numbers
; because PTX forbids mixing `sync` and `red` on one barrier. A warp must meet the second at one instruction
; all the same: see converge.rs.
define void @__omp_barrier(ptr %at) {
  call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  ret void
}

define i32 @__omp_rendezvous() {
  %came = call i32 asm sideeffect "barrier.red.popc.u32 $0, 1, $1;", "=r,b,~{memory}"(i1 true) convergent nounwind
  ret i32 %came
}

; The full mask also serves a partial warp: lanes that have exited, or never ran, are not waited for.
define i32 @__omp_shuffle(i32 %value, i32 %lane, ptr %at) {
  %other = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %lane, i32 31)
  ret i32 %other
}

define i64 @__omp_ballot(i1 %vote, ptr %at) {
  %votes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %vote)
  %wide = zext i32 %votes to i64
  ret i64 %wide
}

define void @__omp_pause(i32 %nanoseconds, ptr %at) {
  %time = call i32 @llvm.umax.i32(i32 %nanoseconds, i32 32)
  call void @llvm.nvvm.nanosleep(i32 %time)
  ret void
}

define i1 @__omp_has_failed() {
  %header = call ptr @__omp_header()
  %field = getelementptr i8, ptr %header, i64 $HEADER_FLAGS
  %flags = load ptr, ptr %field
  %raised = load volatile i32, ptr %flags
  %failed = icmp ne i32 %raised, 0
  ret i1 %failed
}

define i1 @__omp_follows_failure() {
  %header = call ptr @__omp_header()
  %field = getelementptr i8, ptr %header, i64 $HEADER_FLAGS
  %flags = load ptr, ptr %field
  %raised = load i32, ptr %flags
  %failed = icmp ne i32 %raised, 0
  ret i1 %failed
}

define void @__omp_abandon() {
  call void @llvm.nvvm.exit()
  unreachable
}

define float @__omp_atomic_add_f32(ptr %bits, float %value) {
  %old = atomicrmw fadd ptr %bits, float %value monotonic
  ret float %old
}

define double @__omp_atomic_add_f64(ptr %bits, double %value) {
  %old = atomicrmw fadd ptr %bits, double %value monotonic
  ret double %old
}

define i32 @__omp_shared_address(ptr %pointer) {
  %shared = addrspacecast ptr %pointer to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %shared to i32
  ret i32 %address
}

; The special function unit.

define float @__omp_approx_exp2(float %x) {
  %y = call float asm "ex2.approx.ftz.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

define float @__omp_approx_log2(float %x) {
  %y = call float asm "lg2.approx.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

define float @__omp_approx_sin(float %x) {
  %y = call float asm "sin.approx.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

define float @__omp_approx_cos(float %x) {
  %y = call float asm "cos.approx.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

define float @__omp_approx_recip(float %x) {
  %y = call float asm "rcp.approx.ftz.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

define double @__omp_approx_recip_f64(double %x) {
  %y = call double asm "rcp.approx.ftz.f64 $0, $1;", "=d,d"(double %x) nounwind willreturn memory(none)
  ret double %y
}

define float @__omp_approx_saturate(float %x) {
  %y = call float asm "cvt.sat.f32.f32 $0, $1;", "=f,f"(float %x) nounwind willreturn memory(none)
  ret float %y
}

; Panics.

@name = private unnamed_addr constant [6 x i8] c"{name}"
@bounds = private unnamed_addr constant [56 x i8] c"index out of bounds: the len is {1} but the index is {0}"
@aborted = private unnamed_addr constant [18 x i8] c"the thread aborted"

define void @__omp_panic_str(ptr %text, i64 %len, ptr %at) {
  call void @__omp_fail(ptr @name, i64 6, ptr %text, i64 %len, i64 0, i64 0, ptr %at)
  unreachable
}

define void @__omp_panic_bounds(i64 %index, i64 %len, ptr %at) {
  call void @__omp_fail(ptr @bounds, i64 56, ptr null, i64 0, i64 %index, i64 %len, ptr %at)
  unreachable
}

define void @__omp_abort() {
  call void @__omp_fail(ptr @aborted, i64 18, ptr null, i64 0, i64 0, i64 0, ptr null)
  unreachable
}

; The C library's functions that core calls.

define i32 @memcmp(ptr %a, ptr %b, i64 %len) {
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %compare]
  %more = icmp ult i64 %i, %len
  br i1 %more, label %compare, label %done
compare:
  %pa = getelementptr i8, ptr %a, i64 %i
  %pb = getelementptr i8, ptr %b, i64 %i
  %x = load i8, ptr %pa
  %y = load i8, ptr %pb
  %wx = zext i8 %x to i32
  %wy = zext i8 %y to i32
  %difference = sub i32 %wx, %wy
  %next = add i64 %i, 1
  %same = icmp eq i8 %x, %y
  br i1 %same, label %test, label %done
done:
  %order = phi i32 [0, %test], [%difference, %compare]
  ret i32 %order
}

define i32 @bcmp(ptr %a, ptr %b, i64 %len) {
  %order = call i32 @memcmp(ptr %a, ptr %b, i64 %len)
  ret i32 %order
}

define i64 @strlen(ptr %text) {
entry:
  br label %scan
scan:
  %i = phi i64 [0, %entry], [%next, %scan]
  %p = getelementptr i8, ptr %text, i64 %i
  %byte = load i8, ptr %p
  %next = add i64 %i, 1
  %end = icmp eq i8 %byte, 0
  br i1 %end, label %done, label %scan
done:
  ret i64 %i
}

declare ptr @__omp_header()
declare void @__omp_fail(ptr, i64, ptr, i64, i64, i64, ptr)
