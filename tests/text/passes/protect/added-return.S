// test: all passes=outline stress
// Each return keeps its barrier, and the one that outlining adds gets one.
// unless NOT_HARDENED: the input has no barrier, so the output needs none.

.macro copies name, constant
export \name
  PROLOGUE
  LOAD R2, R0, 0
  STORE R2, R1, 0
  ADDI R0, \constant
  EPILOGUE
#if !NOT_HARDENED
  BARRIER
#endif
end \name
.endm

copies one, 1
copies two, 2
