; What differs on an AMD GPU, whose waves have $WAVE lanes. In a generic kernel the first $MAIN_WAVE threads are the
; main thread's own wave, and no part of the team.

define i1 @__omp_is_lockstep() {
  ret i1 true
}

define i32 @__omp_warp_size() {
  ret i32 $WAVE
}

; 0 is a member, 1 the main thread, 2 a worker, and 3 idle.
define i8 @__omp_role() {
  %thread = call range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_main = icmp eq i32 %thread, 0
  %is_in_front = icmp ult i32 %thread, $MAIN_WAVE
  %in_front = select i1 %is_main, i8 1, i8 3
  %generic = select i1 %is_in_front, i8 %in_front, i8 2
  %is_spmd = icmp eq i32 $MAIN_WAVE, 0
  %role = select i1 %is_spmd, i8 0, i8 %generic
  ret i8 %role
}

define i32 @__omp_thread_id() {
  %thread = call range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %id = call i32 @llvm.usub.sat.i32(i32 %thread, i32 $MAIN_WAVE)
  ret i32 %id
}

define i32 @__omp_team_size() {
  %all = call range(i32 1, 1025) i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %size = sub nuw i32 %all, $MAIN_WAVE
  ret i32 %size
}

; The barrier counts waves, so it cannot tell who is missing. The launch's flag can.
define i32 @__omp_rendezvous() {
  call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  %failed = call i1 @__omp_has_failed()
  %size = call i32 @__omp_team_size()
  %came = select i1 %failed, i32 0, i32 %size
  ret i32 %came
}

define i32 @__omp_shuffle(i32 %value, i32 %lane, ptr %at) {
  %address = shl i32 %lane, 2
  %other = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %value)
  ret i32 %other
}

define i64 @__omp_ballot(i1 %vote, ptr %at) {
  %votes = call i64 @llvm.amdgcn.ballot.i64(i1 %vote)
  ret i64 %votes
}

define void @__omp_pause(i32 %nanoseconds, ptr %at) {
  call void @llvm.amdgcn.s.sleep(i32 1)
  call void @llvm.amdgcn.wave.barrier()
  ret void
}

define float @__omp_approx_exp2(float %x) {
  %y = call float @llvm.amdgcn.exp2.f32(float %x)
  ret float %y
}

; The instruction takes a subnormal number for zero.
define float @__omp_approx_log2(float %x) {
  %is_tiny = fcmp olt float %x, 0x3810000000000000
  %scale = select i1 %is_tiny, float 0x41F0000000000000, float 1.0
  %bias = select i1 %is_tiny, float 32.0, float 0.0
  %scaled = fmul float %x, %scale
  %log = call float @llvm.amdgcn.log.f32(float %scaled)
  %y = fsub float %log, %bias
  ret float %y
}

; These two take whole turns.
define float @__omp_approx_sin(float %x) {
  %turns = fmul float %x, 0x3FC45F3060000000
  %y = call float @llvm.amdgcn.sin.f32(float %turns)
  ret float %y
}

define float @__omp_approx_cos(float %x) {
  %turns = fmul float %x, 0x3FC45F3060000000
  %y = call float @llvm.amdgcn.cos.f32(float %turns)
  ret float %y
}

define float @__omp_approx_recip(float %x) {
  %y = call float @llvm.amdgcn.rcp.f32(float %x)
  ret float %y
}

define double @__omp_approx_recip_f64(double %x) {
  %y = call double @llvm.amdgcn.rcp.f64(double %x)
  ret double %y
}

define float @__omp_approx_saturate(float %x) {
  %above = call float @llvm.maxnum.f32(float %x, float 0.0)
  %y = call float @llvm.minnum.f32(float %above, float 1.0)
  ret float %y
}

; The passes speak of the hardware in NVVM's terms. Each of these replaces the intrinsic that its name ends in.

define i32 @__omp_nvvm.read.ptx.sreg.tid.x() {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %id
}

; The pinned read of the thread's number.
define i32 @__omp_ptx.mov.u32() {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %id
}

define i32 @__omp_nvvm.read.ptx.sreg.ctaid.x() {
  %id = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %id
}

; HSA's dispatch packet has the team's size at byte 4, and that of the whole grid at byte 12.
define i32 @__omp_nvvm.read.ptx.sreg.ntid.x() {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %field = getelementptr i8, ptr addrspace(4) %packet, i64 4
  %short = load i16, ptr addrspace(4) %field, align 4
  %size = zext i16 %short to i32
  ret i32 %size
}

define i32 @__omp_nvvm.read.ptx.sreg.nctaid.x() {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %field = getelementptr i8, ptr addrspace(4) %packet, i64 12
  %threads = load i32, ptr addrspace(4) %field
  %size = call i32 @__omp_nvvm.read.ptx.sreg.ntid.x()
  %count = udiv i32 %threads, %size
  ret i32 %count
}

define void @__omp_nvvm.barrier.cta.sync.all(i32 %number) {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

; It ends the whole wave, which is harmless once the launch has failed.
define void @__omp_nvvm.exit() {
  call void @llvm.amdgcn.endpgm()
  unreachable
}

define i1 @__omp_nvvm.isspacep.local(ptr %p) {
  %is_private = call i1 @llvm.amdgcn.is.private(ptr %p)
  ret i1 %is_private
}

declare i1 @__omp_has_failed()

; Version 6 would need a later ROCm than 6.0.
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
