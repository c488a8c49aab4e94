// test: all
// A string goes inside one that it ends.
// unless PREFIX: it only starts the other, and has a terminator of its own.
// unless NOT_MERGEABLE: the program may compare the addresses of plain arrays.
// unless ALIGNED: it would lose its alignment.
// unless EXPORTED: another module may compare its address.

export api
  ADDRESS R1, .Llong
  ADDRESS R2, .Lshort
  LOAD_BYTE R0, R2, 3
  RETURN
end api

  .section .rodata.str1.1, "aMS", %progbits, 1
.Llong:
  .asciz "header"

#if NOT_MERGEABLE
  .section .rodata.short, "a"
#elif ALIGNED
  .section .rodata.str1.2, "aMS", %progbits, 1
  .p2align 1
#elif EXPORTED
  .globl name
  .type name, %object
name:
#endif
.Lshort:
#if PREFIX
  .asciz "hea"
#else
  .asciz "der"
#endif
