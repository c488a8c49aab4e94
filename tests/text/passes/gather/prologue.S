// test: all
// Work that the compiler scheduled into a prologue moves after it.
// unless USES_STACK: the work depends on where the stack pointer is.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

export api
  PROLOGUE
#if USES_STACK
  LOAD R1, SP, 1
#else
  ADDI R1, 1000
#endif
#if X86_64
  save rbp
#elif I386
  save ebp
#else
  GROW_FRAME
#endif
  ADDI R2, 1
  CALL_IMPORT abort
end api
