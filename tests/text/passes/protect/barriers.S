// test: aarch64 passes=outline stress
// Each return keeps its barrier, and the one that outlining adds gets one.

.irp number, 1, 2
export f\number
  open_frame
  ldr x3, [x0]
  eor x3, x3, x1
  str x3, [x2]
  mov x0, #\number
  close_frame
  ret
  dsb sy
  isb
end f\number
.endr
