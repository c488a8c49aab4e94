// test: aarch64 unchanged
// Inline assembly may want a page for itself, or add an index before it completes the address.

export page
  adrp x9, one
  ret
end page

export indexed
  adrp x9, two
  add x9, x9, x0
  ldr x0, [x9, :lo12:two]
  ret
end indexed

.data
.p2align 3
one: .quad 1
.section .data.two, "aw"
.p2align 3
two: .quad 2
