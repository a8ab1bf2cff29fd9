; What main_thread_writes.rs puts into the main thread's code.

; If a thread has panicked, the rest end here rather than use half its work.
define void @__omp_sync_or_exit() {
  %came = call i32 @__omp_rendezvous()
  %size = call i32 @__omp_team_size()
  %is_whole = icmp eq i32 %came, %size
  br i1 %is_whole, label %stay, label %end
end:
  call void @__omp_abandon()
  unreachable
stay:
  ret void
}

; Ends all threads but the first.
define void @__omp_exit_workers() {
  %thread = call i32 @__omp_thread_id()
  %is_first = icmp eq i32 %thread, 0
  br i1 %is_first, label %stay, label %end
end:
  call void @__omp_abandon()
  unreachable
stay:
  ret void
}

; This thread's part of a `memset`. The width is a constant that divides the address and the length.
define void @__omp_fill(ptr %to, i8 %byte, i64 %len, i64 %width) {
entry:
  %thread = call i32 @__omp_thread_id()
  %size = call i32 @__omp_team_size()
  %rank = zext i32 %thread to i64
  %threads = zext i32 %size to i64
  %first = mul nuw i64 %rank, %width
  %step = mul nuw i64 %threads, %width
  %one = insertelement <4 x i8> poison, i8 %byte, i32 0
  %four = shufflevector <4 x i8> %one, <4 x i8> poison, <4 x i32> zeroinitializer
  %word = bitcast <4 x i8> %four to i32
  %lane = insertelement <4 x i32> poison, i32 %word, i32 0
  %words = shufflevector <4 x i32> %lane, <4 x i32> poison, <4 x i32> zeroinitializer
  br label %test
test:
  %at = phi i64 [%first, %entry], [%next, %step_on]
  %address = getelementptr i8, ptr %to, i64 %at
  %more = icmp ult i64 %at, %len
  br i1 %more, label %choose, label %done
choose:
  switch i64 %width, label %store_byte [i64 4, label %store_word  i64 16, label %store_words]
store_byte:
  store i8 %byte, ptr %address
  br label %step_on
store_word:
  store i32 %word, ptr %address, align 4
  br label %step_on
store_words:
  store <4 x i32> %words, ptr %address, align 16
  br label %step_on
step_on:
  %next = add nuw i64 %at, %step
  br label %test, !llvm.loop !0
done:
  ret void
}

declare i32 @__omp_rendezvous()
declare i32 @__omp_thread_id()
declare i32 @__omp_team_size()
declare void @__omp_abandon()

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
