; A power with an integer exponent, by squaring.
define hidden FLOAT @__powiMODE2(FLOAT %base, i32 %exponent) #0 {
start:
  %size = call i32 @llvm.abs.i32(i32 %exponent, i1 false)
  br label %step
step:
  %left = phi i32 [%size, %start], [%left.next, %step]
  %square = phi FLOAT [%base, %start], [%square.next, %step]
  %power = phi FLOAT [1.0, %start], [%power.next, %step]
  %is_odd = trunc i32 %left to i1
  %factor = select i1 %is_odd, FLOAT %square, FLOAT 1.0
  %power.next = fmul FLOAT %power, %factor
  %square.next = fmul FLOAT %square, %square
  %left.next = lshr i32 %left, 1
  %is_last = icmp eq i32 %left.next, 0
  br i1 %is_last, label %done, label %step
done:
  %is_negative = icmp slt i32 %exponent, 0
  %inverse = fdiv FLOAT 1.0, %power.next
  %result = select i1 %is_negative, FLOAT %inverse, FLOAT %power.next
  ret FLOAT %result
}
