; What a team asks of the hardware when it shares its thread block with others: see packing.rs.

define i32 @__omp_packed_team_id() {
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %teams = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %before = mul nuw nsw i32 %block, %teams
  %id = add nuw nsw i32 %before, %place
  ret i32 %id
}

define i32 @__omp_packed_team_count() {
  %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %teams = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()
  %count = mul nuw nsw i32 %blocks, %teams
  ret i32 %count
}

define i32 @__omp_first_lane() {
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %thread = mul i32 %place, %size
  %lane = and i32 %thread, 31
  ret i32 %lane
}

define i32 @__omp_lanes() {
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %others = sub i32 32, %size
  %lowest = lshr i32 -1, %others
  %first = call i32 @__omp_first_lane()
  %lanes = shl i32 %lowest, %first
  ret i32 %lanes
}

; A mask that differs among a warp's lanes makes the hardware serve its teams one by one. If the whole warp is here,
; each of its teams is, and they can go together.
define i1 @__omp_is_warp_here() {
  %active = call i32 @llvm.nvvm.activemask()
  %all = icmp eq i32 %active, -1
  %likely = call i1 @llvm.expect.i1(i1 %all, i1 true)
  ret i1 %likely
}

define void @__omp_packed_barrier(i32 %number) {
  %all = call i1 @__omp_is_warp_here()
  br i1 %all, label %together, label %apart
together:
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  ret void
apart:
  %lanes = call i32 @__omp_lanes()
  call void @llvm.nvvm.bar.warp.sync(i32 %lanes)
  ret void
}

; A lane that has exited does not vote. A vote alone would not order memory.
define i32 @__omp_packed_rendezvous(i1 %vote) {
  %all = call i1 @__omp_is_warp_here()
  br i1 %all, label %together, label %apart
together:
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %warp = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %vote)
  br label %count
apart:
  %mask = call i32 @__omp_lanes()
  call void @llvm.nvvm.bar.warp.sync(i32 %mask)
  %team = call i32 @llvm.nvvm.vote.ballot.sync(i32 %mask, i1 %vote)
  br label %count
count:
  %votes = phi i32 [%warp, %together], [%team, %apart]
  %lanes = call i32 @__omp_lanes()
  %own = and i32 %votes, %lanes
  %came = call i32 @llvm.ctpop.i32(i32 %own)
  ret i32 %came
}

define i32 @__omp_packed_shuffle(i32 %mask, i32 %value, i32 %lane, i32 %last) {
  %first = call i32 @__omp_first_lane()
  %source = add i32 %first, %lane
  %all = call i1 @__omp_is_warp_here()
  br i1 %all, label %together, label %apart
together:
  %from_warp = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %source, i32 31)
  ret i32 %from_warp
apart:
  %lanes = call i32 @__omp_lanes()
  %from_team = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %lanes, i32 %value, i32 %source, i32 31)
  ret i32 %from_team
}

define i32 @__omp_packed_ballot(i32 %mask, i1 %vote) {
  %lanes = call i32 @__omp_lanes()
  %first = call i32 @__omp_first_lane()
  %all = call i32 @llvm.nvvm.vote.ballot.sync(i32 %lanes, i1 %vote)
  %own = and i32 %all, %lanes
  %votes = lshr i32 %own, %first
  ret i32 %votes
}
