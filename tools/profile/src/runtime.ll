; Appends an instrumented library's counts to the file that SOTRIM_PROFILE names.
; runtime.rs fills in the size of a page, and the integer type of a pointer's size.

@sotrim_counters = external global i64
; The number of counters and the length of a record's start, as 64 bits each, and then that start.
@sotrim_description = external constant i8
; Room for one record.
@sotrim_record = external global i8

@variable = private constant [15 x i8] c"SOTRIM_PROFILE\00"
@complaint = private constant [48 x i8] c"cannot write the file that SOTRIM_PROFILE names\00"
@handle = internal global i8 0

@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @sotrim_start, ptr null}]
@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @sotrim_stop, ptr null}]

declare i32 @__cxa_atexit(ptr, ptr, ptr)
declare void @__cxa_finalize(ptr)
declare i32 @close(i32)
declare ptr @getenv(ptr)
declare ptr @memcpy(ptr, ptr, iword)
; The offset is zero, and three words cover it whether it has 32 bits or an aligned 64.
declare ptr @mmap(ptr, iword, i32, i32, i32, iword, iword, iword)
declare i32 @open(ptr, i32, ...)
declare void @perror(ptr)
declare iword @write(i32, ptr, iword)

; Moves the counters to memory that a fork shares. Each run of a block is then counted once, and written by whichever
; process ends next.
define internal void @sotrim_start() #0 {
  %count = load iword, ptr @sotrim_description
  %bytes = mul iword %count, 8
  %first = ptrtoint ptr @sotrim_counters to iword
  %low = and iword %first, -LARGEST_PAGE
  %end = add iword %first, %bytes
  %length = sub iword %end, %low
  %place = inttoptr iword %low to ptr
  ; Resolvers of indirect functions, and other libraries' constructors, may have counted already.
  call ptr @memcpy(ptr @sotrim_record, ptr @sotrim_counters, iword %bytes)
  ; PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS
  call ptr @mmap(ptr %place, iword %length, i32 3, i32 49, i32 -1, iword 0, iword 0, iword 0)
  call ptr @memcpy(ptr @sotrim_counters, ptr @sotrim_record, iword %bytes)
  ; Android runs no destructors of libraries at exit.
  call i32 @__cxa_atexit(ptr @sotrim_write, ptr @handle, ptr @handle)
  ret void
}

define internal void @sotrim_stop() #0 {
  call void @__cxa_finalize(ptr @handle)
  call void @sotrim_write(ptr null)
  ret void
}

; Takes the counts, leaving zeros. If all are zero, it writes them only if `always` is not null.
define internal void @sotrim_write(ptr %always) #0 {
start:
  %path = call ptr @getenv(ptr @variable)
  %unset = icmp eq ptr %path, null
  br i1 %unset, label %done, label %named
named:
  %letter = load i8, ptr %path
  %blank = icmp eq i8 %letter, 0
  br i1 %blank, label %done, label %begin
begin:
  %count = load iword, ptr @sotrim_description
  %known = load iword, ptr getelementptr (i8, ptr @sotrim_description, i32 8)
  call ptr @memcpy(ptr @sotrim_record, ptr getelementptr (i8, ptr @sotrim_description, i32 16), iword %known)
  %forced = ptrtoint ptr %always to i64
  br label %next
next:
  %index = phi iword [0, %begin], [%index.next, %take]
  %size = phi iword [%known, %begin], [%size.next, %take]
  %any = phi i64 [%forced, %begin], [%any.next, %take]
  %more = icmp ult iword %index, %count
  br i1 %more, label %take, label %taken
take:
  %counter = getelementptr i64, ptr @sotrim_counters, iword %index
  %runs = atomicrmw xchg ptr %counter, i64 0 monotonic, align 8
  %size.next = call iword @sotrim_put_number(iword %size, i64 %runs)
  %any.next = or i64 %any, %runs
  %index.next = add iword %index, 1
  br label %next
taken:
  %idle = icmp eq i64 %any, 0
  br i1 %idle, label %done, label %seal
seal:
  %length = add iword %size, 4
  %length.address = inttoptr iword %length to ptr
  %length.32 = ptrtoint ptr %length.address to i32
  store i32 %length.32, ptr getelementptr (i8, ptr @sotrim_record, i32 12)
  %checksum = call i32 @sotrim_crc32(iword %size)
  %last = getelementptr i8, ptr @sotrim_record, iword %size
  store i32 %checksum, ptr %last, align 1
  ; O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666
  %file = call i32 (ptr, i32, ...) @open(ptr %path, i32 525377, i32 438)
  %refused = icmp slt i32 %file, 0
  br i1 %refused, label %fail, label %append
append:
  ; One write, so that the records of processes that end together do not mix.
  %written = call iword @write(i32 %file, ptr @sotrim_record, iword %length)
  call i32 @close(i32 %file)
  %whole = icmp eq iword %written, %length
  br i1 %whole, label %done, label %fail
fail:
  call void @perror(ptr @complaint)
  br label %done
done:
  ret void
}

; Stores a number as LEB128 at an offset in the record, and returns the offset after it.
define internal iword @sotrim_put_number(iword %offset, i64 %number) #0 {
start:
  br label %digit
digit:
  %at = phi iword [%offset, %start], [%after, %digit]
  %left = phi i64 [%number, %start], [%rest, %digit]
  %rest = lshr i64 %left, 7
  %more = icmp ne i64 %rest, 0
  %low = trunc i64 %left to i8
  %flagged = or i8 %low, 128
  %byte = select i1 %more, i8 %flagged, i8 %low
  %place = getelementptr i8, ptr @sotrim_record, iword %at
  store i8 %byte, ptr %place
  %after = add iword %at, 1
  br i1 %more, label %digit, label %done
done:
  ret iword %after
}

; Of the record's first bytes, a bit at a time.
define internal i32 @sotrim_crc32(iword %size) #0 {
start:
  br label %byte
byte:
  %at = phi iword [0, %start], [%after, %next]
  %before = phi i32 [-1, %start], [%sum.next, %next]
  %place = getelementptr i8, ptr @sotrim_record, iword %at
  %value = load i8, ptr %place
  %wide = zext i8 %value to i32
  %mixed = xor i32 %before, %wide
  br label %bit
bit:
  %left = phi i32 [8, %byte], [%left.next, %bit]
  %sum = phi i32 [%mixed, %byte], [%sum.next, %bit]
  %odd = trunc i32 %sum to i1
  %polynomial = select i1 %odd, i32 u0xedb88320, i32 0
  %half = lshr i32 %sum, 1
  %sum.next = xor i32 %half, %polynomial
  %left.next = sub i32 %left, 1
  %more.bits = icmp ne i32 %left.next, 0
  br i1 %more.bits, label %bit, label %next
next:
  %after = add iword %at, 1
  %more.bytes = icmp ult iword %after, %size
  br i1 %more.bytes, label %byte, label %done
done:
  %inverse = xor i32 %sum.next, -1
  ret i32 %inverse
}

; The markers for indirect branches do nothing where they are not checked.
attributes #0 = { nounwind uwtable "branch-target-enforcement" }
!llvm.module.flags = !{!0, !1}
!0 = !{i32 8, !"cf-protection-branch", i32 1}
!1 = !{i32 8, !"PIC Level", i32 2}
