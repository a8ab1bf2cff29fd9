; A thread's pool for ndarray's dynamic shapes. It has 32 units of 64 bytes, and `%used` has a bit for each.
; A shape takes one unit, or two in a row.

@full = private unnamed_addr constant [$FULL_LEN x i8] c"$FULL"
@shared = private unnamed_addr constant [$SHARED_LEN x i8] c"$SHARED"
@apart = private unnamed_addr constant [$APART_LEN x i8] c"$APART"

define ptr @__omp_pool_take(ptr %pool, ptr %used, i64 %bytes, ptr %at) {
  %mask = load i32, ptr %used
  %free = xor i32 %mask, -1
  %next_free = lshr i32 %free, 1
  %pairs = and i32 %free, %next_free
  %is_long = icmp ugt i64 %bytes, 64
  %starts = select i1 %is_long, i32 %pairs, i32 %free
  %has_room = icmp ne i32 %starts, 0
  %is_small = icmp ule i64 %bytes, 128
  %fits = and i1 %has_room, %is_small
  br i1 %fits, label %take, label %fail
take:
  %unit = call i32 @llvm.cttz.i32(i32 %starts, i1 true)
  %units = select i1 %is_long, i32 3, i32 1
  %bits = shl i32 %units, %unit
  %more = or i32 %mask, %bits
  store i32 %more, ptr %used
  %address = getelementptr inbounds [64 x i8], ptr %pool, i32 %unit
  ret ptr %address
fail:
  call void @__omp_fail(ptr @full, i64 $FULL_LEN, ptr null, i64 0, i64 0, i64 0, ptr %at)
  unreachable
}

; A shape that lies elsewhere has come from the host, which notices if a kernel drops it.
define void @__omp_pool_give(ptr %pool, ptr %used, ptr %address, i64 %bytes) {
  %start = ptrtoint ptr %pool to i64
  %number = ptrtoint ptr %address to i64
  %offset = sub i64 %number, %start
  %is_ours = icmp ult i64 %offset, 2048
  %wide_unit = lshr i64 %offset, 6
  %unit = trunc i64 %wide_unit to i32
  %is_long = icmp ugt i64 %bytes, 64
  %units = select i1 %is_long, i32 3, i32 1
  %bits = shl i32 %units, %unit
  %freed = select i1 %is_ours, i32 %bits, i32 0
  %kept = xor i32 %freed, -1
  %mask = load i32, ptr %used
  %fewer = and i32 %mask, %kept
  store i32 %fewer, ptr %used
  ret void
}

define void @__omp_pool_expect_empty(ptr %used, ptr %at) {
  %mask = load i32, ptr %used
  %is_empty = icmp eq i32 %mask, 0
  br i1 %is_empty, label %done, label %fail
done:
  ret void
fail:
  call void @__omp_fail(ptr @shared, i64 $SHARED_LEN, ptr null, i64 0, i64 0, i64 0, ptr %at)
  unreachable
}

define ptr @__omp_pool_out_of_reach(ptr %at) {
  call void @__omp_fail(ptr @apart, i64 $APART_LEN, ptr null, i64 0, i64 0, i64 0, ptr %at)
  unreachable
}

declare void @__omp_fail(ptr, i64, ptr, i64, i64, i64, ptr)
