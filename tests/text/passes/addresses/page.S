// test: aarch64
// A page and the load that completes it become one instruction.
// unless PAGE_IS_USED: inline assembly wants the page for itself as well.
// unless INDEXED: an index is added to the page before the low part.
// unless HANDWRITTEN: what no compiler wrote stays as it is.

export api
  and x1, x1, #8
  adrp x0, values
#if PAGE_IS_USED
  and x2, x0, #0xfff
#elif INDEXED
  add x0, x0, x1
#endif
  ldr x0, [x0, :lo12:values]
  ret
end api

  .data
  .p2align 4
values:
  .quad 42, 43
