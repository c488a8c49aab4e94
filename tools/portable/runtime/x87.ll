; A function returns a float or a double in an x87 register, and the back end widens it to a long double right from
; there. Portable code has no other x87 values, so a double holds it exactly. Through memory, or this would call itself.
define hidden fp128 @__extendxftf2(x86_fp80 %result) #0 {
  %slot = alloca double
  %narrow = fptrunc x86_fp80 %result to double
  store volatile double %narrow, ptr %slot
  %stored = load volatile double, ptr %slot
  %wide = fpext double %stored to fp128
  ret fp128 %wide
}
