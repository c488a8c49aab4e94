; On 32-bit targets bionic's struct statvfs is eleven words, even for statvfs64. The portable one has 64 bits for the
; six counts, which are the third to the eighth.
declare i32 @statvfs64(ptr, ptr)
declare i32 @fstatvfs64(i32, ptr)

define hidden i32 @__sotrim_statvfs(ptr %path, ptr %out) #0 {
  %outcome = call i32 @statvfs64(ptr %path, ptr %out)
  %same = tail call i32 @widen_statvfs(i32 %outcome, ptr %out)
  ret i32 %same
}

define hidden i32 @__sotrim_fstatvfs(i32 %file, ptr %out) #0 {
  %outcome = call i32 @fstatvfs64(i32 %file, ptr %out)
  %same = tail call i32 @widen_statvfs(i32 %outcome, ptr %out)
  ret i32 %same
}

define internal i32 @widen_statvfs(i32 %outcome, ptr %out) #0 {
  %failed = icmp ne i32 %outcome, 0
  br i1 %failed, label %done, label %widen
widen:
  %counts_at = getelementptr i8, ptr %out, i32 8
  %native_rest_at = getelementptr i8, ptr %out, i32 32
  %rest_at = getelementptr i8, ptr %out, i32 56
  %counts = load <6 x i32>, ptr %counts_at, align 4
  %rest = load [3 x i32], ptr %native_rest_at, align 4
  %wide_counts = zext <6 x i32> %counts to <6 x i64>
  store <6 x i64> %wide_counts, ptr %counts_at, align 4
  store [3 x i32] %rest, ptr %rest_at, align 4
  br label %done
done:
  ret i32 %outcome
}
