// test: aarch64
// A page and its low part become one instruction. The GOT is bypassed for what is bound here.

export api
  adrp x0, value
  add x0, x0, :lo12:value
  adrp x1, :got:value
  ldr x1, [x1, :got_lo12:value]
  adrp x2, :got:outside
  ldr x2, [x2, :got_lo12:outside]
  ret
end api

.data
value:
  .quad 1
