// test: aarch64,x86_64,i386 stress
// Functions with equal frames share the instructions that build them.
// unless SCRATCH_LIVE aarch64,x86_64: a private convention passes a value in the register that leads back.
// unless CHECKED_BRANCHES aarch64: the way back would be an indirect jump, which BTI checks.
// unless NO_BARE_RETURN x86_64,i386: the object has no return of its own, so it may be hardened against them.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

.macro framed name, constant
function \name
  PROLOGUE
#if SCRATCH_LIVE
  ADD R0, SCRATCH
#endif
#if X86
  // The flags must be dead, since the routine allocates its frame with `sub`.
  add R0, \constant
#else
  ADDI R0, \constant
#endif
#if NO_BARE_RETURN
  TRAP
#else
  EPILOGUE
#endif
end \name
.endm

framed one, 1
framed two, 2

export api
#if SCRATCH_LIVE
  COPY SCRATCH, R1
#endif
  IF_ODD R2, one
  JUMP two
end api

#if CHECKED_BRANCHES
  .section .note.gnu.property, "a"
  .p2align 3
  .long 4, 16, 5
  .asciz "GNU"
  .long 0xc0000000, 4, 1, 0
#endif
