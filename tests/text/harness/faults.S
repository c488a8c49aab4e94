// A right program, and one fault for each macro. `sensitivity.rs` lists them.

export api
#if BLOCK_NOT_REACHED
  IF_DIFFERENT R0, 77, 1f
  ADDI R0, 1
1:
#endif
  PROLOGUE
  COPY S0, R0
  ADDI R1, 3
#if CRASH
  SET R1, 8
  LOAD R2, R1, 0
#endif
#if WRONG_STORE
  STORE R0, S0, 1
#elif !LATE_STORE
  STORE R1, S0, 1
#endif
#if WRONG_ARGUMENT
  ADDI R2, 1
#endif
#if !LOST_CALL
  CALL_IMPORT outside
#endif
#if LATE_STORE
  STORE R1, S0, 1
#endif
#if WRONG_RESULT
  ADDI R0, 1
#endif
  ADDRESS R1, .Lstring
  EPILOGUE
end api

export leaf
#if CLOBBERED_REGISTER
  COPY S1, R0
#endif
  ADDI R0, 1
  RETURN
end leaf

// The faulty program must import the same, whether or not it makes the call.
  .section .data.import, "awR"
  .p2align 3
  .dc.a outside

  .section .rodata.str1.1, "aMS", %progbits, 1
.Lstring:
#if WRONG_STRING
  .asciz "wrong"
#else
  .asciz "right"
#endif
