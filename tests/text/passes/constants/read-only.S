// test: x86_64,arm
// A load from a constant gives a known value, which decides the branch.
// unless WRITABLE: a variable may have changed.
// not run: api.2: the constant is never anything else

export api
  ADDRESS R1, .Lvalue
  LOAD R1, R1, 0
  IF_DIFFERENT R1, 7, 1f
  ADDI R0, 5
  RETURN
1:
  ADDI R0, 6
  RETURN
end api

#if WRITABLE
  .data
#else
  .section .rodata.cst8, "aM", %progbits, 8
#endif
  .p2align 3
.Lvalue:
  .quad 7
