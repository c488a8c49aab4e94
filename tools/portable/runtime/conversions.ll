; Between FLOAT and 128-bit integers.

; The top 64 bits are enough to round by, once the lowest of them stands for all below it.
define hidden FLOAT @__floatuntiMODE(i128 %a) #0 {
  %shifted = lshr i128 %a, 64
  %zeros = call i128 @llvm.ctlz.i128(i128 %shifted, i1 false)
  %excess = sub i128 128, %zeros
  %top = lshr i128 %a, %excess
  %back = shl i128 %top, %excess
  %is_inexact = icmp ne i128 %back, %a
  %sticky = zext i1 %is_inexact to i64
  %digits = trunc i128 %top to i64
  %marked = or i64 %digits, %sticky
  %real = uitofp i64 %marked to FLOAT
  %count = trunc i128 %excess to i64
  %biased = add i64 %count, 1023
  %bits = shl i64 %biased, 52
  %power = bitcast i64 %bits to double
  %scale = NARROW double %power to FLOAT
  %result = fmul FLOAT %real, %scale
  ret FLOAT %result
}

define hidden FLOAT @__floattiMODE(i128 %a) #0 {
  %size = call i128 @llvm.abs.i128(i128 %a, i1 false)
  %real = call FLOAT @__floatuntiMODE(i128 %size)
  %negated = fneg FLOAT %real
  %is_negative = icmp slt i128 %a, 0
  %result = select i1 %is_negative, FLOAT %negated, FLOAT %real
  ret FLOAT %result
}

define hidden i128 @__fixunsMODEti(FLOAT %a) #0 {
  %scaled = fdiv FLOAT %a, 18446744073709551616.0
  %high = fptoui FLOAT %scaled to i64
  %high.real = uitofp i64 %high to FLOAT
  %taken = fmul FLOAT %high.real, 18446744073709551616.0
  %rest = fsub FLOAT %a, %taken
  %low = fptoui FLOAT %rest to i64
  %high.wide = zext i64 %high to i128
  %low.wide = zext i64 %low to i128
  %shifted = shl i128 %high.wide, 64
  %result = or i128 %shifted, %low.wide
  ret i128 %result
}

define hidden i128 @__fixMODEti(FLOAT %a) #0 {
  %is_negative = fcmp olt FLOAT %a, 0.0
  %opposite = fneg FLOAT %a
  %size = select i1 %is_negative, FLOAT %opposite, FLOAT %a
  %whole = call i128 @__fixunsMODEti(FLOAT %size)
  %negated = sub i128 0, %whole
  %result = select i1 %is_negative, i128 %negated, i128 %whole
  ret i128 %result
}
