; How a thread reports a panic on a GPU. It ends with `exit`, since a trap would ruin the context.

define void @__omp_fail(ptr %template, i64 %template_len, ptr %name, i64 %name_len, i64 %first, i64 %second, ptr %at) {
  %header = call ptr @__omp_header()
  %flags_field = getelementptr i8, ptr %header, i64 $HEADER_FLAGS
  %flags = load ptr, ptr %flags_field
  %taken = atomicrmw xchg ptr %flags, i32 1 syncscope("device") monotonic
  %is_first = icmp eq i32 %taken, 0
  br i1 %is_first, label %write, label %end
write:
  %report_field = getelementptr i8, ptr %header, i64 $HEADER_REPORT
  %report = load ptr, ptr %report_field
  %values = getelementptr i8, ptr %report, i64 $PANIC_VALUES
  %second_value = getelementptr i8, ptr %values, i64 8
  store i64 %first, ptr %values
  store i64 %second, ptr %second_value
  %line = getelementptr i8, ptr %report, i64 $PANIC_LINE
  store i32 0, ptr %line
  %raised = getelementptr i8, ptr %report, i64 $PANIC_RAISED
  store i32 1, ptr %raised
  call void @__omp_copy_text(ptr %report, i64 $PANIC_TEMPLATE, ptr %template, i64 %template_len)
  call void @__omp_copy_text(ptr %report, i64 $PANIC_NAME, ptr %name, i64 %name_len)
  %is_placed = icmp ne ptr %at, null
  br i1 %is_placed, label %place, label %end
place:
  ; A `Location` is the file's address and length, the line and the column.
  %file = load ptr, ptr %at
  %at_len = getelementptr i8, ptr %at, i64 8
  %at_line = getelementptr i8, ptr %at, i64 16
  %at_column = getelementptr i8, ptr %at, i64 20
  %line_number = load i32, ptr %at_line
  store i32 %line_number, ptr %line
  %column_number = load i32, ptr %at_column
  %column = getelementptr i8, ptr %report, i64 $PANIC_COLUMN
  store i32 %column_number, ptr %column
  %file_len = load i64, ptr %at_len
  call void @__omp_copy_text(ptr %report, i64 $PANIC_FILE, ptr %file, i64 %file_len)
  br label %end
end:
  call void @llvm.nvvm.exit()
  unreachable
}

define void @__omp_copy_text(ptr %report, i64 %offset, ptr %from, i64 %len) {
entry:
  %text = getelementptr i8, ptr %report, i64 %offset
  %len_field = getelementptr i8, ptr %text, i64 $TEXT_LEN
  store i64 %len, ptr %len_field
  %bytes = getelementptr i8, ptr %text, i64 $TEXT_BYTES
  %kept = call i64 @llvm.umin.i64(i64 %len, i64 $TEXT_CAPACITY)
  %count = trunc i64 %kept to i32
  br label %test
test:
  %i = phi i32 [0, %entry], [%next, %copy]
  %more = icmp ult i32 %i, %count
  br i1 %more, label %copy, label %done
copy:
  %source = getelementptr i8, ptr %from, i32 %i
  %target = getelementptr i8, ptr %bytes, i32 %i
  %byte = load i8, ptr %source
  store i8 %byte, ptr %target
  %next = add i32 %i, 1
  br label %test, !llvm.loop !0
done:
  ret void
}

; Functions other than the kernel cannot read its argument, so they find a copy of the header in team memory.
; The address of a local in the kernel's frame, which is the same for every thread, follows it.
@__omp_context = linkonce_odr addrspace(3) global [$CONTEXT_BYTES x i8] undef, align 8

define void @__omp_share_context(ptr %argument) {
  %local = alloca i8
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_first = icmp eq i32 %thread, 0
  br i1 %is_first, label %write, label %wait
write:
  %header = load [$HEADER_WORDS x i64], ptr %argument
  store [$HEADER_WORDS x i64] %header, ptr addrspace(3) @__omp_context
  %base = ptrtoint ptr %local to i64, !omp.stack !{}
  store i64 %base, ptr addrspace(3) getelementptr (i64, ptr addrspace(3) @__omp_context, i64 $HEADER_WORDS)
  br label %wait
wait:
  call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  ret void
}

@overflow = private unnamed_addr constant [92 x i8] c"stack overflow: recursion used more than {0} bytes; build with a larger OMP_DEVICE_STACKSIZE"

define void @__omp_check_stack(i64 %limit) {
  %local = alloca i8
  %here = ptrtoint ptr %local to i64, !omp.stack !{}
  %base = load i64, ptr addrspace(3) getelementptr (i64, ptr addrspace(3) @__omp_context, i64 $HEADER_WORDS)
  ; The stack grows down on NVIDIA's GPUs, and up on AMD's.
  %moved = sub i64 %base, %here
  %used = call i64 @llvm.abs.i64(i64 %moved, i1 false)
  %is_over = icmp sgt i64 %used, %limit
  br i1 %is_over, label %over, label %fine
over:
  call void @__omp_fail(ptr @overflow, i64 92, ptr null, i64 0, i64 %limit, i64 0, ptr null)
  unreachable
fine:
  ret void
}

declare ptr @__omp_header()

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
