// test: aarch64,x86_64,arm stress
// The constant's own register brings an argument, so the parameter travels in a scratch register.
// unless SCRATCH_IN_USE x86_64,arm: the only scratch register is written on the way.

.macro twin name, constant
export \name
#if SCRATCH_IN_USE
  LOAD SCRATCH, R1, 0
  ADD R0, SCRATCH
#endif
  ADD R0, R1
  SET R1, \constant
  ADD R0, R1
  RETURN
end \name
.endm

twin one, 1000
twin two, 2000
