// test: all stress
// A sequence that occurs twice becomes a function.
// unless MARKER: a no-op stays between its neighbours, for a tool to find.
// unless RED_ZONE x86_64: the call would overwrite what the function keeps below its stack pointer.
// unless READS_LINK aarch64,arm: the call would change the register that the sequence reads.
// unless NO_BARE_RETURN: the object has no return of its own, so it may be hardened against them.
// unless KEPT keep=two: the user wants one of the functions as it is.

.macro copies name, constant
export \name
  PROLOGUE
  ADDI R1, \constant
#if RED_ZONE
  STORE R1, SP, -1
#endif
#if READS_LINK
  COPY R2, lr
  STORE lr, R0, 1
#else
  LOAD R2, R0, 0
#if MARKER
  nop
#endif
  STORE R2, R0, 1
#endif
  ADDI R0, \constant
#if RED_ZONE
  LOAD R1, SP, -1
#endif
#if NO_BARE_RETURN
  TRAP
#else
  EPILOGUE
#endif
end \name
.endm

copies one, 1
copies two, 2
