; The helpers of ARM's run-time ABI. They take floating-point numbers in core registers.

; Both results come back in registers, the quotient first.
@__aeabi_uidiv = hidden alias {i32, i32} (i32, i32), ptr @divide.unsigned.i32
@__aeabi_uidivmod = hidden alias {i32, i32} (i32, i32), ptr @divide.unsigned.i32
@__aeabi_idiv = hidden alias {i32, i32} (i32, i32), ptr @divide.signed.i32
@__aeabi_idivmod = hidden alias {i32, i32} (i32, i32), ptr @divide.signed.i32
@__aeabi_uldivmod = hidden alias {i64, i64} (i64, i64), ptr @divide.unsigned.i64
@__aeabi_ldivmod = hidden alias {i64, i64} (i64, i64), ptr @divide.signed.i64

; Unwind tables name these only to have them linked. The unwinder uses its own.
@__aeabi_unwind_cpp_pr0 = hidden constant i8 0
@__aeabi_unwind_cpp_pr1 = hidden constant i8 0
@__aeabi_unwind_cpp_pr2 = hidden constant i8 0

define hidden arm_aapcscc i64 @__aeabi_llsl(i64 %a, i32 %count) #0 {
  %wide = zext i32 %count to i64
  %result = shl i64 %a, %wide
  ret i64 %result
}

define hidden arm_aapcscc i64 @__aeabi_llsr(i64 %a, i32 %count) #0 {
  %wide = zext i32 %count to i64
  %result = lshr i64 %a, %wide
  ret i64 %result
}

define hidden arm_aapcscc i64 @__aeabi_lasr(i64 %a, i32 %count) #0 {
  %wide = zext i32 %count to i64
  %result = ashr i64 %a, %wide
  ret i64 %result
}

; Both halves are exact, so only their sum is rounded.
define hidden arm_aapcscc double @__aeabi_ul2d(i64 %a) #0 {
  %shifted = lshr i64 %a, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %a to i32
  %high.real = uitofp i32 %high to double
  %low.real = uitofp i32 %low to double
  %scaled = fmul double %high.real, 4294967296.0
  %result = fadd double %scaled, %low.real
  ret double %result
}

define hidden arm_aapcscc double @__aeabi_l2d(i64 %a) #0 {
  %shifted = lshr i64 %a, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %a to i32
  %high.real = sitofp i32 %high to double
  %low.real = uitofp i32 %low to double
  %scaled = fmul double %high.real, 4294967296.0
  %result = fadd double %scaled, %low.real
  ret double %result
}

; Rounding twice would be wrong, so the bits that a double would lose are gathered into the lowest that it keeps.
define hidden arm_aapcscc float @__aeabi_ul2f(i64 %a) #0 {
  %lost = and i64 %a, 2047
  %carried = add i64 %lost, 2047
  %marked = or i64 %a, %carried
  %gathered = and i64 %marked, -2048
  %is_exact = icmp ult i64 %a, 9007199254740992
  %short = select i1 %is_exact, i64 %a, i64 %gathered
  %real = call arm_aapcscc double @__aeabi_ul2d(i64 %short)
  %result = fptrunc double %real to float
  ret float %result
}

define hidden arm_aapcscc float @__aeabi_l2f(i64 %a) #0 {
  %size = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %real = call arm_aapcscc float @__aeabi_ul2f(i64 %size)
  %negated = fneg float %real
  %is_negative = icmp slt i64 %a, 0
  %result = select i1 %is_negative, float %negated, float %real
  ret float %result
}

define hidden arm_aapcscc i64 @__aeabi_d2ulz(double %a) #0 {
  %scaled = fdiv double %a, 4294967296.0
  %high = fptoui double %scaled to i32
  %high.real = uitofp i32 %high to double
  %taken = fmul double %high.real, 4294967296.0
  %rest = fsub double %a, %taken
  %low = fptoui double %rest to i32
  %high.wide = zext i32 %high to i64
  %low.wide = zext i32 %low to i64
  %shifted = shl i64 %high.wide, 32
  %result = or i64 %shifted, %low.wide
  ret i64 %result
}

define hidden arm_aapcscc i64 @__aeabi_d2lz(double %a) #0 {
  %size = call double @llvm.fabs.f64(double %a)
  %whole = call arm_aapcscc i64 @__aeabi_d2ulz(double %size)
  %negated = sub i64 0, %whole
  %is_negative = fcmp olt double %a, 0.0
  %result = select i1 %is_negative, i64 %negated, i64 %whole
  ret i64 %result
}

define hidden arm_aapcscc i64 @__aeabi_f2ulz(float %a) #0 {
  %wide = fpext float %a to double
  %result = call arm_aapcscc i64 @__aeabi_d2ulz(double %wide)
  ret i64 %result
}

define hidden arm_aapcscc i64 @__aeabi_f2lz(float %a) #0 {
  %wide = fpext float %a to double
  %result = call arm_aapcscc i64 @__aeabi_d2lz(double %wide)
  ret i64 %result
}

; Code for Android calls these, which only newer versions of bionic export.
declare ptr @memcpy(ptr, ptr, i32)
declare ptr @memmove(ptr, ptr, i32)
declare ptr @memset(ptr, i32, i32)

@__aeabi_memcpy4 = hidden alias void (ptr, ptr, i32), ptr @__aeabi_memcpy
@__aeabi_memcpy8 = hidden alias void (ptr, ptr, i32), ptr @__aeabi_memcpy
define hidden arm_aapcscc void @__aeabi_memcpy(ptr %to, ptr %from, i32 %size) #0 {
  tail call ptr @memcpy(ptr %to, ptr %from, i32 %size) nobuiltin
  ret void
}

@__aeabi_memmove4 = hidden alias void (ptr, ptr, i32), ptr @__aeabi_memmove
@__aeabi_memmove8 = hidden alias void (ptr, ptr, i32), ptr @__aeabi_memmove
define hidden arm_aapcscc void @__aeabi_memmove(ptr %to, ptr %from, i32 %size) #0 {
  tail call ptr @memmove(ptr %to, ptr %from, i32 %size) nobuiltin
  ret void
}

@__aeabi_memset4 = hidden alias void (ptr, i32, i32), ptr @__aeabi_memset
@__aeabi_memset8 = hidden alias void (ptr, i32, i32), ptr @__aeabi_memset
define hidden arm_aapcscc void @__aeabi_memset(ptr %to, i32 %size, i32 %byte) #0 {
  tail call ptr @memset(ptr %to, i32 %byte, i32 %size) nobuiltin
  ret void
}

@__aeabi_memclr4 = hidden alias void (ptr, i32), ptr @__aeabi_memclr
@__aeabi_memclr8 = hidden alias void (ptr, i32), ptr @__aeabi_memclr
define hidden arm_aapcscc void @__aeabi_memclr(ptr %to, i32 %size) #0 {
  tail call ptr @memset(ptr %to, i32 0, i32 %size) nobuiltin
  ret void
}
