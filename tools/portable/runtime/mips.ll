; lld defines _gp_disp only if an object names it before the bitcode is compiled. The calls here see to that.

; MIPS converts only between reals and integers of 32 bits. Each half is exact as a double, so a sum rounds once.
define hidden double @__floatundidf(i64 %a) #0 {
  %shifted = lshr i64 %a, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %a to i32
  %high.real = uitofp i32 %high to double
  %low.real = uitofp i32 %low to double
  %scaled = fmul double %high.real, 4294967296.0
  %result = fadd double %scaled, %low.real
  ret double %result
}

define hidden double @__floatdidf(i64 %a) #0 {
  %size = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %real = call double @__floatundidf(i64 %size)
  %negated = fneg double %real
  %is_negative = icmp slt i64 %a, 0
  %result = select i1 %is_negative, double %negated, double %real
  ret double %result
}

; One bit stands for the eleven that a double might lose, so that only the last step rounds.
define hidden float @__floatundisf(i64 %a) #0 {
  %lost = and i64 %a, 2047
  %carry = add i64 %lost, 2047
  %marked = or i64 %a, %carry
  %shortened = and i64 %marked, -2048
  %is_long = icmp uge i64 %a, 9007199254740992
  %exact = select i1 %is_long, i64 %shortened, i64 %a
  %real = call double @__floatundidf(i64 %exact)
  %result = fptrunc double %real to float
  ret float %result
}

define hidden float @__floatdisf(i64 %a) #0 {
  %size = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %real = call float @__floatundisf(i64 %size)
  %negated = fneg float %real
  %is_negative = icmp slt i64 %a, 0
  %result = select i1 %is_negative, float %negated, float %real
  ret float %result
}

define hidden i64 @__fixunsdfdi(double %a) #0 {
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

define hidden i64 @__fixdfdi(double %a) #0 {
  %size = call double @llvm.fabs.f64(double %a)
  %whole = call i64 @__fixunsdfdi(double %size)
  %negated = sub i64 0, %whole
  %is_negative = fcmp olt double %a, 0.0
  %result = select i1 %is_negative, i64 %negated, i64 %whole
  ret i64 %result
}

define hidden i64 @__fixunssfdi(float %a) #0 {
  %wide = fpext float %a to double
  %result = call i64 @__fixunsdfdi(double %wide)
  ret i64 %result
}

define hidden i64 @__fixsfdi(float %a) #0 {
  %wide = fpext float %a to double
  %result = call i64 @__fixdfdi(double %wide)
  ret i64 %result
}
