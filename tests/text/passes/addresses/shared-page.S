// test: aarch64
// A store has no form without a page, so its page stays, even in another block.

export api
  adrp x8, value
  add x1, x8, :lo12:value
  cbz x0, 1f
  str x0, [x8, :lo12:value]
1:
  ret
end api

.data
  .p2align 3
value:
  .quad 1
