// test: i386
// A table of distances from the GOT becomes one of bytes.
// unless SUM_IS_LIVE: a case returns the register that the dispatch computed in, which the new one would change.
// unless NO_FREE_REGISTER: the new dispatch needs a dead register besides the GOT's.
// unless KEPT keep=api: the user wants the function as it is.

export api
#if NO_FREE_REGISTER
  find_got ecx
  .att_syntax
  and $7, %eax
  add .Ltable@GOTOFF(%ecx,%eax,4), %ecx
#else
  find_got edx
  .att_syntax
  and $7, %eax
  mov .Ltable@GOTOFF(%edx,%eax,4), %ecx
  add %edx, %ecx
#endif
  jmp *%ecx
.Lone:
  mov $1, %ecx
  add %ecx, %eax
  ret
.Ltwo:
#if !SUM_IS_LIVE
  mov $2, %ecx
#endif
  add $3, %eax
  ret
end api

  .section .rodata, "a"
.Ltable:
  .rept 4
  .long .Lone@GOTOFF, .Ltwo@GOTOFF
  .endr
